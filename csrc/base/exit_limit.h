// A bound on how long a process that is already exiting waits for a driver's destructors.
#ifndef PS_BASE_EXIT_LIMIT_H
#define PS_BASE_EXIT_LIMIT_H

// Intel's CPU driver has started. It waits at exit for its kernels and for its threads.
void ps_exit_note_waiting_driver(void);
// For when that wait may never end: a kernel has been given up, or a fork left the threads behind.
void ps_exit_limit_wait(void);

#endif
