// Moves a loop's loads ahead of its arithmetic. A GPU's compiler mostly keeps that order, so the
// loads of one round wait for memory together rather than one after another.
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

// Nothing passes the test, which is what keeps the loads of a loop without clamps in range.
static void move_to_front(const ir_inst *test, bool *stays) {
    ir_inst *front = test->next;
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
    IR_FOR_EACH (inst, function) {
        const ir_inst *test = ir_loop_test(inst);
        if (test)
            move_to_front(test, stays);
    }
}
