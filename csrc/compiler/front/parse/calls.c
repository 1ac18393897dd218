// Primary expressions that start with a name: variables, calls, constructors and intrinsics.
#include "compiler/front/check/checker.h"

enum { NO_ADDRESS = -1 };

// arguments = "(" [ assignment { "," assignment } ] ")"
// The argument at `address_index` may follow an '&', as C would have it. Unless it is the first, so
// may the rest.
static ps_exprs parse_arguments(ps_parser *p, int address_index) {
    const ps_token *opening = ps_expect(p, '(', "'('");
    ps_exprs arguments = {0};
    ps_enter_expression(p);
    if (p->token->kind != ')') {
        do {
            if (address_index > 0 ? arguments.count >= address_index
                                  : arguments.count == address_index)
                ps_accept(p, '&');
            ps_expr *argument = ps_parse_assignment(p);
            PS_APPEND(p->arena, arguments, argument);
        } while (ps_accept(p, ','));
    }
    p->front->expression_nesting--;
    ps_expect_closing(p, opening);
    return arguments;
}

// constructor = type arguments
static ps_expr *parse_constructor(ps_parser *p) {
    const ps_token *start = p->token;
    ps_enter_declaration(p->front, &start->pos);
    const ps_type *type = ps_parse_specifiers(p, PS_SPECIFIER_NAMELESS).type;
    p->front->declaration_nesting--;
    if (p->token->kind != '(')
        ps_fail(p->context, &start->pos, "expected an expression, but found the type '%s'",
                ps_type_name(p->arena, type));
    if (!ps_has_components(type))
        ps_fail(p->context, &start->pos, "%s has no constructor; initialise a variable with braces",
                ps_type_name(p->arena, type));
    return ps_construct(p, &start->pos, type, parse_arguments(p, NO_ADDRESS));
}

static const ps_symbol *parse_value_name(ps_parser *p) {
    const ps_token *name = p->token;
    if (name->kind != PS_TOKEN_IDENTIFIER)
        ps_fail_expected(p, "a name");
    ps_symbol *symbol = ps_find(p, name->name, PS_SPACE_ORDINARY);
    if (!symbol || symbol->kind == PS_SYMBOL_TYPE_TEMPLATE)
        ps_fail_undeclared(p, name, PS_WANTED_VALUE);
    const char *text = name->name->text;
    if (symbol->kind == PS_SYMBOL_HOST_VARIABLE)
        ps_fail_with_note(p->context, &name->pos,
                          ps_format(p->arena,
                                    "'%s' is a variable of the host; declare it const, or pass it "
                                    "as a parameter",
                                    text),
                          &symbol->token->pos, "it is declared here");
    if (symbol->kind >= PS_SYMBOL_FUNCTION)
        ps_fail(p->context, &name->pos,
                "'%s' is a function; call it, or declare a variable of that name", text);
    return ps_resolve(p, symbol, ps_advance(p));
}

// value = name
// A const scalar stands for its value, so that it can be an array's length.
static ps_expr *parse_value(ps_parser *p) {
    const ps_token *name = p->token;
    const ps_symbol *symbol = parse_value_name(p);
    if (symbol->kind == PS_SYMBOL_LITERAL)
        return ps_copy_literal(p, &name->pos, symbol->literal);
    if (symbol->kind == PS_SYMBOL_IMAGINARY_UNIT)
        return ps_imaginary_unit(p, &name->pos);
    ps_variable *variable = symbol->variable;
    if (variable == p->initializing)
        ps_fail(p->context, &name->pos, "'%s' is used in its own initialiser", variable->name);
    const ps_expr *value = variable->initializer;
    if (variable->is_const && value && value->kind == PS_EXPR_LITERAL)
        return ps_copy_literal(p, &name->pos, value);
    return ps_new_reference(p, &name->pos, variable);
}

static ps_variable *parse_variable_name(ps_parser *p) {
    const ps_symbol *symbol = parse_value_name(p);
    return symbol->kind == PS_SYMBOL_VARIABLE ? symbol->variable : NULL;
}

// indexof = "indexof" ( name | "(" name ")" ), in any number of parentheses
static ps_expr *parse_indexof(ps_parser *p, const ps_token *keyword) {
    const ps_token *opening = p->token;
    int depth = 0;
    while (ps_accept(p, '('))
        depth++;
    const ps_token *name = p->token;
    ps_variable *stream = parse_variable_name(p);
    if (!stream || stream->role == PS_ROLE_CONSTANT || stream->role == PS_ROLE_GATHER ||
        stream->role >= PS_ROLE_LOCAL)
        ps_fail(p->context, &name->pos,
                "indexof needs a '<>' parameter, which '%s' is not; instance() needs none",
                name->name->text);
    while (depth--)
        ps_expect_closing(p, opening);
    ps_expr *expr =
        ps_new_expr(p, PS_EXPR_INDEXOF, ps_numeric_type(PS_F32, 4), &keyword->pos, NULL, 0);
    expr->variable = stream;
    return expr;
}

// push = "push" "(" name ")"
static ps_expr *parse_push(ps_parser *p, const ps_token *keyword) {
    const ps_token *name = p->token;
    ps_variable *output = parse_variable_name(p);
    if (!output || output->role != PS_ROLE_VOUT)
        ps_fail(p->context, &name->pos, "push needs a vout parameter, which '%s' is not",
                name->name->text);
    output->is_written = true;
    ps_expr *expr = ps_new_expr(p, PS_EXPR_PUSH, ps_void_type(), &keyword->pos, NULL, 0);
    expr->variable = output;
    return expr;
}

// position = "position" "(" [ constant ] ")"
static ps_expr *parse_position(ps_parser *p, const ps_token *keyword) {
    bool is_flat = p->token->kind == ')';
    ps_expr *expr = ps_new_expr(p, is_flat ? PS_EXPR_FLAT_POSITION : PS_EXPR_POSITION,
                                ps_numeric_type(PS_I64, 1), &keyword->pos, NULL, 0);
    if (!is_flat)
        expr->number = (int)ps_parse_integer_constant(p, "the axis", -PS_MAX_RANK, PS_MAX_RANK - 1);
    return expr;
}

// extent = "extent" "(" assignment "," constant ")"
static ps_expr *parse_extent(ps_parser *p, const ps_token *keyword) {
    ps_enter_expression(p);
    ps_expr *array = ps_parse_assignment(p);
    p->front->expression_nesting--;
    int rank = ps_type_rank(array->type);
    if (!rank)
        ps_fail(p->context, ps_start_of(array),
                "extent needs a gather, a scatter or an array, but got %s", ps_type_of(p, array));
    ps_expect(p, ',', "',' and an axis");
    int axis = (int)ps_parse_integer_constant(p, "the axis", -rank, rank - 1);
    ps_expr *expr =
        ps_new_expr(p, PS_EXPR_EXTENT, ps_numeric_type(PS_I64, 1), &keyword->pos, &array, 1);
    expr->number = axis < 0 ? axis + rank : axis;
    return expr;
}

// assert = "assert" "(" assignment ")"
static ps_expr *parse_assert(ps_parser *p, const ps_token *keyword) {
    ps_enter_expression(p);
    ps_expr *condition = ps_condition(p, ps_parse_assignment(p));
    p->front->expression_nesting--;
    return ps_new_expr(p, PS_EXPR_ASSERT, ps_void_type(), &keyword->pos, &condition, 1);
}

static ps_expr *parse_intrinsic_arguments(ps_parser *p, const ps_token *name, ps_intrinsic which) {
    const ps_type *int4 = ps_numeric_type(PS_I32, 4);
    switch (which) {
    case PS_INTRINSIC_POSITION:
        return parse_position(p, name);
    case PS_INTRINSIC_EXTENT:
        return parse_extent(p, name);
    case PS_INTRINSIC_PUSH:
        return parse_push(p, name);
    case PS_INTRINSIC_ASSERT:
        return parse_assert(p, name);
    case PS_INTRINSIC_PRINTF:
        p->routine->function.prints = true;
        return ps_parse_printf(p, name);
    case PS_INTRINSIC_INSTANCE:
        return ps_new_expr(p, PS_EXPR_INSTANCE, int4, &name->pos, NULL, 0);
    default:
        if (!p->routine->group_use)
            p->routine->group_use = name;
        if (which == PS_INTRINSIC_SYNC_GROUP)
            return ps_new_expr(p, PS_EXPR_SYNC_GROUP, ps_void_type(), &name->pos, NULL, 0);
        return ps_new_expr(p, PS_EXPR_INSTANCE_IN_GROUP, int4, &name->pos, NULL, 0);
    }
}

static void require_function_body(const ps_parser *p) {
    if (!p->routine)
        ps_fail(p->context, &p->token->pos, "'%s' cannot be called outside a function",
                p->token->name->text);
}

// intrinsic = indexof | position | extent | push | printf | assert
//           | ( "instance" | "instanceInGroup" | "syncGroup" ) "(" ")"
static ps_expr *parse_intrinsic(ps_parser *p, ps_intrinsic which) {
    require_function_body(p);
    const ps_token *name = ps_advance(p);
    if (which == PS_INTRINSIC_INDEXOF)
        return parse_indexof(p, name);
    const ps_token *opening = ps_expect(p, '(', "'('");
    ps_expr *expr = parse_intrinsic_arguments(p, name, which);
    ps_expect_closing(p, opening);
    return expr;
}

static ps_expr *parse_builtin_call(ps_parser *p, const ps_builtin_form *form) {
    const ps_token *name = ps_advance(p);
    int address_index = ps_written_argument(form->signature);
    return ps_call_builtin(p, name, form, parse_arguments(p, address_index));
}

// The user's function wins, except where it could not be meant: a kernel called `max` may use the
// built-in, and so may any expression that needs a value from it.
static bool means_builtin(ps_parser *p, ps_routine *routine) {
    const ps_symbol *built_in = p->token->name->predeclared;
    if (!built_in || built_in->kind < PS_SYMBOL_FUNCTION)
        return false;
    if (!p->routine)
        return true;
    if (routine->template || routine->next_overload) // The arguments will decide.
        return false;
    if (routine == p->routine)
        return true;
    if (built_in->kind == PS_SYMBOL_BUILTIN && built_in->builtin->signature >= PS_SIG_MATRIX)
        return false;
    ps_parse_heading(p->front, routine);
    const ps_type *result = routine->function.result;
    return result && result->kind == PS_TYPE_VOID && p->token != p->statement_start;
}

static _Noreturn void fail_not_callable(ps_parser *p, const ps_symbol *callee) {
    const ps_token *name = p->token;
    if (callee)
        ps_fail_with_note(
            p->context, &name->pos,
            ps_format(p->arena, "function '%s' is declared but never defined", name->name->text),
            &callee->token->pos, "it is declared here");
    if (ps_find(p, name->name, PS_SPACE_ORDINARY))
        ps_fail(p->context, &name->pos, "'%s' is not a function", name->name->text);
    ps_fail_undeclared(p, name, PS_WANTED_FUNCTION);
}

static bool has_template(const ps_parser *p, const ps_symbol *symbol) {
    const ps_routine *routine =
        symbol && symbol->kind == PS_SYMBOL_FUNCTION ? symbol->routine : NULL;
    for (; routine && !routine->template; routine = routine->next_overload)
        ps_charge_steps(p->arena, 1);
    return routine != NULL;
}

static ps_expr *parse_function_call(ps_parser *p, ps_routine *first) {
    require_function_body(p);
    if (!first->template)
        ps_parse_heading(p->front, first);
    if (!first->template && !first->body_start)
        ps_rethrow(p->context, first->item.error);
    const ps_token *name = ps_advance(p);
    ps_template_arguments named = {0};
    if (p->token->kind == '<')
        named = ps_parse_template_arguments(p);
    ps_exprs arguments = parse_arguments(p, NO_ADDRESS);
    ps_routine *routine = ps_choose_overload(p, name, first, named, arguments);
    return routine ? ps_call_function(p, name, routine, arguments)
                   : ps_call_builtin(p, name, name->name->predeclared->builtin, arguments);
}

// call = name [ template-arguments ] arguments
// A variable cannot be called, so it hides no function here.
static ps_expr *parse_call(ps_parser *p) {
    const ps_token *name = p->token;
    const ps_symbol *callee = ps_find_callable(name->name);
    if (!callee || callee->kind == PS_SYMBOL_PROTOTYPE)
        fail_not_callable(p, callee);
    if (callee->kind == PS_SYMBOL_FUNCTION && means_builtin(p, callee->routine))
        callee = name->name->predeclared;
    if (callee->kind == PS_SYMBOL_INTRINSIC)
        return parse_intrinsic(p, callee->intrinsic);
    if (callee->kind == PS_SYMBOL_BUILTIN)
        return parse_builtin_call(p, callee->builtin);
    return parse_function_call(p, callee->routine);
}

// named = constructor | call | intrinsic | value
ps_expr *ps_parse_named(ps_parser *p) {
    if (ps_starts_type(p, p->token))
        return parse_constructor(p);
    if (ps_peek(p, 1)->kind == '(')
        return parse_call(p);
    const ps_symbol *symbol = ps_find(p, p->token->name, PS_SPACE_ORDINARY);
    if (ps_peek(p, 1)->kind == '<' && has_template(p, symbol))
        return parse_function_call(p, symbol->routine);
    if (symbol && symbol->kind == PS_SYMBOL_INTRINSIC && symbol->intrinsic == PS_INTRINSIC_INDEXOF)
        return parse_intrinsic(p, symbol->intrinsic);
    return parse_value(p);
}
