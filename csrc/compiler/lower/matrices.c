// Products, determinants and the like, in scalar operations. Components lie row by row.
#include "compiler/lower/lower.h"

static ir_value every_nth(ir_lowering *self, ir_value value, int first, int step, int count) {
    ir_value chosen = ir_new_value(self, count);
    for (int i = 0; i < count; i++)
        chosen.parts[i] = value.parts[first + i * step];
    return chosen;
}

// `inner` is the columns of `a`, and the rows of `b`.
static ir_value product(ir_lowering *self, ir_value a, ir_value b, int inner) {
    int rows = a.count / inner, columns = b.count / inner;
    ir_value result = ir_new_value(self, rows * columns);
    for (int i = 0; i < result.count; i++)
        result.parts[i] = ir_dot(&self->builder, every_nth(self, a, i / columns * inner, 1, inner),
                                 every_nth(self, b, i % columns, columns, inner));
    return result;
}

static ir_value transposed(ir_lowering *self, ir_value a, int rows, int columns) {
    ir_value result = ir_new_value(self, a.count);
    for (int i = 0; i < a.count; i++)
        result.parts[i] = a.parts[i % rows * columns + i / rows];
    return result;
}

static ir_value diagonal_matrix(ir_lowering *self, ir_value v) {
    ir_value result = ir_new_value(self, v.count * v.count);
    ir_inst *zero = ir_integer(&self->builder, v.parts[0]->type, 0);
    for (int i = 0; i < result.count; i++)
        result.parts[i] = i % (v.count + 1) ? zero : v.parts[i / (v.count + 1)];
    return result;
}

static ir_inst *trace(ir_builder *builder, ir_value a, int size) {
    ir_inst *sum = a.parts[0];
    for (int i = size + 1; i < a.count; i += size + 1)
        sum = ir_binary(builder, IR_ADD, sum, a.parts[i]);
    return sum;
}

static ir_inst *determinant(ir_lowering *self, ir_value a, int size);

// Minors that several cofactors share are merged by the simplifier.
static ir_inst *cofactor(ir_lowering *self, ir_value a, int size, int row, int column) {
    ir_value rest = ir_new_value(self, (size - 1) * (size - 1));
    for (int i = 0, kept = 0; i < a.count; i++)
        if (i / size != row && i % size != column)
            rest.parts[kept++] = a.parts[i];
    ir_inst *value = determinant(self, rest, size - 1);
    return (row + column) % 2 ? ir_unary(&self->builder, IR_NEG, value) : value;
}

static ir_inst *determinant(ir_lowering *self, ir_value a, int size) {
    if (size == 1)
        return a.parts[0];
    ir_value cofactors = ir_new_value(self, size);
    for (int column = 0; column < size; column++)
        cofactors.parts[column] = cofactor(self, a, size, 0, column);
    return ir_dot(&self->builder, cofactors, a);
}

static ir_value plain_inverse(ir_lowering *self, ir_value a, int size) {
    ir_builder *builder = &self->builder;
    ir_value adjugate = ir_new_value(self, a.count);
    for (int i = 0; i < a.count; i++)
        adjugate.parts[i] = cofactor(self, a, size, i % size, i / size);
    ir_inst *divisor = ir_dot(builder, every_nth(self, adjugate, 0, size, size), a);
    return ir_with_each(self, IR_MUL, adjugate,
                        ir_binary(builder, IR_DIV, ir_integer(builder, divisor->type, 1), divisor));
}

// The determinant leaves a float's range long before the inverse does. Rows may differ in units, so
// each is brought near 1, and its factor then goes to that column of the inverse.
static ir_value inverse(ir_lowering *self, ir_value a, int size) {
    if (self->kernel->fast_math)
        return plain_inverse(self, a, size);
    ir_builder *builder = &self->builder;
    ir_value factors = ir_new_value(self, size), scaled = ir_new_value(self, a.count);
    for (int row = 0; row < size; row++)
        factors.parts[row] =
            ir_scaling_for(builder, every_nth(self, a, row * size, 1, size)).factor;
    for (int i = 0; i < a.count; i++)
        scaled.parts[i] = ir_binary(builder, IR_MUL, a.parts[i], factors.parts[i / size]);
    ir_value result = plain_inverse(self, scaled, size);
    for (int i = 0; i < a.count; i++)
        result.parts[i] = ir_binary(builder, IR_MUL, result.parts[i], factors.parts[i % size]);
    return result;
}

ir_value ir_lower_matrix_function(ir_lowering *self, const ps_expr *expr, const ir_value *args) {
    const ps_type *type = expr->operands[0]->type;
    ir_value a = args[0];
    int size = type->width;
    switch (expr->builtin) {
    case PS_BUILTIN_MUL:
        return product(self, a, args[1], size);
    case PS_BUILTIN_OUTER:
        return product(self, a, args[1], 1);
    case PS_BUILTIN_TRANSPOSE:
        return transposed(self, a, type->rows, size);
    case PS_BUILTIN_DIAG:
        return type->rows ? every_nth(self, a, 0, size + 1, size) : diagonal_matrix(self, a);
    case PS_BUILTIN_INVERSE:
        return inverse(self, a, size);
    case PS_BUILTIN_TRACE:
        return ir_single(self, trace(&self->builder, a, size));
    default:
        return ir_single(self, determinant(self, a, size));
    }
}
