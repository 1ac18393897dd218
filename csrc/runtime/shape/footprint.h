// The bytes that a strided array occupies, and whether two such arrays share any.
#ifndef PS_RUNTIME_SHAPE_FOOTPRINT_H
#define PS_RUNTIME_SHAPE_FOOTPRINT_H

#include "runtime/shape/plane.h"

// Like a plane, but in bytes and with no rule of alignment, so that it can describe host memory.
typedef struct {
    int rank, item_bytes;
    int64_t address; // Of the item at index zero, from any origin that its peers share.
    int64_t shape[PS_MAX_PLANE_RANK], strides[PS_MAX_PLANE_RANK];
} ps_footprint;

void ps_footprint_of_plane(const ps_plane *plane, ps_footprint *out);
// From its lowest byte to just past its highest; empty if it has no items.
ps_byte_range ps_footprint_range(const ps_footprint *footprint);
// Whether they are the same items at the same indices.
bool ps_footprints_are_identical(const ps_footprint *a, const ps_footprint *b);

// The exact question is NP-hard, so the search gives up after `effort` steps and answers true.
// Slices of one array take a few steps an axis.
bool ps_footprints_overlap(const ps_footprint *a, const ps_footprint *b, int64_t effort);
bool ps_footprint_overlaps_itself(const ps_footprint *footprint, int64_t effort);

#endif
