// Tells reports which instance makes them. A printf or an assertion gets its position early, so
// that fusion keeps the kernel's domain. Checks of subscripts are too common for that, and get
// theirs only from the schedule.
#include "compiler/passes/passes.h"

typedef bool report_test(const ir_inst *inst);

typedef struct {
    ir_rewriter rewriter;
    report_test *needs_position;
    ir_inst *position;
} locator;

static bool is_unlocated_fault(const ir_inst *inst) {
    return inst->op == IR_FAULT && !ir_fault_position(inst);
}

static bool is_written_by_user(const ir_inst *inst) {
    return inst->op == IR_PRINT || (is_unlocated_fault(inst) && inst->detail.kind == IR_ASSERTION);
}

static ir_inst *add_position(ir_rewriter *rewriter, const ir_inst *old) {
    const locator *self = (locator *)rewriter;
    if (!self->needs_position(old))
        return ir_copy(rewriter, old);
    ir_inst model = *old;
    model.args = PS_NEW_ARRAY(rewriter->builder.arena, ir_inst *, ++model.arg_count);
    for (int i = 0; i < old->arg_count; i++)
        model.args[i] = ir_mapped(rewriter, old->args[i]);
    model.args[old->arg_count] = self->position;
    return ir_emit(&rewriter->builder, model);
}

// The position comes first, so that it is in no loop.
static const ir_function *locate(ps_arena *arena, const ir_function *function,
                                 report_test *needs_position) {
    IR_FOR_EACH (inst, function) {
        if (!needs_position(inst))
            continue;
        locator self = {.needs_position = needs_position};
        ir_rewrite_start(&self.rewriter, arena, function, false, add_position);
        self.position =
            ir_emit(&self.rewriter.builder, (ir_inst){.op = IR_FLAT_POSITION, .type = PS_I64});
        ir_rewrite_block(&self.rewriter, function->body);
        return self.rewriter.builder.function;
    }
    return function;
}

void ir_locate_instances(ir_draft *draft) {
    ir_kernel *kernel = draft->kernel;
    if (!kernel->source.function) // The members of a merged kernel have theirs.
        return;
    const ir_function *located = locate(draft->arena, kernel->element, is_written_by_user);
    if (located != kernel->element)
        kernel->only_reports_position = !ir_contains(kernel->element, IR_FLAT_POSITION);
    kernel->element = located;
}

const ir_function *ir_locate_faults(ps_arena *arena, const ir_function *function) {
    return locate(arena, function, is_unlocated_fault);
}
