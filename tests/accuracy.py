"""The errors of the built-in functions, against long double.

`python tests/accuracy.py [COUNT]` prints the current device's worst, in units of the last place.
"""

import functools
import itertools
import sys

import numpy as np
from meaning import NUMBERS, assert_same, tabulate

import pystream as ps

_PI = np.arccos(np.longdouble(-1))


def _error_functions(x):
    """erf and erfc of |x|: by a series of positive terms near 0, else by a continued fraction."""
    size = np.minimum(np.abs(x), 40)
    high = size.astype(np.float32).astype(np.longdouble)  # Its square is exact.
    bell = np.exp(-high * high) * np.exp((high - size) * (high + size)) / np.sqrt(_PI)
    series, fraction = np.ones_like(size), size
    for n in range(480, 0, -1):
        series = 1 + series * 2 * size * size / (2 * n + 1)
        fraction = size + n / 2 / fraction
    erf, erfc = 2 * bell * size * series, bell / fraction
    is_small = size < 0.75  # Beyond, 1 - erf loses too much where long double is only double.
    return np.where(is_small, erf, 1 - erfc), np.where(is_small, 1 - erf, erfc)


def _erf(x):
    return np.copysign(_error_functions(x)[0], x)


def _erfc(x):
    erf, erfc = _error_functions(x)
    return np.where(x < 0, 1 + erf, erfc)


# expression: (reference, the error in units of the last place that OpenCL 1.2 allows)
APPROXIMATE = {
    "acos(x)": (np.arccos, 4),
    "acosh(x)": (np.arccosh, 4),
    "asin(x)": (np.arcsin, 4),
    "asinh(x)": (np.arcsinh, 4),
    "atan(x)": (np.arctan, 5),
    "atan2(x, y)": (np.arctan2, 6),
    "atanh(x)": (np.arctanh, 5),
    "cbrt(x)": (np.cbrt, 2),
    "cos(x)": (np.cos, 4),
    "cosh(x)": (np.cosh, 4),
    "erf(x)": (_erf, 16),
    "erfc(x)": (_erfc, 16),
    "exp(x)": (np.exp, 3),
    "exp2(x)": (np.exp2, 3),
    "expm1(x)": (np.expm1, 3),
    "hypot(x, y)": (np.hypot, 4),
    "log(x)": (np.log, 3),
    "log1p(x)": (np.log1p, 2),
    "log2(x)": (np.log2, 3),
    "log10(x)": (np.log10, 3),
    "pow(x, y)": (np.power, 16),
    "rsqrt(x)": (lambda x: 1 / np.sqrt(x), 2),
    "sin(x)": (np.sin, 4),
    "sinh(x)": (np.sinh, 4),
    "tan(x)": (np.tan, 5),
    "tanh(x)": (np.tanh, 5),
}


def operands(dtype):
    """Every pair of special values, and numbers of all sizes, shuffled together."""
    info, rng = np.finfo(dtype), np.random.default_rng(1)
    sizes = [0, 0.001, 0.5 - info.eps / 4, 0.5, 1, 1.5, 2, 2.5, 3, 2.0**23 + 1, 1e20, np.inf]
    sizes += [info.max, info.tiny, info.smallest_subnormal]
    special = [np.nan, *sizes, *(-float(size) for size in sizes)]
    parts = [np.array(list(itertools.product(special, repeat=2)), dtype)]
    for reach in (1, 4, 12, 40, info.maxexp - 1):
        parts.append(np.ldexp(rng.uniform(-1, 1, (600, 2)), rng.integers(-reach, reach, (600, 2))))
    return rng.permutation(np.concatenate(parts).astype(dtype)).T.copy()


def approximations(compile_kernels, name, x, y, active):
    rows = [(name, f"active ? {expression} : 7") for expression in APPROXIMATE]
    parameters = f"{name} x<>, {name} y<>, bool active<>"
    results = tabulate(compile_kernels, parameters, rows, x, y, active)
    return dict(zip(APPROXIMATE, results, strict=True))


def many_operands(dtype, count):
    """`operands`, and `count` more of each kind, with those at which functions are hardest."""
    info, rng = np.finfo(dtype), np.random.default_rng(2)

    def spread(least, most):
        return np.ldexp(rng.uniform(-1, 1, (2, count)), rng.integers(least, most, (2, count)))

    parts = [spread(-n, n) for n in (1, 4, 11)] + [spread(info.minexp - info.nmant, info.maxexp)]
    parts.append(np.rint(spread(0, 34)) * _PI / 2)
    parts.append([1 + spread(-info.nmant, 0)[0], spread(0, info.nmant)[0]])
    parts.append(rng.uniform(-1.1, 1.1, (2, count)) * np.log(info.max))
    return np.concatenate([operands(dtype), *parts], axis=1).astype(dtype)


def _errors(expression, got, x, y):
    """Infinite for a wrong special value, or a zero of the wrong sign."""
    arguments = (x, y) if ", y" in expression else (x,)
    wanted = APPROXIMATE[expression][0](*(each.astype(np.longdouble) for each in arguments))
    rounded, largest = wanted.astype(got.dtype), np.finfo(got.dtype).max
    unit = np.spacing(np.minimum(np.abs(rounded), np.nextafter(largest, got.dtype.type(0))))
    error = np.abs(got - wanted) / unit
    error[(np.isinf(got) & (got == rounded)) | (np.isnan(got) & np.isnan(wanted))] = 0
    error[np.isnan(error) | ((wanted == 0) & (np.signbit(got) != np.signbit(wanted)))] = np.inf
    return error


def complaint(expression, got, x, y):
    """Describes the worst result, if it is outside the function's bound."""
    error, bound = _errors(expression, got, x, y), APPROXIMATE[expression][1]
    if np.finfo(np.longdouble).eps == np.finfo(got.dtype).eps:
        bound += 2  # The reference is no wider, so it errs too.
    worst, count = error.argmax(), (error > bound).sum()
    found = f"{expression} at x={x[worst]!s}, y={y[worst]!s} is {got[worst]!s}"
    return f"{found}, {error[worst]:.1f} ulp out ({count} wrong)" if count else None


@np.errstate(all="ignore")
def check_native(name, count=4000):
    """The bounds hold, and a result's bits do not depend on its schedule or its neighbours."""
    x, y = many_operands(NUMBERS[name], count)
    everywhere = np.ones(len(x), bool)
    in_lanes = approximations(ps.compile, name, x, y, everywhere)
    complaints = [complaint(expression, got, x, y) for expression, got in in_lanes.items()]
    assert not any(complaints), "\n".join(filter(None, complaints))

    def in_eight_lanes(source):
        return ps.compile(source.replace("bool active", "double active"))

    order = np.random.default_rng(3).permutation(len(x))
    for build in [in_eight_lanes, functools.partial(ps.compile, optimize=False)]:
        for expression, got in approximations(build, name, x[order], y[order], True).items():
            assert_same(got, in_lanes[expression][order], expression)


@np.errstate(all="ignore")
def main(count=100_000):
    for name in ["float", "double"]:
        x, y = many_operands(NUMBERS[name], int(count))
        results = approximations(ps.compile, name, x, y, np.ones(len(x), bool))
        worst = {each: _errors(each, got, x, y).max() for each, got in results.items()}
        print(
            name, *(f"{each.split('(')[0]} {error:.1f}" for each, error in worst.items()), sep=", "
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
