// Forks and exit, both of which drivers take badly.
#ifndef PS_BASE_PROCESS_H
#define PS_BASE_PROCESS_H

// Has each child of a fork call `function` first. Its only thread is the one that forked.
void ps_after_fork(void (*function)(void));
// Has each fork call `before`, and then `after` in both processes.
void ps_around_fork(void (*before)(void), void (*after)(void));

// Says that a driver has started whose destructors wait for its kernels and its threads.
void ps_exit_note_waiting_driver(void);
// Bounds that wait, in a process that is already exiting, for when it may never end: a kernel has
// been given up, or a fork left the threads behind.
void ps_exit_limit_wait(void);

#endif
