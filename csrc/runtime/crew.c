#define _GNU_SOURCE // sched_getaffinity
#include "runtime/crew.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "runtime/wait.h"

enum { TASK_BYTES = 256 << 10, SPIN_NS = 300000, MOST_THREADS = 8 };

// There is one copy at a time. Its tasks are handed out by counting `unclaimed` down, so a helper
// that wakes late finds nothing to take, and never sees a copy that is half described.
static struct {
    pthread_mutex_t in_use, sleep_lock;
    pthread_cond_t has_work;
    bool is_hired;
    char *to;
    const char *from;
    size_t nbytes;
    long task_count;
    atomic_long unclaimed, unfinished;
} crew = {.in_use = PTHREAD_MUTEX_INITIALIZER,
          .sleep_lock = PTHREAD_MUTEX_INITIALIZER,
          .has_work = PTHREAD_COND_INITIALIZER};

static bool do_one_task(void) {
    long left = crew.unclaimed;
    while (left > 0 && !atomic_compare_exchange_weak(&crew.unclaimed, &left, left - 1))
        continue;
    if (left <= 0)
        return false;
    size_t start = (size_t)(crew.task_count - left) * TASK_BYTES, rest = crew.nbytes - start;
    memcpy(crew.to + start, crew.from + start, rest < TASK_BYTES ? rest : TASK_BYTES);
    crew.unfinished--;
    return true;
}

// The next copy usually follows at once, sooner than a sleeping thread could be woken.
static void await_work(void) {
    for (int64_t until = ps_now_ns() + SPIN_NS; ps_now_ns() < until;)
        if (crew.unclaimed > 0)
            return;
    pthread_mutex_lock(&crew.sleep_lock);
    while (crew.unclaimed <= 0)
        pthread_cond_wait(&crew.has_work, &crew.sleep_lock);
    pthread_mutex_unlock(&crew.sleep_lock);
}

static void *help(void *unused) {
    for (;;)
        if (!do_one_task())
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

// Helpers last as long as the process. Any that cannot be started leaves more for the others.
static void hire(void) {
    sigset_t all, before;
    sigfillset(&all);
    sigdelset(&all, SIGBUS); // A fault's handler, such as faulthandler's, must still run.
    sigdelset(&all, SIGSEGV);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    long processors = usable_processors();
    for (long hired = 1; hired < processors && hired < MOST_THREADS; hired++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, help, NULL) == 0)
            pthread_detach(thread);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    crew.is_hired = true;
}

void ps_crew_copy(void *to, const void *from, size_t nbytes) {
    if (nbytes < 4 * TASK_BYTES || pthread_mutex_trylock(&crew.in_use) != 0) {
        memcpy(to, from, nbytes);
        return;
    }
    if (!crew.is_hired)
        hire();
    crew.to = to;
    crew.from = from;
    crew.nbytes = nbytes;
    crew.unfinished = crew.task_count = (long)((nbytes - 1) / TASK_BYTES + 1);
    pthread_mutex_lock(&crew.sleep_lock);
    crew.unclaimed = crew.task_count;
    pthread_mutex_unlock(&crew.sleep_lock);
    pthread_cond_broadcast(&crew.has_work);
    while (crew.unfinished > 0)
        if (!do_one_task())
            sched_yield();
    pthread_mutex_unlock(&crew.in_use);
}
