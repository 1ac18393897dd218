// On each axis, the subscripts are worked out once for the interior, and once for each position of
// the margins round it.
#include "compiler/passes/subscripts/stencil.h"

#include <stdlib.h>

#include "base/integers.h"
#include "compiler/ir/builder.h"
#include "compiler/passes/work.h"

typedef struct {
    const ir_kernel *kernel;
    const ir_interval_finder *launch;
    ir_interval_finder finder;
    ir_stencil *stencil;
    bool *follows_positions; // By id.
} analysis;

// Reads from the launch, and notes what the result depends on.
static bool read_source(void *state, const ir_inst *source, int64_t *value) {
    analysis *self = state;
    ir_stencil_source *known = self->stencil->sources;
    const ir_stencil_source *end = known + self->stencil->source_count;
    while (known < end &&
           (known->source.op != source->op || known->source.memory != source->memory ||
            known->source.detail.axis != source->detail.axis ||
            known->source.detail.index != source->detail.index))
        known++;
    if (known == self->stencil->sources + IR_MAX_STENCIL_SOURCES)
        return false;
    if (known == end) {
        known->source = *source;
        known->is_known = self->launch->read(self->launch->state, source, &known->value);
        self->stencil->source_count++;
    }
    *value = known->value;
    return known->is_known;
}

static void look_at(analysis *self, ir_box box) {
    self->finder.box = box;
    self->finder.stamp++;
}

static void mark_followers(analysis *self) {
    IR_FOR_EACH (inst, self->kernel->element) {
        bool follows = inst->op == IR_POSITION;
        for (int i = 0; inst->op <= IR_CONVERT && i < inst->arg_count; i++)
            follows |= !ir_is_constant(inst->args[i]) && self->follows_positions[inst->args[i]->id];
        self->follows_positions[inst->id] = follows && !ps_is_float(inst->type);
    }
}

// What leaves an operation undecided is forgotten, since that outcome is right for any launch. So
// a constant that changes from call to call, such as the place of a source, costs nothing.
static ir_outcome decide(analysis *self, const ir_inst *inst) {
    int source_count = self->stencil->source_count;
    ir_outcome outcome = ir_find_outcome(&self->finder, inst);
    if (outcome == IR_UNDECIDED && self->stencil->source_count > source_count) {
        self->stencil->source_count = source_count;
        self->finder.stamp++;
    }
    return outcome;
}

// Sets the interior and its outcomes, and returns how many operations are decided.
static int try_margin(analysis *self, int margin) {
    ir_stencil *stencil = self->stencil;
    stencil->source_count = 0;
    stencil->has_interior = true;
    stencil->interior = stencil->domain;
    for (int axis = 0; axis < stencil->rank; axis++) {
        int32_t *begin = &stencil->interior.begin[axis], *end = &stencil->interior.end[axis];
        *begin = (int32_t)ps_least(*begin + margin, *end);
        *end = (int32_t)ps_greatest(*end - margin, *begin);
        stencil->has_interior &= *begin < *end;
    }
    look_at(self, stencil->interior);
    int count = 0;
    IR_FOR_EACH (inst, self->kernel->element) {
        bool is_asked = self->follows_positions[inst->id] && stencil->has_interior;
        stencil->outcomes[inst->id] = (uint8_t)(is_asked ? decide(self, inst) : IR_UNDECIDED);
        count += stencil->outcomes[inst->id] != IR_UNDECIDED;
    }
    return count;
}

// The narrowest margin that decides as much as any.
static void choose_interior(analysis *self) {
    int best = 0, most = -1;
    for (int margin = 1; margin <= IR_FURTHEST_REACH; margin *= 2) {
        int count = try_margin(self, margin);
        best = count > most ? margin : best;
        most = count > most ? count : most;
    }
    try_margin(self, best);
}

static bool is_near(int64_t low, int64_t high) {
    return low >= -IR_FURTHEST_REACH && high <= IR_FURTHEST_REACH;
}

// The array's extent, if the domain lies within that. Else 0.
static int64_t period_of(analysis *self, const ir_memory *memory, int own_axis, int axis) {
    ir_inst source = {.op = IR_EXTENT, .memory = memory, .detail.axis = (int16_t)own_axis};
    int64_t extent = 0;
    return read_source(self, &source, &extent) && self->stencil->domain.end[axis] <= extent ? extent
                                                                                            : 0;
}

// Widens the reach to take in one subscript, at the positions of the finder's box.
static bool take_subscript(analysis *self, const ir_inst *offset, int axis,
                           ir_stencil_reach *reach) {
    ir_interval at = ir_find_interval(&self->finder, offset->args[reach->own_axis]);
    if (!at.is_known || (at.axis != axis && at.axis != IR_NO_AXIS))
        return false;
    if (at.axis == IR_NO_AXIS) {
        at.low -= self->finder.box.end[axis] - 1;
        at.high -= self->finder.box.begin[axis];
    }
    if (at.modulus || !is_near(at.low, at.high)) {
        int64_t period = period_of(self, offset->memory, reach->own_axis, axis);
        if (!period || (at.modulus && at.modulus != period))
            return false;
        int64_t low = ((at.low + period / 2) % period + period) % period - period / 2;
        at.high += low - at.low;
        at.low = low;
        reach->wraps = true;
    }
    if (!is_near(at.low, at.high))
        return false;
    reach->lowest = (int)ps_least(reach->lowest, at.low);
    reach->highest = (int)ps_greatest(reach->highest, at.high);
    return true;
}

static bool find_reach(analysis *self, const ir_memory *memory, int axis, ir_stencil_reach *reach) {
    const ir_box *domain = &self->stencil->domain, *interior = &self->stencil->interior;
    for (int32_t first = domain->begin[axis]; first < domain->end[axis];) {
        ir_box part = *domain;
        part.begin[axis] = first;
        part.end[axis] = first = first == interior->begin[axis] && first < interior->end[axis]
                                     ? interior->end[axis]
                                     : first + 1;
        look_at(self, part);
        IR_FOR_EACH (inst, self->kernel->element)
            if (inst->op == IR_OFFSET && inst->memory == memory &&
                !take_subscript(self, inst, axis, reach))
                return false;
    }
    return true;
}

// A domain's axis most often goes with the array's of the same number, so that is tried first.
static ir_stencil_reach reach_of_field(analysis *self, int field, int axis) {
    const ps_kernel_signature *signature = &self->kernel->signature;
    const ir_memory *memory = self->kernel->field_memories[field];
    int own_rank = signature->params[signature->fields[field].param].array_rank;
    ps_role role = signature->params[signature->fields[field].param].role;
    for (int i = 0; (role == PS_ROLE_GATHER || role == PS_ROLE_SCATTER) && i < own_rank; i++) {
        ir_stencil_reach reach = {.own_axis = (axis + i) % own_rank};
        if (find_reach(self, memory, axis, &reach))
            return reach;
    }
    return (ir_stencil_reach){.own_axis = IR_NO_AXIS};
}

// A subscript may wrap round with no operation that a margin would decide, as (x + n - 3) & (n - 1)
// does. The outcomes hold in any part of the interior, so that can simply shrink.
static void keep_interior_from_wrapping(analysis *self, int field, int axis) {
    ir_stencil_reach reach = self->stencil->reaches[field][axis];
    if (!reach.wraps)
        return;
    int64_t period = period_of(self, self->kernel->field_memories[field], reach.own_axis, axis);
    int32_t *begin = &self->stencil->interior.begin[axis];
    int32_t *end = &self->stencil->interior.end[axis];
    *begin = (int32_t)ps_clamp(-reach.lowest, *begin, *end);
    *end = (int32_t)ps_clamp(period - reach.highest, *begin, *end);
}

// It reuses the marks. Products and shifts of positions are seldom subscripts.
static double count_arithmetic(analysis *self) {
    bool *is_left_out = self->follows_positions;
    IR_FOR_EACH (inst, self->kernel->element)
        if (inst->op == IR_MUL || inst->op == IR_XOR || inst->op == IR_SHL || inst->op == IR_SHR)
            is_left_out[inst->id] = false;
        else
            is_left_out[inst->id] |= ir_is_access(inst);
    return ir_count_work_without(self->kernel->element, is_left_out);
}

static void analyse(analysis *self) {
    ir_stencil *stencil = self->stencil;
    int field_count = self->kernel->signature.field_count;
    stencil->rank = self->launch->rank;
    stencil->domain = self->launch->box;
    stencil->outcomes = (uint8_t *)(stencil->reaches + field_count);
    mark_followers(self);
    choose_interior(self);
    stencil->arithmetic = count_arithmetic(self);
    for (int field = 0; field < field_count; field++)
        for (int axis = 0; axis < stencil->rank; axis++)
            stencil->reaches[field][axis] = reach_of_field(self, field, axis);
    for (int field = 0; field < field_count; field++)
        for (int axis = 0; axis < stencil->rank; axis++)
            keep_interior_from_wrapping(self, field, axis);
}

ir_stencil *ir_find_stencil(const ir_kernel *kernel, ir_interval_finder launch) {
    size_t ids = (size_t)kernel->element->id_count;
    size_t reaches = (size_t)kernel->signature.field_count * IR_MAX_BOX_RANK;
    ir_stencil *stencil = calloc(1, sizeof *stencil + reaches * sizeof(ir_stencil_reach) + ids);
    ir_interval *intervals = calloc(ids + 1, sizeof(ir_interval) + sizeof(int) + sizeof(bool));
    if (stencil && intervals) {
        int *stamps = (int *)(intervals + ids);
        analysis self = {kernel, &launch, launch, stencil, (bool *)(stamps + ids)};
        self.finder.read = read_source;
        self.finder.state = &self;
        self.finder.intervals = intervals;
        self.finder.stamps = stamps;
        analyse(&self);
    } else {
        free(stencil);
        stencil = NULL;
    }
    free(intervals);
    return stencil;
}
