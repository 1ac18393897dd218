// Subscripts out of range, noted by kernels on the device.
//
// A launch's fault goes to the next read or sync on its device, unless its caller keeps the watch.
#ifndef PS_FAULTS_H
#define PS_FAULTS_H

#include "runtime/buffer.h"
#include "runtime/module.h"

typedef struct ps_fault_watch ps_fault_watch;

// Call before queueing a launch that can fault, and pass it the watch's record and *ticket. If
// *watch is NULL the caller gets one, on failure too perhaps, and must end, settle or drop it.
// With `is_private`, no launch of an earlier caller shares it. Blocks.
ps_status ps_faults_begin(ps_device *device, ps_module *module, const struct ir_kernel *kernel,
                          bool is_private, ps_fault_watch **watch, int64_t *ticket, ps_error *err);
ps_buffer *ps_fault_watch_record(const ps_fault_watch *watch);
// Leaves any fault to ps_faults_collect.
void ps_faults_end(ps_fault_watch *watch);
// Forgets any fault.
void ps_faults_drop(ps_fault_watch *watch);
// Waits for the watch's launches, and returns the error for their first fault. *watch becomes NULL
// unless the wait fails. Blocks.
ps_status ps_faults_settle(ps_fault_watch **watch, ps_error *err);

// Returns the error, once, for a fault in a watch that has been ended. It costs nothing unless one
// has been since the last call; if one has, it blocks.
ps_status ps_faults_collect(ps_device *device, ps_error *err);

// Releases everything, for a shutdown.
void ps_faults_discard(ps_device *device);

#endif
