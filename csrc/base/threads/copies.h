// Copies of host memory by several threads. One cannot keep up with a GPU's link, and is slower
// still where each page that it touches has yet to be mapped.
//
// Any thread may call these, without the host's lock.
#ifndef PS_BASE_COPIES_H
#define PS_BASE_COPIES_H

#include <stdbool.h>
#include <stddef.h>

// Like memcpy.
void ps_parallel_copy(void *to, const void *from, size_t nbytes);
// The same, for a destination that will not be read soon: it may bypass the caches.
void ps_parallel_copy_out(void *to, const void *from, size_t nbytes);
// Rounds doubles into new memory. Returns false if a finite one became infinite.
bool ps_parallel_narrow(float *to, const double *from, size_t count);
// Has the system map writable memory now, which keeps its contents. A copy would do so too, but its
// threads would share each huge page, and all of them would zero one for it.
void ps_parallel_map_pages(void *memory, size_t nbytes);

#endif
