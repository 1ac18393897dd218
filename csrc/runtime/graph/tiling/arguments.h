// The arguments of one pass of time tiles.
#ifndef PS_RUNTIME_GRAPH_TILING_ARGUMENTS_H
#define PS_RUNTIME_GRAPH_TILING_ARGUMENTS_H

#include "runtime/graph/tiling/state.h"

// The streams that a layer starts as and ends as. Either may be NULL.
typedef struct {
    ps_loop_value *loaded, *stored;
    ps_buffer *target; // Where the second goes. The caller sets it.
} ps_layer_ends;

// Gives out the layers, and writes down the calls.
void ps_prepare_pass(const ps_tile_pass *pass, ps_layer_ends *layers);
// Then sets the domain and the arguments, which last until the next call. The launch has its
// kernel. False if a stream that it reads has no buffer, or if the host's memory runs out.
bool ps_fill_tile_launch(const ps_tile_pass *pass, const ps_layer_ends *layers, ps_launch *launch);

#endif
