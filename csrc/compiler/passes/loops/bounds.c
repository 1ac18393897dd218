// Interval arithmetic on expressions. Every value that gets an interval is held to an int's range,
// so the bounds, which are longs, cannot overflow, and the value itself cannot have wrapped.
#include "compiler/passes/loops/bounds.h"

// Conditions share their parts, so walking all of one could take exponential time.
enum { MAX_CONDITION_PARTS = 512 };

static const ir_interval unknown = {0};

static ir_interval interval_of(ir_prover *self, const ir_inst *old);

static ir_builder *builder_of(const ir_prover *self) {
    return &self->rewriter->builder;
}

static ir_inst *whole(ir_builder *builder, ir_bound bound) {
    return bound.base ? ir_with_integer(builder, IR_ADD, bound.base, bound.constant)
                      : ir_integer(builder, PS_I64, bound.constant);
}

static ir_inst *spell(ir_builder *builder, ir_inequality needed) {
    if (needed.small == needed.large)
        return ir_integer(builder, PS_BOOL, needed.slack >= 0);
    return ir_binary(builder, IR_LE, whole(builder, (ir_bound){needed.small, 0}),
                     whole(builder, (ir_bound){needed.large, needed.slack}));
}

// False if it can never hold.
static bool require(ir_prover *self, ir_inequalities *list, ir_bound small, ir_bound large) {
    ir_inequality needed = {small.base, large.base, large.constant - small.constant};
    const ir_inst *test = spell(builder_of(self), needed);
    if (!ir_is_constant(test))
        PS_APPEND(builder_of(self)->arena, *list, needed);
    return !ir_equals(test, 0);
}

static ir_interval held_to(ir_prover *self, ps_scalar type, ir_bound low, ir_bound high) {
    const int64_t far = INT64_C(1) << 31;
    if (low.constant < -far || low.constant > far || high.constant < -far || high.constant > far)
        return unknown;
    ir_bound least = {NULL, ps_is_signed(type) ? INT32_MIN : 0}, most = {NULL, INT32_MAX};
    bool fits = require(self, &self->sound, least, low) && require(self, &self->sound, high, most);
    return (ir_interval){low, high, fits, 0};
}

static ir_bound bound_from(ir_builder *builder, ir_inst *value) {
    if (ir_is_constant(value))
        return (ir_bound){NULL, value->detail.integer};
    if (value->op == IR_ADD && !value->may_wrap && ir_is_constant(value->args[1]))
        return (ir_bound){ir_convert(builder, PS_I64, value->args[0]),
                          value->args[1]->detail.integer};
    return (ir_bound){ir_convert(builder, PS_I64, value), 0};
}

static ir_interval of_invariant(ir_prover *self, const ir_inst *old) {
    ir_inst *value = ir_hoist(self->hoister, self->rewriter, old, self->point);
    ir_bound bound = bound_from(builder_of(self), value);
    return held_to(self, old->type, bound, bound);
}

static ir_bound sum(ir_builder *builder, ir_bound a, ir_bound b) {
    ir_inst *base = a.base ? a.base : b.base;
    if (a.base && b.base)
        base = ir_binary(builder, IR_ADD, a.base, b.base);
    return (ir_bound){base, a.constant + b.constant};
}

static ir_bound scaled(ir_builder *builder, ir_bound a, int64_t factor) {
    return (ir_bound){a.base ? ir_with_integer(builder, IR_MUL, a.base, factor) : NULL,
                      a.constant * factor};
}

static ir_bound combined(ir_builder *builder, ir_op op, ir_bound a, ir_bound b) {
    return bound_from(builder, ir_binary(builder, op, whole(builder, a), whole(builder, b)));
}

static ir_interval negated(ir_builder *builder, ir_interval a) {
    return (ir_interval){scaled(builder, a.high, -1), scaled(builder, a.low, -1), true, 0};
}

// The last value that a counter can take, if it takes any.
static ir_bound last_count(ir_builder *builder, const ir_inst *loop, ir_interval start,
                           ir_interval limit) {
    int64_t step = ir_tunable_step(loop);
    ir_bound last = step > 0 ? limit.high : limit.low;
    if (!(loop->detail.kind & IR_FOR_INCLUSIVE))
        last.constant -= step > 0 ? 1 : -1;
    if (step <= 1 || start.low.base != start.high.base || start.low.constant != start.high.constant)
        return last;
    ir_inst *distance = whole(builder, sum(builder, last, scaled(builder, start.low, -1)));
    ir_inst *steps = ir_with_integer(builder, IR_DIV, distance, step);
    return sum(builder, start.low,
               bound_from(builder, ir_with_integer(builder, IR_MUL, steps, step)));
}

static ir_interval of_counter(ir_prover *self, const ir_inst *counter) {
    const ir_inst *loop = counter->link;
    int64_t step = ir_tunable_step(loop);
    if (!step)
        return unknown;
    ir_interval start = interval_of(self, loop->args[0]), limit = interval_of(self, loop->args[1]);
    if (!start.is_known || !limit.is_known)
        return unknown;
    ir_bound last = last_count(builder_of(self), loop, start, limit);
    ir_bound beyond = {last.base, last.constant + step};
    if (!held_to(self, counter->type, beyond, beyond).is_known)
        return unknown;
    return step > 0 ? held_to(self, counter->type, start.low, last)
                    : held_to(self, counter->type, last, start.high);
}

// `factor` is invariant. Unless it is a constant, it is taken not to be negative.
static ir_interval of_product(ir_prover *self, ps_scalar type, ir_interval a, ir_bound factor) {
    ir_builder *builder = builder_of(self);
    if (!factor.base) {
        ir_bound low = scaled(builder, a.low, factor.constant);
        ir_bound high = scaled(builder, a.high, factor.constant);
        return factor.constant < 0 ? held_to(self, type, high, low)
                                   : held_to(self, type, low, high);
    }
    if (!require(self, &self->sound, (ir_bound){0}, factor))
        return unknown;
    ir_bound low = combined(builder, IR_MUL, a.low, factor);
    return held_to(self, type, low, combined(builder, IR_MUL, a.high, factor));
}

static ir_interval of_binary(ir_prover *self, const ir_inst *old) {
    ir_builder *builder = builder_of(self);
    int fixed = ir_is_invariant(self->hoister, old->args[0], self->point) ? 0 : 1;
    if (old->op == IR_MUL && !ir_is_invariant(self->hoister, old->args[fixed], self->point))
        return unknown;
    ir_interval a = interval_of(self, old->args[0]);
    ir_interval b = a.is_known ? interval_of(self, old->args[1]) : unknown;
    if (!b.is_known)
        return unknown;
    if (old->op == IR_MUL)
        return of_product(self, old->type, fixed ? a : b, fixed ? b.low : a.low);
    if (old->op == IR_MIN || old->op == IR_MAX) {
        ir_bound low = combined(builder, old->op, a.low, b.low);
        return held_to(self, old->type, low, combined(builder, old->op, a.high, b.high));
    }
    b = old->op == IR_SUB ? negated(builder, b) : b;
    ir_bound low = sum(builder, a.low, b.low);
    return held_to(self, old->type, low, sum(builder, a.high, b.high));
}

static ir_interval work_out(ir_prover *self, const ir_inst *old) {
    if (!ps_is_integer(old->type) || old->type == PS_U64 || ps_scalar_bytes(old->type) < 4 ||
        (self->is_varying && self->is_varying[old->id]))
        return unknown;
    if (ir_is_invariant(self->hoister, old, self->point))
        return of_invariant(self, old);
    switch (old->op) {
    case IR_COUNTER:
        return of_counter(self, old);
    case IR_CONVERT:
    case IR_NEG: {
        ir_interval a = interval_of(self, old->args[0]);
        if (!a.is_known)
            return unknown;
        a = old->op == IR_NEG ? negated(builder_of(self), a) : a;
        return held_to(self, old->type, a.low, a.high);
    }
    case IR_ADD:
    case IR_SUB:
    case IR_MUL:
    case IR_MIN:
    case IR_MAX:
        return of_binary(self, old);
    default:
        return unknown;
    }
}

static ir_interval interval_of(ir_prover *self, const ir_inst *old) {
    if (self->intervals[old->id].point != self->point + 1) {
        ir_interval found = work_out(self, old);
        found.point = self->point + 1;
        self->intervals[old->id] = found;
    }
    return self->intervals[old->id];
}

bool ir_assume_order(ir_prover *self, const ir_inst *small, const ir_inst *large, bool is_strict) {
    ir_interval below = interval_of(self, small);
    ir_interval above = below.is_known ? interval_of(self, large) : unknown;
    below.high.constant += is_strict;
    return above.is_known && require(self, &self->wanted, below.high, above.low);
}

// No interval reaches such a limit, which is how a run of longs says that it does not wrap.
static bool is_beyond_ints(const ir_inst *value) {
    return value->type == PS_I64 && ir_is_constant(value) && !ir_fits(value, PS_I32);
}

static bool assume_parts(ir_prover *self, const ir_inst *condition, int *parts_left) {
    ps_charge_steps(builder_of(self)->arena, 1);
    if (--*parts_left < 0)
        return false;
    if (condition->op == IR_AND)
        return assume_parts(self, condition->args[0], parts_left) &&
               assume_parts(self, condition->args[1], parts_left);
    if ((condition->op == IR_LT || condition->op == IR_LE) &&
        ps_is_integer(condition->args[0]->type) && !is_beyond_ints(condition->args[1]))
        return ir_assume_order(self, condition->args[0], condition->args[1],
                               condition->op == IR_LT);
    if (!ir_is_invariant(self->hoister, condition, self->point) ||
        (self->is_varying && self->is_varying[condition->id]))
        return false;
    ir_inst *value = ir_hoist(self->hoister, self->rewriter, condition, self->point);
    return require(self, &self->wanted, (ir_bound){NULL, 1}, bound_from(builder_of(self), value));
}

bool ir_assume_true(ir_prover *self, const ir_inst *condition) {
    int before = self->wanted.count, parts_left = MAX_CONDITION_PARTS;
    if (assume_parts(self, condition, &parts_left))
        return true;
    self->wanted.count = before;
    return false;
}

static bool implies(ir_inequality a, ir_inequality b) {
    return a.small == b.small && a.large == b.large && a.slack < b.slack;
}

ir_inst *ir_emit_conditions(ir_prover *self) {
    ir_builder *builder = builder_of(self);
    for (int i = 0; i < self->wanted.count; i++)
        PS_APPEND(builder->arena, self->sound, self->wanted.items[i]);
    ir_inequality *all = self->sound.items;
    int count = 0;
    for (int i = 0; i < self->sound.count; i++) {
        int same = 0;
        while (same < count && (all[same].small != all[i].small || all[same].large != all[i].large))
            same++;
        if (same == count || implies(all[i], all[same]))
            all[same] = all[i];
        count += same == count;
    }
    ir_inst *holds = ir_integer(builder, PS_BOOL, 1);
    for (int i = 0; i < count; i++)
        holds = ir_both(builder, holds, spell(builder, all[i]));
    return holds;
}
