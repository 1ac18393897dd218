// The values of literals and the meanings of operators, for the preprocessor and the parser alike.
#ifndef PS_COMPILER_FRONT_NUMBERS_H
#define PS_COMPILER_FRONT_NUMBERS_H

#include "compiler/front/token.h"
#include "compiler/types/arithmetic.h"

typedef struct {
    ps_scalar scalar;
    bool is_untyped;
    uint64_t integer;
    double real;
} ps_number;

// Reads what follows a backslash, and returns its end.
const char *ps_read_escape(const char *at, unsigned *value);
// The value of a NUMBER or CHARACTER token.
ps_number ps_read_number(ps_context *context, const ps_token *token);

typedef struct {
    int precedence; // Higher binds tighter; 0 if the token is no binary operator.
    ps_operator op;
} ps_binary_operator;

ps_binary_operator ps_binary_operator_of(int token_kind);

#endif
