// Gathers and scatters whose argument is a window of the array that the kernel sees.
//
// This is part of lowering because later passes run loads where the source does not, and those
// must not count as reads beyond the window.
#include <string.h>

#include "compiler/ir/lower.h"

// Where the numbers of a parameter's axis start in the constant.
static int first_number(const ir_windows *windows, int param, int axis) {
    int count = 0;
    for (int i = 0; i < param; i++)
        count += __builtin_popcount(windows->params[i].axes);
    if (axis > 0)
        count += __builtin_popcount(windows->params[param].axes & ((1U << axis) - 1));
    return count * IR_WINDOW_NUMBERS;
}

void ir_describe_windows(ir_lowering *self) {
    int count = self->entry->parameter_count;
    ps_param *params = PS_NEW_ARRAY(self->arena, ps_param, count + 1);
    memcpy(params, self->params, (size_t)count * sizeof *params);
    params[count] = (ps_param){.name = "windows.numbers",
                               .declaration = "windows",
                               .role = PS_ROLE_CONSTANT,
                               .first_field = self->fields.count,
                               .field_count = 1};
    self->params = params;
    ir_leaf_shape shape = {.path = "",
                           .scalar = self->windows->is_wide ? PS_I64 : PS_I32,
                           .rank = 1,
                           .lengths = {first_number(self->windows, count, 0)}};
    ir_memory *memory = ir_new_memory(self, IR_FIELD, params[count].name, &shape);
    memory->field = self->fields.count;
    memory->is_stable = true;
    ps_field field = {
        .path = "", .scalar = shape.scalar, .param = count, .rank = 1, .lengths = {*shape.lengths}};
    PS_APPEND(self->arena, self->fields, field);
    PS_APPEND(self->arena, self->field_memories, memory);
    self->is_clamped = PS_NEW_ARRAY(self->arena, bool, self->fields.count);
}

static int param_of(const ir_lowering *self, const ir_memory *memory) {
    return self->fields.items[memory->field].param;
}

bool ir_is_window(const ir_lowering *self, const ir_memory *memory, int axis) {
    return self->windows && memory && memory->space == IR_FIELD &&
           self->windows->params[param_of(self, memory)].axes >> axis & 1;
}

// The mask changes no value. It gives the number a range, which keeps subscripts in 32 bits.
ir_inst *ir_window_number(ir_lowering *self, const ir_memory *memory, int axis, int which) {
    ir_builder *builder = &self->builder;
    const ir_memory *numbers = self->field_memories.items[self->field_memories.count - 1];
    int index = first_number(self->windows, param_of(self, memory), axis) + which;
    ir_inst *number = ir_emit(builder, (ir_inst){.op = IR_CONSTANT,
                                                 .type = numbers->type,
                                                 .memory = numbers,
                                                 .detail.index = index});
    if (!self->windows->is_wide)
        number = ir_with_integer(builder, IR_AND, number, IR_NARROW_WINDOW_LIMIT - 1);
    return ir_convert(builder, PS_I64, number);
}

// Whether `index` is within the depth of this instance's position, or of the edge if that is past.
static ir_inst *is_near(ir_lowering *self, const ir_memory *memory, int axis, ir_inst *index) {
    ir_builder *builder = &self->builder;
    ir_inst *centre = ir_emit(
        builder, (ir_inst){.op = IR_POSITION, .type = PS_I64, .detail.axis = (int16_t)axis});
    ir_inst *last = ir_with_integer(builder, IR_SUB, ir_extent(self, memory, axis), 1);
    centre = ir_binary(builder, IR_MIN, centre, last);
    ir_inst *depth = ir_window_number(self, memory, axis, IR_WINDOW_DEPTH);
    ir_inst *lowest = ir_binary(builder, IR_SUB, centre, depth);
    ir_inst *highest = ir_binary(builder, IR_ADD, centre, depth);
    ir_inst *is_past_lowest = ir_binary(builder, IR_LE, lowest, index);
    return ir_both(builder, is_past_lowest, ir_binary(builder, IR_LE, index, highest));
}

ir_inst *ir_enter_window(ir_lowering *self, const ir_memory *memory, int axis, ir_site site,
                         ir_inst *index, ir_inst **is_allowed) {
    ir_builder *builder = &self->builder;
    ir_inst *length = ir_emit(
        builder,
        (ir_inst){.op = IR_EXTENT, .type = PS_I64, .memory = memory, .detail.axis = (int16_t)axis});
    ir_inst *local =
        ir_binary(builder, IR_SUB, index, ir_window_number(self, memory, axis, IR_WINDOW_CORNER));
    ir_inst *held = ir_with_integer(builder, IR_MAX, local, 0);
    held = ir_binary(builder, IR_MIN, held, ir_with_integer(builder, IR_SUB, length, 1));
    ir_inst *is_inside = ir_binary(builder, IR_EQ, held, local);
    if (self->windows->params[param_of(self, memory)].tied_axes >> axis & 1)
        is_inside = ir_both(builder, is_inside, is_near(self, memory, axis, index));
    site.kind = IR_SITE_HALO;
    ir_inst *is_fault = ir_unary(builder, IR_NOT, is_inside);
    ir_fault_if(self, ir_both(builder, is_allowed ? *is_allowed : NULL, is_fault), site, index,
                length);
    if (is_allowed)
        *is_allowed = ir_both(builder, *is_allowed, is_inside);
    return held;
}
