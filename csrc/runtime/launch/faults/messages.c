// Turns a fault's site and numbers into an error.
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "compiler/ir/kernel.h"
#include "runtime/launch/faults/error_buffer.h"

static const char *describe_fraction(ps_arena *arena, const char *place, int64_t bits) {
    uint32_t word = (uint32_t)bits;
    float subscript = 0;
    memcpy(&subscript, &word, sizeof subscript);
    char number[32] = "NaN";
    if (subscript == subscript)
        (void)snprintf(number, sizeof number, "%.7g", (double)subscript);
    return ps_format(arena, "the subscript %s of %s is not a whole number; round it with floor()",
                     number, place);
}

static const char *describe(ps_arena *arena, const ir_site *site, long long index,
                            long long extent) {
    const char *place = site->axis < 0
                            ? ps_format(arena, "'%s'", site->name)
                            : ps_format(arena, "'%s' on axis %d", site->name, site->axis);
    switch (site->kind) {
    case IR_SITE_WRITE:
    case IR_SITE_READ:
        return ps_format(
            arena, "index %lld is out of range for %s, of length %lld; %s", index, place, extent,
            site->kind == IR_SITE_WRITE ? "that write was skipped, so test the index first"
                                        : "test it first, or clamp it to read the nearest element");
    case IR_SITE_EMPTY:
        return ps_format(arena, "index %lld is out of range for %s, of length 0; it is empty",
                         index, place);
    case IR_SITE_FRACTION:
        return describe_fraction(arena, place, index);
    case IR_SITE_HALO:
        return ps_format(arena,
                         "index %lld of %s is beyond the halo; pass a depth= as large as the "
                         "furthest that a subscript gets from its instance's position",
                         index, place);
    case IR_SITE_ROUNDING:
        return ps_format(arena,
                         "a float cannot hold %lld, and the device has no double in which to work "
                         "this out; use integer arithmetic, or an f suffix to accept the rounding",
                         index);
    case IR_SITE_FLATTENED:
        return "this float is made of positions and has passed 2^24, so it is no longer exact; use "
               "integers, from instance() or position()";
    case IR_SITE_ASSERT:
        return "an assertion failed";
    case IR_SITE_TIE:
        return ps_format(arena,
                         "two values of this %s are equal or nearly so, and the kernel's results "
                         "depend on which vectors it chose for them, so the gradient cannot be "
                         "found; put the matrix together again in the same kernel",
                         site->name);
    case IR_SITE_MARGIN:
        return ps_format(arena,
                         "two values of this %s are so close that the gradient is lost in "
                         "rounding; use double, or a function that is zero at zero, such as expm1",
                         site->name);
    case IR_SITE_PUSH:
        return ps_format(arena,
                         "an instance pushed to %s more than its bound of %lld times; raise "
                         "the bound, or leave it out with vout[]",
                         place, extent);
    default:
        return ps_format(arena,
                         "the body is not associative: for three neighbouring elements, '%s' "
                         "depends on which two are combined first",
                         site->name);
    }
}

_Static_assert((int)PS_MAX_POSITION_RANK >= (int)PS_MAX_RANK, "an error holds any position");

static void locate(const ps_launched_kernel *launched, int64_t flat, ps_error *err) {
    err->rank = flat < 0 ? -1 : launched->rank;
    for (int axis = err->rank - 1; axis >= 0; axis--) {
        err->position[axis] = flat % launched->shape[axis];
        flat /= launched->shape[axis];
    }
}

static const char *label(ps_arena *arena, const char *name, const ps_error *located) {
    ps_text text = {.arena = arena};
    ps_text_printf(&text, "in %s", name);
    for (int axis = 0; axis < located->rank; axis++)
        ps_text_printf(&text, "%s%lld", axis ? ", " : " at position (",
                       (long long)located->position[axis]);
    if (located->rank > 0)
        ps_text_add(&text, located->rank == 1 ? ",)" : ")");
    return ps_text_string(&text);
}

static void write_message(ps_arena *arena, const char *name, const ir_site *site,
                          const ps_fault_record *record, ps_error *err) {
    jmp_buf escape;
    arena->escape = &escape;
    if (setjmp(escape) == 0) {
        const ps_diagnostic *found =
            ps_diagnose(arena, site->where, label(arena, name, err),
                        describe(arena, site, record->index, record->extent));
        for (const ir_call *call = site->call; call; call = call->outer)
            found = ps_with_note(arena, found, call->where,
                                 ps_format(arena, "in '%s', which is called here", call->helper));
        (void)snprintf(err->message, sizeof err->message, "%s", found->text);
    }
    arena->escape = NULL;
}

static ps_status status_of(ir_site_kind kind) {
    switch (kind) {
    case IR_SITE_FLATTENED:
        return PS_SHAPE_ERROR;
    case IR_SITE_ASSOCIATIVITY:
    case IR_SITE_ROUNDING:
        return PS_ARGUMENT_ERROR;
    case IR_SITE_ASSERT:
        return PS_ASSERT_ERROR;
    case IR_SITE_TIE:
    case IR_SITE_MARGIN:
        return PS_GRADIENT_ERROR;
    default:
        return PS_BOUNDS_ERROR;
    }
}

ps_status ps_fault_error(const ps_launched_kernel *launched, const ps_fault_record *record,
                         ps_error *err) {
    ps_arena arena = {0};
    const ir_site *site = &launched->kernel->sites[record->site];
    const char *name = site->kernel ? site->kernel : launched->kernel->signature.name;
    ps_status status = ps_error_set(err, status_of(site->kind), "%s: a check failed", name);
    locate(launched, record->position, err);
    write_message(&arena, name, site, record, err);
    ps_arena_release(&arena);
    return status;
}
