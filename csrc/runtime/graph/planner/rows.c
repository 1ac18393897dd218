// Joins folds along rows with the maps that use their results, so that each row is read from memory
// once. Such a launch has the folds' domain. A member has either that, or a position for each row.
#include "runtime/graph/planner/groups.h"

#include <stdlib.h>
#include <string.h>

#include "compiler/passes/work.h"
#include "compiler/schedule/variant.h"

// Work is as ir_count_work weighs it.
enum {
    ACCESS_WORK = 4,
    MOST_LOOP_WORK = 256, // So the loops are known to be short.
    FEW_ROWS = 128,
    MOST_WORK_IN_FEW_ROWS = 1 << 20 // For each, since most of the device is idle meanwhile.
};

typedef struct {
    const ps_planner *planner;
    const ps_planned_node *fold;
    ps_shape shape, results; // The second has 1 on the axes of a row, which are the last.
    int64_t rows;
    int inner_axis;
} frame;

static frame frame_of(const ps_planner *planner, const ps_planned_node *fold) {
    frame found = {planner,
                   fold,
                   ps_node_shape(fold, PS_SHAPE),
                   ps_node_shape(fold, PS_FOLD_SHAPE),
                   ps_shape_size(ps_node_shape(fold, PS_FOLD_SHAPE)),
                   fold->info->rank - 1};
    while (found.inner_axis > 0 && found.shape.extents[found.inner_axis] == 1)
        found.inner_axis--;
    return found;
}

static bool folds_rows(const frame *self) {
    int axis = self->shape.rank;
    while (axis > 0 && self->results.extents[axis - 1] == 1)
        axis--;
    return self->rows < self->fold->size &&
           ps_shapes_are_equal((ps_shape){axis, self->shape.extents},
                               (ps_shape){axis, self->results.extents});
}

static bool is_of_rows(const frame *self, const ps_planned_node *node) {
    return node->size == self->rows;
}

static bool is_chained(const ps_planned_node *node, const ps_access *access) {
    ps_role role = ps_access_param(node, access)->role;
    const ps_field *field = &node->kernel->signature.fields[access->field];
    return (role == PS_ROLE_INPUT || role == PS_ROLE_OUTPUT || role == PS_ROLE_ACCUMULATOR) &&
           !access->is_resized && !field->is_subscripted && field->rank <= 1 &&
           ir_memory_span(node->kernel->field_memories[access->field], 0) <= PS_MAX_WIDTH;
}

// A chained access as a plane over the launch's domain, with a stride of 0 wherever it stands
// still.
static ps_plane spread(const frame *self, const ps_planned_node *node, const ps_access *access) {
    ps_plane own = ps_access_plane(self->planner, access);
    int rank = self->shape.rank, width = node->kernel->signature.fields[access->field].rank;
    ps_plane plane = {.scalar = own.scalar, .rank = rank + width, .offset = own.offset};
    bool is_reshaped = node->is_flat && (*ps_view_of(self->planner, access))->elements > 1;
    int64_t stride = width ? own.shape[own.rank - 1] : 1;
    for (int axis = plane.rank - 1, old = own.rank - 1; axis >= 0; axis--, old--) {
        plane.shape[axis] = axis < rank ? self->shape.extents[axis] : own.shape[old];
        if (axis < rank && is_reshaped) {
            int64_t extent = (is_of_rows(self, node) ? self->results : self->shape).extents[axis];
            plane.strides[axis] = extent > 1 ? stride : 0;
            stride *= extent;
        } else if (old >= 0 && own.shape[old] > 1) {
            plane.strides[axis] = own.strides[old];
        }
    }
    return plane;
}

// A chain is the accesses that have the same element at every position.
static bool are_one_chain(const frame *self, const ps_planned_node *a, const ps_access *ours,
                          const ps_planned_node *b, const ps_access *theirs) {
    if (ours->value != theirs->value || ours->offset != theirs->offset ||
        ours->scalar != theirs->scalar || !is_chained(a, ours) || !is_chained(b, theirs))
        return false;
    ps_plane first = spread(self, a, ours), second = spread(self, b, theirs);
    return first.rank == second.rank && !memcmp(first.shape, second.shape, sizeof first.shape) &&
           !memcmp(first.strides, second.strides, sizeof first.strides);
}

// Whether its neighbours in memory belong to different rows.
static bool goes_across(const frame *self, ps_plane plane) {
    int64_t along = llabs(plane.strides[self->inner_axis]);
    for (int axis = 0; axis < self->shape.rank; axis++)
        if (self->results.extents[axis] > 1 && plane.strides[axis] &&
            llabs(plane.strides[axis]) < along)
            return true;
    return false;
}

static bool has_its_domain(const frame *self, const ps_planned_node *node) {
    ps_shape shape = ps_node_shape(node, PS_SHAPE);
    if (!node->is_whole || (node->size != self->fold->size && !is_of_rows(self, node)))
        return false;
    if (ps_node_form(node) != PS_FORM_MAP)
        return ps_shapes_are_equal(shape, self->shape) &&
               ps_shapes_are_equal(ps_node_shape(node, PS_FOLD_SHAPE), self->results);
    if (is_of_rows(self, node) && node->kernel->traits.uses_positions)
        return false;
    return node->is_flat ||
           ps_shapes_are_equal(shape, is_of_rows(self, node) ? self->results : self->shape);
}

static bool is_simple(const ps_planned_node *node) {
    const ir_kernel *kernel = node->kernel;
    bool is_fold = ps_node_form(node) != PS_FORM_MAP;
    if (kernel->traits.has_loops && (is_fold || ir_count_work(kernel->element) > MOST_LOOP_WORK))
        return false;
    return kernel->optimize && !node->repeats && !kernel->traits.has_scatters &&
           !kernel->signature.group_size &&
           !(is_fold && (node->info->has_initial || kernel->traits.has_outputs)) &&
           !(ps_node_form(node) == PS_FORM_ORDERED_FOLD && kernel->traits.can_fault);
}

static ps_obstacle check_node(const frame *self, const ps_planned_node *node) {
    if (!has_its_domain(self, node))
        return PS_APART_DOMAINS;
    if (!is_simple(node))
        return PS_APART_SWEEPS;
    PS_FOR_EACH_ACCESS (access, node) {
        ps_role role = ps_access_param(node, access)->role;
        if (is_chained(node, access) && goes_across(self, spread(self, node, access)))
            return PS_APART_COLUMNS;
        if (!is_chained(node, access) && role != PS_ROLE_CONSTANT && role != PS_ROLE_GATHER)
            return PS_APART_SWEEPS;
    }
    return PS_NO_OBSTACLE;
}

// Whether all that one writes and the other uses can pass between them in registers.
static bool can_chain(const frame *self, const ps_planned_node *a, const ps_planned_node *b) {
    PS_FOR_EACH_ACCESS (ours, a)
        PS_FOR_EACH_ACCESS (theirs, b) {
            if (ours->value != theirs->value || !(ps_role_writes(ps_access_param(a, ours)->role) ||
                                                  ps_role_writes(ps_access_param(b, theirs)->role)))
                continue;
            if (!are_one_chain(self, a, ours, b, theirs) &&
                ps_accesses_overlap(self->planner, ours, theirs))
                return false;
        }
    return true;
}

// Nearly all of a member's own loads and stores become links.
static double count_arithmetic(const ps_planned_node *node) {
    const ir_function *element = node->kernel->element;
    double work = ir_count_work(element);
    IR_FOR_EACH (inst, element)
        work -= ir_is_access(inst) && ir_is_here(inst->args[0]) ? ACCESS_WORK : 0;
    return work;
}

// A map runs again in the sweep of each fold that needs it, and in the last if that needs it.
static double count_operations(const frame *self, ps_set members) {
    ps_set sweeps[PS_MAX_NODES] = {0}; // By node: those that need it, each named by a node in it.
    bool saves = ps_saves_rows(self->fold->size / self->rows, self->fold->info->target);
    int last = ps_set_last(members);
    double operations = 0;
    for (int number; (number = ps_set_last(members)) >= 0; ps_set_remove(&members, number)) {
        const ps_planned_node *node = &self->planner->nodes[number];
        bool is_fold = ps_node_form(node) != PS_FORM_MAP;
        if (is_of_rows(self, node))
            continue;
        if (is_fold || ps_set_is_empty(sweeps[number]) ||
            (saves && node->kernel->traits.has_slow_math)) {
            sweeps[number] = (ps_set){0};
            ps_set_add(&sweeps[number], is_fold ? number : last);
        }
        PS_FOR_EACH_NODE (earlier, node->before)
            sweeps[earlier] = ps_union(sweeps[earlier], sweeps[number]);
        operations += (double)node->size * ps_set_count(sweeps[number]) * count_arithmetic(node);
    }
    return operations;
}

static ps_work count_work(const frame *self, ps_set members) {
    const ps_planner *planner = self->planner;
    ps_work work = {.operations = count_operations(self, members)};
    for (const ps_view *view = planner->views; view < planner->views + planner->view_count;
         view++) {
        int first = ps_set_first(ps_intersection(view->users, members));
        if (first < 0 || view->obstacle)
            continue;
        int moves = !ps_set_has(view->writers, first) + ps_view_is_stored(planner, view, members);
        work.bytes += (double)view->elements * moves * ps_scalar_bytes(view->access->scalar);
    }
    return work;
}

// Whether the traffic and the launch that it saves outweigh the arithmetic that it repeats.
static bool is_worth_joining(const frame *self, ps_set ours, ps_set theirs) {
    ps_target target = self->fold->info->target;
    ps_work first = count_work(self, ours), second = count_work(self, theirs);
    ps_work apart = {first.bytes + second.bytes, first.operations + second.operations};
    return ps_estimate_time(count_work(self, ps_union(ours, theirs)), target) <=
           ps_estimate_time(apart, target) + ps_estimate_time((ps_work){0}, target);
}

static bool have_room_for_totals(const ps_planner *planner, ps_set members) {
    int bytes = 0;
    PS_FOR_EACH_NODE (number, members) {
        const ir_kernel *kernel = planner->nodes[number].kernel;
        for (int i = 0; i < kernel->accumulator_count; i++)
            bytes += ps_scalar_bytes(kernel->accumulators[i].type);
    }
    return ps_can_fold_at_once((bytes + 3) / 4);
}

static ps_obstacle check_rows(const frame *self) {
    if (!folds_rows(self))
        return PS_APART_COLUMNS;
    return ps_folds_rows_whole(self->rows, self->fold->size / self->rows, self->fold->info->target)
               ? PS_NO_OBSTACLE
               : PS_APART_FEW_ROWS;
}

static ps_obstacle find_obstacle(const ps_grouping *grouping, const frame *self,
                                 const ps_group *ours, const ps_group *theirs) {
    const ps_planned_node *nodes = self->planner->nodes;
    ps_set both = ps_union(ours->members, theirs->members);
    ps_obstacle obstacle = check_rows(self);
    PS_FOR_EACH_NODE (node, both)
        obstacle = obstacle ? obstacle : check_node(self, &nodes[node]);
    if (obstacle || (obstacle = ps_find_general_obstacle(grouping, ours, theirs)))
        return obstacle;
    PS_FOR_EACH_NODE (node, ours->members)
        PS_FOR_EACH_NODE (other, theirs->members)
            if (!can_chain(self, &nodes[node], &nodes[other]))
                return PS_APART_VIEWS;
    if (ours->may_run_without_simd || theirs->may_run_without_simd ||
        ps_are_too_large(self->planner, ours, theirs) || !have_room_for_totals(self->planner, both))
        return PS_APART_SIZE;
    if (self->rows < FEW_ROWS &&
        count_operations(self, both) > MOST_WORK_IN_FEW_ROWS * (double)self->rows)
        return PS_APART_FEW_ROWS;
    return is_worth_joining(self, ours->members, theirs->members) ? PS_NO_OBSTACLE
                                                                  : PS_APART_SWEEPS;
}

// It says more than that a fold's result is complete only when its launch ends.
static void give_reason(ps_planner *planner, const ps_group *readers, const ps_group *folds,
                        ps_obstacle obstacle) {
    PS_FOR_EACH_NODE (number, readers->members) {
        ps_planned_node *node = &planner->nodes[number];
        if (node->obstacle == PS_APART_RESULT && ps_set_has(folds->members, node->kept_from) &&
            obstacle != PS_APART_DOMAINS)
            node->obstacle = obstacle;
    }
}

// Returns whether it has found one more group to take in.
static bool grow(ps_grouping *grouping, const frame *self, ps_group *ours) {
    PS_FOR_EACH_NODE (number, grouping->planner->pending) {
        ps_group *theirs = grouping->group_of[number];
        if (theirs == ours || number != ps_set_first(theirs->members) ||
            theirs->form != PS_GROUP_MERGED ||
            !(ps_sets_meet(theirs->before, ours->members) ||
              ps_sets_meet(ours->before, theirs->members)))
            continue;
        ps_obstacle obstacle = find_obstacle(grouping, self, ours, theirs);
        if (!obstacle) {
            ps_absorb(grouping, ours, theirs);
            ours->form = PS_GROUP_ROWS;
            return true;
        }
        give_reason(grouping->planner, theirs, ours, obstacle);
    }
    return false;
}

void ps_join_rows(ps_grouping *self) {
    PS_FOR_EACH_NODE (number, self->planner->pending) {
        const ps_planned_node *node = &self->planner->nodes[number];
        ps_group *group = self->group_of[number];
        if (ps_node_form(node) == PS_FORM_MAP || node->info->is_scan || !node->size ||
            group->form != PS_GROUP_MERGED)
            continue;
        frame rows = frame_of(self->planner, node);
        while (grow(self, &rows, group))
            continue;
    }
}

// A chain is stored through its first output, since only that one can be fresh.
static ir_link link_field(const frame *self, ps_set members, const ps_planned_node *node,
                          const ps_access *access) {
    const ps_access *first = NULL, *writer = NULL;
    ir_link link = {.scalar = (int16_t)access->scalar};
    PS_FOR_EACH_NODE (number, members) {
        const ps_planned_node *other = &self->planner->nodes[number];
        PS_FOR_EACH_ACCESS (each, other) {
            if (!are_one_chain(self, node, access, other, each))
                continue;
            if (!first)
                link.head = (int16_t)(other->first_link + each->field);
            first = first ? first : each;
            if (!writer && ps_role_writes(ps_access_param(other, each)->role))
                writer = each;
        }
    }
    const ps_planned_value *value = &self->planner->values[access->value];
    bool is_stored = writer && ps_must_store(self->planner, value, members);
    link.is_stored = is_stored && access == writer;
    link.starts_blank =
        access == first && (access->is_fresh || (!value->has_buffer && !is_stored) ||
                            ps_access_param(node, access)->role == PS_ROLE_ACCUMULATOR);
    return link;
}

void ps_link_rows(const ps_planner *planner, const ps_command *launch) {
    frame rows = frame_of(planner, &planner->nodes[launch->index]);
    PS_FOR_EACH_NODE (number, launch->members) {
        const ps_planned_node *node = &planner->nodes[number];
        PS_FOR_EACH_ACCESS (access, node)
            if (is_chained(node, access))
                launch->links[node->first_link + access->field] =
                    link_field(&rows, launch->members, node, access);
    }
}
