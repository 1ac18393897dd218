"""Forward-mode derivatives in the evaluator, by dual numbers.

A dual number is stored as a complex one, with the tangent as its imaginary part. Storing, selecting
and adding then work as they are, and `arithmetic()` replaces the other operations.
A tangent is NaN where the derivative is open, as at a tie.
"""

import contextlib
from types import SimpleNamespace
from unittest import mock

import numpy as np

from . import exact, library, memory
from .evaluator import Evaluator
from .kinds import DTYPES, FLOATS


def dtype_of(dtype):
    if dtype.names:
        return np.dtype([(n, dtype_of(dtype[n].base), dtype[n].shape) for n in dtype.names])
    return np.promote_types(dtype, "c8") if dtype.kind == "f" else dtype


def dual(value, tangent):
    result = value.astype(dtype_of(value.dtype))
    result.imag = tangent
    return result


def _times(slope, tangent):
    """What does not move stays so, even under an infinite slope."""
    return np.where(tangent == 0, 0, slope * tangent)


def _linear(slopes):
    """The rule of a function with these partial derivatives, which take its result first."""
    return lambda r, xs, ts: sum(map(_times, slopes(r, *xs), ts))


def _choosing(r, xs, ts):
    """The result is one of the arguments."""
    chosen = [np.where(x == r, t, np.nan) for x, t in zip(xs, ts, strict=True)]
    is_open = np.any([(x == r) & np.isnan(t) for x, t in zip(xs, ts, strict=True)], axis=0)
    low, high = np.fmin.reduce(chosen), np.fmax.reduce(chosen)
    return np.where((low == high) & ~is_open, low, np.nan)


def _summed(slopes):
    return lambda *known: _linear(slopes)(*known).sum(axis=1, keepdims=True)


def _inside(x):
    """The slope of saturate."""
    return np.where((x == 0) | (x == 1), np.nan, (x > 0) & (x < 1))


def _smoothstep_slopes(r, a, b, x):
    t = (x - a) / (b - a)
    slope = _inside(t) * 6 * t * (1 - t) / (b - a)
    return slope * (t - 1), -slope * t, slope


_FLAT = _linear(lambda r, *xs: [0] * len(xs))
_FMA = _linear(lambda r, a, b, c: (b, a, 1))
_PRODUCT = _linear(lambda r, a, b: (b, a))
_REMAINDER = _linear(lambda r, a, b: (1, -np.rint((a - r) / b)))
_OPERATORS = {"*": _PRODUCT, "/": _linear(lambda r, a, b: (1 / b, -r / b)), "%": _REMAINDER}
_FUNCTIONS = dict.fromkeys(["sign", "floor", "ceil", "trunc", "round", "rint", "step"], _FLAT) | {
    "abs": _linear(lambda r, x: [x / r]),
    "min": _choosing,
    "max": _choosing,
    "clamp": _choosing,
    "nextafter": _linear(lambda r, x, y: (1, 0)),
    "frac": _linear(lambda r, x: [1]),
    "sqrt": _linear(lambda r, x: [0.5 / r]),
    "saturate": _linear(lambda r, x: [_inside(x)]),
    "degrees": _linear(lambda r, x: [180 / np.pi]),
    "radians": _linear(lambda r, x: [np.pi / 180]),
    "fmod": _REMAINDER,
    "fma": _FMA,
    "lerp": _linear(lambda r, a, b, t: (1 - t, t, b - a)),
    "smoothstep": _linear(_smoothstep_slopes),
    "dot": _summed(lambda r, a, b: (b, a)),
    "length": _summed(lambda r, v: [v / r]),
    "distance": _summed(lambda r, a, b: ((a - b) / r, (b - a) / r)),
    "cross": lambda r, xs, ts: np.cross(ts[0], xs[1]) + np.cross(xs[0], ts[1]),
}


class _Lifted:
    """A function of floats, made to take dual numbers too. With no rule it gives no float."""

    def __init__(self, notes, function, rule=None):
        self.notes, self.function, self.rule = notes, function, rule

    def __call__(self, *arguments):
        if not any(map(np.iscomplexobj, arguments)):
            return self.function(*arguments)
        arguments = np.broadcast_arrays(*arguments)
        values = [np.array(a.real) for a in arguments]
        result = np.asarray(self.function(*values))
        if self.rule is None:
            return result
        moves = np.any([a.imag != 0 for a in arguments], axis=0)
        wide = [value.astype(float) for value in values]
        result = dual(result, self.rule(result.astype(float), wide, [a.imag for a in arguments]))
        # A root or a length of zero has no finite slope, whether or not its tangent shows that.
        is_steep = self.rule in map(_FUNCTIONS.get, ["sqrt", "length", "distance"])
        self.notes.is_singular |= bool(is_steep and (result.real == 0).any())
        self.notes.is_singular |= not all(np.isfinite(x).all() for x in (result, *values))
        self.notes.largest = np.max(
            np.abs(wide), where=moves & np.isfinite(wide), initial=self.notes.largest
        )
        return result

    def at(self, array, index, values):
        for *place, value in zip(*np.broadcast_arrays(*index), values, strict=True):
            array[tuple(place)] = self(array[tuple(place)], value)


@contextlib.contextmanager
def arithmetic():
    """Makes the evaluator's floats dual, and gives notes on what they then do.

    `is_singular` tells if a value or a slope was not finite. `largest` is the largest operand that
    met a tangent, whose rounding errors the two modes of differentiation need not share.
    """
    notes = SimpleNamespace(is_singular=False, largest=0)
    convert, identity, resolve = exact.convert, exact.identity, memory._resolve
    real_dtypes = dict(DTYPES)

    def lift(function, rule=None):
        return _Lifted(notes, function, rule)

    def reinterpret(self, e, lanes):
        bits = np.ascontiguousarray(self.value(e.operand, lanes).real)
        return bits.view(real_dtypes[e.type.scalar]).astype(e.type.dtype)

    def real(dtype):
        return np.zeros(0, dtype).real.dtype

    def convert_dual(x, dtype):
        if np.dtype(dtype).kind != "c":
            return convert(x.real, dtype)
        return dual(convert(x.real, real(dtype)), x.imag)

    functions = {
        name: (count, lift(function, _FUNCTIONS.get(name)))
        for name, (count, function) in library.FUNCTIONS.items()
    }
    folds = {"*": _PRODUCT, "min": _choosing, "max": _choosing}
    patches = [
        mock.patch.dict(DTYPES, {name: dtype_of(DTYPES[name]) for name in FLOATS}),
        mock.patch.dict(library.FUNCTIONS, functions),
        mock.patch.dict(exact.COMPARISONS, {op: lift(f) for op, f in exact.COMPARISONS.items()}),
        mock.patch.dict(
            exact.OPERATORS, {op: lift(exact.OPERATORS[op], r) for op, r in _OPERATORS.items()}
        ),
        mock.patch.dict(exact.FOLDS, {op: lift(exact.FOLDS[op], r) for op, r in folds.items()}),
        mock.patch.multiple(
            exact,
            convert=convert_dual,
            fma=lift(exact.fma, _FMA),
            identity=lambda op, dtype: identity(op, real(dtype)),
        ),
        mock.patch.object(memory, "_resolve", lambda at, extent: resolve(at.real, extent)),
        mock.patch.object(Evaluator, "_reinterpret", reinterpret),
    ]
    with contextlib.ExitStack() as stack, np.errstate(all="ignore"):
        for patch in patches:
            stack.enter_context(patch)
        yield notes
