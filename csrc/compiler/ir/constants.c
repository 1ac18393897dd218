// Works out operations on constants, to the same bits that a device would give.
#include <math.h>

#include "compiler/ir/builder.h"
#include "compiler/types/arithmetic.h"

enum { MAX_OPERANDS = 3 };

static bool is_less(ps_scalar type, ir_detail a, ir_detail b) {
    if (ps_is_float(type))
        return a.real < b.real;
    return type == PS_U64 ? (uint64_t)a.integer < (uint64_t)b.integer : a.integer < b.integer;
}

static bool is_equal(ps_scalar type, ir_detail a, ir_detail b) {
    return ps_is_float(type) ? a.real == b.real : a.integer == b.integer;
}

static bool is_ordered_before(ps_scalar type, ir_detail a, ir_detail b) {
    return is_less(type, a, b) || (ps_is_float(type) && is_equal(type, a, b) && signbit(a.real));
}

// Rounding a float's result through double changes nothing.
static bool compute_operator(ir_op op, ps_scalar type, ir_detail a, ir_detail b,
                             ir_detail *result) {
    static const struct {
        ir_op op;
        ps_operator in_source;
    } same[] = {
        {IR_ADD, PS_OP_ADD},        {IR_SUB, PS_OP_SUBTRACT},   {IR_MUL, PS_OP_MULTIPLY},
        {IR_DIV, PS_OP_DIVIDE},     {IR_REM, PS_OP_REMAINDER},  {IR_NEG, PS_OP_NEGATE},
        {IR_AND, PS_OP_AND},        {IR_OR, PS_OP_OR},          {IR_XOR, PS_OP_XOR},
        {IR_NOT, PS_OP_COMPLEMENT}, {IR_SHL, PS_OP_SHIFT_LEFT}, {IR_SHR, PS_OP_SHIFT_RIGHT}};
    for (int i = 0; i < PS_COUNT_OF(same); i++) {
        if (same[i].op != op)
            continue;
        if (ps_is_float(type))
            result->real = ps_fold_reals(same[i].in_source, a.real, b.real);
        else
            result->integer =
                ir_wrap(type, ps_fold_integers(same[i].in_source, type == PS_BOOL ? PS_U32 : type,
                                               (uint64_t)a.integer, (uint64_t)b.integer));
        return true;
    }
    return false;
}

static bool compute_math(ir_math math, double x, double *result) {
    static double (*const exact[IR_MATH_COUNT])(double) = {
        [IR_MATH_CEIL] = ceil, [IR_MATH_FABS] = fabs, [IR_MATH_FLOOR] = floor,
        [IR_MATH_RINT] = rint, [IR_MATH_SQRT] = sqrt, [IR_MATH_TRUNC] = trunc};
    if (exact[math])
        *result = exact[math](x);
    return exact[math] != NULL;
}

ir_detail ir_convert_number(ps_scalar to, ps_scalar from, ir_detail number) {
    if (ps_is_float(from) && ps_is_float(to))
        return (ir_detail){.real = to == PS_F32 ? (float)number.real : number.real};
    int64_t x = ps_is_float(from) ? (int64_t)ps_real_to_integer(number.real, to) : number.integer;
    if (to == PS_F32)
        return (ir_detail){.real = from == PS_U64 ? (float)(uint64_t)x : (float)x};
    if (to == PS_F64)
        return (ir_detail){.real = from == PS_U64 ? (double)(uint64_t)x : (double)x};
    return (ir_detail){.integer = ir_wrap(to, (uint64_t)x)};
}

bool ir_compute(const ir_inst *model, const ir_detail *args, ir_detail *result) {
    ps_scalar type = model->args[0]->type;
    ir_detail a = args[0], b = args[model->arg_count > 1];
    switch (model->op) {
    case IR_EQ:
    case IR_NE:
        result->integer = is_equal(type, a, b) == (model->op == IR_EQ);
        return true;
    case IR_LT:
    case IR_LE:
        result->integer = is_less(type, a, b) || (model->op == IR_LE && is_equal(type, a, b));
        return true;
    case IR_MIN:
        *result = is_ordered_before(type, b, a) || !is_equal(type, a, a) ? b : a;
        return true;
    case IR_MAX:
        *result = is_ordered_before(type, a, b) || !is_equal(type, a, a) ? b : a;
        return true;
    case IR_SELECT:
        *result = args[a.integer ? 1 : 2];
        return true;
    case IR_CONVERT:
    case IR_TO_INTEGER:
        *result = ir_convert_number(model->type, type, a);
        return true;
    case IR_FMA:
        result->real = type == PS_F32 ? fmaf((float)a.real, (float)b.real, (float)args[2].real)
                                      : fma(a.real, b.real, args[2].real);
        return true;
    case IR_MATH:
        return compute_math((ir_math)model->detail.kind, a.real, &result->real);
    default:
        return compute_operator(model->op, type, a, b, result);
    }
}

ir_inst *ir_fold_constants(ir_builder *builder, const ir_inst *model) {
    if (!model->arg_count || model->arg_count > MAX_OPERANDS)
        return NULL;
    ir_detail args[MAX_OPERANDS] = {{0}}, result = {0};
    for (int i = 0; i < model->arg_count; i++) {
        if (!ir_is_constant(model->args[i]))
            return NULL;
        args[i] = model->args[i]->detail;
    }
    if (!ir_compute(model, args, &result))
        return NULL;
    return ps_is_float(model->type) ? ir_real(builder, model->type, result.real)
                                    : ir_constant(builder, model->type, result);
}
