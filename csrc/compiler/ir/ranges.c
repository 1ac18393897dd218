// What is known about each integer: its range and its low zero bits. Ranges remove clamps and keep
// index arithmetic in 32 bits; zero bits prove the alignment of wide accesses.
#include "base/integers.h"
#include "compiler/ir/builder.h"
#include "compiler/types/arithmetic.h"

int64_t ir_type_high(ps_scalar type) {
    if (type == PS_BOOL)
        return 1;
    int bits = 8 * ps_scalar_bytes(type) - ps_is_signed(type);
    return bits >= 63 ? INT64_MAX : (INT64_C(1) << bits) - 1;
}

int64_t ir_type_low(ps_scalar type) {
    return ps_is_signed(type) ? -ir_type_high(type) - 1 : 0;
}

int64_t ir_wrap(ps_scalar type, uint64_t bits) {
    return (int64_t)(type == PS_BOOL ? bits & 1 : ps_wrap_integer(bits, type));
}

bool ir_has_range(const ir_inst *value) {
    return !ps_is_float(value->type) && (value->type != PS_U64 || value->low >= 0);
}

bool ir_fits(const ir_inst *value, ps_scalar type) {
    if (value->type == type)
        return true;
    return ir_has_range(value) && value->low >= ir_type_low(type) &&
           value->high <= ir_type_high(type);
}

typedef struct {
    int64_t low, high;
} range;

static bool product_range(const ir_inst *a, const ir_inst *b, range *out) {
    *out = (range){INT64_MAX, INT64_MIN};
    for (int corner = 0; corner < 4; corner++) {
        int64_t product = 0;
        if (__builtin_mul_overflow(corner & 1 ? a->low : a->high, corner & 2 ? b->low : b->high,
                                   &product))
            return false;
        *out = (range){ps_least(out->low, product), ps_greatest(out->high, product)};
    }
    return true;
}

static bool binary_range(ir_op op, const ir_inst *a, const ir_inst *b, range *out) {
    switch (op) {
    case IR_ADD:
        return !__builtin_add_overflow(a->low, b->low, &out->low) &&
               !__builtin_add_overflow(a->high, b->high, &out->high);
    case IR_SUB:
        return !__builtin_sub_overflow(a->low, b->high, &out->low) &&
               !__builtin_sub_overflow(a->high, b->low, &out->high);
    case IR_MUL:
        return product_range(a, b, out);
    case IR_DIV:
        *out = (range){0, b->low > 0 ? a->high / b->low : a->high};
        return a->low >= 0 && b->low >= 0;
    case IR_REM:
        *out = (range){0, b->high > 0 ? ps_least(a->high, b->high - 1) : a->high};
        return a->low >= 0 && b->low >= 0;
    case IR_MIN:
        *out = (range){ps_least(a->low, b->low), ps_least(a->high, b->high)};
        return true;
    case IR_MAX:
        *out = (range){ps_greatest(a->low, b->low), ps_greatest(a->high, b->high)};
        return true;
    case IR_CLAMP:
        *out = (range){ir_is_constant(b) ? ps_greatest(ps_least(a->low, b->low - 1), 0) : 0,
                       ps_greatest(ps_least(a->high, b->high - 1), 0)};
        return true;
    case IR_AND:
        *out = (range){
            0, ps_least(a->low >= 0 ? a->high : INT64_MAX, b->low >= 0 ? b->high : INT64_MAX)};
        return a->low >= 0 || b->low >= 0;
    case IR_SHR:
        *out = (range){0, a->high};
        if (ir_is_constant(b) && a->low >= 0)
            out->high >>= b->low & (8 * ps_scalar_bytes(a->type) - 1);
        return a->low >= 0;
    default:
        return false;
    }
}

bool ir_counter_may_wrap(const ir_inst *loop) {
    const ir_inst *limit = loop->args[1], *step = loop->args[2];
    ps_scalar type = step->type;
    if (!ir_has_range(limit) || !ir_has_range(step))
        return true;
    int slack = !(loop->detail.kind & IR_FOR_INCLUSIVE);
    if (loop->detail.kind & IR_FOR_FALLS)
        return step->high >= 0 || limit->low < ir_type_low(type) - (step->low + slack);
    return step->low <= 0 || limit->high > ir_type_high(type) - (step->high - slack);
}

// Only for constant bounds. Under any others a SIMD lane may count on after its loop has ended, and
// the range must hold there too, since it takes the clamps off loads.
static bool counter_range(const ir_inst *loop, range *out) {
    for (int i = 0; i < loop->arg_count; i++)
        if (!ir_is_constant(loop->args[i]))
            return false;
    if (ir_counter_may_wrap(loop) || !ir_has_range(loop->args[0]))
        return false;
    int64_t start = loop->args[0]->low, limit = loop->args[1]->low;
    int slack = !(loop->detail.kind & IR_FOR_INCLUSIVE);
    if (loop->detail.kind & IR_FOR_FALLS)
        *out = (range){limit < start ? limit + slack : start, start};
    else
        *out = (range){start, limit > start ? limit - slack : start};
    return true;
}

// The range of the result if nothing wrapped.
static bool exact_range(const ir_inst *inst, range *out) {
    if (ir_op_has(inst->op, IR_SOURCE)) {
        *out = (range){inst->low, inst->high};
        return inst->low < inst->high;
    }
    if (inst->op == IR_COUNTER)
        return counter_range(inst->link, out);
    for (int i = 0; i < inst->arg_count; i++)
        if (!ir_has_range(inst->args[i]))
            return false;
    ir_inst *const *args = inst->args;
    if (inst->op == IR_CONVERT) {
        *out = (range){args[0]->low, args[0]->high};
        return true;
    }
    if (inst->op == IR_SELECT)
        *out = (range){ps_least(args[1]->low, args[2]->low),
                       ps_greatest(args[1]->high, args[2]->high)};
    return inst->op == IR_SELECT ||
           (inst->arg_count >= 2 && binary_range(inst->op, args[0], args[1], out));
}

static int low_zero_bits(const ir_inst *inst) {
    enum { ENOUGH = 16 };
    if (ir_op_has(inst->op, IR_SOURCE))
        return inst->low_zero_bits;
    ir_inst *const *args = inst->args;
    switch (inst->op) {
    case IR_CONST:
        return __builtin_ctzll((uint64_t)inst->detail.integer | 1U << ENOUGH);
    case IR_CONVERT:
        return ps_is_float(args[0]->type) ? 0 : args[0]->low_zero_bits;
    case IR_MUL:
        return (int)ps_least(args[0]->low_zero_bits + args[1]->low_zero_bits, ENOUGH);
    case IR_ADD:
    case IR_SUB:
    case IR_COUNTER:
        return (int)ps_least(args[0]->low_zero_bits, args[1]->low_zero_bits);
    default:
        return 0;
    }
}

void ir_infer_range(ir_inst *inst) {
    if (ps_is_float(inst->type))
        return;
    inst->low_zero_bits = low_zero_bits(inst);
    range known = {inst->detail.integer, inst->detail.integer};
    inst->may_wrap = inst->op != IR_CONST &&
                     !(exact_range(inst, &known) && known.low >= ir_type_low(inst->type) &&
                       known.high <= ir_type_high(inst->type));
    if (inst->may_wrap)
        known = (range){inst->type == PS_U64 ? INT64_MIN : ir_type_low(inst->type),
                        ir_type_high(inst->type)};
    inst->low = known.low;
    inst->high = known.high;
}
