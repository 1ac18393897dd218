"""A CPU's map aligns the stores of long rows. Each position must still be taken exactly once."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pystream as ps

SOURCE = """
    kernel void replace(int a[][], out int b<>) { b = a[position(0)][position(1) - 1]; }
    kernel void update(int a[][], out int b<>) { b += a[position(0)][position(1) - 1]; }
    kernel void update_line(int a[], out int b<>) { b += a[position(0) - 1]; }
"""

pytestmark = pytest.mark.parametrize("schedule", ["cpu"], indirect=True)


@pytest.mark.parametrize("width", [70, 83, 530, 1024, 1041, 70_001])
@pytest.mark.parametrize("start", [0, 1, 15])
def test_rows_that_start_anywhere(compile_kernels, width, start):
    m = compile_kernels(SOURCE)
    a = np.arange(5 * width, dtype="int32").reshape(5, width)
    left = np.concatenate([a[:, :1], a[:, :-1]], axis=1)
    inside = np.s_[1:, start:-2]
    for kernel, kept in (m.replace, 0), (m.update, 7):
        b, wanted = ps.full(a.shape, 7, "int32"), np.full(a.shape, 7)
        kernel(ps.stream(a), b, domain=inside)
        wanted[inside] = kept + left[inside]
        assert_array_equal(b.numpy(), wanted)
    line = ps.full(width, 7, "int32")
    m.update_line(ps.stream(a[0]), line, domain=np.s_[start:])
    assert_array_equal(line.numpy(), [7] * start + list(7 + left[0, start:]))
