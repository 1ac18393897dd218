// Promotions, conversions, casts and constructors.
#include "compiler/front/check/checker.h"

ps_scalar ps_promote(ps_scalar scalar) {
    return scalar < PS_I32 ? PS_I32 : ps_arithmetic_scalar(scalar);
}

const ps_type *ps_value_type(const ps_type *type) {
    if (type->kind != PS_TYPE_NUMERIC)
        return type;
    return ps_numeric_type(ps_arithmetic_scalar(type->scalar), type->width);
}

// From int on, the scalars are listed so that the later of two is the common one.
const ps_type *ps_common_type(ps_expr *const *exprs, int count) {
    ps_scalar scalar = PS_I32;
    int width = 1;
    for (int i = 0; i < count; i++) {
        const ps_type *type = exprs[i]->type;
        if (ps_promote(type->scalar) > scalar)
            scalar = ps_promote(type->scalar);
        if (type->width > 1 && (width == 1 || type->width < width))
            width = type->width;
    }
    return ps_numeric_type(scalar, width);
}

ps_scalar ps_common_precision(ps_expr *const *exprs, int count) {
    for (int i = 0; i < count; i++)
        if (exprs[i]->type->scalar == PS_F64)
            return PS_F64;
    return PS_F32;
}

void ps_give_precision(ps_expr *expr, ps_scalar scalar) {
    if (!expr->is_untyped)
        return;
    expr->is_untyped = false;
    expr->type = ps_with_scalar(expr->type, scalar);
    if (expr->kind == PS_EXPR_LITERAL && scalar == PS_F32)
        expr->real = (float)expr->real;
    for (int i = 0; i < expr->operand_count; i++)
        ps_give_precision(expr->operands[i], scalar);
}

ps_expr *ps_default_to_float(ps_expr *expr) {
    ps_give_precision(expr, PS_F32);
    return expr;
}

static double real_value(const ps_expr *literal) {
    ps_scalar scalar = literal->type->scalar;
    if (ps_is_float(scalar))
        return literal->real;
    return ps_is_signed(scalar) ? (double)(int64_t)literal->integer : (double)literal->integer;
}

// An integer that a float would round stays a conversion, which keeps its exact value in sight.
static ps_expr *convert_literal(ps_parser *p, ps_expr *literal, ps_scalar scalar) {
    bool from_float = ps_is_float(literal->type->scalar);
    double real = real_value(literal);
    ps_number number = {.scalar = scalar, .real = scalar == PS_F32 ? (float)real : real};
    double exact_up_to = scalar == PS_F32 ? 0x1p24 : 0x1p52;
    if (!ps_is_float(scalar))
        number.integer = from_float ? ps_real_to_integer(real, scalar)
                                    : ps_wrap_integer(literal->integer, scalar);
    else if (!from_float && (real > exact_up_to || real < -exact_up_to))
        return literal;
    return ps_new_literal(p, literal->where, number);
}

static _Noreturn void fail_conversion(const ps_parser *p, const ps_expr *expr,
                                      const ps_type *type) {
    ps_require_not_array(p, expr);
    const char *name = ps_type_name(p->arena, type);
    const char *remedy = "";
    if (ps_is_numeric(expr) && type->kind == PS_TYPE_NUMERIC)
        remedy = ps_format(p->arena, "; supply the other components, as in %s(v, %s)", name,
                           type->width - expr->type->width > 1 ? "0, 0" : "0");
    ps_fail(p->context, ps_start_of(expr), "cannot convert %s to %s%s", ps_type_of(p, expr), name,
            remedy);
}

ps_expr *ps_cast(ps_parser *p, ps_expr *expr, const ps_type *type) {
    if (expr->type == type && type->kind == PS_TYPE_STRUCT)
        return expr;
    if (!ps_has_components(expr->type) || !ps_has_components(type))
        fail_conversion(p, expr, type);
    if (ps_is_matrix(expr) || type->kind == PS_TYPE_MATRIX)
        return ps_cast_matrix(p, expr, type);
    if (ps_is_complex(expr) || type->kind == PS_TYPE_COMPLEX)
        return ps_cast_complex(p, expr, type);
    if (expr->type->width > 1 && expr->type->width < type->width)
        fail_conversion(p, expr, type);
    type = ps_value_type(type);
    if (expr->kind == PS_EXPR_LITERAL && (expr->is_untyped || expr->type->scalar != type->scalar))
        expr = convert_literal(p, expr, type->scalar);
    if (ps_is_integer(type->scalar))
        expr = ps_widen_for_integer(p, expr);
    else if (type->scalar == PS_BOOL)
        expr = ps_widen_for_truth(p, expr);
    ps_give_precision(expr, type->scalar == PS_F64 ? PS_F64 : PS_F32);
    if (ps_value_type(expr->type) == type)
        return expr;
    ps_expr *converted = ps_new_expr(p, PS_EXPR_CONVERT, type, expr->where, &expr, 1);
    converted->is_widened = expr->is_widened && type->scalar == PS_F64;
    return converted;
}

// Positions have four components whatever the domain, so dropping some is no mistake.
static bool is_position(const ps_expr *expr) {
    switch (expr->kind) {
    case PS_EXPR_INDEXOF:
    case PS_EXPR_INSTANCE:
    case PS_EXPR_INSTANCE_IN_GROUP:
        return true;
    case PS_EXPR_SWIZZLE:
    case PS_EXPR_CONVERT:
    case PS_EXPR_UNARY:
    case PS_EXPR_BINARY:
    case PS_EXPR_BUILTIN:
        for (int i = 0; i < expr->operand_count; i++)
            if (expr->operands[i]->type->width > 1 && is_position(expr->operands[i]))
                return true;
        return false;
    default:
        return false;
    }
}

static ps_expr *pad_with_zeros(ps_parser *p, ps_expr *expr, const ps_type *type) {
    const char *name = ps_type_name(p->arena, type);
    int missing = type->width - expr->type->width;
    ps_warn(p->context, ps_start_of(expr),
            "%s is padded with zeros to make a %s; write %s(v, %s) if that is meant",
            ps_type_of(p, expr), name, name, missing > 1 ? "0, 0" : "0");
    ps_expr *parts[] = {expr, ps_new_zero(p, expr->where, ps_numeric_type(type->scalar, missing))};
    return ps_construct(p, expr->where, type, (ps_exprs){parts, 2, 2});
}

// A vector's product is not a complex number's, so one becomes the other only by a cast.
static void check_complex_conversion(ps_parser *p, const ps_expr *expr, const ps_type *type) {
    const ps_type *other = ps_is_complex(expr) ? type : expr->type;
    if (other->kind == PS_TYPE_NUMERIC && other->width == 2)
        ps_fail(p->context, ps_start_of(expr), "cannot convert %s to %s without a cast",
                ps_type_of(p, expr), ps_type_name(p->arena, type));
    if (ps_is_scalar(type) && type->scalar != PS_BOOL)
        ps_warn(p->context, ps_start_of(expr),
                "%s loses its imaginary part; write creal(z) if that is meant",
                ps_type_of(p, expr));
}

ps_expr *ps_convert(ps_parser *p, ps_expr *expr, const ps_type *type) {
    if (ps_is_complex(expr) || type->kind == PS_TYPE_COMPLEX)
        check_complex_conversion(p, expr, type);
    if (ps_is_numeric(expr) && type->kind == PS_TYPE_NUMERIC && expr->type->width > 1 &&
        expr->type->width < type->width)
        return pad_with_zeros(p, expr, type);
    if (ps_is_numeric(expr) && type->kind == PS_TYPE_NUMERIC && type->width < expr->type->width &&
        !p->subscript_nesting && !is_position(expr))
        ps_warn(p->context, ps_start_of(expr),
                "%s is narrowed to its first %s; write .%.*s if that is meant", ps_type_of(p, expr),
                type->width == 1 ? "component" : ps_format(p->arena, "%d components", type->width),
                type->width, "xyz");
    return ps_cast(p, expr, type);
}

// Nothing says whether a float or a double is meant, since no operand is one or the other.
static bool leaves_precision_open(ps_expr *const *exprs, int count, const ps_type *type) {
    for (int i = 0; i < count; i++) {
        const ps_expr *expr = exprs[i];
        bool is_integer = !ps_is_float(ps_promote(expr->type->scalar));
        if ((!expr->is_untyped && !is_integer) || expr->type->width > type->width)
            return false;
    }
    return type->scalar == PS_F32;
}

static ps_expr *as_untyped(ps_parser *p, ps_expr *expr, const ps_type *type) {
    if (!expr->is_untyped && expr->kind == PS_EXPR_LITERAL)
        expr = ps_new_literal(
            p, expr->where,
            (ps_number){.scalar = PS_F32, .real = real_value(expr), .is_untyped = true});
    if (expr->type != type)
        expr = ps_new_expr(p, PS_EXPR_CONVERT, type, expr->where, &expr, 1);
    expr->is_untyped = true;
    return expr;
}

bool ps_unify(ps_parser *p, ps_expr **exprs, int count, const ps_type *type) {
    bool is_untyped = leaves_precision_open(exprs, count, type);
    for (int i = 0; i < count; i++)
        exprs[i] = (is_untyped ? as_untyped : ps_convert)(p, exprs[i], type);
    return is_untyped;
}

ps_expr *ps_condition(ps_parser *p, ps_expr *expr) {
    if (ps_is_complex(expr))
        return ps_cast(p, expr, ps_numeric_type(PS_BOOL, 1));
    ps_require_numeric(p, expr, "a condition");
    if (expr->type->width > 1)
        ps_warn(p->context, ps_start_of(expr),
                "this condition is a vector (%s), and only its .x is tested; use any() or all()",
                ps_type_of(p, expr));
    return ps_cast(p, expr, ps_numeric_type(PS_BOOL, 1));
}

ps_expr *ps_construct(ps_parser *p, ps_location where, const ps_type *type, ps_exprs parts) {
    if (parts.count == 1 &&
        !(type->rows && ps_is_numeric(parts.items[0]) && parts.items[0]->type->width > 1))
        return ps_cast(p, parts.items[0], type);
    int width = 0;
    for (int i = 0; i < parts.count; i++) {
        ps_expr *part = parts.items[i];
        ps_require_numeric(p, part, "a constructor");
        width += part->type->width;
        parts.items[i] = ps_cast(p, part, ps_numeric_type(type->scalar, part->type->width));
    }
    int wanted = ps_component_count(type);
    if (width != wanted)
        ps_fail(p->context, where, "%s needs %d component%s, but got %d",
                ps_type_name(p->arena, type), wanted, wanted == 1 ? "" : "s", width);
    return ps_new_expr(p, PS_EXPR_CONSTRUCT, ps_value_type(type), where, parts.items, parts.count);
}

uint64_t ps_constant_bits(const ps_parser *p, const ps_expr *expr, const char *what) {
    if (!ps_is_numeric(expr) || expr->type->width > 1 || ps_is_float(expr->type->scalar))
        ps_fail(p->context, ps_start_of(expr), "%s must be an integer, but is %s", what,
                ps_type_of(p, expr));
    if (expr->kind != PS_EXPR_LITERAL)
        ps_fail(p->context, ps_start_of(expr),
                "%s must be a constant, made of literals, enumerators and const integers", what);
    return expr->integer;
}
