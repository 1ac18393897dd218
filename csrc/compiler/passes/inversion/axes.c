// The ranges of a slice's positions and counters in one launch, and of what depends on them.
#include <stdlib.h>

#include "base/integers.h"
#include "compiler/passes/inversion/state.h"
#include "compiler/passes/loops/loops.h"
#include "compiler/passes/passes.h"

enum {
    SHORT_LOOP = 4,
    WIDEST_WINDOW = 2 * IR_WIDEST_BORDER + 1,
    MOST_WRITTEN_OUT = 1 << 13, // Instructions.
    LEAST_SHARE_OF_ROUNDS = 4
};

int ir_sole_axis(const ir_inverter *self, const ir_inst *value) {
    unsigned axes = self->dependences[value->id];
    return axes && axes < IR_ON_OTHERS && !(axes & (axes - 1)) ? __builtin_ctz(axes) : IR_NO_AXIS;
}

int64_t ir_end_of_part(const ir_source_axis *axis, int64_t begin) {
    return begin == axis->begin + IR_WIDEST_BORDER
               ? ps_greatest(axis->end - IR_WIDEST_BORDER, begin + 1)
               : begin + 1;
}

static bool is_coordinate(const ir_inst *inst) {
    return inst->op == IR_POSITION || inst->op == IR_COUNTER;
}

static bool is_scaled_position(const ir_inst *inst, int scale) {
    if (inst->op != IR_MUL || !ir_equals(inst->args[1], scale) || !ps_is_signed(inst->type))
        return false;
    const ir_inst *factor = inst->args[0];
    bool is_as_int = factor->op == IR_CONVERT && factor->type == PS_I32;
    return (is_as_int ? factor->args[0] : factor)->op == IR_POSITION;
}

static void tell_finder(ir_interval_finder *finder, const ir_inst *inst, int axis, int64_t low,
                        int64_t high) {
    finder->intervals[inst->id] = (ir_interval){true, axis, low, high, 0};
    finder->stamps[inst->id] = finder->stamp;
}

// The finder's box has one axis, which stands for `axis`. It is told the interval of each position
// and counter, and works out the rest.
void ir_look_at(ir_inverter *self, int axis, int64_t part, int scale) {
    ir_interval_finder *finder = &self->finder;
    int64_t last = axis == IR_NO_AXIS ? part : ir_end_of_part(&self->axes[axis], part) - 1;
    finder->box = (ir_box){{(int32_t)(scale * part)}, {(int32_t)(scale * last + 1)}};
    finder->stamp++;
    IR_FOR_EACH (inst, self->slice) {
        int own = ir_sole_axis(self, inst);
        if (own == IR_NO_AXIS)
            continue;
        bool is_scaled = scale == 1 ? is_coordinate(inst) : is_scaled_position(inst, scale);
        if (own == axis && is_scaled && last > part)
            tell_finder(finder, inst, 0, 0, 0); // It is the position in the box.
        else if (own == axis && is_coordinate(inst))
            tell_finder(finder, inst, IR_NO_AXIS, part, last);
        else if (is_coordinate(inst))
            tell_finder(finder, inst, IR_NO_AXIS, self->axes[own].begin, self->axes[own].end - 1);
    }
}

static ir_interval as_numbers(const ir_inverter *self, ir_interval a) {
    if (a.axis != IR_NO_AXIS) {
        a.low += self->finder.box.begin[0];
        a.high += self->finder.box.end[0] - 1;
    }
    return a;
}

// Widens `found` to take in the rounds of the instances in one part of `axis`.
static bool measure_part(ir_inverter *self, ir_source_axis *found, int axis, int64_t part) {
    const ir_inst *loop = found->loop;
    int64_t step = ir_tunable_step(loop);
    bool includes_limit = loop->detail.kind & IR_FOR_INCLUSIVE;
    ir_look_at(self, axis, part, 1);
    ir_interval from = ir_find_interval(&self->finder, loop->args[step < 0]);
    ir_interval to = ir_find_interval(&self->finder, loop->args[step > 0]);
    if (!from.is_known || !to.is_known || from.modulus || to.modulus)
        return false;
    ir_interval least = as_numbers(self, from), greatest = as_numbers(self, to);
    found->begin = ps_least(found->begin, least.low + (step < 0 && !includes_limit));
    found->end = ps_greatest(found->end, greatest.high + (step < 0 || includes_limit));
    if (from.axis != to.axis) {
        from = least;
        to = greatest;
    }
    int64_t span = ps_greatest(to.high - from.low + includes_limit, 0);
    int64_t rounds = (span + llabs(step) - 1) / llabs(step);
    found->is_even &= from.low == from.high && to.low == to.high &&
                      (found->most_rounds < 0 || rounds == found->most_rounds);
    found->most_rounds = ps_greatest(found->most_rounds, rounds);
    return true;
}

// Returns the dependences of its counter.
static unsigned add_loop(ir_inverter *self, const ir_inst *loop) {
    if (!ir_tunable_step(loop) || self->axis_count == IR_MAX_SOURCE_AXES)
        return IR_ON_OTHERS;
    ir_source_axis found = {loop, INT64_MAX, INT64_MIN, .most_rounds = -1, .is_even = true};
    int axis = ir_sole_axis(self, loop);
    int64_t part = axis == IR_NO_AXIS ? 0 : self->axes[axis].begin;
    do {
        if (!measure_part(self, &found, axis, part))
            return IR_ON_OTHERS;
    } while (axis != IR_NO_AXIS &&
             (part = ir_end_of_part(&self->axes[axis], part)) < self->axes[axis].end);
    ps_scalar type = ir_counter(loop)->type;
    if (!found.most_rounds || found.begin <= -IR_LONGEST_AXIS || found.end >= IR_LONGEST_AXIS ||
        ps_scalar_bytes(type) < 4 || (!ps_is_signed(type) && ir_tunable_step(loop) < 0))
        return IR_ON_OTHERS;
    self->axes[self->axis_count] = found;
    return 1U << self->axis_count++;
}

static unsigned dependences_of(ir_inverter *self, const ir_inst *inst) {
    if (inst->op == IR_POSITION)
        return 1U << inst->detail.axis;
    if (inst->op == IR_COUNTER)
        return add_loop(self, inst->link);
    bool varies = inst->op == IR_GET || ir_op_has(inst->op, IR_VARIES) || ir_is_here(inst);
    unsigned found = varies ? IR_ON_OTHERS : 0;
    for (int i = 0; i < inst->arg_count; i++)
        found |= self->dependences[inst->args[i]->id];
    return found;
}

void ir_find_axes(ir_inverter *self) {
    const ir_scatter_launch *launch = self->launch;
    int ids = self->slice->id_count;
    self->dependences = PS_NEW_ARRAY(self->arena, unsigned, ids);
    self->finder = (ir_interval_finder){.rank = 1,
                                        .read = launch->read,
                                        .state = launch->state,
                                        .intervals = PS_NEW_ARRAY(self->arena, ir_interval, ids),
                                        .stamps = PS_NEW_ARRAY(self->arena, int, ids)};
    self->axis_count = launch->rank;
    for (int axis = 0; axis < launch->rank; axis++)
        self->axes[axis] = (ir_source_axis){.begin = launch->begin[axis], .end = launch->end[axis]};
    IR_FOR_EACH (inst, self->slice)
        self->dependences[inst->id] = dependences_of(self, inst);
}

// Each instance is asked about every round of the range, so it should have a fair share of them.
bool ir_can_pick_round(const ir_source_axis *axis) {
    IR_FOR_EACH_WITHIN (inst, axis->loop)
        if (inst->op == IR_EXIT && !ir_lies_in(inst->link, axis->loop))
            return false;
    return llabs(ir_tunable_step(axis->loop)) == 1 &&
           axis->most_rounds * LEAST_SHARE_OF_ROUNDS >= ir_length_of(axis);
}

typedef struct {
    ir_rewriter rewriter;
    const ir_inverter *inverter;
    unsigned tangled; // The axes that some subscript depends on, but cannot follow.
} unroller;

static unsigned find_tangled_axes(const ir_inverter *self) {
    unsigned tangled = 0;
    IR_FOR_EACH (inst, self->slice)
        for (int i = 0; inst->op == IR_ATOMIC && i < inst->args[0]->arg_count; i++) {
            const ir_inst *subscript = inst->args[0]->args[i];
            int axis = ir_sole_axis(self, subscript);
            const ir_source_axis *sole = axis == IR_NO_AXIS ? NULL : &self->axes[axis];
            if (!sole || (sole->loop && (!sole->is_even || !ir_can_pick_round(sole))))
                tangled |= self->dependences[subscript->id];
        }
    return tangled;
}

static ir_inst *write_out(ir_rewriter *rewriter, const ir_inst *old) {
    unroller *self = (unroller *)rewriter;
    ir_builder *builder = &rewriter->builder;
    int axis = old->op == IR_FOR ? ir_sole_axis(self->inverter, ir_counter(old)) : IR_NO_AXIS;
    const ir_source_axis *loop = axis == IR_NO_AXIS ? NULL : &self->inverter->axes[axis];
    if (!loop || loop->most_rounds > (self->tangled >> axis & 1 ? WIDEST_WINDOW : SHORT_LOOP) ||
        !ir_can_copy(old->body) || builder->function->id_count > MOST_WRITTEN_OUT)
        return ir_copy(rewriter, old);
    ir_inst *start = ir_mapped(rewriter, old->args[0]), *limit = ir_mapped(rewriter, old->args[1]);
    // A start that is far past the limit may wrap round to values that pass the test.
    ir_inst *is_entered = ir_for_test(builder, old, start, limit);
    for (int round = 0; round < loop->most_rounds; round++) {
        ir_inst *counter = ir_with_integer(builder, IR_ADD, start, round * ir_tunable_step(old));
        ir_inst *runs =
            loop->is_even ? ir_integer(builder, PS_BOOL, 1)
                          : ir_both(builder, is_entered, ir_for_test(builder, old, counter, limit));
        ir_inst *branch = ir_open(builder, IR_IF, runs);
        ir_rewrite_round(rewriter, old, counter);
        ir_close(builder, branch);
    }
    return NULL;
}

void ir_write_out_windows(ir_inverter *self) {
    unroller pass = {.inverter = self, .tangled = find_tangled_axes(self)};
    const ir_function *written =
        ir_rewrite(&pass.rewriter, self->arena, self->slice, true, write_out);
    self->slice = ir_split_arrays(self->arena, ir_simplify(self->arena, written));
}
