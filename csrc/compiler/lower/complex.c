// Complex arithmetic and functions, in real operations without branches. The inverse functions and
// tanh follow Kahan's "Branch cuts for complex elementary functions", so a zero's sign picks a
// side.
#include <math.h>

#include "compiler/lower/lower.h"

typedef struct {
    ir_inst *x, *y; // The real part and the imaginary one.
} pair;

static ir_inst *add(ir_builder *b, ir_inst *u, ir_inst *v) {
    return ir_binary(b, IR_ADD, u, v);
}

static ir_inst *mul(ir_builder *b, ir_inst *u, ir_inst *v) {
    return ir_binary(b, IR_MUL, u, v);
}

static ir_inst *over(ir_builder *b, ir_inst *u, ir_inst *v) {
    return ir_binary(b, IR_DIV, u, v);
}

static ir_inst *neg(ir_builder *b, ir_inst *u) {
    return ir_unary(b, IR_NEG, u);
}

static ir_inst *call(ir_builder *b, ir_math math, ir_inst *u) {
    return ir_call_math(b, math, u, NULL);
}

static ir_inst *with(ir_builder *b, ir_op op, ir_inst *u, double constant) {
    return ir_binary(b, op, u, ir_real(b, u->type, constant));
}

static ir_inst *constant_if(ir_builder *b, ir_inst *condition, double constant,
                            ir_inst *otherwise) {
    return ir_select(b, condition, ir_real(b, otherwise->type, constant), otherwise);
}

static pair choose(ir_builder *b, ir_inst *condition, pair yes, pair no) {
    ir_inst *x = ir_select(b, condition, yes.x, no.x);
    return (pair){x, ir_select(b, condition, yes.y, no.y)};
}

static pair swapped_if(ir_builder *b, ir_inst *condition, pair z) {
    return choose(b, condition, (pair){z.y, z.x}, z);
}

static pair magnitudes(ir_builder *b, pair z) {
    ir_inst *x = call(b, IR_MATH_FABS, z.x);
    return (pair){x, call(b, IR_MATH_FABS, z.y)};
}

static pair scale(ir_builder *b, pair z, ir_inst *factor) {
    ir_inst *x = mul(b, z.x, factor);
    return (pair){x, mul(b, z.y, factor)};
}

static ir_inst *is_zero(ir_builder *b, pair z) {
    ir_inst *x = with(b, IR_EQ, z.x, 0);
    return ir_both(b, x, with(b, IR_EQ, z.y, 0));
}

static pair times_i(ir_builder *b, pair z) {
    return (pair){neg(b, z.y), z.x};
}

static pair over_i(ir_builder *b, pair z) {
    return (pair){z.y, neg(b, z.x)};
}

static pair conjugate(ir_builder *b, pair z) {
    return (pair){z.x, neg(b, z.y)};
}

static pair multiply(ir_builder *b, pair z, pair w) {
    ir_inst *x = ir_fma(b, z.x, w.x, neg(b, mul(b, z.y, w.y)));
    return (pair){x, ir_fma(b, z.x, w.y, mul(b, z.y, w.x))};
}

// Smith's method, which squares nothing. Both sides are halved where its sums could overflow.
static pair divide(ir_builder *b, pair z, pair w) {
    pair above = magnitudes(b, z), size = magnitudes(b, w);
    ir_inst *total = add(b, above.x, above.y);
    total = add(b, total, add(b, size.x, size.y));
    ir_inst *is_huge = with(b, IR_EQ, total, HUGE_VAL);
    ir_inst *factor = constant_if(b, is_huge, 0.5, ir_real(b, total->type, 1));
    ir_inst *is_steep = ir_binary(b, IR_LT, size.x, size.y);
    w = scale(b, swapped_if(b, is_steep, w), factor);
    z = scale(b, swapped_if(b, is_steep, z), factor);
    ir_inst *ratio = over(b, w.y, w.x);
    ratio = constant_if(b, with(b, IR_EQ, w.y, 0), 0, ratio);
    ir_inst *divisor = ir_fma(b, w.y, ratio, w.x);
    ir_inst *x = over(b, ir_fma(b, z.y, ratio, z.x), divisor);
    ir_inst *y = over(b, ir_fma(b, neg(b, z.x), ratio, z.y), divisor);
    return (pair){x, ir_select(b, is_steep, neg(b, y), y)};
}

static pair on_circle(ir_builder *b, ir_inst *angle) {
    ir_inst *x = call(b, IR_MATH_COS, angle);
    return (pair){x, call(b, IR_MATH_SIN, angle)};
}

// (u cos(angle), v sin(angle)). A real argument gives a real result even where v is infinite.
static pair on_ellipse(ir_builder *b, ir_inst *u, ir_inst *v, ir_inst *angle) {
    pair unit = on_circle(b, angle);
    ir_inst *x = mul(b, u, unit.x), *is_real = with(b, IR_EQ, angle, 0);
    v = ir_select(b, is_real, ir_copysign(b, ir_real(b, v->type, 1), v), v);
    return (pair){x, mul(b, v, unit.y)};
}

static pair complex_exp(ir_builder *b, pair z) {
    ir_inst *radius = call(b, IR_MATH_EXP, z.x);
    return on_ellipse(b, radius, radius, z.y);
}

static pair complex_log(ir_builder *b, pair z) {
    pair size = magnitudes(b, z);
    size = swapped_if(b, ir_binary(b, IR_LT, size.x, size.y), size);
    ir_inst *ratio = over(b, size.y, size.x);
    ratio = constant_if(b, ir_binary(b, IR_EQ, size.x, size.y), 1, ratio);
    ir_inst *rest = with(b, IR_MUL, call(b, IR_MATH_LOG1P, mul(b, ratio, ratio)), 0.5);
    ir_inst *x = add(b, call(b, IR_MATH_LOG, size.x), rest);
    return (pair){x, ir_call_math(b, IR_MATH_ATAN2, z.y, z.x)};
}

static pair complex_sqrt(ir_builder *b, pair z) {
    pair size = magnitudes(b, z);
    // Scaling keeps the sum below from overflowing, and subnormals from losing digits.
    ir_inst *is_small = with(b, IR_LT, add(b, size.x, size.y), 1);
    ir_inst *undo = constant_if(b, is_small, 0x1p-30, ir_real(b, z.x->type, 2));
    pair scaled = scale(b, size, constant_if(b, is_small, 0x1p59, ir_real(b, z.x->type, 0.125)));
    ir_inst *sum = add(b, scaled.x, ir_call_math(b, IR_MATH_HYPOT, scaled.x, scaled.y));
    ir_inst *larger = mul(b, call(b, IR_MATH_SQRT, sum), undo);
    ir_inst *smaller = over(b, size.y, add(b, larger, larger));
    smaller = constant_if(b, with(b, IR_EQ, larger, 0), 0, smaller);
    pair root = choose(b, with(b, IR_EQ, size.y, HUGE_VAL), (pair){size.y, size.y},
                       (pair){larger, smaller});
    root = swapped_if(b, with(b, IR_LT, z.x, 0), root);
    return (pair){root.x, ir_copysign(b, root.y, z.y)};
}

static pair complex_pow(ir_builder *b, pair z, pair w) {
    pair power = complex_exp(b, multiply(b, w, complex_log(b, z)));
    ir_inst *zero = ir_real(b, z.x->type, 0), *one = ir_real(b, z.x->type, 1);
    ir_inst *is_positive = ir_binary(b, IR_LT, zero, w.x);
    power = choose(b, ir_both(b, is_zero(b, z), is_positive), (pair){zero, zero}, power);
    return choose(b, is_zero(b, w), (pair){one, zero}, power);
}

static pair complex_sinh(ir_builder *b, pair z) {
    ir_inst *sine = call(b, IR_MATH_SINH, z.x);
    return on_ellipse(b, sine, call(b, IR_MATH_COSH, z.x), z.y);
}

static pair complex_cosh(ir_builder *b, pair z) {
    ir_inst *sine = call(b, IR_MATH_SINH, z.x);
    return on_ellipse(b, call(b, IR_MATH_COSH, z.x), sine, z.y);
}

static pair complex_tanh(ir_builder *b, pair z) {
    enum { FLAT = 22 }; // From here on it is 1 to a double's precision.
    ir_inst *limit = ir_real(b, z.x->type, FLAT);
    ir_inst *is_far = ir_binary(b, IR_LT, limit, call(b, IR_MATH_FABS, z.x));
    ir_inst *x = ir_select(b, is_far, ir_copysign(b, limit, z.x), z.x);
    ir_inst *t = call(b, IR_MATH_TAN, z.y), *s = call(b, IR_MATH_SINH, x);
    ir_inst *stretched = mul(b, with(b, IR_ADD, mul(b, t, t), 1), s);
    ir_inst *divisor = with(b, IR_ADD, mul(b, stretched, s), 1);
    x = over(b, mul(b, stretched, call(b, IR_MATH_COSH, x)), divisor);
    return (pair){x, constant_if(b, is_far, 0, over(b, t, divisor))};
}

static ir_inst *real_asinh(ir_builder *b, ir_inst *x) {
    ir_inst *size = call(b, IR_MATH_FABS, x), *one = ir_real(b, x->type, 1);
    ir_inst *share = over(b, size, add(b, one, ir_call_math(b, IR_MATH_HYPOT, one, size)));
    return ir_copysign(b, call(b, IR_MATH_LOG1P, ir_fma(b, size, share, size)), x);
}

// sqrt(1 + sign * z)
static pair root_beside_one(ir_builder *b, pair z, double sign) {
    z = scale(b, z, ir_real(b, z.x->type, sign));
    return complex_sqrt(b, (pair){with(b, IR_ADD, z.x, 1), z.y});
}

static pair complex_asin(ir_builder *b, pair z) {
    pair below = root_beside_one(b, z, -1), above = root_beside_one(b, z, 1);
    ir_inst *x = ir_call_math(b, IR_MATH_ATAN2, z.x, multiply(b, below, above).x);
    return (pair){x, real_asinh(b, multiply(b, conjugate(b, below), above).y)};
}

static pair complex_acos(ir_builder *b, pair z) {
    pair below = root_beside_one(b, z, -1), above = root_beside_one(b, z, 1);
    ir_inst *x = with(b, IR_MUL, ir_call_math(b, IR_MATH_ATAN2, below.x, above.x), 2);
    return (pair){x, real_asinh(b, multiply(b, conjugate(b, above), below).y)};
}

static pair complex_acosh(ir_builder *b, pair z) {
    pair angle = complex_acos(b, z);
    ir_inst *x = call(b, IR_MATH_FABS, angle.y);
    return (pair){x, ir_copysign(b, angle.x, z.y)};
}

static pair complex_atanh(ir_builder *b, pair z) {
    ir_inst *size = call(b, IR_MATH_FABS, z.x), *gap = with(b, IR_ADD, neg(b, size), 1);
    ir_inst *distance = ir_call_math(b, IR_MATH_HYPOT, gap, z.y);
    ir_inst *growth = with(b, IR_MUL, over(b, over(b, size, distance), distance), 4);
    ir_inst *x = ir_copysign(b, with(b, IR_MUL, call(b, IR_MATH_LOG1P, growth), 0.25), z.x);
    ir_inst *run = mul(b, gap, with(b, IR_ADD, size, 1));
    run = ir_fma(b, neg(b, z.y), z.y, run);
    ir_inst *angle = ir_call_math(b, IR_MATH_ATAN2, z.y, with(b, IR_MUL, run, 0.5));
    return (pair){x, with(b, IR_MUL, angle, 0.5)};
}

static pair project(ir_builder *b, pair z) {
    pair size = magnitudes(b, z);
    ir_inst *is_infinite = with(b, IR_EQ, ir_binary(b, IR_MAX, size.x, size.y), HUGE_VAL);
    ir_inst *zero = ir_copysign(b, ir_real(b, z.x->type, 0), z.y);
    return choose(b, is_infinite, (pair){ir_real(b, z.x->type, HUGE_VAL), zero}, z);
}

static pair apply(ir_builder *b, ps_builtin function, pair z, pair w) {
    switch (function) {
    case PS_BUILTIN_CABS:
        return (pair){ir_call_math(b, IR_MATH_HYPOT, z.x, z.y), NULL};
    case PS_BUILTIN_CARG:
        return (pair){ir_call_math(b, IR_MATH_ATAN2, z.y, z.x), NULL};
    case PS_BUILTIN_CIMAG:
        return (pair){z.y, NULL};
    case PS_BUILTIN_CREAL:
        return (pair){z.x, NULL};
    case PS_BUILTIN_CACOS:
        return complex_acos(b, z);
    case PS_BUILTIN_CACOSH:
        return complex_acosh(b, z);
    case PS_BUILTIN_CASIN:
        return complex_asin(b, z);
    case PS_BUILTIN_CASINH:
        return times_i(b, complex_asin(b, over_i(b, z)));
    case PS_BUILTIN_CATAN:
        return over_i(b, complex_atanh(b, times_i(b, z)));
    case PS_BUILTIN_CATANH:
        return complex_atanh(b, z);
    case PS_BUILTIN_CCOS:
        return complex_cosh(b, times_i(b, z));
    case PS_BUILTIN_CCOSH:
        return complex_cosh(b, z);
    case PS_BUILTIN_CEXP:
        return complex_exp(b, z);
    case PS_BUILTIN_CLOG:
        return complex_log(b, z);
    case PS_BUILTIN_CPOW:
        return complex_pow(b, z, w);
    case PS_BUILTIN_CPROJ:
        return project(b, z);
    case PS_BUILTIN_CSIN:
        return over_i(b, complex_sinh(b, times_i(b, z)));
    case PS_BUILTIN_CSINH:
        return complex_sinh(b, z);
    case PS_BUILTIN_CSQRT:
        return complex_sqrt(b, z);
    case PS_BUILTIN_CTAN:
        return over_i(b, complex_tanh(b, times_i(b, z)));
    case PS_BUILTIN_CTANH:
        return complex_tanh(b, z);
    default:
        return conjugate(b, z);
    }
}

static pair plus(ir_builder *b, pair z, double real) {
    return (pair){with(b, IR_ADD, z.x, real), z.y};
}

static pair opposite(ir_builder *b, pair z) {
    ir_inst *x = neg(b, z.x);
    return (pair){x, neg(b, z.y)};
}

static pair reciprocal(ir_builder *b, pair z) {
    ir_inst *one = ir_real(b, z.x->type, 1);
    return divide(b, (pair){one, ir_real(b, z.x->type, 0)}, z);
}

// The slope in z of a function whose value is f. NULLs if its formula gives the right one itself.
static pair slope_of(ir_builder *b, ps_builtin function, pair z, pair f) {
    switch (function) {
    case PS_BUILTIN_CACOS:
        return opposite(b, reciprocal(b, apply(b, PS_BUILTIN_CSIN, f, f)));
    case PS_BUILTIN_CACOSH:
        return reciprocal(b, complex_sinh(b, f));
    case PS_BUILTIN_CASIN:
        return reciprocal(b, apply(b, PS_BUILTIN_CCOS, f, f));
    case PS_BUILTIN_CASINH:
        return reciprocal(b, complex_cosh(b, f));
    case PS_BUILTIN_CATAN:
        return reciprocal(b, plus(b, multiply(b, z, z), 1));
    case PS_BUILTIN_CATANH:
        return reciprocal(b, plus(b, opposite(b, multiply(b, z, z)), 1));
    case PS_BUILTIN_CCOS:
        return opposite(b, apply(b, PS_BUILTIN_CSIN, z, z));
    case PS_BUILTIN_CCOSH:
        return complex_sinh(b, z);
    case PS_BUILTIN_CEXP:
        return f;
    case PS_BUILTIN_CLOG:
        return reciprocal(b, z);
    case PS_BUILTIN_CSIN:
        return apply(b, PS_BUILTIN_CCOS, z, z);
    case PS_BUILTIN_CSINH:
        return complex_cosh(b, z);
    case PS_BUILTIN_CSQRT:
        return reciprocal(b, scale(b, f, ir_real(b, f.x->type, 2)));
    case PS_BUILTIN_CTAN:
        return plus(b, multiply(b, f, f), 1);
    case PS_BUILTIN_CTANH:
        return plus(b, opposite(b, multiply(b, f, f)), 1);
    default:
        return (pair){NULL, NULL};
    }
}

static pair with_derivative(ir_builder *b, pair f, pair model) {
    ir_inst *x = ir_with_derivative(b, f.x, model.x);
    return (pair){x, ir_with_derivative(b, f.y, model.y)};
}

static pair change_with(ir_builder *b, pair z, pair slope) {
    return multiply(b, with_derivative(b, slope, (pair){NULL, NULL}), z);
}

static pair with_slopes(ir_builder *b, pair f, pair z, pair in_z, pair w, pair in_w) {
    pair first = change_with(b, z, in_z), second = change_with(b, w, in_w);
    ir_inst *x = add(b, first.x, second.x);
    return with_derivative(b, f, (pair){x, add(b, first.y, second.y)});
}

static pair mark_power(ir_builder *b, pair z, pair w, pair f) {
    ir_inst *zero = ir_real(b, z.x->type, 0);
    pair in_z = multiply(b, w, complex_pow(b, z, plus(b, w, -1)));
    in_z = choose(b, is_zero(b, w), (pair){zero, zero}, in_z);
    pair in_w = multiply(b, f, complex_log(b, z));
    return with_slopes(b, f, z, in_z, w, choose(b, is_zero(b, z), (pair){zero, zero}, in_w));
}

// The formulas take special cases on the axes, where their own derivatives would be wrong.
static pair mark_derivative(ir_builder *b, ps_builtin function, pair z, pair w, pair f) {
    if (function == PS_BUILTIN_CPOW)
        return mark_power(b, z, w, f);
    pair slope = slope_of(b, function, z, f);
    return slope.x ? with_derivative(b, f, change_with(b, z, slope)) : f;
}

static pair quotient(ir_builder *b, pair z, pair w) {
    pair f = divide(b, z, w);
    if (!b->marks_derivatives)
        return f;
    pair in_z = reciprocal(b, w);
    return with_slopes(b, f, z, in_z, w, opposite(b, multiply(b, f, in_z)));
}

static pair pair_of(ir_value value) {
    return (pair){value.parts[0], value.parts[1]};
}

static ir_value value_of(ir_lowering *self, pair z) {
    ir_value value = ir_new_value(self, z.y ? 2 : 1);
    value.parts[0] = z.x;
    if (z.y)
        value.parts[1] = z.y;
    return value;
}

ir_value ir_lower_complex_function(ir_lowering *self, const ps_expr *expr, const ir_value *args) {
    ir_builder *b = &self->builder;
    pair z = pair_of(args[0]), w = pair_of(args[1]);
    if (expr->builtin == PS_BUILTIN_CEXP && expr->operands[0]->is_imaginary)
        return value_of(self, on_circle(b, z.y));
    pair f = apply(b, expr->builtin, z, w);
    return value_of(self, b->marks_derivatives ? mark_derivative(b, expr->builtin, z, w, f) : f);
}

ir_value ir_mix_parts(ir_lowering *self, const ps_expr *expr, ir_value left, ir_value right) {
    ir_builder *b = &self->builder;
    pair z = pair_of(left), w = pair_of(right);
    if (expr->op == PS_OP_DIVIDE)
        return value_of(self, quotient(b, z, w));
    for (int side = 0; side < 2; side++) {
        if (!expr->operands[side]->is_imaginary)
            continue;
        pair other = side ? z : w;
        ir_inst *factor = side ? w.y : z.y;
        bool is_unit = ir_is_constant(factor) && factor->detail.real == 1;
        return value_of(self, times_i(b, is_unit ? other : scale(b, other, factor)));
    }
    return value_of(self, multiply(b, z, w));
}
