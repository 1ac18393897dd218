// Applies a launch's key to a function: what the key fixes becomes a constant, and the rest a slot.
#include "compiler/ir/rewrite.h"
#include "compiler/passes/passes.h"
#include "compiler/schedule/own_elements.h"

typedef struct {
    ir_rewriter rewriter;
    const ps_scheduler *scheduler;
    const ps_key *key;
    const ps_kernel_signature *signature;
    ps_result_rule rule;
} specializer;

static int64_t size_limit(const ps_scheduler *scheduler) {
    return scheduler->key->is_wide ? INT64_C(1) << 61 : PS_NARROW_LIMIT;
}

ir_inst ps_slot_model(const ps_scheduler *scheduler, ps_slot_kind kind, int index, int axis) {
    bool is_stride = kind == PS_SLOT_STRIDE || kind == PS_SLOT_LOOP_STRIDE;
    return (ir_inst){.op = IR_SLOT,
                     .type = scheduler->index_type,
                     .detail = {.kind = (int16_t)kind, .axis = (int16_t)axis, .index = index},
                     .low = is_stride ? -size_limit(scheduler) : 0,
                     .high = size_limit(scheduler) / (kind == PS_SLOT_START ? 2 : 1)};
}

ir_inst ps_param_model(const ps_scheduler *self, ps_launch_param param) {
    ir_inst model = ps_slot_model(self, PS_SLOT_LAUNCH_PARAM, (int)param, 0);
    if (param == PS_LAUNCH_GROUP_WIDTH)
        model.high = self->strategy.group_size + 1;
    return model;
}

static ir_inst *index_constant(specializer *self, int64_t value) {
    return ir_integer(&self->rewriter.builder, self->scheduler->index_type, value);
}

// The slot's value if the key's short axis fixes it, or else NULL.
static ir_inst *fixed_slot(specializer *self, ps_slot_kind kind, int index, int axis) {
    const ps_key *key = self->key;
    if (!key->short_count)
        return NULL;
    if (kind == PS_SLOT_START && index < PS_MAX_RANK &&
        !(key->positions[index].still >> key->short_axis & 1))
        return index_constant(self, 0);
    if (((kind == PS_SLOT_EXTENT && axis == 0) || (kind == PS_SLOT_STRIDE && axis == 1)) &&
        key->fields[index].flags & PS_FIELD_SHORT_ROWS)
        return index_constant(self, key->short_count);
    int field = index - PS_TRACK_FIELDS;
    if (kind != PS_SLOT_LOOP_STRIDE || axis != key->rank - 1 || field < 0 ||
        !(key->fields[field].flags & PS_FIELD_SHORT_TRACK))
        return NULL;
    const ir_memory *memory = self->scheduler->kernel->field_memories[field];
    return index_constant(self, key->short_count * ir_memory_span(memory, 0));
}

static ir_inst *slot(specializer *self, ps_slot_kind kind, int index, int axis) {
    ir_inst *fixed = fixed_slot(self, kind, index, axis);
    return fixed ? fixed
                 : ir_emit(&self->rewriter.builder,
                           ps_slot_model(self->scheduler, kind, index, axis));
}

static ir_inst *stride_slot(specializer *self, const ir_memory *memory, ps_slot_kind kind,
                            int index, int axis) {
    if (!memory || !(self->key->fields[memory->field].flags & PS_FIELD_ALIGNED))
        return slot(self, kind, index, axis);
    ir_inst model = ps_slot_model(self->scheduler, kind, index, axis);
    model.low_zero_bits =
        __builtin_ctz((unsigned)(PS_WIDE_ACCESS_BYTES / ps_scalar_bytes(memory->type)));
    return ir_emit(&self->rewriter.builder, model);
}

// `sum` may be NULL for zero. Plain code is not simplified, so this leaves out the obvious.
static ir_inst *add_term(specializer *self, ir_inst *sum, ir_inst *index, ir_inst *stride) {
    ir_builder *builder = &self->rewriter.builder;
    index = ir_convert(builder, self->scheduler->index_type, index);
    if (ir_equals(index, 0))
        return sum;
    ir_inst *term = ir_equals(stride, 1) ? index : ir_binary(builder, IR_MUL, index, stride);
    return sum ? ir_binary(builder, IR_ADD, sum, term) : term;
}

// `memory` is NULL for a position.
static ir_inst *follow_track(specializer *self, ir_inst *sum, int track, const ir_memory *memory) {
    ps_track_key key =
        memory ? self->key->fields[memory->field].track : self->key->positions[track];
    bool is_result = memory && self->key->job != PS_JOB_SCAN &&
                     self->signature->params[self->signature->fields[memory->field].param].role ==
                         PS_ROLE_ACCUMULATOR;
    for (int axis = 0; axis < (is_result ? self->key->kept_rank : self->key->rank); axis++) {
        if (key.still >> axis & 1)
            continue;
        ir_inst *coordinate =
            ir_emit(&self->rewriter.builder, (ir_inst){.op = IR_COORD,
                                                       .type = self->scheduler->index_type,
                                                       .detail.axis = (int16_t)axis,
                                                       .high = size_limit(self->scheduler)});
        ir_inst *stride = key.unit >> axis & 1
                              ? index_constant(self, memory ? ir_memory_span(memory, 0) : 1)
                              : stride_slot(self, memory, PS_SLOT_LOOP_STRIDE, track, axis);
        sum = add_term(self, sum, coordinate, stride);
    }
    return sum;
}

static ir_inst *position(specializer *self, int track) {
    return follow_track(self, slot(self, PS_SLOT_START, track, 0), track, NULL);
}

static ir_inst *position_in_field(specializer *self, int field, int track) {
    ir_builder *builder = &self->rewriter.builder;
    ps_field_key key = self->key->fields[field];
    if (!key.resized_rank)
        return key.broadcast_axes >> track & 1 ? index_constant(self, 0) : position(self, track);
    if (track >= key.resized_rank)
        return index_constant(self, 0);
    int axis = self->signature->fields[field].rank + track;
    ir_inst *scaled = ir_convert(builder, PS_U64, position(self, track));
    scaled = ir_binary(builder, IR_MUL, scaled,
                       ir_convert(builder, PS_U64, slot(self, PS_SLOT_EXTENT, field, axis)));
    ir_inst *extent = ir_convert(builder, PS_U64, slot(self, PS_SLOT_DOMAIN_EXTENT, 0, track));
    return ir_convert(builder, self->scheduler->index_type,
                      ir_binary(builder, IR_DIV, scaled, extent));
}

static ir_inst *element_offset(specializer *self, const ir_memory *memory) {
    int resized_rank = self->key->fields[memory->field].resized_rank;
    if (!resized_rank)
        return follow_track(self, NULL, PS_TRACK_FIELDS + memory->field, memory);
    ir_inst *sum = NULL;
    for (int track = 0; track < resized_rank; track++) {
        ir_inst *index = position_in_field(self, memory->field, track);
        sum = add_term(
            self, sum, index,
            stride_slot(self, memory, PS_SLOT_STRIDE, memory->field, memory->rank + track));
    }
    return sum;
}

static ir_inst *add_subscript(specializer *self, ir_inst *sum, const ir_memory *memory, int axis,
                              ir_inst *index) {
    int64_t natural = ir_memory_span(memory, axis + 1);
    bool is_fixed = natural && self->key->fields[memory->field].flags & PS_FIELD_PACKED;
    return add_term(self, sum, index,
                    is_fixed ? index_constant(self, natural)
                             : stride_slot(self, memory, PS_SLOT_STRIDE, memory->field,
                                           memory->rank - 1 - axis));
}

static ir_inst *offset(specializer *self, const ir_inst *old) {
    ir_inst *sum = old->detail.kind ? element_offset(self, old->memory) : NULL;
    for (int axis = 0; axis < old->arg_count; axis++)
        sum = add_subscript(self, sum, old->memory, axis,
                            ir_mapped(&self->rewriter, old->args[axis]));
    return sum ? sum : index_constant(self, 0);
}

static ir_inst *constant(specializer *self, const ir_inst *old) {
    ir_builder *builder = &self->rewriter.builder;
    const ir_memory *memory = old->memory;
    int64_t part = old->detail.index;
    if (self->key->fields[memory->field].flags & PS_FIELD_IN_MEMORY) {
        ir_inst *sum = NULL;
        for (int axis = memory->rank - 1; axis >= 0; part /= memory->lengths[axis--])
            sum = add_subscript(self, sum, memory, axis,
                                index_constant(self, part % memory->lengths[axis]));
        return ir_load(builder, memory, sum ? sum : index_constant(self, 0));
    }
    int param = self->signature->fields[memory->field].param;
    int64_t byte = part * ps_scalar_bytes(memory->type);
    for (int i = self->signature->params[param].first_field; i < memory->field; i++) {
        const ir_memory *earlier = self->scheduler->kernel->field_memories[i];
        byte += ir_memory_span(earlier, 0) * ps_scalar_bytes(earlier->type);
    }
    return ir_emit(builder, (ir_inst){.op = IR_SLOT,
                                      .type = old->type,
                                      .name = old->name,
                                      .detail = {.kind = PS_SLOT_VALUE,
                                                 .axis = (int16_t)param,
                                                 .index = (int32_t)byte}});
}

static ir_inst *extent(specializer *self, const ir_inst *old) {
    const ir_memory *memory = old->memory;
    return slot(self, PS_SLOT_EXTENT, memory->field, memory->rank - 1 - old->detail.axis);
}

static void result_or_identity(specializer *self, const ir_inst *old) {
    ir_builder *builder = &self->rewriter.builder;
    const ir_accumulator *accumulator = &self->scheduler->kernel->accumulators[old->detail.index];
    ir_inst *is_real =
        self->rule == PS_RESULTS_OF_ACTIVE_LANES
            ? ir_emit(builder, (ir_inst){.op = IR_IS_ACTIVE, .type = PS_BOOL})
            : ir_cast(builder, PS_BOOL,
                      ir_emit(builder, ps_param_model(self->scheduler, PS_LAUNCH_HAS_INITIAL)));
    ir_result(builder, old->detail.index,
              ir_select(builder, is_real, ir_mapped(&self->rewriter, old->args[0]),
                        ir_constant(builder, accumulator->type, accumulator->identity)));
}

static bool is_fresh_element(const specializer *self, const ir_memory *memory) {
    return memory->space == IR_FIELD && memory->is_stable &&
           self->key->fields[memory->field].flags & PS_FIELD_FRESH;
}

static bool stores_what_was_there(const specializer *self, const ir_inst *store) {
    const ir_inst *value = store->args[1];
    return self->scheduler->kernel->optimize && store->memory->is_stable && value->op == IR_LOAD &&
           value->memory == store->memory && value->args[0] == store->args[0] &&
           !is_fresh_element(self, store->memory);
}

// The load needs clamps, since it runs even in lanes that a check has switched off.
static ir_inst *add_in_place(specializer *self, const ir_inst *atomic) {
    ir_rewriter *rewriter = &self->rewriter;
    ir_builder *builder = &rewriter->builder;
    const ir_memory *memory = atomic->memory;
    ir_inst *clamped = NULL;
    for (int axis = 0; axis < memory->rank; axis++) {
        ir_inst *length = slot(self, PS_SLOT_EXTENT, memory->field, memory->rank - 1 - axis);
        ir_inst *index =
            ir_convert(builder, length->type, ir_mapped(rewriter, atomic->args[0]->args[axis]));
        index = ir_binary(builder, IR_MIN, ir_with_integer(builder, IR_MAX, index, 0),
                          ir_with_integer(builder, IR_ADD, length, -1));
        clamped = add_subscript(self, clamped, memory, axis, index);
    }
    ir_inst *old = ir_load(builder, memory, clamped);
    ir_store(builder, memory, ir_mapped(rewriter, atomic->args[0]),
             ir_binary(builder, IR_ADD, old, ir_mapped(rewriter, atomic->args[1])));
    return old;
}

static ir_inst *update(specializer *self, const ir_inst *atomic) {
    if (atomic->memory->space == IR_FIELD && self->scheduler->bins[atomic->memory->field])
        return ps_update_bin(self->scheduler, &self->rewriter, atomic);
    return ps_adds_to_own_element(self->scheduler, atomic) ? add_in_place(self, atomic)
                                                           : ir_copy(&self->rewriter, atomic);
}

static ir_inst *as_long(specializer *self, ir_inst *index) {
    return ir_convert(&self->rewriter.builder, PS_I64, index);
}

static ir_inst *rewrite(ir_rewriter *rewriter, const ir_inst *old) {
    specializer *self = (specializer *)rewriter;
    switch (old->op) {
    case IR_POSITION:
        return as_long(self, position(self, ps_track_of_axis(self->key, old->detail.axis)));
    case IR_FLAT_POSITION:
        return as_long(self, position(self, PS_TRACK_FLAT));
    case IR_ORDINAL:
        return as_long(self, position(self, PS_TRACK_ORDINAL));
    case IR_INPUT_POSITION:
        return as_long(
            self, position_in_field(self, self->signature->params[old->detail.index].first_field,
                                    ps_track_of_axis(self->key, old->detail.axis)));
    case IR_EXTENT:
        return as_long(self, extent(self, old));
    case IR_CONSTANT:
        return constant(self, old);
    case IR_OFFSET:
        return offset(self, old);
    case IR_LOAD:
        return is_fresh_element(self, old->memory) ? ir_integer(&rewriter->builder, old->type, 0)
                                                   : ir_copy(rewriter, old);
    case IR_STORE:
        return stores_what_was_there(self, old) ? NULL : ir_copy(rewriter, old);
    case IR_ATOMIC:
        return update(self, old);
    case IR_RESULT:
        if (self->rule == PS_RESULTS_AS_THEY_ARE)
            return ir_copy(rewriter, old);
        result_or_identity(self, old);
        return NULL;
    default:
        return ir_copy(rewriter, old);
    }
}

const ir_function *ps_specialize_rolled(const ps_scheduler *self, const ir_function *function,
                                        ps_result_rule rule) {
    specializer pass = {
        .scheduler = self, .key = self->key, .signature = &self->kernel->signature, .rule = rule};
    bool runs_instance = function == self->kernel->element ||
                         (function == self->kernel->finish && self->kernel->finishes_by_pushing);
    if (runs_instance && ir_locates_faults(self->kernel))
        function = ir_locate_faults(self->arena, function);
    if (!self->kernel->optimize)
        return ir_rewrite(&pass.rewriter, self->arena, function, false, rewrite);
    return ir_rewrite_and_simplify(&pass.rewriter, self->arena, function, rewrite);
}

const ir_function *ps_specialize(const ps_scheduler *self, const ir_function *function,
                                 ps_result_rule rule) {
    return ps_unroll_short_loops(self, ps_specialize_rolled(self, function, rule));
}
