// Spinning that gives way to other threads, and sleeping that loses no wake-up.
#define _POSIX_C_SOURCE 200809L
#include "base/threads/sleeper.h"

#include <sched.h>

#include "base/integers.h"
#include "base/processor/processor.h"
#include "base/threads/wait.h"

enum {
    YIELD_INTERVAL_NS = 1000,
    LOST_SLICE_NS = 1000000, // A yield that takes this long gave the core to busy work.
    WATCH_NS = 10000000,     // If another does within this time, the cores count as crowded.
    CROWDED_NS = 100000000,
    CROWDED_SPIN_NS = 10000
};

static _Thread_local int64_t crowded_until, watched_until;

// Returns the time afterwards.
static int64_t yield(int64_t before) {
    sched_yield();
    const int64_t after = ps_now_ns();
    if (after - before >= LOST_SLICE_NS) {
        crowded_until = before < watched_until ? after + CROWDED_NS : after;
        watched_until = crowded_until + WATCH_NS;
    }
    return after;
}

bool ps_spin_until(ps_predicate *holds, void *subject, int64_t spin_ns, bool others_wait) {
    if (holds(subject))
        return true;
    int64_t now = ps_now_ns(), yielded = now;
    const bool may_yield = !others_wait || now >= crowded_until;
    const int64_t until = now + (may_yield ? spin_ns : ps_least(spin_ns, CROWDED_SPIN_NS));
    for (; now < until; now = ps_now_ns()) {
        ps_pause();
        if (may_yield && now - yielded >= YIELD_INTERVAL_NS)
            yielded = yield(now);
        if (holds(subject))
            return true;
    }
    return false;
}

void ps_sleeper_init(ps_sleeper *self) {
    self->is_occupied = false;
    pthread_mutex_init(&self->lock, NULL);
    pthread_cond_init(&self->signal, NULL);
}

// Each side writes before it reads, so at least one sees the other.
void ps_sleep_until(ps_sleeper *self, ps_predicate *holds, void *subject) {
    pthread_mutex_lock(&self->lock);
    for (self->is_occupied = true; !holds(subject); self->is_occupied = true)
        pthread_cond_wait(&self->signal, &self->lock);
    pthread_mutex_unlock(&self->lock);
}

void ps_wake(ps_sleeper *self) {
    if (!self->is_occupied || !atomic_exchange(&self->is_occupied, false))
        return;
    pthread_mutex_lock(&self->lock);
    pthread_mutex_unlock(&self->lock);
    pthread_cond_broadcast(&self->signal);
}
