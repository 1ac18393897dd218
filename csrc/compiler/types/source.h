// Source files, and positions in them. All of these last as long as the translation's arena.
#ifndef PS_COMPILER_TYPES_SOURCE_H
#define PS_COMPILER_TYPES_SOURCE_H

#include "base/arena.h"

// What trees, instructions and diagnostics hold to say where they came from.
typedef const struct ps_position *ps_location;

typedef struct {
    int start, end; // Offsets in the file.
} ps_comment;

typedef PS_LIST(ps_comment) ps_comments;

typedef struct {
    const char *name;
    const char *text; // Terminated.
    int length;
    ps_location included_from;
    ps_comments *comments; // Those that the lexer has passed, in order.
} ps_file;

typedef struct {
    const char *macro;
    ps_location where;
} ps_macro_use;

typedef struct ps_position {
    const ps_file *file;
    const ps_macro_use *expanded_from; // NULL unless it is in the body of a macro.
    int offset;                        // In bytes, from 0.
    int line, column;                  // In characters, from 1.
} ps_position;

// The position itself, or else the use of the outermost macro that it came from.
static inline ps_location ps_outermost(ps_location where) {
    while (where->expanded_from)
        where = where->expanded_from->where;
    return where;
}

#endif
