// Turns a group of held launches into one launch of a merged kernel.
#include <stdlib.h>
#include <string.h>

#include "runtime/faults.h"
#include "runtime/fusion/state.h"

typedef struct {
    ps_set members;
    ps_launch launch;
    ps_submission how;
    const ps_record *last;
    int last_params; // Where the last member's parameters begin.
    ps_bequests bequests;
    ir_link links[PS_MAX_MERGED_FIELDS];
    ps_argument arguments[PS_MAX_MERGED_FIELDS];
    ps_plane planes[PS_MAX_MERGED_FIELDS]; // For members that take another's domain.
} merged_run;

static merged_run run; // One thread flushes at a time, and its stack may be small.

static const ps_plane *first_plane(const ps_record *record, int field) {
    int param = record->signature->fields[field].param;
    return record->arguments[param].planes + field - record->signature->params[param].first_field;
}

// A chain is stored through its first output, since only that one can be fresh.
static ir_link link_field(const ps_record *record, int own, int field) {
    ir_link link = {.head = IR_UNCHAINED};
    ps_view *view = record->views[own] < 0 ? NULL : &ps_fusion.views[record->views[own]];
    if (!view || view->obstacle)
        return link;
    int param = record->signature->fields[own].param;
    if (view->head < 0) {
        view->head = field;
        link.starts_blank =
            record->arguments[param].is_fresh ||
            (view->buffer->hold.is_promised && !ps_view_is_stored(view, run.members));
    }
    link.head = (int16_t)view->head;
    link.scalar = (int16_t)view->scalar;
    link.is_stored =
        ps_record_writes(record, param) && !view->has_store && ps_view_is_stored(view, run.members);
    view->has_store |= link.is_stored;
    return link;
}

static int link_fields(void) {
    int count = 0;
    for (ps_view *view = ps_fusion.views; view < ps_fusion.views + ps_fusion.view_count; view++) {
        view->head = -1;
        view->has_store = false;
    }
    PS_FOR_EACH_SLOT (slot, run.members) {
        const ps_record *record = ps_fusion.records[slot];
        for (int own = 0; own < record->signature->field_count; own++, count++)
            run.links[count] = link_field(record, own, count);
    }
    return count;
}

// A sink if there is one, else one that needs its own domain, else the last.
static const ps_record *find_lead(ps_set members) {
    const ps_record *lead = NULL;
    PS_FOR_EACH_SLOT (slot, members) {
        const ps_record *record = ps_fusion.records[slot];
        if (!lead || lead->is_flat || record->signature->form != PS_FORM_MAP)
            lead = record;
    }
    return lead;
}

// Lays a flat member's plane over the launch's domain.
static void reshape(ps_plane *plane, const ps_plane *old, int element_rank) {
    const ps_domain *domain = &run.launch.domain;
    bool is_single = ps_leading_size(old, element_rank) == 1;
    int rank = is_single ? 0 : domain->rank;
    *plane = (ps_plane){.scalar = old->scalar, .rank = rank + element_rank, .offset = old->offset};
    memcpy(plane->shape, domain->shape, (size_t)rank * sizeof(int64_t));
    if (element_rank)
        plane->shape[rank] = old->shape[old->rank - 1];
    ps_plane_make_contiguous(plane);
    if (element_rank)
        plane->strides[rank] = old->strides[old->rank - 1];
}

static void reshape_member(const ps_record *record, ps_argument *arguments, ps_plane *planes) {
    for (int i = 0; i < record->signature->field_count; i++) {
        const ps_field *field = &record->signature->fields[i];
        const ps_param *param = &record->signature->params[field->param];
        if (param->role != PS_ROLE_INPUT && param->role != PS_ROLE_OUTPUT)
            continue;
        reshape(&planes[i], first_plane(record, i), field->rank);
        arguments[field->param].planes = &planes[param->first_field];
    }
}

static void gather_arguments(void) {
    int params = 0, fields = 0;
    PS_FOR_EACH_SLOT (slot, run.members) {
        const ps_record *record = ps_fusion.records[slot];
        memcpy(&run.arguments[params], record->arguments,
               (size_t)record->signature->param_count * sizeof(ps_argument));
        if (!ps_shapes_are_equal(ps_domain_shape(&record->launch.domain),
                                 ps_domain_shape(&run.launch.domain)))
            reshape_member(record, &run.arguments[params], &run.planes[fields]);
        run.last = record;
        run.last_params = params;
        params += record->signature->param_count;
        fields += record->signature->field_count;
    }
}

static bool is_used(const ps_kernel_signature *signature, int index) {
    const ps_param *param = &signature->params[index];
    for (int i = param->first_field; i < param->first_field + param->field_count; i++)
        if (signature->fields[i].is_read || signature->fields[i].is_written)
            return true;
    return false;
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

// A merged kernel neither needs nor takes a buffer for an intermediate.
static void forget_unused(const ps_kernel_signature *signature) {
    for (int i = 0; i < signature->param_count; i++) {
        ps_argument *argument = &run.arguments[i];
        argument->is_aliased = false;
        if (!is_used(signature, i)) {
            argument->buffer = NULL;
            argument->is_fresh = false;
        }
    }
}

static ps_status provide_memory(const ps_kernel_signature *signature, ps_error *err) {
    for (int i = 0; i < signature->param_count; i++) {
        ps_argument *argument = &run.arguments[i];
        for (int j = 0; j < run.bequests.count; j++)
            if (argument->buffer == run.bequests.items[j].heir)
                argument->buffer = run.bequests.items[j].donor;
        if (argument->buffer)
            PS_TRY(ps_keep_promise(argument->buffer, err));
    }
    find_aliases(signature);
    return PS_OK;
}

static ps_status allocate_for_last(void *user, int param, int64_t length, ps_argument *out,
                                   ps_error *err) {
    return run.last->how.allocate(user, param - run.last_params, length, out, err);
}

// A fault goes where that of the member which can fault would have gone, or nowhere if it is old.
static ps_status launch(ps_error *err) {
    struct ps_fault_watch *stale = NULL;
    run.launch.own_watch = ps_fusion.records[ps_last(run.members)]->launch.own_watch;
    PS_FOR_EACH_SLOT (slot, run.members) {
        const ps_record *record = ps_fusion.records[slot];
        if (record->traits->can_fault)
            run.launch.own_watch = record->has_reported ? &stale : record->launch.own_watch;
    }
    ps_status status = ps_run_directly(&run.launch, &run.how, err);
    run.launch.own_watch = NULL;
    if (stale)
        ps_faults_drop(stale);
    return status;
}

static void start_run(ps_kernel *kernel) {
    run.launch = find_lead(run.members)->launch;
    run.launch.kernel = kernel;
    run.launch.arguments = run.arguments;
    gather_arguments();
    run.how = run.last->how;
    ps_plan_memory(run.members, &run.bequests);
}

static ps_status finish_run(ps_error *err) {
    PS_TRY(provide_memory(run.launch.kernel->signature, err));
    PS_TRY(launch(err));
    for (int i = 0; i < run.bequests.count && !ps_fusion.is_cancelled; i++)
        ps_inherit_memory(run.bequests.items[i].heir, run.bequests.items[i].donor);
    return PS_OK;
}

static ps_status run_merged(ps_kernel *kernel, ps_error *err) {
    start_run(kernel);
    run.how.run_alone = NULL;
    run.how.allocate = run.how.allocate ? allocate_for_last : NULL;
    forget_unused(kernel->signature);
    return finish_run(err);
}

// Working in place may take another variant, so that is only for when memory demands it.
static ps_status run_alone(const ps_record *record, ps_error *err) {
    if (ps_fusion.view_count && record->signature->field_count <= PS_MAX_MERGED_STREAMS &&
        ps_would_pass_plain_peak(record)) {
        start_run(record->launch.kernel);
        return finish_run(err);
    }
    for (int i = 0; i < record->signature->param_count; i++)
        if (record->arguments[i].buffer)
            PS_TRY(ps_keep_promise(record->arguments[i].buffer, err));
    run.launch = record->launch;
    run.how = record->how;
    return launch(err);
}

ps_status ps_run_members(ps_set members, ps_error *err) {
    run.members = members;
    if (ps_count(members) == 1)
        return run_alone(ps_fusion.records[ps_first(members)], err);
    ps_kernel *kernel = NULL;
    ps_status status = ps_find_merged_kernel(members, run.links, link_fields(), &kernel, err);
    if (!kernel)
        return status;
    status = run_merged(kernel, err);
    ps_module_release(kernel->module);
    return status;
}
