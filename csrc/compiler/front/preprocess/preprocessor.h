// The preprocessor: directives.c reads files, macros.c expands, conditionals.c chooses branches,
// and condition.c works out #if. doubts.c and swallowed.c mark text that may not be as it was
// meant.
#ifndef PS_COMPILER_FRONT_PREPROCESS_PREPROCESSOR_H
#define PS_COMPILER_FRONT_PREPROCESS_PREPROCESSOR_H

#include "compiler/front/front.h"
#include "compiler/front/preprocess/lexer.h"

typedef struct {
    ps_tokens tokens; // The last is END.
    PS_LIST(const ps_token *)
    unread; // The names of included files that were not found, or ignored.
    const ps_doubt *swallowed_include;
    PS_LIST(const ps_name *) swallowed_kernels; // `left_out` says by which comment.
    bool is_cell;                               // See cells.c.
} ps_preprocessed;

ps_preprocessed ps_preprocess(ps_context *context, ps_names *names, const ps_source *source);

// What followed #define.
ps_excerpt ps_macro_excerpt(const struct ps_macro *macro);
bool ps_macro_has_body(const struct ps_macro *macro);

// The first doubt of a declaration or function, or NULL.
const ps_doubt *ps_find_doubt(const ps_token *start, const ps_token *end);
_Noreturn void ps_fail_doubt(ps_context *context, const ps_doubt *doubt);
const char *ps_describe_unread(ps_arena *arena, const ps_token *name);

// The rest is shared by the preprocessor's files.

typedef struct {
    ps_lexer lexer;
    const char *path;      // Unlike the file's name, #line does not change it.
    const ps_doubt *doubt; // Of whether it was to be included.
    int outer_conditionals;
    int directive_count, token_count; // Read so far.
    bool at_line_start;
} ps_open_file;

typedef struct {
    ps_token directive;
    bool is_active, was_taken, has_else, is_in_skipped;
    const ps_doubt *doubt, *outer_doubt; // Of its conditions so far, and of what holds it.

    // An include guard is never in doubt. These tell one from the default of a macro.
    bool is_guard;
    const ps_name *absent; // The X of #ifndef X.
    int directives_before, tokens_before, first_guarded;
} ps_if_group;

// Doubtful text that has been left out since the last token.
typedef struct {
    const ps_doubt *doubt;
    ps_name *before_last, *last;
} ps_gap;

// Tokens to be read before the file goes on. Reading stops at the end of one that has no macro.
typedef struct {
    ps_tokens tokens;
    int next;
    struct ps_macro *macro;
} ps_expansion;

typedef struct {
    ps_context *context;
    ps_arena *arena;
    ps_names *names;
    const ps_source *source;
    ps_preprocessed result;

    PS_LIST(ps_open_file) files;
    PS_LIST(ps_if_group) conditionals;
    PS_LIST(const ps_file *) included_once;
    ps_tokens line; // The directive being read.
    size_t source_bytes;
    int include_count, ignored_count;

    int includes_lost; // Unread or swallowed.
    ps_gap gap;
    PS_LIST(ps_name *) guarded; // Macros defined directly under what seems an include guard.
    const ps_doubt *swallowed_conditional;
    const ps_doubt *vanished_doubt; // Of tokens that an expansion has used up.

    PS_LIST(ps_expansion) expansions;
    ps_token lookahead, end;
    bool has_lookahead, in_condition;
    int64_t macro_work;
} ps_preprocessor;

// The next token of the files, after obeying any directives.
ps_token ps_next_file_token(ps_preprocessor *pp);
ps_token ps_next_expanded_token(ps_preprocessor *pp);
// Expands these tokens alone.
ps_tokens ps_expand_tokens(ps_preprocessor *pp, ps_tokens tokens, ps_location where);
// Here and below, the tokens end with a NEWLINE or END.
void ps_define_macro(ps_preprocessor *pp, const ps_token *tokens);
// Expands the directive's line from `first` on.
ps_token *ps_expand_line(ps_preprocessor *pp, const ps_token *first);
ps_name *ps_macro_name(const ps_preprocessor *pp, const ps_token *token);
const ps_doubt *ps_take_vanished_doubt(ps_preprocessor *pp);

typedef struct {
    bool holds;
    const ps_doubt *doubt;
} ps_condition_value;

ps_condition_value ps_evaluate_condition(ps_context *context, const ps_token *tokens);

// conditionals.c. A directive is the token that names it, with the rest of its line behind.
void ps_obey_if(ps_preprocessor *pp, const ps_token *directive);
void ps_obey_else(ps_preprocessor *pp, const ps_token *directive);
void ps_obey_endif(ps_preprocessor *pp, const ps_token *directive);
void ps_require_conditionals_closed(const ps_preprocessor *pp);
bool ps_is_skipping(const ps_preprocessor *pp);
bool ps_is_dead(const ps_preprocessor *pp); // Skipping, beyond doubt.
// Of whether the text here is to be read.
const ps_doubt *ps_current_doubt(const ps_preprocessor *pp);
void ps_doubt_conditional(ps_preprocessor *pp, const ps_doubt *doubt);
// `token` is the name in a #define that has just been obeyed.
void ps_note_definition(ps_preprocessor *pp, const ps_token *token);

// doubts.c
const ps_doubt *ps_new_doubt(ps_preprocessor *pp, ps_location where, const char *message);
// A NULL doubt changes nothing.
void ps_add_doubt(ps_token *token, const ps_doubt *doubt, bool is_of_gap);
void ps_note_unread(ps_preprocessor *pp, const ps_token *name);
// Of whether a name is a macro.
const ps_doubt *ps_doubt_definition(ps_preprocessor *pp, const ps_token *token);
void ps_leave_out(ps_preprocessor *pp, const ps_token *token, const ps_doubt *doubt);
void ps_leave_out_directive(ps_preprocessor *pp, const ps_token *directive, const ps_doubt *doubt);
void ps_close_gap(ps_preprocessor *pp, ps_token *next);

// swallowed.c. `directive` is that which the comment ends, or NULL.
void ps_swallow(ps_preprocessor *pp, ps_swallowed_lines lines, const ps_token *directive);

static inline ps_open_file *ps_current_file(const ps_preprocessor *pp) {
    return &pp->files.items[pp->files.count - 1];
}

static inline bool ps_ends_line(const ps_token *token) {
    return token->kind == PS_TOKEN_NEWLINE || token->kind == PS_TOKEN_END;
}

static inline bool ps_is_defined(const ps_name *name) {
    return name->macro || name->word == PS_WORD_LINE || name->word == PS_WORD_FILE;
}

#endif
