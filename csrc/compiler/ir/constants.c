// Works out operations on constants, to the same bits that a device would give.
#include <math.h>
#include <string.h>

#include "compiler/front/numbers.h"
#include "compiler/ir/builder.h"

static bool is_less(const ir_inst *a, const ir_inst *b) {
    if (ps_is_float(a->type))
        return a->detail.real < b->detail.real;
    if (a->type == PS_U64)
        return (uint64_t)a->detail.integer < (uint64_t)b->detail.integer;
    return a->detail.integer < b->detail.integer;
}

static bool is_equal(const ir_inst *a, const ir_inst *b) {
    return ps_is_float(a->type) ? a->detail.real == b->detail.real
                                : a->detail.integer == b->detail.integer;
}

static bool is_ordered_before(const ir_inst *a, const ir_inst *b) {
    return is_less(a, b) || (ps_is_float(a->type) && is_equal(a, b) && signbit(a->detail.real));
}

static ir_inst *fold_integers(ir_builder *builder, ir_op op, const ir_inst *a, const ir_inst *b) {
    static const struct {
        ir_op op;
        ps_operator in_source;
    } same[] = {
        {IR_ADD, PS_OP_ADD},        {IR_SUB, PS_OP_SUBTRACT},   {IR_MUL, PS_OP_MULTIPLY},
        {IR_DIV, PS_OP_DIVIDE},     {IR_REM, PS_OP_REMAINDER},  {IR_NEG, PS_OP_NEGATE},
        {IR_AND, PS_OP_AND},        {IR_OR, PS_OP_OR},          {IR_XOR, PS_OP_XOR},
        {IR_NOT, PS_OP_COMPLEMENT}, {IR_SHL, PS_OP_SHIFT_LEFT}, {IR_SHR, PS_OP_SHIFT_RIGHT}};
    ps_scalar type = a->type == PS_BOOL ? PS_U32 : a->type;
    for (int i = 0; i < PS_COUNT_OF(same); i++)
        if (same[i].op == op)
            return ir_integer(builder, a->type,
                              (int64_t)ps_fold_integers(same[i].in_source, type,
                                                        (uint64_t)a->detail.integer,
                                                        (uint64_t)b->detail.integer));
    return NULL;
}

static ir_inst *fold_math(ir_builder *builder, ir_math math, const ir_inst *a) {
    static double (*const exact[IR_MATH_COUNT])(double) = {
        [IR_MATH_CEIL] = ceil, [IR_MATH_FABS] = fabs, [IR_MATH_FLOOR] = floor,
        [IR_MATH_RINT] = rint, [IR_MATH_SQRT] = sqrt, [IR_MATH_TRUNC] = trunc};
    return exact[math] ? ir_real(builder, a->type, exact[math](a->detail.real)) : NULL;
}

// Rounding a float's result through double changes nothing, except for fma.
static ir_inst *fold_floats(ir_builder *builder, const ir_inst *model) {
    const ir_inst *a = model->args[0];
    double x = a->detail.real, y = model->args[model->arg_count > 1]->detail.real;
    switch (model->op) {
    case IR_ADD:
        return ir_real(builder, a->type, x + y);
    case IR_SUB:
        return ir_real(builder, a->type, x - y);
    case IR_MUL:
        return ir_real(builder, a->type, x * y);
    case IR_DIV:
        return ir_real(builder, a->type, x / y);
    case IR_NEG:
        return ir_real(builder, a->type, -x);
    case IR_FMA: {
        double z = model->args[2]->detail.real;
        return ir_real(builder, a->type,
                       a->type == PS_F32 ? fmaf((float)x, (float)y, (float)z) : fma(x, y, z));
    }
    case IR_MATH:
        return fold_math(builder, (ir_math)model->detail.kind, a);
    default:
        return NULL;
    }
}

static ir_inst *fold_conversion(ir_builder *builder, ps_scalar type, const ir_inst *a) {
    if (ps_is_float(a->type))
        return ps_is_float(type)
                   ? ir_real(builder, type, a->detail.real)
                   : ir_integer(builder, type, (int64_t)ps_real_to_integer(a->detail.real, type));
    int64_t x = a->detail.integer;
    if (type == PS_F32)
        return ir_real(builder, type, a->type == PS_U64 ? (float)(uint64_t)x : (float)x);
    if (type == PS_F64)
        return ir_real(builder, type, a->type == PS_U64 ? (double)(uint64_t)x : (double)x);
    return ir_integer(builder, type, x);
}

ir_inst *ir_fold_constants(ir_builder *builder, const ir_inst *model) {
    if (!model->arg_count)
        return NULL;
    for (int i = 0; i < model->arg_count; i++)
        if (!ir_is_constant(model->args[i]))
            return NULL;
    ir_inst *a = model->args[0], *b = model->args[model->arg_count > 1];
    switch (model->op) {
    case IR_EQ:
    case IR_NE:
        return ir_integer(builder, PS_BOOL, is_equal(a, b) == (model->op == IR_EQ));
    case IR_LT:
    case IR_LE:
        return ir_integer(builder, PS_BOOL,
                          is_less(a, b) || (model->op == IR_LE && is_equal(a, b)));
    case IR_MIN:
        return is_ordered_before(b, a) || !is_equal(a, a) ? b : a;
    case IR_MAX:
        return is_ordered_before(a, b) || !is_equal(a, a) ? b : a;
    case IR_SELECT:
        return model->args[a->detail.integer ? 1 : 2];
    case IR_CONVERT:
    case IR_TO_INTEGER:
        return fold_conversion(builder, model->type, a);
    default:
        return ps_is_float(a->type) ? fold_floats(builder, model)
                                    : fold_integers(builder, model->op, a, b);
    }
}
