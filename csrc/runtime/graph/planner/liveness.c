// Which nodes must run, and which of their results must reach memory.
//
// In total(square(x)), the square is still on the caller's stack when the sum is due, and is
// released a moment later. Such a value is spared: the flush does not store it, and the nodes that
// make it stay in the graph. They are dropped if it is released, and run again if it is not.
#include "runtime/graph/planner/state.h"

static bool is_needed(const ps_planner *planner, int number, bool has_run) {
    const ps_planned_node *node = &planner->nodes[number];
    if (node->may_fault || (node->info->is_urgent && !has_run))
        return true;
    PS_FOR_EACH_ACCESS (access, node) {
        const ps_planned_value *value = &planner->values[access->value];
        if (!ps_set_has(value->writers, number) || (has_run && value->has_buffer))
            continue;
        if (value->info->is_held || ps_set_last(value->users) > number)
            return true;
    }
    return false;
}

void ps_retire_unneeded(ps_planner *planner, ps_set nodes, bool have_run) {
    for (int node; (node = ps_set_last(nodes)) >= 0; ps_set_remove(&nodes, node))
        if (!is_needed(planner, node, have_run))
            ps_write_retire(planner, node);
}

static bool can_refill(const ps_planner *planner, const ps_planned_value *value, ps_set *makers);

// Whether the node would give the same results after all the others, and disturb nothing.
static bool can_repeat(const ps_planner *planner, int number, ps_set *makers) {
    const ps_planned_node *node = &planner->nodes[number];
    if (ps_node_form(node) != PS_FORM_MAP || node->info->is_urgent)
        return false;
    PS_FOR_EACH_ACCESS (access, node) {
        const ps_planned_value *value = &planner->values[access->value];
        ps_role role = ps_access_param(node, access)->role;
        if (ps_role_writes(role)) {
            if (role != PS_ROLE_OUTPUT || value->has_buffer || ps_set_count(value->writers) > 1)
                return false;
        } else if (ps_set_last(value->writers) >= number) {
            return false;
        } else if (role != PS_ROLE_CONSTANT &&
                   (!value->info->is_held || value->info->expects_release)) {
            // An input that cannot be made again gets stored.
            can_refill(planner, value, makers);
        }
    }
    return true;
}

// Adds to *makers the nodes that would have to run again.
static bool can_refill(const ps_planner *planner, const ps_planned_value *value, ps_set *makers) {
    if (value->has_buffer || ps_set_count(value->writers) != 1)
        return false;
    int writer = ps_set_first(value->writers);
    if (!ps_set_has(*makers, writer) && !can_repeat(planner, writer, makers))
        return false;
    ps_set_add(makers, writer);
    return true;
}

void ps_choose_spared(ps_planner *planner) {
    PS_FOR_EACH_VALUE (value, planner) {
        ps_set makers = planner->repeatable;
        value->is_spared = value->info->is_held && value->info->expects_release &&
                           !ps_is_subset(value->users, value->writers) &&
                           can_refill(planner, value, &makers);
        if (value->is_spared)
            planner->repeatable = makers;
    }
}

bool ps_must_store(const ps_planner *planner, const ps_planned_value *value, ps_set members) {
    bool is_read_again = ps_sets_meet(value->users, planner->repeatable) &&
                         !ps_is_subset(value->writers, planner->repeatable);
    return is_read_again || (value->info->is_held && !value->is_spared) ||
           ps_sets_meet(value->users, ps_difference(planner->pending, members));
}

bool ps_view_is_stored(const ps_planner *planner, const ps_view *view, ps_set members) {
    return ps_sets_meet(view->writers, members) &&
           (ps_is_unchained(planner, view) ||
            ps_must_store(planner, &planner->values[view->access->value], members));
}
