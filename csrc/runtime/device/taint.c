#include "runtime/device/taint.h"

#include <stdlib.h>

#include "runtime/launch/faults/watch.h"

void ps_fault_release(ps_fault *fault) {
    if (fault && --fault->references == 0)
        free(fault);
}

void ps_taint_forgive(ps_taint *taint) {
    ps_fault_release(taint->fault);
    taint->fault = NULL;
    taint->is_mixed = false;
}

void ps_taint_clear(ps_taint *taint) {
    ps_taint_forgive(taint);
    *taint = (ps_taint){0};
}

void ps_taint_assign(ps_taint *to, const ps_taint *from) {
    if (from->fault)
        from->fault->references++;
    ps_fault_release(to->fault);
    *to = *from;
}

void ps_taint_spoil(ps_taint *taint, ps_fault *fault) {
    if (ps_taint_is_spoilt(taint)) {
        taint->is_mixed |= taint->fault->owner != fault->owner;
        return;
    }
    fault->references++;
    ps_taint_forgive(taint);
    taint->fault = fault;
}

// Nothing visits buffers when a record is found clean, so their bits are dropped here.
static uint64_t unread_watches(const ps_device *device, const ps_taint *taint) {
    uint64_t bits = 0;
    for (const ps_fault_watch *watch = device->faults; watch && taint->watches; watch = watch->next)
        if (ps_watch_may_spoil(watch, taint))
            bits |= watch->bit;
    return bits;
}

void ps_taint_spread(const ps_device *device, ps_taint *to, const ps_taint *from) {
    uint64_t watches = unread_watches(device, from);
    if (watches) {
        uint64_t kept = unread_watches(device, to);
        to->watches = kept | watches;
        to->launches = (kept ? to->launches : 0) | from->launches;
        to->latest = from->latest > to->latest ? from->latest : to->latest;
    }
    if (ps_taint_is_spoilt(from)) {
        ps_taint_spoil(to, from->fault);
        to->is_mixed |= from->is_mixed;
    }
}
