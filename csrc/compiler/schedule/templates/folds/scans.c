// A scan totals each segment of SPAN steps, scans the totals, and then goes through each segment
// again from what came before it. The totals are scanned in runs of PS_SCAN_RADIX, whose own totals
// make the next level; the levels follow each other among the partial results.
#include "compiler/schedule/templates/templates.h"

// What segments 0 to `last` of one of the LINES fold to.
static ps_tuple fold_totals(ps_writer *w, ir_inst *line, ir_inst *last) {
    ps_array totals = ps_partials(w, 1);
    VAR(length, PARAM(SEGMENTS));
    VAR(level, INDEX(0));
    VAR(place, DIV(last, PS_SCAN_RADIX));
    ps_tuple total = ps_copy_of(w, "total", ps_load(w, totals, ADD(MUL(line, length), last)));
    WHILE (GT(place, 0)) {
        INCREASE(level, MUL(PARAM(LINES), length));
        SET(length, DIV_UP(length, PS_SCAN_RADIX));
        IF (NE(REM(place, PS_SCAN_RADIX), 0)) {
            ir_inst *before = ADD(ADD(level, MUL(line, length)), SUB(place, 1));
            ps_set_all(w, total, ps_combine(w, ps_load(w, totals, before), total));
        }
        SET(place, DIV(place, PS_SCAN_RADIX));
    }
    return total;
}

static ps_tuple fold_earlier(ps_writer *w, ir_inst *line, ir_inst *segment) {
    ps_tuple earlier = ps_copy_of(w, "earlier", ps_seed(w));
    IF (NE(segment, 0))
        ps_accumulate(w, earlier, NE(PARAM(HAS_INITIAL), 0), fold_totals(w, line, SUB(segment, 1)));
    return earlier;
}

// Only a segment after the first, or `initial=`, has anything before it.
static ir_inst *has_earlier(ps_writer *w, ps_segment segment, bool finishes) {
    return AND(TRUTH(finishes), OR(NE(segment.number, 0), NE(PARAM(HAS_INITIAL), 0)));
}

static void scan_row_of_block(ps_writer *w, const ps_block *block, ir_inst *continues,
                              bool finishes) {
    FOR (vector, 0, block->vectors, 1) {
        ir_inst *start = MUL(vector, w->strategy->width);
        LET(active, MIN(SUB(block->width, start), w->strategy->width));
        ps_coordinates at = ps_moved_to(block->at, w->inner, ADD(block->left, start));
        ps_tuple sum = ps_copy_of(w, "sum", ps_run_step(w, &at, active));
        IF (continues)
            ps_set_all(w, sum, ps_combine(w, ps_load(w, block->sums, vector), sum));
        ps_store(w, block->sums, vector, sum);
        if (finishes)
            ps_finish(w, &at, active, &sum);
    }
}

// Each lane has a line of its own.
static void scan_across(ps_writer *w, ps_segment segment, bool finishes) {
    ps_block block = ps_locate_block(w, segment, 1);
    LET(continues, has_earlier(w, segment, finishes));
    IF (continues)
        FOR (lane, 0, MUL(block.vectors, w->strategy->width), 1) {
            ir_inst *line = ADD(block.first_result, MIN(lane, SUB(block.width, 1)));
            ps_store(w, ps_by_lane(block.sums), lane, fold_earlier(w, line, segment.number));
        }
    FOR (step, 0, segment.length, 1) {
        scan_row_of_block(w, &block, OR(NE(step, 0), continues), finishes);
        ps_step_on(w, &block.at, w->kept_rank);
    }
    if (!finishes)
        FOR (lane, 0, block.width, 1)
            ps_store_partial(w, ADD(block.first_result, lane), segment.number,
                             ps_load(w, ps_by_lane(block.sums), lane));
}

// Gives each lane the fold of those up to it.
static ps_tuple scan_lanes(ps_writer *w, ps_tuple own) {
    for (int half = 1; half < w->strategy->width; half *= 2) {
        ps_tuple later = ps_combine(w, ps_move_lanes(w, IR_MIDDLES, half, own), own);
        ir_inst *is_later = NE(AND(ps_lane_numbers(w), half), 0);
        for (int i = 0; i < later.count; i++)
            later.items[i] = SELECT(is_later, later.items[i], own.items[i]);
        own = later;
    }
    return own;
}

// Every lane takes what the last active one has.
static void spread_last(ps_writer *w, ps_tuple sum, ir_inst *active) {
    int lanes = w->strategy->width;
    IF (LT(active, lanes)) {
        ps_array each = ps_private_array(w, "each", 1, lanes);
        ps_store(w, each, VALUE(0), sum);
        ps_set_all(w, sum,
                   ps_move_lanes(w, IR_BROADCAST, 0, ps_load(w, ps_by_lane(each), SUB(active, 1))));
    }
    ELSE {
        ps_set_all(w, sum, ps_move_lanes(w, IR_MIDDLES, lanes, sum));
    }
}

static void scan_along(ps_writer *w, ps_segment segment, const ps_coordinates *at, bool finishes) {
    bool is_simd = w->strategy->is_simd;
    ps_tuple sum = finishes ? fold_earlier(w, segment.fold, segment.number) : ps_seed(w);
    sum = ps_copy_of(w, "sum", is_simd ? ps_move_lanes(w, IR_BROADCAST, 0, sum) : sum);
    LET(continues, has_earlier(w, segment, finishes));
    FOR (step, 0, segment.length, 1) {
        ir_inst *active = ps_count_active(w, at);
        ps_tuple next = scan_lanes(w, ps_run_step(w, at, active));
        ps_accumulate(w, sum, OR(NE(step, 0), continues), next);
        if (finishes)
            ps_finish(w, at, active, &sum);
        if (is_simd)
            spread_last(w, sum, active);
        ps_step_on(w, at, w->kept_rank);
    }
    if (!finishes)
        ps_store_partial(w, segment.fold, segment.number,
                         is_simd ? ps_move_lanes(w, IR_LANE, 0, sum) : sum);
}

// Each instance says where the next starts, so nothing is counted again.
static void push_along(ps_writer *w, ps_segment segment, const ps_coordinates *at) {
    ps_tuple range[2] = {fold_earlier(w, segment.fold, segment.number)};
    range[1] = fold_totals(w, segment.fold, segment.number);
    ir_inst *column = at->on[w->inner];
    VAR(steps, segment.length);
    WHILE (GT(steps, 0)) {
        LET(end, MIN(COUNT(w->inner), ADD(column, MUL(steps, w->strategy->width))));
        SET(steps, SUB(steps, DIV_UP(SUB(end, column), w->strategy->width)));
        WHILE (LT(column, end)) {
            ps_set_all(w, range[0], ps_finish(w, at, NULL, range));
            INCREASE(column, 1);
        }
        ps_step_on(w, at, w->kept_rank);
    }
}

static void scan_segments(ps_writer *w, bool finishes) {
    FOR_EACH_TASK (task) {
        ps_segment segment = ps_find_segment(w, task);
        if (w->strategy->block) {
            scan_across(w, segment, finishes);
            continue;
        }
        ps_coordinates at = ps_segment_start(w, segment);
        if (finishes && w->scheduler->kernel->finishes_by_pushing)
            push_along(w, segment, &at);
        else
            scan_along(w, segment, &at, finishes);
    }
}

void ps_write_scan_totals(ps_writer *w) {
    scan_segments(w, false);
}

void ps_write_scan_partials(ps_writer *w) {
    ps_array partials = ps_partials(w, 1);
    FOR_EACH_TASK (task) {
        ps_segment segment = ps_find_segment(w, task);
        ir_inst *mine = ps_first_partial(w, segment);
        ps_tuple sum = ps_copy_of(w, "sum", ps_load(w, partials, mine));
        FOR (n, ADD(mine, 1), ADD(mine, segment.length), 1) {
            ps_set_all(w, sum, ps_combine(w, sum, ps_load(w, partials, n)));
            ps_store(w, partials, n, sum);
        }
        IF (GT(PARAM(SEGMENTS), 1))
            ps_store_partial(w, segment.fold, segment.number, sum);
    }
}

void ps_write_scan_elements(ps_writer *w) {
    scan_segments(w, true);
}

// The template of a scan by tiles is text, in emit/opencl. It calls the functions below.
static ps_tuple operand(ps_writer *w, int number) {
    const ir_kernel *kernel = w->scheduler->kernel;
    ps_tuple tuple = ps_new_tuple(w, kernel->accumulator_count);
    for (int i = 0; i < tuple.count; i++)
        tuple.items[i] = ir_operand(&w->builder, kernel->accumulators[i].type, number, i);
    return tuple;
}

void ps_write_function(ps_writer *w) {
    ps_coordinates at;
    for (int axis = 0; axis < w->rank; axis++)
        at.on[axis] = ps_write(w, (ir_inst){.op = IR_COORD,
                                            .type = w->scheduler->index_type,
                                            .detail.axis = (int16_t)axis});
    ps_tuple operands[] = {operand(w, 0), operand(w, 1)};
    ps_tuple results = ps_inline(w, ps_body_of(w->scheduler, w->routine.body),
                                 (ps_arguments){.at = &at, .operands = operands});
    for (int i = 0; i < results.count; i++)
        ir_result(&w->builder, i, VALUE(results.items[i]));
}
