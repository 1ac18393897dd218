#include "runtime/launch/derived.h"

#include <string.h>

#include "base/threads/worker.h"

typedef enum { WITH_WINDOWS, UNROUNDED, MERGER, FITTED } purpose;

// All that a derived kernel depends on.
typedef struct {
    const ps_kernel *source;
    purpose purpose;
    ir_windows windows;
    ir_fit fit;
} recipe;

// Those derived from a derived one follow it in the same chain.
typedef struct {
    ps_kernel kernel;
    recipe recipe;
} derived_kernel;

// Outside the worker's stack, so that it is intact after a longjmp.
typedef struct {
    recipe recipe;
    ps_context context;
    derived_kernel *result;
} derivation;

static bool are_equal(const recipe *a, const recipe *b) {
    size_t count = (size_t)a->source->signature->param_count;
    if (a->source != b->source || a->purpose != b->purpose)
        return false;
    if (a->purpose == FITTED)
        return a->fit.lacks_double == b->fit.lacks_double &&
               memcmp(a->fit.params, b->fit.params, count) == 0;
    return a->purpose != WITH_WINDOWS ||
           (a->windows.is_wide == b->windows.is_wide &&
            memcmp(a->windows.params, b->windows.params, count * sizeof(ir_window)) == 0);
}

static const void *copy_array(ps_arena *arena, const void *items, size_t count, size_t size) {
    return items ? memcpy(ps_allocate(arena, count, size), items, count * size) : NULL;
}

static const ir_kernel *derive_ir(ps_context *context, const recipe *from) {
    if (from->purpose == WITH_WINDOWS)
        return ir_with_windows(context, from->source->ir, &from->windows);
    if (from->purpose == FITTED)
        return ir_fitted(context, from->source->ir, &from->fit);
    return (from->purpose == MERGER ? ir_merger_of : ir_unrounded)(context, from->source->ir);
}

static void derive(void *argument) {
    derivation *job = argument;
    ps_arena *arena = job->context.arena;
    arena->budget = 0; // The source has passed its budget once, which bounds this too.
    derived_kernel *made = PS_NEW(arena, derived_kernel);
    recipe *kept = &made->recipe;
    *kept = job->recipe;
    size_t count = (size_t)kept->source->signature->param_count;
    kept->windows.params = copy_array(arena, kept->windows.params, count, sizeof(ir_window));
    kept->fit.params = copy_array(arena, kept->fit.params, count, sizeof(uint8_t));
    const ir_kernel *ir = derive_ir(&job->context, kept);
    made->kernel =
        (ps_kernel){.module = kept->source->module, .signature = &ir->signature, .ir = ir};
    job->result = made;
}

static ps_status find(ps_kernel *source, recipe wanted, ps_kernel **out, ps_error *err) {
    wanted.source = source;
    for (ps_kernel *known = source->next_derived; known; known = known->next_derived)
        if (are_equal(&wanted, &((derived_kernel *)known)->recipe)) {
            *out = known;
            return PS_OK;
        }
    derivation job = {wanted, {.arena = &source->module->translation->arena}, NULL};
    ps_run_in_arena(job.context.arena, derive, &job);
    if (job.context.error)
        return ps_error_set(err, PS_ARGUMENT_ERROR, "%s cannot run %s: %s", source->signature->name,
                            wanted.purpose == FITTED ? "on these arguments" : "in pieces",
                            job.context.error->text);
    if (!job.result)
        return ps_error_no_host_memory(err);
    job.result->kernel.next_derived = source->next_derived;
    *out = source->next_derived = &job.result->kernel;
    return PS_OK;
}

ps_status ps_kernel_with_windows(ps_kernel *kernel, const ir_windows *windows, ps_kernel **out,
                                 ps_error *err) {
    return find(kernel, (recipe){.purpose = WITH_WINDOWS, .windows = *windows}, out, err);
}

ps_status ps_kernel_unrounded(ps_kernel *kernel, ps_kernel **out, ps_error *err) {
    const ps_kernel_signature *signature = kernel->signature;
    for (int i = 0; i < signature->field_count; i++) {
        const ps_field *field = &signature->fields[i];
        if (signature->params[field->param].role == PS_ROLE_ACCUMULATOR &&
            field->scalar != ps_arithmetic_scalar(field->scalar))
            return find(kernel, (recipe){.purpose = UNROUNDED}, out, err);
    }
    *out = kernel;
    return PS_OK;
}

ps_status ps_kernel_merger(ps_kernel *kernel, ps_kernel **out, ps_error *err) {
    return find(kernel, (recipe){.purpose = MERGER}, out, err);
}

ps_status ps_kernel_fitted(ps_kernel *kernel, ir_fit fit, ps_kernel **out, ps_error *err) {
    return find(kernel, (recipe){.purpose = FITTED, .fit = fit}, out, err);
}
