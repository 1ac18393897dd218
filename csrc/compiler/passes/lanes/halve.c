// Works out arithmetic on bytes and shorts in 16 bits, where their ranges allow, so that a vector
// register holds twice as many lanes. It is the last pass: no other expects such operations.
#include "compiler/ir/rewrite.h"
#include "compiler/ir/verify.h"
#include "compiler/passes/passes.h"

typedef struct {
    ir_rewriter rewriter;
    const bool *is_varying;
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

static ir_inst *halve(ir_rewriter *rewriter, const ir_inst *old) {
    static const ps_scalar shorts[] = {PS_I16, PS_U16};
    ir_builder *builder = &rewriter->builder;
    if (!((halver *)rewriter)->is_varying[old->id] || !has_short_form(old) ||
        old->args[0]->type != PS_I32)
        return ir_copy(rewriter, old);
    ir_inst *a = ir_mapped(rewriter, old->args[0]), *b = ir_mapped(rewriter, old->args[1]);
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
    halver self = {.is_varying = ir_find_divergence(arena, function, 1U << axis).is_varying};
    ir_rewrite_start(&self.rewriter, arena, function, true, halve);
    // An identity might make a scalar operation of 16 bits, which OpenCL does not have.
    self.rewriter.builder.keeps_operators = true;
    ir_rewrite_block(&self.rewriter, function->body);
    ir_remove_dead_code(arena, self.rewriter.builder.function);
    return ir_checked(arena, "halve", self.rewriter.builder.function);
}
