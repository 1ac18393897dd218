"""Complex functions of finite numbers whose intermediate values overflow or are subnormal."""

import numpy as np
import pytest

import pystream as ps

PARTS = np.array([0, 1e-44, 1e-30, 0.5, 1, 1.57, 89, 89.9, 150, 1e10, 3e38], "f4")
PARTS = np.append(PARTS, -PARTS)


@pytest.mark.parametrize(
    "name", ["exp", "log", "sqrt", "sinh", "cos", "arcsin", "arccos", "arctanh"]
)
def test_against_a_wider_type(name):
    z = np.empty((PARTS.size, PARTS.size), "c8")
    z.real, z.imag = PARTS[:, None], PARTS
    function = getattr(np, name)
    with np.errstate(all="ignore"):
        expected = function(z.astype("c16")).astype("c8")
    got = function(ps.stream(z)).numpy()
    # One part can be far smaller than the other, and so less exact.
    np.testing.assert_array_equal(np.isinf(got.view("f4")), np.isinf(expected.view("f4")))
    is_finite = np.isfinite(expected)
    wide = [each[is_finite].astype("c16") for each in (got, expected)]
    np.testing.assert_allclose(*wide, rtol=1e-5, atol=1e-37)
