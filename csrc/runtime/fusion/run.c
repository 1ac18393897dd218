// Turns a group of held launches into one launch of a merged kernel.
#include <string.h>

#include "runtime/faults.h"
#include "runtime/fusion/state.h"

typedef struct {
    ps_set members;
    ps_merged_kernel *kernel; // Once it has been found.
    ps_bequests bequests;
    ps_recipe recipe;
    const ps_record *records[PS_MAX_MEMBERS]; // The members.

    ps_launch launch;
    ps_submission how;
    ps_argument arguments[PS_MAX_MERGED_FIELDS];
    ps_plane planes[PS_MAX_MERGED_FIELDS]; // For members that take another's domain.
} merged_run;

static merged_run run; // One thread flushes at a time, and its stack may be small.

// A chain is stored through its first output, since only that one can be fresh.
static ir_link link_field(const ps_access *access, int field) {
    ps_view *view = &ps_fusion.views[access->view];
    ir_link link = {.scalar = (int16_t)view->scalar};
    if (view->head < 0) {
        view->head = field;
        view->awaits_store = ps_view_is_stored(view, run.members);
        link.starts_blank =
            access->is_fresh || (view->buffer->hold.is_promised && !view->awaits_store);
    }
    link.head = (int16_t)view->head;
    link.is_stored = access->writes && view->awaits_store;
    view->awaits_store &= !link.is_stored;
    return link;
}

static void write_recipe(ps_set members) {
    ps_recipe *recipe = &run.recipe;
    run.members = members;
    recipe->count = recipe->link_count = 0;
    for (int i = 0; i < ps_fusion.view_count; i++)
        ps_fusion.views[i].head = -1;
    PS_FOR_EACH_SLOT (slot, members) {
        const ps_record *record = run.records[recipe->count] = ps_fusion.records[slot];
        ir_link *links = &recipe->links[recipe->link_count];
        for (int i = 0; i < record->signature->field_count; i++)
            links[i] = (ir_link){.head = IR_UNCHAINED};
        PS_FOR_EACH_ACCESS (access, record)
            if (!access->obstacle)
                links[access->field] = link_field(access, recipe->link_count + access->field);
        recipe->members[recipe->count++] = record->launch.kernel;
        recipe->link_count += record->signature->field_count;
    }
}

bool ps_recall_merge(ps_set members) {
    write_recipe(members);
    run.kernel = ps_find_merged_kernel(&run.recipe);
    if (run.kernel && !ps_fits_in_memory(members, &run.bequests))
        run.kernel = NULL;
    return run.kernel != NULL;
}

// A sink if there is one, else one that needs its own domain, else the last.
static const ps_record *find_lead(void) {
    const ps_record *lead = run.records[0];
    for (int i = 1; i < run.recipe.count; i++)
        if (lead->is_flat || run.records[i]->signature->form != PS_FORM_MAP)
            lead = run.records[i];
    return lead;
}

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
    ir_origin origin = run.kernel->origins[index];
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

static ps_status provide_memory(const ps_kernel_signature *signature, ps_error *err) {
    for (int i = 0; i < signature->param_count; i++) {
        ps_argument *argument = &run.arguments[i];
        for (int j = 0; j < run.bequests.count; j++)
            if (argument->buffer == run.bequests.items[j].heir)
                argument->buffer = run.bequests.items[j].donor;
        if (argument->buffer && argument->buffer->hold.is_promised)
            PS_TRY(ps_keep_promise(argument->buffer, err));
    }
    find_aliases(signature);
    return PS_OK;
}

static ps_status allocate_for_last(void *user, int param, int64_t length, ps_argument *out,
                                   ps_error *err) {
    const ps_record *last = run.records[run.recipe.count - 1];
    return last->how.allocate(user, run.kernel->origins[param].param, length, out, err);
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

static ps_status launch_with_bequests(ps_error *err) {
    run.launch.arguments = run.arguments;
    PS_TRY(provide_memory(run.launch.kernel->signature, err));
    if (run.kernel)
        ps_prepare_rerun(&run.kernel->last_run, &run.launch, &run.how);
    PS_TRY(launch(err));
    for (int i = 0; i < run.bequests.count && !ps_fusion.is_cancelled; i++)
        ps_inherit_memory(run.bequests.items[i].heir, run.bequests.items[i].donor);
    return PS_OK;
}

static ps_status run_alone(const ps_record *record, ps_error *err) {
    const ps_kernel_signature *signature = record->signature;
    ps_copy_launch(&run.launch, &record->launch);
    run.how = record->how;
    // Working in place may take another variant, so that is only for when memory demands it.
    if (ps_would_pass_plain_peak(record) && signature->param_count <= PS_MAX_MERGED_FIELDS &&
        ps_find_views_once()) {
        ps_plan_memory(run.members, &run.bequests);
        memcpy(run.arguments, record->arguments,
               (size_t)signature->param_count * sizeof(ps_argument));
        return launch_with_bequests(err);
    }
    PS_FOR_EACH_ACCESS (access, record)
        if (access->buffer->hold.is_promised)
            PS_TRY(ps_keep_promise(access->buffer, err));
    return launch(err);
}

static ps_status run_merged(ps_error *err) {
    const ps_record *lead = find_lead();
    ps_copy_launch(&run.launch, &lead->launch);
    run.launch.kernel = run.kernel->module->kernels;
    for (int i = 0; i < run.launch.kernel->signature->param_count; i++)
        gather_argument(i, lead);
    run.how = run.records[run.recipe.count - 1]->how;
    run.how.run_alone = NULL;
    run.how.allocate = run.how.allocate ? allocate_for_last : NULL;
    return launch_with_bequests(err);
}

ps_status ps_run_members(ps_set members, ps_error *err) {
    if (ps_is_single(members)) {
        run.members = members;
        return run_alone(ps_fusion.records[ps_first(members)], err);
    }
    if (!run.kernel) {
        write_recipe(members);
        ps_plan_memory(members, &run.bequests);
        run.kernel = ps_find_merged_kernel(&run.recipe);
    }
    if (!run.kernel && !(run.kernel = ps_add_merged_kernel(&run.recipe)))
        return ps_error_no_host_memory(err);
    ps_status status = run_merged(err);
    run.kernel = NULL;
    return status;
}
