// Chooses the frame of a reduction or a scan, and how many elements a step takes.
#include "compiler/opencl/schedule.h"

enum {
    MAX_TEAM_ACCUMULATOR_BYTES = 48, // A team needs two in local memory for each member.
    FOLD_BYTES_PER_MEMBER = 32
};

static int accumulator_bytes(const ir_kernel *kernel) {
    int bytes = 0;
    for (int i = 0; i < kernel->accumulator_count; i++)
        bytes += ps_scalar_bytes(kernel->accumulators[i].type);
    return bytes;
}

// How elements group must not depend on alignment, or equal inputs would give different sums.
static void tile_fold(const ps_generator *self, const ps_traits *found, ps_layout *layout) {
    int wide_lanes = found->widest_element ? ps_lanes_for_wide_access(found) : 1;
    if (self->key->job == PS_JOB_FOLD_ACROSS) {
        if (found->can_widen && !self->key->is_ragged)
            layout->lanes = ps_tile_size(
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
    layout->lanes = found->has_loops ? 1 : ps_tile_size(self, found, wide_lanes);
}

static void vectorize_fold(const ps_generator *self, const ps_traits *found, ps_layout *layout) {
    // Lanes along a fold would take its elements out of order.
    if (self->key->job == PS_JOB_FOLD_ALONG && self->kernel->signature.form == PS_FORM_ORDERED_FOLD)
        return;
    layout->lanes = ps_simd_lanes(self, found);
    layout->is_simd = layout->lanes > 1;
}

void ps_schedule_fold(const ps_generator *self, const ps_traits *found, ps_layout *layout) {
    if (self->key->job == PS_JOB_SCAN)
        return;
    bool is_for_cpu = self->key->target.schedule == PS_SCHEDULE_CPU;
    (is_for_cpu ? vectorize_fold : tile_fold)(self, found, layout);
}
