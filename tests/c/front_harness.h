// Runs the front end on a string, for its tests.
#ifndef PS_TESTS_FRONT_HARNESS_H
#define PS_TESTS_FRONT_HARNESS_H

#include <stdlib.h>

#include "base/text.h"
#include "check.h"
#include "compiler/front/front.h"

// Holds whatever a test makes, until it is released.
static ps_arena arena;

// Each '@' in the piece becomes its number, from 1, and each '$' the number before.
static inline const char *repeat(const char *piece, int count) {
    ps_text text = {.arena = &arena};
    for (int i = 1; i <= count; i++) {
        for (const char *at = piece; *at; at++) {
            if (*at == '@' || *at == '$')
                ps_text_printf(&text, "%d", i - (*at == '$'));
            else
                ps_text_add_bytes(&text, at, 1);
        }
    }
    return ps_text_string(&text);
}

typedef struct {
    ps_context context;
    ps_source source;
    const ps_unit *unit;
    const ps_diagnostic *error; // The file's, or else the first faulty kernel's.
} parsed;

static inline void run_front_end(void *argument) {
    parsed *result = argument;
    result->unit = ps_parse_unit(&result->context, &result->source);
}

static inline parsed parse_source(ps_source source) {
    parsed result = {.context = {.arena = &arena}, .source = source};
    result.error = ps_try(&result.context, run_front_end, &result);
    for (int i = 0; !result.error && i < result.unit->kernels.count; i++)
        result.error = result.unit->kernels.items[i].error;
    return result;
}

static inline parsed parse(const char *text) {
    return parse_source((ps_source){.filename = "test.br", .bytes = text, .size = strlen(text)});
}

static inline const char *message_of(parsed result) {
    return result.error ? result.error->message : "no error";
}

static inline int run_tests(void (*const *tests)(void), int count) {
    jmp_buf escape;
    arena.escape = &escape;
    if (setjmp(escape))
        abort(); // Out of memory.
    for (int i = 0; i < count; i++) {
        tests[i]();
        ps_arena_release(&arena);
    }
    arena.escape = NULL;
    return check_status();
}

#endif
