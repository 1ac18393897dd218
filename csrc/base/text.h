// A string that grows in an arena.
#ifndef PS_BASE_TEXT_H
#define PS_BASE_TEXT_H

#include "base/arena.h"

// Start one as `ps_text text = {.arena = arena};`.
typedef struct {
    ps_arena *arena;
    char *data;
    size_t length, capacity;
} ps_text;

void ps_text_add_bytes(ps_text *text, const char *bytes, size_t length);
void ps_text_add(ps_text *text, const char *string);
void ps_text_printf(ps_text *text, const char *format, ...) PS_PRINTF(2, 3);
// Terminated, and valid until the next addition.
const char *ps_text_string(const ps_text *text);

#endif
