#include "compiler/ir/lower_vectors.h"

#include <math.h>

static ir_inst *dot(ir_builder *builder, ir_value a, ir_value b) {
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

// Works out length or normalize, given the sum of the vector's squares.
typedef ir_value measurement(ir_lowering *self, ir_value v, ir_inst *squares);

static ir_value plain_length(ir_lowering *self, ir_value v, ir_inst *squares) {
    ir_value length = ir_new_value(self, 1);
    length.parts[0] = v.count == 1 ? ir_call_math(&self->builder, IR_MATH_FABS, v.parts[0], NULL)
                                   : ir_call_math(&self->builder, IR_MATH_SQRT, squares, NULL);
    return length;
}

static ir_value with_each(ir_lowering *self, ir_op op, ir_value v, ir_inst *operand) {
    ir_value result = ir_new_value(self, v.count);
    for (int i = 0; i < v.count; i++)
        result.parts[i] = ir_binary(&self->builder, op, v.parts[i], operand);
    return result;
}

static ir_value direction_of_nonzero(ir_lowering *self, ir_value v, ir_inst *squares) {
    return with_each(self, IR_DIV, v, plain_length(self, v, squares).parts[0]);
}

static ir_value plain_direction(ir_lowering *self, ir_value v, ir_inst *squares) {
    ir_builder *builder = &self->builder;
    ir_inst *length = plain_length(self, v, squares).parts[0];
    ir_inst *is_zero = ir_with_integer(builder, IR_EQ, length, 0);
    return with_each(self, IR_DIV, v,
                     ir_select(builder, is_zero, ir_integer(builder, length->type, 1), length));
}

// A power of two that brings an extreme vector's squares into range, or with `sign` -1 its inverse.
static ir_inst *scale_for(ir_builder *builder, ir_inst *squares, int sign) {
    int exponent = sign * (squares->type == PS_F32 ? 100 : 600);
    ir_inst *is_small = ir_with_integer(builder, IR_LT, squares, 1);
    return ir_select(builder, is_small, ir_real(builder, squares->type, ldexp(1, exponent)),
                     ir_real(builder, squares->type, ldexp(1, -exponent)));
}

static ir_value scaled_length(ir_lowering *self, ir_value v, ir_inst *squares) {
    v = with_each(self, IR_MUL, v, scale_for(&self->builder, squares, 1));
    ir_value length = plain_length(self, v, dot(&self->builder, v, v));
    return with_each(self, IR_MUL, length, scale_for(&self->builder, squares, -1));
}

static ir_value scaled_direction(ir_lowering *self, ir_value v, ir_inst *squares) {
    v = with_each(self, IR_MUL, v, scale_for(&self->builder, squares, 1));
    return plain_direction(self, v, dot(&self->builder, v, v));
}

// Whether the sum has overflowed, or is so small that underflow may have cost it bits. Turning
// infinity into NaN lets one comparison do.
static ir_inst *is_extreme(ir_builder *builder, ir_inst *squares) {
    ps_scalar type = squares->type;
    ir_inst *finite = ir_fma(builder, squares, ir_integer(builder, type, 0), squares);
    ir_inst *least = ir_real(builder, type, type == PS_F32 ? 0x1p-100 : 0x1p-960);
    return ir_unary(builder, IR_NOT, ir_binary(builder, IR_LE, least, finite));
}

// Extreme vectors are rare, so they are measured again under a branch.
static ir_value measure(ir_lowering *self, ir_value v, bool wants_direction) {
    ir_builder *builder = &self->builder;
    ir_inst *squares = dot(builder, v, v);
    if (v.count == 1 || self->options.fast_math)
        return (wants_direction ? plain_direction : plain_length)(self, v, squares);
    measurement *usual = wants_direction ? direction_of_nonzero : plain_length;
    measurement *scaled = wants_direction ? scaled_direction : scaled_length;
    ir_inst *needs_scaling = is_extreme(builder, squares);
    if (ir_is_constant(needs_scaling))
        return (needs_scaling->detail.integer ? scaled : usual)(self, v, squares);
    ir_value value = usual(self, v, squares);
    ir_place result =
        ir_declare_with(self, ps_numeric_type(squares->type, value.count), NULL, value);
    ir_inst *branch = ir_open_nested(self, IR_IF, needs_scaling);
    ir_write(self, &result, scaled(self, v, squares));
    ir_close_nested(self, branch);
    return ir_read(self, &result);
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
        result.parts[0] = dot(builder, a, args[1]);
        return true;
    case PS_BUILTIN_DISTANCE:
        a = ir_apply_to_terms(self, PS_OP_SUBTRACT, (ir_term){.value = a},
                              (ir_term){.value = args[1]});
        result.parts[0] = measure(self, a, false).parts[0];
        return true;
    case PS_BUILTIN_LENGTH:
        result.parts[0] = measure(self, a, false).parts[0];
        return true;
    case PS_BUILTIN_NORMALIZE:
        a = measure(self, a, true);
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
