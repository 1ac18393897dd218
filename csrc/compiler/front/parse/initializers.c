// Initialisers. As in C, an inner array or struct may go without its braces; a vector may not,
// because a lone scalar widens to fill one.
#include "compiler/front/check/checker.h"

// An expression that was read before it was known which part it starts.
typedef ps_expr *pending_value;

static ps_expr *parse_braces(ps_parser *p, const ps_type *type);
static ps_expr *parse_parts(ps_parser *p, const ps_type *type, pending_value *pending);

static int64_t capacity_of(const ps_type *type) {
    if (type->kind == PS_TYPE_STRUCT)
        return type->member_count;
    return type->length ? type->length : INT32_MAX;
}

static const ps_type *part_type(const ps_type *type, int index) {
    return type->kind == PS_TYPE_STRUCT ? type->members[index].type : type->element;
}

static bool starts_designator(const ps_token *token) {
    return token->kind == '.' || token->kind == '[';
}

// designator = ( "." name | "[" constant "]" ) "="
static int parse_designator(ps_parser *p, const ps_type *type) {
    const ps_token *opening = p->token;
    if (opening->kind != (type->kind == PS_TYPE_STRUCT ? '.' : '['))
        ps_fail_expected(p, "a value");
    ps_advance(p);
    int index = 0;
    if (type->kind == PS_TYPE_STRUCT) {
        index = ps_find_member(p, type, ps_expect(p, PS_TOKEN_IDENTIFIER, "a member's name"));
    } else {
        int64_t count = capacity_of(type) < PS_MAX_TOKENS ? capacity_of(type) : PS_MAX_TOKENS;
        index = (int)ps_parse_integer_constant(p, "an element's index", 0, count - 1);
        ps_expect_closing(p, opening);
    }
    ps_expect(p, '=', "'='");
    return index;
}

// part = braces | assignment | parts
static ps_expr *parse_part(ps_parser *p, const ps_type *type, pending_value *pending) {
    if (!*pending && p->token->kind == '{')
        return parse_braces(p, type);
    if (!*pending)
        *pending = ps_parse_assignment(p);
    ps_expr *value = *pending;
    if (type->kind == PS_TYPE_ARRAY || (type->kind == PS_TYPE_STRUCT && value->type != type))
        return parse_parts(p, type, pending);
    *pending = NULL;
    return ps_convert(p, value, type);
}

static void set_part(ps_parser *p, const ps_type *type, ps_exprs *parts, int index, ps_expr *part) {
    while (parts->count < index) {
        if (++p->front->elements_skipped > PS_MAX_TOKENS)
            ps_fail(p->context, part->where,
                    "initialisers skip too many elements (the limit is %d)", PS_MAX_TOKENS);
        ps_expr *zero = ps_new_zero(p, part->where, part_type(type, parts->count));
        PS_APPEND(p->arena, *parts, zero);
    }
    if (index == parts->count)
        PS_APPEND(p->arena, *parts, part);
    parts->items[index] = part;
}

static _Noreturn void fail_excess(const ps_parser *p, ps_location where, const ps_type *type) {
    ps_fail(p->context, where, "too many initialisers for %s", ps_type_name(p->arena, type));
}

// parts = [ designator ] part { "," [ designator ] part } [ "," ]
// With a pending value there are no braces, so it takes only what fits.
static ps_expr *parse_parts(ps_parser *p, const ps_type *type, pending_value *pending) {
    bool has_braces = !*pending;
    ps_location where = has_braces ? &p->previous->pos : ps_start_of(*pending);
    ps_exprs parts = {0};
    ps_enter_expression(p);
    for (int index = 0; *pending || p->token->kind != '}';) {
        if (has_braces && starts_designator(p->token))
            index = parse_designator(p, type);
        if (index >= capacity_of(type))
            fail_excess(p, &p->token->pos, type);
        set_part(p, type, &parts, index, parse_part(p, part_type(type, index), pending));
        index++;
        if (!has_braces && (index == capacity_of(type) || starts_designator(ps_peek(p, 1))))
            break;
        if (!ps_accept(p, ','))
            break;
    }
    p->front->expression_nesting--;
    if (type->kind == PS_TYPE_ARRAY && !type->length) {
        if (!parts.count)
            ps_fail_expected(p, "at least one element");
        type = ps_array_type(p, where, type->element, parts.count);
    }
    return ps_new_expr(p, PS_EXPR_LIST, type, where, parts.items, parts.count);
}

// components = component { "," component } [ "," ]
// component = assignment | braces, for a whole row of a matrix
// Components that are left out are zero.
static ps_expr *parse_components(ps_parser *p, const ps_type *type) {
    ps_location where = &p->previous->pos;
    ps_exprs parts = {0};
    int width = 0;
    while (p->token->kind != '}') {
        if (width >= ps_component_count(type))
            fail_excess(p, &p->token->pos, type);
        bool is_row = type->rows && p->token->kind == '{' && width % type->width == 0;
        ps_expr *part = is_row ? parse_braces(p, ps_numeric_type(type->scalar, type->width))
                               : ps_parse_assignment(p);
        if (!ps_is_same_form(part->type, type))
            ps_require_numeric(p, part, "a component");
        width += ps_component_count(part->type);
        PS_APPEND(p->arena, parts, part);
        if (!ps_accept(p, ','))
            break;
    }
    for (; width < ps_component_count(type); width++) {
        ps_expr *zero = ps_new_zero(p, where, ps_numeric_type(type->scalar, 1));
        PS_APPEND(p->arena, parts, zero);
    }
    return ps_construct(p, where, type, parts);
}

// braces = "{" [ components | parts ] "}"
static ps_expr *parse_braces(ps_parser *p, const ps_type *type) {
    const ps_token *opening = ps_advance(p);
    pending_value pending = NULL;
    ps_expr *value =
        ps_has_components(type) ? parse_components(p, type) : parse_parts(p, type, &pending);
    ps_expect_closing(p, opening);
    return value;
}

// initializer = assignment | braces
ps_expr *ps_parse_initializer(ps_parser *p, const ps_type *type) {
    if (p->token->kind == '{')
        return parse_braces(p, type);
    if (type->kind == PS_TYPE_ARRAY)
        ps_fail_expected(p, "the array's elements in braces");
    return ps_convert(p, ps_parse_assignment(p), type);
}
