#define _POSIX_C_SOURCE 200809L
#include "compiler/support/worker.h"

#include <fenv.h>
#include <pthread.h>
#include <signal.h>

// Several times what the deepest source needs, even under sanitizers. Only what is used is paid
// for.
enum { STACK_BYTES = 16 << 20 };

struct ps_worker {
    void (*work)(ps_worker *, void *);
    void *argument;
    pthread_mutex_t lock; // Held by whichever of the two threads is running.
    pthread_cond_t turn;
    void (*errand)(void *);
    void *errand_argument;
    bool is_done;
};

static void *run(void *argument) {
    ps_worker *worker = argument;
    // Constants must fold alike even where some library has told the CPU to flush subnormals.
    (void)fesetenv(FE_DFL_ENV);
    pthread_mutex_lock(&worker->lock);
    worker->work(worker, worker->argument);
    worker->is_done = true;
    pthread_cond_signal(&worker->turn);
    pthread_mutex_unlock(&worker->lock);
    return NULL;
}

// The new thread blocks every signal, which leaves them to the host's own threads.
static bool start(ps_worker *worker, pthread_t *thread) {
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0)
        return false;
    sigset_t all, before;
    sigfillset(&all);
    sigdelset(&all, SIGSEGV);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool has_started = pthread_attr_setstacksize(&attributes, STACK_BYTES) == 0 &&
                       pthread_create(thread, &attributes, run, worker) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return has_started;
}

static void run_errands(ps_worker *worker) {
    pthread_mutex_lock(&worker->lock);
    while (!worker->is_done) {
        if (worker->errand) {
            worker->errand(worker->errand_argument);
            worker->errand = NULL;
            pthread_cond_signal(&worker->turn);
        }
        pthread_cond_wait(&worker->turn, &worker->lock);
    }
    pthread_mutex_unlock(&worker->lock);
}

bool ps_run_worker(void (*work)(ps_worker *, void *), void *argument) {
    ps_worker worker = {.work = work,
                        .argument = argument,
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .turn = PTHREAD_COND_INITIALIZER};
    pthread_t thread;
    if (!start(&worker, &thread))
        return false;
    run_errands(&worker);
    pthread_join(thread, NULL);
    pthread_cond_destroy(&worker.turn);
    pthread_mutex_destroy(&worker.lock);
    return true;
}

void ps_run_on_caller(ps_worker *worker, void (*errand)(void *), void *argument) {
    worker->errand = errand;
    worker->errand_argument = argument;
    pthread_cond_signal(&worker->turn);
    while (worker->errand)
        pthread_cond_wait(&worker->turn, &worker->lock);
}
