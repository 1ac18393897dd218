// Inlines one kernel of a loop into its time tiles, with the streams that the loop writes in
// layers.
//
// A block of cells in the interior of the domain takes a version with no clamps or tests of
// borders, written out so that the cells share their loads. Any other goes a cell at a time.
#include "compiler/passes/loops/loops.h"
#include "compiler/passes/subscripts/stencil.h"
#include "compiler/schedule/templates/time_tiles.h"

enum { UNROLLING_BUDGET = 400 };

typedef struct {
    ir_inst *place, *value;
} layer_access;

typedef struct {
    ir_rewriter rewriter; // Its builder is borrowed from the writer while a body is copied.
    ps_tile_writer *tile;
    const ps_stage *stage;
    int first_site;
    const ir_memory **memories; // By the old id.
    // Of the call.
    ir_inst *layers[PS_MAX_STAGE_PARAMS];
    ir_inst **words[PS_MAX_STAGE_PARAMS];
    // Of the copy that is being made.
    ps_cell cell;
    ir_inst *is_own;
    bool may_wrap;
    PS_LIST(layer_access) loads, stores; // Of the block.
} inliner;

// The interior's version

typedef struct {
    ir_rewriter rewriter;
    const uint8_t *outcomes;
} decider;

static ir_inst *decide(ir_rewriter *rewriter, const ir_inst *old) {
    ir_outcome outcome = (ir_outcome)((decider *)rewriter)->outcomes[old->id];
    if (outcome == IR_UNDECIDED)
        return ir_copy(rewriter, old);
    if (outcome == IR_IS_FALSE || outcome == IR_IS_TRUE)
        return ir_integer(&rewriter->builder, PS_BOOL, outcome == IR_IS_TRUE);
    ir_inst *a = ir_mapped(rewriter, old->args[0]), *b = ir_mapped(rewriter, old->args[1]);
    if (outcome == IR_IS_DIFFERENCE)
        return ir_binary(&rewriter->builder, IR_SUB, a, b);
    return outcome == IR_IS_FIRST ? a : b;
}

static const ir_function *interior_version(ps_arena *arena, const ps_stage *stage) {
    decider self = {.outcomes = stage->outcomes};
    const ir_function *decided =
        ir_rewrite(&self.rewriter, arena, stage->kernel->element, false, decide);
    return ir_unroll_fully(arena, ir_simplify(arena, decided), UNROLLING_BUDGET);
}

// One copy of a body

static bool is_tiled(const inliner *self, const ir_memory *memory) {
    return memory && memory->space == IR_FIELD && ps_has_param(self->stage->tiled, memory->param);
}

static ir_inst *as_int(inliner *self, const ir_inst *old) {
    return ir_convert(&self->rewriter.builder, PS_I32, ir_mapped(&self->rewriter, old));
}

static ir_inst *as_bits(ir_builder *builder, ps_scalar type, ir_inst *value) {
    if (ps_is_float(type) || ps_is_float(value->type))
        return value->type == type ? value : ir_retype(builder, IR_BITCAST, type, value);
    return ir_convert(builder, type, value);
}

static int axis_of(const inliner *self, const ir_inst *position) {
    return position->detail.axis + (position->detail.axis < 0 ? self->tile->tiling->rank : 0);
}

static ir_inst *position(inliner *self, int axis) {
    return axis < 0 ? ir_integer(&self->rewriter.builder, PS_I32, 0) : self->cell.at[axis];
}

// A subscript less the position. Where it is a sum this is a constant, so cells share their loads.
static ir_inst *distance(inliner *self, const ir_inst *old, int axis) {
    ir_builder *builder = &self->rewriter.builder;
    if (old->op == IR_CONVERT && ps_is_integer(old->args[0]->type) &&
        ps_scalar_bytes(old->type) >= (int)sizeof(int32_t))
        return distance(self, old->args[0], axis);
    if (old->op == IR_ADD && ps_scalar_bytes(old->type) >= (int)sizeof(int32_t))
        return ir_binary(builder, IR_ADD, distance(self, old->args[0], axis),
                         as_int(self, old->args[1]));
    if (old->op == IR_POSITION && axis_of(self, old) == axis)
        return ir_integer(builder, PS_I32, 0);
    return ir_binary(builder, IR_SUB, as_int(self, old), self->cell.at[axis]);
}

static ir_inst *place_of(inliner *self, const ir_inst *offset) {
    const ps_tiling *tiling = self->tile->tiling;
    int own = ir_is_here(offset) ? 0 : tiling->rank;
    ir_inst *distances[IR_MAX_BOX_RANK];
    for (int axis = 0; axis < own; axis++)
        distances[axis] = distance(self, offset->args[axis], axis);
    ir_inst *component = offset->arg_count > own ? as_int(self, offset->args[own]) : NULL;
    ps_writer *w = &self->tile->writer;
    w->builder = self->rewriter.builder;
    for (int axis = 0; self->may_wrap && axis < own; axis++) {
        if (!(tiling->wrapping_axes >> axis & 1))
            continue;
        ir_inst *step = distances[axis], *period = NUMBER(self->tile, grid[axis]);
        distances[axis] = SELECT(GT(step, IR_FURTHEST_REACH), SUB(step, period),
                                 SELECT(LT(step, -IR_FURTHEST_REACH), ADD(step, period), step));
    }
    ps_cell cell = own ? ps_neighbour(self->tile, self->cell, distances) : self->cell;
    ir_inst *place = ps_place_in_layer(self->tile, self->layers[offset->memory->param],
                                       component ? component : VALUE(0), &cell);
    self->rewriter.builder = w->builder;
    return place;
}

// The driver would find the repeats too, but takes longer over a longer source.
static ir_inst *load_once(inliner *self, ir_inst *place) {
    ir_builder *builder = &self->rewriter.builder;
    for (int i = 0; i < self->loads.count; i++)
        if (self->loads.items[i].place == place && !self->loads.items[i].value->parent->is_closed)
            return self->loads.items[i].value;
    ir_inst *value = ir_load(builder, self->tile->layers, place);
    PS_APPEND(builder->arena, self->loads, (layer_access){place, value});
    return value;
}

// Stores wait until the end of the block, so that no load has to be repeated after one.
static ir_inst *access_layer(inliner *self, const ir_inst *old) {
    ir_builder *builder = &self->rewriter.builder;
    const ir_memory *layers = self->tile->layers;
    if (old->op == IR_OFFSET)
        return place_of(self, old);
    ir_inst *place = ir_mapped(&self->rewriter, old->args[0]);
    if (old->op == IR_LOAD)
        return ps_has_param(self->stage->fresh, old->memory->param)
                   ? ir_integer(builder, old->type, 0)
                   : as_bits(builder, old->type, load_once(self, place));
    ir_inst *value = as_bits(builder, layers->type, ir_mapped(&self->rewriter, old->args[1]));
    PS_APPEND(builder->arena, self->stores, (layer_access){place, value});
    return NULL;
}

// `subscripts` are those of the stream's own axes.
static ir_inst *offset_in_stream(inliner *self, const ir_memory *old, ir_inst *const *subscripts) {
    ir_builder *builder = &self->rewriter.builder;
    ir_element element = {.memory = self->memories[old->id]};
    int leading = element.memory->rank - old->rank;
    element.subscripts[0] = ir_convert(builder, PS_I64, self->words[old->param][0]);
    for (int axis = 1; axis < element.memory->rank; axis++)
        element.subscripts[axis] =
            axis < leading ? self->cell.at[axis - 1] : subscripts[axis - leading];
    return ir_offset(builder, &element);
}

static ir_inst *constant(inliner *self, const ir_inst *old) {
    ir_builder *builder = &self->rewriter.builder;
    const ir_memory *memory = old->memory;
    const ir_kernel *kernel = self->stage->kernel;
    if (!ps_has_param(self->stage->by_value, memory->param)) {
        ir_element part = ir_element_at(builder, memory, NULL, 0, old->detail.index);
        return ir_load(builder, self->memories[memory->id],
                       offset_in_stream(self, memory, part.subscripts));
    }
    int64_t word = old->detail.index;
    for (int i = kernel->signature.params[memory->param].first_field; i < memory->field; i++)
        word += ir_memory_span(kernel->field_memories[i], 0);
    ir_inst *bits = self->words[memory->param][word];
    return as_bits(builder, old->type,
                   old->type == PS_F32 ? ir_convert(builder, PS_U32, bits) : bits);
}

static ir_inst *copy_with_memory(inliner *self, const ir_inst *old) {
    const ir_memory *memory = old->memory;
    if (old->op == IR_ARRAY || !self->memories[memory->id])
        self->memories[memory->id] = ps_copy_memory(self->tile, *memory);
    ir_inst model = *old;
    model.memory = self->memories[memory->id];
    if (old->op == IR_EXTENT)
        model.detail.axis = (int16_t)(model.detail.axis + model.memory->rank - memory->rank);
    return ir_copy(&self->rewriter, &model);
}

static ir_inst *inline_one(ir_rewriter *rewriter, const ir_inst *old) {
    inliner *self = (inliner *)rewriter;
    ir_builder *builder = &rewriter->builder;
    if (old->op == IR_POSITION || old->op == IR_INPUT_POSITION)
        return ir_convert(builder, PS_I64, position(self, axis_of(self, old)));
    if (old->op == IR_CONSTANT)
        return constant(self, old);
    if (old->op == IR_FAULT) { // Only in its own cells is a tile sure to have the right values.
        ir_fault(builder, ir_both(builder, ir_mapped(rewriter, old->args[0]), self->is_own),
                 self->first_site + old->detail.index, ir_mapped(rewriter, old->args[1]),
                 ir_mapped(rewriter, old->args[2]));
        return NULL;
    }
    if (is_tiled(self, old->memory) && old->op != IR_EXTENT)
        return access_layer(self, old);
    if (old->op == IR_OFFSET)
        return offset_in_stream(self, old->memory, ir_mapped_element(rewriter, old).subscripts);
    return old->memory ? copy_with_memory(self, old) : ir_copy(rewriter, old);
}

static void inline_body(inliner *self, const ir_function *body, ps_cell cell, bool may_wrap) {
    self->is_own = ps_is_own_cell(self->tile, &cell);
    self->cell = may_wrap ? ps_wrapped_cell(self->tile, cell) : cell;
    self->may_wrap = may_wrap;
    self->rewriter.builder = self->tile->writer.builder;
    ir_rewrite_append(&self->rewriter, body, inline_one);
    self->tile->writer.builder = self->rewriter.builder;
}

static void write_stores(inliner *self) {
    for (int i = 0; i < self->stores.count; i++)
        ir_store(&self->tile->writer.builder, self->tile->layers, self->stores.items[i].place,
                 self->stores.items[i].value);
    self->loads.count = self->stores.count = 0;
}

// The call

static void add_stream(inliner *self, const ps_param *param) {
    ir_draft *draft = &self->tile->draft;
    const ir_kernel *kernel = self->stage->kernel;
    bool follows_domain = param->role == PS_ROLE_INPUT || param->role == PS_ROLE_OUTPUT;
    int leading = 1 + (follows_domain ? self->tile->tiling->rank : 0);
    ir_add_param(draft, (ps_param){.name = param->name,
                                   .declaration = param->declaration,
                                   .role = PS_ROLE_GATHER,
                                   .array_rank = leading + param->array_rank});
    for (int i = param->first_field; i < param->first_field + param->field_count; i++) {
        const ps_field *old = &kernel->signature.fields[i];
        ps_field field = {.path = old->path,
                          .scalar = old->scalar,
                          .rank = leading + old->rank,
                          .is_subscripted = true};
        int added = ir_add_field(draft, field, kernel->field_memories[i]->name);
        self->memories[kernel->field_memories[i]->id] = draft->memories[added];
    }
}

static void declare_stage(inliner *self) {
    ir_draft *draft = &self->tile->draft;
    const ir_kernel *kernel = self->stage->kernel;
    self->memories = PS_NEW_ARRAY(draft->arena, const ir_memory *, kernel->memory_count);
    for (int i = 0; i < kernel->signature.param_count; i++)
        if (!ps_has_param(self->stage->by_value, i))
            add_stream(self, &kernel->signature.params[i]);
    self->first_site = draft->kernel->site_count;
    for (int i = 0; i < kernel->site_count; i++) {
        ir_site site = kernel->sites[i];
        site.kernel = kernel->signature.name;
        ir_add_site(draft, site);
    }
    draft->kernel->private_bytes += kernel->private_bytes;
    draft->kernel->names_double |= kernel->signature.uses_double;
}

static void read_call(inliner *self, ir_inst *cursor, ir_inst *header) {
    ps_writer *w = &self->tile->writer;
    int digits = 1, words = 1;
    for (int i = 0; i < self->stage->kernel->signature.param_count; i++) {
        if (ps_has_param(self->stage->tiled, i)) {
            int shift = PS_HEADER_DIGIT_BITS * digits++;
            self->layers[i] = AND(INT(SHR(header, shift)), (1 << PS_HEADER_DIGIT_BITS) - 1);
        }
        int count = ps_count_param_words(self->stage, i);
        self->words[i] = PS_NEW_ARRAY(w->builder.arena, ir_inst *, count);
        for (int j = 0; j < count; j++, words++)
            self->words[i][j] = ir_load(&w->builder, self->tile->table, ADD(cursor, words));
    }
}

static void zero_fresh_outputs(inliner *self, const ps_cell *cell) {
    ps_tile_writer *tile = self->tile;
    ps_writer *w = &tile->writer;
    for (int i = 0; i < self->stage->kernel->signature.param_count; i++)
        for (int j = 0; ps_has_param(self->stage->fresh, i) && j < tile->tiling->components; j++)
            ir_store(&w->builder, tile->layers,
                     ps_place_in_layer(tile, self->layers[i], VALUE(j), cell),
                     AS(tile->layers->type, 0));
}

// The cells of a block are numbered row by row.
static ps_cell nth_cell(ps_tile_writer *tile, const ps_cell *first, ir_inst *number) {
    ps_writer *w = &tile->writer;
    int columns = tile->tiling->columns;
    return ps_cell_in_block(tile, first, SHR(number, __builtin_ctz((unsigned)columns)),
                            AND(number, columns - 1));
}

static void take_border(inliner *self, const ps_cell *first, size_t domain) {
    ps_tile_writer *tile = self->tile;
    ps_writer *w = &tile->writer;
    FOR (number, 0, tile->tiling->rows * tile->tiling->columns, 1) {
        DO_NOT_UNROLL();
        ps_cell cell = nth_cell(tile, first, number), wrapped = ps_wrapped_cell(tile, cell);
        zero_fresh_outputs(self, &cell);
        IF (ps_cells_lie_in(tile, &wrapped, &wrapped, domain)) {
            inline_body(self, self->stage->kernel->element, cell, true);
            write_stores(self);
        }
    }
}

void ps_write_stage(ps_tile_writer *tile, int index, ir_inst *cursor, ir_inst *header) {
    ps_writer *w = &tile->writer;
    const ps_tiling *tiling = tile->tiling;
    inliner self = {.tile = tile, .stage = &tiling->stages[index]};
    const ir_function *inside = interior_version(w->builder.arena, self.stage);
    size_t interior = offsetof(ps_tile_numbers, stages[index].interior);
    size_t domain = offsetof(ps_tile_numbers, stages[index].domain);
    int cells = tiling->rows * tiling->columns;
    declare_stage(&self);
    read_call(&self, cursor, header);
    FOR (chunk, 0, tiling->chunks, 1) {
        DO_NOT_UNROLL();
        ps_cell first = ps_first_cell(tile, chunk), last = nth_cell(tile, &first, VALUE(cells - 1));
        IF (self.stage->has_interior ? ps_cells_lie_in(tile, &first, &last, interior)
                                     : TRUTH(false)) {
            for (int i = 0; i < cells; i++)
                inline_body(&self, inside, nth_cell(tile, &first, VALUE(i)), false);
            write_stores(&self);
        }
        ELSE {
            // With its corners swapped, this asks whether any of the block is in the domain.
            bool takes_all = self.stage->fresh || tiling->wrapping_axes;
            IF (takes_all ? TRUTH(true) : ps_cells_lie_in(tile, &last, &first, domain))
                take_border(&self, &first, domain);
        }
    }
}
