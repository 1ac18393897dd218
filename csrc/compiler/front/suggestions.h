// What the user may have meant by a name that is unknown.
#ifndef PS_COMPILER_FRONT_SUGGESTIONS_H
#define PS_COMPILER_FRONT_SUGGESTIONS_H

#include <stdbool.h>

#include "base/arena.h"

// The number of single edits between two names, or more than 3 if they are not alike.
int ps_spelling_distance(const char *a, const char *b);

// The best replacement so far for a misspelt name. Start one as `{.wanted = name}`.
typedef struct {
    const char *wanted, *best;
    int distance;
} ps_suggestion;

void ps_consider_spelling(ps_suggestion *suggestion, const char *candidate);
// "; did you mean 'x'?", or nothing.
const char *ps_suggestion_text(ps_arena *arena, const ps_suggestion *suggestion);

// Brook's spelling of a word from Python, NumPy, OpenCL or a shading language, or NULL. Such a word
// is seldom near the right one, so a search by distance would not find it.
const char *ps_native_name(const char *word, bool is_called);
const char *ps_native_operator(const char *word);

#endif
