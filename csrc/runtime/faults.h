// Subscripts out of range, noted by kernels on the device and raised by the next read or sync.
#ifndef PS_FAULTS_H
#define PS_FAULTS_H

#include "runtime/buffer.h"
#include "runtime/module.h"

typedef struct ps_fault_watch ps_fault_watch;

// Bracket the queueing of a launch that can fault. It is passed the watch's record and *ticket.
// Beginning blocks.
ps_status ps_faults_begin(ps_device *device, ps_module *module, const struct ir_kernel *kernel,
                          ps_fault_watch **watch, int64_t *ticket, ps_error *err);
ps_buffer *ps_fault_watch_record(const ps_fault_watch *watch);
void ps_faults_end(ps_fault_watch *watch);

// Returns the error, once, for the first fault since the last call. It costs nothing unless a
// launch has been watched since then; if one has, it reads with ps_buffer_read, and so blocks.
ps_status ps_faults_collect(ps_device *device, ps_error *err);

// Releases everything, for a shutdown.
void ps_faults_discard(ps_device *device);

#endif
