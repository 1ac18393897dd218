// Finds the outputs whose arrays each instance fills, so that a new one need not be zeroed first.
#include "compiler/passes/subscripts/coverage.h"

#include "compiler/passes/loops/loops.h"

enum { MAX_BOXES = 64 };

// The loop whose counter takes a subscript through its whole range, or NULL.
static const ir_inst *sweeping_loop(const ir_inst *subscript) {
    if (subscript->op == IR_COUNTER) {
        const ir_inst *loop = subscript->link;
        int64_t step = ir_tunable_step(loop);
        return (step == 1 || step == -1) && ir_is_constant(loop->args[0]) &&
                       ir_is_constant(loop->args[1]) && !ir_counter_may_wrap(loop)
                   ? loop
                   : NULL;
    }
    const ir_inst *moving = NULL;
    if (subscript->op == IR_CONVERT ||
        (subscript->op == IR_ADD && ir_is_constant(subscript->args[1])))
        moving = subscript->args[0];
    else if (subscript->op == IR_SUB && ir_is_constant(subscript->args[0]))
        moving = subscript->args[1];
    bool is_shifted = moving && ps_is_integer(moving->type) && !subscript->may_wrap &&
                      ir_fits(moving, subscript->type);
    return is_shifted ? sweeping_loop(moving) : NULL;
}

// The scalars that a store is sure to write, which are all those in the ranges of its subscripts.
// 0 if there is no such box.
static int64_t box_size(const ir_inst *store) {
    const ir_inst *offset = store->args[0];
    int64_t size = 1;
    int loops = 0;
    for (int axis = 0; axis < offset->arg_count; axis++) {
        const ir_inst *subscript = offset->args[axis], *loop = sweeping_loop(subscript);
        if (!loop && !ir_is_constant(subscript))
            return 0;
        for (int other = 0; loop && other < axis; other++)
            if (sweeping_loop(offset->args[other]) == loop)
                return 0;
        if (subscript->low < 0 || subscript->high >= store->memory->lengths[axis])
            return 0;
        size *= subscript->high - subscript->low + 1;
        loops += loop != NULL;
    }
    for (const ir_inst *each = ir_enclosing(store); each; each = ir_enclosing(each))
        loops--;
    return loops ? 0 : size;
}

static bool boxes_meet(const ir_inst *a, const ir_inst *b) {
    for (int axis = 0; axis < a->arg_count; axis++)
        if (a->args[axis]->high < b->args[axis]->low || b->args[axis]->high < a->args[axis]->low)
            return false;
    return true;
}

bool ir_fills_element(const ir_function *function, const ir_memory *memory) {
    const ir_inst *boxes[MAX_BOXES], *filler = NULL; // The statement that holds the latest box.
    int64_t left = ir_memory_span(memory, 0);
    int count = 0;
    IR_FOR_EACH (inst, function) {
        if (!left && !ir_lies_in(inst, filler))
            break;
        if (!ir_is_access(inst) || inst->memory != memory)
            continue;
        if (inst->op != IR_STORE)
            return false;
        int64_t size = count < MAX_BOXES && ir_is_here(inst->args[0]) ? box_size(inst) : 0;
        for (int i = 0; size && i < count; i++)
            size = boxes_meet(boxes[i], inst->args[0]) ? 0 : size;
        if (!size)
            continue;
        boxes[count++] = inst->args[0];
        left -= size;
        for (filler = inst; ir_enclosing(filler);)
            filler = ir_enclosing(filler);
    }
    return count && !left;
}
