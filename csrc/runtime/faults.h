// Subscripts out of range, noted by kernels on the device and raised by the next read or sync.
#ifndef PS_FAULTS_H
#define PS_FAULTS_H

#include "runtime/buffer.h"

struct ps_kernel;

// Call before queueing a launch that can fault. The caller owns a reference to *record, which the
// launch writes to, and passes it `*ticket`. Blocks.
ps_status ps_faults_watch(ps_device *device, struct ps_kernel *kernel, ps_buffer **record,
                          uint32_t *ticket, ps_error *err);

// Returns PS_BOUNDS_ERROR, once, for the first fault since the last call. It costs nothing unless a
// launch has been watched since then; if one has, it reads with ps_buffer_read, and so blocks.
ps_status ps_faults_collect(ps_device *device, ps_error *err);

// Releases everything, for a shutdown.
void ps_faults_discard(ps_device *device);

#endif
