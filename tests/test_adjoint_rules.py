"""The derivative of each built-in, ufunc and decomposition, at ordinary points and at edges."""

import functools

import numpy as np
import pytest
from adjoint_checks import check, pull_back, slopes
from documented_ufuncs import UFUNCS

import pystream as ps
from pystream._arrays import source

RNG = np.random.default_rng(7)


def assert_all_match(scalar, expressions, x, y, before=""):
    """One kernel, in which each instance takes the expression that its index names."""
    cases = "".join(f"case {n}: o = {each}; break;\n" for n, each in enumerate(expressions))
    k = ps.compile(f"""{before}
        kernel void k({scalar} x<>, {scalar} y<>, int which<>, out {scalar} o<>) {{
            int e; double t, u;
            switch (which) {{ {cases} }}
        }}""").k
    which = np.repeat(np.arange(len(expressions), dtype="i4"), len(x))
    inputs = [np.tile(each, len(expressions)) for each in (x, y)]
    units = (1, 1j) if x.dtype.kind == "c" else (1,)

    def plain(array):
        return array.view("f8").reshape(-1, 2) if scalar == "double2" else array

    def values(*arguments):
        return k(*map(plain, arguments), which).view(x.dtype).ravel()

    args = [*map(plain, inputs), which, plain(np.zeros_like(inputs[0]))]
    for seed in units:
        seeds = {3: plain(np.full_like(inputs[0], seed))}
        found = pull_back(k, args, which.shape, seeds, [0, 1])
        for side in (0, 1):
            expected = 0
            for unit in units:
                h = [1e-6 * unit * (side == i) for i in (0, 1)]
                change = values(*map(np.add, inputs, h)) - values(*map(np.subtract, inputs, h))
                expected = expected + unit * (change / seed).real / 2e-6
            ours = found[side].view(x.dtype).ravel() if side in found else 0
            is_right = np.isclose(ours, expected, rtol=1e-6, atol=1e-7)
            assert not {expressions[n] for n in which[~is_right]}


SMOOTH = """acos asin asinh atan atanh cos cosh degrees erf erfc exp exp2 expm1 log1p radians sin
    sinh tan tanh"""
AWAY_FROM_ZERO = "abs cbrt ceil floor frac rint round saturate sign trunc lgamma tgamma"
POSITIVE = "log log10 log2 rsqrt sqrt"
BINARY = "atan2 copysign fmod hypot max min nextafter step"


def test_real_functions_through_zero():
    expressions = [f"{name}(x)" for name in SMOOTH.split()]
    expressions += ["ldexp(x, 5)", "modf(x, t) + t", "(sincos(x, t, u), t * 2 + u)", "pow(x, 2)"]
    expressions += ["pow(x, 3)", "lerp(x, y, x)", "fma(x, y, y)", "smoothstep(-y * y, 2, x)"]
    expressions += ["abs(x)", "max(x, 0)", "clamp(x, -1, 0)", "nextafter(x, y)", "hypot(x, x)"]
    expressions += ["max(x, 0) + log1p(exp(-abs(x)))", "length(double2(x, 0))"]
    x = np.array([-0.9, -0.3, 0, 0.2, 0.7])
    assert_all_match("double", expressions, x, x + 1.2)


def test_real_functions_elsewhere():
    expressions = [f"{name}(x)" for name in AWAY_FROM_ZERO.split()]
    expressions += [f"{name}(x * x)" for name in POSITIVE.split()]
    expressions += [f"{name}(x, y)" for name in BINARY.split()]
    expressions += [
        "acosh(1 + x * x)",
        "pow(x * x, y)",
        "frexp(x, e) * e",
        "clamp(y, x, 2 * x * x)",
    ]
    expressions += ["x % y", "smoothstep(x, 9, y)", "modf(x, t)", "with_derivative(x * y, y * x)"]
    x = np.array([-7.3, -2.6, -0.3, 0.2, 0.7, 1.4, 8.1])
    assert_all_match("double", expressions, x, np.array([1.7, -0.9, 2.3, -3, 0.3, 0.8, -2]))


COMPLEX = """cabs carg cimag creal cacos casin casinh catan catanh ccos ccosh cexp clog conj cproj
    csin csinh csqrt ctan ctanh"""
# On both axes and on the diagonals, where formulas change, but on no branch cut.
POINTS = np.array([0.5, 0.6j, -0.3j, 0.7 + 0.7j, -0.4 + 0.4j, -2 - 1.5j, 3 + 0.1j])
OTHERS = np.array([0.5j, 1, 2, -3, 1 + 1j, 0.5, 0.3 - 2j])


def test_complex_functions():
    expressions = [f"{name}(x)" for name in COMPLEX.split()]
    expressions += ["cacosh(x + 1.5)", "cpow(x, y)", "x * y", "x / y", "cexp(I * creal(x))"]
    assert_all_match("double complex", expressions, POINTS, OTHERS)


def calls_of_ufuncs(dtype, skipped):
    """The calls that operators make, and the source that those need."""
    calls = set()
    for ufunc in UFUNCS:
        name, code = ufunc.__name__, np.dtype(dtype).char
        if name in skipped.split() or f"{code * ufunc.nin}->{code}" not in ufunc.types:
            continue
        for is_constant in (False, True):
            inputs = [source.Input(np.dtype(dtype), np.dtype(dtype), is_constant)] * ufunc.nin
            calls.add(source._expression(name, inputs)[0].replace("x1", "x").replace("x2", "y"))
    defines = source._defines(np.dtype(dtype)).items()
    return sorted(calls), "".join(
        f"#define {a} {b}\n" for a, b in defines
    ) + source._helpers_source()


def test_real_ufuncs():
    calls, before = calls_of_ufuncs("f8", "arccosh arcsinh arctanh")
    x, y = np.array([0.3, 0.7, 0.4, 0.9, 0.8]), np.array([2, 3, 1, 0.5, -1.0])
    assert_all_match("double", calls, x, y, before)


@pytest.mark.parametrize(
    ("name", "inputs", "expected"),
    [
        ("arcsinh", [0], [1]),
        ("arctanh", [0], [1]),
        ("arccosh", [1.25], [4 / 3]),
        ("logaddexp", [2, 2], [0.5, 0.5]),
        ("remainder", [6, 3], [1, -2]),
        ("cbrt", [0], [np.inf]),
    ],
)
def test_special_cases_of_real_ufuncs(name, inputs, expected):
    f8 = np.dtype("f8")
    k = source.build_kernel(name, (source.Input(f8, f8, False),) * len(inputs), f8, f8, False)
    np.testing.assert_allclose(np.ravel(slopes(k, *np.array(inputs, f8)[:, None])), expected)


@pytest.mark.slow
def test_complex_ufuncs():
    calls, before = calls_of_ufuncs("c16", "rint arccosh")
    calls.append(
        "with_derivative(complex_arccosh(x + C(2, 0)), model_complex_arccosh(x + C(2, 0)))"
    )
    assert_all_match("double2", calls, POINTS, OTHERS, before)


INF, NAN = np.inf, np.nan
EDGES = [
    ("pow(x, y)", (0, 2), (0, 0)),
    ("pow(x, y)", (0, 1), (1, 0)),
    ("pow(x, y)", (0, 0), (0, 0)),
    ("pow(x, y)", (-2, 3), (12, NAN)),
    ("sqrt(x)", (0, 0), (INF, 0)),
    ("sqrt(x) * y", (0, 0), (0, 0)),
    ("sqrt(max(x, 0))", (-1, 0), (0, 0)),
    ("max(x, y)", (1, 1), (0.5, 0.5)),
    ("max(x, y)", (NAN, 1), (0, 1)),
    ("min(x, x)", (1, 1), (1, 0)),
    ("(t = y * log(x), x > 0 ? t * t : y)", (-1, 2), (0, 1)),
    ("(t = y / x, x != 0 ? t : x)", (0, 2), (1, 0)),
    ("x > 0 ? y * y * y : x", (-1, INF), (1, 0)),
    ("normalize(float2(x, y)).x + distance(float2(x, y), 0) + atan2(x, y)", (0, 0), (0, 0)),
    ("length(float2(x, y))", (3e30, 4e30), (0.6, 0.8)),
    ("length(float2(x, y))", (3e-30, 4e-30), (0.6, 0.8)),
    ("with_derivative(round(x), x) + with_derivative(y, 0)", (0.3, 1), (1, 0)),
    ("with_derivative(as_float(as_int(x) + (1 << 23)), 2 * x)", (3, 1), (2, 0)),
    ("creal(cpow(CMPLX(x, y), 1))", (0, 0), (1, 0)),
]


def test_edges():
    cases = "".join(f"case {n}: o = {each[0]}; break;\n" for n, each in enumerate(EDGES))
    k = ps.compile(f"""kernel void k(float x<>, float y<>, out float o<>) {{
        float t;
        switch (position()) {{ {cases} }}
    }}""").k
    found = slopes(k, *np.array([each[1] for each in EDGES], "f4").T)
    for (expression, point, expected), *ours in zip(EDGES, *found, strict=True):
        np.testing.assert_allclose(ours, expected, rtol=1e-6, err_msg=f"{expression} at {point}")


DECOMPOSITIONS = {
    "svd": "svd(A, U, s, V); B = U @ diag(s * s * s + s) @ transpose(V) + U @ transpose(V);",
    "polar": "polar(A, U, V); B = U + V * V;",
    "eigh": "eigh(A, s, V); B = V @ diag(exp(s)) @ transpose(V);",
    "solve": "B = outer(solve(A, A[0] * A[1]), A[1]);",
}


@functools.cache
def decomposition(name, size, scalar="double"):
    matrix = f"{scalar}{size}x{size}"
    return ps.compile(f"""#include "linalg.br"
        kernel void k({matrix} A<>, out {matrix} B<>) {{
            {matrix} U, V; {scalar}{size} s; {DECOMPOSITIONS[name]}
        }}""").k


def repeated_values(size):
    turn = np.linalg.qr(RNG.normal(size=(size, size)))[0]
    spectra = np.array([[1, 1, 1], [2, 0.5, 0.5], [1.5, 1.5, 1], [1, 1 + 1e-13, 1 - 1e-9]])
    diagonals = [np.diag(each[:size]) for each in spectra]
    return np.array(diagonals + [turn @ each @ turn.T for each in diagonals])


@pytest.mark.parametrize("size", [2, 3])
@pytest.mark.parametrize("name", DECOMPOSITIONS)
def test_decompositions(name, size):
    for matrices in (RNG.normal(size=(8, size, size)), repeated_values(size)):
        check(decomposition(name, size), matrices, 0 * matrices, wanted=[0], tolerance=3e-6)


def test_floats_at_repeated_singular_values():
    matrices = repeated_values(3)
    found = slopes(decomposition("svd", 3, "float"), matrices.astype("f4"))
    np.testing.assert_allclose(found, slopes(decomposition("svd", 3), matrices), atol=0.02)


def test_eigenvalues_that_are_all_zero():
    check(decomposition("eigh", 3), np.zeros((8, 3, 3)), np.zeros((8, 3, 3)), wanted=[0])


def test_a_gradient_that_rounding_has_lost():
    k = decomposition("eigh", 3)
    matrices = repeated_values(3)
    check(k, matrices * 1e-3, 0 * matrices, wanted=[0], tolerance=1e-4)
    with pytest.raises(ps.GradientError, match=r":3:.*lost in rounding"):
        check(k, matrices * 1e-8, 0 * matrices, wanted=[0])


REBUILD = "double3x3 T = transpose(V); for (int k = 0; k < {}; k++) B += {} * outer(T[k], T[k]);"
# With the pairs of values that may not tie: the first and second, and the second and third.
USES_OF_VECTORS = [
    ("B = V;", (True, True)),
    ("B[0] = transpose(V)[0];", (True, False)),
    ("B = outer(transpose(V)[2], transpose(V)[2]);", (False, True)),
    ("B = V @ diag(A[0]) @ transpose(V);", (True, True)),
    ("B = V @ diag(exp(diag(transpose(V) @ A @ V))) @ transpose(V);", (True, True)),
    ("for (int k = 0; k < 9; k++) B[0][1] += V[0][k % 3] * log(s[k % 3]) * V[1][k % 3];", ()),
    ("B = V @ diag(diag(transpose(V) @ A @ V)) @ transpose(V);", (True, True)),
    (
        "s = diag(transpose(V) @ A @ V); B = V @ diag(s - (s.x + s.y + s.z)) @ transpose(V);",
        (True, True),
    ),
    ("B[0][0] = (transpose(V) @ A @ V)[1][0];", (True, True)),
    (REBUILD.format("3", "dot(T[k], A @ T[k])"), (True, True)),
    (REBUILD.format("2 + (s.z > 0)", "dot(T[k], A @ T[k])"), (True, True)),
    (REBUILD.format("2 + (s.z > 0)", "log(s[k])"), ()),
    (REBUILD.format("3", "log(s[k])") + "B = B @ A @ B;", ()),
]


@pytest.mark.parametrize(("use", "fatal_ties"), USES_OF_VECTORS)
def test_results_that_turn_with_tied_vectors(use, fatal_ties):
    k = ps.compile(f"""#include "linalg.br"
        kernel void k(double3x3 A<>, out double3x3 B<>) {{
            double3x3 V; double3 s; eigh(A, s, V); {use}
        }}""").k
    turn = np.linalg.qr(RNG.normal(size=(3, 3)))[0]
    for pair, values in enumerate([[1, 1 + 1e-12, 2], [1, 2, 2]]):
        matrices = (turn * values @ turn.T)[None]
        if fatal_ties and fatal_ties[pair]:
            with pytest.raises(ps.GradientError, match=r":3:.*two values of this eigh"):
                check(k, matrices, 0 * matrices, wanted=[0])
        else:
            check(k, matrices, 0 * matrices, wanted=[0], tolerance=3e-6)


def test_a_matrix_that_a_later_kernel_puts_together():
    m = ps.compile("""#include "linalg.br"
        kernel void split(float2x2 A<>, out float2x2 U<>, out float2 s<>, out float2x2 V<>) {
            svd(A, U, s, V);
        }
        reduce void shear(float2x2 U<>, float2 s<>, float2x2 V<>, reduce float sum<>) {
            sum += (U @ diag(s - 1) @ transpose(V) + U @ transpose(V))[0][1];
        }""")
    gradient = ps.grad(lambda A: m.shear(*m.split(A)))
    matrices = np.array([[[2, 1], [0, 1]], [[1, 0], [0, 1.01]]], "f4")
    np.testing.assert_allclose(gradient(matrices), [[[0, 1], [0, 0]]] * 2, atol=1e-4)
    matrices[1, 1, 1] = 1
    with pytest.raises(ps.GradientError, match=r":3:.*position \(1,\): two values of this svd"):
        gradient(matrices)
