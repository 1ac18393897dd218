// Chooses the template of a reduction or a scan, and how many elements a step takes.
#include "base/integers.h"
#include "compiler/schedule/sweeps.h"

enum {
    MAX_PACK_BYTES = 64,
    BLOCK_BYTES = 8192, // Of accumulators, which stay in a core's nearest cache.
    FOLD_BYTES_PER_MEMBER = 32,
    COLUMN_BYTES_IN_FLIGHT = 128,
    SCAN_BYTES_IN_FLIGHT = 60,
    SCAN_BYTES_PER_MEMBER = 96,   // Of local memory, of which any device has 32 KiB,
    ROOMY_BYTES_PER_MEMBER = 184, // and some have 48.
    ONE_PASS_GROUP_SIZE = 256,    // A warp for each level of the tree, and one to extend it.
    LONG_BODY_LOADS = 4,
    SERIAL_RADIX = 8,
    MAX_SHORT_INSTRUCTIONS = 100,
    MAX_SHUFFLED_SCALARS = 16
};

// A loop counts as endless.
static bool is_shorter_than(const ir_function *function, int limit) {
    IR_FOR_EACH (inst, function)
        if (ir_is_loop(inst) || --limit == 0)
            return false;
    return true;
}

static bool are_inputs_dense(const ps_scheduler *self) {
    const ps_kernel_signature *signature = &self->kernel->signature;
    for (int i = 0; i < signature->field_count; i++) {
        ps_track_key track = self->key->fields[i].track;
        if (signature->params[signature->fields[i].param].role == PS_ROLE_INPUT &&
            !((track.unit | track.still) >> ps_inner_axis(self->key) & 1))
            return false;
    }
    return true;
}

// How elements group must not depend on alignment, or equal inputs would give different sums.
static void tile_columns(const ps_scheduler *self, const ps_traits *found, ps_strategy *strategy) {
    strategy->kind = PS_TEMPLATE_FOLD_COLUMNS;
    if (found->widest_element && are_inputs_dense(self) && !(self->key->flags & PS_KEY_RAGGED))
        strategy->width = ps_tile_size(
            self, found, (int)ps_least(ps_width_for_wide_access(found), PS_MAX_WIDTH_ACROSS));
    while (strategy->width * self->result->accumulator_bytes > MAX_PACK_BYTES)
        strategy->width /= 2;
    strategy->loads = PS_SERIAL_RUN;
    while (strategy->loads > 2 &&
           strategy->loads * strategy->width * found->element_bytes > COLUMN_BYTES_IN_FLIGHT)
        strategy->loads /= 2;
}

static void tile_rows(const ps_scheduler *self, const ps_traits *found, ps_strategy *strategy) {
    int width = found->widest_element ? ps_width_for_wide_access(found) : 1;
    while (width < PS_WIDE_ACCESS_BYTES && width * found->element_bytes < FOLD_BYTES_PER_MEMBER)
        width *= 2;
    strategy->kind = PS_TEMPLATE_FOLD_TEAM;
    strategy->width = found->body.has_loops ? 1 : ps_tile_size(self, found, width);
}

// A tile that waits for others moves no data meanwhile, so tiles are as large as will fit.
static void tile_scan(const ps_scheduler *self, const ps_traits *found, ps_strategy *strategy) {
    strategy->kind = PS_TEMPLATE_SCAN_TILES;
    strategy->is_one_pass =
        self->key->target.lets_groups_wait && strategy->group_size >= ONE_PASS_GROUP_SIZE;
    bool uses_warps = strategy->is_one_pass && ps_has_shuffles(self->key->target);
    strategy->radix = uses_warps && !ps_goes_across(self->key) ? PS_WARP : SERIAL_RADIX;
    int bytes = self->result->accumulator_bytes;
    // A long body has few loads in flight, and needs the room for more work-groups instead.
    bool is_roomy = strategy->is_one_pass && strategy->has_short_body &&
                    ps_has_large_local_memory(self->key->target);
    int room = is_roomy ? ROOMY_BYTES_PER_MEMBER : SCAN_BYTES_PER_MEMBER;
    // An odd chunk keeps the members of a warp in different banks of local memory.
    strategy->chunk = (room / bytes - 2) | 1;
    strategy->loads = (int)ps_greatest(SCAN_BYTES_IN_FLIGHT / bytes, 1);
    if (!strategy->has_short_body)
        strategy->loads =
            found->body.has_loops
                ? 1
                : ps_tile_size(self, found, (int)ps_least(strategy->loads, LONG_BODY_LOADS));
}

static void tune_for_gpu(const ps_scheduler *self, const ps_traits *found, ps_strategy *strategy) {
    if (self->result->accumulator_bytes > PS_MAX_TEAM_ACCUMULATOR_BYTES ||
        strategy->group_size < PS_WARP || self->key->flags & PS_KEY_SHORT_LINES)
        return;
    if (self->key->job != PS_JOB_SCAN)
        (ps_goes_across(self->key) ? tile_columns : tile_rows)(self, found, strategy);
    else if (!self->key->target.runs_whole_groups) // That template is text, with barriers.
        tile_scan(self, found, strategy);
}

static bool suits_shuffles(const ir_kernel *kernel) {
    return kernel->accumulator_count <= MAX_SHUFFLED_SCALARS &&
           is_shorter_than(kernel->combine, PS_MAX_SHUFFLED_INSTRUCTIONS);
}

static void tune_for_cpu(const ps_scheduler *self, const ps_traits *found, ps_strategy *strategy) {
    bool keeps_order = self->kernel->signature.form == PS_FORM_ORDERED_FOLD;
    bool is_limited = self->key->job == PS_JOB_SCAN || (keeps_order && !ps_goes_across(self->key));
    if ((is_limited && !suits_shuffles(self->kernel)) || self->key->flags & PS_KEY_SHORT_LINES)
        return;
    strategy->width = ps_simd_lanes(self, found);
    strategy->is_simd = strategy->width > 1;
    if (!strategy->is_simd || !ps_goes_across(self->key))
        return;
    strategy->block =
        (int)ps_greatest(BLOCK_BYTES / (strategy->width * self->result->accumulator_bytes), 1);
    if (self->key->job == PS_JOB_FOLD_ACROSS)
        strategy->kind = self->key->flags & PS_KEY_NARROW_ROWS ? PS_TEMPLATE_FOLD_NARROW
                                                               : PS_TEMPLATE_FOLD_BLOCKS;
}

static void choose_for_fold(const ps_scheduler *self, const ps_traits *found,
                            ps_strategy *strategy) {
    const ir_kernel *kernel = self->kernel;
    strategy->has_loops |= ir_has_loops(kernel->combine) || ir_has_loops(kernel->finish);
    strategy->has_short_body &= is_shorter_than(kernel->combine, MAX_SHORT_INSTRUCTIONS) &&
                                is_shorter_than(kernel->finish, MAX_SHORT_INSTRUCTIONS);
    bool is_for_cpu = self->key->target.schedule == PS_SCHEDULE_CPU;
    (is_for_cpu ? tune_for_cpu : tune_for_gpu)(self, found, strategy);
}

// The sweeps share their launch parameters, so all take the steps that the first would by itself.
static void choose_for_joined_folds(const ps_scheduler *self, ps_strategy *strategy) {
    ps_sweeps sweeps = ps_find_sweeps(self, false);
    const ps_scheduler *first = sweeps.folds.items[0].steps;
    ps_traits found = ps_examine(first, first->element);
    choose_for_fold(first, &found, strategy);
    if (strategy->kind != PS_TEMPLATE_FOLD_TEAM)
        strategy->kind = PS_TEMPLATE_FOLD_SERIAL;
    for (int i = 1; i < sweeps.folds.count && !strategy->is_simd; i++) {
        found = ps_examine(sweeps.folds.items[i].steps, sweeps.folds.items[i].steps->element);
        strategy->width = ps_tile_size(self, &found, strategy->width);
    }
}

void ps_choose_fold_strategy(const ps_scheduler *self, const ps_traits *found,
                             ps_strategy *strategy) {
    if (self->kernel->joined_fold_count)
        choose_for_joined_folds(self, strategy);
    else
        choose_for_fold(self, found, strategy);
}

void ps_choose_sweep_strategies(const ps_sweeps *sweeps) {
    for (int i = 0; i < sweeps->folds.count; i++) {
        ps_scheduler *fold = sweeps->folds.items[i].steps;
        fold->strategy.has_short_body = is_shorter_than(fold->element, MAX_SHORT_INSTRUCTIONS) &&
                                        !ir_find_function_traits(fold->element).has_slow_math;
    }
    // A team's stores are coalesced only if each member makes one at a time.
    ps_scheduler *map = sweeps->map.steps;
    if (!map || map->strategy.kind != PS_TEMPLATE_FOLD_TEAM)
        return;
    ps_traits found = ps_examine(map, map->element);
    map->strategy.width = found.can_widen && found.widest_element
                              ? ps_tile_size(map, &found, ps_width_for_wide_access(&found))
                              : 1;
}
