// Function definitions: the heading, which callers need, and then the body.
#include "compiler/front/check/checker.h"

// group-size = "GroupSize" "(" constant [ "," constant [ "," constant ] ] ")"
static void parse_group_size(ps_parser *p, int group_size[3]) {
    const ps_token *name = ps_advance(p);
    if (group_size[0])
        ps_fail(p->context, &name->pos, "a kernel can have only one GroupSize");
    const ps_token *parenthesis = ps_expect(p, '(', "'('");
    int instances = 1;
    for (int axis = 0; axis < 3; axis++) {
        group_size[axis] = 1;
        if (axis == 0 || ps_accept(p, ','))
            group_size[axis] =
                (int)ps_parse_integer_constant(p, "a group's size", 1, PS_MAX_GROUP_SIZE);
        instances *= group_size[axis];
    }
    if (instances > PS_MAX_GROUP_SIZE)
        ps_fail(p->context, &name->pos, "a group of %d instances is too large (the limit is %d)",
                instances, PS_MAX_GROUP_SIZE);
    ps_expect_closing(p, parenthesis);
}

// attributes = "Attribute" "[" attribute { "," attribute } "]"
// attribute = group-size | "Associative"
static void parse_attributes(ps_parser *p, ps_function *function) {
    ps_advance(p);
    const ps_token *bracket = ps_advance(p);
    do {
        if (p->token->name->word == PS_WORD_GROUP_SIZE) {
            parse_group_size(p, function->group_size);
        } else if (ps_is_spelt(p->token, "Associative")) {
            function->is_associative = true;
            ps_advance(p);
        } else {
            ps_fail_expected(p, "'GroupSize' or 'Associative'");
        }
    } while (ps_accept(p, ','));
    ps_expect_closing(p, bracket);
}

// Extents mean nothing here, and often name host variables.
void ps_skip_extents(ps_parser *p, int closing) {
    const ps_token *opening = ps_advance(p);
    for (int depth = 0; depth || p->token->kind != closing; ps_advance(p)) {
        int kind = p->token->kind;
        depth += (kind == '(' || kind == '[') - (kind == ')' || kind == ']');
        bool starts_parameter = kind >= PS_TOKEN_VOID || kind == '<' ||
                                (ps_is_word(p->token) && ps_is_word(ps_peek(p, 1)));
        if (kind == PS_TOKEN_END || depth < 0 || (!depth && starts_parameter))
            ps_fail(p->context, &opening->pos, "this '%c' is never closed; expected '%c'",
                    opening->kind, closing);
    }
    ps_advance(p);
}

// axes = { "[" ... "]" }
static const ps_type *parse_gather_axes(ps_parser *p, const ps_token *name, const ps_type *type) {
    int rank = ps_type_rank(type);
    for (; p->token->kind == '['; rank++)
        ps_skip_extents(p, ']');
    if (rank && p->token->kind == '<')
        ps_fail(p->context, &p->token->pos,
                "in a stream of arrays '<>' comes first, as in '%s<>[4]'", name->name->text);
    if (rank > PS_MAX_RANK)
        ps_fail(p->context, &name->pos, "'%s' has %d axes (the limit is %d)", name->name->text,
                rank, PS_MAX_RANK);
    type = ps_innermost_element(type);
    while (rank--)
        type = ps_array_type(p, &name->pos, type, 0);
    return type;
}

ps_role ps_parameter_role(const ps_parser *p, const ps_token *name, unsigned flags, bool is_stream,
                          bool is_array) {
    const char *text = name->name->text;
    unsigned outputs = flags & (PS_SPECIFIER_OUT | PS_SPECIFIER_VOUT | PS_SPECIFIER_REDUCE);
    if ((outputs & (outputs - 1)) || (outputs && flags & (PS_SPECIFIER_ITER | PS_SPECIFIER_CONST)))
        ps_fail(p->context, &name->pos,
                "'%s' can be only one of out, vout, reduce and iter or const", text);
    if (is_array && outputs && outputs != PS_SPECIFIER_OUT)
        ps_fail(p->context, &name->pos, "%s '%s' cannot be an array; put the array in a struct",
                outputs == PS_SPECIFIER_VOUT ? "vout" : "the accumulator", text);
    if (outputs == PS_SPECIFIER_REDUCE)
        return PS_ROLE_ACCUMULATOR;
    if (outputs == PS_SPECIFIER_VOUT)
        return PS_ROLE_VOUT;
    if (is_array && !is_stream)
        return outputs ? PS_ROLE_SCATTER : PS_ROLE_GATHER;
    if (outputs)
        return PS_ROLE_OUTPUT;
    return is_stream || flags & PS_SPECIFIER_ITER ? PS_ROLE_INPUT : PS_ROLE_CONSTANT;
}

// parameter = specifiers name ( "<" ... ">" suffix | axes )
static void parse_parameter(ps_parser *p, ps_routine *routine) {
    ps_specifiers specifiers = ps_parse_specifiers(p, PS_SPECIFIER_OUT | PS_SPECIFIER_VOUT |
                                                          PS_SPECIFIER_ITER | PS_SPECIFIER_REDUCE);
    const ps_token *name = ps_parse_declared_name(p);
    if (specifiers.type->kind == PS_TYPE_VOID)
        ps_fail(p->context, &name->pos, "parameter '%s' cannot be void", name->name->text);
    if (routine->variables.count == PS_MAX_PARAMETERS)
        ps_fail(p->context, &name->pos, "too many parameters (the limit is %d)", PS_MAX_PARAMETERS);
    bool is_stream = p->token->kind == '<';
    if (is_stream)
        ps_skip_extents(p, '>');
    const ps_type *type = is_stream ? ps_parse_array_suffix(p, specifiers.type, PS_LENGTHS_OPTIONAL)
                                    : parse_gather_axes(p, name, specifiers.type);
    ps_variable *parameter = PS_NEW(p->arena, ps_variable);
    *parameter = (ps_variable){.name = name->name->text,
                               .type = type,
                               .role = ps_parameter_role(p, name, specifiers.flags, is_stream,
                                                         type->kind == PS_TYPE_ARRAY),
                               .where = &name->pos,
                               .index = routine->variables.count,
                               .is_const = specifiers.flags & PS_SPECIFIER_CONST,
                               .push_bound = specifiers.push_bound};
    PS_APPEND(p->arena, routine->variables, parameter);
}

// parameters = "(" [ "void" | parameter { "," parameter } ] ")"
static void parse_parameters(ps_parser *p, ps_routine *routine) {
    const ps_token *opening = ps_expect(p, '(', "'('");
    if (p->token->kind == PS_TOKEN_VOID && ps_peek(p, 1)->kind == ')')
        ps_advance(p);
    if (p->token->kind != ')') {
        do
            parse_parameter(p, routine);
        while (ps_accept(p, ','));
    }
    if (ps_is_word(p->token))
        ps_fail_expected(p, "',' or ')'");
    ps_expect_closing(p, opening);
    routine->function.parameter_count = routine->variables.count;
}

static void check_accumulator(const ps_parser *p, const ps_routine *routine, bool is_marked) {
    for (int i = 0; i < routine->variables.count; i++)
        if (routine->variables.items[i]->role == PS_ROLE_ACCUMULATOR)
            return;
    if (!is_marked)
        ps_fail(p->context, routine->function.where,
                "Attribute[Associative] is for reductions, and '%s' has no accumulator",
                routine->function.name);
    ps_fail(p->context, routine->function.where,
            "reduction '%s' has no accumulator; give it a parameter such as 'reduce float r<>'",
            routine->function.name);
}

static void check_indexed_faults(const ps_parser *p, const ps_routine *routine) {
    const ps_symbol *first = routine->name->name->global[PS_SPACE_ORDINARY];
    if (ps_names_operator(routine->name, routine->item.end))
        ps_fail(p->context, routine->function.where, PS_NO_OPERATORS);
    if (first->other)
        ps_fail_redefinition(p->context, first->other->token, first->token);
    if (routine->misspelt_marker) {
        const char *text = routine->misspelt_marker->name->text;
        ps_fail(p->context, &routine->misspelt_marker->pos,
                "unknown specifier '%s'; did you mean '%s'?", text,
                ps_spelling_distance(text, "reduce") <= 2 ? "reduce" : "kernel");
    }
}

static void parse_preamble(ps_parser *p, ps_routine *routine) {
    for (;;) {
        if (p->token->name->word == PS_WORD_ATTRIBUTE && ps_peek(p, 1)->kind == '[')
            parse_attributes(p, &routine->function);
        else if (routine->instance && p->token == routine->instance->template->keyword)
            while (p->token != &p->end && p->token < routine->instance->template->rest)
                ps_advance(p);
        else
            return;
    }
}

// heading = { attributes | template } specifiers name parameters
static void parse_heading(void *parser) {
    ps_parser *p = parser;
    ps_routine *routine = p->routine;
    ps_function *function = &routine->function;
    p->routine = NULL; // Nothing in a heading runs.
    check_indexed_faults(p, routine);
    if (routine->instance)
        ps_bind_instance(p, routine->instance);
    parse_preamble(p, routine);
    if (routine->is_kernel && p->token + 1 == routine->name)
        ps_fail(p->context, function->where, "expected a return type, such as void, before '%s'",
                function->name);
    ps_specifiers specifiers =
        ps_parse_specifiers(p, PS_SPECIFIER_KERNEL | PS_SPECIFIER_REDUCE | PS_SPECIFIER_STATIC);
    const ps_token *name = ps_parse_declared_name(p);
    if (specifiers.type->kind == PS_TYPE_ARRAY)
        ps_fail(p->context, &name->pos, "a function cannot return an array; put it in a struct");
    function->result = specifiers.type;
    parse_parameters(p, routine);
    if (specifiers.flags & PS_SPECIFIER_REDUCE || function->is_associative)
        check_accumulator(p, routine, specifiers.flags & PS_SPECIFIER_REDUCE);
    if (p->token->kind != '{')
        ps_fail_expected(p, "'{'");
    ps_check_overload(p, routine);
    routine->body_start = p->token;
}

// function = heading block
static void parse_body(void *parser) {
    ps_parser *p = parser;
    ps_routine *routine = p->routine;
    ps_function *function = &routine->function;
    if (routine->stray_brace)
        ps_fail_with_note(p->context, &routine->stray_brace->pos, "this '}' closes nothing",
                          &routine->item.end[-1].pos,
                          ps_format(p->arena, "'%s' has already ended here", function->name));
    if (routine->instance)
        ps_bind_instance(p, routine->instance);
    ps_open_scope(p);
    for (int i = 0; i < function->parameter_count; i++) {
        ps_variable *parameter = routine->variables.items[i];
        ps_declare(p, ps_token_at(parameter->where), PS_SPACE_ORDINARY, PS_SYMBOL_VARIABLE)
            ->variable = parameter;
    }
    function->body = ps_parse_block(p);
    if (function->result->kind != PS_TYPE_VOID && !routine->returns_value)
        ps_fail(p->context, &p->previous->pos, "'%s' must return %s, but has no return statement",
                function->name, ps_type_name(p->arena, function->result));
    if (function->result->kind != PS_TYPE_VOID && ps_can_reach_end(function->body))
        ps_warn(p->context, &p->previous->pos,
                "'%s' can reach its end with no return, and then gives 0", function->name);
    if (p->temporaries.first) {
        p->temporaries.last->next = function->body;
        function->body = p->temporaries.first;
    }
    function->variables = routine->variables.items;
    function->variable_count = routine->variables.count;
}

static void parse_part(ps_front *front, ps_routine *routine, const ps_token *start,
                       void (*parse)(void *)) {
    if (routine->item.error)
        return;
    ps_parser *p = ps_new_parser(front, &routine->item, start);
    p->routine = routine;
    routine->item.error = ps_try_parsing(p, parse);
}

void ps_parse_heading(ps_front *front, ps_routine *routine) {
    if (!routine->body_start)
        parse_part(front, routine, routine->item.start, parse_heading);
}

void ps_parse_body(ps_front *front, ps_routine *routine) {
    parse_part(front, routine, routine->body_start, parse_body);
}
