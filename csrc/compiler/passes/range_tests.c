// Turns `0 <= i && i < n` into one unsigned comparison, which a driver cannot do for want of
// knowing that `n` is not negative. The passes over loops understand only the longer form.
#include "compiler/passes/passes.h"

static bool is_range_test(const ir_inst *inst) {
    if (inst->op != IR_AND || inst->args[0]->op != IR_LE || inst->args[1]->op != IR_LT)
        return false;
    const ir_inst *above = inst->args[0], *below = inst->args[1];
    return ir_equals(above->args[0], 0) && above->args[1] == below->args[0] &&
           below->args[1]->type == PS_I32 && below->args[1]->low >= 0;
}

static ir_inst *shorten(ir_rewriter *rewriter, const ir_inst *old) {
    if (!is_range_test(old))
        return ir_copy(rewriter, old);
    ir_builder *builder = &rewriter->builder;
    ir_inst *index = ir_convert(builder, PS_U32, ir_mapped(rewriter, old->args[1]->args[0]));
    ir_inst *extent = ir_convert(builder, PS_U32, ir_mapped(rewriter, old->args[1]->args[1]));
    return ir_binary(builder, IR_LT, index, extent);
}

const ir_function *ir_shorten_range_tests(ps_arena *arena, const ir_function *function) {
    ir_rewriter rewriter;
    IR_FOR_EACH (inst, function)
        if (is_range_test(inst))
            return ir_rewrite(&rewriter, arena, function, true, shorten);
    return function;
}
