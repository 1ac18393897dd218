// Decides what becomes of a combining step: refused, mended, sampled at each launch, or trusted.
#include "compiler/lower/lower.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/reductions/trials.h"
#include "compiler/passes/subscripts/expand.h"

// The largest magnitude of one float among the tuples that are compared.
static ir_inst *scale_of(ir_lowering *self, int index) {
    enum { TUPLES = 5 };
    ir_builder *builder = &self->builder;
    ps_scalar type = self->kernel->accumulators[index].type;
    ir_inst *scale = ir_integer(builder, type, 0);
    for (int tuple = 0; tuple < TUPLES; tuple++)
        scale = ir_binary(
            builder, IR_MAX, scale,
            ir_call_math(builder, IR_MATH_FABS, ir_operand(builder, type, tuple, index), NULL));
    return scale;
}

// Rounding may move a float by a little of its own scale. It may also leak in from a larger one, as
// from the mean of equal numbers into their variance.
static ir_inst *is_clearly_different(ir_lowering *self, int index, ir_inst *leak) {
    ir_builder *builder = &self->builder;
    ps_scalar type = self->kernel->accumulators[index].type;
    ir_inst *left = ir_operand(builder, type, 0, index),
            *right = ir_operand(builder, type, 1, index);
    if (!ps_is_float(type))
        return ir_binary(builder, IR_NE, ir_convert(builder, PS_I64, left),
                         ir_convert(builder, PS_I64, right));
    ir_inst *tolerance = ir_fma(builder, scale_of(self, index), ir_real(builder, type, 0.01),
                                ir_convert(builder, type, leak));
    ir_inst *gap = ir_binary(builder, IR_SUB, left, right);
    return ir_binary(builder, IR_LT, tolerance, ir_call_math(builder, IR_MATH_FABS, gap, NULL));
}

static ir_inst *find_leak(ir_lowering *self) {
    ir_builder *builder = &self->builder;
    ir_inst *leak = ir_integer(builder, PS_F32, 0);
    for (int i = 0; i < self->kernel->accumulator_count; i++) {
        ps_scalar type = self->kernel->accumulators[i].type;
        if (!ps_is_float(type))
            continue;
        ir_inst *share = ir_real(builder, type, type == PS_F32 ? 1e-6 : 1e-14);
        share = ir_binary(builder, IR_MUL, scale_of(self, i), share);
        leak = ir_binary(builder, IR_MAX, leak, ir_convert(builder, PS_F32, share));
    }
    return leak;
}

static void lower_comparison(ir_lowering *self) {
    ir_begin_function(self);
    ir_inst *zero = ir_integer(&self->builder, PS_I64, 0), *leak = find_leak(self);
    for (int i = 0; i < self->kernel->accumulator_count; i++) {
        ir_site site = {.kind = IR_SITE_ASSOCIATIVITY,
                        .where = self->entry->where,
                        .name = self->kernel->accumulators[i].name};
        ir_fault_if(self, is_clearly_different(self, i, leak), site, zero, zero);
    }
    self->kernel->compare = ir_end_function(self);
}

static ir_step describe_step(ir_lowering *self, int input) {
    const ir_kernel *kernel = self->kernel;
    ps_scalar *scalars = PS_NEW_ARRAY(self->arena, ps_scalar, kernel->accumulator_count);
    for (int field = self->draft.params[input].first_field, next = 0;
         next < kernel->accumulator_count; field++)
        for (int64_t i = 0; i < ir_memory_span(self->draft.memories[field], 0); i++)
            scalars[next++] = self->draft.fields[field].scalar;
    const ir_function *expanded = ir_expand_accesses(&self->draft, kernel->combine);
    return (ir_step){ir_simplify(self->arena, expanded), kernel->accumulators, scalars,
                     kernel->accumulator_count};
}

static bool reads_gathers(const ir_function *function) {
    IR_FOR_EACH (inst, function)
        if (inst->memory && inst->memory->space == IR_FIELD && inst->op != IR_CONSTANT)
            return true;
    return false;
}

// A step that is associative as it stands keeps its meaning, unless all that the map changes is the
// first element, into what the step makes of any other.
static bool map_inputs_first(ir_lowering *self, const ir_step *step, bool is_associative) {
    ir_factors factors = ir_factor_step(self->arena, step);
    if (!factors.map || !ir_try_factors(self->arena, step, factors, is_associative))
        return false;
    self->kernel->combine = factors.combine;
    self->kernel->element = ir_chain(self->arena, self->kernel->element, factors.map, step->count);
    return true;
}

// A lone element never meets the step, so `s = hypot(s, x)` would give -3 for -3. Where starting
// from 0 or 1 mends that and changes nothing else, each result takes that step as it is stored.
static void mend_lone_elements(ir_lowering *self, const ir_step *step) {
    if (ir_has_loops(step->function) || ir_contains(step->function, IR_FAULT))
        return;
    for (int start = 0; start <= 1; start++) {
        const ir_function *first_step = ir_first_step(self->arena, step, start);
        if (ir_try_first_step(self->arena, step, first_step)) {
            self->kernel->finish =
                ir_chain(self->arena, first_step, self->kernel->finish, step->count);
            return;
        }
    }
}

// Returns whether only the data of a launch can show that the step is associative.
static bool judge_step(ir_lowering *self, int input) {
    ir_step step = describe_step(self, input);
    bool has_gathers = reads_gathers(step.function), is_vouched = self->entry->is_associative;
    ir_verdict verdict = {IR_UNSURE, NULL};
    if (!is_vouched)
        verdict = ir_try_step(self->arena, &step);
    if (!has_gathers && map_inputs_first(self, &step, verdict.kind <= IR_UNSURE))
        return ir_contains(step.function, IR_CONSTANT);
    if (verdict.kind == IR_NOT_ASSOCIATIVE)
        ps_fail(self->context, self->entry->where,
                "the reduction '%s' is not associative, so it cannot run in parallel: %s. Rewrite "
                "it to update each accumulator with just one of " IR_FOLDING_OPERATORS ", as in "
                "'s += f(x)', and do the rest to the result; or, if it is associative on your "
                "data, put Attribute[Associative] before it",
                self->entry->name, verdict.counterexample);
    if (has_gathers || verdict.kind != IR_ASSOCIATIVE)
        return true;
    mend_lone_elements(self, &step);
    return false;
}

void ir_examine_step(ir_lowering *self, int input) {
    bool is_unsure = judge_step(self, input);
    if (self->kernel->checked || (is_unsure && !self->entry->is_associative))
        lower_comparison(self);
}
