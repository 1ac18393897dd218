// Cuts a scan into passes: the host's half of the scans' templates. Like a fold's, its
// grouping depends only on shapes and the device.
#include "runtime/launch/passes/passes.h"

enum {
    CPU_SEGMENT = 1024, // A segment is added up in turn, so a longer one would be less accurate.
    CPU_LINES_PER_CORE = 4,
    GPU_SEGMENT = 32,
    BUSY_ITEMS_PER_UNIT = 512,
    BUSY_GROUPS_PER_UNIT = 4,
    WIDEST_TILE = 64,
    HEADER_ACCUMULATORS = 2
};

// A line that is cut is read twice, so that is only for devices that whole lines would leave idle.
static ps_fold_pass cut_serial_pass(ps_run *run) {
    const ps_nest *nest = &run->nest;
    const ps_strategy *strategy = &run->variant->strategy;
    int64_t length = ps_count_steps(run, nest->kept_rank, nest->rank);
    bool has_blocks = strategy->block > 0;
    int64_t kept = has_blocks ? ps_cut_into_blocks(run) : ps_count_steps(run, 0, nest->kept_rank);
    if (!ps_is_tuned_for_cpu(run)) {
        bool is_busy = kept >= BUSY_ITEMS_PER_UNIT * ps_compute_units(run);
        return ps_cut_fold(kept, length, is_busy ? length : GPU_SEGMENT);
    }
    if (kept >= (has_blocks ? 1 : CPU_LINES_PER_CORE) * ps_compute_units(run) &&
        (has_blocks || !(nest->key->flags & PS_KEY_SHORT_LINES)))
        return ps_cut_fold(kept, length, length);
    int64_t share = strategy->has_loops ? ps_divide_up(length, ps_cpu_items(run)) : CPU_SEGMENT;
    return ps_cut_fold(kept, length, ps_least(share, CPU_SEGMENT));
}

static ps_status queue_serial_scan(ps_run *run, ps_error *err) {
    ps_fold_pass pass = cut_serial_pass(run);
    run->params[PS_LAUNCH_LINES] = ps_nest_size(&run->nest, 0, run->nest.kept_rank);
    if (run->stages & PS_SCAN_TOTALS) {
        PS_TRY(ps_allocate_partials(run, pass, err));
        if (pass.segments > 1 || run->nest.kernel->finishes_by_pushing)
            PS_TRY(ps_dispatch_fold_pass(run, PS_ENTRY_ELEMENTS, pass, err));
        PS_TRY(ps_dispatch_partial_passes(run, pass.segments, err));
        run->total_offset =
            ps_greatest(run->params[PS_LAUNCH_WRITE_FROM] - 1, 0) * run->variant->accumulator_bytes;
    }
    return run->stages & PS_SCAN_FINISH ? ps_dispatch_fold_pass(run, PS_ENTRY_SCAN, pass, err)
                                        : PS_OK;
}

typedef struct {
    int64_t columns, abreast, span, segments, chunk;
    int64_t strips; // Each has a tree for each of its columns.
    int64_t count;
} tiling;

static int count_levels(const ps_run *run, int64_t leaves) {
    int levels = 1;
    for (; leaves > run->variant->strategy.radix;
         leaves = ps_divide_up(leaves, run->variant->strategy.radix))
        levels++;
    return levels;
}

static tiling tile_domain(const ps_run *run, int64_t widest) {
    const ps_nest *nest = &run->nest;
    const ps_strategy *strategy = &run->variant->strategy;
    int64_t width = ps_goes_across(nest->key) ? nest->counts[nest->kept_rank - 1] : 1;
    int64_t length = ps_nest_size(nest, nest->kept_rank, nest->rank);
    int64_t lines = ps_nest_size(nest, 0, nest->kept_rank) / width;
    tiling tiles = {.abreast = ps_divide_up(width, widest)};
    tiles.columns = ps_divide_up(width, tiles.abreast);
    int64_t members = run->group_size / tiles.columns;
    // A small domain is spread over the whole device, unless that would cut lines needlessly.
    int64_t spread =
        lines * length * tiles.abreast / (members * BUSY_GROUPS_PER_UNIT * ps_compute_units(run));
    int64_t uncut =
        strategy->has_loops ? 1 : ps_least(ps_divide_up(length, members), strategy->loads);
    int64_t height = members * ps_least(ps_greatest(spread, uncut) | 1, strategy->chunk);
    tiles.segments = ps_divide_up(length, height);
    tiles.span = length > height ? ps_divide_up(length, tiles.segments * members) * members
                                 : height / length * length;
    tiles.segments = ps_divide_up(length, tiles.span);
    tiles.chunk = ps_divide_up(tiles.span, members) | 1;
    tiles.strips = lines * tiles.abreast;
    tiles.count = tiles.segments > 1 ? tiles.strips * tiles.segments
                                     : tiles.abreast * ps_divide_up(lines * length, tiles.span);
    return tiles;
}

// A team needs a member for each level of its tree.
static tiling cut_into_tiles(const ps_run *run) {
    int64_t widest = ps_least(WIDEST_TILE, run->group_size);
    tiling tiles = tile_domain(run, widest);
    while (widest > 1 && count_levels(run, tiles.segments) > run->group_size / tiles.columns)
        tiles = tile_domain(run, widest /= 2);
    return tiles;
}

static int64_t count_nodes(const ps_run *run, int64_t leaves) {
    return leaves == 1
               ? 1
               : leaves + count_nodes(run, ps_divide_up(leaves, run->variant->strategy.radix));
}

static ps_status allocate_trees(ps_run *run, tiling tiles, bool are_needed, ps_error *err) {
    static const int64_t zero = 0;
    int64_t nodes =
        are_needed ? tiles.strips * tiles.columns * count_nodes(run, tiles.segments) : 0;
    int64_t nbytes = (HEADER_ACCUMULATORS + 2 * nodes) * run->variant->accumulator_bytes;
    run->total_offset = 0;
    PS_TRY(ps_buffer_create(run->nest.launch->device, nbytes, &run->partials, err));
    if (!are_needed || !run->variant->strategy.is_one_pass)
        return PS_OK;
    return ps_buffer_fill(run->partials, 0, nbytes, &zero, sizeof zero, err);
}

static ps_status build_trees(ps_run *run, tiling tiles, ps_error *err) {
    PS_TRY(ps_dispatch_pass(run, PS_ENTRY_ELEMENTS, tiles.count, err));
    for (int64_t nodes = tiles.segments; nodes > 1;) {
        run->params[PS_LAUNCH_LEVEL_NODES] = nodes =
            ps_divide_up(nodes, run->variant->strategy.radix);
        run->params[PS_LAUNCH_LEVEL]++;
        PS_TRY(ps_dispatch_tasks(run, PS_ENTRY_PARTIALS, tiles.strips * tiles.columns * nodes, 1,
                                 err));
    }
    return PS_OK;
}

static void set_tile_params(ps_run *run, tiling tiles) {
    const ps_nest *nest = &run->nest;
    run->params[PS_LAUNCH_LINE_LENGTH] = ps_nest_size(nest, nest->kept_rank, nest->rank);
    run->params[PS_LAUNCH_TABLE_ROWS] =
        tiles.strips / tiles.abreast * run->params[PS_LAUNCH_LINE_LENGTH];
    run->params[PS_LAUNCH_TILE_WIDTH] = tiles.columns;
    run->params[PS_LAUNCH_TILES_ACROSS] = tiles.abreast;
    run->params[PS_LAUNCH_TILE_HEIGHT] = tiles.span;
    run->params[PS_LAUNCH_CHUNK] = tiles.chunk;
    run->params[PS_LAUNCH_SEGMENTS] = tiles.segments;
    run->params[PS_LAUNCH_TREE_NODES] = count_nodes(run, tiles.segments);
}

static ps_status queue_tiled_scan(ps_run *run, ps_error *err) {
    const ps_strategy *strategy = &run->variant->strategy;
    tiling tiles = cut_into_tiles(run);
    if (count_levels(run, tiles.segments) > run->group_size ||
        (strategy->is_one_pass && run->group_size != strategy->group_size))
        return ps_error_set(err, PS_DEVICE_ERROR,
                            "%s can run the scan of %s only in groups of %d, which is too few; "
                            "compile it with optimize=False",
                            run->nest.launch->device->name, run->nest.kernel->signature.name,
                            run->group_size);
    bool totals = run->stages & PS_SCAN_TOTALS, finishes = run->stages & PS_SCAN_FINISH;
    if (totals) {
        totals = tiles.segments > 1 || run->nest.kernel->finishes_by_pushing;
        PS_TRY(allocate_trees(run, tiles, totals, err));
    }
    set_tile_params(run, tiles);
    if (strategy->is_one_pass) {
        run->params[PS_LAUNCH_TOTALS] = totals;
        run->params[PS_LAUNCH_FINISHES] = finishes;
        return ps_dispatch_pass(run, PS_ENTRY_ELEMENTS, tiles.count, err);
    }
    if (totals)
        PS_TRY(build_trees(run, tiles, err));
    return finishes ? ps_dispatch_pass(run, PS_ENTRY_SCAN, tiles.count, err) : PS_OK;
}

ps_status ps_queue_scan(ps_run *run, ps_error *err) {
    bool has_tiles = run->variant->strategy.kind == PS_TEMPLATE_SCAN_TILES;
    PS_TRY((has_tiles ? queue_tiled_scan : queue_serial_scan)(run, err));
    return ps_sample_associativity(run, err);
}
