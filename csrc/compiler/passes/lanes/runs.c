// Gives accesses their runs, and for a stretch makes tests and loops uniform by them.
#include "compiler/passes/lanes/runs.h"

#include "compiler/ir/verify.h"
#include "compiler/passes/passes.h"

// Offsets that are in range do not wrap, and saying so lets a driver step a pointer along the row.
static ir_inst *along_stretch(ir_run_finder *self, ir_run offsets) {
    ir_builder *builder = &self->rewriter.builder;
    ir_inst *base = offsets.first, *constant = ir_integer(builder, base->type, 0);
    if (base->op == IR_ADD && ir_is_constant(base->args[1]) && base->args[1]->low > -IR_MAX_STEP &&
        base->args[1]->low < IR_MAX_STEP) {
        constant = base->args[1];
        base = base->args[0];
    }
    ir_inst *done = ir_convert(builder, base->type, ir_of_stretch(self, IR_STRETCH_DONE));
    ir_inst *gone = ir_with_integer(builder, IR_MUL, done, offsets.spacing);
    ir_inst *moved = ir_emit(builder, (ir_inst){.op = IR_ADD,
                                                .type = base->type,
                                                .detail.kind = IR_CANNOT_WRAP,
                                                IR_ARGS(base, gone)});
    return ir_binary(builder, IR_ADD, moved, constant);
}

static ir_inst *count_halves(ir_builder *builder, ir_run offsets) {
    ir_inst *whole = ir_convert(builder, PS_I64, offsets.first);
    return ir_binary(builder, IR_ADD, ir_with_integer(builder, IR_MUL, whole, 2),
                     ir_convert(builder, PS_I64, offsets.phase));
}

static ir_inst *annotate_access(ir_run_finder *self, const ir_inst *old, ir_run offsets) {
    if (offsets.phase)
        offsets.first = count_halves(&self->rewriter.builder, offsets);
    ir_inst *args[4] = {NULL};
    ir_inst model = *old;
    for (int i = 0; i < old->arg_count; i++)
        args[i] = ir_mapped(&self->rewriter, old->args[i]);
    args[model.arg_count++] = self->is_for_stretch ? along_stretch(self, offsets) : offsets.first;
    args[model.arg_count++] = offsets.holds;
    model.args = args;
    model.detail.index = offsets.phase ? IR_HALF_SPACING : (int32_t)offsets.spacing;
    return ir_emit(&self->rewriter.builder, model);
}

static ir_inst *likely(ir_builder *builder, ir_inst *condition) {
    return ir_emit(builder, (ir_inst){.op = IR_LIKELY, .type = PS_BOOL, IR_ARGS(condition)});
}

// The same condition, in a form that is uniform wherever its run is taken for granted.
static ir_inst *expect(ir_run_finder *self, const ir_inst *old, ir_inst *condition) {
    ir_builder *builder = &self->rewriter.builder;
    ir_run found = self->is_varying[old->id] ? self->runs[old->id] : (ir_run){.first = condition};
    if (!found.first || !ir_is_invariant(&self->hoister, old, 0))
        return condition;
    if (self->checks[old->id] != IR_NO_CHECK) {
        bool passes = self->checks[old->id] == IR_MUST_HOLD;
        found =
            ir_provided(self, found, passes ? found.first : ir_unary(builder, IR_NOT, found.first));
        found.first = ir_integer(builder, PS_BOOL, passes);
    } else if (!self->is_varying[old->id] || old->op < IR_EQ || old->op > IR_LE) {
        return condition;
    }
    if (self->is_varying[old->id])
        self->runs[old->id] = found;
    return ir_select(builder, likely(builder, found.holds), found.first, condition);
}

// A loop such as `for (i = x - r; i <= x + r; i++)` gets a version that all lanes share, in which
// each adds its own distance to one counter.
static ir_inst *share_loop(ir_run_finder *self, const ir_inst *old, ir_run start) {
    ir_rewriter *rewriter = &self->rewriter;
    ir_builder *builder = &rewriter->builder;
    ir_inst *distance = ir_binary(builder, IR_SUB, ir_emit(builder, *self->coordinate),
                                  ir_of_stretch(self, IR_STRETCH_START));
    distance = ir_with_integer(builder, IR_MUL, ir_convert(builder, start.first->type, distance),
                               start.spacing);
    ir_inst *choice = ir_open(builder, IR_IF, likely(builder, start.holds));
    ir_inst *loop = ir_open_for(builder, start.first, ir_run_of(self, old->args[1]).first,
                                ir_mapped(rewriter, old->args[2]), old->detail);
    ir_counter(loop)->name = ir_counter(old)->name;
    ir_rewrite_round(rewriter, old, ir_binary(builder, IR_ADD, distance, ir_counter(loop)));
    ir_close(builder, loop);
    ir_otherwise(builder, choice);
    ir_rewrite_rule *rule = rewriter->rule;
    rewriter->rule = ir_copy;
    ir_copy(rewriter, old);
    rewriter->rule = rule;
    ir_close(builder, choice);
    return choice;
}

static bool is_new_run(const ir_run_finder *self, const ir_inst *old) {
    if ((old->op != IR_LOAD && old->op != IR_STORE) || old->memory->space == IR_PRIVATE ||
        ir_has_run(old))
        return false;
    ir_run offsets = self->runs[old->args[0]->id];
    return offsets.spacing && (!offsets.phase || old->op == IR_LOAD) &&
           (!self->is_for_stretch || ir_is_invariant(&self->hoister, old->args[0], 0));
}

static ir_inst *rewrite(ir_rewriter *rewriter, const ir_inst *old) {
    ir_run_finder *self = (ir_run_finder *)rewriter;
    ir_run start =
        self->is_for_stretch && old->op == IR_FOR ? ir_follow_bounds(self, old) : (ir_run){0};
    if (start.first)
        return share_loop(self, old, start);
    if (is_new_run(self, old))
        return annotate_access(self, old, self->runs[old->args[0]->id]);
    if (self->is_varying[old->id] &&
        (old->type == PS_BOOL || (ps_is_integer(old->type) && ps_scalar_bytes(old->type) >= 4)))
        self->runs[old->id] = ir_follow_run(self, old);
    ir_inst *copy = ir_copy(rewriter, old);
    return self->is_for_stretch && old->type == PS_BOOL && ir_op_has(old->op, IR_PURE)
               ? expect(self, old, copy)
               : copy;
}

static const ir_function *find_runs(ir_run_finder *self, ps_arena *arena,
                                    const ir_function *function, int axis) {
    self->is_varying = ir_find_divergence(arena, function, 1U << axis).is_varying;
    self->runs = PS_NEW_ARRAY(arena, ir_run, function->id_count);
    const ir_function *annotated = ir_rewrite(&self->rewriter, arena, function, true, rewrite);
    ir_remove_dead_code(arena, annotated);
    return ir_checked(arena, "runs", annotated);
}

const ir_function *ir_find_runs(ps_arena *arena, const ir_function *function, int axis, int lanes) {
    return find_runs(&(ir_run_finder){.lanes = lanes}, arena, function, axis);
}

const ir_function *ir_expect_runs(ps_arena *arena, const ir_function *function, int axis, int lanes,
                                  ps_scalar index_type) {
    ir_run_finder self = {.lanes = lanes,
                          .is_for_stretch = true,
                          .index_type = index_type,
                          .hoister = ir_new_hoister(arena, function),
                          .checks = PS_NEW_ARRAY(arena, ir_check_kind, function->id_count)};
    IR_FOR_EACH (inst, function) {
        const ir_inst *fails = inst->op == IR_FAULT ? inst->args[0] : NULL;
        if (fails && fails->op == IR_NOT)
            self.checks[fails->args[0]->id] = IR_MUST_HOLD;
        else if (fails && !ir_is_constant(fails))
            self.checks[fails->id] = IR_MUST_FAIL;
    }
    return find_runs(&self, arena, function, axis);
}
