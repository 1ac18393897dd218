// Matches strides and divides offsets, taking the target's axes from the outermost in.
#include "runtime/shape/plane_map.h"

static bool moves(const ps_plane *plane, int axis) {
    return plane->shape[axis] > 1 && plane->strides[axis];
}

static bool match_axes(const ps_plane *view, const ps_plane *target, ps_plane_map *map) {
    int next = 0;
    for (int axis = 0; axis < view->rank; axis++) {
        if (!moves(view, axis))
            continue;
        while (next < target->rank &&
               (!moves(target, next) || view->strides[axis] % target->strides[next] ||
                view->strides[axis] / target->strides[next] < 1))
            next++;
        if (next == target->rank)
            return false;
        map->from[next] = axis;
        map->step[next] = view->strides[axis] / target->strides[next];
        next++;
    }
    return true;
}

static int64_t nearest_quotient(int64_t a, int64_t b) {
    return (a + ((a < 0) == (b < 0) ? b : -b) / 2) / b;
}

static bool is_inside(const ps_plane *view, const ps_plane *target, const ps_plane_map *map) {
    for (int axis = 0; axis < target->rank; axis++) {
        int64_t span = map->from[axis] < 0 ? 0 : view->shape[map->from[axis]] - 1;
        if (map->shift[axis] < 0 ||
            map->shift[axis] + span * map->step[axis] >= target->shape[axis])
            return false;
    }
    return true;
}

bool ps_find_plane_map(const ps_plane *view, const ps_plane *target, bool stays_inside,
                       ps_plane_map *map) {
    if (view->scalar != target->scalar)
        return false;
    int64_t rest = (view->offset - target->offset) / ps_scalar_bytes(view->scalar);
    for (int axis = 0; axis < target->rank; axis++) {
        int64_t stride = target->strides[axis];
        map->from[axis] = -1;
        map->step[axis] = map->shift[axis] = 0;
        if (moves(target, axis))
            map->shift[axis] = stays_inside ? rest / stride : nearest_quotient(rest, stride);
        rest -= map->shift[axis] * stride;
    }
    return !rest && match_axes(view, target, map) &&
           (!stays_inside || is_inside(view, target, map));
}
