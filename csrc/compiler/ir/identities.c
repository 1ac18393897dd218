// Rewrites that keep every bit of the result. None of them reorders floating-point arithmetic.
#include "compiler/ir/builder.h"

static bool is_plus_constant(const ir_inst *inst) {
    return inst->op == IR_ADD && ir_is_constant(inst->args[1]);
}

// Constants move to the outside of a sum, so that neighbours' subscripts share all but the last
// addition.
static ir_inst *simplify_sum(ir_builder *builder, ir_inst *a, ir_inst *b) {
    if (ir_equals(b, 0))
        return a;
    if (!is_plus_constant(a)) {
        ir_inst *other = a;
        a = b;
        b = other;
    }
    if (!is_plus_constant(a))
        return NULL;
    if (ir_is_constant(b))
        return ir_binary(builder, IR_ADD, a->args[0], ir_binary(builder, IR_ADD, a->args[1], b));
    return ir_binary(builder, IR_ADD, ir_binary(builder, IR_ADD, a->args[0], b), a->args[1]);
}

static ir_inst *simplify_product(ir_builder *builder, ir_inst *a, ir_inst *b) {
    if (ir_equals(b, 0) || ir_equals(b, 1))
        return ir_equals(b, 0) ? b : a;
    if (!ir_is_constant(b) || !is_plus_constant(a))
        return NULL;
    ir_inst *scaled = ir_binary(builder, IR_MUL, a->args[0], b);
    return ir_binary(builder, IR_ADD, scaled, ir_binary(builder, IR_MUL, a->args[1], b));
}

static ir_inst *simplify_logic(ir_builder *builder, ir_op op, ir_inst *a, ir_inst *b) {
    if (a == b)
        return op == IR_XOR ? ir_integer(builder, a->type, 0) : a;
    if (ir_equals(b, 0))
        return op == IR_AND ? b : a;
    if (op != IR_XOR && ir_equals(b, ir_wrap(b->type, UINT64_MAX)))
        return op == IR_AND ? a : b;
    return NULL;
}

static bool is_converted_bool(const ir_inst *inst) {
    return inst->op == IR_CONVERT && inst->args[0]->type == PS_BOOL;
}

static ir_inst *simplify_by_range(ir_builder *builder, ir_op op, ir_inst *a, ir_inst *b) {
    if (!ir_has_range(a) || !ir_has_range(b))
        return NULL;
    bool never_above = a->high <= b->low || a == b, never_below = a->low >= b->high || a == b;
    bool always_below = a->high<b->low, always_above = a->low> b->high;
    switch (op) {
    case IR_MIN:
    case IR_MAX:
        if (!never_above && !never_below)
            return NULL;
        return never_above == (op == IR_MIN) ? a : b;
    case IR_EQ:
    case IR_NE:
        if (a != b && !always_below && !always_above)
            return NULL;
        return ir_integer(builder, PS_BOOL, (a == b) == (op == IR_EQ));
    case IR_LT:
        return always_below || never_below ? ir_integer(builder, PS_BOOL, always_below) : NULL;
    case IR_LE:
        return never_above || always_above ? ir_integer(builder, PS_BOOL, never_above) : NULL;
    default:
        return NULL;
    }
}

static bool is_widened_int(const ir_inst *inst) {
    return ir_fits(inst, PS_I32) &&
           (ir_is_constant(inst) || (inst->op == IR_CONVERT && !ps_is_float(inst->args[0]->type) &&
                                     ps_scalar_bytes(inst->args[0]->type) <= 4));
}

// Positions and subscripts are longs, but nearly always fit an int, which is much cheaper.
static ir_inst *narrow(ir_builder *builder, const ir_inst *model) {
    if (model->args[0]->type != PS_I64 || model->op == IR_SHL || model->op == IR_SHR ||
        !is_widened_int(model->args[0]) || !is_widened_int(model->args[1]))
        return NULL;
    ir_inst wide = *model;
    ir_infer_range(&wide);
    if (!ir_fits(&wide, PS_I32))
        return NULL;
    ir_inst *a = ir_convert(builder, PS_I32, model->args[0]);
    ir_inst *b = ir_convert(builder, PS_I32, model->args[1]);
    return ir_convert(builder, model->type, ir_binary(builder, model->op, a, b));
}

static ir_inst *simplify_integer_binary(ir_builder *builder, const ir_inst *model) {
    ir_inst *a = model->args[0], *b = model->args[1];
    switch (model->op) {
    case IR_ADD:
        return simplify_sum(builder, a, b);
    case IR_SUB:
        if (a == b)
            return ir_integer(builder, a->type, 0);
        return ir_is_constant(b) ? ir_binary(builder, IR_ADD, a, ir_unary(builder, IR_NEG, b))
                                 : NULL;
    case IR_MUL:
        return simplify_product(builder, a, b);
    case IR_DIV:
        return ir_equals(b, 1) ? a : NULL;
    case IR_AND:
    case IR_OR:
    case IR_XOR:
        return simplify_logic(builder, model->op, a, b);
    case IR_SHL:
    case IR_SHR:
        return ir_equals(b, 0) ? a : NULL;
    case IR_EQ:
    case IR_NE:
        if (is_converted_bool(a) && ir_equals(b, 0))
            return model->op == IR_NE ? a->args[0] : ir_unary(builder, IR_NOT, a->args[0]);
        return simplify_by_range(builder, model->op, a, b);
    default:
        return simplify_by_range(builder, model->op, a, b);
    }
}

static ir_inst *simplify_binary(ir_builder *builder, const ir_inst *model) {
    ir_inst *a = model->args[0], *b = model->args[1];
    if (ps_is_float(a->type))
        return NULL;
    if (ir_op_has(model->op, IR_COMMUTES) && ir_is_constant(a))
        return ir_binary(builder, model->op, b, a);
    if (builder->keeps_operators && !(model->op >= IR_EQ && is_converted_bool(a)))
        return NULL;
    ir_inst *simpler = simplify_integer_binary(builder, model);
    return simpler ? simpler : narrow(builder, model);
}

static ir_inst *simplify_conversion(ir_builder *builder, ps_scalar type, ir_inst *a) {
    if (a->type == type)
        return a;
    if (ps_is_float(a->type))
        return NULL;
    bool drops_bits = ps_is_integer(type) && ps_scalar_bytes(type) <= ps_scalar_bytes(a->type);
    if (a->op == IR_CONVERT && !ps_is_float(a->args[0]->type) &&
        (drops_bits || ir_fits(a->args[0], a->type)))
        return ir_convert(builder, type, a->args[0]);
    // The low half of a sum or product depends only on the low halves of its operands.
    if (type == PS_I32 && a->type == PS_I64 && a->op >= IR_ADD && a->op <= IR_MUL &&
        is_widened_int(a->args[1])) {
        ir_inst *left = ir_convert(builder, type, a->args[0]);
        return ir_binary(builder, a->op, left, ir_convert(builder, type, a->args[1]));
    }
    return NULL;
}

static ir_inst *simplify_select(ir_builder *builder, ir_inst *condition, ir_inst *a, ir_inst *b) {
    if (ir_is_constant(condition))
        return condition->detail.integer ? a : b;
    if (a == b)
        return a;
    if (condition->op == IR_NOT)
        return ir_select(builder, condition->args[0], b, a);
    if (a->type != PS_BOOL)
        return NULL;
    if (ir_equals(a, 1) || a == condition)
        return ir_binary(builder, IR_OR, condition, b);
    return ir_equals(b, 0) || b == condition ? ir_binary(builder, IR_AND, condition, a) : NULL;
}

static bool is_within(const ir_inst *subscript, const ir_inst *extent) {
    return ir_is_constant(extent) && subscript->low >= 0 && subscript->high < extent->low;
}

ir_inst *ir_apply_identities(ir_builder *builder, const ir_inst *model) {
    ir_inst *const *args = model->args;
    switch (model->op) {
    case IR_NEG:
    case IR_NOT:
        return args[0]->op == model->op ? args[0]->args[0] : NULL;
    case IR_CLAMP:
        return is_within(args[0], args[1]) ? args[0] : NULL;
    case IR_IN_RANGE:
        return is_within(args[0], args[1]) ? ir_integer(builder, PS_BOOL, 1) : NULL;
    case IR_SELECT:
        return simplify_select(builder, args[0], args[1], args[2]);
    case IR_CONVERT:
        return simplify_conversion(builder, model->type, args[0]);
    default:
        return model->op <= IR_LE && model->arg_count == 2 ? simplify_binary(builder, model) : NULL;
    }
}
