// Reading files, and handling the directives in them.
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "compiler/front/preprocess/preprocessor.h"

enum { MAX_LINE_DIGITS = 9 };

static ps_token *keep_token(ps_preprocessor *pp, const ps_token *token) {
    ps_token *copy = PS_NEW(pp->arena, ps_token);
    *copy = *token;
    return copy;
}

static ps_file *new_file(ps_preprocessor *pp, const char *name, const void *bytes, size_t size,
                         ps_location included_from) {
    ps_file *file = PS_NEW(pp->arena, ps_file);
    *file = (ps_file){.name = name, .text = "", .included_from = included_from};
    file->comments = PS_NEW(pp->arena, ps_comments);
    if (size > PS_MAX_SOURCE_BYTES - pp->source_bytes) {
        ps_position start = {.file = file, .line = 1, .column = 1};
        ps_fail(pp->context, included_from ? included_from : &start,
                "the source is too large (the limit is %d MiB, includes counted)",
                PS_MAX_SOURCE_BYTES >> 20);
    }
    pp->source_bytes += size;
    file->text = ps_copy_string(pp->arena, bytes, size);
    file->length = (int)size;
    return file;
}

static void open_file(ps_preprocessor *pp, const ps_file *file, const ps_poison *poison) {
    ps_open_file opened = {.path = file->name,
                           .poison = poison,
                           .outer_conditionals = pp->conditionals.count,
                           .at_line_start = true};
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
            fail_too_many_tokens(pp, &token.pos);
        PS_APPEND(pp->arena, pp->line, token);
    } while (!ps_ends_line(&token));
    return pp->line.items;
}

ps_token *ps_expand_line(ps_preprocessor *pp, const ps_token *first) {
    int skipped = (int)(first - pp->line.items);
    ps_tokens rest = {.items = pp->line.items + skipped, .count = pp->line.count - skipped - 1};
    ps_tokens expanded = ps_expand_tokens(pp, rest, &first->pos);
    PS_APPEND(pp->arena, expanded, pp->line.items[pp->line.count - 1]);
    return expanded.items;
}

ps_name *ps_macro_name(const ps_preprocessor *pp, const ps_token *token) {
    if (!ps_is_word(token))
        ps_fail(pp->context, &token->pos, "expected the name of a macro");
    return token->name;
}

static char *unquote(ps_preprocessor *pp, const ps_token *string) {
    if (string->name->length - 2 > PS_MAX_NAME_LENGTH)
        ps_fail(pp->context, &string->pos, "this file name is too long (the limit is %d bytes)",
                PS_MAX_NAME_LENGTH);
    return ps_copy_string(pp->arena, string->name->text + 1, (size_t)string->name->length - 2);
}

// Each directive gets the token that names it, with the rest of its line behind.

static void handle_define(ps_preprocessor *pp, const ps_token *directive) {
    ps_define_macro(pp, directive + 1);
    ps_note_definition(pp, directive + 1);
}

static void handle_undef(ps_preprocessor *pp, const ps_token *directive) {
    ps_name *name = ps_macro_name(pp, directive + 1);
    name->macro = NULL;
    name->poison = ps_current_poison(pp);
    name->is_surely_defined = false;
    name->undefined_after = pp->includes_lost;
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

// Only a name in quotes is opened. One in angle brackets is just looked for.
static bool try_include(ps_preprocessor *pp, const char *path, const ps_token *token) {
    const void *bytes = NULL;
    size_t size = 0;
    if (!pp->source->read_file ||
        !pp->source->read_file(pp->source->reader_state, path, &bytes, &size))
        return false;
    if (token->kind != PS_TOKEN_STRING)
        return true;
    const ps_file *file = new_file(pp, path, bytes, size, &token->pos);
    if (was_included_once(pp, file))
        return true;
    if (pp->files.count > PS_MAX_INCLUDE_DEPTH)
        ps_fail(pp->context, &token->pos, "includes are nested too deeply (the limit is %d levels)",
                PS_MAX_INCLUDE_DEPTH);
    open_file(pp, file, token->poison);
    return true;
}

static bool search_include(ps_preprocessor *pp, const char *name, const ps_token *token) {
    if (name[0] == '/' || (name[0] && name[1] == ':' && name[2] == '/')) // Or a drive's letter.
        return try_include(pp, name, token);
    const char *includer = ps_current_file(pp)->path;
    // Either slash counts on every system, so that a pickle from Windows finds its includes too.
    int folder_length = (int)strlen(includer);
    while (folder_length > 0 && !strchr("/\\", includer[folder_length - 1]))
        folder_length--;
    if (try_include(pp, ps_format(pp->arena, "%.*s%s", folder_length, includer, name), token))
        return true;
    for (int i = 0; i < pp->source->include_dir_count; i++) {
        const char *folder = pp->source->include_dirs[i];
        if (try_include(pp, ps_format(pp->arena, "%s/%s", *folder ? folder : ".", name), token))
            return true;
    }
    return false;
}

// A system's header is of no use to a kernel, but one that is on the search path is the user's.
static void ignore_include(ps_preprocessor *pp, const ps_token *bracket) {
    ps_text name = {.arena = pp->arena};
    for (const ps_token *at = bracket + 1; at->kind != '>' && !ps_ends_line(at); at++)
        ps_text_add(&name, at->name->text);
    if (!name.length || name.length > PS_MAX_NAME_LENGTH || ++pp->ignored_count > PS_MAX_INCLUDES ||
        !search_include(pp, name.data, bracket))
        return;
    ps_token *token = keep_token(pp, bracket);
    const char *spelling = ps_format(pp->arena, "<%s>", name.data);
    token->name = ps_intern(pp->names, spelling, strlen(spelling), PS_TOKEN_STRAY);
    ps_note_unread(pp, token);
}

// include = "include" ( string | "<" { token } ">" | macro )
static void handle_include(ps_preprocessor *pp, const ps_token *directive) {
    const ps_token *operand = directive + 1;
    if (ps_is_word(operand))
        operand = ps_expand_line(pp, operand);
    if (operand->kind == '<') {
        ignore_include(pp, operand);
        return;
    }
    if (operand->kind != PS_TOKEN_STRING)
        ps_fail(pp->context, &operand->pos, "expected a file's name in quotes after #include");
    if (++pp->include_count > PS_MAX_INCLUDES)
        ps_fail(pp->context, &operand->pos, "too many includes (the limit is %d)", PS_MAX_INCLUDES);
    char *name = unquote(pp, operand);
    for (char *at = name; (at = strchr(at, '\\'));) // As written on Windows.
        *at = '/';
    ps_token *token = keep_token(pp, operand);
    ps_add_poison(token, ps_current_poison(pp), false);
    if (!search_include(pp, name, token))
        ps_note_unread(pp, token);
}

// line = [ "line" ] number [ string ]
static void set_line(ps_preprocessor *pp, const ps_token *number) {
    const char *digits = number->name->text;
    if (number->kind != PS_TOKEN_NUMBER || digits[strspn(digits, "0123456789")] ||
        number->name->length > MAX_LINE_DIGITS)
        ps_fail(pp->context, &number->pos, "expected a line number of up to %d digits",
                MAX_LINE_DIGITS);
    ps_lexer *lexer = &ps_current_file(pp)->lexer;
    lexer->line = (int)strtol(digits, NULL, 10) - 1; // The lexer has yet to count this line's end.
    if (number[1].kind == PS_TOKEN_STRING) {
        ps_file *renamed = PS_NEW(pp->arena, ps_file);
        *renamed = *lexer->file;
        renamed->name = unquote(pp, number + 1);
        lexer->file = renamed;
    }
}

static void handle_line(ps_preprocessor *pp, const ps_token *directive) {
    set_line(pp, ps_expand_line(pp, directive + 1));
}

static void handle_cell_pragma(ps_preprocessor *pp, const ps_token *word) {
    pp->result.is_cell |= ps_is_spelt(word, "cell");
    if (ps_is_spelt(word, "doubt") && ps_is_word(word + 1))
        word[1].name->poison = ps_new_poison(
            pp, &word[1].pos,
            ps_format(pp->arena,
                      "the cell that defines '%s' has an include that was not found, or a comment "
                      "that ends in a backslash, on which its value depends",
                      word[1].name->text));
    if (!ps_is_spelt(word, "from") || word[1].kind != PS_TOKEN_STRING)
        return;
    const ps_token *imported_from = keep_token(pp, word + 1);
    for (const ps_token *at = word + 2; at->kind == PS_TOKEN_IDENTIFIER; at++)
        at->name->imported_from = imported_from;
}

static void handle_instance_pragma(ps_preprocessor *pp, const ps_token *word) {
    pp->result.instance.count = 0;
    for (const ps_token *at = word + 1; !ps_ends_line(at); at++)
        PS_APPEND(pp->arena, pp->result.instance, *at);
}

// pragma = "pragma" ( "once" | "pystream" { token } ); any other is ignored
static void handle_pragma(ps_preprocessor *pp, const ps_token *directive) {
    if (ps_is_spelt(directive + 1, "pystream"))
        (ps_is_spelt(directive + 2, "instance") ? handle_instance_pragma
                                                : handle_cell_pragma)(pp, directive + 2);
    if (ps_is_spelt(directive + 1, "once") && !was_included_once(pp, directive->pos.file))
        PS_APPEND(pp->arena, pp->included_once, directive->pos.file);
}

static void handle_message(ps_preprocessor *pp, const ps_token *directive) {
    ps_text text = {.arena = pp->arena};
    for (const ps_token *at = directive; !ps_ends_line(at); at++) {
        ps_text_add(&text, at > directive && at->follows_space ? " " : "");
        ps_text_add(&text, at->name->text);
    }
    if (ps_is_spelt(directive, "error"))
        ps_fail(pp->context, &directive->pos, "#%s", ps_text_string(&text));
    ps_warn(pp->context, &directive->pos, "#%s", ps_text_string(&text));
}

static const struct {
    const char *name;
    void (*handle)(ps_preprocessor *, const ps_token *);
    bool is_conditional;
} directives[] = {
    {"define", handle_define, false},   {"include", handle_include, false},
    {"if", ps_handle_if, true},         {"ifdef", ps_handle_if, true},
    {"ifndef", ps_handle_if, true},     {"elif", ps_handle_else, true},
    {"elifdef", ps_handle_else, true},  {"elifndef", ps_handle_else, true},
    {"else", ps_handle_else, true},     {"endif", ps_handle_endif, true},
    {"undef", handle_undef, false},     {"line", handle_line, false},
    {"pragma", handle_pragma, false},   {"error", handle_message, false},
    {"warning", handle_message, false},
};

static void handle_directive(ps_preprocessor *pp, const ps_token *directive) {
    if (ps_is_skipping(pp) && !ps_is_dead(pp))
        ps_leave_out_directive(pp, directive, ps_current_poison(pp));
    for (int i = 0; i < PS_COUNT_OF(directives); i++) {
        if (ps_is_spelt(directive, directives[i].name)) {
            if (directives[i].is_conditional || !ps_is_skipping(pp))
                directives[i].handle(pp, directive);
            return;
        }
    }
    if (ps_is_skipping(pp) || ps_ends_line(directive))
        return;
    if (directive->kind == PS_TOKEN_NUMBER) { // As another preprocessor's output has them.
        set_line(pp, directive);
        return;
    }
    ps_suggestion suggestion = {.wanted = directive->name->text};
    for (int i = 0; i < PS_COUNT_OF(directives); i++)
        ps_consider_spelling(&suggestion, directives[i].name);
    ps_fail(pp->context, &directive->pos, "unknown directive '#%s'%s%s", directive->name->text,
            ps_suggestion_text(pp->arena, &suggestion),
            directive->follows_space ? " (a comment starts with //)" : "");
}

static ps_spliced_lines take_spliced(ps_lexer *lexer) {
    ps_spliced_lines lines = lexer->spliced;
    lexer->spliced = (ps_spliced_lines){0};
    return lines;
}

static void read_directive(ps_preprocessor *pp, ps_open_file *file) {
    const ps_token *directive = read_line(pp, &file->lexer);
    ps_spliced_lines spliced = take_spliced(&file->lexer);
    file->directive_count++;
    handle_directive(pp, directive);
    ps_poison_spliced_lines(pp, spliced, directive);
}

ps_token ps_next_file_token(ps_preprocessor *pp) {
    for (;;) {
        ps_open_file *file = ps_current_file(pp);
        ps_token token = ps_lex(&file->lexer);
        if (file->lexer.spliced.count)
            ps_poison_spliced_lines(pp, take_spliced(&file->lexer), NULL);
        if (token.kind == '#' && file->at_line_start) {
            read_directive(pp, file);
        } else if (token.kind == PS_TOKEN_END) {
            ps_require_conditionals_closed(pp);
            if (pp->files.count == 1)
                return token;
            pp->files.count--;
        } else if (token.kind == PS_TOKEN_NEWLINE) {
            file->at_line_start = true;
        } else {
            file->at_line_start = false;
            file->token_count++;
            token.poison = ps_current_poison(pp);
            if (!ps_is_skipping(pp)) {
                ps_close_gap(pp, &token);
                return token;
            }
            if (token.poison)
                ps_leave_out(pp, &token, token.poison);
        }
    }
}

static void predefine(ps_preprocessor *pp, ps_define define) {
    const char *text =
        ps_format(pp->arena, "%s %s", define.name, define.value ? define.value : "1");
    ps_lexer lexer;
    ps_lexer_init(&lexer, pp->context, pp->names,
                  new_file(pp, "<defines>", text, strlen(text), NULL));
    ps_tokens tokens = {0};
    for (ps_token token = {0}; token.kind != PS_TOKEN_END;) {
        token = ps_lex(&lexer);
        if (tokens.count > PS_MAX_TOKENS)
            fail_too_many_tokens(pp, &token.pos);
        if (token.kind != PS_TOKEN_NEWLINE)
            PS_APPEND(pp->arena, tokens, token);
    }
    size_t length = strcspn(define.name, "(");
    if (!ps_is_word(tokens.items) || tokens.items->pos.offset ||
        (size_t)tokens.items->name->length != length)
        ps_fail(pp->context, &tokens.items->pos, "'%s' is not a valid name for a macro",
                define.name);
    ps_define_macro(pp, tokens.items);
    tokens.items->name->is_surely_defined = true;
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
    open_file(&pp, new_file(&pp, name, source->bytes, source->size, NULL), NULL);
    for (;;) {
        ps_token token = ps_next_expanded_token(&pp);
        token.name->mentions++;
        PS_APPEND(pp.arena, pp.result.tokens, token);
        if (token.kind == PS_TOKEN_END)
            return pp.result;
        if (pp.result.tokens.count > PS_MAX_TOKENS)
            fail_too_many_tokens(&pp, &token.pos);
    }
}
