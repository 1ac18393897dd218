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
        } else if (ir_is_mutable_access(inst) && !is_local[inst->memory->id] &&
                   !self->sources[inst->id]) {
            ir_outer_array *array = outer_array(self, entry, inst->memory);
            *(inst->op == IR_GATHER ? &array->is_read : &array->is_written) = true;
        }
    }
}

static bool is_written_between(ir_reverser *self, const ir_memory *memory, const ir_inst *first,
                               const ir_inst *end) {
    ps_charge_steps(self->arena, self->forward->element->id_count);
    for (const ir_inst *inst = first; inst != end; inst = ir_following(inst))
        if (ir_is_write(inst) && inst->memory == memory)
            return true;
    return false;
}

// Whether the replay of the loop's region writes the memory after it.
static bool is_written_after(ir_reverser *self, const ir_inst *loop, const ir_memory *memory) {
    const ir_inst *region = ir_loop_around(loop);
    return is_written_between(self, memory, ir_after(loop), region ? ir_after(region) : NULL);
}

static bool is_as_given(ir_reverser *self, const ir_inst *loop, const ir_memory *memory) {
    return memory->space == IR_FIELD && !ir_is_in_loop(loop) &&
           !is_written_between(self, memory, ir_region_start(self, NULL), loop);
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
    ir_stand_in *snapshot = ir_declare_like(self, memory, is_shared ? IR_SHARED : IR_PRIVATE);
    snapshot->unsaved_at = is_scatter ? loop : NULL;
    return &snapshot->memory;
}

static void declare_copies(ir_reverser *self, const ir_inst *loop, ir_outer_array *array) {
    bool changes_later = is_written_after(self, loop, array->memory);
    // A loop that jumps has no one end at which to take a copy.
    array->has_slices = array->is_written && !(changes_later && self->jumps[loop->id]) &&
                        ir_find_slices(self, loop, array->memory);
    if ((array->has_slices || !array->is_written) && is_as_given(self, loop, array->memory))
        array->copy = ir_argument_memory(self, IR_USE_VALUE, array->memory);
    else if (array->is_written || changes_later)
        array->copy = ir_declare_snapshot(self, loop, array->memory);
    if (array->has_slices && changes_later)
        array->end = ir_declare_snapshot(self, loop, array->memory);
}

void ir_declare_entry(ir_reverser *self, const ir_inst *loop) {
    ir_loop_entry *entry = self->entries[loop->id] = PS_NEW(self->arena, ir_loop_entry);
    bool is_short = loop->op == IR_FOR && ps_scalar_bytes(ir_counter(loop)->type) <= 4;
    entry->rounds = ir_variable(&self->builder, is_short ? PS_U32 : PS_I64, "rounds");
    find_outer_state(self, loop, entry);
    entry->chains = ir_plan_in_order(self, loop);
    for (int i = 0; i < entry->arrays.count; i++)
        if (entry->arrays.items[i].is_read)
            declare_copies(self, loop, &entry->arrays.items[i]);
}

ir_inst *ir_count_round(ir_builder *builder, ir_inst *rounds) {
    ir_inst *round = ir_with_integer(builder, IR_ADD, ir_get(builder, rounds), 1);
    ir_set(builder, rounds, round);
    return round;
}

// Only a snapshot has to be filled. Snapshots are private until ir_settle_memories, unlike VALUEs.
static void save_array(ir_reverser *self, const ir_memory *memory, const ir_memory **copy) {
    const ir_memory *current = self->replayed[memory->id];
    if (!*copy)
        *copy = current;
    else if ((*copy)->space == IR_PRIVATE && !ir_stand_in_of(*copy)->unsaved_at)
        ir_copy_whole(self, memory, *copy, current);
}

void ir_save_entry(ir_reverser *self, const ir_inst *loop) {
    ir_builder *builder = &self->builder;
    const ir_loop_entry *entry = self->entries[loop->id];
    for (int i = 0; i < entry->variables.count; i++) {
        const ir_outer_variable *outer = &entry->variables.items[i];
        ir_set(builder, outer->copy, ir_get(builder, self->values[outer->variable->id]));
    }
    for (int i = 0; i < entry->arrays.count; i++)
        if (entry->arrays.items[i].is_read)
            save_array(self, entry->arrays.items[i].memory, &entry->arrays.items[i].copy);
}

void ir_save_end(ir_reverser *self, const ir_inst *loop) {
    const ir_loop_entry *entry = self->entries[loop->id];
    for (int i = 0; i < entry->arrays.count; i++)
        if (entry->arrays.items[i].has_slices)
            save_array(self, entry->arrays.items[i].memory, &entry->arrays.items[i].end);
}

static void use_copies(ir_reverser *self, const ir_inst *loop, const ir_outer_array *array) {
    self->replayed[array->memory->id] = array->has_slices ? NULL : array->copy;
    IR_FOR_EACH_WITHIN (inst, loop)
        if (array->has_slices && inst->op == IR_GATHER && inst->memory == array->memory)
            self->sources[inst->id] = self->sees_end[inst->id] ? array->end : array->copy;
}

void ir_reverse_loop(ir_reverser *self, const ir_inst *loop) {
    const ir_loop_entry *entry = self->entries[loop->id];
    for (int i = 0; i < entry->variables.count; i++)
        self->values[entry->variables.items[i].variable->id] = entry->variables.items[i].copy;
    for (int i = 0; i < entry->arrays.count; i++)
        use_copies(self, loop, &entry->arrays.items[i]);
    if (entry->chains)
        ir_reverse_in_order(self, loop);
    else
        ir_reverse_backwards(self, loop);
}
