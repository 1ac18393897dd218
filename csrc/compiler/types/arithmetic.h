// Brook's operators, and their values on constants. The preprocessor, the checker and the IR all
// fold through these, so they agree with each other and with a device.
//
// An integer is held in 64 bits, extended by its sign if it has one.
#ifndef PS_COMPILER_TYPES_ARITHMETIC_H
#define PS_COMPILER_TYPES_ARITHMETIC_H

#include <stdint.h>

#include "compiler/types/scalar.h"

typedef enum {
    PS_OP_ADD,
    PS_OP_SUBTRACT,
    PS_OP_MULTIPLY,
    PS_OP_DIVIDE,
    PS_OP_REMAINDER, // On floats too, as fmod.
    PS_OP_AND,
    PS_OP_OR,
    PS_OP_XOR,
    PS_OP_SHIFT_LEFT, // The count has been converted to the left operand's promoted type.
    PS_OP_SHIFT_RIGHT,
    PS_OP_EQUAL, // Comparisons give an int of their operands' width.
    PS_OP_NOT_EQUAL,
    PS_OP_LESS,
    PS_OP_LESS_EQUAL,
    PS_OP_GREATER,
    PS_OP_GREATER_EQUAL,
    PS_OP_LOGICAL_AND, // These three take bools and give an int of that width.
    PS_OP_LOGICAL_OR,
    PS_OP_LOGICAL_NOT,
    PS_OP_NEGATE,
    PS_OP_COMPLEMENT
} ps_operator;

// Cuts a value to the scalar's width, then extends it again. As a bool, all but 0 is 1.
uint64_t ps_wrap_integer(uint64_t value, ps_scalar scalar);
// Truncates and saturates. NaN gives 0.
uint64_t ps_real_to_integer(double value, ps_scalar scalar);
// Results wrap, division by zero gives 0, and a shift's count is taken modulo the width. In these
// two, a unary operator ignores `b`.
uint64_t ps_fold_integers(ps_operator op, ps_scalar scalar, uint64_t a, uint64_t b);
double ps_fold_reals(ps_operator op, double a, double b);

#endif
