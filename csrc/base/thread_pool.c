// A pool of threads that share out one job at a time.
#define _GNU_SOURCE // sched_getaffinity
#include "base/thread_pool.h"

#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "base/wait.h"

enum {
    COPY_CHUNK_BYTES = 128 << 10,
    PAGE_BYTES = 4 << 10,
    LEAST_SHARED_BYTES = 1 << 20,
    SPIN_NS = 300000,
    MOST_THREADS = 12
};

// It is cut into chunks at the addresses of `to` that are multiples of `chunk_bytes`.
typedef struct job {
    void (*do_part)(const struct job *whole, size_t start, size_t end);
    char *to;
    const char *from;
    size_t nbytes, chunk_bytes;
    atomic_bool *has_overflowed;
} job;

// There is one job at a time. Its chunks are handed out by counting `unclaimed` down, so a thread
// that wakes late finds nothing to take, and never sees a job that is half described.
static struct {
    pthread_mutex_t in_use, sleep_lock;
    pthread_cond_t has_work;
    bool has_threads;
    job current;
    long chunk_count;
    atomic_long unclaimed, unfinished;
} pool = {.in_use = PTHREAD_MUTEX_INITIALIZER,
          .sleep_lock = PTHREAD_MUTEX_INITIALIZER,
          .has_work = PTHREAD_COND_INITIALIZER};

static size_t start_of_chunk(const job *work, long chunk) {
    size_t start =
        chunk ? (size_t)chunk * work->chunk_bytes - (uintptr_t)work->to % work->chunk_bytes : 0;
    return start < work->nbytes ? start : work->nbytes;
}

static bool do_one_chunk(void) {
    long left = pool.unclaimed;
    while (left > 0 && !atomic_compare_exchange_weak(&pool.unclaimed, &left, left - 1))
        continue;
    if (left <= 0)
        return false;
    const job *work = &pool.current;
    long chunk = pool.chunk_count - left;
    work->do_part(work, start_of_chunk(work, chunk), start_of_chunk(work, chunk + 1));
    pool.unfinished--;
    return true;
}

// The next job usually follows at once, sooner than a sleeping thread could be woken.
static void await_work(void) {
    for (int64_t until = ps_now_ns() + SPIN_NS; ps_now_ns() < until;)
        if (pool.unclaimed > 0)
            return;
    pthread_mutex_lock(&pool.sleep_lock);
    while (pool.unclaimed <= 0)
        pthread_cond_wait(&pool.has_work, &pool.sleep_lock);
    pthread_mutex_unlock(&pool.sleep_lock);
}

static void *run_thread(void *unused) {
    for (;;)
        if (!do_one_chunk())
            await_work();
    return unused;
}

static long usable_processors(void) {
#ifdef CPU_COUNT
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        return CPU_COUNT(&allowed);
#endif
    return sysconf(_SC_NPROCESSORS_ONLN);
}

// The threads last as long as the process. Any that cannot be started leaves more for the others.
static void start_threads(void) {
    sigset_t all, before;
    sigfillset(&all);
    sigdelset(&all, SIGBUS); // A fault's handler, such as faulthandler's, must still run.
    sigdelset(&all, SIGSEGV);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    long threads = usable_processors();
    threads -= threads / 4; // A thread that lost its processor would hold up all the others.
    for (long started = 1; started < threads && started < MOST_THREADS; started++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, run_thread, NULL) == 0)
            pthread_detach(thread);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pool.has_threads = true;
}

static void share(job work) {
    if (work.nbytes < LEAST_SHARED_BYTES || pthread_mutex_trylock(&pool.in_use) != 0) {
        work.do_part(&work, 0, work.nbytes);
        return;
    }
    if (!pool.has_threads)
        start_threads();
    pool.current = work;
    size_t span = (uintptr_t)work.to % work.chunk_bytes + work.nbytes;
    pool.unfinished = pool.chunk_count = (long)((span - 1) / work.chunk_bytes + 1);
    pthread_mutex_lock(&pool.sleep_lock);
    pool.unclaimed = pool.chunk_count;
    pthread_mutex_unlock(&pool.sleep_lock);
    pthread_cond_broadcast(&pool.has_work);
    while (pool.unfinished > 0)
        if (!do_one_chunk())
            sched_yield();
    pthread_mutex_unlock(&pool.in_use);
}

static void copy_part(const job *whole, size_t start, size_t end) {
    memcpy(whole->to + start, whole->from + start, end - start);
}

// An ordinary store first reads the line that it replaces.
static void copy_part_past_caches(const job *whole, size_t start, size_t end) {
#ifdef __SSE2__
    if (whole->nbytes >= LEAST_SHARED_BYTES &&
        (uintptr_t)(whole->to + start) % sizeof(__m128i) == 0) {
        char *to = whole->to;
        const char *from = whole->from;
        for (; start + sizeof(__m128i) <= end; start += sizeof(__m128i))
            _mm_stream_si128((void *)(to + start), _mm_loadu_si128((const void *)(from + start)));
        _mm_sfence();
    }
#endif
    copy_part(whole, start, end);
}

// A read and then a write would fault twice.
static void map_part(const job *whole, size_t start, size_t end) {
    for (; start < end; start += PAGE_BYTES)
        __atomic_fetch_add((volatile char *)whole->to + start, 0, __ATOMIC_RELAXED);
}

static void narrow_part(const job *whole, size_t start, size_t end) {
    float *to = (float *)whole->to;
    const double *from = (const double *)whole->from;
    for (size_t i = start / sizeof *to; i < end / sizeof *to; i++) {
        to[i] = (float)from[i];
        if (isinf(to[i]) && !isinf(from[i]))
            *whole->has_overflowed = true;
    }
}

void ps_parallel_copy(void *to, const void *from, size_t nbytes) {
    share((job){copy_part, to, from, nbytes, COPY_CHUNK_BYTES, NULL});
}

void ps_parallel_copy_out(void *to, const void *from, size_t nbytes) {
    share((job){copy_part_past_caches, to, from, nbytes, COPY_CHUNK_BYTES, NULL});
}

bool ps_parallel_narrow(float *to, const double *from, size_t count) {
    atomic_bool has_overflowed = false;
    share((job){narrow_part, (char *)to, (const char *)from, count * sizeof *to, PS_HUGE_PAGE_BYTES,
                &has_overflowed});
    return !has_overflowed;
}

void ps_parallel_map_pages(void *memory, size_t nbytes) {
    if (nbytes >= PS_HUGE_PAGE_BYTES)
        share((job){map_part, memory, NULL, nbytes, PS_HUGE_PAGE_BYTES, NULL});
}
