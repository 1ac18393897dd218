// Says which fields of a launch's members pass their values to each other in registers.
#include "runtime/graph/planner/state.h"

// Whether its earlier contents can matter: they are in memory, or another part has yet to make
// them.
static bool has_contents(const ps_planner *planner, const ps_access *access, int node,
                         ps_set part) {
    const ps_planned_value *value = &planner->values[access->value];
    return value->has_buffer ||
           ps_sets_meet(ps_difference(value->writers, part), ps_set_before(node));
}

// A chain is stored through its first output, since only that one can be fresh.
static ir_link link_field(const ps_planner *planner, ps_set part, int number, int first_link,
                          const ps_access *access) {
    ps_view *view = *ps_view_of(planner, access);
    ir_link link = {.scalar = (int16_t)access->scalar};
    if (view->head < 0) {
        view->head = first_link + access->field;
        view->awaits_store = ps_view_is_stored(planner, view, part);
        link.starts_blank = access->is_fresh ||
                            (!has_contents(planner, access, number, part) && !view->awaits_store);
    }
    link.head = (int16_t)view->head;
    link.is_stored = view->awaits_store &&
                     ps_role_writes(ps_access_param(&planner->nodes[number], access)->role);
    view->awaits_store &= !link.is_stored;
    return link;
}

static void link_part(const ps_planner *planner, const ps_command *launch, ps_set part) {
    for (int i = 0; i < planner->view_count; i++)
        planner->views[i].head = -1;
    PS_FOR_EACH_NODE (number, part) {
        const ps_planned_node *node = &planner->nodes[number];
        ir_link *links = launch->links + node->first_link;
        for (int i = 0; i < node->kernel->signature.field_count; i++)
            links[i] = (ir_link){.head = IR_UNCHAINED};
        PS_FOR_EACH_ACCESS (access, node)
            if (!(*ps_view_of(planner, access))->obstacle)
                links[access->field] = link_field(planner, part, number, node->first_link, access);
    }
}

void ps_write_links(const ps_planner *planner, ps_command *launch) {
    launch->links = planner->links;
    PS_FOR_EACH_NODE (number, launch->members) {
        planner->nodes[number].first_link = launch->link_count;
        launch->link_count += planner->nodes[number].kernel->signature.field_count;
    }
    for (ps_set rest = launch->members; !ps_set_is_empty(rest);) {
        ps_set part =
            launch->form == PS_GROUP_RECOMPUTED ? planner->nodes[ps_set_first(rest)].part : rest;
        link_part(planner, launch, part);
        rest = ps_difference(rest, part);
    }
}
