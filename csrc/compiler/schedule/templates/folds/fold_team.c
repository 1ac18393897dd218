// Folds along rows on a GPU. A team of 2^TEAM_SHIFT work-items folds each of the TASKS segments.
// Its members take SPAN steps each, a warp at a time, so that their loads coalesce. One entry point
// serves the pass over elements and those over partial results.
#include "compiler/schedule/templates/folds/fold_rows.h"

static ir_inst *shuffle_word(ps_writer *w, ir_inst *word, ir_inst *distance) {
    return ps_write(
        w, (ir_inst){.op = IR_SHUFFLE_DOWN, .type = PS_U32, IR_ARGS(AS(PS_U32, word), distance)});
}

static ir_inst *bits_as(ps_writer *w, ps_scalar type, ir_inst *value) {
    return value->type == type ? value : ir_retype(&w->builder, IR_BITCAST, type, value);
}

static ir_inst *shuffle_scalar(ps_writer *w, ir_inst *value, ir_inst *distance) {
    if (ps_scalar_bytes(value->type) < 4)
        return AS(value->type, shuffle_word(w, value, distance));
    if (ps_scalar_bytes(value->type) == 4)
        return bits_as(w, value->type, shuffle_word(w, bits_as(w, PS_U32, value), distance));
    ir_inst *bits = bits_as(w, PS_U64, value);
    ir_inst *low = AS(PS_U64, shuffle_word(w, bits, distance));
    ir_inst *high = AS(PS_U64, shuffle_word(w, SHR(bits, 32), distance));
    return bits_as(w, value->type, OR(SHL(high, 32), low));
}

// What the work-item `distance` further on in the warp holds.
static ps_tuple shuffle_down(ps_writer *w, const ps_team *team, ps_tuple mine, ir_inst *distance) {
    ps_tuple theirs = ps_new_tuple(w, mine.count);
    if (ps_has_shuffles(w->scheduler->key->target)) {
        for (int i = 0; i < mine.count; i++)
            theirs.items[i] = shuffle_scalar(w, VALUE(mine.items[i]), VALUE(distance));
        return theirs;
    }
    ps_store(w, team->exchange, GROUP_MEMBER, mine);
    BARRIER();
    theirs = ps_load(w, team->exchange, AND(ADD(GROUP_MEMBER, distance), SUB(GROUP_SIZE, 1)));
    BARRIER();
    return theirs;
}

// Gives each member the fold of its own sum and those after it in its warp, whose steps follow
// `step`. Every work-item of the group must reach this.
static void fold_warp(ps_writer *w, const ps_team *team, ps_tuple sum, ir_inst *step) {
    LET(holders, MIN(SUB(team->end, step), SUB(team->warp, team->place)));
    VAR(distance, 1);
    WHILE (LT(distance, ps_has_shuffles(w->scheduler->key->target) ? team->warp : VALUE(PS_WARP))) {
        DO_NOT_UNROLL();
        ps_tuple other = shuffle_down(w, team, sum, distance);
        IF (LT(distance, holders))
            ps_set_all(w, sum, ps_combine(w, sum, other));
        SET(distance, MUL(distance, 2));
    }
}

static ps_tuple fold_pairwise(ps_writer *w, ps_tuple tile, int first, int count) {
    if (count == 1)
        return ps_instance_of(w, tile, first);
    ps_tuple left = fold_pairwise(w, tile, first, count / 2);
    return ps_combine(w, left, fold_pairwise(w, tile, first + count / 2, count / 2));
}

static void fold_elements(ps_writer *w, const ps_team *team, ps_tuple sum, ir_inst *step) {
    int width = w->strategy->width;
    ps_coordinates at = team->at;
    ps_locate_step(w, &at, w->kept_rank, w->rank, step);
    ir_inst *active = ps_count_active(w, &at);
    IF (EQ(active, width)) {
        ps_set_all(w, sum, fold_pairwise(w, ps_run_step(w, &at, NULL), 0, width));
    }
    ELSE {
        FOR (n, 0, active, 1) {
            DO_NOT_UNROLL();
            ps_coordinates single = ps_moved_to(at, w->inner, ADD(at.on[w->inner], n));
            ps_tuple next = ps_run_element(w, &single);
            ps_accumulate(w, sum, NE(n, 0), next);
        }
    }
}

static void fold_partials(ps_writer *w, const ps_team *team, ps_tuple sum, ir_inst *step) {
    LET(before, MUL(step, PS_PARTIALS_PER_STEP));
    LET(last, INT(SUB(MIN(PS_PARTIALS_PER_STEP, SUB(PARAM(LENGTH), before)), 1)));
    LET(mine, ADD(ADD(PARAM(READ_FROM), MUL(team->fold, PARAM(LENGTH))), before));
    ps_tuple each[PS_PARTIALS_PER_STEP];
    for (int i = 0; i < PS_PARTIALS_PER_STEP; i++)
        each[i] = ps_copy_of(w, "part",
                             ps_load(w, ps_partials(w, 1), i ? ADD(mine, MIN(i, last)) : mine));
    for (int gap = 1; gap < PS_PARTIALS_PER_STEP; gap *= 2)
        for (int i = 0; i < PS_PARTIALS_PER_STEP; i += 2 * gap)
            IF (LE(i + gap, last))
                ps_set_all(w, each[i], ps_combine(w, each[i], each[i + gap]));
    ps_set_all(w, sum, each[0]);
}

static ps_tuple fold_steps(ps_writer *w, const ps_team *team) {
    ps_tuple total = ps_accumulator(w, "total", 1, 0);
    FOR (turn, 0, INT(PARAM(SPAN)), 1) {
        DO_NOT_UNROLL();
        LET(step, ADD(team->first, MUL(turn, team->warp)));
        ps_tuple sum = ps_accumulator(w, "sum", 1, 0);
        IF (LT(step, team->end)) {
            IF (team->takes_partials) {
                fold_partials(w, team, sum, step);
            }
            ELSE {
                fold_elements(w, team, sum, step);
            }
            if (!ps_keeps_order(w))
                ps_accumulate(w, total, NE(turn, 0), sum);
        }
        if (ps_keeps_order(w)) {
            fold_warp(w, team, sum, step);
            IF (LT(step, team->end))
                ps_accumulate(w, total, NE(turn, 0), sum);
        }
    }
    if (!ps_keeps_order(w))
        fold_warp(w, team, total, team->first);
    return total;
}

// Adds to the total of the team's first warp those of the others, which `exchange` has.
static void add_later_warps(ps_writer *w, const ps_team *team, ps_tuple total) {
    LET(leader, SUB(GROUP_MEMBER, team->member));
    LET(start, MUL(MUL(team->segment, team->size), PARAM(SPAN)));
    VAR(other, team->warp);
    WHILE (AND(LT(other, team->size), LT(ADD(start, MUL(other, PARAM(SPAN))), team->end))) {
        DO_NOT_UNROLL();
        ps_tuple theirs = ps_load(w, team->exchange, ADD(leader, other));
        ps_set_all(w, total, ps_combine(w, total, theirs));
        INCREASE(other, team->warp);
    }
}

ps_team ps_locate_team(ps_writer *w, bool has_whole_row) {
    LET(size, SHL(1, INT(PARAM(TEAM_SHIFT))));
    LET(warp, MIN(size, PS_WARP));
    LET(member, AND(GROUP_MEMBER, SUB(size, 1)));
    LET(place, AND(member, SUB(warp, 1)));
    LET(task, SHR(ps_work_item(w), PARAM(TEAM_SHIFT)));
    ir_inst *row = has_whole_row ? MIN(task, SUB(PARAM(TASKS), 1)) : DIV(task, PARAM(SEGMENTS));
    LET(fold, w->kept_rank ? row : INDEX(0));
    LET(segment, has_whole_row ? INDEX(0) : SUB(task, MUL(fold, PARAM(SEGMENTS))));
    LET(later, has_whole_row ? TRUTH(false) : GT(PARAM(WRITE_FROM), 0));
    LET(steps, SELECT(later, DIV_UP(PARAM(LENGTH), PS_PARTIALS_PER_STEP), PARAM(LENGTH)));
    LET(end, SELECT(LT(task, PARAM(TASKS)), steps, 0));
    LET(first, ADD(MUL(SUB(ADD(MUL(segment, size), member), place), PARAM(SPAN)), place));
    ps_team team = {.size = size,
                    .member = member,
                    .warp = warp,
                    .place = place,
                    .task = task,
                    .fold = fold,
                    .segment = segment,
                    .first = first,
                    .end = end,
                    .takes_partials = later};
    ps_locate_position(w, &team.at, 0, w->kept_rank, fold);
    return team;
}

// The first member of each warp leaves its total in `exchange`.
static ps_tuple fold_warps(ps_writer *w, ps_team *team) {
    team->exchange = ps_shared_array(w, "exchange", 1);
    ps_tuple total = fold_steps(w, team);
    IF (EQ(team->place, 0))
        ps_store(w, team->exchange, GROUP_MEMBER, total);
    return total;
}

ps_tuple ps_fold_for_team(ps_writer *w, ps_team team) {
    ps_tuple total = fold_warps(w, &team);
    ps_write(w,
             (ir_inst){.op = IR_BARRIER}); // Members may go on to overwrite what others have read.
    ps_set_all(w, total, ps_load(w, team.exchange, SUB(GROUP_MEMBER, team.member)));
    add_later_warps(w, &team, total);
    return total;
}

void ps_write_team_fold(ps_writer *w) {
    ps_team team = ps_locate_team(w, false);
    ps_tuple total = fold_warps(w, &team);
    BARRIER();
    IF (AND(EQ(team.member, 0), LT(team.task, PARAM(TASKS)))) {
        add_later_warps(w, &team, total);
        ps_deliver(w, &team.at, team.segment, total);
    }
}
