// Folds down columns on a GPU. There are FOLDS of them, each one step wide. A team takes one
// segment of TEAM_WIDTH neighbouring columns, and each of its MEMBERS takes SPAN steps. A
// work-group has TEAMS teams, and STRIPS groups span a segment. Partial results lie segment by
// segment, so that the next pass, which uses the same entry point, coalesces too.
#include "compiler/schedule/templates/templates.h"

enum { FAN = 16, PARTIALS_IN_FLIGHT = 4 };

// One work-item's part.
typedef struct {
    ir_inst *column, *segment, *member, *is_needed;
    ir_inst *left;                // Steps from the start of the segment to the end of the column.
    ir_inst *first, *gap, *count; // Its own steps.
    ps_coordinates at;
} share;

static share find_column(ps_writer *w) {
    ir_inst *width = INT(PARAM(TEAM_WIDTH)), *members = INT(PARAM(MEMBERS));
    VAR(row, 0);
    VAR(team, 0);
    VAR(segment, INDEX(0));
    // Short columns take less time than these divisions would.
    IF (OR(GT(members, 1), GT(PARAM(SEGMENTS), 1))) {
        SET(row, DIV(GROUP_MEMBER, width));
        SET(team, DIV(row, members));
        SET(segment, DIV_SMALL(GROUP_NUMBER, PARAM(STRIPS)));
    }
    LET(member, SUB(row, MUL(team, members)));
    LET(strip, SUB(GROUP_NUMBER, MUL(segment, PARAM(STRIPS))));
    LET(across, SUB(GROUP_MEMBER, MUL(row, width)));
    LET(column, ADD(MUL(ADD(MUL(strip, PARAM(TEAMS)), team), width), across));
    LET(needed, AND(LT(team, PARAM(TEAMS)), LT(column, PARAM(FOLDS))));
    share found = {.column = column, .segment = segment, .member = member, .is_needed = needed};
    ps_locate_step(w, &found.at, 0, w->kept_rank, column);
    return found;
}

// Where order is free, members take turns, so that a narrow table's rows coalesce too.
static void find_steps(ps_writer *w, share *share) {
    ir_inst *members = PARAM(MEMBERS), *span = PARAM(SPAN);
    LET(start, MUL(MUL(share->segment, members), span));
    LET(left, SUB(PARAM(LENGTH), start));
    LET(length, INT(MIN(left, MUL(members, span))));
    ir_inst *before = ps_keeps_order(w) ? MUL(share->member, span) : share->member;
    ir_inst *rest = INT(SUB(length, before));
    LET(first, ADD(start, before));
    LET(count, ps_keeps_order(w) ? INT(MIN(rest, span))
                                 : SELECT(GT(members, 1), DIV_UP(rest, INT(members)), rest));
    share->left = left;
    share->first = first;
    share->gap = ps_keeps_order(w) ? VALUE(1) : members;
    share->count = count;
}

typedef ps_tuple step_taker(ps_writer *w, const share *share, ir_inst *step);

static ps_tuple take_elements(ps_writer *w, const share *share, ir_inst *step) {
    ps_coordinates at = share->at;
    ps_locate_step(w, &at, w->kept_rank, w->rank, step);
    return ps_run_step(w, &at, NULL);
}

static ps_tuple take_partials(ps_writer *w, const share *share, ir_inst *step) {
    return ps_load(w, ps_partials(w, w->strategy->width),
                   ADD(ADD(PARAM(READ_FROM), MUL(step, PARAM(FOLDS))), share->column));
}

// Adds up runs, and then their sums, which is as accurate as a tree for so few. A whole run of a
// short body is written out, so that its loads are in flight together.
static void fold_steps(ps_writer *w, const share *share, ps_tuple total, int run,
                       step_taker *take) {
    FOR (done, 0, share->count, run) {
        DO_NOT_UNROLL();
        LET(step, ADD(share->first, MUL(done, share->gap)));
        ps_tuple sum = ps_accumulator(w, "sum", w->strategy->width, 0);
        IF (AND(TRUTH(w->strategy->has_short_body), LE(ADD(done, run), share->count))) {
            ps_tuple so_far = take(w, share, step);
            for (int i = 1; i < run; i++) {
                step = ADD(step, share->gap);
                so_far = ps_combine(w, so_far, take(w, share, step));
            }
            ps_set_all(w, sum, so_far);
        }
        ELSE {
            step = ADD(share->first, MUL(done, share->gap));
            FOR (n, 0, MIN(run, SUB(share->count, done)), 1) {
                DO_NOT_UNROLL();
                ps_tuple next = take(w, share, ADD(step, MUL(n, share->gap)));
                ps_accumulate(w, sum, NE(n, 0), next);
            }
        }
        ps_accumulate(w, total, NE(done, 0), sum);
    }
}

// Folds in what up to FAN - 1 later members hold, `gap` members apart.
static void gather(ps_writer *w, ps_array exchange, ps_tuple total, int gap, ir_inst *holders) {
    FOR (other, gap, MIN(holders, gap * FAN), gap) {
        DO_NOT_UNROLL();
        ir_inst *item = ADD(GROUP_MEMBER, MUL(other, PARAM(TEAM_WIDTH)));
        ps_set_all(w, total, ps_combine(w, total, ps_load(w, exchange, item)));
    }
}

static void deliver(ps_writer *w, const share *share, ps_tuple total) {
    int width = w->strategy->width;
    IF (GT(PARAM(SEGMENTS), 1)) {
        ir_inst *start = ADD(PARAM(WRITE_FROM), MUL(share->segment, PARAM(FOLDS)));
        ps_store(w, ps_partials(w, width), ADD(start, share->column), total);
    }
    ELSE {
        for (int i = 0; i < width; i++) {
            ps_coordinates at = ps_moved_to(share->at, w->inner, ADD(share->at.on[w->inner], i));
            ps_finish_fold(w, &at, NULL, ps_instance_of(w, total, i));
        }
    }
}

// Members of the team that have any steps.
static ir_inst *count_holders(ps_writer *w, const share *share) {
    ir_inst *members = PARAM(MEMBERS), *most = MIN(members, share->left);
    if (ps_keeps_order(w))
        most = SELECT(GT(most, 1), MIN(members, DIV_UP(share->left, PARAM(SPAN))), most);
    LET(holders, INT(most));
    return holders;
}

void ps_write_column_fold(ps_writer *w) {
    ps_array exchange = ps_shared_array(w, "exchange", w->strategy->width);
    share share = find_column(w);
    find_steps(w, &share);
    ps_tuple total = ps_accumulator(w, "total", w->strategy->width, 0);
    IF (AND(share.is_needed, GT(share.count, 0))) {
        IF (GT(PARAM(WRITE_FROM), 0)) {
            fold_steps(w, &share, total, PARTIALS_IN_FLIGHT, take_partials);
        }
        ELSE {
            fold_steps(w, &share, total, w->strategy->loads, take_elements);
        }
        ps_store(w, exchange, GROUP_MEMBER, total);
    }
    ir_inst *holders = count_holders(w, &share), *member = share.member;
    BARRIER();
    IF (AND(AND(share.is_needed, EQ(REM(member, FAN), 0)), LT(ADD(member, 1), holders))) {
        gather(w, exchange, total, 1, SUB(holders, member));
        ps_store(w, exchange, GROUP_MEMBER, total);
    }
    BARRIER();
    IF (AND(share.is_needed, EQ(member, 0))) {
        gather(w, exchange, total, FAN, holders);
        deliver(w, &share, total);
    }
}
