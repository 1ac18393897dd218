// Describes a launch that recomputes: the shapes of its parts, and where each field's elements come
// from. compiler/passes/recompute/recompute.h explains the words.
#include <string.h>

#include "base/integers.h"
#include "compiler/passes/subscripts/addresses.h"
#include "runtime/graph/planner/state.h"
#include "runtime/shape/plane_map.h"

// Shifts, steps and margins are part of the kernel, so a loop over larger ones would keep building.
enum { LARGEST_SHIFT = 8, LARGEST_STEP = 4, LARGEST_MARGIN = 8 };

typedef struct {
    const ps_planner *planner;
    ps_command *launch;
    ps_set producers;
    const ps_planned_node *root;
    ps_recomputation *result;
    bool is_lower[IR_MAX_BOUNDS];
    int8_t bound_axes[IR_MAX_BOUNDS];
    bool has_failed;
} describer;

// The launch's lowest or highest position on an axis.
static int64_t extreme_position(const describer *self, int axis, bool is_lowest) {
    int64_t span = (ps_node_shape(self->root, PS_COUNT).extents[axis] - 1) *
                   ps_node_shape(self->root, PS_STEP).extents[axis];
    return ps_node_shape(self->root, PS_START).extents[axis] +
           (is_lowest ? ps_least(span, 0) : ps_greatest(span, 0));
}

static ir_bound measure_bound(const describer *self, int64_t number, int axis, bool is_lower) {
    if (axis == IR_NONE || axis >= self->root->info->rank)
        return (ir_bound){IR_NONE, 0};
    int64_t position = extreme_position(self, axis, is_lower);
    int64_t margin = is_lower ? position - number : number - 1 - position;
    if (margin < -LARGEST_MARGIN)
        return (ir_bound){IR_NONE, 0};
    return (ir_bound){(int8_t)axis, (int8_t)ps_least(margin, LARGEST_MARGIN)};
}

// `axis` is that of the launch with which it is likely to be compared.
static int8_t find_bound(describer *self, int64_t number, int axis, bool is_lower) {
    ir_recomputation *plan = &self->result->plan;
    for (int8_t i = 0; i < plan->bound_count; i++)
        if (self->result->bounds[i] == number && self->bound_axes[i] == axis &&
            self->is_lower[i] == is_lower)
            return i;
    if (plan->bound_count == IR_MAX_BOUNDS || number > IR_LARGEST_BOUND) {
        self->has_failed = true;
        return 0;
    }
    self->result->bounds[plan->bound_count] = (int32_t)number;
    self->bound_axes[plan->bound_count] = (int8_t)axis;
    self->is_lower[plan->bound_count] = is_lower;
    plan->bounds[plan->bound_count] = measure_bound(self, number, axis, is_lower);
    return plan->bound_count++;
}

static void describe_domain(describer *self, const ps_planned_node *node, ir_part *part) {
    part->rank = (int8_t)node->info->rank;
    for (int axis = 0; axis < part->rank; axis++) {
        int64_t extent = ps_node_shape(node, PS_SHAPE).extents[axis];
        int64_t start = ps_node_shape(node, PS_START).extents[axis];
        int64_t end = start + ps_node_shape(node, PS_COUNT).extents[axis];
        part->extents[axis] = find_bound(self, extent, axis, false);
        part->starts[axis] = part->ends[axis] = IR_NONE;
        if (node == self->root)
            continue;
        self->has_failed |= ps_node_shape(node, PS_STEP).extents[axis] != 1;
        if (start)
            part->starts[axis] = find_bound(self, start, axis, true);
        if (end < extent)
            part->ends[axis] = find_bound(self, end, axis, false);
    }
}

// The root comes first, since it has the last member.
static void describe_parts(describer *self) {
    ir_recomputation *plan = &self->result->plan;
    ps_set members = self->launch->members, rest = members;
    for (int last; !self->has_failed && (last = ps_set_last(rest)) >= 0; plan->part_count++) {
        const ps_planned_node *node = &self->planner->nodes[last];
        self->has_failed |= plan->part_count == IR_MAX_PARTS || !node->info->rank ||
                            node->info->rank >= IR_MAX_AXES;
        if (self->has_failed)
            return;
        describe_domain(self, node, &plan->parts[plan->part_count]);
        PS_FOR_EACH_NODE (member, node->part)
            plan->part_of[ps_set_count(ps_intersection(members, ps_set_before(member)))] =
                plan->part_count;
        rest = ps_difference(rest, node->part);
    }
    for (int axis = 0; axis < self->root->info->rank; axis++)
        plan->zero_margins[axis] = measure_bound(self, 0, axis, true).margin;
}

static bool find_small_map(const ps_plane *view, const ps_plane *target, bool stays_inside,
                           ps_plane_map *map) {
    if (target->rank > IR_MAX_AXES || !ps_find_plane_map(view, target, stays_inside, map))
        return false;
    for (int axis = 0; axis < target->rank; axis++)
        if (map->step[axis] > LARGEST_STEP || map->shift[axis] > LARGEST_SHIFT ||
            map->shift[axis] < -LARGEST_SHIFT)
            return false;
    return true;
}

static bool have_same_shape(const ps_plane *a, const ps_plane *b) {
    return ps_shapes_are_equal((ps_shape){a->rank, a->shape}, (ps_shape){b->rank, b->shape});
}

// The pieces of a stencil that is too large for one launch would each be another kernel.
bool ps_reads_like_stencil(const ps_planner *planner, const ps_planned_value *value,
                           ps_set members) {
    enum { FEWEST_VIEWS = 3 };
    const ps_view *first = value->views;
    while (first && (first->obstacle || !ps_sets_meet(first->users, members)))
        first = first->next;
    if (!first || first->access->rank - first->element_rank < 2 ||
        ps_sets_meet(value->writers, members))
        return false;
    ps_plane base = ps_access_plane(planner, first->access);
    int count = 0;
    for (const ps_view *view = value->views; view; view = view->next) {
        ps_plane plane = ps_access_plane(planner, view->access);
        ps_plane_map map = {0};
        if (view->obstacle || !have_same_shape(&plane, &base))
            continue;
        if (ps_sets_meet(view->users, members))
            count += find_small_map(&plane, &base, false, &map);
        else if (ps_set_is_empty(view->writers))
            return false;
    }
    return count >= FEWEST_VIEWS;
}

// A node's use of a field.
typedef struct {
    int number;
    const ps_planned_node *node;
    const ps_access *access;
} use;

static int link_of(use field) {
    return field.node->first_link + field.access->field;
}

static bool is_gather(use field) {
    return ps_access_param(field.node, field.access)->role == PS_ROLE_GATHER;
}

// Axes that the plane of a broadcast stream lacks, before its own.
static int missing_axes(use field) {
    int own_rank = field.node->kernel->signature.fields[field.access->field].rank;
    return is_gather(field) ? 0 : field.node->info->rank + own_rank - field.access->rank;
}

static bool find_map(const describer *self, use reader, use source, bool stays_inside,
                     ps_plane_map *map) {
    ps_plane view = ps_access_plane(self->planner, reader.access);
    ps_plane target = ps_access_plane(self->planner, source.access);
    return find_small_map(&view, &target, stays_inside, map);
}

static void set_source(ir_supply *supply, ir_supply_kind kind, use reader, use source,
                       const ps_plane_map *map) {
    supply->field = (int16_t)link_of(source);
    supply->kind = (uint8_t)kind;
    supply->rank = (uint8_t)source.access->rank;
    for (int axis = 0; axis < supply->rank; axis++)
        supply->axes[axis] = (ir_axis_map){
            (int8_t)(map->from[axis] < 0 ? IR_NONE : map->from[axis] + missing_axes(reader)),
            (int8_t)map->step[axis], (int8_t)map->shift[axis]};
}

// The last node before the reader, and outside its part, that writes any of its elements; or -1.
static int find_writer(const describer *self, use reader, const ps_view **through) {
    const ps_planner *planner = self->planner;
    ps_set candidates = ps_intersection(planner->pending, ps_set_before(reader.number));
    candidates = ps_difference(candidates, reader.node->part);
    int latest = -1;
    for (const ps_view *view = planner->values[reader.access->value].views; view;
         view = view->next) {
        int writer = ps_set_last(ps_intersection(view->writers, candidates));
        if (writer > latest && ps_accesses_overlap(planner, view->access, reader.access)) {
            latest = writer;
            *through = view;
        }
    }
    return latest;
}

static bool supply_from_part(const describer *self, use reader, int writer, const ps_view *view,
                             ir_supply *supply) {
    PS_FOR_EACH_NODE (number, self->planner->nodes[writer].part) {
        const ps_planned_node *node = &self->planner->nodes[number];
        PS_FOR_EACH_ACCESS (access, node) {
            use source = {number, node, access};
            ps_plane_map map = {0};
            if (*ps_view_of(self->planner, access) != view ||
                !self->launch->links[link_of(source)].is_stored ||
                !find_map(self, reader, source, true, &map))
                continue;
            set_source(supply, IR_SUPPLY_PART, reader, source, &map);
            return true;
        }
    }
    return false;
}

// Widens the base's hull to take in the reader. An axis whose length the kernel fixes cannot grow.
static bool share_plane(const describer *self, use reader, use base, const ps_plane_map *map) {
    const ps_field *field = &base.node->kernel->signature.fields[base.access->field];
    ps_plane view = ps_access_plane(self->planner, reader.access);
    ps_hull hull = self->launch->hulls[link_of(base)];
    for (int axis = 0, own = field->rank - base.access->rank; own < field->rank; axis++, own++) {
        int64_t span = map->from[axis] < 0 ? 0 : view.shape[map->from[axis]] - 1;
        hull.begin[axis] = ps_least(hull.begin[axis], map->shift[axis]);
        hull.end[axis] = ps_greatest(hull.end[axis], map->shift[axis] + span * map->step[axis] + 1);
        if (own >= 0 && field->lengths[own] &&
            hull.end[axis] - hull.begin[axis] > field->lengths[own])
            return false;
    }
    self->launch->hulls[link_of(base)] = hull;
    set_source(&self->launch->supplies[link_of(reader)], IR_SUPPLY_MEMORY, reader, base, map);
    return true;
}

// Views share one plane where they can, and so their loads.
static bool supply_from_memory(const describer *self, use reader) {
    const ps_planned_value *value = &self->planner->values[reader.access->value];
    ps_plane_map map = {0};
    PS_FOR_EACH_NODE (number, ps_intersection(value->users, self->launch->members)) {
        const ps_planned_node *node = &self->planner->nodes[number];
        PS_FOR_EACH_ACCESS (access, node) {
            use base = {number, node, access};
            if (access->value == reader.access->value && *self->launch->hulls[link_of(base)].end &&
                find_map(self, reader, base, false, &map) && share_plane(self, reader, base, &map))
                return true;
        }
    }
    ps_plane plane = ps_access_plane(self->planner, reader.access);
    for (int axis = 0; axis < plane.rank; axis++) {
        map.from[axis] = plane.shape[axis] > 1 ? axis : -1;
        map.step[axis] = 1;
        map.shift[axis] = 0;
    }
    return plane.rank <= IR_MAX_AXES && share_plane(self, reader, reader, &map);
}

// The axis of the domain that some subscript on this axis of a gather follows, or IR_NONE.
static int followed_axis(use gather, int axis) {
    const ir_kernel *kernel = gather.node->kernel;
    IR_FOR_EACH (inst, kernel->element) {
        if (inst->op != IR_OFFSET || inst->memory != kernel->field_memories[gather.access->field])
            continue;
        ir_tap tap = ir_find_tap(inst, axis, gather.node->info->rank);
        if (tap.is_known)
            return tap.axis;
    }
    return IR_NONE;
}

static bool describe_gather(describer *self, use gather, ir_supply *supply) {
    ps_plane plane = ps_access_plane(self->planner, gather.access);
    for (int axis = 0; axis < plane.rank && axis < IR_MAX_AXES; axis++) {
        int followed = followed_axis(gather, axis);
        bool covers = followed != IR_NONE &&
                      ps_node_shape(gather.node, PS_SHAPE).extents[followed] <= plane.shape[axis];
        supply->extents[axis] = find_bound(self, plane.shape[axis], followed, false);
        supply->covers[axis] = (int8_t)(covers ? followed : IR_NONE);
    }
    return plane.rank <= IR_MAX_AXES;
}

// Whether a part's body loads from a `<>` field, or leaves some of its elements as they were.
static bool needs_contents(const describer *self, use field) {
    ir_link link = self->launch->links[link_of(field)];
    bool is_overwritten =
        ps_field_is_overwritten(&field.node->kernel->signature.fields[field.access->field]);
    return (link.head == link_of(field) && !link.starts_blank && !is_overwritten) ||
           (link.is_stored && !field.access->is_fresh && !ps_node_has_no_gaps(field.node));
}

// In a block of a larger call, the elements outside the domain do not exist.
static bool has_all_elements(const describer *self, use field) {
    ps_plane plane = ps_access_plane(self->planner, field.access);
    ps_byte_range range = ps_plane_range(&plane);
    return is_gather(field) || ps_node_has_no_gaps(field.node) ||
           range.end - range.begin <= self->planner->values[field.access->value].info->bytes;
}

static bool describe_supply(describer *self, use field, ir_supply *supply) {
    const ps_planned_value *value = &self->planner->values[field.access->value];
    bool is_producer = ps_set_has(self->producers, field.number);
    bool is_chained = self->launch->links[link_of(field)].head != IR_UNCHAINED;
    if (!is_producer && !ps_sets_meet(value->users, self->producers) &&
        !ps_reads_like_stencil(self->planner, value, self->root->part))
        return true;
    const ps_view *view = NULL;
    int writer = find_writer(self, field, &view);
    bool is_recomputed = writer >= 0 && ps_set_has(self->producers, writer);
    bool is_matrix = field.node->kernel->signature.fields[field.access->field].rank > 1;
    if ((!is_chained || is_matrix) && !is_gather(field))
        return !is_recomputed && !(is_producer && field.access->is_resized);
    if (!is_producer && is_chained && !is_recomputed &&
        !ps_reads_like_stencil(self->planner, value, self->launch->members))
        return true;
    if (is_gather(field) && !describe_gather(self, field, supply))
        return false;
    supply->kind = IR_SUPPLY_ZEROS;
    if ((is_chained && !needs_contents(self, field)) || (writer < 0 && !value->has_buffer))
        return true;
    if (is_recomputed)
        return supply_from_part(self, field, writer, view, supply);
    return has_all_elements(self, field) && supply_from_memory(self, field);
}

static void count_from_hulls(const ps_command *launch) {
    for (ir_supply *supply = launch->supplies; supply < launch->supplies + launch->link_count;
         supply++)
        for (int axis = 0; supply->kind == IR_SUPPLY_MEMORY && axis < supply->rank; axis++)
            supply->axes[axis].shift =
                (int8_t)(supply->axes[axis].shift - launch->hulls[supply->field].begin[axis]);
}

bool ps_write_supplies(const ps_planner *planner, ps_command *launch) {
    describer self = {.planner = planner,
                      .launch = launch,
                      .producers = ps_producers(planner, launch->members, launch->form),
                      .root = &planner->nodes[ps_set_last(launch->members)],
                      .result = launch->recomputation = planner->recomputations};
    launch->supplies = planner->supplies;
    launch->hulls = memset(planner->hulls, 0, (size_t)launch->link_count * sizeof(ps_hull));
    memset(self.result, 0, sizeof *self.result);
    memset(launch->supplies, 0, (size_t)launch->link_count * sizeof *launch->supplies);
    describe_parts(&self);
    PS_FOR_EACH_NODE (number, launch->members) {
        const ps_planned_node *node = &planner->nodes[number];
        PS_FOR_EACH_ACCESS (access, node) {
            use field = {number, node, access};
            if (self.has_failed ||
                !describe_supply(&self, field, &launch->supplies[link_of(field)]))
                return false;
        }
    }
    count_from_hulls(launch);
    return !self.has_failed;
}
