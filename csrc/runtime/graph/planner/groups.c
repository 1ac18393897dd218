// Decides which pending nodes share a launch, and in what order the launches run.
//
// Each node starts as a group of its own. The first rule makes the groups that are one merged body,
// called parts. Each later rule joins whole parts, into a group of another form.
#include "runtime/graph/planner/groups.h"

#include <stdlib.h>
#include <string.h>

#include "base/integers.h"

static ps_outline outline_of(const ps_planned_node *node) {
    const ps_node_info *info = node->info;
    return (ps_outline){.instructions = node->kernel->traits.instructions,
                        .accumulators = node->kernel->accumulator_count,
                        .private_bytes = node->kernel->private_bytes,
                        .table_bytes = node->kernel->traits.table_bytes,
                        .has_loops = node->kernel->traits.has_loops,
                        .awaits_atomics = node->kernel->traits.awaits_atomics,
                        .keeps_order = info->is_scan || ps_node_form(node) == PS_FORM_ORDERED_FOLD,
                        .scans_lines = info->scans_one_axis && info->rank > 1};
}

static ps_outline add_outlines(ps_outline sum, const ps_outline *other) {
    sum.instructions += other->instructions;
    sum.accumulators += other->accumulators;
    sum.private_bytes += other->private_bytes;
    sum.table_bytes += other->table_bytes;
    sum.has_loops |= other->has_loops;
    sum.awaits_atomics |= other->awaits_atomics;
    sum.keeps_order |= other->keeps_order;
    sum.scans_lines |= other->scans_lines;
    return sum;
}

// Its largest input, over its longest axis, stands in for its rounds. A product too large to store
// may rely on being merged.
static bool is_long_product(const ps_planner *planner, const ps_planned_node *node) {
    enum { FEWEST_ROUNDS = 16, FEWEST_RESULTS = 1 << 14, MOST_RESULTS = 1 << 28 };
    if (!node->kernel->traits.may_be_product || node->info->rank < 2 ||
        node->size < FEWEST_RESULTS || node->size > MOST_RESULTS)
        return false;
    int64_t longest = 0;
    for (int axis = 0; axis < node->info->rank; axis++)
        longest = ps_greatest(longest, ps_node_shape(node, PS_COUNT).extents[axis]);
    PS_FOR_EACH_ACCESS (access, node) {
        ps_plane plane = ps_access_plane(planner, access);
        if (node->kernel->signature.fields[access->field].is_subscripted &&
            ps_plane_size(&plane) / FEWEST_ROUNDS >= longest)
            return true;
    }
    return false;
}

static bool prevents_staging(const ps_group *group) {
    return group->sink || group->has_scatters || group->outline.private_bytes;
}

static ps_group start_group(const ps_planner *planner, int number) {
    const ps_planned_node *node = &planner->nodes[number];
    bool is_sink = ps_node_form(node) != PS_FORM_MAP || node->info->pushes;
    ps_group started = {.before = node->before,
                        .lead = node,
                        .sink = is_sink ? node : NULL,
                        .outline = outline_of(node),
                        .code = node->code,
                        .fields = node->kernel->signature.field_count,
                        .has_scatters = node->kernel->traits.has_scatters,
                        .has_loops = node->kernel->traits.has_loops && !is_sink,
                        .has_slow_math = node->kernel->traits.has_slow_math};
    ps_set_add(&started.members, number);
    started.has_product = !prevents_staging(&started) && is_long_product(planner, node);
    started.may_run_without_simd = ps_may_run_without_simd(&started.outline, node->info->target);
    memcpy(started.apart, node->apart, sizeof started.apart);
    PS_FOR_EACH_ACCESS (access, node)
        started.streams += access->field == ps_access_param(node, access)->first_field;
    return started;
}

static bool is_solitary(const ps_planned_node *node) {
    return node->kernel->signature.group_size || node->size == 0 ||
           (ps_node_form(node) != PS_FORM_MAP &&
            (node->kernel->traits.has_outputs || node->kernel->traits.has_scatters));
}

bool ps_domains_agree(const ps_planned_node *a, const ps_planned_node *b, ps_domain_part end) {
    return a->info->rank == b->info->rank &&
           memcmp(a->numbers, b->numbers, end * (size_t)a->info->rank * sizeof *a->numbers) == 0;
}

static bool share_a_domain(const ps_planned_node *a, const ps_planned_node *b) {
    if (a->is_flat || b->is_flat)
        return a->size == b->size && a->is_whole && b->is_whole;
    return ps_domains_agree(a, b, PS_FOLD_SHAPE);
}

static bool is_plain_mapped_fold(const ps_planned_node *node) {
    return ps_node_form(node) == PS_FORM_MAPPED_FOLD && !node->repeats && !node->info->has_initial;
}

static bool can_fold_together(const ps_group *a, const ps_group *b) {
    return is_plain_mapped_fold(a->sink) && is_plain_mapped_fold(b->sink) &&
           ps_can_fold_at_once(a->outline.accumulators + b->outline.accumulators) &&
           ps_domains_agree(a->sink, b->sink, PS_DOMAIN_PARTS);
}

// What stops the maps of `other` from running inside the sink of `host`.
static ps_obstacle check_sink(const ps_grouping *self, const ps_group *host,
                              const ps_group *other) {
    if (!host->sink)
        return PS_NO_OBSTACLE;
    if (other->has_scatters)
        return PS_APART_SCATTER;
    bool comes_later = ps_set_last(other->members) > host->sink - self->planner->nodes;
    return host->sink->repeats && (other->has_loops || comes_later) ? PS_APART_REPEATS
                                                                    : PS_NO_OBSTACLE;
}

bool ps_builds_quickly(const ps_planner *planner, ps_set members, int code) {
    int unfused = 0;
    for (int first; (first = ps_set_first(members)) >= 0;) {
        unfused += ps_estimate_build_time(planner->nodes[first].code);
        PS_FOR_EACH_NODE (node, members)
            if (planner->nodes[node].kernel == planner->nodes[first].kernel)
                ps_set_remove(&members, node);
    }
    return ps_estimate_build_time(code) <= 2 * unfused;
}

bool ps_are_too_large(const ps_planner *planner, const ps_group *a, const ps_group *b) {
    ps_set members = ps_union(a->members, b->members);
    ps_outline merged = add_outlines(a->outline, &b->outline);
    return ps_set_count(members) > PS_MAX_MEMBERS ||
           !ps_builds_quickly(planner, members, a->code + b->code) ||
           a->fields + b->fields > PS_MAX_MERGED_FIELDS ||
           a->streams + b->streams > PS_MAX_MERGED_STREAMS || !ps_is_small_enough_to_merge(&merged);
}

// Whether some other group must run after one of these and before another.
static bool form_cycle(const ps_grouping *self, ps_set members) {
    ps_set seen = members, reached = {0};
    PS_FOR_EACH_NODE (node, members)
        reached = ps_union(reached, self->group_of[node]->before);
    for (int node; (node = ps_set_first(ps_difference(reached, seen))) >= 0;) {
        const ps_group *third = self->group_of[node];
        if (ps_sets_meet(third->before, members))
            return true;
        seen = ps_union(seen, third->members);
        reached = ps_union(reached, third->before);
    }
    return false;
}

static ps_obstacle compare_nodes(const ps_planned_node *a, const ps_planned_node *b) {
    if (a->info->thread != b->info->thread)
        return PS_APART_THREADS;
    if (is_solitary(a) || is_solitary(b))
        return PS_APART_SOLITARY;
    if (a->kernel->optimize != b->kernel->optimize || a->kernel->fast_math != b->kernel->fast_math)
        return PS_APART_OPTIONS;
    return PS_NO_OBSTACLE;
}

ps_obstacle ps_find_general_obstacle(const ps_grouping *self, const ps_group *a,
                                     const ps_group *b) {
    ps_obstacle obstacle = compare_nodes(a->lead, b->lead);
    if (obstacle)
        return obstacle;
    if ((a->may_run_without_simd && b->has_slow_math) ||
        (b->may_run_without_simd && a->has_slow_math))
        return PS_APART_LANES;
    if ((a->has_product && prevents_staging(b)) || (b->has_product && prevents_staging(a)))
        return PS_APART_PRODUCT;
    if (form_cycle(self, ps_union(a->members, b->members)))
        return PS_APART_ORDER;
    return self->planner->snapshot->may_merge ? PS_NO_OBSTACLE : PS_APART_FAILURE;
}

ps_obstacle ps_find_obstacle(const ps_grouping *self, const ps_group *a, const ps_group *b) {
    for (ps_obstacle kind = PS_APART_SUBSCRIPTS; kind < PS_DATA_OBSTACLES; kind++)
        if (ps_sets_meet(a->apart[kind], b->members) || ps_sets_meet(b->apart[kind], a->members))
            return kind;
    ps_obstacle obstacle = compare_nodes(a->lead, b->lead);
    if (obstacle)
        return obstacle;
    if (!share_a_domain(a->lead, b->lead))
        return PS_APART_DOMAINS;
    if (a->sink && b->sink && !can_fold_together(a, b))
        return PS_APART_FOLDS;
    if ((obstacle = check_sink(self, a, b)) || (obstacle = check_sink(self, b, a)))
        return obstacle;
    return ps_are_too_large(self->planner, a, b) ? PS_APART_SIZE
                                                 : ps_find_general_obstacle(self, a, b);
}

void ps_absorb(ps_grouping *self, ps_group *into, const ps_group *other) {
    into->members = ps_union(into->members, other->members);
    into->before = ps_union(into->before, other->before);
    for (int kind = 0; kind < PS_DATA_OBSTACLES; kind++)
        into->apart[kind] = ps_union(into->apart[kind], other->apart[kind]);
    if (into->lead->is_flat)
        into->lead = other->lead;
    if (other->sink)
        into->sink = other->sink;
    into->outline = add_outlines(into->outline, &other->outline);
    into->code += other->code;
    into->fields += other->fields;
    into->streams += other->streams;
    into->has_scatters |= other->has_scatters;
    into->has_loops |= other->has_loops;
    into->has_product |= other->has_product;
    into->has_slow_math |= other->has_slow_math;
    into->may_run_without_simd |= other->may_run_without_simd;
    PS_FOR_EACH_NODE (node, other->members)
        self->group_of[node] = into;
}

ps_group *ps_sole_reader(const ps_grouping *self, ps_set members) {
    const ps_planner *planner = self->planner;
    ps_group *reader = NULL;
    PS_FOR_EACH_NODE (number, members) {
        ps_set known = ps_union(members, ps_set_before(number));
        PS_FOR_EACH_ACCESS (access, &planner->nodes[number]) {
            const ps_planned_value *value = &planner->values[access->value];
            if (!ps_set_has(value->writers, number))
                continue;
            int user = ps_set_last(ps_difference(value->users, known));
            reader = reader || user < 0 ? reader : self->group_of[user];
            if (ps_must_store(planner, value, reader ? ps_union(known, reader->members) : known))
                return NULL;
        }
    }
    return reader;
}

// An urgent node may look for faults as it runs, so it comes after earlier ones that can fault.
static void start_groups(ps_grouping *self, ps_group *groups) {
    ps_set faulting = {0};
    PS_FOR_EACH_NODE (number, self->planner->pending) {
        const ps_planned_node *node = &self->planner->nodes[number];
        groups[number] = start_group(self->planner, number);
        self->group_of[number] = &groups[number];
        if (node->info->is_urgent)
            groups[number].before = ps_union(node->before, faulting);
        if (node->may_fault)
            ps_set_add(&faulting, number);
    }
}

// The group of the first waiting node, or one that this depends on.
static const ps_group *find_ready(const ps_grouping *self, ps_set waiting) {
    const ps_group *next = self->group_of[ps_set_first(waiting)];
    for (;;) {
        ps_set awaited = ps_difference(ps_intersection(next->before, waiting), next->members);
        if (ps_set_is_empty(awaited))
            return next;
        next = self->group_of[ps_set_first(awaited)];
    }
}

// `parts` is the grouping as the first rule left it. A group's parts follow each other.
static int put_in_order(const ps_grouping *self, const ps_grouping *parts, ps_part *ordered) {
    int count = 0;
    for (ps_set waiting = self->planner->pending; !ps_set_is_empty(waiting);) {
        const ps_group *whole = find_ready(self, waiting);
        for (ps_set rest = whole->members; !ps_set_is_empty(rest); count++) {
            ordered[count] =
                (ps_part){find_ready(parts, rest)->members, whole->members, whole->form};
            rest = ps_difference(rest, ordered[count].members);
        }
        waiting = ps_difference(waiting, whole->members);
    }
    return count;
}

static ps_grouping remember_parts(const ps_grouping *self, ps_group *storage) {
    ps_grouping parts = {.planner = self->planner};
    PS_FOR_EACH_NODE (node, self->planner->pending) {
        storage[node] = *self->group_of[node];
        parts.group_of[node] = &storage[node];
        self->planner->nodes[node].part = storage[node].members;
    }
    return parts;
}

int ps_form_groups(ps_planner *planner, ps_part *ordered) {
    ps_grouping self = {.planner = planner};
    int node_count = planner->snapshot->node_count;
    ps_group *storage = malloc(2 * (size_t)node_count * sizeof *storage);
    if (!storage)
        return -1;
    start_groups(&self, storage);
    ps_join_pointwise(&self);
    ps_grouping parts = remember_parts(&self, storage + node_count);
    ps_join_rows(&self);
    ps_recompute_producers(&self);
    int count = put_in_order(&self, &parts, ordered);
    free(storage);
    return count;
}
