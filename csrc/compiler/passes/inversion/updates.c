// Works out which elements each update of a slice reaches, and whether an inverse would pay.
#include <math.h>
#include <stdlib.h>

#include "base/integers.h"
#include "compiler/passes/inversion/state.h"

enum {
    MOST_ELEMENTS_PER_REACHED = 8, // The others have nothing to gather.
    ENOUGH_INSTANCES = 1 << 16,
    FEWEST_SHARES = 16,
    MOST_TERMS_IN_SHARE = 64, // So what it reads is still in the cache for the next element.
    MOST_SHARES_PER_INSTANCE = 4,
    LONG_ROW = 16,
    LARGEST_SCALE = 4
};

static const ps_param *target_of(const ir_inverter *self) {
    return &self->draft.params[self->launch->target];
}

// -1 unless all instances have one number, which is in range.
static int64_t fixed_subscript(ir_inverter *self, const ir_inst *atomic, int axis) {
    const ir_inst *value = atomic->args[0]->args[axis];
    if (self->dependences[value->id])
        return -1;
    ir_look_at(self, IR_NO_AXIS, 0, 1);
    ir_interval at = ir_find_interval(&self->finder, value);
    bool is_fixed = at.is_known && at.low == at.high && at.low >= 0 &&
                    at.low < ir_launch_extent(self, atomic->memory, axis);
    return is_fixed ? at.low : -1;
}

static bool may_use_constant(const ir_inst *value, int depth) {
    bool uses = value->op == IR_CONSTANT || !depth;
    for (int i = 0; !uses && i < value->arg_count; i++)
        uses = may_use_constant(value->args[i], depth - 1);
    return uses;
}

// A constant may be the number of a time step, and each value would make another kernel.
static bool is_always_fixed(ir_inverter *self, int axis) {
    enum { DEPTH = 12 };
    IR_FOR_EACH (inst, self->slice)
        if (inst->op == IR_ATOMIC && (may_use_constant(inst->args[0]->args[axis], DEPTH) ||
                                      fixed_subscript(self, inst, axis) < 0))
            return false;
    return true;
}

// Short axes at the end, as of points[n][3], are like a vector's: one instance takes them all.
static bool choose_rank(ir_inverter *self) {
    const ps_param *target = target_of(self);
    const ir_memory *const *fields = self->draft.memories + target->first_field;
    int64_t span = 1;
    self->rank = target->array_rank;
    for (int i = 0; i < target->field_count; i++)
        span = ps_greatest(span, ir_memory_span(fields[i], self->rank));
    for (int axis = 0; axis < self->rank; axis++)
        self->extents[axis] = self->inner_end[axis] = ir_launch_extent(self, fields[0], axis);
    while (self->rank && span * self->extents[self->rank - 1] <= PS_MAX_COMPONENTS &&
           is_always_fixed(self, self->rank - 1))
        span *= self->extents[--self->rank];
    return span <= PS_MAX_COMPONENTS;
}

// The subscript less the coordinate, in one part of its axis. False unless that is one number.
static bool find_shift(ir_inverter *self, ir_subscript *subscript, int64_t extent, int64_t part,
                       int64_t *shift) {
    ir_look_at(self, subscript->axis, part, 1);
    ir_interval at = ir_find_interval(&self->finder, subscript->value);
    bool is_single = ir_end_of_part(&self->axes[subscript->axis], part) == part + 1;
    if (!at.is_known || at.low != at.high || (at.axis == IR_NO_AXIS) != is_single ||
        (at.modulus && at.modulus != extent))
        return false;
    *shift = is_single ? at.low - part : at.modulus ? at.low % extent : at.low;
    subscript->wraps |= at.modulus != 0;
    return llabs(*shift) < IR_LONGEST_AXIS;
}

// Notes that the instances at one position of a border have a shift of their own.
static void add_border(ir_inverter *self, ir_subscript *subscript, int own_axis, int64_t part,
                       int64_t shift) {
    int64_t extent = self->extents[own_axis], reached = part + shift;
    subscript->lowest = ps_least(subscript->lowest, shift);
    subscript->highest = ps_greatest(subscript->highest, shift);
    subscript->has_gaps |= part + subscript->shift >= 0 && part + subscript->shift < extent;
    if (reached < extent / 2)
        self->inner_begin[own_axis] = ps_greatest(self->inner_begin[own_axis], reached + 1);
    else
        self->inner_end[own_axis] = ps_least(self->inner_end[own_axis], reached);
}

// Takes the shift from the middle of the axis, and notes how each other part differs from that.
static bool follow_axis(ir_inverter *self, ir_subscript *subscript, int own_axis) {
    const ir_source_axis *axis = &self->axes[subscript->axis];
    int64_t extent = self->extents[own_axis], shift = 0;
    int64_t middle = axis->begin + ps_least(ir_length_of(axis) / 2, IR_WIDEST_BORDER);
    bool may_wrap = axis->begin >= 0 && axis->end <= extent;
    if ((axis->loop && !ir_can_pick_round(axis)) ||
        !find_shift(self, subscript, extent, middle, &subscript->shift))
        return false;
    subscript->lowest = subscript->highest = subscript->shift;
    for (int64_t part = axis->begin; part < axis->end; part = ir_end_of_part(axis, part)) {
        if (!find_shift(self, subscript, extent, part, &shift))
            return false;
        if (may_wrap && llabs(shift - subscript->shift) == extent)
            subscript->wraps = true;
        else if (shift != subscript->shift)
            add_border(self, subscript, own_axis, part, shift);
    }
    int64_t spread = subscript->highest - subscript->lowest;
    if (subscript->wraps)
        return may_wrap && !spread && llabs(subscript->shift) < extent;
    return spread <= 2 * IR_WIDEST_BORDER;
}

// False unless each subscript follows an axis of its own, or is the same for all instances.
static bool describe(ir_inverter *self, ir_update *update) {
    const ir_inst *offset = update->atomic->args[0];
    unsigned followed = 0;
    for (int axis = 0; axis < self->rank; axis++) {
        const ir_inst *value = offset->args[axis];
        ir_subscript *subscript = &update->on[axis];
        *subscript = (ir_subscript){.value = value, .axis = ir_sole_axis(self, value)};
        unsigned own = self->dependences[value->id];
        if (own && (subscript->axis == IR_NO_AXIS || followed & own ||
                    !follow_axis(self, subscript, axis)))
            return false;
        followed |= own;
    }
    for (int axis = self->rank; axis < offset->arg_count; axis++) {
        int64_t index = fixed_subscript(self, update->atomic, axis);
        if (index < 0)
            return false;
        update->component =
            (int)(update->component * ir_launch_extent(self, offset->memory, axis) + index);
    }
    return true;
}

// What an update means for the inverse. These are products of lengths, so they may be huge.
typedef struct {
    double reached; // The elements that it adds to,
    double terms;   // and the instances that add to each.
    unsigned summed_axes;
} update_size;

static update_size size_of(const ir_inverter *self, const ir_update *update) {
    update_size size = {1, 1, (1U << self->launch->rank) - 1};
    for (const ir_subscript *each = update->on; each < update->on + self->rank; each++)
        if (each->axis != IR_NO_AXIS) {
            size.reached *= (double)ir_length_of(&self->axes[each->axis]);
            size.summed_axes &= ~(1U << each->axis);
        }
    for (int axis = 0; axis < self->launch->rank; axis++)
        if (size.summed_axes >> axis & 1)
            size.terms *= (double)ir_length_of(&self->axes[axis]);
    return size;
}

// SIMD lanes and warps go along the target's rows. Where those are short, they go along the last
// axis of the sum instead, so that one is split first.
static void split_sums(ir_inverter *self, unsigned summed_axes, int64_t wanted) {
    ir_inversion *result = self->result;
    bool has_long_rows = self->rank && self->extents[self->rank - 1] >= LONG_ROW;
    for (int axis = self->launch->rank - 1; axis >= 0 && !has_long_rows && !result->lanes; axis--) {
        int64_t length = ir_length_of(&self->axes[axis]);
        if (!(summed_axes >> axis & 1) || length < LONG_ROW || wanted < LONG_ROW)
            continue;
        self->lane_axis = axis;
        result->lanes = self->shares[axis] = wanted < length ? wanted & -LONG_ROW : length;
        wanted /= result->lanes;
    }
    for (int axis = 0; axis < self->launch->rank; axis++) {
        int64_t count = ps_least(wanted, ir_length_of(&self->axes[axis]));
        if (!(summed_axes >> axis & 1) || axis == self->lane_axis || count < 2)
            continue;
        result->blocks[result->block_rank++] = self->shares[axis] = count;
        wanted /= count;
    }
}

// False if an inverse would not pay. Where few elements have many terms, it splits their sums.
static bool weigh(ir_inverter *self) {
    double instances = 1, elements = 1, reached = 0;
    for (int axis = 0; axis < self->launch->rank; axis++)
        instances *= (double)ir_length_of(&self->axes[axis]);
    for (int axis = 0; axis < self->rank; axis++)
        elements *= (double)self->extents[axis];
    double enough = fmin(instances, ENOUGH_INSTANCES), wanted = 0;
    unsigned summed_axes = 0;
    for (int i = 0; i < self->updates.count; i++) {
        update_size size = size_of(self, &self->updates.items[i]);
        reached += size.reached;
        if (size.terms > 1 && size.reached * FEWEST_SHARES <= enough) {
            wanted = fmax(wanted, fmax(enough / size.reached, size.terms / MOST_TERMS_IN_SHARE));
            summed_axes |= size.summed_axes;
        }
    }
    double room = MOST_SHARES_PER_INSTANCE * instances / elements;
    if (elements > MOST_ELEMENTS_PER_REACHED * reached)
        return false;
    if (!summed_axes)
        return true;
    split_sums(self, summed_axes, (int64_t)fmin(wanted, room));
    const ps_param *target = target_of(self);
    return room >= FEWEST_SHARES && ps_innermost_element(target->type)->kind != PS_TYPE_STRUCT &&
           self->result->block_rank + self->draft.fields[target->first_field].rank < PS_MAX_RANK;
}

bool ir_describe_updates(ir_inverter *self) {
    if (!choose_rank(self))
        return false;
    self->result->rank = self->rank;
    self->lane_axis = IR_NO_AXIS;
    IR_FOR_EACH (inst, self->slice) {
        if (inst->op != IR_ATOMIC)
            continue;
        ir_update update = {.atomic = inst};
        if (!describe(self, &update))
            return false;
        PS_APPEND(self->arena, self->updates, update);
    }
    return weigh(self);
}

// Whether the subscripts on `own_axis` stay within `scale` elements of the scaled position.
static bool keeps_apart(ir_inverter *self, int axis, int own_axis, int scale) {
    const ir_source_axis *range = &self->axes[axis];
    int64_t lowest = INT32_MAX, highest = INT32_MIN; // They stay so if there is no update.
    for (int64_t part = range->begin; part < range->end; part = ir_end_of_part(range, part)) {
        bool is_single = ir_end_of_part(range, part) == part + 1;
        ir_look_at(self, axis, part, scale);
        IR_FOR_EACH (inst, self->slice) {
            if (inst->op != IR_ATOMIC)
                continue;
            const ir_inst *subscript = inst->args[0]->args[own_axis];
            if (!(self->dependences[subscript->id] >> axis & 1))
                return false;
            ir_interval at = ir_find_interval(&self->finder, subscript);
            if (!at.is_known || at.modulus || (at.axis == IR_NO_AXIS) != is_single)
                return false;
            lowest = ps_least(lowest, at.low - (is_single ? scale * part : 0));
            highest = ps_greatest(highest, at.high - (is_single ? scale * part : 0));
        }
    }
    return highest < lowest + scale;
}

static bool is_uncontended_along(ir_inverter *self, int axis) {
    for (int own_axis = 0; own_axis < target_of(self)->array_rank; own_axis++)
        for (int scale = 1; scale <= LARGEST_SCALE; scale++)
            if (keeps_apart(self, axis, own_axis, scale))
                return true;
    return ir_length_of(&self->axes[axis]) == 1;
}

bool ir_is_uncontended(ir_inverter *self) {
    for (int axis = 0; axis < self->launch->rank; axis++)
        if (!is_uncontended_along(self, axis))
            return false;
    return true;
}
