// Struct and enum specifiers.
#include "base/integers.h"
#include "compiler/front/check/checker.h"

typedef struct {
    ps_type *type;
    PS_LIST(ps_member) members;
    PS_LIST(const ps_token *) places;
} struct_builder;

static void add_member(ps_parser *p, struct_builder *builder, const ps_token *name,
                       const ps_type *member) {
    if (member->kind == PS_TYPE_VOID)
        ps_fail(p->context, &name->pos, "member '%s' cannot be void", name->name->text);
    for (int i = 0; i < builder->places.count; i++)
        if (builder->places.items[i]->name == name->name)
            ps_fail_redefinition(p->context, name, builder->places.items[i]);
    ps_type *type = builder->type;
    type->bytes += member->bytes;
    type->field_count += member->field_count;
    type->axis_count = (int)ps_greatest(type->axis_count, member->axis_count);
    type->struct_depth = (int)ps_greatest(type->struct_depth, member->struct_depth + 1);
    if (type->field_count > PS_MAX_FIELDS)
        ps_fail(p->context, &name->pos, "the struct has too many fields (the limit is %d)",
                PS_MAX_FIELDS);
    if (type->struct_depth > PS_MAX_TYPE_NESTING)
        ps_fail(p->context, &name->pos, "structs are nested too deeply (the limit is %d levels)",
                PS_MAX_TYPE_NESTING);
    if (type->bytes > PS_MAX_TYPE_BYTES)
        ps_fail(p->context, &name->pos, "the struct is too large (the limit is 2^40 bytes)");
    PS_APPEND(p->arena, builder->members, (ps_member){name->name->text, member});
    PS_APPEND(p->arena, builder->places, name);
}

// Such a member would otherwise fail at its type, which is seldom complete yet.
static void refuse_member_operator(const ps_parser *p) {
    for (int distance = 0;
         !strchr(";{", ps_peek(p, distance)->kind) && ps_peek(p, distance) != &p->end; distance++)
        if (ps_names_operator(ps_peek(p, distance), p->item->end))
            ps_fail(p->context, &ps_peek(p, distance)->pos, PS_NO_OPERATORS);
}

// line = specifiers name suffix { "," name suffix } ";"
static void parse_line(ps_parser *p, struct_builder *builder) {
    refuse_member_operator(p);
    ps_enter_declaration(p->front, &p->token->pos);
    const ps_type *base = ps_parse_specifiers(p, 0).type;
    p->front->declaration_nesting--;
    do {
        const ps_token *name = ps_parse_declared_name(p);
        add_member(p, builder, name, ps_parse_array_suffix(p, base, PS_LENGTHS_NEEDED));
        if (p->token->kind == ':')
            ps_fail(p->context, &p->token->pos,
                    "bit-fields are not supported; use shifts and masks");
    } while (ps_accept(p, ','));
    ps_expect(p, ';', "';'");
}

// tag = name
static const ps_token *parse_tag(ps_parser *p) {
    ps_advance(p);
    return p->token->kind == '{' ? NULL : ps_expect(p, PS_TOKEN_IDENTIFIER, "a name or '{'");
}

static const ps_type *find_tagged_type(ps_parser *p, const ps_token *tag, ps_type_kind kind) {
    ps_symbol *symbol = ps_find(p, tag->name, PS_SPACE_TAG);
    if (!symbol) // Brook's own compiler took `struct` before a typedef's name.
        symbol = ps_find(p, tag->name, PS_SPACE_ORDINARY);
    if (!symbol || symbol->kind != PS_SYMBOL_TYPE)
        ps_fail_undeclared(p, tag, PS_WANTED_TYPE);
    const ps_type *type = ps_resolve(p, symbol, tag)->type;
    if (type->kind != kind)
        ps_fail(p->context, &tag->pos, "'%s' is not %s", tag->name->text,
                kind == PS_TYPE_STRUCT ? "a struct" : "an enum");
    return type;
}

// body = "{" line { line } "}"
ps_type *ps_parse_members(ps_parser *p, const char *name) {
    const ps_token *opening = ps_advance(p);
    if (p->token->kind == '}')
        ps_fail(p->context, &p->token->pos, "a struct needs at least one member");
    struct_builder builder = {.type = PS_NEW(p->arena, ps_type)};
    do
        parse_line(p, &builder);
    while (p->token->kind != '}' && p->token->kind != PS_TOKEN_END);
    ps_expect_closing(p, opening);
    ps_type *type = builder.type;
    type->kind = PS_TYPE_STRUCT;
    type->name = name;
    type->members = builder.members.items;
    type->member_count = builder.members.count;
    return type;
}

// struct = "struct" ( tag [ template-arguments ] | [ tag ] body )
void ps_parse_struct(ps_parser *p, ps_specifiers *specifiers) {
    const ps_symbol *template = ps_find_type_template(p, ps_peek(p, 1));
    if (template) {
        ps_advance(p);
        specifiers->type = ps_parse_type_instance(p, template);
        return;
    }
    const ps_token *tag = parse_tag(p);
    if (tag && p->token->kind != '{') {
        specifiers->type = find_tagged_type(p, tag, PS_TYPE_STRUCT);
        return;
    }
    ps_type *type = ps_parse_members(p, tag ? tag->name->text : "struct");
    specifiers->type = p->front->is_cell ? ps_share_struct(p->front, type) : type;
    specifiers->new_struct = specifiers->type == type ? type : NULL;
    if (tag)
        ps_declare(p, tag, PS_SPACE_TAG, PS_SYMBOL_TYPE)->type = specifiers->type;
}

// enum = "enum" ( tag | [ tag ] "{" name [ "=" constant ] { "," name [ "=" constant ] } "}" )
void ps_parse_enum(ps_parser *p) {
    const ps_token *tag = parse_tag(p);
    if (tag && p->token->kind != '{') {
        find_tagged_type(p, tag, PS_TYPE_NUMERIC);
        return;
    }
    const ps_token *opening = ps_advance(p);
    int64_t value = 0;
    do {
        const ps_token *name = ps_expect(p, PS_TOKEN_IDENTIFIER, "a name");
        if (ps_accept(p, '='))
            value = ps_parse_integer_constant(p, "an enumerator", INT32_MIN, UINT32_MAX);
        if (value > UINT32_MAX)
            ps_fail(p->context, &name->pos, "'%s' does not fit in 32 bits", name->name->text);
        ps_number number = {.scalar = value > INT32_MAX ? PS_U32 : PS_I32,
                            .integer = (uint64_t)value};
        value++;
        ps_declare(p, name, PS_SPACE_ORDINARY, PS_SYMBOL_LITERAL)->literal =
            ps_new_literal(p, &name->pos, number);
    } while (ps_accept(p, ',') && p->token->kind != '}');
    ps_expect_closing(p, opening);
    if (tag)
        ps_declare(p, tag, PS_SPACE_TAG, PS_SYMBOL_TYPE)->type = ps_numeric_type(PS_I32, 1);
}
