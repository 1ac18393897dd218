// A job is cut into parts, and each thread has a share of neighbouring parts. It takes them from
// the front, and then takes other threads' from the back. So a thread finds its data in its own
// cache from job to job, and nobody waits for one that has lost its processor before it began.
#include "base/threads/thread_pool.h"

#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>

#include "base/integers.h"
#include "base/system/machine.h"
#include "base/system/process.h"
#include "base/threads/sleeper.h"
#include "base/threads/stacks.h"
#include "base/threads/stoppable.h"
#include "base/threads/wait.h"

enum {
    PARTS_PER_THREAD = 256,
    // The next job usually follows at once, sooner than a sleeping thread could be woken.
    IDLE_SPIN_NS = 1000000,
    FINISH_SPIN_NS = 200000,
    // A stolen part takes its data to another cache, and the next job must fetch that back. So an
    // owner has this long to turn up, and then this long to catch up.
    ARRIVAL_NS = 2000,
    PATIENCE_NS = 10000,
    MOVE_INTERVAL_NS = 2000000, // A move takes about a hundredth of this.
    WAKE_FAN = 4,      // A wake takes microseconds, so each thread wakes only this many others.
    APART_BYTES = 128, // Data this far apart is never in one cache line, or a prefetched pair.
    PART_BITS = 20,
    NUMBER_BITS = 63 - 2 * PART_BITS
};

// A turn is a job's number and its count of threads. A share is that number and the range of parts
// that are left, so a thread that wakes late can take nothing from a job that has no place for it.
typedef struct {
    uint64_t number : NUMBER_BITS, has_owner_come : 1, begin : PART_BITS, end : PART_BITS;
} share;

typedef struct {
    uint32_t number, threads;
} turn;

static struct {
    alignas(APART_BYTES) _Atomic(share) left;
    alignas(APART_BYTES) _Atomic(uint64_t) done; // All the parts that it has ever finished.
    alignas(APART_BYTES) ps_sleeper sleeper;
} places[PS_MAX_THREADS];

static atomic_int processors[PS_MAX_THREADS]; // Where each thread last took a turn.

static struct {
    alignas(APART_BYTES) _Atomic(turn) turn;
    ps_job job; // Only a thread that holds an unfinished part may read these two.
    int64_t part_count;
    alignas(APART_BYTES) pthread_mutex_t in_use;
    int thread_count;   // The caller's place counts as one.
    uint64_t announced; // All the parts that there have ever been.
} pool = {.in_use = PTHREAD_MUTEX_INITIALIZER};

typedef struct {
    const ps_job *job;
    int64_t begin, end;
    int thread;
} range;

static void call_work(void *subject) {
    const range *self = subject;
    self->job->work(self->job->subject, self->begin, self->end, self->thread);
}

static void do_range(range self) {
    if (self.job->is_stopped)
        ps_run_stoppable(call_work, &self, self.job->is_stopped);
    else
        call_work(&self);
}

// One thread's part in a turn.
typedef struct {
    turn turn;
    uint32_t thread;
} member;

// Returns the part, or -1.
static int64_t take_part(const member *self, uint32_t owner) {
    share seen = atomic_load(&places[owner].left);
    while (seen.number == self->turn.number && seen.begin < seen.end) {
        share rest = seen;
        rest.has_owner_come |= owner == self->thread;
        int64_t part = owner == self->thread ? rest.begin++ : --rest.end;
        if (atomic_compare_exchange_weak(&places[owner].left, &seen, rest))
            return part;
    }
    return -1;
}

static void empty_share(const member *self, uint32_t owner) {
    uint64_t done = 0;
    for (int64_t part; (part = take_part(self, owner)) >= 0; done++)
        do_range((range){&pool.job, pool.job.count * part / pool.part_count,
                         pool.job.count * (part + 1) / pool.part_count, (int)self->thread});
    if (done == 0)
        return;
    places[self->thread].done += done;
    ps_wake(&places[0].sleeper);
}

// The caller fetches every thread's count at once. At a shared count they would take turns.
static bool is_over(void *subject) {
    const member *self = subject;
    if (self->thread > 0) {
        const turn latest = atomic_load(&pool.turn);
        return latest.number != self->turn.number;
    }
    uint64_t done = 0;
    for (int i = 0; i < pool.thread_count; i++)
        done += places[i].done;
    return done == pool.announced;
}

static _Thread_local int64_t next_move_ns = INT64_MAX;

void ps_let_thread_move(void) {
    next_move_ns = 0;
}

static bool shares_processor(const member *self) {
    const int here = ps_current_processor();
    if (processors[self->thread] != here)
        processors[self->thread] = here;
    for (uint32_t other = 0; here && other < self->turn.threads; other++)
        if (other != self->thread && processors[other] == here)
            return true;
    return false;
}

// A thread that is woken while the host's still runs may be put beside another. Once the host waits
// its core is idle, but the system takes milliseconds to move either there.
static void keep_apart(const member *self) {
    if (!shares_processor(self) || ps_now_ns() < next_move_ns)
        return;
    int taken[PS_MAX_THREADS];
    for (uint32_t i = 0; i < self->turn.threads; i++)
        taken[i] = processors[i];
    ps_avoid_processors(taken, (int)self->turn.threads);
    processors[self->thread] = ps_current_processor();
    next_move_ns = ps_now_ns() + MOVE_INTERVAL_NS;
}

static void take_turn(member *self) {
    keep_apart(self);
    const uint32_t threads = self->turn.threads, first = self->thread * WAKE_FAN + 1;
    for (uint32_t other = first; other < first + WAKE_FAN && other < threads; other++)
        ps_wake(&places[other].sleeper);
    empty_share(self, self->thread);
    if (ps_spin_until(is_over, self, ARRIVAL_NS, true))
        return;
    for (uint32_t step = 1; step < threads; step++) {
        const uint32_t owner = (self->thread + step) % threads;
        const share left = atomic_load(&places[owner].left);
        if (left.has_owner_come)
            break;
        empty_share(self, owner);
    }
    if (ps_spin_until(is_over, self, PATIENCE_NS, true))
        return;
    for (uint32_t step = 1; step < threads; step++)
        empty_share(self, (self->thread + step) % threads);
}

static bool is_called(void *subject) {
    member *self = subject;
    turn last = self->turn;
    self->turn = atomic_load(&pool.turn);
    return self->turn.number != last.number && self->thread < self->turn.threads;
}

static void *run_helper(void *number) {
    ps_let_thread_move();
    for (member self = {{.number = UINT32_MAX}, (uint32_t)(uintptr_t)number};; take_turn(&self))
        if (!ps_spin_until(is_called, &self, IDLE_SPIN_NS, false))
            ps_sleep_until(&places[self.thread].sleeper, is_called, &self);
    return NULL;
}

int ps_start_thread(void *(*run)(void *argument), void *argument) {
    pthread_t thread;
    int failure = ps_create_thread(&thread, PS_THREAD_STACK_BYTES, run, argument);
    return failure ? failure : pthread_detach(thread);
}

// A job that another thread was sharing is left behind with that thread.
static void forget_helpers(void) {
    pthread_mutex_init(&pool.in_use, NULL);
    for (int i = 0; i < pool.thread_count; i++) {
        atomic_store(&places[i].left, (share){0});
        places[i].done = 0;
    }
    pool.thread_count = 0;
    pool.announced = 0;
    atomic_store(&pool.turn, (turn){0});
}

static void watch_for_forks(void) {
    ps_after_fork(forget_helpers);
}

// Returns how many threads there are, which is fewer if the system will start no more.
static int start_helpers(int threads) {
    for (; pool.thread_count < threads; pool.thread_count++) {
        uintptr_t thread = (uintptr_t)pool.thread_count;
        ps_sleeper_init(&places[thread].sleeper);
        if (thread > 0 && ps_start_thread(run_helper, (void *)thread) != 0) // NOLINT
            return pool.thread_count;
    }
    return threads;
}

static turn announce(const ps_job *job, int threads) {
    const uint32_t numbers = 1U << NUMBER_BITS;
    const turn latest = atomic_load(&pool.turn);
    const turn now = {(latest.number + 1) % numbers, (uint32_t)threads};
    const int64_t part_count = ps_least(job->count, (int64_t)threads * PARTS_PER_THREAD);
    pool.job = *job;
    pool.part_count = part_count;
    pool.announced += (uint64_t)part_count;
    for (int i = 0; i < threads; i++) {
        share whole = {now.number, false, (uint64_t)(part_count * i / threads),
                       (uint64_t)(part_count * (i + 1) / threads)};
        atomic_store_explicit(&places[i].left, whole, memory_order_release);
    }
    atomic_store(&pool.turn, now);
    return now;
}

static bool take_pool(bool waits) {
    static pthread_once_t is_watching = PTHREAD_ONCE_INIT;
    pthread_once(&is_watching, watch_for_forks);
    return (waits ? pthread_mutex_lock(&pool.in_use) : pthread_mutex_trylock(&pool.in_use)) == 0;
}

void ps_share_job(const ps_job *job) {
    int threads = (int)ps_least(job->threads, job->count);
    if (threads <= 1 || !take_pool(job->waits_turn)) {
        do_range((range){job, 0, job->count, 0});
        return;
    }
    member self = {announce(job, start_helpers(threads)), 0};
    take_turn(&self);
    if (!ps_spin_until(is_over, &self, FINISH_SPIN_NS, true))
        ps_sleep_until(&places[0].sleeper, is_over, &self);
    pthread_mutex_unlock(&pool.in_use);
}
