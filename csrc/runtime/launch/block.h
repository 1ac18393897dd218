// A launch on one block of larger arrays. The kernel sees their positions, extents and subscripts.
#ifndef PS_RUNTIME_LAUNCH_BLOCK_H
#define PS_RUNTIME_LAUNCH_BLOCK_H

#include "runtime/launch/launch.h"

// Where an argument lies in a whole array: on the leading axes of a `<>` argument, or on the own
// axes of a gather or a scatter.
typedef struct {
    bool is_set; // Otherwise the argument is the whole array.
    int64_t shape[PS_MAX_RANK], corner[PS_MAX_RANK];
    // Gathers and scatters: how far a subscript may be from the position on the same axis. It is
    // negative for any distance.
    int64_t depth[PS_MAX_RANK];
} ps_region;

typedef struct {
    ps_domain domain;   // The block's positions, within the whole call's shape.
    ps_region *regions; // One for each parameter.
} ps_block;

// Turns a launch on the block's own arrays into one in its place, which needs the same buffers. No
// output may be fresh. On success the caller frees *storage, once the launch has been queued.
// Blocks.
ps_status ps_block_locate(ps_launch *launch, const ps_block *block, void **storage, ps_error *err);

// checks.c: whether the kernel can subscript a field whose argument has this shape.
ps_status ps_check_subscripts(const struct ir_kernel *kernel, int index, const ps_plane *plane,
                              ps_error *err);

#endif
