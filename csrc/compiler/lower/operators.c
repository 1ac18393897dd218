// Operators, with the guards that give each of them a result for every operand.
#include "compiler/lower/lower.h"

static ir_inst *divide_integers(ir_builder *builder, ir_op op, ir_inst *a, ir_inst *b) {
    if (ir_is_constant(b) && !ir_equals(b, 0) && !ir_equals(b, -1))
        return ir_binary(builder, op, a, b);
    // 1 stands in for 0, and for the -1 that can overflow. Only `b` decides that, so instances that
    // share a divisor still do.
    ir_inst *is_zero = ir_with_integer(builder, IR_EQ, b, 0);
    ir_inst *negates = ps_is_signed(a->type) ? ir_with_integer(builder, IR_EQ, b, -1)
                                             : ir_integer(builder, PS_BOOL, 0);
    ir_inst *divisor = ir_select(builder, ir_binary(builder, IR_OR, is_zero, negates),
                                 ir_integer(builder, b->type, 1), b);
    ir_inst *result = ir_binary(builder, op, a, divisor);
    if (op == IR_REM)
        return result;
    if (ps_is_signed(a->type))
        result = ir_select(builder, negates, ir_unary(builder, IR_NEG, a), result);
    return ir_select(builder, is_zero, ir_integer(builder, a->type, 0), result);
}

ir_op ir_op_for(ps_operator op) {
    static const ir_op ops[] = {[PS_OP_ADD] = IR_ADD,         [PS_OP_SUBTRACT] = IR_SUB,
                                [PS_OP_MULTIPLY] = IR_MUL,    [PS_OP_DIVIDE] = IR_DIV,
                                [PS_OP_REMAINDER] = IR_REM,   [PS_OP_AND] = IR_AND,
                                [PS_OP_OR] = IR_OR,           [PS_OP_XOR] = IR_XOR,
                                [PS_OP_SHIFT_LEFT] = IR_SHL,  [PS_OP_SHIFT_RIGHT] = IR_SHR,
                                [PS_OP_EQUAL] = IR_EQ,        [PS_OP_NOT_EQUAL] = IR_NE,
                                [PS_OP_LESS] = IR_LT,         [PS_OP_LESS_EQUAL] = IR_LE,
                                [PS_OP_GREATER] = IR_LT,      [PS_OP_GREATER_EQUAL] = IR_LE,
                                [PS_OP_LOGICAL_AND] = IR_AND, [PS_OP_LOGICAL_OR] = IR_OR};
    return ops[op];
}

ir_inst *ir_apply(ir_lowering *self, ps_operator op, ir_inst *a, ir_inst *b) {
    ir_builder *builder = &self->builder;
    if (op == PS_OP_REMAINDER && ps_is_float(a->type))
        return ir_call_math(builder, IR_MATH_FMOD, a, b);
    if ((op == PS_OP_DIVIDE || op == PS_OP_REMAINDER) && !ps_is_float(a->type))
        return divide_integers(builder, ir_op_for(op), a, b);
    bool is_reversed = op == PS_OP_GREATER || op == PS_OP_GREATER_EQUAL;
    ir_inst *result = ir_binary(builder, ir_op_for(op), is_reversed ? b : a, is_reversed ? a : b);
    return op >= PS_OP_EQUAL ? ir_convert(builder, PS_I32, result) : result;
}

// So that a launch in which it would not fit an int is refused.
static void note_use_as_int(ir_inst *value) {
    while (value->op == IR_CONVERT ||
           ((value->op == IR_ADD || value->op == IR_SUB) && ir_is_constant(value->args[1])))
        value = value->args[0];
    if (value->op == IR_POSITION || value->op == IR_FLAT_POSITION || value->op == IR_EXTENT)
        value->detail.kind = IR_AS_INT;
}

const ps_type *ir_type_of(const ir_lowering *self, const ps_expr *expr) {
    bool is_float = expr->is_widened && self->kernel->source.lacks_double;
    return is_float ? ps_with_scalar(expr->type, PS_F32) : expr->type;
}

ir_inst *ir_cast_for(ir_lowering *self, const ps_expr *expr, ir_inst *value) {
    ir_builder *builder = &self->builder;
    ps_scalar type = ps_arithmetic_scalar(ir_type_of(self, expr)->scalar);
    ir_inst *cast = ir_cast(builder, type, value);
    if (!expr->is_widened || type != PS_F32 || ps_is_float(value->type))
        return cast;
    // Through its bits, the float loses the shadow that would hide its rounding.
    ir_inst *bits = ir_retype(builder, IR_BITCAST, PS_U32, cast);
    ir_inst *back = ir_cast(builder, value->type == PS_U64 ? PS_U64 : PS_I64,
                            ir_retype(builder, IR_BITCAST, PS_F32, bits));
    ir_inst *whole = ir_convert(builder, back->type, value);
    ir_site site = {.kind = IR_SITE_ROUNDING, .where = expr->where, .name = "", .axis = -1};
    ir_fault_if(self, ir_binary(builder, IR_NE, back, whole), site,
                ir_convert(builder, PS_I64, whole), ir_integer(builder, PS_I64, 0));
    return cast;
}

ir_value ir_convert_for(ir_lowering *self, const ps_expr *expr, ir_value value) {
    if (!expr->is_widened)
        return ir_convert_value(self, expr->type, value);
    ir_value cast = ir_new_value(self, value.count);
    for (int i = 0; i < value.count; i++)
        cast.parts[i] = ir_cast_for(self, expr, value.parts[i]);
    return ir_convert_value(self, ir_type_of(self, expr), cast);
}

ir_value ir_convert_value(ir_lowering *self, const ps_type *type, ir_value value) {
    if (!ps_has_components(type))
        return type->kind == PS_TYPE_VOID ? ir_new_value(self, 0) : value;
    for (int i = 0; type->scalar == PS_I32 && i < type->width && i < value.count; i++)
        if (value.parts[i]->type == PS_I64)
            note_use_as_int(value.parts[i]);
    ir_value converted = ir_new_value(self, ps_component_count(type));
    for (int i = 0; i < converted.count; i++)
        converted.parts[i] =
            i < value.count
                ? ir_cast(&self->builder, ps_arithmetic_scalar(type->scalar), value.parts[i])
                : converted.parts[0];
    return converted;
}

// The product that `expr` is, if a sum may fuse with it.
static const ps_expr *fusible_product(const ps_expr *expr, ps_operator op) {
    if ((op != PS_OP_ADD && op != PS_OP_SUBTRACT) || !ps_is_float(expr->type->scalar) ||
        expr->is_widened)
        return NULL;
    if (expr->kind == PS_EXPR_CONVERT && expr->operands[0]->type->width == 1 &&
        expr->operands[0]->type->scalar == expr->type->scalar)
        expr = expr->operands[0];
    bool is_product = expr->kind == PS_EXPR_BINARY && expr->op == PS_OP_MULTIPLY;
    return is_product && !ps_mixes_parts(expr) ? expr : NULL;
}

ir_term ir_lower_term(ir_lowering *self, const ps_expr *expr, ps_operator op) {
    const ps_expr *product = fusible_product(expr, op);
    if (!product)
        return (ir_term){.value = ir_lower_value(self, expr)};
    ir_term term;
    term.value = ir_convert_value(self, expr->type, ir_lower_value(self, product->operands[0]));
    term.factor = ir_convert_value(self, expr->type, ir_lower_value(self, product->operands[1]));
    return term;
}

static ir_inst *apply_to_part(ir_lowering *self, ps_operator op, ir_term a, ir_term b, int i) {
    ir_builder *builder = &self->builder;
    ir_inst *left = a.value.parts[i], *right = b.value.parts[i];
    if (!a.factor.count && !b.factor.count)
        return ir_apply(self, op, left, right);
    if (a.factor.count && b.factor.count)
        right = ir_binary(builder, IR_MUL, right, b.factor.parts[i]);
    if (op == PS_OP_SUBTRACT)
        right = ir_unary(builder, IR_NEG, right);
    return a.factor.count ? ir_fma(builder, left, a.factor.parts[i], right)
                          : ir_fma(builder, right, b.factor.parts[i], left);
}

ir_value ir_apply_to_terms(ir_lowering *self, ps_operator op, ir_term a, ir_term b) {
    ir_value result = ir_new_value(self, a.value.count);
    for (int i = 0; i < result.count; i++)
        result.parts[i] = apply_to_part(self, op, a, b, i);
    return result;
}

// True if it is harmless and cheap to evaluate when C would not.
static bool is_trivial(const ps_expr *expr, int budget) {
    bool is_plain = expr->kind <= PS_EXPR_SWIZZLE || expr->kind == PS_EXPR_CONVERT ||
                    expr->kind == PS_EXPR_UNARY || expr->kind == PS_EXPR_BINARY;
    for (int i = 0; is_plain && i < expr->operand_count; i++)
        is_plain = budget > 0 && is_trivial(expr->operands[i], budget - 1);
    // A helper's out parameter may stand for an array element, whose subscript can fault.
    return is_plain && (expr->kind != PS_EXPR_VARIABLE || expr->variable->role != PS_ROLE_OUTPUT);
}

static ir_value finish_logical(ir_lowering *self, const ps_expr *expr, ir_inst *left) {
    ir_builder *builder = &self->builder;
    ir_inst *truth = ir_variable(builder, PS_BOOL, NULL);
    ir_set(builder, truth, left);
    ir_inst *branch = ir_open_nested(
        self, IR_IF, expr->op == PS_OP_LOGICAL_AND ? left : ir_unary(builder, IR_NOT, left));
    ir_set(builder, truth, ir_lower_value(self, expr->operands[1]).parts[0]);
    ir_close_nested(self, branch);
    ir_value result = ir_new_value(self, 1);
    result.parts[0] = ir_convert(builder, PS_I32, ir_get(builder, truth));
    return result;
}

ir_value ir_lower_binary(ir_lowering *self, const ps_expr *expr) {
    ir_term left = ir_lower_term(self, expr->operands[0], expr->op);
    bool is_logical = expr->op == PS_OP_LOGICAL_AND || expr->op == PS_OP_LOGICAL_OR;
    if (is_logical && expr->type->width == 1 && !is_trivial(expr->operands[1], 4))
        return finish_logical(self, expr, left.value.parts[0]);
    ir_term right = ir_lower_term(self, expr->operands[1], expr->op);
    self->builder.where = expr->where;
    if (ps_mixes_parts(expr))
        return ir_mix_parts(self, expr, left.value, right.value);
    return ir_apply_to_terms(self, expr->op, left, right);
}

ir_value ir_lower_unary(ir_lowering *self, const ps_expr *expr) {
    ir_builder *builder = &self->builder;
    ir_value operand = ir_lower_value(self, expr->operands[0]);
    ir_value result = ir_new_value(self, operand.count);
    for (int i = 0; i < result.count; i++) {
        ir_inst *part = operand.parts[i];
        part = ir_unary(builder, expr->op == PS_OP_NEGATE ? IR_NEG : IR_NOT, part);
        result.parts[i] = ir_convert(builder, ps_arithmetic_scalar(expr->type->scalar), part);
    }
    return result;
}

static ir_value branch_for_value(ir_lowering *self, const ps_expr *expr, ir_inst *condition) {
    ir_place result = ir_declare(self, expr->type, NULL);
    ir_inst *branch = ir_open_nested(self, IR_IF, condition);
    ir_write(self, &result, ir_lower_value(self, expr->operands[1]));
    ir_otherwise(&self->builder, branch);
    ir_write(self, &result, ir_lower_value(self, expr->operands[2]));
    ir_close_nested(self, branch);
    return ir_read(self, &result);
}

static ir_value choose(ir_lowering *self, const ps_expr *expr) {
    ir_value condition = ir_lower_value(self, expr->operands[0]);
    if (condition.count == 1 && ir_is_constant(condition.parts[0]))
        return ir_lower_value(self, expr->operands[condition.parts[0]->low ? 1 : 2]);
    if (condition.count == 1 &&
        !(is_trivial(expr->operands[1], 2) && is_trivial(expr->operands[2], 2)))
        return branch_for_value(self, expr, condition.parts[0]);
    ir_value a = ir_lower_value(self, expr->operands[1]);
    ir_value b = ir_lower_value(self, expr->operands[2]);
    ir_value result = ir_new_value(self, a.count);
    for (int i = 0; i < result.count; i++)
        result.parts[i] = ir_select(&self->builder, condition.parts[condition.count > 1 ? i : 0],
                                    a.parts[i], b.parts[i]);
    return result;
}

ir_value ir_lower_conditional(ir_lowering *self, const ps_expr *expr) {
    ir_repeat *outer_repeats = self->repeats;
    ir_watch_conditional(self, expr);
    ir_value value = choose(self, expr);
    self->repeats = outer_repeats;
    return value;
}
