// Threads with deep stacks, and how much of a stack is left. Any thread may call these, without the
// host's lock.
#ifndef PS_BASE_STACKS_H
#define PS_BASE_STACKS_H

#include <pthread.h>
#include <stddef.h>

// The thread leaves signals to the host's threads. Join or detach it. Returns 0 or an errno.
int ps_create_thread(pthread_t *thread, size_t stack_bytes, void *(*run)(void *argument),
                     void *argument);
// The same with the caller's signal mask, for a thread whose child processes would inherit it.
int ps_create_unmasked_thread(pthread_t *thread, size_t stack_bytes, void *(*run)(void *argument),
                              void *argument);

// The bytes that the calling thread's stack can still grow by; 0 if that is not known.
size_t ps_stack_left(void);

#endif
