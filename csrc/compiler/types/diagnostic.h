// Errors and warnings that point at the source.
#ifndef PS_COMPILER_TYPES_DIAGNOSTIC_H
#define PS_COMPILER_TYPES_DIAGNOSTIC_H

#include "compiler/types/source.h"

typedef struct {
    const char *filename;
    int line, column;    // From 1. Inside a macro, these are where the macro was used.
    const char *message; // The cause alone.
    const char *text;    // The position, the cause, the line with a caret, and any notes.
} ps_diagnostic;

// The state that every stage of one compilation shares.
typedef struct {
    ps_arena *arena;
    const ps_diagnostic *error; // Set by ps_fail.
    PS_LIST(const ps_diagnostic *) warnings;
} ps_context;

// `label` ("error", "warning", "note") stands between the position and the message.
const ps_diagnostic *ps_diagnose(ps_arena *arena, ps_location where, const char *label,
                                 const char *message);
// The same error, with a note about another place after it.
const ps_diagnostic *ps_with_note(ps_arena *arena, const ps_diagnostic *error, ps_location where,
                                  const char *note);
// An error of the file as a whole.
const ps_diagnostic *ps_diagnose_file(ps_arena *arena, const char *filename, const char *message);

// Sets context->error, then jumps to the arena's escape with PS_ESCAPE_ERROR.
_Noreturn void ps_fail(ps_context *context, ps_location where, const char *format, ...)
    PS_PRINTF(3, 4);
// Adds a note about another place, unless that is NULL.
_Noreturn void ps_fail_with_note(ps_context *context, ps_location where, const char *message,
                                 ps_location other, const char *note);
// Fails again with an error that was caught earlier.
_Noreturn void ps_rethrow(ps_context *context, const ps_diagnostic *error);
// Runs `work`, and returns the error with which it failed, or NULL.
const ps_diagnostic *ps_try(ps_context *context, void (*work)(void *), void *argument);

enum { PS_MAX_WARNINGS = 100 }; // Later ones are dropped.

// One warning is given once for one place.
void ps_warn(ps_context *context, ps_location where, const char *format, ...) PS_PRINTF(3, 4);

#endif
