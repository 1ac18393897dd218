// Signal masks, and each system's way to find a thread's stack.
#define _GNU_SOURCE // pthread_getattr_np
#include "base/threads/stacks.h"

#include <signal.h>
#include <stdint.h>

#ifdef _WIN32
#include "base/windows/system.h"
#endif

int ps_create_unmasked_thread(pthread_t *thread, size_t stack_bytes, void *(*run)(void *argument),
                              void *argument) {
    pthread_attr_t attributes;
    int failure = pthread_attr_init(&attributes);
    if (failure)
        return failure;
    if (!(failure = pthread_attr_setstacksize(&attributes, stack_bytes)))
        failure = pthread_create(thread, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    return failure;
}

int ps_create_thread(pthread_t *thread, size_t stack_bytes, void *(*run)(void *argument),
                     void *argument) {
#ifdef _WIN32 // Ctrl-C has a thread of its own.
    return ps_create_unmasked_thread(thread, stack_bytes, run, argument);
#else
    sigset_t all, before;
    sigfillset(&all);
    sigdelset(&all, SIGBUS); // A fault's handler, such as faulthandler's, must still run.
    sigdelset(&all, SIGSEGV);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = ps_create_unmasked_thread(thread, stack_bytes, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return failure;
#endif
}

size_t ps_stack_left(void) {
    static _Thread_local void *lowest;
    static _Thread_local size_t size;
#if defined(_WIN32)
    ULONG_PTR start = 0, end = 0;
    GetCurrentThreadStackLimits(&start, &end);
    lowest = (void *)start;
    size = end - start;
#elif defined(__APPLE__)
    size = pthread_get_stacksize_np(pthread_self());
    lowest = (char *)pthread_get_stackaddr_np(pthread_self()) - size;
#elif defined(__linux__)
    pthread_attr_t attributes;
    if (!size && pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &lowest, &size);
        pthread_attr_destroy(&attributes);
    }
#endif
    uintptr_t left = (uintptr_t)__builtin_frame_address(0) - (uintptr_t)lowest;
    return left < size ? left : 0; // A coroutine may be on another stack.
}
