// Runs loops of stencils in time tiles, on devices with work-groups. compiler/schedule/time_tiles.h
// explains those. A CPU has no need of them: see launch/bands.h.
//
// How far a stencil reaches may depend on its constants, which the planner never sees. So a flush
// looks for a loop itself, and has the planner deal with the nodes before and after it.
#ifndef PS_RUNTIME_GRAPH_TILING_TILING_H
#define PS_RUNTIME_GRAPH_TILING_TILING_H

#include "base/error.h"

// The first node of the first loop that tiles would speed up, or -1.
int ps_find_time_loop(void);
// Runs the loop that was just found at node 0, and retires its nodes. A launch that fails has
// changed nothing, so the rest can still run as they would have. Blocks.
ps_status ps_run_time_loop(ps_error *err);

#endif
