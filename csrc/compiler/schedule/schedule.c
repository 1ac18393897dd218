// Specialises a kernel for a key, chooses its strategy, and has that strategy's template written.
#include "compiler/passes/loops/loops.h"
#include "compiler/schedule/row_loops.h"
#include "compiler/schedule/templates/templates.h"

static void lay_out_accumulators(ps_arena *arena, ps_scheduled *result) {
    const ir_kernel *kernel = result->kernel;
    int *offsets = PS_NEW_ARRAY(arena, int, kernel->accumulator_count), total = 0, alignment = 4;
    for (int bytes = 8; bytes; bytes /= 2)
        for (int i = 0; i < kernel->accumulator_count; i++) {
            if (ps_scalar_bytes(kernel->accumulators[i].type) != bytes)
                continue;
            offsets[i] = total;
            total += bytes;
            alignment = bytes > alignment ? bytes : alignment;
        }
    result->accumulator_offsets = offsets;
    result->accumulator_bytes = (total + alignment - 1) / alignment * alignment;
}

static void choose(ps_scheduler *self, bool wants_bins) {
    ps_allot_bins(self, wants_bins);
    self->element = ps_specialize(self, self->kernel->element, PS_RESULTS_AS_THEY_ARE);
    self->strategy = ps_choose_strategy(self, self->element);
    self->strategy.has_large_bins = wants_bins && self->key->flags & PS_KEY_LARGE_BINS;
    // Any other template has far too many work-groups to give each its own.
    if (self->strategy.has_large_bins && self->strategy.kind != PS_TEMPLATE_MAP_CPU)
        choose(self, false);
}

typedef struct {
    ps_routine routine;
    ps_template_writer *write;
} part;

enum { MAX_PARTS = 4 };

#define ENTRY(entry, writer)                                                                       \
    { {.name = (entry)}, writer }
#define CALLED(function, kind)                                                                     \
    { {.name = (function), .is_called = true, .body = (kind)}, ps_write_function }

// Entry points come in the order of PS_ENTRY_ELEMENTS and the rest.
static const part templates[][MAX_PARTS] = {
    [PS_TEMPLATE_MAP_PLAIN] = {ENTRY("ps_map", ps_write_plain_map)},
    [PS_TEMPLATE_MAP_GROUPS] = {ENTRY("ps_map", ps_write_group_map)},
    [PS_TEMPLATE_MAP_CPU] = {ENTRY("ps_map", ps_write_cpu_map)},
    [PS_TEMPLATE_MAP_GPU] = {ENTRY("ps_map", ps_write_gpu_map)},
    [PS_TEMPLATE_MAP_ROWS] = {ENTRY("ps_map", ps_write_row_map)},
    [PS_TEMPLATE_MAP_SCALAR] = {ENTRY("ps_map", ps_write_scalar_map)},
    [PS_TEMPLATE_PRODUCT_CPU] = {ENTRY("ps_map", ps_write_cpu_product)},
    [PS_TEMPLATE_PRODUCT_GPU] = {ENTRY("ps_map", ps_write_gpu_product)},
    [PS_TEMPLATE_FOLD_SERIAL] = {ENTRY("ps_fold", ps_write_serial_fold),
                                 ENTRY("ps_fold_partials", ps_write_partials_fold)},
    [PS_TEMPLATE_FOLD_BLOCKS] = {ENTRY("ps_fold", ps_write_block_fold),
                                 ENTRY("ps_fold_partials", ps_write_partials_fold)},
    [PS_TEMPLATE_FOLD_NARROW] = {ENTRY("ps_fold", ps_write_narrow_fold),
                                 ENTRY("ps_fold_partials", ps_write_partials_fold)},
    [PS_TEMPLATE_FOLD_TEAM] = {ENTRY("ps_fold", ps_write_team_fold)},
    [PS_TEMPLATE_FOLD_COLUMNS] = {ENTRY("ps_fold", ps_write_column_fold)},
    [PS_TEMPLATE_SCAN] = {ENTRY("ps_scan_totals", ps_write_scan_totals),
                          ENTRY("ps_scan_partials", ps_write_scan_partials),
                          ENTRY("ps_scan_elements", ps_write_scan_elements)},
    [PS_TEMPLATE_SCAN_TILES] = {
        CALLED("ps_single", PS_BODY_ELEMENT), CALLED("ps_combine", PS_BODY_COMBINE),
        CALLED("ps_seed", PS_BODY_SEED), CALLED("ps_finish", PS_BODY_FINISH)}};

const ps_scheduled *ps_schedule_kernel(ps_arena *arena, const ir_kernel *kernel,
                                       const ps_key *key) {
    ps_scheduled *result = PS_NEW(arena, ps_scheduled);
    *result =
        (ps_scheduled){.kernel = kernel, .key = key, .index_type = key->is_wide ? PS_I64 : PS_I32};
    lay_out_accumulators(arena, result);
    ps_scheduler self = {.arena = arena,
                         .kernel = kernel,
                         .key = key,
                         .index_type = result->index_type,
                         .result = result};
    choose(&self, true);
    ps_settle_offer(&self);
    // Tables that are read at known places leave subscripts in common, which a driver may not see.
    // The tile is chosen by now, so a kernel with arrays still has the registers to itself.
    if (self.strategy.kind == PS_TEMPLATE_MAP_GPU)
        self.element = ir_split_arrays(arena, self.element);
    ps_consider_rows(&self);
    ps_offer_for_few(&self);
    // A tile has several loads between two checks as it is, and all at once would cost registers.
    if (self.strategy.kind == PS_TEMPLATE_MAP_GPU &&
        self.strategy.width * self.strategy.height == 1)
        self.element = ir_load_before_checks(arena, self.element);
    result->strategy = self.strategy;
    result->has_scratch = kernel->combine || self.strategy.has_large_bins;
    result->shared_bytes =
        kernel->shared_bytes + (self.strategy.has_large_bins ? 0 : result->bin_bytes);
    static const part joined_folds[MAX_PARTS] = {ENTRY("ps_fold", ps_write_joined_fold)};
    const part *parts = kernel->joined_fold_count ? joined_folds : templates[self.strategy.kind];
    for (int i = 0; i < MAX_PARTS && parts[i].write; i++)
        ps_add_routine(&self, parts[i].routine, parts[i].write);
    if (kernel->compare)
        ps_add_routine(&self, (ps_routine){.name = "ps_sample"}, ps_write_sample);
    return result;
}
