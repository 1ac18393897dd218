// Recognises counted loops, and moves values out of them.
#include "compiler/passes/loops/loops.h"

enum { MAX_STEP = 1 << 20 };

ir_hoister ir_new_hoister(ps_arena *arena, const ir_function *function) {
    int *needs = PS_NEW_ARRAY(arena, int, function->id_count);
    IR_FOR_EACH (inst, function) {
        // Under fast_math, a second copy of a float might not round as the first does.
        needs[inst->id] = ir_is_pure(inst) && !ps_is_float(inst->type) ? 0 : inst->id + 1;
        for (int i = 0; i < inst->arg_count; i++)
            if (needs[inst->args[i]->id] > needs[inst->id])
                needs[inst->id] = needs[inst->args[i]->id];
    }
    return (ir_hoister){needs, PS_NEW_ARRAY(arena, int, function->id_count)};
}

ir_inst *ir_hoist(ir_hoister *hoister, ir_rewriter *rewriter, const ir_inst *value, int point) {
    if (!ir_is_constant(value) && value->id >= point &&
        hoister->hoisted_to[value->id] != point + 1) {
        for (int i = 0; i < value->arg_count; i++)
            ir_hoist(hoister, rewriter, value->args[i], point);
        rewriter->values[value->id] = ir_copy(rewriter, value);
        hoister->hoisted_to[value->id] = point + 1;
    }
    return ir_mapped(rewriter, value);
}

// What the nearest SET of `variable` assigns, from `from` back to the start of its block.
static const ir_inst *assigned_before(const ir_inst *from, const ir_inst *variable) {
    while (from && !(from->op == IR_SET && from->link == variable))
        from = from->previous;
    return from ? from->args[0] : NULL;
}

static bool follow_counter(const ir_inst *compared, ir_counted_loop *found) {
    bool is_widened = compared->op == IR_CONVERT && compared->type == PS_I64;
    const ir_inst *counter = is_widened ? compared->args[0] : compared;
    if (counter->op != IR_GET || counter->link->link || counter->parent != found->loop->body ||
        !ps_is_integer(counter->type))
        return false;
    const ir_inst *next = assigned_before(found->loop->body->last, counter->link);
    if (!next || next->op != IR_ADD || next->args[0] != counter || !ir_is_constant(next->args[1]))
        return false;
    found->counter = counter;
    found->start = assigned_before(found->loop, counter->link);
    found->step = next->args[1]->detail.integer;
    return found->start && counter->type != PS_U64 && found->step >= -MAX_STEP &&
           found->step <= MAX_STEP;
}

static bool follow_test(const ir_hoister *hoister, ir_counted_loop *found) {
    const ir_inst *comparison = found->test->args[0];
    bool stays_if_true = comparison->op == IR_NOT;
    comparison = stays_if_true ? comparison->args[0] : comparison;
    if (comparison->op != IR_LT && comparison->op != IR_LE)
        return false;
    found->includes_limit = (comparison->op == IR_LE) == stays_if_true;
    for (int side = 0; side < 2; side++) {
        found->limit = comparison->args[1 - side];
        bool rises = (side == 0) == stays_if_true;
        if (ir_is_invariant(hoister, found->limit, found->loop->id) &&
            follow_counter(comparison->args[side], found))
            return rises ? found->step > 0 : found->step < 0;
    }
    return false;
}

const ir_inst *ir_loop_test(const ir_inst *loop) {
    const ir_inst *test = loop->op == IR_LOOP ? loop->body->first : NULL;
    while (test && (test->op == IR_GET || test->op == IR_FAULT || ir_is_pure(test)))
        test = test->next;
    bool leaves = test && test->op == IR_IF && !test->otherwise->first && test->body->last &&
                  test->body->last->op == IR_EXIT;
    return leaves ? test : NULL;
}

bool ir_find_counter(const ir_hoister *hoister, const ir_inst *loop, ir_counted_loop *found) {
    *found = (ir_counted_loop){.loop = loop, .test = ir_loop_test(loop)};
    return found->test && follow_test(hoister, found);
}

bool ir_can_copy(const ir_block *block) {
    for (const ir_inst *inst = block ? block->first : NULL; inst; inst = inst->next)
        if (inst->op == IR_ARRAY || ir_op_has(inst->op, IR_CONVERGENT) ||
            !ir_can_copy(inst->body) || !ir_can_copy(inst->otherwise))
            return false;
    return true;
}
