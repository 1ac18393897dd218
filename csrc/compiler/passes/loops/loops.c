// What the passes over loops share.
#include "compiler/passes/loops/loops.h"

ir_hoister ir_new_hoister(ps_arena *arena, const ir_function *function) {
    int *needs = PS_NEW_ARRAY(arena, int, function->id_count);
    IR_FOR_EACH (inst, function) {
        // Under fast_math, a second copy of a float might not round as the first does.
        bool can_move = (ir_is_pure(inst) && !ps_is_float(inst->type)) || ir_is_check(inst);
        needs[inst->id] = can_move ? 0 : inst->id + 1;
        for (int i = 0; i < inst->arg_count; i++)
            if (needs[inst->args[i]->id] > needs[inst->id])
                needs[inst->id] = needs[inst->args[i]->id];
    }
    return (ir_hoister){needs, PS_NEW_ARRAY(arena, int, function->id_count)};
}

ir_inst *ir_hoist(ir_hoister *hoister, ir_rewriter *rewriter, const ir_inst *value, int point) {
    if (!ir_is_constant(value) && value->id >= point &&
        hoister->hoisted_to[value->id] != point + 1) {
        for (int i = 0; i < value->arg_count; i++)
            ir_hoist(hoister, rewriter, value->args[i], point);
        rewriter->values[value->id] = ir_copy(rewriter, value);
        hoister->hoisted_to[value->id] = point + 1;
    }
    return ir_mapped(rewriter, value);
}

int64_t ir_tunable_step(const ir_inst *loop) {
    if (loop->op != IR_FOR || loop->detail.index || !ir_is_constant(loop->args[2]) ||
        loop->args[2]->type == PS_U64 || loop->body->last->op == IR_EXIT)
        return 0;
    int64_t step = loop->args[2]->low;
    bool nears_limit = (step < 0) == ((loop->detail.kind & IR_FOR_FALLS) != 0);
    return nears_limit && step >= -IR_MAX_STEP && step <= IR_MAX_STEP ? step : 0;
}

bool ir_can_copy(const ir_block *block) {
    for (const ir_inst *inst = block ? block->first : NULL; inst; inst = inst->next)
        if (inst->op == IR_ARRAY || ir_op_has(inst->op, IR_CONVERGENT) ||
            !ir_can_copy(inst->body) || !ir_can_copy(inst->otherwise))
            return false;
    return true;
}
