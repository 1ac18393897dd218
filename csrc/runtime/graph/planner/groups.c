// Decides which pending nodes merge, and in what order the groups run.
//
// Each node starts as a group of its own. Groups join first where one feeds the other, which saves
// a store and a load, and then where they read the same elements, which saves a load.
#include <stdlib.h>
#include <string.h>

#include "compiler/schedule/advice.h"
#include "runtime/graph/planner/state.h"

typedef struct {
    ps_set members, before;
    ps_set apart[PS_DATA_OBSTACLES];
    const ps_planned_node *lead; // One whose domain suits them all.
    const ps_planned_node *sink; // A fold, a scan or a kernel that pushes; or NULL.
    ps_outline outline;
    int fields, streams;
    bool has_scatters, has_slow_math, may_run_without_simd;
    bool has_loops; // Outside the sink.
} group;

typedef struct {
    ps_planner *planner;
    group *group_of[PS_MAX_NODES];
} grouping;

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

static group start_group(const ps_planned_node *node, int number) {
    bool is_sink = ps_node_form(node) != PS_FORM_MAP || node->info->pushes;
    group started = {.before = node->before,
                     .lead = node,
                     .sink = is_sink ? node : NULL,
                     .outline = outline_of(node),
                     .fields = node->kernel->signature.field_count,
                     .has_scatters = node->kernel->traits.has_scatters,
                     .has_loops = node->kernel->traits.has_loops && !is_sink,
                     .has_slow_math = node->kernel->traits.has_slow_math};
    ps_set_add(&started.members, number);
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

// Whether their domains agree in the parts before `end`.
static bool domains_agree(const ps_planned_node *a, const ps_planned_node *b, ps_domain_part end) {
    return a->info->rank == b->info->rank &&
           memcmp(a->numbers, b->numbers, end * (size_t)a->info->rank * sizeof *a->numbers) == 0;
}

static bool share_a_domain(const ps_planned_node *a, const ps_planned_node *b) {
    if (a->is_flat || b->is_flat)
        return a->size == b->size && a->is_whole && b->is_whole;
    return domains_agree(a, b, PS_FOLD_SHAPE);
}

static bool is_plain_mapped_fold(const ps_planned_node *node) {
    return ps_node_form(node) == PS_FORM_MAPPED_FOLD && !node->repeats && !node->info->has_initial;
}

static bool can_fold_together(const group *a, const group *b) {
    return is_plain_mapped_fold(a->sink) && is_plain_mapped_fold(b->sink) &&
           ps_can_fold_at_once(a->outline.accumulators + b->outline.accumulators) &&
           domains_agree(a->sink, b->sink, PS_DOMAIN_PARTS);
}

// What stops the maps of `other` from running inside the sink of `host`.
static ps_obstacle check_sink(const grouping *self, const group *host, const group *other) {
    if (!host->sink)
        return PS_NO_OBSTACLE;
    if (other->has_scatters)
        return PS_APART_SCATTER;
    bool comes_later = ps_set_last(other->members) > host->sink - self->planner->nodes;
    return host->sink->repeats && (other->has_loops || comes_later) ? PS_APART_REPEATS
                                                                    : PS_NO_OBSTACLE;
}

static bool is_too_large(const group *a, const group *b) {
    ps_outline merged = add_outlines(a->outline, &b->outline);
    return ps_set_count(ps_union(a->members, b->members)) > PS_MAX_MEMBERS ||
           a->fields + b->fields > PS_MAX_MERGED_FIELDS ||
           a->streams + b->streams > PS_MAX_MERGED_STREAMS || !ps_is_small_enough_to_merge(&merged);
}

// Whether some third group must run after one of the two and before the other.
static bool is_cycle(const grouping *self, const group *a, const group *b) {
    ps_set both = ps_union(a->members, b->members), seen = both;
    ps_set reached = ps_union(a->before, b->before);
    for (int node; (node = ps_set_first(ps_difference(reached, seen))) >= 0;) {
        const group *third = self->group_of[node];
        if (ps_sets_meet(third->before, both))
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
    return share_a_domain(a, b) ? PS_NO_OBSTACLE : PS_APART_DOMAINS;
}

static ps_obstacle find_obstacle(const grouping *self, const group *a, const group *b) {
    for (ps_obstacle kind = PS_APART_SUBSCRIPTS; kind < PS_DATA_OBSTACLES; kind++)
        if (ps_sets_meet(a->apart[kind], b->members) || ps_sets_meet(b->apart[kind], a->members))
            return kind;
    ps_obstacle obstacle = compare_nodes(a->lead, b->lead);
    if (obstacle)
        return obstacle;
    if (a->sink && b->sink && !can_fold_together(a, b))
        return PS_APART_FOLDS;
    if ((obstacle = check_sink(self, a, b)) || (obstacle = check_sink(self, b, a)))
        return obstacle;
    if ((a->may_run_without_simd && b->has_slow_math) ||
        (b->may_run_without_simd && a->has_slow_math))
        return PS_APART_LANES;
    if (is_too_large(a, b))
        return PS_APART_SIZE;
    if (is_cycle(self, a, b))
        return PS_APART_ORDER;
    return self->planner->snapshot->may_merge ? PS_NO_OBSTACLE : PS_APART_FAILURE;
}

static void absorb(grouping *self, group *into, const group *other) {
    into->members = ps_union(into->members, other->members);
    into->before = ps_union(into->before, other->before);
    for (int kind = 0; kind < PS_DATA_OBSTACLES; kind++)
        into->apart[kind] = ps_union(into->apart[kind], other->apart[kind]);
    if (into->lead->is_flat)
        into->lead = other->lead;
    if (other->sink)
        into->sink = other->sink;
    into->outline = add_outlines(into->outline, &other->outline);
    into->fields += other->fields;
    into->streams += other->streams;
    into->has_scatters |= other->has_scatters;
    into->has_loops |= other->has_loops;
    into->has_slow_math |= other->has_slow_math;
    into->may_run_without_simd |= other->may_run_without_simd;
    PS_FOR_EACH_NODE (node, other->members)
        self->group_of[node] = into;
}

// Tries the latest candidate first.
static void join_with_any(grouping *self, int node, ps_set candidates) {
    for (int other;
         (other = ps_set_last(ps_difference(candidates, self->group_of[node]->members))) >= 0;) {
        group *ours = self->group_of[node], *theirs = self->group_of[other];
        candidates = ps_difference(candidates, theirs->members);
        ps_obstacle obstacle = find_obstacle(self, theirs, ours);
        if (obstacle)
            ps_keep_apart(&self->planner->nodes[node], other, obstacle);
        else
            absorb(self, theirs, ours);
    }
}

// An urgent node may look for faults as it runs, so it comes after earlier ones that can fault.
static void start_groups(grouping *self, group *groups) {
    ps_set faulting = {0};
    PS_FOR_EACH_NODE (number, self->planner->pending) {
        const ps_planned_node *node = &self->planner->nodes[number];
        groups[number] = start_group(node, number);
        self->group_of[number] = &groups[number];
        if (node->info->is_urgent)
            groups[number].before = ps_union(node->before, faulting);
        if (node->may_fault)
            ps_set_add(&faulting, number);
    }
}

// The group of the first waiting node, or one that this depends on.
static const group *find_ready(const grouping *self, ps_set waiting) {
    const group *next = self->group_of[ps_set_first(waiting)];
    for (;;) {
        ps_set awaited = ps_difference(ps_intersection(next->before, waiting), next->members);
        if (ps_set_is_empty(awaited))
            return next;
        next = self->group_of[ps_set_first(awaited)];
    }
}

int ps_form_groups(ps_planner *planner, ps_set *groups) {
    grouping self = {.planner = planner};
    group *storage = malloc((size_t)planner->snapshot->node_count * sizeof *storage);
    if (!storage)
        return -1;
    start_groups(&self, storage);
    PS_FOR_EACH_NODE (node, planner->pending)
        join_with_any(&self, node, planner->nodes[node].before);
    PS_FOR_EACH_NODE (node, planner->pending)
        join_with_any(&self, node, planner->nodes[node].siblings);
    int count = 0;
    for (ps_set waiting = planner->pending; !ps_set_is_empty(waiting); count++) {
        groups[count] = find_ready(&self, waiting)->members;
        waiting = ps_difference(waiting, groups[count]);
    }
    free(storage);
    return count;
}
