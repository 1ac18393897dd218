// Spells out each subscripted access as clamps, checks and an offset.
//
// Until then no pass moves a check to where the source would not run it, so a load that later
// passes run needlessly is never reported, even under a window or on an empty array.
#include "compiler/passes/subscripts/expand.h"

#include "compiler/passes/passes.h"

typedef struct {
    ir_rewriter rewriter;
    ir_draft *draft;
} expander;

static bool is_empty(const ir_kernel *kernel, const ir_memory *memory) {
    return ir_fit_of(kernel, memory) & IR_FIT_EMPTY;
}

ir_inst *ir_copy_unchecked(ir_rewriter *rewriter, const ir_inst *check) {
    ir_inst model = *check;
    model.detail.index = IR_NO_SITE;
    return ir_copy(rewriter, &model);
}

static bool may_fault(const ir_kernel *kernel, const ir_inst *clamp) {
    ir_window_axis window;
    return !ir_equals(clamp->args[2], 0) || is_empty(kernel, clamp->memory) ||
           (ir_find_window(kernel, clamp->memory, clamp->detail.axis, &window) && !window.is_safe);
}

static ir_inst *fit(ir_rewriter *rewriter, const ir_inst *old) {
    const ir_kernel *kernel = ((expander *)rewriter)->draft->kernel;
    if (old->op == IR_CLAMP && !may_fault(kernel, old))
        return ir_copy_unchecked(rewriter, old);
    if (old->op == IR_IF && old->args[0]->op == IR_IS_CONTENDED) {
        bool is_uncontended = ir_fit_of(kernel, old->args[0]->memory) & IR_FIT_UNCONTENDED;
        ir_rewrite_block(rewriter, is_uncontended ? old->otherwise : old->body);
        return NULL;
    }
    return old->op == IR_IS_CONTENDED ? NULL : ir_copy(rewriter, old);
}

const ir_function *ir_fit_accesses(ir_draft *draft, const ir_function *function) {
    expander self = {.draft = draft};
    if (!ir_has_common_memory(draft->kernel))
        return function;
    IR_FOR_EACH (inst, function)
        if (inst->op == IR_IS_CONTENDED ||
            (inst->op == IR_CLAMP && !may_fault(draft->kernel, inst)))
            return ir_rewrite(&self.rewriter, draft->arena, function, false, fit);
    return function;
}

// Reports at the place of `check`, unless that has no site.
static void report(expander *self, const ir_inst *check, ir_site_kind kind, ir_inst *condition,
                   ir_inst *index) {
    int site = check->detail.index;
    if (site == IR_NO_SITE)
        return;
    ir_site place = self->draft->sites[site];
    if (place.kind != kind) {
        place.kind = kind;
        site = ir_add_site(self->draft, place);
    }
    ir_fault(&self->rewriter.builder, condition, site, index,
             ir_mapped(&self->rewriter, check->args[1]));
}

// As a test of whether the clamp bit, it costs one comparison, and goes wherever the clamp does.
static void check_read(expander *self, const ir_inst *clamp, ir_inst *clamped) {
    ir_rewriter *rewriter = &self->rewriter;
    ir_builder *builder = &rewriter->builder;
    ir_inst *index = ir_mapped(rewriter, clamp->args[0]);
    ir_inst *extent = ir_mapped(rewriter, clamp->args[1]);
    ir_inst *is_index = ir_mapped(rewriter, clamp->args[2]);
    if (is_empty(self->draft->kernel, clamp->memory))
        report(self, clamp, IR_SITE_EMPTY, ir_with_integer(builder, IR_EQ, extent, 0), index);
    else if (!ir_equals(is_index, 0))
        report(self, clamp, IR_SITE_READ,
               ir_both(builder, ir_is_constant(is_index) ? NULL : is_index,
                       ir_binary(builder, IR_NE, clamped, index)),
               index);
}

// Only GATHERs use the result, so under a window it is an index of that.
static ir_inst *expand_clamp(expander *self, const ir_inst *clamp) {
    ir_rewriter *rewriter = &self->rewriter;
    ir_builder *builder = &rewriter->builder;
    ir_inst *index = ir_mapped(rewriter, clamp->args[0]);
    ir_inst *last = ir_with_integer(builder, IR_SUB, ir_mapped(rewriter, clamp->args[1]), 1);
    ir_inst *clamped = ir_binary(builder, IR_MIN, ir_with_integer(builder, IR_MAX, index, 0), last);
    check_read(self, clamp, clamped);
    ir_window_axis window;
    if (!ir_find_window(self->draft->kernel, clamp->memory, clamp->detail.axis, &window))
        return clamped;
    if (!window.is_safe)
        report(self, clamp, IR_SITE_HALO, ir_misses_window(builder, &window, clamped), clamped);
    return ir_enter_window(builder, &window, index);
}

static ir_inst *expand_range_test(expander *self, const ir_inst *test) {
    ir_rewriter *rewriter = &self->rewriter;
    ir_builder *builder = &rewriter->builder;
    ir_inst *index = ir_mapped(rewriter, test->args[0]),
            *extent = ir_mapped(rewriter, test->args[1]);
    ir_inst *is_inside = ir_binary(builder, IR_LE, ir_integer(builder, PS_I64, 0), index);
    is_inside = ir_both(builder, is_inside, ir_binary(builder, IR_LT, index, extent));
    report(self, test, IR_SITE_WRITE, ir_unary(builder, IR_NOT, is_inside), index);
    ir_window_axis window;
    if (!ir_find_window(self->draft->kernel, test->memory, test->detail.axis, &window) ||
        window.is_safe)
        return is_inside;
    ir_inst *misses = ir_misses_window(builder, &window, index);
    report(self, test, IR_SITE_HALO, ir_both(builder, is_inside, misses), index);
    return ir_both(builder, is_inside, ir_unary(builder, IR_NOT, misses));
}

static ir_inst *expand_gather(expander *self, const ir_inst *gather) {
    ir_builder *builder = &self->rewriter.builder;
    if (is_empty(self->draft->kernel, gather->memory))
        return ir_integer(builder, gather->type, 0);
    ir_element element = ir_mapped_element(&self->rewriter, gather);
    return ir_load(builder, gather->memory, ir_offset(builder, &element));
}

static ir_inst *expand_scatter(expander *self, const ir_inst *scatter) {
    ir_rewriter *rewriter = &self->rewriter;
    ir_builder *builder = &rewriter->builder;
    const ir_memory *memory = scatter->memory;
    if (is_empty(self->draft->kernel, memory)) // An adjoint writes at a read's clamped subscripts.
        return scatter->op == IR_SCATTER ? NULL : ir_integer(builder, scatter->type, 0);
    ir_element element = ir_mapped_element(rewriter, scatter);
    ir_window_axis window;
    for (int axis = 0; axis < memory->rank; axis++)
        if (ir_find_window(self->draft->kernel, memory, axis, &window))
            element.subscripts[axis] = ir_enter_window(builder, &window, element.subscripts[axis]);
    ir_inst *offset = ir_offset(builder, &element);
    ir_inst *value = ir_mapped(rewriter, ir_scattered_value(scatter));
    if (scatter->op == IR_SCATTER) {
        ir_store(builder, memory, offset, value);
        return NULL;
    }
    if (memory->space == IR_FIELD && ps_scalar_bytes(memory->type) < 4)
        self->draft->params[memory->param].updates_words = true;
    return ir_atomically(builder, (ir_atomic)scatter->detail.kind, memory, offset, value,
                         ir_mapped(rewriter, scatter->args[scatter->arg_count - 1]));
}

static ir_inst *expand(ir_rewriter *rewriter, const ir_inst *old) {
    expander *self = (expander *)rewriter;
    ir_window_axis window;
    switch (old->op) {
    case IR_EXTENT:
        return ir_find_window(self->draft->kernel, old->memory, old->detail.axis, &window)
                   ? ir_whole_extent(&rewriter->builder, &window)
                   : ir_copy(rewriter, old);
    case IR_CLAMP:
        return expand_clamp(self, old);
    case IR_IN_RANGE:
        return expand_range_test(self, old);
    case IR_GATHER:
        return expand_gather(self, old);
    case IR_SCATTER:
    case IR_ATOMIC_SCATTER:
        return expand_scatter(self, old);
    default:
        return ir_copy(rewriter, old);
    }
}

const ir_function *ir_expand_accesses(ir_draft *draft, const ir_function *function) {
    expander self = {.draft = draft};
    IR_FOR_EACH (inst, function)
        if (ir_is_subscripted(inst) || ir_is_subscript_check(inst) || inst->op == IR_EXTENT)
            return draft->kernel->optimize
                       ? ir_rewrite_and_simplify(&self.rewriter, draft->arena, function, expand)
                       : ir_rewrite(&self.rewriter, draft->arena, function, false, expand);
    return function;
}
