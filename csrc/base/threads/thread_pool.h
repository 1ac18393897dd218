// The process's one pool of threads, which share out one job at a time.
//
// Any thread may call these, without the host's lock.
#ifndef PS_BASE_THREAD_POOL_H
#define PS_BASE_THREAD_POOL_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum { PS_MAX_THREADS = 1024, PS_THREAD_STACK_BYTES = 16 << 20 };

typedef struct {
    // Does the items from `begin` up to `end`. `thread` is 0 for the caller, and is below
    // `threads`.
    void (*work)(void *subject, int64_t begin, int64_t end, int thread);
    void *subject;
    int64_t count;
    int threads;     // The most that may take part, the caller included.
    bool waits_turn; // If the pool is busy. Otherwise the caller then does all the work itself.
    // Or NULL. With a flag, `work` and the caller must be as stoppable.h asks.
    const atomic_bool *is_stopped;
} ps_job;

// Returns when every item is done. Equal jobs give each thread the same items, unless it is late.
void ps_share_job(const ps_job *job);

// Starts a thread that lasts as long as the process and leaves signals to the host's threads.
// Returns 0 or an errno.
int ps_start_thread(void *(*run)(void *argument), void *argument);
// Lets the pool move the calling thread, which is none of the host's, off a core that it shares.
void ps_let_thread_move(void);

#endif
