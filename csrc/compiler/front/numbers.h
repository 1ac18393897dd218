// Literals, and the arithmetic on them that the preprocessor and the checker share.
#ifndef PS_COMPILER_FRONT_NUMBERS_H
#define PS_COMPILER_FRONT_NUMBERS_H

#include "compiler/front/token.h"
#include "compiler/front/tree.h"

typedef struct {
    ps_scalar scalar;
    bool is_untyped;
    uint64_t integer;
    double real;
} ps_number;

// The value of a NUMBER or CHARACTER token.
ps_number ps_read_number(ps_context *context, const ps_token *token);

// Cuts a value to the scalar's width, then extends it to 64 bits again.
uint64_t ps_wrap_integer(uint64_t value, ps_scalar scalar);
// Truncates and saturates.
uint64_t ps_real_to_integer(double value, ps_scalar scalar);
// A unary operator ignores `b`.
uint64_t ps_fold_integers(ps_operator op, ps_scalar scalar, uint64_t a, uint64_t b);
double ps_fold_reals(ps_operator op, double a, double b);

typedef struct {
    int precedence; // Higher binds tighter; 0 if the token is no binary operator.
    ps_operator op;
} ps_binary_operator;

ps_binary_operator ps_binary_operator_of(int token_kind);

#endif
