// An error buffer is one fault record on a device, with the launches that may write to it. Each
// thread queues into an error buffer of its own, so that one thread's fault does not hide
// another's. Private to this folder.
#ifndef PS_RUNTIME_LAUNCH_FAULTS_ERROR_BUFFER_H
#define PS_RUNTIME_LAUNCH_FAULTS_ERROR_BUFFER_H

#include "runtime/device/taint.h"
#include "runtime/device/transfer.h"
#include "runtime/launch/faults/faults.h"

enum { PS_ERROR_BUFFER_BITS = 64 };

typedef struct {
    ps_module *module;
    const struct ir_kernel *kernel;
    int rank; // Of the shape in which it counts flat positions; 0 if it has no use for them.
    int64_t shape[PS_MAX_RANK];
} ps_launched_kernel;

// As in compiler/emit/opencl/faults.cl.
typedef struct {
    int32_t is_claimed, launch_id, site;
    uint32_t launches;
    int64_t index, extent, position;
} ps_fault_record;

struct ps_error_buffer {
    ps_error_buffer *next; // In ps_error_buffers, until it has a fault or is dropped.
    int references;
    bool is_listed;
    ps_device *device;
    ps_buffer *record;
    uint64_t bit; // Stands for it in taints.

    ps_thread owner;
    bool is_taken;    // By a launch that is being queued, or by a caller that keeps it.
    bool is_private;  // Only that caller reads the record.
    bool is_closed;   // It has a fault, and takes no more launches.
    bool is_captured; // Its launches are in another library's graph, and may run again at any time.
    ps_launched_kernel *kernels;
    int kernel_count, capacity;

    // Serials: the one from which launch ids count, and those up to which its launches are known to
    // be clean, are in the queue, and have begun.
    uint64_t base, cleared, queued, latest;
    ps_staging_slot *early; // Receives the record as it is after the launches up to `early_serial`.
    uint64_t early_serial;
};

static inline bool ps_error_buffer_is_pending(const ps_error_buffer *errors) {
    return errors->latest > errors->cleared;
}

static inline bool ps_error_buffer_may_spoil(const ps_error_buffer *errors, const ps_taint *taint) {
    return taint->error_buffers & errors->bit && taint->latest > errors->cleared &&
           ps_error_buffer_is_pending(errors);
}

extern ps_error_buffer *ps_error_buffers; // Those of all devices.
// The serial of the latest launch that can fault, on any device.
extern uint64_t ps_latest_serial;

// An error buffer that has room for the owner's next launch, or NULL. The caller gives it back.
ps_error_buffer *ps_error_buffer_take(ps_device *device, ps_thread owner, bool is_private);
// The same, but a new one. Blocks.
ps_status ps_error_buffer_create(ps_device *device, ps_thread owner, bool is_private,
                                 ps_error_buffer **out, ps_error *err);
// Takes in a read-ahead that has arrived, with no wait.
bool ps_error_buffer_shows_fault(ps_error_buffer *errors);
void ps_error_buffer_give_back(ps_error_buffer *errors);
void ps_error_buffer_release(ps_error_buffer *errors);
// Takes it off the list, which forgets any fault.
void ps_error_buffer_unlist(ps_error_buffer *errors);
// Whether a new error buffer would have to share its bit.
bool ps_error_buffers_are_crowded(void);

// Gives a launch the next serial, which becomes the error buffer's `latest`.
ps_status ps_error_buffer_add(ps_error_buffer *errors, ps_launched_kernel launched,
                              int32_t *launch_id, ps_error *err);

// The caller of these holds a reference. They block.
// Queues a read of the record, for ps_error_buffer_read to find.
ps_status ps_error_buffer_read_ahead(ps_error_buffer *errors, ps_error *err);
// Moves `cleared` up, or unlists the error buffer and gives the caller its *fault. If another
// thread has queued into it meanwhile, it may do neither.
ps_status ps_error_buffer_read(ps_error_buffer *errors, ps_fault **fault, ps_error *err);

// messages.c: writes the error for a recorded fault, and returns its status.
ps_status ps_fault_error(const ps_launched_kernel *launched, const ps_fault_record *record,
                         ps_error *err);

#endif
