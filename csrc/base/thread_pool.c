// A job is cut into parts, and each thread has a share of neighbouring parts. It takes them from
// the front, and then takes other threads' from the back. So a thread finds its data in its own
// cache from job to job, and nobody waits for one that has lost its processor before it began.
#define _POSIX_C_SOURCE 200809L
#include "base/thread_pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>

#include "base/integers.h"
#include "base/process.h"
#include "base/processor.h"
#include "base/wait.h"

enum {
    PARTS_PER_THREAD = 256,
    // The next job usually follows at once, sooner than a sleeping thread could be woken.
    IDLE_SPIN_NS = 300000,
    FINISH_SPIN_NS = 100000,
    APART_BYTES = 128, // Data this far apart is never in one cache line, or a prefetched pair.
    PART_BITS = 20
};

// A turn is a job's number and its count of threads. A share is that number and the range of parts
// that are left, so a thread that wakes late can take nothing from a job that has no place for it.
typedef struct {
    uint64_t number : 64 - 2 * PART_BITS, begin : PART_BITS, end : PART_BITS;
} share;

typedef struct {
    uint32_t number, threads;
} turn;

static struct { alignas(APART_BYTES) _Atomic(share) left; } shares[PS_MAX_THREADS];

static struct {
    alignas(APART_BYTES) _Atomic(turn) turn;
    ps_job job; // Only a thread that holds an unfinished part may read these two.
    int64_t part_count;
    alignas(APART_BYTES) atomic_llong unfinished;
    alignas(APART_BYTES) atomic_int sleeping_helpers, sleeping_callers;
    pthread_mutex_t in_use, sleep_lock;
    pthread_cond_t has_work, has_finished;
    int helper_count;
} pool = {.in_use = PTHREAD_MUTEX_INITIALIZER,
          .sleep_lock = PTHREAD_MUTEX_INITIALIZER,
          .has_work = PTHREAD_COND_INITIALIZER,
          .has_finished = PTHREAD_COND_INITIALIZER};

// Returns the part, or -1.
static int64_t take_part(uint32_t number, uint32_t owner, bool from_front) {
    share seen = atomic_load(&shares[owner].left);
    while (seen.number == number && seen.begin < seen.end) {
        share rest = seen;
        int64_t part = from_front ? rest.begin++ : --rest.end;
        if (atomic_compare_exchange_weak(&shares[owner].left, &seen, rest))
            return part;
    }
    return -1;
}

static void wake(const atomic_int *sleepers, pthread_cond_t *signal) {
    if (*sleepers == 0)
        return;
    pthread_mutex_lock(&pool.sleep_lock);
    pthread_mutex_unlock(&pool.sleep_lock);
    pthread_cond_broadcast(signal);
}

static void take_turn(turn now, uint32_t thread) {
    int64_t done = 0;
    for (uint32_t step = 0; step < now.threads; step++) {
        uint32_t owner = (thread + step) % now.threads;
        for (int64_t part; (part = take_part(now.number, owner, step == 0)) >= 0; done++)
            pool.job.work(pool.job.subject, pool.job.count * part / pool.part_count,
                          pool.job.count * (part + 1) / pool.part_count, (int)thread);
    }
    if (done > 0 && atomic_fetch_sub(&pool.unfinished, done) == done)
        wake(&pool.sleeping_callers, &pool.has_finished);
}

static bool is_called(turn *last, uint32_t thread) {
    turn now = atomic_load(&pool.turn);
    bool is_new = now.number != last->number;
    *last = now;
    return is_new && thread < now.threads;
}

// It yields as it spins, since the host's thread or another process may want this core.
static void await_turn(turn *last, uint32_t thread) {
    for (int64_t until = ps_now_ns() + IDLE_SPIN_NS; ps_now_ns() < until; sched_yield())
        if (is_called(last, thread))
            return;
    pthread_mutex_lock(&pool.sleep_lock);
    pool.sleeping_helpers++;
    while (!is_called(last, thread))
        pthread_cond_wait(&pool.has_work, &pool.sleep_lock);
    pool.sleeping_helpers--;
    pthread_mutex_unlock(&pool.sleep_lock);
}

static void *run_helper(void *number) {
    const uint32_t thread = (uint32_t)(uintptr_t)number;
    for (turn last = {.number = UINT32_MAX};;) {
        await_turn(&last, thread);
        take_turn(last, thread);
    }
    return NULL;
}

int ps_start_thread(void *(*run)(void *argument), void *argument) {
    pthread_attr_t attributes;
    int failure = pthread_attr_init(&attributes);
    if (failure)
        return failure;
    pthread_attr_setstacksize(&attributes, PS_THREAD_STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    sigset_t all, before;
    sigfillset(&all);
    sigdelset(&all, SIGBUS); // A fault's handler, such as faulthandler's, must still run.
    sigdelset(&all, SIGSEGV);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    failure = pthread_create(&thread, &attributes, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return failure;
}

// A job that another thread was sharing is left behind with that thread.
static void forget_helpers(void) {
    pthread_mutex_init(&pool.in_use, NULL);
    pthread_mutex_init(&pool.sleep_lock, NULL);
    pthread_cond_init(&pool.has_work, NULL);
    pthread_cond_init(&pool.has_finished, NULL);
    for (uint32_t i = 0; i < atomic_load(&pool.turn).threads; i++)
        atomic_store(&shares[i].left, (share){0});
    pool.helper_count = 0;
    pool.sleeping_helpers = 0;
    pool.sleeping_callers = 0;
}

static void watch_for_forks(void) {
    ps_after_fork(forget_helpers);
}

// A helper that cannot be started leaves its share to the others.
static void start_helpers(int threads) {
    while (pool.helper_count + 1 < threads &&
           ps_start_thread(run_helper, (void *)(uintptr_t)(pool.helper_count + 1)) == 0) // NOLINT
        pool.helper_count++;
}

static turn announce(const ps_job *job, int threads) {
    const uint32_t numbers = 1U << (64 - 2 * PART_BITS);
    turn now = atomic_load(&pool.turn);
    now = (turn){(now.number + 1) % numbers, (uint32_t)threads};
    pool.job = *job;
    pool.unfinished = pool.part_count = ps_least(job->count, (int64_t)threads * PARTS_PER_THREAD);
    for (int i = 0; i < threads; i++) {
        share whole = {now.number, (uint64_t)(pool.part_count * i / threads),
                       (uint64_t)(pool.part_count * (i + 1) / threads)};
        atomic_store_explicit(&shares[i].left, whole, memory_order_release);
    }
    atomic_store(&pool.turn, now);
    wake(&pool.sleeping_helpers, &pool.has_work);
    return now;
}

// It does not yield: a busy process would keep the core for a whole time slice.
static void await_finish(void) {
    for (int64_t until = ps_now_ns() + FINISH_SPIN_NS; ps_now_ns() < until; ps_pause())
        if (pool.unfinished == 0)
            return;
    pthread_mutex_lock(&pool.sleep_lock);
    pool.sleeping_callers++;
    while (pool.unfinished > 0)
        pthread_cond_wait(&pool.has_finished, &pool.sleep_lock);
    pool.sleeping_callers--;
    pthread_mutex_unlock(&pool.sleep_lock);
}

void ps_share_job(const ps_job *job) {
    static pthread_once_t is_watching = PTHREAD_ONCE_INIT;
    pthread_once(&is_watching, watch_for_forks);
    int threads = (int)ps_least(job->threads, job->count);
    if (threads <= 1 ||
        (job->waits_turn ? pthread_mutex_lock : pthread_mutex_trylock)(&pool.in_use)) {
        job->work(job->subject, 0, job->count, 0);
        return;
    }
    start_helpers(threads);
    take_turn(announce(job, threads), 0);
    await_finish();
    pthread_mutex_unlock(&pool.in_use);
}
