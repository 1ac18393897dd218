// From the bytes of a source file to clean UTF-8.
#ifndef PS_COMPILER_FRONT_ENCODING_H
#define PS_COMPILER_FRONT_ENCODING_H

#include <stdbool.h>
#include <stdint.h>

#include "base/text.h"

// Reads UTF-8, or UTF-16 with a byte order mark; any other byte is taken as Windows-1252.
// Every line end becomes \n, and every exotic space a plain one.
ps_text ps_decode_source(ps_arena *arena, const void *bytes, size_t size);

// Reads the character at the start of `size` bytes, at least one. Returns how many it takes.
int ps_read_character(const char *bytes, size_t size, uint32_t *character);

// The cells that a character takes on a terminal.
int ps_character_cells(uint32_t character);

static inline bool ps_continues_character(char byte) {
    return ((unsigned char)byte & 0xC0) == 0x80;
}

#endif
