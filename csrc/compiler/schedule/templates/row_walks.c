// How a CPU's map goes along a row: in tiles where nothing is cut short or clamped, and in steps
// or single positions at the borders.
#include "compiler/passes/loops/loops.h"
#include "compiler/schedule/templates/templates.h"

enum { THIN_BORDER = 4, SHORT_ROW = 512, UNROLLED_POSITIONS = 8, FEWEST_ALIGNED_TILES = 4 };

ir_inst *ps_has_whole_rows(ps_writer *w, const ps_coordinates *at) {
    int height = w->strategy->height, above = w->inner - 1;
    return height > 1 ? LE(ADD(at->on[above], height), COUNT(above)) : TRUTH(true);
}

// Runs `body` in each of a step's rows.
static void take_rows(ps_writer *w, const ps_body *body, ps_arguments arguments) {
    int height = w->strategy->height, above = w->inner - 1;
    const ps_coordinates *at = arguments.at;
    if (height == 1) {
        ps_inline(w, body, arguments);
        return;
    }
    LET(bottom, MIN(COUNT(above), ADD(at->on[above], height)));
    FOR (row, at->on[above], bottom, 1) {
        DO_NOT_UNROLL();
        ps_coordinates in_row = ps_moved_to(*at, above, row);
        arguments.at = &in_row;
        ps_inline(w, body, arguments);
    }
}

// How a work-item goes along a row.
typedef struct {
    ps_tile tile;
    const ps_coordinates *at;
    ir_inst *column, *end;
    bool may_repeat;   // Positions, so that the last vector is whole.
    bool reaches_back; // For a whole last vector, even into positions that are not its own.
    ir_inst *is_short; // So that borders cost more than vectors that are not aligned.
} row_walk;

// Positions from here to the next at which the first output's vectors are aligned. A store that
// straddles two cache lines takes several times as long.
static ir_inst *gap_to_alignment(ps_writer *w, const row_walk *row) {
    const ps_scheduler *scheduler = w->scheduler;
    const ps_kernel_signature *signature = &scheduler->kernel->signature;
    for (int i = 0; i < signature->field_count; i++) {
        const ps_field *field = &signature->fields[i];
        ps_track_key track = scheduler->key->fields[i].track;
        if (signature->params[field->param].role != PS_ROLE_OUTPUT || !field->is_written ||
            field->rank || !(track.unit >> w->inner & 1))
            continue;
        ir_inst start = ps_slot_model(scheduler, PS_SLOT_BYTE_OFFSET, i, 0);
        start.type = PS_I64;
        start.high = INT64_MAX;
        int bytes = ps_scalar_bytes(scheduler->kernel->field_memories[i]->type);
        ir_inst *offset = ADD(SHR(ps_write(w, start), __builtin_ctz((unsigned)bytes)), row->column);
        for (int axis = 0; axis < w->inner; axis++) {
            ir_inst stride =
                ps_slot_model(scheduler, PS_SLOT_LOOP_STRIDE, PS_TRACK_FIELDS + i, axis);
            offset = ADD(offset, MUL(row->at->on[axis], ps_write(w, stride)));
        }
        return INDEX(AND(SUB(0, offset), w->strategy->width - 1));
    }
    return INDEX(0);
}

static ps_arguments in_stretch(ps_writer *w, const row_walk *row, ir_inst *length) {
    ps_arguments arguments = {.at = row->at};
    arguments.stretch[IR_STRETCH_START] = INDEX(row->column);
    arguments.stretch[IR_STRETCH_REACH] =
        INDEX(SUB(length, row->tile.width - w->strategy->width + 1));
    return arguments;
}

static ir_inst *stretch_fits(ps_writer *w, const row_walk *row, ir_inst *length) {
    return VALUE(ps_inline(w, row->tile.test, in_stretch(w, row, length)).items[0]);
}

// A walk that may not repeat aligns a long row with one short step, of this many positions; or 0.
static ir_inst *aligning_step(ps_writer *w, const row_walk *row) {
    if (row->may_repeat || !row->tile.body)
        return INDEX(0);
    return SELECT(GT(SUB(row->end, row->column), SHORT_ROW), gap_to_alignment(w, row), 0);
}

static ir_inst *starts_stretch(ps_writer *w, const row_walk *row) {
    VAR(fits, TRUTH(false));
    ir_inst *has_room = LE(ADD(row->column, row->tile.width), row->end);
    IF (AND(AND(ps_has_whole_rows(w, row->at), has_room), EQ(aligning_step(w, row), 0)))
        SET(fits, stretch_fits(w, row, VALUE(row->tile.width)));
    return fits;
}

// Of the stretch that starts here. It most often stops just short of the end of the row.
static ir_inst *measure_stretch(ps_writer *w, const row_walk *row) {
    int width = row->tile.width;
    if (row->tile.always_fits) {
        ir_inst *all = SUB(row->end, row->column);
        return row->may_repeat ? all : AND(all, -width);
    }
    LET(rest, MIN(SUB(row->end, row->column), IR_LONGEST_STRETCH));
    VAR(length, rest);
    WHILE (NOT(stretch_fits(w, row, length))) {
        DO_NOT_UNROLL();
        LET(cut, SUB(rest, length));
        SET(length, MAX(SELECT(LT(cut, width), SUB(length, MAX(cut, 1)), SHR(length, 1)), width));
    }
    ir_inst *rounded = AND(length, -width);
    return row->may_repeat ? SELECT(OR(row->is_short, EQ(length, rest)), length, rounded) : rounded;
}

static void take_tiles(ps_writer *w, const row_walk *row, ir_inst *length, ir_inst *from,
                       ir_inst *until) {
    ps_arguments arguments = in_stretch(w, row, length);
    FOR (done, from, SUB(until, row->tile.width - 1), row->tile.width) {
        DO_NOT_UNROLL();
        ps_coordinates at = ps_moved_to(*row->at, w->inner, ADD(row->column, done));
        arguments.at = &at;
        arguments.stretch[IR_STRETCH_DONE] = done;
        ps_inline(w, row->tile.body, arguments);
    }
}

static void take_stretch(ps_writer *w, const row_walk *row) {
    int width = row->tile.width;
    LET(length, measure_stretch(w, row));
    if (row->may_repeat) {
        // The first tile and the last may overlap those between them, which are aligned.
        LET(gap, gap_to_alignment(w, row));
        VAR(from, INDEX(0));
        VAR(until,
            SELECT(AND(NE(gap, 0), GT(length, FEWEST_ALIGNED_TILES * width)), width, length));
        WHILE (TRUTH(true)) {
            DO_NOT_UNROLL();
            take_tiles(w, row, length, VALUE(from), VALUE(until));
            LET(was_first, LT(until, length));
            BREAK_IF(AND(NOT(was_first), EQ(AND(SUB(length, from), width - 1), 0)));
            SET(from, SELECT(was_first, gap, SUB(length, width)));
            SET(until, length);
        }
    } else {
        take_tiles(w, row, length, INDEX(0), length);
    }
    INCREASE(row->column, length);
}

// A step at a border costs as much as several tiles, and a single position less than one. But that
// would round slow functions differently.
static bool takes_borders_singly(const ps_writer *w, const row_walk *row) {
    ir_traits traits = ir_find_function_traits(w->scheduler->element);
    return row->may_repeat && row->tile.body && !row->tile.always_fits && !traits.has_loops &&
           !traits.has_slow_math;
}

// A step that leaves alone the positions before the start of its STRETCH.
static const ps_body *make_masked_step(const ps_writer *w) {
    const ps_scheduler *scheduler = w->scheduler;
    ps_arena *arena = scheduler->arena;
    ir_rewriter rewriter;
    ir_builder *builder = &rewriter.builder;
    ir_rewrite_start(&rewriter, arena, scheduler->element, true, ir_copy);
    ir_inst start = {
        .op = IR_STRETCH, .type = scheduler->index_type, .detail.kind = IR_STRETCH_START};
    ir_inst own = {.op = IR_COORD,
                   .type = scheduler->index_type,
                   .detail.axis = (int16_t)w->inner,
                   .high = ps_slot_model(scheduler, PS_SLOT_COUNT, 0, w->inner).high};
    ir_inst *first = ir_emit(builder, start);
    ir_inst *branch =
        ir_open(builder, IR_IF, ir_binary(builder, IR_LE, first, ir_emit(builder, own)));
    ir_rewrite_block(&rewriter, scheduler->element->body);
    ir_close(builder, branch);
    const ir_function *step = ir_simplify(arena, builder->function);
    return ps_finish_body(scheduler, ir_find_runs(arena, step, w->inner, w->strategy->width),
                          PS_AS_SIMD);
}

// Loads are far cheaper whole, so a step at the end of a row goes back to `last_start`. Lanes that
// may not run again are switched off.
static void take_step(ps_writer *w, const row_walk *row, ir_inst *last_start) {
    bool masks = row->reaches_back || (!row->may_repeat && row->tile.body && w->rank > 1);
    ps_arguments arguments = {.at = row->at};
    arguments.stretch[IR_STRETCH_START] = VALUE(row->column);
    LET(gap, aligning_step(w, row));
    LET(step, SELECT(EQ(gap, 0), w->strategy->width, gap));
    if (row->may_repeat || masks)
        SET(row->column, MIN(row->column, last_start));
    arguments.active = w->strategy->width > 1
                           ? ps_named(INT(MIN(SUB(row->end, row->column), step)), "active")
                           : VALUE(1);
    take_rows(w, masks ? make_masked_step(w) : ps_body_of(w->scheduler, PS_BODY_STEP), arguments);
    INCREASE(row->column, step);
}

// `singles` counts the positions that have been taken singly since the last stretch.
static void take_border(ps_writer *w, const row_walk *row, ir_inst *last_start, ir_inst *singles) {
    ir_inst *is_thin = TRUTH(false);
    if (takes_borders_singly(w, row)) {
        LET(rest, SUB(row->end, row->column));
        is_thin = AND(row->is_short, OR(LE(rest, THIN_BORDER),
                                        AND(GT(rest, row->tile.width), LT(singles, THIN_BORDER))));
    }
    IF (is_thin) {
        take_rows(w, ps_body_of(w->scheduler, PS_BODY_ELEMENT), (ps_arguments){.at = row->at});
        INCREASE(row->column, 1);
        INCREASE(singles, 1);
    }
    ELSE {
        take_step(w, row, last_start);
    }
}

// Only the last step can be cut short.
static void walk_without_borders(ps_writer *w, const row_walk *row) {
    take_stretch(w, row);
    IF (LT(row->column, row->end)) {
        LET(active, INT(SUB(row->end, row->column)));
        take_rows(w, ps_body_of(w->scheduler, PS_BODY_STEP),
                  (ps_arguments){.at = row->at, .active = active, .is_partial = true});
    }
}

static void walk_with_borders(ps_writer *w, const row_walk *row) {
    LET(last_start,
        MAX(row->reaches_back ? INDEX(0) : row->column, SUB(row->end, w->strategy->width)));
    VAR(singles, 0);
    WHILE (LT(row->column, row->end)) {
        IF (row->tile.body ? starts_stretch(w, row) : TRUTH(false)) {
            take_stretch(w, row);
            SET(singles, 0);
        }
        ELSE {
            take_border(w, row, last_start, singles);
        }
    }
    if (row->tile.body && w->rank > 1)
        ir_share_invariants(w->builder.arena, w->builder.function, w->builder.block->last);
}

// A short body in scalars would spend much of its time on the loop.
static void take_unrolled(ps_writer *w, const row_walk *row) {
    WHILE (LE(ADD(row->column, UNROLLED_POSITIONS), row->end)) {
        for (int i = 0; i < UNROLLED_POSITIONS; i++) {
            ps_coordinates at = ps_moved_to(*row->at, w->inner, ADD(row->column, i));
            ps_run_element(w, &at);
        }
        INCREASE(row->column, UNROLLED_POSITIONS);
    }
}

// Such a loop takes ten times as long for a vector that is cut short, and other cores wait for it.
static bool loops_down_columns(const ps_writer *w) {
    ps_traits found = ps_examine(w->scheduler, w->scheduler->element);
    return w->strategy->is_simd && found.loops_over_columns && !found.walks_rows;
}

void ps_walk_row(ps_writer *w, const ps_coordinates *at, ir_inst *end) {
    int width = w->strategy->width;
    ps_coordinates in_row = *at;
    for (int axis = 0; axis < w->inner; axis++)
        in_row.on[axis] = VALUE(at->on[axis]);
    row_walk row = {.tile = ps_make_cpu_tile(w->scheduler),
                    .at = &in_row,
                    .column = at->on[w->inner],
                    .end = end,
                    .may_repeat = w->rank > 1 && width > 1 && ps_is_idempotent(w->scheduler),
                    .reaches_back = w->rank == 1 && loops_down_columns(w),
                    .is_short = AND(LT(COUNT(w->inner), SHORT_ROW), EQ(PARAM(BYPASSES_CACHE), 0))};
    if (width == 1 && w->strategy->has_short_body && w->strategy->has_bins)
        take_unrolled(w, &row);
    bool is_one_step = row.tile.width == width && w->strategy->height == 1;
    if (row.tile.always_fits && is_one_step && !row.may_repeat)
        walk_without_borders(w, &row);
    else
        walk_with_borders(w, &row);
}
