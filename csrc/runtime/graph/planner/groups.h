// Groups of pending nodes, and the rules that join them. Each rule has a file of its own.
#ifndef PS_RUNTIME_GRAPH_PLANNER_GROUPS_H
#define PS_RUNTIME_GRAPH_PLANNER_GROUPS_H

#include "compiler/schedule/advice.h"
#include "runtime/graph/planner/state.h"

typedef struct {
    ps_set members, before;
    ps_set apart[PS_DATA_OBSTACLES];
    ps_group_form form;          // A rule leaves alone the groups to which another has given one.
    const ps_planned_node *lead; // One whose domain suits them all.
    const ps_planned_node *sink; // A fold, a scan or a kernel that pushes; or NULL.
    ps_outline outline;
    int code, fields, streams;
    bool has_scatters, has_slow_math, may_run_without_simd;
    bool has_loops;   // Outside the sink.
    bool has_product; // One that gains more from being staged than from any merge.
    double time;      // Of its launch, once recompute.c has estimated that.
} ps_group;

typedef struct {
    ps_planner *planner;
    ps_group *group_of[PS_MAX_NODES];
} ps_grouping;

// groups.c
// Whether their domains agree in the parts before `end`.
bool ps_domains_agree(const ps_planned_node *a, const ps_planned_node *b, ps_domain_part end);
// The one other group that uses what these nodes write, if nothing else needs that. Else NULL.
ps_group *ps_sole_reader(const ps_grouping *self, ps_set members);
// Whether a kernel with so much code takes at most twice as long to build as theirs do.
bool ps_builds_quickly(const ps_planner *planner, ps_set members, int code);
// Why the two cannot be one PS_GROUP_MERGED.
ps_obstacle ps_find_obstacle(const ps_grouping *self, const ps_group *a, const ps_group *b);
// The part of that which concerns neither their data, nor their domains, nor their sinks.
ps_obstacle ps_find_general_obstacle(const ps_grouping *self, const ps_group *a, const ps_group *b);
// To be one kernel.
bool ps_are_too_large(const ps_planner *planner, const ps_group *a, const ps_group *b);
void ps_absorb(ps_grouping *self, ps_group *into, const ps_group *other);

// The rules, in the order in which they apply.
void ps_join_pointwise(ps_grouping *self);
void ps_join_rows(ps_grouping *self);
void ps_recompute_producers(ps_grouping *self);

#endif
