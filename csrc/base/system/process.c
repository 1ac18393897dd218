// Noticing a fork, and bounding the wait for a driver at exit.
#define _DEFAULT_SOURCE // For on_exit, the only kind of handler that learns the exit status.
#include "base/system/process.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/threads/wait.h"

static bool driver_waits;

void ps_after_fork(void (*function)(void)) {
#ifdef _WIN32
    (void)function;
#else
    pthread_atfork(NULL, NULL, function);
#endif
}

void ps_around_fork(void (*before)(void), void (*after)(void)) {
#ifdef _WIN32
    (void)before, (void)after;
#else
    pthread_atfork(before, after, after);
#endif
}

void ps_exit_note_waiting_driver(void) {
    driver_waits = true;
}

#ifdef __GLIBC__
static int exit_status;

// Other libraries' exit handlers run before the driver's destructor, and have this long.
static void *finish_exiting(void *unused) {
    const int64_t deadline = ps_now_ns() + 2000000000, poll_ns = 10000000;
    (void)unused;
    while (ps_now_ns() < deadline)
        ps_sleep_ns(poll_ns);
    _exit(exit_status);
}

static void start_countdown(int status, void *unused) {
    (void)unused;
    (void)fflush(NULL);
    exit_status = status;
    pthread_t thread;
    if (pthread_create(&thread, NULL, finish_exiting, NULL) == 0)
        pthread_detach(thread);
}
#endif

void ps_exit_limit_wait(void) {
#ifdef __GLIBC__
    if (driver_waits)
        on_exit(start_countdown, NULL);
#endif
}
