#include "runtime/derived.h"

#include <string.h>

#include "compiler/support/worker.h"

typedef enum { WITH_WINDOWS, UNROUNDED, MERGER } purpose;

// Those derived from a derived one follow it in the same chain.
typedef struct {
    ps_kernel kernel;
    const ps_kernel *source;
    purpose purpose;
    ir_windows windows;
} derived_kernel;

// Outside the worker's stack, so that it is intact after a longjmp.
typedef struct {
    const ps_kernel *source;
    purpose purpose;
    const ir_windows *windows; // NULL for other purposes.
    ps_context context;
    derived_kernel *result;
} derivation;

static size_t key_bytes(const ps_kernel *source) {
    return (size_t)source->signature->param_count * sizeof(ir_window);
}

static bool is_wanted(const derivation *job, const derived_kernel *other) {
    if (job->source != other->source || job->purpose != other->purpose)
        return false;
    return !job->windows ||
           (job->windows->is_wide == other->windows.is_wide &&
            memcmp(job->windows->params, other->windows.params, key_bytes(job->source)) == 0);
}

static const ir_kernel *derive_ir(derivation *job) {
    if (job->purpose == WITH_WINDOWS)
        return ir_with_windows(&job->context, job->source->ir, job->windows);
    return (job->purpose == MERGER ? ir_merger_of : ir_unrounded)(&job->context, job->source->ir);
}

static derived_kernel *derive(derivation *job) {
    derived_kernel *made = PS_NEW(job->context.arena, derived_kernel);
    const ir_kernel *ir = derive_ir(job);
    made->source = job->source;
    made->purpose = job->purpose;
    made->kernel =
        (ps_kernel){.module = job->source->module, .signature = &ir->signature, .ir = ir};
    if (job->windows) {
        ir_window *params = ps_allocate(job->context.arena, 1, key_bytes(job->source));
        memcpy(params, job->windows->params, key_bytes(job->source));
        made->windows = (ir_windows){job->windows->is_wide, params};
    }
    return made;
}

// The source has passed its budget once, which bounds this too.
static void derive_or_escape(ps_worker *worker, void *argument) {
    (void)worker;
    derivation *job = argument;
    jmp_buf escape;
    job->context.arena->budget = 0;
    job->context.arena->escape = &escape;
    if (setjmp(escape) == 0)
        job->result = derive(job);
    job->context.arena->escape = NULL;
}

static ps_status find(ps_kernel *source, purpose wanted, const ir_windows *windows, ps_kernel **out,
                      ps_error *err) {
    derivation job = {
        source, wanted, windows, {.arena = &source->module->translation->arena}, NULL};
    for (*out = source->next_derived; *out; *out = (*out)->next_derived)
        if (is_wanted(&job, (derived_kernel *)*out))
            return PS_OK;
    ps_run_worker(derive_or_escape, &job);
    if (job.context.error)
        return ps_error_set(err, PS_ARGUMENT_ERROR, "%s cannot run in pieces: %s",
                            source->signature->name, job.context.error->text);
    if (!job.result)
        return ps_error_no_host_memory(err);
    job.result->kernel.next_derived = source->next_derived;
    *out = source->next_derived = &job.result->kernel;
    return PS_OK;
}

ps_status ps_kernel_with_windows(ps_kernel *kernel, const ir_windows *windows, ps_kernel **out,
                                 ps_error *err) {
    return find(kernel, WITH_WINDOWS, windows, out, err);
}

ps_status ps_kernel_unrounded(ps_kernel *kernel, ps_kernel **out, ps_error *err) {
    const ps_kernel_signature *signature = kernel->signature;
    for (int i = 0; i < signature->field_count; i++) {
        const ps_field *field = &signature->fields[i];
        if (signature->params[field->param].role == PS_ROLE_ACCUMULATOR &&
            field->scalar != ps_arithmetic_scalar(field->scalar))
            return find(kernel, UNROUNDED, NULL, out, err);
    }
    *out = kernel;
    return PS_OK;
}

ps_status ps_kernel_merger(ps_kernel *kernel, ps_kernel **out, ps_error *err) {
    return find(kernel, MERGER, NULL, out, err);
}
