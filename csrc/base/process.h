// Forks and exit, both of which drivers take badly.
#ifndef PS_BASE_PROCESS_H
#define PS_BASE_PROCESS_H

#include <stdbool.h>

// True in the child of a process whose drivers had started. Any call to them could then hang.
extern bool ps_is_forked;
// Call once they have started.
void ps_watch_for_forks(void);

// Says that a driver has started whose destructors wait for its kernels and its threads.
void ps_exit_note_waiting_driver(void);
// Bounds that wait, in a process that is already exiting, for when it may never end: a kernel has
// been given up, or a fork left the threads behind.
void ps_exit_limit_wait(void);

#endif
