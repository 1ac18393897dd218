"""Small matrices, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pystream as ps

pytest_plugins = ["placement"]

m = ps.compile("""
struct Particle { float2 at; float2x2 F; float2x3 history[2]; };

kernel void mix(float2x3 A<>, float2x3 B, float k, out float2x3 r<>) {
    r = -A * B + k / (abs(A) + 1) - 2;
    r *= 3;
}
kernel void products(float2x3 A<>, double3x4 B<>, float3 v<>, out double2x4 AB<>, out float2 Av<>,
                     out double4 vB<>, out float vv<>, out float3x2 T<>) {
    AB = A @ B; Av = mul(A, v); vB = v @ B; vv = v @ v; T = transpose(A);
}
template <typename T, int N>
kernel void square(mat<T, N, N> A<>, out T det<>, out mat<T, N, N> inv<>, out T sum<>,
                   out mat<T, N, N> rest<>) {
    det = determinant(A); inv = inverse(A); sum = trace(A);
    rest = outer(A[0], A[1]) + diag(diag(A));
}
kernel void build(float a<>, out float2x2 r<>[5]) {
    float2x2 rows = {{1, a}, {2}}, flat = {1, 2, a};
    r[0] = rows; r[1] = flat; r[2] = float2x2(float2(a, 1), 2, 3); r[3] = a;
    r[4] = a > 0 ? rows : 7;
}
kernel void pick(float3x2 A<>, int i<>, int j<>, out float3x2 r<>, out float2 row<>) {
    row = A[i].yx;
    r = A; r[i][j] += 100; r[2 - i].x = A[i][1 - j];
}
kernel void step(Particle p<>, out Particle q<>) { q = p; q.F = p.F @ p.F; q.history[1][0].z = 9; }
kernel void spread(int i<>, float2x2 g[], out float2x2 s[]) { s[i] += g[i]; s[0][i % 2][1] -= 1; }
kernel void keep(float2x2 A<>, vout[1] float2x2 r<>) { if (A[0][0] > 0) { r = A; push(r); } }
kernel void twice(float3x3 A<>, out float3x3 r<>) { r = 2 * transpose(A); }
kernel void shifted(float3x3 g[], out float3x3 r<>) { r = g[position(0) + 1] - g[position(0)]; }
reduce void inertia(float3 v<>, reduce float3x3 r<>) { r += outer(v, v); }
reduce void chain(float2x2 A<>, reduce float2x2 r<>) { r = r @ A; }
""")


def whole(*shape, dtype="float32"):
    """Small whole numbers, whose sums and products are exact."""
    return np.random.default_rng(sum(shape)).integers(-4, 5, shape).astype(dtype)


def test_operators_work_on_each_component(place):
    a, b = whole(37, 2, 3), whole(2, 3)
    expected = 3 * (-a * b + 0.5 / (abs(a) + 1) - 2)
    assert_allclose(m.mix(place(a), b, 0.5), expected, rtol=1e-6)


def test_products():
    a, b, v = whole(37, 2, 3), whole(37, 3, 4, dtype="float64"), whole(37, 3)
    expected = a @ b, (a @ v[..., None])[..., 0], (v[:, None] @ b)[:, 0], (v * v).sum(1)
    for result, wanted in zip(m.products(a, b, v), (*expected, a.swapaxes(1, 2)), strict=True):
        assert_array_equal(result, wanted)


@pytest.mark.parametrize(("dtype", "n"), [("float32", 2), ("float32", 3), ("float64", 4)])
def test_functions_of_square_matrices(dtype, n):
    a = whole(20, n, n, dtype=dtype) + 12 * np.eye(n, dtype=dtype)
    det, inv, total, rest = m.square(a)
    assert_allclose(det, np.linalg.det(a), rtol=1e-6)
    assert_allclose(inv, np.linalg.inv(a), atol=np.finfo(dtype).eps)
    assert_array_equal(total, np.trace(a, axis1=1, axis2=2))
    assert_array_equal(rest, a[:, 0, :, None] * a[:, 1, None, :] + a * np.eye(n))
    for scale in (2.0**-80, 2.0**80):
        assert_array_equal(m.square(a * np.float32(scale))[1] * scale, inv)


def test_constructors():
    expected = [[1, 5, 2, 0], [1, 2, 5, 0], [5, 1, 2, 3], [5, 5, 5, 5], [1, 5, 2, 0]]
    result = m.build([5, -1])
    assert_array_equal(result[0].reshape(5, 4), expected)
    assert_array_equal(result[1, 4], 7)


def test_subscripts_that_vary():
    a, n = whole(36, 3, 2), np.arange(36)
    i, j = n % 3, n % 2
    expected = a.copy()
    expected[n, i, j] += 100
    expected[n, 2 - i, 0] = a[n, i, 1 - j]
    result, row = m.pick(a, i, j)
    assert_array_equal(result, expected)
    assert_array_equal(row, a[n, i, ::-1])
    with pytest.raises(ps.BoundsError):
        m.pick(a, i + 1, j)


def test_fields(place):
    p = np.zeros(19, m.dtype("Particle"))
    assert (p["F"].shape, p["history"].shape) == ((19, 2, 2), (19, 2, 2, 3))
    p["F"], p["history"] = whole(19, 2, 2), whole(19, 2, 2, 3)
    expected = p.copy()
    expected["F"], expected["history"][:, 1, 0, 2] = p["F"] @ p["F"], 9
    assert_array_equal(np.asarray(m.step(place(p))), expected)


def test_gathers_scatters_and_pushes():
    g, i = whole(5, 2, 2), np.arange(1000) % 5
    expected = 200 * g
    expected[0, :, 1] -= [600, 400]
    assert_array_equal(m.spread(i, g, np.zeros_like(g)), expected)
    a = whole(50, 2, 2)
    assert_array_equal(m.keep(a), a[a[:, 0, 0] > 0])


def test_accumulators():
    v = whole(1000, 3)
    assert_array_equal(m.inertia(v), v.T @ v)
    assert_array_equal(m.inertia(v, initial=np.eye(3)), v.T @ v + np.eye(3))
    turns = np.float32([[[0, 1], [1, 0]], [[1, 0], [0, -1]], [[1, 1], [0, 1]]])
    a = turns[np.random.default_rng(0).choice(3, 300, p=[0.48, 0.48, 0.04])]
    assert_array_equal(m.chain(a), np.linalg.multi_dot(list(a[:20])) @ m.chain(a[20:]))
    assert_array_equal(m.chain.scan(a)[9], np.linalg.multi_dot(list(a[:10])))


def test_views_and_fusion():
    a = whole(300, 3, 3)
    assert_array_equal(m.twice(a.swapaxes(1, 2)), 2 * a)
    s = ps.stream(a)
    assert_array_equal(ps.fuse(lambda x: m.twice(m.twice(x)))(s), 4 * a)
    assert_array_equal(ps.fuse(lambda x: m.twice(m.twice(x) + 1) * 2)(s), 8 * a + 4)
    differences = ps.fuse(lambda x: m.shifted(m.twice(x), domain=299))(s)
    assert_array_equal(differences, 2 * np.diff(a, axis=0).swapaxes(1, 2))


def operations(kernel):
    lines = kernel._ir("simplify-finished").splitlines()
    return sorted(line.split(" = ")[1].split()[0] for line in lines if " = " in line)


@pytest.mark.parametrize(
    ("algebraic", "spelt_out"),
    [
        (
            "float2x2 A = {a}; r = (A * b.z + b.w) @ b.xy;",
            "a = a * b.z + b.w; r = float2(dot(a.xy, b.xy), dot(a.zw, b.xy));",
        ),
        (
            "float complex z = CMPLX(a.x, a.y) * cexp(I * b.x) * b.y; r = (float2)z;",
            "float c = cos(b.x), s = sin(b.x); r = float2(a.x*c - a.y*s, a.x*s + a.y*c) * b.y;",
        ),
    ],
)
def test_costs_what_its_scalar_spelling_does(algebraic, spelt_out):
    heading = "kernel void k(float4 a<>, float4 b<>, out float2 r<>)"
    ours, theirs = (ps.compile(f"{heading} {{ {body} }}").k for body in (algebraic, spelt_out))
    assert operations(ours) == operations(theirs)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("A * v;", "cannot combine float3x3 with float3; for the matrix product, write '@'"),
        ("A - I;", "I is the imaginary unit"),
        (
            "A @ B;",
            "as many columns on the left as rows on the right, but got float3x3 and float2x3",
        ),
        ("determinant(B);", "'determinant' needs a square matrix, but got float2x3"),
        ("A @= A;", "write A = A @ B"),
        ("svd(A, A, v, A);", "linalg.br"),
        ("A = B;", "cannot convert float2x3 to float3x3"),
        ("A < 1;", "'<' needs a number or a vector, but got float3x3"),
        ("v += A;", "'\\+=' needs a number or a vector"),
        ("A[int2(0, 1)];", r"write A\[row\]\[column\]"),
        ("v = A[3];", "out of range"),
        ("float2x2(1, 2, 3);", "float2x2 needs 4 components, but got 3"),
        ("mat<int, 2, 2> C;", "a matrix holds float or double, not int"),
        ("mat<float, 5, 2> C;", "2 to 4 rows and columns, not 5"),
    ],
)
def test_errors(body, message):
    with pytest.raises(ps.CompileError, match=message):
        ps.compile(f"kernel void k(float3x3 A<>, float2x3 B<>, out float3 v<>) {{ {body} }}")


def test_new_words_stay_the_users():
    own = ps.compile("""
        struct float3x3 { float template, complex; };
        typedef float2 vec;
        struct I { float operator; };
        float mul(float complex, float mat) { return complex * 10 + mat; }
        void diag(float x, out float y) { y += x; }
        float trace(float2 ray) { return ray.y; }
        kernel void k(float a<>, float2x2 A, out float r<>) {
            float3x3 s = {1, 2};
            I i = {3};
            vec outer = {a, 4};
            vec<float, 2> inverse = outer;
            int typename = 1, mat = 0;
            mat<float, 2, 2> B = A;
            r = mul(s.template, s.complex) + i.operator + trace(inverse) + trace(B);
            r += mat < typename;
            a > 0 ? diag(100, r) : diag(200, r);
        }
    """)
    assert own.k([1], np.eye(2)).tolist() == [122]


def test_loops_over_components_are_written_out():
    kernel = ps.compile("""
        kernel void k(float3x3 A<>, out float3x3 r<>) {
            for (int i = 0; i < 3; i++)
                for (int j = 0; j < 3; j++)
                    for (int k = 0; k < 3; k++) r[i][j] += A[i][k] * A[(k + 1) % 3][j];
        }
    """).k
    a = whole(1000, 3, 3)
    assert_array_equal(kernel(a), a @ np.roll(a, -1, axis=1))
    assert kernel.opencl(a).count("for (") == m.twice.opencl(a).count("for (")


def test_an_inverse_takes_rows_of_very_different_sizes():
    far = np.eye(4)
    far[0, 3] = 1e20
    base = np.random.default_rng(0).normal(size=(4, 4)) + 4 * np.eye(4)
    A = np.array([far, np.diag([1e30, 1, 1, 1e-30]), base * [[1e15], [1], [1], [1e-15]]], "f4")
    assert_allclose(m.square(A)[1], np.linalg.inv(A.astype("f8")), rtol=1e-4)
