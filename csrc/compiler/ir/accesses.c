// Builds accesses to elements of memory, and converts between values and their stored forms.
#include "compiler/ir/accesses.h"

#include <string.h>

ir_element ir_element_at(ir_builder *builder, const ir_memory *memory, ir_inst *const *subscripts,
                         int depth, int64_t rest) {
    ir_element element = {.memory = memory};
    for (int axis = 0; axis < depth; axis++)
        element.subscripts[axis] = subscripts[axis];
    for (int axis = memory->rank - 1; axis >= depth; rest /= memory->lengths[axis--])
        element.subscripts[axis] = ir_integer(builder, PS_I64, rest % memory->lengths[axis]);
    return element;
}

ir_element ir_mapped_element(ir_rewriter *rewriter, const ir_inst *access) {
    ir_element element = {.memory = access->memory, .is_here = ir_is_here(access)};
    for (int axis = 0; axis < access->memory->rank; axis++)
        element.subscripts[axis] = ir_mapped(rewriter, access->args[axis]);
    return element;
}

// `model` has the operands that follow the subscripts.
static ir_inst *emit_subscripted(ir_builder *builder, const ir_element *element, ir_inst model) {
    ir_inst *args[PS_MAX_ELEMENT_RANK + 2];
    int count = element->memory->rank;
    memcpy(args, element->subscripts, sizeof element->subscripts);
    for (int i = 0; i < model.arg_count; i++)
        args[count++] = model.args[i];
    model.memory = element->memory;
    model.args = args;
    model.arg_count = count;
    return ir_emit(builder, model);
}

ir_inst *ir_gather(ir_builder *builder, const ir_element *element) {
    return emit_subscripted(
        builder, element,
        (ir_inst){.op = IR_GATHER, .type = element->memory->type, .detail.kind = element->is_here});
}

void ir_scatter(ir_builder *builder, const ir_element *element, ir_inst *value) {
    emit_subscripted(builder, element,
                     (ir_inst){.op = IR_SCATTER, .detail.kind = element->is_here, IR_ARGS(value)});
}

static ir_inst atomic_model(ir_op op, ir_atomic kind, const ir_memory *memory, ir_inst **args,
                            int count) {
    return (ir_inst){.op = op,
                     .type = memory->type,
                     .memory = memory,
                     .detail.kind = (int16_t)kind,
                     .args = args,
                     .arg_count = count + (kind == IR_ATOMIC_CAS)};
}

ir_inst *ir_scatter_atomically(ir_builder *builder, ir_atomic kind, const ir_element *element,
                               ir_inst *operand, ir_inst *replacement) {
    ir_inst *args[] = {operand, replacement};
    return emit_subscripted(builder, element,
                            atomic_model(IR_ATOMIC_SCATTER, kind, element->memory, args, 1));
}

ir_inst *ir_atomically(ir_builder *builder, ir_atomic kind, const ir_memory *memory,
                       ir_inst *offset, ir_inst *operand, ir_inst *replacement) {
    ir_inst *args[] = {offset, operand, replacement};
    return ir_emit(builder, atomic_model(IR_ATOMIC, kind, memory, args, 2));
}

ir_op ir_atomic_operator(ir_atomic kind) {
    static const ir_op ops[] = {
        [IR_ATOMIC_ADD] = IR_ADD, [IR_ATOMIC_MIN] = IR_MIN, [IR_ATOMIC_MAX] = IR_MAX,
        [IR_ATOMIC_AND] = IR_AND, [IR_ATOMIC_OR] = IR_OR,   [IR_ATOMIC_XOR] = IR_XOR};
    return ops[kind];
}

ir_atomic ir_atomic_for(ir_op op) {
    for (ir_atomic kind = IR_ATOMIC_ADD; kind <= IR_ATOMIC_XOR; kind++)
        if (ir_atomic_operator(kind) == op)
            return kind;
    return IR_ATOMIC_COUNT;
}

static ir_inst *bits_of(ir_builder *builder, ir_inst *value) {
    if (!ps_is_float(value->type))
        return ir_convert(builder, PS_I64, value);
    return ir_retype(builder, IR_BITCAST, value->type == PS_F32 ? PS_U32 : PS_U64, value);
}

// The first guess at the old value is zero.
ir_inst *ir_update_by_swapping(ir_builder *builder, const ir_element *element,
                               ir_inst *(*update)(void *state, ir_inst *old), void *state) {
    ir_inst *guess = ir_variable(builder, element->memory->type, NULL);
    ir_inst *done = ir_open(builder, IR_BLOCK, NULL);
    ir_inst *loop = ir_open(builder, IR_LOOP, NULL);
    ir_inst *expected = ir_get(builder, guess);
    ir_inst *found =
        ir_scatter_atomically(builder, IR_ATOMIC_CAS, element, expected, update(state, expected));
    ir_set(builder, guess, found);
    ir_inst *found_bits = bits_of(builder, found);
    ir_exit_if(builder, ir_binary(builder, IR_EQ, found_bits, bits_of(builder, expected)), done);
    ir_close(builder, loop);
    ir_close(builder, done);
    return ir_get(builder, guess);
}

// The constant subscripts make one term.
static ir_inst *offset_in_c_order(ir_builder *builder, const ir_element *element) {
    const ir_memory *memory = element->memory;
    ir_inst *const *subscripts = element->subscripts;
    uint64_t fixed = 0;
    for (int axis = 0; axis < memory->rank; axis++)
        if (ir_is_constant(subscripts[axis]))
            fixed += (uint64_t)subscripts[axis]->low * (uint64_t)ir_memory_span(memory, axis + 1);
    ir_inst *offset = ir_integer(builder, PS_I32, (int64_t)fixed);
    for (int axis = 0; axis < memory->rank; axis++) {
        if (ir_is_constant(subscripts[axis]))
            continue;
        ir_inst *term = ir_convert(builder, PS_I32, subscripts[axis]);
        if (ir_memory_span(memory, axis + 1) > 1)
            term = ir_with_integer(builder, IR_MUL, term, ir_memory_span(memory, axis + 1));
        offset = ir_equals(offset, 0) ? term : ir_binary(builder, IR_ADD, term, offset);
    }
    return offset;
}

ir_inst *ir_offset(ir_builder *builder, const ir_element *element) {
    if (element->memory->space != IR_FIELD)
        return offset_in_c_order(builder, element);
    return emit_subscripted(
        builder, element,
        (ir_inst){.op = IR_OFFSET, .type = PS_I64, .detail.kind = element->is_here});
}

ir_inst *ir_offset_here(ir_builder *builder, const ir_memory *memory, int64_t part) {
    ir_element element = ir_element_at(builder, memory, NULL, 0, part);
    element.is_here = true;
    return ir_offset(builder, &element);
}

ir_inst *ir_extent(ir_builder *builder, const ir_memory *memory, int axis) {
    if (memory->lengths[axis])
        return ir_integer(builder, PS_I64, memory->lengths[axis]);
    return ir_emit(
        builder,
        (ir_inst){.op = IR_EXTENT, .type = PS_I64, .memory = memory, .detail.axis = (int16_t)axis});
}

ir_inst *ir_clamp_to_axis(ir_builder *builder, const ir_memory *memory, int axis,
                          ir_inst *subscript) {
    ir_inst *index = ir_convert(builder, PS_I64, subscript),
            *extent = ir_extent(builder, memory, axis);
    ir_detail detail = {.axis = (int16_t)(extent->memory ? axis : 0), .index = IR_NO_SITE};
    return ir_emit(builder, (ir_inst){.op = IR_CLAMP,
                                      .type = PS_I64,
                                      .memory = extent->memory,
                                      .detail = detail,
                                      IR_ARGS(index, extent, ir_integer(builder, PS_BOOL, 0))});
}

void ir_fault(ir_builder *builder, ir_inst *condition, int site, ir_inst *index, ir_inst *extent) {
    ir_emit(builder,
            (ir_inst){.op = IR_FAULT, .detail.index = site, IR_ARGS(condition, index, extent)});
}

static ir_inst *fixed_scale(ir_builder *builder, ps_scalar scalar) {
    return ir_integer(builder, PS_F32, ir_type_high(ps_stream_scalar(scalar)));
}

ir_inst *ir_decode(ir_builder *builder, ps_scalar scalar, ir_inst *stored) {
    if (scalar == PS_F16)
        return ir_retype(builder, IR_FROM_HALF, PS_F32, stored);
    ir_inst *value = ir_cast(builder, ps_arithmetic_scalar(scalar), stored);
    return scalar > PS_F16 ? ir_binary(builder, IR_DIV, value, fixed_scale(builder, scalar))
                           : value;
}

ir_inst *ir_encode(ir_builder *builder, ps_scalar scalar, ir_inst *value) {
    if (scalar == PS_F16)
        return ir_retype(builder, IR_TO_HALF, PS_U16, value);
    if (scalar > PS_F16) {
        value = ir_with_integer(builder, IR_MIN, ir_with_integer(builder, IR_MAX, value, 0), 1);
        value = ir_binary(builder, IR_MUL, value, fixed_scale(builder, scalar));
        value = ir_call_math(builder, IR_MATH_RINT, value, NULL);
    }
    return ir_convert(builder, ir_stored_type(scalar), value);
}
