// What names mean. A file's top level is indexed without being parsed, and a declaration is
// parsed when something first uses it.
#ifndef PS_COMPILER_FRONT_SYMBOLS_H
#define PS_COMPILER_FRONT_SYMBOLS_H

#include "compiler/front/front.h"
#include "compiler/front/preprocess/preprocessor.h"

// The tokens of one top-level declaration or function.
typedef struct {
    const ps_token *start, *end;
    bool was_tried, is_poisoned;
    const struct ps_symbol *first_symbol; // Of a declaration, if it declares any name.
    const ps_diagnostic *error;
} ps_item;

typedef struct ps_routine ps_routine;
typedef struct ps_template ps_template;
typedef struct ps_instance ps_instance;

typedef struct {
    ps_routine *callee;
    const ps_expr *expr;
} ps_call;

// A function, with what only the front end needs to know about it.
struct ps_routine {
    ps_function function; // First, so that a call leads back to its routine.
    ps_context *context;  // So that a check under ps_try needs only the routine.
    const ps_token *name;
    ps_item item;
    const ps_token *body_start;      // Set once its heading is parsed.
    const ps_token *stray_brace;     // A '}' after its end that closes nothing.
    const ps_token *misspelt_marker; // Such as `kernal`.
    bool is_kernel;                  // Marked `kernel` or `reduce`.
    bool returns_value, is_called;
    PS_LIST(ps_variable *) variables;
    PS_LIST(ps_call) calls;
    const ps_token *group_use;  // A use of its group, here or in a helper.
    struct ps_effects *effects; // On generators among its parameters.

    ps_routine *next_overload;   // The next function of this name.
    ps_template *template;       // If it is one. Then only its instances are parsed.
    const ps_instance *instance; // If it is one.

    // The walk over the calls between functions.
    enum { PS_UNVISITED, PS_VISITING, PS_VISITED } state;
    ps_routine *caller;
    int next_call, call_depth;
};

// Built-ins that are not plain functions of their arguments' values.
typedef enum {
    PS_INTRINSIC_INDEXOF,
    PS_INTRINSIC_INSTANCE,
    PS_INTRINSIC_INSTANCE_IN_GROUP,
    PS_INTRINSIC_POSITION,
    PS_INTRINSIC_EXTENT,
    PS_INTRINSIC_PUSH,
    PS_INTRINSIC_PRINTF,
    PS_INTRINSIC_ASSERT,
    PS_INTRINSIC_SYNC_GROUP
} ps_intrinsic;

// One spelling of a built-in function.
typedef struct {
    ps_builtin id;
    ps_signature signature;
    int arity;
    const ps_type *result; // BIT_CAST
} ps_builtin_form;

typedef enum {
    PS_SYMBOL_VARIABLE,
    PS_SYMBOL_LITERAL, // An enumerator, `true`, M_PI, ...
    PS_SYMBOL_IMAGINARY_UNIT,
    PS_SYMBOL_TYPE,
    PS_SYMBOL_TYPE_TEMPLATE, // A struct's, or else `vec` or `mat`.
    PS_SYMBOL_HOST_VARIABLE, // At file level and not const.
    PS_SYMBOL_FUNCTION,      // From here on they can be called.
    PS_SYMBOL_PROTOTYPE,
    PS_SYMBOL_BUILTIN,
    PS_SYMBOL_INTRINSIC
} ps_symbol_kind;

typedef struct ps_symbol {
    ps_symbol_kind kind;
    bool is_resolved;      // Until then a file-level symbol has only its kind and place.
    const ps_token *token; // Its name, where it is declared. NULL for a built-in.
    union {
        ps_variable *variable;
        const ps_expr *literal;
        const ps_type *type;
        ps_routine *routine;
        ps_template *template;
        const ps_builtin_form *builtin;
        ps_intrinsic intrinsic;
    };
    ps_item *item;           // At file level.
    struct ps_symbol *other; // At file level, a second definition; in a block, what it hides.
    const struct ps_parser *parser; // In a block: who declared it, and how deep.
    int depth;
} ps_symbol;

// The state of the front end for one source.
typedef struct {
    ps_context *context;
    ps_arena *arena;
    ps_names names;
    ps_unit *unit;
    PS_LIST(ps_routine *) routines;   // In the order of the source.
    PS_LIST(ps_symbol *) definitions; // File-level types and constants, likewise.
    PS_LIST(ps_item *) declarations;  // Every item that is not a function, likewise.
    int own_routines, own_definitions, own_declarations; // The rest of each list is other cells'.
    PS_LIST(ps_routine *) operators; // Definitions such as `operator+`, which kernels cannot use.
    int instance_count;
    bool is_cell;
    PS_LIST(ps_named_struct) shared_structs;
    const ps_token *unread_include;
    ps_location unclosed_brace;
    const ps_poison *commented_include;
    int expression_nesting, declaration_nesting;
    int spellings_compared, elements_skipped;
} ps_front;

// These hide no type or constant, since no kernel could use them.
static inline bool ps_is_host_only(const ps_symbol *symbol) {
    return symbol->kind == PS_SYMBOL_HOST_VARIABLE || symbol->kind == PS_SYMBOL_PROTOTYPE;
}

static inline bool ps_starts_template(const ps_token *token) {
    return token->name->word == PS_WORD_TEMPLATE && token[1].kind == '<';
}

// As in `operator+(` and `operator[](`.
static inline bool ps_names_operator(const ps_token *token, const ps_token *end) {
    return token->name->word == PS_WORD_OPERATOR && end - token > 3 && !ps_is_word(token + 1) &&
           !strchr("(),;=", token[1].kind) && token[token[2].kind == ']' ? 3 : 2].kind == '(';
}

// By its tokens, so that nothing need be parsed.
static inline bool ps_returns_void(const ps_routine *routine) {
    const ps_token *at = routine->name;
    while (at > routine->item.start && at->kind != PS_TOKEN_VOID)
        at--;
    return at->kind == PS_TOKEN_VOID;
}

// From a '<' to the token after its partner. NULL if there is none nearby.
const ps_token *ps_skip_angles(const ps_token *opening, const ps_token *end);

void ps_predeclare(ps_names *names);
// Makes a symbol for each name that the top level declares.
void ps_index_top_level(ps_front *front, ps_tokens tokens);
// These parse a file-level declaration, or that of one symbol. They return its error, or NULL.
const ps_diagnostic *ps_try_declaration(ps_front *front, ps_item *item);
const ps_diagnostic *ps_try_to_resolve(ps_front *front, ps_symbol *symbol, const ps_token *use);

// For a notebook cell, once it is indexed: first list what it defines, then join it to the others.
void ps_list_exports(ps_front *front);
void ps_join_cells(ps_front *front, const ps_source *source);
// Cells that spell out the same struct mean one type. Returns the first such.
const ps_type *ps_share_struct(ps_front *front, const ps_type *type);

// These record any error in the routine's item, and do nothing if it already has one.
void ps_parse_heading(ps_front *front, ps_routine *routine);
void ps_parse_body(ps_front *front, ps_routine *routine);
// Parses the routine and all that it calls, and checks what depends on several of them.
void ps_check_calls(ps_front *front, ps_routine *root);
// For ps_try. Fails if the routine repeats a generator's numbers. All that it calls must have been
// checked.
void ps_check_generators(void *argument);

#endif
