// Shapes, broadcasting, and the execution domains that are made from them.
#ifndef PS_RUNTIME_SHAPE_DOMAIN_H
#define PS_RUNTIME_SHAPE_DOMAIN_H

#include "compiler/types/signature.h"
#include "runtime/shape/plane.h"

// Instances run at start + i * step, for i below count, on each axis of the enclosing shape.
typedef struct {
    int rank;
    int64_t shape[PS_MAX_RANK];
    int64_t start[PS_MAX_RANK], step[PS_MAX_RANK], count[PS_MAX_RANK];
} ps_domain;

// A shape that is stored elsewhere.
typedef struct {
    int rank;
    const int64_t *extents;
} ps_shape;

bool ps_shapes_are_equal(ps_shape a, ps_shape b);
// The number of positions, or -1 if that does not fit in 63 bits.
int64_t ps_shape_size(ps_shape shape);
// By NumPy's rule, without changing `to`.
bool ps_shape_broadcasts(ps_shape from, ps_shape to);

static inline ps_shape ps_domain_shape(const ps_domain *domain) {
    return (ps_shape){domain->rank, domain->shape};
}

static inline ps_shape ps_domain_counts(const ps_domain *domain) {
    return (ps_shape){domain->rank, domain->count};
}

// Makes it every position of the shape.
void ps_domain_cover(ps_domain *domain, ps_shape shape);
bool ps_domain_is_whole(const ps_domain *domain);
// Whether it has several positions on an axis that is not one of these.
bool ps_domain_spreads_beyond(const ps_domain *domain, ps_axes axes);
// Makes it every position of its own shape broadcast with another. Where two extents disagree it
// takes the larger, and the result is false.
bool ps_domain_broadcast(ps_domain *domain, ps_shape shape);

// Gives the plane's first `old_rank` axes another shape of the same size. The two may differ only
// by axes of extent 1, unless the old one has at most one other axis.
void ps_plane_reshape_leading(ps_plane *plane, int old_rank, ps_shape shape);

#endif
