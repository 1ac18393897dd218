// Work for a driver's compiler, on a thread of its own. So Ctrl-C need not wait for it, and it has
// a deep stack whichever thread asks. The host's signal handlers survive it.
#ifndef PS_BASE_TASK_H
#define PS_BASE_TASK_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "base/error.h"

typedef struct {
    void (*work)(void *subject); // It runs without the host's lock.
    void *subject;
    atomic_bool is_done;
    pthread_t thread;
} ps_task;

// The task starts with only `work` and `subject` set. On success it must last until it is joined.
ps_status ps_task_start(ps_task *task, ps_error *err);
// Returns PS_OK or PS_INTERRUPTED. Any number of threads may wait, also after the join. Blocks.
ps_status ps_task_wait(ps_task *task, ps_error *err);
// Call once. It waits if need be, deaf to interrupts. It needs no lock, and lets go of none.
void ps_task_join(ps_task *task);
// It needs no lock.
bool ps_tasks_are_running(void);

#endif
