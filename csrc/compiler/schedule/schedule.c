// Chooses the frame, and how many instances a work-item takes at once.
#include "compiler/schedule/schedule.h"

#include "compiler/passes/subscripts/indices.h"

enum {
    // Past this, drivers take too long over anything but plain code.
    MAX_TUNED_INSTRUCTIONS = 12000,
    MAX_SHORT_INSTRUCTIONS = 100,
    GPU_GROUP_SIZE = 256,
    TILE_SIDE = 4,
    TALL_TILE_ROWS = 8,
    PRODUCT_GROUP_SIZE = 128,
    PRODUCT_GROUP_WIDTH = 16,
    DENSE_STENCIL = 8, // Loads.
    WIDEST_STENCIL = 8,
    CARRIED_BYTES = 256
};

static int group_size_within(const ps_generator *self, int wanted) {
    while (wanted > 1 && (wanted > self->key->target.max_group_size ||
                          wanted * self->kernel->private_bytes > PS_MAX_GROUP_PRIVATE_BYTES))
        wanted /= 2;
    return wanted;
}

// As in a matrix product: each load serves a whole row or column of the tile.
static bool is_product(const ps_traits *found) {
    return found->loops_over_rows && found->loops_over_columns;
}

// The tile's share of `wanted`, so that what its loops carry stays in registers.
static int carried_size(const ps_generator *self, const ps_traits *found, int wanted, int bytes) {
    while (wanted > 1 && wanted * found->carried_bytes > bytes)
        wanted /= 2;
    return ps_tile_size(self, found, wanted);
}

static void tile_product(const ps_generator *self, const ps_traits *found, ps_layout *layout) {
    // Rows and columns share their subscripts, which leaves at most three quarters of the work.
    ps_traits shared = *found;
    shared.size -= found->size / 4;
    int size = carried_size(self, &shared, TILE_SIDE * TALL_TILE_ROWS, CARRIED_BYTES);
    layout->lanes = size >= TILE_SIDE * TILE_SIDE ? TILE_SIDE : 1;
    layout->rows = size / layout->lanes;
    layout->is_pitched = !found->can_widen || found->has_stray_gathers;
    layout->widest_group = PRODUCT_GROUP_WIDTH;
    layout->group_size = group_size_within(self, PRODUCT_GROUP_SIZE);
}

// Each work-item reads whole sectors of a transposed input, and its group reads whole lines.
static void tile_transposition(const ps_generator *self, const ps_traits *found,
                               ps_layout *layout) {
    if (found->can_widen && found->widest_element)
        layout->lanes = ps_tile_size(self, found, TILE_SIDE);
    int rows = layout->lanes > 1 ? TALL_TILE_ROWS : TILE_SIDE;
    layout->rows = ps_tile_size(self, found, layout->lanes * rows) / layout->lanes;
    layout->widest_group = PS_WARP / layout->lanes;
}

// Rows of a tile share a stencil's loads, and a warp still reads consecutive words. Lanes share
// them too, which repays the registers only where there are many loads for each byte.
static void tile_stencil(const ps_generator *self, const ps_traits *found, ps_layout *layout) {
    bool is_dense = found->run_gathers >= DENSE_STENCIL && !found->has_stray_gathers;
    if (found->can_widen && found->widest_element && !found->has_loops &&
        (is_dense || found->widest_element < 4)) {
        int lanes = found->has_stray_gathers ? TILE_SIDE : ps_lanes_for_wide_access(found);
        layout->lanes = ps_tile_size(self, found, lanes < WIDEST_STENCIL ? lanes : WIDEST_STENCIL);
    }
    // Sharing leaves about half of a dense stencil's operations.
    int sharing = is_dense && layout->lanes > 1 ? 2 : 1;
    int size = sharing * ps_tile_size(self, found, layout->lanes * TILE_SIDE / sharing);
    layout->rows = size / layout->lanes;
}

// Wide stores of triples would each fill only part of every sector, so those go three words apiece.
static int adjacent_lanes(const ps_traits *found) {
    enum { THREE_WORDS = 12 };
    if (!found->stores_triples || found->widest_element % 3)
        return ps_lanes_for_wide_access(found);
    return THREE_WORDS % found->widest_element ? 1 : THREE_WORDS / found->widest_element;
}

static void tile_map(const ps_generator *self, const ps_traits *found, ps_layout *layout) {
    if (is_product(found)) {
        tile_product(self, found, layout);
    } else if (found->is_transposed && !found->has_loops) {
        tile_transposition(self, found, layout);
    } else if (found->has_varying_gathers && self->key->rank > 1) {
        tile_stencil(self, found, layout);
    } else if (found->has_loops && (!found->loops_over_columns || found->walks_rows)) {
        // Such kernels often have few instances, and need them all to fill the device.
        // Two share the loads of what all instances read alike.
        layout->lanes =
            found->loops_over_all && !found->walks_rows && found->size <= MAX_SHORT_INSTRUCTIONS
                ? ps_tile_size(self, found, 2)
                : 1;
        layout->is_pitched = true;
    } else if (!found->has_loops && found->can_widen && found->widest_element &&
               !found->has_stray_gathers) {
        layout->lanes = ps_tile_size(self, found, adjacent_lanes(found));
    } else {
        layout->lanes = ps_tile_size(self, found, TILE_SIDE);
        layout->is_pitched = true;
    }
    layout->has_long_tiles = found->has_loops && layout->lanes * layout->rows > 1;
}

// One vector's work is often a chain in which each operation waits for the last. A block of vectors
// fills those waits, and shares the loads that its rows have in common.
static void vectorize_map(const ps_generator *self, const ps_traits *found, ps_layout *layout) {
    layout->lanes = ps_simd_lanes(self, found);
    layout->is_simd = layout->lanes > 1;
    if (!layout->is_simd || found->walks_rows)
        return;
    int vectors = found->has_loops
                      ? carried_size(self, found, TILE_SIDE, CARRIED_BYTES / layout->lanes)
                      : ps_tile_size(self, found, layout->lanes);
    if (found->has_loops ? self->key->rank > 1 && found->has_varying_gathers : found->is_transposed)
        layout->rows = vectors;
    else if (found->has_loops || found->has_slow_math)
        layout->pairs_vectors = vectors > 1 && found->size <= MAX_SHORT_INSTRUCTIONS;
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
    ps_traits found = ps_examine(self, ir_without_read_checks(self->arena, kernel, element));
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
