// Shares a launch out among work-items, and queues the one pass of a map.
#include "runtime/launch/passes/passes.h"

#include "base/processor/uncached.h"

enum {
    ITEMS_PER_CORE = 32,        // Enough for cores that finish early to take on more.
    CHEAP_ITEM_ELEMENTS = 8192, // Less is not worth waking a thread for,
    CHEAP_WORK = 32,            // unless each takes longer than this many additions.
    MAX_BATCH = 1 << 20,        // Keeps a template's arithmetic within an int.
    GROUPS_TO_SPREAD = 3,
    BINNED_GROUPS_PER_UNIT = 16,
    LONG_ROW = 2048,
    LONG_ROW_OF_MAP = 1 << 16, // Its vectors overlap at both ends.
    UPDATES_PER_BIN = 64       // Flushing a bin costs as much as many updates.
};

int ps_shift_to_cover(const ps_run *run, int64_t wanted) {
    int shift = 0;
    while (1 << shift < ps_least(wanted, run->group_size))
        shift++;
    return shift;
}

int64_t ps_count_steps(const ps_run *run, int first, int end) {
    const ps_strategy *strategy = &run->variant->strategy;
    int inner_axis = ps_inner_axis(run->nest.key);
    int64_t steps = 1;
    for (int axis = first; axis < end; axis++) {
        int64_t count = run->nest.counts[axis];
        if (axis == inner_axis || axis == inner_axis - 1)
            count = ps_divide_up(count, axis == inner_axis ? strategy->width : strategy->height);
        steps *= count;
    }
    return steps;
}

bool ps_is_tuned_for_cpu(const ps_run *run) {
    return run->nest.key->target.schedule == PS_SCHEDULE_CPU && run->group_size == 1;
}

int64_t ps_cpu_items(const ps_run *run) {
    return (int64_t)ITEMS_PER_CORE * ps_compute_units(run);
}

typedef struct {
    int64_t count; // In the longest array of them.
    int64_t scale; // The room that they need, in units of what local memory has.
} bin_sizes;

static bin_sizes measure_bins(const ps_nest *nest) {
    bin_sizes most = {0};
    for (int i = 0; i < nest->kernel->signature.field_count; i++) {
        if (!(nest->key->fields[i].flags & PS_FIELD_BINNED))
            continue;
        const ps_plane *plane = ps_nest_plane(nest, i);
        int64_t bytes = ps_plane_size(plane) * ps_scalar_bytes(plane->scalar);
        most.count = ps_greatest(most.count, ps_plane_size(plane));
        most.scale = ps_greatest(most.scale, ps_divide_up(bytes, ps_bin_bytes(nest->kernel)));
    }
    return most;
}

// As many for each core, so that none has to take over another's and move its data between caches.
static int64_t count_even_items(const ps_run *run, int64_t tasks, int64_t worthwhile) {
    const int64_t items = ps_clamp(tasks / ps_greatest(worthwhile, 1), 1, ps_cpu_items(run));
    return items > ps_compute_units(run) ? items - items % ps_compute_units(run) : items;
}

ps_status ps_dispatch_tasks(ps_run *run, int entry, int64_t tasks, int64_t steps, ps_error *err) {
    const ps_strategy *strategy = &run->variant->strategy;
    int64_t batch = 1;
    if (ps_is_tuned_for_cpu(run)) {
        int64_t weight = entry == PS_ENTRY_PARTIALS ? 1 : strategy->work / CHEAP_WORK;
        int64_t elements = CHEAP_ITEM_ELEMENTS / ps_greatest(weight, 1);
        int64_t worthwhile =
            strategy->has_loops ? 1 : elements / strategy->width / ps_greatest(steps, 1);
        if (strategy->has_bins && !strategy->has_loops)
            worthwhile = ps_greatest(worthwhile, UPDATES_PER_BIN * measure_bins(&run->nest).count /
                                                     strategy->width);
        batch =
            ps_clamp(ps_divide_up(tasks, count_even_items(run, tasks, worthwhile)), 1, MAX_BATCH);
    }
    run->params[PS_LAUNCH_TASKS] = tasks;
    run->params[PS_LAUNCH_BATCH] = batch;
    return ps_dispatch_pass(run, entry, ps_divide_up(tasks, batch * run->group_size), err);
}

void ps_spread_over_units(ps_run *run, int64_t items) {
    const ps_strategy *strategy = &run->variant->strategy;
    while (strategy->has_loops && !strategy->has_bins && run->group_size > PS_WARP &&
           items < (int64_t)run->group_size * GROUPS_TO_SPREAD * ps_compute_units(run))
        run->group_size /= 2;
}

static ps_status queue_gpu_map(ps_run *run, ps_error *err) {
    int last = run->nest.rank - 1;
    int64_t across = ps_count_steps(run, last, last + 1), rows = ps_count_steps(run, 0, last);
    const ps_strategy *strategy = &run->variant->strategy;
    ps_spread_over_units(run, across * rows);
    bool is_tall = strategy->widest_group && rows * strategy->widest_group >= run->group_size;
    int64_t width = is_tall ? ps_least(across, strategy->widest_group) : across;
    int shift = ps_shift_to_cover(run, last ? width : run->group_size);
    int64_t columns = ps_divide_up(across, INT64_C(1) << shift);
    run->params[PS_LAUNCH_TILE_ROWS] = rows;
    run->params[PS_LAUNCH_GROUPS_ACROSS] = columns;
    run->params[PS_LAUNCH_WIDTH_SHIFT] = shift;
    run->params[PS_LAUNCH_GROUP_WIDTH] = INT64_C(1) << shift;
    int64_t groups = columns * ps_divide_up(rows, run->group_size >> shift);
    run->params[PS_LAUNCH_GROUPS] = groups;
    if (run->variant->strategy.has_bins && groups <= INT32_MAX)
        groups = ps_least(groups, (int64_t)BINNED_GROUPS_PER_UNIT * ps_compute_units(run));
    return ps_dispatch_pass(run, PS_ENTRY_ELEMENTS, groups, err);
}

// One work-item for each core, since each needs its own set.
static ps_status queue_large_bins(ps_run *run, int64_t tasks, ps_error *err) {
    ps_device *device = run->nest.launch->device;
    int64_t batch = ps_divide_up(tasks, device->compute_units);
    if (!run->nest.key->is_wide)
        batch = ps_least(batch, PS_NARROW_START_LIMIT / run->variant->strategy.width);
    int64_t items = ps_divide_up(tasks, batch);
    run->params[PS_LAUNCH_BIN_SCALE] = measure_bins(&run->nest).scale;
    PS_TRY(ps_buffer_create(device,
                            items * run->params[PS_LAUNCH_BIN_SCALE] * run->variant->bin_bytes,
                            &run->partials, err));
    run->params[PS_LAUNCH_TASKS] = tasks;
    run->params[PS_LAUNCH_BATCH] = batch;
    return ps_dispatch_pass(run, PS_ENTRY_ELEMENTS, items, err);
}

static bool outgrows_cache(const ps_nest *nest) {
    int64_t bytes = 0;
    for (int i = 0; i < nest->kernel->signature.field_count; i++)
        if (nest->kernel->signature.fields[i].is_written)
            bytes +=
                ps_scalar_bytes(nest->kernel->field_memories[i]->type) *
                ps_clamp(ir_memory_span(nest->kernel->field_memories[i], 0), 1, PS_UNCACHED_BYTES);
    return bytes && ps_nest_size(nest, 0, nest->rank) >= PS_UNCACHED_BYTES / bytes;
}

// A row that ends within a vector ends with an ordinary store, and mixing the two kinds is slow.
bool ps_should_bypass_cache(const ps_nest *nest) {
    int64_t row = nest->counts[ps_inner_axis(nest->key)];
    int64_t long_row = nest->key->job == PS_JOB_MAP ? LONG_ROW_OF_MAP : LONG_ROW;
    return outgrows_cache(nest) && (row >= long_row || row % PS_ROOMY_AXIS == 0);
}

static ps_status queue_cpu_map(ps_run *run, ps_error *err) {
    run->params[PS_LAUNCH_BYPASSES_CACHE] = ps_should_bypass_cache(&run->nest);
    int64_t tasks = ps_count_steps(run, 0, run->nest.rank);
    if (run->variant->strategy.has_large_bins)
        return queue_large_bins(run, tasks, err);
    return ps_dispatch_tasks(run, PS_ENTRY_ELEMENTS, tasks, 1, err);
}

ps_status ps_queue_passes(ps_run *run, ps_error *err) {
    switch (run->variant->strategy.kind) {
    case PS_TEMPLATE_MAP_PLAIN:
    case PS_TEMPLATE_MAP_GROUPS:
        run->params[PS_LAUNCH_TASKS] = ps_nest_size(&run->nest, 0, run->nest.rank);
        return ps_dispatch_pass(run, PS_ENTRY_ELEMENTS,
                                ps_divide_up(run->params[PS_LAUNCH_TASKS], run->group_size), err);
    case PS_TEMPLATE_MAP_CPU:
        return queue_cpu_map(run, err);
    case PS_TEMPLATE_MAP_GPU:
        return queue_gpu_map(run, err);
    case PS_TEMPLATE_MAP_ROWS:
    case PS_TEMPLATE_MAP_SCALAR:
        return ps_queue_row_map(run, err);
    case PS_TEMPLATE_PRODUCT_CPU:
    case PS_TEMPLATE_PRODUCT_GPU:
        run->params[PS_LAUNCH_BYPASSES_CACHE] = outgrows_cache(&run->nest);
        return ps_queue_product(run, err);
    case PS_TEMPLATE_SCAN:
    case PS_TEMPLATE_SCAN_TILES:
        run->params[PS_LAUNCH_BYPASSES_CACHE] = ps_should_bypass_cache(&run->nest);
        return ps_queue_scan(run, err);
    default:
        return ps_queue_fold(run, err);
    }
}
