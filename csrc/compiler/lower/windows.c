// Gathers and scatters whose argument is a window of the array that the kernel sees.
//
// This is part of lowering because later passes run loads where the source does not, and those
// must not count as reads beyond the window.
#include <string.h>

#include "compiler/lower/lower.h"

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
    memory->param = count;
    memory->is_stable = true;
    ps_field field = {
        .path = "", .scalar = shape.scalar, .param = count, .rank = 1, .lengths = {*shape.lengths}};
    PS_APPEND(self->arena, self->fields, field);
    PS_APPEND(self->arena, self->field_memories, memory);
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

typedef struct {
    ir_inst *first, *last;
} bounds;

static ir_inst *clamp(ir_builder *builder, ir_inst *index, bounds to) {
    return ir_binary(builder, IR_MIN, ir_binary(builder, IR_MAX, index, to.first), to.last);
}

static bounds window_bounds(ir_lowering *self, const ir_memory *memory, int axis) {
    ir_builder *builder = &self->builder;
    ir_inst *corner = ir_window_number(self, memory, axis, IR_WINDOW_CORNER);
    ir_inst *length = ir_emit(
        builder,
        (ir_inst){.op = IR_EXTENT, .type = PS_I64, .memory = memory, .detail.axis = (int16_t)axis});
    ir_inst *end = ir_binary(builder, IR_ADD, corner, length);
    return (bounds){corner, ir_with_integer(builder, IR_SUB, end, 1)};
}

// The part of `window` that is within the depth of the position, or of the edge if that is past it.
static bounds near_position(ir_lowering *self, const ir_memory *memory, int axis, bounds window,
                            ir_inst *last) {
    ir_builder *builder = &self->builder;
    ir_inst *centre = ir_emit(
        builder, (ir_inst){.op = IR_POSITION, .type = PS_I64, .detail.axis = (int16_t)axis});
    centre = ir_binary(builder, IR_MIN, centre, last);
    ir_inst *depth = ir_window_number(self, memory, axis, IR_WINDOW_DEPTH);
    ir_inst *lowest = ir_binary(builder, IR_SUB, centre, depth);
    ir_inst *highest = ir_binary(builder, IR_ADD, centre, depth);
    window.first = ir_binary(builder, IR_MAX, window.first, lowest);
    window.last = ir_binary(builder, IR_MIN, window.last, highest);
    return window;
}

static void check_halo(ir_lowering *self, const ir_memory *memory, int axis, ir_site site,
                       ir_inst *index, ir_inst **is_allowed) {
    ir_builder *builder = &self->builder;
    ir_inst *extent = ir_extent(self, memory, axis);
    bounds whole = {ir_integer(builder, PS_I64, 0), NULL};
    whole.last = ir_with_integer(builder, IR_SUB, extent, 1);
    bounds allowed = window_bounds(self, memory, axis);
    if (self->windows->params[param_of(self, memory)].tied_axes >> axis & 1)
        allowed = near_position(self, memory, axis, allowed, whole.last);
    index = clamp(builder, index, whole);
    ir_inst *is_before = ir_binary(builder, IR_LT, index, allowed.first);
    ir_inst *misses =
        ir_binary(builder, IR_OR, is_before, ir_binary(builder, IR_LT, allowed.last, index));
    site.kind = IR_SITE_HALO;
    ir_fault_if(self, ir_both(builder, is_allowed ? *is_allowed : NULL, misses), site, index,
                extent);
    if (is_allowed)
        *is_allowed = ir_both(builder, *is_allowed, ir_unary(builder, IR_NOT, misses));
}

// The window lies within the whole array, so its clamp stands for that one's too.
ir_inst *ir_enter_window(ir_lowering *self, const ir_memory *memory, int axis, ir_site site,
                         ir_inst *index, ir_inst **is_allowed) {
    if (!(self->windows->params[param_of(self, memory)].safe_axes >> axis & 1))
        check_halo(self, memory, axis, site, index, is_allowed);
    bounds window = window_bounds(self, memory, axis);
    return ir_binary(&self->builder, IR_SUB, clamp(&self->builder, index, window), window.first);
}
