// Moves loads ahead of arithmetic and checks. A GPU's compiler mostly keeps that order, so they
// wait for memory together rather than one after another.
#include "compiler/ir/verify.h"
#include "compiler/passes/loops/loops.h"
#include "compiler/passes/passes.h"

// Of those that pass a check together. Each takes a register until it is used.
enum { MAX_LOADS = 12 };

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

static void move_to_front(ir_inst *front, const ir_inst *end, bool *stays) {
    for (ir_inst *inst = front, *next = NULL; inst != end; inst = next) {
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
        move_to_front(front_of(inst), NULL, stays);
    ir_checked(arena, "early loads", function);
}

// The last load to move ahead of `check`, or NULL. Only checks and pure operations lie between.
static const ir_inst *last_load_behind(const ir_inst *check) {
    const ir_inst *last = NULL;
    int loads = 0;
    for (const ir_inst *inst = check; inst && loads < MAX_LOADS; inst = inst->next) {
        if (!ir_is_check(inst) && !ir_is_pure(inst))
            break;
        if (inst->op == IR_LOAD) {
            last = inst;
            loads++;
        }
    }
    return last;
}

// A uniform check is a branch, and a driver leaves loads behind it. A read is clamped whatever its
// check finds, so it can go first, and the checks keep their order.
const ir_function *ir_load_before_checks(ps_arena *arena, const ir_function *function) {
    const bool *is_varying = ir_find_divergence(arena, function, ~0U).is_varying;
    bool *stays = PS_NEW_ARRAY(arena, bool, function->id_count), has_moved = false;
    IR_FOR_EACH (inst, function) {
        if (inst->op != IR_FAULT || is_varying[inst->id] || stays[inst->id] || ir_is_in_loop(inst))
            continue;
        const ir_inst *last = last_load_behind(inst);
        if (last)
            move_to_front(inst, last->next, stays);
        has_moved |= last != NULL;
    }
    if (!has_moved)
        return function;
    // A copy has its ids in order again.
    return ir_simplify(arena, ir_rewrite(&(ir_rewriter){0}, arena, function, true, ir_copy));
}
