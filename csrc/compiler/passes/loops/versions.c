// Takes clamps and range checks out of loops. They seldom bite, and whether they will is known when
// the loop starts. So one test chooses between the loop as it is and a fast version without them.
#include "compiler/passes/loops/bounds.h"
#include "compiler/passes/passes.h"

// Each versioned loop round a loop means one more copy of it.
enum { MAX_NESTED_VERSIONS = 4 };

// What the fast version of `loop` may take for granted about an instruction.
typedef struct {
    const ir_inst *loop;
    const ir_inst *result; // Of a MIN or MAX. Otherwise its condition holds.
} assumption;

typedef struct {
    ir_rewriter rewriter;
    ir_hoister hoister;
    const bool *is_varying;
    ir_interval *intervals;
    // All by the old id.
    bool *is_subscript, *is_check; // A check is a condition whose failure is a fault.
    bool *is_fast;                 // Of a loop: its fast version is being copied.
    assumption *assumed;
    int fast_depth;
    bool is_in_general_loop, has_versions;
} versioner;

static void mark_subscript(versioner *self, const ir_inst *value) {
    bool is_followed = (value->op >= IR_ADD && value->op <= IR_MUL) || value->op == IR_MIN ||
                       value->op == IR_MAX || value->op == IR_CONVERT;
    if (self->is_subscript[value->id] || !is_followed || ps_is_float(value->type))
        return;
    self->is_subscript[value->id] = true;
    for (int i = 0; i < value->arg_count; i++)
        mark_subscript(self, value->args[i]);
}

// The condition that ir_find_runs has added to an access, or NULL.
static const ir_inst *run_condition(const ir_inst *inst) {
    return ir_has_run(inst) ? inst->args[inst->arg_count - 1] : NULL;
}

// The condition that should hold, if `inst` is one that only a rare case needs.
static const ir_inst *usual_condition(const versioner *self, const ir_inst *inst) {
    if (inst->op == IR_FAULT)
        return inst->args[0]->op == IR_NOT ? inst->args[0]->args[0] : NULL;
    if (inst->op == IR_IF)
        return self->is_check[inst->args[0]->id] ? inst->args[0] : NULL;
    return run_condition(inst);
}

static void mark_check(versioner *self, const ir_inst *inst) {
    const ir_inst *condition = inst->op == IR_AND ? inst : usual_condition(self, inst);
    if (inst->op == IR_AND &&
        !(self->is_check[inst->args[0]->id] && self->is_check[inst->args[1]->id]))
        return;
    if (condition)
        self->is_check[condition->id] = true;
}

static void assume_no_bite(versioner *self, ir_prover *prover, const ir_inst *loop,
                           const ir_inst *clamp) {
    bool is_fixed[2];
    for (int i = 0; i < 2; i++)
        is_fixed[i] = ir_is_invariant(&self->hoister, clamp->args[i], loop->id);
    if (is_fixed[0] == is_fixed[1])
        return;
    const ir_inst *moving = clamp->args[is_fixed[0]], *limit = clamp->args[is_fixed[1]];
    // A clamp of a clamp, as every gather has, is bounded through the inner one's operand.
    const ir_inst *source = moving;
    while (self->assumed[source->id].result)
        source = self->assumed[source->id].result;
    if (clamp->op == IR_MIN ? ir_assume_order(prover, source, limit, false)
                            : ir_assume_order(prover, limit, source, false))
        self->assumed[clamp->id] = (assumption){loop, moving};
}

static void assume_in_block(versioner *self, ir_prover *prover, const ir_inst *loop,
                            const ir_inst *first, int *count) {
    for (const ir_inst *inst = first; inst; inst = inst->next) {
        const ir_inst *condition = usual_condition(self, inst);
        if (!self->assumed[inst->id].loop) {
            if ((inst->op == IR_MIN || inst->op == IR_MAX) && self->is_subscript[inst->id])
                assume_no_bite(self, prover, loop, inst);
            else if (condition && ir_assume_true(prover, condition))
                self->assumed[inst->id].loop = loop;
            *count += self->assumed[inst->id].loop != NULL;
        }
        if (inst->body)
            assume_in_block(self, prover, loop, inst->body->first, count);
        if (inst->otherwise)
            assume_in_block(self, prover, loop, inst->otherwise->first, count);
    }
}

static ir_inst *version(versioner *self, const ir_inst *loop) {
    ir_rewriter *rewriter = &self->rewriter;
    ir_prover prover = {.rewriter = rewriter,
                        .hoister = &self->hoister,
                        .is_varying = self->is_varying,
                        .intervals = self->intervals,
                        .point = loop->id};
    int count = 0;
    assume_in_block(self, &prover, loop, loop->body->first, &count);
    if (!count)
        return ir_copy(rewriter, loop);
    self->has_versions = true;
    ir_inst *choice = ir_open(&rewriter->builder, IR_IF, ir_emit_conditions(&prover));
    self->is_fast[loop->id] = true;
    self->fast_depth++;
    ir_copy(rewriter, loop);
    self->fast_depth--;
    self->is_fast[loop->id] = false;
    ir_otherwise(&rewriter->builder, choice);
    self->is_in_general_loop = true;
    ir_copy(rewriter, loop);
    self->is_in_general_loop = false;
    ir_close(&rewriter->builder, choice);
    return choice;
}

static ir_inst *copy_as_run(ir_rewriter *rewriter, const ir_inst *old) {
    ir_inst *args[4], model = *old;
    for (int i = 0; i < old->arg_count - 1; i++)
        args[i] = ir_mapped(rewriter, old->args[i]);
    args[old->arg_count - 1] = ir_integer(&rewriter->builder, PS_BOOL, 1);
    model.args = args;
    return ir_emit(&rewriter->builder, model);
}

static ir_inst *copy_assuming(ir_rewriter *rewriter, const ir_inst *old, assumption assumed) {
    if (assumed.result)
        return ir_mapped(rewriter, assumed.result);
    if (old->op == IR_IF)
        ir_rewrite_block(rewriter, old->body);
    return run_condition(old) ? copy_as_run(rewriter, old) : NULL;
}

static ir_inst *rewrite(ir_rewriter *rewriter, const ir_inst *old) {
    versioner *self = (versioner *)rewriter;
    assumption assumed = self->assumed[old->id];
    if (assumed.loop && self->is_fast[assumed.loop->id])
        return copy_assuming(rewriter, old, assumed);
    if (!self->is_in_general_loop && self->fast_depth < MAX_NESTED_VERSIONS &&
        ir_tunable_step(old) && ir_can_copy(old->body))
        return version(self, old);
    return ir_copy(rewriter, old);
}

const ir_function *ir_version_loops(ps_arena *arena, const ir_function *function,
                                    const bool *is_varying) {
    int count = function->id_count;
    versioner self = {.hoister = ir_new_hoister(arena, function),
                      .is_varying = is_varying,
                      .intervals = PS_NEW_ARRAY(arena, ir_interval, count),
                      .is_subscript = PS_NEW_ARRAY(arena, bool, count),
                      .is_check = PS_NEW_ARRAY(arena, bool, count),
                      .is_fast = PS_NEW_ARRAY(arena, bool, count),
                      .assumed = PS_NEW_ARRAY(arena, assumption, count)};
    IR_FOR_EACH (inst, function) {
        if (ir_is_access(inst))
            mark_subscript(&self, inst->args[0]);
        if (inst->op == IR_FAULT || inst->op == IR_AND)
            mark_check(&self, inst);
    }
    const ir_function *versioned = ir_rewrite(&self.rewriter, arena, function, true, rewrite);
    return self.has_versions ? ir_simplify(arena, versioned) : function;
}

typedef struct {
    ir_rewriter rewriter;
    bool *is_assumed; // By the old id.
} run_assumer;

static ir_inst *assume_run(ir_rewriter *rewriter, const ir_inst *old) {
    bool is_assumed = ((run_assumer *)rewriter)->is_assumed[old->id];
    if (old->op == IR_LIKELY)
        return ir_integer(&rewriter->builder, PS_BOOL, is_assumed);
    return (is_assumed ? copy_as_run : ir_copy)(rewriter, old);
}

const ir_function *ir_assume_runs(const ir_function *function, ir_builder *test, ir_inst **holds) {
    ps_arena *arena = test->arena;
    ir_hoister hoister = ir_new_hoister(arena, function);
    ir_rewriter tester = {*test, PS_NEW_ARRAY(arena, ir_inst *, function->id_count), NULL};
    ir_prover prover = {.rewriter = &tester,
                        .hoister = &hoister,
                        .intervals = PS_NEW_ARRAY(arena, ir_interval, function->id_count)};
    run_assumer self = {.is_assumed = PS_NEW_ARRAY(arena, bool, function->id_count)};
    IR_FOR_EACH (inst, function) {
        const ir_inst *condition = inst->op == IR_LIKELY ? inst->args[0] : run_condition(inst);
        self.is_assumed[inst->id] = condition && ir_is_invariant(&hoister, condition, 0) &&
                                    ir_assume_true(&prover, condition);
    }
    *holds = ir_emit_conditions(&prover);
    *test = tester.builder;
    return ir_rewrite_and_simplify(&self.rewriter, arena, function, assume_run);
}
