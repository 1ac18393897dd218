"""Each kind of array at each wild subscript: the defined result or a clear error, and no harm."""

import numpy as np
import pytest
from meaning import assert_same, bounds_error

import pystream as ps

SOURCE = """
kernel void gather(T i<>, int g[], out int r<>) { r = g[i]; }
kernel void local(T i<>, out int r<>) { int a[4] = {1, 2, 3, 4}; r = a[i]; }
kernel void scatter(T i<>, out int s[]) { s[i] = 9; }
"""
WILD = [-1, 4, 2**30, 2**62]


@pytest.fixture(params=["long", "float"])
def case(request):
    """The source, and subscripts that are 1 but for the wild one at position 21."""
    wilds, dtype = (WILD, "int64") if request.param == "long" else ([*WILD, np.nan], "float32")
    subscripts = [np.array([1] * 21 + [wild] + [1] * 15, dtype) for wild in wilds]
    return SOURCE.replace("T ", f"{request.param} "), subscripts


def test_coordinates_clamp_and_all_else_is_reported(compile_kernels, case):
    m, memory = compile_kernels(case[0]), ps.stream(np.arange(-3, 9, dtype="int32"))
    for i in case[1]:
        if i.dtype.kind == "f":
            wanted = 1 + np.nan_to_num(i).clip(0, 3)
            assert_same(m.gather(i, memory[4:8]), wanted)
            assert_same(m.local(i), wanted)
        else:
            assert "'g'" in bounds_error(m.gather, i, memory[4:8])
            assert "'a'" in bounds_error(m.local, i)
    for i in case[1]:
        assert "'s'" in bounds_error(m.scatter, i, memory[4:8])
        assert_same(memory, [-3, -2, -1, 0, 1, 9, 3, 4, 5, 6, 7, 8])


def test_checked_reports_reads(compile_kernels, case):
    m, g = compile_kernels(case[0], checked=True), np.int32([1, 2, 3, 4])
    for i in case[1]:
        assert "'g'" in bounds_error(m.gather, i, g)
        assert "'a'" in bounds_error(m.local, i)
    assert_same(m.gather(np.ones_like(i), g), [2] * 37)


PLANES = """
kernel void k(int f[][][], out int r<>) {
    const int dx[16] = {0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 1, 2, 0};
    int g[16];
    for (int q = 0; q < 16; q++) g[q] = f[q][instance().y][(instance().x + dx[q]) % 37];
    r = 0;
    for (int q = 0; q < 16; q++) r += q * g[q];
}"""


def test_the_first_missing_plane_is_reported(compile_kernels):
    k, f = compile_kernels(PLANES).k, np.arange(16 * 5 * 37, dtype="int32").reshape(16, 5, 37)
    assert_same(k(f, domain=(5, 37)), sum(q * np.roll(f[q], -(q % 3), 1) for q in range(16)))
    for planes in (3, 14):
        assert f"index {planes} " in bounds_error(k, f[:planes], domain=(5, 37))


LARGE_ARRAY = "kernel void k(int i<>, out int r<>) { int a[%d]; a[i] = i; r = a[i] + a[i - 1]; }"


def test_the_largest_local_array_works(compile_kernels, device):
    assert "k" in compile_kernels(LARGE_ARRAY % 65536)
    # A GPU would reserve the largest for every thread that it can hold, and starve other tests.
    length = 256 if device.kind == "gpu" else 65536
    i = length - 1 - np.arange(3 if device.kind == "simulator" else 700, dtype="int32") % 200
    assert_same(compile_kernels(LARGE_ARRAY % length).k(i), i)


@pytest.mark.parametrize("length", [65537, 2**30, 2**32 + 1, 2**62])
def test_a_larger_local_array_is_refused(length):
    with pytest.raises(ps.CompileError, match="more than 256 KiB|too large|must be at most"):
        ps.compile(LARGE_ARRAY % length)["k"]
