// The threads are those of MinGW's winpthreads. Ctrl-C has a thread of its own, so none is masked.
#include "base/stacks.h"

#include "base/windows/system.h"

int ps_create_thread(pthread_t *thread, size_t stack_bytes, void *(*run)(void *argument),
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

size_t ps_stack_left(void) {
    ULONG_PTR lowest = 0, end = 0, here = (ULONG_PTR)__builtin_frame_address(0);
    GetCurrentThreadStackLimits(&lowest, &end);
    return lowest < here && here < end ? here - lowest : 0; // A coroutine may be on another stack.
}
