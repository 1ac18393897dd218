// Folds down the rows of a table on a CPU, with neighbouring results in the lanes. A core takes a
// segment of SPAN rows, one row after another, so that it reads memory in order.
#include "compiler/schedule/templates/folds/fold_rows.h"

enum {
    ROWS_AT_ONCE = 4,
    WIDE_BLOCK = 1024, // Hopping among shorter rows defeats a core's reading ahead.
    RUN_ROWS = 32
};

ps_block ps_locate_block(ps_writer *w, ps_segment segment, int sets) {
    int lanes = w->strategy->width;
    ir_inst *widest = MUL(PARAM(BLOCK_VECTORS), lanes);
    LET(outer, DIV(segment.fold, PARAM(BLOCKS_ACROSS)));
    LET(left, MUL(SUB(segment.fold, MUL(outer, PARAM(BLOCKS_ACROSS))), widest));
    LET(width, INT(MIN(widest, SUB(COUNT(w->inner), left))));
    LET(vectors, DIV_UP(width, lanes));
    ps_block found = {.left = left,
                      .width = width,
                      .vectors = vectors,
                      .first_result = ADD(MUL(outer, COUNT(w->inner)), left),
                      .sums = ps_private_array(w, "sums", sets * w->strategy->block, lanes)};
    ps_locate_step(w, &found.at, 0, w->inner, outer);
    ps_locate_step(w, &found.at, w->kept_rank, w->rank, segment.first);
    ps_make_movable(w, &found.at, w->kept_rank);
    return found;
}

// A block's last vector is a whole one too if it may go back over the one before it.
static ir_inst *start_of_vector(ps_writer *w, const ps_block *block, ir_inst *vector) {
    int lanes = w->strategy->width;
    ir_inst *column = MUL(vector, lanes);
    return ps_may_repeat(w) ? MIN(column, SUB(block->width, lanes)) : column;
}

// NULL for all.
static ir_inst *active_lanes(ps_writer *w, const ps_block *block, ir_inst *start) {
    LET(active, MIN(SUB(block->width, start), w->strategy->width));
    return ps_may_repeat(w) ? NULL : active;
}

// Whether each result's terms are neighbours in memory. They are then few, or lanes would take
// them.
static bool has_terms_together(const ps_writer *w) {
    const ps_scheduler *scheduler = w->scheduler;
    bool is_found = false;
    for (int i = 0; i < scheduler->kernel->signature.field_count; i++)
        is_found |= scheduler->key->fields[i].track.unit >> (w->rank - 1) & 1;
    return is_found && w->strategy->has_short_body && !scheduler->kernel->private_bytes &&
           ps_may_repeat(w);
}

// The rows' loads stand side by side in it, so each lane makes them as one.
static const ps_body *make_tile(ps_writer *w, int rows) {
    ps_scheduler *scheduler = w->scheduler;
    ir_inst pitch = {.op = IR_CONST, .type = scheduler->index_type, .detail.integer = 1};
    const ir_function *tile =
        ir_tile(scheduler->arena, scheduler->element, (ir_tile_side){w->rank - 1, rows, &pitch},
                (ir_tile_side){w->inner, 1, NULL});
    tile = ir_find_runs(scheduler->arena, tile, w->inner, w->strategy->width);
    return ps_finish_body(scheduler, ps_assume_all_active(scheduler, tile), PS_AS_SIMD);
}

// Goes on from the sum at `index`, unless nothing is `done` yet.
static ps_tuple fold_vectors(ps_writer *w, const ps_block *block, ps_coordinates at, int rows,
                             ir_inst *active, ir_inst *done, ir_inst *index) {
    int last = w->rank - 1;
    ir_inst *top = at.on[last];
    ps_tuple tile = {0};
    if (rows > 1 && has_terms_together(w))
        tile = ps_inline(w, make_tile(w, rows), (ps_arguments){.at = &at});
    ps_tuple sum =
        ps_copy_of(w, "sum", tile.count ? ps_instance_of(w, tile, 0) : ps_run_step(w, &at, active));
    IF (NE(done, 0))
        ps_set_all(w, sum, ps_combine(w, ps_load(w, block->sums, index), sum));
    for (int i = 1; i < rows; i++) {
        at.on[last] = ADD(top, i);
        ps_tuple next = tile.count ? ps_instance_of(w, tile, i) : ps_run_step(w, &at, active);
        ps_set_all(w, sum, ps_combine(w, sum, next));
    }
    return sum;
}

// Folds the next `rows` rows, which only the last axis tells apart, into the sums from `base` on.
static void fold_rows(ps_writer *w, const ps_block *block, int rows, ir_inst *done, ir_inst *base) {
    FOR (vector, 0, block->vectors, 1) {
        ir_inst *start = start_of_vector(w, block, vector), *active = active_lanes(w, block, start);
        LET(column, ADD(block->left, start));
        ps_coordinates at = ps_moved_to(block->at, w->inner, column);
        ir_inst *index = ADD(base, vector);
        ps_store(w, block->sums, index, fold_vectors(w, block, at, rows, active, done, index));
    }
    INCREASE(done, rows);
}

// Takes `most` of the `rows` rows at once if that many are left and it pays, and else fewer.
static void fold_next_rows(ps_writer *w, const ps_block *block, int most, ir_inst *rows,
                           ir_inst *done, ir_inst *base) {
    ir_inst *row = block->at.on[w->rank - 1];
    bool are_together = has_terms_together(w);
    ir_inst *has_room = AND(LE(ADD(done, most), rows), LE(ADD(row, most), COUNT(w->rank - 1)));
    ir_inst *pays = AND(TRUTH(w->strategy->has_short_body),
                        OR(TRUTH(are_together), LE(WIDE_BLOCK, block->width)));
    IF (OR(TRUTH(most == 1), AND(pays, has_room))) {
        fold_rows(w, block, most, done, base);
        INCREASE(row, most - 1);
    }
    ELSE {
        fold_next_rows(w, block, are_together ? most / 2 : 1, rows, done, base);
    }
}

static void fold_run(ps_writer *w, const ps_block *block, ir_inst *rows, ir_inst *base) {
    VAR(done, 0);
    WHILE (LT(done, rows)) {
        fold_next_rows(w, block, ROWS_AT_ONCE, rows, done, base);
        ps_step_on(w, &block->at, w->kept_rank);
    }
}

static void deliver_block(ps_writer *w, const ps_block *block, ir_inst *segment) {
    int lanes = w->strategy->width;
    FOR (vector, 0, block->vectors, 1) {
        LET(start, start_of_vector(w, block, vector));
        ir_inst *active = active_lanes(w, block, start);
        IF (EQ(PARAM(SEGMENTS), 1)) {
            ps_coordinates at = ps_moved_to(block->at, w->inner, ADD(block->left, start));
            ps_finish_fold(w, &at, active, ps_load(w, block->sums, vector));
        }
        ELSE {
            // The vector before has delivered the lanes that this one repeats.
            FOR (lane, SUB(MUL(vector, lanes), start), active ? active : VALUE(lanes), 1) {
                LET(result, ADD(ADD(block->first_result, start), lane));
                ps_store(w, ps_partials(w, 1), ADD(MUL(result, PARAM(SEGMENTS)), segment),
                         ps_load(w, ps_by_lane(block->sums), ADD(MUL(vector, lanes), lane)));
            }
        }
    }
}

// Adds up runs, and then their sums, which is as accurate as a tree for so few. The block holds the
// totals, and then the sums of the run at hand.
void ps_write_block_fold(ps_writer *w) {
    FOR_EACH_TASK (task) {
        ps_segment segment = ps_find_segment(w, task);
        ps_block block = ps_locate_block(w, segment, 2);
        ir_inst *rows = INT(segment.length);
        FOR (top, 0, rows, RUN_ROWS) {
            LET(base, SELECT(NE(top, 0), w->strategy->block, 0));
            fold_run(w, &block, ps_named(MIN(SUB(rows, top), RUN_ROWS), "run"), base);
            IF (NE(top, 0))
                FOR (vector, 0, block.vectors, 1) {
                    ps_tuple total = ps_load(w, block.sums, vector);
                    ps_tuple sum = ps_load(w, block.sums, ADD(vector, w->strategy->block));
                    ps_store(w, block.sums, vector, ps_combine(w, total, sum));
                }
        }
        deliver_block(w, &block, segment.number);
    }
}

// The results come round again every `width` vectors.
static void fold_rounds(ps_writer *w, const ps_coordinates *top, ps_array sums, ir_inst *width,
                        ir_inst *length) {
    int lanes = w->strategy->width;
    FOR (lap, 0, length, MUL(width, lanes))
        FOR (vector, 0, MIN(width, DIV_UP(SUB(length, lap), lanes)), 1) {
            LET(column, ADD(lap, MUL(vector, lanes)));
            LET(left, SUB(length, column));
            ps_coordinates at = ps_moved_to(*top, w->inner, column);
            ps_tuple sum = ps_accumulator(w, "sum", 1, lanes);
            IF (LIKELY(LE(lanes, left))) {
                ps_set_all(w, sum, ps_run_step(w, &at, NULL));
            }
            ELSE {
                ps_set_all(w, sum, ps_run_step(w, &at, left));
            }
            IF (NE(lap, 0))
                ps_set_all(w, sum, ps_combine(w, ps_load(w, sums, vector), sum));
            ps_store(w, sums, vector, sum);
        }
}

// Leaves in the first of `rows` rows the fold of them all.
static void halve_rows(ps_writer *w, ps_array each, ir_inst *width, ir_inst *rows) {
    VAR(held, rows);
    WHILE (GT(held, 1)) {
        LET(pairs, DIV(held, 2));
        SET(held, SUB(held, pairs));
        FOR (n, 0, MUL(pairs, width), 1) {
            ps_tuple upper = ps_load(w, each, n);
            ps_store(w, each, n, ps_combine(w, upper, ps_load(w, each, ADD(n, MUL(held, width)))));
        }
    }
}

// For rows that are narrower than a vector, but follow each other with no gap. It reads them as one
// long row, which takes them out of order.
void ps_write_narrow_fold(ps_writer *w) {
    FOR_EACH_TASK (task) {
        ps_segment segment = ps_find_segment(w, task);
        ir_inst *rows = INT(segment.length);
        ir_inst *width = INT(COUNT(w->inner));
        ps_coordinates at;
        ps_locate_step(w, &at, 0, w->inner, segment.fold);
        at.on[w->rank - 1] = segment.first;
        ps_array sums = ps_private_array(w, "sums", PS_ROOMY_AXIS - 1, w->strategy->width);
        fold_rounds(w, &at, sums, width, ps_named(MUL(rows, width), "length"));
        halve_rows(w, ps_by_lane(sums), width, MIN(rows, w->strategy->width));
        FOR (column, 0, width, 1) {
            at.on[w->inner] = column;
            ps_deliver(w, &at, segment.number, ps_load(w, ps_by_lane(sums), column));
        }
    }
}
