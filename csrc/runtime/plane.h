// A strided array of scalars inside a buffer: a stream, a view, or one field of a struct stream.
#ifndef PS_PLANE_H
#define PS_PLANE_H

#include "compiler/front/types.h"

enum { PS_MAX_PLANE_RANK = 16 };

// A complex number is a last axis of 2.
typedef struct {
    ps_scalar scalar; // Never a fixed type.
    int rank;
    int64_t offset; // In bytes, of the element at index zero; a multiple of the scalar's size.
    int64_t shape[PS_MAX_PLANE_RANK];
    int64_t strides[PS_MAX_PLANE_RANK]; // In scalars; may be zero or negative.
} ps_plane;

#endif
