// How one thread waits for another on the same processor: it spins, and then sleeps until woken.
// Any thread may call these, without the host's lock.
#ifndef PS_BASE_SLEEPER_H
#define PS_BASE_SLEEPER_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

// It needs no lock.
typedef bool ps_predicate(void *subject);

// Polls for up to `spin_ns`, and says whether the condition came true. It yields as it spins, since
// the thread that it waits for may want this core. But a busy process would keep the core for a
// whole time slice. So a thread that `others_wait` for gives up early where that keeps happening.
bool ps_spin_until(ps_predicate *holds, void *subject, int64_t spin_ns, bool others_wait);

// A place for threads to sleep.
typedef struct {
    atomic_bool is_occupied;
    pthread_mutex_t lock;
    pthread_cond_t signal;
} ps_sleeper;

// Call it first, and again in a forked child.
void ps_sleeper_init(ps_sleeper *self);
void ps_sleep_until(ps_sleeper *self, ps_predicate *holds, void *subject);
// Call after making a condition true. It costs next to nothing if nobody sleeps.
void ps_wake(ps_sleeper *self);

#endif
