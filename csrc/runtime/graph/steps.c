// Decides how a group of held launches runs: as which merged kernel, and in whose memory.
#include "runtime/graph/state.h"

static ps_recipe recipe; // One thread flushes at a time, and its stack may be small.

// A chain is stored through its first output, since only that one can be fresh.
static ir_link link_field(const ps_access *access, int field, ps_set members) {
    ps_view *view = &ps_fusion.views[access->view];
    ir_link link = {.scalar = (int16_t)view->scalar};
    if (view->head < 0) {
        view->head = field;
        view->awaits_store = ps_view_is_stored(view, members);
        link.starts_blank =
            access->is_fresh || (view->buffer->hold.is_promised && !view->awaits_store);
    }
    link.head = (int16_t)view->head;
    link.is_stored = access->writes && view->awaits_store;
    view->awaits_store &= !link.is_stored;
    return link;
}

static void write_recipe(ps_set members) {
    recipe.count = recipe.link_count = 0;
    for (int i = 0; i < ps_fusion.view_count; i++)
        ps_fusion.views[i].head = -1;
    PS_FOR_EACH_SLOT (slot, members) {
        const ps_record *record = ps_fusion.records[slot];
        ir_link *links = &recipe.links[recipe.link_count];
        for (int i = 0; i < record->signature->field_count; i++)
            links[i] = (ir_link){.head = IR_UNCHAINED};
        PS_FOR_EACH_ACCESS (access, record)
            if (!access->obstacle)
                links[access->field] =
                    link_field(access, recipe.link_count + access->field, members);
        recipe.members[recipe.count++] = record->launch.kernel;
        recipe.link_count += record->signature->field_count;
    }
}

// A sink if there is one, else one that needs its own domain, else the last.
static int find_lead(ps_set members) {
    int lead = ps_first(members);
    PS_FOR_EACH_SLOT (slot, members & (members - 1))
        if (ps_fusion.records[lead]->is_flat ||
            ps_fusion.records[slot]->signature->form != PS_FORM_MAP)
            lead = slot;
    return lead;
}

static void start_step(ps_step *step, ps_set members) {
    step->members = members;
    step->lead = find_lead(members);
    step->kernel = NULL;
    step->bequests.count = 0;
}

bool ps_plan_known_merge(ps_step *step, ps_set members) {
    start_step(step, members);
    write_recipe(members);
    step->kernel = ps_find_merged_kernel(&recipe);
    return step->kernel && ps_fits_in_memory(members, &step->bequests);
}

bool ps_plan_step(ps_step *step, ps_set members) {
    start_step(step, members);
    if (ps_is_single(members)) {
        const ps_record *record = ps_fusion.records[step->lead];
        // Working in place may take another variant, so that is only for when memory demands it.
        if (ps_would_pass_plain_peak(record) &&
            record->signature->param_count <= PS_MAX_MERGED_FIELDS && ps_find_views_once())
            ps_plan_memory(members, &step->bequests);
        return true;
    }
    write_recipe(members);
    ps_plan_memory(members, &step->bequests);
    step->kernel = ps_find_merged_kernel(&recipe);
    if (!step->kernel)
        step->kernel = ps_add_merged_kernel(&recipe);
    return step->kernel != NULL;
}
