// How much of the machine this process may use. Any thread may ask, without the host's lock.
#ifndef PS_BASE_MACHINE_H
#define PS_BASE_MACHINE_H

#include <stdint.h>

// By its affinity, and by its cgroups' quota of time, rounded up.
int ps_usable_processors(void);
// The one that this thread is on, from 1; or 0 if that is not known.
int ps_current_processor(void);
// Moves this thread to one that it may use and that is not listed, if there is any. It is not bound
// there.
void ps_avoid_processors(const int *processors, int count);
// The machine's memory, or its cgroups' limit if that is less. In bytes.
int64_t ps_total_memory(void);
// How much more it could touch now before something is swapped or killed. This reads several files.
int64_t ps_available_memory(void);
// How much of an allocation the system has yet to count, since nothing has touched it.
int64_t ps_untouched_bytes(const char *start, int64_t nbytes);

#endif
