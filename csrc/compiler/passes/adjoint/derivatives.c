// The derivative of each operation.
//
// A cotangent of zero gives zero, even through a slope that is infinite or NaN. That keeps the arm
// that a select did not take out of the gradient. At a kink, a rule gives the mean of the slopes,
// except in a chain.
#include <math.h>

#include "compiler/passes/adjoint/state.h"

static const double pi = 3.14159265358979323846, ln2 = 0.69314718055994530942,
                    ln10 = 2.30258509299404568402, two_over_root_pi = 1.12837916709551257390;

static ir_inst *number(ir_builder *b, const ir_inst *like, double value) {
    return ir_real(b, like->type, value);
}

static ir_inst *with(ir_builder *b, ir_op op, ir_inst *x, double constant) {
    return ir_binary(b, op, x, number(b, x, constant));
}

static ir_inst *call(ir_builder *b, ir_math math, ir_inst *x) {
    return ir_call_math(b, math, x, NULL);
}

static ir_inst *negated(ir_builder *b, ir_inst *x) {
    return ir_unary(b, IR_NEG, x);
}

static ir_inst *over(ir_builder *b, double constant, ir_inst *x) {
    return ir_binary(b, IR_DIV, number(b, x, constant), x);
}

static ir_inst *only_if(ir_builder *b, ir_inst *condition, ir_inst *x) {
    return ir_select(b, condition, x, number(b, x, 0));
}

static ir_inst *zero_where_zero(ir_builder *b, ir_inst *test, ir_inst *x) {
    return only_if(b, with(b, IR_NE, test, 0), x);
}

// 1 - x * x, without cancellation near 1.
static ir_inst *one_less_square(ir_builder *b, ir_inst *x) {
    return ir_fma(b, negated(b, x), x, number(b, x, 1));
}

static ir_inst *one_plus_square(ir_builder *b, ir_inst *x) {
    return ir_fma(b, x, x, number(b, x, 1));
}

// Reflects to a half or more, steps up to where the asymptotic series is exact, and sums that.
static ir_inst *digamma(ir_builder *b, ir_inst *x) {
    static const double series[] = {-1.0 / 12,  691.0 / 32760, -1.0 / 132, 1.0 / 240,
                                    -1.0 / 252, 1.0 / 120,     -1.0 / 12};
    enum { STEPS = 10 };
    ir_inst *is_reflected = with(b, IR_LT, x, 0.5);
    ir_inst *z = ir_select(b, is_reflected, with(b, IR_ADD, negated(b, x), 1), x);
    ir_inst *turn = with(b, IR_MUL, ir_binary(b, IR_SUB, x, call(b, IR_MATH_RINT, x)), pi);
    ir_inst *rest = only_if(b, is_reflected, over(b, pi, call(b, IR_MATH_TAN, turn)));
    for (int i = 0; i < STEPS; i++)
        rest = ir_binary(b, IR_ADD, rest, over(b, 1, with(b, IR_ADD, z, i)));
    z = with(b, IR_ADD, z, STEPS);
    ir_inst *inverse = over(b, 1, z), *square = ir_binary(b, IR_MUL, inverse, inverse);
    ir_inst *sum = number(b, x, series[0]);
    for (int i = 1; i < PS_COUNT_OF(series); i++)
        sum = ir_fma(b, sum, square, number(b, x, series[i]));
    sum = ir_fma(b, sum, square, with(b, IR_MUL, inverse, -0.5));
    sum = ir_binary(b, IR_ADD, sum, call(b, IR_MATH_LOG, z));
    return ir_binary(b, IR_SUB, sum, rest);
}

static ir_inst *bell(ir_builder *b, ir_inst *x, double height) {
    return with(b, IR_MUL, call(b, IR_MATH_EXP, negated(b, ir_binary(b, IR_MUL, x, x))), height);
}

// Of y = f(x).
static ir_inst *slope_of(ir_builder *b, ir_math math, ir_inst *x, ir_inst *y) {
    switch (math) {
    case IR_MATH_ACOS:
    case IR_MATH_ASIN:
        return over(b, math == IR_MATH_ASIN ? 1 : -1, call(b, IR_MATH_SQRT, one_less_square(b, x)));
    case IR_MATH_ACOSH: {
        ir_inst *inverse = over(b, 1, call(b, IR_MATH_SQRT, with(b, IR_SUB, x, 1)));
        return ir_binary(b, IR_DIV, inverse, call(b, IR_MATH_SQRT, with(b, IR_ADD, x, 1)));
    }
    case IR_MATH_ASINH:
        return over(b, 1, ir_call_math(b, IR_MATH_HYPOT, x, number(b, x, 1)));
    case IR_MATH_ATAN:
        return over(b, 1, one_plus_square(b, x));
    case IR_MATH_ATANH:
        return over(b, 1, one_less_square(b, x));
    case IR_MATH_CBRT:
        return over(b, 1.0 / 3, ir_binary(b, IR_MUL, y, y));
    case IR_MATH_COS:
        return negated(b, call(b, IR_MATH_SIN, x));
    case IR_MATH_COSH:
        return call(b, IR_MATH_SINH, x);
    case IR_MATH_ERF:
        return bell(b, x, two_over_root_pi);
    case IR_MATH_ERFC:
        return bell(b, x, -two_over_root_pi);
    case IR_MATH_EXP:
        return y;
    case IR_MATH_EXP2:
        return with(b, IR_MUL, y, ln2);
    case IR_MATH_EXPM1:
        return call(b, IR_MATH_EXP, x);
    case IR_MATH_LGAMMA:
        return digamma(b, x);
    case IR_MATH_LOG:
        return over(b, 1, x);
    case IR_MATH_LOG10:
        return over(b, 1 / ln10, x);
    case IR_MATH_LOG1P:
        return over(b, 1, with(b, IR_ADD, x, 1));
    case IR_MATH_LOG2:
        return over(b, 1 / ln2, x);
    case IR_MATH_RSQRT:
        return with(b, IR_MUL, ir_binary(b, IR_MUL, ir_binary(b, IR_MUL, y, y), y), -0.5);
    case IR_MATH_SIN:
        return call(b, IR_MATH_COS, x);
    case IR_MATH_SINH:
        return call(b, IR_MATH_COSH, x);
    case IR_MATH_SQRT:
        return over(b, 0.5, y);
    case IR_MATH_TAN:
        return one_plus_square(b, y);
    case IR_MATH_TANH:
        return one_less_square(b, y);
    case IR_MATH_TGAMMA:
        return ir_binary(b, IR_MUL, y, digamma(b, x));
    default:
        return NULL;
    }
}

// The exponent is most often a constant 2, for which pow need not be called again.
static ir_inst *slope_in_base(ir_builder *b, ir_inst *x, ir_inst *y) {
    if (ir_is_constant(y) && y->detail.real == 2)
        return ir_binary(b, IR_MUL, y, x);
    ir_inst *lower = ir_call_math(b, IR_MATH_POW, x, with(b, IR_SUB, y, 1));
    return zero_where_zero(b, y, ir_binary(b, IR_MUL, y, lower));
}

// Of z = f(x, y), in x if `side` is 0 and else in y.
static ir_inst *partial_slope_of(ir_builder *b, ir_math math, ir_inst *const *xyz, int side) {
    ir_inst *x = xyz[0], *y = xyz[1], *z = xyz[2];
    switch (math) {
    case IR_MATH_ATAN2: {
        ir_inst *radius = ir_call_math(b, IR_MATH_HYPOT, x, y);
        ir_inst *across = ir_binary(b, IR_DIV, side ? negated(b, x) : y, radius);
        return zero_where_zero(b, radius, ir_binary(b, IR_DIV, across, radius));
    }
    case IR_MATH_FMOD:
        return side ? call(b, IR_MATH_RINT, ir_binary(b, IR_DIV, ir_binary(b, IR_SUB, z, x), y))
                    : number(b, x, 1);
    case IR_MATH_HYPOT:
        return zero_where_zero(b, z, ir_binary(b, IR_DIV, xyz[side], z));
    case IR_MATH_POW:
        return side ? ir_binary(b, IR_MUL, z, zero_where_zero(b, x, call(b, IR_MATH_LOG, x)))
                    : slope_in_base(b, x, y);
    default:
        return NULL;
    }
}

ir_inst *ir_sum_of_shares(ir_builder *builder, ir_inst *sum, ir_inst *share) {
    return ir_emit(builder, (ir_inst){.op = IR_ADD,
                                      .type = sum->type,
                                      .detail.kind = IR_ADDS_SHARE,
                                      IR_ARGS(share, sum)});
}

void ir_add_share(ir_reverser *self, const ir_inst *operand, ir_inst *share) {
    ir_builder *b = &self->builder;
    if (!ir_is_active(self, operand))
        return;
    ir_inst *variable = self->cotangents[operand->id];
    share = ir_convert(b, variable->type, share);
    ir_set(b, variable, ir_sum_of_shares(b, ir_get(b, variable), share));
}

static void add_product(ir_reverser *self, const ir_inst *operand, ir_inst *cotangent,
                        ir_inst *slope) {
    ir_builder *b = &self->builder;
    if (!ir_is_active(self, operand))
        return;
    if (!ir_is_constant(slope) || !isfinite(slope->detail.real))
        slope = zero_where_zero(b, cotangent, slope);
    ir_inst *variable = self->cotangents[operand->id];
    cotangent = ir_convert(b, variable->type, cotangent);
    slope = ir_convert(b, variable->type, slope);
    ir_set(b, variable,
           ir_emit(b, (ir_inst){.op = IR_FMA,
                                .type = slope->type,
                                .detail.kind = IR_ADDS_SHARE,
                                IR_ARGS(cotangent, slope, ir_get(b, variable))}));
}

// `xyz` has the operands' values, and then the result's.
static void reverse_math(ir_reverser *self, const ir_inst *old, ir_inst *const *xyz,
                         ir_inst *cotangent) {
    ir_builder *b = &self->builder;
    ir_math math = (ir_math)old->detail.kind;
    if (math == IR_MATH_FABS) {
        ir_inst *share = only_if(b, with(b, IR_NE, xyz[0], 0), cotangent);
        ir_inst *is_negative = with(b, IR_LT, xyz[0], 0);
        ir_add_share(self, old->args[0], ir_select(b, is_negative, negated(b, cotangent), share));
        return;
    }
    for (int i = 0; i < old->arg_count; i++) {
        ir_inst *slope = old->arg_count == 1 ? slope_of(b, math, xyz[0], xyz[1])
                                             : partial_slope_of(b, math, xyz, i);
        if (!slope)
            ir_refuse(self->draft.context, self->forward, old->where, "this function has no rule");
        add_product(self, old->args[i], cotangent, slope);
    }
}

static void reverse_product(ir_reverser *self, const ir_inst *old, ir_inst *const *xyz,
                            ir_inst *cotangent) {
    if (old->args[0] == old->args[1]) {
        add_product(self, old->args[0], with(&self->builder, IR_MUL, cotangent, 2), xyz[0]);
        return;
    }
    add_product(self, old->args[0], cotangent, xyz[1]);
    add_product(self, old->args[1], cotangent, xyz[0]);
}

static void reverse_quotient(ir_reverser *self, const ir_inst *old, ir_inst *const *xyz,
                             ir_inst *cotangent) {
    ir_builder *b = &self->builder;
    ir_inst *share = zero_where_zero(b, cotangent, ir_binary(b, IR_DIV, cotangent, xyz[1]));
    ir_add_share(self, old->args[0], share);
    add_product(self, old->args[1], share, negated(b, xyz[2]));
}

static void reverse_extremum(ir_reverser *self, const ir_inst *old, ir_inst *const *xyz,
                             ir_inst *cotangent) {
    ir_builder *b = &self->builder;
    int winner = self->tie_winners[old->id];
    for (int i = 0; i < 2; i++) {
        ir_inst *at_tie = !winner           ? with(b, IR_MUL, cotangent, 0.5)
                          : winner >> i & 1 ? cotangent
                                            : number(b, cotangent, 0);
        ir_inst *share = ir_select(b, ir_binary(b, IR_EQ, xyz[0], xyz[1]), at_tie, cotangent);
        ir_add_share(self, old->args[i], only_if(b, ir_binary(b, IR_EQ, xyz[i], xyz[2]), share));
    }
}

void ir_reverse_operation(ir_reverser *self, const ir_inst *old, ir_inst *cotangent) {
    ir_builder *b = &self->builder;
    ir_inst *const *args = old->args;
    ir_inst *values[4];
    for (int i = 0; i < PS_COUNT_OF(values); i++)
        values[i] = ir_replayed(self, i < old->arg_count ? args[i] : old);
    switch (old->op) {
    case IR_ADD:
    case IR_SUB:
        ir_add_share(self, args[0], cotangent);
        ir_add_share(self, args[1], old->op == IR_SUB ? negated(b, cotangent) : cotangent);
        break;
    case IR_NEG:
        ir_add_share(self, args[0], negated(b, cotangent));
        break;
    case IR_FMA:
    case IR_MUL:
        reverse_product(self, old, values, cotangent);
        if (old->op == IR_FMA)
            ir_add_share(self, args[2], cotangent);
        break;
    case IR_DIV:
        reverse_quotient(self, old, values, cotangent);
        break;
    case IR_MIN:
    case IR_MAX:
        reverse_extremum(self, old, values, cotangent);
        break;
    case IR_SELECT:
        ir_add_share(self, args[1], only_if(b, values[0], cotangent));
        ir_add_share(self, args[2], only_if(b, ir_unary(b, IR_NOT, values[0]), cotangent));
        break;
    case IR_MATH:
        reverse_math(self, old, values, cotangent);
        break;
    case IR_WITH_TIES:
    case IR_WITH_MARGIN:
        ir_check_mark(self, old);
        ir_add_share(self, args[1], cotangent);
        break;
    case IR_CONVERT:
    case IR_FROM_HALF:
    case IR_TO_HALF:
    case IR_WITH_DERIVATIVE:
        ir_add_share(self, args[old->arg_count - 1], cotangent);
        break;
    default:
        ir_refuse(self->draft.context, self->forward, old->where, "this operation has no rule");
    }
}
