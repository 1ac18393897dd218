// Chooses the frame, and how many instances a work-item takes at once.
#include "compiler/opencl/generator.h"

enum {
    MAX_TUNED_INSTRUCTIONS =
        12000, // Past this, drivers take too long over anything but plain code.
    MAX_TILE_INSTRUCTIONS = 1600,
    MAX_SHORT_INSTRUCTIONS = 100,
    MAX_MOSTLY_ATOMIC_INSTRUCTIONS = 18,
    MAX_TILE_BYTES = 256,                  // Of `<>` data that a work-item holds in registers.
    MAX_GROUP_PRIVATE_BYTES = 1024 * 1024, // A CPU driver puts these on one thread's stack.
    MAX_TEAM_ACCUMULATOR_BYTES = 48,       // A team needs two in local memory for each member.
    GPU_GROUP_SIZE = 256,
    SIMD_LANES = 16,
    TILE_SIDE = 4,
    FOLD_BYTES_PER_MEMBER = 32
};

typedef struct {
    int size;
    int widest_element, element_bytes; // Of the `<>` fields that move along the lane axis.
    bool has_atomics, has_slow_math, has_loops, has_varying_loops, has_varying_gathers;
    bool has_spin_loop; // It may wait for another instance, which a lane beside it would never be.
    bool can_widen;
} traits;

static bool is_stream_field(const ps_generator *self, const ir_memory *memory) {
    const ps_kernel_signature *signature = &self->kernel->signature;
    return memory->space == IR_FIELD && !signature->fields[memory->field].is_subscripted &&
           signature->params[signature->fields[memory->field].param].role != PS_ROLE_CONSTANT;
}

static void note_stream_access(const ps_generator *self, traits *found, const ir_memory *memory) {
    ps_field_key key = self->key->fields[memory->field];
    int axis = ps_lane_axis(self->key);
    if (key.track.still >> axis & 1 && !key.resized_rank)
        return;
    int bytes = ps_scalar_bytes(memory->type) * (int)ir_memory_span(memory, 0);
    found->element_bytes += ps_scalar_bytes(memory->type);
    found->widest_element = bytes > found->widest_element ? bytes : found->widest_element;
    found->can_widen &= (key.track.unit >> axis & 1) && (key.flags & PS_FIELD_ALIGNED);
}

static traits examine(const ps_generator *self, const ir_function *element) {
    traits found = {.can_widen = true};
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

static int group_size_within(const ps_generator *self, int wanted) {
    while (wanted > 1 && (wanted > self->key->target.max_group_size ||
                          wanted * self->kernel->private_bytes > MAX_GROUP_PRIVATE_BYTES))
        wanted /= 2;
    return wanted;
}

static int simd_lanes(const ps_generator *self, const traits *found) {
    int lanes = self->kernel->signature.uses_double ? SIMD_LANES / 2 : SIMD_LANES;
    bool fits = lanes * self->kernel->private_bytes <= MAX_GROUP_PRIVATE_BYTES;
    // Atomics go one lane at a time, which costs more than vectors save on a little arithmetic.
    bool is_mostly_atomics = found->has_atomics && found->size <= MAX_MOSTLY_ATOMIC_INSTRUCTIONS;
    return fits && !found->has_spin_loop && !is_mostly_atomics ? lanes : 1;
}

// The most instances, up to `wanted`, that are worth interleaving.
static int tile_size(const ps_generator *self, const traits *found, int wanted) {
    if (self->kernel->private_bytes || found->has_varying_loops)
        return 1;
    while (wanted > 1 && (wanted * found->size > MAX_TILE_INSTRUCTIONS ||
                          wanted * found->element_bytes > MAX_TILE_BYTES))
        wanted /= 2;
    return wanted;
}

// The fewest of the widest elements that fill whole wide accesses.
static int lanes_for_wide_access(const traits *found) {
    int lanes = 1;
    while (lanes * found->widest_element % PS_WIDE_ACCESS_BYTES)
        lanes *= 2;
    return lanes;
}

static void tile_map(const ps_generator *self, const traits *found, ps_layout *layout) {
    bool has_rows = self->key->rank > 1;
    if (found->has_varying_gathers && has_rows) {
        // Rows of a tile share a stencil's loads, and a warp still reads consecutive words.
        layout->rows = tile_size(self, found, TILE_SIDE);
        if (found->can_widen && found->widest_element && found->widest_element < 4)
            layout->lanes = tile_size(self, found, layout->rows * TILE_SIDE) / layout->rows;
    } else if (found->has_loops) {
        // Such kernels often have few instances, and need them all to fill the device.
        layout->lanes = 1;
    } else if (found->can_widen && found->widest_element && !found->has_varying_gathers) {
        layout->lanes = tile_size(self, found, lanes_for_wide_access(found));
    } else {
        layout->lanes = tile_size(self, found, TILE_SIDE);
        layout->is_pitched = true;
    }
}

static int accumulator_bytes(const ir_kernel *kernel) {
    int bytes = 0;
    for (int i = 0; i < kernel->accumulator_count; i++)
        bytes += ps_scalar_bytes(kernel->accumulators[i].type);
    return bytes;
}

// How elements group must not depend on alignment, or equal inputs would give different sums.
static void tile_fold(const ps_generator *self, const traits *found, ps_layout *layout) {
    int wide_lanes = found->widest_element ? lanes_for_wide_access(found) : 1;
    if (self->key->job == PS_JOB_FOLD_ACROSS) {
        if (found->can_widen && !self->key->is_ragged)
            layout->lanes = tile_size(
                self, found, wide_lanes < PS_MAX_LANES_ACROSS ? wide_lanes : PS_MAX_LANES_ACROSS);
        return;
    }
    if (accumulator_bytes(self->kernel) > MAX_TEAM_ACCUMULATOR_BYTES ||
        layout->group_size < PS_WARP)
        return;
    layout->frame = PS_FRAME_FOLD_TEAM;
    while (wide_lanes < PS_WIDE_ACCESS_BYTES &&
           wide_lanes * found->element_bytes < FOLD_BYTES_PER_MEMBER)
        wide_lanes *= 2;
    layout->lanes = found->has_loops ? 1 : tile_size(self, found, wide_lanes);
}

static void tune_for_cpu(const ps_generator *self, const traits *found, ps_layout *layout) {
    layout->group_size = 1;
    if (self->key->job == PS_JOB_MAP)
        layout->frame = PS_FRAME_MAP_CPU;
    // Lanes along a fold would take its elements out of order.
    bool keeps_order =
        self->key->job == PS_JOB_FOLD_ALONG && self->kernel->signature.form == PS_FORM_ORDERED_FOLD;
    if (self->key->job != PS_JOB_SCAN && !keeps_order)
        layout->lanes = simd_lanes(self, found);
    layout->is_simd = layout->lanes > 1;
    layout->pairs_vectors = layout->frame == PS_FRAME_MAP_CPU && layout->is_simd &&
                            found->has_slow_math && !found->has_loops &&
                            found->size <= MAX_SHORT_INSTRUCTIONS && !self->kernel->private_bytes;
}

ps_layout ps_choose_layout(const ps_generator *self, const ir_function *element) {
    const ir_kernel *kernel = self->kernel;
    ps_job job = self->key->job;
    ps_layout layout = {.frame = kernel->combine ? PS_FRAME_FOLD_SERIAL : PS_FRAME_MAP_PLAIN,
                        .lanes = 1,
                        .rows = 1,
                        .has_bins = self->bin_bytes > 0,
                        .has_loops = true,
                        .group_size = group_size_within(self, GPU_GROUP_SIZE)};
    if (job == PS_JOB_SCAN)
        layout.frame = PS_FRAME_SCAN;
    if (kernel->signature.group_size)
        layout.group_size = kernel->signature.group_size;
    if (!kernel->optimize || kernel->signature.group_size || job == PS_JOB_GENERAL)
        return layout;
    traits found = examine(self, element);
    if (found.size > MAX_TUNED_INSTRUCTIONS)
        return layout;
    layout.has_loops = found.has_loops;
    layout.has_short_body =
        found.size <= MAX_SHORT_INSTRUCTIONS && !found.has_loops && !found.has_slow_math;
    if (self->key->target.schedule == PS_SCHEDULE_CPU) {
        tune_for_cpu(self, &found, &layout);
    } else if (job == PS_JOB_MAP) {
        layout.frame = PS_FRAME_MAP_GPU;
        tile_map(self, &found, &layout);
    } else if (job != PS_JOB_SCAN) {
        tile_fold(self, &found, &layout);
    }
    return layout;
}
