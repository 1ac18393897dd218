// Runs a kernel with vouts: count, allocate, then push. compiler/passes/pushes.c has the kernels.
#include <stdlib.h>
#include <string.h>

#include "runtime/launch/faults/faults.h"
#include "runtime/launch/push.h"
#include "runtime/launch/traffic.h"

int64_t ps_lay_out_pushes(ps_push_run *run, int index, int64_t length) {
    const ps_param *param = &run->derived->params[index];
    int64_t bytes = 0;
    for (int i = param->first_field; i < param->first_field + param->field_count; i++) {
        const ps_field *field = &run->derived->fields[i];
        ps_plane *plane = &run->planes[i];
        *plane = (ps_plane){
            .scalar = ps_stream_scalar(field->scalar), .rank = field->rank, .offset = bytes};
        memcpy(plane->shape, field->lengths, (size_t)field->rank * sizeof(int64_t));
        plane->shape[0] = length;
        ps_plane_make_contiguous(plane);
        bytes += ps_divide_up(ps_plane_size(plane) * ps_scalar_bytes(plane->scalar),
                              PS_WIDE_ACCESS_BYTES) *
                 PS_WIDE_ACCESS_BYTES;
    }
    run->arguments[index].planes = &run->planes[param->first_field];
    return bytes;
}

// The most scalars that one field of a vout can come to. It is only an estimate past 2^53.
static double most_scalars(const ps_push_run *run, const ps_field *field) {
    double most = (double)run->instances * (double)run->original->params[field->param].push_bound;
    for (int axis = 0; axis < field->rank; axis++)
        most *= (double)field->lengths[axis];
    return most;
}

static bool can_count_in_ints(const ps_push_run *run) {
    for (int i = 0; i < run->original->field_count; i++)
        if (most_scalars(run, &run->original->fields[i]) >= PS_NARROW_LIMIT)
            return false;
    return run->launch.kernel->ir->narrow_scan;
}

// The results may need as much again, and must not fail for want of it.
static bool should_stage(const ps_push_run *run) {
    const ps_device *device = run->launch.device;
    if (!run->launch.kernel->ir->staging_scan || device->target.schedule != PS_SCHEDULE_CPU)
        return false;
    double bytes = 0;
    for (int i = 0; i < run->original->field_count; i++) {
        const ps_field *field = &run->original->fields[i];
        if (run->original->params[field->param].role == PS_ROLE_VOUT)
            bytes += most_scalars(run, field) * ps_scalar_bytes(field->scalar) +
                     (double)run->instances * sizeof(int64_t);
    }
    int64_t spare = ps_least(device->memory_limit, device->total_memory) - device->memory.live;
    return 4 * bytes <= (double)ps_least(spare, device->max_allocation);
}

const ir_kernel *ps_main_part(const ir_kernel *kernel) {
    if (kernel->wide_scan)
        return kernel->wide_scan;
    if (!kernel->pushing)
        return kernel;
    return kernel->stages_pushes ? kernel->counting : kernel->pushing;
}

static ps_status start_run(ps_push_run *run, const ps_launch *launch, ps_error *err) {
    *run = (ps_push_run){.launch = *launch,
                         .original = launch->kernel->signature,
                         .derived = &ps_main_part(launch->kernel->ir)->signature,
                         .instances = 1};
    run->planes = calloc(1, (size_t)run->derived->field_count * sizeof(ps_plane) +
                                (size_t)run->derived->param_count * sizeof(ps_argument));
    if (!run->planes) {
        ps_error_set(err, PS_MEMORY_ERROR, "%s: the host is out of memory", run->original->name);
        return PS_MEMORY_ERROR;
    }
    run->launch.arguments = run->arguments =
        (ps_argument *)(run->planes + run->derived->field_count);
    memcpy(run->arguments, launch->arguments,
           (size_t)run->original->param_count * sizeof(ps_argument));
    for (int axis = 0; axis < launch->domain.rank; axis++)
        run->instances *= launch->domain.count[axis];
    const ir_kernel *kernel = launch->kernel->ir;
    run->body = ps_main_part(kernel);
    if (can_count_in_ints(run))
        run->body = should_stage(run) ? kernel->staging_scan : kernel->narrow_scan;
    for (int axis = 0; axis < launch->domain.rank; axis++)
        run->launch.fold_shape[axis] = 1;
    // The plan is made before the lengths are known, so these stand for the longest they can be.
    for (int i = 0; i < run->derived->param_count; i++)
        if (i >= run->original->param_count || run->original->params[i].role == PS_ROLE_VOUT)
            ps_lay_out_pushes(run, i, run->body == kernel->wide_scan ? PS_NARROW_LIMIT : 1);
    return PS_OK;
}

static void finish_run(ps_push_run *run) {
    for (int i = run->original->param_count; i < run->derived->param_count; i++)
        ps_buffer_release(run->arguments[i].buffer);
    free(run->planes);
}

ps_status ps_with_push_arguments(const ps_launch *launch, ps_push_action *action, void *state,
                                 ps_error *err) {
    ps_push_run run;
    PS_TRY(start_run(&run, launch, err));
    ps_status status = action(&run.launch, run.body, state, err);
    finish_run(&run);
    return status;
}

// One more than `rooms` for each instance: the marks' leading zero, or what an idle lane may read.
static ps_status allocate_scratch(ps_push_run *run, int index, int64_t rooms, ps_error *err) {
    const int64_t absurd = INT64_C(1) << 40;
    if (rooms > absurd / (run->instances + 1))
        return ps_error_set(err, PS_MEMORY_ERROR,
                            "%s needs room for %lld values from each of %lld instances; use a "
                            "smaller domain or bound",
                            run->original->name, (long long)rooms, (long long)run->instances);
    int64_t nbytes = ps_lay_out_pushes(run, index, run->instances * rooms + 1);
    ps_status status =
        ps_buffer_create(run->launch.device, nbytes, &run->arguments[index].buffer, err);
    if (status == PS_MEMORY_ERROR)
        ps_error_prefix(err, status,
                        "%s needs scratch memory for its pushes: ", run->original->name);
    return status;
}

static ps_status prepare_vout(ps_push_run *run, int param, int marks, ps_error *err) {
    static const int64_t zero = 0;
    PS_TRY(allocate_scratch(run, marks, 1, err));
    if (run->launch.kernel->ir->stages_pushes || run->body == run->launch.kernel->ir->staging_scan)
        PS_TRY(allocate_scratch(run, marks + 1, run->original->params[param].push_bound, err));
    return ps_buffer_fill(run->arguments[marks].buffer, 0, sizeof zero, &zero, sizeof zero, err);
}

// Replaces each of the counts with the sum up to and including it.
static ps_status accumulate(const ps_argument *counts, ps_error *err) {
    static ps_module *module;
    ps_argument in_place = {.buffer = counts->buffer, .planes = counts->planes, .is_aliased = true};
    ps_argument arguments[] = {in_place, in_place};
    ps_launch launch = {.device = ps_buffer_device(counts->buffer), .arguments = arguments};
    ps_domain_cover(&launch.domain, (ps_shape){1, counts->planes->shape});
    PS_TRY(ps_builtin_kernel(&module,
                             "reduce void sum(long term<>, reduce long total<>) { total += term; }",
                             &launch.kernel, err));
    return ps_launch_scan(&launch, -1, err);
}

static ps_status size_vout(ps_push_run *run, int param, int marks, ps_error *err) {
    const ps_argument *counts = &run->arguments[marks];
    int64_t length = 0;
    PS_TRY(accumulate(counts, err));
    PS_TRY(ps_faults_read(counts->buffer, run->instances * (int64_t)sizeof length, &length,
                          sizeof length, err));
    if (!run->launch.own_errors)
        PS_TRY(ps_faults_collect_for(&run->launch, err));
    return run->allocate(run->user, param, length, &run->arguments[param], err);
}

static ps_status for_each_vout(ps_push_run *run,
                               ps_status (*step)(ps_push_run *, int, int, ps_error *),
                               ps_error *err) {
    for (int i = 0, marks = run->original->param_count; i < run->original->param_count; i++)
        if (run->original->params[i].role == PS_ROLE_VOUT) {
            PS_TRY(step(run, i, marks, err));
            marks += 2;
        }
    return PS_OK;
}

static ps_status give_nothing(ps_push_run *run, int param, int marks, ps_error *err) {
    (void)marks;
    return run->allocate(run->user, param, 0, &run->arguments[param], err);
}

static ps_status count_and_push(ps_push_run *run, ps_error *err) {
    const ir_kernel *kernel = run->launch.kernel->ir;
    if (run->body == kernel->staging_scan)
        PS_TRY(for_each_vout(run, prepare_vout, err));
    if (run->body->combine && run->instances)
        return ps_push_by_scan(run, err);
    if (run->body->combine) {
        PS_TRY(for_each_vout(run, give_nothing, err));
        return ps_run_job(&run->launch, run->body, PS_JOB_SCAN, err);
    }
    PS_TRY(for_each_vout(run, prepare_vout, err));
    PS_TRY(ps_run_job(&run->launch, kernel->counting, PS_JOB_MAP, err));
    PS_TRY(for_each_vout(run, size_vout, err));
    for (int i = 0; kernel->stages_pushes && i < run->original->param_count; i++)
        run->arguments[i].is_fresh = false;
    return ps_run_job(&run->launch, kernel->pushing, PS_JOB_MAP, err);
}

ps_status ps_launch_push(const ps_launch *launch, ps_vout_allocator *allocate, void *user,
                         ps_error *err) {
    PS_TRY(ps_check_launch(launch, launch->kernel->ir, err));
    ps_push_run run;
    PS_TRY(start_run(&run, launch, err));
    run.allocate = allocate;
    run.user = user;
    ps_activity *activity = ps_launch_activity_begin(launch);
    ps_status status = ps_launch_activity_end(activity, launch, count_and_push(&run, err));
    finish_run(&run);
    return status;
}
