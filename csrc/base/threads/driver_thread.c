// Starting, awaiting and counting the threads.
#define _POSIX_C_SOURCE 200809L
#include "base/threads/driver_thread.h"

#include <string.h>

#include "base/system/signals.h"
#include "base/threads/stacks.h"
#include "base/threads/wait.h"

enum { STACK_BYTES = 64 << 20 };

static atomic_int running_count;

static void *run(void *subject) {
    ps_driver_thread *self = subject;
    ps_run_keeping_signal_handlers(self->work, self->subject);
    self->is_done = true;
    running_count--;
    ps_wake_waiters();
    return NULL;
}

ps_status ps_driver_thread_start(ps_driver_thread *self, ps_error *err) {
    running_count++;
    int failure = ps_create_unmasked_thread(&self->id, STACK_BYTES, run, self);
    if (!failure)
        return PS_OK;
    running_count--;
    return ps_error_set(err, PS_DEVICE_ERROR, "cannot start a thread to build a kernel: %s",
                        strerror(failure));
}

static bool is_done(void *subject) {
    return ((ps_driver_thread *)subject)->is_done;
}

static bool always_wakes(void *subject) {
    (void)subject;
    return true;
}

ps_status ps_driver_thread_wait(ps_driver_thread *self, ps_error *err) {
    ps_wait wait = {.is_over = is_done, .request_wake = always_wakes, .subject = self};
    return ps_wait_for(&wait, err);
}

void ps_driver_thread_join(ps_driver_thread *self) {
    pthread_join(self->id, NULL);
}

bool ps_driver_threads_are_running(void) {
    return running_count > 0;
}
