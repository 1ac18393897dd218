// Arithmetic on shapes and domains.
#include "runtime/shape/domain.h"

bool ps_shapes_are_equal(ps_shape a, ps_shape b) {
    if (a.rank != b.rank)
        return false;
    for (int axis = 0; axis < a.rank; axis++)
        if (a.extents[axis] != b.extents[axis])
            return false;
    return true;
}

int64_t ps_shape_size(ps_shape shape) {
    int64_t size = 1;
    bool overflows = false;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (shape.extents[axis] == 0)
            return 0;
        overflows |= __builtin_mul_overflow(size, shape.extents[axis], &size);
    }
    return overflows ? -1 : size;
}

// The extent on an axis counted from the end, where 1 is the last. Missing axes have extent 1.
static int64_t extent_from_end(ps_shape shape, int back) {
    return back <= shape.rank ? shape.extents[shape.rank - back] : 1;
}

bool ps_shape_broadcasts(ps_shape from, ps_shape to) {
    if (from.rank > to.rank)
        return false;
    for (int back = 1; back <= from.rank; back++) {
        int64_t extent = extent_from_end(from, back);
        if (extent != 1 && extent != extent_from_end(to, back))
            return false;
    }
    return true;
}

void ps_domain_cover(ps_domain *domain, ps_shape shape) {
    domain->rank = shape.rank;
    for (int axis = 0; axis < shape.rank; axis++) {
        domain->shape[axis] = domain->count[axis] = shape.extents[axis];
        domain->start[axis] = 0;
        domain->step[axis] = 1;
    }
}

bool ps_domain_is_whole(const ps_domain *domain) {
    return ps_shapes_are_equal(ps_domain_counts(domain), ps_domain_shape(domain));
}

bool ps_domain_spreads_beyond(const ps_domain *domain, ps_axes axes) {
    for (int axis = 0; axis < domain->rank; axis++)
        if (domain->count[axis] > 1 && !ps_has_axis(axes, axis, domain->rank))
            return true;
    return false;
}

bool ps_domain_broadcast(ps_domain *domain, ps_shape shape) {
    int rank = shape.rank > domain->rank ? shape.rank : domain->rank;
    int64_t joint[PS_MAX_RANK];
    bool agrees = true;
    for (int back = 1; back <= rank; back++) {
        int64_t ours = extent_from_end(ps_domain_shape(domain), back);
        int64_t theirs = extent_from_end(shape, back);
        if (ours == 1 || theirs == 1) {
            joint[rank - back] = ours == 1 ? theirs : ours;
        } else {
            joint[rank - back] = ours > theirs ? ours : theirs;
            agrees &= ours == theirs;
        }
    }
    ps_domain_cover(domain, (ps_shape){rank, joint});
    return agrees;
}

void ps_plane_reshape_leading(ps_plane *plane, int old_rank, ps_shape shape) {
    const ps_plane old = *plane;
    plane->rank = shape.rank + old.rank - old_rank;
    for (int axis = old_rank; axis < old.rank; axis++) {
        plane->shape[axis - old_rank + shape.rank] = old.shape[axis];
        plane->strides[axis - old_rank + shape.rank] = old.strides[axis];
    }
    // From the end, a new axis takes the stride of the next old one. When those run out it goes on
    // in C order, which splits the only old axis.
    int64_t stride = 1;
    int source = old_rank - 1;
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        while (source >= 0 && old.shape[source] == 1)
            source--;
        if (source >= 0 && shape.extents[axis] != 1)
            stride = old.strides[source--];
        plane->shape[axis] = shape.extents[axis];
        plane->strides[axis] = stride;
        if (__builtin_mul_overflow(stride, shape.extents[axis], &stride))
            stride = 0; // Only an empty plane can get here.
    }
}
