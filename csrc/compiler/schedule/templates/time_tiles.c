// The template of time tiles: a work-group loads its layers, makes the calls, and stores them.
#include "compiler/schedule/templates/time_tiles.h"

#include "compiler/passes/pipeline.h"

static ir_inst *constant_of(ps_tile_writer *self, int param, size_t index) {
    const ir_memory *memory = self->draft.memories[param];
    return ps_write(&self->writer, (ir_inst){.op = IR_CONSTANT,
                                             .type = memory->type,
                                             .memory = memory,
                                             .detail.index = (int32_t)index,
                                             .low = ir_type_low(memory->type),
                                             .high = ir_type_high(memory->type)});
}

ir_inst *ps_tile_number(ps_tile_writer *self, size_t offset) {
    return constant_of(self, PS_PARAM_NUMBERS, offset / sizeof(int32_t));
}

static int shift_of(int power_of_two) {
    return __builtin_ctz((unsigned)power_of_two);
}

// For each index on the first axis.
static int cells_across(const ps_tiling *tiling) {
    return tiling->cells / tiling->extents[0];
}

// The cell at an index on the first axis of the tile, and a flat one over the others.
static ps_cell cell_at(ps_tile_writer *self, ir_inst *first, ir_inst *rest) {
    ps_writer *w = &self->writer;
    const ps_tiling *tiling = self->tiling;
    int across = cells_across(tiling), shift = shift_of(tiling->columns);
    ir_inst *last = tiling->rank == 1 ? first : rest;
    ps_cell cell = {.strip = AND(last, tiling->columns - 1),
                    .number = ADD(MUL(first, across / tiling->columns), SHR(last, shift)),
                    .shift = VALUE(0),
                    .at = {ADD(self->corner[0], first)}};
    if (tiling->rank == 1)
        cell.number = SHR(first, shift);
    for (int axis = tiling->rank - 1; axis > 0; axis--) {
        cell.at[axis] = ADD(self->corner[axis], AND(rest, tiling->extents[axis] - 1));
        rest = SHR(rest, shift_of(tiling->extents[axis]));
    }
    return cell;
}

ps_cell ps_first_cell(ps_tile_writer *self, ir_inst *chunk) {
    ps_writer *w = &self->writer;
    const ps_tiling *tiling = self->tiling;
    ir_inst *column = MUL(GROUP_MEMBER, tiling->columns);
    int across = cells_across(tiling), bands = PS_TILE_MEMBERS * tiling->columns / across;
    ir_inst *band = ADD(MUL(chunk, bands), SHR(column, shift_of(across)));
    ps_cell cell = cell_at(self, MUL(band, tiling->rows), AND(column, across - 1));
    cell.strip = VALUE(0);
    return cell;
}

ps_cell ps_cell_in_block(ps_tile_writer *self, const ps_cell *first, ir_inst *row,
                         ir_inst *column) {
    ps_writer *w = &self->writer;
    int last = self->tiling->rank - 1;
    ps_cell cell = *first;
    cell.strip = column;
    cell.shift = ADD(cell.shift, MUL(row, cells_across(self->tiling) / self->tiling->columns));
    cell.at[0] = ADD(cell.at[0], row);
    cell.at[last] = ADD(cell.at[last], column);
    return cell;
}

ps_cell ps_neighbour(ps_tile_writer *self, ps_cell cell, ir_inst *const *distances) {
    ps_writer *w = &self->writer;
    const ps_tiling *tiling = self->tiling;
    int last = tiling->rank - 1;
    ir_inst *rows = VALUE(0), *column = ADD(cell.strip, distances[last]);
    for (int axis = 0; axis < last; axis++)
        rows = ADD(MUL(rows, tiling->extents[axis]), distances[axis]);
    cell.strip = AND(column, tiling->columns - 1);
    cell.shift = ADD(cell.shift, ADD(MUL(rows, tiling->extents[last] / tiling->columns),
                                     SHR(column, shift_of(tiling->columns))));
    return cell;
}

ps_cell ps_wrapped_cell(ps_tile_writer *self, ps_cell cell) {
    ps_writer *w = &self->writer;
    for (int axis = 0; axis < self->tiling->rank; axis++) {
        if (!(self->tiling->wrapping_axes >> axis & 1))
            continue;
        ir_inst *at = cell.at[axis], *period = NUMBER(self, grid[axis]);
        cell.at[axis] =
            SELECT(LT(at, 0), ADD(at, period), SELECT(LT(at, period), at, SUB(at, period)));
    }
    return cell;
}

ir_inst *ps_cells_lie_in(ps_tile_writer *self, const ps_cell *first, const ps_cell *last,
                         size_t box) {
    ps_writer *w = &self->writer;
    ir_inst *all = TRUTH(true);
    for (int axis = 0; axis < self->tiling->rank; axis++) {
        ir_inst *begin = ps_tile_number(self, box + offsetof(ir_box, begin[axis]));
        all = AND(all, LE(begin, first->at[axis]));
        all = AND(all, LT(last->at[axis], ps_tile_number(self, box + offsetof(ir_box, end[axis]))));
    }
    return all;
}

ir_inst *ps_is_own_cell(ps_tile_writer *self, const ps_cell *cell) {
    ps_writer *w = &self->writer;
    ir_inst *all = TRUTH(true);
    for (int axis = 0; axis < self->tiling->rank; axis++) {
        ir_inst *past = SUB(cell->at[axis], ADD(self->corner[axis], NUMBER(self, halo[axis])));
        ir_inst *pitch = AS(PS_U32, NUMBER(self, pitch[axis]));
        all = AND(all, LT(AS(PS_U32, past), pitch));
    }
    return all;
}

ir_inst *ps_place_in_layer(ps_tile_writer *self, ir_inst *layer, ir_inst *component,
                           const ps_cell *cell) {
    ps_writer *w = &self->writer;
    const ps_tiling *tiling = self->tiling;
    ir_inst *start = MUL(layer, tiling->components * tiling->columns * ps_strip_cells(tiling));
    ir_inst *strip = ADD(MUL(component, tiling->columns), cell->strip);
    ir_inst *shift =
        ADD(MUL(strip, ps_strip_cells(tiling)), ADD(cell->shift, ps_count_padding(tiling)));
    return ADD(ADD(start, cell->number), shift);
}

ir_memory *ps_copy_memory(ps_tile_writer *self, ir_memory model) {
    ir_memory *memory = PS_NEW(self->draft.arena, ir_memory);
    *memory = model;
    memory->id = self->draft.kernel->memory_count++;
    return memory;
}

static void add_param(ps_tile_writer *self, const char *name, ps_role role, ps_field field) {
    int array_rank = field.is_subscripted ? field.rank : 0;
    field.path = "";
    ir_add_param(
        &self->draft,
        (ps_param){.name = name, .declaration = name, .role = role, .array_rank = array_rank});
    ir_add_field(&self->draft, field, name);
}

// Layers hold plain bits, so streams of any type of that size can pass through them.
static void declare_memory(ps_tile_writer *self) {
    static const ps_scalar by_bytes[] = {[1] = PS_U8, [2] = PS_U16, [4] = PS_U32, [8] = PS_U64};
    const ps_tiling *tiling = self->tiling;
    ps_scalar bits = by_bytes[tiling->scalar_bytes];
    add_param(self, "numbers", PS_ROLE_CONSTANT,
              (ps_field){.scalar = PS_I32,
                         .rank = 1,
                         .lengths = {sizeof(ps_tile_numbers) / sizeof(int32_t)}});
    add_param(self, "calls", PS_ROLE_CONSTANT,
              (ps_field){.scalar = PS_U64, .rank = 1, .lengths = {tiling->table_words}});
    ps_field stream = {.scalar = bits, .rank = tiling->rank + 1, .is_subscripted = true};
    for (int layer = 0; layer < tiling->layer_count; layer++) {
        add_param(self, "before", PS_ROLE_GATHER, stream);
        add_param(self, "after", PS_ROLE_SCATTER, stream);
    }
    int64_t table_bytes = tiling->table_words * sizeof(uint64_t);
    int scalars =
        tiling->layer_count * tiling->components * tiling->columns * ps_strip_cells(tiling) +
        2 * ps_count_padding(tiling);
    self->table =
        ps_copy_memory(self, (ir_memory){.space = IR_SHARED, .type = PS_U64, .name = "table"});
    self->layers = ps_copy_memory(
        self, (ir_memory){
                  .space = IR_SHARED, .type = bits, .name = "layers", .byte_offset = table_bytes});
    self->draft.kernel->shared_bytes = table_bytes + (int64_t)scalars * tiling->scalar_bytes;
}

static void locate_tile(ps_tile_writer *self) {
    ps_writer *w = &self->writer;
    ir_inst *rest = AS(PS_U32, ps_write(w, (ir_inst){.op = IR_GROUP_NUMBER, .type = PS_I32}));
    for (int axis = self->tiling->rank - 1; axis >= 0; axis--) {
        ir_inst *count = AS(PS_U32, NUMBER(self, tiles[axis]));
        ir_inst *start = MUL(INT(axis ? REM(rest, count) : rest), NUMBER(self, pitch[axis]));
        self->corner[axis] = ps_named(SUB(start, NUMBER(self, halo[axis])), "corner");
        rest = DIV(rest, count);
    }
}

// Arguments cannot be subscripted by a variable without a copy for each member.
static void copy_table(ps_tile_writer *self) {
    ps_writer *w = &self->writer;
    IF (EQ(GROUP_MEMBER, 0))
        for (int i = 0; i < self->tiling->table_words; i++)
            ir_store(&w->builder, self->table, VALUE(i),
                     constant_of(self, PS_PARAM_TABLE, (size_t)i));
}

static ir_element element_of(ps_tile_writer *self, int param, const ps_cell *cell, int component) {
    ps_writer *w = &self->writer;
    ir_element element = {.memory = self->draft.memories[param]};
    for (int axis = 0; axis < self->tiling->rank; axis++)
        element.subscripts[axis] = cell->at[axis];
    element.subscripts[self->tiling->rank] = VALUE(component);
    return element;
}

// A cell outside the stream gets some other element, which nothing that is stored depends on.
static void load_cell(ps_tile_writer *self, int layer, ps_cell cell) {
    ps_writer *w = &self->writer;
    cell = ps_wrapped_cell(self, cell);
    for (int axis = 0; axis < self->tiling->rank; axis++) {
        ir_inst *last = SUB(NUMBER(self, layers[layer].loaded_shape[axis]), 1);
        cell.at[axis] = INT(MIN(AS(PS_U32, cell.at[axis]), AS(PS_U32, last)));
    }
    for (int i = 0; i < self->tiling->components; i++) {
        ir_element from = element_of(self, PS_PARAM_LAYERS + 2 * layer, &cell, i);
        ir_inst *value = ir_load(&w->builder, from.memory, ir_offset(&w->builder, &from));
        ir_store(&w->builder, self->layers, ps_place_in_layer(self, VALUE(layer), VALUE(i), &cell),
                 value);
    }
}

static void store_cell(ps_tile_writer *self, int layer, ps_cell cell) {
    ps_writer *w = &self->writer;
    for (int i = 0; i < self->tiling->components; i++) {
        ir_element to = element_of(self, PS_PARAM_LAYERS + 2 * layer + 1, &cell, i);
        ir_inst *place = ps_place_in_layer(self, VALUE(layer), VALUE(i), &cell);
        ir_inst *value = ir_load(&w->builder, self->layers, place);
        ir_store(&w->builder, to.memory, ir_offset(&w->builder, &to), value);
    }
}

// To move a layer, the members take consecutive cells. This is one's cell from an index on the
// first axis, of which they cover ROWS_AT_ONCE.
#define ROWS_AT_ONCE (PS_TILE_MEMBERS / cells_across(self->tiling))
static ps_cell cell_to_move(ps_tile_writer *self, ir_inst *row) {
    ps_writer *w = &self->writer;
    int across = cells_across(self->tiling);
    return cell_at(self, ADD(SHR(GROUP_MEMBER, shift_of(across)), row),
                   AND(GROUP_MEMBER, across - 1));
}

// A member has a batch of loads in flight at once.
static void load_layer(ps_tile_writer *self, int layer) {
    enum { LONGEST_BATCH = 12 };
    ps_writer *w = &self->writer;
    size_t overwritten = offsetof(ps_tile_numbers, layers[layer].overwritten);
    int batch = LONGEST_BATCH;
    while (self->tiling->cells / PS_TILE_MEMBERS % batch)
        batch--;
    FOR (row, 0, self->tiling->extents[0], batch * ROWS_AT_ONCE) {
        DO_NOT_UNROLL();
        ps_cell first = cell_to_move(self, row);
        ps_cell last = cell_to_move(self, ADD(row, (batch - 1) * ROWS_AT_ONCE));
        IF (NOT(ps_cells_lie_in(self, &first, &last, overwritten)))
            for (int i = 0; i < batch; i++)
                load_cell(self, layer, cell_to_move(self, ADD(row, i * ROWS_AT_ONCE)));
    }
}

static void store_layer(ps_tile_writer *self, int layer) {
    ps_writer *w = &self->writer;
    ir_inst *halo = NUMBER(self, halo[0]);
    ps_cell first = cell_to_move(self, halo);
    ir_inst *is_wanted = ps_is_own_cell(self, &first);
    for (int axis = 1; axis < self->tiling->rank; axis++)
        is_wanted =
            AND(is_wanted, LT(first.at[axis], NUMBER(self, layers[layer].stored_shape[axis])));
    ir_inst *end = MIN(ADD(ADD(self->corner[0], halo), NUMBER(self, pitch[0])),
                       NUMBER(self, layers[layer].stored_shape[0]));
    IF (is_wanted)
        FOR (row, 0, SUB(end, first.at[0]), ROWS_AT_ONCE) {
            DO_NOT_UNROLL();
            store_cell(self, layer, cell_to_move(self, ADD(halo, row)));
        }
}

static void make_calls(ps_tile_writer *self) {
    ps_writer *w = &self->writer;
    const ps_tiling *tiling = self->tiling;
    VAR(next, 0);
    WHILE (LT(next, NUMBER(self, used_words))) {
        DO_NOT_UNROLL();
        LET(cursor, next);
        LET(header, ir_load(&w->builder, self->table, cursor));
        LET(stage, AND(INT(header), (1 << PS_HEADER_DIGIT_BITS) - 1));
        for (int i = 0; i < tiling->stage_count; i++)
            IF (tiling->stage_count == 1 ? TRUTH(true) : EQ(stage, i)) {
                ps_write_stage(self, i, cursor, header);
                SET(next, ADD(cursor, ps_count_call_words(&tiling->stages[i])));
            }
        BARRIER();
    }
}

static void write_element(ps_tile_writer *self) {
    ps_writer *w = &self->writer;
    locate_tile(self);
    for (int layer = 0; layer < self->tiling->layer_count; layer++)
        IF (NE(NUMBER(self, layers[layer].is_loaded), 0))
            load_layer(self, layer);
    copy_table(self);
    BARRIER();
    make_calls(self);
    for (int layer = 0; layer < self->tiling->layer_count; layer++)
        IF (NE(NUMBER(self, layers[layer].is_stored), 0))
            store_layer(self, layer);
}

// As in "step_e+step_h in time tiles".
static const char *join_names(ps_arena *arena, const ps_tiling *tiling) {
    ps_text text = {.arena = arena};
    for (int i = 0; i < tiling->stage_count; i++)
        ps_text_printf(&text, "%s%s", i ? "+" : "", tiling->stages[i].kernel->signature.name);
    ps_text_add(&text, " in time tiles");
    return ps_text_string(&text);
}

// The stages have been optimised and the rest is written as it should run, so it is a plain kernel.
const ir_kernel *ps_write_time_tiles(ps_context *context, const ps_tiling *tiling) {
    ir_kernel empty = {
        .signature = {.name = join_names(context->arena, tiling), .group_size = PS_TILE_MEMBERS},
        .fast_math = tiling->stages[0].kernel->fast_math,
        .fills_shared_memory = true};
    ps_tile_writer self = {.writer.builder = ir_start_function(context->arena, true),
                           .draft = ir_start_draft(context, &empty),
                           .tiling = tiling};
    declare_memory(&self);
    write_element(&self);
    ir_remove_dead_code(context->arena, self.writer.builder.function);
    self.draft.kernel->element = self.writer.builder.function;
    return ir_run_stage(&self.draft, IR_STAGE_FINISH);
}
