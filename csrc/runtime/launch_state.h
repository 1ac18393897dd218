// What the launch*.c files share.
#ifndef PS_LAUNCH_STATE_H
#define PS_LAUNCH_STATE_H

#include "runtime/plan.h"
#include "runtime/program.h"

// One of a kernel's variants. It lasts as long as the kernel, and its program until a shutdown.
typedef struct ps_built_variant {
    struct ps_built_variant *next;
    const ir_kernel *ir;
    const ps_device *device;
    ps_variant variant;
    ps_program *program;
    int64_t key[];
} ps_built_variant;

// A launch on its way to the queue. It may take several passes.
typedef struct {
    ps_plan plan;
    const ps_variant *variant;
    ps_program *program;
    int group_size;
    int64_t dials[PS_DIAL_COUNT];
    ps_buffer *partials;
    struct ps_fault_watch *watch;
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
ps_status ps_check_launch(const ps_launch *launch, const ir_kernel *kernel, ps_error *err);
ps_status ps_check_buffer_count(const ps_built_variant *built, ps_error *err);
ps_status ps_refuse_domain_size(const ir_kernel *kernel, ps_error *err);

// launch.c
// Plans and queues the passes of `kernel`, which may be one derived from the launch's own. Blocks.
ps_status ps_run_job(const ps_launch *launch, const ir_kernel *kernel, ps_job job, ps_error *err);
bool ps_domain_is_empty(const ps_domain *domain);

// launch_dispatch.c. Queues one pass with the run's dials as they stand. Blocks.
ps_status ps_dispatch_pass(ps_run *run, int entry, int64_t group_count, ps_error *err);

// launch_frames.c. Sets the dials and queues the passes that the variant's frame needs. Blocks.
ps_status ps_drive_frame(ps_run *run, ps_error *err);

// launch_push.c
typedef ps_status ps_push_action(const ps_launch *extended, void *state, ps_error *err);
// Calls `action` with a copy of the launch that has the parameters of the derived kernels too.
ps_status ps_with_push_arguments(const ps_launch *launch, ps_push_action *action, void *state,
                                 ps_error *err);

#endif
