// In C, `n * 0.5` is a double. Here it is a float, so that float arithmetic stays float. But where
// it is compared or becomes an integer, a float's rounding would change the whole answer.
#include <math.h>

#include "compiler/front/check/checker.h"

static void mark(ps_expr *expr) {
    if (!expr->is_untyped)
        return;
    expr->is_widened = true;
    for (int i = 0; i < expr->operand_count; i++)
        mark(expr->operands[i]);
}

static ps_expr *widen(ps_parser *p, ps_expr *expr) {
    mark(expr);
    expr = ps_cast(p, expr, ps_numeric_type(PS_F64, expr->type->width));
    expr->is_widened = true;
    return expr;
}

static bool keeps_whole(ps_operator op) {
    return op == PS_OP_ADD || op == PS_OP_SUBTRACT || op == PS_OP_MULTIPLY || op == PS_OP_NEGATE;
}

// Such a float has an integer shadow, which is exact and costs less than a double.
static bool is_whole(const ps_expr *expr) {
    if (!expr->is_untyped)
        return true;
    if (expr->kind == PS_EXPR_LITERAL)
        return expr->real == floor(expr->real) && fabs(expr->real) <= 0x1p24;
    bool is_operator = expr->kind == PS_EXPR_UNARY || expr->kind == PS_EXPR_BINARY;
    bool whole = is_operator ? keeps_whole(expr->op) : expr->kind != PS_EXPR_BUILTIN;
    for (int i = 0; whole && i < expr->operand_count; i++)
        whole = is_whole(expr->operands[i]);
    return whole;
}

ps_expr *ps_widen_for_integer(ps_parser *p, ps_expr *expr) {
    return is_whole(expr) ? expr : widen(p, expr);
}

ps_expr *ps_widen_for_update(ps_parser *p, ps_operator op, ps_expr *value) {
    return !value->is_untyped || (keeps_whole(op) && is_whole(value)) ? value : widen(p, value);
}

static bool is_integer(const ps_expr *expr) {
    return expr->is_untyped && expr->kind == PS_EXPR_CONVERT && !expr->operands[0]->is_untyped;
}

static bool has_integer(const ps_expr *expr) {
    bool found = is_integer(expr);
    for (int i = 0; expr->is_untyped && !found && i < expr->operand_count; i++)
        found = has_integer(expr->operands[i]);
    return found;
}

ps_expr *ps_widen_for_truth(ps_parser *p, ps_expr *expr) {
    return has_integer(expr) ? widen(p, expr) : expr;
}

// As in `n > 0.5`: rounding either to a float leaves their order as it is.
static bool float_suffices(const ps_expr *integer, const ps_expr *bound) {
    if (bound->kind == PS_EXPR_CONVERT)
        bound = bound->operands[0];
    if (!is_integer(integer) || bound->kind != PS_EXPR_LITERAL || !bound->is_untyped ||
        !(fabs(bound->real) < 0x1p24))
        return false;
    double rounded = (float)bound->real;
    return rounded == bound->real || rounded != floor(rounded);
}

void ps_widen_for_comparison(ps_parser *p, ps_expr **operands) {
    ps_expr *a = operands[0], *b = operands[1];
    if (!(has_integer(a) || has_integer(b)) || float_suffices(a, b) || float_suffices(b, a))
        return;
    operands[0] = widen(p, a);
    operands[1] = widen(p, b);
}
