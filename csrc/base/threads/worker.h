// Runs work on a deep stack. The translator recurses as deeply as its input nests, which is more
// than a caller's thread may hold. The work then gets a thread of its own.
#ifndef PS_BASE_WORKER_H
#define PS_BASE_WORKER_H

#include <stdbool.h>

#include "base/arena.h"

typedef struct ps_worker ps_worker;

// Waits until `work` has returned. False if no thread could be started.
bool ps_run_worker(void (*work)(ps_worker *worker, void *argument), void *argument);
// For use by the work: runs `callback` on the thread that is waiting for it.
void ps_run_on_caller(ps_worker *worker, void (*callback)(void *argument), void *argument);

// Runs `work` in that way, and catches a jump to the arena's escape. False if there was one, or if
// no thread could be started.
bool ps_run_in_arena(ps_arena *arena, void (*work)(void *argument), void *argument);

#endif
