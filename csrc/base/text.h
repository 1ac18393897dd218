// A string that grows in an arena, and the characters of UTF-8.
#ifndef PS_BASE_TEXT_H
#define PS_BASE_TEXT_H

#include <stdbool.h>
#include <stdint.h>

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

static inline bool ps_continues_character(char byte) {
    return ((unsigned char)byte & 0xC0) == 0x80;
}

// Reads the first character of a terminated string, and returns how many bytes it takes. Bytes that
// are not UTF-8 give some wrong character, and do no other harm.
int ps_read_character(const char *string, uint32_t *character);

#endif
