// Conversions, operators and functions of complex numbers.
//
// As in C, a real operand has no imaginary part and a multiple of I has no real one. So `2 * z`
// takes two products, and `x + I * y` none. Like real numbers, they may be untyped.
#include "compiler/front/check/checker.h"

typedef struct {
    ps_scalar scalar;
    bool is_untyped;
} precision;

static precision precision_of(ps_expr *const *exprs, int count) {
    bool is_untyped = true;
    for (int i = 0; i < count; i++)
        is_untyped &= exprs[i]->is_untyped || !ps_is_float(exprs[i]->type->scalar);
    return (precision){ps_common_precision(exprs, count), is_untyped};
}

static ps_expr *new_node(ps_parser *p, ps_expr_kind kind, const ps_type *type, ps_location where,
                         ps_expr *const *operands, int count) {
    ps_expr *expr = ps_new_expr(p, kind, type, where, operands, count);
    expr->is_untyped = operands[0]->is_untyped && ps_is_float(type->scalar);
    return expr;
}

static ps_expr *new_real(ps_parser *p, ps_location where, double value) {
    return ps_new_literal(p, where,
                          (ps_number){.scalar = PS_F32, .is_untyped = true, .real = value});
}

// A real number stays real.
static ps_expr *with_precision(ps_parser *p, ps_expr *expr, precision wanted) {
    if (!wanted.is_untyped)
        return ps_cast(p, expr, ps_with_scalar(expr->type, wanted.scalar));
    if (!ps_is_complex(expr))
        ps_unify(p, &expr, 1, ps_numeric_type(PS_F32, 1));
    return expr;
}

static ps_expr *from_parts(ps_parser *p, ps_location where, ps_expr *real, ps_expr *imaginary) {
    ps_expr *parts[] = {real, imaginary};
    precision common = precision_of(parts, 2);
    for (int i = 0; i < 2; i++)
        parts[i] = with_precision(p, parts[i], common);
    return new_node(p, PS_EXPR_CONSTRUCT, ps_complex_type(common.scalar), where, parts, 2);
}

static ps_expr *new_imaginary(ps_parser *p, ps_location where, ps_expr *coefficient) {
    ps_expr *expr = from_parts(p, where, new_real(p, where, 0), coefficient);
    expr->is_imaginary = true;
    return expr;
}

ps_expr *ps_imaginary_unit(ps_parser *p, ps_location where) {
    return new_imaginary(p, where, new_real(p, where, 1));
}

// `zero` is the imaginary part, if it is real.
static ps_expr *as_complex(ps_parser *p, ps_expr *expr, double zero) {
    return ps_is_complex(expr) ? expr
                               : from_parts(p, expr->where, expr, new_real(p, expr->where, zero));
}

static ps_expr *as_pair(ps_parser *p, ps_expr *expr) {
    return new_node(p, PS_EXPR_CONVERT, ps_numeric_type(expr->type->scalar, 2), expr->where, &expr,
                    1);
}

static ps_expr *fold_truths(ps_parser *p, ps_builtin builtin, ps_expr *pair) {
    pair = ps_cast(p, pair, ps_numeric_type(PS_BOOL, 2));
    ps_expr *expr =
        ps_new_expr(p, PS_EXPR_BUILTIN, ps_numeric_type(PS_I32, 1), pair->where, &pair, 1);
    expr->builtin = builtin;
    return expr;
}

ps_expr *ps_cast_complex(ps_parser *p, ps_expr *expr, const ps_type *type) {
    if (expr->type->width > 2 || type->width > 2)
        ps_fail(p->context, ps_start_of(expr), "cannot convert %s to %s", ps_type_of(p, expr),
                ps_type_name(p->arena, type));
    if (ps_is_scalar(expr->type))
        return as_complex(p, ps_cast(p, expr, ps_numeric_type(type->scalar, 1)), 0);
    if (expr->is_imaginary && type->kind == PS_TYPE_COMPLEX)
        return new_imaginary(p, expr->where,
                             ps_cast(p, expr->operands[1], ps_numeric_type(type->scalar, 1)));
    ps_give_precision(expr, type->scalar == PS_F64 ? PS_F64 : PS_F32);
    if (type == ps_numeric_type(PS_BOOL, 1))
        return ps_cast(p, fold_truths(p, PS_BUILTIN_ANY, as_pair(p, expr)), type);
    return expr->type == type
               ? expr
               : ps_new_expr(p, PS_EXPR_CONVERT, ps_value_type(type), expr->where, &expr, 1);
}

static void require_numbers(ps_parser *p, const ps_token *user, ps_expr *const *exprs, int count) {
    for (int i = 0; i < count; i++)
        if (!ps_is_complex(exprs[i]) && !ps_is_scalar(exprs[i]->type))
            ps_fail(p->context, ps_start_of(exprs[i]),
                    "here '%s' needs a complex or real number, but got %s", user->name->text,
                    ps_type_of(p, exprs[i]));
}

bool ps_unify_complex(ps_parser *p, const ps_token *user, ps_expr **exprs, int count) {
    require_numbers(p, user, exprs, count);
    precision common = precision_of(exprs, count);
    for (int i = 0; i < count; i++)
        exprs[i] = as_complex(p, with_precision(p, exprs[i], common), 0);
    return common.is_untyped;
}

// One side of + - * or /. A real one gets the zero that leaves the other's imaginary part as it is.
static ps_expr *as_operand(ps_parser *p, ps_operator op, ps_expr *expr, bool is_right,
                           precision common) {
    expr = with_precision(p, expr, common);
    if (ps_is_complex(expr))
        return expr;
    if (op == PS_OP_MULTIPLY || (op == PS_OP_DIVIDE && is_right))
        return as_pair(p, expr);
    return as_complex(p, expr, op == PS_OP_ADD || (op == PS_OP_SUBTRACT && !is_right) ? -0.0 : 0.0);
}

static void require_arithmetic(ps_parser *p, const ps_token *token, ps_operator op,
                               ps_expr *const *operands, int count) {
    if (op > PS_OP_DIVIDE && op != PS_OP_NEGATE)
        ps_require_operand(p, ps_find_algebraic(operands, count), token);
    require_numbers(p, token, operands, count);
}

ps_expr *ps_complex_update_operand(ps_parser *p, const ps_token *token, ps_operator op,
                                   ps_expr *target, ps_expr *value) {
    ps_expr *operands[] = {target, value};
    require_arithmetic(p, token, op, operands, 2);
    return as_operand(p, op, value, true, precision_of(operands, 2));
}

static bool is_one(const ps_expr *expr) {
    return expr->kind == PS_EXPR_LITERAL && expr->is_untyped && expr->real == 1;
}

// The coefficient of I itself takes no multiplication.
static ps_expr *multiply_reals(ps_parser *p, const ps_token *token, ps_expr *a, ps_expr *b) {
    return is_one(a) ? b : is_one(b) ? a : ps_binary(p, token, PS_OP_MULTIPLY, a, b);
}

// What needs no complex arithmetic, since one side is imaginary and the other real; or NULL.
static ps_expr *combine_parts(ps_parser *p, const ps_token *token, ps_operator op, ps_expr *a,
                              ps_expr *b) {
    ps_location where = &token->pos;
    if (op == PS_OP_NEGATE && a->is_imaginary)
        return new_imaginary(p, where, ps_unary(p, token, op, a->operands[1]));
    if (a->is_imaginary && !ps_is_complex(b) && op == PS_OP_MULTIPLY)
        return new_imaginary(p, where, multiply_reals(p, token, a->operands[1], b));
    if (a->is_imaginary && !ps_is_complex(b) && op == PS_OP_DIVIDE)
        return new_imaginary(p, where, ps_binary(p, token, op, a->operands[1], b));
    if (!b->is_imaginary || ps_is_complex(a) || op == PS_OP_DIVIDE)
        return NULL;
    ps_expr *y = b->operands[1];
    if (op == PS_OP_MULTIPLY)
        return new_imaginary(p, where, multiply_reals(p, token, a, y));
    return from_parts(p, where, a, op == PS_OP_ADD ? y : ps_unary(p, token, PS_OP_NEGATE, y));
}

static ps_expr *compare(ps_parser *p, const ps_token *token, ps_operator op, ps_expr **operands) {
    ps_unify_complex(p, token, operands, 2);
    for (int i = 0; i < 2; i++)
        operands[i] = as_pair(p, ps_default_to_float(operands[i]));
    ps_expr *pair =
        ps_new_expr(p, PS_EXPR_BINARY, ps_numeric_type(PS_I32, 2), &token->pos, operands, 2);
    pair->op = op;
    return fold_truths(p, op == PS_OP_EQUAL ? PS_BUILTIN_ALL : PS_BUILTIN_ANY, pair);
}

static ps_expr *combine_truths(ps_parser *p, const ps_token *token, ps_operator op,
                               ps_expr **operands, int count) {
    for (int i = 0; i < count; i++)
        if (ps_is_complex(operands[i]))
            operands[i] = ps_condition(p, operands[i]);
    return count == 1 ? ps_unary(p, token, op, operands[0])
                      : ps_binary(p, token, op, operands[0], operands[1]);
}

ps_expr *ps_operate_on_complex(ps_parser *p, const ps_token *token, ps_operator op,
                               ps_expr **operands, int count) {
    if (op == PS_OP_EQUAL || op == PS_OP_NOT_EQUAL)
        return compare(p, token, op, operands);
    if (op >= PS_OP_LOGICAL_AND && op <= PS_OP_LOGICAL_NOT)
        return combine_truths(p, token, op, operands, count);
    require_arithmetic(p, token, op, operands, count);
    ps_expr *expr = combine_parts(p, token, op, operands[0], operands[count - 1]);
    if (expr)
        return expr;
    precision common = precision_of(operands, count);
    for (int i = 0; i < count; i++)
        operands[i] = as_operand(p, op, operands[i], i == 1, common);
    expr = new_node(p, count == 1 ? PS_EXPR_UNARY : PS_EXPR_BINARY, ps_complex_type(common.scalar),
                    &token->pos, operands, count);
    expr->op = op;
    return expr;
}

// As with <tgmath.h>, a real function's name stands for the complex one too.
static ps_builtin complex_form(ps_builtin builtin) {
#define FORM(name) [PS_BUILTIN_##name] = PS_BUILTIN_C##name
    static const ps_builtin forms[PS_BUILTIN_COUNT] = {
        FORM(ABS), FORM(ACOS), FORM(ASIN),  FORM(ATAN),  FORM(COS),  FORM(COSH),
        FORM(EXP), FORM(LOG),  FORM(POW),   FORM(SIN),   FORM(SINH), FORM(SQRT),
        FORM(TAN), FORM(TANH), FORM(ACOSH), FORM(ASINH), FORM(ATANH)};
#undef FORM
    return forms[builtin] ? forms[builtin] : builtin;
}

ps_expr *ps_call_complex_function(ps_parser *p, const ps_token *name, ps_builtin builtin,
                                  ps_exprs arguments) {
    builtin = complex_form(builtin);
    ps_signature signature = ps_builtin_signature(builtin);
    if (signature < PS_SIG_COMPLEX || builtin == PS_BUILTIN_CMPLX)
        for (int i = 0; i < arguments.count; i++)
            ps_require_operand(p, arguments.items[i], name);
    if (builtin == PS_BUILTIN_CMPLX) {
        require_numbers(p, name, arguments.items, 2);
        return from_parts(p, &name->pos, arguments.items[0], arguments.items[1]);
    }
    ps_unify_complex(p, name, arguments.items, arguments.count);
    const ps_type *type = arguments.items[0]->type;
    if (signature == PS_SIG_COMPLEX_PART)
        type = ps_numeric_type(type->scalar, 1);
    ps_expr *expr =
        new_node(p, PS_EXPR_BUILTIN, type, &name->pos, arguments.items, arguments.count);
    expr->builtin = builtin;
    return expr;
}
