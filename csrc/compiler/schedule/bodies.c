// Takes each of a kernel's functions through its last passes, in the form that a template needs.
#include "compiler/passes/loops/loops.h"
#include "compiler/schedule/scheduler.h"

static ir_inst *assume_active(ir_rewriter *rewriter, const ir_inst *old) {
    return old->op == IR_IS_ACTIVE || old->op == IR_ALL_ACTIVE
               ? ir_integer(&rewriter->builder, PS_BOOL, 1)
               : ir_copy(rewriter, old);
}

const ir_function *ps_assume_all_active(const ps_scheduler *self, const ir_function *function) {
    ir_rewriter rewriter;
    return ir_rewrite_and_simplify(&rewriter, self->arena, function, assume_active);
}

// Leaves only the counted loops that C's `for` can spell.
static const ir_function *expand_awkward_loops(const ps_scheduler *self,
                                               const ir_function *function, bool is_simd) {
    if (!ir_contains(function, IR_FOR))
        return function;
    ir_divergence lanes = {0};
    if (is_simd)
        lanes = ir_find_divergence(self->arena, function, 1U << ps_inner_axis(self->key));
    bool *is_awkward = PS_NEW_ARRAY(self->arena, bool, function->id_count), has_any = false;
    IR_FOR_EACH (inst, function)
        if (inst->op == IR_FOR)
            has_any |= is_awkward[inst->id] =
                ir_counter_may_wrap(inst) || (is_simd && ir_is_divergent_loop(&lanes, inst));
    return has_any ? ir_expand_counted_loops(self->arena, function, is_awkward) : function;
}

const ps_body *ps_finish_body(const ps_scheduler *self, const ir_function *function,
                              ps_body_form form) {
    const ps_strategy *strategy = &self->strategy;
    bool is_simd = form == PS_AS_SIMD;
    int axis = ps_inner_axis(self->key);
    // Beside a tile, single positions are too rare to be worth the driver's time. But a GPU's whole
    // launch waits for its slowest.
    if (form != PS_AS_SINGLE || strategy->width * strategy->height == 1 ||
        strategy->kind == PS_TEMPLATE_MAP_GPU)
        function = ps_tune_loops(self, function, is_simd);
    function = expand_awkward_loops(self, function, is_simd);
    if (is_simd)
        function = ir_halve_lanes(self->arena, function, axis);
    else if (strategy->kind == PS_TEMPLATE_MAP_CPU)
        function = ir_shorten_range_tests(self->arena, function);
    ps_body *body = PS_NEW(self->arena, ps_body);
    *body = (ps_body){
        .function = function,
        .lanes = is_simd ? strategy->width : 0,
        .is_tile = form == PS_AS_TILE,
        .is_varying =
            ir_find_divergence(self->arena, function, is_simd ? 1U << axis : ~0U).is_varying};
    return body;
}

static const ir_function *with_runs(const ps_scheduler *self, const ir_function *function) {
    return ir_find_runs(self->arena, function, ps_inner_axis(self->key), self->strategy.width);
}

static const ps_body *make_step(ps_scheduler *self, bool is_whole) {
    const ps_strategy *strategy = &self->strategy;
    const ir_function *element = self->element;
    int axis = ps_inner_axis(self->key);
    if (strategy->width == 1)
        return ps_body_of(self, PS_BODY_ELEMENT);
    if (!strategy->is_simd)
        return ps_finish_body(self,
                              ir_tile(self->arena, element, (ir_tile_side){axis - 1, 1, NULL},
                                      (ir_tile_side){axis, strategy->width, NULL}),
                              PS_AS_TILE);
    if (is_whole)
        return ps_finish_body(self, ps_assume_all_active(self, with_runs(self, element)),
                              PS_AS_SIMD);
    bool folds_lanes =
        strategy->kind == PS_TEMPLATE_FOLD_SERIAL || strategy->kind == PS_TEMPLATE_FOLD_NARROW;
    if (folds_lanes && self->kernel->signature.form == PS_FORM_MAPPED_FOLD)
        element = ps_specialize(self, self->kernel->element, PS_RESULTS_OF_ACTIVE_LANES);
    return ps_finish_body(self, with_runs(self, element), PS_AS_SIMD);
}

static const ir_function *specialized(const ps_scheduler *self, const ir_function *function) {
    return ps_specialize(self, function, PS_RESULTS_AS_THEY_ARE);
}

static const ps_body *make_body(ps_scheduler *self, ps_body_kind kind) {
    const ir_kernel *kernel = self->kernel;
    switch (kind) {
    case PS_BODY_ELEMENT:
        return ps_finish_body(self, self->element, PS_AS_SINGLE);
    case PS_BODY_STEP:
    case PS_BODY_WHOLE_STEP:
        return make_step(self, kind == PS_BODY_WHOLE_STEP);
    case PS_BODY_COMBINE:
        return ps_finish_body(self, specialized(self, kernel->combine), PS_AS_SINGLE);
    case PS_BODY_COMBINE_LANES:
        return ps_finish_body(self, specialized(self, kernel->combine), PS_AS_SIMD);
    case PS_BODY_SEED:
        return ps_finish_body(self, ps_specialize(self, kernel->seed, PS_RESULTS_IF_INITIAL),
                              PS_AS_SINGLE);
    case PS_BODY_FINISH:
        return ps_finish_body(self, specialized(self, kernel->finish), PS_AS_SINGLE);
    case PS_BODY_FINISH_LANES:
        return ps_finish_body(self, with_runs(self, specialized(self, kernel->finish)), PS_AS_SIMD);
    default:
        return ps_finish_body(self, specialized(self, kernel->compare), PS_AS_SINGLE);
    }
}

const ps_body *ps_body_of(ps_scheduler *self, ps_body_kind kind) {
    if (!self->bodies[kind])
        self->bodies[kind] = make_body(self, kind);
    return self->bodies[kind];
}
