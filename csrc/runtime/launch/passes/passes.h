// The host's half of each kernel template: it cuts a launch into passes, and sets the launch
// parameters of each. Every function here that gives a status blocks.
#ifndef PS_RUNTIME_LAUNCH_PASSES_H
#define PS_RUNTIME_LAUNCH_PASSES_H

#include "runtime/launch/state.h"

// dispatch.c
// Of a slot that is neither a value nor a launch parameter.
int64_t ps_slot_number(const ps_nest *nest, const ps_slot *slot);
// Queues one pass with the run's parameters as they stand.
ps_status ps_dispatch_pass(ps_run *run, int entry, int64_t group_count, ps_error *err);

// passes.c
// Queues all that the variant's template needs.
ps_status ps_queue_passes(ps_run *run, ps_error *err);
// For templates that loop over their tasks. Each task takes `steps` steps.
ps_status ps_dispatch_tasks(ps_run *run, int entry, int64_t tasks, int64_t steps, ps_error *err);
// Steps over loop axes `first` to `end` - 1.
int64_t ps_count_steps(const ps_run *run, int first, int end);
// The smallest shift for which 2^shift is at least `wanted`, or the group's size.
int ps_shift_to_cover(const ps_run *run, int64_t wanted);
// Makes the groups smaller if there are few work-items, and each may take long.
void ps_spread_over_units(ps_run *run, int64_t items);
bool ps_is_tuned_for_cpu(const ps_run *run);
bool ps_should_bypass_cache(const ps_nest *nest);
int64_t ps_cpu_items(const ps_run *run); // Work-items to share a large launch among.

static inline int64_t ps_compute_units(const ps_run *run) {
    return run->nest.launch->device->compute_units;
}

// products.c
// Chooses the key's tile and group, unless staging would not pay.
bool ps_shape_product(ps_nest *nest, const ps_offer *offer, int64_t rounds);
ps_status ps_queue_product(ps_run *run, ps_error *err);

// folds.c
// One pass over `length` inputs for each of `folds` folds, which work-items take `span` at a time.
typedef struct {
    int64_t folds, length, span, segments;
    int team_shift;                             // FOLD_TEAM
    int64_t team_width, members, teams, strips; // FOLD_COLUMNS
} ps_fold_pass;

ps_fold_pass ps_cut_fold(int64_t folds, int64_t length, int64_t span);
// Shares a CPU's inner axis out in blocks, and returns how many there are in all.
int64_t ps_cut_into_blocks(ps_run *run);
// Makes room for what the first pass and all later ones leave.
ps_status ps_allocate_partials(ps_run *run, ps_fold_pass first, ps_error *err);
ps_status ps_dispatch_fold_pass(ps_run *run, int entry, ps_fold_pass pass, ps_error *err);
// The passes after a first that left `segments` for each result.
ps_status ps_dispatch_partial_passes(ps_run *run, int64_t segments, ps_error *err);
// After a fold's or a scan's last pass, tries a doubtful combining step on its elements.
ps_status ps_sample_associativity(ps_run *run, ps_error *err);
ps_status ps_queue_fold(ps_run *run, ps_error *err);

// rows.c
// A guess at its scalars: it shares the largest array out among the instances.
int64_t ps_typical_row(const ps_nest *nest, int64_t instances);
ps_status ps_queue_row_map(ps_run *run, ps_error *err);

// scans.c
ps_status ps_queue_scan(ps_run *run, ps_error *err);

#endif
