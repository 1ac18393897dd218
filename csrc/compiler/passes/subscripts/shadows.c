// Integer shadows. A float holds whole numbers exactly only up to 2^24, yet Brook's positions are
// floats. So a float made only of integers is computed a second time as a long, and that is what a
// subscript or a conversion uses.
#include <math.h>

#include "compiler/ir/rewrite.h"
#include "compiler/ir/worklist.h"
#include "compiler/passes/passes.h"

// A float's entry in `bits` bounds its shadow's magnitude by a power of two.
enum {
    SMALL_STEP_BITS = 24,
    POSITION_BITS = 31,
    // An instance takes fewer than two to these powers of small steps, in loops and outside them.
    LOOP_STEPS_BITS = 32,
    STRAIGHT_STEPS_BITS = 19,
    WIDEST_PRODUCT_BITS = 62, // One of these and something smaller fit a long. Two may not.
    MAY_OVERFLOW = 64,        // The shadow is used only while the float says that it fits.
    NO_SHADOW = 65,
    PATIENT_ROUNDS = 3 // After these, a bound that still grows will not stop.
};

typedef struct {
    ir_rewriter rewriter;
    unsigned char *bits; // These three are by the old id.
    bool *is_wanted;
    ir_inst **shadows;
    ps_field *fields;
    ir_worklist work;
} resolver;

static int larger(int a, int b) {
    return a > b ? a : b;
}

static int bits_of(const resolver *self, const ir_inst *inst) {
    if (inst->type != PS_F32)
        return NO_SHADOW;
    if (!ir_is_constant(inst))
        return self->bits[inst->id];
    int exponent = 0;
    double value = inst->detail.real;
    (void)frexp(value, &exponent);
    return fabs(value) < 0x1p62 && value == floor(value) ? exponent : NO_SHADOW;
}

static int product_bits(int a, int b) {
    if (a == NO_SHADOW || b == NO_SHADOW)
        return NO_SHADOW;
    return a + b <= WIDEST_PRODUCT_BITS ? a + b : MAY_OVERFLOW;
}

static int sum_bits(int a, int b) {
    if (a >= MAY_OVERFLOW || b >= MAY_OVERFLOW)
        return larger(a, b);
    bool are_both_wide = a >= WIDEST_PRODUCT_BITS - 1 && b >= WIDEST_PRODUCT_BITS - 1;
    return are_both_wide ? MAY_OVERFLOW : larger(a, b) + 1;
}

static bool is_small_step(const resolver *self, const ir_inst *inst) {
    return ir_is_constant(inst) && bits_of(self, inst) <= SMALL_STEP_BITS;
}

static int converted_bits(const ir_inst *source) {
    if (ps_is_float(source->type))
        return NO_SHADOW;
    if (source->op == IR_POSITION || source->op == IR_INPUT_POSITION)
        return POSITION_BITS;
    int width = 8 * ps_scalar_bytes(source->type);
    return width == MAY_OVERFLOW ? width : width - ps_is_signed(source->type);
}

static int infer_bits(const resolver *self, const ir_inst *inst) {
    int bits[3] = {0};
    for (int i = 0; i < inst->arg_count && i < 3; i++)
        bits[i] = bits_of(self, inst->args[i]);
    switch (inst->op) {
    case IR_VAR:
        return 0;
    case IR_GET:
        return self->bits[inst->link->id];
    case IR_CONVERT:
        return converted_bits(inst->args[0]);
    case IR_NEG:
    case IR_SET:
        return bits[0];
    case IR_SELECT:
        return larger(bits[1], bits[2]);
    case IR_ADD:
    case IR_SUB: {
        // Allowing at once for every step that it can take keeps a counter's bound from growing.
        int step = is_small_step(self, inst->args[1]);
        if (!step && !is_small_step(self, inst->args[0]))
            return sum_bits(bits[0], bits[1]);
        int steps = ir_is_in_loop(inst) ? LOOP_STEPS_BITS : STRAIGHT_STEPS_BITS;
        return larger(bits[!step], bits[step] + steps);
    }
    case IR_MUL:
        return product_bits(bits[0], bits[1]);
    case IR_FMA:
        return sum_bits(product_bits(bits[0], bits[1]), bits[2]);
    default:
        return NO_SHADOW;
    }
}

static const ir_inst *holder_of(const ir_inst *inst) {
    return inst->op == IR_SET ? inst->link : inst;
}

// If the bound has grown, raises it to at least `least` and returns true.
static bool update_bits(resolver *self, const ir_inst *inst, int least) {
    const ir_inst *holder = holder_of(inst);
    int bits = holder->type == PS_F32 ? infer_bits(self, inst) : 0;
    if (bits <= self->bits[holder->id])
        return false;
    self->bits[holder->id] = (unsigned char)larger(bits, least);
    return true;
}

static void find_bits(resolver *self, const ir_function *function) {
    for (int round = 0; round < PATIENT_ROUNDS; round++)
        IR_FOR_EACH (inst, function)
            update_bits(self, inst, 0);
    IR_FOR_EACH (inst, function)
        for (const ir_inst *each = inst; each; each = ir_next_pending(&self->work))
            if (update_bits(self, each, MAY_OVERFLOW))
                ir_revisit_users(&self->work, holder_of(each));
}

static bool needs_resolving(const ir_inst *inst) {
    return inst->op == IR_TO_INTEGER || inst->op == IR_SUBSCRIPT || inst->op == IR_IS_WHOLE;
}

static void want(resolver *self, const ir_inst *inst) {
    if (bits_of(self, inst) == NO_SHADOW || self->is_wanted[inst->id])
        return;
    self->is_wanted[inst->id] = true;
    if (inst->op == IR_VAR)
        ir_revisit_users(&self->work, inst);
    else
        ir_revisit(&self->work, inst);
}

static void want_sources(resolver *self, const ir_inst *inst) {
    for (int i = 0; i < inst->arg_count; i++)
        want(self, inst->args[i]);
    if (inst->op == IR_GET)
        want(self, inst->link);
}

static void spread_wants(resolver *self, const ir_function *function) {
    IR_FOR_EACH (inst, function)
        if (needs_resolving(inst))
            for (const ir_inst *each = inst; each; each = ir_next_pending(&self->work))
                want_sources(self, each);
}

static ir_inst *shadow_of(resolver *self, const ir_inst *old) {
    if (ir_is_constant(old))
        return ir_integer(&self->rewriter.builder, PS_I64, (int64_t)old->detail.real);
    return self->shadows[old->id];
}

static ir_inst *emit_shadow(resolver *self, const ir_inst *old) {
    ir_builder *builder = &self->rewriter.builder;
    ir_inst *args[3] = {NULL};
    for (int i = 0; i < old->arg_count; i++)
        args[i] = old->args[i]->type == PS_F32 ? shadow_of(self, old->args[i])
                                               : ir_mapped(&self->rewriter, old->args[i]);
    switch (old->op) {
    case IR_VAR:
        return ir_variable(builder, PS_I64, old->name);
    case IR_GET:
        return ir_get(builder, self->shadows[old->link->id]);
    case IR_CONVERT:
        return ir_convert(builder, PS_I64, args[0]);
    case IR_FMA:
        return ir_binary(builder, IR_ADD, ir_binary(builder, IR_MUL, args[0], args[1]), args[2]);
    default:
        return ir_emit(
            builder,
            (ir_inst){.op = old->op, .type = PS_I64, .args = args, .arg_count = old->arg_count});
    }
}

static ir_inst *saturate_shadow(ir_builder *builder, ps_scalar type, ir_inst *shadow) {
    if (type != PS_I64)
        shadow = ir_with_integer(builder, IR_MAX, shadow, ir_type_low(type));
    if (ps_scalar_bytes(type) < 8)
        shadow = ir_with_integer(builder, IR_MIN, shadow, ir_type_high(type));
    return ir_convert(builder, type, shadow);
}

static ir_inst *saturate_float(ir_builder *builder, ps_scalar type, ir_inst *value) {
    int bits = 8 * ps_scalar_bytes(type) - ps_is_signed(type);
    ir_inst *is_too_high =
        ir_binary(builder, IR_LE, ir_real(builder, value->type, ldexp(1, bits)), value);
    ir_inst *lowest = ir_integer(builder, value->type, ir_type_low(type));
    ir_inst *is_too_low = ir_binary(builder, IR_LT, value, lowest);
    // False for NaN too, which so becomes 0.
    ir_inst *is_convertible =
        ir_binary(builder, IR_LT, value, ir_real(builder, value->type, ldexp(1, bits)));
    ir_inst *safe = ir_select(builder, is_too_low, lowest, value);
    safe = ir_select(builder, is_convertible, safe, ir_integer(builder, value->type, 0));
    ir_inst *highest = ir_integer(builder, type, type == PS_U64 ? -1 : ir_type_high(type));
    return ir_select(builder, is_too_high, highest, ir_convert(builder, type, safe));
}

const ir_inst *ir_saturated_value(const ir_inst *value) {
    if (value->op == IR_SELECT && ps_is_integer(value->type)) {
        const ir_inst *test = value->args[0];
        bool is_top = test->op == IR_LE && ir_is_constant(test->args[0]) &&
                      ps_is_float(test->args[0]->type) && ir_is_constant(value->args[1]);
        return is_top && value->args[2]->op == IR_CONVERT ? test->args[1] : NULL;
    }
    for (ps_scalar type = PS_I8; value->type == PS_I64 && type <= PS_U32; type++)
        if ((value->op == IR_MIN && ir_equals(value->args[1], ir_type_high(type))) ||
            (value->op == IR_MAX && ir_equals(value->args[1], ir_type_low(type))))
            return value->args[0];
    return NULL;
}

static ir_inst *resolve_float(ir_builder *builder, const ir_inst *old, ir_inst *value,
                              bool is_short_axis) {
    if (old->op == IR_TO_INTEGER)
        return saturate_float(builder, old->type, value);
    if (old->op == IR_IS_WHOLE) {
        ir_inst *nearest = ir_call_math(builder, IR_MATH_RINT, value, NULL);
        ir_inst *gap = ir_binary(builder, IR_SUB, value, nearest);
        gap = ir_call_math(builder, IR_MATH_FABS, gap, NULL);
        return ir_binary(builder, IR_LE, gap, ir_real(builder, value->type, 0.001));
    }
    value = ir_binary(builder, IR_ADD, value, ir_real(builder, value->type, 0.25));
    value = ir_call_math(builder, IR_MATH_FLOOR, value, NULL);
    return ir_convert(builder, PS_I64,
                      saturate_float(builder, is_short_axis ? PS_I32 : PS_I64, value));
}

static ir_inst *resolve(resolver *self, const ir_inst *old) {
    ir_builder *builder = &self->rewriter.builder;
    ir_inst *value = ir_mapped(&self->rewriter, old->args[0]);
    int bits = bits_of(self, old->args[0]);
    if (bits == NO_SHADOW) {
        bool is_short_axis = old->op == IR_SUBSCRIPT && value->type == PS_F32;
        if (is_short_axis && old->memory && old->memory->space == IR_FIELD)
            self->fields[old->memory->field].inexact_axes |= 1U << old->detail.axis;
        return resolve_float(builder, old, value, is_short_axis);
    }
    ir_inst *exact = old->op == IR_IS_WHOLE
                         ? ir_integer(builder, PS_BOOL, 1)
                         : saturate_shadow(builder, old->type, shadow_of(self, old->args[0]));
    if (bits < MAY_OVERFLOW)
        return exact;
    ir_inst *magnitude = ir_call_math(builder, IR_MATH_FABS, value, NULL);
    ir_inst *fits = ir_binary(builder, IR_LT, magnitude, ir_real(builder, PS_F32, 0x1p62));
    return ir_select(builder, fits, exact, resolve_float(builder, old, value, false));
}

static ir_inst *rewrite(ir_rewriter *rewriter, const ir_inst *old) {
    resolver *self = (resolver *)rewriter;
    if (needs_resolving(old))
        return resolve(self, old);
    if (old->op == IR_SET && self->is_wanted[old->link->id])
        ir_set(&rewriter->builder, self->shadows[old->link->id], shadow_of(self, old->args[0]));
    else if (self->is_wanted[old->id])
        self->shadows[old->id] = emit_shadow(self, old);
    return ir_copy(rewriter, old);
}

const bool *ir_find_shadows(ps_arena *arena, const ir_function *function) {
    resolver self = {.bits = PS_NEW_ARRAY(arena, unsigned char, function->id_count),
                     .work = ir_new_worklist(arena, function)};
    find_bits(&self, function);
    bool *has_shadow = PS_NEW_ARRAY(arena, bool, function->id_count);
    IR_FOR_EACH (inst, function)
        for (int i = 0; i < inst->arg_count; i++)
            has_shadow[inst->args[i]->id] = bits_of(&self, inst->args[i]) != NO_SHADOW;
    return has_shadow;
}

const ir_function *ir_resolve_shadows(ir_draft *draft, const ir_function *function) {
    ps_arena *arena = draft->arena;
    bool is_needed = false;
    IR_FOR_EACH (inst, function)
        is_needed = is_needed || needs_resolving(inst);
    if (!is_needed)
        return function;
    resolver self = {.bits = PS_NEW_ARRAY(arena, unsigned char, function->id_count),
                     .is_wanted = PS_NEW_ARRAY(arena, bool, function->id_count),
                     .shadows = PS_NEW_ARRAY(arena, ir_inst *, function->id_count),
                     .fields = draft->fields,
                     .work = ir_new_worklist(arena, function)};
    find_bits(&self, function);
    spread_wants(&self, function);
    return ir_rewrite(&self.rewriter, arena, function, false, rewrite);
}
