// What the two ways to run a kernel with vouts share.
#ifndef PS_RUNTIME_LAUNCH_PUSH_H
#define PS_RUNTIME_LAUNCH_PUSH_H

#include "runtime/launch/state.h"

// The derived kernels' arguments. The extra ones come in pairs, marks and then staging area.
typedef struct {
    ps_launch launch;
    ps_argument *arguments;
    ps_plane *planes; // By field.
    const ps_kernel_signature *original, *derived;
    const ir_kernel *body; // The derived kernel that runs all of the original's body.
    int64_t instances;
    ps_vout_allocator *allocate;
    void *user;
} ps_push_run;

// Lays out `length` elements of a parameter, and returns their bytes.
int64_t ps_lay_out_pushes(ps_push_run *run, int index, int64_t length);

// push_scan.c. For a `body` that is a scan, on a domain that is not empty. Blocks.
ps_status ps_push_by_scan(ps_push_run *run, ps_error *err);

#endif
