"""Every built-in function, against NumPy in a wider type."""

import re
from decimal import Decimal

import numpy as np
import pytest
from accuracy import approximations, complaint, operands
from meaning import INTEGERS, NUMBERS, assert_same, check_table, noise, tabulate
from random_kernels.exact import fma, maximum, minimum
from random_kernels.library import ON_FLOATS

import pystream as ps

FLOATS = ["float", "double"]
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.mark.parametrize("name", FLOATS)
def test_error_bounds_and_special_values(compile_kernels, name):
    x, y = operands(NUMBERS[name])
    results = approximations(compile_kernels, name, x, y, np.ones(len(x), bool))
    complaints = [complaint(expression, got, x, y) for expression, got in results.items()]
    assert not any(complaints), "\n".join(filter(None, complaints))


@pytest.mark.parametrize("name", FLOATS)
def test_the_same_bits_in_any_lane_beside_any_neighbours(compile_kernels, device, schedule, name):
    if schedule == "gpu" and device.kind == "cpu" and "Intel" in device.driver:
        pytest.skip("in this schedule, which no CPU is given, Intel's cos rounds apart in a tail")
    x, y = operands(NUMBERS[name])
    everywhere = np.ones(len(x), bool)
    first = approximations(compile_kernels, name, x, y, everywhere)
    arrangements = [
        (np.argsort(np.abs(x)), everywhere),
        (np.arange(len(x))[::-1], np.abs(x[::-1]) < 1),  # the masked lanes hold the wild values
        (np.arange(len(x)).repeat(16), everywhere.repeat(16)),
        *((np.arange(start, start + 13), everywhere[:13]) for start in range(0, 130, 13)),
    ]
    for order, active in arrangements:
        results = approximations(compile_kernels, name, x[order], y[order], active)
        for expression, got in results.items():
            assert_same(got, np.where(active, first[expression][order], 7), expression)


def test_vectors_work_per_component(compile_kernels):
    x, y = (operand[:3960] for operand in operands(np.float32))
    expressions = ["sin(x)", "tan(x)", "pow(x, y)"]
    rows = [("float3", expression) for expression in expressions]
    results = tabulate(
        compile_kernels, "float3 x<>, float3 y<>", rows, x.reshape(-1, 3), y.reshape(-1, 3)
    )
    for expression, got in zip(expressions, results, strict=True):
        assert complaint(expression, got.ravel(), x, y) is None


@pytest.mark.parametrize("name", FLOATS)
def test_functions_with_exact_results(compile_kernels, name):
    x, y = operands(NUMBERS[name])
    real = x.dtype.type
    z, powers = np.roll(x, 1), (np.arange(len(x), dtype=np.int32) * 37 % 601 - 300)
    away = np.where(np.abs(x - np.trunc(x)) >= 0.5, np.trunc(x) + np.sign(x), np.trunc(x))
    exact = {
        "abs(x)": np.abs(x),
        "fabs(x)": np.abs(x),
        "copysign(x, y)": np.copysign(x, y),
        "ceil(x)": np.ceil(x),
        "floor(x)": np.floor(x),
        "trunc(x)": np.trunc(x),
        "round(x)": away,
        "frac(x)": x - np.floor(x),
        "frc(x)": x - np.floor(x),
        "sqrt(x)": np.sqrt(x),
        "sign(x)": np.where(x == 0, 0, np.sign(x)),
        "min(x, y)": minimum(x, y),
        "fmax(x, y)": maximum(x, y),
        "clamp(x, y, z)": minimum(maximum(x, y), z),
        "saturate(x)": minimum(maximum(x, real(0)), real(1)),
        "step(x, y)": ~(y < x),
        "fmod(x, y)": np.fmod(x, y),
        "fma(x, y, z)": fma(x, y, z),
        "lerp(x, y, z)": ON_FLOATS["lerp"][1](x, y, z),
        "smoothstep(x, y, z)": ON_FLOATS["smoothstep"][1](x, y, z),
        "degrees(x)": x * real(180 / np.pi),
        "radians(x)": x * real(np.pi / 180),
        "ldexp(x, power)": np.ldexp(x, powers),
        "modf(x, whole)": np.modf(x)[0],
        "whole": np.modf(x)[1],
        "frexp(x, exponent)": np.frexp(x)[0],
        "exponent": np.where(np.isfinite(x), np.frexp(x)[1], 0),
        "isnan(x)": np.isnan(x),
        "isinf(x)": np.isinf(x),
        "isfinite(x)": np.isfinite(x),
    }
    rows = [(name, expression, wanted) for expression, wanted in exact.items()]
    parameters = f"{name} x<>, {name} y<>, {name} z<>, int power<>"
    check_table(
        compile_kernels, parameters, rows, x, y, z, powers, setup=f"{name} whole; int exponent;"
    )


@pytest.mark.parametrize("name", FLOATS)
def test_geometry(compile_kernels, name):
    a, b = noise((211, 4), NUMBERS[name]), noise((211, 4), NUMBERS[name], seed=1)
    a[5] = 0
    norm = np.linalg.norm(a, axis=1)
    rows = [
        (name, "dot(a, b)", (a * b).sum(1)),
        (name, "dot(a.x, b.x)", a[:, 0] * b[:, 0]),
        (name, "length(a)", norm),
        (name, "len(a.xy)", np.hypot(a[:, 0], a[:, 1])),
        (name, "distance(a, b)", np.linalg.norm(a - b, axis=1)),
        (f"{name}4", "normalize(a)", a / np.where(norm == 0, 1, norm)[:, None]),
        (f"{name}3", "cross(a.xyz, b.xyz)", np.cross(a[:, :3], b[:, :3])),
        (f"{name}4", "lerp(a, b, 1.5)", a + 1.5 * (b - a)),
        (f"{name}4", "clamp(a, 0, b.x)", np.minimum(np.maximum(a, 0), b[:, :1])),
        ("int", "any(a)", a.any(1)),
        ("int", "all(a > -1)", (a > -1).all(1)),
        ("int4", "isnan(sqrt(a))", a < 0),
    ]
    results = tabulate(compile_kernels, f"{name}4 a<>, {name}4 b<>", rows, a, b)
    for (_, expression, wanted), got in zip(rows, results, strict=True):
        np.testing.assert_allclose(got, wanted, 0, 20 * np.finfo(a.dtype).eps, err_msg=expression)


def _exact_length(vector):
    return sum(Decimal(float(part)) ** 2 for part in vector).sqrt()


@pytest.mark.parametrize("name", FLOATS)
def test_lengths_and_directions_at_every_magnitude(compile_kernels, name):
    info, rng = np.finfo(NUMBERS[name]), np.random.default_rng(2)
    exponents = rng.permutation(np.arange(info.minexp - info.nmant, info.maxexp + 1))
    a = np.ldexp(rng.uniform(-1, 1, (len(exponents), 3)), exponents[:, None]).astype(info.dtype)
    a[::7, 1] = 0
    a[:3] = [[info.max, -info.max, 0], [0, info.smallest_subnormal, 0], [0, 0, 0]]
    lengths = [_exact_length(vector) for vector in a]
    units = [[Decimal(float(p)) / (r or 1) for p in v] for v, r in zip(a, lengths, strict=True)]
    rows = [
        (name, "length(a)", lengths),
        (name, "len(a.xz)", [_exact_length(vector) for vector in a[:, ::2]]),
        (name, f"distance({name}4(a, 1), {name}4(0, 0, 0, 1))", lengths),
        (f"{name}3", "normalize(a)", units),
        (name, "normalize(a.x)", np.sign(a[:, 0])),
    ]
    results = tabulate(compile_kernels, f"{name}3 a<>", rows, a)
    for (_, expression, wanted), got in zip(rows, results, strict=True):
        wanted = np.array(wanted, float).astype(info.dtype)
        np.testing.assert_allclose(
            got, wanted, 2 * info.eps, info.smallest_subnormal, err_msg=expression
        )


def test_lengths_of_constants_and_of_what_is_not_finite(compile_kernels):
    m = compile_kernels("""
        const float2 table[] = {normalize(float2(3e20, 4e20)), length(float2(3e-25, 4e-25))};
        kernel void k(float2 a<>, int i<>, out float r<>, out float2 t<>) {
            r = length(a);
            t = table[i];
        }
        reduce void longest(float2 a<>, reduce float r<>) { if (length(a) > r) r = length(a); }""")
    lengths, table = m.k([[np.inf, 1], [0, -np.inf], [np.nan, 1e30], [0, np.nan]], [0, 1, 0, 1])
    np.testing.assert_array_equal(lengths, [np.inf, np.inf, np.nan, np.nan])
    np.testing.assert_allclose(table[:2], [[0.6, 0.8], [5e-25, 5e-25]], 3e-7)
    np.testing.assert_allclose(m.longest([[1, 1], [3e20, 4e20], [3e-25, 0]]), 5e20, 3e-7)


@pytest.mark.parametrize("name", FLOATS)
def test_interpolation_between_the_ends_of_the_range(compile_kernels, name):
    top = NUMBERS[name](1.5 * 2.0 ** (np.finfo(NUMBERS[name]).maxexp - 1))
    t = np.linspace(0, 1, 9, dtype=top.dtype)
    rows = [
        (name, "smoothstep(-top, top, top * (2 * t - 1))", t * t * (3 - 2 * t)),
        (name, "smoothstep(top, -top, top * (1 - 2 * t))", t * t * (3 - 2 * t)),
    ]
    check_table(compile_kernels, f"{name} top, {name} t<>", rows, top, t)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_functions_whose_intermediates_would_overflow(dtype):
    top = np.finfo(dtype).max
    signs = np.array([1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j], dtype)
    cases = dict.fromkeys([np.log, np.arcsin, np.arccos, np.arctanh], signs * (0.9 * top))
    for function, beyond in (np.exp, 0.2), (np.sinh, 0.9), (np.cosh, 0.9):
        cases[function] = (signs.real * (np.log(top) + beyond) + 0.8j * signs.imag).astype(dtype)
    cases[np.arctanh] = np.append(cases[np.arctanh], dtype(1 + 1j * np.finfo(dtype).tiny))
    tolerance = 100 * np.finfo(dtype).eps
    for function, z in cases.items():
        got, wanted = function(ps.stream(z)).numpy(), function(z)
        assert np.isfinite(wanted).all()
        np.testing.assert_allclose(got / 4, wanted / 4, tolerance, 1e-30, err_msg=function.__name__)


def _small_integer_rows(name):
    """An argument for a parameter called `a`, and rows that use it."""
    info = np.iinfo(INTEGERS[name])
    small = noise((211, 3), info.dtype)
    small[:3] = [[info.min] * 3, [info.max] * 3, [info.min, info.max, 1]]
    a, b = small.astype(np.int64), np.roll(small, 1, axis=1).astype(np.int64)
    rows = [
        ("long", "dot(a, a)", (a * a).sum(1)),
        ("double", "dot(a, a.zxy)", (a * b).sum(1)),
        ("long", "dot(abs(a), a)", (abs(a) * a).sum(1)),
        ("int3", "abs(a)", abs(a)),
        ("int3", "max(a.zxy, abs(a))", np.maximum(b, abs(a))),
        ("int3", "abs(a) - abs(a.zxy)", abs(a) - abs(b)),
        ("int3", "(abs(a) + a >> 1) < abs(a.zxy)", (abs(a) + a >> 1) < abs(b)),
        ("int3", "clamp(-abs(a), a, abs(a.zxy))", np.minimum(np.maximum(-abs(a), a), abs(b))),
        ("int3", "mul_hi(abs(a), a.zxy)", abs(a) * b >> info.bits),
        ("int", "clz(abs(a.x))", [info.bits - p.bit_length() for p in a[:, 0].tolist()]),
    ]
    return small, rows


@pytest.mark.parametrize("names", [["char", "ushort"], ["uchar", "short"]])
def test_small_integers_lose_no_value(compile_kernels, names):
    (a, rows), (b, others) = map(_small_integer_rows, names)
    rows += [(kind, re.sub(r"\ba\b", "b", text), wanted) for kind, text, wanted in others]
    check_table(compile_kernels, f"{names[0]}3 a<>, {names[1]}3 b<>", rows, a, b)


def test_the_peak_of_shorts(compile_kernels):
    m = compile_kernels("""
        reduce void wide(short x<>, reduce int p<>) { p = max(p, abs(x)); }
        reduce void narrow(short x<>, reduce ushort p<>) { if (abs(x) > p) p = abs(x); }""")
    x = np.array([5, -32768, 32767], "int16")
    assert m.wide(x) == m.narrow(x) == 32768
    assert_same(abs(ps.stream(x)).numpy(), abs(x))  # Arithmetic on streams wraps, as NumPy's does.


def _integer_rows(name, a, b):
    """Expected values come from Python's unbounded integers."""
    dtype = INTEGERS[name]
    bits = np.iinfo(dtype).bits
    functions = {
        "abs(A)": lambda p, q: abs(p),
        "sign(A)": lambda p, q: (p > 0) - (p < 0),
        "min(A, B)": min,
        "max(A, B)": max,
        "popcount(A)": lambda p, q: (p % 2**bits).bit_count(),
        "clz(A)": lambda p, q: bits - (p % 2**bits).bit_length(),
        "rotate(A, B)": lambda p, q: (p % 2**bits) * (2**bits + 1) << q % bits >> bits,
        "mul_hi(A, B)": lambda p, q: p * q >> bits,
    }
    for expression, function in functions.items():
        values = map(function, a.astype(dtype).tolist(), b.astype(dtype).tolist())
        wanted = np.array([value % 2**64 for value in values], np.uint64).astype(dtype)
        yield name, expression.replace("A", f"({name})a").replace("B", f"({name})b"), wanted


@pytest.mark.parametrize(
    "names", [["char", "ushort", "int", "ulong"], ["uchar", "short", "uint", "long"]]
)
def test_integer_functions_work_at_their_types_own_width(compile_kernels, names):
    edges = np.array([0, 1, -1, 8, 64, -(2**7), -(2**15), -(2**31), -(2**63), 2**63 - 1])
    a = np.concatenate([edges.repeat(10), noise(211, np.int64) >> np.arange(211) % 64])
    b = np.concatenate([np.tile(edges, 10), noise(211, np.int64, seed=1)])
    rows = [row for name in names for row in _integer_rows(name, a, b)]
    check_table(compile_kernels, "long a<>, long b<>", rows, a, b)


def test_bit_casts_mixed_arguments_and_c_spellings(compile_kernels):
    x, i = noise((37, 2)), noise((37, 2), np.int32) >> 2 & 0x3FFFFFFF
    rows = [
        ("int2", "as_int2(x)", x.view(np.int32)),
        ("uint", "as_uint(x.y)", x.view(np.uint32)[:, 1]),
        ("float2", "as_float2(i)", i.view(np.float32)),
        ("long", "as_long((double)x.x)", x[:, 0].astype(np.float64).view(np.int64)),
        ("double", "as_double((long)i.x << 32)", (i[:, 0].astype(np.int64) << 32).view(np.float64)),
        ("int", "dot(i, i.yx)", 2 * i[:, 0] * i[:, 1]),
        ("int2", "max(i, 1 << 28) / 3", np.maximum(i, 1 << 28) // 3),
        ("int2", "clamp(i, 1 << 26, 1 << 28)", i.clip(1 << 26, 1 << 28)),
        ("float2", "min(x, 0)", np.minimum(x, 0)),
        ("double2", "max((double2)x, 0.1)", np.maximum(x.astype(np.float64), 0.1)),
        ("float2", "sqrtf(fabsf(x))", np.sqrt(np.abs(x))),
        ("float2", "fminf(floorf(x), x.yx)", np.minimum(np.floor(x), x[:, ::-1])),
        ("float", "sqrt(i.x & 255)", np.sqrt((i[:, 0] & 255).astype(np.float32))),
    ]
    check_table(compile_kernels, "float2 x<>, int2 i<>", rows, x, i)


def test_fast_math_stays_close_on_ordinary_values(compile_kernels):
    source = """kernel void k(float x<>, out float4 r<>) {
        r = float4(exp(x) / x, log(x) + sqrt(x), sin(x) * cos(x), pow(x, 1.5) * rsqrt(x)); }"""
    x = np.linspace(0.1, 3, 1009)
    wanted = np.stack([np.exp(x) / x, np.log(x) + np.sqrt(x), np.sin(x) * np.cos(x), x], axis=1)
    np.testing.assert_allclose(compile_kernels(source, fast_math=True).k(x), wanted, 1e-3, 1e-3)


@pytest.mark.parametrize("schedule", ["cpu"], indirect=True)
@pytest.mark.parametrize("fast_math", [False, True])
@pytest.mark.parametrize("kind", ["float", "double"])  # A double halves the lanes.
def test_rsqrt_over_every_magnitude(compile_kernels, fast_math, kind):
    source = f"kernel void k(float x<>, out {kind} r<>) {{ r = rsqrt(x); }}"
    kernel = compile_kernels(source, fast_math=fast_math).k
    least = 0x00800000 if fast_math else 1
    x = np.arange(least, 0x7F800000, 4099, dtype="uint32").view("float32")
    exact = 1 / np.sqrt(x.astype("float64"))
    errors = np.abs(kernel(x) - exact) / np.spacing(exact.astype("float32"))
    assert errors.max() <= (8192 if fast_math else 2)
    np.testing.assert_array_equal(kernel([0, np.inf, -1, np.nan]), [np.inf, 0, np.nan, np.nan])
