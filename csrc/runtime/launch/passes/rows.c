// The host's half of the maps along rows.
#include "runtime/launch/passes/passes.h"

enum {
    DEALS_PER_GROUP = 8,
    USUAL_OWNERS = 16, // With fewer, a warp's turns leave most of its lanes idle.
    FEWEST_GROUPS_PER_UNIT = 2,
    BINNED_GROUPS_PER_UNIT = 12
};

int64_t ps_typical_row(const ps_nest *nest, int64_t instances) {
    int64_t largest = 0;
    for (int i = 0; i < nest->kernel->signature.field_count; i++)
        if (nest->kernel->signature.fields[i].is_subscripted && ps_nest_plane(nest, i))
            largest = ps_greatest(largest, ps_plane_size(ps_nest_plane(nest, i)));
    return ps_greatest(largest / instances, 1);
}

// Long rows, and few, are spread over more groups, whose other members only help.
static int64_t count_owners(const ps_run *run, int64_t instances) {
    int64_t slots = (int64_t)run->variant->strategy.loads * run->group_size;
    if (!slots)
        return run->group_size;
    int64_t wanted = DEALS_PER_GROUP * slots / ps_typical_row(&run->nest, instances);
    wanted = ps_least(ps_greatest(wanted, USUAL_OWNERS),
                      instances / (FEWEST_GROUPS_PER_UNIT * ps_compute_units(run)));
    return INT64_C(1) << ps_shift_to_cover(run, wanted);
}

// Each of these two returns the number of groups.
static int64_t cut_into_batches(ps_run *run, int64_t instances) {
    int64_t owners = count_owners(run, instances);
    run->params[PS_LAUNCH_TASKS] = instances;
    run->params[PS_LAUNCH_BATCH] = owners;
    return ps_divide_up(instances, owners);
}

static int64_t cut_into_patches(ps_run *run, int64_t instances) {
    int64_t across = run->nest.counts[run->nest.rank - 1], rows = instances / across;
    int64_t widest = ps_greatest(run->variant->strategy.widest_group, run->group_size / rows);
    int shift = ps_shift_to_cover(run, ps_least(across, widest));
    run->params[PS_LAUNCH_WIDTH_SHIFT] = shift;
    run->params[PS_LAUNCH_TILE_ROWS] = rows;
    run->params[PS_LAUNCH_GROUPS_ACROSS] = ps_divide_up(across, INT64_C(1) << shift);
    return run->params[PS_LAUNCH_GROUPS_ACROSS] * ps_divide_up(rows, run->group_size >> shift);
}

ps_status ps_queue_row_map(ps_run *run, ps_error *err) {
    const ps_strategy *strategy = &run->variant->strategy;
    int64_t instances = ps_nest_size(&run->nest, 0, run->nest.rank);
    if (strategy->kind == PS_TEMPLATE_MAP_SCALAR)
        return ps_dispatch_tasks(run, PS_ENTRY_ELEMENTS, instances, 1, err);
    int64_t groups = (strategy->widest_group ? cut_into_patches : cut_into_batches)(run, instances);
    run->params[PS_LAUNCH_GROUPS] = groups;
    if (strategy->has_bins && groups <= INT32_MAX)
        groups = ps_least(groups, BINNED_GROUPS_PER_UNIT * ps_compute_units(run));
    return ps_dispatch_pass(run, PS_ENTRY_ELEMENTS, groups, err);
}
