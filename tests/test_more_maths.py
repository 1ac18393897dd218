"""nextafter, rint, sincos, the gamma functions and normals in double precision."""

import math

import numpy as np
import pytest
from accuracy import operands
from meaning import assert_same

import pystream as ps

SOURCE = """
    template <typename T>
    kernel void exact(T x<>, T y<>, out T next<>, out T whole<>) {
        next = nextafter(x, y);
        whole = rint(x);
    }

    template <typename T>
    kernel void smooth(T x<>, out vec<T, 4> r<>) {
        sincos(x, &r.x, &r.y);
        r.zw = vec<T, 2>(lgamma(x), tgamma(x));
    }
"""


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@np.errstate(all="ignore")
def test_values(compile_kernels, dtype):
    m, (x, y) = compile_kernels(SOURCE), operands(dtype)
    following, whole = m.exact(x, y)
    assert_same(following[x != y], np.nextafter(x, y)[x != y], "nextafter")
    assert_same(following[x == y], y[x == y], "nextafter")
    assert_same(whole, np.rint(x), "rint")
    x = np.arange(-5.125, 20, 0.25, dtype)
    wanted = [[f(each) for f in (math.sin, math.cos, math.lgamma, math.gamma)] for each in x]
    got, slack = m.smooth(x), 32 * np.finfo(dtype).eps
    np.testing.assert_allclose(got, wanted, rtol=slack, atol=slack)


def test_normals_in_double_precision():
    source = """
        #include "random.br"
        kernel void draw(out double x<>) {
            Random r = random_start(1, position());
            x = random_normal_double(r);
        }
    """
    x = np.asarray(ps.compile(source).draw(domain=40_000))
    np.testing.assert_allclose([x.mean(), x.var(), (x**4).mean() / 3], [0, 1, 1], atol=0.05)
    assert (x != x.astype("float32")).all()
