// The worker's thread, and the handover between it and its caller.
#include "base/threads/worker.h"

#include <fenv.h>
#include <pthread.h>

#include "base/threads/stacks.h"

// Several times what the deepest source needs, even under sanitizers. Untouched pages are free.
enum { STACK_BYTES = 16 << 20 };
// Still several times that, without sanitizers. Linux usually gives a thread 8 MiB.
enum { AMPLE_STACK_BYTES = 6 << 20 };

struct ps_worker {
    void (*work)(ps_worker *, void *);
    void *argument;
    pthread_mutex_t lock; // Held by whichever of the two threads is running.
    pthread_cond_t handover;
    void (*callback)(void *);
    void *callback_argument;
    bool is_done, is_on_caller;
};

static void *run(void *argument) {
    ps_worker *worker = argument;
    // Constants must fold alike even where some library has told the CPU to flush subnormals.
    (void)fesetenv(FE_DFL_ENV);
    pthread_mutex_lock(&worker->lock);
    worker->work(worker, worker->argument);
    worker->is_done = true;
    pthread_cond_signal(&worker->handover);
    pthread_mutex_unlock(&worker->lock);
    return NULL;
}

static void run_callbacks(ps_worker *worker) {
    pthread_mutex_lock(&worker->lock);
    while (!worker->is_done) {
        if (worker->callback) {
            worker->callback(worker->callback_argument);
            worker->callback = NULL;
            pthread_cond_signal(&worker->handover);
        }
        pthread_cond_wait(&worker->handover, &worker->lock);
    }
    pthread_mutex_unlock(&worker->lock);
}

static void run_here(ps_worker *worker) {
    fenv_t callers;
    (void)fegetenv(&callers);
    (void)fesetenv(FE_DFL_ENV);
    worker->is_on_caller = true;
    worker->work(worker, worker->argument);
    (void)fesetenv(&callers);
}

bool ps_run_worker(void (*work)(ps_worker *, void *), void *argument) {
    ps_worker worker = {.work = work,
                        .argument = argument,
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .handover = PTHREAD_COND_INITIALIZER};
    // On a busy machine, waiting for another thread to be scheduled outlasts most translations.
    if (!PS_HAS_ASAN && ps_stack_left() >= AMPLE_STACK_BYTES) {
        run_here(&worker);
        return true;
    }
    pthread_t thread;
    if (ps_create_thread(&thread, STACK_BYTES, run, &worker) != 0)
        return false;
    run_callbacks(&worker);
    pthread_join(thread, NULL);
    pthread_cond_destroy(&worker.handover);
    pthread_mutex_destroy(&worker.lock);
    return true;
}

void ps_run_on_caller(ps_worker *worker, void (*callback)(void *), void *argument) {
    if (worker->is_on_caller) {
        callback(argument);
        return;
    }
    worker->callback = callback;
    worker->callback_argument = argument;
    pthread_cond_signal(&worker->handover);
    while (worker->callback)
        pthread_cond_wait(&worker->handover, &worker->lock);
}

typedef struct {
    ps_arena *arena;
    void (*work)(void *);
    void *argument;
    bool has_returned;
} arena_job;

static void run_or_escape(ps_worker *worker, void *argument) {
    (void)worker;
    arena_job *job = argument;
    jmp_buf escape;
    job->arena->escape = &escape;
    if (setjmp(escape) == 0) {
        job->work(job->argument);
        job->has_returned = true;
    }
    job->arena->escape = NULL;
}

bool ps_run_in_arena(ps_arena *arena, void (*work)(void *), void *argument) {
    arena_job job = {arena, work, argument, false};
    return ps_run_worker(run_or_escape, &job) && job.has_returned;
}
