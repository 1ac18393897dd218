#include "runtime/plane.h"

#include <stdlib.h>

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
    ps_byte_range range = {plane->offset, plane->offset};
    if (ps_plane_size(plane) == 0)
        return range;
    int64_t bytes = ps_scalar_bytes(plane->scalar);
    for (int axis = 0; axis < plane->rank; axis++) {
        int64_t reach = (plane->shape[axis] - 1) * plane->strides[axis] * bytes;
        *(reach < 0 ? &range.begin : &range.end) += reach;
    }
    range.end += bytes;
    return range;
}

static int64_t common_divisor(int64_t a, int64_t b) {
    while (b != 0) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

// Any two of its scalars are a multiple of this many bytes apart; 0 if it has only one.
static int64_t period(const ps_plane *plane) {
    int64_t divisor = 0;
    for (int axis = 0; axis < plane->rank; axis++)
        if (plane->shape[axis] > 1)
            divisor = common_divisor(divisor, llabs(plane->strides[axis]));
    return divisor * ps_scalar_bytes(plane->scalar);
}

bool ps_planes_may_overlap(const ps_plane *a, const ps_plane *b) {
    ps_byte_range first = ps_plane_range(a), second = ps_plane_range(b);
    if (first.begin == first.end || second.begin == second.end || first.end <= second.begin ||
        second.end <= first.begin)
        return false;
    // Planes such as s[0::2] and s[1::2] fall on different parts of one period.
    int64_t shared = common_divisor(period(a), period(b));
    if (shared == 0)
        return true;
    int64_t gap = ((b->offset - a->offset) % shared + shared) % shared;
    return gap < ps_scalar_bytes(a->scalar) || shared - gap < ps_scalar_bytes(b->scalar);
}

bool ps_planes_are_identical(const ps_plane *a, const ps_plane *b) {
    if (a->scalar != b->scalar || a->rank != b->rank || a->offset != b->offset)
        return false;
    for (int axis = 0; axis < a->rank; axis++)
        if (a->shape[axis] != b->shape[axis] ||
            (a->shape[axis] > 1 && a->strides[axis] != b->strides[axis]))
            return false;
    return true;
}
