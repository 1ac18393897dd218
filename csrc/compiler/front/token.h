// Tokens, and the table that holds each spelling once.
#ifndef PS_COMPILER_FRONT_TOKEN_H
#define PS_COMPILER_FRONT_TOKEN_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "compiler/front/limits.h"
#include "compiler/types/diagnostic.h"

// clang-format off
#define PS_PUNCTUATORS(X)                                                                          \
    X(INCREMENT, "++") X(DECREMENT, "--") X(SHIFT_LEFT, "<<") X(SHIFT_RIGHT, ">>")                 \
    X(LESS_EQUAL, "<=") X(GREATER_EQUAL, ">=") X(EQUAL, "==") X(NOT_EQUAL, "!=")                   \
    X(LOGICAL_AND, "&&") X(LOGICAL_OR, "||") X(ARROW, "->") X(PASTE, "##") X(ELLIPSIS, "...")      \
    X(ADD_ASSIGN, "+=") X(SUBTRACT_ASSIGN, "-=") X(MULTIPLY_ASSIGN, "*=") X(DIVIDE_ASSIGN, "/=")   \
    X(REMAINDER_ASSIGN, "%=") X(AND_ASSIGN, "&=") X(OR_ASSIGN, "|=") X(XOR_ASSIGN, "^=")           \
    X(SHIFT_LEFT_ASSIGN, "<<=") X(SHIFT_RIGHT_ASSIGN, ">>=")

// Those from VOID on can start a declaration, and those from VOID to ENUM name a type.
#define PS_KEYWORDS(X)                                                                             \
    X(BREAK, "break") X(CASE, "case") X(CONTINUE, "continue") X(DEFAULT, "default") X(DO, "do")    \
    X(ELSE, "else") X(FOR, "for") X(GOTO, "goto") X(IF, "if") X(RETURN, "return")                  \
    X(SIZEOF, "sizeof") X(SWITCH, "switch") X(WHILE, "while")                                      \
    X(VOID, "void") X(CHAR, "char") X(SHORT, "short") X(INT, "int") X(LONG, "long")                \
    X(FLOAT, "float") X(DOUBLE, "double") X(SIGNED, "signed") X(UNSIGNED, "unsigned")              \
    X(STRUCT, "struct") X(UNION, "union") X(ENUM, "enum")                                          \
    X(CONST, "const") X(STATIC, "static") X(TYPEDEF, "typedef") X(EXTERN, "extern")                \
    X(INLINE, "inline") X(AUTO, "auto") X(REGISTER, "register") X(VOLATILE, "volatile")

// Identifiers that mean something only in certain places, so that `int iter` is still allowed.
#define PS_WORDS(X)                                                                                \
    X(KERNEL, "kernel") X(REDUCE, "reduce") X(OUT, "out") X(VOUT, "vout") X(ITER, "iter")          \
    X(SHARED, "shared") X(ATTRIBUTE, "Attribute") X(GROUP_SIZE, "GroupSize")                       \
    X(DISCARD, "discard") X(DEFINED, "defined") X(LINE, "__LINE__") X(FILE, "__FILE__")            \
    X(TEMPLATE, "template") X(COMPLEX, "complex") X(OPERATOR, "operator")
// clang-format on

// A punctuator of one character is its own kind.
enum {
    PS_TOKEN_END = 128,
    PS_TOKEN_NEWLINE,
    PS_TOKEN_NUMBER,
    PS_TOKEN_CHARACTER,
    PS_TOKEN_STRING,
    PS_TOKEN_STRAY, // An error only if a kernel uses it.
#define X(id, spelling) PS_TOKEN_##id,
    PS_PUNCTUATORS(X) PS_TOKEN_IDENTIFIER,
    PS_KEYWORDS(X)
#undef X
};

typedef enum {
    PS_WORD_NONE,
#define X(id, spelling) PS_WORD_##id,
    PS_WORDS(X)
#undef X
} ps_word;

typedef enum { PS_SPACE_ORDINARY, PS_SPACE_TAG, PS_SPACE_COUNT } ps_name_space;

typedef struct ps_poison ps_poison;

// A spelling, with all that it currently means: finding a meaning needs no further search.
typedef struct ps_name {
    const char *text;
    int length;
    uint32_t hash;
    int kind;
    ps_word word;
    int macro_parameter; // From 1, while a definition is being read.
    int mentions;        // After preprocessing.
    struct ps_macro *macro;
    const struct ps_token *imported_from;  // The quoted name of a notebook cell that defines it.
    const struct ps_token *specialization; // As in `template <> int name<int>(`.
    struct ps_symbol *local[PS_SPACE_COUNT], *global[PS_SPACE_COUNT], *predeclared;
    bool is_type, is_constant; // What `predeclared` is, if not a function.
    bool yields; // It is a likely name of the user's, so even a tag or host code hides it.

    const ps_poison *poison;   // Set if its meaning as a macro is uncertain.
    bool is_surely_defined;    // It is a macro, whatever its value.
    int undefined_after;       // How many includes had been lost at its last #undef.
    const ps_poison *left_out; // Text that mentions it was left out, perhaps wrongly.
    bool may_be_hidden;        // That text declares it, in place of the built-in.
} ps_name;

typedef struct {
    ps_arena *arena;
    ps_name **slots; // Open addressing; empty ones are NULL.
    int count, capacity;
} ps_names;

typedef struct ps_token {
    ps_position pos; // First, for ps_token_at.
    ps_name *name;
    const ps_poison *poison;
    unsigned char kind;
    bool follows_space;
    bool is_unexpandable;  // It named a macro during that macro's own expansion.
    bool poison_is_of_gap; // Only text that was left out just before it is poisoned.
} ps_token;

// An error that is raised only if a kernel uses the text that carries it; see preprocess/poison.c.
struct ps_poison {
    ps_position where;
    const char *message;
    ps_location include; // Or NULL.
};

typedef PS_LIST(ps_token) ps_tokens;

static inline bool ps_is_word(const ps_token *token) {
    return token->kind >= PS_TOKEN_IDENTIFIER;
}

static inline bool ps_is_spelt(const ps_token *token, const char *spelling) {
    return strcmp(token->name->text, spelling) == 0;
}

static inline bool ps_is_kernel_marker(const ps_token *token) {
    return token->name->word == PS_WORD_KERNEL || token->name->word == PS_WORD_REDUCE;
}

// Every location in a tree is that of a token.
static inline const ps_token *ps_token_at(ps_location where) {
    return (const ps_token *)where;
}

void ps_names_init(ps_names *names, ps_arena *arena);
// `kind` applies only if the spelling is new.
ps_name *ps_intern(ps_names *names, const char *text, size_t length, int kind);
ps_name *ps_intern_identifier(ps_names *names, const char *text);
// NULL if the table lacks it.
ps_name *ps_find_name(const ps_names *names, const char *text);

#endif
