// Loops whose rounds can be reversed in any order, because each one's cotangents are known from the
// start. That holds if every active variable that they carry is a chain; see chains.c. Such a loop
// keeps its form and its direction, and needs no checkpoints.
#include "compiler/passes/adjoint/state.h"

typedef struct {
    ir_reverser *reverser;
    const ir_loop_entry *entry;
    // As the loop left them, for each of the entry's variables that is active, or has an origin.
    ir_inst **cotangents, **origins;
} reversal;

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

ir_chains *ir_plan_in_order(ir_reverser *self, const ir_inst *loop) {
    const ir_loop_entry *entry = self->entries[loop->id];
    for (int i = 0; i < entry->arrays.count; i++)
        if (!suits_any_order(self, loop, entry->arrays.items[i].memory))
            return NULL;
    return ir_find_chains(self, loop);
}

static reversal start_reversal(ir_reverser *self, const ir_loop_entry *entry) {
    reversal at = {self, entry, PS_NEW_ARRAY(self->arena, ir_inst *, entry->variables.count),
                   PS_NEW_ARRAY(self->arena, ir_inst *, entry->variables.count)};
    for (int i = 0; i < entry->variables.count; i++) {
        const ir_inst *variable = entry->variables.items[i].variable;
        if (ir_is_active(self, variable))
            at.cotangents[i] = ir_get(&self->builder, self->cotangents[variable->id]);
        if (entry->chains->resets && entry->chains->heads[variable->id])
            at.origins[i] = ir_get(&self->builder, entry->chains->origins[variable->id]);
    }
    return at;
}

// After a round. A chain leaves its loop in its own variable or in those of the exit that was
// taken, and the others' cotangents are zero.
static ir_inst *cotangent_of_chain(const reversal *at, const ir_inst *head, ir_inst *round) {
    ir_builder *builder = &at->reverser->builder;
    ir_inst *zero = ir_integer(builder, ir_cotangent_type(head->type), 0), *total = zero;
    for (int i = 0; i < at->entry->variables.count; i++) {
        if (at->entry->chains->heads[at->entry->variables.items[i].variable->id] != head)
            continue;
        ir_inst *share = ir_convert(builder, zero->type, at->cotangents[i]);
        if (at->origins[i])
            share =
                ir_select(builder, ir_binary(builder, IR_LE, at->origins[i], round), share, zero);
        total = ir_sum_of_shares(builder, total, share);
    }
    return total;
}

// An exit's variables have their cotangents only in the round that leaves. An inner loop would
// otherwise take them for its own in every round.
static void set_cotangents(const reversal *at, ir_inst *round, ir_inst *has_left) {
    ir_reverser *self = at->reverser;
    ir_builder *builder = &self->builder;
    for (int i = 0; i < at->entry->variables.count; i++) {
        const ir_inst *variable = at->entry->variables.items[i].variable;
        ir_inst *given = at->cotangents[i];
        if (given)
            ir_set(builder, self->cotangents[variable->id],
                   ir_is_carried(self, variable)
                       ? cotangent_of_chain(at, variable, round)
                       : ir_select(builder, has_left, given, ir_integer(builder, given->type, 0)));
    }
}

static ir_inst *is_wanted_round(const reversal *at, ir_inst *round) {
    ir_builder *builder = &at->reverser->builder;
    const ir_chains *chains = at->entry->chains;
    ir_inst *is_wanted = ir_integer(builder, PS_BOOL, chains->uses_every_round || !chains->resets);
    for (int i = 0; i < at->entry->variables.count; i++)
        if (at->origins[i])
            is_wanted = ir_binary(builder, IR_OR, is_wanted,
                                  ir_binary(builder, IR_EQ, at->origins[i], round));
    return is_wanted;
}

static bool may_get_lost(const ir_inst *loop) {
    for (const ir_inst *inst = loop->body->first; inst; inst = inst->next)
        if (inst->op == IR_IS_LOST)
            return true;
    return false;
}

void ir_reverse_in_order(ir_reverser *self, const ir_inst *loop) {
    ir_builder *builder = &self->builder;
    reversal at = start_reversal(self, self->entries[loop->id]);
    ir_inst *rounds = ir_variable(builder, at.entry->rounds->type, "rounds");
    ir_inst *whole = ir_open(builder, IR_BLOCK, NULL);
    ir_inst *copy = self->values[loop->id] = ir_copy_with(builder, self->values, loop);
    if (loop->op == IR_FOR)
        self->values[ir_counter(loop)->id] = ir_copy_with(builder, self->values, ir_counter(loop));
    ir_inst *round = ir_count_round(builder, rounds);
    ir_inst *has_left = ir_replay_region(self, loop, true);
    ir_inst *wanted = ir_open(builder, IR_IF, is_wanted_round(&at, round));
    set_cotangents(&at, round, has_left);
    ir_reverse_replayed(self, loop);
    ir_close(builder, wanted);
    ir_exit_if(builder, has_left, whole);
    if (may_get_lost(loop))
        ir_exit_if(builder, ir_emit(builder, (ir_inst){.op = IR_IS_LOST}), whole);
    ir_close(builder, copy);
    ir_close(builder, whole);
    set_cotangents(&at, ir_integer(builder, rounds->type, 0), ir_integer(builder, PS_BOOL, 0));
}
