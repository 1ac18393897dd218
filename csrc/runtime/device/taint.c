// Counts a taint's reference to its fault.
#include "runtime/device/taint.h"

#include <stdlib.h>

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
