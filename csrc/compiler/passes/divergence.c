// Marks each value uniform or varying. A value is uniform if it is the same for all the instances
// that reach it together, so the counter of a loop inside a varying branch is still uniform.
#include "compiler/ir/worklist.h"
#include "compiler/passes/passes.h"

typedef struct {
    ir_divergence found;
    unsigned axes;
    ir_worklist work;
    const ir_inst **carriers; // By the id of a variable: the varying FOR that sets it.
} analysis;

// Each EXIT that jumps out of `construct`. What encloses a construct has a lower id.
static void revisit_exits(analysis *self, const ir_inst *construct, const ir_block *block) {
    for (const ir_inst *inst = block ? block->first : NULL; inst; inst = inst->next) {
        if (inst->op == IR_EXIT && inst->link->id < construct->id &&
            !self->found.is_varying[inst->link->id])
            ir_revisit(&self->work, inst);
        // A varying branch or block has done this for what it holds.
        if (inst->body && (inst->op == IR_LOOP || !self->found.is_varying[inst->id])) {
            revisit_exits(self, construct, inst->body);
            revisit_exits(self, construct, inst->otherwise);
        }
    }
}

// Within a varying FOR, what it carries may still be uniform. Once it has ended, that is not.
static void mark_carried(analysis *self, const ir_inst *loop) {
    for (const ir_inst *inst = loop->body->first; inst; inst = inst->next) {
        const ir_inst *variable = inst->op == IR_SET ? inst->link : NULL;
        if (!variable || variable->parent == loop->body)
            continue;
        self->carriers[variable->id] = loop;
        self->found.leaks[variable->id] = true;
        ir_revisit_users(&self->work, variable);
    }
}

static void mark_varying(analysis *self, const ir_inst *inst) {
    if (self->found.is_varying[inst->id])
        return;
    self->found.is_varying[inst->id] = true;
    ir_revisit_users(&self->work, inst);
    if (inst->op == IR_FOR)
        mark_carried(self, inst);
    if (ir_is_construct(inst) && inst->op != IR_LOOP) {
        revisit_exits(self, inst, inst->body);
        revisit_exits(self, inst, inst->otherwise);
    }
}

static bool varies_by_itself(const analysis *self, const ir_inst *inst) {
    switch (inst->op) {
    case IR_COORD:
        return (self->axes >> inst->detail.axis & 1) != 0;
    case IR_COUNTER:
        return inst->link->detail.index != 0;
    case IR_OFFSET:
    case IR_LOAD:
    case IR_GATHER:
        return ir_is_here(inst) || inst->memory->space == IR_PRIVATE;
    case IR_VAR:
        return inst->link && self->found.is_varying[inst->link->id];
    case IR_GET: {
        const ir_inst *carrier = self->carriers[inst->link->id];
        return self->found.is_varying[inst->link->id] || (carrier && !ir_lies_in(inst, carrier));
    }
    default:
        return ir_op_has(inst->op, IR_VARIES);
    }
}

// An exit is taken by only some of its block's instances if a construct on the way has parted them.
static bool is_partial(const ir_divergence *found, const ir_inst *exit) {
    for (const ir_inst *each = ir_enclosing(exit); each != exit->link; each = ir_enclosing(each))
        if (each->op != IR_LOOP && found->is_varying[each->id])
            return true;
    return false;
}

static void visit_exit(analysis *self, const ir_inst *exit) {
    if (is_partial(&self->found, exit))
        mark_varying(self, exit->link);
    if (!self->found.is_varying[exit->link->id])
        return;
    for (const ir_inst *each = ir_enclosing(exit); each != exit->link; each = ir_enclosing(each)) {
        self->found.leaks[each->id] = true;
        if (each->op == IR_LOOP)
            mark_varying(self, each);
    }
}

static void visit(analysis *self, const ir_inst *inst) {
    bool varies = varies_by_itself(self, inst);
    for (int i = 0; i < ir_deciding_arg_count(inst); i++)
        varies = varies || self->found.is_varying[inst->args[i]->id];
    if (varies && !ir_op_has(inst->op, IR_UNIFORM))
        mark_varying(self, inst->op == IR_SET ? inst->link : inst);
    if (inst->op == IR_EXIT)
        visit_exit(self, inst);
}

ir_divergence ir_find_divergence(ps_arena *arena, const ir_function *function, unsigned axes) {
    analysis self = {.found = {PS_NEW_ARRAY(arena, bool, function->id_count),
                               PS_NEW_ARRAY(arena, bool, function->id_count)},
                     .axes = axes,
                     .work = ir_new_worklist(arena, function),
                     .carriers = PS_NEW_ARRAY(arena, const ir_inst *, function->id_count)};
    IR_FOR_EACH (inst, function)
        for (const ir_inst *each = inst; each; each = ir_next_pending(&self.work))
            visit(&self, each);
    return self.found;
}

const ir_inst *ir_find_divergent_barrier(ps_arena *arena, const ir_function *function) {
    ir_divergence found = ir_find_divergence(arena, function, 0);
    // A block is still whole until the first exit that only some take.
    bool *has_lost_some = PS_NEW_ARRAY(arena, bool, function->id_count);
    IR_FOR_EACH (inst, function) {
        if (inst->op == IR_EXIT && is_partial(&found, inst))
            has_lost_some[inst->link->id] = true;
        if (inst->op != IR_BARRIER)
            continue;
        for (const ir_inst *each = ir_enclosing(inst); each; each = ir_enclosing(each))
            if ((each->op == IR_BLOCK ? has_lost_some : found.is_varying)[each->id] ||
                ir_is_divergent_loop(&found, each))
                return inst;
    }
    return NULL;
}
