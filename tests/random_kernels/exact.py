"""The language's arithmetic on NumPy arrays, exact to the bit."""

from fractions import Fraction

import numpy as np

from .kinds import PACKED


def convert(x, dtype):
    """A cast: floats truncate and saturate, integers wrap, and anything but zero is true."""
    dtype = np.dtype(dtype)
    if x.dtype.kind != "f" or dtype.kind not in "iu":
        return x.astype(dtype)
    limits = np.iinfo(dtype)
    whole = np.trunc(x.astype(np.float64))
    above, below = whole >= float(limits.max + 1), whole < float(limits.min)
    result = np.where(above | below | np.isnan(whole), 0, whole).astype(dtype)
    result[above], result[below] = limits.max, limits.min
    return result


def unpack(stored, packing):
    if packing is None:
        return stored.copy()
    if packing == "half":
        return stored.astype(np.float32)
    return np.asarray(stored.astype(np.float32) / np.float32(np.iinfo(stored.dtype).max))


def pack(x, packing):
    if packing is None:
        return x
    if packing == "half":
        return x.astype(np.float16)
    dtype = PACKED[packing]
    return np.rint(saturate(x) * np.float32(np.iinfo(dtype).max)).astype(dtype)


def _precedes(a, b):
    """a < b, with -0 below +0."""
    return (a < b) | ((a == b) & np.signbit(a) & ~np.signbit(b))


def minimum(a, b):
    return np.where(_precedes(b, a) | np.isnan(a), b, a)


def maximum(a, b):
    return np.where(_precedes(a, b) | np.isnan(a), b, a)


def saturate(x):
    return minimum(maximum(x, np.zeros_like(x)), np.ones_like(x))


def _two_sum(a, b):
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def _sum_rounded_to_odd(a, b):
    """Rounding to odd keeps enough of the lost bits for a later rounding to be the right one."""
    total, error = _two_sum(a, b)
    move = np.isfinite(total) & (error != 0) & (total.view(np.int64) & 1 == 0)
    return np.where(move, np.nextafter(total, np.copysign(np.inf, error)), total)


def _halves(x):
    scaled = x * (2.0**27 + 1)
    high = scaled - (scaled - x)
    return high, x - high


def _fma_by_fractions(a, b, c):
    value = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        return float(value)
    except OverflowError:
        return np.inf if value > 0 else -np.inf


def _fma_double(a, b, c):
    product = a * b
    (a1, a0), (b1, b0) = _halves(a), _halves(b)
    product_error = ((a1 * b1 - product) + a1 * b0 + a0 * b1) + a0 * b0
    high, low = _two_sum(c, product)
    result = high + _sum_rounded_to_odd(low, product_error)

    ordinary = np.isfinite(a) & np.isfinite(b) & (a != 0) & (b != 0)
    result = np.where(ordinary, np.where(np.isfinite(c), result, c), product + c)
    # The error terms above are exact only well away from overflow and underflow.
    extreme = np.any([np.abs(np.frexp(x)[1]) > 400 for x in (a, b, c)], axis=0)
    slow = ordinary & np.isfinite(c) & extreme
    result[slow] = list(map(_fma_by_fractions, a[slow], b[slow], c[slow]))
    return result


def fma(a, b, c):
    """a * b + c with one rounding."""
    a, b, c = np.broadcast_arrays(a, b, c)
    if a.dtype == np.float64:
        return _fma_double(a, b, c)
    product = a.astype(np.float64) * b
    return _sum_rounded_to_odd(product, c.astype(np.float64)).astype(np.float32)


def divide(a, b):
    if a.dtype.kind == "f":
        return a / b
    divisor = np.where(b == 0, np.ones_like(b), b)
    return np.where(b == 0, np.zeros_like(a), (a - remainder(a, b)) // divisor)


def remainder(a, b):
    if a.dtype.kind == "f":
        return np.fmod(a, b)
    gives_zero = (b == 0) | (b == -1) if a.dtype.kind == "i" else b == 0
    return np.fmod(a, np.where(gives_zero, np.ones_like(b), b))


def _shift_count(a, count):
    return count & a.dtype.type(8 * a.dtype.itemsize - 1)


# Both operands already have the operation's type.
OPERATORS = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": divide,
    "%": remainder,
    "&": np.bitwise_and,
    "|": np.bitwise_or,
    "^": np.bitwise_xor,
    "<<": lambda a, b: a << _shift_count(a, b),
    ">>": lambda a, b: a >> _shift_count(a, b),
}
COMPARISONS = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
}
FOLDS = {op: OPERATORS[op] for op in "+*&|^"} | {"min": np.fmin, "max": np.fmax}


def identity(op, dtype):
    """What an accumulator holds before its first update."""
    if op in ("min", "max"):
        if dtype.kind == "f":
            return dtype.type(np.nan)
        return dtype.type(np.iinfo(dtype).max if op == "min" else np.iinfo(dtype).min)
    return ~dtype.type(0) if op == "&" else dtype.type(op == "*")
