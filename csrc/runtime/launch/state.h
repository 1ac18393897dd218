// What the files that run a launch share.
#ifndef PS_RUNTIME_LAUNCH_STATE_H
#define PS_RUNTIME_LAUNCH_STATE_H

#include "base/integers.h"
#include "runtime/device/program.h"
#include "runtime/launch/faults/faults.h"
#include "runtime/launch/nest.h"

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
    ps_nest nest;
    ps_built_variant *built;
    const ps_variant *variant;
    ps_program *program;
    int group_size;
    int64_t params[PS_LAUNCH_PARAM_COUNT];
    ps_buffer *partials;
    ps_scan_stages stages;
    int64_t total_offset; // Where in `partials` a scan of pushes leaves their counts.
    ps_fault_permit permit;
    ps_buffer *log; // What it prints, if its variant does.
} ps_run;

// variants.c
// Makes the variant for a nest if it is new, but does not build it. The nest's key gains any offers
// that suit its sizes.
ps_status ps_find_variant(ps_kernel *kernel, const ps_device *device, ps_nest *nest,
                          ps_built_variant **found, ps_error *err);
// On success the caller owns a reference to *program. Blocks.
ps_status ps_build_variant(ps_built_variant *built, ps_device *device, ps_program **program,
                           ps_error *err);
void ps_free_variants(ps_kernel *kernel);

// offers.c. Returns whether it has changed the nest's key, which then has another variant.
bool ps_take_offer(ps_nest *nest, const ps_offer *offer);

// checks.c
ps_status ps_check_device(const ir_kernel *kernel, const ps_device *device, ps_error *err);
ps_status ps_check_buffer_count(const ps_built_variant *built, ps_error *err);
ps_status ps_refuse_domain_size(const ir_kernel *kernel, ps_error *err);

// launch.c
// Builds `kernel`, which may be one derived from the launch's own, for a launch that has
// work. End the run only after success. Blocks.
ps_status ps_run_begin(ps_run *run, const ps_launch *launch, const ir_kernel *kernel, ps_job job,
                       ps_error *err);
// Queues its passes, or those of a scan's `stages`. Blocks.
ps_status ps_run_queue(ps_run *run, ps_error *err);
void ps_run_end(ps_run *run);
// All three, for any launch. Blocks.
ps_status ps_run_job(const ps_launch *launch, const ir_kernel *kernel, ps_job job, ps_error *err);
bool ps_domain_is_empty(const ps_domain *domain);

// printing.c. ps_run_queue's stand-in for a variant that prints: it also waits, and gives the text
// to the host. Blocks.
ps_status ps_run_and_print(ps_run *run, ps_error *err);

// push.c
// Of a kernel with vouts, a derived one that runs all of its body; else the kernel itself.
const ir_kernel *ps_main_part(const ir_kernel *kernel);
typedef ps_status ps_push_action(const ps_launch *extended, const ir_kernel *body, void *state,
                                 ps_error *err);
// Calls `action` with a copy of the launch that has the parameters of the derived kernels too.
ps_status ps_with_push_arguments(const ps_launch *launch, ps_push_action *action, void *state,
                                 ps_error *err);

#endif
