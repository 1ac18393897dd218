// Copies and fills on a device: by the driver where it can, or by kernels of the runtime's own,
// which fusion merges like any others.
#ifndef PS_RUNTIME_GRAPH_COPY_H
#define PS_RUNTIME_GRAPH_COPY_H

#include "runtime/graph/value.h"
#include "runtime/shape/plane.h"

// Queues to[...] = from[...], for planes of one shape on one device that do not overlap. Scalars
// of different types convert as a kernel's cast does; those of one type keep their bits. Blocks.
ps_status ps_plane_copy(ps_value *to_value, const ps_plane *to, ps_value *from_value,
                        const ps_plane *from, ps_error *err);

// Queues to[...] = *scalar, which is of the plane's type. Blocks.
ps_status ps_plane_fill(ps_value *to_value, const ps_plane *to, const void *scalar, ps_error *err);

#endif
