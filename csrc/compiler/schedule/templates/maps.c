// The templates of maps.
#include "compiler/schedule/templates/templates.h"

static void zero_shared_memory(ps_writer *w) {
    const ir_memory *words = ps_new_memory(
        w->scheduler, (ir_memory){.space = IR_SHARED, .type = PS_U64, .name = "words"});
    FOR (word, GROUP_MEMBER, (w->scheduler->kernel->shared_bytes + 7) / 8, GROUP_SIZE) {
        DO_NOT_UNROLL();
        ir_store(&w->builder, words, word, AS(PS_U64, 0));
    }
    BARRIER();
}

// One work-item for each of the TASKS positions.
void ps_write_plain_map(ps_writer *w) {
    const ir_kernel *kernel = w->scheduler->kernel;
    bool has_groups = kernel->signature.group_size > 0;
    if (has_groups && kernel->shared_bytes && !kernel->fills_shared_memory)
        zero_shared_memory(w);
    ps_clear_bins(w);
    ir_inst *item = ps_work_item(w);
    IF (OR(TRUTH(has_groups), LT(item, PARAM(TASKS)))) {
        ps_coordinates at;
        ps_locate_step(w, &at, 0, w->rank, item);
        ps_run_element(w, &at);
    }
    ps_flush_bins(w);
}

static ir_inst *tile_fits(ps_writer *w, const ps_tile *tile, const ps_coordinates *at) {
    return VALUE(ps_inline(w, tile->test, (ps_arguments){.at = at}).items[0]);
}

static ir_inst *end_of_walk(ps_writer *w, const ps_coordinates *at, ir_inst *steps) {
    LET(end, MIN(COUNT(w->inner), ADD(at->on[w->inner], MUL(steps, w->strategy->width))));
    return end;
}

// Each work-item walks BATCH of the TASKS steps. launch/bands.c relies on their being in C order.
void ps_write_cpu_map(ps_writer *w) {
    ir_inst *first = ADD(PARAM(FIRST_TASK), MUL(ps_work_item(w), PARAM(BATCH)));
    ps_coordinates at;
    ps_locate_step(w, &at, 0, w->rank, first);
    ps_make_movable(w, &at, 0);
    ps_clear_bins(w);
    if (w->rank == 1) {
        ps_walk_row(w, &at, end_of_walk(w, &at, PARAM(BATCH)));
    } else {
        VAR(steps, MIN(PARAM(BATCH), SUB(PARAM(TASKS), first)));
        WHILE (GT(steps, 0)) {
            ir_inst *end = end_of_walk(w, &at, steps);
            SET(steps, SUB(steps, DIV_UP(SUB(end, at.on[w->inner]), w->strategy->width)));
            ps_walk_row(w, &at, end);
            ps_step_on(w, &at, 0);
        }
    }
    ps_flush_bins(w);
}

// A work-group is GROUP_WIDTH tiles wide, GROUPS_ACROSS groups span a row, and there are TILE_ROWS
// rows of tiles. Returns whether this work-item has one.
static ir_inst *locate_tile(ps_writer *w, ir_inst *group, ps_coordinates *at) {
    ir_inst *shift = INT(PARAM(WIDTH_SHIFT)), *exists = TRUTH(true);
    ir_inst *strip = group, *across = GROUP_MEMBER;
    if (w->rank > 1) {
        LET(band, DIV_SMALL(group, PARAM(GROUPS_ACROSS)));
        LET(row, ADD(MUL(band, SHR(GROUP_SIZE, shift)), SHR(GROUP_MEMBER, shift)));
        strip = ps_named(SUB(group, MUL(band, PARAM(GROUPS_ACROSS))), "strip");
        across = ps_named(AND(GROUP_MEMBER, SUB(SHL(1, shift), 1)), "across");
        exists = LT(row, PARAM(TILE_ROWS));
        ps_locate_step(w, at, 0, w->inner, row);
    }
    int width = w->strategy->width;
    LET(left, ADD(MUL(SHL(strip, shift), width), MUL(across, w->strategy->is_pitched ? 1 : width)));
    at->on[w->inner] = left;
    return exists;
}

static ir_inst *pitch_of_tile(ps_writer *w) {
    return w->strategy->is_pitched ? PARAM(GROUP_WIDTH) : VALUE(1);
}

static void take_cut_tile(ps_writer *w, const ps_coordinates *corner) {
    int width = w->strategy->width, above = w->inner - 1;
    bool has_rows = w->strategy->height > 1;
    FOR (n, 0, width * w->strategy->height, 1) {
        DO_NOT_UNROLL();
        ir_inst *across = !has_rows ? n : width > 1 ? REM(n, width) : VALUE(0);
        LET(column, ADD(corner->on[w->inner], MUL(across, pitch_of_tile(w))));
        ps_coordinates at = ps_moved_to(*corner, w->inner, column);
        ir_inst *is_inside = LT(column, COUNT(w->inner));
        if (has_rows) {
            at.on[above] = ps_named(ADD(corner->on[above], DIV(n, width)), "row");
            is_inside = AND(LT(at.on[above], COUNT(above)), is_inside);
        }
        IF (is_inside)
            ps_run_element(w, &at);
    }
}

static void take_tile(ps_writer *w, const ps_coordinates *at) {
    ps_tile tile = ps_make_gpu_tile(w->scheduler);
    int reach = tile.repeats_columns ? 0 : tile.width - 1;
    ir_inst *is_inside = LT(ADD(at->on[w->inner], MUL(pitch_of_tile(w), reach)), COUNT(w->inner));
    if (!tile.body) {
        IF (is_inside)
            ps_run_element(w, at);
        return;
    }
    if (!tile.repeats_rows)
        is_inside = AND(is_inside, ps_has_whole_rows(w, at));
    IF (AND(is_inside, tile_fits(w, &tile, at))) {
        ps_inline(w, tile.body, (ps_arguments){.at = at});
    }
    ELSE {
        take_cut_tile(w, at);
    }
}

static void take_tile_of_group(ps_writer *w, ir_inst *group) {
    ps_coordinates at;
    IF (locate_tile(w, group, &at))
        take_tile(w, &at);
}

// Each work-item takes a tile.
void ps_write_gpu_map(ps_writer *w) {
    ps_take_groups(w, take_tile_of_group);
}
