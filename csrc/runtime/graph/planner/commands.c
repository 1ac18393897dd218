// Writes commands, and changes the planner's state as running them will change the graph.
#include "base/integers.h"
#include "runtime/graph/planner/state.h"

static void append(ps_planner *planner, ps_command command) {
    planner->list->commands[planner->list->count++] = command;
}

void ps_write_retire(ps_planner *planner, int node) {
    append(planner, (ps_command){.kind = PS_COMMAND_RETIRE, .index = node});
    ps_set_remove(&planner->present, node);
    ps_set_remove(&planner->pending, node);
    PS_FOR_EACH_ACCESS (access, &planner->nodes[node]) {
        ps_planned_value *value = &planner->values[access->value];
        ps_set_remove(&value->users, node);
        ps_set_remove(&value->writers, node);
        value->has_buffer &= value->info->is_held || !ps_set_is_empty(value->users);
    }
}

// A sink if there is one, else a node that needs its own domain, else the last.
static int find_lead(const ps_planner *planner, ps_set members) {
    members = ps_difference(members, ps_producers(planner, members, planner->form));
    int lead = ps_set_first(members);
    PS_FOR_EACH_NODE (node, members)
        if (planner->nodes[lead].is_flat || ps_node_form(&planner->nodes[node]) != PS_FORM_MAP)
            lead = node;
    return lead;
}

static ps_fate fate_of(const ps_planner *planner, const ps_planned_value *value, int writer,
                       ps_set members) {
    if (ps_set_has(ps_producers(planner, members, planner->form), writer))
        return ps_is_subset(value->users, planner->nodes[writer].part) ? PS_NEVER_STORED
                                                                       : PS_RECOMPUTED;
    if (value->info->is_held && !value->is_spared)
        return PS_STORED_FOR_HOLDER;
    return ps_must_store(planner, value, members) ? PS_STORED_FOR_LAUNCH : PS_NEVER_STORED;
}

static void write_fates(const ps_planner *planner, ps_command *launch, int number) {
    const ps_planned_node *node = &planner->nodes[number];
    PS_FOR_EACH_ACCESS (access, node) {
        const ps_param *param = ps_access_param(node, access);
        const ps_planned_value *value = &planner->values[access->value];
        if ((param->role == PS_ROLE_OUTPUT || param->role == PS_ROLE_ACCUMULATOR) &&
            access->field == param->first_field &&
            ps_set_last(ps_intersection(value->users, launch->members)) > number)
            launch->reasons[launch->reason_count++] =
                (ps_reason){.node = number,
                            .param = (int)(param - node->kernel->signature.params),
                            .fate = fate_of(planner, value, number, launch->members)};
    }
}

// Each kind of obstacle is given once, unless a later rule has overcome it.
static void write_reasons(const ps_planner *planner, ps_command *launch) {
    unsigned given = 1U << PS_NO_OBSTACLE;
    PS_FOR_EACH_NODE (number, launch->members) {
        const ps_planned_node *node = &planner->nodes[number];
        if (!(given >> node->obstacle & 1) && !ps_set_has(launch->members, node->kept_from)) {
            launch->reasons[launch->reason_count++] =
                (ps_reason){.node = number, .other = node->kept_from, .obstacle = node->obstacle};
            given |= 1U << node->obstacle;
        }
        write_fates(planner, launch, number);
    }
}

static void write_allocations(ps_planner *planner, const ps_command *launch) {
    for (int i = 0; i < launch->donation_count; i++)
        planner->values[launch->donations[i].to].has_buffer = true;
    PS_FOR_EACH_VALUE (value, planner) {
        if (value->has_buffer || !ps_needs_buffer(planner, value, launch->members))
            continue;
        value->has_buffer = true;
        append(planner, (ps_command){.kind = PS_COMMAND_ALLOCATE,
                                     .index = (int)(value - planner->values),
                                     .members = launch->members});
    }
    for (int i = 0; i < launch->donation_count; i++)
        planner->values[launch->donations[i].from].has_buffer = false;
    int64_t added = ps_bytes_added(planner, planner->nodes[launch->index].info->device);
    planner->list->peak = ps_greatest(planner->list->peak, added);
}

static void retire_members(ps_planner *planner, ps_set members) {
    planner->pending = ps_difference(planner->pending, members);
    PS_FOR_EACH_NODE (node, members) {
        planner->nodes[node].may_fault = false;
        if (!ps_set_has(planner->repeatable, node))
            ps_write_retire(planner, node);
    }
    ps_retire_unneeded(planner, ps_difference(planner->present, planner->pending), true);
}

void ps_write_launch(ps_planner *planner, ps_set members) {
    ps_command launch = {.kind = PS_COMMAND_LAUNCH,
                         .index = find_lead(planner, members),
                         .members = members,
                         .form = planner->form,
                         .donation_count = ps_choose_donations(planner, members),
                         .donations = planner->donations,
                         .reasons = planner->reasons};
    if (ps_set_count(members) > 1)
        ps_write_links(planner, &launch);
    if (launch.form == PS_GROUP_ROWS)
        ps_link_rows(planner, &launch);
    if (launch.form == PS_GROUP_RECOMPUTED) {
        ps_write_supplies(planner, &launch);
        planner->recomputations++;
        planner->supplies += launch.link_count;
        planner->hulls += launch.link_count;
    }
    write_reasons(planner, &launch);
    write_allocations(planner, &launch);
    append(planner, launch);
    planner->links += launch.link_count;
    planner->donations += launch.donation_count;
    planner->reasons += launch.reason_count;
    retire_members(planner, members);
}
