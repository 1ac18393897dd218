// A kernel that runs a stretch of a loop of stencils in one pass over memory.
//
// Each work-group loads a tile of every stream that the loop writes into a layer of local memory,
// and makes the calls there. Every call spoils a margin as wide as its reach, so tiles overlap by a
// halo, and only the rest is stored. That goes to other buffers, since neighbours read the halo.
//
// The kernel has the code of each stage, which is a kernel of the loop, only once. The calls come
// from a table. So it suits any order of calls, any rotation of buffers, and any number of steps.
#ifndef PS_COMPILER_SCHEDULE_TIME_TILES_H
#define PS_COMPILER_SCHEDULE_TIME_TILES_H

#include "compiler/passes/subscripts/intervals.h"

enum {
    PS_MAX_STAGES = 6,
    PS_MAX_LAYERS = 8,
    PS_MAX_STAGE_PARAMS = 32,
    PS_TILE_MEMBERS = 256,
    PS_MAX_TABLE_WORDS = 128,
    PS_HEADER_DIGIT_BITS = 4
};

typedef struct {
    const ir_kernel *kernel;
    const uint8_t *outcomes; // In the interior of its domain. See ir_stencil.
    bool has_interior;       // Unlike a kernel that sets a border.
    // Bit sets of its parameters.
    uint32_t tiled;    // These are in layers.
    uint32_t fresh;    // Outputs that start as zero.
    uint32_t by_value; // Constants that are no streams.
} ps_stage;

// All that the kernel depends on.
typedef struct {
    int rank, stage_count, layer_count;
    int scalar_bytes, components; // Of each element of a layer.
    int reach[IR_MAX_BOX_RANK];   // The furthest of any stage, either way.
    unsigned wrapping_axes;

    // Set by ps_shape_time_tiles. A member takes `chunks` blocks of cells, each `rows` long on the
    // first axis and `columns` on the last. A line has one row.
    int extents[IR_MAX_BOX_RANK], cells, rows, columns, chunks;
    int table_words;

    ps_stage stages[PS_MAX_STAGES];
} ps_tiling;

// The kernel's parameters. After the first two, each layer has a gather that it is loaded from and
// a scatter that it is stored to. Then each stage has a gather for each of its streams. The first
// axis of that goes from call to call, and the domain's axes follow if it is a `<>` input. For one
// that is tiled, only the extents count.
enum { PS_PARAM_NUMBERS, PS_PARAM_TABLE, PS_PARAM_LAYERS };

// The first parameter.
typedef struct {
    int32_t used_words;             // Of the table.
    int32_t halo[IR_MAX_BOX_RANK];  // Before a tile's own part.
    int32_t pitch[IR_MAX_BOX_RANK]; // The extent of that part.
    int32_t tiles[IR_MAX_BOX_RANK], grid[IR_MAX_BOX_RANK];
    struct {
        int32_t is_loaded, is_stored, loaded_shape[IR_MAX_BOX_RANK], stored_shape[IR_MAX_BOX_RANK];
        ir_box overwritten; // Before anything reads it, so it need not be loaded.
    } layers[PS_MAX_LAYERS];
    struct {
        ir_box domain, interior;
    } stages[PS_MAX_STAGES];
} ps_tile_numbers;

static inline bool ps_has_param(uint32_t set, int param) {
    return set >> param & 1;
}

// In the table, a call is a header and then the words of each parameter. The header's digits are
// the stage, and the layer of each tiled parameter. A constant has a word for each scalar, and any
// other stream that is not tiled has one for the subscript on its first axis.
int ps_count_param_words(const ps_stage *stage, int param);
int ps_count_call_words(const ps_stage *stage);

// Fits the largest tile that pays into that much local memory. False if none is of any use.
bool ps_shape_time_tiles(ps_tiling *tiling, double grid_cells, int64_t local_bytes);
// A component of a layer is stored in a strip for each column of a block, so that neighbouring
// members use neighbouring banks. This many cells lie from one strip to the next.
int ps_strip_cells(const ps_tiling *tiling);
// Cells before the first strip and after the last, into which the edges of a tile reach.
int ps_count_padding(const ps_tiling *tiling);

// Whether a stage's code is safe to run on the spoilt values of a margin, and can be moved there.
bool ps_can_be_stage(const ir_kernel *kernel);

// A map with groups of PS_TILE_MEMBERS, one for each tile. It points into the stages' kernels.
const ir_kernel *ps_write_time_tiles(ps_context *context, const ps_tiling *tiling);

#endif
