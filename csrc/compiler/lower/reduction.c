// Chooses a reduction's form, and lowers the functions that combine, seed and store its results.
#include "compiler/lower/lower.h"
#include "compiler/passes/passes.h"

enum { MAX_ACCUMULATOR_SCALARS = 1024 };

ir_accumulator *ir_describe_accumulators(ir_lowering *self) {
    PS_LIST(ir_accumulator) all = {0};
    for (int i = 0; i < self->kernel->signature.field_count; i++) {
        const ps_field *field = &self->draft.fields[i];
        const ir_memory *memory = self->draft.memories[i];
        for (int64_t j = 0; ir_is_accumulator(self, field->param) && j < ir_memory_span(memory, 0);
             j++) {
            if (all.count == MAX_ACCUMULATOR_SCALARS)
                ps_fail(self->context, self->entry->variables[field->param]->where,
                        "a reduction's accumulators may hold at most %d numbers; for more, add "
                        "into a scatter output",
                        MAX_ACCUMULATOR_SCALARS);
            PS_APPEND(self->arena, all,
                      (ir_accumulator){.type = ps_arithmetic_scalar(field->scalar),
                                       .name = memory->name});
        }
    }
    self->kernel->accumulators = all.items;
    self->kernel->accumulator_count = all.count;
    return all.items;
}

// The one input, if the parameters allow the body to be a combining step; else -1.
static int combinable_input(const ir_lowering *self) {
    int input = -1, accumulator = -1;
    for (int i = 0; i < self->entry->parameter_count; i++) {
        int *seen = ir_is_accumulator(self, i) ? &accumulator : &input;
        if (seen == &input && self->draft.params[i].role != PS_ROLE_INPUT)
            continue;
        if (*seen >= 0)
            return -1;
        *seen = i;
    }
    if (input < 0)
        return -1;
    const ps_type *a = self->entry->variables[input]->type,
                  *b = self->entry->variables[accumulator]->type;
    bool is_alike = a->kind == PS_TYPE_NUMERIC && b->kind == PS_TYPE_NUMERIC &&
                    a->width == b->width &&
                    ps_arithmetic_scalar(a->scalar) == ps_arithmetic_scalar(b->scalar);
    return a == b || is_alike ? input : -1;
}

// A fold with && or || works on 0 and 1, so `initial=` must be one of those.
static ir_value read_initial(ir_lowering *self, int param, int first) {
    ir_value value = ir_read_constant(self, param);
    bool is_mapped = self->kernel->signature.form == PS_FORM_MAPPED_FOLD;
    for (int i = 0; is_mapped && i < value.count; i++)
        if (self->kernel->accumulators[first + i].is_truth)
            value.parts[i] = ir_convert(&self->builder, value.parts[i]->type,
                                        ir_cast(&self->builder, PS_BOOL, value.parts[i]));
    return value;
}

static void lower_seed_and_finish(ir_lowering *self) {
    int next = 0;
    ir_begin_function(self);
    for (int i = 0; i < self->entry->parameter_count; i++)
        if (ir_is_accumulator(self, i))
            ir_give_results(self, read_initial(self, i, next), &next);
    self->kernel->seed = ir_end_function(self);
    next = 0;
    ir_begin_function(self);
    for (int i = 0; i < self->entry->parameter_count; i++) {
        if (!ir_is_accumulator(self, i))
            continue;
        ir_place target = ir_field_place(self, i);
        ir_write(self, &target, ir_read_tuple(self, target.type, 0, &next));
    }
    self->kernel->finish = ir_end_function(self);
}

static void lower_ordered_fold(ir_lowering *self, int input) {
    if (self->first_position)
        ps_fail(self->context, self->first_position,
                "the body of the reduction '%s' combines partial results, which have no position; "
                "to use positions, update each accumulator with one of " IR_FOLDING_OPERATORS,
                self->entry->name);
    self->kernel->signature.form = PS_FORM_ORDERED_FOLD;
    self->kernel->combine = ir_lower_entry(self, input);
    ir_begin_function(self);
    ir_place element = ir_field_place(self, input);
    int next = 0;
    ir_give_results(self, ir_read(self, &element), &next);
    self->kernel->element = ir_end_function(self);
    lower_seed_and_finish(self);
    ir_examine_step(self, input);
}

void ir_lower_reduction(ir_lowering *self, ir_accumulator *accumulators) {
    ir_kernel *kernel = self->kernel;
    if (kernel->signature.group_size)
        ps_fail(self->context, self->entry->where, "a reduction cannot have a GroupSize");
    bool all_updated = false;
    ir_obstacle obstacle = {0};
    const ir_function *map = ir_split_fold(self->arena, kernel->element, accumulators,
                                           kernel->accumulator_count, &all_updated, &obstacle);
    int input = combinable_input(self);
    // Where the two forms agree on all that is updated, the first element supplies the rest.
    bool keeps_first = input >= 0 && map && !all_updated && !self->first_position &&
                       ir_folds_like_with_like(self->arena, ir_lower_entry(self, input));
    if (obstacle.outgrown && !(input >= 0 && self->entry->is_associative))
        ps_fail(self->context, obstacle.inst->where,
                "the reduction '%s' cannot run in parallel: here '%s' may get a value that %s "
                "cannot hold; give it a wider type, or cast the value if it always fits",
                self->entry->name, obstacle.outgrown->name,
                ps_scalar_name(obstacle.outgrown->type));
    if (input >= 0 && (!map || keeps_first)) {
        ir_refuse_printing_step(self);
        lower_ordered_fold(self, input);
        return;
    }
    if (!map && obstacle.inst->op == IR_CONVERT)
        ps_fail(self->context, obstacle.inst->where,
                "the reduction '%s' cannot run in parallel: here its %s accumulator is converted "
                "to %s at every step; cast the other operand, or change the accumulator's type",
                self->entry->name, ps_scalar_name(obstacle.inst->args[0]->type),
                ps_scalar_name(obstacle.inst->type));
    if (!map)
        ps_fail(self->context, obstacle.inst->where,
                "the reduction '%s' cannot run in parallel: either update each accumulator with "
                "just one of " IR_FOLDING_OPERATORS
                " and use it nowhere else, or take exactly one input "
                "of the accumulator's type and combine the two associatively",
                self->entry->name);
    kernel->signature.form = PS_FORM_MAPPED_FOLD;
    kernel->signature.folds_nothing = true;
    for (int i = 0; i < kernel->accumulator_count; i++)
        if (accumulators[i].op == IR_MIN || accumulators[i].op == IR_MAX)
            kernel->signature.folds_nothing = false;
    kernel->element = map;
    kernel->combine = ir_build_combine(self->arena, accumulators, kernel->accumulator_count);
    lower_seed_and_finish(self);
}
