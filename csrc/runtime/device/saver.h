// A thread that puts new programs into the disk cache, so that no call waits for that.
#ifndef PS_RUNTIME_DEVICE_SAVER_H
#define PS_RUNTIME_DEVICE_SAVER_H

#include "runtime/device/program_state.h"

// Call on the builder's thread, for a program that it has just built from source.
void ps_saver_add(const ps_program *program);

// Says that the driver has work, which saving should not get in the way of.
extern atomic_bool ps_driver_is_wanted;
static inline void ps_saver_hold_back(void) {
    atomic_store_explicit(&ps_driver_is_wanted, true, memory_order_relaxed);
}

// For exit. Saves what is left, but of programs that must be compiled again only the oldest few,
// or none. Nothing is saved afterwards. It needs no lock.
void ps_saver_finish(bool may_compile);

#endif
