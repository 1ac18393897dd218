// Removes whatever no store, atomic, fault or result depends on, loops included.
#include "compiler/passes/passes.h"

typedef struct {
    ps_arena *arena;
    const ir_function *function;
    bool *is_live;
    // What comes alive with an instruction, beyond its operands: a variable's SETs, a block's
    // EXITs, a loop's COUNTER and an array's stores. Both are by id.
    const ir_inst **first_dependent, **next_dependent;
    // By memory id. NULL until the first ARRAY, as most functions have none.
    const ir_inst **arrays;
    PS_LIST(const ir_inst *) pending;
} liveness;

static void keep(liveness *self, const ir_inst *inst) {
    if (!inst || !inst->parent || self->is_live[inst->id])
        return;
    self->is_live[inst->id] = true;
    PS_APPEND(self->arena, self->pending, inst);
}

static const ir_inst *array_of(const liveness *self, const ir_inst *inst) {
    bool is_private = inst->memory && inst->memory->space == IR_PRIVATE;
    return is_private && self->arrays ? self->arrays[inst->memory->id] : NULL;
}

static void classify(liveness *self, const ir_inst *inst) {
    if (inst->op == IR_ARRAY && !self->arrays)
        self->arrays =
            PS_NEW_ARRAY(self->arena, const ir_inst *, ir_count_memories(self->function));
    // Each inlined copy of a body has an ARRAY for the same memory. The first stands for them all.
    bool writes = inst->op == IR_ARRAY || inst->op == IR_STORE || inst->op == IR_SCATTER;
    const ir_inst *owner = writes ? array_of(self, inst) : NULL;
    if (inst->memory && inst->op == IR_ARRAY && !owner)
        self->arrays[inst->memory->id] = inst;
    if (inst->op == IR_SET || inst->op == IR_EXIT || inst->op == IR_COUNTER)
        owner = inst->link;
    if (owner) {
        self->next_dependent[inst->id] = self->first_dependent[owner->id];
        self->first_dependent[owner->id] = inst;
    } else if (ir_op_has(inst->op, IR_EFFECT) || ir_is_check(inst)) {
        keep(self, inst);
    }
}

static void keep_needs(liveness *self, const ir_inst *inst) {
    for (int i = 0; i < inst->arg_count; i++)
        keep(self, inst->args[i]);
    keep(self, inst->link);
    keep(self, array_of(self, inst));
    keep(self, ir_enclosing(inst));
    for (const ir_inst *each = self->first_dependent[inst->id]; each;
         each = self->next_dependent[each->id])
        keep(self, each);
}

static void sweep(const liveness *self, const ir_block *block) {
    for (ir_inst *inst = block ? block->first : NULL; inst; inst = inst->next) {
        if (self->is_live[inst->id]) {
            sweep(self, inst->body);
            sweep(self, inst->otherwise);
        } else {
            ir_unlink(inst);
        }
    }
}

void ir_remove_dead_code(ps_arena *arena, const ir_function *function) {
    liveness self = {.arena = arena,
                     .function = function,
                     .is_live = PS_NEW_ARRAY(arena, bool, function->id_count),
                     .first_dependent = PS_NEW_ARRAY(arena, const ir_inst *, function->id_count),
                     .next_dependent = PS_NEW_ARRAY(arena, const ir_inst *, function->id_count)};
    IR_FOR_EACH (inst, function)
        classify(&self, inst);
    while (self.pending.count)
        keep_needs(&self, self.pending.items[--self.pending.count]);
    sweep(&self, function->body);
}
