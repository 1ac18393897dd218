// The parser's cursor, and the errors for tokens that do not fit.
#include "compiler/front/parse/parser.h"

#include <string.h>

#include "base/text.h"

// The place just behind a token, where a missing one belongs.
static ps_position place_after(const ps_token *token) {
    ps_position place = token->pos;
    const ps_name *name = token->name;
    if (strncmp(token->pos.file->text + token->pos.offset, name->text, (size_t)name->length) == 0) {
        place.offset += name->length;
        place.column += name->length;
    }
    return place;
}

ps_parser *ps_new_parser(ps_front *front, const ps_item *item, const ps_token *start) {
    ps_parser *p = PS_NEW(front->arena, ps_parser);
    *p = (ps_parser){.front = front,
                     .context = front->context,
                     .arena = front->arena,
                     .item = item,
                     .token = start,
                     .previous = start,
                     .end = {.pos = place_after(item->end - 1)}};
    p->end.kind = PS_TOKEN_END;
    p->end.name = ps_scan_spelling(&front->names, "");
    return p;
}

const ps_token *ps_peek(const ps_parser *p, int distance) {
    return p->token != &p->end && distance < p->item->end - p->token ? p->token + distance
                                                                     : &p->end;
}

const ps_token *ps_advance(ps_parser *p) {
    p->previous = p->token;
    p->token = ps_peek(p, 1);
    return p->previous;
}

bool ps_accept(ps_parser *p, int kind) {
    if (p->token->kind != kind)
        return false;
    ps_advance(p);
    return true;
}

static _Noreturn void fail_stray(const ps_parser *p) {
    const ps_name *name = p->token->name;
    uint32_t character;
    int length = ps_read_character(name->text, &character);
    if (character == '"' || character == '\'')
        ps_fail(p->context, &p->token->pos,
                "this quote is never closed on its line; if Python has made a line break of a \\n, "
                "write the source as a raw string, r\"\"\"...\"\"\"");
    if (character < ' ' || (character > '~' && character < 0xA0))
        ps_fail(p->context, &p->token->pos, "unexpected control character U+%04X",
                (unsigned)character);
    if (length == 1)
        ps_fail(p->context, &p->token->pos, "unexpected character '%s'", name->text);
    ps_fail(p->context, &p->token->pos,
            "unexpected character '%s' (U+%04X); only comments may hold text that is not ASCII",
            name->text, (unsigned)character);
}

static _Noreturn void fail_expected(const ps_parser *p, const char *what, bool is_terminator,
                                    const ps_token *opening) {
    const ps_token *found = p->token;
    if (found->kind == PS_TOKEN_STRAY)
        fail_stray(p);
    const char *message = ps_format(p->arena, "expected %s", what);
    ps_position where = found->pos;
    if (found->kind != PS_TOKEN_END) {
        ps_suggestion meant = {.best = ps_native_operator(found->name->text)};
        message = ps_format(p->arena, "%s before '%.*s'%s", message, PS_MAX_NAME_LENGTH,
                            found->name->text, ps_suggestion_text(p->arena, &meant));
        if (is_terminator && !meant.best && !p->previous->pos.expanded_from)
            where = place_after(p->previous);
    }
    ps_fail_with_note(p->context, &where, message, opening ? &opening->pos : NULL,
                      opening ? ps_format(p->arena, "to match this '%c'", opening->kind) : "");
}

void ps_fail_expected(const ps_parser *p, const char *what) {
    fail_expected(p, what, false, NULL);
}

const ps_token *ps_expect(ps_parser *p, int kind, const char *what) {
    if (p->token->kind != kind)
        fail_expected(p, what, kind == ';', NULL);
    return ps_advance(p);
}

void ps_expect_closing(ps_parser *p, const ps_token *opening) {
    int closing = opening->kind == '(' ? ')' : opening->kind == '[' ? ']' : '}';
    if (!ps_accept(p, closing))
        fail_expected(p, ps_format(p->arena, "'%c'", closing), false, opening);
}

void ps_fail_expression_nesting(const ps_parser *p, ps_location where) {
    ps_fail(p->context, where,
            "the expression is nested too deeply (the limit is %d levels); put parts of it in "
            "variables",
            PS_MAX_EXPRESSION_NESTING);
}

void ps_enter_expression(ps_parser *p) {
    if (++p->front->expression_nesting > PS_MAX_EXPRESSION_NESTING)
        ps_fail_expression_nesting(p, &p->token->pos);
}

void ps_enter_declaration(ps_front *front, ps_location where) {
    if (++front->declaration_nesting > PS_MAX_TYPE_NESTING)
        ps_fail(front->context, where,
                "declarations are nested too deeply (the limit is %d levels)", PS_MAX_TYPE_NESTING);
}

static void refuse_poison(void *parser) {
    const ps_parser *p = parser;
    const ps_poison *poison = ps_find_poison(p->item->start, p->item->end);
    if (poison)
        ps_fail_poisoned(p->context, poison);
}

const ps_diagnostic *ps_try_parsing(ps_parser *p, void (*work)(void *parser)) {
    int expression_nesting = p->front->expression_nesting;
    int declaration_nesting = p->front->declaration_nesting;
    const ps_diagnostic *error = ps_try(p->context, refuse_poison, p);
    if (!error)
        error = ps_try(p->context, work, p);
    while (p->scope_depth)
        ps_close_scope(p);
    p->front->expression_nesting = expression_nesting;
    p->front->declaration_nesting = declaration_nesting;
    return error;
}
