// The host's threads, as the owners of launches.
#ifndef PS_BASE_THREADS_H
#define PS_BASE_THREADS_H

#include <stdbool.h>
#include <stdint.h>

// Unlike a pthread_t or the address of a thread's variable, it is never used for a later thread.
typedef uint64_t ps_thread;

typedef struct {
    ps_thread (*current)(void);
    bool (*has_ended)(ps_thread thread);
    uintptr_t (*current_task)(void); // Tells apart the coroutines that share a thread.
} ps_thread_hooks;

// They know of one thread until the host replaces them.
extern ps_thread_hooks ps_threads;

#endif
