// Brings the forward kernel to the one form that the rest of the pass knows.
#include "compiler/passes/adjoint/state.h"
#include "compiler/passes/loops/loops.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/pipeline.h"
#include "compiler/passes/reductions/merger.h"
#include "compiler/passes/subscripts/addresses.h"
#include "compiler/passes/subscripts/expand.h"
#include "compiler/passes/subscripts/updates.h"

void ir_refuse(ps_context *context, const ir_kernel *kernel, ps_location where, const char *cause) {
    ps_fail(context, where, "cannot differentiate '%s': %s", kernel->signature.name, cause);
}

bool ir_is_scatter(const ir_kernel *kernel, const ir_memory *memory) {
    return memory->space == IR_FIELD &&
           kernel->signature.params[memory->param].role == PS_ROLE_SCATTER;
}

bool ir_may_collide(const ps_param *scatter, int domain_rank) {
    for (int axis = 0; axis < domain_rank; axis++)
        if (!ps_has_axis(scatter->own_axes, axis, domain_rank))
            return true;
    return false;
}

static bool may_be_contended(const ir_kernel *kernel, const ir_inst *access, int domain_rank) {
    return ir_is_scatter(kernel, access->memory) &&
           ir_may_collide(&kernel->signature.params[access->memory->param], domain_rank);
}

static bool depends_on_order(const ir_inst *access) {
    if (access->op == IR_ATOMIC)
        return access->detail.kind == IR_ATOMIC_EXCHANGE || access->detail.kind == IR_ATOMIC_CAS;
    return access->op == IR_LOAD || access->op == IR_STORE;
}

bool ir_may_race(const ir_kernel *kernel, int domain_rank) {
    IR_FOR_EACH (inst, kernel->element) {
        if (depends_on_order(inst) && may_be_contended(kernel, inst, domain_rank))
            return true;
        for (int i = 0; i < inst->arg_count; i++)
            if (inst->args[i]->op == IR_ATOMIC &&
                may_be_contended(kernel, inst->args[i], domain_rank))
                return true;
    }
    return false;
}

typedef struct {
    ir_rewriter rewriter;
    const ir_draft *draft;
    // By accumulator scalar.
    int *fields;
    int64_t *parts;
} unfolder;

static ir_inst *store_result(ir_rewriter *rewriter, const ir_inst *old) {
    const unfolder *self = (unfolder *)rewriter;
    ir_builder *builder = &rewriter->builder;
    if (old->op != IR_RESULT)
        return ir_copy(rewriter, old);
    const ps_field *field = &self->draft->fields[self->fields[old->detail.index]];
    const ir_memory *memory = self->draft->memories[self->fields[old->detail.index]];
    ir_element element = ir_element_at(builder, memory, NULL, 0, self->parts[old->detail.index]);
    element.is_here = true;
    ir_inst *value = ir_encode(builder, field->scalar, ir_mapped(rewriter, old->args[0]));
    if (field->is_subscripted)
        ir_scatter(builder, &element, value);
    else
        ir_store(builder, memory, ir_offset(builder, &element), value);
    return NULL;
}

static void make_output(ir_draft *draft, ps_param *accumulator) {
    accumulator->role = PS_ROLE_OUTPUT;
    accumulator->type = ir_unrounded_type(draft->arena, accumulator->type);
    accumulator->declaration =
        ps_format(draft->arena, "out %s %s<>", ps_type_name(draft->arena, accumulator->type),
                  accumulator->name);
    for (int i = 0; i < accumulator->field_count; i++) {
        int field = accumulator->first_field + i;
        draft->fields[field].scalar = ps_arithmetic_scalar(draft->fields[field].scalar);
        ir_renew_memory(draft, field, draft->memories[field]->name);
    }
}

const ir_kernel *ir_map_of_fold(ps_context *context, const ir_kernel *reduction) {
    if (reduction->signature.form == PS_FORM_ORDERED_FOLD)
        ir_refuse(context, reduction, reduction->element->body->last->where,
                  "its body is a combining step, which has no rule; update each accumulator with "
                  "one of + * min max");
    ir_draft draft = ir_start_draft(context, reduction);
    ir_kernel *map = draft.kernel;
    unfolder self = {.draft = &draft,
                     .fields = PS_NEW_ARRAY(draft.arena, int, map->accumulator_count),
                     .parts = PS_NEW_ARRAY(draft.arena, int64_t, map->accumulator_count)};
    for (int field = 0, next = 0; field < map->signature.field_count; field++) {
        if (draft.params[draft.fields[field].param].role != PS_ROLE_ACCUMULATOR)
            continue;
        for (int64_t part = 0; part < ir_memory_span(draft.memories[field], 0); part++, next++) {
            self.fields[next] = field;
            self.parts[next] = part;
        }
    }
    for (int i = 0; i < map->signature.param_count; i++)
        if (draft.params[i].role == PS_ROLE_ACCUMULATOR)
            make_output(&draft, &draft.params[i]);
    map->element = ir_rewrite(&self.rewriter, draft.arena, map->element, false, store_result);
    map->combine = map->seed = map->finish = map->compare = NULL;
    map->accumulators = NULL;
    map->accumulator_count = 0;
    map->signature.form = PS_FORM_MAP;
    map->signature.folds_nothing = false;
    return map;
}

static const ir_function *with_atomic_updates(ir_draft *draft, const ir_function *function) {
    return ir_make_updates_atomic(draft, ir_optimized(draft, ir_fit_accesses(draft, function)));
}

// An update that cannot collide stays a load and a store, which have rules whatever lies between.
static const ir_function *with_updates_fitted(ir_draft *draft, int domain_rank) {
    ir_kernel *kernel = draft->kernel;
    ir_describe_scatters(draft, with_atomic_updates(draft, kernel->element));
    uint8_t *flags = PS_NEW_ARRAY(draft->arena, uint8_t, kernel->signature.param_count);
    for (int i = 0; i < kernel->signature.param_count; i++)
        if (draft->params[i].role == PS_ROLE_SCATTER &&
            !ir_may_collide(&draft->params[i], domain_rank))
            flags[i] = IR_FIT_UNCONTENDED;
    ir_fit *fit = PS_NEW(draft->arena, ir_fit);
    fit->params = flags;
    kernel->fit = fit;
    return with_atomic_updates(draft, kernel->element);
}

// ties.c can tell a decomposition's vectors apart only by constant subscripts.
static const ir_function *with_short_loops_unrolled(ir_draft *draft, const ir_function *function) {
    enum { BUDGET = 4096 };
    function = ir_unroll_fully(draft->arena, function, BUDGET);
    return ir_optimized(draft, ir_split_arrays(draft->arena, function));
}

const ir_kernel *ir_normal_form(ps_context *context, const ir_kernel *kernel, int domain_rank) {
    if (kernel->signature.form != PS_FORM_MAP)
        kernel = ir_map_of_fold(context, kernel);
    ir_draft draft = ir_start_draft(context, kernel);
    draft.kernel->element = ir_has_common_memory(kernel) ? with_updates_fitted(&draft, domain_rank)
                                                         : ir_optimized(&draft, kernel->element);
    if (ir_contains(draft.kernel->element, IR_WITH_TIES))
        draft.kernel->element = with_short_loops_unrolled(&draft, draft.kernel->element);
    return draft.kernel;
}
