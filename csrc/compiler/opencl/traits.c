// What an element's body is like, and how many instances of it fit side by side.
#include "compiler/opencl/schedule.h"

enum {
    MAX_TILE_INSTRUCTIONS = 1600,
    MAX_MOSTLY_ATOMIC_INSTRUCTIONS = 18,
    MAX_TILE_BYTES = 256, // Of `<>` data that a work-item holds in registers.
    SIMD_LANES = 16
};

static bool is_stream_field(const ps_generator *self, const ir_memory *memory) {
    const ps_kernel_signature *signature = &self->kernel->signature;
    return memory->space == IR_FIELD && !signature->fields[memory->field].is_subscripted &&
           signature->params[signature->fields[memory->field].param].role != PS_ROLE_CONSTANT;
}

static void note_stream_access(const ps_generator *self, ps_traits *found,
                               const ir_memory *memory) {
    ps_field_key key = self->key->fields[memory->field];
    int axis = ps_lane_axis(self->key);
    if (key.track.still >> axis & 1 && !key.resized_rank)
        return;
    int bytes = ps_scalar_bytes(memory->type) * (int)ir_memory_span(memory, 0);
    found->element_bytes += ps_scalar_bytes(memory->type);
    found->widest_element = bytes > found->widest_element ? bytes : found->widest_element;
    found->can_widen &= (key.track.unit >> axis & 1) && (key.flags & PS_FIELD_ALIGNED);
}

ps_traits ps_examine(const ps_generator *self, const ir_function *element) {
    ps_traits found = {.can_widen = true};
    ir_divergence divergence = ir_find_divergence(self->arena, element, ~0U);
    IR_FOR_EACH (inst, element) {
        bool is_varying = divergence.is_varying[inst->id];
        found.size++;
        found.has_atomics |= inst->op == IR_ATOMIC;
        found.has_slow_math |= inst->op == IR_MATH && !ir_is_cheap_math((ir_math)inst->detail.kind);
        found.has_loops |= inst->op == IR_LOOP;
        found.has_varying_loops |= inst->op == IR_LOOP && is_varying;
        for (int i = 0; i < inst->arg_count; i++)
            found.has_spin_loop |= inst->args[i]->op == IR_ATOMIC && ir_is_inside(inst, IR_LOOP);
        if (inst->op != IR_LOAD && inst->op != IR_STORE)
            continue;
        if (is_stream_field(self, inst->memory))
            note_stream_access(self, &found, inst->memory);
        else
            found.has_varying_gathers |= is_varying && inst->memory->space == IR_FIELD;
    }
    return found;
}

int ps_simd_lanes(const ps_generator *self, const ps_traits *found) {
    int lanes = self->kernel->signature.uses_double ? SIMD_LANES / 2 : SIMD_LANES;
    bool fits = lanes * self->kernel->private_bytes <= PS_MAX_GROUP_PRIVATE_BYTES;
    // Atomics go one lane at a time, which costs more than vectors save on a little arithmetic.
    bool is_mostly_atomics = found->has_atomics && found->size <= MAX_MOSTLY_ATOMIC_INSTRUCTIONS;
    return fits && !found->has_spin_loop && !is_mostly_atomics ? lanes : 1;
}

int ps_tile_size(const ps_generator *self, const ps_traits *found, int wanted) {
    if (self->kernel->private_bytes || found->has_varying_loops)
        return 1;
    while (wanted > 1 && (wanted * found->size > MAX_TILE_INSTRUCTIONS ||
                          wanted * found->element_bytes > MAX_TILE_BYTES))
        wanted /= 2;
    return wanted;
}

int ps_lanes_for_wide_access(const ps_traits *found) {
    int lanes = 1;
    while (lanes * found->widest_element % PS_WIDE_ACCESS_BYTES)
        lanes *= 2;
    return lanes;
}
