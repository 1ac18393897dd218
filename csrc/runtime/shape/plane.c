// Arithmetic on the shapes and strides of planes.
#include "runtime/shape/plane.h"

#include "runtime/shape/footprint.h"

int64_t ps_plane_size(const ps_plane *plane) {
    uint64_t size = 1; // Unsigned, since the other extents of an empty plane may overflow.
    for (int axis = 0; axis < plane->rank; axis++)
        size *= (uint64_t)plane->shape[axis];
    return (int64_t)size;
}

bool ps_plane_is_contiguous(const ps_plane *plane) {
    if (ps_plane_size(plane) == 0)
        return true;
    int64_t expected = 1;
    for (int axis = plane->rank - 1; axis >= 0; axis--) {
        if (plane->shape[axis] != 1 && plane->strides[axis] != expected)
            return false;
        expected *= plane->shape[axis];
    }
    return true;
}

void ps_plane_make_contiguous(ps_plane *plane) {
    uint64_t stride = 1;
    for (int axis = plane->rank - 1; axis >= 0; axis--) {
        plane->strides[axis] = (int64_t)stride;
        if (plane->shape[axis] > 0)
            stride *= (uint64_t)plane->shape[axis];
    }
}

ps_plane ps_plane_broadcast(const ps_plane *plane, const ps_plane *like) {
    ps_plane result = *like;
    result.scalar = plane->scalar;
    result.offset = plane->offset;
    for (int axis = 0; axis < like->rank; axis++) {
        int own = axis + plane->rank - like->rank;
        result.strides[axis] = own >= 0 && plane->shape[own] != 1 ? plane->strides[own] : 0;
    }
    return result;
}

ps_byte_range ps_plane_range(const ps_plane *plane) {
    ps_footprint footprint;
    ps_footprint_of_plane(plane, &footprint);
    return ps_footprint_range(&footprint);
}
