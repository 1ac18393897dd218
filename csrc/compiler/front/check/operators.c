// The types of operators, and their values on constants.
#include "compiler/front/check/checker.h"

static bool is_shift(ps_operator op) {
    return op == PS_OP_SHIFT_LEFT || op == PS_OP_SHIFT_RIGHT;
}

static bool needs_integers(ps_operator op) {
    return (op >= PS_OP_AND && op <= PS_OP_SHIFT_RIGHT) || op == PS_OP_COMPLEMENT;
}

static bool is_logical(ps_operator op) {
    return op >= PS_OP_LOGICAL_AND && op <= PS_OP_LOGICAL_NOT;
}

static bool gives_truth(ps_operator op) {
    return op >= PS_OP_EQUAL && op <= PS_OP_LOGICAL_NOT;
}

// The type to which the operands are converted.
static const ps_type *operation_type(const ps_parser *p, const ps_token *token, ps_operator op,
                                     ps_expr *const *operands, int count) {
    for (int i = 0; i < count; i++) {
        ps_require_operand(p, operands[i], token);
        if (needs_integers(op) && ps_is_float(operands[i]->type->scalar))
            ps_fail(p->context, &token->pos, "'%s' needs integers, but got %s%s", token->name->text,
                    ps_type_of(p, operands[i]), op == PS_OP_XOR ? "; for a power, use pow" : "");
    }
    const ps_type *common = ps_common_type(operands, count);
    if (is_logical(op))
        return ps_numeric_type(PS_BOOL, common->width);
    if (is_shift(op))
        return ps_numeric_type(ps_promote(operands[0]->type->scalar), common->width);
    return common;
}

// Typed float arithmetic is left to the device, where it may be fused. Negation is exact.
static ps_expr *fold(ps_parser *p, const ps_expr *expr) {
    const ps_expr *a = expr->operands[0];
    const ps_expr *b = expr->operands[expr->operand_count - 1];
    if (a->kind != PS_EXPR_LITERAL || b->kind != PS_EXPR_LITERAL)
        return NULL;
    ps_number number = {.scalar = expr->type->scalar, .is_untyped = expr->is_untyped};
    if (!ps_is_float(a->type->scalar))
        number.integer = ps_fold_integers(expr->op, a->type->scalar, a->integer, b->integer);
    else if (gives_truth(expr->op))
        number.integer = ps_fold_reals(expr->op, a->real, b->real) != 0;
    else if (a->is_untyped || expr->op == PS_OP_NEGATE)
        number.real = ps_fold_reals(expr->op, a->real, b->real);
    else
        return NULL;
    return ps_new_literal(p, ps_start_of(expr), number);
}

// Unifying would make an untyped side a float too soon, where the other side is one.
static bool unify_operands(ps_parser *p, ps_operator op, ps_expr **operands, int count,
                           const ps_type *type) {
    if (!gives_truth(op) || type->scalar != PS_F32)
        return ps_unify(p, operands, count, type);
    bool is_mixed =
        ps_is_float(operands[0]->type->scalar) && ps_is_float(operands[1]->type->scalar);
    if (is_mixed)
        for (int i = 0; i < count; i++)
            ps_unify(p, &operands[i], 1, type);
    else
        ps_unify(p, operands, count, type);
    ps_widen_for_comparison(p, operands);
    for (int i = 0; i < count; i++)
        if (!operands[1 - i]->is_untyped)
            ps_default_to_float(operands[i]);
    return false;
}

static ps_expr *operate(ps_parser *p, const ps_token *token, ps_operator op, ps_expr **operands,
                        int count) {
    ps_refuse_overloaded_operator(p, token, operands, count);
    const ps_expr *algebraic = ps_find_algebraic(operands, count);
    if (algebraic)
        return (ps_is_matrix(algebraic) ? ps_operate_on_matrices
                                        : ps_operate_on_complex)(p, token, op, operands, count);
    const ps_type *type = operation_type(p, token, op, operands, count);
    bool is_untyped = unify_operands(p, op, operands, count, type);
    ps_expr *expr = ps_new_expr(p, count == 1 ? PS_EXPR_UNARY : PS_EXPR_BINARY,
                                gives_truth(op) ? ps_numeric_type(PS_I32, type->width) : type,
                                &token->pos, operands, count);
    expr->op = op;
    expr->is_untyped = is_untyped && !gives_truth(op);
    ps_expr *folded = fold(p, expr);
    for (int i = 0; i < count && !expr->is_untyped; i++)
        ps_default_to_float(operands[i]);
    return folded ? folded : expr;
}

// ADD stands for the unary plus, which only promotes.
ps_expr *ps_unary(ps_parser *p, const ps_token *token, ps_operator op, ps_expr *operand) {
    if (op != PS_OP_ADD)
        return operate(p, token, op, &operand, 1);
    if (ps_find_algebraic(&operand, 1))
        return operand;
    ps_unify(p, &operand, 1, operation_type(p, token, op, &operand, 1));
    return operand;
}

ps_expr *ps_binary(ps_parser *p, const ps_token *token, ps_operator op, ps_expr *left,
                   ps_expr *right) {
    return operate(p, token, op, (ps_expr *[]){left, right}, 2);
}

static ps_expr *choose_aggregate(ps_parser *p, ps_location where, ps_expr **operands) {
    ps_require_not_array(p, operands[1]);
    ps_require_not_array(p, operands[2]);
    const ps_expr *algebraic = ps_find_algebraic(operands + 1, 2);
    bool is_untyped = false;
    if (algebraic && ps_is_matrix(algebraic))
        ps_unify_matrices(p, ps_token_at(where), operands + 1, 2);
    else if (algebraic)
        is_untyped = ps_unify_complex(p, ps_token_at(where), operands + 1, 2);
    if (operands[1]->type != operands[2]->type)
        ps_fail(p->context, where, "the two sides of '?:' have different types, %s and %s",
                ps_type_of(p, operands[1]), ps_type_of(p, operands[2]));
    operands[0] = ps_condition(p, operands[0]);
    ps_expr *expr = ps_new_expr(p, PS_EXPR_CONDITIONAL, operands[1]->type, where, operands, 3);
    expr->is_untyped = is_untyped;
    return expr;
}

ps_expr *ps_conditional(ps_parser *p, ps_location where, ps_expr *condition, ps_expr *yes,
                        ps_expr *no) {
    if (ps_is_complex(condition))
        condition = ps_condition(p, condition);
    ps_expr *operands[] = {condition, yes, no};
    ps_require_numeric(p, condition, "a condition");
    if (!ps_is_numeric(yes) || !ps_is_numeric(no))
        return choose_aggregate(p, where, operands);
    int width = ps_common_type(operands, 3)->width;
    const ps_type *type = ps_numeric_type(ps_common_type(operands + 1, 2)->scalar, width);
    operands[0] =
        ps_convert(p, condition, ps_numeric_type(PS_BOOL, condition->type->width > 1 ? width : 1));
    bool is_untyped = ps_unify(p, operands + 1, 2, type);
    if (operands[0]->kind == PS_EXPR_LITERAL) {
        ps_expr *chosen = operands[operands[0]->integer ? 1 : 2];
        if (chosen->kind == PS_EXPR_LITERAL)
            return chosen;
    }
    ps_expr *expr = ps_new_expr(p, PS_EXPR_CONDITIONAL, type, where, operands, 3);
    expr->is_untyped = is_untyped;
    return expr;
}

ps_expr *ps_assign(ps_parser *p, ps_location where, ps_expr *target, ps_expr *value) {
    ps_note_write(p, target);
    if (target->type->kind == PS_TYPE_ARRAY)
        ps_fail(p->context, where, "an array (%s) cannot be assigned whole; assign its elements",
                ps_type_of(p, target));
    ps_expr *operands[] = {target, ps_convert(p, value, target->type)};
    return ps_new_expr(p, PS_EXPR_ASSIGN, target->type, where, operands, 2);
}

// The right side of `target op= value`, in the type in which that is worked out.
static ps_expr *update_operand(ps_parser *p, const ps_token *token, ps_operator op, ps_expr *target,
                               ps_expr *value) {
    ps_expr *operands[] = {target, value};
    ps_refuse_overloaded_operator(p, token, operands, 2);
    if (ps_is_matrix(target))
        return ps_operate_on_matrices(p, token, op, operands, 2)->operands[1];
    if (ps_is_complex(target))
        return ps_complex_update_operand(p, token, op, target, value);
    if (ps_is_numeric(target) && ps_is_numeric(value) && ps_is_integer(target->type->scalar))
        operands[1] = value = ps_widen_for_update(p, op, value);
    ps_scalar scalar = operation_type(p, token, op, operands, 2)->scalar;
    return ps_convert(p, value, ps_numeric_type(scalar, target->type->width));
}

ps_expr *ps_update(ps_parser *p, const ps_token *token, ps_operator op, ps_expr *target,
                   ps_expr *value) {
    ps_note_write(p, target);
    ps_expr *operands[] = {target, update_operand(p, token, op, target, value)};
    ps_expr *expr = ps_new_expr(p, PS_EXPR_UPDATE, target->type, &token->pos, operands, 2);
    expr->op = op;
    return expr;
}
