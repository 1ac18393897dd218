// Tells reports which instance makes them. A tuned schedule shares one check of a subscript between
// instances, or moves it out of their loops, so those go without.
#include "compiler/passes/passes.h"

typedef struct {
    ir_rewriter rewriter;
    const ir_kernel *kernel;
} locator;

static bool needs_position(const ir_kernel *kernel, const ir_inst *inst) {
    if (inst->op != IR_FAULT)
        return inst->op == IR_PRINT;
    return !ir_fault_position(inst) &&
           (!kernel->optimize || kernel->sites[inst->detail.index].kind == IR_SITE_ASSERT);
}

static ir_inst *add_position(ir_rewriter *rewriter, const ir_inst *old) {
    if (!needs_position(((locator *)rewriter)->kernel, old))
        return ir_copy(rewriter, old);
    ir_builder *builder = &rewriter->builder;
    ir_inst model = *old;
    model.args = PS_NEW_ARRAY(builder->arena, ir_inst *, ++model.arg_count);
    for (int i = 0; i < old->arg_count; i++)
        model.args[i] = ir_mapped(rewriter, old->args[i]);
    model.args[old->arg_count] =
        ir_emit(builder, (ir_inst){.op = IR_FLAT_POSITION, .type = PS_I64});
    return ir_emit(builder, model);
}

void ir_locate_instances(ir_draft *draft) {
    ir_kernel *kernel = draft->kernel;
    locator self = {.kernel = kernel};
    if (!kernel->source.function) // The members of a merged kernel have theirs.
        return;
    IR_FOR_EACH (inst, kernel->element)
        if (needs_position(kernel, inst)) {
            kernel->only_reports_position = !ir_contains(kernel->element, IR_FLAT_POSITION);
            kernel->element =
                ir_rewrite(&self.rewriter, draft->arena, kernel->element, false, add_position);
            return;
        }
}
