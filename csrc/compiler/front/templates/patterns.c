// Reads a template's parameters or members for the forms of their types. What it does not
// understand it passes over, and leaves for the parser to judge in each instance.
#include "compiler/front/templates/templates.h"

static ps_pattern *new_pattern(ps_parser *p, int kind, const ps_pattern *first_part) {
    ps_pattern *pattern = PS_NEW(p->arena, ps_pattern);
    pattern->kind = kind;
    if (first_part)
        PS_APPEND(p->arena, pattern->parts, first_part);
    return pattern;
}

static int find_parameter(const ps_template *template, const ps_token *token) {
    for (int i = 0; i < template->parameters.count; i++)
        if (template->parameters.items[i].name->name == token->name)
            return i;
    return -1;
}

// Moves on to the first of `stops` outside brackets. Returns whether it was there already.
static bool skip_to(ps_parser *p, const char *stops) {
    const ps_token *start = p->token;
    for (int depth = 0; p->token->kind != PS_TOKEN_END; ps_advance(p)) {
        int kind = p->token->kind == PS_TOKEN_SHIFT_RIGHT ? '>' : p->token->kind;
        if (depth <= 0 && strchr(stops, kind))
            break;
        depth += (kind == '(' || kind == '[' || kind == '{') -
                 (kind == ')' || kind == ']' || kind == '}');
    }
    return p->token == start;
}

static unsigned read_qualifiers(ps_parser *p, bool has_type) {
    for (unsigned flags = 0;;) {
        unsigned flag = ps_specifier_flag(p, has_type);
        if (!flag && p->token->kind <= PS_TOKEN_ENUM && p->token->kind != PS_TOKEN_STRUCT)
            return flags;
        flags |= flag;
        ps_advance(p);
        if (flag == PS_SPECIFIER_VOUT && p->token->kind == '[')
            ps_skip_extents(p, ']');
    }
}

static const ps_pattern *read_type(ps_parser *p, const ps_template *template, bool is_nameless);

// A pattern that is only the start of an expression, as N is of N + 1, shows nothing.
static const ps_pattern *read_argument(ps_parser *p, const ps_template *template,
                                       const char *stops) {
    const ps_pattern *pattern = read_type(p, template, true);
    return skip_to(p, stops) ? pattern : new_pattern(p, PS_PATTERN_OTHER, NULL);
}

static const ps_pattern *read_instance(ps_parser *p, const ps_template *template,
                                       const ps_symbol *symbol) {
    const ps_token *name = ps_advance(p);
    ps_pattern *pattern = new_pattern(p,
                                      symbol->template           ? PS_PATTERN_STRUCT
                                      : ps_is_spelt(name, "mat") ? PS_PATTERN_MATRIX
                                                                 : PS_PATTERN_VECTOR,
                                      NULL);
    pattern->template = symbol->template;
    ps_enter_declaration(p->front, &ps_advance(p)->pos);
    do {
        const ps_pattern *part = read_argument(p, template, ",>");
        PS_APPEND(p->arena, pattern->parts, part);
    } while (ps_accept(p, ','));
    ps_close_angle(p);
    p->front->declaration_nesting--;
    if (symbol->template)
        ps_read_template(p->front, symbol->template);
    int wanted = symbol->template ? symbol->template->parameters.count
                                  : 2 + (pattern->kind == PS_PATTERN_MATRIX);
    if (pattern->parts.count != wanted)
        ps_fail(p->context, &name->pos, "'%s' takes %d template argument%s, but got %d",
                name->name->text, wanted, wanted == 1 ? "" : "s", pattern->parts.count);
    return pattern;
}

static const ps_pattern *read_other(ps_parser *p) {
    ps_pattern *pattern = new_pattern(p, PS_PATTERN_OTHER, NULL);
    ps_symbol *symbol = ps_find(p, p->token->name, PS_SPACE_ORDINARY);
    if (!symbol && p->token->kind == PS_TOKEN_IDENTIFIER && ps_is_word(ps_peek(p, 1)) &&
        !ps_starts_type(p, p->token))
        ps_fail_undeclared(p, p->token, PS_WANTED_TYPE);
    const ps_type *type =
        symbol && symbol->kind == PS_SYMBOL_TYPE ? ps_resolve(p, symbol, p->token)->type : NULL;
    if (type && type->kind == PS_TYPE_ARRAY) {
        pattern->number = ps_type_rank(type);
        type = ps_innermost_element(type);
    }
    if (type && (type->kind == PS_TYPE_NUMERIC || type->kind == PS_TYPE_MATRIX))
        pattern->number += type->axis_count;
    return pattern;
}

static const ps_pattern *read_type(ps_parser *p, const ps_template *template, bool is_nameless) {
    int number = find_parameter(template, p->token);
    const ps_symbol *symbol = number < 0 ? ps_find_type_template(p, p->token) : NULL;
    if (number < 0)
        return symbol ? read_instance(p, template, symbol) : read_other(p);
    ps_pattern *pattern = new_pattern(p, PS_PATTERN_PARAMETER, NULL);
    pattern->number = number;
    ps_advance(p);
    if (!ps_is_complex_suffix(p, is_nameless))
        return pattern;
    ps_advance(p);
    return new_pattern(p, PS_PATTERN_COMPLEX, pattern);
}

static const ps_pattern *read_lengths(ps_parser *p, const ps_template *template,
                                      const ps_pattern *element) {
    if (!ps_accept(p, '['))
        return element;
    ps_enter_declaration(p->front, &p->previous->pos);
    const ps_pattern *length = read_argument(p, template, "]");
    ps_advance(p);
    ps_pattern *array = new_pattern(p, PS_PATTERN_ARRAY, read_lengths(p, template, element));
    PS_APPEND(p->arena, array->parts, length);
    p->front->declaration_nesting--;
    return array;
}

// Reads a type and the names that it is given: one for a parameter, or all of a struct's line.
static void read_declaration(ps_parser *p, ps_template *template, bool is_member) {
    const ps_token *start = p->token;
    unsigned flags = read_qualifiers(p, false);
    const ps_pattern *type = read_type(p, template, false);
    for (; ps_is_word(p->token) && ps_is_word(ps_peek(p, 1)); ps_advance(p))
        flags |= ps_specifier_flag(p, true);
    do {
        ps_slot slot = {.start = start, .name = ps_parse_declared_name(p)};
        bool is_stream = p->token->kind == '<';
        if (is_stream)
            ps_skip_extents(p, '>');
        slot.role = ps_parameter_role(p, slot.name, flags, is_stream, p->token->kind == '[');
        slot.pattern = read_lengths(p, template, type);
        slot.end = p->previous + 1;
        if (template->slots.count == PS_MAX_PARAMETERS)
            ps_fail(p->context, &slot.name->pos, "too many parameters or members (the limit is %d)",
                    PS_MAX_PARAMETERS);
        PS_APPEND(p->arena, template->slots, slot);
    } while (is_member && ps_accept(p, ','));
}

static void read_members(ps_parser *p, ps_template *template) {
    while (p->token->kind != '}' && p->token->kind != PS_TOKEN_END) {
        read_declaration(p, template, true);
        ps_expect(p, ';', "';'");
    }
}

static void read_parameters(ps_parser *p, ps_template *template) {
    const ps_token *opening = p->previous;
    if (p->token->kind == PS_TOKEN_VOID && ps_peek(p, 1)->kind == ')')
        ps_advance(p);
    if (p->token->kind != ')') {
        do
            read_declaration(p, template, false);
        while (ps_accept(p, ','));
    }
    ps_expect_closing(p, opening);
}

void ps_read_slots(ps_front *front, ps_template *template) {
    if (template->has_slots)
        return;
    ps_charge_steps(front->arena, template->item->end - template->item->start);
    const ps_poison *poison = ps_find_poison(template->item->start, template->item->end);
    if (poison)
        ps_fail_poisoned(front->context, poison);
    ps_read_template(front, template);
    ps_parser *p = ps_new_parser(front, template->item, template->name + 1);
    template->slots.count = 0;
    (ps_advance(p)->kind == '{' ? read_members : read_parameters)(p, template);
    template->has_slots = true;
}

static int specificity_of(const ps_pattern *pattern) {
    int sum = pattern->kind != PS_PATTERN_PARAMETER;
    for (int i = 0; i < pattern->parts.count; i++)
        sum += specificity_of(pattern->parts.items[i]);
    return sum;
}

// Each further use of a parameter ties two types together.
int ps_specificity(const ps_template *template) {
    int sum = 0;
    for (int i = 0; i < template->slots.count; i++)
        sum += specificity_of(template->slots.items[i].pattern);
    return sum * (PS_MAX_TEMPLATE_PARAMETERS + 1) - template->parameters.count;
}
