// Lowers one entry point to the functions of an ir_kernel.
#include "compiler/lower/lower.h"
#include "compiler/passes/loops/loops.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/subscripts/addresses.h"
#include "compiler/passes/subscripts/indices.h"
#include "compiler/passes/subscripts/updates.h"

void ir_begin_function(ir_lowering *self) {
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

const ir_function *ir_end_function(ir_lowering *self) {
    ir_check_size(self);
    ir_dissolve(self->prologue);
    if (self->private_bytes > self->kernel->private_bytes)
        self->kernel->private_bytes = self->private_bytes;
    ir_check_float_positions(self);
    const ir_function *function =
        ir_check_indices(self->arena, self->builder.function, self->options.checked);
    return ir_resolve_shadows(self->arena, function, self->fields.items);
}

bool ir_is_accumulator(const ir_lowering *self, int param) {
    return self->params[param].role == PS_ROLE_ACCUMULATOR;
}

ir_value ir_read_tuple(ir_lowering *self, const ps_type *type, int tuple, int *next) {
    ir_value value = ir_new_value(self, ir_scalar_count(self, type));
    for (int i = 0; i < value.count; i++, ++*next)
        value.parts[i] =
            ir_operand(&self->builder, self->kernel->accumulators[*next].type, tuple, *next);
    return value;
}

void ir_give_results(ir_lowering *self, ir_value value, int *next) {
    for (int i = 0; i < value.count; i++)
        ir_result(&self->builder, (*next)++, value.parts[i]);
}

const ir_function *ir_lower_entry(ir_lowering *self, int combined) {
    const ps_function *entry = self->entry;
    ir_begin_function(self);
    self->table_bytes = 0; // A reduction keeps only one lowering of its body.
    ir_scope scope = {.places = PS_NEW_ARRAY(self->arena, ir_place, entry->variable_count)};
    int next_left = 0, next_right = 0, next_result = 0;
    for (int i = 0; i < entry->parameter_count; i++) {
        const ps_param *param = &self->params[i];
        ir_check_size(self);
        scope.places[i] = i == combined
                              ? ir_declare_with(self, param->type, param->name,
                                                ir_read_tuple(self, param->type, 1, &next_right))
                              : ir_bind_parameter(self, i);
        if (ir_is_accumulator(self, i))
            ir_write(self, &scope.places[i], ir_read_tuple(self, param->type, 0, &next_left));
    }
    ir_lower_body(self, entry, &scope);
    self->builder.where = entry->where;
    ir_store_outputs(self);
    for (int i = 0; i < entry->parameter_count; i++)
        if (ir_is_accumulator(self, i))
            ir_give_results(self, ir_read(self, &scope.places[i]), &next_result);
    return ir_end_function(self);
}

static void check_barriers(ir_lowering *self) {
    const ir_inst *barrier =
        ir_find_divergent_barrier(self->arena, ir_simplify(self->arena, self->kernel->element));
    if (barrier)
        ps_fail(self->context, barrier->where,
                "syncGroup() must be reached by the whole group, but here that depends on a "
                "condition that can differ within it");
}

static const ir_function *tidy(ps_arena *arena, const ir_function *function) {
    return ir_count_loops(arena, ir_simplify(arena, function));
}

static void optimize(ir_lowering *self) {
    ir_kernel *kernel = self->kernel;
    kernel->element = tidy(self->arena, kernel->element);
    if (kernel->combine)
        kernel->combine = tidy(self->arena, kernel->combine);
}

static const ir_function *end_lost_loops(ir_lowering *self, const ir_function *function) {
    if (!function || !ir_count(function, IR_IS_LOST))
        return function;
    return ir_end_lost_loops(self->arena, self->kernel, function,
                             self->kernel->optimize ? function : tidy(self->arena, function));
}

static bool has_common_memory(const ir_kernel *kernel) {
    for (int i = 0; i < kernel->signature.param_count; i++)
        if (kernel->signature.params[i].role == PS_ROLE_SCATTER)
            return true;
    return kernel->shared_bytes > 0;
}

// Plain code stays as it was written, unless one of these passes has something to change.
static void guard_accesses(ir_lowering *self) {
    ir_kernel *kernel = self->kernel;
    if (!has_common_memory(kernel))
        return;
    const ir_function *simplified =
        kernel->optimize ? kernel->element : tidy(self->arena, kernel->element);
    const ir_function *guarded =
        ir_make_updates_atomic(self->arena, kernel, simplified, self->params);
    ir_describe_scatters(self->arena, kernel, guarded, self->params);
    if (guarded != simplified)
        kernel->element = guarded;
}

// `kernel` says so far only what it is to be made from.
static const ir_kernel *lower(ps_context *context, ir_kernel *kernel) {
    const ps_function *function = kernel->function;
    const ir_windows *windows = kernel->windows;
    ps_options options = {
        .fast_math = kernel->fast_math, .checked = kernel->checked, .optimize = kernel->optimize};
    ir_lowering self = {.context = context,
                        .arena = context->arena,
                        .options = options,
                        .entry = function,
                        .windows = windows,
                        .kernel = kernel,
                        .global_count = kernel->unit->global_count};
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
    kernel->field_memories = self.field_memories.items;
    ir_accumulator *accumulators = ir_describe_accumulators(&self);
    kernel->element = ir_lower_entry(&self, -1);
    if (accumulators)
        ir_lower_reduction(&self, accumulators);
    if (kernel->signature.group_size)
        check_barriers(&self);
    if (options.optimize)
        optimize(&self);
    kernel->sites = self.sites.items;
    kernel->site_count = self.sites.count;
    ir_refuse_bad_constant_indices(context, kernel, kernel->element);
    ir_refuse_bad_constant_indices(context, kernel, kernel->combine);
    guard_accesses(&self);
    kernel->element = end_lost_loops(&self, kernel->element);
    kernel->combine = end_lost_loops(&self, kernel->combine);
    ir_summarize(self.arena, kernel, self.fields.items);
    ir_expand_pushes(context, kernel);
    return kernel;
}

const ir_kernel *ir_lower_kernel(ps_context *context, const ps_unit *unit,
                                 const ps_function *function, ps_options options) {
    ir_kernel *kernel = PS_NEW(context->arena, ir_kernel);
    *kernel = (ir_kernel){.optimize = options.optimize,
                          .fast_math = options.fast_math,
                          .checked = options.checked,
                          .unit = unit,
                          .function = function};
    return lower(context, kernel);
}

static ir_kernel *start_variation(ps_context *context, const ir_kernel *of) {
    ir_kernel *kernel = PS_NEW(context->arena, ir_kernel);
    *kernel = (ir_kernel){.optimize = of->optimize,
                          .fast_math = of->fast_math,
                          .checked = of->checked,
                          .unit = of->unit,
                          .function = of->function,
                          .windows = of->windows,
                          .is_unrounded = of->is_unrounded};
    return kernel;
}

const ir_kernel *ir_with_windows(ps_context *context, const ir_kernel *kernel,
                                 const ir_windows *windows) {
    ir_kernel *variation = start_variation(context, kernel);
    variation->windows = windows;
    return lower(context, variation);
}

const ir_kernel *ir_unrounded(ps_context *context, const ir_kernel *kernel) {
    ir_kernel *variation = start_variation(context, kernel);
    variation->is_unrounded = true;
    return lower(context, variation);
}

const ir_kernel *ir_fitted(ps_context *context, const ir_kernel *kernel, const ir_fit *fit) {
    if (kernel->merges)
        return ir_merger_of(context, ir_fitted(context, kernel->merges, fit));
    ir_kernel *variation = start_variation(context, kernel);
    variation->fit = fit;
    return lower(context, variation);
}
