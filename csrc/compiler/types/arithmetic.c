// Constant folding, written so that no operand gives undefined behaviour in C.
#include "compiler/types/arithmetic.h"

#include <math.h>

uint64_t ps_wrap_integer(uint64_t value, ps_scalar scalar) {
    if (scalar == PS_BOOL)
        return value != 0;
    uint64_t top = UINT64_C(1) << (8 * ps_scalar_bytes(scalar) - 1);
    value &= top | (top - 1);
    return ps_is_signed(scalar) ? (value ^ top) - top : value;
}

uint64_t ps_real_to_integer(double value, ps_scalar scalar) {
    if (scalar == PS_BOOL)
        return value != 0;
    if (isnan(value))
        return 0;
    uint64_t largest = UINT64_MAX >> (64 - 8 * ps_scalar_bytes(scalar) + ps_is_signed(scalar));
    if (value >= (double)largest)
        return largest;
    if (value >= 0)
        return (uint64_t)value;
    if (!ps_is_signed(scalar))
        return 0;
    return value <= -(double)largest - 1 ? ~largest : (uint64_t)(int64_t)value;
}

static uint64_t divide(bool wants_remainder, bool is_signed, uint64_t a, uint64_t b) {
    if (!b)
        return 0;
    if (!is_signed)
        return wants_remainder ? a % b : a / b;
    if (b == UINT64_MAX) // The least value divided by -1 would trap.
        return wants_remainder ? 0 : 0 - a;
    return (uint64_t)(wants_remainder ? (int64_t)a % (int64_t)b : (int64_t)a / (int64_t)b);
}

static bool compare(ps_operator op, bool is_less, bool is_equal, bool is_greater) {
    switch (op) {
    case PS_OP_EQUAL:
        return is_equal;
    case PS_OP_NOT_EQUAL:
        return !is_equal;
    case PS_OP_LESS:
        return is_less;
    case PS_OP_LESS_EQUAL:
        return is_less || is_equal;
    case PS_OP_GREATER:
        return is_greater;
    default:
        return is_greater || is_equal;
    }
}

static uint64_t fold_unwrapped(ps_operator op, ps_scalar scalar, uint64_t a, uint64_t b) {
    bool is_signed = ps_is_signed(scalar);
    uint64_t count = b & (uint64_t)(8 * ps_scalar_bytes(scalar) - 1);
    uint64_t bias = is_signed ? UINT64_C(1) << 63 : 0;
    switch (op) {
    case PS_OP_ADD:
        return a + b;
    case PS_OP_SUBTRACT:
        return a - b;
    case PS_OP_MULTIPLY:
        return a * b;
    case PS_OP_DIVIDE:
    case PS_OP_REMAINDER:
        return divide(op == PS_OP_REMAINDER, is_signed, a, b);
    case PS_OP_AND:
        return a & b;
    case PS_OP_OR:
        return a | b;
    case PS_OP_XOR:
        return a ^ b;
    case PS_OP_SHIFT_LEFT:
        return a << count;
    case PS_OP_SHIFT_RIGHT:
        return a & bias ? ~(~a >> count) : a >> count;
    case PS_OP_LOGICAL_AND:
        return a && b;
    case PS_OP_LOGICAL_OR:
        return a || b;
    case PS_OP_LOGICAL_NOT:
        return !a;
    case PS_OP_NEGATE:
        return 0 - a;
    case PS_OP_COMPLEMENT:
        return ~a;
    default:
        return compare(op, (a ^ bias) < (b ^ bias), a == b, (a ^ bias) > (b ^ bias));
    }
}

uint64_t ps_fold_integers(ps_operator op, ps_scalar scalar, uint64_t a, uint64_t b) {
    return ps_wrap_integer(fold_unwrapped(op, scalar, a, b), scalar);
}

double ps_fold_reals(ps_operator op, double a, double b) {
    switch (op) {
    case PS_OP_ADD:
        return a + b;
    case PS_OP_SUBTRACT:
        return a - b;
    case PS_OP_MULTIPLY:
        return a * b;
    case PS_OP_DIVIDE:
        return a / b;
    case PS_OP_REMAINDER:
        return fmod(a, b);
    case PS_OP_NEGATE:
        return -a;
    default:
        return compare(op, (a < b), a == b, (a > b));
    }
}
