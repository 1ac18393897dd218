// Shared libraries, which stay open for good. Any thread may call these, without the host's lock.
#ifndef PS_BASE_LIBRARIES_H
#define PS_BASE_LIBRARIES_H

#include <stdbool.h>

// Takes a path, or a bare name for the system to look for. NULL if it does not load.
void *ps_open_library(const char *name);
// Why this thread has just failed to open that library.
const char *ps_library_problem(const char *name, bool *is_absent);
// With no library, it looks among those whose symbols all the process shares. NULL if there is
// none.
void *ps_find_symbol(void *library, const char *name);
// The path of the library that holds an address. NULL if the system does not say.
const char *ps_library_holding(const void *address);

// A function of the system's libraries of C, of maths and of vector maths; or NULL.
void *ps_find_system_function(const char *name);

#endif
