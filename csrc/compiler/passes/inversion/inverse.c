// Writes the inverse. For each shift that some update has, an element evaluates the slice at the
// position that far before its own, and adds up the updates that land on it.
//
// That position is clamped into the domain, so only what a real instance did is ever run. Shifts
// that occur only at the borders are under one branch.
#include "base/integers.h"
#include "compiler/passes/inversion/state.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/traits.h"

enum { MOST_COPIED = 1 << 17, MOST_INSTRUCTIONS = 6000 };

// The subscripts' `shift`s say where it is.
typedef struct {
    ir_subscript on[PS_MAX_RANK];
    bool is_for_borders;
} evaluation;

typedef struct {
    ir_call_maker call;
    const ir_inverter *inverter;
    const bool *is_carried;
    PS_LIST(evaluation) evaluations;
    ir_inst *own[PS_MAX_RANK];             // The element's coordinates,
    ir_inst *shares[PS_MAX_RANK];          // and its share of each of the domain's axes, or NULL.
    ir_inst *(*totals)[PS_MAX_COMPONENTS]; // Variables, for each of the target's fields.

    // Of the evaluation that is being written.
    const evaluation *current;
    ir_inst *at[IR_MAX_SOURCE_AXES]; // NULL for a loop that runs in full.
    ir_inst *counts;                 // Whether its updates do, or NULL for true.
    bool picks_rounds;
} inverse_maker;

static ir_builder *builder_of(inverse_maker *self) {
    return &self->call.rewriter.builder;
}

static ir_inst *number(inverse_maker *self, int64_t value) {
    return ir_take_number(&self->call, value);
}

static bool follow_alike(const ir_subscript *a, const ir_subscript *b) {
    return a->axis == b->axis && a->wraps == b->wraps &&
           (a->axis != IR_NO_AXIS || a->value == b->value);
}

static bool takes_update(const evaluation *self, const ir_update *update, int rank) {
    bool is_at_border = false;
    for (int axis = 0; axis < rank; axis++) {
        const ir_subscript *ours = &self->on[axis], *theirs = &update->on[axis];
        if (!follow_alike(ours, theirs) || ours->shift < theirs->lowest ||
            ours->shift > theirs->highest)
            return false;
        is_at_border |= ours->shift != theirs->shift;
    }
    return is_at_border == self->is_for_borders;
}

static bool is_listed(const inverse_maker *self, const evaluation *new) {
    for (int i = 0; i < self->evaluations.count; i++) {
        const evaluation *known = &self->evaluations.items[i];
        bool is_same = known->is_for_borders == new->is_for_borders;
        for (int axis = 0; is_same && axis < self->inverter->rank; axis++)
            is_same = follow_alike(&known->on[axis], &new->on[axis]) &&
                      known->on[axis].shift == new->on[axis].shift;
        if (is_same)
            return true;
    }
    return false;
}

// For every choice of shifts from `axis` on. False if there are too many.
static bool list_evaluations(inverse_maker *self, const ir_update *update, evaluation new,
                             int axis) {
    if (axis == self->inverter->rank) {
        if (!is_listed(self, &new))
            PS_APPEND(self->inverter->arena, self->evaluations, new);
        return self->evaluations.count * self->inverter->slice->id_count <= MOST_COPIED;
    }
    const ir_subscript *subscript = &update->on[axis];
    for (int64_t shift = subscript->lowest; shift <= subscript->highest; shift++) {
        evaluation shifted = new;
        shifted.on[axis] = *subscript;
        shifted.on[axis].shift = shift;
        shifted.is_for_borders |= shift != subscript->shift;
        if (!list_evaluations(self, update, shifted, axis + 1))
            return false;
    }
    return true;
}

// As a test of the difference, it is the same for neighbours, which SIMD lanes can use.
static ir_inst *is_own(inverse_maker *self, int axis, ir_inst *subscript) {
    ir_builder *builder = builder_of(self);
    ir_inst *gap =
        ir_binary(builder, IR_SUB, ir_convert(builder, PS_I32, subscript), self->own[axis]);
    return ir_with_integer(builder, IR_EQ, gap, 0);
}

static void add_update(inverse_maker *self, const ir_update *update) {
    ir_rewriter *rewriter = &self->call.rewriter;
    ir_builder *builder = &rewriter->builder;
    ir_inst *counts = self->counts;
    for (int axis = 0; axis < self->inverter->rank; axis++) {
        const ir_subscript *subscript = &update->on[axis];
        if (subscript->has_gaps || self->current->on[axis].shift != subscript->shift)
            counts =
                ir_both(builder, counts, is_own(self, axis, ir_mapped(rewriter, subscript->value)));
    }
    int field = self->call.memories[update->atomic->memory->id]->field;
    ir_inst *total = self->totals[field][update->component], *before = ir_get(builder, total);
    ir_inst *term = ir_mapped(rewriter, update->atomic->args[1]);
    if (counts)
        term = ir_select(builder, counts, term, ir_integer(builder, term->type, 0));
    ir_set(builder, total,
           term->op == IR_MUL && ps_is_float(term->type)
               ? ir_fma(builder, term->args[0], term->args[1], before)
               : ir_binary(builder, IR_ADD, before, term));
}

static void visit_atomic(inverse_maker *self, const ir_inst *atomic) {
    const ir_update *update = self->inverter->updates.items;
    while (update->atomic != atomic)
        update++;
    if (takes_update(self->current, update, self->inverter->rank))
        add_update(self, update);
}

static void pick_round(inverse_maker *self, const ir_inst *loop, int axis) {
    ir_rewriter *rewriter = &self->call.rewriter;
    ir_builder *builder = &rewriter->builder;
    const ir_source_axis *range = &self->inverter->axes[axis];
    ir_inst *counter = ir_convert(builder, ir_counter(loop)->type, self->at[axis]);
    ir_inst *runs = ir_integer(builder, PS_BOOL, 1);
    if (!range->is_even || range->most_rounds != ir_length_of(range)) {
        ir_inst *start = ir_mapped(rewriter, loop->args[0]);
        runs = ir_both(builder,
                       loop->detail.kind & IR_FOR_FALLS ? ir_binary(builder, IR_LE, counter, start)
                                                        : ir_binary(builder, IR_LE, start, counter),
                       ir_for_test(builder, loop, counter, ir_mapped(rewriter, loop->args[1])));
    }
    ir_inst *branch = ir_open(builder, IR_IF, runs);
    ir_rewrite_round(rewriter, loop, counter);
    ir_close(builder, branch);
}

static int leading_rank(const ir_inverter *inverter, int param) {
    const ir_scatter_launch *launch = inverter->launch;
    return param < launch->kernel->signature.param_count ? launch->leading_ranks[param]
                                                         : launch->rank;
}

// An input has become a gather, unless it has only one element.
static ir_inst *offset_in_input(inverse_maker *self, const ir_inst *old) {
    ir_builder *builder = builder_of(self);
    const ir_inverter *inverter = self->inverter;
    int rank = leading_rank(inverter, old->memory->param);
    ir_element element = {.memory = self->call.memories[old->memory->id], .is_here = !rank};
    for (int axis = -rank; axis < 0; axis++)
        element.subscripts[rank + axis] =
            ir_is_broadcast(inverter, old->memory, axis)
                ? ir_integer(builder, PS_I64, 0)
                : ir_convert(builder, PS_I64, self->at[inverter->launch->rank + axis]);
    for (int axis = 0; axis < old->arg_count; axis++)
        element.subscripts[rank + axis] = ir_mapped(&self->call.rewriter, old->args[axis]);
    return ir_offset(builder, &element);
}

static ir_inst *flat_position(inverse_maker *self) {
    ir_builder *builder = builder_of(self);
    const ir_scatter_launch *launch = self->inverter->launch;
    ir_inst *flat = ir_integer(builder, PS_I64, 0);
    for (int axis = 0; axis < launch->rank; axis++) {
        ir_inst *extent = ir_convert(builder, PS_I64, number(self, launch->shape[axis]));
        flat = ir_binary(builder, IR_ADD, ir_binary(builder, IR_MUL, flat, extent),
                         ir_convert(builder, PS_I64, self->at[axis]));
    }
    return flat;
}

// A round by itself lacks what its loop carries. That becomes an OPERAND, which must prove unused.
static ir_inst *rewrite(ir_rewriter *rewriter, const ir_inst *old) {
    inverse_maker *self = (inverse_maker *)rewriter;
    const ps_param *params = self->inverter->draft.params;
    int axis = old->op == IR_FOR ? ir_sole_axis(self->inverter, ir_counter(old)) : IR_NO_AXIS;
    if (axis != IR_NO_AXIS && self->at[axis])
        pick_round(self, old, axis);
    else if (old->op == IR_ATOMIC)
        visit_atomic(self, old);
    else if (old->op == IR_POSITION)
        return ir_convert(&rewriter->builder, PS_I64, self->at[old->detail.axis]);
    else if (old->op == IR_FLAT_POSITION)
        return flat_position(self);
    else if (old->op == IR_GET && self->picks_rounds && self->is_carried[old->link->id])
        return ir_operand(&rewriter->builder, old->type, 0, 0);
    else if (old->op == IR_EXTENT && params[old->memory->param].role != PS_ROLE_GATHER)
        return ir_take_extent(&self->call, old);
    else if (ir_is_here(old))
        return offset_in_input(self, old);
    else if (old->op != IR_OFFSET || !ir_is_target(self->inverter, old->memory))
        return ir_copy_to_call(&self->call, old);
    return NULL;
}

// Of a value that is the same for all instances.
static ir_inst *work_out(inverse_maker *self, const ir_inst *value) {
    ir_rewriter *rewriter = &self->call.rewriter;
    if (!ir_is_constant(value) && !rewriter->values[value->id]) {
        for (int i = 0; i < value->arg_count; i++)
            work_out(self, value->args[i]);
        rewriter->values[value->id] = rewrite(rewriter, value);
    }
    return ir_mapped(rewriter, value);
}

static void require(inverse_maker *self, ir_op op, ir_inst *a, ir_inst *b) {
    self->counts = ir_both(builder_of(self), self->counts, ir_binary(builder_of(self), op, a, b));
}

// Finds the coordinate from which the subscript reaches this element. Tests that no element of
// the launch could fail are left out.
static ir_inst *go_back(inverse_maker *self, const ir_subscript *subscript, int own_axis) {
    ir_builder *builder = builder_of(self);
    const ir_source_axis *axis = &self->inverter->axes[subscript->axis];
    int64_t extent = self->inverter->extents[own_axis], first = -subscript->shift;
    ir_inst *at = ir_with_integer(builder, IR_ADD, self->own[own_axis], first);
    if (subscript->wraps) {
        ir_inst *period = number(self, extent), *zero = number(self, 0);
        at = first < 0 ? ir_select(builder, ir_binary(builder, IR_LT, at, zero),
                                   ir_binary(builder, IR_ADD, at, period), at)
                       : ir_select(builder, ir_binary(builder, IR_LT, at, period), at,
                                   ir_binary(builder, IR_SUB, at, period));
        first = 0;
    }
    ir_inst *clamped = at;
    if (first < axis->begin) {
        require(self, IR_LE, number(self, axis->begin), at);
        clamped = ir_binary(builder, IR_MAX, clamped, number(self, axis->begin));
    }
    if (first + extent > axis->end) {
        require(self, IR_LE, at, number(self, axis->end - 1));
        clamped = ir_binary(builder, IR_MIN, clamped, number(self, axis->end - 1));
    }
    return clamped;
}

static void follow_subscripts(inverse_maker *self) {
    ir_builder *builder = builder_of(self);
    const ir_inverter *inverter = self->inverter;
    self->call.rewriter.values =
        PS_NEW_ARRAY(inverter->arena, ir_inst *, inverter->slice->id_count);
    for (int own_axis = 0; own_axis < inverter->rank; own_axis++) {
        const ir_subscript *subscript = &self->current->on[own_axis];
        int axis = subscript->axis;
        if (axis == IR_NO_AXIS) {
            require(self, IR_EQ, ir_convert(builder, PS_I64, self->own[own_axis]),
                    ir_convert(builder, PS_I64, work_out(self, subscript->value)));
            continue;
        }
        self->at[axis] = go_back(self, subscript, own_axis);
        self->picks_rounds |= axis >= inverter->launch->rank;
        if (axis < inverter->launch->rank && self->shares[axis])
            require(self, IR_EQ, self->shares[axis], number(self, 0));
    }
}

// Returns the loop over the element's share of an axis, or NULL if that is one position.
static ir_inst *sum_over(inverse_maker *self, int axis) {
    ir_builder *builder = builder_of(self);
    const ir_source_axis *range = &self->inverter->axes[axis];
    int64_t shares = self->shares[axis] ? self->inverter->shares[axis] : 1;
    int64_t rounds = (ir_length_of(range) + shares - 1) / shares;
    ir_inst *zero = number(self, 0), *loop = NULL, *at = zero;
    if (rounds > 1) {
        loop = ir_open_for(builder, zero, number(self, rounds), number(self, 1), (ir_detail){0});
        at = ir_counter(loop);
    }
    if (axis == self->inverter->lane_axis)
        at = ir_binary(builder, IR_ADD, ir_binary(builder, IR_MUL, at, number(self, shares)),
                       self->shares[axis]);
    else if (self->shares[axis])
        at = ir_binary(builder, IR_ADD, at,
                       ir_binary(builder, IR_MUL, self->shares[axis], number(self, rounds)));
    ir_inst *begin = number(self, range->begin), *last = number(self, range->end - 1);
    at = ir_binary(builder, IR_ADD, at, begin);
    if (shares * rounds > ir_length_of(range))
        require(self, IR_LE, at, last);
    self->at[axis] = ir_binary(builder, IR_MIN, ir_binary(builder, IR_MAX, at, begin), last);
    return loop;
}

static void evaluate(inverse_maker *self, const evaluation *which) {
    ir_builder *builder = builder_of(self);
    const ir_inverter *inverter = self->inverter;
    self->current = which;
    self->counts = NULL;
    self->picks_rounds = false;
    for (int axis = 0; axis < inverter->axis_count; axis++)
        self->at[axis] = NULL;
    follow_subscripts(self);

    ir_inst *opened[PS_MAX_RANK + 1] = {NULL};
    bool has_loops = ir_has_loops(inverter->slice);
    for (int axis = 0; axis < inverter->launch->rank; axis++)
        has_loops |= !self->at[axis];
    if (has_loops && self->counts) {
        opened[0] = ir_open(builder, IR_IF, self->counts);
        self->counts = NULL;
    }
    for (int axis = 0; axis < inverter->launch->rank; axis++)
        opened[axis + 1] = self->at[axis] ? NULL : sum_over(self, axis);
    ir_rewrite_append(&self->call.rewriter, inverter->slice, rewrite);
    for (int i = inverter->launch->rank; i >= 0; i--)
        if (opened[i])
            ir_close(builder, opened[i]);
}

static ir_inst *is_near_border(inverse_maker *self) {
    ir_builder *builder = builder_of(self);
    const ir_inverter *inverter = self->inverter;
    self->counts = ir_integer(builder, PS_BOOL, 1);
    for (int axis = 0; axis < inverter->rank; axis++) {
        if (inverter->inner_begin[axis] > 0)
            require(self, IR_LE, number(self, inverter->inner_begin[axis]), self->own[axis]);
        if (inverter->inner_end[axis] < inverter->extents[axis])
            require(self, IR_LT, self->own[axis], number(self, inverter->inner_end[axis]));
    }
    return ir_unary(builder, IR_NOT, self->counts);
}

static void evaluate_all(inverse_maker *self, bool for_borders) {
    for (int i = 0; i < self->evaluations.count; i++)
        if (self->evaluations.items[i].is_for_borders == for_borders)
            evaluate(self, &self->evaluations.items[i]);
}

static ir_inst *coordinate(inverse_maker *self, int axis) {
    const ir_inversion *result = self->inverter->result;
    int rank = result->block_rank + result->rank + (result->lanes > 0);
    ir_inst model = {.op = IR_POSITION,
                     .type = PS_I64,
                     .detail.axis = (int16_t)(axis - rank),
                     .high = IR_LONGEST_AXIS};
    return ir_convert(builder_of(self), PS_I32, ir_emit(builder_of(self), model));
}

static void find_coordinates(inverse_maker *self) {
    const ir_inverter *inverter = self->inverter;
    int next = 0;
    for (int axis = 0; axis < inverter->launch->rank; axis++)
        if (inverter->shares[axis] && axis != inverter->lane_axis)
            self->shares[axis] = coordinate(self, next++);
    for (int axis = 0; axis < inverter->rank; axis++)
        self->own[axis] = coordinate(self, next++);
    if (inverter->lane_axis != IR_NO_AXIS)
        self->shares[inverter->lane_axis] = coordinate(self, next);
}

// The target comes first, so its fields are the first.
static void take_streams(inverse_maker *self) {
    const ir_inverter *inverter = self->inverter;
    const ps_param *params = inverter->draft.params;
    int target = inverter->launch->target;
    ir_take_param(&self->call, target, PS_ROLE_OUTPUT, params[target].array_rank - inverter->rank);
    self->totals =
        ps_allocate(inverter->arena, (size_t)params[target].field_count, sizeof *self->totals);
    IR_FOR_EACH (inst, inverter->slice) {
        if (!ir_is_here(inst) || self->call.memories[inst->memory->id])
            continue;
        int index = inst->memory->param, added = leading_rank(inverter, index);
        ir_take_param(&self->call, index, added ? PS_ROLE_GATHER : PS_ROLE_INPUT,
                      params[index].array_rank + added);
    }
}

// Loads the totals at the start, or stores them at the end.
static void move_totals(inverse_maker *self, bool stores) {
    ir_builder *builder = builder_of(self);
    for (int field = 0; field < self->call.draft.params[0].field_count; field++) {
        const ir_memory *memory = self->call.draft.memories[field];
        for (int i = 0; i < ir_memory_span(memory, 0); i++) {
            ir_inst *offset = ir_offset_here(builder, memory, i), **total = &self->totals[field][i];
            if (stores) {
                ir_store(builder, memory, offset, ir_get(builder, *total));
            } else {
                *total = ir_variable(builder, memory->type, "total");
                ir_set(builder, *total, ir_load(builder, memory, offset));
            }
        }
    }
}

ir_new_call ir_make_inverse(const ir_inverter *inverter) {
    ps_arena *arena = inverter->arena;
    inverse_maker self = {.inverter = inverter,
                          .is_carried = ir_find_carried(arena, inverter->slice)};
    for (int i = 0; i < inverter->updates.count; i++)
        if (!list_evaluations(&self, &inverter->updates.items[i], (evaluation){0}, 0))
            return (ir_new_call){0};
    ir_start_call(&self.call, inverter,
                  ps_format(arena, "%s into %s", inverter->draft.kernel->signature.name,
                            inverter->draft.params[inverter->launch->target].name));
    ir_builder *builder = builder_of(&self);
    take_streams(&self);
    find_coordinates(&self);
    move_totals(&self, false);
    evaluate_all(&self, false);
    ir_inst *branch = ir_open(builder, IR_IF, is_near_border(&self));
    evaluate_all(&self, true);
    ir_close(builder, branch);
    move_totals(&self, true);

    const ir_function *element = ir_simplify(arena, builder->function);
    if (ir_contains(element, IR_OPERAND) ||
        ir_find_function_traits(element).instructions > MOST_INSTRUCTIONS)
        return (ir_new_call){0};
    return ir_finish_call(&self.call, element);
}
