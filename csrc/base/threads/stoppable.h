// Work that another thread can stop wherever it is, with no check in the work itself. So the work
// must take no lock and allocate nothing. Any thread may call these, without the host's lock.
#ifndef PS_BASE_STOPPABLE_H
#define PS_BASE_STOPPABLE_H

#include <stdatomic.h>

// Calls work(subject), unless or until *is_stopped. The thread must last as long as the process.
void ps_run_stoppable(void (*work)(void *subject), void *subject, const atomic_bool *is_stopped);
// Sets the flag, and returns once no thread is in work that has it. One thread at a time may call.
void ps_stop(atomic_bool *is_stopped);

#endif
