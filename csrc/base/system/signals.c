// Saving and restoring signal handlers.
#define _GNU_SOURCE // dladdr
#include "base/system/signals.h"

#include <dlfcn.h>
#include <signal.h>
#include <stddef.h>

#include "base/host.h"

enum { STANDARD_SIGNALS = 32 };

// Another thread of the host may have set a handler meanwhile, and that one must stay.
static bool is_set_by_host(const struct sigaction *action) {
    if (action->sa_handler == SIG_DFL || action->sa_handler == SIG_IGN)
        return true;
    Dl_info host, handler;
    return ps_the_host.code && dladdr(ps_the_host.code, &host) &&
           dladdr((void *)action->sa_handler, &handler) && host.dli_fbase == handler.dli_fbase;
}

void ps_run_keeping_signal_handlers(void (*work)(void *), void *context) {
    struct sigaction before[STANDARD_SIGNALS], after;
    bool is_saved[STANDARD_SIGNALS];
    for (int number = 1; number < STANDARD_SIGNALS; number++)
        is_saved[number] = sigaction(number, NULL, &before[number]) == 0;
    // The driver's threads, and the linker that PoCL starts from them, inherit this mask. Ctrl-C
    // goes to the whole process group, and PoCL aborts if its linker dies.
    sigset_t interrupt, usual_mask;
    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGINT);
    pthread_sigmask(SIG_BLOCK, &interrupt, &usual_mask);
    stack_t usual_stack; // For handlers. A driver may replace this thread's too.
    bool has_stack = sigaltstack(NULL, &usual_stack) == 0;
    work(context);
    if (has_stack)
        sigaltstack(&usual_stack, NULL);
    for (int number = 1; number < STANDARD_SIGNALS; number++)
        if (is_saved[number] && sigaction(number, NULL, &after) == 0 &&
            after.sa_handler != before[number].sa_handler && !is_set_by_host(&after))
            sigaction(number, &before[number], NULL);
    pthread_sigmask(SIG_SETMASK, &usual_mask, NULL);
}
