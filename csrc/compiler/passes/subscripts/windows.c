// Gathers and scatters whose argument is a window of the array that the kernel sees.
#include "compiler/passes/subscripts/expand.h"

// Where the numbers of a parameter's axis start in the constant.
static int first_number(const ir_windows *windows, int param, int axis) {
    int count = 0;
    for (int i = 0; i < param; i++)
        count += __builtin_popcount(windows->params[i].axes);
    if (axis > 0)
        count += __builtin_popcount(windows->params[param].axes & ((1U << axis) - 1));
    return count * IR_WINDOW_NUMBERS;
}

void ir_add_window_numbers(ir_draft *draft) {
    const ir_windows *windows = draft->kernel->windows;
    if (!windows)
        return;
    const char *name = "windows.numbers";
    int param = ir_add_param(
        draft, (ps_param){.name = name, .declaration = "windows", .role = PS_ROLE_CONSTANT});
    ps_field field = {.path = "",
                      .scalar = windows->is_wide ? PS_I64 : PS_I32,
                      .rank = 1,
                      .lengths = {first_number(windows, param, 0)}};
    ir_add_field(draft, field, name);
}

bool ir_find_window(const ir_kernel *kernel, const ir_memory *memory, int axis,
                    ir_window_axis *found) {
    if (!kernel->windows || !memory || memory->space != IR_FIELD)
        return false;
    ir_window window = kernel->windows->params[memory->param];
    *found = (ir_window_axis){kernel, memory, axis, window.tied_axes >> axis & 1,
                              window.safe_axes >> axis & 1};
    return window.axes >> axis & 1;
}

// The mask changes no value. It gives the number a range, which keeps subscripts in 32 bits.
static ir_inst *number(ir_builder *builder, const ir_window_axis *window, int which) {
    const ir_kernel *kernel = window->kernel;
    const ir_memory *numbers = kernel->field_memories[kernel->signature.field_count - 1];
    int index = first_number(kernel->windows, window->memory->param, window->axis) + which;
    ir_inst *value = ir_emit(builder, (ir_inst){.op = IR_CONSTANT,
                                                .type = numbers->type,
                                                .memory = numbers,
                                                .detail.index = index});
    if (!kernel->windows->is_wide)
        value = ir_with_integer(builder, IR_AND, value, IR_NARROW_WINDOW_LIMIT - 1);
    return ir_convert(builder, PS_I64, value);
}

ir_inst *ir_whole_extent(ir_builder *builder, const ir_window_axis *window) {
    return number(builder, window, IR_WINDOW_WHOLE_EXTENT);
}

typedef struct {
    ir_inst *first, *last;
} bounds;

static bounds bounds_of(ir_builder *builder, const ir_window_axis *window) {
    ir_inst *corner = number(builder, window, IR_WINDOW_CORNER);
    ir_inst *end =
        ir_binary(builder, IR_ADD, corner, ir_extent(builder, window->memory, window->axis));
    return (bounds){corner, ir_with_integer(builder, IR_SUB, end, 1)};
}

// The part of `all` that is within the depth of the position, or of the edge if that is past it.
static bounds near_position(ir_builder *builder, const ir_window_axis *window, bounds all) {
    ir_inst *last = ir_with_integer(builder, IR_SUB, ir_whole_extent(builder, window), 1);
    ir_inst *centre =
        ir_emit(builder,
                (ir_inst){.op = IR_POSITION, .type = PS_I64, .detail.axis = (int16_t)window->axis});
    centre = ir_binary(builder, IR_MIN, centre, last);
    ir_inst *depth = number(builder, window, IR_WINDOW_DEPTH);
    all.first = ir_binary(builder, IR_MAX, all.first, ir_binary(builder, IR_SUB, centre, depth));
    all.last = ir_binary(builder, IR_MIN, all.last, ir_binary(builder, IR_ADD, centre, depth));
    return all;
}

ir_inst *ir_misses_window(ir_builder *builder, const ir_window_axis *window, ir_inst *index) {
    bounds allowed = bounds_of(builder, window);
    if (window->is_tied)
        allowed = near_position(builder, window, allowed);
    ir_inst *is_before = ir_binary(builder, IR_LT, index, allowed.first);
    return ir_binary(builder, IR_OR, is_before, ir_binary(builder, IR_LT, allowed.last, index));
}

// The window lies within the whole array, so its clamp stands for that one's too.
ir_inst *ir_enter_window(ir_builder *builder, const ir_window_axis *window, ir_inst *index) {
    bounds inside = bounds_of(builder, window);
    index =
        ir_binary(builder, IR_MIN, ir_binary(builder, IR_MAX, index, inside.first), inside.last);
    return ir_binary(builder, IR_SUB, index, inside.first);
}
