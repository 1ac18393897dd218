// Arithmetic on coordinates. Equal ones come out as one value, however they were reached, so the
// builder shares all that depends on them.
#include "compiler/passes/recompute/state.h"

ir_inst *ir_bound_value(ir_recomputer *self, int bound) {
    const ir_memory *memory =
        self->draft.memories[self->first_bound_field + bound / PS_MAX_ELEMENT_RANK];
    return ir_extent(&self->rewriter.builder, memory, bound % PS_MAX_ELEMENT_RANK);
}

static ir_inst *bound_as_int(ir_recomputer *self, int bound) {
    return ir_convert(&self->rewriter.builder, PS_I32, ir_bound_value(self, bound));
}

ir_point ir_launch_position(ir_recomputer *self) {
    ir_builder *builder = &self->rewriter.builder;
    const ir_part *root = self->plan->parts;
    ir_point at = {0};
    for (int axis = 0; axis < root->rank; axis++) {
        ir_inst *position =
            ir_emit(builder, (ir_inst){.op = IR_POSITION,
                                       .type = PS_I64,
                                       .detail.axis = (int16_t)(axis - root->rank)});
        at.on[axis] =
            (ir_coordinate){ir_convert(builder, PS_I32, position), axis, 0, root->extents[axis]};
    }
    return at;
}

ir_coordinate ir_component(ir_recomputer *self, ir_inst *index, int width) {
    ir_builder *builder = &self->rewriter.builder;
    index = ir_with_integer(builder, IR_MAX, ir_convert(builder, PS_I32, index), 0);
    return (ir_coordinate){ir_with_integer(builder, IR_MIN, index, width - 1), IR_NONE, 0,
                           IR_WITHIN_VECTOR};
}

ir_coordinate ir_moved(ir_recomputer *self, ir_coordinate at, int scale, int shift) {
    ir_builder *builder = &self->rewriter.builder;
    if (scale == 1 && !shift)
        return at;
    ir_inst *scaled = ir_with_integer(builder, IR_MUL, at.value, scale);
    return (ir_coordinate){ir_with_integer(builder, IR_ADD, scaled, shift),
                           scale == 1 ? at.axis : IR_NONE, at.shift + shift, IR_NONE};
}

static bool is_in_margin(ir_coordinate at, ir_bound bound, int direction) {
    return at.axis != IR_NONE && at.axis == bound.axis && at.shift * direction <= bound.margin;
}

static bool is_never_negative(const ir_recomputer *self, ir_coordinate at) {
    return at.within != IR_NONE ||
           (at.axis != IR_NONE && -at.shift <= self->plan->zero_margins[at.axis]);
}

static bool is_always_below(const ir_recomputer *self, ir_coordinate at, int bound) {
    return at.within == bound || is_in_margin(at, self->plan->bounds[bound], 1);
}

ir_inst *ir_is_at_least(ir_recomputer *self, ir_coordinate at, int bound) {
    ir_builder *builder = &self->rewriter.builder;
    if (bound == IR_NONE ? is_never_negative(self, at)
                         : is_in_margin(at, self->plan->bounds[bound], -1))
        return NULL;
    ir_inst *least = bound == IR_NONE ? ir_integer(builder, PS_I32, 0) : bound_as_int(self, bound);
    return ir_binary(builder, IR_LE, least, at.value);
}

ir_inst *ir_is_below(ir_recomputer *self, ir_coordinate at, int bound) {
    if (is_always_below(self, at, bound))
        return NULL;
    return ir_binary(&self->rewriter.builder, IR_LT, at.value, bound_as_int(self, bound));
}

ir_coordinate ir_clamped(ir_recomputer *self, ir_coordinate at, int extent) {
    ir_builder *builder = &self->rewriter.builder;
    ir_inst *value = at.value;
    if (!is_never_negative(self, at))
        value = ir_with_integer(builder, IR_MAX, value, 0);
    if (!is_always_below(self, at, extent))
        value = ir_binary(builder, IR_MIN, value,
                          ir_with_integer(builder, IR_ADD, bound_as_int(self, extent), -1));
    return (ir_coordinate){value, value == at.value ? at.axis : IR_NONE, at.shift, extent};
}

// A view lies inside its producer's shape, so a coordinate that was within the one is within the
// other.
ir_point ir_supplied_point(ir_recomputer *self, const ir_supply *supply, const ir_point *at) {
    const ir_part *producer =
        supply->kind == IR_SUPPLY_PART ? self->fields[supply->field].part->shape : NULL;
    ir_point result = {0};
    for (int axis = 0; axis < supply->rank; axis++) {
        ir_axis_map map = supply->axes[axis];
        bool is_fixed = map.from == IR_NONE;
        ir_inst *shift = ir_integer(&self->rewriter.builder, PS_I32, map.shift);
        result.on[axis] = is_fixed ? (ir_coordinate){.value = shift, .axis = IR_NONE}
                                   : ir_moved(self, at->on[map.from], map.step, map.shift);
        bool is_within = is_fixed || at->on[map.from].within != IR_NONE;
        result.on[axis].within =
            is_within && producer && axis < producer->rank ? producer->extents[axis] : IR_NONE;
    }
    return result;
}
