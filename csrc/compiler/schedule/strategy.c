// Chooses the template, and how many instances a work-item takes at once.
#include "compiler/schedule/scheduler.h"

#include "compiler/passes/subscripts/indices.h"
#include "compiler/passes/work.h"

enum {
    // Past this, drivers take too long over anything but plain code.
    MAX_TUNED_INSTRUCTIONS = 12000,
    MAX_SHORT_INSTRUCTIONS = 100,
    GPU_GROUP_SIZE = 256,
    TILE_SIDE = 4,
    TALL_TILE_ROWS = 8,
    DENSE_STENCIL = 5, // Loads.
    WIDEST_STENCIL = 8,
    CARRIED_BYTES = 256
};

static int group_size_within(const ps_scheduler *self, int wanted) {
    while (wanted > 1 && (wanted > self->key->target.max_group_size ||
                          wanted * self->kernel->private_bytes > PS_MAX_GROUP_PRIVATE_BYTES))
        wanted /= 2;
    return wanted;
}

// The tile's share of `wanted`, so that what its loops carry stays in registers.
static int carried_size(const ps_scheduler *self, const ps_traits *found, int wanted, int bytes) {
    while (wanted > 1 && wanted * found->carried_bytes > bytes)
        wanted /= 2;
    return ps_tile_size(self, found, wanted);
}

// Each work-item reads whole sectors of a transposed input, and its group reads whole lines.
static void tile_transposition(const ps_scheduler *self, const ps_traits *found,
                               ps_strategy *strategy) {
    if (found->can_widen && found->widest_element)
        strategy->width = ps_tile_size(self, found, TILE_SIDE);
    int rows = strategy->width > 1 ? TALL_TILE_ROWS : TILE_SIDE;
    strategy->height = ps_tile_size(self, found, strategy->width * rows) / strategy->width;
    strategy->widest_group = PS_WARP / strategy->width;
}

// Rows of a tile share a stencil's loads, and a warp still reads consecutive words. Columns share
// them too, which repays the registers only where there are many loads for each byte.
static void tile_stencil(const ps_scheduler *self, const ps_traits *found, ps_strategy *strategy) {
    bool is_dense = found->run_gathers >= DENSE_STENCIL && !found->has_stray_gathers;
    if (found->can_widen && found->widest_element && !found->body.has_loops &&
        (is_dense || found->widest_element < 4)) {
        int width = found->has_stray_gathers ? TILE_SIDE : ps_width_for_wide_access(found);
        strategy->width =
            ps_tile_size(self, found, width < WIDEST_STENCIL ? width : WIDEST_STENCIL);
    }
    // Sharing leaves about half of the operations, if they are mostly loads and their subscripts.
    bool is_mostly_loads = found->float_operations <= 2 * found->run_gathers;
    int sharing = is_dense && is_mostly_loads && strategy->width > 1 ? 2 : 1;
    // Single bytes keep too little in flight, unless there are many.
    int rows = found->widest_element == 1 && strategy->width == 1 ? TALL_TILE_ROWS : TILE_SIDE;
    int size = sharing * ps_tile_size(self, found, strategy->width * rows / sharing);
    strategy->height = size / strategy->width;
}

// Wide stores of triples would each fill only part of every sector, so those go three words apiece.
static int adjacent_width(const ps_traits *found) {
    enum { THREE_WORDS = 12 };
    if (!found->stores_triples || found->widest_element % 3)
        return ps_width_for_wide_access(found);
    return THREE_WORDS % found->widest_element ? 1 : THREE_WORDS / found->widest_element;
}

static void tile_map(const ps_scheduler *self, const ps_traits *found, ps_strategy *strategy) {
    if (self->key->sizes.has_few_instances)
        return;
    if (found->is_transposed && !found->body.has_loops) {
        tile_transposition(self, found, strategy);
    } else if (found->has_varying_gathers && self->key->rank > 1) {
        tile_stencil(self, found, strategy);
    } else if (found->body.has_loops && (!found->loops_over_columns || found->walks_rows)) {
        // Such kernels may have only just enough instances to fill the device.
        // Two share the loads of what all instances read alike.
        strategy->width = found->loops_over_all && !found->walks_rows &&
                                  found->body.instructions <= MAX_SHORT_INSTRUCTIONS
                              ? ps_tile_size(self, found, 2)
                              : 1;
        strategy->is_pitched = true;
    } else if (!found->body.has_loops && found->can_widen && found->widest_element &&
               !found->has_stray_gathers) {
        strategy->width = ps_tile_size(self, found, adjacent_width(found));
    } else {
        strategy->width = ps_tile_size(self, found, TILE_SIDE);
        strategy->is_pitched = true;
    }
}

// Vectors that are always cut short load slowly, which only much arithmetic repays. But slow
// functions would round differently in scalars.
static bool suits_scalars(const ps_scheduler *self, const ps_traits *found) {
    enum { INSTRUCTIONS_PER_LOAD = 12 }; // With its subscripts.
    if (!self->key->short_count || self->key->short_axis != ps_inner_axis(self->key))
        return false;
    int loads = 0;
    IR_FOR_EACH (inst, self->element)
        loads += inst->op == IR_LOAD;
    return !found->body.has_slow_math && found->body.instructions <= INSTRUCTIONS_PER_LOAD * loads;
}

// Whether a tile can have the whole of a short axis. Its accesses then lie side by side, as those
// to a vector's components do.
static bool spans_short_axis(const ps_scheduler *self, const ps_traits *found) {
    int count = self->key->short_count;
    return count && self->key->short_axis == ps_inner_axis(self->key) - 1 &&
           ps_tile_size(self, found, count) == count;
}

// One vector's work is often a chain in which each operation waits for the last. A tile of vectors
// fills those waits, and shares the loads that its rows have in common.
static void vectorize_map(const ps_scheduler *self, const ps_traits *found, ps_strategy *strategy) {
    strategy->width = suits_scalars(self, found) ? 1 : ps_simd_lanes(self, found);
    strategy->is_simd = strategy->width > 1;
    if (strategy->is_simd && spans_short_axis(self, found))
        strategy->height = self->key->short_count;
    if (!strategy->is_simd || strategy->height > 1 || found->walks_rows)
        return;
    int vectors = found->body.has_loops
                      ? carried_size(self, found, TILE_SIDE, CARRIED_BYTES / strategy->width)
                      : ps_tile_size(self, found, strategy->width);
    if (found->body.has_loops ? self->key->rank > 1 && found->has_varying_gathers
                              : found->is_transposed)
        strategy->height = vectors;
    else if (!found->body.has_loops && !found->body.has_slow_math)
        strategy->height = ps_rows_to_share_loads(self, vectors);
    else
        strategy->pairs_vectors = vectors > 1 && found->body.instructions <= MAX_SHORT_INSTRUCTIONS;
}

// Every step must be whole, and lie within one row.
static void vectorize_groups(const ps_scheduler *self, const ps_traits *found,
                             ps_strategy *strategy) {
    enum { FEWEST_LANES = 8 };
    int lanes = ps_simd_lanes(self, found);
    while (strategy->group_size % lanes)
        lanes /= 2;
    strategy->is_simd = lanes >= FEWEST_LANES && self->key->target.schedule == PS_SCHEDULE_CPU &&
                        !(self->key->flags & PS_KEY_RAGGED);
    strategy->width = strategy->is_simd ? lanes : 1;
}

ps_strategy ps_choose_strategy(const ps_scheduler *self, const ir_function *element) {
    const ir_kernel *kernel = self->kernel;
    ps_job job = self->key->job;
    ps_strategy strategy = {.kind =
                                kernel->combine ? PS_TEMPLATE_FOLD_SERIAL : PS_TEMPLATE_MAP_PLAIN,
                            .width = 1,
                            .height = 1,
                            .has_bins = self->result->bin_bytes > 0,
                            .has_loops = true,
                            .group_size = group_size_within(self, GPU_GROUP_SIZE)};
    if (job == PS_JOB_SCAN)
        strategy.kind = PS_TEMPLATE_SCAN;
    if (kernel->signature.group_size)
        strategy.group_size = kernel->signature.group_size;
    if (kernel->signature.group_size && self->key->target.runs_whole_groups)
        strategy.kind = PS_TEMPLATE_MAP_GROUPS;
    if (!kernel->optimize || job == PS_JOB_GENERAL)
        return strategy;
    ps_traits found = ps_examine(self, ir_without_read_checks(self->arena, kernel, element));
    if (found.body.instructions > MAX_TUNED_INSTRUCTIONS)
        return strategy;
    if (strategy.kind == PS_TEMPLATE_MAP_GROUPS)
        vectorize_groups(self, &found, &strategy);
    if (kernel->signature.group_size)
        return strategy;
    strategy.has_loops = found.body.has_loops;
    strategy.work = strategy.has_loops ? 0 : (int)ir_count_work(element);
    strategy.has_short_body = found.body.instructions <= MAX_SHORT_INSTRUCTIONS &&
                              !found.body.has_loops && !found.body.has_slow_math;
    bool is_for_cpu = self->key->target.schedule == PS_SCHEDULE_CPU;
    if (is_for_cpu)
        strategy.group_size = 1;
    if (job != PS_JOB_MAP) {
        ps_choose_fold_strategy(self, &found, &strategy);
        return strategy;
    }
    strategy.kind = is_for_cpu ? PS_TEMPLATE_MAP_CPU : PS_TEMPLATE_MAP_GPU;
    (is_for_cpu ? vectorize_map : tile_map)(self, &found, &strategy);
    return strategy;
}
