// Formatted text in an arena.
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "base/arena.h"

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

static bool skip(const char **format, const char *conversion) {
    size_t length = strlen(conversion);
    bool is_there = strncmp(*format, conversion, length) == 0;
    *format += is_there ? length : 0;
    return is_there;
}

typedef struct {
    const char *start; // NULL for a conversion that is left to vsnprintf.
    size_t most;       // It ends sooner at a NUL.
} piece;

// *format is just past a '%'. A number or a character is put together before `end`.
static piece convert(const char **format, va_list *arguments, char *end) {
    if (skip(format, "s"))
        return (piece){va_arg(*arguments, const char *), SIZE_MAX};
    if (skip(format, ".*s")) {
        size_t most = (size_t)va_arg(*arguments, int);
        return (piece){va_arg(*arguments, const char *), most};
    }
    if (skip(format, "c")) {
        end[-1] = (char)va_arg(*arguments, int);
        return (piece){end[-1] ? end - 1 : NULL, 1};
    }
    bool is_int = skip(format, "d");
    if (!is_int && !skip(format, "lld"))
        return (piece){0};
    const char *start =
        spell_integer(is_int ? va_arg(*arguments, int) : va_arg(*arguments, long long), end);
    return (piece){start, (size_t)(end - start)};
}

// vsnprintf would take a third of a translation's time, and nearly every format is simple.
// Returns the length, or -1 for one that is not and for text that does not fit.
static int format_simply(char *text, int room, const char *format, va_list *arguments) {
    int length = 0;
    while (*format) {
        char spelt[24];
        piece next = {format++, 1};
        if (*next.start == '%')
            next = convert(&format, arguments, spelt + sizeof spelt);
        if (!next.start)
            return -1;
        for (size_t i = 0; i < next.most && next.start[i]; i++) {
            if (length == room)
                return -1;
            text[length++] = next.start[i];
        }
    }
    return length;
}

char *ps_vformat(ps_arena *arena, const char *format, va_list arguments) {
    char brief[1024];
    va_list attempt;
    va_copy(attempt, arguments);
    int length = format_simply(brief, sizeof brief, format, &attempt);
    va_end(attempt);
    if (length < 0) {
        va_copy(attempt, arguments);
        length = vsnprintf(brief, sizeof brief, format, attempt);
        va_end(attempt);
        if (length < 0)
            longjmp(*arena->escape, PS_ESCAPE_NO_MEMORY);
    }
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
