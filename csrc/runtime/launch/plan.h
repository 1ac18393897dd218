// A launch's plan: its domain as a nest of loop axes, and the key of the variant that suits it.
#ifndef PS_RUNTIME_LAUNCH_PLAN_H
#define PS_RUNTIME_LAUNCH_PLAN_H

#include "compiler/schedule/variant.h"
#include "runtime/launch/launch.h"

enum { PS_PLAN_INLINE_FIELDS = 12 };

typedef struct {
    int64_t start; // A position, or scalars past the plane's offset.
    int64_t strides[PS_MAX_LOOP_RANK];
} ps_track;

typedef struct {
    const ps_launch *launch;
    const ir_kernel *kernel;
    int rank, kept_rank;
    int64_t counts[PS_MAX_LOOP_RANK];
    ps_track *tracks; // By track number; only the moving ones are set.
    int *moving;      // Numbers of the tracks that the kernel uses.
    int moving_count;
    ps_key *key;
    size_t key_bytes;

    // So that a launch of an ordinary kernel allocates nothing.
    void *allocated;
    int64_t storage[(PS_TRACK_FIELDS + PS_PLAN_INLINE_FIELDS) * (PS_MAX_LOOP_RANK + 4) + 8];
} ps_plan;

// For a scan, `fold_shape` has 1 on the scanned axes. Release the plan only after success.
ps_status ps_plan_create(ps_plan *plan, const ps_launch *launch, const ir_kernel *kernel,
                         ps_job job, ps_error *err);
// A plan with only the general key.
ps_status ps_plan_create_general(ps_plan *plan, const ir_kernel *kernel, ps_target target,
                                 ps_error *err);
void ps_plan_release(ps_plan *plan);

// NULL for a constant passed by value, and for an argument that is absent.
static inline const ps_plane *ps_plan_plane(const ps_plan *plan, int field) {
    const ps_kernel_signature *signature = &plan->kernel->signature;
    int param = signature->fields[field].param;
    const ps_plane *planes = plan->launch->arguments[param].planes;
    return planes ? &planes[field - signature->params[param].first_field] : NULL;
}

// Positions on loop axes `first` to `end` - 1.
int64_t ps_plan_size(const ps_plan *plan, int first, int end);

static inline int64_t ps_divide_up(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}

static inline int64_t ps_magnitude(int64_t a) {
    return a < 0 ? -a : a;
}

// plan_key.c
void ps_plan_make_key(ps_plan *plan);

#endif
