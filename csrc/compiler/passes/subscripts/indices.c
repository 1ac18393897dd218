// Tells indices from coordinates. Nearly always the source decides. Where paths with one of each
// meet, as in `j = parent[j]` from a position, a bool beside the value says which it is.
#include "compiler/passes/subscripts/indices.h"

#include "compiler/ir/worklist.h"
#include "compiler/passes/passes.h"

typedef struct {
    ir_builder builder;
    // All by id.
    const unsigned *may_be_coordinate, *may_be_index;
    ir_inst **is_index; // Of a value that may be either.
} index_checker;

static bool is_merge(const ir_inst *inst) {
    return inst->op == IR_SELECT || inst->op == IR_GET || inst->op == IR_SET;
}

static bool is_integer(const ir_inst *inst) {
    return ps_is_integer((inst->op == IR_SET ? inst->link : inst)->type);
}

static unsigned mark_coordinates(const void *state, const unsigned *marks, const ir_inst *inst) {
    (void)state;
    if (!is_integer(inst) || !(ir_op_has(inst->op, IR_PURE) || is_merge(inst)))
        return false;
    if (inst->op == IR_POSITION || inst->op == IR_FLAT_POSITION || inst->op == IR_INPUT_POSITION ||
        inst->op == IR_GROUP_MEMBER)
        return true;
    return (inst->arg_count && ps_is_float(inst->args[0]->type)) || ir_source_marks(marks, inst);
}

// A coordinate that gives way to zero, as a quotient does when its divisor is zero, stays one.
static bool is_zero_choice(const ir_inst *inst, const ir_inst *operand) {
    return inst->op == IR_SELECT && ir_equals(operand, 0);
}

// This marks only what may also be a coordinate. All else is an index for certain.
static unsigned mark_indices(const void *state, const unsigned *marks, const ir_inst *inst) {
    const unsigned *may_be_coordinate = state;
    if (!may_be_coordinate[(inst->op == IR_SET ? inst->link : inst)->id])
        return false;
    if (inst->op == IR_GET)
        return marks[inst->link->id];
    int count = 0;
    for (int i = inst->op == IR_SELECT; i < inst->arg_count; i++) {
        const ir_inst *operand = inst->args[i];
        count += !ps_is_float(operand->type) && !is_zero_choice(inst, operand) &&
                 (!may_be_coordinate[operand->id] || marks[operand->id]);
    }
    return count && (is_merge(inst) || count == inst->arg_count);
}

static ir_inst *is_index(index_checker *self, const ir_inst *value) {
    if (self->may_be_index[value->id])
        return self->is_index[value->id];
    return ir_integer(&self->builder, PS_BOOL, !self->may_be_coordinate[value->id]);
}

// Arithmetic gives an index only if all of its operands are indices.
static ir_inst *emit_is_index(index_checker *self, const ir_inst *inst) {
    ir_builder *builder = &self->builder;
    if (inst->op == IR_VAR)
        return ir_variable(builder, PS_BOOL, NULL);
    if (inst->op == IR_GET)
        return ir_get(builder, self->is_index[inst->link->id]);
    if (inst->op == IR_SELECT)
        return ir_select(builder, inst->args[0], is_index(self, inst->args[1]),
                         is_index(self, inst->args[2]));
    ir_inst *all = NULL;
    for (int i = 0; i < inst->arg_count; i++)
        if (self->may_be_index[inst->args[i]->id])
            all = ir_both(builder, all, is_index(self, inst->args[i]));
    return all;
}

static void visit(index_checker *self, ir_inst *inst) {
    ir_move_before(&self->builder, inst);
    if (inst->op == IR_CLAMP)
        inst->args[2] = is_index(self, inst->args[0]);
    else if (inst->op == IR_SET && self->may_be_index[inst->link->id])
        ir_set(&self->builder, self->is_index[inst->link->id], is_index(self, inst->args[0]));
    else if (self->may_be_index[inst->id])
        self->is_index[inst->id] = emit_is_index(self, inst);
}

const ir_function *ir_mark_indices(ir_draft *draft, const ir_function *function) {
    if (draft->kernel->checked || !ir_contains(function, IR_CLAMP))
        return function;
    ps_arena *arena = draft->arena;
    index_checker self = {.builder = ir_start_editing(arena, function),
                          .may_be_coordinate =
                              ir_spread_marks(arena, function, mark_coordinates, NULL),
                          .is_index = PS_NEW_ARRAY(arena, ir_inst *, function->id_count)};
    self.may_be_index = ir_spread_marks(arena, function, mark_indices, self.may_be_coordinate);
    IR_FOR_EACH (inst, function)
        visit(&self, inst);
    return self.builder.function;
}

static bool checks_fixed_length(const ir_inst *inst) {
    return inst->op == IR_CLAMP && ir_is_check(inst) && ir_is_constant(inst->args[1]);
}

// Simplifying has removed the clamp of any constant that is in range.
static void refuse_constants(const ir_draft *draft, const ir_function *function) {
    for (const ir_inst *inst = function->body->first; inst; inst = inst->next) {
        if (!checks_fixed_length(inst) || !ir_is_constant(inst->args[0]) ||
            !ir_equals(inst->args[2], 1))
            continue;
        const ir_site *site = &draft->sites[inst->detail.index];
        ps_fail(draft->context, site->where, "index %lld is out of range for '%s', of length %lld",
                (long long)inst->args[0]->low, site->name, (long long)inst->args[1]->low);
    }
}

const ir_function *ir_check_constant_indices(ir_draft *draft, const ir_function *function) {
    IR_FOR_EACH (inst, function)
        if (checks_fixed_length(inst)) {
            refuse_constants(draft, ir_simplified(draft->arena, function));
            break;
        }
    return function;
}

typedef struct {
    ir_rewriter rewriter;
    const ir_kernel *kernel;
} check_remover;

static ir_inst *remove_check(ir_rewriter *rewriter, const ir_inst *old) {
    const ir_site *sites = ((check_remover *)rewriter)->kernel->sites;
    bool checks_read = old->op == IR_FAULT && sites[old->detail.index].kind == IR_SITE_READ;
    return checks_read ? NULL : ir_copy(rewriter, old);
}

const ir_function *ir_without_read_checks(ps_arena *arena, const ir_kernel *kernel,
                                          const ir_function *function) {
    if (!ir_contains(function, IR_FAULT))
        return function;
    check_remover self = {.kernel = kernel};
    function = ir_rewrite(&self.rewriter, arena, function, false, remove_check);
    ir_remove_dead_code(arena, function);
    return function;
}
