#include "compiler/support/arena.h"

#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef __has_feature
#define __has_feature(name) 0
#endif

#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
// A block per allocation lets the sanitizer see overruns.
enum { BLOCK_BYTES = 0 };
#else
enum { BLOCK_BYTES = 32 * 1024 };
#endif
enum { ALIGNMENT = 8 };
enum { BYTES_PER_STEP = 4 }; // Filling this much fresh memory takes about as long.

struct ps_arena_block {
    struct ps_arena_block *previous;
    int64_t data[];
};

static void spend(ps_arena *arena, size_t bytes) {
    arena->spent += bytes;
    if (arena->budget && arena->spent > arena->budget)
        longjmp(*arena->escape, PS_ESCAPE_OVER_BUDGET);
}

void ps_charge_steps(ps_arena *arena, int steps) {
    spend(arena, (size_t)steps * BYTES_PER_STEP);
}

static char *add_block(ps_arena *arena, size_t bytes) {
    spend(arena, bytes);
    struct ps_arena_block *block = calloc(1, sizeof *block + bytes);
    if (!block)
        longjmp(*arena->escape, PS_ESCAPE_NO_MEMORY);
    block->previous = arena->blocks;
    arena->blocks = block;
    return (char *)block->data;
}

void *ps_allocate(ps_arena *arena, size_t count, size_t size) {
    if (size && count > SIZE_MAX / 2 / size)
        longjmp(*arena->escape, PS_ESCAPE_NO_MEMORY);
    size_t bytes = (count * size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (!BLOCK_BYTES || bytes > BLOCK_BYTES / 4)
        return add_block(arena, bytes);
    if (!arena->next || bytes > (size_t)(arena->end - arena->next)) {
        arena->next = add_block(arena, BLOCK_BYTES);
        arena->end = arena->next + BLOCK_BYTES;
    }
    arena->next += bytes;
    return arena->next - bytes;
}

void ps_arena_release(ps_arena *arena) {
    while (arena->blocks) {
        struct ps_arena_block *block = arena->blocks;
        arena->blocks = block->previous;
        free(block);
    }
    arena->next = arena->end = NULL;
    arena->spent = 0;
}

char *ps_copy_string(ps_arena *arena, const char *text, size_t length) {
    char *copy = ps_allocate(arena, length + 1, 1);
    if (length)
        memcpy(copy, text, length);
    return copy;
}

// Puts the digits just before `end`, and returns where they start.
static const char *spell_integer(long long value, char *end) {
    unsigned long long rest = value < 0 ? 0 - (unsigned long long)value : (unsigned long long)value;
    do
        *--end = (char)('0' + rest % 10);
    while (rest /= 10);
    if (value < 0)
        *--end = '-';
    return end;
}

// vsnprintf would take most of a translation's time, and nearly every format has only %s and %d.
// Returns the length, or -1 for any other conversion and for text that does not fit.
static int format_simply(char *text, int room, const char *format, va_list arguments) {
    int length = 0;
    for (; *format; format++) {
        char spelt[24];
        const char *piece = spelt;
        spelt[sizeof spelt - 1] = spelt[1] = '\0';
        if (*format != '%')
            spelt[0] = *format;
        else if (*++format == 's')
            piece = va_arg(arguments, const char *);
        else if (*format == 'd')
            piece = spell_integer(va_arg(arguments, int), &spelt[sizeof spelt - 1]);
        else
            return -1;
        if (!piece)
            return -1;
        for (; *piece; piece++) {
            if (length == room)
                return -1;
            text[length++] = *piece;
        }
    }
    return length;
}

char *ps_vformat(ps_arena *arena, const char *format, va_list arguments) {
    char brief[256];
    va_list simple_try;
    va_copy(simple_try, arguments);
    int simple_length = format_simply(brief, sizeof brief, format, simple_try);
    va_end(simple_try);
    if (simple_length >= 0)
        return ps_copy_string(arena, brief, (size_t)simple_length);
    va_list first_try;
    va_copy(first_try, arguments);
    int length = vsnprintf(brief, sizeof brief, format, first_try);
    va_end(first_try);
    if (length < 0)
        longjmp(*arena->escape, PS_ESCAPE_NO_MEMORY);
    if ((size_t)length < sizeof brief)
        return ps_copy_string(arena, brief, (size_t)length);
    ps_charge_steps(arena, length / 2); // It is formatted twice.
    char *text = ps_allocate(arena, (size_t)length + 1, 1);
    (void)vsnprintf(text, (size_t)length + 1, format, arguments);
    return text;
}

char *ps_format(ps_arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = ps_vformat(arena, format, arguments);
    va_end(arguments);
    return text;
}

void *ps_list_make_room(ps_arena *arena, void *items, int count, int *capacity, size_t size) {
    if (count < *capacity)
        return items;
    if (count > INT_MAX / 2)
        longjmp(*arena->escape, PS_ESCAPE_NO_MEMORY);
    int larger = count ? 2 * count : 4;
    void *moved = ps_allocate(arena, (size_t)larger, size);
    if (count)
        memcpy(moved, items, (size_t)count * size);
    *capacity = larger;
    return moved;
}
