// Specialises a kernel for a key, chooses its strategy, and has that strategy's template written.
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

static void write_entries(ps_scheduler *self) {
    static const struct {
        ps_template_writer *write;
        const char *name;
        bool needs_partials_entry;
    } templates[] = {[PS_TEMPLATE_MAP_PLAIN] = {ps_write_plain_map, "ps_map", false},
                     [PS_TEMPLATE_MAP_CPU] = {ps_write_cpu_map, "ps_map", false},
                     [PS_TEMPLATE_MAP_GPU] = {ps_write_gpu_map, "ps_map", false},
                     [PS_TEMPLATE_FOLD_SERIAL] = {ps_write_serial_fold, "ps_fold", true},
                     [PS_TEMPLATE_FOLD_BLOCKS] = {ps_write_block_fold, "ps_fold", true},
                     [PS_TEMPLATE_FOLD_NARROW] = {ps_write_narrow_fold, "ps_fold", true},
                     [PS_TEMPLATE_FOLD_TEAM] = {ps_write_team_fold, "ps_fold", false},
                     [PS_TEMPLATE_FOLD_COLUMNS] = {ps_write_column_fold, "ps_fold", false}};
    ps_template kind = self->strategy.kind;
    ps_add_routine(self, (ps_routine){.name = templates[kind].name}, templates[kind].write);
    if (templates[kind].needs_partials_entry)
        ps_add_routine(self, (ps_routine){.name = "ps_fold_partials"}, ps_write_partials_fold);
}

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
    result->strategy = self.strategy;
    result->has_scratch = kernel->combine || self.strategy.has_large_bins;
    result->shared_bytes =
        kernel->shared_bytes + (self.strategy.has_large_bins ? 0 : result->bin_bytes);
    if (key->job == PS_JOB_SCAN)
        ps_add_scan_routines(&self);
    else
        write_entries(&self);
    if (kernel->compare)
        ps_add_routine(&self, (ps_routine){.name = "ps_sample"}, ps_write_sample);
    return result;
}
