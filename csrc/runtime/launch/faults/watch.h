// A watch is one fault record on a device, with the launches that may write to it. Each thread
// queues into a watch of its own, so that one thread's fault does not hide another's. Private to
// faults.c.
#ifndef PS_RUNTIME_LAUNCH_FAULTS_WATCH_H
#define PS_RUNTIME_LAUNCH_FAULTS_WATCH_H

#include "runtime/device/taint.h"
#include "runtime/device/transfer.h"
#include "runtime/launch/faults/faults.h"

enum { PS_WATCH_BITS = 64 };

typedef struct {
    ps_module *module;
    const struct ir_kernel *kernel;
} ps_suspect;

struct ps_fault_watch {
    ps_fault_watch *next; // In ps_watches, until it has a fault or is dropped.
    int references;
    bool is_listed;
    ps_device *device;
    ps_buffer *record;
    uint64_t bit; // Stands for it in taints.

    ps_thread owner;
    bool is_taken;   // By a launch that is being queued, or by a caller that keeps it.
    bool is_private; // Only that caller reads the record.
    bool is_closed;  // It has a fault, and takes no more launches.
    ps_suspect *suspects;
    int suspect_count, capacity;

    // Serials: the one from which tickets count, and those up to which its launches are known to
    // be clean, are in the queue, and have begun.
    uint64_t base, cleared, queued, latest;
    ps_staging_slot *early; // Receives the record as it is after the launches up to `early_serial`.
    uint64_t early_serial;
};

static inline bool ps_watch_is_pending(const ps_fault_watch *watch) {
    return watch->latest > watch->cleared;
}

static inline bool ps_watch_may_spoil(const ps_fault_watch *watch, const ps_taint *taint) {
    return taint->watches & watch->bit && taint->latest > watch->cleared &&
           ps_watch_is_pending(watch);
}

extern ps_fault_watch *ps_watches; // Those of all devices.
// The serial of the latest launch that can fault, on any device.
extern uint64_t ps_latest_serial;

// A watch that has room for the owner's next launch, or NULL. The caller gives it back.
ps_fault_watch *ps_watch_take(ps_device *device, ps_thread owner, bool is_private);
// The same, but a new one. Blocks.
ps_status ps_watch_create(ps_device *device, ps_thread owner, bool is_private, ps_fault_watch **out,
                          ps_error *err);
void ps_watch_give_back(ps_fault_watch *watch);
void ps_watch_release(ps_fault_watch *watch);
// Takes it off the list, which forgets any fault.
void ps_watch_unlist(ps_fault_watch *watch);
// Whether a new watch would have to share its bit.
bool ps_watches_are_crowded(void);

// Gives a launch the next serial, which becomes the watch's `latest`.
ps_status ps_watch_add(ps_fault_watch *watch, ps_suspect suspect, int32_t *ticket, ps_error *err);

// The caller of these holds a reference. They block.
// Queues a read of the record, for ps_watch_read to find.
ps_status ps_watch_read_ahead(ps_fault_watch *watch, ps_error *err);
// Moves `cleared` up, or unlists the watch and gives the caller its *fault. If another thread has
// queued into it meanwhile, it may do neither.
ps_status ps_watch_read(ps_fault_watch *watch, ps_fault **fault, ps_error *err);

#endif
