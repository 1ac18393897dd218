// Joins a part with the launch that reads its results at other positions, through gathers or views,
// where computing them again at each read is faster than storing them.
//
// How much of that work is shared is known only once it has been written out. So each candidate is
// really merged, and then weighed. Merged kernels are kept, which makes that cheap for other sizes.
#include "base/integers.h"
#include "compiler/passes/work.h"
#include "runtime/graph/merged.h"
#include "runtime/graph/planner/groups.h"

// NULL if there is no such kernel. It lasts until the next call.
static const ir_kernel *merge(const ps_planner *planner, const ps_command *launch) {
    const ps_kernel *members[PS_MAX_NODES];
    int count = 0;
    PS_FOR_EACH_NODE (node, launch->members)
        members[count++] = planner->nodes[node].info->kernel;
    if (count == 1)
        return members[0]->ir;
    const ps_merged_kernel *merged = ps_find_merged_kernel(launch, members);
    return merged ? merged->kernel->ir : NULL;
}

// What a launch of `members` loads from the value, and stores there.
static double count_bytes(const ps_planner *planner, const ps_planned_value *value,
                          ps_set members) {
    ps_set users = ps_intersection(value->users, members);
    ps_set earlier = ps_set_before(ps_set_first(users));
    int64_t reached = 0;
    for (const ps_view *view = value->views; view; view = view->next) {
        ps_plane plane = ps_access_plane(planner, view->access);
        if (ps_sets_meet(view->users, members))
            reached = ps_least(reached + ps_plane_size(&plane) * ps_scalar_bytes(plane.scalar),
                               value->info->bytes);
    }
    bool is_loaded = !ps_set_has(value->writers, ps_set_first(users));
    bool is_stored = ps_sets_meet(value->writers, members) &&
                     ps_must_store(planner, value, ps_union(members, earlier));
    return (double)reached * (is_loaded + is_stored);
}

static double estimate_time(const ps_planner *planner, ps_set members, const ir_kernel *kernel) {
    const ps_planned_node *last = &planner->nodes[ps_set_last(members)];
    ps_work work = {.operations = (double)last->size * ir_count_work(kernel->element)};
    PS_FOR_EACH_VALUE (value, planner)
        if (ps_sets_meet(value->users, members))
            work.bytes += count_bytes(planner, value, members);
    return ps_estimate_time(work, last->info->target);
}

static double time_of(const ps_planner *planner, ps_group *group) {
    if (group->time > 0)
        return group->time;
    ps_command launch = {.members = group->members};
    ps_write_links(planner, &launch);
    const ir_kernel *kernel = merge(planner, &launch);
    return group->time = kernel ? estimate_time(planner, group->members, kernel) : 0;
}

static bool is_small_enough(const ps_planner *planner, ps_set members, const ir_kernel *kernel) {
    ps_outline outline = {.instructions = kernel->traits.instructions,
                          .private_bytes = kernel->private_bytes,
                          .table_bytes = kernel->traits.table_bytes};
    return kernel->signature.field_count <= PS_MAX_MERGED_STREAMS &&
           ps_is_small_enough_to_merge(&outline) &&
           ps_builds_quickly(planner, members, ir_count_code(kernel->element));
}

static ps_obstacle merge_parts(const ps_planner *planner, ps_set members,
                               const ir_kernel **kernel) {
    ps_command launch = {.members = members, .form = PS_GROUP_RECOMPUTED};
    if (ps_set_count(members) > IR_MAX_PART_MEMBERS)
        return PS_APART_SIZE;
    ps_write_links(planner, &launch);
    if (!ps_write_supplies(planner, &launch))
        return PS_APART_LAYOUT;
    *kernel = merge(planner, &launch);
    return *kernel && is_small_enough(planner, members, *kernel) ? PS_NO_OBSTACLE : PS_APART_SIZE;
}

// Sets *time to that of the two together.
static ps_obstacle weigh(const ps_planner *planner, ps_group *producer, ps_group *reader,
                         double *time) {
    ps_set members = ps_union(producer->members, reader->members);
    const ir_kernel *kernel = NULL;
    ps_obstacle obstacle = merge_parts(planner, members, &kernel);
    if (obstacle)
        return obstacle;
    *time = estimate_time(planner, members, kernel);
    return *time < time_of(planner, producer) + time_of(planner, reader) ? PS_NO_OBSTACLE
                                                                         : PS_APART_COST;
}

// Whether its members all have the very same domain, in which their positions mean what they say.
static bool has_plain_positions(const ps_planner *planner, ps_set part) {
    const ps_planned_node *first = &planner->nodes[ps_set_first(part)];
    PS_FOR_EACH_NODE (number, part) {
        const ps_planned_node *node = &planner->nodes[number];
        if (!ps_domains_agree(node, first, PS_FOLD_SHAPE) || node->repeats ||
            !node->kernel->optimize || node->kernel->windows || node->kernel->fit)
            return false;
    }
    return true;
}

// One instance would overwrite what another has yet to read.
static bool overwrites_inputs(const ps_planner *planner, ps_set producer, ps_set root) {
    PS_FOR_EACH_VALUE (value, planner)
        if (ps_sets_meet(value->users, producer) && ps_sets_meet(value->writers, root))
            return true;
    return false;
}

// Whether the producer and its reader are two of many calls of one stencil.
static bool are_steps_of_loop(const ps_planner *planner, ps_set producer, ps_set reader) {
    enum { FEWEST_STEPS = 4 };
    PS_FOR_EACH_NODE (number, producer) {
        const ps_planned_node *node = &planner->nodes[number];
        ps_set calls = {0};
        PS_FOR_EACH_NODE (other, planner->pending)
            if (planner->nodes[other].kernel == node->kernel)
                ps_set_add(&calls, other);
        if (node->kernel->traits.uses_positions && ps_sets_meet(calls, reader) &&
            ps_set_count(calls) >= FEWEST_STEPS)
            return true;
    }
    return false;
}

static ps_obstacle find_obstacle(const ps_grouping *self, const ps_group *producer,
                                 const ps_group *reader) {
    const ps_planner *planner = self->planner;
    ps_set root = planner->nodes[ps_set_last(reader->members)].part;
    ps_obstacle obstacle = ps_find_general_obstacle(self, producer, reader);
    if (obstacle)
        return obstacle;
    if (reader->lead->info->target.schedule == PS_SCHEDULE_CPU &&
        are_steps_of_loop(planner, producer->members, reader->members))
        return PS_APART_STEPS;
    PS_FOR_EACH_NODE (node, producer->members)
        if (!ir_can_recompute(planner->nodes[node].kernel))
            return PS_APART_EFFECTS;
    if (!has_plain_positions(planner, producer->members) || !has_plain_positions(planner, root))
        return PS_APART_LAYOUT;
    return overwrites_inputs(planner, producer->members, root) ? PS_APART_OVERWRITES
                                                               : PS_NO_OBSTACLE;
}

// Whether only positions keep them from being one merged body.
static bool is_candidate(const ps_grouping *self, const ps_group *producer,
                         const ps_group *reader) {
    if (producer->sink || ps_set_last(producer->members) > ps_set_last(reader->members))
        return false;
    if (reader->form != PS_GROUP_MERGED)
        return reader->form == PS_GROUP_RECOMPUTED;
    ps_obstacle obstacle = ps_find_obstacle(self, producer, reader);
    return obstacle == PS_APART_SUBSCRIPTS || obstacle == PS_APART_VIEWS ||
           obstacle == PS_APART_DOMAINS;
}

static void give_reason(const ps_planner *planner, ps_set producer, ps_set reader,
                        ps_obstacle obstacle) {
    PS_FOR_EACH_NODE (number, reader) {
        ps_planned_node *node = &planner->nodes[number];
        if (ps_sets_meet(node->before, producer)) {
            node->obstacle = obstacle;
            node->kept_from = ps_set_last(ps_intersection(node->before, producer));
        }
    }
}

static void try_to_recompute(ps_grouping *self, ps_group *producer) {
    ps_group *reader = ps_sole_reader(self, producer->members);
    if (!reader || !is_candidate(self, producer, reader))
        return;
    double time = 0;
    ps_obstacle obstacle = find_obstacle(self, producer, reader);
    if (obstacle || (obstacle = weigh(self->planner, producer, reader, &time))) {
        give_reason(self->planner, producer->members, reader->members, obstacle);
        return;
    }
    ps_absorb(self, reader, producer);
    reader->form = PS_GROUP_RECOMPUTED;
    reader->time = time;
}

// Even with no producer, shifted views gain by becoming one gather: a tile's rows then share loads.
static void try_to_gather_views(const ps_planner *planner, ps_group *group) {
    bool has_stencil = false;
    PS_FOR_EACH_VALUE (value, planner)
        has_stencil |= ps_reads_like_stencil(planner, value, group->members);
    if (!has_stencil || group->sink || ps_set_count(group->members) == 1 ||
        !has_plain_positions(planner, group->members))
        return;
    const ir_kernel *kernel = NULL;
    if (merge_parts(planner, group->members, &kernel) == PS_NO_OBSTACLE)
        group->form = PS_GROUP_RECOMPUTED;
}

// A group on which none of the rest depends.
static ps_group *find_last(const ps_grouping *self, ps_set rest) {
    ps_group *last = self->group_of[ps_set_last(rest)];
    for (int node = ps_set_first(rest); node >= 0;) {
        ps_group *other = self->group_of[node];
        bool is_later = other != last && ps_sets_meet(other->before, last->members);
        last = is_later ? other : last;
        node = ps_set_next(rest, is_later ? 0 : node + 1);
    }
    return last;
}

// Readers come first, so that those which share a producer have joined by its turn.
void ps_recompute_producers(ps_grouping *self) {
    for (ps_set rest = self->planner->pending; !ps_set_is_empty(rest);) {
        ps_group *group = find_last(self, rest);
        rest = ps_difference(rest, group->members);
        if (group->form == PS_GROUP_MERGED)
            try_to_recompute(self, group);
    }
    PS_FOR_EACH_NODE (node, self->planner->pending) {
        ps_group *group = self->group_of[node];
        if (group->form == PS_GROUP_MERGED && node == ps_set_first(group->members))
            try_to_gather_views(self->planner, group);
    }
}
