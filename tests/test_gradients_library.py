"""Gradients of ps.lib, and of the NumPy functions that stand on it."""

import numpy as np
import pytest
from gradient_checks import check, needs_double, numbers
from numpy.testing import assert_allclose, assert_array_equal

import pystream as ps
from pystream import lib

pytestmark = needs_double

X, GRID, TALL = numbers(5), numbers(3, 4, seed=1), numbers(4, 2, seed=2)
Z = GRID + 1j * numbers(3, 4, seed=3)


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def put(x, values):
    lib.put(x, [3, 0, 3], values)
    return x


def sparse(data, x):
    matrix = lib.CsrMatrix(pytest.importorskip("scipy.sparse").csr_array(np.tri(3, 4)))
    matrix.data = data
    return matrix @ x


def picks(x, y):
    x[[4, 1]] = y[1:3]
    return x[np.array([1, 1, 4, 2])]


CASES = {
    "softmax": (softmax, GRID),
    "statistics": (lambda g: g.mean(where=GRID > 0.7) * g.min(), GRID),
    "complex reductions": (lambda z: z.prod(0) + lib.cumprod(z, 1), Z),
    "matmul": (lambda a, b: a @ b + a[0] @ b, GRID, TALL),
    "stacks": (lambda a, b: a.reshape(3, 1, 1, 4) @ b.reshape(2, 4, 1), Z, TALL),
    "take": (lambda g: lib.take(g, [3, 0, 3], 1) * lib.transpose(g)[1:], GRID),
    "put": (put, X, numbers(3, seed=4)),
    "compress": (lambda x: lib.compress(x > 0.7, x), X),
    "sort": (lambda g: lib.sort(g, 0), GRID),
    "convolve2d": (lambda a, b: lib.convolve2d(a, b, "same", "symm"), GRID, TALL[:2]),
    "bilinear": (lib.bilinear, GRID, 2 * TALL),
    "histogram": (lambda x, w: lib.histogram(x, 3, (0.5, 1.5), True, w)[0], X, X),
    "sparse": (sparse, numbers(6), numbers(4)),
    "cell_list": (lambda points: lib.cell_list(points, 0.3).points, TALL),
    "subscripts": (picks, X, numbers(3, seed=4)),
}


@pytest.mark.parametrize("name", CASES)
def test_against_differences(name):
    check(*CASES[name])


def test_a_product_that_a_blas_may_do():
    a, b = numbers(410, 420), numbers(420, 400, seed=1)
    da, db = ps.grad(lambda a, b: (a @ b).sum(), (0, 1))(a, b)
    assert_allclose(da, np.broadcast_to(b.sum(1), a.shape))
    assert_allclose(db, np.broadcast_to(a.sum(0)[:, None], b.shape))


def test_ties_share():
    rows = np.array([[1.0, 3, 3], [2, 0, 1]])
    assert_array_equal(ps.grad(lambda x: x.max(1).sum())(rows), [[0, 0.5, 0.5], [1, 0, 0]])
