// Works out arithmetic on bytes and shorts in 16 bits, where their ranges allow, so that a vector
// register holds twice as many lanes. A sum of bytes even stays in bytes, saturating, if all its
// large values come to the same, as when it is only compared with small numbers. This is the last
// pass: no other expects such operations.
#include "compiler/ir/rewrite.h"
#include "compiler/ir/verify.h"
#include "compiler/passes/passes.h"

typedef struct {
    ir_rewriter rewriter;
    const bool *is_varying;
    const bool *needs_whole; // By id: its values from 255 up must be told apart.
} halver;

static bool is_widened_short(const ir_inst *value) {
    return value->op == IR_CONVERT && ps_is_integer(value->args[0]->type) &&
           ps_scalar_bytes(value->args[0]->type) <= 2;
}

static bool has_short_form(const ir_inst *inst) {
    if (inst->op == IR_SHR)
        return ir_is_constant(inst->args[1]) && inst->args[1]->low >= 0 && inst->args[1]->low < 16;
    return (inst->op >= IR_ADD && inst->op <= IR_MUL) ||
           (inst->op >= IR_MIN && inst->op <= IR_XOR) || (inst->op >= IR_EQ && inst->op <= IR_LE);
}

static bool is_sum_of_positives(const ir_inst *inst) {
    return inst->op == IR_ADD && inst->type == PS_I32 && !inst->may_wrap &&
           inst->args[0]->low >= 0 && inst->args[1]->low >= 0;
}

static bool ignores_excess(const bool *needs_whole, const ir_inst *user, int operand) {
    if (is_sum_of_positives(user))
        return !needs_whole[user->id];
    bool compares = user->op >= IR_EQ && user->op <= IR_LE;
    if (!compares && user->op != IR_MIN)
        return false;
    const ir_inst *other = user->args[!operand];
    return other->type == PS_I32 && other->high <= UINT8_MAX - compares;
}

// It goes backwards, so that it has seen each value's users.
static void find_whole_needs(bool *needs_whole, const ir_block *block) {
    for (const ir_inst *inst = block ? block->last : NULL; inst; inst = inst->previous) {
        find_whole_needs(needs_whole, inst->otherwise);
        find_whole_needs(needs_whole, inst->body);
        for (int i = 0; i < inst->arg_count; i++)
            needs_whole[inst->args[i]->id] |= !ignores_excess(needs_whole, inst, i);
    }
}

static bool is_widened_byte(const ir_inst *value) {
    return value->op == IR_CONVERT && value->args[0]->type == PS_U8;
}

static ir_inst *add_saturating(ir_builder *builder, ir_inst *a, ir_inst *b) {
    ir_inst *room = ir_unary(builder, IR_NOT, a);
    return ir_binary(builder, IR_ADD, a, ir_binary(builder, IR_MIN, b, room));
}

static ir_inst *halve(ir_rewriter *rewriter, const ir_inst *old) {
    static const ps_scalar shorts[] = {PS_I16, PS_U16};
    halver *self = (halver *)rewriter;
    ir_builder *builder = &rewriter->builder;
    if (!self->is_varying[old->id] || !has_short_form(old) || old->args[0]->type != PS_I32)
        return ir_copy(rewriter, old);
    ir_inst *a = ir_mapped(rewriter, old->args[0]), *b = ir_mapped(rewriter, old->args[1]);
    if (is_sum_of_positives(old) && !self->needs_whole[old->id] && is_widened_byte(a) &&
        is_widened_byte(b) && self->is_varying[old->args[0]->id] &&
        self->is_varying[old->args[1]->id])
        return ir_convert(builder, old->type, add_saturating(builder, a->args[0], b->args[0]));
    for (int i = 0; i < PS_COUNT_OF(shorts) && (is_widened_short(a) || is_widened_short(b)); i++) {
        ps_scalar type = shorts[i];
        if (!ir_fits(old->args[0], type) || !ir_fits(old->args[1], type) || !ir_fits(old, type))
            continue;
        ir_inst *left = ir_convert(builder, type, a), *right = ir_convert(builder, type, b);
        return ir_convert(builder, old->type, ir_binary(builder, old->op, left, right));
    }
    return ir_copy(rewriter, old);
}

static bool has_shorts(const ir_function *function) {
    IR_FOR_EACH (inst, function)
        if (is_widened_short(inst))
            return true;
    return false;
}

const ir_function *ir_halve_lanes(ps_arena *arena, const ir_function *function, int axis) {
    if (!has_shorts(function))
        return function;
    bool *needs_whole = PS_NEW_ARRAY(arena, bool, function->id_count);
    find_whole_needs(needs_whole, function->body);
    halver self = {.is_varying = ir_find_divergence(arena, function, 1U << axis).is_varying,
                   .needs_whole = needs_whole};
    ir_rewrite_start(&self.rewriter, arena, function, true, halve);
    // An identity might make a scalar operation of 16 bits, which OpenCL does not have.
    self.rewriter.builder.keeps_operators = true;
    ir_rewrite_block(&self.rewriter, function->body);
    ir_remove_dead_code(arena, self.rewriter.builder.function);
    return ir_checked(arena, "halve", self.rewriter.builder.function);
}
