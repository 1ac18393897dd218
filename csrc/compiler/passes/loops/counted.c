// Finds the loops that count their rounds. This is the only place that knows how one is spelt, and
// it works on simplified code, so a `while` with a counter is as good as a `for`.
#include "compiler/passes/loops/loops.h"
#include "compiler/passes/passes.h"

// Conditions share their parts, so walking all of one could take exponential time.
enum { MAX_CONDITION_DEPTH = 4 };

typedef struct {
    const ir_inst *test;    // The IF that leaves the loop.
    const ir_inst *counter; // A GET.
    const ir_inst *start, *limit, *step;
    int kind; // Of its FOR.
} count;

const ir_inst *ir_loop_test(const ir_inst *loop) {
    const ir_inst *test = loop->op == IR_LOOP ? loop->body->first : NULL;
    while (test && (test->op == IR_GET || ir_is_check(test) || ir_is_pure(test)))
        test = test->next;
    bool leaves = test && test->op == IR_IF && !test->otherwise->first && test->body->last &&
                  test->body->last->op == IR_EXIT;
    return leaves ? test : NULL;
}

// What the nearest SET of `variable` assigns, from `from` back to the start of its block.
static const ir_inst *assigned_before(const ir_inst *from, const ir_inst *variable) {
    while (from && !(from->op == IR_SET && from->link == variable))
        from = from->previous;
    return from ? from->args[0] : NULL;
}

static bool follow_counter(const ir_inst *loop, const ir_inst *compared, count *found) {
    bool is_widened = compared->op == IR_CONVERT && compared->type == PS_I64;
    const ir_inst *counter = is_widened ? compared->args[0] : compared;
    if (counter->op != IR_GET || counter->link->link || counter->parent != loop->body ||
        !ps_is_integer(counter->type) || counter->type == PS_U64)
        return false;
    const ir_inst *next = assigned_before(loop->body->last, counter->link);
    if (!next || next->op != IR_ADD || next->args[0] != counter || !ir_is_constant(next->args[1]))
        return false;
    found->counter = counter;
    found->start = assigned_before(loop, counter->link);
    found->step = next->args[1];
    return found->start && found->step->low >= -IR_MAX_STEP && found->step->low <= IR_MAX_STEP;
}

// The loop goes on only while `condition` is `stays_if`.
static bool follow_condition(const ir_hoister *hoister, const ir_inst *loop,
                             const ir_inst *condition, bool stays_if, count *found) {
    if (condition->op == IR_NOT)
        return follow_condition(hoister, loop, condition->args[0], !stays_if, found);
    if (condition->op != IR_LT && condition->op != IR_LE)
        return false;
    for (int side = 0; side < 2; side++) {
        bool falls = (side == 0) != stays_if, includes_limit = (condition->op == IR_LE) == stays_if;
        found->limit = condition->args[1 - side];
        found->kind = (falls ? IR_FOR_FALLS : 0) | (includes_limit ? IR_FOR_INCLUSIVE : 0);
        if (ir_is_invariant(hoister, found->limit, loop->id) &&
            follow_counter(loop, condition->args[side], found))
            return falls ? found->step->low < 0 : found->step->low > 0;
    }
    return false;
}

static bool has_counting_part(const ir_hoister *hoister, const ir_inst *loop,
                              const ir_inst *condition, bool stays_if, int depth) {
    if (condition->op != IR_NOT && condition->op != (stays_if ? IR_AND : IR_OR))
        return follow_condition(hoister, loop, condition, stays_if, &(count){0});
    for (int i = 0; depth && i < condition->arg_count; i++)
        if (has_counting_part(hoister, loop, condition->args[i],
                              stays_if != (condition->op == IR_NOT), depth - 1))
            return true;
    return false;
}

bool ir_is_bounded(const ir_hoister *hoister, const ir_inst *loop) {
    const ir_inst *test = ir_loop_test(loop);
    return test && has_counting_part(hoister, loop, test->args[0], false, MAX_CONDITION_DEPTH);
}

typedef struct {
    ir_rewriter rewriter;
    ir_hoister hoister;
    const count **counts; // By the id of a LOOP.
} loop_counter;

// The head of a loop, which is all before its test, runs at least once.
static ir_inst *open_for(loop_counter *self, const ir_inst *loop, const count *found) {
    ir_rewriter *rewriter = &self->rewriter;
    for (const ir_inst *old = loop->body->first; old != found->test; old = old->next)
        if (ir_is_check(old) && ir_is_invariant(&self->hoister, old, loop->id))
            ir_hoist(&self->hoister, rewriter, old, loop->id);
    ir_inst *limit = ir_hoist(&self->hoister, rewriter, found->limit, loop->id);
    ir_inst *start = ir_mapped(rewriter, found->start), *step = ir_mapped(rewriter, found->step);
    ir_inst *counted = ir_open_for(&rewriter->builder, start, limit, step,
                                   (ir_detail){.kind = (int16_t)found->kind});
    ir_counter(counted)->name = found->counter->name;
    return counted;
}

// Where a FOR that goes one at a time leaves its counter, so that no round need note it. Or NULL.
static ir_inst *last_counter(ir_builder *builder, const ir_inst *counted) {
    ir_inst *start = counted->args[0], *limit = counted->args[1];
    bool is_plain = !counted->detail.kind && ir_equals(counted->args[2], 1);
    return is_plain && limit->type == start->type ? ir_binary(builder, IR_MAX, start, limit) : NULL;
}

// The counter's variable stays, for whatever reads it after the loop. The head runs once more
// there, and then what the test did on its way out.
static ir_inst *make_for(ir_rewriter *rewriter, const ir_inst *loop) {
    loop_counter *self = (loop_counter *)rewriter;
    const count *found = self->counts[loop->id];
    if (!found)
        return ir_copy(rewriter, loop);
    ir_inst *counted = open_for(self, loop, found);
    for (const ir_inst *old = loop->body->first; old != found->test; old = old->next)
        rewriter->values[old->id] =
            old == found->counter ? ir_counter(counted) : ir_copy(rewriter, old);
    for (const ir_inst *old = found->test->next; old; old = old->next)
        if (!ir_is_lost_exit(old))
            rewriter->values[old->id] = make_for(rewriter, old);
    ir_close(&rewriter->builder, counted);
    ir_inst *last = last_counter(&rewriter->builder, counted);
    if (last)
        ir_set(&rewriter->builder, ir_mapped(rewriter, found->counter->link), last);
    for (const ir_inst *old = loop->body->first; old != found->test; old = old->next)
        rewriter->values[old->id] = ir_copy(rewriter, old);
    ir_rewrite_block(rewriter, found->test->body);
    return counted;
}

const ir_function *ir_count_loops(ps_arena *arena, const ir_function *function) {
    if (!ir_contains(function, IR_LOOP))
        return function;
    loop_counter self = {.hoister = ir_new_hoister(arena, function),
                         .counts = PS_NEW_ARRAY(arena, const count *, function->id_count)};
    bool has_one = false;
    IR_FOR_EACH (inst, function) {
        count found = {.test = ir_loop_test(inst)};
        if (!found.test ||
            !follow_condition(&self.hoister, inst, found.test->args[0], false, &found))
            continue;
        count *kept = PS_NEW(arena, count);
        *kept = found;
        self.counts[inst->id] = kept;
        has_one = true;
    }
    if (!has_one)
        return function;
    return ir_rewrite(&self.rewriter, arena, function, true, make_for);
}

typedef struct {
    ir_rewriter rewriter;
    const bool *which;
} loop_expander;

static bool is_chosen(const loop_expander *self, const ir_inst *inst) {
    return inst->op == IR_FOR && (!self->which || self->which[inst->id]);
}

static ir_inst *make_loop(ir_rewriter *rewriter, const ir_inst *old) {
    ir_builder *builder = &rewriter->builder;
    if (!is_chosen((loop_expander *)rewriter, old))
        return ir_copy(rewriter, old);
    const ir_inst *counter = ir_counter(old);
    ir_inst *variable = ir_variable(builder, counter->type, counter->name);
    ir_set(builder, variable, ir_mapped(rewriter, old->args[0]));
    ir_inst *whole = ir_open(builder, IR_BLOCK, NULL), *loop = ir_open(builder, IR_LOOP, NULL);
    ir_inst *value = ir_get(builder, variable);
    ir_inst *goes_on = ir_for_test(builder, old, value, ir_mapped(rewriter, old->args[1]));
    ir_exit_if(builder, ir_unary(builder, IR_NOT, goes_on), whole);
    ir_rewrite_round(rewriter, old, value);
    ir_set(builder, variable, ir_binary(builder, IR_ADD, value, ir_mapped(rewriter, old->args[2])));
    ir_close(builder, loop);
    ir_close(builder, whole);
    return whole;
}

const ir_function *ir_expand_counted_loops(ps_arena *arena, const ir_function *function,
                                           const bool *which) {
    loop_expander self = {.which = which};
    IR_FOR_EACH (inst, function)
        if (is_chosen(&self, inst))
            return ir_simplify(arena, ir_rewrite(&self.rewriter, arena, function, true, make_loop));
    return function;
}
