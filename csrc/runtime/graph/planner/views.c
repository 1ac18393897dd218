// Finds how the pending nodes use their values, and so how they depend on each other.
#include <string.h>

#include "runtime/graph/planner/state.h"
#include "runtime/shape/footprint.h"

enum { OVERLAP_EFFORT = 256 };

static const int64_t *shape_of(const ps_planner *planner, const ps_access *access) {
    return ps_snapshot_numbers(planner->snapshot) + access->first_number;
}

ps_plane ps_access_plane(const ps_planner *planner, const ps_access *access) {
    ps_plane plane = {.scalar = access->scalar, .rank = access->rank, .offset = access->offset};
    size_t bytes = (size_t)access->rank * sizeof(int64_t);
    memcpy(plane.shape, shape_of(planner, access), bytes);
    memcpy(plane.strides, shape_of(planner, access) + access->rank, bytes);
    return plane;
}

// What stops a value from passing through this field in registers.
static ps_obstacle obstacle_of(const ps_planned_node *node, const ps_access *access) {
    ps_role role = ps_access_param(node, access)->role;
    if (role == PS_ROLE_ACCUMULATOR || (role == PS_ROLE_OUTPUT && node->repeats))
        return PS_APART_RESULT;
    if (role == PS_ROLE_CONSTANT || access->is_resized)
        return PS_APART_VIEWS;
    return node->kernel->signature.fields[access->field].is_subscripted ? PS_APART_SUBSCRIPTS
                                                                        : PS_NO_OBSTACLE;
}

static void measure(const ps_planner *planner, const ps_planned_node *node, ps_view *view) {
    ps_plane plane = ps_access_plane(planner, view->access);
    int64_t bytes = planner->values[view->access->value].info->bytes;
    view->elements = ps_shape_size((ps_shape){plane.rank - view->element_rank, plane.shape});
    view->is_dense = ps_plane_is_contiguous(&plane) &&
                     view->elements == ps_shape_size(ps_node_shape(node, PS_SHAPE));
    view->fills_value = view->is_dense && bytes > 0 &&
                        ps_plane_size(&plane) * ps_scalar_bytes(plane.scalar) == bytes;
}

static ps_shape element_shape(const ps_planner *planner, const ps_view *view) {
    const int64_t *end = shape_of(planner, view->access) + view->access->rank;
    return (ps_shape){view->element_rank, end - view->element_rank};
}

static bool are_alike(const ps_planner *planner, const ps_view *a, const ps_view *b) {
    const ps_access *first = a->access, *second = b->access;
    const int64_t *ours = shape_of(planner, first), *theirs = shape_of(planner, second);
    if (a->obstacle != b->obstacle || a->is_dense != b->is_dense ||
        a->element_rank != b->element_rank || first->offset != second->offset ||
        first->scalar != second->scalar)
        return false;
    if (a->is_dense)
        return a->elements == b->elements &&
               ps_shapes_are_equal(element_shape(planner, a), element_shape(planner, b));
    return first->rank == second->rank &&
           memcmp(ours, theirs, 2 * (size_t)first->rank * sizeof *ours) == 0;
}

static ps_view *find_or_add_view(ps_planner *planner, const ps_planned_node *node,
                                 const ps_access *access) {
    ps_view view = {.access = access,
                    .element_rank = node->kernel->signature.fields[access->field].rank,
                    .obstacle = obstacle_of(node, access)};
    if (!view.obstacle)
        measure(planner, node, &view);
    ps_view **link = &planner->values[access->value].views;
    while (*link && !are_alike(planner, *link, &view))
        link = &(*link)->next;
    if (!*link) {
        *link = &planner->views[planner->view_count++];
        **link = view;
    }
    return *link;
}

static void survey_node(ps_planner *planner, int number) {
    ps_planned_node *node = &planner->nodes[number];
    node->size = ps_shape_size(ps_node_shape(node, PS_COUNT));
    node->is_whole = ps_node_has_no_gaps(node);
    for (int axis = 0; axis < node->info->rank; axis++)
        node->is_whole &= ps_node_shape(node, PS_START).extents[axis] == 0;
    node->is_flat = node->is_whole && ps_node_form(node) == PS_FORM_MAP && !node->info->pushes &&
                    !node->kernel->traits.uses_positions;
    PS_FOR_EACH_ACCESS (access, node) {
        ps_role role = ps_access_param(node, access)->role;
        ps_view *view = find_or_add_view(planner, node, access);
        *ps_view_of(planner, access) = view;
        ps_set_add(&view->users, number);
        if (ps_role_writes(role))
            ps_set_add(&view->writers, number);
        if (role == PS_ROLE_INPUT || role == PS_ROLE_OUTPUT)
            node->is_flat &= view->is_dense || view->elements == 1;
    }
}

static void find_footprint(const ps_planner *planner, const ps_access *access, ps_footprint *out) {
    ps_plane plane = ps_access_plane(planner, access);
    ps_footprint_of_plane(&plane, out);
}

bool ps_accesses_overlap(const ps_planner *planner, const ps_access *a, const ps_access *b) {
    ps_footprint ours, theirs;
    find_footprint(planner, a, &ours);
    find_footprint(planner, b, &theirs);
    return ps_footprints_overlap(&ours, &theirs, OVERLAP_EFFORT);
}

// Relates each user of `ours` to the earlier users of `theirs`.
static void relate(ps_planner *planner, const ps_view *ours, const ps_view *theirs,
                   ps_obstacle obstacle) {
    PS_FOR_EACH_NODE (number, ours->users) {
        ps_planned_node *node = &planner->nodes[number];
        ps_set earlier = ps_intersection(theirs->users, ps_set_before(number));
        ps_set before =
            ps_set_has(ours->writers, number) ? earlier : ps_intersection(earlier, theirs->writers);
        node->before = ps_union(node->before, before);
        if (obstacle)
            node->apart[obstacle] = ps_union(node->apart[obstacle], before);
        if (ours->obstacle != PS_APART_VIEWS && theirs->obstacle != PS_APART_VIEWS)
            node->siblings = ps_union(node->siblings, earlier);
    }
}

static ps_obstacle obstacle_between(const ps_view *a, const ps_view *b) {
    if (a->obstacle == PS_APART_RESULT || b->obstacle == PS_APART_RESULT)
        return PS_APART_RESULT;
    if (a->obstacle == PS_APART_SUBSCRIPTS || b->obstacle == PS_APART_SUBSCRIPTS)
        return PS_APART_SUBSCRIPTS;
    return PS_APART_VIEWS;
}

static void relate_to_later_views(ps_planner *planner, const ps_view *view) {
    for (const ps_view *other = view->next; other; other = other->next) {
        if (!ps_accesses_overlap(planner, view->access, other->access))
            continue;
        relate(planner, view, other, obstacle_between(view, other));
        relate(planner, other, view, obstacle_between(view, other));
    }
}

void ps_find_views(ps_planner *planner) {
    PS_FOR_EACH_NODE (node, planner->pending)
        survey_node(planner, node);
    for (const ps_view *view = planner->views; view < planner->views + planner->view_count;
         view++) {
        relate(planner, view, view, view->obstacle);
        if (view->next)
            relate_to_later_views(planner, view);
    }
}
