// What the launch*.c files share.
#ifndef PS_RUNTIME_LAUNCH_STATE_H
#define PS_RUNTIME_LAUNCH_STATE_H

#include "base/integers.h"
#include "runtime/device/program.h"
#include "runtime/launch/faults/faults.h"
#include "runtime/launch/plan.h"

enum { PS_MAX_GUESSED_VOUTS = 8 };

// A scan totals its segments, and then finishes its elements.
typedef enum { PS_SCAN_TOTALS = 1, PS_SCAN_FINISH = 2, PS_SCAN_WHOLE = 3 } ps_scan_stages;

// One of a kernel's variants. It lasts as long as the kernel, and its program until a shutdown.
typedef struct ps_built_variant {
    struct ps_built_variant *next;
    const ir_kernel *ir;
    const ps_device *device;
    ps_variant variant;
    ps_program *program;
    // Values for each instance that the latest launch pushed to its first vouts.
    double push_rates[PS_MAX_GUESSED_VOUTS];
    bool has_pushed;
    int64_t most_brief_positions; // 0 until it is known, and -1 for none.
    int64_t key[];
} ps_built_variant;

// A launch on its way to the queue. It may take several passes.
typedef struct {
    ps_plan plan;
    ps_built_variant *built;
    const ps_variant *variant;
    ps_program *program;
    int group_size;
    int64_t params[PS_LAUNCH_PARAM_COUNT];
    ps_buffer *partials;
    int64_t partial_bytes; // Of a fold.
    ps_scan_stages stages;
    int64_t total_offset; // Where in `partials` a scan of pushes leaves their counts.
    ps_fault_permit permit;
} ps_run;

// launch_variants.c
// Makes the variant for a plan's key if it is new, but does not build it.
ps_status ps_find_variant(ps_kernel *kernel, const ps_device *device, const ps_plan *plan,
                          ps_built_variant **found, ps_error *err);
// On success the caller owns a reference to *program. Blocks.
ps_status ps_build_variant(ps_built_variant *built, ps_device *device, ps_program **program,
                           ps_error *err);
void ps_free_variants(ps_kernel *kernel);

// launch_checks.c
ps_status ps_check_device(const ir_kernel *kernel, const ps_device *device, ps_error *err);
ps_status ps_check_buffer_count(const ps_built_variant *built, ps_error *err);
ps_status ps_refuse_domain_size(const ir_kernel *kernel, ps_error *err);

// launch.c
// Plans and builds `kernel`, which may be one derived from the launch's own, for a launch that has
// work. End the run only after success. Blocks.
ps_status ps_run_begin(ps_run *run, const ps_launch *launch, const ir_kernel *kernel, ps_job job,
                       ps_error *err);
// Queues its passes, or those of a scan's `stages`. Blocks.
ps_status ps_run_queue(ps_run *run, ps_error *err);
void ps_run_end(ps_run *run);
// All three, for any launch. Blocks.
ps_status ps_run_job(const ps_launch *launch, const ir_kernel *kernel, ps_job job, ps_error *err);
bool ps_domain_is_empty(const ps_domain *domain);
// Adds to the message of a PS_MEMORY_ERROR.
void ps_explain_shortage(const ir_kernel *kernel, bool has_partials, ps_error *err);

// launch_dispatch.c
// Queues one pass with the run's params as they stand. Blocks.
ps_status ps_dispatch_pass(ps_run *run, int entry, int64_t group_count, ps_error *err);
// Copies a constant's bytes to its slot in the struct of arguments.
void ps_fill_value_slot(const ps_launch *launch, const ps_slot *slot, char *bytes);
void ps_fill_number_slot(const ps_slot *slot, int64_t number, char *bytes);

// launch_frames.c. Sets the params and queues the passes that the variant's frame needs. Blocks.
ps_status ps_queue_passes(ps_run *run, ps_error *err);
// For frames that loop over their tasks. Each task takes `steps` steps. Blocks.
ps_status ps_dispatch_tasks(ps_run *run, int entry, int64_t tasks, int64_t steps, ps_error *err);
// Steps over loop axes `first` to `end` - 1.
int64_t ps_count_steps(const ps_run *run, int first, int end);
// The smallest shift for which 2^shift is at least `wanted`, or the group's size.
int ps_shift_to_cover(const ps_run *run, int64_t wanted);
bool ps_is_tuned_for_cpu(const ps_run *run);
int64_t ps_cpu_items(const ps_run *run); // Work-items to share a large launch among.

// launch_folds.c
// One pass over `length` inputs for each of `kept` results, which work-items take `span` at a time.
typedef struct {
    int64_t kept, length, span, segments;
    int team_shift;                          // FOLD_TEAM
    int64_t columns, members, teams, strips; // FOLD_COLUMNS
} ps_fold_pass;

ps_fold_pass ps_cut_fold(int64_t kept, int64_t length, int64_t span);
// Shares a CPU's lane axis out in blocks, and returns how many there are in all.
int64_t ps_plan_blocks(ps_run *run);
// Makes room for what the first pass and all later ones leave. Blocks.
ps_status ps_allocate_partials(ps_run *run, ps_fold_pass first, ps_error *err);
ps_status ps_dispatch_fold_pass(ps_run *run, int entry, ps_fold_pass pass,
                                ps_error *err); // Blocks.
// The passes after a first that left `segments` for each result. Blocks.
ps_status ps_dispatch_partial_passes(ps_run *run, int64_t segments, ps_error *err);
// After a fold's or a scan's last pass, tries a doubtful combining step on its elements. Blocks.
ps_status ps_sample_associativity(ps_run *run, ps_error *err);
ps_status ps_drive_fold(ps_run *run, ps_error *err); // Blocks.

// launch_scans.c. Blocks.
ps_status ps_drive_scan(ps_run *run, ps_error *err);

// launch_push.c
// Of a kernel with vouts, a derived one that runs all of its body; else the kernel itself.
const ir_kernel *ps_main_part(const ir_kernel *kernel);
typedef ps_status ps_push_action(const ps_launch *extended, const ir_kernel *body, void *state,
                                 ps_error *err);
// Calls `action` with a copy of the launch that has the parameters of the derived kernels too.
ps_status ps_with_push_arguments(const ps_launch *launch, ps_push_action *action, void *state,
                                 ps_error *err);

#endif
