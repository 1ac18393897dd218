// Ends the loops that a bad index may have made endless. Lowering has given each loop with a
// subscript a `break` on IS_LOST, so one that ends this way leaves its variables as they are.
#include "compiler/passes/loops/loops.h"
#include "compiler/passes/passes.h"

typedef struct {
    ir_rewriter rewriter;
    const ir_kernel *kernel;
    bool *may_get_lost; // By the id of a loop. NULL if none may.
    ir_inst *is_lost;   // A variable.
} loop_ender;

// A FAULT after which a read gives something other than the element that was asked for.
static bool is_bad_read(const ir_kernel *kernel, const ir_inst *inst) {
    if (inst->op != IR_FAULT)
        return false;
    ir_site_kind kind = kernel->sites[inst->detail.index].kind;
    return kind == IR_SITE_READ || kind == IR_SITE_EMPTY || kind == IR_SITE_HALO;
}

// A group must stay together for its barriers.
static void find_searches(loop_ender *self, ps_arena *arena, const ir_function *function) {
    if (!ir_contains(function, IR_IS_LOST) || ir_contains(function, IR_BARRIER))
        return;
    ir_hoister hoister = ir_new_hoister(arena, function);
    bool *checks = PS_NEW_ARRAY(arena, bool, function->id_count);
    IR_FOR_EACH (inst, function) {
        bool repeats_search = inst->op == IR_IS_LOST && inst->detail.kind == IR_CHECKED_EARLIER;
        for (const ir_inst *outer = inst;
             outer && (repeats_search || is_bad_read(self->kernel, inst));
             outer = ir_enclosing(outer))
            checks[outer->id] = true;
    }
    bool *may_get_lost = PS_NEW_ARRAY(arena, bool, function->id_count);
    IR_FOR_EACH (inst, function)
        if (inst->op == IR_LOOP && checks[inst->id] && !ir_is_bounded(&hoister, inst)) {
            may_get_lost[inst->id] = true;
            self->may_get_lost = may_get_lost;
        }
}

static ir_inst *decide(ir_rewriter *rewriter, const ir_inst *old) {
    loop_ender *self = (loop_ender *)rewriter;
    ir_builder *builder = &rewriter->builder;
    if (old->op == IR_IS_LOST)
        return self->may_get_lost && self->may_get_lost[ir_enclosing(old)->id]
                   ? ir_get(builder, self->is_lost)
                   : NULL;
    if (ir_is_lost_exit(old) && !ir_mapped(rewriter, old->args[0]))
        return NULL;
    if (self->may_get_lost && is_bad_read(self->kernel, old) && ir_is_inside(old, IR_LOOP))
        ir_set(builder, self->is_lost,
               ir_binary(builder, IR_OR, ir_get(builder, self->is_lost),
                         ir_mapped(rewriter, old->args[0])));
    return ir_copy(rewriter, old);
}

const ir_function *ir_end_lost_loops(ps_arena *arena, const ir_kernel *kernel,
                                     const ir_function *function, const ir_function *simplified) {
    loop_ender self = {.kernel = kernel};
    find_searches(&self, arena, simplified);
    const ir_function *basis = self.may_get_lost ? simplified : function;
    ir_rewrite_start(&self.rewriter, arena, basis, false, decide);
    if (self.may_get_lost)
        self.is_lost = ir_variable(&self.rewriter.builder, PS_BOOL, "is_lost");
    ir_rewrite_block(&self.rewriter, basis->body);
    const ir_function *result = self.rewriter.builder.function;
    return basis == simplified ? ir_simplify(arena, result) : result;
}
