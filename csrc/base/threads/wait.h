// Waits that let go of the host's lock, notice interrupts, and leave the processor to others.
#ifndef PS_BASE_WAIT_H
#define PS_BASE_WAIT_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

typedef struct {
    bool (*is_over)(void *subject); // Called without the host's lock.
    // Arranges for ps_wake_waiters to be called at the end, and says whether it will be. If this is
    // NULL or it says no, the wait polls.
    bool (*request_wake)(void *subject);
    void *subject;
    int64_t spin_ns; // How long to poll without sleeping, at first.
} ps_wait;

// Returns PS_OK or PS_INTERRUPTED. Blocks.
ps_status ps_wait_for(const ps_wait *wait, ps_error *err);
// Returns PS_INTERRUPTED if the host says so.
ps_status ps_check_interrupt(ps_error *err);
// Has this thread count as interrupted while *flag is true, as only the host's main thread can be
// by itself. The host's lock guards the flag. Takes NULL too, and returns the flag that it
// replaces.
const bool *ps_interrupt_on(const bool *flag);

// For the child of a fork, whose parent's other threads may have been waking or waiting.
void ps_reset_waits(void);

// Any thread may call these, without the lock.
void ps_wake_waiters(void);
int64_t ps_now_ns(void);
void ps_sleep_ns(int64_t duration);

#endif
