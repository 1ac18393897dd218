// Memory from the system: for streams and for machine code. Any thread may call these,
// without the host's lock.
#ifndef PS_BASE_PAGES_H
#define PS_BASE_PAGES_H

#include <stdbool.h>
#include <stddef.h>

enum { PS_HUGE_PAGE_BYTES = 2 << 20 };

// Memory for a stream, aligned for any vector; or NULL. Pass *block to free() when done with it.
// A large one has huge pages, which are quicker to touch first and to stream through.
char *ps_allocate_for_stream(size_t nbytes, void **block);

size_t ps_page_bytes(void);
// Zeroed, writable pages that take no memory until they are touched; or NULL.
char *ps_map_pages(size_t nbytes);
// Takes NULL too.
void ps_unmap_pages(char *start, size_t nbytes);
// They can no longer be written. No file lies behind them, so no mount's options have a say.
bool ps_make_executable(char *start, size_t nbytes);

#endif
