// The preprocessor: directives.c reads files, macros.c expands, conditionals.c chooses branches,
// and condition.c works out #if. poison.c and spliced_comments.c mark text that a kernel must not
// use, because it may not be what its author meant.
#ifndef PS_COMPILER_FRONT_PREPROCESS_PREPROCESSOR_H
#define PS_COMPILER_FRONT_PREPROCESS_PREPROCESSOR_H

#include "compiler/front/front.h"
#include "compiler/front/preprocess/lexer.h"
#include "compiler/front/suggestions.h"

typedef struct {
    ps_tokens tokens; // The last is END.
    // The names of included files that were not found, or ignored.
    PS_LIST(const ps_token *) unread;
    // What a spliced comment has taken in.
    const ps_poison *commented_include;
    PS_LIST(const ps_name *) commented_kernels; // `left_out` says by which comment.
    bool is_cell;                               // See front/cells.c.
    ps_tokens instance; // What `#pragma pystream instance` asks for, as in `norms<float, 3>`.
} ps_preprocessed;

ps_preprocessed ps_preprocess(ps_context *context, ps_names *names, const ps_source *source);

// What followed #define.
ps_excerpt ps_macro_excerpt(const struct ps_macro *macro);
bool ps_macro_has_body(const struct ps_macro *macro);

// The first poison of a declaration or function, or NULL.
const ps_poison *ps_find_poison(const ps_token *start, const ps_token *end);
_Noreturn void ps_fail_poisoned(ps_context *context, const ps_poison *poison);
const char *ps_describe_unread(ps_arena *arena, const ps_token *name);

// The rest is shared by the preprocessor's files.

typedef struct {
    ps_lexer lexer;
    const char *path;        // Unlike the file's name, #line does not change it.
    const ps_poison *poison; // Set if it may not have been meant to be included.
    int outer_conditionals;
    int directive_count, token_count; // Read so far.
    bool at_line_start;
} ps_open_file;

typedef struct {
    ps_token directive;
    bool is_active, was_taken, has_else, is_in_skipped;
    const ps_poison *poison,
        *outer_poison; // From its conditions so far, and from what encloses it.

    // An include guard is never poisoned. These tell one from a macro's default value.
    bool is_guard;
    const ps_name *absent; // The X of #ifndef X.
    int directives_before, tokens_before, first_guarded;
} ps_if_group;

// Poisoned text that has been left out since the last token.
typedef struct {
    const ps_poison *poison;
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

    int includes_lost; // Unread or commented out.
    ps_gap gap;
    PS_LIST(ps_name *) guarded; // Macros defined directly under what seems an include guard.
    const ps_poison *commented_conditional;
    const ps_poison *pending_poison; // From tokens that an expansion has consumed.

    PS_LIST(ps_expansion) expansions;
    ps_token lookahead, end;
    bool has_lookahead, in_condition;
    int64_t macro_work;
} ps_preprocessor;

// The next token of the files, after handling any directives.
ps_token ps_next_file_token(ps_preprocessor *pp);
ps_token ps_next_expanded_token(ps_preprocessor *pp);
// Expands these tokens alone.
ps_tokens ps_expand_tokens(ps_preprocessor *pp, ps_tokens tokens, ps_location where);
// Here and below, the tokens end with a NEWLINE or END.
void ps_define_macro(ps_preprocessor *pp, const ps_token *tokens);
// Expands the directive's line from `first` on.
ps_token *ps_expand_line(ps_preprocessor *pp, const ps_token *first);
ps_name *ps_macro_name(const ps_preprocessor *pp, const ps_token *token);
const ps_poison *ps_take_pending_poison(ps_preprocessor *pp);

typedef struct {
    bool holds;
    const ps_poison *poison;
} ps_condition_value;

ps_condition_value ps_evaluate_condition(ps_context *context, const ps_token *tokens);

// conditionals.c. A directive is the token that names it, with the rest of its line behind.
void ps_handle_if(ps_preprocessor *pp, const ps_token *directive);
void ps_handle_else(ps_preprocessor *pp, const ps_token *directive);
void ps_handle_endif(ps_preprocessor *pp, const ps_token *directive);
void ps_require_conditionals_closed(const ps_preprocessor *pp);
bool ps_is_skipping(const ps_preprocessor *pp);
bool ps_is_dead(const ps_preprocessor *pp); // Skipping, and certainly meant to be.
// Set if it is uncertain whether the text here is to be read.
const ps_poison *ps_current_poison(const ps_preprocessor *pp);
void ps_poison_conditional(ps_preprocessor *pp, const ps_poison *poison);
// `token` is the name in a #define that has just been handled.
void ps_note_definition(ps_preprocessor *pp, const ps_token *token);

// poison.c
ps_poison *ps_new_poison(ps_preprocessor *pp, ps_location where, const char *message);
// A NULL poison changes nothing.
void ps_add_poison(ps_token *token, const ps_poison *poison, bool is_of_gap);
void ps_note_unread(ps_preprocessor *pp, const ps_token *name);
// Set if it is uncertain whether the name is a macro.
const ps_poison *ps_poison_of_definition(ps_preprocessor *pp, const ps_token *token);
// These note text that is skipped and perhaps should not be. The next token closes the gap.
void ps_leave_out(ps_preprocessor *pp, const ps_token *token, const ps_poison *poison);
void ps_leave_out_directive(ps_preprocessor *pp, const ps_token *directive,
                            const ps_poison *poison);
void ps_close_gap(ps_preprocessor *pp, ps_token *next);

// spliced_comments.c. `directive` is that which the comment ends, or NULL.
void ps_poison_spliced_lines(ps_preprocessor *pp, ps_spliced_lines lines,
                             const ps_token *directive);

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
