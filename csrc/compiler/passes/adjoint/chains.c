// A *chain* is a variable that a loop carries, with the values that it passes through unscaled: by
// additions, and by choices between it and something else. Sums, running maxima and the nearest hit
// so far are chains. Where a choice takes something else, the chain is *reset*.
//
// A chain's cotangent is that of its end as far back as its last reset, and zero before. So the
// loop's first replay notes each value's *origin*: the round of that reset, from 1, or else 0.
#include "compiler/passes/adjoint/state.h"

// The operands, as bits, through which a chain may pass.
static unsigned links_of(const ir_inst *inst) {
    switch (inst->op) {
    case IR_SUB:
    case IR_CONVERT:
    case IR_SET:
        return 1;
    case IR_ADD:
    case IR_MIN:
    case IR_MAX:
        return 3;
    case IR_FMA:
        return 4;
    case IR_SELECT:
        return 6;
    default:
        return 0;
    }
}

static bool is_choice(const ir_inst *inst) {
    return inst->op == IR_SELECT || inst->op == IR_MIN || inst->op == IR_MAX;
}

static bool is_sum(const ir_inst *inst) {
    return inst->op == IR_ADD || inst->op == IR_SUB || inst->op == IR_FMA;
}

// Those that are in a chain, as bits.
static unsigned chained_operands(const ir_chains *chains, const ir_inst *inst) {
    unsigned operands = 0;
    for (int i = 0; i < inst->arg_count; i++)
        operands |= (unsigned)(chains->heads[inst->args[i]->id] != NULL) << i;
    return operands;
}

// Puts `inst` in the chain of `source`. False if it is in another.
static bool join(ir_chains *chains, const ir_inst *inst, const ir_inst *source, bool *has_grown) {
    const ir_inst **own = &chains->heads[inst->id], *head = chains->heads[source->id];
    *has_grown |= head && !*own;
    *own = *own ? *own : head;
    return !head || *own == head;
}

// False if it does anything else with a chain.
static bool follow(ir_chains *chains, const ir_inst *inst, bool *has_grown) {
    if (inst->op == IR_GET)
        return join(chains, inst, inst->link, has_grown);
    unsigned operands = chained_operands(chains, inst);
    bool is_sound = !(operands & ~links_of(inst)) && !(inst->op == IR_ADD && operands == 3);
    for (int i = 0; is_sound && i < inst->arg_count; i++)
        is_sound = join(chains, inst->op == IR_SET ? inst->link : inst, inst->args[i], has_grown);
    return is_sound;
}

static void describe(ir_reverser *self, const ir_inst *loop, ir_chains *chains) {
    IR_FOR_EACH_WITHIN (inst, loop) {
        if (!ir_is_active(self, inst))
            continue;
        const ir_inst *head = chains->heads[(inst->op == IR_SET ? inst->link : inst)->id];
        unsigned operands = chained_operands(chains, inst);
        chains->resets |=
            head && (is_choice(inst) || inst->op == IR_SET) && operands != links_of(inst);
        // A tie is not shared, which would scale the chain. An outer loop may have chosen.
        if (head && (inst->op == IR_MIN || inst->op == IR_MAX) && !self->tie_winners[inst->id])
            self->tie_winners[inst->id] = operands & 1 ? 1 : 2;
        bool sets_other = inst->op == IR_SET && !head && !ir_lies_in(inst->link, loop);
        chains->uses_every_round |=
            (head && is_sum(inst)) || sets_other || ir_is_write(inst) || inst->op == IR_BARRIER;
    }
}

// An outer variable with a `link` is set only on the way out of the loop.
bool ir_is_carried(const ir_reverser *self, const ir_inst *variable) {
    return ir_is_active(self, variable) && !variable->link;
}

ir_chains *ir_find_chains(ir_reverser *self, const ir_inst *loop) {
    const ir_loop_entry *entry = self->entries[loop->id];
    int ids = self->forward->element->id_count;
    ir_chains *chains = PS_NEW(self->arena, ir_chains);
    chains->heads = PS_NEW_ARRAY(self->arena, const ir_inst *, ids);
    for (int i = 0; i < entry->variables.count; i++) {
        const ir_inst *variable = entry->variables.items[i].variable;
        chains->heads[variable->id] = ir_is_carried(self, variable) ? variable : NULL;
    }
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        ps_charge_steps(self->arena, ids);
        IR_FOR_EACH_WITHIN (inst, loop)
            if (ir_is_active(self, inst) && !follow(chains, inst, &has_grown))
                return NULL;
    }
    describe(self, loop, chains);
    if (!chains->resets)
        return chains;
    chains->origins = PS_NEW_ARRAY(self->arena, ir_inst *, ids);
    for (int i = 0; i < entry->variables.count; i++)
        if (chains->heads[entry->variables.items[i].variable->id])
            chains->origins[entry->variables.items[i].variable->id] =
                ir_variable(&self->builder, entry->rounds->type, "origin");
    return chains;
}

static ir_inst *origin_of(ir_reverser *self, const ir_loop_entry *entry, const ir_inst *value) {
    return entry->chains->heads[value->id] ? entry->chains->origins[value->id]
                                           : ir_get(&self->builder, entry->rounds);
}

static ir_inst *find_origin(ir_reverser *self, const ir_loop_entry *entry, const ir_inst *old) {
    ir_builder *builder = &self->builder;
    if (old->op == IR_VAR)
        return ir_variable(builder, entry->rounds->type, "origin");
    if (old->op == IR_GET)
        return ir_get(builder, entry->chains->origins[old->link->id]);
    if (!is_choice(old))
        return origin_of(self, entry,
                         old->args[__builtin_ctz(chained_operands(entry->chains, old))]);
    bool is_select = old->op == IR_SELECT;
    int side = is_select ? 0 : self->tie_winners[old->id] >> 1;
    const ir_inst *taken = old->args[is_select + side], *other = old->args[is_select + !side];
    ir_inst *is_taken =
        is_select ? ir_replayed(self, old->args[0])
                  : ir_binary(builder, IR_EQ, ir_replayed(self, taken), ir_replayed(self, old));
    ir_inst *origin = origin_of(self, entry, taken);
    return ir_select(builder, is_taken, origin, origin_of(self, entry, other));
}

void ir_trace_origin(ir_reverser *self, const ir_loop_entry *entry, const ir_inst *old) {
    const ir_chains *chains = entry->chains;
    if (old->op == IR_SET && chains->heads[old->link->id])
        ir_set(&self->builder, chains->origins[old->link->id],
               origin_of(self, entry, old->args[0]));
    else if (chains->heads[old->id])
        chains->origins[old->id] = find_origin(self, entry, old);
}
