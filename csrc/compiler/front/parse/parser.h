// The recursive-descent parser. It builds typed trees directly, through checker.h.
#ifndef PS_COMPILER_FRONT_PARSE_PARSER_H
#define PS_COMPILER_FRONT_PARSE_PARSER_H

#include "compiler/front/symbols.h"

#define PS_NO_OPERATORS "operators cannot be overloaded; write a function with a name"

// Statements in order. Start one as `{0}`.
typedef struct {
    ps_stmt *first, *last;
} ps_stmt_list;

typedef struct {
    ps_name *name;
    ps_name_space space;
} ps_binding;

// Reads one item.
typedef struct ps_parser {
    ps_front *front;
    ps_context *context;
    ps_arena *arena;
    const ps_item *item;
    const ps_token *token, *previous;
    ps_token end; // What `token` points to once the item is over.

    ps_routine *routine; // NULL outside a function's body.
    PS_LIST(ps_binding) bindings;
    ps_stmt_list temporaries;
    const ps_variable *initializing;
    const ps_token *statement_start;
    const ps_token *components_start; // Just inside the last (float4)( or the like.
    const ps_token *half_taken;       // A '>>' that has closed one list of arguments.
    int scope_depth;                  // 0 at file level.
    int statement_nesting, loop_nesting, switch_nesting, subscript_nesting;
} ps_parser;

// parser.c: the cursor.
ps_parser *ps_new_parser(ps_front *front, const ps_item *item, const ps_token *start);
const ps_token *ps_peek(const ps_parser *p, int distance);
const ps_token *ps_advance(ps_parser *p);
bool ps_accept(ps_parser *p, int kind);
const ps_token *ps_expect(ps_parser *p, int kind, const char *what);
// Takes the partner of a bracket, which a note shows if it is missing.
void ps_expect_closing(ps_parser *p, const ps_token *opening);
_Noreturn void ps_fail_expected(const ps_parser *p, const char *what);
// Each is undone by decrementing its count in ps_front.
void ps_enter_expression(ps_parser *p);
void ps_enter_declaration(ps_front *front, ps_location where);
_Noreturn void ps_fail_expression_nesting(const ps_parser *p, ps_location where);
// Like ps_try, and puts the nesting counts back. A poisoned item is not parsed.
const ps_diagnostic *ps_try_parsing(ps_parser *p, void (*work)(void *parser));

// scope.c: names.
void ps_open_scope(ps_parser *p);
void ps_close_scope(ps_parser *p);
// The caller fills in the symbol's value.
ps_symbol *ps_declare(ps_parser *p, const ps_token *name, ps_name_space space, ps_symbol_kind kind);
// These parse nothing, and give NULL for an unknown name.
ps_symbol *ps_find(const ps_parser *p, const ps_name *name, ps_name_space space);
ps_symbol *ps_find_callable(const ps_name *name);
// Parses the symbol's declaration if need be. May give a built-in type that stands in for it.
const ps_symbol *ps_resolve(ps_parser *p, ps_symbol *symbol, const ps_token *use);
_Noreturn void ps_fail_redefinition(ps_context *context, const ps_token *again,
                                    const ps_token *first);
typedef enum { PS_WANTED_VALUE, PS_WANTED_TYPE, PS_WANTED_FUNCTION } ps_wanted;
_Noreturn void ps_fail_undeclared(ps_parser *p, const ps_token *name, ps_wanted wanted);
// A variable of the function being parsed. Its name is not declared.
ps_variable *ps_new_variable(ps_parser *p, const ps_token *name, const ps_type *type, ps_role role);
// A hidden local, declared at the start of the function.
ps_variable *ps_new_temporary(ps_parser *p, ps_location where, const ps_type *type);

// types.c
enum {
    PS_SPECIFIER_CONST = 1 << 0,
    PS_SPECIFIER_STATIC = 1 << 1,
    PS_SPECIFIER_TYPEDEF = 1 << 2,
    PS_SPECIFIER_KERNEL = 1 << 3,
    PS_SPECIFIER_REDUCE = 1 << 4,
    PS_SPECIFIER_OUT = 1 << 5,
    PS_SPECIFIER_VOUT = 1 << 6,
    PS_SPECIFIER_ITER = 1 << 7,
    PS_SPECIFIER_SHARED = 1 << 8,
    PS_SPECIFIER_NAMELESS = 1 << 9 // No name follows, so `complex` cannot be one.
};

typedef struct {
    const ps_type *type;
    ps_type *new_struct; // The type, if it is a struct defined here.
    unsigned flags;
    int64_t push_bound;
} ps_specifiers;

bool ps_starts_type(const ps_parser *p, const ps_token *token);
// The flag that the current token stands for, or 0.
unsigned ps_specifier_flag(const ps_parser *p, bool has_type);
// Whether the current token makes the type before it complex.
bool ps_is_complex_suffix(const ps_parser *p, bool is_nameless);
// `allowed` is a set of flags; const always is.
ps_specifiers ps_parse_specifiers(ps_parser *p, unsigned allowed);
const ps_token *ps_parse_declared_name(ps_parser *p);
typedef enum { PS_LENGTHS_NEEDED, PS_FIRST_LENGTH_OPTIONAL, PS_LENGTHS_OPTIONAL } ps_length_rule;
const ps_type *ps_parse_array_suffix(ps_parser *p, const ps_type *element, ps_length_rule rule);
const ps_type *ps_array_type(ps_parser *p, ps_location where, const ps_type *element,
                             int64_t length);

// structs.c
void ps_parse_struct(ps_parser *p, ps_specifiers *specifiers);
// Reads "{ ... }".
ps_type *ps_parse_members(ps_parser *p, const char *name);
void ps_parse_enum(ps_parser *p);

// declarations.c. `list` gets the statements that declare locals.
void ps_parse_declaration(ps_parser *p, ps_stmt_list *list);

// functions.c
ps_role ps_parameter_role(const ps_parser *p, const ps_token *name, unsigned flags, bool is_stream,
                          bool is_array);
// Passes over a stream's or a gather's brackets.
void ps_skip_extents(ps_parser *p, int closing);

// initializers.c. An array of unknown length gets it from the result's type.
ps_expr *ps_parse_initializer(ps_parser *p, const ps_type *type);

// expressions.c
ps_expr *ps_parse_expression(ps_parser *p);
ps_expr *ps_parse_assignment(ps_parser *p);
ps_expr *ps_parse_conditional(ps_parser *p);
// Stops before a shift or a comparison, since '>' ends a template's arguments.
ps_expr *ps_parse_sum(ps_parser *p);
// `what` names it in errors, as in "an array's length".
int64_t ps_parse_integer_constant(ps_parser *p, const char *what, int64_t least, int64_t most);

// calls.c: a primary expression that starts with a name or a type.
ps_expr *ps_parse_named(ps_parser *p);

// statements.c
ps_stmt *ps_add_statement(ps_parser *p, ps_stmt_list *list, ps_stmt_kind kind, ps_location where);
// Reads "{ ... }" in the current scope.
ps_stmt *ps_parse_block(ps_parser *p);
bool ps_can_reach_end(const ps_stmt *body);

// printing.c. From after the opening parenthesis to the closing one.
ps_expr *ps_parse_printf(ps_parser *p, const ps_token *keyword);

#endif
