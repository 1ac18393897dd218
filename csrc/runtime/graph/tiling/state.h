// What the files that tile a loop share. One thread flushes at a time, so there is one loop.
#ifndef PS_RUNTIME_GRAPH_TILING_STATE_H
#define PS_RUNTIME_GRAPH_TILING_STATE_H

#include "compiler/schedule/time_tiles.h"
#include "runtime/graph/state.h"
#include "runtime/graph/tiling/tiling.h"
#include "runtime/launch/stencils.h"

enum { PS_MAX_LOOP_VALUES = 4 * PS_MAX_NODES, PS_NO_LAYER = -1 };

// The calls that share one copy of a kernel's code. They differ only in their tiled streams, in
// their constants, and in where their other streams start.
typedef struct {
    int model; // The first such node. It is retired with its pass, but not freed.
    const ir_stencil *stencil;
    int words; // Of a call in the table.
    // Estimates, with times in nanoseconds.
    double time;      // Of a plain launch.
    double cell_time; // In a tile.
    double untiled_bytes;
} ps_loop_stage;

// A value that a node of the loop uses. Its `number` says which.
typedef struct {
    ps_value *value;
    const ps_plane *plane; // What its layers hold; NULL if it is never in one.
    int uses;              // By the arguments of the loop's nodes.
    bool is_written;

    // Of one that is in layers.
    int first_use, last_use; // Nodes.
    bool is_made;            // The first makes it from nothing.
    bool outlives_loop;      // It is written, and something needs it after the last.

    // In the current pass.
    int layer;
    int spoilt[2][IR_MAX_BOX_RANK]; // Cells at the start and the end of each axis of a tile.
    bool is_changed;
} ps_loop_value;

typedef struct {
    int begin, end; // Its nodes.
    ps_device *device;
    ps_tiling tiling;
    int32_t grid[IR_MAX_BOX_RANK]; // It holds every tiled stream.
    double grid_cells;
    ps_loop_stage stages[PS_MAX_STAGES];
    uint8_t stage_of[PS_MAX_NODES];
    ps_loop_value values[PS_MAX_LOOP_VALUES];
    int value_count;
} ps_time_loop;

extern ps_time_loop ps_loop;

static inline const ps_stage *ps_stage_of(int node) {
    return &ps_loop.tiling.stages[ps_loop.stage_of[node]];
}

static inline ps_loop_value *ps_loop_value_of(int node, int param) {
    return &ps_loop.values[ps_graph.nodes[node]->how.values[param]->number];
}

#define PS_FOR_EACH_TILED(param, node)                                                             \
    for (int(param) = 0; (param) < ps_graph.nodes[node]->signature->param_count; (param)++)        \
        if (ps_has_param(ps_stage_of(node)->tiled, param))

// stages.c: fills in the loop from its nodes and values. Returns why it cannot be tiled, or NULL.
const char *ps_describe_loop(void);

// passes.c
// The nodes that one launch takes.
typedef struct {
    int begin, end;
    int halo[2][IR_MAX_BOX_RANK]; // Before a tile's own part, and after it.
    double gain;                  // The time that plain launches would take, over its own.
} ps_tile_pass;

void ps_estimate_stages(void);
// The best that starts at this node. It is empty if not even that node fits.
ps_tile_pass ps_choose_pass(int begin);
int32_t ps_tile_pitch(const ps_tile_pass *pass, int axis);
int32_t ps_count_tiles(const ps_tile_pass *pass, int axis);

// kernels.c: the loop's kernel, which lasts until the next call. NULL if it cannot be made.
ps_kernel *ps_find_tile_kernel(void);
// It will not be tried again.
void ps_give_up_tile_kernel(void);

#endif
