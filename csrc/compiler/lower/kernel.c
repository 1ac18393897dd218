// Lowers one entry point to the functions of an ir_kernel, and sends it through the passes.
#include "compiler/lower/lower.h"
#include "compiler/passes/adjoint/adjoint.h"
#include "compiler/passes/pipeline.h"

void ir_begin_function(ir_lowering *self) {
    self->builder = ir_start_function(self->arena, false);
    self->builder.where = self->entry->where;
    self->builder.marks_derivatives = self->kernel->source.derive != NULL;
    self->prologue = ir_open(&self->builder, IR_BLOCK, NULL);
    ir_close(&self->builder, self->prologue);
    self->global_pages = PS_NEW_ARRAY(self->arena, ir_place *,
                                      self->kernel->source.global_count / IR_GLOBALS_PER_PAGE + 1);
    self->shared.count = self->outputs.count = 0;
    self->private_bytes = 0;
    self->visits = 0;
}

const ir_function *ir_end_function(ir_lowering *self) {
    ir_check_size(self);
    ir_dissolve(self->prologue);
    if (self->private_bytes > self->kernel->private_bytes)
        self->kernel->private_bytes = self->private_bytes;
    return ir_resolve(&self->draft, self->builder.function);
}

bool ir_is_accumulator(const ir_lowering *self, int param) {
    return self->draft.params[param].role == PS_ROLE_ACCUMULATOR;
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
        const ps_param *param = &self->draft.params[i];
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

// Returns the unexpanded kernel. `like` gives only the options.
static const ir_kernel *lower(ps_context *context, const ir_kernel *like, ir_source source,
                              ir_dump *dump) {
    const int *group = source.function->group_size;
    ir_kernel model = {
        .signature = {.name = source.function->name, .group_size = group[0] * group[1] * group[2]},
        .optimize = like->optimize,
        .fast_math = like->fast_math,
        .checked = like->checked,
        .source = source};
    ir_lowering self = {.draft = ir_start_draft(context, &model),
                        .context = context,
                        .arena = context->arena,
                        .entry = source.function};
    self.kernel = self.draft.kernel;
    self.draft.dump = dump;
    ir_describe_parameters(&self);
    ir_accumulator *accumulators = ir_describe_accumulators(&self);
    self.kernel->element = ir_lower_entry(&self, -1);
    if (accumulators)
        ir_lower_reduction(&self, accumulators);
    const ir_kernel *kernel = ir_run_stage(&self.draft, IR_STAGE_OPTIMIZE);
    if (source.is_unfolded)
        kernel = ir_map_of_fold(context, kernel);
    return source.derive ? source.derive(context, kernel, source.recipe) : kernel;
}

static const ir_kernel *expand(ps_context *context, const ir_kernel *unexpanded,
                               const ir_windows *windows, const ir_fit *fit, ir_dump *dump) {
    ir_draft draft = ir_start_draft(context, unexpanded);
    draft.dump = dump;
    draft.kernel->unexpanded = unexpanded;
    draft.kernel->windows = windows;
    draft.kernel->fit = fit;
    ir_run_stage(&draft, IR_STAGE_EXPAND);
    return ir_run_stage(&draft, IR_STAGE_FINISH);
}

const ir_kernel *ir_lower_kernel(ps_context *context, const ps_unit *unit,
                                 const ps_function *function, ps_options options) {
    ir_kernel like = {
        .optimize = options.optimize, .fast_math = options.fast_math, .checked = options.checked};
    ir_source source = {.function = function, .global_count = unit->global_count};
    return expand(context, lower(context, &like, source, NULL), NULL, NULL, NULL);
}

void ir_dump_kernel(ps_context *context, const ir_kernel *kernel, ir_dump *dump) {
    expand(context, lower(context, kernel, kernel->source, dump), NULL, NULL, dump);
}

// The unexpanded form of `kernel`, with these choices of types.
static const ir_kernel *retyped(ps_context *context, const ir_kernel *kernel, bool is_unrounded,
                                bool lacks_double) {
    ir_source source = kernel->source;
    if (source.is_unrounded == is_unrounded && source.lacks_double == lacks_double)
        return kernel->unexpanded;
    source.is_unrounded = is_unrounded;
    source.lacks_double = lacks_double;
    return lower(context, kernel, source, NULL);
}

const ir_kernel *ir_with_windows(ps_context *context, const ir_kernel *kernel,
                                 const ir_windows *windows) {
    const ir_kernel *unexpanded = retyped(context, kernel, kernel->source.is_unrounded, false);
    return expand(context, unexpanded, windows, NULL, NULL);
}

const ir_kernel *ir_unrounded(ps_context *context, const ir_kernel *kernel) {
    return expand(context, retyped(context, kernel, true, false), kernel->windows, NULL, NULL);
}

const ir_kernel *ir_fitted(ps_context *context, const ir_kernel *kernel, const ir_fit *fit) {
    if (kernel->merges)
        return ir_merger_of(context, ir_fitted(context, kernel->merges, fit));
    const ir_kernel *unexpanded =
        retyped(context, kernel, kernel->source.is_unrounded, fit->lacks_double);
    return expand(context, unexpanded, kernel->windows, fit, NULL);
}

const ir_kernel *ir_unfolded(ps_context *context, const ir_kernel *kernel) {
    ir_source source = kernel->source;
    source.is_unfolded = true;
    return expand(context, lower(context, kernel, source, NULL), NULL, NULL, NULL);
}

static const ir_kernel *lower_marked(ps_context *context, const ir_kernel *kernel,
                                     ir_derivation *derive, const void *recipe) {
    ir_source source = kernel->source;
    if (source.derive)
        ps_fail(context, source.function->where,
                "cannot differentiate '%s': a gradient of a gradient has no rule",
                kernel->signature.name);
    source.derive = derive;
    source.recipe = recipe;
    return lower(context, kernel, source, NULL);
}

const ir_kernel *ir_derived(ps_context *context, const ir_kernel *kernel, ir_derivation *derive,
                            const void *recipe) {
    return expand(context, lower_marked(context, kernel, derive, recipe), NULL, NULL, NULL);
}

static const ir_kernel *as_lowered(ps_context *context, const ir_kernel *lowered,
                                   const void *recipe) {
    (void)context;
    (void)recipe;
    return lowered;
}

const bool *ir_dependents_in(ps_context *context, const ir_kernel *kernel, const bool *is_wanted) {
    const ir_kernel *marked = kernel->source.derive
                                  ? kernel->unexpanded
                                  : lower_marked(context, kernel, as_lowered, NULL);
    return ir_find_dependents(context, marked, is_wanted);
}
