// Loops whose rounds can be reversed in any order, because no cotangent passes from one to another.
// That holds if each active variable that they carry is only added to, since its cotangent then
// never changes. Such a loop keeps its form and its direction, and needs no checkpoints.
#include "compiler/passes/adjoint/state.h"

// `sums` is by id: one more than the id of the carried variable whose running sum it is. Anything
// else has 0, until a variable is known to hold none.
enum { NO_SUM = -1 };

static int sum_in(const int *sums, const ir_inst *value) {
    return sums[value->id] ? sums[value->id] : NO_SUM;
}

// The operands, as bits, through which a running sum may pass unscaled.
static unsigned addends_of(const ir_inst *inst) {
    switch (inst->op) {
    case IR_ADD:
        return 3;
    case IR_SUB:
    case IR_CONVERT:
        return 1;
    case IR_FMA:
        return 4;
    default:
        return 0;
    }
}

// False if an active instruction does anything with a running sum but add to it.
static bool follow_sums(int *sums, const ir_inst *inst) {
    ir_inst *const *args = inst->args;
    if (inst->op == IR_GET) {
        sums[inst->id] = sums[inst->link->id];
        return true;
    }
    if (inst->op == IR_SET) {
        int *held = &sums[inst->link->id];
        *held = *held ? *held : sum_in(sums, args[0]);
        return *held == sum_in(sums, args[0]);
    }
    if (inst->op == IR_SELECT) {
        sums[inst->id] = sums[args[1]->id];
        return sum_in(sums, args[1]) == sum_in(sums, args[2]);
    }
    for (int i = 0; i < inst->arg_count; i++) {
        if (sum_in(sums, args[i]) == NO_SUM)
            continue;
        if (sums[inst->id] || !(addends_of(inst) >> i & 1))
            return false;
        sums[inst->id] = sums[args[i]->id];
    }
    return true;
}

// Any other variable that a loop sets merges the paths out of it.
static bool is_carried(const ir_reverser *self, const ir_outer_variable *outer) {
    return ir_is_active(self, outer->variable) && !outer->variable->link;
}

static const int *find_sums(const ir_reverser *self, const ir_inst *loop) {
    const ir_loop_entry *entry = self->entries[loop->id];
    int *sums = PS_NEW_ARRAY(self->arena, int, self->forward->element->id_count);
    for (int i = 0; i < entry->variables.count; i++) {
        const ir_inst *variable = entry->variables.items[i].variable;
        if (is_carried(self, &entry->variables.items[i]))
            sums[variable->id] = variable->id + 1;
    }
    IR_FOR_EACH_WITHIN (inst, loop)
        if (ir_is_active(self, inst) && !follow_sums(sums, inst))
            return NULL;
    return sums;
}

static bool is_own_subscript(const ir_inst *loop, const ir_inst *access, int axis) {
    int64_t offset = 0;
    return ir_follows_counter(loop, access, axis, &offset) && !offset;
}

// Whether the cotangents of an array are only added to, only read, or each one round's own.
static bool suits_any_order(const ir_reverser *self, const ir_inst *loop, const ir_memory *memory) {
    bool only_reads = true, only_adds = true;
    unsigned own_axes = memory->space == IR_SHARED ? 0 : ~0U;
    IR_FOR_EACH_WITHIN (inst, loop) {
        if (inst->memory != memory || !ir_is_mutable_access(inst) || !ir_is_active(self, inst))
            continue;
        only_reads &= inst->op == IR_GATHER;
        only_adds &= ir_is_addition(inst);
        for (int axis = 0; axis < memory->rank; axis++)
            if (!is_own_subscript(loop, inst, axis))
                own_axes &= ~(1U << axis);
    }
    return only_reads || only_adds || own_axes & ((1U << memory->rank) - 1);
}

// A sum leaves its loop in its own variable or in those of the exit that was taken. The others'
// cotangents are zero.
static ir_inst *cotangent_of_sum(ir_reverser *self, const ir_loop_entry *entry, const int *sums,
                                 const ir_inst *carried) {
    ir_builder *builder = &self->builder;
    ir_inst *total = ir_integer(builder, ir_cotangent_type(carried->type), 0);
    for (int i = 0; i < entry->variables.count; i++) {
        const ir_inst *variable = entry->variables.items[i].variable;
        if (sums[variable->id] != sums[carried->id])
            continue;
        ir_inst *share = ir_get(builder, self->cotangents[variable->id]);
        total = ir_sum_of_shares(builder, total, ir_convert(builder, total->type, share));
    }
    return total;
}

static void set_cotangents(ir_reverser *self, const ir_loop_entry *entry, ir_inst *const *totals) {
    for (int i = 0; i < entry->variables.count; i++)
        if (totals[i])
            ir_set(&self->builder, self->cotangents[entry->variables.items[i].variable->id],
                   totals[i]);
}

static bool may_get_lost(const ir_inst *loop) {
    for (const ir_inst *inst = loop->body->first; inst; inst = inst->next)
        if (inst->op == IR_IS_LOST)
            return true;
    return false;
}

bool ir_reverse_in_order(ir_reverser *self, const ir_inst *loop) {
    ir_builder *builder = &self->builder;
    const ir_loop_entry *entry = self->entries[loop->id];
    const int *sums = find_sums(self, loop);
    for (int i = 0; sums && i < entry->arrays.count; i++)
        if (!suits_any_order(self, loop, entry->arrays.items[i].memory))
            return false;
    if (!sums)
        return false;
    ir_inst **totals = PS_NEW_ARRAY(self->arena, ir_inst *, entry->variables.count);
    for (int i = 0; i < entry->variables.count; i++)
        if (is_carried(self, &entry->variables.items[i]))
            totals[i] = cotangent_of_sum(self, entry, sums, entry->variables.items[i].variable);
    ir_inst *whole = ir_open(builder, IR_BLOCK, NULL);
    ir_inst *copy = self->values[loop->id] = ir_copy_with(builder, self->values, loop);
    if (loop->op == IR_FOR)
        self->values[ir_counter(loop)->id] = ir_copy_with(builder, self->values, ir_counter(loop));
    set_cotangents(self, entry, totals);
    ir_exit_if(builder, ir_reverse_region(self, loop), whole);
    if (may_get_lost(loop))
        ir_exit_if(builder, ir_emit(builder, (ir_inst){.op = IR_IS_LOST}), whole);
    ir_close(builder, copy);
    ir_close(builder, whole);
    set_cotangents(self, entry, totals);
    return true;
}
