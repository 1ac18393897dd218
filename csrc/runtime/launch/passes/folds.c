// Cuts a fold into passes. Nothing here depends on data or on timing, so a fold always groups the
// same way.
#include "compiler/schedule/advice.h"
#include "runtime/launch/passes/passes.h"

enum {
    SHORT_SEGMENT = 256,
    MAX_SEGMENT = PS_SERIAL_RUN << (PS_SERIAL_DEPTH - 1),
    ACROSS_SEGMENT = 512,
    NARROW_BLOCK = 128,
    FEW_RESULTS = 16,
    CACHED_SEGMENT = 1024,
    SERIAL_PARTIALS = 1024,
    TEAM_STEPS = 4,
    ROW_STEPS = 2,     // So the rows that joined folds are at work on stay in the nearest cache.
    SMALLEST_TEAM = 4, // It reads whole lines of the cache.
    TEAM_PARTIAL_STEPS = 1, // So few run that another pass is quicker than another step.
    BUSY_ITEMS_PER_UNIT = 2048,
    FEWEST_COLUMN_STEPS = 16,
    MOST_COLUMN_STEPS = 256,
    COLUMN_GROUPS_PER_UNIT = 256,
    // Rounding up to whole segments can double the share, which must stay under 1%.
    INPUT_BYTES_PER_SCRATCH_BYTE = 256,
    SMALL_SCRATCH_BYTES = 1 << 16,
    SAMPLES = 256
};

ps_fold_pass ps_cut_fold(int64_t folds, int64_t length, int64_t span) {
    return (ps_fold_pass){.folds = folds,
                          .length = length,
                          .span = span,
                          .segments = ps_greatest(ps_divide_up(length, span), 1)};
}

static int64_t count_results(const ps_run *run) {
    return ps_nest_size(&run->nest, 0, run->nest.kept_rank);
}

static bool has_long_steps(const ps_run *run) {
    return run->variant->strategy.has_loops && run->nest.kernel->traits.has_loops;
}

// The fewest steps that are worth a partial result's memory.
static int64_t shortest_segment(const ps_run *run) {
    const ir_kernel *kernel = run->nest.kernel;
    int64_t bytes = 0;
    for (int i = 0; i < kernel->signature.field_count; i++) {
        const ps_field *field = &kernel->signature.fields[i];
        if (field->is_read && kernel->signature.params[field->param].role == PS_ROLE_INPUT)
            bytes += ps_scalar_bytes(kernel->field_memories[i]->type) *
                     ps_greatest(ir_memory_span(kernel->field_memories[i], 0), 1);
    }
    if (!bytes) // It only gathers, and most likely an element for each position.
        bytes = sizeof(float);
    const ps_nest *nest = &run->nest;
    int64_t elements_per_step = ps_nest_size(nest, nest->kept_rank, nest->rank) /
                                ps_greatest(ps_count_steps(run, nest->kept_rank, nest->rank), 1);
    int64_t sum_bytes = run->variant->accumulator_bytes;
    int64_t shortest = ps_divide_up(INPUT_BYTES_PER_SCRATCH_BYTE * sum_bytes,
                                    ps_greatest(bytes * elements_per_step, 1));
    int64_t steps = ps_count_steps(run, nest->kept_rank, nest->rank) * count_results(run);
    // Long steps need short segments, and so little scratch matters to nobody.
    int64_t enough = ps_greatest(ps_divide_up(steps * sum_bytes, SMALL_SCRATCH_BYTES), 1);
    return has_long_steps(run) ? ps_least(shortest, enough) : shortest;
}

// A step that runs a loop may take long, so few of them are shared out among the whole device.
static int64_t span_to_spread(const ps_run *run, int64_t usual) {
    int64_t items =
        ps_is_tuned_for_cpu(run) ? ps_cpu_items(run) : BUSY_ITEMS_PER_UNIT * ps_compute_units(run);
    return has_long_steps(run) ? ps_clamp(ps_count_steps(run, 0, run->nest.rank) / items, 1, usual)
                               : usual;
}

static ps_fold_pass cut_team_pass(const ps_run *run, int64_t results, int64_t length, int64_t steps,
                                  int64_t most) {
    // Small teams waste the least on short rows, but a few rows need all the members they can get.
    int64_t idle = (int64_t)BUSY_ITEMS_PER_UNIT * ps_compute_units(run) / ps_greatest(results, 1);
    int64_t least = ps_least(steps, ps_clamp(idle, SMALLEST_TEAM, PS_WARP));
    int shift = ps_shift_to_cover(run, ps_greatest(ps_divide_up(steps, most), least));
    int64_t span = ps_clamp(ps_divide_up(steps, INT64_C(1) << shift), 1, most);
    ps_fold_pass pass = ps_cut_fold(results, steps, span << shift);
    pass.length = length;
    pass.span = span;
    pass.team_shift = shift;
    return pass;
}

// A member takes up to `most` steps, unless its segment would then have fewer than `shortest`.
static ps_fold_pass cut_column_pass(const ps_run *run, int64_t length, int64_t shortest,
                                    int64_t most) {
    const ps_nest *nest = &run->nest;
    int64_t kept = ps_count_steps(run, 0, nest->kept_rank), group = run->group_size;
    int64_t columns = ps_least(ps_count_steps(run, nest->kept_rank - 1, nest->kept_rank), PS_WARP);
    int64_t wanted = ps_clamp(length / FEWEST_COLUMN_STEPS, 1, group / columns);
    int64_t teams = ps_divide_up(group / columns, wanted), members = group / columns / teams;
    if (members == 1) {
        columns = group;
        teams = 1;
    }
    int64_t strips = ps_divide_up(kept, teams * columns);
    int64_t segments =
        ps_divide_up((int64_t)COLUMN_GROUPS_PER_UNIT * ps_compute_units(run), strips);
    int64_t unit = ps_least(FEWEST_COLUMN_STEPS, most);
    int64_t span = ps_clamp(length / (segments * members), 2 * unit, most);
    span = ps_divide_up(ps_greatest(span, ps_divide_up(shortest, members)), unit) * unit;
    span = ps_clamp(ps_divide_up(length, members), 1, span);
    ps_fold_pass pass = ps_cut_fold(kept, length, span * members);
    pass.span = span;
    pass.team_width = columns;
    pass.members = members;
    pass.teams = teams;
    pass.strips = strips;
    return pass;
}

int64_t ps_cut_into_blocks(ps_run *run) {
    const ps_nest *nest = &run->nest;
    const ps_strategy *strategy = &run->variant->strategy;
    int axis = nest->kept_rank - 1;
    int64_t outer = ps_count_steps(run, 0, axis), steps = ps_count_steps(run, axis, axis + 1);
    // Short rows may lie one after another, and then only a narrow block stays in the cache.
    int64_t vectors = nest->counts[nest->rank - 1] < PS_SERIAL_RUN
                          ? 0
                          : ps_divide_up(outer * steps, ps_compute_units(run));
    vectors = ps_clamp(vectors, NARROW_BLOCK / strategy->width, strategy->block);
    run->params[PS_LAUNCH_BLOCK_VECTORS] = ps_least(vectors, steps);
    run->params[PS_LAUNCH_BLOCKS_ACROSS] = ps_divide_up(steps, vectors);
    return outer * run->params[PS_LAUNCH_BLOCKS_ACROSS];
}

// Rows that could be joined with a map are taken alike whether they are or not.
static bool has_one_segment(const ps_run *run) {
    const ps_nest *nest = &run->nest;
    const ps_strategy *strategy = &run->variant->strategy;
    return nest->kernel->joined_fold_count ||
           (nest->key->job == PS_JOB_FOLD_ALONG && !strategy->has_loops &&
            (strategy->kind == PS_TEMPLATE_FOLD_TEAM || ps_is_tuned_for_cpu(run)) &&
            ps_folds_rows_whole(count_results(run), ps_nest_size(nest, nest->kept_rank, nest->rank),
                                nest->key->target));
}

static ps_fold_pass cut_element_pass(ps_run *run) {
    const ps_nest *nest = &run->nest;
    int64_t kept = ps_count_steps(run, 0, nest->kept_rank), shortest = shortest_segment(run);
    int64_t length = ps_count_steps(run, nest->kept_rank, nest->rank);
    bool is_whole = has_one_segment(run);
    if (is_whole)
        shortest = ps_greatest(shortest, length);
    if (run->variant->strategy.kind == PS_TEMPLATE_FOLD_TEAM) {
        if (has_long_steps(run) && !is_whole)
            ps_spread_over_units(run, kept * length);
        return cut_team_pass(run, kept, length, length,
                             ps_greatest(span_to_spread(run, is_whole ? ROW_STEPS : TEAM_STEPS),
                                         ps_divide_up(shortest, run->group_size)));
    }
    if (run->variant->strategy.kind == PS_TEMPLATE_FOLD_COLUMNS)
        return cut_column_pass(run, length, shortest, span_to_spread(run, MOST_COLUMN_STEPS));
    int64_t across = ps_greatest(shortest, span_to_spread(run, ACROSS_SEGMENT));
    if (run->variant->strategy.kind == PS_TEMPLATE_FOLD_NARROW)
        return ps_cut_fold(ps_count_steps(run, 0, nest->kept_rank - 1), length, across);
    if (run->variant->strategy.kind == PS_TEMPLATE_FOLD_BLOCKS)
        return ps_cut_fold(ps_cut_into_blocks(run), length, across);
    shortest = ps_greatest(shortest, span_to_spread(run, SHORT_SEGMENT));
    int64_t span = shortest;
    if (ps_is_tuned_for_cpu(run) && nest->key->job != PS_JOB_FOLD_ACROSS)
        span = ps_divide_up(length, ps_divide_up(ps_cpu_items(run), kept));
    // A few results may lie side by side, and then share what one brings into the cache.
    if (kept > 1 && kept < FEW_RESULTS)
        span = ps_least(span, CACHED_SEGMENT);
    return ps_cut_fold(kept, length, ps_clamp(span, shortest, MAX_SEGMENT));
}

static ps_fold_pass cut_partial_pass(const ps_run *run, int64_t length) {
    int64_t results = count_results(run);
    switch (run->variant->strategy.kind) {
    case PS_TEMPLATE_FOLD_TEAM:
        return cut_team_pass(run, results, length, ps_divide_up(length, PS_PARTIALS_PER_STEP),
                             TEAM_PARTIAL_STEPS);
    case PS_TEMPLATE_FOLD_COLUMNS:
        return cut_column_pass(run, length, 1, MOST_COLUMN_STEPS);
    case PS_TEMPLATE_SCAN:
        return ps_cut_fold(results, length, PS_SCAN_RADIX);
    default:
        return ps_cut_fold(results, length, SERIAL_PARTIALS);
    }
}

ps_status ps_dispatch_fold_pass(ps_run *run, int entry, ps_fold_pass pass, ps_error *err) {
    int64_t tasks = pass.folds * pass.segments;
    run->params[PS_LAUNCH_FOLDS] = pass.folds;
    run->params[PS_LAUNCH_LENGTH] = pass.length;
    run->params[PS_LAUNCH_SPAN] = pass.span;
    run->params[PS_LAUNCH_SEGMENTS] = pass.segments;
    switch (run->variant->strategy.kind) {
    case PS_TEMPLATE_FOLD_TEAM:
        run->params[PS_LAUNCH_TASKS] = tasks;
        run->params[PS_LAUNCH_TEAM_SHIFT] = pass.team_shift;
        return ps_dispatch_pass(run, PS_ENTRY_ELEMENTS,
                                ps_divide_up(tasks, run->group_size >> pass.team_shift), err);
    case PS_TEMPLATE_FOLD_COLUMNS:
        run->params[PS_LAUNCH_TEAM_WIDTH] = pass.team_width;
        run->params[PS_LAUNCH_MEMBERS] = pass.members;
        run->params[PS_LAUNCH_TEAMS] = pass.teams;
        run->params[PS_LAUNCH_STRIPS] = pass.strips;
        return ps_dispatch_pass(run, PS_ENTRY_ELEMENTS, pass.strips * pass.segments, err);
    default:
        return ps_dispatch_tasks(run, entry, tasks,
                                 ps_least(pass.span, pass.length) *
                                     ps_greatest(run->params[PS_LAUNCH_BLOCK_VECTORS], 1),
                                 err);
    }
}

ps_status ps_allocate_partials(ps_run *run, ps_fold_pass first, ps_error *err) {
    int64_t count = first.segments;
    for (ps_fold_pass pass = first; pass.segments > 1; count += pass.segments)
        pass = cut_partial_pass(run, pass.segments);
    // The last pass leaves nothing, though a lone one may leave the counts of pushes.
    count = ps_greatest((count - 1) * count_results(run), 1);
    return ps_buffer_create(run->nest.launch->device, count * run->variant->accumulator_bytes,
                            &run->partials, err);
}

ps_status ps_dispatch_partial_passes(ps_run *run, int64_t segments, ps_error *err) {
    while (segments > 1) {
        ps_fold_pass pass = cut_partial_pass(run, segments);
        run->params[PS_LAUNCH_READ_FROM] = run->params[PS_LAUNCH_WRITE_FROM];
        run->params[PS_LAUNCH_WRITE_FROM] += pass.folds * segments;
        PS_TRY(ps_dispatch_fold_pass(run, PS_ENTRY_PARTIALS, pass, err));
        segments = pass.segments;
    }
    return PS_OK;
}

ps_status ps_sample_associativity(ps_run *run, ps_error *err) {
    const ps_nest *nest = &run->nest;
    run->params[PS_LAUNCH_FOLDS] = count_results(run);
    run->params[PS_LAUNCH_LENGTH] = ps_nest_size(nest, nest->kept_rank, nest->rank);
    if (!nest->kernel->compare ||
        run->params[PS_LAUNCH_LENGTH] + run->params[PS_LAUNCH_HAS_INITIAL] < 3)
        return PS_OK;
    return ps_dispatch_tasks(run, run->variant->entry_count - 1, SAMPLES, 1, err);
}

ps_status ps_queue_fold(ps_run *run, ps_error *err) {
    ps_fold_pass pass = cut_element_pass(run);
    run->params[PS_LAUNCH_BYPASSES_CACHE] =
        run->nest.kernel->joined_fold_count && ps_should_bypass_cache(&run->nest);
    PS_TRY(ps_allocate_partials(run, pass, err));
    PS_TRY(ps_dispatch_fold_pass(run, PS_ENTRY_ELEMENTS, pass, err));
    PS_TRY(ps_dispatch_partial_passes(run, pass.segments, err));
    return ps_sample_associativity(run, err);
}
