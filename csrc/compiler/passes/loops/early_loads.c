// Moves a loop's loads ahead of its arithmetic. A GPU's compiler mostly keeps that order, so the
// loads of one round wait for memory together rather than one after another.
#include "compiler/ir/verify.h"
#include "compiler/passes/loops/loops.h"

// Floats stay, and so does whatever needs something that stays.
static bool must_stay(const ir_inst *inst, const bool *stays) {
    if (!ir_is_pure(inst) || (inst->op != IR_LOAD && ps_is_float(inst->type)))
        return true;
    for (int i = 0; i < inst->arg_count; i++)
        if (stays[inst->args[i]->id] && inst->args[i]->parent == inst->parent)
            return true;
    return false;
}

// Where a round's work starts: after its counter and its variables, or after the test of a LOOP.
static ir_inst *front_of(const ir_inst *inst) {
    if (inst->op != IR_FOR) {
        const ir_inst *test = ir_loop_test(inst);
        return test ? test->next : NULL;
    }
    ir_inst *front = ir_counter(inst)->next;
    while (front && front->op == IR_GET)
        front = front->next;
    return front;
}

static void move_to_front(ir_inst *front, bool *stays) {
    for (ir_inst *inst = front, *next = NULL; inst; inst = next) {
        next = inst->next;
        stays[inst->id] = must_stay(inst, stays);
        if (stays[inst->id])
            continue;
        if (inst == front) {
            front = next;
        } else {
            ir_unlink(inst);
            ir_insert(front->parent, front, inst);
        }
    }
}

void ir_load_early(ps_arena *arena, const ir_function *function) {
    bool *stays = PS_NEW_ARRAY(arena, bool, function->id_count);
    IR_FOR_EACH (inst, function)
        move_to_front(front_of(inst), stays);
    ir_checked(arena, "early loads", function);
}
