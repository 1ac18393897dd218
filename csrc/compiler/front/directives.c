// Reading files, and obeying the directives in them.
#include <stdlib.h>
#include <string.h>

#include "compiler/front/encoding.h"
#include "compiler/front/preprocessor.h"

enum { MAX_LINE_DIGITS = 9 };

static ps_open_file *current_file(const ps_preprocessor *pp) {
    return &pp->files.items[pp->files.count - 1];
}

static const ps_token *keep_token(ps_preprocessor *pp, const ps_token *token) {
    ps_token *copy = PS_NEW(pp->arena, ps_token);
    *copy = *token;
    return copy;
}

static ps_file *decode_file(ps_preprocessor *pp, const char *name, const void *bytes, size_t size,
                            ps_location included_from) {
    ps_file *file = PS_NEW(pp->arena, ps_file);
    *file = (ps_file){.name = name, .text = "", .included_from = included_from};
    file->comments = PS_NEW(pp->arena, ps_comments);
    if (size > PS_MAX_SOURCE_BYTES - pp->source_bytes) {
        ps_token start = {.file = file, .line = 1, .column = 1};
        ps_fail(pp->context, included_from ? included_from : &start,
                "the source is too large (the limit is %d MiB, includes counted)",
                PS_MAX_SOURCE_BYTES >> 20);
    }
    pp->source_bytes += size;
    ps_text text = ps_decode_source(pp->arena, bytes, size);
    file->text = text.data;
    file->length = (int)text.length;
    return file;
}

static void open_file(ps_preprocessor *pp, const ps_file *file) {
    ps_open_file opened = {
        .path = file->name, .outer_conditionals = pp->conditionals.count, .at_line_start = true};
    ps_lexer_init(&opened.lexer, pp->context, pp->names, file);
    PS_APPEND(pp->arena, pp->files, opened);
}

static _Noreturn void fail_too_many_tokens(const ps_preprocessor *pp, ps_location where) {
    ps_fail(pp->context, where, "the source is too long (the limit is %d tokens)", PS_MAX_TOKENS);
}

static const ps_token *read_line(ps_preprocessor *pp, ps_lexer *lexer) {
    pp->line.count = 0;
    ps_token token;
    do {
        token = ps_lex(lexer);
        if (pp->line.count > PS_MAX_TOKENS)
            fail_too_many_tokens(pp, &token);
        PS_APPEND(pp->arena, pp->line, token);
    } while (!ps_ends_line(&token));
    return pp->line.items;
}

// Expands the directive's line from `first` on.
static const ps_token *expand_line(ps_preprocessor *pp, const ps_token *first) {
    int skipped = (int)(first - pp->line.items);
    ps_tokens rest = {.items = pp->line.items + skipped, .count = pp->line.count - skipped - 1};
    ps_tokens expanded = ps_expand_tokens(pp, rest, first);
    PS_APPEND(pp->arena, expanded, pp->line.items[pp->line.count - 1]);
    return expanded.items;
}

static bool is_spelt(const ps_token *token, const char *spelling) {
    return strcmp(token->name->text, spelling) == 0;
}

static ps_name *macro_name(const ps_preprocessor *pp, const ps_token *token) {
    if (!ps_is_word(token))
        ps_fail(pp->context, token, "expected the name of a macro");
    return token->name;
}

static char *unquote(ps_preprocessor *pp, const ps_token *string) {
    if (string->name->length - 2 > PS_MAX_NAME_LENGTH)
        ps_fail(pp->context, string, "this file name is too long (the limit is %d bytes)",
                PS_MAX_NAME_LENGTH);
    return ps_copy_string(pp->arena, string->name->text + 1, (size_t)string->name->length - 2);
}

// Each directive gets the token that names it, with the rest of its line behind.

static bool is_skipping(const ps_preprocessor *pp) {
    return pp->conditionals.count && !pp->conditionals.items[pp->conditionals.count - 1].is_active;
}

static bool condition_holds(ps_preprocessor *pp, const ps_token *directive) {
    if (strstr(directive->name->text, "def"))
        return ps_is_defined(macro_name(pp, directive + 1)) !=
               (strstr(directive->name->text, "ndef") != NULL);
    pp->in_condition = true;
    const ps_token *tokens = expand_line(pp, directive + 1);
    pp->in_condition = false;
    return ps_evaluate_condition(pp->context, tokens);
}

static void obey_if(ps_preprocessor *pp, const ps_token *directive) {
    bool is_dead = is_skipping(pp);
    bool holds = !is_dead && condition_holds(pp, directive);
    PS_APPEND(
        pp->arena, pp->conditionals,
        (ps_if_group){.where = *directive, .is_active = holds, .was_taken = holds || is_dead});
}

static ps_if_group *open_conditional(const ps_preprocessor *pp, const ps_token *directive) {
    if (pp->conditionals.count == current_file(pp)->outer_conditionals)
        ps_fail(pp->context, directive, "#%s without #if", directive->name->text);
    return &pp->conditionals.items[pp->conditionals.count - 1];
}

static void obey_else(ps_preprocessor *pp, const ps_token *directive) {
    ps_if_group *open = open_conditional(pp, directive);
    if (open->has_else)
        ps_fail(pp->context, directive, "#%s after #else", directive->name->text);
    open->has_else = directive->kind == PS_TOKEN_ELSE;
    open->is_active = !open->was_taken && (open->has_else || condition_holds(pp, directive));
    open->was_taken |= open->is_active;
}

static void obey_endif(ps_preprocessor *pp, const ps_token *directive) {
    open_conditional(pp, directive);
    pp->conditionals.count--;
}

static void obey_define(ps_preprocessor *pp, const ps_token *directive) {
    ps_define_macro(pp, directive + 1);
}

static void obey_undef(ps_preprocessor *pp, const ps_token *directive) {
    macro_name(pp, directive + 1)->macro = NULL;
}

// Files are compared by content, since one file has many paths.
static bool was_included_once(const ps_preprocessor *pp, const ps_file *file) {
    for (int i = 0; i < pp->included_once.count; i++) {
        const ps_file *seen = pp->included_once.items[i];
        if (seen->length == file->length && strcmp(seen->text, file->text) == 0)
            return true;
    }
    return false;
}

static bool try_include(ps_preprocessor *pp, const char *path, ps_location where) {
    const void *bytes = NULL;
    size_t size = 0;
    if (!pp->source->read_file ||
        !pp->source->read_file(pp->source->reader_state, path, &bytes, &size))
        return false;
    const ps_file *file = decode_file(pp, path, bytes, size, where);
    if (was_included_once(pp, file))
        return true;
    if (pp->files.count > PS_MAX_INCLUDE_DEPTH)
        ps_fail(pp->context, where, "includes are nested too deeply (the limit is %d levels)",
                PS_MAX_INCLUDE_DEPTH);
    open_file(pp, file);
    return true;
}

static bool search_include(ps_preprocessor *pp, const char *name, ps_location where) {
    if (name[0] == '/')
        return try_include(pp, name, where);
    const char *includer = current_file(pp)->path;
    const char *slash = strrchr(includer, '/');
    int folder_length = slash ? (int)(slash + 1 - includer) : 0;
    if (try_include(pp, ps_format(pp->arena, "%.*s%s", folder_length, includer, name), where))
        return true;
    for (int i = 0; i < pp->source->include_dir_count; i++) {
        const char *folder = pp->source->include_dirs[i];
        if (try_include(pp, ps_format(pp->arena, "%s/%s", *folder ? folder : ".", name), where))
            return true;
    }
    return false;
}

static void obey_include(ps_preprocessor *pp, const ps_token *directive) {
    const ps_token *operand = directive + 1;
    if (ps_is_word(operand))
        operand = expand_line(pp, operand);
    if (operand->kind == '<')
        return;
    if (operand->kind != PS_TOKEN_STRING)
        ps_fail(pp->context, operand, "expected a file's name in quotes after #include");
    if (++pp->include_count > PS_MAX_INCLUDES)
        ps_fail(pp->context, operand, "too many includes (the limit is %d)", PS_MAX_INCLUDES);
    char *name = unquote(pp, operand);
    for (char *at = name; (at = strchr(at, '\\'));) // As written on Windows.
        *at = '/';
    ps_location where = keep_token(pp, operand);
    if (!search_include(pp, name, where) && !pp->result.missing_include)
        pp->result.missing_include = where;
}

static void set_line(ps_preprocessor *pp, const ps_token *number) {
    const char *digits = number->name->text;
    if (number->kind != PS_TOKEN_NUMBER || digits[strspn(digits, "0123456789")] ||
        number->name->length > MAX_LINE_DIGITS)
        ps_fail(pp->context, number, "expected a line number of up to %d digits", MAX_LINE_DIGITS);
    ps_lexer *lexer = &current_file(pp)->lexer;
    lexer->line = (int)strtol(digits, NULL, 10) - 1; // The lexer has yet to count this line's end.
    if (number[1].kind == PS_TOKEN_STRING) {
        ps_file *renamed = PS_NEW(pp->arena, ps_file);
        *renamed = *lexer->file;
        renamed->name = unquote(pp, number + 1);
        lexer->file = renamed;
    }
}

static void obey_line(ps_preprocessor *pp, const ps_token *directive) {
    set_line(pp, expand_line(pp, directive + 1));
}

static void obey_cell_pragma(ps_preprocessor *pp, const ps_token *word) {
    pp->result.is_cell |= is_spelt(word, "cell");
    if (!is_spelt(word, "from") || word[1].kind != PS_TOKEN_STRING)
        return;
    ps_location lender = keep_token(pp, word + 1);
    for (const ps_token *at = word + 2; at->kind == PS_TOKEN_IDENTIFIER; at++)
        at->name->lender = lender;
}

static void obey_pragma(ps_preprocessor *pp, const ps_token *directive) {
    if (is_spelt(directive + 1, "pystream"))
        obey_cell_pragma(pp, directive + 2);
    if (is_spelt(directive + 1, "once") && !was_included_once(pp, directive->file))
        PS_APPEND(pp->arena, pp->included_once, directive->file);
}

static void obey_message(ps_preprocessor *pp, const ps_token *directive) {
    ps_text text = {.arena = pp->arena};
    for (const ps_token *at = directive; !ps_ends_line(at); at++) {
        ps_text_add(&text, at > directive && at->follows_space ? " " : "");
        ps_text_add(&text, at->name->text);
    }
    if (is_spelt(directive, "error"))
        ps_fail(pp->context, directive, "#%s", ps_text_string(&text));
    ps_warn(pp->context, directive, "#%s", ps_text_string(&text));
}

static const struct {
    const char *name;
    void (*obey)(ps_preprocessor *, const ps_token *);
    bool is_conditional;
} directives[] = {
    {"define", obey_define, false},
    {"include", obey_include, false},
    {"if", obey_if, true},
    {"ifdef", obey_if, true},
    {"ifndef", obey_if, true},
    {"elif", obey_else, true},
    {"elifdef", obey_else, true},
    {"elifndef", obey_else, true},
    {"else", obey_else, true},
    {"endif", obey_endif, true},
    {"undef", obey_undef, false},
    {"line", obey_line, false},
    {"pragma", obey_pragma, false},
    {"error", obey_message, false},
    {"warning", obey_message, false},
};

static void obey_directive(ps_preprocessor *pp) {
    const ps_token *directive = read_line(pp, &current_file(pp)->lexer);
    for (int i = 0; i < PS_COUNT_OF(directives); i++) {
        if (is_spelt(directive, directives[i].name)) {
            if (directives[i].is_conditional || !is_skipping(pp))
                directives[i].obey(pp, directive);
            return;
        }
    }
    if (is_skipping(pp) || ps_ends_line(directive))
        return;
    if (directive->kind == PS_TOKEN_NUMBER) { // As another preprocessor's output has them.
        set_line(pp, directive);
        return;
    }
    ps_suggestion suggestion = {.wanted = directive->name->text};
    for (int i = 0; i < PS_COUNT_OF(directives); i++)
        ps_consider_spelling(&suggestion, directives[i].name);
    ps_fail(pp->context, directive, "unknown directive '#%s'%s%s", directive->name->text,
            ps_suggestion_text(pp->arena, &suggestion),
            directive->follows_space ? " (a comment starts with //)" : "");
}

ps_token ps_next_file_token(ps_preprocessor *pp) {
    for (;;) {
        ps_open_file *file = current_file(pp);
        ps_token token = ps_lex(&file->lexer);
        if (token.kind == '#' && file->at_line_start) {
            obey_directive(pp);
        } else if (token.kind == PS_TOKEN_END) {
            if (pp->conditionals.count > file->outer_conditionals) {
                ps_location open = &pp->conditionals.items[pp->conditionals.count - 1].where;
                ps_fail(pp->context, open, "#%s without #endif", open->name->text);
            }
            if (pp->files.count == 1)
                return token;
            pp->files.count--;
        } else {
            file->at_line_start = token.kind == PS_TOKEN_NEWLINE;
            if (!file->at_line_start && !is_skipping(pp))
                return token;
        }
    }
}

static void predefine(ps_preprocessor *pp, ps_define define) {
    const char *text =
        ps_format(pp->arena, "%s %s", define.name, define.value ? define.value : "1");
    ps_lexer lexer;
    ps_lexer_init(&lexer, pp->context, pp->names,
                  decode_file(pp, "<defines>", text, strlen(text), NULL));
    ps_tokens tokens = {0};
    for (ps_token token = {0}; token.kind != PS_TOKEN_END;) {
        token = ps_lex(&lexer);
        if (tokens.count > PS_MAX_TOKENS)
            fail_too_many_tokens(pp, &token);
        if (token.kind != PS_TOKEN_NEWLINE)
            PS_APPEND(pp->arena, tokens, token);
    }
    size_t length = strcspn(define.name, "(");
    if (!ps_is_word(tokens.items) || tokens.items->offset ||
        (size_t)tokens.items->name->length != length)
        ps_fail(pp->context, tokens.items, "'%s' is not a valid name for a macro", define.name);
    ps_define_macro(pp, tokens.items);
}

ps_preprocessed ps_preprocess(ps_context *context, ps_names *names, const ps_source *source) {
    ps_preprocessor pp = {
        .context = context, .arena = context->arena, .names = names, .source = source};
    pp.end = (ps_token){.kind = PS_TOKEN_END, .name = ps_scan_spelling(names, "")};
    predefine(&pp, (ps_define){"_Pragma(text)", ""});
    pp.source_bytes = 0;
    for (int i = 0; i < source->define_count; i++)
        predefine(&pp, source->defines[i]);
    const char *name = ps_format(pp.arena, "%s", source->filename ? source->filename : "<source>");
    open_file(&pp, decode_file(&pp, name, source->bytes, source->size, NULL));
    for (;;) {
        ps_token token = ps_next_expanded_token(&pp);
        token.name->mentions++;
        PS_APPEND(pp.arena, pp.result.tokens, token);
        if (token.kind == PS_TOKEN_END)
            return pp.result;
        if (pp.result.tokens.count > PS_MAX_TOKENS)
            fail_too_many_tokens(&pp, &token);
    }
}
