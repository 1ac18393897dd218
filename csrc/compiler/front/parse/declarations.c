// Declarations of variables and typedefs, at file level and in blocks.
#include "compiler/front/parse/parser.h"

// In bytes. All of a kernel's tables share the device's scarce constant memory.
enum { LARGEST_HOISTED_TABLE = 8 * 1024 };

// typedef = name suffix
static void parse_typedef(ps_parser *p, ps_specifiers *specifiers, const ps_token *name) {
    const ps_type *type = ps_parse_array_suffix(p, specifiers->type, PS_LENGTHS_NEEDED);
    if (specifiers->new_struct && type == specifiers->new_struct) {
        specifiers->new_struct->name = name->name->text;
        specifiers->new_struct = NULL;
    }
    ps_declare(p, name, PS_SPACE_ORDINARY, PS_SYMBOL_TYPE)->type = type;
}

// A prototype in a block adds nothing: every function is known throughout the file.
static void skip_parameters(ps_parser *p) {
    const ps_token *opening = ps_advance(p);
    if (p->token->kind != ')' && !ps_starts_type(p, p->token))
        ps_fail(p->context, &opening->pos, "expected '=' before an initial value");
    while (p->token->kind != ')' && p->token->kind != PS_TOKEN_END)
        ps_advance(p);
    ps_expect_closing(p, opening);
    if (p->token->kind == '{')
        ps_fail(p->context, &p->token->pos,
                "a function cannot be defined inside another; is a '}' missing above?");
}

static void check_shared(const ps_parser *p, const ps_variable *variable) {
    if (!p->routine->function.group_size[0])
        ps_fail(p->context, variable->where,
                "shared array '%s' needs groups: declare it in a kernel that has "
                "Attribute[GroupSize(64, 1, 1)] before it",
                variable->name);
    if (variable->type->kind != PS_TYPE_ARRAY)
        ps_fail(p->context, variable->where, "only an array can be shared; write '%s[1]'",
                variable->name);
    if (p->token->kind == '=')
        ps_fail(p->context, &p->token->pos,
                "a shared array starts at zero, and takes no initialiser");
}

static void check_variable(const ps_parser *p, const ps_variable *variable, unsigned flags) {
    const ps_type *type = variable->type;
    if (type->kind == PS_TYPE_VOID)
        ps_fail(p->context, variable->where, "variable '%s' cannot be void", variable->name);
    if (p->token->kind == '<')
        ps_fail(p->context, &p->token->pos,
                "a kernel cannot declare a stream; make '%s' a parameter", variable->name);
    if (flags & PS_SPECIFIER_STATIC && !variable->is_const)
        ps_fail(p->context, variable->where,
                "static variable '%s' must be const: instances keep no state", variable->name);
    if (variable->role == PS_ROLE_SHARED)
        check_shared(p, variable);
    if (p->token->kind == '=')
        return;
    if (type->kind == PS_TYPE_ARRAY && !type->length)
        ps_fail(p->context, variable->where, "array '%s' needs a length or an initialiser",
                variable->name);
    if (variable->role == PS_ROLE_GLOBAL)
        ps_fail(p->context, variable->where, "constant '%s' needs a value", variable->name);
}

static bool is_plain_data(const ps_expr *expr) {
    for (int i = 0; i < expr->operand_count; i++)
        if (!is_plain_data(expr->operands[i]))
            return false;
    return expr->kind == PS_EXPR_LITERAL || expr->kind == PS_EXPR_LIST ||
           expr->kind == PS_EXPR_CONSTRUCT || expr->kind == PS_EXPR_CONVERT;
}

// A small const table in a function moves to file level, so that no instance builds its own copy.
static bool hoist_table(ps_parser *p, ps_variable *variable) {
    if (p->routine->variables.items[p->routine->variables.count - 1] != variable ||
        !variable->is_const || variable->type->kind != PS_TYPE_ARRAY ||
        variable->type->bytes > LARGEST_HOISTED_TABLE || !variable->initializer ||
        !is_plain_data(variable->initializer))
        return false;
    p->routine->variables.count--;
    variable->role = PS_ROLE_GLOBAL;
    variable->index = p->front->unit->global_count++;
    return true;
}

// variable = name suffix [ "=" initializer ]
static void parse_variable(ps_parser *p, const ps_specifiers *specifiers, const ps_token *name,
                           ps_stmt_list *list) {
    const ps_type *type = ps_parse_array_suffix(p, specifiers->type, PS_FIRST_LENGTH_OPTIONAL);
    ps_role role = specifiers->flags & PS_SPECIFIER_SHARED ? PS_ROLE_SHARED : PS_ROLE_LOCAL;
    ps_variable *variable = ps_new_variable(p, name, type, list ? role : PS_ROLE_GLOBAL);
    variable->is_const = specifiers->flags & PS_SPECIFIER_CONST;
    check_variable(p, variable, specifiers->flags);
    if (list)
        ps_declare(p, name, PS_SPACE_ORDINARY, PS_SYMBOL_VARIABLE)->variable = variable;
    if (ps_accept(p, '=')) {
        p->initializing = variable;
        variable->initializer = ps_parse_initializer(p, type);
        p->initializing = NULL;
        if (type->kind == PS_TYPE_ARRAY)
            variable->type = variable->initializer->type;
    }
    if (!list) // Only now, so that a constant with a faulty value stays unresolved.
        ps_declare(p, name, PS_SPACE_ORDINARY, PS_SYMBOL_VARIABLE)->variable = variable;
    else if (!hoist_table(p, variable))
        ps_add_statement(p, list, PS_STMT_DECLARE, &name->pos)->variable = variable;
}

// declaration = specifiers [ declarator { "," declarator } ] ";"
// declarator  = typedef | variable | name parameters
void ps_parse_declaration(ps_parser *p, ps_stmt_list *list) {
    ps_specifiers specifiers = ps_parse_specifiers(p, PS_SPECIFIER_STATIC | PS_SPECIFIER_TYPEDEF |
                                                          (list ? PS_SPECIFIER_SHARED : 0));
    if (ps_accept(p, ';'))
        return;
    do {
        const ps_token *name = ps_parse_declared_name(p);
        if (specifiers.flags & PS_SPECIFIER_TYPEDEF)
            parse_typedef(p, &specifiers, name);
        else if (p->token->kind == '(')
            skip_parameters(p);
        else
            parse_variable(p, &specifiers, name, list);
    } while (ps_accept(p, ','));
    ps_expect(p, ';', "';'");
}
