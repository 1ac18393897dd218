// What all folds share. A fold runs in passes. Each cuts the LENGTH inputs of every fold into
// SEGMENTS segments, and leaves a partial result for each. The pass that has one segment finishes.
//
// An element runs exactly once, since a map that has been merged into it may store.
#include "compiler/schedule/templates/folds/fold_rows.h"

bool ps_keeps_order(const ps_writer *w) {
    return w->scheduler->kernel->signature.form == PS_FORM_ORDERED_FOLD;
}

bool ps_may_repeat(const ps_writer *w) {
    IR_FOR_EACH (inst, w->scheduler->kernel->element)
        if ((inst->op == IR_STORE || inst->op == IR_ATOMIC) && inst->memory->space == IR_FIELD)
            return false;
    return true;
}

// Short rows have one segment each, and dividing would take longer than they do.
ps_segment ps_find_segment(ps_writer *w, ir_inst *task) {
    ir_inst *folds = PARAM(FOLDS);
    LET(segment, w->kept_rank ? SELECT(LIKELY(LT(task, folds)), 0, DIV(task, folds)) : task);
    LET(fold, w->kept_rank ? SUB(task, MUL(segment, folds)) : INDEX(0));
    LET(first, MUL(segment, PARAM(SPAN)));
    LET(length, MIN(PARAM(SPAN), SUB(PARAM(LENGTH), first)));
    return (ps_segment){fold, segment, first, length};
}

ps_coordinates ps_segment_start(ps_writer *w, ps_segment segment) {
    ps_coordinates at;
    ps_locate_step(w, &at, 0, w->kept_rank, segment.fold);
    ps_locate_step(w, &at, w->kept_rank, w->rank, segment.first);
    ps_make_movable(w, &at, w->kept_rank);
    return at;
}

ir_inst *ps_first_partial(ps_writer *w, ps_segment segment) {
    LET(mine, ADD(ADD(PARAM(READ_FROM), MUL(segment.fold, PARAM(LENGTH))), segment.first));
    return mine;
}

void ps_store_partial(ps_writer *w, ir_inst *fold, ir_inst *segment, ps_tuple total) {
    ir_inst *start = ADD(PARAM(WRITE_FROM), MUL(fold, PARAM(SEGMENTS)));
    ps_store(w, ps_partials(w, 1), ADD(start, segment), total);
}

ps_tuple ps_seed(ps_writer *w) {
    return ps_inline(w, ps_body_of(w->scheduler, PS_BODY_SEED), (ps_arguments){0});
}

ps_tuple ps_finish(ps_writer *w, const ps_coordinates *at, ir_inst *active,
                   const ps_tuple *operands) {
    ps_body_kind kind = operands->items[0]->lanes ? PS_BODY_FINISH_LANES : PS_BODY_FINISH;
    return ps_inline(w, ps_body_of(w->scheduler, kind),
                     (ps_arguments){.at = at, .active = active, .operands = operands});
}

void ps_finish_fold(ps_writer *w, const ps_coordinates *at, ir_inst *active, ps_tuple total) {
    ps_tuple result = ps_seed(w);
    result = ps_copy_of(w, "result",
                        total.items[0]->lanes ? ps_move_lanes(w, IR_BROADCAST, 0, result) : result);
    IF (NE(PARAM(LENGTH), 0))
        ps_accumulate(w, result, NE(PARAM(HAS_INITIAL), 0), total);
    ps_finish(w, at, active, &result);
}

void ps_deliver(ps_writer *w, const ps_coordinates *at, ir_inst *segment, ps_tuple total) {
    IF (EQ(PARAM(SEGMENTS), 1)) {
        ps_finish_fold(w, at, NULL, total);
    }
    ELSE {
        ir_inst *result = VALUE(0);
        for (int axis = 0; axis < w->kept_rank; axis++)
            result = ADD(MUL(result, COUNT(axis)), at->on[axis]);
        ps_store_partial(w, result, segment, total);
    }
}

// One work-item folds SPAN partial results, pair by pair and in place.
void ps_write_partials_fold(ps_writer *w) {
    ps_array partials = ps_partials(w, 1);
    FOR_EACH_TASK (task) {
        ps_segment segment = ps_find_segment(w, task);
        ir_inst *mine = ps_first_partial(w, segment), *length = INT(segment.length);
        VAR(gap, 1);
        WHILE (LT(gap, length)) {
            FOR (n, mine, SUB(ADD(mine, length), gap), MUL(gap, 2)) {
                ps_tuple left = ps_load(w, partials, n);
                ps_store(w, partials, n, ps_combine(w, left, ps_load(w, partials, ADD(n, gap))));
            }
            SET(gap, MUL(gap, 2));
        }
        ps_coordinates at = {0};
        ps_locate_position(w, &at, 0, w->kept_rank, segment.fold);
        ps_deliver(w, &at, segment.number, ps_load(w, partials, mine));
    }
}

// `initial=` counts as the element before the first.
static ps_array take_samples(ps_writer *w, ir_inst *task) {
    LET(starts, SUB(ADD(PARAM(LENGTH), PARAM(HAS_INITIAL)), 2));
    LET(first, SUB(REM(MUL(task, MAX(DIV(starts, PARAM(TASKS)), 1)), starts), PARAM(HAS_INITIAL)));
    ps_coordinates at = {0};
    ps_locate_position(w, &at, 0, w->kept_rank, REM(task, PARAM(FOLDS)));
    ps_array terms = ps_private_array(w, "terms", 3, 0);
    FOR (n, 0, 3, 1) {
        IF (LT(ADD(first, n), 0)) {
            ps_store(w, terms, n, ps_seed(w));
        }
        ELSE {
            ps_locate_position(w, &at, w->kept_rank, w->rank, ADD(first, n));
            ps_store(w, terms, n, ps_run_element(w, &at));
        }
    }
    return terms;
}

// Checks a doubtful combining step. Each task groups three neighbours both ways, in one of FOLDS
// folds of LENGTH elements.
void ps_write_sample(ps_writer *w) {
    FOR_EACH_TASK (task) {
        ps_array samples = take_samples(w, task);
        ps_tuple operands[5], *terms = operands + 2;
        for (int i = 0; i < 3; i++)
            terms[i] = ps_load(w, samples, VALUE(i));
        operands[0] = ps_combine(w, ps_combine(w, terms[0], terms[1]), terms[2]);
        operands[1] = ps_combine(w, terms[0], ps_combine(w, terms[1], terms[2]));
        ps_inline(w, ps_body_of(w->scheduler, PS_BODY_COMPARE),
                  (ps_arguments){.operands = operands});
    }
}
