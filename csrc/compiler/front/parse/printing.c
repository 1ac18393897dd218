// printf: checks a format against its arguments, and restates it for one scalar at a time.
#include "base/text.h"
#include "compiler/front/check/checker.h"

enum { MAX_DIGITS = 3, MAX_PRINTED_SCALARS = 256 };

typedef struct {
    const char *spelling; // All of it, from the '%'.
    const char *options;  // Its flags, width and precision.
    int bytes;            // Of an integer, by its length modifier; or 0.
    char letter;
} conversion;

typedef struct {
    ps_parser *parser;
    ps_location where; // Of the format.
    ps_text format;
    ps_exprs operands;
    int scalars;
} printer;

// string = string-literal { string-literal }
static const char *parse_string(ps_parser *p) {
    ps_text text = {.arena = p->arena};
    if (p->token->kind != PS_TOKEN_STRING)
        ps_fail_expected(p, "a string literal");
    while (p->token->kind == PS_TOKEN_STRING) {
        const ps_token *token = ps_advance(p);
        const char *end = token->name->text + token->name->length - 1;
        for (const char *at = token->name->text + 1; at < end;) {
            unsigned value = (unsigned char)*at++;
            if (value == '\\')
                at = ps_read_escape(at, &value);
            if (!value || value > UINT8_MAX)
                ps_fail(p->context, &token->pos, "a string's escapes must be from 1 to 255");
            ps_text_add_bytes(&text, &(char){(char)value}, 1);
        }
    }
    return ps_text_string(&text);
}

static const char *skip_number(const printer *self, const char *at) {
    size_t digits = strspn(at, "0123456789");
    if (*at == '*' || digits > MAX_DIGITS)
        ps_fail(self->parser->context, self->where,
                "a width or a precision must be written in the format, in at most %d digits",
                MAX_DIGITS);
    return at + digits;
}

static conversion read_conversion(const printer *self, const char *start) {
    ps_arena *arena = self->parser->arena;
    const char *length = skip_number(self, start + 1 + strspn(start + 1, "-+ #0"));
    if (*length == '.')
        length = skip_number(self, length + 1);
    size_t modifiers = *length && strchr("hljztL", *length) ? 1 : 0;
    modifiers += modifiers && strchr("hl", *length) && length[1] == *length;
    char letter = length[modifiers];
    conversion found = {
        .spelling = ps_format(arena, "%.*s", (int)(length - start) + (int)modifiers + 1, start),
        .options = ps_copy_string(arena, start + 1, (size_t)(length - start - 1)),
        .letter = letter};
    if (modifiers)
        found.bytes = *length == 'h' ? 3 - (int)modifiers : 8;
    if (!letter || !strchr("diouxXcsfFeEgGaA", letter))
        ps_fail(self->parser->context, self->where,
                "printf has no conversion '%%%s%s%c'; it has d i o u x X c s f F e E g G a A, and "
                "each takes a vector too",
                found.options, modifiers ? ps_copy_string(arena, length, modifiers) : "",
                letter > ' ' && letter <= '~' ? letter : ' ');
    return found;
}

static void add_string(printer *self, const conversion *how) {
    ps_parser *p = self->parser;
    const char *at =
        ps_format(p->arena, ps_format(p->arena, "%%%ss", how->options), parse_string(p));
    for (; *at; at++)
        ps_text_add_bytes(&self->format, *at == '%' ? "%%" : at, *at == '%' ? 2 : 1);
}

// %d and %ld show an unsigned integer as it is, and not as a negative one.
static void keep_unsigned(conversion *how, ps_scalar scalar) {
    if (!strchr("di", how->letter) || (how->bytes && how->bytes < 8))
        return;
    if (scalar == PS_U32)
        how->bytes = 8;
    else if (scalar == PS_U64)
        how->letter = 'u';
}

// An integer keeps its width unless the format gives one, so that %d cuts no long short.
static ps_expr *as_printed_integer(ps_parser *p, const conversion *how, ps_expr *value) {
    static const ps_scalar scalars[2][9] = {
        {[1] = PS_U8, [2] = PS_U16, [4] = PS_U32, [8] = PS_U64},
        {[1] = PS_I8, [2] = PS_I16, [4] = PS_I32, [8] = PS_I64}};
    int bytes = how->bytes ? how->bytes : ps_scalar_bytes(ps_promote(value->type->scalar));
    bool is_signed = strchr("dic", how->letter) != NULL;
    return ps_cast(p, value, ps_numeric_type(scalars[is_signed][bytes], value->type->width));
}

static void add_components(ps_text *format, const char *each, int count) {
    for (int i = 0; i < count; i++)
        ps_text_printf(format, "%s%s", i ? ", " : "[", each);
    ps_text_add(format, "]");
}

static void add_conversions(ps_text *format, const ps_type *type, const char *each) {
    ps_text row = {.arena = format->arena};
    if (type->kind == PS_TYPE_COMPLEX) {
        ps_text_printf(format, "%s%%+%sj", each, each + 1);
    } else if (type->kind == PS_TYPE_MATRIX) {
        add_components(&row, each, type->width);
        add_components(format, ps_text_string(&row), type->rows);
    } else if (type->width > 1) {
        add_components(format, each, type->width);
    } else {
        ps_text_add(format, each);
    }
}

static void add_number(printer *self, conversion *how) {
    ps_parser *p = self->parser;
    ps_expr *value = ps_default_to_float(ps_parse_assignment(p));
    bool wants_float = !strchr("diouxXc", how->letter);
    if (!ps_has_components(value->type) ||
        ps_is_float(ps_arithmetic_scalar(value->type->scalar)) != wants_float)
        ps_fail(p->context, ps_start_of(value), "'%s' needs %s, but got %s", how->spelling,
                wants_float ? "a float or a double" : "an integer", ps_type_of(p, value));
    self->scalars += ps_component_count(value->type);
    if (self->scalars > MAX_PRINTED_SCALARS)
        ps_fail(p->context, ps_start_of(value), "one printf takes at most %d numbers",
                MAX_PRINTED_SCALARS);
    keep_unsigned(how, value->type->scalar);
    const char *length = how->letter == 'c' ? "" : "ll";
    if (wants_float)
        length = value->type->scalar == PS_F64 ? "l" : "";
    else
        value = as_printed_integer(p, how, value);
    add_conversions(&self->format, value->type,
                    ps_format(p->arena, "%%%s%s%c", how->options, length, how->letter));
    PS_APPEND(p->arena, self->operands, value);
}

// Parses the argument of the conversion at `start`, and returns the conversion's end.
static const char *add_argument(printer *self, const char *start) {
    conversion how = read_conversion(self, start);
    if (!ps_accept(self->parser, ','))
        ps_fail(self->parser->context, &self->parser->token->pos, "printf has no argument for '%s'",
                how.spelling);
    if (how.letter == 's')
        add_string(self, &how);
    else
        add_number(self, &how);
    return start + strlen(how.spelling);
}

// printf = "printf" "(" string { "," ( assignment | string ) } ")"
ps_expr *ps_parse_printf(ps_parser *p, const ps_token *keyword) {
    printer self = {.parser = p, .where = &p->token->pos, .format = {.arena = p->arena}};
    ps_enter_expression(p);
    for (const char *at = parse_string(p); *at;) {
        size_t length = *at == '%' ? 2 : 1;
        if (*at == '%' && at[1] != '%') {
            at = add_argument(&self, at);
            continue;
        }
        ps_text_add_bytes(&self.format, at, length);
        at += length;
    }
    p->front->expression_nesting--;
    if (ps_accept(p, ','))
        ps_fail(p->context, &p->token->pos, "printf's format has no conversion for this argument");
    ps_expr *expr = ps_new_expr(p, PS_EXPR_PRINT, ps_void_type(), &keyword->pos,
                                self.operands.items, self.operands.count);
    expr->format = ps_text_string(&self.format);
    return expr;
}
