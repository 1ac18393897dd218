// Holds ps_format, which has a short cut for simple formats, against the C library.
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/arena.h"
#include "check.h"

#define CHECK_FORMAT(...)                                                                          \
    do {                                                                                           \
        snprintf(expected, sizeof expected, __VA_ARGS__);                                          \
        CHECK_STRING(ps_format(&arena, __VA_ARGS__), expected);                                    \
    } while (0)

int main(void) {
    ps_arena arena = {0};
    char expected[4096], wide[2048];
    CHECK_FORMAT("%d %d %d|%lld %lld", 0, INT_MIN, INT_MAX, LLONG_MIN, LLONG_MAX);
    CHECK_FORMAT("%c%s%.*s|%.*s|%.*s", 'v', "", 2, "name", 9, "name", -1, "name");
    CHECK_FORMAT("%s %d%% of %llu, %03X", "then", -5, ULLONG_MAX, 10U);
    memset(wide, 'x', sizeof wide);
    for (int length = 1020; length < 1028; length++)
        CHECK_FORMAT("%.*s%d", length, wide, 42);
    ps_arena_release(&arena);
    return check_status();
}
