// One work-item folds a segment of SPAN steps. It adds up short runs in turn, and pairs their sums.
#include "compiler/schedule/templates/folds/fold_rows.h"

// A core draws more from memory by reading several places at once.
enum { PLACES = 4, FEWEST_SPREAD_STEPS = 1024 };

typedef struct {
    ps_coordinates at;
    int lanes;       // Of a run's sum, or 0.
    ir_inst *spread; // From one place to the next, or 0 where the steps take only the first.
} walk;

// With no identity to pad it, a row's last, partial step goes lane by lane.
static void fold_active_lanes(ps_writer *w, ps_tuple total, ps_tuple step, ir_inst *active) {
    ps_array each = ps_private_array(w, "each", 1, w->strategy->width);
    ps_store(w, each, VALUE(0), step);
    ps_set_all(w, total, ps_load(w, ps_by_lane(each), VALUE(0)));
    FOR (lane, 1, active, 1)
        ps_set_all(w, total, ps_combine(w, total, ps_load(w, ps_by_lane(each), lane)));
}

static void fold_run_in_order(ps_writer *w, const ps_coordinates *at, ps_tuple sum,
                              ir_inst *length) {
    int width = w->strategy->width;
    ir_inst *column = at->on[w->inner];
    VAR(done, 0);
    WHILE (LT(done, length)) {
        LET(whole, INT(MIN(SUB(length, done), DIV(SUB(COUNT(w->inner), column), width))));
        ir_inst *active = ps_count_active(w, at);
        ps_tuple steps = ps_copy_of(w, "steps", ps_run_step(w, at, active));
        ps_tuple next = ps_accumulator(w, "next", 1, 0);
        IF (NE(whole, 0)) {
            FOR (step, 1, whole, 1) {
                INCREASE(column, width);
                ps_set_all(w, steps, ps_merge_lanes(w, steps, ps_run_step(w, at, NULL)));
            }
            ps_set_all(w, next, ps_fold_lanes(w, steps));
        }
        ELSE {
            fold_active_lanes(w, next, steps, active);
        }
        ps_accumulate(w, sum, NE(done, 0), next);
        INCREASE(done, MAX(whole, 1));
        ps_step_on(w, at, w->kept_rank);
    }
}

static ps_tuple take_whole_step(ps_writer *w, const walk *walk) {
    if (ir_equals(walk->spread, 0))
        return ps_run_step(w, &walk->at, NULL);
    ps_tuple next = ps_copy_of(w, "next", ps_run_step(w, &walk->at, NULL)), others[PLACES - 1];
    IF (NE(walk->spread, 0)) {
        for (int i = 1; i < PLACES; i++) {
            ir_inst *column = ADD(walk->at.on[w->inner], MUL(walk->spread, i));
            ps_coordinates place = ps_moved_to(walk->at, w->inner, column);
            others[i - 1] = ps_run_step(w, &place, NULL);
        }
        ps_tuple near = ps_combine(w, next, others[0]);
        ps_set_all(w, next, ps_combine(w, near, ps_combine(w, others[1], others[2])));
    }
    return next;
}

// Most runs lie within one row and fill their lanes, so their steps need no tests. All that are
// spread do.
static ir_inst *is_whole_run(ps_writer *w, const ps_coordinates *at, ir_inst *length) {
    int last = w->rank - 1;
    ir_inst *end = ADD(at->on[last], PS_SERIAL_RUN * ps_step_size(w, last));
    return AND(TRUTH(w->strategy->has_short_body),
               AND(EQ(length, PS_SERIAL_RUN), LE(end, COUNT(last))));
}

bool ps_has_roomy_rows(const ps_writer *w) {
    return w->strategy->is_simd && w->kept_rank && !(w->scheduler->key->flags & PS_KEY_NARROW_ROWS);
}

// Where it can, a row's last step goes back so as to be whole, and leaves out what it repeats.
static ps_tuple take_any_step(ps_writer *w, const ps_coordinates *at) {
    if (!ps_has_roomy_rows(w) || !ps_may_repeat(w))
        return ps_run_step(w, at, ps_count_active(w, at));
    const ir_accumulator *accumulators = w->scheduler->kernel->accumulators;
    LET(column, MIN(at->on[w->inner], SUB(COUNT(w->inner), w->strategy->width)));
    LET(repeated, INT(SUB(at->on[w->inner], column)));
    ps_coordinates whole = ps_moved_to(*at, w->inner, column);
    ps_tuple next = ps_copy_of(w, "next", ps_run_step(w, &whole, NULL));
    IF (NE(repeated, 0))
        for (int i = 0; i < next.count; i++)
            SET(next.items[i],
                SELECT(LT(ps_lane_numbers(w), repeated),
                       ir_constant(&w->builder, accumulators[i].type, accumulators[i].identity),
                       next.items[i]));
    return next;
}

static void fold_run(ps_writer *w, const walk *walk, ps_tuple sum, ir_inst *length) {
    const ps_coordinates *at = &walk->at;
    int last = w->rank - 1;
    IF (is_whole_run(w, at, length)) {
        ps_set_all(w, sum, take_whole_step(w, walk));
        FOR (step, 1, PS_SERIAL_RUN, 1) {
            INCREASE(at->on[last], ps_step_size(w, last));
            ps_set_all(w, sum, ps_combine(w, sum, take_whole_step(w, walk)));
        }
        ps_step_on(w, at, w->kept_rank);
    }
    ELSE {
        FOR (step, 0, length, 1) {
            ps_tuple next = take_any_step(w, at);
            ps_accumulate(w, sum, NE(step, 0), next);
            ps_step_on(w, at, w->kept_rank);
        }
    }
}

// Joins `sum` to one waiting sum for each of the lowest digits that is set.
static void carry(ps_writer *w, ps_array waiting, ir_inst *depth, ir_inst *digits, ps_tuple sum) {
    WHILE (GT(depth, 0)) {
        BREAK_IF(EQ(AND(digits, 1), 0));
        SET(depth, SUB(depth, 1));
        ps_set_all(w, sum, ps_combine(w, ps_load(w, waiting, depth), sum));
        SET(digits, SHR(digits, 1));
    }
}

// The sums of runs are paired like the digits of a binary counter, which keeps both the order and
// the accuracy of a pairwise sum.
static ps_tuple fold_steps(ps_writer *w, const walk *walk, ir_inst *steps) {
    ps_array waiting = ps_private_array(w, "waiting", PS_SERIAL_DEPTH, walk->lanes);
    ps_tuple sum = ps_accumulator(w, "sum", 1, walk->lanes);
    VAR(depth, 0);
    VAR(run, 0);
    VAR(left, steps);
    WHILE (GT(left, 0)) {
        LET(length, MIN(left, PS_SERIAL_RUN));
        if (w->strategy->is_simd && ps_keeps_order(w))
            fold_run_in_order(w, &walk->at, sum, length);
        else
            fold_run(w, walk, sum, length);
        SET(left, SUB(left, length));
        VAR(digits, SELECT(NE(left, 0), run, -1));
        carry(w, waiting, depth, digits, sum);
        BREAK_IF(EQ(left, 0));
        ps_store(w, waiting, depth, sum);
        INCREASE(depth, 1);
        INCREASE(run, 1);
    }
    return sum;
}

// The first round takes four places at once. The last step may be partial, so it is left to the
// second. So are a few more, which staggers the places within their pages.
static ps_tuple fold_spread_steps(ps_writer *w, walk *walk, ir_inst *steps) {
    ps_tuple total = ps_accumulator(w, "total", 1, walk->lanes);
    ir_inst *staggered = ADD(MUL(DIV(SUB(DIV(steps, PLACES), 49), 64), 64), 48);
    // A row in one piece is not spread, since a joined fold must be able to group it alike.
    ir_inst *is_whole_row = AND(TRUTH(w->kept_rank > 0), EQ(PARAM(SEGMENTS), 1));
    VAR(quarter, SELECT(OR(LT(steps, FEWEST_SPREAD_STEPS), is_whole_row), 0, staggered));
    VAR(rest, steps);
    WHILE (GT(rest, 0)) {
        DO_NOT_UNROLL();
        walk->spread = ps_named(MUL(quarter, walk->lanes), "spread");
        LET(count, SELECT(NE(quarter, 0), quarter, rest));
        ps_tuple sum = fold_steps(w, walk, count);
        ps_accumulate(w, total, NE(rest, steps), sum);
        INCREASE(walk->at.on[w->inner], MUL(walk->spread, PLACES - 1));
        SET(rest, SUB(SUB(rest, count), MUL(quarter, PLACES - 1)));
        SET(quarter, 0);
    }
    return total;
}

ps_tuple ps_fold_serially(ps_writer *w, const ps_coordinates *at, ir_inst *steps) {
    bool has_vector_sums = w->strategy->is_simd && !ps_keeps_order(w);
    // Lanes that fold together are out of order already, so they are free to spread.
    bool spreads = has_vector_sums && w->strategy->has_short_body && w->kept_rank == w->inner &&
                   !w->scheduler->kernel->joined_fold_count;
    walk walk = {.at = *at, .lanes = has_vector_sums ? w->strategy->width : 0, .spread = VALUE(0)};
    ps_tuple total = spreads ? fold_spread_steps(w, &walk, steps) : fold_steps(w, &walk, steps);
    return walk.lanes ? ps_fold_lanes(w, total) : total;
}

void ps_write_serial_fold(ps_writer *w) {
    FOR_EACH_TASK (task) {
        ps_segment segment = ps_find_segment(w, task);
        ps_coordinates at = ps_segment_start(w, segment);
        ps_deliver(w, &at, segment.number, ps_fold_serially(w, &at, INT(segment.length)));
    }
}
