"""Every ufunc's formula against NumPy, on awkward values. One kernel holds all of a dtype's."""

import itertools

import numpy as np
import pytest
from documented_ufuncs import UFUNCS

import pystream as ps
from pystream._arrays import source

pytestmark = pytest.mark.slow

EXACT = {"add", "subtract", "multiply", "divide", "sqrt", "square", "reciprocal", "fmod", "rint"}
EXACT |= {"floor", "ceil", "trunc", "remainder", "floor_divide", "negative", "copysign", "absolute"}
# Functions of complex numbers that promise NumPy's answer for infinities and NaNs too.
COMPLEX_SPECIALS = {"add", "subtract", "negative", "positive", "conjugate", "absolute", "sqrt"}
COMPLEX_SPECIALS |= {"isnan", "isinf", "isfinite", "equal", "not_equal", "less", "less_equal"}
COMPLEX_SPECIALS |= {"greater", "greater_equal", "minimum", "maximum", "divide", "rint"}
COMPLEX_SPECIALS |= {"exp", "log", "sin", "cos", "sinh", "cosh", "arcsin", "arccos", "arctan"}
COMPLEX_SPECIALS |= {"arcsinh", "arccosh", "arctanh"}


def answers(a, b):
    """(name, pystream's, NumPy's) for each ufunc that NumPy has for this very dtype."""
    dtype, parameters, statements, cases = a.dtype, [], [], []
    for ufunc in UFUNCS:
        try:
            *used, result = ufunc.resolve_dtypes((*[dtype] * ufunc.nin, None))
        except TypeError:
            continue
        if set(used) != {dtype} or ufunc.__name__.startswith("logical") and dtype.kind != "b":
            continue
        inputs = [source.Input(dtype, dtype, is_constant=False)] * ufunc.nin
        parameters.append(f"out {source.brook_type(result)} r{len(cases)}<>")
        statements.append(f"r{len(cases)} = {source._expression(ufunc.__name__, inputs)[0]};")
        cases.append((ufunc, np.empty(a.shape, result)))
    assert len(cases) > 20
    element = source.brook_type(dtype)
    text = f"kernel void each({element} x1<>, {element} x2<>, {', '.join(parameters)})"
    text = f"{source._helpers_source()}{text} {{ {' '.join(statements)} }}"
    ps.compile(text, defines=source._defines(dtype)).each(a, b, *(got for _, got in cases))
    for ufunc, got in cases:
        with np.errstate(all="ignore"):
            exponents = np.maximum(b, 0) if dtype.kind == "i" and ufunc is np.power else b
            yield ufunc.__name__, got, ufunc(*(a, exponents)[: ufunc.nin])


def test_every_formula_is_documented():
    everything = {ufunc for ufunc in vars(np).values() if isinstance(ufunc, np.ufunc)}
    assert {ufunc for ufunc in everything if source.has_formula(ufunc.__name__)} == set(UFUNCS)


def pairs(values):
    return np.repeat(values, len(values)), np.tile(values, len(values))


def describe(name, wrong, a, b, got, expected):
    at = np.flatnonzero(wrong)[:3]
    return [f"{name}({a[i]}, {b[i]}) is {got[i]}, not {expected[i]}" for i in at]


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint32", "int64"])
def test_integers(dtype):
    bits = 8 * np.dtype(dtype).itemsize
    values = [0, 1, 2, 3, 7, 100, bits - 1, bits, bits + 1, 2 ** (bits - 1) - 1, 2 ** (bits - 1)]
    values = np.array(values, "u8")
    a, b = pairs(np.concatenate([values, -values]).astype(dtype))
    faults = []
    for name, got, expected in answers(a, b):
        is_defined = (a != 0) | (name != "reciprocal")
        faults += describe(name, (got != expected) & is_defined, a, b, got, expected)
    assert not faults, "\n".join(faults)


def is_close(got, expected, tolerance):
    with np.errstate(all="ignore"):
        bound = tolerance * abs(expected) + 4 * np.finfo(got.dtype).smallest_subnormal * bool(
            tolerance
        )
        near = np.isfinite(expected) & (abs(got - expected) <= bound)
    return near | (got == expected) | (np.isnan(got) & np.isnan(expected))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_reals(dtype):
    info = np.finfo(dtype)
    values = [0, 0.1, 0.3, 0.5, 1 - info.eps, 1, 1 + info.eps, 1.5, 2, 2.5, 3, 27, 80.25, 1e-5, 1e9]
    values = np.array([*values, 2.0**info.nmant - 0.5, info.tiny, info.max, np.inf, np.nan], dtype)
    a, b = pairs(np.concatenate([values, -values]))
    faults = []
    for name, got, expected in answers(a, b):
        if expected.dtype == bool:
            right = got == expected
        else:
            right = is_close(got, expected, 0 if name in EXACT else 16 * info.eps)
            if name == "logaddexp":  # Its terms can cancel.
                right |= np.isclose(got, expected, rtol=0, atol=info.eps)
            if name not in ("minimum", "maximum", "fmin", "fmax"):  # NumPy's zeros vary by CPU.
                right &= (np.signbit(got) == np.signbit(expected)) | (expected != 0)
        faults += describe(name, ~right, a, b, got, expected)
    assert not faults, "\n".join(faults)


def test_complex_numbers(dtype="complex64"):
    parts = [0.0, -0.0, 0.001, 0.5, 1, -1, -2, 3.25, np.inf, -np.inf, np.nan]
    a, b = pairs(np.array([complex(*z) for z in itertools.product(parts, parts)], dtype))
    faults = []
    for name, got, expected in answers(a, b):
        if expected.dtype == bool:
            right = got == expected
        else:
            right = is_close(got, expected, 64 * np.finfo(dtype).eps)
            right |= is_close(got.real, expected.real, 0) & is_close(got.imag, expected.imag, 0)
        if name not in COMPLEX_SPECIALS:
            right |= ~(np.isfinite(a) & np.isfinite(b))
        if name == "log1p":  # NumPy's own loses the small part of 1 + z.
            right |= np.isclose(got, expected, rtol=0, atol=np.finfo(dtype).eps)
        if name != "sign" or np.sign(1 + 1j) != 1:  # NumPy 1 defined it otherwise.
            faults += describe(name, ~right, a, b, got, expected)
    assert not faults, "\n".join(faults)
