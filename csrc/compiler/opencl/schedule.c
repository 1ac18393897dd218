// Chooses the frame, and how many instances a work-item takes at once.
#include "compiler/opencl/schedule.h"

enum {
    // Past this, drivers take too long over anything but plain code.
    MAX_TUNED_INSTRUCTIONS = 12000,
    MAX_SHORT_INSTRUCTIONS = 100,
    GPU_GROUP_SIZE = 256,
    TILE_SIDE = 4
};

static int group_size_within(const ps_generator *self, int wanted) {
    while (wanted > 1 && (wanted > self->key->target.max_group_size ||
                          wanted * self->kernel->private_bytes > PS_MAX_GROUP_PRIVATE_BYTES))
        wanted /= 2;
    return wanted;
}

static void tile_map(const ps_generator *self, const ps_traits *found, ps_layout *layout) {
    bool has_rows = self->key->rank > 1;
    if (found->has_varying_gathers && has_rows) {
        // Rows of a tile share a stencil's loads, and a warp still reads consecutive words.
        layout->rows = ps_tile_size(self, found, TILE_SIDE);
        if (found->can_widen && found->widest_element && found->widest_element < 4)
            layout->lanes = ps_tile_size(self, found, layout->rows * TILE_SIDE) / layout->rows;
    } else if (found->has_loops) {
        // Such kernels often have few instances, and need them all to fill the device.
        layout->lanes = 1;
    } else if (found->can_widen && found->widest_element && !found->has_varying_gathers) {
        layout->lanes = ps_tile_size(self, found, ps_lanes_for_wide_access(found));
    } else {
        layout->lanes = ps_tile_size(self, found, TILE_SIDE);
        layout->is_pitched = true;
    }
}

static void vectorize_map(const ps_generator *self, const ps_traits *found, ps_layout *layout) {
    layout->lanes = ps_simd_lanes(self, found);
    layout->is_simd = layout->lanes > 1;
    layout->pairs_vectors = layout->is_simd && found->has_slow_math && !found->has_loops &&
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
    ps_traits found = ps_examine(self, element);
    if (found.size > MAX_TUNED_INSTRUCTIONS)
        return layout;
    layout.has_loops = found.has_loops;
    layout.has_short_body =
        found.size <= MAX_SHORT_INSTRUCTIONS && !found.has_loops && !found.has_slow_math;
    bool is_for_cpu = self->key->target.schedule == PS_SCHEDULE_CPU;
    if (is_for_cpu)
        layout.group_size = 1;
    if (job != PS_JOB_MAP) {
        ps_schedule_fold(self, &found, &layout);
        return layout;
    }
    layout.frame = is_for_cpu ? PS_FRAME_MAP_CPU : PS_FRAME_MAP_GPU;
    (is_for_cpu ? vectorize_map : tile_map)(self, &found, &layout);
    return layout;
}
