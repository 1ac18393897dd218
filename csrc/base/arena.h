// Memory that is allocated piece by piece and released all at once.
#ifndef PS_BASE_ARENA_H
#define PS_BASE_ARENA_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#define PS_PRINTF(string, first) __attribute__((format(printf, string, first)))

#ifndef __has_feature
#define __has_feature(name) 0
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
enum { PS_HAS_ASAN = 1 };
#else
enum { PS_HAS_ASAN = 0 };
#endif

#define PS_COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

// What setjmp(*arena->escape) returns when work is abandoned.
enum { PS_ESCAPE_ERROR = 1, PS_ESCAPE_NO_MEMORY = 2, PS_ESCAPE_OVER_BUDGET = 3 };

// Zero-initialise one, and point `escape` at a jump buffer before allocating. An allocation never
// returns NULL: it jumps there instead, which leaks nothing because the arena owns everything.
typedef struct {
    struct ps_arena_block *blocks;
    char *next, *end;
    size_t spent, budget; // In bytes. A budget of 0 is no limit.
    jmp_buf *escape;
} ps_arena;

// Zeroed, and aligned for any scalar.
void *ps_allocate(ps_arena *arena, size_t count, size_t size);
void ps_arena_release(ps_arena *arena);
// Counts work that allocates nothing against the budget, so that it bounds time as well as memory.
void ps_charge_steps(ps_arena *arena, int steps);

#define PS_NEW(arena, type) ((type *)ps_allocate(arena, 1, sizeof(type)))
#define PS_NEW_ARRAY(arena, type, count) ((type *)ps_allocate(arena, (size_t)(count), sizeof(type)))

char *ps_copy_string(ps_arena *arena, const char *text, size_t length);
// Do not pass floating-point conversions to these: they follow the locale.
char *ps_format(ps_arena *arena, const char *format, ...) PS_PRINTF(2, 3);
char *ps_vformat(ps_arena *arena, const char *format, va_list arguments) PS_PRINTF(2, 0);

// A growable array, empty when zeroed. Growing moves the items.
#define PS_LIST(type)                                                                              \
    struct {                                                                                       \
        type *items;                                                                               \
        int count, capacity;                                                                       \
    }

void *ps_list_make_room(ps_arena *arena, void *items, int count, int *capacity, size_t size);

// The item must not be an expression that appends to the same list.
#define PS_APPEND(arena, list, ...)                                                                \
    do {                                                                                           \
        (list).items = ps_list_make_room(arena, (list).items, (list).count, &(list).capacity,      \
                                         sizeof(*(list).items));                                   \
        (list).items[(list).count] = __VA_ARGS__;                                                  \
        (list).count++;                                                                            \
    } while (0)

#endif
