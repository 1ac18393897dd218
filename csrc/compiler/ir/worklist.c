// The users of each instruction, and marks that spread to them.
#include "compiler/ir/worklist.h"

// Operand `i`, or after those the link; NULL if there is no more.
static const ir_inst *used_by(const ir_inst *user, int i) {
    if (i < user->arg_count)
        return user->args[i];
    return i == user->arg_count ? user->link : NULL;
}

static void find_users(ir_worklist *list) {
    ps_arena *arena = list->arena;
    const ir_function *function = list->function;
    int *starts = PS_NEW_ARRAY(arena, int, function->id_count + 1);
    IR_FOR_EACH (inst, function)
        for (int i = 0; used_by(inst, i); i++)
            starts[used_by(inst, i)->id]++;
    // Each entry becomes the end of its run, and counts down to the start as that is filled.
    for (int id = 0; id < function->id_count; id++)
        starts[id + 1] += starts[id];
    const ir_inst **users = PS_NEW_ARRAY(arena, const ir_inst *, starts[function->id_count]);
    IR_FOR_EACH (inst, function)
        for (int i = 0; used_by(inst, i); i++)
            users[--starts[used_by(inst, i)->id]] = inst;
    list->users = users;
    list->starts = starts;
}

ir_worklist ir_new_worklist(ps_arena *arena, const ir_function *function) {
    return (ir_worklist){.arena = arena, .function = function};
}

void ir_revisit(ir_worklist *list, const ir_inst *inst) {
    PS_APPEND(list->arena, list->pending, inst);
}

void ir_revisit_users(ir_worklist *list, const ir_inst *inst) {
    if (!list->starts)
        find_users(list);
    for (int i = list->starts[inst->id]; i < list->starts[inst->id + 1]; i++)
        ir_revisit(list, list->users[i]);
}

const ir_inst *ir_next_pending(ir_worklist *list) {
    return list->pending.count ? list->pending.items[--list->pending.count] : NULL;
}

const unsigned *ir_spread_marks(ps_arena *arena, const ir_function *function, ir_mark_rule *rule,
                                const void *state) {
    unsigned *marks = PS_NEW_ARRAY(arena, unsigned, function->id_count);
    ir_worklist work = ir_new_worklist(arena, function);
    IR_FOR_EACH (inst, function)
        for (const ir_inst *each = inst; each; each = ir_next_pending(&work)) {
            const ir_inst *holder = each->op == IR_SET ? each->link : each;
            unsigned found = rule(state, marks, each);
            if (found & ~marks[holder->id])
                ir_revisit_users(&work, holder);
            marks[holder->id] |= found;
        }
    return marks;
}

unsigned ir_source_marks(const unsigned *marks, const ir_inst *inst) {
    unsigned found = inst->op == IR_GET ? marks[inst->link->id] : 0;
    for (int i = inst->op == IR_SELECT; i < inst->arg_count; i++)
        found |= marks[inst->args[i]->id];
    return found;
}
