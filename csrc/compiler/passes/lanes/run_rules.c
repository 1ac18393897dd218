// What each operation makes of a run.
#include <stdlib.h>

#include "compiler/passes/lanes/runs.h"

enum { MAX_SPACING = 4096 };

ir_run ir_run_of(ir_run_finder *self, const ir_inst *old) {
    if (!self->is_varying[old->id])
        return (ir_run){.first = ir_mapped(&self->rewriter, old)};
    return self->runs[old->id];
}

typedef struct {
    ir_inst *lowest, *highest;
} run_ends;

ir_inst *ir_of_stretch(ir_run_finder *self, int what) {
    int64_t limit = self->index_type == PS_I32 ? INT64_C(1) << 30 : INT64_C(1) << 61;
    return ir_emit(&self->rewriter.builder,
                   (ir_inst){.op = IR_STRETCH,
                             .type = self->index_type,
                             .detail.kind = (int16_t)what,
                             .high = what == IR_STRETCH_REACH ? IR_LONGEST_STRETCH : limit});
}

// Adds the condition that the run does not wrap, without which its ends would not bound it.
static run_ends find_ends(ir_run_finder *self, ir_run *of) {
    ir_builder *builder = &self->rewriter.builder;
    ps_scalar type = of->first->type;
    ir_inst *steps = self->is_for_stretch
                         ? ir_convert(builder, type, ir_of_stretch(self, IR_STRETCH_REACH))
                         : ir_integer(builder, type, self->lanes - 1);
    if (of->phase)
        steps = ir_with_integer(
            builder, IR_SHR,
            ir_binary(builder, IR_ADD, steps, ir_convert(builder, type, of->phase)), 1);
    ir_inst *length = ir_with_integer(builder, IR_MUL, steps, llabs(of->spacing));
    bool rises = of->spacing > 0;
    ir_inst *last = ir_binary(builder, rises ? IR_ADD : IR_SUB, of->first, length);
    ir_inst *stays =
        rises ? ir_with_integer(builder, IR_LE, of->first, ir_type_high(type) - length->high)
              : ir_binary(builder, IR_LE,
                          ir_with_integer(builder, IR_ADD, length, ir_type_low(type)), of->first);
    of->holds = ir_both(builder, of->holds, stays);
    return rises ? (run_ends){of->first, last} : (run_ends){last, of->first};
}

ir_run ir_provided(ir_run_finder *self, ir_run found, ir_inst *condition) {
    found.holds = ir_both(&self->rewriter.builder, found.holds, condition);
    return found;
}

// The run, where a MIN or a MAX with `limit` leaves it alone.
static ir_run follow_limit(ir_run_finder *self, ir_op op, ir_run limited, ir_run limit) {
    ir_builder *builder = &self->rewriter.builder;
    run_ends ends = find_ends(self, &limited);
    return ir_provided(self, ir_provided(self, limited, limit.holds),
                       op == IR_MIN ? ir_binary(builder, IR_LE, ends.highest, limit.first)
                                    : ir_binary(builder, IR_LE, limit.first, ends.lowest));
}

// A remainder, or an AND with low bits, where all lanes lie in one period.
static ir_run follow_period(ir_run_finder *self, ir_op op, ir_run whole, ir_inst *operand) {
    ir_builder *builder = &self->rewriter.builder;
    ir_run zero = {.first = ir_integer(builder, operand->type, 0)};
    ir_run last = {.first = op == IR_REM ? ir_with_integer(builder, IR_ADD, operand, -1) : operand};
    if (ir_is_constant(last.first) && last.first->low < 2 * self->lanes * llabs(whole.spacing))
        return (ir_run){0};
    if (op == IR_REM) {
        whole = follow_limit(self, IR_MAX, whole, zero);
        last.holds = ir_binary(builder, IR_LT, zero.first, operand);
    } else {
        ir_inst *period = ir_with_integer(builder, IR_ADD, operand, 1);
        last.holds =
            ir_with_integer(builder, IR_EQ, ir_binary(builder, IR_AND, operand, period), 0);
    }
    ir_run part = whole;
    part.first = ir_binary(builder, op, whole.first, operand);
    return follow_limit(self, IR_MIN, follow_limit(self, IR_MAX, part, zero), last);
}

// It holds where all lanes are on one side of `limit`.
static ir_run follow_comparison(ir_run_finder *self, ir_op op, ir_run moving, ir_run limit,
                                bool is_swapped) {
    ir_builder *builder = &self->rewriter.builder;
    run_ends ends = find_ends(self, &moving);
    ir_run found = ir_provided(self, (ir_run){.holds = moving.holds}, limit.holds);
    ir_inst *at = limit.first;
    if (op == IR_EQ || op == IR_NE) {
        found.first = ir_integer(builder, PS_BOOL, op == IR_NE);
        return ir_provided(self, found,
                           ir_binary(builder, IR_OR, ir_binary(builder, IR_LT, at, ends.lowest),
                                     ir_binary(builder, IR_LT, ends.highest, at)));
    }
    ir_inst *results[2] = {ends.lowest, ends.highest};
    for (int i = 0; i < 2; i++)
        results[i] = is_swapped ? ir_binary(builder, op, at, results[i])
                                : ir_binary(builder, op, results[i], at);
    found.first = results[0];
    return ir_provided(
        self, found, ir_unary(builder, IR_NOT, ir_binary(builder, IR_XOR, results[0], results[1])));
}

// Of arms with different spacings, the one that rises faster is taken for the usual one.
static ir_run follow_select(ir_run_finder *self, const ir_inst *old) {
    ir_builder *builder = &self->rewriter.builder;
    ir_run condition = ir_run_of(self, old->args[0]);
    ir_run a = ir_run_of(self, old->args[1]), b = ir_run_of(self, old->args[2]);
    if (!condition.first || (!a.first && !b.first))
        return (ir_run){0};
    if (ir_is_constant(condition.first))
        return ir_provided(self, condition.first->detail.integer ? a : b, condition.holds);
    if (a.first && b.first && a.spacing == b.spacing && a.phase == b.phase) {
        a.first = ir_select(builder, condition.first, a.first, b.first);
        return ir_provided(self, ir_provided(self, a, b.holds), condition.holds);
    }
    bool takes_a = a.first && (!b.first || a.spacing > b.spacing);
    if (!(takes_a ? a : b).spacing)
        return (ir_run){0};
    return ir_provided(self, ir_provided(self, takes_a ? a : b, condition.holds),
                       takes_a ? condition.first : ir_unary(builder, IR_NOT, condition.first));
}

static ir_run follow_arithmetic(ir_run_finder *self, const ir_inst *old, ir_run a, ir_run b) {
    int64_t spacing = old->op == IR_SUB ? a.spacing - b.spacing : a.spacing + b.spacing;
    if (old->op == IR_MUL && (a.spacing || b.spacing)) {
        if (!ir_is_constant(old->args[1]) || !ir_fits(b.first, PS_I32))
            return (ir_run){0};
        spacing = a.spacing * b.first->detail.integer;
    }
    ir_inst *phase = a.phase ? a.phase : b.phase;
    if (llabs(spacing) > MAX_SPACING || (phase && (spacing != 1 || (a.spacing && b.spacing))))
        return (ir_run){0};
    ir_inst *first = ir_binary(&self->rewriter.builder, old->op, a.first, b.first);
    return ir_provided(self, (ir_run){spacing, first, a.holds, phase}, b.holds);
}

// A division rounds towards zero, so it is a shift only where no lane is negative.
static ir_run follow_halving(ir_run_finder *self, ir_run whole) {
    ir_builder *builder = &self->rewriter.builder;
    ir_run zero = {.first = ir_integer(builder, whole.first->type, 0)};
    return (ir_run){1, ir_with_integer(builder, IR_SHR, whole.first, 1),
                    follow_limit(self, IR_MAX, whole, zero).holds,
                    ir_with_integer(builder, IR_AND, whole.first, 1)};
}

// Only a divisor that is truly uniform is sure to be safe in the first lane.
static ir_run follow_division(ir_run_finder *self, const ir_inst *old, ir_run a, ir_run b) {
    if (self->is_varying[old->args[1]->id])
        return (ir_run){0};
    ir_run found = a.spacing ? follow_period(self, IR_REM, a, b.first) : a;
    if (!found.first || (a.spacing && old->op == IR_REM))
        return found;
    return (ir_run){.first = ir_binary(&self->rewriter.builder, old->op, a.first, b.first),
                    .holds = found.holds};
}

static ir_run follow_binary(ir_run_finder *self, const ir_inst *old) {
    ir_run a = ir_run_of(self, old->args[0]), b = ir_run_of(self, old->args[1]);
    ir_op op = old->op;
    if (!a.first || !b.first)
        return (ir_run){0};
    bool halves = (op == IR_DIV && ir_equals(old->args[1], 2)) ||
                  (op == IR_SHR && ir_equals(old->args[1], 1));
    if (halves && a.spacing == 1 && !a.phase)
        return follow_halving(self, a);
    if (op == IR_DIV || op == IR_REM)
        return follow_division(self, old, a, b);
    if ((op >= IR_ADD && op <= IR_MUL) || (!a.spacing && !b.spacing))
        return follow_arithmetic(self, old, a, b);
    if (a.spacing && b.spacing)
        return (ir_run){0};
    ir_run moving = a.spacing ? a : b, fixed = a.spacing ? b : a;
    if (op == IR_MIN || op == IR_MAX)
        return follow_limit(self, op, moving, fixed);
    if (op == IR_AND)
        return follow_period(self, op, ir_provided(self, moving, fixed.holds), fixed.first);
    return op >= IR_EQ ? follow_comparison(self, op, moving, fixed, !a.spacing) : (ir_run){0};
}

ir_run ir_follow_run(ir_run_finder *self, const ir_inst *old) {
    ir_builder *builder = &self->rewriter.builder;
    switch (old->op) {
    case IR_COORD: {
        self->coordinate = old;
        if (self->is_for_stretch)
            return (ir_run){1, ir_of_stretch(self, IR_STRETCH_START),
                            ir_integer(builder, PS_BOOL, 1), NULL};
        ir_inst model = *old;
        model.op = IR_FIRST_COORD;
        ir_inst *first = ir_emit(builder, model);
        return (ir_run){1, first, ir_emit(builder, (ir_inst){.op = IR_ALL_ACTIVE, .type = PS_BOOL}),
                        NULL};
    }
    case IR_CONVERT: {
        ir_run converted = self->runs[old->args[0]->id];
        if (!converted.first)
            return converted;
        if (converted.spacing && ps_scalar_bytes(old->type) > ps_scalar_bytes(old->args[0]->type))
            find_ends(self, &converted);
        converted.first = ir_convert(builder, old->type, converted.first);
        return converted;
    }
    case IR_NEG:
    case IR_NOT: {
        ir_run turned = self->runs[old->args[0]->id];
        if (!turned.first || turned.phase)
            return (ir_run){0};
        return (ir_run){-turned.spacing, ir_unary(builder, old->op, turned.first), turned.holds,
                        NULL};
    }
    case IR_SELECT:
        return follow_select(self, old);
    default:
        return old->op >= IR_ADD && old->op <= IR_LE && old->arg_count == 2
                   ? follow_binary(self, old)
                   : (ir_run){0};
    }
}

ir_run ir_follow_bounds(ir_run_finder *self, const ir_inst *loop) {
    ir_run start = ir_run_of(self, loop->args[0]), limit = ir_run_of(self, loop->args[1]);
    int64_t step = ir_tunable_step(loop);
    if (!start.spacing || start.phase || limit.phase || limit.spacing != start.spacing || !step ||
        !ir_can_copy(loop->body) || loop->args[0]->type != loop->args[1]->type ||
        !ps_is_signed(loop->args[0]->type) || !ir_is_invariant(&self->hoister, loop->args[0], 0) ||
        !ir_is_invariant(&self->hoister, loop->args[1], 0))
        return (ir_run){0};
    ir_builder *builder = &self->rewriter.builder;
    find_ends(self, &start);
    // No lane's counter may wrap on its way past the limit.
    ps_scalar type = limit.first->type;
    ir_run edge = {.first = ir_integer(builder, type,
                                       (step > 0 ? ir_type_high(type) : ir_type_low(type)) - step)};
    return ir_provided(self, start,
                       follow_limit(self, step > 0 ? IR_MIN : IR_MAX, limit, edge).holds);
}
