// The thread is suspended, and given back the registers that it had before it looked at the flag.
#include "base/threads/stoppable.h"

#include "base/windows/system.h"

typedef struct runner {
    CONTEXT start;
    struct runner *next;
    HANDLE thread;
    _Atomic(const atomic_bool *) flag; // That of the work that it is in, or NULL.
} runner;

static _Atomic(runner *) runners;
static _Thread_local runner this_runner;

__attribute__((returns_twice)) NTSYSAPI VOID NTAPI RtlCaptureContext(PCONTEXT context);

static void enlist(runner *self) {
    self->thread = OpenThread(THREAD_SUSPEND_RESUME | THREAD_GET_CONTEXT | THREAD_SET_CONTEXT,
                              FALSE, GetCurrentThreadId());
    while (self->thread && !atomic_compare_exchange_weak(&runners, &self->next, self))
        continue;
}

void ps_run_stoppable(void (*work)(void *subject), void *subject, const atomic_bool *is_stopped) {
    if (!this_runner.thread)
        enlist(&this_runner);
    RtlCaptureContext(&this_runner.start);
    this_runner.flag = is_stopped;
    if (!*is_stopped)
        work(subject);
    atomic_store_explicit(&this_runner.flag, NULL, memory_order_release);
}

// SuspendThread only asks. Reading the registers waits until the thread has halted.
static void turn_back(runner *other, const atomic_bool *flag) {
    CONTEXT now = {.ContextFlags = CONTEXT_CONTROL};
    if (SuspendThread(other->thread) == (DWORD)-1)
        return;
    if (GetThreadContext(other->thread, &now) && other->flag == flag)
        SetThreadContext(other->thread, &other->start);
    ResumeThread(other->thread);
}

void ps_stop(atomic_bool *is_stopped) {
    *is_stopped = true;
    for (bool has_found = true; has_found; Sleep(1)) {
        has_found = false;
        for (runner *each = runners; each; each = each->next)
            if (each->flag == is_stopped) {
                turn_back(each, is_stopped);
                has_found = true;
            }
    }
}
