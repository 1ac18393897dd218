// Turns a step's held launches into one launch, and queues it.
#include <string.h>

#include "runtime/graph/state.h"
#include "runtime/launch/faults/faults.h"

typedef struct {
    const ps_step *step;
    const ps_record *records[PS_MAX_MEMBERS]; // The members.
    const ps_record *last;

    ps_launch launch;
    ps_submission how;
    ps_argument arguments[PS_MAX_MERGED_FIELDS];
    ps_plane planes[PS_MAX_MERGED_FIELDS]; // For members that take another's domain.
} step_run;

static step_run run; // One thread flushes at a time, and its stack may be small.

// Lays a flat member's plane over the launch's domain.
static void reshape(ps_plane *plane, const ps_plane *old, int element_rank) {
    const ps_domain *domain = &run.launch.domain;
    bool is_single = ps_shape_size((ps_shape){old->rank - element_rank, old->shape}) == 1;
    int rank = is_single ? 0 : domain->rank;
    *plane = (ps_plane){.scalar = old->scalar, .rank = rank + element_rank, .offset = old->offset};
    memcpy(plane->shape, domain->shape, (size_t)rank * sizeof(int64_t));
    if (element_rank)
        plane->shape[rank] = old->shape[old->rank - 1];
    ps_plane_make_contiguous(plane);
    if (element_rank)
        plane->strides[rank] = old->strides[old->rank - 1];
}

static bool is_used(const ps_kernel_signature *signature, const ps_param *param) {
    for (int i = param->first_field; i < param->first_field + param->field_count; i++)
        if (signature->fields[i].is_read || signature->fields[i].is_written)
            return true;
    return false;
}

static void gather_argument(int index, const ps_record *lead) {
    const ps_kernel_signature *signature = run.launch.kernel->signature;
    const ps_param *param = &signature->params[index];
    ir_origin origin = run.step->kernel->origins[index];
    const ps_record *record = run.records[origin.member];
    ps_argument *argument = &run.arguments[index];
    *argument = record->arguments[origin.param];
    argument->is_aliased = false;
    if (!is_used(signature, param)) {
        argument->buffer = NULL;
        argument->is_fresh = false;
    }
    if (record == lead || (param->role != PS_ROLE_INPUT && param->role != PS_ROLE_OUTPUT) ||
        ps_shapes_are_equal(ps_domain_shape(&record->launch.domain),
                            ps_domain_shape(&run.launch.domain)))
        return;
    ps_plane *planes = &run.planes[param->first_field];
    for (int i = 0; i < param->field_count; i++)
        reshape(&planes[i], &argument->planes[i], signature->fields[param->first_field + i].rank);
    argument->planes = planes;
}

static ps_status allocate_for_last(void *user, int param, int64_t length, ps_argument *out,
                                   ps_error *err) {
    return run.last->how.allocate(user, run.step->kernel->origins[param].param, length, out, err);
}

static void merge_arguments(const ps_record *lead) {
    int count = 0;
    PS_FOR_EACH_SLOT (slot, run.step->members)
        run.records[count++] = ps_fusion.records[slot];
    run.launch.kernel = run.step->kernel->module->kernels;
    for (int i = 0; i < run.launch.kernel->signature->param_count; i++)
        gather_argument(i, lead);
}

static void find_aliases(const ps_kernel_signature *signature) {
    for (int output = 0; output < signature->param_count; output++) {
        ps_argument *written = &run.arguments[output];
        if (!written->buffer || signature->params[output].role != PS_ROLE_OUTPUT)
            continue;
        for (int i = 0; i < signature->param_count; i++)
            if (i != output && run.arguments[i].buffer == written->buffer &&
                run.arguments[i].planes->offset == written->planes->offset)
                written->is_aliased = run.arguments[i].is_aliased = true;
    }
}

static void rewrite_arguments(const ps_record *lead) {
    const ps_bequests *bequests = &run.step->bequests;
    if (run.step->kernel)
        merge_arguments(lead);
    else
        memcpy(run.arguments, lead->arguments,
               (size_t)lead->signature->param_count * sizeof(ps_argument));
    const ps_kernel_signature *signature = run.launch.kernel->signature;
    for (int j = 0; j < bequests->count; j++)
        for (int i = 0; i < signature->param_count; i++)
            if (run.arguments[i].buffer == bequests->items[j].heir)
                run.arguments[i].buffer = bequests->items[j].donor;
    find_aliases(signature);
    run.launch.arguments = run.arguments;
}

static ps_status provide_memory(ps_error *err) {
    for (int i = 0; i < run.launch.kernel->signature->param_count; i++) {
        ps_buffer *buffer = run.launch.arguments[i].buffer;
        if (buffer && buffer->hold.is_promised)
            PS_TRY(ps_keep_promise(buffer, err));
    }
    return PS_OK;
}

static void choose_submission(void) {
    run.how = run.last->how;
    if (run.step->kernel) {
        run.how.run_alone = NULL;
        run.how.allocate = run.how.allocate ? allocate_for_last : NULL;
    }
}

// A fault goes where that of the first member which can fault would have gone, or to `stale` if all
// such members have run before.
static ps_fault_watch **choose_watch(ps_fault_watch **stale) {
    ps_fault_watch **chosen = run.last->launch.own_watch;
    PS_FOR_EACH_SLOT (slot, run.step->members) {
        const ps_record *record = ps_fusion.records[slot];
        if (ps_record_can_fault(record))
            return record->launch.own_watch;
        if (record->traits->can_fault)
            chosen = stale;
    }
    return chosen;
}

static ps_status launch(ps_error *err) {
    ps_fault_watch *stale = NULL;
    run.launch.own_watch = choose_watch(&stale);
    ps_status status = ps_run_directly(&run.launch, &run.how, err);
    run.launch.own_watch = NULL;
    if (stale)
        ps_faults_drop(stale);
    return status;
}

ps_status ps_run_step(const ps_step *step, ps_error *err) {
    const ps_record *lead = ps_fusion.records[step->lead];
    run.step = step;
    run.last = ps_fusion.records[ps_last(step->members)];
    ps_copy_launch(&run.launch, &lead->launch);
    choose_submission();
    if (step->kernel || step->bequests.count)
        rewrite_arguments(lead);
    PS_TRY(provide_memory(err));
    PS_TRY(launch(err));
    for (int i = 0; i < step->bequests.count && !ps_fusion.is_cancelled; i++)
        ps_inherit_memory(step->bequests.items[i].heir, step->bequests.items[i].donor);
    return PS_OK;
}
