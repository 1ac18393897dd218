// A launch's loop nest: its domain as loop axes, and the key of the variant that suits them.
#ifndef PS_RUNTIME_LAUNCH_NEST_H
#define PS_RUNTIME_LAUNCH_NEST_H

#include "compiler/schedule/variant.h"
#include "runtime/launch/launch.h"

enum { PS_NEST_INLINE_FIELDS = 12 };

typedef struct {
    int64_t start; // A position, or scalars past the plane's offset.
    int64_t strides[PS_MAX_LOOP_RANK];
} ps_track;

typedef struct {
    const ps_launch *launch;
    const ir_kernel *kernel;
    int rank, kept_rank;
    bool is_reordered; // The loop axes are not in the domain's order.
    int64_t counts[PS_MAX_LOOP_RANK];
    ps_track *tracks; // By track number; only the moving ones are set.
    int *moving;      // Numbers of the tracks that the kernel uses.
    int moving_count;
    ps_key *key;
    size_t key_bytes;

    // So that a launch of an ordinary kernel allocates nothing.
    void *allocated;
    int64_t storage[(PS_TRACK_FIELDS + PS_NEST_INLINE_FIELDS) * (PS_MAX_LOOP_RANK + 4) + 8];
} ps_nest;

// For a scan, `fold_shape` has 1 on the scanned axes. Release the nest only after success.
ps_status ps_nest_create(ps_nest *nest, const ps_launch *launch, const ir_kernel *kernel,
                         ps_job job, ps_error *err);
// A nest with only the general key.
ps_status ps_nest_create_general(ps_nest *nest, const ir_kernel *kernel, ps_target target,
                                 ps_error *err);
void ps_nest_release(ps_nest *nest);

// NULL for a constant passed by value, and for an argument that is absent.
static inline const ps_plane *ps_nest_plane(const ps_nest *nest, int field) {
    const ps_kernel_signature *signature = &nest->kernel->signature;
    int param = signature->fields[field].param;
    const ps_plane *planes = nest->launch->arguments[param].planes;
    return planes ? &planes[field - signature->params[param].first_field] : NULL;
}

// Positions on loop axes `first` to `end` - 1.
int64_t ps_nest_size(const ps_nest *nest, int first, int end);

static inline int64_t ps_divide_up(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}

static inline int64_t ps_magnitude(int64_t a) {
    return a < 0 ? -a : a;
}

// key.c
void ps_make_key(ps_nest *nest);

#endif
