// The nodes of an expression.
#include <string.h>

#include "compiler/front/check/checker.h"

ps_expr *ps_new_expr(ps_parser *p, ps_expr_kind kind, const ps_type *type, ps_location where,
                     ps_expr *const *operands, int count) {
    ps_expr *expr = PS_NEW(p->arena, ps_expr);
    expr->kind = kind;
    expr->type = type;
    expr->where = where;
    expr->operand_count = count;
    if (count)
        expr->operands = PS_NEW_ARRAY(p->arena, ps_expr *, count);
    for (int i = 0; i < count; i++) {
        expr->operands[i] = operands[i];
        if (operands[i]->depth >= expr->depth)
            expr->depth = operands[i]->depth + 1;
    }
    if (expr->depth > PS_MAX_EXPRESSION_NESTING)
        ps_fail_expression_nesting(p, where);
    return expr;
}

ps_expr *ps_new_literal(ps_parser *p, ps_location where, ps_number number) {
    ps_expr *literal =
        ps_new_expr(p, PS_EXPR_LITERAL, ps_numeric_type(number.scalar, 1), where, NULL, 0);
    literal->is_untyped = number.is_untyped;
    if (ps_is_float(number.scalar))
        literal->real = number.real;
    else
        literal->integer = number.integer;
    return literal;
}

ps_expr *ps_copy_literal(ps_parser *p, ps_location where, const ps_expr *literal) {
    ps_expr *copy = PS_NEW(p->arena, ps_expr);
    *copy = *literal;
    copy->where = where;
    return copy;
}

ps_expr *ps_new_zero(ps_parser *p, ps_location where, const ps_type *type) {
    if (!ps_has_components(type))
        return ps_new_expr(p, PS_EXPR_LIST, type, where, NULL, 0);
    return ps_cast(p, ps_new_literal(p, where, (ps_number){.scalar = PS_I32}), type);
}

ps_expr *ps_new_reference(ps_parser *p, ps_location where, ps_variable *variable) {
    ps_expr *reference = ps_new_expr(p, PS_EXPR_VARIABLE, variable->type, where, NULL, 0);
    reference->variable = variable;
    return reference;
}

static bool has_same_detail(const ps_expr *a, const ps_expr *b) {
    switch (a->kind) {
    case PS_EXPR_LITERAL:
        return a->integer == b->integer;
    case PS_EXPR_VARIABLE:
    case PS_EXPR_INDEXOF:
        return a->variable == b->variable;
    case PS_EXPR_MEMBER:
    case PS_EXPR_POSITION:
    case PS_EXPR_EXTENT:
        return a->number == b->number;
    case PS_EXPR_SWIZZLE:
        return memcmp(a->components, b->components, (size_t)a->type->width) == 0;
    case PS_EXPR_UNARY:
    case PS_EXPR_BINARY:
        return a->op == b->op;
    case PS_EXPR_CALL:
        return a->function == b->function;
    case PS_EXPR_BUILTIN:
        return a->builtin == b->builtin;
    default:
        return true;
    }
}

bool ps_is_same_tree(const ps_expr *a, const ps_expr *b) {
    if (a->kind != b->kind || a->type != b->type || a->operand_count != b->operand_count ||
        !has_same_detail(a, b))
        return false;
    for (int i = 0; i < a->operand_count; i++)
        if (!ps_is_same_tree(a->operands[i], b->operands[i]))
            return false;
    return true;
}

ps_location ps_start_of(const ps_expr *expr) {
    ps_location start = expr->where;
    for (; expr->operand_count; expr = expr->operands[0])
        if (expr->operands[0]->where < start) // Tokens lie in one array, in order.
            start = expr->operands[0]->where;
    return start;
}

const ps_expr *ps_find_algebraic(ps_expr *const *exprs, int count) {
    const ps_expr *found = NULL;
    for (int i = 0; i < count; i++) {
        if (ps_is_matrix(exprs[i]))
            return exprs[i];
        if (!found && ps_is_complex(exprs[i]))
            found = exprs[i];
    }
    return found;
}

const char *ps_type_of(const ps_parser *p, const ps_expr *expr) {
    return ps_type_name(p->arena, expr->type);
}

void ps_require_not_array(const ps_parser *p, const ps_expr *expr) {
    if (expr->type->kind == PS_TYPE_ARRAY)
        ps_fail(p->context, ps_start_of(expr),
                "an array (%s) cannot be used as a value; give it a subscript for each axis",
                ps_type_of(p, expr));
}

void ps_require_numeric(const ps_parser *p, const ps_expr *expr, const char *user) {
    if (ps_is_numeric(expr))
        return;
    ps_require_not_array(p, expr);
    ps_fail(p->context, ps_start_of(expr), "%s needs a number or a vector, but got %s%s", user,
            ps_type_of(p, expr),
            ps_is_complex(expr) ? "; creal, cimag and cabs give its parts" : "");
}

void ps_require_operand(const ps_parser *p, const ps_expr *expr, const ps_token *user) {
    if (!ps_is_numeric(expr))
        ps_require_numeric(p, expr, ps_format(p->arena, "'%s'", user->name->text));
}
