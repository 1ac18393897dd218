// A strided array of scalars inside a buffer: a stream, a view, or one field of a struct stream.
#ifndef PS_RUNTIME_SHAPE_PLANE_H
#define PS_RUNTIME_SHAPE_PLANE_H

#include "base/integers.h"
#include "compiler/types/types.h"

enum { PS_MAX_PLANE_RANK = 16 };

// A complex number is a last axis of 2.
typedef struct {
    ps_scalar scalar; // Never a fixed type.
    int rank;
    int64_t offset; // In bytes, of the element at index zero; a multiple of the scalar's size.
    int64_t shape[PS_MAX_PLANE_RANK];
    int64_t strides[PS_MAX_PLANE_RANK]; // In scalars; may be zero or negative.
} ps_plane;

int64_t ps_plane_size(const ps_plane *plane); // In scalars.
// Whether its scalars follow each other in C order, with no gaps. True if it is empty.
bool ps_plane_is_contiguous(const ps_plane *plane);
// Gives it the strides of C order.
void ps_plane_make_contiguous(ps_plane *plane);

// `plane` with the shape of `like`. Lined up at their last axes, each extent is 1 or the same.
ps_plane ps_plane_broadcast(const ps_plane *plane, const ps_plane *like);

// From its lowest byte to just past its highest; empty if the plane is.
ps_byte_range ps_plane_range(const ps_plane *plane);

#endif
