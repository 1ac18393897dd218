// Dot products, lengths and the like, in scalar operations.
#include "compiler/lower/lower.h"

ir_inst *ir_dot(ir_builder *builder, ir_value a, ir_value b) {
    ir_inst *sum = ir_binary(builder, IR_MUL, a.parts[0], b.parts[0]);
    for (int i = 1; i < a.count; i++) {
        ir_inst *x = a.parts[i], *y = b.parts[i];
        sum = ps_is_float(x->type)
                  ? ir_fma(builder, x, y, sum)
                  : ir_binary(builder, IR_ADD, sum, ir_binary(builder, IR_MUL, x, y));
    }
    return sum;
}

static ir_inst *cross(ir_builder *builder, ir_value a, ir_value b, int i) {
    int j = (i + 1) % 3, k = (i + 2) % 3;
    ir_inst *back = ir_unary(builder, IR_NEG, ir_binary(builder, IR_MUL, a.parts[k], b.parts[j]));
    return ir_fma(builder, a.parts[j], b.parts[k], back);
}

ir_value ir_with_each(ir_lowering *self, ir_op op, ir_value v, ir_inst *operand) {
    ir_value result = ir_new_value(self, v.count);
    for (int i = 0; i < v.count; i++)
        result.parts[i] = ir_binary(&self->builder, op, v.parts[i], operand);
    return result;
}

// Products of scaled components neither overflow nor underflow, and scaling does not round. Leaving
// out the exponent's two low bits keeps both factors normal for every input, with no branch or
// clamp.
ir_scaling ir_scaling_for(ir_builder *builder, ir_value v) {
    ps_scalar type = v.parts[0]->type, bits = type == PS_F32 ? PS_I32 : PS_I64;
    int64_t one = INT64_C(1) << (type == PS_F32 ? 23 : 52);
    int64_t top = (type == PS_F32 ? 252 : 2044) * one;
    ir_inst *size = NULL;
    for (int i = 0; i < v.count; i++) {
        ir_inst *own = ir_call_math(builder, IR_MATH_FABS, v.parts[i], NULL);
        size = size ? ir_binary(builder, IR_ADD, size, own) : own;
    }
    size = ir_with_derivative(builder, size, NULL);
    ir_inst *exponent =
        ir_with_integer(builder, IR_AND, ir_retype(builder, IR_BITCAST, bits, size), top);
    ir_inst *undo =
        ir_retype(builder, IR_BITCAST, type, ir_with_integer(builder, IR_OR, exponent, one));
    ir_inst *factor = ir_with_integer(builder, IR_XOR, exponent, top + one);
    return (ir_scaling){ir_retype(builder, IR_BITCAST, type, factor), undo};
}

// At a zero vector, lengths and directions have no derivative, and are given zero.
static ir_inst *level_at_zero(ir_builder *builder, ir_inst *value, ir_inst *size) {
    if (!builder->marks_derivatives)
        return value;
    ir_inst *is_zero = ir_with_integer(builder, IR_EQ, size, 0);
    return ir_with_derivative(
        builder, value, ir_select(builder, is_zero, ir_integer(builder, value->type, 0), value));
}

static ir_inst *plain_length(ir_builder *builder, ir_value v) {
    if (v.count == 1)
        return ir_call_math(builder, IR_MATH_FABS, v.parts[0], NULL);
    ir_inst *square = ir_dot(builder, v, v);
    return ir_call_math(builder, IR_MATH_SQRT, level_at_zero(builder, square, square), NULL);
}

static ir_inst *length(ir_lowering *self, ir_value v) {
    if (v.count == 1 || self->kernel->fast_math)
        return plain_length(&self->builder, v);
    ir_scaling scaling = ir_scaling_for(&self->builder, v);
    v = ir_with_each(self, IR_MUL, v, scaling.factor);
    return ir_binary(&self->builder, IR_MUL, plain_length(&self->builder, v), scaling.undo);
}

static ir_value direction(ir_lowering *self, ir_value v) {
    ir_builder *builder = &self->builder;
    if (v.count > 1 && !self->kernel->fast_math)
        v = ir_with_each(self, IR_MUL, v, ir_scaling_for(builder, v).factor);
    ir_inst *divisor = plain_length(builder, v);
    ir_inst *is_zero = ir_with_integer(builder, IR_EQ, divisor, 0);
    v = ir_with_each(self, IR_DIV, v,
                     ir_select(builder, is_zero, ir_integer(builder, divisor->type, 1), divisor));
    for (int i = 0; i < v.count; i++)
        v.parts[i] = level_at_zero(builder, v.parts[i], divisor);
    return v;
}

bool ir_lower_across(ir_lowering *self, ps_builtin builtin, const ir_value *args, ir_value result) {
    ir_builder *builder = &self->builder;
    ir_value a = args[0];
    switch (builtin) {
    case PS_BUILTIN_ALL:
    case PS_BUILTIN_ANY:
        result.parts[0] = a.parts[0];
        for (int i = 1; i < a.count; i++)
            result.parts[0] = ir_binary(builder, builtin == PS_BUILTIN_ALL ? IR_AND : IR_OR,
                                        result.parts[0], a.parts[i]);
        return true;
    case PS_BUILTIN_DOT:
        result.parts[0] = ir_dot(builder, a, args[1]);
        return true;
    case PS_BUILTIN_DISTANCE:
        a = ir_apply_to_terms(self, PS_OP_SUBTRACT, (ir_term){.value = a},
                              (ir_term){.value = args[1]});
        result.parts[0] = length(self, a);
        return true;
    case PS_BUILTIN_LENGTH:
        result.parts[0] = length(self, a);
        return true;
    case PS_BUILTIN_NORMALIZE:
        a = direction(self, a);
        for (int i = 0; i < a.count; i++)
            result.parts[i] = a.parts[i];
        return true;
    case PS_BUILTIN_CROSS:
        for (int i = 0; i < a.count; i++)
            result.parts[i] = cross(builder, a, args[1], i);
        return true;
    default:
        return false;
    }
}
