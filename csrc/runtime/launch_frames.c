// Shares a launch out among work-items: the host's half of each frame in compiler/opencl/*.cl.
// Everything here depends only on shapes and the device, so a fold always groups the same way.
#include "runtime/launch_state.h"

enum {
    ITEMS_PER_CORE = 32,        // Enough for cores that finish early to take on more.
    CHEAP_ITEM_ELEMENTS = 8192, // Less is not worth waking a thread for.
    MAX_BATCH = 1 << 20,        // Keeps a frame's arithmetic within an int.
    SHORT_SEGMENT = 256,
    MAX_SEGMENT = PS_SERIAL_RUN << (PS_SERIAL_DEPTH - 1),
    SERIAL_PARTIALS = 1024,
    TEAM_STEPS = 4,
    TEAM_PARTIAL_STEPS = 1, // So few run that another pass is quicker than another step.
    CPU_SCAN_SEGMENT = 1024,
    GPU_SCAN_SEGMENT = 32,
    BUSY_GPU_ITEMS_PER_UNIT = 512,
    FEWEST_TILES_PER_UNIT = 96,
    BINNED_GROUPS_PER_UNIT = 16,
    UNCACHED_BYTES = 32 << 20, // An output this large will have left the cache before it is read.
    SAMPLES = 256
};

static int64_t least(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static int64_t greatest(int64_t a, int64_t b) {
    return a > b ? a : b;
}

// The smallest shift for which 2^shift is at least `wanted`, or the group's size.
static int shift_to_cover(const ps_run *run, int64_t wanted) {
    int shift = 0;
    while (1 << shift < least(wanted, run->group_size))
        shift++;
    return shift;
}

static int64_t count_steps(const ps_run *run, int first, int end) {
    const ps_layout *layout = &run->variant->layout;
    int lane_axis = ps_lane_axis(run->plan.key);
    int64_t steps = 1;
    for (int axis = first; axis < end; axis++) {
        int64_t count = run->plan.counts[axis];
        if (axis == lane_axis || axis == lane_axis - 1)
            count = ps_divide_up(count, axis == lane_axis ? layout->lanes : layout->rows);
        steps *= count;
    }
    return steps;
}

static bool is_tuned_for_cpu(const ps_run *run) {
    return run->plan.key->target.schedule == PS_SCHEDULE_CPU && run->group_size == 1;
}

static int64_t cpu_items(const ps_run *run) {
    return (int64_t)ITEMS_PER_CORE * run->plan.launch->device->compute_units;
}

// For frames that loop over their tasks. Each task takes `steps` steps.
static ps_status dispatch_tasks(ps_run *run, int entry, int64_t tasks, int64_t steps,
                                ps_error *err) {
    const ps_layout *layout = &run->variant->layout;
    int64_t batch = 1;
    if (is_tuned_for_cpu(run)) {
        int64_t worthwhile =
            layout->has_loops ? 1 : CHEAP_ITEM_ELEMENTS / layout->lanes / greatest(steps, 1);
        batch = least(greatest(ps_divide_up(tasks, cpu_items(run)), worthwhile), MAX_BATCH);
    }
    run->dials[PS_DIAL_TASKS] = tasks;
    run->dials[PS_DIAL_BATCH] = batch;
    return ps_dispatch_pass(run, entry, ps_divide_up(tasks, batch * run->group_size), err);
}

static ps_status drive_gpu_map(ps_run *run, ps_error *err) {
    int last = run->plan.rank - 1;
    int64_t across = count_steps(run, last, last + 1), rows = count_steps(run, 0, last);
    const ps_layout *layout = &run->variant->layout;
    if (layout->has_long_tiles && !layout->has_bins &&
        across * rows < (int64_t)FEWEST_TILES_PER_UNIT * run->plan.launch->device->compute_units) {
        run->dials[PS_DIAL_COLUMNS] = 0;
        return dispatch_tasks(run, PS_ENTRY_ELEMENTS, ps_plan_size(&run->plan, 0, last + 1), 1,
                              err);
    }
    bool is_tall = layout->widest_group && rows * layout->widest_group >= run->group_size;
    int64_t width = is_tall ? least(across, layout->widest_group) : across;
    int shift = shift_to_cover(run, last ? width : run->group_size);
    int64_t columns = ps_divide_up(across, INT64_C(1) << shift);
    run->dials[PS_DIAL_TASKS] = rows;
    run->dials[PS_DIAL_COLUMNS] = columns;
    run->dials[PS_DIAL_SHIFT] = shift;
    run->dials[PS_DIAL_PITCH] = INT64_C(1) << shift;
    int64_t groups = columns * ps_divide_up(rows, run->group_size >> shift);
    run->dials[PS_DIAL_BATCH] = groups;
    if (run->variant->layout.has_bins && groups <= INT32_MAX)
        groups = least(groups,
                       (int64_t)BINNED_GROUPS_PER_UNIT * run->plan.launch->device->compute_units);
    return ps_dispatch_pass(run, PS_ENTRY_ELEMENTS, groups, err);
}

// One pass over `length` inputs for each of `kept` results.
typedef struct {
    int64_t kept, length, span, segments;
    int team_shift;
} fold_pass;

static fold_pass cut(int64_t kept, int64_t length, int64_t span) {
    return (fold_pass){kept, length, span, greatest(ps_divide_up(length, span), 1), 0};
}

static fold_pass plan_team_pass(const ps_run *run, int64_t results, int64_t length, int64_t steps,
                                int most) {
    int shift = shift_to_cover(run, greatest(ps_divide_up(steps, most), least(steps, PS_WARP)));
    int64_t span = greatest(least(ps_divide_up(steps, INT64_C(1) << shift), most), 1);
    return (fold_pass){results, length, span, greatest(ps_divide_up(steps, span << shift), 1),
                       shift};
}

static int64_t cpu_segment(const ps_run *run, int64_t kept, int64_t length) {
    int64_t share = ps_divide_up(length, ps_divide_up(cpu_items(run), kept));
    // A scan adds a segment up in turn, so once there are several, short ones are more accurate.
    bool is_cut_scan = run->variant->layout.frame == PS_FRAME_SCAN && share < length;
    return least(greatest(share, SHORT_SEGMENT), is_cut_scan ? CPU_SCAN_SEGMENT : MAX_SEGMENT);
}

static fold_pass plan_element_pass(const ps_run *run) {
    const ps_plan *plan = &run->plan;
    int64_t kept = count_steps(run, 0, plan->kept_rank);
    int64_t length = count_steps(run, plan->kept_rank, plan->rank);
    if (run->variant->layout.frame == PS_FRAME_FOLD_TEAM)
        return plan_team_pass(run, kept, length, length, TEAM_STEPS);
    if (is_tuned_for_cpu(run) && plan->key->job != PS_JOB_FOLD_ACROSS)
        return cut(kept, length, cpu_segment(run, kept, length));
    if (run->variant->layout.frame != PS_FRAME_SCAN)
        return cut(kept, length, SHORT_SEGMENT);
    bool is_busy = kept >= (int64_t)BUSY_GPU_ITEMS_PER_UNIT * plan->launch->device->compute_units;
    return cut(kept, length, is_busy ? greatest(length, 1) : GPU_SCAN_SEGMENT);
}

static fold_pass plan_partial_pass(const ps_run *run, int64_t length) {
    int64_t results = ps_plan_size(&run->plan, 0, run->plan.kept_rank);
    switch (run->variant->layout.frame) {
    case PS_FRAME_FOLD_TEAM:
        return plan_team_pass(run, results, length, ps_divide_up(length, PS_PARTIAL_LANES),
                              TEAM_PARTIAL_STEPS);
    case PS_FRAME_SCAN:
        return cut(results, length, PS_SCAN_RADIX);
    default:
        return cut(results, length, SERIAL_PARTIALS);
    }
}

static ps_status dispatch_fold_pass(ps_run *run, int entry, fold_pass pass, ps_error *err) {
    int64_t tasks = pass.kept * pass.segments;
    run->dials[PS_DIAL_KEPT] = pass.kept;
    run->dials[PS_DIAL_LENGTH] = pass.length;
    run->dials[PS_DIAL_SPAN] = pass.span;
    run->dials[PS_DIAL_SEGMENTS] = pass.segments;
    if (run->variant->layout.frame != PS_FRAME_FOLD_TEAM)
        return dispatch_tasks(run, entry, tasks, least(pass.span, pass.length), err);
    run->dials[PS_DIAL_TASKS] = tasks;
    run->dials[PS_DIAL_SHIFT] = pass.team_shift;
    return ps_dispatch_pass(run, entry, ps_divide_up(tasks, run->group_size >> pass.team_shift),
                            err);
}

static ps_status allocate_partials(ps_run *run, fold_pass pass, ps_error *err) {
    int64_t results = ps_plan_size(&run->plan, 0, run->plan.kept_rank), count = 0;
    for (; pass.segments > 1; pass = plan_partial_pass(run, pass.segments))
        count += results * pass.segments;
    return ps_buffer_create(run->plan.launch->device,
                            greatest(count, 1) * run->variant->accumulator_bytes, &run->partials,
                            err);
}

static ps_status dispatch_partial_passes(ps_run *run, int64_t segments, ps_error *err) {
    while (segments > 1) {
        fold_pass pass = plan_partial_pass(run, segments);
        run->dials[PS_DIAL_FROM] = run->dials[PS_DIAL_TO];
        run->dials[PS_DIAL_TO] += pass.kept * segments;
        PS_TRY(dispatch_fold_pass(run, PS_ENTRY_PARTIALS, pass, err));
        segments = pass.segments;
    }
    return PS_OK;
}

static ps_status sample_associativity(ps_run *run, ps_error *err) {
    const ps_plan *plan = &run->plan;
    run->dials[PS_DIAL_KEPT] = ps_plan_size(plan, 0, plan->kept_rank);
    run->dials[PS_DIAL_LENGTH] = ps_plan_size(plan, plan->kept_rank, plan->rank);
    if (run->variant->entry_count <= PS_ENTRY_SAMPLE || run->dials[PS_DIAL_LENGTH] < 3)
        return PS_OK;
    return dispatch_tasks(run, PS_ENTRY_SAMPLE, SAMPLES, 1, err);
}

static ps_status drive_fold(ps_run *run, ps_error *err) {
    fold_pass pass = plan_element_pass(run);
    bool scans = run->variant->layout.frame == PS_FRAME_SCAN;
    PS_TRY(allocate_partials(run, pass, err));
    if (!scans || pass.segments > 1)
        PS_TRY(dispatch_fold_pass(run, PS_ENTRY_ELEMENTS, pass, err));
    PS_TRY(dispatch_partial_passes(run, pass.segments, err));
    return scans ? dispatch_fold_pass(run, PS_ENTRY_SCAN, pass, err)
                 : sample_associativity(run, err);
}

static int64_t most_bins(const ps_plan *plan) {
    int64_t most = 0;
    for (int i = 0; i < plan->kernel->signature.field_count; i++)
        if (plan->key->fields[i].flags & PS_FIELD_BINNED)
            most = greatest(most, ps_plane_size(ps_plan_plane(plan, i)));
    return most;
}

static ps_status drive_cpu_map(ps_run *run, ps_error *err) {
    const ps_plan *plan = &run->plan;
    int64_t bytes = 0;
    for (int i = 0; i < plan->kernel->signature.field_count; i++)
        if (plan->kernel->signature.fields[i].is_written)
            bytes += ps_scalar_bytes(plan->kernel->field_memories[i]->type);
    run->dials[PS_DIAL_BYPASSES_CACHE] =
        bytes && ps_plan_size(plan, 0, plan->rank) >= UNCACHED_BYTES / bytes;
    return dispatch_tasks(run, PS_ENTRY_ELEMENTS, count_steps(run, 0, plan->rank), 1, err);
}

ps_status ps_drive_frame(ps_run *run, ps_error *err) {
    if (run->variant->layout.has_bins)
        run->dials[PS_DIAL_BINS] = most_bins(&run->plan);
    switch (run->variant->layout.frame) {
    case PS_FRAME_MAP_PLAIN:
        run->dials[PS_DIAL_TASKS] = count_steps(run, 0, run->plan.rank);
        return ps_dispatch_pass(run, PS_ENTRY_ELEMENTS,
                                ps_divide_up(run->dials[PS_DIAL_TASKS], run->group_size), err);
    case PS_FRAME_MAP_CPU:
        return drive_cpu_map(run, err);
    case PS_FRAME_MAP_GPU:
        return drive_gpu_map(run, err);
    default:
        return drive_fold(run, err);
    }
}
