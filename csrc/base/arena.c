// An arena's blocks and budget, and the strings and lists that live in it.
#include "base/arena.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// A block per allocation lets the sanitizer see overruns.
enum { BLOCK_BYTES = PS_HAS_ASAN ? 0 : 32 * 1024 };
enum { ALIGNMENT = 8 };
enum { BYTES_PER_STEP = 4 }; // Filling this much fresh memory takes about as long.

struct ps_arena_block {
    struct ps_arena_block *previous;
    size_t bytes;
    int64_t data[];
};

// The C library gives a released arena's pages back to the system, and faulting them in again can
// be a third of the next translation. A thread that finds these in use does without them.
enum { MOST_SPARE_BLOCKS = 128 };
static struct ps_arena_block *spares[MOST_SPARE_BLOCKS];
static int spare_count;
static atomic_flag spares_are_in_use = ATOMIC_FLAG_INIT;

static bool claim_spares(size_t bytes) {
    return BLOCK_BYTES > 0 && bytes == BLOCK_BYTES && !atomic_flag_test_and_set(&spares_are_in_use);
}

static struct ps_arena_block *new_block(size_t bytes) {
    struct ps_arena_block *block = NULL;
    if (claim_spares(bytes)) {
        block = spare_count > 0 ? spares[--spare_count] : NULL;
        atomic_flag_clear(&spares_are_in_use);
    }
    return block ? memset(block, 0, sizeof *block + bytes) : calloc(1, sizeof *block + bytes);
}

static void free_block(struct ps_arena_block *block) {
    if (claim_spares(block->bytes)) {
        if (spare_count < MOST_SPARE_BLOCKS) {
            spares[spare_count++] = block;
            block = NULL;
        }
        atomic_flag_clear(&spares_are_in_use);
    }
    free(block);
}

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
    struct ps_arena_block *block = new_block(bytes);
    if (!block)
        longjmp(*arena->escape, PS_ESCAPE_NO_MEMORY);
    block->bytes = bytes;
    block->previous = arena->blocks;
    arena->blocks = block;
    return (char *)block->data;
}

void *ps_allocate(ps_arena *arena, size_t count, size_t size) {
    size_t needed = 0;
    if (__builtin_mul_overflow(count, size, &needed) || needed > SIZE_MAX / 2)
        longjmp(*arena->escape, PS_ESCAPE_NO_MEMORY);
    size_t bytes = (needed + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (!BLOCK_BYTES || bytes > BLOCK_BYTES / 2)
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
        free_block(block);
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

char *ps_vformat(ps_arena *arena, const char *format, va_list arguments) {
    char brief[1024];
    va_list attempt;
    va_copy(attempt, arguments);
    int length = vsnprintf(brief, sizeof brief, format, attempt);
    va_end(attempt);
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
