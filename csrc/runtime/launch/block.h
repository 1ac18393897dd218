// A launch on one block of larger arrays. The kernel sees their positions, extents and subscripts.
#ifndef PS_RUNTIME_LAUNCH_BLOCK_H
#define PS_RUNTIME_LAUNCH_BLOCK_H

#include "runtime/launch/launch.h"

enum { PS_ANY_DEPTH = -1 };

// Where an argument lies in a whole array: on the leading axes of a `<>` argument, or on the own
// axes of a gather or a scatter.
typedef struct {
    bool is_set;
    int64_t shape[PS_MAX_RANK], corner[PS_MAX_RANK];
    // Gathers and scatters: how far a subscript may be from the position on the same axis.
    int64_t depth[PS_MAX_RANK];
} ps_region;

// Without a region, a `<>` argument lies at the block's corner on each axis where it does not
// broadcast, and any other is whole.
typedef struct {
    int64_t shape[PS_MAX_RANK], corner[PS_MAX_RANK]; // Of the enclosing shape.
    ps_region *regions;                              // One for each parameter.
} ps_block;

// Indices from `first` to just before `end`.
typedef struct {
    int64_t first, end;
} ps_interval;

// What `count` > 0 positions from `start` take of a `<>` argument's axis of `extent`, where the
// enclosing shape has `enclosing`. It holds for broadcast and resized axes too.
ps_interval ps_indices_taken(int64_t start, int64_t step, int64_t count, int64_t extent,
                             int64_t enclosing);

// Turns a launch that takes the block for the whole into one in its place, which needs the same
// buffers. On success the caller frees *storage, once the launch has been queued. Blocks.
ps_status ps_block_locate(ps_launch *launch, const ps_block *block, void **storage, ps_error *err);

// launch_checks.c: whether the kernel can subscript a field whose argument has this shape.
ps_status ps_check_subscripts(const struct ir_kernel *kernel, int index, const ps_plane *plane,
                              ps_error *err);

#endif
