// How the indices of one plane become those of another in the same buffer.
#ifndef PS_RUNTIME_SHAPE_PLANE_MAP_H
#define PS_RUNTIME_SHAPE_PLANE_MAP_H

#include "runtime/shape/plane.h"

// On each axis of the target, the index is `step` times that on the view's axis `from`, plus
// `shift`.
typedef struct {
    int from[PS_MAX_PLANE_RANK]; // -1 where it is just the shift.
    int64_t step[PS_MAX_PLANE_RANK], shift[PS_MAX_PLANE_RANK];
} ps_plane_map;

// Finds a map that gives the view's addresses, with its axes in order and positive steps. If it
// `stays_inside`, they are the target's elements. Else shifts are the least, and may be negative.
bool ps_find_plane_map(const ps_plane *view, const ps_plane *target, bool stays_inside,
                       ps_plane_map *map);

#endif
