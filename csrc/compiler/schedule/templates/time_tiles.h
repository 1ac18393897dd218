// What the two halves of the template of time tiles share.
#ifndef PS_COMPILER_SCHEDULE_TEMPLATES_TIME_TILES_H
#define PS_COMPILER_SCHEDULE_TEMPLATES_TIME_TILES_H

#include <stddef.h>

#include "compiler/ir/accesses.h"
#include "compiler/schedule/templates/writer.h"
#include "compiler/schedule/time_tiles.h"

// It makes a kernel and not an entry point, so its writer has no scheduler.
typedef struct {
    ps_writer writer;
    ir_draft draft;
    const ps_tiling *tiling;
    const ir_memory *layers, *table;  // In local memory.
    ir_inst *corner[IR_MAX_BOX_RANK]; // The position of the tile's first cell.
} ps_tile_writer;

// One position of a tile.
typedef struct {
    // Its place in a layer is `number` plus `shift`, in a strip; see ps_strip_cells. The cells of a
    // block share the first, so that their places differ by constants.
    ir_inst *number, *shift, *strip;
    ir_inst *at[IR_MAX_BOX_RANK]; // It may lie outside the grid.
} ps_cell;

// time_tiles.c
#define NUMBER(self, member) ps_tile_number(self, offsetof(ps_tile_numbers, member))
ir_inst *ps_tile_number(ps_tile_writer *self, size_t offset);
// The first cell of this member's block.
ps_cell ps_first_cell(ps_tile_writer *self, ir_inst *chunk);
// Another of a block's cells, given the first.
ps_cell ps_cell_in_block(ps_tile_writer *self, const ps_cell *first, ir_inst *row, ir_inst *column);
// Only for its place in a layer: the cell at a distance on each axis.
ps_cell ps_neighbour(ps_tile_writer *self, ps_cell cell, ir_inst *const *distances);
// With its position taken round to the other side, on the axes that wrap.
ps_cell ps_wrapped_cell(ps_tile_writer *self, ps_cell cell);
// Whether all from `first` to `last` lie in the ir_box at an offset of the numbers.
ir_inst *ps_cells_lie_in(ps_tile_writer *self, const ps_cell *first, const ps_cell *last,
                         size_t box);
// Whether it lies inside the halo.
ir_inst *ps_is_own_cell(ps_tile_writer *self, const ps_cell *cell);
// Where a component of a cell is in `layers`.
ir_inst *ps_place_in_layer(ps_tile_writer *self, ir_inst *layer, ir_inst *component,
                           const ps_cell *cell);
ir_memory *ps_copy_memory(ps_tile_writer *self, ir_memory model);

// time_stages.c
// Adds the stage's parameters, and writes the call whose header is at `cursor` in the table.
void ps_write_stage(ps_tile_writer *tile, int index, ir_inst *cursor, ir_inst *header);

#endif
