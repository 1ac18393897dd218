// Finds the subscripts that are consecutive across SIMD lanes, or would be but for a clamp.
//
// A clamp bites only at the border. So each such value gets two uniform companions: its first
// lane, and a condition that says no clamp, wrap or row end has broken the spacing. An access then
// tests that condition once, in place of clamping every lane.
#include "compiler/ir/rewrite.h"
#include "compiler/ir/verify.h"
#include "compiler/passes/passes.h"

enum { MAX_SPACING = 4096 };

typedef struct {
    int64_t spacing; // 0 if this is no run.
    ir_inst *first, *holds;
} run;

typedef struct {
    ir_rewriter rewriter;
    const bool *is_varying;
    run *runs; // By the old id.
    int lanes;
} run_finder;

// A uniform value counts as a run with no spacing, and anything else has no first lane.
static run run_of(run_finder *self, const ir_inst *old) {
    if (!self->is_varying[old->id])
        return (run){.first = ir_mapped(&self->rewriter, old)};
    return self->runs[old->id];
}

typedef struct {
    ir_inst *lowest, *highest;
} run_ends;

// Adds the condition that the run does not wrap, without which its ends would not bound it.
static run_ends find_ends(run_finder *self, run *of) {
    ir_builder *builder = &self->rewriter.builder;
    ps_scalar type = of->first->type;
    int64_t length = of->spacing * (self->lanes - 1);
    ir_inst *last = ir_with_integer(builder, IR_ADD, of->first, length);
    ir_inst *limit =
        ir_integer(builder, type, (length > 0 ? ir_type_high(type) : ir_type_low(type)) - length);
    ir_inst *stays = length > 0 ? ir_binary(builder, IR_LE, of->first, limit)
                                : ir_binary(builder, IR_LE, limit, of->first);
    of->holds = ir_both(builder, of->holds, stays);
    return length > 0 ? (run_ends){of->first, last} : (run_ends){last, of->first};
}

static run follow_limit(run_finder *self, ir_op op, run limited, ir_inst *limit) {
    ir_builder *builder = &self->rewriter.builder;
    run_ends ends = find_ends(self, &limited);
    ir_inst *is_clear = NULL;
    if (op == IR_REM) {
        is_clear = ir_binary(builder, IR_LE, ir_integer(builder, limit->type, 0), ends.lowest);
        is_clear = ir_both(builder, is_clear, ir_binary(builder, IR_LT, ends.highest, limit));
    } else {
        is_clear = op == IR_MIN ? ir_binary(builder, IR_LE, ends.highest, limit)
                                : ir_binary(builder, IR_LE, limit, ends.lowest);
    }
    limited.holds = ir_both(builder, limited.holds, is_clear);
    return limited;
}

static run follow_binary(run_finder *self, const ir_inst *old) {
    ir_builder *builder = &self->rewriter.builder;
    run a = run_of(self, old->args[0]), b = run_of(self, old->args[1]);
    if (!a.first || !b.first)
        return (run){0};
    int64_t spacing = 0;
    if (old->op == IR_ADD || old->op == IR_SUB)
        spacing = old->op == IR_ADD ? a.spacing + b.spacing : a.spacing - b.spacing;
    else if (old->op == IR_MUL && ir_is_constant(old->args[1]) && ir_fits(b.first, PS_I32))
        spacing = a.spacing * b.first->detail.integer;
    else if (old->op != IR_MUL && !b.spacing)
        return follow_limit(self, old->op, a, b.first);
    else if ((old->op == IR_MIN || old->op == IR_MAX) && !a.spacing)
        return follow_limit(self, old->op, b, a.first);
    if (!spacing || spacing > MAX_SPACING || spacing < -MAX_SPACING)
        return (run){0};
    ir_inst *first = ir_binary(builder, old->op, a.first, b.first);
    return (run){spacing, first, ir_both(builder, a.holds, b.holds)};
}

static run follow(run_finder *self, const ir_inst *old) {
    ir_builder *builder = &self->rewriter.builder;
    switch (old->op) {
    case IR_COORD: {
        ir_inst model = *old;
        model.op = IR_FIRST_COORD;
        ir_inst *first = ir_emit(builder, model);
        return (run){1, first, ir_emit(builder, (ir_inst){.op = IR_ALL_ACTIVE, .type = PS_BOOL})};
    }
    case IR_CONVERT: {
        run converted = self->runs[old->args[0]->id];
        if (!converted.spacing)
            return converted;
        if (ps_scalar_bytes(old->type) > ps_scalar_bytes(old->args[0]->type))
            find_ends(self, &converted);
        converted.first = ir_convert(builder, old->type, converted.first);
        return converted;
    }
    case IR_ADD:
    case IR_SUB:
    case IR_MUL:
    case IR_MIN:
    case IR_MAX:
    case IR_REM:
        return follow_binary(self, old);
    default:
        return (run){0};
    }
}

static ir_inst *annotate_access(run_finder *self, const ir_inst *old, run offsets) {
    ir_inst *args[4] = {NULL};
    ir_inst model = *old;
    for (int i = 0; i < old->arg_count; i++)
        args[i] = ir_mapped(&self->rewriter, old->args[i]);
    args[model.arg_count++] = offsets.first;
    args[model.arg_count++] = offsets.holds;
    model.args = args;
    model.detail.index = (int32_t)offsets.spacing;
    return ir_emit(&self->rewriter.builder, model);
}

static ir_inst *rewrite(ir_rewriter *rewriter, const ir_inst *old) {
    run_finder *self = (run_finder *)rewriter;
    if ((old->op == IR_LOAD || old->op == IR_STORE) && old->memory->space != IR_PRIVATE &&
        self->runs[old->args[0]->id].spacing)
        return annotate_access(self, old, self->runs[old->args[0]->id]);
    if (self->is_varying[old->id] && ps_is_integer(old->type) && ps_scalar_bytes(old->type) >= 4)
        self->runs[old->id] = follow(self, old);
    return ir_copy(rewriter, old);
}

const ir_function *ir_find_runs(ps_arena *arena, const ir_function *function, int axis, int lanes) {
    run_finder self = {.is_varying = ir_find_divergence(arena, function, 1U << axis).is_varying,
                       .runs = PS_NEW_ARRAY(arena, run, function->id_count),
                       .lanes = lanes};
    const ir_function *annotated = ir_rewrite(&self.rewriter, arena, function, true, rewrite);
    ir_remove_dead_code(arena, annotated);
    return ir_checked(arena, "runs", annotated);
}
