// What the two files of the map along rows share.
#ifndef PS_COMPILER_SCHEDULE_TEMPLATES_MAP_ROWS_H
#define PS_COMPILER_SCHEDULE_TEMPLATES_MAP_ROWS_H

#include "compiler/schedule/row_loops.h"
#include "compiler/schedule/templates/templates.h"

// Rewrites the element for a whole work-group to run together.
typedef struct {
    ps_row_plan plan;
    int id_count;
    ir_inst **values; // This member's own, by the old id.
    ir_inst *owners; // If there are loops: the group's first so many members have an instance each.
    // Each loop and cell has the local memory from `first_byte` on to itself.
    int64_t first_byte, next_byte;
} ps_row_writer;

// map_rows.c
// Copies an instruction and all that it holds.
void ps_copy_whole(ps_writer *w, ir_inst **values, const ir_inst *old);
// With no branch round it, so that its report waits for the end and keeps no two loads apart.
void ps_copy_fault(ps_writer *w, ir_inst **values, const ir_inst *old, ir_inst *is_reached);
const ir_memory *ps_new_table(ps_writer *w, ps_row_writer *self, ps_scalar type, int length);
void ps_put(ps_writer *w, const ir_memory *table, ir_inst *index, ir_inst *value);
ir_inst *ps_take(ps_writer *w, const ir_memory *table, ir_inst *index, ps_scalar type);

// dealt_loops.c. Every member of the group must reach this, and those that are `active` run it.
void ps_deal_loop(ps_writer *w, ps_row_writer *rows, const ps_row_loop *plan, ir_inst *active);

#endif
