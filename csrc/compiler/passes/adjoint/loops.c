// What a loop's reversal starts from: the variables and arrays that the loop found. The reversal
// works on its own copies of them, so dead code takes away each one that it does not need.
#include "compiler/passes/adjoint/state.h"

// A larger array of an output is copied to a stream.
enum { MAX_PRIVATE_SNAPSHOT_BYTES = 1024 };

static ir_outer_variable *outer_variable(ir_reverser *self, ir_loop_entry *entry,
                                         const ir_inst *variable) {
    ps_charge_steps(self->arena, entry->variables.count);
    for (int i = 0; i < entry->variables.count; i++)
        if (entry->variables.items[i].variable == variable)
            return &entry->variables.items[i];
    PS_APPEND(
        self->arena, entry->variables,
        (ir_outer_variable){.variable = variable,
                            .copy = ir_variable(&self->builder, variable->type, variable->name)});
    return &entry->variables.items[entry->variables.count - 1];
}

static ir_outer_array *outer_array(ir_reverser *self, ir_loop_entry *entry,
                                   const ir_memory *memory) {
    ps_charge_steps(self->arena, entry->arrays.count);
    for (int i = 0; i < entry->arrays.count; i++)
        if (entry->arrays.items[i].memory == memory)
            return &entry->arrays.items[i];
    PS_APPEND(self->arena, entry->arrays, (ir_outer_array){.memory = memory});
    return &entry->arrays.items[entry->arrays.count - 1];
}

static void find_outer_state(ir_reverser *self, const ir_inst *loop, ir_loop_entry *entry) {
    bool *is_local = PS_NEW_ARRAY(self->arena, bool, self->forward->memory_count);
    IR_FOR_EACH_WITHIN (inst, loop) {
        entry->has_barrier |= inst->op == IR_BARRIER;
        if (inst->op == IR_ARRAY)
            is_local[inst->memory->id] = true;
        if ((inst->op == IR_GET || inst->op == IR_SET) && !ir_lies_in(inst->link, loop)) {
            ir_outer_variable *variable = outer_variable(self, entry, inst->link);
            *(inst->op == IR_GET ? &variable->is_read : &variable->is_set) = true;
        } else if (ir_is_mutable_access(inst) && !is_local[inst->memory->id]) {
            ir_outer_array *array = outer_array(self, entry, inst->memory);
            *(inst->op == IR_GATHER ? &array->is_read : &array->is_written) = true;
        }
    }
}

// Whether the sweep of its region writes the memory in the loop or after it.
static bool is_written_from(ir_reverser *self, const ir_inst *loop, const ir_memory *memory) {
    const ir_inst *region = ir_enclosing(loop);
    while (region && !ir_is_loop(region))
        region = ir_enclosing(region);
    ps_charge_steps(self->arena, self->forward->element->id_count);
    for (const ir_inst *inst = loop, *end = region ? ir_after(region) : NULL; inst != end;
         inst = ir_following(inst))
        if (ir_is_write(inst) && inst->memory == memory)
            return true;
    return false;
}

// Without a barrier a member of a group sees no other's stores, so its copy may be private.
const ir_memory *ir_declare_snapshot(ir_reverser *self, const ir_inst *loop,
                                     const ir_memory *memory) {
    int64_t span = ir_memory_span(memory, 0);
    bool is_small = span && span <= MAX_PRIVATE_SNAPSHOT_BYTES / ps_scalar_bytes(memory->type);
    bool is_scatter = ir_is_scatter(self->forward, memory);
    if (memory->space == IR_FIELD && !is_scatter && !is_small)
        return ir_argument_memory(self, IR_USE_WORK, memory);
    bool is_shared = memory->space == IR_SHARED && self->entries[loop->id]->has_barrier;
    ir_stand_in *place = ir_declare_like(self, memory, is_shared ? IR_SHARED : IR_PRIVATE);
    place->unsaved_at = is_scatter ? loop : NULL;
    return &place->memory;
}

void ir_declare_entry(ir_reverser *self, const ir_inst *loop) {
    ir_loop_entry *entry = self->entries[loop->id] = PS_NEW(self->arena, ir_loop_entry);
    entry->rounds = ir_variable(&self->builder, PS_I64, "rounds");
    find_outer_state(self, loop, entry);
    for (int i = 0; i < entry->arrays.count; i++) {
        ir_outer_array *array = &entry->arrays.items[i];
        array->is_snapshot = array->is_read && is_written_from(self, loop, array->memory);
        if (array->is_snapshot)
            array->copy = ir_declare_snapshot(self, loop, array->memory);
    }
}

void ir_save_entry(ir_reverser *self, const ir_inst *loop) {
    ir_builder *builder = &self->builder;
    const ir_loop_entry *entry = self->entries[loop->id];
    for (int i = 0; i < entry->variables.count; i++) {
        const ir_outer_variable *outer = &entry->variables.items[i];
        ir_set(builder, outer->copy, ir_get(builder, self->values[outer->variable->id]));
    }
    for (int i = 0; i < entry->arrays.count; i++) {
        ir_outer_array *outer = &entry->arrays.items[i];
        const ir_memory *current = self->replayed[outer->memory->id];
        if (outer->is_snapshot && !ir_stand_in_of(outer->copy)->unsaved_at)
            ir_copy_whole(self, outer->memory, outer->copy, current);
        else if (outer->is_read && !outer->is_snapshot)
            outer->copy = current;
    }
}

void ir_reverse_loop(ir_reverser *self, const ir_inst *loop) {
    const ir_loop_entry *entry = self->entries[loop->id];
    for (int i = 0; i < entry->variables.count; i++)
        self->values[entry->variables.items[i].variable->id] = entry->variables.items[i].copy;
    for (int i = 0; i < entry->arrays.count; i++)
        self->replayed[entry->arrays.items[i].memory->id] = entry->arrays.items[i].copy;
    if (!ir_reverse_in_order(self, loop))
        ir_reverse_backwards(self, loop);
}
