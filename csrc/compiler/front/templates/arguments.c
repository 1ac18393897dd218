// The lists in angle brackets: a template's parameters, and its arguments.
#include "compiler/front/check/checker.h"

// parameter = ( "typename" | "class" | specifiers ) name
static void parse_parameter(ps_parser *p, ps_template *template) {
    const ps_token *start = p->token;
    ps_template_parameter parameter = {0};
    if (ps_is_spelt(start, "typename") || ps_is_spelt(start, "class"))
        ps_advance(p);
    else if (ps_starts_type(p, start))
        parameter.integer = ps_parse_specifiers(p, 0).type;
    else
        ps_fail_expected(p, "'typename' or an integer type");
    if (parameter.integer &&
        (!ps_is_scalar(parameter.integer) || ps_is_float(parameter.integer->scalar)))
        ps_fail(p->context, &start->pos,
                "a template takes types and integers, but not a value of type %s",
                ps_type_name(p->arena, parameter.integer));
    parameter.name = ps_parse_declared_name(p);
    if (p->token->kind == '=')
        ps_fail(p->context, &p->token->pos, "a template's parameter cannot have a default");
    for (int i = 0; i < template->parameters.count; i++)
        if (template->parameters.items[i].name->name == parameter.name->name)
            ps_fail_redefinition(p->context, parameter.name, template->parameters.items[i].name);
    if (template->parameters.count == PS_MAX_TEMPLATE_PARAMETERS)
        ps_fail(p->context, &start->pos, "the template has too many parameters (the limit is %d)",
                PS_MAX_TEMPLATE_PARAMETERS);
    PS_APPEND(p->arena, template->parameters, parameter);
}

// template = "template" "<" parameter { "," parameter } ">"
void ps_read_template(ps_front *front, ps_template *template) {
    if (template->rest)
        return;
    ps_parser *p = ps_new_parser(front, template->item, template->keyword + 1);
    ps_enter_declaration(front, &template->keyword->pos);
    template->parameters.count = 0;
    ps_advance(p);
    const ps_token *special =
        p->token->kind == '>' ? template->name : template->name->name->specialization;
    if (special)
        ps_fail(
            p->context, &special->pos,
            "a template cannot be specialised; overload a function, or give a struct another name");
    do
        parse_parameter(p, template);
    while (ps_accept(p, ','));
    template->rest = ps_expect(p, '>', "',' or '>'") + 1;
    front->declaration_nesting--;
}

static bool is_value(const ps_symbol *symbol) {
    return symbol && symbol->kind < PS_SYMBOL_TYPE;
}

// In `vec < n`, but not in `vec<T, 3>`, the '<' may compare two values.
static bool may_compare(const ps_parser *p, const ps_token *name) {
    return p->item->end - name < 4 || !ps_is_word(name + 2) || name[3].kind != ',' ||
           is_value(ps_find(p, name[2].name, PS_SPACE_ORDINARY));
}

// The library needs `vec` and `mat`, whatever else the user calls by those names.
const ps_symbol *ps_find_type_template(const ps_parser *p, const ps_token *token) {
    if (token->kind != PS_TOKEN_IDENTIFIER || token + 1 >= p->item->end || token[1].kind != '<')
        return NULL;
    const ps_symbol *symbol = ps_find(p, token->name, PS_SPACE_ORDINARY);
    if (!symbol || (is_value(symbol) && may_compare(p, token)))
        return NULL;
    if (symbol->kind != PS_SYMBOL_TYPE_TEMPLATE)
        symbol = token->name->predeclared;
    return symbol && symbol->kind == PS_SYMBOL_TYPE_TEMPLATE ? symbol : NULL;
}

void ps_close_angle(ps_parser *p) {
    if (p->token->kind != PS_TOKEN_SHIFT_RIGHT)
        ps_expect(p, '>', "',' or '>'");
    else if (p->half_taken == p->token)
        ps_advance(p);
    else
        p->half_taken = p->token;
}

// argument = specifiers | sum
static ps_template_argument parse_argument(ps_parser *p) {
    const ps_token *start = p->token;
    if (ps_starts_type(p, start))
        return (ps_template_argument){.type = ps_parse_specifiers(p, PS_SPECIFIER_NAMELESS).type};
    const ps_expr *expr = ps_parse_sum(p);
    int64_t value = (int64_t)ps_constant_bits(p, expr, "a template's argument that is no type");
    if (value < 0 && !ps_is_signed(expr->type->scalar))
        ps_fail(p->context, &start->pos, "a template's argument must be less than 2^63");
    return (ps_template_argument){.value = value};
}

// arguments = "<" argument { "," argument } ">"
ps_template_arguments ps_parse_template_arguments(ps_parser *p) {
    ps_template_arguments arguments = {0};
    ps_enter_declaration(p->front, &ps_expect(p, '<', "'<'")->pos);
    do {
        ps_template_argument argument = parse_argument(p);
        PS_APPEND(p->arena, arguments, argument);
    } while (ps_accept(p, ','));
    p->front->declaration_nesting--;
    ps_close_angle(p);
    return arguments;
}

const char *ps_argument_text(ps_arena *arena, ps_template_argument argument) {
    return argument.type ? ps_type_name(arena, argument.type)
                         : ps_format(arena, "%lld", (long long)argument.value);
}

static bool suits(ps_template_parameter parameter, ps_template_argument argument) {
    if (!parameter.integer)
        return argument.type && argument.type->kind != PS_TYPE_VOID &&
               argument.type->kind != PS_TYPE_ARRAY;
    ps_scalar scalar = parameter.integer->scalar;
    return !argument.type && (argument.value >= 0 || ps_is_signed(scalar)) &&
           ps_wrap_integer((uint64_t)argument.value, scalar) == (uint64_t)argument.value;
}

static const char *count_misfit(ps_arena *arena, int wanted, int given) {
    return ps_format(arena, "it takes %d template argument%s, but got %d", wanted,
                     wanted == 1 ? "" : "s", given);
}

const char *ps_misfit_of(ps_arena *arena, const ps_template *template,
                         ps_template_arguments arguments) {
    if (arguments.count > template->parameters.count)
        return count_misfit(arena, template->parameters.count, arguments.count);
    for (int i = 0; i < arguments.count; i++) {
        ps_template_parameter parameter = template->parameters.items[i];
        if (!suits(parameter, arguments.items[i]))
            return ps_format(arena, "%s must be %s%s, but is %s", parameter.name->name->text,
                             parameter.integer ? "a value of type "
                                               : "a type other than void or an array",
                             parameter.integer ? ps_type_name(arena, parameter.integer) : "",
                             ps_argument_text(arena, arguments.items[i]));
    }
    return NULL;
}

static const ps_type *built_in_instance(ps_parser *p, const ps_token *name,
                                        ps_template_arguments arguments) {
    bool is_matrix = ps_is_spelt(name, "mat");
    const ps_template_argument *given = arguments.items;
    if (arguments.count != 2 + is_matrix || !given->type)
        ps_fail(p->context, &name->pos, "expected %s",
                is_matrix ? "mat<type, rows, columns>" : "vec<type, width>");
    ps_scalar scalar = given->type->scalar;
    if (!ps_is_scalar(given->type) || (is_matrix && scalar != PS_F32 && scalar != PS_F64))
        ps_fail(p->context, &name->pos, "%s, not %s",
                is_matrix ? "a matrix holds float or double" : "a vector holds scalars",
                ps_type_name(p->arena, given->type));
    for (int i = 1; i < arguments.count; i++)
        if (given[i].type || given[i].value < 2 || given[i].value > PS_MAX_WIDTH)
            ps_fail(p->context, &name->pos, "%s, not %s",
                    is_matrix ? "a matrix has 2 to 4 rows and columns"
                              : "a vector has 2 to 4 components",
                    ps_argument_text(p->arena, given[i]));
    return is_matrix ? ps_matrix_type(scalar, (int)given[1].value, (int)given[2].value)
                     : ps_numeric_type(scalar, (int)given[1].value);
}

const ps_type *ps_parse_type_instance(ps_parser *p, const ps_symbol *symbol) {
    const ps_token *name = ps_advance(p);
    ps_template_arguments arguments = ps_parse_template_arguments(p);
    ps_template *template = symbol->template;
    if (!template)
        return built_in_instance(p, name, arguments);
    if (symbol->other)
        ps_fail_redefinition(p->context, symbol->other->token, symbol->token);
    ps_read_template(p->front, template);
    const char *misfit = arguments.count < template->parameters.count
                             ? count_misfit(p->arena, template->parameters.count, arguments.count)
                             : ps_misfit_of(p->arena, template, arguments);
    if (misfit)
        ps_fail_with_note(p->context, &name->pos,
                          ps_format(p->arena, "cannot use '%s': %s", name->name->text, misfit),
                          &template->name->pos, "it is defined here");
    return ps_struct_instance(p, name, template, arguments.items);
}
