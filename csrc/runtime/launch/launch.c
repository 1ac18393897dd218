// From a launch record to the queue: check it, find its variant, and queue the passes.
#include <stdlib.h>
#include <string.h>

#include "runtime/launch/faults/stops.h"
#include "runtime/launch/passes/passes.h"
#include "runtime/launch/traffic.h"
#include "runtime/shape/domain.h"

bool ps_domain_is_empty(const ps_domain *domain) {
    for (int axis = 0; axis < domain->rank; axis++)
        if (!domain->count[axis])
            return true;
    return false;
}

static ps_status choose_group_size(ps_run *run, ps_error *err) {
    const ps_kernel_signature *signature = &run->nest.kernel->signature;
    int limit = ps_program_group_limit(run->program);
    run->group_size = run->variant->strategy.group_size;
    if (signature->group_size > limit)
        return ps_error_set(err, PS_DEVICE_ERROR,
                            "%s asks for groups of %d, but %s can run it in groups of at most %d",
                            signature->name, signature->group_size, run->nest.launch->device->name,
                            limit);
    while (run->group_size > limit && run->group_size > 1)
        run->group_size /= 2;
    return PS_OK;
}

static bool has_initial(const ps_launch *launch) {
    const ps_kernel_signature *signature = launch->kernel->signature;
    for (int i = 0; signature->form != PS_FORM_MAP && i < signature->param_count; i++)
        if (signature->params[i].role == PS_ROLE_ACCUMULATOR)
            return launch->arguments[i].constant != NULL;
    return false;
}

// Adds to the message of a PS_MEMORY_ERROR.
static void explain_shortage(const ir_kernel *kernel, bool has_partials, ps_error *err) {
    const char *name = kernel->signature.name;
    if (kernel->combine && !has_partials)
        ps_error_prefix(err, PS_MEMORY_ERROR,
                        "%s needs scratch memory for partial results: ", name);
    else if (!kernel->private_bytes)
        ps_error_prefix(err, PS_MEMORY_ERROR, "%s: ", name);
    else
        ps_error_prefix(err, PS_MEMORY_ERROR,
                        "%s needs %lld bytes of local arrays for each instance that can run at "
                        "once (a stream of arrays may take less): ",
                        name, (long long)kernel->private_bytes);
}

// The kernel itself zeroes the scalars of the elements that it visits, but not their arrays,
// unless it fills them anyway.
static bool needs_zeroing(const ps_launch *launch, const ps_kernel_signature *signature,
                          const ps_field *field) {
    return launch->arguments[field->param].is_fresh &&
           signature->params[field->param].role == PS_ROLE_OUTPUT &&
           ((field->is_subscripted && !field->is_filled) || !ps_domain_is_whole(&launch->domain));
}

static ps_status zero_fresh_outputs(const ps_launch *launch, const ir_kernel *kernel,
                                    ps_error *err) {
    static const int64_t zero = 0;
    const ps_kernel_signature *signature = &kernel->signature;
    for (int i = 0; i < signature->field_count; i++) {
        const ps_field *field = &signature->fields[i];
        const ps_argument *argument = &launch->arguments[field->param];
        if (!needs_zeroing(launch, signature, field))
            continue;
        const ps_plane *plane = &argument->planes[i - signature->params[field->param].first_field];
        ps_byte_range range = ps_plane_range(plane);
        if (range.end > range.begin)
            PS_TRY(ps_buffer_fill(argument->buffer, range.begin, range.end - range.begin, &zero,
                                  ps_scalar_bytes(plane->scalar), err));
    }
    return PS_OK;
}

static ps_status find_program(ps_run *run, ps_error *err) {
    const ps_launch *launch = run->nest.launch;
    PS_TRY(ps_find_variant(launch->kernel, launch->device, &run->nest, &run->built, err));
    PS_TRY(ps_build_variant(run->built, launch->device, &run->program, err));
    run->variant = &run->built->variant;
    return choose_group_size(run, err);
}

ps_status ps_run_begin(ps_run *run, const ps_launch *launch, const ir_kernel *kernel, ps_job job,
                       ps_error *err) {
    PS_TRY(zero_fresh_outputs(launch, kernel, err));
    PS_TRY(ps_nest_create(&run->nest, launch, kernel, job, err));
    run->program = NULL;
    run->partials = NULL;
    run->stages = PS_SCAN_WHOLE;
    ps_status status = find_program(run, err);
    if (status != PS_OK)
        ps_run_end(run);
    return status;
}

ps_status ps_run_queue(ps_run *run, ps_error *err) {
    const ps_launch *launch = run->nest.launch;
    const ps_kernel_signature *signature = &run->nest.kernel->signature;
    ps_queue_state before;
    PS_TRY(ps_stops_before_launch(launch, signature, &before, err));
    memset(run->params, 0, sizeof run->params);
    run->params[PS_LAUNCH_HAS_INITIAL] = has_initial(launch);
    ps_status status = ps_faults_before_launch(launch, run->nest.kernel, run->variant->can_fault,
                                               &run->permit, err);
    run->params[PS_LAUNCH_ID] = run->permit.launch_id;
    if (status == PS_OK)
        status = ps_queue_passes(run, err);
    if (status == PS_MEMORY_ERROR)
        explain_shortage(run->nest.kernel, run->partials != NULL, err);
    ps_faults_after_launch(launch, &run->permit);
    return ps_stops_after_launch(launch, signature, before, status, err);
}

void ps_run_end(ps_run *run) {
    ps_buffer_release(run->partials);
    if (run->program)
        ps_program_release(run->program);
    ps_nest_release(&run->nest);
}

static bool has_work(const ps_launch *launch, ps_job job) {
    if (job != PS_JOB_FOLD_ALONG)
        return !ps_domain_is_empty(&launch->domain);
    for (int axis = 0; axis < launch->domain.rank; axis++)
        if (!launch->fold_shape[axis])
            return false;
    return true;
}

ps_status ps_run_job(const ps_launch *launch, const ir_kernel *kernel, ps_job job, ps_error *err) {
    if (!has_work(launch, job))
        return zero_fresh_outputs(launch, kernel, err);
    ps_run run;
    PS_TRY(ps_run_begin(&run, launch, kernel, job, err));
    ps_status status = (run.variant->prints ? ps_run_and_print : ps_run_queue)(&run, err);
    ps_run_end(&run);
    return status;
}

static ps_job job_of(const ps_launch *launch) {
    return launch->kernel->signature->form == PS_FORM_MAP ? PS_JOB_MAP : PS_JOB_FOLD_ALONG;
}

ps_status ps_launch_run(const ps_launch *launch, ps_error *err) {
    const ir_kernel *kernel = launch->kernel->ir;
    ps_job job = job_of(launch);
    PS_TRY(ps_check_launch(launch, kernel, err));
    if (job != PS_JOB_MAP && ps_domain_is_empty(&launch->domain) && has_work(launch, job) &&
        !kernel->signature.folds_nothing && !has_initial(launch))
        return ps_error_set(
            err, PS_SHAPE_ERROR,
            "kernel '%s' has no elements to fold, and no identity to give; pass initial=",
            kernel->signature.name);
    ps_activity *activity = ps_launch_activity_begin(launch);
    return ps_launch_activity_end(activity, launch, ps_run_job(launch, kernel, job, err));
}

ps_status ps_launch_scan(const ps_launch *launch, int axis, ps_error *err) {
    PS_TRY(ps_check_launch(launch, launch->kernel->ir, err));
    if (launch->kernel->ir->prints && launch->kernel->signature->form != PS_FORM_MAP)
        return ps_error_set(err, PS_ARGUMENT_ERROR,
                            "a scan runs each element twice, so '%s' cannot print in one",
                            launch->kernel->signature->name);
    ps_launch scan = *launch;
    for (int i = 0; i < scan.domain.rank; i++)
        scan.fold_shape[i] = axis < 0 || i == axis ? 1 : scan.domain.count[i];
    ps_activity *activity = ps_launch_activity_begin(launch);
    return ps_launch_activity_end(activity, launch,
                                  ps_run_job(&scan, launch->kernel->ir, PS_JOB_SCAN, err));
}
