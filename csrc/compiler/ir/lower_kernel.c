// Lowers one entry point to the functions of an ir_kernel.
#include "compiler/ir/lower.h"
#include "compiler/ir/passes.h"

enum { MAX_ACCUMULATOR_SCALARS = 1024 };

static void begin_function(ir_lowering *self) {
    self->builder = ir_start_function(self->arena, false);
    self->builder.where = self->entry->where;
    self->prologue = ir_open(&self->builder, IR_BLOCK, NULL);
    ir_close(&self->builder, self->prologue);
    self->global_pages =
        PS_NEW_ARRAY(self->arena, ir_place *, self->global_count / IR_GLOBALS_PER_PAGE + 1);
    self->shared.count = self->outputs.count = 0;
    self->private_bytes = 0;
    self->visits = 0;
}

static const ir_function *end_function(ir_lowering *self) {
    ir_check_size(self);
    ir_dissolve(self->prologue);
    if (self->private_bytes > self->kernel->private_bytes)
        self->kernel->private_bytes = self->private_bytes;
    return ir_resolve_shadows(self->arena, self->builder.function, self->fields.items);
}

static bool is_accumulator(const ir_lowering *self, int param) {
    return self->params[param].role == PS_ROLE_ACCUMULATOR;
}

// Reads the next `type` of a tuple, from *next on.
static ir_value read_tuple(ir_lowering *self, const ps_type *type, int tuple, int *next) {
    ir_value value = ir_new_value(self, ir_scalar_count(self, type));
    for (int i = 0; i < value.count; i++, ++*next)
        value.parts[i] =
            ir_operand(&self->builder, self->kernel->accumulators[*next].type, tuple, *next);
    return value;
}

static void give_results(ir_lowering *self, ir_value value, int *next) {
    for (int i = 0; i < value.count; i++)
        ir_result(&self->builder, (*next)++, value.parts[i]);
}

// Accumulators come in as tuple 0 and leave as results. The parameter `combined`, unless that is
// -1, comes in as tuple 1.
static const ir_function *lower_body(ir_lowering *self, int combined) {
    const ps_function *entry = self->entry;
    begin_function(self);
    self->table_bytes = 0; // A reduction keeps only one lowering of its body.
    ir_scope scope = {.places = PS_NEW_ARRAY(self->arena, ir_place, entry->variable_count)};
    int next_left = 0, next_right = 0, next_result = 0;
    for (int i = 0; i < entry->parameter_count; i++) {
        const ps_param *param = &self->params[i];
        ir_check_size(self);
        scope.places[i] = i == combined
                              ? ir_declare_with(self, param->type, param->name,
                                                read_tuple(self, param->type, 1, &next_right))
                              : ir_bind_parameter(self, i);
        if (is_accumulator(self, i))
            ir_write(self, &scope.places[i], read_tuple(self, param->type, 0, &next_left));
    }
    ir_lower_body(self, entry, &scope);
    self->builder.where = entry->where;
    ir_store_outputs(self);
    for (int i = 0; i < entry->parameter_count; i++)
        if (is_accumulator(self, i))
            give_results(self, ir_read(self, &scope.places[i]), &next_result);
    return end_function(self);
}

static ir_accumulator *describe_accumulators(ir_lowering *self) {
    PS_LIST(ir_accumulator) all = {0};
    for (int i = 0; i < self->fields.count; i++) {
        const ps_field *field = &self->fields.items[i];
        const ir_memory *memory = self->field_memories.items[i];
        for (int64_t j = 0; is_accumulator(self, field->param) && j < ir_memory_span(memory, 0);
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
        int *seen = is_accumulator(self, i) ? &accumulator : &input;
        if (seen == &input && self->params[i].role != PS_ROLE_INPUT)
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

static void lower_ordered_fold(ir_lowering *self, int input) {
    if (self->first_position)
        ps_fail(self->context, self->first_position,
                "the body of the reduction '%s' combines partial results, which have no position; "
                "to use positions, update each accumulator with one of + * & | ^ min max",
                self->entry->name);
    self->kernel->signature.form = PS_FORM_ORDERED_FOLD;
    self->kernel->combine = lower_body(self, input);
    begin_function(self);
    ir_place element = ir_field_place(self, input);
    int next = 0;
    give_results(self, ir_read(self, &element), &next);
    self->kernel->element = end_function(self);
}

static void choose_form(ir_lowering *self, ir_accumulator *accumulators) {
    ir_kernel *kernel = self->kernel;
    bool all_updated = false;
    const ir_inst *obstacle = NULL;
    const ir_function *map = ir_split_fold(self->arena, kernel->element, accumulators,
                                           kernel->accumulator_count, &all_updated, &obstacle);
    int input = combinable_input(self);
    // Where the two forms agree on all that is updated, the first element supplies the rest.
    bool keeps_first = input >= 0 && map && !all_updated && !self->first_position &&
                       ir_folds_like_with_like(self->arena, lower_body(self, input));
    if (input >= 0 && (!map || keeps_first)) {
        lower_ordered_fold(self, input);
        return;
    }
    if (!map && obstacle->op == IR_CONVERT)
        ps_fail(self->context, obstacle->where,
                "the reduction '%s' cannot run in parallel: here its %s accumulator is converted "
                "to %s at every step; cast the other operand, or change the accumulator's type",
                self->entry->name, ps_scalar_name(obstacle->args[0]->type),
                ps_scalar_name(obstacle->type));
    if (!map)
        ps_fail(self->context, obstacle->where,
                "the reduction '%s' cannot run in parallel: either update each accumulator with "
                "just one of + * & | ^ min max and use it nowhere else, or take exactly one input "
                "of the accumulator's type and combine the two associatively",
                self->entry->name);
    kernel->signature.form = PS_FORM_MAPPED_FOLD;
    kernel->signature.folds_nothing = true;
    for (int i = 0; i < kernel->accumulator_count; i++)
        if (accumulators[i].op == IR_MIN || accumulators[i].op == IR_MAX)
            kernel->signature.folds_nothing = false;
    kernel->element = map;
    kernel->combine = ir_build_combine(self->arena, accumulators, kernel->accumulator_count);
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
    begin_function(self);
    for (int i = 0; i < self->entry->parameter_count; i++)
        if (is_accumulator(self, i))
            give_results(self, read_initial(self, i, next), &next);
    self->kernel->seed = end_function(self);
    next = 0;
    begin_function(self);
    for (int i = 0; i < self->entry->parameter_count; i++) {
        if (!is_accumulator(self, i))
            continue;
        ir_place target = ir_field_place(self, i);
        ir_write(self, &target, read_tuple(self, target.type, 0, &next));
    }
    self->kernel->finish = end_function(self);
}

// Rounding may differ between two groupings by a little of the largest number involved.
static ir_inst *is_clearly_different(ir_lowering *self, int index) {
    enum { TUPLES = 5 };
    ir_builder *builder = &self->builder;
    ps_scalar type = self->kernel->accumulators[index].type;
    ir_inst *left = ir_operand(builder, type, 0, index),
            *right = ir_operand(builder, type, 1, index);
    if (!ps_is_float(type))
        return ir_binary(builder, IR_NE, ir_convert(builder, PS_I64, left),
                         ir_convert(builder, PS_I64, right));
    ir_inst *scale = ir_integer(builder, type, 0);
    for (int tuple = 0; tuple < TUPLES; tuple++)
        scale = ir_binary(
            builder, IR_MAX, scale,
            ir_call_math(builder, IR_MATH_FABS, ir_operand(builder, type, tuple, index), NULL));
    ir_inst *tolerance = ir_binary(builder, IR_MUL, scale, ir_real(builder, type, 0.01));
    ir_inst *gap = ir_binary(builder, IR_SUB, left, right);
    return ir_binary(builder, IR_LT, tolerance, ir_call_math(builder, IR_MATH_FABS, gap, NULL));
}

static void lower_comparison(ir_lowering *self) {
    begin_function(self);
    ir_inst *zero = ir_integer(&self->builder, PS_I64, 0);
    for (int i = 0; i < self->kernel->accumulator_count; i++) {
        ir_site site = {.kind = IR_SITE_ASSOCIATIVITY,
                        .where = self->entry->where,
                        .name = self->kernel->accumulators[i].name};
        ir_fault_if(self, is_clearly_different(self, i), site, zero, zero);
    }
    self->kernel->compare = end_function(self);
}

static void lower_reduction(ir_lowering *self, ir_accumulator *accumulators) {
    if (self->kernel->signature.group_size)
        ps_fail(self->context, self->entry->where, "a reduction cannot have a GroupSize");
    choose_form(self, accumulators);
    lower_seed_and_finish(self);
    if (self->options.checked && self->kernel->signature.form == PS_FORM_ORDERED_FOLD)
        lower_comparison(self);
}

static void check_barriers(ir_lowering *self) {
    const ir_inst *barrier =
        ir_find_divergent_barrier(self->arena, ir_simplify(self->arena, self->kernel->element));
    if (barrier)
        ps_fail(self->context, barrier->where,
                "syncGroup() must be reached by the whole group, but here that depends on a "
                "condition that can differ within it");
}

static void optimize(ir_lowering *self) {
    ir_kernel *kernel = self->kernel;
    kernel->element = ir_simplify(self->arena, kernel->element);
    if (kernel->combine)
        kernel->combine = ir_simplify(self->arena, kernel->combine);
}

static const ir_kernel *lower(ps_context *context, const ps_unit *unit, const ps_function *function,
                              ps_options options, const ir_windows *windows, bool is_unrounded) {
    ir_kernel *kernel = PS_NEW(context->arena, ir_kernel);
    kernel->is_unrounded = is_unrounded;
    ir_lowering self = {.context = context,
                        .arena = context->arena,
                        .options = options,
                        .entry = function,
                        .windows = windows,
                        .kernel = kernel,
                        .global_count = unit->global_count};
    ir_describe_parameters(&self);
    if (windows)
        ir_describe_windows(&self);
    const int *group = function->group_size;
    kernel->signature = (ps_kernel_signature){.name = function->name,
                                              .params = self.params,
                                              .fields = self.fields.items,
                                              .param_count = function->parameter_count + !!windows,
                                              .field_count = self.fields.count,
                                              .group_size = group[0] * group[1] * group[2]};
    kernel->optimize = options.optimize;
    kernel->fast_math = options.fast_math;
    kernel->checked = options.checked;
    kernel->unit = unit;
    kernel->function = function;
    kernel->is_clamped = self.is_clamped;
    kernel->field_memories = self.field_memories.items;
    ir_accumulator *accumulators = describe_accumulators(&self);
    kernel->element = lower_body(&self, -1);
    if (accumulators)
        lower_reduction(&self, accumulators);
    if (kernel->signature.group_size)
        check_barriers(&self);
    if (options.optimize)
        optimize(&self);
    kernel->sites = self.sites.items;
    kernel->site_count = self.sites.count;
    ir_summarize(self.arena, kernel, self.fields.items);
    ir_expand_pushes(context, kernel);
    return kernel;
}

const ir_kernel *ir_lower_kernel(ps_context *context, const ps_unit *unit,
                                 const ps_function *function, ps_options options) {
    return lower(context, unit, function, options, NULL, false);
}

static const ir_kernel *lower_again(ps_context *context, const ir_kernel *kernel,
                                    const ir_windows *windows, bool is_unrounded) {
    ps_options options = {
        .fast_math = kernel->fast_math, .checked = kernel->checked, .optimize = kernel->optimize};
    return lower(context, kernel->unit, kernel->function, options, windows, is_unrounded);
}

const ir_kernel *ir_with_windows(ps_context *context, const ir_kernel *kernel,
                                 const ir_windows *windows) {
    return lower_again(context, kernel, windows, kernel->is_unrounded);
}

const ir_kernel *ir_unrounded(ps_context *context, const ir_kernel *kernel) {
    return lower_again(context, kernel, NULL, true);
}
