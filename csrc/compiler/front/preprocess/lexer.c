// The lexer: line splices, comments, and the extent of each token.
#include "compiler/front/preprocess/lexer.h"

#include <string.h>

#include "base/text.h"

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static bool is_letter(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

static bool is_one_of(char c, const char *set) {
    return c && strchr(set, c);
}

static size_t number_length(const char *text) {
    bool is_hex = text[0] == '0' && is_one_of(text[1], "xX");
    size_t length = 1;
    while (is_digit(text[length]) || is_letter(text[length]) || text[length] == '.' ||
           (is_one_of(text[length], "+-") && is_one_of(text[length - 1], is_hex ? "pP" : "eE")))
        length++;
    return length;
}

// 0 if the quote is not closed on its line.
static size_t quoted_length(const char *text) {
    for (size_t i = 1; text[i] && text[i] != '\n'; i++) {
        if (text[i] == text[0])
            return i + 1;
        i += text[i] == '\\' && text[i + 1] && text[i + 1] != '\n';
    }
    return 0;
}

static size_t punctuator_length(const char *text) {
    char first = text[0];
    if (text[1] == first && is_one_of(first, "+-&|<>#="))
        return is_one_of(first, "<>") && text[2] == '=' ? 3 : 2;
    if (text[1] == '=' && is_one_of(first, "+-*/%&|^<>!"))
        return 2;
    if (first == '.' && text[1] == '.' && text[2] == '.')
        return 3;
    return first == '-' && text[1] == '>' ? 2 : 1;
}

ps_name *ps_scan_spelling(ps_names *names, const char *text) {
    char first = text[0];
    size_t length = 1;
    if (is_letter(first)) {
        while (is_letter(text[length]) || is_digit(text[length]))
            length++;
        return ps_intern(names, text, length, PS_TOKEN_IDENTIFIER);
    }
    if (is_digit(first) || (first == '.' && is_digit(text[1])))
        return ps_intern(names, text, number_length(text), PS_TOKEN_NUMBER);
    if (is_one_of(first, "(),;=.+-*/[]{}<>!%&|^~?:#@"))
        return ps_intern(names, text, punctuator_length(text), first);
    if (first == '\n')
        return ps_intern(names, text, 1, PS_TOKEN_NEWLINE);
    if (!first)
        return ps_intern(names, text, 0, PS_TOKEN_END);
    if (first == '"' || first == '\'') {
        length = quoted_length(text);
        if (length)
            return ps_intern(names, text, length,
                             first == '"' ? PS_TOKEN_STRING : PS_TOKEN_CHARACTER);
        return ps_intern(names, text, strcspn(text, "\n"), PS_TOKEN_STRAY);
    }
    while (ps_continues_character(text[length]))
        length++;
    return ps_intern(names, text, length, PS_TOKEN_STRAY);
}

static ps_position position_at_offset(ps_lexer *lexer, int offset) {
    for (const char *text = lexer->file->text; lexer->offset < offset; lexer->offset++) {
        if (text[lexer->offset] == '\n') {
            lexer->line++;
            lexer->column = 1;
        } else {
            lexer->column += !ps_continues_character(text[lexer->offset]);
        }
    }
    return (ps_position){
        .file = lexer->file, .offset = offset, .line = lexer->line, .column = lexer->column};
}

static ps_position position_at_cursor(ps_lexer *lexer) {
    int offset = (int)(lexer->cursor - lexer->text);
    while (lexer->splices_passed < lexer->splices.count &&
           lexer->splices.items[lexer->splices_passed].offset <= offset)
        lexer->splices_passed++;
    if (lexer->splices_passed)
        offset += lexer->splices.items[lexer->splices_passed - 1].removed;
    return position_at_offset(lexer, offset);
}

static _Noreturn void fail_at(const ps_lexer *lexer, ps_position where, const char *message) {
    ps_fail(lexer->context, &where, "%s", message);
}

// Blanks after the backslash are allowed, since nobody can see them.
static void splice_lines(ps_lexer *lexer) {
    const char *text = lexer->file->text;
    char *joined = ps_allocate(lexer->context->arena, (size_t)lexer->file->length + 1, 1);
    int length = 0;
    for (int at = 0; text[at]; at++) {
        int end = text[at] == '\\' ? at + 1 + (int)strspn(text + at + 1, " \t") : at;
        if (end > at && text[end] == '\n') {
            at = end;
            PS_APPEND(lexer->context->arena, lexer->splices, (ps_splice){length, at + 1 - length});
        } else {
            joined[length++] = text[at];
        }
    }
    lexer->text = joined;
}

void ps_lexer_init(ps_lexer *lexer, ps_context *context, ps_names *names, const ps_file *file) {
    *lexer = (ps_lexer){.context = context, .names = names, .file = file, .line = 1, .column = 1};
    lexer->text = file->text;
    int length = (int)strlen(file->text);
    if (length < file->length)
        fail_at(lexer, position_at_offset(lexer, length),
                "the source contains a NUL byte; save it as UTF-8, or as UTF-16 with a byte order "
                "mark");
    if (strchr(file->text, '\\'))
        splice_lines(lexer);
    lexer->cursor = lexer->text;
}

static void skip_block_comment(ps_lexer *lexer) {
    const char *at = lexer->cursor + 2;
    while (*at && !(at[0] == '*' && at[1] == '/'))
        at++;
    if (!*at)
        fail_at(lexer, position_at_cursor(lexer), "this comment is never closed; expected '*/'");
    lexer->cursor = at + 2;
}

// The tokens that one line would have had.
static ps_tokens scan_line(const ps_lexer *lexer, const char *text) {
    ps_tokens tokens = {0};
    for (;;) {
        const char *at = text + strspn(text, " \t\f\v");
        const char *comment_end = at[0] == '/' && at[1] == '*' ? strstr(at + 2, "*/") : NULL;
        if (comment_end) {
            text = comment_end + 2;
            continue;
        }
        ps_name *name = ps_scan_spelling(lexer->names, at[0] == '/' && at[1] == '/' ? "" : at);
        PS_APPEND(lexer->context->arena, tokens,
                  (ps_token){
                      .name = name, .kind = (unsigned char)name->kind, .follows_space = at > text});
        if (name->kind == PS_TOKEN_END)
            return tokens;
        // Nothing closes a later comment either, and searching again would take quadratic time.
        text = at[0] == '/' && at[1] == '*' ? "" : at + name->length;
    }
}

static void skip_line_comment(ps_lexer *lexer) {
    int start = (int)(lexer->cursor - lexer->text);
    int end = start + (int)strcspn(lexer->cursor, "\n");
    const ps_splice *splices = lexer->splices.items;
    for (int i = lexer->splices_passed; i < lexer->splices.count && splices[i].offset < end; i++) {
        int from = splices[i].offset;
        int to = i + 1 < lexer->splices.count && splices[i + 1].offset < end ? splices[i + 1].offset
                                                                             : end;
        if (from < start + 2)
            continue;
        ps_tokens tokens = scan_line(
            lexer, ps_copy_string(lexer->context->arena, lexer->text + from, (size_t)(to - from)));
        if (tokens.count == 1)
            continue;
        ps_position backslash = position_at_offset(lexer, from + (i ? splices[i - 1].removed : 0));
        PS_APPEND(lexer->context->arena, lexer->spliced,
                  (ps_spliced_line){backslash, tokens.items});
    }
    lexer->cursor = lexer->text + end;
}

static void skip_comment(ps_lexer *lexer) {
    ps_comment comment = {.start = position_at_cursor(lexer).offset};
    if (lexer->cursor[1] == '/')
        skip_line_comment(lexer);
    else
        skip_block_comment(lexer);
    comment.end = position_at_cursor(lexer).offset;
    if (lexer->file->comments->count < PS_MAX_COMMENTS)
        PS_APPEND(lexer->context->arena, *lexer->file->comments, comment);
}

static void skip_blanks(ps_lexer *lexer) {
    for (;;) {
        const char *at = lexer->cursor;
        if (*at == ' ' || *at == '\t' || *at == '\f' || *at == '\v')
            lexer->cursor++;
        else if (at[0] == '/' && (at[1] == '/' || at[1] == '*'))
            skip_comment(lexer);
        else
            return;
    }
}

void ps_check_length(ps_context *context, const ps_token *token) {
    if (token->name->length > PS_MAX_NAME_LENGTH &&
        (ps_is_word(token) || token->kind == PS_TOKEN_NUMBER))
        ps_fail(context, &token->pos, "this %s is too long (the limit is %d characters)",
                ps_is_word(token) ? "name" : "number", PS_MAX_NAME_LENGTH);
}

ps_token ps_lex(ps_lexer *lexer) {
    const char *start = lexer->cursor;
    skip_blanks(lexer);
    ps_token token = {.pos = position_at_cursor(lexer)};
    token.follows_space = lexer->cursor != start || token.pos.column == 1;
    token.name = ps_scan_spelling(lexer->names, lexer->cursor);
    token.kind = (unsigned char)token.name->kind;
    lexer->cursor += token.name->length;
    ps_check_length(lexer->context, &token);
    return token;
}
