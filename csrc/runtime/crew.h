// Copies of host memory by several threads. One cannot keep up with a GPU's link, and is slower
// still where each page that it touches has yet to be mapped.
#ifndef PS_CREW_H
#define PS_CREW_H

#include <stddef.h>

// Like memcpy. Any thread may call, without the host's lock.
void ps_crew_copy(void *to, const void *from, size_t nbytes);

#endif
