// Finds the scatters in which each instance keeps to elements of its own, as in `s[y][x] += v`. A
// CPU adds to those with plain loads and stores, which unlike its atomics go a vector at a time.
#ifndef PS_COMPILER_SCHEDULE_OWN_ELEMENTS_H
#define PS_COMPILER_SCHEDULE_OWN_ELEMENTS_H

#include "compiler/schedule/scheduler.h"

// Whether an ATOMIC of the kernel's element, as yet unspecialised, is such an addition.
bool ps_adds_to_own_element(const ps_scheduler *self, const ir_inst *atomic);

// That of the key's positions which follows the axis of a POSITION.
static inline int ps_track_of_axis(const ps_key *key, int axis) {
    return axis < 0 ? -1 - axis : key->domain_rank - 1 - axis;
}

#endif
