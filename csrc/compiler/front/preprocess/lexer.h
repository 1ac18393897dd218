// Splits one file into preprocessing tokens.
#ifndef PS_COMPILER_FRONT_PREPROCESS_LEXER_H
#define PS_COMPILER_FRONT_PREPROCESS_LEXER_H

#include "compiler/front/token.h"

// Where a backslash and a line end have been removed.
typedef struct {
    int offset;  // In the spliced text.
    int removed; // Bytes removed up to and including this splice.
} ps_splice;

// A line that is part of a // comment only because the line before ends in a backslash.
typedef struct {
    ps_position backslash;
    const ps_token *tokens; // At least one, then END. They have no positions.
} ps_spliced_line;

typedef PS_LIST(ps_spliced_line) ps_spliced_lines;

typedef struct {
    ps_context *context;
    ps_names *names;
    const ps_file *file;
    const char *text, *cursor; // In a copy of the file whose continued lines are spliced.
    PS_LIST(ps_splice) splices;
    int splices_passed;
    int offset, line, column; // Of the last token, in the file itself.
    ps_spliced_lines spliced; // Into the last comment, until the reader takes them.
} ps_lexer;

void ps_lexer_init(ps_lexer *lexer, ps_context *context, ps_names *names, const ps_file *file);
// Gives a NEWLINE for each line end, and END for ever once the file is over.
ps_token ps_lex(ps_lexer *lexer);
// Fails if the token is an overlong name or number.
void ps_check_length(ps_context *context, const ps_token *token);
// The spelling of the token with which `text` starts.
ps_name *ps_scan_spelling(ps_names *names, const char *text);

#endif
