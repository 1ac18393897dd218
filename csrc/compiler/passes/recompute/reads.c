// Copies the root's body, and inlines a producer wherever that or another producer reads it.
//
// A gather clamps, and a producer evaluated at clamp(y + 1) would read its own inputs at
// clamp(clamp(y + 1) - 1), which only the inside of the domain knows to be y. No work would be
// shared. So it is evaluated at y + 1, which may stray outside its shape, and there a select takes
// its value at y instead. A stray evaluation is never used, and clamps each load to be safe.
#include "compiler/passes/recompute/state.h"
#include "compiler/passes/subscripts/addresses.h"

enum { FURTHEST_TAP = 1 << 10, FURTHEST_SELECTED = 4 };

// A part's body at one position.
typedef struct ir_evaluation {
    struct ir_evaluation *next; // Of the same part.
    ir_part_body *part;
    ir_point at; // Either within the part's extents, or within no bound.
    const ir_block *block;
    ir_inst *(*stored)[PS_MAX_WIDTH]; // By field and component.
} evaluation;

// A read whose coordinate on each axis is `at` plus `distance`, before the clamp.
typedef struct {
    const ir_supply *supply;
    ps_scalar type;
    ir_point at;
    int distance[IR_MAX_AXES];
    int rank;
} gather;

static ir_inst *rewrite(ir_rewriter *rewriter, const ir_inst *old);

static void inline_body(ir_recomputer *self, evaluation *new) {
    ir_inst **values = self->rewriter.values;
    evaluation *outer = self->current;
    self->current = new;
    ir_rewrite_append(&self->rewriter, new->part->element, rewrite);
    self->current = outer;
    self->rewriter.values = values;
}

static bool can_reuse(const evaluation *known, const ir_point *at) {
    for (int axis = 0; axis < known->part->shape->rank; axis++)
        if (known->at.on[axis].value != at->on[axis].value)
            return false;
    return !known->block->is_closed;
}

static const evaluation *evaluate(ir_recomputer *self, ir_part_body *part, const ir_point *at) {
    for (const evaluation *known = part->evaluations; known; known = known->next)
        if (can_reuse(known, at))
            return known;
    ps_arena *arena = self->draft.arena;
    evaluation *new = PS_NEW(arena, evaluation);
    *new = (evaluation){
        part->evaluations, part, *at, self->rewriter.builder.block,
        ps_allocate(arena, (size_t)part->kernel->signature.field_count, sizeof *new->stored)};
    part->evaluations = new;
    inline_body(self, new);
    return new;
}

static ir_inst *read_supply(ir_recomputer *self, const ir_supply *supply, ps_scalar type,
                            const ir_point *at);

// NULL if that is certain.
static ir_inst *is_in_domain(ir_recomputer *self, const ir_part *shape, const ir_point *at) {
    ir_builder *builder = &self->rewriter.builder;
    ir_inst *holds = NULL;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->starts[axis] != IR_NONE)
            holds =
                ir_both(builder, holds, ir_is_at_least(self, at->on[axis], shape->starts[axis]));
        if (shape->ends[axis] != IR_NONE)
            holds = ir_both(builder, holds, ir_is_below(self, at->on[axis], shape->ends[axis]));
    }
    return holds;
}

// A load may not stray, but a producer may.
static ir_inst *read_element(ir_recomputer *self, const ir_part *shape, const ir_supply *supply,
                             ps_scalar type, ir_point at) {
    for (int axis = 0; supply->kind == IR_SUPPLY_MEMORY && axis < shape->rank; axis++)
        at.on[axis] = ir_clamped(self, at.on[axis], shape->extents[axis]);
    return read_supply(self, supply, type, &at);
}

static ir_inst *read_producer(ir_recomputer *self, int link, ps_scalar type, ir_point at) {
    ir_builder *builder = &self->rewriter.builder;
    ir_part_field source = self->fields[link];
    const ir_part *shape = source.part->shape;
    const ir_memory *memory = source.part->kernel->field_memories[source.field];
    ir_coordinate *component = &at.on[shape->rank];
    if (memory->rank)
        *component = ir_component(self, component->value, (int)memory->lengths[0]);
    ir_inst *const *stored = evaluate(self, source.part, &at)->stored[source.field];
    ir_inst *value = stored[0];
    for (int i = 1; i < ir_memory_span(memory, 0); i++)
        value = ir_select(builder, ir_with_integer(builder, IR_EQ, component->value, i), stored[i],
                          value);
    ir_inst *is_written = is_in_domain(self, shape, &at);
    if (!is_written)
        return value;
    return ir_select(builder, is_written, value,
                     read_element(self, shape, &self->supplies[link], type, at));
}

static ir_inst *read_supply(ir_recomputer *self, const ir_supply *supply, ps_scalar type,
                            const ir_point *at) {
    ir_builder *builder = &self->rewriter.builder;
    if (supply->kind == IR_SUPPLY_ZEROS)
        return ir_integer(builder, type, 0);
    ir_point there = ir_supplied_point(self, supply, at);
    if (supply->kind == IR_SUPPLY_PART)
        return read_producer(self, supply->field, type, there);
    ir_part_field base = self->fields[supply->field];
    ir_element element = {
        .memory = ir_adopt_memory(self, base.part, base.part->kernel->field_memories[base.field])};
    for (int axis = 0; axis < supply->rank; axis++)
        element.subscripts[axis] = ir_convert(builder, PS_I64, there.on[axis].value);
    return ir_load(builder, element.memory, ir_offset(builder, &element));
}

// Beyond an edge, each element is the same as the one before it.
static ir_inst *read_by_selects(ir_recomputer *self, gather read) {
    int axis = 0;
    while (axis < read.rank && !read.distance[axis])
        axis++;
    if (axis == read.rank)
        return read_supply(self, read.supply, read.type, &read.at);
    int distance = read.distance[axis];
    gather moved = read;
    moved.at.on[axis] = ir_moved(self, read.at.on[axis], 1, distance);
    moved.distance[axis] = 0;
    ir_inst *value = read_by_selects(self, moved);
    ir_inst *is_inside = distance > 0
                             ? ir_is_below(self, moved.at.on[axis], read.supply->extents[axis])
                             : ir_is_at_least(self, moved.at.on[axis], IR_NONE);
    if (!is_inside)
        return value;
    read.distance[axis] -= distance > 0 ? 1 : -1;
    return ir_select(&self->rewriter.builder, is_inside, value, read_by_selects(self, read));
}

static ir_tap tap_of(const ir_recomputer *self, const ir_inst *offset, int axis) {
    ir_tap tap = ir_find_tap(offset, axis, self->current->part->shape->rank);
    tap.is_known &=
        tap.lowest == tap.highest && tap.lowest >= -FURTHEST_TAP && tap.lowest <= FURTHEST_TAP;
    return tap;
}

// Selects gain nothing where the producer reads no neighbours, and need the position to be in
// range.
static bool should_select(const ir_recomputer *self, const ir_supply *supply, int axis,
                          ir_tap tap) {
    if (supply->kind != IR_SUPPLY_PART || tap.scale != 1 || supply->covers[axis] != tap.axis ||
        tap.lowest < -FURTHEST_SELECTED || tap.lowest > FURTHEST_SELECTED)
        return false;
    for (int i = 0; i < supply->rank; i++)
        if (supply->axes[i].from == axis)
            return self->fields[supply->field].part->spread_axes >> i & 1;
    return false;
}

static void follow_subscript(ir_recomputer *self, gather *read, const ir_inst *offset, int axis) {
    ir_tap tap = tap_of(self, offset, axis);
    int8_t extent = read->supply->extents[axis];
    ir_coordinate *at = &read->at.on[axis];
    if (!tap.is_known) {
        ir_inst *subscript = ir_mapped(&self->rewriter, offset->args[axis]);
        *at = (ir_coordinate){ir_convert(&self->rewriter.builder, PS_I32, subscript), IR_NONE, 0,
                              extent};
    } else if (should_select(self, read->supply, axis, tap)) {
        *at = self->current->at.on[tap.axis];
        read->distance[axis] = (int)tap.lowest;
    } else {
        *at = ir_moved(self, self->current->at.on[tap.axis], tap.scale, (int)tap.lowest);
        *at = ir_clamped(self, *at, extent);
    }
}

static ir_inst *read_load(ir_recomputer *self, const ir_supply *supply, const ir_inst *load) {
    const ir_part *shape = self->current->part->shape;
    const ir_inst *offset = load->args[0];
    if (ir_is_here(offset)) {
        ir_point at = self->current->at;
        if (offset->arg_count)
            at.on[shape->rank] =
                ir_component(self, ir_mapped(&self->rewriter, offset->args[0]), PS_MAX_WIDTH);
        return read_element(self, shape, supply, load->type, at);
    }
    gather read = {.supply = supply, .type = load->type, .rank = offset->arg_count};
    for (int axis = 0; axis < read.rank; axis++)
        follow_subscript(self, &read, offset, axis);
    return read_by_selects(self, read);
}

static bool follows_position(const ir_recomputer *self, const ir_inst *offset) {
    for (int axis = 0; axis < offset->arg_count; axis++)
        if (!ir_is_constant(offset->args[axis]) && !tap_of(self, offset, axis).is_known)
            return false;
    return true;
}

// What is read inside a branch could not be shared with anything outside it.
static void hoist_reads(ir_recomputer *self, const ir_inst *construct) {
    const ir_inst *end = ir_after(construct);
    for (const ir_inst *inst = construct; inst != end; inst = ir_following(inst)) {
        const ir_supply *supply = ir_supply_of(self, self->current->part, inst->memory);
        if (supply && inst->op == IR_LOAD && follows_position(self, inst->args[0]))
            self->rewriter.values[inst->id] = read_load(self, supply, inst);
    }
}

static ir_inst *position_of_producer(ir_recomputer *self, int axis) {
    ir_builder *builder = &self->rewriter.builder;
    const ir_part *shape = self->current->part->shape;
    axis += axis < 0 ? shape->rank : 0;
    if (axis < 0)
        return ir_integer(builder, PS_I64, 0);
    ir_coordinate at = ir_clamped(self, self->current->at.on[axis], shape->extents[axis]);
    return ir_convert(builder, PS_I64, at.value);
}

static ir_inst *rewrite_supplied(ir_recomputer *self, const ir_supply *supply, const ir_inst *old) {
    if (old->op == IR_EXTENT)
        return ir_bound_value(self, supply->extents[old->detail.axis]);
    if (old->op != IR_LOAD)
        return NULL;
    ir_inst *hoisted = self->rewriter.values[old->id];
    return hoisted ? hoisted : read_load(self, supply, old);
}

static ir_inst *rewrite(ir_rewriter *rewriter, const ir_inst *old) {
    ir_recomputer *self = (ir_recomputer *)rewriter;
    ir_part_body *part = self->current->part;
    if (ir_is_construct(old) && !ir_enclosing(old))
        hoist_reads(self, old);
    if (part != self->parts && old->op == IR_STORE && old->memory->space == IR_FIELD) {
        const ir_inst *offset = old->args[0];
        self->current->stored[old->memory->field][offset->arg_count ? offset->args[0]->low : 0] =
            ir_mapped(rewriter, old->args[1]);
        return NULL;
    }
    const ir_supply *supply = ir_supply_of(self, part, old->memory);
    if (supply)
        return rewrite_supplied(self, supply, old);
    if (part == self->parts || ir_is_construct(old))
        return ir_copy(rewriter, old);
    if (old->op == IR_POSITION)
        return position_of_producer(self, old->detail.axis);
    if (old->op == IR_ARRAY) // Each evaluation has its own.
        part->memories[old->memory->id] = NULL;
    ir_inst model = *old;
    model.memory = old->memory ? ir_adopt_memory(self, part, old->memory) : NULL;
    if (old->op == IR_FAULT)
        model.detail.index += part->first_site;
    return ir_copy(rewriter, &model);
}

// Even if nothing reads it. One instance is enough, and only its checks are left of that.
static void check_for_faults(ir_recomputer *self, ir_part_body *part) {
    ir_point origin = {0};
    for (int axis = 0; axis < part->shape->rank; axis++)
        origin.on[axis] = (ir_coordinate){ir_integer(&self->rewriter.builder, PS_I32, 0), IR_NONE,
                                          0, part->shape->extents[axis]};
    evaluate(self, part, &origin);
}

const ir_function *ir_inline_producers(ir_recomputer *self) {
    self->rewriter.builder = ir_start_function(self->draft.arena, true);
    for (int i = self->plan->part_count - 1; i > 0; i--)
        if (self->parts[i].kernel->traits.can_fault)
            check_for_faults(self, &self->parts[i]);
    inline_body(self, &(evaluation){.part = self->parts, .at = ir_launch_position(self)});
    return self->rewriter.builder.function;
}
