// The rules for memory. A read adds its cotangent to the element's, an addition copies the
// element's, and any other write takes it away.
#include "compiler/passes/adjoint/state.h"

// A store need not clear a cotangent that nothing earlier will look at.
static bool changes_cotangent(const ir_reverser *self, const ir_inst *access) {
    if (ir_is_addition(access))
        return false;
    return access->op == IR_GATHER || self->request->is_wanted[access->memory->param] ||
           !ir_is_sole_write(self->arena, self->forward->element, access);
}

// By parameter: whether its seed is not enough. An output's old arrays pass their cotangents on
// wherever they are not written.
static const bool *find_changed_cotangents(const ir_reverser *self) {
    const ps_kernel_signature *signature = &self->forward->signature;
    bool *changes = PS_NEW_ARRAY(self->arena, bool, signature->param_count);
    for (int i = 0; i < signature->param_count; i++)
        changes[i] = signature->params[i].role == PS_ROLE_OUTPUT && self->request->is_wanted[i];
    IR_FOR_EACH (inst, self->forward->element)
        if (ir_is_active(self, inst) && ir_is_mutable_access(inst) &&
            inst->memory->space == IR_FIELD && !changes[inst->memory->param])
            changes[inst->memory->param] = changes_cotangent(self, inst);
    return changes;
}

static const ir_memory *field_cotangent(ir_reverser *self, const ir_memory *field, bool changes) {
    if (!changes)
        return ir_argument_memory(self, IR_USE_SEED, field);
    const ir_memory *gradient = ir_argument_memory(self, IR_USE_GRADIENT, field);
    if (!ir_is_scatter(self->forward, field) && self->request->is_seeded[field->param])
        ir_copy_whole(self, field, gradient, ir_argument_memory(self, IR_USE_SEED, field));
    return gradient;
}

static void start_shared(ir_reverser *self, const ir_memory *memory) {
    self->replayed[memory->id] = &ir_declare_like(self, memory, IR_SHARED)->memory;
    if (self->activity.is_active_memory[memory->id])
        self->array_cotangents[memory->id] = &ir_declare_like(self, memory, IR_SHARED)->memory;
}

void ir_start_memories(ir_reverser *self) {
    const bool *changes = find_changed_cotangents(self);
    for (int i = 0; i < self->forward->signature.field_count; i++) {
        const ir_memory *field = self->forward->field_memories[i];
        if (field->is_stable)
            continue;
        self->replayed[field->id] = ir_argument_memory(self, IR_USE_WORK, field);
        if (self->activity.is_active_memory[field->id] && !self->request->is_election)
            self->array_cotangents[field->id] = field_cotangent(self, field, changes[field->param]);
    }
    IR_FOR_EACH (inst, self->forward->element)
        if (inst->memory && inst->memory->space == IR_SHARED && !self->replayed[inst->memory->id])
            start_shared(self, inst->memory);
}

// The number of the scalar that a LOAD of a `<>` element or a CONSTANT gives.
static int64_t part_read_by(const ir_inst *read) {
    if (read->op == IR_CONSTANT)
        return read->detail.index;
    int64_t part = 0;
    for (int axis = 0; axis < read->memory->rank; axis++)
        part = part * read->memory->lengths[axis] + read->args[0]->args[axis]->detail.integer;
    return part;
}

void ir_reverse_read(ir_reverser *self, const ir_inst *read, ir_inst *cotangent) {
    ir_builder *builder = &self->builder;
    const ir_memory *memory = read->memory;
    if (read->op != IR_GATHER) {
        ir_inst *share = ir_gradient_share(self, memory, part_read_by(read));
        ir_set(builder, share, ir_sum_of_shares(builder, ir_get(builder, share), cotangent));
        return;
    }
    const ir_memory *target = memory->is_stable ? ir_argument_memory(self, IR_USE_GRADIENT, memory)
                                                : self->array_cotangents[memory->id];
    ir_element element = ir_element_like(self, read, target, true);
    if (memory->is_stable)
        cotangent = ir_convert(builder, target->type, cotangent);
    if (memory->space == IR_PRIVATE || element.is_here)
        ir_scatter(builder, &element,
                   ir_binary(builder, IR_ADD, ir_gather(builder, &element), cotangent));
    else
        ir_scatter_atomically(builder, IR_ATOMIC_ADD, &element, cotangent, NULL);
}

static ir_inst *take_cotangent(ir_reverser *self, const ir_inst *write) {
    ir_builder *builder = &self->builder;
    const ir_memory *memory = write->memory;
    if (memory->is_stable) {
        ir_element seed =
            ir_element_like(self, write, ir_argument_memory(self, IR_USE_SEED, memory), false);
        return ir_load(builder, seed.memory, ir_offset(builder, &seed));
    }
    const ir_memory *cotangents = self->array_cotangents[memory->id];
    ir_element element = ir_element_like(self, write, cotangents, false);
    ir_inst *zero = ir_integer(builder, cotangents->type, 0);
    // Members of a group may all store the same value, whose cotangent must count only once.
    if (memory->space == IR_SHARED && !ir_is_addition(write))
        return ir_scatter_atomically(builder, IR_ATOMIC_EXCHANGE, &element, zero, NULL);
    ir_element source = ir_element_like(self, write, cotangents, true);
    ir_inst *cotangent = ir_gather(builder, &source);
    const ir_argument *argument = ir_stand_in_of(cotangents)->argument;
    if (!ir_is_addition(write) && !(argument && argument->use.kind == IR_USE_SEED))
        ir_scatter(builder, &element, zero);
    return cotangent;
}

void ir_reverse_write(ir_reverser *self, const ir_inst *write) {
    ir_inst *elected = ir_needs_claim(self, write)
                           ? ir_open(&self->builder, IR_IF, ir_has_won_claim(self, write))
                           : NULL;
    ir_add_share(self, write->args[write->arg_count - 1], take_cotangent(self, write));
    if (elected)
        ir_close(&self->builder, elected);
}
