// A signal makes the thread jump out of its work. It is SIGURG, which does no harm if it comes
// late, and its handler is in place only during a stop.
#define _XOPEN_SOURCE 700
#include "base/threads/stoppable.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/system/process.h"
#include "base/threads/wait.h"

enum { NAP_NS = 100000 };

typedef struct runner {
    struct runner *next;
    pthread_t id;
    bool is_listed;
    _Atomic(const atomic_bool *) flag; // That of the work that it is in, or NULL.
    sigjmp_buf escape;
} runner;

static _Atomic(runner *) runners;
static _Thread_local runner this_runner;

static void forget_runners(void) {
    runners = NULL;
}

static void watch_for_forks(void) {
    ps_after_fork(forget_runners);
}

static void enlist(runner *self) {
    static pthread_once_t is_watching = PTHREAD_ONCE_INIT;
    pthread_once(&is_watching, watch_for_forks);
    sigset_t urgent;
    sigemptyset(&urgent);
    sigaddset(&urgent, SIGURG);
    pthread_sigmask(SIG_UNBLOCK, &urgent, NULL);
    self->id = pthread_self();
    self->is_listed = true;
    while (!atomic_compare_exchange_weak(&runners, &self->next, self))
        continue;
}

void ps_run_stoppable(void (*work)(void *subject), void *subject, const atomic_bool *is_stopped) {
    if (!this_runner.is_listed)
        enlist(&this_runner);
    if (sigsetjmp(this_runner.escape, false) == 0) {
        this_runner.flag = is_stopped;
        if (!*is_stopped)
            work(subject);
    }
    atomic_store_explicit(&this_runner.flag, NULL, memory_order_release);
}

static void escape_if_stopped(int number) {
    (void)number;
    const atomic_bool *flag = this_runner.flag;
    if (flag && *flag)
        siglongjmp(this_runner.escape, 1);
}

// Returns whether there was any.
static bool signal_runners(const atomic_bool *flag) {
    bool has_found = false;
    for (const runner *each = runners; each; each = each->next)
        if (each->flag == flag)
            has_found |= pthread_kill(each->id, SIGURG) == 0;
    return has_found;
}

// With SA_NODEFER the jump has no mask to restore, so entering work needs no system call.
void ps_stop(atomic_bool *is_stopped) {
    *is_stopped = true;
    struct sigaction ours = {.sa_handler = escape_if_stopped, .sa_flags = SA_NODEFER | SA_RESTART};
    struct sigaction usual;
    sigemptyset(&ours.sa_mask);
    sigaction(SIGURG, &ours, &usual);
    while (signal_runners(is_stopped))
        ps_sleep_ns(NAP_NS);
    sigaction(SIGURG, &usual, NULL);
}
