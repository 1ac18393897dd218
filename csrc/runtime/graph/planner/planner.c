// The planner's storage, and the order of its steps.
#include <stdlib.h>

#include "compiler/passes/work.h"
#include "runtime/graph/planner/state.h"

// Hands out the next part of a block. Without a block, it only counts the bytes.
typedef struct {
    char *block;
    size_t size;
} carver;

static void *carve(carver *self, int count, size_t item_bytes) {
    void *part = self->block ? self->block + self->size : NULL;
    self->size += ((size_t)count * item_bytes + 7) / 8 * 8;
    return part;
}

static void carve_state(ps_planner *planner, carver *from) {
    const ps_snapshot *snapshot = planner->snapshot;
    planner->nodes = carve(from, snapshot->node_count, sizeof(ps_planned_node));
    planner->values = carve(from, snapshot->value_count, sizeof(ps_planned_value));
    planner->views = carve(from, snapshot->access_count, sizeof(ps_view));
    planner->view_of_access = (ps_view **)carve(from, snapshot->access_count, sizeof(ps_view *));
}

// A node is launched and retired at most once, and a value gets at most one buffer.
static void carve_list(ps_planner *planner, carver *from) {
    const ps_snapshot *snapshot = planner->snapshot;
    int fields = 0;
    for (int node = 0; node < snapshot->node_count; node++)
        fields += ps_snapshot_nodes(snapshot)[node].kernel->signature->field_count;
    planner->list = carve(from, 1, sizeof(ps_command_list));
    carve(from, 2 * snapshot->node_count + snapshot->value_count, sizeof(ps_command));
    planner->links = carve(from, fields, sizeof(ir_link));
    planner->recomputations = carve(from, snapshot->node_count / 2, sizeof(ps_recomputation));
    planner->supplies = carve(from, fields, sizeof(ir_supply));
    planner->hulls = carve(from, fields, sizeof(ps_hull));
    planner->donations = carve(from, snapshot->value_count, sizeof(ps_donation));
    planner->reasons =
        carve(from, snapshot->node_count + snapshot->access_count, sizeof(ps_reason));
}

static void *allocate(ps_planner *planner, void (*carve_parts)(ps_planner *, carver *)) {
    carver counter = {0};
    carve_parts(planner, &counter);
    carver from = {.block = calloc(1, counter.size + 1)};
    carve_parts(planner, &from);
    return from.block;
}

static void read_node(ps_planner *planner, int number) {
    const ps_node_info *info = &ps_snapshot_nodes(planner->snapshot)[number];
    ps_planned_node *node = &planner->nodes[number];
    node->info = info;
    node->kernel = info->kernel->ir;
    node->code = ir_count_code(node->kernel->element);
    node->accesses = ps_snapshot_accesses(planner->snapshot) + info->first_access;
    node->numbers = ps_snapshot_numbers(planner->snapshot) + info->first_number;
    node->repeats = ps_repeats_instances(info->kernel, info->is_scan || info->pushes);
    node->may_fault = node->kernel->traits.can_fault && !info->has_run;
    PS_FOR_EACH_ACCESS (access, node) {
        ps_set_add(&planner->values[access->value].users, number);
        if (ps_role_writes(ps_access_param(node, access)->role))
            ps_set_add(&planner->values[access->value].writers, number);
    }
}

static void read_snapshot(ps_planner *planner) {
    PS_FOR_EACH_VALUE (value, planner) {
        value->info = &ps_snapshot_values(planner->snapshot)[value - planner->values];
        value->has_buffer = value->info->has_buffer;
    }
    planner->present = planner->pending = ps_set_before(planner->snapshot->node_count);
    PS_FOR_EACH_NODE (node, planner->present)
        read_node(planner, node);
}

// The first pending node, with those of its part that come straight after it.
static ps_set first_stretch(const ps_planner *planner) {
    ps_set part = planner->nodes[ps_set_first(planner->pending)].part;
    int end = ps_set_first(ps_difference(planner->pending, part));
    return ps_intersection(planner->pending, end < 0 ? part : ps_set_before(end));
}

static void launch_part(ps_planner *planner, ps_set part) {
    while (ps_sets_meet(part, planner->pending)) {
        ps_set members = ps_runnable_part(planner, ps_intersection(part, planner->pending));
        if (ps_set_is_empty(members))
            members = ps_runnable_part(planner, first_stretch(planner));
        ps_write_launch(planner, members);
    }
}

// The launches before it may have given a value the memory that it lacked when the group was
// formed.
static bool can_describe(const ps_planner *planner, const ps_part *part) {
    ps_command launch = {.members = part->group, .form = part->form};
    if (part->form != PS_GROUP_RECOMPUTED)
        return true;
    ps_write_links(planner, &launch);
    return ps_write_supplies(planner, &launch);
}

// A group of several parts runs whole, or else is left to run part by part.
static void try_to_launch_group(ps_planner *planner, const ps_part *part) {
    if (part->form == PS_GROUP_MERGED || !ps_is_subset(part->group, planner->pending) ||
        !can_describe(planner, part))
        return;
    planner->form = part->form;
    if (ps_fits_in_memory(planner, part->group))
        ps_write_launch(planner, part->group);
    else
        PS_FOR_EACH_NODE (node, part->group)
            if (planner->nodes[node].obstacle &&
                ps_set_has(part->group, planner->nodes[node].kept_from))
                planner->nodes[node].obstacle = PS_APART_MEMORY;
    planner->form = PS_GROUP_MERGED;
}

// Whether the group makes a new stream that may yet turn out to be an intermediate. Running it now
// would cut a loop's step at some other place in each flush, and each cut is two more kernels.
static bool should_wait(const ps_planner *planner, ps_set group) {
    if (!planner->snapshot->may_keep_tail || ps_set_count(planner->pending) >= PS_MAX_NODES / 2)
        return false;
    PS_FOR_EACH_VALUE (value, planner)
        if (value->info->is_held && !value->has_buffer && ps_sets_meet(value->writers, group))
            return true;
    return false;
}

static bool write_commands(ps_planner *planner) {
    read_snapshot(planner);
    ps_retire_unneeded(planner, planner->present, false);
    ps_choose_spared(planner);
    ps_find_views(planner);
    ps_part parts[PS_MAX_NODES];
    int count = ps_form_groups(planner, parts);
    for (int i = 0; i < count && !should_wait(planner, parts[i].group); i++) {
        try_to_launch_group(planner, &parts[i]);
        launch_part(planner, parts[i].members);
    }
    return count >= 0;
}

ps_command_list *ps_plan_commands(const ps_snapshot *snapshot) {
    ps_planner planner = {.snapshot = snapshot};
    void *state = allocate(&planner, carve_state);
    ps_command_list *list = allocate(&planner, carve_list);
    if (!state || !list || !write_commands(&planner)) {
        free(list);
        list = NULL;
    }
    free(state);
    return list;
}
