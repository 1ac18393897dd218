"""linalg.br against NumPy, on ordinary matrices and on the awkward ones."""

import functools

import numpy as np
import pytest

import pystream as ps

m = ps.compile("""
#include "linalg.br"
template <typename T, int N>
kernel void svd(mat<T, N, N> A<>, out mat<T, N, N> U<>, out vec<T, N> s<>, out mat<T, N, N> V<>) {
    svd(A, U, s, V);
}
template <typename T, int N>
kernel void polar(mat<T, N, N> A<>, out mat<T, N, N> R<>, out mat<T, N, N> S<>) { polar(A, R, S); }
template <typename T, int N>
kernel void eigh(mat<T, N, N> A<>, out vec<T, N> w<>, out mat<T, N, N> V<>) { eigh(A, w, V); }
template <typename T, int N>
kernel void solve(mat<T, N, N> A<>, vec<T, N> b<>, out vec<T, N> x<>) { x = solve(A, b); }
""")

pytestmark = [
    pytest.mark.parametrize("n", [2, 3]),
    pytest.mark.parametrize("dtype", ["float32", "float64"]),
]
ROUNDINGS = 24


def turned(a):
    return a.swapaxes(-1, -2)


@functools.cache
def matrices(n, dtype, symmetric=False):
    """Matrices at several scales, and the power of two by which each was scaled."""
    rng, count = np.random.default_rng(n), 3000
    left, right = np.linalg.qr(rng.normal(size=(2, count, n, n)))[0]
    values = rng.choice([0, 1, 1, -1, 2, 1e-3, 1e-7, 1e-12, 1e-20], (count, 1, n))
    values *= 1 + rng.choice([0, 0, 1e-2, 1e-4, 1e-6, 1e-10], values.shape) * rng.random(
        values.shape
    )
    plain = np.concatenate([rng.normal(size=(count, n, n)), rng.integers(-1, 2, (count, n, n))])
    plain = plain + turned(plain) if symmetric else plain
    graded = left * values @ turned(left if symmetric else right)
    reach = np.finfo(dtype).maxexp - 6
    scale = 2.0 ** rng.choice([0, 0, reach, reach // 2, -reach // 2, 70 - reach], (3 * count, 1, 1))
    return (np.concatenate([plain, graded]) * scale).astype(dtype), scale


def assert_close(result, expected, size, dtype):
    error = np.abs(result - expected).reshape(len(result), -1).max(1)
    assert np.all(error <= ROUNDINGS * np.finfo(dtype).eps * size)


def assert_rotations(r):
    assert_close(r.astype(float) @ turned(r), np.eye(r.shape[1]), 1, r.dtype)
    assert np.all(np.linalg.det(r) > 0)


def test_svd(n, dtype):
    a, scale = matrices(n, dtype)
    u, s, v = m.svd(a)
    a, s = a / scale, s / scale[:, 0]
    expected = np.linalg.svd(a, compute_uv=False)
    assert_close(abs(s), expected, expected[:, 0], dtype)
    assert_close(u * s[:, None] @ turned(v), a, expected[:, 0], dtype)
    assert_rotations(u)
    assert_rotations(v)
    assert np.all(s[:, :-1] >= abs(s[:, 1:]))


def test_polar(n, dtype):
    a, scale = matrices(n, dtype)
    r, s = m.polar(a)
    a, s = a / scale, s / scale
    expected = np.linalg.svd(a, compute_uv=False)
    expected[:, -1] *= np.where(np.linalg.det(a) < 0, -1, 1)
    assert_close(r @ s, a, expected[:, 0], dtype)
    assert_close(np.linalg.eigvalsh(s)[:, ::-1], expected, expected[:, 0], dtype)
    assert_rotations(r)
    assert np.array_equal(s, turned(s))


def test_eigh_reads_the_lower_triangle(n, dtype):
    a, scale = matrices(n, dtype, symmetric=True)
    w, v = m.eigh(np.tril(a))
    a, w = a / scale, w / scale[:, 0]
    expected = np.linalg.eigvalsh(a)
    assert_close(w, expected, abs(expected).max(1), dtype)
    assert_close(v * w[:, None] @ turned(v), a, abs(expected).max(1), dtype)
    assert_rotations(v)
    assert np.all(np.diff(w) >= 0)


def test_solve(n, dtype):
    a, scale = matrices(n, dtype)
    condition = np.linalg.cond(a / scale)
    a, scale, condition = (each[condition < 1e5] for each in (a, scale, condition))
    b = (a / scale @ np.random.default_rng(0).uniform(-1, 1, (len(a), n, 1)) * scale).astype(dtype)
    expected = np.linalg.solve(a / scale, b / scale)[..., 0]
    assert_close(m.solve(a, b[..., 0]), expected, condition * abs(expected).max(1), dtype)
    assert not np.isfinite(m.solve(np.ones((n, n), dtype), np.arange(n, dtype=dtype))).all()


def test_nan_is_not_hidden(n, dtype):
    a = np.where(np.eye(n * n).reshape(-1, n, n), np.nan, np.eye(n)).astype(dtype)
    assert np.isnan(m.svd(a)[1]).any(1).all()
    assert np.isnan(m.eigh(a + turned(a))[0]).any(1).all()
