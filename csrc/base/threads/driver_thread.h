// Work for a driver's compiler, on a thread of its own. So Ctrl-C need not wait for it, and it has
// a deep stack whichever thread asks. The host's signal handlers survive it.
#ifndef PS_BASE_DRIVER_THREAD_H
#define PS_BASE_DRIVER_THREAD_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "base/error.h"

typedef struct {
    void (*work)(void *subject); // It runs without the host's lock.
    void *subject;
    atomic_bool is_done;
    pthread_t id;
} ps_driver_thread;

// It starts with only `work` and `subject` set. On success it must last until it is joined.
ps_status ps_driver_thread_start(ps_driver_thread *self, ps_error *err);
// Returns PS_OK or PS_INTERRUPTED. Any number of threads may wait, also after the join. Blocks.
ps_status ps_driver_thread_wait(ps_driver_thread *self, ps_error *err);
// Call once. It waits if need be, deaf to interrupts. It needs no lock, and lets go of none.
void ps_driver_thread_join(ps_driver_thread *self);
// It needs no lock.
bool ps_driver_threads_are_running(void);

#endif
