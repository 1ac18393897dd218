// Starting, awaiting and counting tasks.
#define _POSIX_C_SOURCE 200809L
#include "base/task.h"

#include <string.h>

#include "base/signals.h"
#include "base/wait.h"

enum { STACK_BYTES = 64 << 20 };

static atomic_int running_count;

static void *run(void *subject) {
    ps_task *task = subject;
    ps_run_keeping_signal_handlers(task->work, task->subject);
    task->is_done = true;
    running_count--;
    ps_wake_waiters();
    return NULL;
}

// Returns 0 or an errno.
static int start_thread(ps_task *task) {
    pthread_attr_t attributes;
    int failure = pthread_attr_init(&attributes);
    if (failure)
        return failure;
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    failure = pthread_create(&task->thread, &attributes, run, task);
    pthread_attr_destroy(&attributes);
    return failure;
}

ps_status ps_task_start(ps_task *task, ps_error *err) {
    running_count++;
    int failure = start_thread(task);
    if (!failure)
        return PS_OK;
    running_count--;
    return ps_error_set(err, PS_DEVICE_ERROR, "cannot start a thread to build a kernel: %s",
                        strerror(failure));
}

static bool is_done(void *subject) {
    return ((ps_task *)subject)->is_done;
}

static bool always_wakes(void *subject) {
    (void)subject;
    return true;
}

ps_status ps_task_wait(ps_task *task, ps_error *err) {
    ps_wait wait = {.is_over = is_done, .request_wake = always_wakes, .subject = task};
    return ps_wait_for(&wait, err);
}

void ps_task_join(ps_task *task) {
    pthread_join(task->thread, NULL);
}

bool ps_tasks_are_running(void) {
    return running_count > 0;
}
