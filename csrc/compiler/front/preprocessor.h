// The preprocessor: directives.c reads files, macros.c expands, and condition.c works out #if.
#ifndef PS_PREPROCESSOR_H
#define PS_PREPROCESSOR_H

#include "compiler/front/front.h"
#include "compiler/front/lexer.h"

typedef struct {
    ps_tokens tokens;            // The last is END.
    ps_location missing_include; // The quoted name in the first #include that found no file.
    bool is_cell;                // See cells.c.
} ps_preprocessed;

ps_preprocessed ps_preprocess(ps_context *context, ps_names *names, const ps_source *source);

// What followed #define.
ps_excerpt ps_macro_excerpt(const struct ps_macro *macro);

// The rest is shared by the three files.

typedef struct {
    ps_lexer lexer;
    const char *path; // Unlike the file's name, #line does not change it.
    int outer_conditionals;
    bool at_line_start;
} ps_open_file;

typedef struct {
    ps_token where;
    bool is_active, was_taken, has_else;
} ps_if_group;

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
    int include_count;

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
bool ps_evaluate_condition(ps_context *context, const ps_token *tokens);

static inline bool ps_ends_line(const ps_token *token) {
    return token->kind == PS_TOKEN_NEWLINE || token->kind == PS_TOKEN_END;
}

static inline bool ps_is_defined(const ps_name *name) {
    return name->macro || name->word == PS_WORD_LINE || name->word == PS_WORD_FILE;
}

#endif
