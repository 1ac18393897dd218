// Turns a fault's site and numbers into an error.
#include <stdio.h>
#include <string.h>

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

static void write_message(ps_arena *arena, const char *name, const ir_site *site, int64_t index,
                          int64_t extent, ps_error *err) {
    jmp_buf escape;
    arena->escape = &escape;
    ps_error_set(err, PS_BOUNDS_ERROR, "%s: an index was out of range", name);
    if (setjmp(escape) == 0) {
        const char *label = ps_format(arena, "in %s", name);
        ps_error_set(
            err, PS_BOUNDS_ERROR, "%s",
            ps_diagnose(arena, site->where, label, describe(arena, site, index, extent))->text);
    }
    arena->escape = NULL;
}

ps_status ps_fault_error(const struct ir_kernel *kernel, int site, int64_t index, int64_t extent,
                         ps_error *err) {
    ps_arena arena = {0};
    const char *member = kernel->sites[site].kernel;
    write_message(&arena, member ? member : kernel->signature.name, &kernel->sites[site], index,
                  extent, err);
    ps_arena_release(&arena);
    ir_site_kind kind = kernel->sites[site].kind;
    if (kind == IR_SITE_FLATTENED)
        return PS_SHAPE_ERROR;
    return kind == IR_SITE_ASSOCIATIVITY || kind == IR_SITE_ROUNDING ? PS_ARGUMENT_ERROR
                                                                     : PS_BOUNDS_ERROR;
}
