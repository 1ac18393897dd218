// Chooses the frame of a reduction or a scan, and how many elements a step takes.
#include "base/integers.h"
#include "compiler/schedule/schedule.h"

enum {
    MAX_TEAM_ACCUMULATOR_BYTES = 48, // Local memory holds at least one for each member.
    MAX_PACK_BYTES = 64,
    BLOCK_BYTES = 8192, // Of accumulators, which stay in a core's nearest cache.
    FOLD_BYTES_PER_MEMBER = 32,
    COLUMN_BYTES_IN_FLIGHT = 128,
    SCAN_BYTES_IN_FLIGHT = 60,
    SCAN_BYTES_PER_MEMBER = 96,    // Of local memory, of which any device has 32 KiB,
    NVIDIA_BYTES_PER_MEMBER = 184, // and NVIDIA's have 48.
    ONE_PASS_GROUP_SIZE = 256,     // A warp for each level of the tree, and one to extend it.
    LONG_BODY_LOADS = 4,
    SERIAL_RADIX = 8,
    MAX_SHORT_INSTRUCTIONS = 100,
    MAX_SHUFFLED_INSTRUCTIONS =
        400, // Moving values between lanes takes several copies of the step.
    MAX_SHUFFLED_SCALARS = 16
};

// Whole words, as in the generated struct.
static int accumulator_bytes(const ir_kernel *kernel) {
    int bytes = 0, largest = 4;
    for (int i = 0; i < kernel->accumulator_count; i++) {
        bytes += ps_scalar_bytes(kernel->accumulators[i].type);
        largest = (int)ps_greatest(largest, ps_scalar_bytes(kernel->accumulators[i].type));
    }
    return (int)ps_clamp((int64_t)(bytes + largest - 1) / largest * largest, largest, INT32_MAX);
}

// A loop counts as endless.
static bool is_shorter_than(const ir_function *function, int limit) {
    IR_FOR_EACH (inst, function)
        if (inst->op == IR_LOOP || --limit == 0)
            return false;
    return true;
}

static bool has_loops(const ir_function *function) {
    return !is_shorter_than(function, INT32_MAX);
}

static bool are_inputs_dense(const ps_generator *self) {
    const ps_kernel_signature *signature = &self->kernel->signature;
    for (int i = 0; i < signature->field_count; i++) {
        ps_track_key track = self->key->fields[i].track;
        if (signature->params[signature->fields[i].param].role == PS_ROLE_INPUT &&
            !((track.unit | track.still) >> ps_lane_axis(self->key) & 1))
            return false;
    }
    return true;
}

// How elements group must not depend on alignment, or equal inputs would give different sums.
static void tile_columns(const ps_generator *self, const ps_traits *found, ps_layout *layout) {
    layout->frame = PS_FRAME_FOLD_COLUMNS;
    if (found->widest_element && are_inputs_dense(self) && !(self->key->flags & PS_KEY_RAGGED))
        layout->lanes = ps_tile_size(
            self, found, (int)ps_least(ps_lanes_for_wide_access(found), PS_MAX_LANES_ACROSS));
    while (layout->lanes * accumulator_bytes(self->kernel) > MAX_PACK_BYTES)
        layout->lanes /= 2;
    layout->loads = PS_SERIAL_RUN;
    while (layout->loads > 2 &&
           layout->loads * layout->lanes * found->element_bytes > COLUMN_BYTES_IN_FLIGHT)
        layout->loads /= 2;
}

static void tile_rows(const ps_generator *self, const ps_traits *found, ps_layout *layout) {
    int lanes = found->widest_element ? ps_lanes_for_wide_access(found) : 1;
    while (lanes < PS_WIDE_ACCESS_BYTES && lanes * found->element_bytes < FOLD_BYTES_PER_MEMBER)
        lanes *= 2;
    layout->frame = PS_FRAME_FOLD_TEAM;
    layout->lanes = found->has_loops ? 1 : ps_tile_size(self, found, lanes);
}

// A tile that waits for others moves no data meanwhile, so tiles are as large as will fit.
static void tile_scan(const ps_generator *self, const ps_traits *found, ps_layout *layout) {
    layout->frame = PS_FRAME_SCAN_TILES;
    layout->is_one_pass =
        self->key->target.lets_groups_wait && layout->group_size >= ONE_PASS_GROUP_SIZE;
    bool is_nvidia = layout->is_one_pass && self->key->target.has_ptx;
    layout->radix = is_nvidia && !ps_goes_across(self->key) ? PS_WARP : SERIAL_RADIX;
    int bytes = accumulator_bytes(self->kernel);
    // A long body has few loads in flight, and needs the room for more work-groups instead.
    int room =
        is_nvidia && layout->has_short_body ? NVIDIA_BYTES_PER_MEMBER : SCAN_BYTES_PER_MEMBER;
    // An odd chunk keeps the members of a warp in different banks of local memory.
    layout->chunk = (room / bytes - 2) | 1;
    layout->loads = (int)ps_greatest(SCAN_BYTES_IN_FLIGHT / bytes, 1);
    if (!layout->has_short_body)
        layout->loads =
            found->has_loops
                ? 1
                : ps_tile_size(self, found, (int)ps_least(layout->loads, LONG_BODY_LOADS));
}

static void tune_for_gpu(const ps_generator *self, const ps_traits *found, ps_layout *layout) {
    if (accumulator_bytes(self->kernel) > MAX_TEAM_ACCUMULATOR_BYTES ||
        layout->group_size < PS_WARP || self->key->flags & PS_KEY_SHORT_LINES)
        return;
    if (self->key->job == PS_JOB_SCAN)
        tile_scan(self, found, layout);
    else
        (ps_goes_across(self->key) ? tile_columns : tile_rows)(self, found, layout);
}

static bool suits_shuffles(const ir_kernel *kernel) {
    return kernel->accumulator_count <= MAX_SHUFFLED_SCALARS &&
           is_shorter_than(kernel->combine, MAX_SHUFFLED_INSTRUCTIONS);
}

static void tune_for_cpu(const ps_generator *self, const ps_traits *found, ps_layout *layout) {
    bool keeps_order = self->kernel->signature.form == PS_FORM_ORDERED_FOLD;
    bool is_limited = self->key->job == PS_JOB_SCAN || (keeps_order && !ps_goes_across(self->key));
    if ((is_limited && !suits_shuffles(self->kernel)) || self->key->flags & PS_KEY_SHORT_LINES)
        return;
    layout->lanes = ps_simd_lanes(self, found);
    layout->is_simd = layout->lanes > 1;
    if (!layout->is_simd || !ps_goes_across(self->key))
        return;
    layout->block =
        (int)ps_greatest(BLOCK_BYTES / (layout->lanes * accumulator_bytes(self->kernel)), 1);
    if (self->key->job == PS_JOB_FOLD_ACROSS)
        layout->frame =
            self->key->flags & PS_KEY_NARROW_ROWS ? PS_FRAME_FOLD_NARROW : PS_FRAME_FOLD_BLOCKS;
}

void ps_schedule_fold(const ps_generator *self, const ps_traits *found, ps_layout *layout) {
    const ir_kernel *kernel = self->kernel;
    layout->has_loops |= has_loops(kernel->combine) || has_loops(kernel->finish);
    layout->has_short_body &= is_shorter_than(kernel->combine, MAX_SHORT_INSTRUCTIONS) &&
                              is_shorter_than(kernel->finish, MAX_SHORT_INSTRUCTIONS);
    bool is_for_cpu = self->key->target.schedule == PS_SCHEDULE_CPU;
    (is_for_cpu ? tune_for_cpu : tune_for_gpu)(self, found, layout);
}
