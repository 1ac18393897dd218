// Finds the clamps of a product that cannot bite anywhere in a launch. Most cannot, and where a
// side is short they would cost more than the arithmetic. Their checks go with them.
#include "compiler/passes/loops/bounds.h"
#include "compiler/schedule/product.h"

// Only what slots decide is invariant over a launch.
static ir_hoister new_launch_hoister(ps_arena *arena, const ir_function *element) {
    int *needs = PS_NEW_ARRAY(arena, int, element->id_count);
    IR_FOR_EACH (inst, element) {
        needs[inst->id] = !ir_op_has(inst->op, IR_PURE) || ps_is_float(inst->type) ||
                          (ir_op_has(inst->op, IR_SOURCE) && inst->op != IR_SLOT);
        for (int i = 0; i < inst->arg_count; i++)
            needs[inst->id] |= needs[inst->args[i]->id];
    }
    return (ir_hoister){needs, PS_NEW_ARRAY(arena, int, element->id_count)};
}

// The operand that a clamp limits, or NULL for anything else. In another loop than the product's, a
// SIMD lane may count on past its limit.
static const ir_inst *clamped_by(const ps_product *product, const ir_hoister *hoister,
                                 const ir_inst *inst) {
    if ((inst->op != IR_MIN && inst->op != IR_MAX) || ps_is_float(inst->type) ||
        (ir_is_in_loop(inst) && !ps_product_loop_round(product, inst)))
        return NULL;
    bool is_first_fixed = ir_is_invariant(hoister, inst->args[0], 0);
    return is_first_fixed != ir_is_invariant(hoister, inst->args[1], 0) ? inst->args[is_first_fixed]
                                                                        : NULL;
}

static ir_interval whole_axis(const ps_scheduler *self, ir_builder *builder, int axis) {
    ir_inst *count = ir_emit(builder, ps_slot_model(self, PS_SLOT_COUNT, 0, axis));
    return (ir_interval){
        .high = {ir_convert(builder, PS_I64, count), -1}, .is_known = true, .point = 1};
}

static ir_inst *prove_idle(ir_prover *prover, const ir_inst *clamp, const ir_inst *moving) {
    ir_builder *builder = &prover->rewriter->builder;
    const ir_inst *limit = clamp->args[clamp->args[0] == moving];
    prover->wanted.count = 0;
    if (!(clamp->op == IR_MIN ? ir_assume_order(prover, moving, limit, false)
                              : ir_assume_order(prover, limit, moving, false)))
        return ir_integer(builder, PS_BOOL, 0);
    // Emitting adds to the list of what is sound, which later proofs go on using.
    ir_prover own = *prover;
    own.sound = (ir_inequalities){0};
    for (int i = 0; i < prover->sound.count; i++)
        PS_APPEND(builder->arena, own.sound, prover->sound.items[i]);
    return ir_emit_conditions(&own);
}

const ir_function *ps_write_idle_clamps(const ps_scheduler *self, const ps_product *product) {
    const ir_function *element = product->element;
    ir_rewriter rewriter;
    ir_rewrite_start(&rewriter, self->arena, element, true, NULL);
    ir_builder *builder = &rewriter.builder;
    ir_hoister hoister = new_launch_hoister(self->arena, element);
    ir_prover prover = {.rewriter = &rewriter,
                        .hoister = &hoister,
                        .intervals = PS_NEW_ARRAY(self->arena, ir_interval, element->id_count)};
    ir_inst *bits = ir_integer(builder, PS_I64, 0), *none = bits;
    int count = 0;
    IR_FOR_EACH (inst, element) {
        if (inst->op == IR_COORD && !self->key->is_wide)
            prover.intervals[inst->id] = whole_axis(self, builder, inst->detail.axis);
        const ir_inst *moving = count < PS_MAX_CLAMPS ? clamped_by(product, &hoister, inst) : NULL;
        if (!moving)
            continue;
        ir_inst *bit = ir_integer(builder, PS_I64, INT64_C(1) << count++);
        bits = ir_binary(builder, IR_OR, bits,
                         ir_select(builder, prove_idle(&prover, inst, moving), bit, none));
    }
    ir_result(builder, 0, bits);
    ir_remove_dead_code(self->arena, builder->function);
    return builder->function;
}

typedef struct {
    ir_rewriter rewriter;
    const ir_inst **results; // By the id of an idle clamp.
} remover;

static ir_inst *remove_clamp(ir_rewriter *rewriter, const ir_inst *old) {
    const ir_inst *result = ((remover *)rewriter)->results[old->id];
    return result ? ir_mapped(rewriter, result) : ir_copy(rewriter, old);
}

const ir_function *ps_without_idle_clamps(const ps_scheduler *self, const ps_product *product) {
    const ir_function *element = product->element;
    ir_hoister hoister = new_launch_hoister(self->arena, element);
    remover pass = {.results = PS_NEW_ARRAY(self->arena, const ir_inst *, element->id_count)};
    int count = 0;
    IR_FOR_EACH (inst, element) {
        const ir_inst *moving = count < PS_MAX_CLAMPS ? clamped_by(product, &hoister, inst) : NULL;
        if (moving && self->key->sizes.idle_clamps[count / 8] >> count % 8 & 1)
            pass.results[inst->id] = moving;
        count += moving != NULL;
    }
    return ir_rewrite_and_simplify(&pass.rewriter, self->arena, element, remove_clamp);
}
