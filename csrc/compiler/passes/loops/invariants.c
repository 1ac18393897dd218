// Moves the integer arithmetic that a loop does not change out of it, and merges what is equal. A
// driver would move it too, but keep a copy for each body that a template has put in the loop.
#include "compiler/passes/loops/loops.h"

// Each is compared with all before it, and takes a register or a place on the stack.
enum { MAX_MOVED = 400 };

static bool are_same(const ir_inst *a, const ir_inst *b) {
    return a == b || (ir_is_constant(a) && a->type == b->type && ir_equals(b, a->detail.integer));
}

static bool are_alike(const ir_inst *a, const ir_inst *b) {
    bool alike = a->op == b->op && a->type == b->type && a->detail.integer == b->detail.integer &&
                 a->arg_count == b->arg_count;
    for (int i = 0; alike && i < a->arg_count; i++)
        alike = are_same(a->args[i], b->args[i]);
    return alike;
}

static bool can_leave(const ir_inst *inst, const ir_inst *construct) {
    bool can = ir_op_has(inst->op, IR_PURE) && !inst->lanes && ps_is_integer(inst->type);
    for (int i = 0; can && i < inst->arg_count; i++)
        can = ir_is_constant(inst->args[i]) ||
              (!ps_is_float(inst->args[i]->type) && !ir_lies_in(inst->args[i], construct));
    return can;
}

void ir_share_invariants(ps_arena *arena, const ir_function *function, ir_inst *construct) {
    ir_inst **replacements = PS_NEW_ARRAY(arena, ir_inst *, function->id_count);
    ir_inst *moved[MAX_MOVED];
    int count = 0;
    const ir_inst *end = ir_after(construct);
    for (ir_inst *inst = ir_following(construct), *next = NULL; inst != end; inst = next) {
        next = ir_following(inst);
        for (int i = 0; i < inst->arg_count; i++)
            if (!ir_is_constant(inst->args[i]) && replacements[inst->args[i]->id])
                inst->args[i] = replacements[inst->args[i]->id];
        if (count == MAX_MOVED || !can_leave(inst, construct))
            continue;
        ir_unlink(inst);
        int same = 0;
        while (same < count && !are_alike(moved[same], inst))
            same++;
        if (same == count)
            ir_insert(construct->parent, construct, moved[count++] = inst);
        replacements[inst->id] = moved[same];
    }
}
