// Which faults may have spoilt a buffer. A taint follows the data, from inputs to outputs.
#ifndef PS_RUNTIME_DEVICE_TAINT_H
#define PS_RUNTIME_DEVICE_TAINT_H

#include "base/threads/threads.h"
#include "runtime/device/device.h"

enum { PS_LAUNCH_BITS = 32 };

// Launches share these, so a set of them may hold more than it was given.
static inline uint32_t ps_launch_bit(uint64_t serial) {
    return UINT32_C(1) << serial % PS_LAUNCH_BITS;
}

// A fault that the host has found in a record.
typedef struct ps_fault {
    struct ps_fault *next;
    int references;
    ps_device *device;
    ps_thread owner;
    uint64_t serial;   // Its launch's. Those that can fault are numbered from 1.
    uint32_t launches; // Those of its error buffer that faulted, with this one or after it.
    bool was_raised;   // In any thread.
    bool is_settled;   // Its owner has been told, so it spoils nothing any more.
    // Its owner has been told, but by a read of other data, which may have been another job's in a
    // pool or another coroutine's. That settles it only for that task.
    bool was_overheard;
    uintptr_t told_task;
    ps_status status;
    ps_error error;
} ps_fault;

// All zeros is clean.
typedef struct {
    // The launches behind the data whose records were not yet read: a bit for each of their
    // error buffers, the highest serial, and their own bits.
    uint64_t error_buffers, latest;
    uint32_t launches;
    ps_fault *fault; // A reference, or NULL.
    bool is_mixed; // Another owner's fault spoilt it too, so it stays spoilt if `fault` is settled.
} ps_taint;

void ps_fault_release(ps_fault *fault); // NULL is allowed.

static inline bool ps_taint_is_blank(const ps_taint *taint) {
    return !taint->error_buffers && !taint->fault;
}

static inline bool ps_taint_is_spoilt(const ps_taint *taint) {
    return taint->fault && (!taint->fault->is_settled || taint->is_mixed);
}

void ps_taint_spoil(ps_taint *taint, ps_fault *fault);
void ps_taint_forgive(ps_taint *taint);
void ps_taint_clear(ps_taint *taint);
void ps_taint_assign(ps_taint *to, const ps_taint *from);

#endif
