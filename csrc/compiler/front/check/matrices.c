// Conversions, operators and functions of matrices.
#include "compiler/front/check/checker.h"

ps_expr *ps_cast_matrix(ps_parser *p, ps_expr *expr, const ps_type *type) {
    if (ps_is_scalar(expr->type))
        expr = ps_cast(p, expr, ps_numeric_type(type->scalar, 1));
    else if (!ps_is_same_form(expr->type, type))
        ps_fail(p->context, ps_start_of(expr), "cannot convert %s to %s", ps_type_of(p, expr),
                ps_type_name(p->arena, type));
    return expr->type == type ? expr : ps_new_expr(p, PS_EXPR_CONVERT, type, expr->where, &expr, 1);
}

static const char *remedy_for(const ps_token *user, const ps_expr *misfit) {
    if (misfit->is_imaginary)
        return "; I is the imaginary unit, and the identity is diag(float3(1)) or the like";
    return user->kind == '*' && ps_has_components(misfit->type)
               ? "; for the matrix product, write '@'"
               : "";
}

const ps_type *ps_unify_matrices(ps_parser *p, const ps_token *user, ps_expr **exprs, int count) {
    const ps_type *type =
        ps_with_scalar(ps_find_algebraic(exprs, count)->type, ps_common_precision(exprs, count));
    for (int i = 0; i < count; i++) {
        if (!ps_is_scalar(exprs[i]->type) && !ps_is_same_form(exprs[i]->type, type))
            ps_fail(p->context, &user->pos,
                    "'%s' works on each component, so it cannot combine %s with %s%s",
                    user->name->text, ps_type_name(p->arena, type), ps_type_of(p, exprs[i]),
                    remedy_for(user, exprs[i]));
        exprs[i] = ps_cast(p, exprs[i], type);
    }
    return type;
}

ps_expr *ps_operate_on_matrices(ps_parser *p, const ps_token *token, ps_operator op,
                                ps_expr **operands, int count) {
    if (op > PS_OP_REMAINDER && op != PS_OP_NEGATE)
        ps_require_operand(p, ps_find_algebraic(operands, count), token);
    const ps_type *type = ps_unify_matrices(p, token, operands, count);
    ps_expr *expr = ps_new_expr(p, count == 1 ? PS_EXPR_UNARY : PS_EXPR_BINARY, type, &token->pos,
                                operands, count);
    expr->op = op;
    return expr;
}

static bool is_vector(const ps_type *type) {
    return type->kind == PS_TYPE_NUMERIC && type->width > 1;
}

// As in NumPy, a vector is a row on the left and a column on the right.
static const ps_type *product_type(ps_scalar scalar, const ps_type *a, const ps_type *b) {
    if (!(a->rows || is_vector(a)) || !(b->rows || is_vector(b)) ||
        a->width != (b->rows ? b->rows : b->width))
        return NULL;
    if (a->rows && b->rows)
        return ps_matrix_type(scalar, a->rows, b->width);
    return ps_numeric_type(scalar, a->rows ? a->rows : b->rows ? b->width : 1);
}

// NULL if the arguments are not what is *wanted.
static const ps_type *result_type(ps_builtin builtin, ps_scalar scalar, const ps_type *a,
                                  const ps_type *b, const char **wanted) {
    bool is_square = a->rows && a->rows == a->width;
    switch (builtin) {
    case PS_BUILTIN_MUL:
        *wanted = "matrices or vectors, with as many columns on the left as rows on the right";
        return product_type(scalar, a, b);
    case PS_BUILTIN_OUTER:
        *wanted = "two vectors";
        return is_vector(a) && is_vector(b) ? ps_matrix_type(scalar, a->width, b->width) : NULL;
    case PS_BUILTIN_DIAG:
        *wanted = "a vector or a square matrix";
        if (is_square)
            return ps_numeric_type(scalar, a->width);
        return is_vector(a) ? ps_matrix_type(scalar, a->width, a->width) : NULL;
    case PS_BUILTIN_TRANSPOSE:
        *wanted = "a matrix";
        return a->rows ? ps_matrix_type(scalar, a->width, a->rows) : NULL;
    default:
        *wanted = "a square matrix";
        if (!is_square)
            return NULL;
        return builtin == PS_BUILTIN_INVERSE ? a : ps_numeric_type(scalar, 1);
    }
}

const ps_type *ps_check_matrix_function(ps_parser *p, const ps_token *name, ps_builtin builtin,
                                        ps_expr **arguments, int count) {
    ps_scalar scalar = ps_common_precision(arguments, count);
    const ps_expr *first = arguments[0], *last = arguments[count - 1];
    const char *wanted = NULL;
    const ps_type *type = result_type(builtin, scalar, first->type, last->type, &wanted);
    if (!type)
        ps_fail(p->context, &name->pos, "'%s' needs %s, but got %s%s%s", name->name->text, wanted,
                ps_type_of(p, first), count > 1 ? " and " : "",
                count > 1 ? ps_type_of(p, last) : "");
    for (int i = 0; i < count; i++)
        arguments[i] = ps_cast(p, arguments[i], ps_with_scalar(arguments[i]->type, scalar));
    return type;
}
