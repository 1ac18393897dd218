// Subscripts out of range, noted by kernels on the device, and who is told of them.
//
// A launch's owner is the thread that called it. Its fault goes to the owner's next read or sync,
// unless the caller keeps the error buffer. Until then it also goes, once for each buffer, to any
// other thread that reads what the launch wrote, or what was computed from that.
#ifndef PS_RUNTIME_LAUNCH_FAULTS_FAULTS_H
#define PS_RUNTIME_LAUNCH_FAULTS_FAULTS_H

#include "runtime/launch/launch.h"

typedef struct ps_error_buffer ps_error_buffer;

// What a launch needs while its passes are being queued.
typedef struct {
    ps_error_buffer *errors; // NULL if it cannot fault.
    ps_buffer *record;
    int32_t launch_id;
} ps_fault_permit;

// Call these two round every launch of `kernel`, the second on failure too. The first blocks.
ps_status ps_faults_before_launch(const ps_launch *launch, const struct ir_kernel *kernel,
                                  bool can_fault, ps_fault_permit *permit, ps_error *err);
void ps_faults_after_launch(const ps_launch *launch, const ps_fault_permit *permit);

// Whoever gets an error buffer through `own_errors` passes it to one of these three.
// Leaves any fault to ps_faults_collect.
void ps_faults_end(ps_error_buffer *errors);
// Forgets any fault.
void ps_faults_drop(ps_error_buffer *errors);
// Waits for the error buffer's launches, and returns the error for their first fault. *errors
// becomes NULL unless the wait fails. Blocks.
ps_status ps_faults_settle(ps_error_buffer **errors, ps_error *err);

// Call before a wait for the device. It queues reads of the records that this thread will look at
// after reading `buffer`, which may be NULL, so that one wait serves for all. Blocks.
ps_status ps_faults_read_ahead(ps_device *device, const ps_buffer *buffer, ps_error *err);

// ps_buffer_read, after that read-ahead. Blocks.
ps_status ps_faults_read(ps_buffer *buffer, int64_t offset, void *to, int64_t nbytes,
                         ps_error *err);
// For a write to `to` of what was computed from `from`, other than by a launch.
void ps_faults_pass_on(ps_buffer *to, const ps_buffer *from);
// ps_buffer_copy, which also passes on the faults behind the data. Blocks.
ps_status ps_faults_copy(ps_buffer *to, int64_t to_offset, ps_buffer *from, int64_t from_offset,
                         int64_t nbytes, ps_error *err);

// Each returns the error for a fault that is due to this thread. They cost nothing unless a launch
// that can fault has yet to be looked at; if one has, they block.
// After a read of `buffer`, which may be NULL.
ps_status ps_faults_collect(ps_device *device, ps_buffer *buffer, ps_error *err);
// For exit, which gives up with an error on launches that do not finish soon.
ps_status ps_faults_collect_at_exit(ps_device *device, ps_error *err);
// After a wait for the launch, which counts as a read of its arguments.
ps_status ps_faults_collect_for(const ps_launch *launch, ps_error *err);
// Waits for everything queued. That counts as a read of the buffers that other libraries can see,
// and takes over from owners that have ended.
ps_status ps_faults_sync(ps_device *device, ps_error *err);

// For a thread that may never wait for the device. It returns the error for a fault of that
// thread's that an earlier poll has brought to the host, and else waits only for room in the queue.
// Blocks.
ps_status ps_faults_poll(ps_device *device, ps_error *err);

// Releases everything, for a shutdown.
void ps_faults_discard(void);

#endif
