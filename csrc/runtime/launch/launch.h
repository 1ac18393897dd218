// One call of a kernel, fully resolved, on its way from the caller to the device.
//
// The caller has already checked types and shapes, allocated outputs and dealt with overlap.
#ifndef PS_RUNTIME_LAUNCH_LAUNCH_H
#define PS_RUNTIME_LAUNCH_LAUNCH_H

#include "base/threads/threads.h"
#include "runtime/device/buffer.h"
#include "runtime/launch/module.h"
#include "runtime/shape/domain.h"

// A plane's axes are its leading ones, then the field's own (ps_field.rank of them).
//   INPUT            Leading axes line up with the domain's last ones. Each has the enclosing
//                    shape's extent or 1, unless the argument is resized.
//   OUTPUT           Leading axes are the enclosing shape.
//   ACCUMULATOR      Leading axes are the launch's `fold_shape`; for a scan, the domain's counts.
//   anything else    No leading axes.
typedef struct {
    ps_buffer *buffer;      // Holds all its planes. NULL for a constant passed by value.
    const ps_plane *planes; // One for each of the parameter's fields, in their order.
    // A constant passed by value, or an accumulator's `initial=` (else NULL): each field's scalars
    // in turn, in C order, as a stream would hold them, with no padding.
    const void *constant;
    bool is_fresh;   // An OUTPUT of undefined contents, that must read as zero where not written.
    bool is_aliased; // An INPUT or OUTPUT that is the very same view as one of the other kind.
    bool is_resized; // An INPUT under Brook's repeat-and-stride rule.
} ps_argument;

static inline bool ps_role_writes(ps_role role) {
    return role != PS_ROLE_CONSTANT && role != PS_ROLE_INPUT && role != PS_ROLE_GATHER;
}

// Whether each instance replaces an OUTPUT's field, so that what was there cannot matter.
static inline bool ps_field_is_overwritten(const ps_field *field) {
    return field->is_written && !field->is_read && !field->is_subscripted;
}

typedef struct {
    ps_kernel *kernel;
    ps_device *device;
    ps_domain domain;
    ps_argument *arguments; // One for each parameter.
    // For a reduction: blocks on each axis of the domain. 1 folds the whole axis and the axis's
    // count keeps it; anything else divides the count.
    int64_t fold_shape[PS_MAX_RANK];
    // NULL leaves a fault to the next read or sync. A caller that will wait and report it points
    // this at a NULL, and owns any error buffer that it finds there afterwards. See faults.h.
    struct ps_error_buffer **own_errors;
    ps_thread owner; // The thread that called it, or 0 for the one that queues it.
} ps_launch;

ps_status ps_check_launch(const ps_launch *launch, const struct ir_kernel *kernel, ps_error *err);

// Queues the launch, first building its variant if that is new. The caller holds references to the
// module and the buffers throughout. Blocks.
//
// An empty domain runs nothing, but an empty fold stores `initial=` or the identity. These are
// checked here, with messages that name the kernel: an empty fold with no value, float subscripts
// on long axes, position(axis) past the rank, whole groups, and doubles.
ps_status ps_launch_run(const ps_launch *launch, ps_error *err);

// An inclusive scan along an axis of the domain, or with axis -1 over all of it in C order. Each
// accumulator's planes lead with the domain's counts, and its `constant` is `initial=`. Blocks.
ps_status ps_launch_scan(const ps_launch *launch, int axis, ps_error *err);

// Gives *out a buffer and dense planes with one leading axis of `length`, which the allocator's
// owner keeps alive. Returns PS_INTERRUPTED if the host holds the reason for a failure.
typedef ps_status ps_vout_allocator(void *user, int param, int64_t length, ps_argument *out,
                                    ps_error *err);

// Runs a kernel with VOUT parameters, whose arguments start zeroed. It waits until their lengths
// are known, then calls `allocate` once for each. Blocks.
ps_status ps_launch_push(const ps_launch *launch, ps_vout_allocator *allocate, void *user,
                         ps_error *err);

// Builds the general form, to learn whether the device's compiler accepts it. Blocks.
ps_status ps_kernel_build_general(ps_kernel *kernel, ps_device *device, ps_error *err);

// The OpenCL C that ps_launch_run or ps_launch_push would build.
// Buffers may be NULL where `constant` is NULL too, for memory that has not been allocated.
// On success the caller frees *source.
ps_status ps_launch_source(const ps_launch *launch, char **source, ps_error *err);
// The same for no particular arguments or device.
ps_status ps_kernel_general_source(const ps_kernel *kernel, char **source, ps_error *err);

#endif
