// Joins the groups that can pass their values to each other in registers.
//
// The greatest gain comes first: a node joins its readers if its results then need no memory. Next
// come groups of which one feeds the other, and then those that read the same elements. Either of
// these saves only a load, and might have made a node's results be stored for another launch.
#include "runtime/graph/planner/groups.h"

static void join_readers(ps_grouping *self) {
    ps_set rest = self->planner->pending;
    for (int node; (node = ps_set_last(rest)) >= 0; ps_set_remove(&rest, node)) {
        ps_group *ours = self->group_of[node], *reader = ps_sole_reader(self, ours->members);
        if (reader && !ps_find_obstacle(self, ours, reader))
            ps_absorb(self, ours, reader);
    }
}

// Tries the latest candidate first.
static void join_with_any(ps_grouping *self, int node, ps_set candidates) {
    for (int other;
         (other = ps_set_last(ps_difference(candidates, self->group_of[node]->members))) >= 0;) {
        ps_group *ours = self->group_of[node], *theirs = self->group_of[other];
        candidates = ps_difference(candidates, theirs->members);
        ps_obstacle obstacle = ps_find_obstacle(self, theirs, ours);
        if (obstacle)
            ps_keep_apart(&self->planner->nodes[node], other, obstacle);
        else
            ps_absorb(self, theirs, ours);
    }
}

// Two that have other shapes would share few loads, and no later rule could use their positions.
static ps_set siblings_of_like_shape(const ps_planner *planner, const ps_planned_node *node) {
    ps_set siblings = node->siblings;
    PS_FOR_EACH_NODE (other, siblings)
        if (!ps_domains_agree(&planner->nodes[other], node, PS_START))
            ps_set_remove(&siblings, other);
    return siblings;
}

void ps_join_pointwise(ps_grouping *self) {
    const ps_planner *planner = self->planner;
    join_readers(self);
    PS_FOR_EACH_NODE (node, planner->pending)
        join_with_any(self, node, planner->nodes[node].before);
    PS_FOR_EACH_NODE (node, planner->pending)
        join_with_any(self, node, siblings_of_like_shape(planner, &planner->nodes[node]));
}
