// Calls of built-in functions. Each signature converts the arguments and gives the result's type.
#include "compiler/front/check/checker.h"

typedef struct {
    ps_parser *parser;
    const ps_token *name;
    const ps_builtin_form *form;
    ps_expr **arguments;
    int count;
    bool is_untyped;
} call;

static _Noreturn void fail_argument(const call *c, int index, const char *wanted) {
    const ps_expr *argument = c->arguments[index];
    ps_fail(c->parser->context, ps_start_of(argument), "'%s' needs %s, but got %s",
            c->name->name->text, wanted, ps_type_of(c->parser, argument));
}

static const ps_type *unify(call *c, int count, ps_scalar scalar, int width) {
    const ps_type *type = ps_numeric_type(scalar, width);
    c->is_untyped = ps_unify(c->parser, c->arguments, count, type);
    return type;
}

static int common_width(const call *c) {
    return ps_common_type(c->arguments, c->count)->width;
}

// Converts the first `count` arguments.
static const ps_type *unify_floats(call *c, int count, int width) {
    bool has_double = ps_common_type(c->arguments, count)->scalar == PS_F64;
    return unify(c, count, has_double ? PS_F64 : PS_F32, width);
}

// Narrow integers are not promoted if all the arguments agree.
static const ps_type *unify_numbers(call *c) {
    ps_scalar scalar = c->arguments[0]->type->scalar;
    bool keeps_scalar = ps_is_integer(scalar);
    for (int i = 1; i < c->count && c->form->id != PS_BUILTIN_ROTATE; i++)
        keeps_scalar &= c->arguments[i]->type->scalar == scalar;
    if (!keeps_scalar)
        scalar = ps_common_type(c->arguments, c->count)->scalar;
    return unify(c, c->count, scalar, common_width(c));
}

// The unsigned type holds abs(-32768), and keeps the width at which clz and the like work.
static const ps_type *check_magnitude(call *c) {
    const ps_type *type = unify_numbers(c);
    if (type->scalar != PS_I8 && type->scalar != PS_I16)
        return type;
    return ps_numeric_type(type->scalar == PS_I8 ? PS_U8 : PS_U16, type->width);
}

static bool are_integers_of(const call *c, int bytes) {
    for (int i = 0; i < c->count; i++) {
        ps_scalar scalar = c->arguments[i]->type->scalar;
        if (!ps_is_integer(scalar) || ps_scalar_bytes(scalar) != bytes)
            return false;
    }
    return true;
}

// Products of shorts can add up to more than an int holds.
static const ps_type *check_dot(call *c) {
    const ps_type *common = ps_common_type(c->arguments, c->count);
    ps_scalar scalar = are_integers_of(c, 2) ? PS_I64 : common->scalar;
    return ps_numeric_type(unify(c, c->count, scalar, common->width)->scalar, 1);
}

// Promoting a short and a ushort would leave nothing in the high half of their product.
static const ps_type *check_mixed_signs(call *c) {
    int width = common_width(c);
    for (int i = 0; i < c->count; i++)
        c->arguments[i] = ps_convert(c->parser, c->arguments[i],
                                     ps_numeric_type(c->arguments[i]->type->scalar, width));
    return c->arguments[ps_is_signed(c->arguments[1]->type->scalar)]->type;
}

static const ps_type *check_integers(call *c) {
    for (int i = 0; i < c->count; i++)
        if (ps_is_float(c->arguments[i]->type->scalar))
            fail_argument(c, i, "integers");
    if (c->form->id == PS_BUILTIN_MUL_HI && (are_integers_of(c, 1) || are_integers_of(c, 2)))
        return check_mixed_signs(c);
    return unify_numbers(c);
}

static const ps_type *check_cross(call *c) {
    for (int i = 0; i < c->count; i++)
        if (c->arguments[i]->type->width < 3)
            fail_argument(c, i, "vectors of three components");
    return unify_floats(c, c->count, 3);
}

static const ps_type *check_scale(call *c) {
    int width = common_width(c);
    c->arguments[1] = ps_convert(c->parser, c->arguments[1], ps_numeric_type(PS_I32, width));
    return unify_floats(c, 1, width);
}

static const ps_type *check_split(call *c) {
    int width = c->arguments[0]->type->width;
    for (int i = 1; i < c->count; i++) {
        ps_note_write(c->parser, c->arguments[i]);
        if (c->arguments[i]->type->width != width)
            fail_argument(c, i,
                          i == 1 ? "a second argument as wide as its first"
                                 : "a third argument as wide as its first");
    }
    const ps_type *type = unify_floats(c, 1, width);
    if (c->form->id != PS_BUILTIN_SINCOS)
        return type;
    ps_give_precision(c->arguments[0], ps_common_precision(c->arguments, c->count));
    c->is_untyped = false;
    return ps_void_type();
}

static const ps_type *check_bit_cast(call *c) {
    const ps_type *result = c->form->result;
    int bytes = ps_scalar_bytes(result->scalar);
    if (c->arguments[0]->is_untyped && bytes == 8)
        c->arguments[0] = ps_cast(c->parser, c->arguments[0],
                                  ps_numeric_type(PS_F64, c->arguments[0]->type->width));
    const ps_type *given = ps_value_type(c->arguments[0]->type);
    if (given->scalar == PS_BOOL || given->width != result->width || given->bytes != result->bytes)
        fail_argument(c, 0,
                      ps_format(c->parser->arena, "%d component%s of %d bits", result->width,
                                result->width == 1 ? "" : "s", 8 * bytes));
    return result;
}

// A helper's reference may turn out to be a scatter, which only its caller shows.
static const ps_type *check_atomic(call *c) {
    const ps_expr *target = c->arguments[0];
    const ps_variable *variable = ps_note_write(c->parser, target);
    if (variable->role == PS_ROLE_LOCAL || variable->role == PS_ROLE_CONSTANT)
        ps_fail(c->parser->context, ps_start_of(target),
                "'%s' needs an element of a scatter or a shared array, which '%s' is not",
                c->name->name->text, variable->name);
    if (target->type->scalar == PS_BOOL)
        fail_argument(c, 0, "an integer or a float");
    for (int i = 1; i < c->count; i++)
        c->arguments[i] = ps_convert(c->parser, c->arguments[i], target->type);
    return ps_value_type(target->type);
}

static const ps_type *check_signature(call *c) {
    int width = common_width(c);
    switch (c->form->signature) {
    case PS_SIG_FLOATS:
        return unify_floats(c, c->count, width);
    case PS_SIG_NUMBERS:
        return unify_numbers(c);
    case PS_SIG_MAGNITUDE:
        return check_magnitude(c);
    case PS_SIG_INTEGERS:
        return check_integers(c);
    case PS_SIG_FLOAT_TEST:
        unify_floats(c, 1, width);
        c->is_untyped = false;
        return ps_numeric_type(PS_I32, width);
    case PS_SIG_FLOAT_FOLD:
        return ps_numeric_type(unify_floats(c, c->count, width)->scalar, 1);
    case PS_SIG_NUMBER_FOLD:
        return check_dot(c);
    case PS_SIG_TRUTH_FOLD:
        unify(c, 1, PS_BOOL, width);
        return ps_numeric_type(PS_I32, 1);
    case PS_SIG_CROSS:
        return check_cross(c);
    case PS_SIG_SCALE:
        return check_scale(c);
    case PS_SIG_SPLIT:
        return check_split(c);
    case PS_SIG_BIT_CAST:
        return check_bit_cast(c);
    default:
        return check_atomic(c);
    }
}

// What works on each float of a vector, or folds them, does so for a matrix too.
static const ps_type *check_on_matrices(call *c) {
    ps_signature signature = c->form->signature;
    bool folds = signature == PS_SIG_FLOAT_FOLD || signature == PS_SIG_NUMBER_FOLD;
    if (!folds && signature > PS_SIG_MAGNITUDE)
        ps_require_operand(c->parser, ps_find_algebraic(c->arguments, c->count), c->name);
    const ps_type *type = ps_unify_matrices(c->parser, c->name, c->arguments, c->count);
    return folds ? ps_numeric_type(type->scalar, 1) : type;
}

static const ps_type *check_arguments(call *c, const ps_expr *algebraic) {
    if (c->form->signature == PS_SIG_MATRIX)
        return ps_check_matrix_function(c->parser, c->name, c->form->id, c->arguments, c->count);
    if (algebraic && algebraic == c->arguments[0] && c->form->id == PS_BUILTIN_ATOMIC_ADD)
        return check_atomic(c);
    if (algebraic && ps_is_matrix(algebraic))
        return check_on_matrices(c);
    for (int i = 0; i < c->count; i++)
        ps_require_operand(c->parser, c->arguments[i], c->name);
    return check_signature(c);
}

ps_expr *ps_call_builtin(ps_parser *p, const ps_token *name, const ps_builtin_form *form,
                         ps_exprs arguments) {
    ps_check_argument_count(p, name, form->arity, arguments.count, NULL);
    const ps_expr *algebraic = ps_find_algebraic(arguments.items, arguments.count);
    if (form->signature >= PS_SIG_COMPLEX ||
        (algebraic && ps_is_complex(algebraic) && form->signature <= PS_SIG_MAGNITUDE))
        return ps_call_complex_function(p, name, form->id, arguments);
    call c = {p, name, form, arguments.items, arguments.count, false};
    const ps_type *type = check_arguments(&c, algebraic);
    for (int i = 0; i < c.count && !c.is_untyped; i++)
        ps_default_to_float(c.arguments[i]);
    ps_expr *expr = ps_new_expr(p, PS_EXPR_BUILTIN, type, &name->pos, c.arguments, c.count);
    expr->builtin = form->id;
    expr->is_untyped = c.is_untyped;
    return expr;
}
