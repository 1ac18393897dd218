// What each launch of a map reaches. A kernel remembers the answers for its latest few.
#ifndef PS_RUNTIME_LAUNCH_STENCILS_H
#define PS_RUNTIME_LAUNCH_STENCILS_H

#include "compiler/passes/subscripts/stencil.h"
#include "runtime/launch/launch.h"

// NULL unless it is an optimised map without groups, over a box of one to three axes; or if memory
// runs out. It lasts until PS_KEPT_STENCILS others have been asked of that kernel.
const ir_stencil *ps_find_stencil(const ps_launch *launch);
// The same, but an answer that is not remembered uses up one of *analyses, or is NULL if none is
// left.
const ir_stencil *ps_find_stencil_within(const ps_launch *launch, int *analyses);
void ps_free_stencils(ps_kernel *kernel);
// The `read` of an ir_interval_finder whose `state` is a ps_launch.
bool ps_read_source(void *state, const ir_inst *source, int64_t *value);

// For tests: loops are tiled in time even where that does not pay.
extern bool ps_tiles_every_loop;

#endif
