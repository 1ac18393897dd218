// Built-in functions. Those with an exact answer are spelt out here, so that every device and
// schedule gives the same bits; only the transcendentals are left to the driver.
#include <math.h>

#include "compiler/lower/lower.h"

static const double pi = 3.14159265358979323846;

// One component of a call; `args` are that component of each argument.
typedef ir_inst *component_rule(ir_builder *builder, ir_inst *const *args);

static ir_inst *promoted(ir_builder *builder, ir_inst *value) {
    return value->type < PS_I32 ? ir_convert(builder, PS_I32, value) : value;
}

static int bits_in(const ir_inst *value) {
    return 8 * ps_scalar_bytes(value->type);
}

// The bits of an integer or a float, with zeros above them, in a uint or a ulong. They have no
// derivative, so a rule that makes a float of them must state its own.
static ir_inst *raw_bits(ir_builder *builder, ir_inst *value) {
    ps_scalar word = bits_in(value) == 64 ? PS_U64 : PS_U32;
    if (ps_is_float(value->type))
        return ir_retype(builder, IR_BITCAST, word, ir_with_derivative(builder, value, NULL));
    if (bits_in(value) < 32)
        value = ir_convert(builder, bits_in(value) == 8 ? PS_U8 : PS_U16, value);
    return ir_convert(builder, word, value);
}

static ir_inst *lower_abs(ir_builder *builder, ir_inst *const *args) {
    if (ps_is_float(args[0]->type))
        return ir_call_math(builder, IR_MATH_FABS, args[0], NULL);
    ir_inst *x = promoted(builder, args[0]);
    if (!ps_is_signed(args[0]->type))
        return args[0];
    return ir_binary(builder, IR_MAX, x, ir_unary(builder, IR_NEG, x));
}

static ir_inst *lower_sign(ir_builder *builder, ir_inst *const *args) {
    ir_inst *x = promoted(builder, args[0]), *zero = ir_integer(builder, x->type, 0);
    ir_inst *sign = ir_select(builder, ir_binary(builder, IR_EQ, x, zero), zero, x);
    sign = ir_select(builder, ir_binary(builder, IR_LT, x, zero), ir_integer(builder, x->type, -1),
                     sign);
    return ir_select(builder, ir_binary(builder, IR_LT, zero, x), ir_integer(builder, x->type, 1),
                     sign);
}

static ir_inst *lower_min(ir_builder *builder, ir_inst *const *args) {
    return ir_binary(builder, IR_MIN, args[0], args[1]);
}

static ir_inst *lower_max(ir_builder *builder, ir_inst *const *args) {
    return ir_binary(builder, IR_MAX, args[0], args[1]);
}

static ir_inst *lower_clamp(ir_builder *builder, ir_inst *const *args) {
    return ir_binary(builder, IR_MIN, lower_max(builder, args), args[2]);
}

static ir_inst *lower_saturate(ir_builder *builder, ir_inst *const *args) {
    return ir_with_integer(builder, IR_MIN, ir_with_integer(builder, IR_MAX, args[0], 0), 1);
}

static ir_inst *lower_degrees(ir_builder *builder, ir_inst *const *args) {
    return ir_binary(builder, IR_MUL, args[0], ir_real(builder, args[0]->type, 180 / pi));
}

static ir_inst *lower_radians(ir_builder *builder, ir_inst *const *args) {
    return ir_binary(builder, IR_MUL, args[0], ir_real(builder, args[0]->type, pi / 180));
}

static ir_inst *lower_fma(ir_builder *builder, ir_inst *const *args) {
    return ir_fma(builder, args[0], args[1], args[2]);
}

static ir_inst *lower_frac(ir_builder *builder, ir_inst *const *args) {
    return ir_binary(builder, IR_SUB, args[0], ir_call_math(builder, IR_MATH_FLOOR, args[0], NULL));
}

static ir_inst *with_sign_of(ir_builder *builder, ir_inst *magnitude, ir_inst *model) {
    ir_inst *sign = raw_bits(builder, model);
    sign = ir_with_integer(builder, IR_AND, sign, bits_in(sign) == 64 ? INT64_MIN : INT32_MIN);
    ir_inst *bits = ir_binary(builder, IR_OR, raw_bits(builder, magnitude), sign);
    return ir_retype(builder, IR_BITCAST, model->type, bits);
}

// `value`, which changes `slope` times as fast as x.
static ir_inst *with_slope(ir_builder *builder, ir_inst *value, ir_inst *x, ir_inst *slope) {
    slope = ir_with_derivative(builder, slope, NULL);
    return ir_with_derivative(builder, value, ir_binary(builder, IR_MUL, x, slope));
}

ir_inst *ir_copysign(ir_builder *builder, ir_inst *magnitude, ir_inst *sign) {
    ir_inst *size = lower_abs(builder, &magnitude), *value = with_sign_of(builder, size, sign);
    if (!builder->marks_derivatives)
        return value;
    return with_slope(builder, value, size,
                      with_sign_of(builder, ir_real(builder, sign->type, 1), sign));
}

static ir_inst *lower_copysign(ir_builder *builder, ir_inst *const *args) {
    return ir_copysign(builder, args[0], args[1]);
}

// Adding the number just below a half takes ties away from zero, and nothing less.
static ir_inst *lower_round(ir_builder *builder, ir_inst *const *args) {
    ps_scalar type = args[0]->type;
    ir_inst *half = ir_real(builder, type, type == PS_F32 ? 0x1.fffffep-2 : 0x1.fffffffffffffp-2);
    ir_inst *nudged = ir_binary(builder, IR_ADD, args[0], with_sign_of(builder, half, args[0]));
    return ir_call_math(builder, IR_MATH_TRUNC, nudged, NULL);
}

static ir_inst *lower_step(ir_builder *builder, ir_inst *const *args) {
    ir_inst *is_below = ir_binary(builder, IR_LT, args[1], args[0]);
    return ir_convert(builder, args[0]->type, ir_unary(builder, IR_NOT, is_below));
}

static ir_inst *lower_isnan(ir_builder *builder, ir_inst *const *args) {
    return ir_binary(builder, IR_NE, args[0], args[0]);
}

static ir_inst *lower_isinf(ir_builder *builder, ir_inst *const *args) {
    return ir_binary(builder, IR_EQ, lower_abs(builder, args),
                     ir_real(builder, args[0]->type, HUGE_VAL));
}

static ir_inst *lower_isfinite(ir_builder *builder, ir_inst *const *args) {
    return ir_binary(builder, IR_LT, lower_abs(builder, args),
                     ir_real(builder, args[0]->type, HUGE_VAL));
}

// Floats of one sign are in the order of their bits.
static ir_inst *lower_nextafter(ir_builder *builder, ir_inst *const *args) {
    ir_inst *x = args[0], *y = args[1], *bits = raw_bits(builder, x);
    ir_inst *rises = ir_binary(builder, IR_LT, x, y), *falls = ir_binary(builder, IR_LT, y, x);
    ir_inst *shrinks = ir_select(builder, ir_with_integer(builder, IR_LT, x, 0), rises, falls);
    bits = ir_select(builder, shrinks, ir_with_integer(builder, IR_SUB, bits, 1),
                     ir_with_integer(builder, IR_ADD, bits, 1));
    ir_inst *least = ir_real(builder, x->type, x->type == PS_F32 ? 0x1p-149 : 0x1p-1074);
    ir_inst *next =
        ir_select(builder, ir_with_integer(builder, IR_EQ, x, 0), with_sign_of(builder, least, y),
                  ir_retype(builder, IR_BITCAST, x->type, bits));
    next = ir_select(builder, ir_binary(builder, IR_OR, rises, falls), next,
                     ir_select(builder, lower_isnan(builder, &x), x, y));
    return ir_with_derivative(builder, next, x);
}

// OpenCL's mix() is undefined outside 0..1.
static ir_inst *lower_lerp(ir_builder *builder, ir_inst *const *args) {
    return ir_fma(builder, args[2], ir_binary(builder, IR_SUB, args[1], args[0]), args[0]);
}

static ir_inst *lower_quick_smoothstep(ir_builder *builder, ir_inst *const *args) {
    ir_inst *t = ir_binary(builder, IR_SUB, args[2], args[0]);
    t = ir_binary(builder, IR_DIV, t, ir_binary(builder, IR_SUB, args[1], args[0]));
    t = lower_saturate(builder, &t);
    ir_inst *slope =
        ir_fma(builder, ir_integer(builder, t->type, -2), t, ir_integer(builder, t->type, 3));
    return ir_binary(builder, IR_MUL, ir_binary(builder, IR_MUL, t, t), slope);
}

// Everything is halved if the edges' difference overflows. Constant edges make that free.
static ir_inst *lower_smoothstep(ir_builder *builder, ir_inst *const *args) {
    ir_inst *span = ir_binary(builder, IR_SUB, args[1], args[0]);
    ir_inst *scale = ir_select(builder, lower_isinf(builder, &span),
                               ir_real(builder, span->type, 0.5), ir_real(builder, span->type, 1));
    ir_inst *scaled[3];
    for (int i = 0; i < PS_COUNT_OF(scaled); i++)
        scaled[i] = ir_binary(builder, IR_MUL, args[i], scale);
    return lower_quick_smoothstep(builder, scaled);
}

static ir_inst *lower_popcount(ir_builder *builder, ir_inst *const *args) {
    return ir_call_math(builder, IR_MATH_POPCOUNT, raw_bits(builder, args[0]), NULL);
}

static ir_inst *lower_clz(ir_builder *builder, ir_inst *const *args) {
    ir_inst *count = ir_call_math(builder, IR_MATH_CLZ, raw_bits(builder, args[0]), NULL);
    return ir_with_integer(builder, IR_SUB, count, bits_in(count) - bits_in(args[0]));
}

static ir_inst *lower_rotate(ir_builder *builder, ir_inst *const *args) {
    int last_bit = bits_in(args[0]) - 1;
    ir_inst *bits = raw_bits(builder, args[0]), *count = raw_bits(builder, args[1]);
    ir_inst *back = ir_with_integer(builder, IR_AND, ir_unary(builder, IR_NEG, count), last_bit);
    ir_inst *high =
        ir_binary(builder, IR_SHL, bits, ir_with_integer(builder, IR_AND, count, last_bit));
    return ir_binary(builder, IR_OR, high, ir_binary(builder, IR_SHR, bits, back));
}

static ir_inst *lower_mul_hi(ir_builder *builder, ir_inst *const *args) {
    if (bits_in(args[0]) == 64)
        return ir_call_math(builder, IR_MATH_MUL_HI, args[0], args[1]);
    ps_scalar wide = bits_in(args[0]) == 32 ? PS_I64 : PS_I32;
    ir_inst *left = ir_convert(builder, wide, args[0]);
    ir_inst *product = ir_binary(builder, IR_MUL, left, ir_convert(builder, wide, args[1]));
    return ir_with_integer(builder, IR_SHR, product, bits_in(args[0]));
}

typedef struct {
    int fraction_bits, bias;
} float_format;

static float_format format_of(const ir_inst *value) {
    return value->type == PS_F32 ? (float_format){23, 127} : (float_format){52, 1023};
}

// frexp: returns the fraction.
static ir_inst *split_exponent(ir_builder *builder, ir_inst *x, ir_inst **exponent) {
    enum { LIFT = 64 }; // Makes any subnormal normal.
    float_format format = format_of(x);
    ir_inst *is_ordinary = ir_with_integer(builder, IR_NE, x, 0);
    is_ordinary = ir_both(builder, is_ordinary, lower_isfinite(builder, &x));
    ir_inst *is_small =
        ir_binary(builder, IR_LT, lower_abs(builder, &x), ir_integer(builder, x->type, 1));
    ir_inst *lifted = ir_binary(builder, IR_MUL, x, ir_real(builder, x->type, ldexp(1, LIFT)));
    ir_inst *bits = raw_bits(builder, ir_select(builder, is_small, lifted, x));
    int64_t field = (int64_t)(2 * format.bias + 1) << format.fraction_bits;
    ir_inst *biased = ir_with_integer(builder, IR_AND, bits, field);
    biased =
        ir_convert(builder, PS_I32, ir_with_integer(builder, IR_SHR, biased, format.fraction_bits));
    ir_inst *bias =
        ir_select(builder, is_small, ir_integer(builder, PS_I32, format.bias - 1 + LIFT),
                  ir_integer(builder, PS_I32, format.bias - 1));
    *exponent = ir_select(builder, is_ordinary, ir_binary(builder, IR_SUB, biased, bias),
                          ir_integer(builder, PS_I32, 0));
    bits = ir_with_integer(builder, IR_OR, ir_with_integer(builder, IR_AND, bits, ~field),
                           (int64_t)(format.bias - 1) << format.fraction_bits);
    ir_inst *fraction = ir_retype(builder, IR_BITCAST, x->type, bits);
    if (builder->marks_derivatives)
        fraction = with_slope(builder, fraction, x, ir_binary(builder, IR_DIV, fraction, x));
    return ir_select(builder, is_ordinary, fraction, x);
}

static ir_inst *clamped(ir_builder *builder, ir_inst *value, int limit) {
    return ir_with_integer(builder, IR_MIN, ir_with_integer(builder, IR_MAX, value, -limit), limit);
}

// Scales the fraction by two normal powers of two, of which only the second can round.
static ir_inst *scale_by_power(ir_builder *builder, ir_inst *const *args) {
    float_format format = format_of(args[0]);
    ir_inst *exponent = NULL, *value = split_exponent(builder, args[0], &exponent);
    exponent = ir_binary(builder, IR_ADD, exponent, clamped(builder, args[1], 4 * format.bias));
    exponent = clamped(builder, exponent, 2 * format.bias - 4);
    ir_inst *halves[2] = {ir_with_integer(builder, IR_SHR, exponent, 1)};
    halves[1] = ir_binary(builder, IR_SUB, exponent, halves[0]);
    for (int i = 0; i < 2; i++) {
        ir_inst *bits = ir_convert(builder, value->type == PS_F32 ? PS_U32 : PS_U64,
                                   ir_with_integer(builder, IR_ADD, halves[i], format.bias));
        bits = ir_with_integer(builder, IR_SHL, bits, format.fraction_bits);
        value =
            ir_binary(builder, IR_MUL, value, ir_retype(builder, IR_BITCAST, value->type, bits));
    }
    return value;
}

static ir_inst *lower_ldexp(ir_builder *builder, ir_inst *const *args) {
    ir_inst *value = scale_by_power(builder, args);
    if (!builder->marks_derivatives)
        return value;
    ir_inst *unit[] = {ir_real(builder, value->type, 1), args[1]};
    return with_slope(builder, value, args[0], scale_by_power(builder, unit));
}

// modf: returns the fraction.
static ir_inst *split_whole(ir_builder *builder, ir_inst *x, ir_inst **whole) {
    *whole = ir_call_math(builder, IR_MATH_TRUNC, x, NULL);
    ir_inst *fraction = ir_binary(builder, IR_SUB, x, *whole);
    fraction =
        ir_select(builder, lower_isinf(builder, &x), ir_integer(builder, x->type, 0), fraction);
    return ir_with_derivative(builder, with_sign_of(builder, fraction, x), x);
}

// The model runs only in a kernel that is being differentiated.
static ir_value lower_with_derivative(ir_lowering *self, const ps_expr *expr) {
    ir_value value = ir_lower_value(self, expr->operands[0]);
    if (!self->builder.marks_derivatives)
        return value;
    ir_value model = ir_lower_value(self, expr->operands[1]),
             marked = ir_new_value(self, value.count);
    for (int i = 0; i < value.count; i++)
        marked.parts[i] = ir_with_derivative(&self->builder, value.parts[i], model.parts[i]);
    return marked;
}

static ir_value lower_split(ir_lowering *self, const ps_expr *expr) {
    ir_value value = ir_lower_value(self, expr->operands[0]);
    ir_place target = ir_lower_place(self, expr->operands[1]);
    ir_value fractions = ir_new_value(self, value.count), others = ir_new_value(self, value.count);
    for (int i = 0; i < value.count; i++)
        fractions.parts[i] = (expr->builtin == PS_BUILTIN_FREXP ? split_exponent : split_whole)(
            &self->builder, value.parts[i], &others.parts[i]);
    ir_write(self, &target, ir_convert_value(self, target.type, others));
    return fractions;
}

static ir_value lower_sincos(ir_lowering *self, const ps_expr *expr) {
    ir_value angle = ir_lower_value(self, expr->operands[0]);
    ir_place targets[2];
    for (int i = 0; i < 2; i++)
        targets[i] = ir_lower_place(self, expr->operands[1 + i]);
    for (int i = 0; i < 2; i++) {
        ir_value value = ir_new_value(self, angle.count);
        for (int j = 0; j < value.count; j++)
            value.parts[j] =
                ir_call_math(&self->builder, i ? IR_MATH_COS : IR_MATH_SIN, angle.parts[j], NULL);
        ir_write(self, &targets[i], ir_convert_value(self, targets[i].type, value));
    }
    return ir_new_value(self, 0);
}

typedef struct {
    component_rule *rule;       // Without one, it is the driver's `math`.
    component_rule *quick_rule; // For fast_math, if that differs.
    ir_math math;
} component_lowering;

#define DRIVER(name) [PS_BUILTIN_##name] = {.math = IR_MATH_##name}
#define RULE(name, function) [PS_BUILTIN_##name] = {.rule = (function)}
#define RULES(name, function, quick)                                                               \
    [PS_BUILTIN_##name] = {.rule = (function), .quick_rule = (quick)}
static const component_lowering lowerings[PS_BUILTIN_COUNT] = {
    DRIVER(ACOS),
    DRIVER(ACOSH),
    DRIVER(ASIN),
    DRIVER(ASINH),
    DRIVER(ATAN),
    DRIVER(ATAN2),
    DRIVER(ATANH),
    DRIVER(CBRT),
    DRIVER(CEIL),
    DRIVER(COS),
    DRIVER(COSH),
    DRIVER(ERF),
    DRIVER(ERFC),
    DRIVER(EXP),
    DRIVER(EXP2),
    DRIVER(EXPM1),
    DRIVER(FLOOR),
    DRIVER(FMOD),
    DRIVER(HYPOT),
    DRIVER(LGAMMA),
    DRIVER(LOG),
    DRIVER(LOG10),
    DRIVER(LOG1P),
    DRIVER(LOG2),
    DRIVER(POW),
    DRIVER(RINT),
    DRIVER(RSQRT),
    DRIVER(SIN),
    DRIVER(SINH),
    DRIVER(SQRT),
    DRIVER(TAN),
    DRIVER(TANH),
    DRIVER(TGAMMA),
    DRIVER(TRUNC),
    RULE(ABS, lower_abs),
    RULE(CLAMP, lower_clamp),
    RULE(CLZ, lower_clz),
    RULE(COPYSIGN, lower_copysign),
    RULE(DEGREES, lower_degrees),
    RULE(FMA, lower_fma),
    RULE(FRAC, lower_frac),
    RULE(ISFINITE, lower_isfinite),
    RULE(ISINF, lower_isinf),
    RULE(ISNAN, lower_isnan),
    RULE(LDEXP, lower_ldexp),
    RULE(LERP, lower_lerp),
    RULE(MAX, lower_max),
    RULE(MIN, lower_min),
    RULE(MUL_HI, lower_mul_hi),
    RULE(NEXTAFTER, lower_nextafter),
    RULE(POPCOUNT, lower_popcount),
    RULE(RADIANS, lower_radians),
    RULE(ROTATE, lower_rotate),
    RULE(ROUND, lower_round),
    RULE(SATURATE, lower_saturate),
    RULE(SIGN, lower_sign),
    RULES(SMOOTHSTEP, lower_smoothstep, lower_quick_smoothstep),
    RULE(STEP, lower_step)};

static ir_inst *lower_component(ir_lowering *self, const ps_expr *expr, const ir_value *args,
                                int i) {
    ir_builder *builder = &self->builder;
    ir_inst *parts[] = {args[0].parts[i], args[1].parts[i], args[2].parts[i]};
    if (expr->builtin == PS_BUILTIN_BIT_CAST)
        return ir_retype(builder, IR_BITCAST, expr->type->scalar, parts[0]);
    component_lowering how = lowerings[expr->builtin];
    if (how.quick_rule && self->kernel->fast_math)
        return how.quick_rule(builder, parts);
    return how.rule ? how.rule(builder, parts)
                    : ir_call_math(builder, how.math, parts[0],
                                   expr->operand_count > 1 ? parts[1] : NULL);
}

ir_value ir_lower_builtin(ir_lowering *self, const ps_expr *expr) {
    if (expr->builtin >= PS_BUILTIN_ATOMIC_ADD && expr->builtin <= PS_BUILTIN_ATOMIC_MIN)
        return ir_lower_atomic(self, expr);
    if (expr->builtin == PS_BUILTIN_FREXP || expr->builtin == PS_BUILTIN_MODF)
        return lower_split(self, expr);
    if (expr->builtin == PS_BUILTIN_SINCOS)
        return lower_sincos(self, expr);
    if (expr->builtin == PS_BUILTIN_WITH_DERIVATIVE)
        return lower_with_derivative(self, expr);
    if (expr->builtin == PS_BUILTIN_WITH_MARGIN || expr->builtin == PS_BUILTIN_WITH_TIES)
        return ir_lower_mark(self, expr);
    ir_value args[3]; // Those that the call lacks repeat its first.
    args[0] = args[1] = args[2] = ir_lower_value(self, expr->operands[0]);
    for (int i = 1; i < expr->operand_count && i < 3; i++)
        args[i] = ir_lower_value(self, expr->operands[i]);
    self->builder.where = expr->where;
    ps_signature signature = ps_builtin_signature(expr->builtin);
    if (signature >= PS_SIG_MATRIX)
        return (signature == PS_SIG_MATRIX ? ir_lower_matrix_function
                                           : ir_lower_complex_function)(self, expr, args);
    ir_value result = ir_new_value(self, ps_component_count(expr->type));
    if (!ir_lower_across(self, expr->builtin, args, result))
        for (int i = 0; i < result.count; i++)
            result.parts[i] = lower_component(self, expr, args, i);
    return ir_convert_value(self, expr->type, result);
}
