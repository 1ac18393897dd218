"""C99's complex numbers, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pystream as ps

pytest_plugins = ["placement"]

FUNCTIONS = {
    **{f"c{name}(z)": getattr(np, name) for name in ("exp", "log", "sqrt", "abs", "real", "imag")},
    **{f"c{name}(z)": getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"ca{name}(z)": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan")},
    **{f"ca{name}h(z)": getattr(np, f"arc{name}h") for name in ("sin", "cos", "tan")},
    "carg(z)": np.angle,
    "conj(z)": np.conj,
    "cproj(z)": np.copy,
    "sqrt(z) * abs(z)": lambda z: np.sqrt(z) * abs(z),
    "cpow(z, 0.5 + I / 4)": lambda z: z ** (0.5 + 0.25j),
    "(2 - z) / (z * I + 7) - 3 / z": lambda z: (2 - z) / (z * 1j + 7) - 3 / z,
}

m = ps.compile("""
struct Wave { float complex amplitude; double _Complex modes[2]; };
const double complex turn = 0.1 + 0.2 * I;

kernel void rotate(float complex z<>, float angle, out float complex r<>) {
    r = z * cexp(I * angle);
}
kernel void update(complex float z<>, float complex c, out float complex r<>) {
    r = z; r *= c; r += 1; r /= 2; r -= I; r *= I; r = -r;
}
kernel void precise(int k<>, out double complex r<>) { r = cexp(2 * M_PI * I * k / 7) + turn; }
kernel void tests(float complex z<>, out int4 r<>) { r = int4(z == I, z != 2, !z, z ? 1 : 0); }
kernel void swap(Wave w<>, out Wave r<>) { r.amplitude = w.modes[1]; r.modes[0] = w.amplitude; }
kernel void spread(int i<>, float complex g[], out float complex s[]) { s[i] += g[i] * g[0]; }
kernel void extremes(float complex z<>, out float complex r<>[3]) {
    r[0] = z / z; r[1] = csqrt(z); r[2] = clog(z);
}
reduce void total(float complex z<>, reduce double complex r<>) { r += z; }
reduce void product(double complex z<>, reduce double complex r<>) { r *= z; }
""")


def whole(*shape):
    parts = np.random.default_rng(0).integers(-4, 5, (2, *shape))
    return (parts[0] + 1j * parts[1]).astype("complex64")


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_functions_on_both_sides_of_their_cuts(dtype):
    body = "".join(f"r[{i}] = {call};" for i, call in enumerate(FUNCTIONS))
    kernel = ps.compile(f"""template <typename T>
        kernel void k(T complex z<>, out T complex r<>[{len(FUNCTIONS)}]) {{ {body} }}""").k
    parts = np.array([0, 1e-6, 0.3, 0.999, 1.25, 4, 30])
    z = np.zeros((14, 14), dtype)
    z.real, z.imag = np.meshgrid(*[np.concatenate([parts, -parts])] * 2)
    z = z[z != 0]
    results = kernel(z)
    assert results.dtype == dtype
    for (call, function), result in zip(FUNCTIONS.items(), results.T, strict=True):
        expected = function(z.astype("complex128"))
        assert_allclose(result, expected, rtol=24 * np.finfo(dtype).eps, err_msg=call)


def test_arguments(place):
    z = whole(5, 7)
    result = m.rotate(place(z), 0.5)
    assert (result.dtype, result.shape) == (z.dtype, z.shape)
    assert_allclose(result, z * np.exp(0.5j), rtol=1e-6)
    assert_array_equal(m.update(place(z), 2 - 3j), -1j * ((z * (2 - 3j) + 1) / 2 - 1j))


def test_real_data_becomes_complex():
    assert_array_equal(m.update([[1, 2], [3, 4]], 2), m.update(np.complex64([[1, 2], [3, 4]]), 2))
    assert m.rotate(3, 0, domain=2).tolist() == [3, 3]
    with pytest.raises(ps.ArgumentError, match="expected complex64, got float32"):
        m.rotate(ps.zeros((4, 2), "float32"), 0)
    with pytest.raises(ps.ArgumentError, match="expected a complex number"):
        m.update([1], (1, 2))


def test_literals_take_the_precision_of_their_use():
    k = np.arange(7)
    assert_allclose(m.precise(k), np.exp(2j * np.pi * k / 7) + 0.1 + 0.2j, rtol=1e-14)


def test_comparisons_and_truth():
    assert m.tests([1j, 2, 0]).tolist() == [[1, 1, 0, 1], [0, 0, 0, 1], [0, 1, 1, 0]]


def test_fields(place):
    waves = np.zeros(9, [("amplitude", "complex64"), ("modes", "complex128", 2)])
    assert waves.dtype == m.dtype("Wave")
    waves["amplitude"], waves["modes"] = whole(9), whole(9, 2)
    result = np.asarray(m.swap(place(waves)))
    assert_array_equal(result["amplitude"], waves["modes"][:, 1])
    assert_array_equal(result["modes"][:, 0], waves["amplitude"])


def test_scatters_and_reductions():
    g = whole(5)
    assert_array_equal(m.spread(np.arange(500) % 5, g, np.zeros_like(g)), 100 * g * g[0])
    z = whole(40, 30)
    assert m.total(z, initial=1j) == z.sum() + 1j
    assert_array_equal(m.total(z, axis=0), z.sum(0))
    assert_array_equal(m.total.scan(z[0]), z[0].cumsum())
    turns = np.exp(1j * np.arange(500))
    assert_allclose(m.product(turns), turns.prod(), rtol=1e-12)


def test_in_blocks_and_fused():
    z = whole(4000)
    assert_array_equal(ps.chunked(m.update, z, 2j, chunk_bytes=8192), m.update(z, 2j))
    assert ps.chunked(m.total, z, chunk_bytes=8192) == z.sum()
    fused = ps.fuse(lambda s: m.update(m.update(s, 2j) + 1, 3))
    assert_array_equal(fused(ps.stream(z)), m.update(m.update(z, 2j) + 1, 3))


def test_nothing_overflows_on_the_way():
    z = np.complex64([1e38 + 1e38j, -3e38 + 1e30j, 1e-37 - 2e-37j])
    wide = z.astype("complex128")
    assert_allclose(m.extremes(z).T, [[1, 1, 1], np.sqrt(wide), np.log(wide)], rtol=1e-6)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("z < 1;", "'<' needs a number or a vector, but got float complex"),
        ("z.x;", "creal, cimag and cabs give its parts"),
        ("floor(z);", "'floor' needs a number or a vector"),
        ("z = float2(1, 2);", "cannot convert float2 to float complex without a cast"),
        ("z * float2(1, 2);", "needs a complex or real number, but got float2"),
        ("int complex n;", "float or double, not int"),
        ("s[0] *= z;", "cannot update 's' atomically"),
    ],
)
def test_errors(body, message):
    with pytest.raises(ps.CompileError, match=message):
        ps.compile(f"kernel void k(float complex z<>, out float complex s[]) {{ {body} }}")


def test_losing_the_imaginary_part_is_a_warning():
    with pytest.warns(ps.CompileWarning, match="loses its imaginary part"):
        kernel = ps.compile("kernel void k(float complex z<>, out float r<>) { r = z; }").k
    assert kernel([2 + 3j]).tolist() == [2]


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_division_of_the_largest_numbers(dtype):
    divide = ps.compile("""
        template <typename T>
        kernel void divide(T z<>, T w<>, out T r<>) { r = z / w; }
    """).divide
    huge = float(np.finfo(dtype).max)
    z, w = np.array([[1 + 1j, 0.25, 1 - 1j], [1 + 1j, 1 - 1j, 0.5 + 1j]])
    np.testing.assert_allclose(divide(*np.array([z * huge, w * huge], dtype)), z / w, rtol=1e-6)
    by_small = divide(np.array(z * huge, dtype), 2 + 2j)
    np.testing.assert_allclose(by_small, z / (2 + 2j) * huge, rtol=1e-6)
