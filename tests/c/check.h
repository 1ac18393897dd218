// Checks for the C test programs. A failed one is printed, and the program goes on.
// End main() with `return check_status();`.
#ifndef PS_TESTS_CHECK_H
#define PS_TESTS_CHECK_H

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

static int checks_failed;

static inline bool check_at(const char *file, int line, bool holds, const char *claim) {
    if (!holds) {
        (void)fprintf(stderr, "%s:%d: failed: %s\n", file, line, claim);
        checks_failed++;
    }
    return holds;
}

static inline bool check_integers_at(const char *file, int line, long long actual,
                                     long long expected, const char *claim) {
    if (!check_at(file, line, actual == expected, claim))
        (void)fprintf(stderr, "  expected %lld, got %lld\n", expected, actual);
    return actual == expected;
}

static inline bool check_text_at(const char *file, int line, const char *actual,
                                 const char *expected, bool whole, const char *claim) {
    bool holds = actual && (whole ? strcmp(actual, expected) == 0 : !!strstr(actual, expected));
    if (!check_at(file, line, holds, claim))
        (void)fprintf(stderr, "  expected \"%s\"\n  got      \"%s\"\n", expected,
                      actual ? actual : "(null)");
    return holds;
}

static inline int check_status(void) {
    return checks_failed != 0;
}

// Each gives whether it held.
#define CHECK(condition) check_at(__FILE__, __LINE__, (condition), #condition)
#define CHECK_INT(actual, expected)                                                                \
    check_integers_at(__FILE__, __LINE__, (long long)(actual), (long long)(expected), #actual)
#define CHECK_STRING(actual, expected)                                                             \
    check_text_at(__FILE__, __LINE__, actual, expected, true, #actual)
#define CHECK_CONTAINS(actual, part) check_text_at(__FILE__, __LINE__, actual, part, false, #actual)

#endif
