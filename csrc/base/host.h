// The runtime's one rule for threads, and what it asks of the program that hosts it.
//
// Every runtime function is called with the host's lock held (in Python, the GIL), and that lock
// guards all runtime state. A function marked "blocks" lets go of it for a while, so other threads
// may free streams or shut down meanwhile: hold a reference to whatever you use afterwards.
#ifndef PS_BASE_HOST_H
#define PS_BASE_HOST_H

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    void *(*unlock)(void);
    void (*relock)(void *token);
    bool (*interrupted)(void);                      // Polled during waits, with the lock held.
    void (*collect_garbage)(void);                  // The last resort before an allocation fails.
    bool (*print)(const char *text, size_t length); // False if it fails; then it holds the reason.
    const char *prefix; // Where the host is installed, perhaps with drivers of its own; or NULL.
    const void *code;  // Any address in the host's binary, to tell its signal handlers by; or NULL.
    const char *clang; // The path of a clang or a zig; "none" if the user wants none; or NULL.
} ps_host;

// Hooks that do nothing until the host replaces them.
extern ps_host ps_the_host;

// An environment variable, or NULL if it is unset or empty.
const char *ps_setting(const char *name);

#endif
