// Addresses and copies among the several memories that stand for one of the forward kernel's.
#include "compiler/passes/adjoint/state.h"

static bool is_per_instance_field(const ir_reverser *self, const ir_memory *memory) {
    const ir_argument *argument =
        memory->space == IR_TABLE ? NULL : ir_stand_in_of(memory)->argument;
    ps_role role = argument ? self->forward->signature.params[argument->use.param].role : 0;
    return argument && role != PS_ROLE_GATHER && role != PS_ROLE_SCATTER;
}

// What gives the length of an axis of the forward `memory`.
static const ir_memory *measure_of(ir_reverser *self, const ir_memory *memory, int axis) {
    return memory->lengths[axis] ? memory : ir_argument_memory(self, IR_USE_VALUE, memory);
}

// A load may run where its guard does not hold, so it cannot rely on that.
static ir_inst *clamped(ir_reverser *self, const ir_memory *memory, int axis, ir_inst *subscript) {
    return ir_clamp_to_axis(&self->builder, measure_of(self, memory, axis), axis, subscript);
}

static ir_inst *subscript_of(ir_reverser *self, const ir_inst *access, int axis) {
    if (ir_is_subscripted(access))
        return ir_replayed(self, access->args[axis]);
    if (access->args[0]->op == IR_OFFSET)
        return ir_replayed(self, access->args[0]->args[axis]);
    ir_inst *rest = ir_with_integer(&self->builder, IR_DIV, ir_replayed(self, access->args[0]),
                                    ir_memory_span(access->memory, axis + 1));
    return ir_with_integer(&self->builder, IR_REM, rest, access->memory->lengths[axis]);
}

ir_element ir_element_like(ir_reverser *self, const ir_inst *access, const ir_memory *memory,
                           bool to_read) {
    ir_element element = {.memory = memory, .is_here = is_per_instance_field(self, memory)};
    for (int axis = 0; axis < access->memory->rank; axis++) {
        ir_inst *subscript = subscript_of(self, access, axis);
        element.subscripts[axis] = to_read && ir_is_write(access)
                                       ? clamped(self, access->memory, axis, subscript)
                                       : subscript;
    }
    return element;
}

static void copy_axes(ir_reverser *self, const ir_memory *memory, ir_element *to, ir_element *from,
                      int axis) {
    ir_builder *builder = &self->builder;
    if (axis == memory->rank) {
        ir_scatter(builder, to, ir_gather(builder, from));
        return;
    }
    ir_inst *loop =
        ir_open_count(builder, ir_extent(builder, measure_of(self, memory, axis), axis));
    to->subscripts[axis] = ir_counter(loop);
    from->subscripts[axis] = clamped(self, memory, axis, ir_counter(loop));
    copy_axes(self, memory, to, from, axis + 1);
    ir_close(builder, loop);
}

static bool is_shared(const ir_memory *array) {
    return ir_stand_in_of(array)->home == IR_SHARED;
}

int64_t ir_scalars_to_stack(const ir_reverser *self, const ir_memory *array) {
    int members = is_shared(array) ? self->forward->signature.group_size : 1;
    return (ir_memory_span(array, 0) + members - 1) / members;
}

static void wait_for_group(ir_reverser *self, const ir_memory *array) {
    if (is_shared(array) && self->forward->signature.group_size > 1)
        ir_emit(&self->builder, (ir_inst){.op = IR_BARRIER});
}

// Opens a loop over the instance's part of an array, and gives each round's *offset.
static ir_inst *open_part(ir_reverser *self, const ir_memory *array, ir_inst **offset) {
    ir_builder *builder = &self->builder;
    int members = self->forward->signature.group_size;
    wait_for_group(self, array);
    ir_inst *loop =
        ir_open_count(builder, ir_integer(builder, PS_I32, ir_scalars_to_stack(self, array)));
    *offset = ir_counter(loop);
    if (is_shared(array)) {
        ir_inst *member =
            ir_emit(builder, (ir_inst){.op = IR_GROUP_MEMBER, .type = PS_I32, .high = members});
        *offset = ir_with_integer(builder, IR_MUL, *offset, members);
        *offset = ir_binary(builder, IR_ADD, *offset, member);
        *offset = ir_with_integer(builder, IR_MIN, *offset, ir_memory_span(array, 0) - 1);
    }
    return loop;
}

static void close_part(ir_reverser *self, const ir_memory *array, ir_inst *loop) {
    ir_close(&self->builder, loop);
    wait_for_group(self, array);
}

void ir_copy_whole(ir_reverser *self, const ir_memory *memory, const ir_memory *to,
                   const ir_memory *from) {
    if (memory->space == IR_FIELD) {
        copy_axes(self, memory, &(ir_element){to, is_per_instance_field(self, to), {NULL}},
                  &(ir_element){from, is_per_instance_field(self, from), {NULL}}, 0);
        return;
    }
    ir_inst *offset = NULL, *loop = open_part(self, to, &offset);
    ir_store(&self->builder, to, offset, ir_load(&self->builder, from, offset));
    close_part(self, to, loop);
}

void ir_move_stacked(ir_reverser *self, const ir_memory *array, const ir_memory *stack,
                     ir_inst *slot, bool is_push) {
    ir_builder *builder = &self->builder;
    ir_inst *start = ir_with_integer(builder, IR_MUL, slot, ir_scalars_to_stack(self, array));
    ir_inst *offset = NULL, *loop = open_part(self, array, &offset);
    ir_inst *stacked = ir_binary(builder, IR_ADD, start, ir_counter(loop));
    if (is_push)
        ir_store(builder, stack, stacked, ir_load(builder, array, offset));
    else
        ir_store(builder, array, offset, ir_load(builder, stack, stacked));
    close_part(self, array, loop);
}
