"""Loops that are staged as products, and windows that are written out, against NumPy."""

import numpy as np
import pytest
import random_products
from meaning import assert_same
from numpy.lib.stride_tricks import sliding_window_view

import pystream as ps

pytestmark = pytest.mark.parametrize("schedule", ["cpu", "gpu"], indirect=True)

SOURCE = """
kernel void gemm(double alpha, double a[][], double b[][], out double c<>) {
    double sum = 0;
    for (int k = 0; k < extent(a, 1); k++) sum += a[position(0)][k] * b[k][position(1)];
    c = alpha * sum + c;
}

kernel void lower_triangle(float a[][][], int rounds, out float c<>) {
    int4 at = instance();
    if (at.x <= at.y)
        for (int k = 0; k < rounds; k++) c += a[at.z][at.y][k] * a[at.z][at.x][k];
}

kernel void layer(float x[][][][], float w[][][][], float bias[], out float y<>) {
    int4 at = instance();
    float sum = bias[at.z];
    for (int c = 0; c < extent(w, 1); c++)
        for (int r = 0; r < extent(w, 2); r++) {
            int row = at.y + r - 1;
            if (row < 0 || row >= extent(x, 2)) continue;
            for (int s = 0; s < extent(w, 3); s++)
                sum += x[at.w][c][row][at.x + s - 1] * w[at.z][c][r][s];
        }
    y = max(sum, 0);
}

kernel void channels_last(float x[][][], float w[][][][], out float y<>) {
    int4 at = instance();
    for (int r = 0; r < extent(w, 0); r++)
        for (int s = 0; s < extent(w, 1); s++)
            for (int c = 0; c < extent(w, 2); c++)
                y += x[at.z + r][at.y + s][c] * w[r][s][c][at.x];
}

kernel void by_channel(float x[][][], float w[][][], out float y<>) {
    for (int c = 0; c < extent(w, 1); c++) {
        float part = 0;
        for (int s = 0; s < extent(w, 2); s++)
            part += x[position(0)][c][position(2) + s] * w[position(1)][c][s];
        y += abs(part);
    }
}

reduce void total(double x<>, reduce double sum<>) { sum += x; }

kernel void guarded(int a[][], int b[][], int rounds, out int c<>) {
    int i = instance().y, j = instance().x;
    for (int k = 0; k < rounds; k++)
        if (k < i + j) c += a[i][k] * b[k][j];
}

kernel void two_nests(float a[][], float b[][], int outer, int inner, out float c<>) {
    int i = instance().y, j = instance().x;
    for (int k = 0; k < extent(a, 1); k++) c += a[i][k] * b[k][j];
    for (int k = 0; k < outer; k++) {
        float weight = a[i][k];
        for (int n = 0; n < inner; n++) c += weight * b[n][j];
    }
}

kernel void locked(float a[][], float b[][], out int lock[], out float c<>) {
    for (int k = 0; k < extent(a, 1); k++) c += a[instance().y][k] * b[k][instance().x];
    while (atomic_cas(lock[0], 0, 1) != 0) {}
    atomic_exchange(lock[0], 0);
}

kernel void filter(float image[][], float weights[][], out float sum<>) {
    int x = instance().x, y = instance().y, middle = extent(weights, 1) / 2;
    for (int r = 0; r < extent(weights, 0); r++)
        for (int s = 0; s < extent(weights, 1); s++)
            sum += weights[r][s] * image[y + r][x + s - middle];
}
"""


@pytest.fixture
def m(compile_kernels):
    return compile_kernels(SOURCE)


def small(*shape, dtype="f4"):
    """Their sums are exact in any order."""
    return np.random.default_rng(sum(shape)).integers(-4, 5, shape).astype(dtype)


def is_staged(kernel, *arguments, **options):
    return "_panel" in kernel.opencl(*arguments, **options)


@pytest.mark.parametrize("rows, columns, rounds", [(9, 17, 8), (70, 45, 131), (300, 270, 20)])
def test_odd_sizes(m, rows, columns, rounds):
    a, b = small(rows, rounds, dtype="f8"), small(rounds, columns, dtype="f8")
    old = small(rows, columns, dtype="f8")
    c = ps.stream(old)
    assert is_staged(m.gemm, 3, a, b, c)
    assert_same(m.gemm(3, a, b, c).numpy(), 3 * (a @ b) + old)


def test_views(m):
    a, b = small(30, 40, dtype="f8"), small(30, 66, dtype="f8")
    got = m.gemm(1, ps.stream(a).T, ps.stream(b)[::-1, ::2], domain=(40, 33))
    assert_same(got.numpy(), a.T @ b[::-1, ::2])


def test_additions_keep_their_order(m):
    a, b = np.ones((20, 300)), np.ones((300, 20))
    a[:, 0] = 2.0**53  # Each 1 that follows is lost, unless some are added up first.
    assert_same(m.gemm(1, a, b, domain=(20, 20)), np.full((20, 20), 2.0**53))


def test_positions_past_the_operands_clamp(m):
    a, b = small(10, 12, dtype="f8"), small(12, 20, dtype="f8")
    assert_same(m.gemm(1, a, b, domain=(19, 31)), np.pad(a @ b, [(0, 9), (0, 11)], "edge"))


def test_a_bad_index_is_reported_with_its_place(m):
    a, b = small(20, 13, dtype="f8"), small(12, 20, dtype="f8")
    with pytest.raises(ps.BoundsError, match=r"\b12\b.*'b'|'b'.*\b12\b"):
        m.gemm(1, a, b, domain=(20, 20))


def test_an_index_that_no_instance_reaches_is_no_fault(m):
    a, b = small(9, 24, dtype="i4"), small(24, 17, dtype="i4")
    i, j, k = np.ogrid[:9, :17, :24]
    assert is_staged(m.guarded, a, b, 50, domain=(9, 17))
    expected = (a[:, None] * b.T * (k < i + j)).sum(axis=2, dtype="i4")
    assert_same(m.guarded(a, b, 50, domain=(9, 17)), expected)
    with pytest.raises(ps.BoundsError):
        m.guarded(a, b, 50, domain=(10, 17))


def test_a_bad_index_is_reported_where_an_inner_loop_is_empty(m):
    a, b = small(20, 12), small(12, 20)
    assert is_staged(m.two_nests, a, b, 12, 1, domain=(20, 20))
    assert_same(m.two_nests(a, b, 12, 0, domain=(20, 20)), a @ b + 0)
    with pytest.raises(ps.BoundsError):
        m.two_nests(a, b, 13, 0, domain=(20, 20))


def test_instances_that_take_a_lock_are_not_staged(m):
    a, b, c = small(20, 12), small(12, 20), np.zeros((20, 20), "f4")
    lock = np.zeros(1, "i4")
    assert not is_staged(m.locked, a, b, lock, c)
    m.locked(a, b, lock, c)
    assert_same(c, a @ b + 0)


def test_a_batch_of_loops_under_a_condition(m):
    a = small(3, 290, 11)
    assert is_staged(m.lower_triangle, a, 11, domain=(3, 290, 290))
    assert_same(m.lower_triangle(a, 11, domain=(3, 290, 290)), np.tril(a @ a.transpose(0, 2, 1)))


def test_a_convolution_with_channels_and_borders(m):
    x, w, bias = small(2, 5, 11, 19), small(12, 5, 3, 3), small(12)
    padded = np.pad(np.pad(x, [(0, 0)] * 3 + [(1, 1)], "edge"), [(0, 0), (0, 0), (1, 1), (0, 0)])
    sums = np.einsum("ncyxrs,fcrs->nfyx", sliding_window_view(padded, (3, 3), (2, 3)), w)
    assert is_staged(m.layer, x, w, bias, domain=sums.shape)
    assert_same(m.layer(x, w, bias, domain=sums.shape), np.maximum(sums + bias[:, None, None], 0))


@pytest.mark.parametrize("down, across", [(0, 0), (1, 0), (0, 1)])
def test_clamps_go_only_where_they_cannot_bite(m, down, across):
    x, w = small(12, 14, 3), small(3, 4, 3, 10)
    padded = np.pad(x, [(0, down), (0, across), (0, 0)], "edge")
    expected = np.einsum("yxcrs,rscf->yxf", sliding_window_view(padded, (3, 4), (0, 1)), w)
    assert_same(m.channels_last(x, w, domain=expected.shape), expected + 0)
    source = m.channels_last.opencl(x, w, domain=expected.shape)
    assert ("x_extent" in source) == bool(down or across)
    assert "ps_fault" not in source


def test_a_nest_that_is_a_product_once_its_window_is_written_out(m):
    x, w = small(2, 8, 9002), small(15, 8, 3)
    expected = abs(np.einsum("ncxs,fcs->nfxc", sliding_window_view(x, 3, 2), w)).sum(axis=3)
    assert is_staged(m.by_channel, x, w, domain=expected.shape)
    assert_same(m.by_channel(x, w, domain=expected.shape), expected)


@pytest.mark.parametrize("rounds, launches", [(3, 1), (40, 2)])
def test_a_long_product_stays_out_of_a_reduction(m, rounds, launches):
    a, b = small(130, rounds, dtype="f8"), small(rounds, 140, dtype="f8")
    row_sums = ps.fuse(lambda a, b: m.total(m.gemm(1, a, b, domain=(130, 140)), axis=1))
    with ps.profile() as profile:
        assert_same(row_sums(ps.stream(a), ps.stream(b)).numpy(), (a @ b).sum(axis=1))
    assert len(profile.launches) == launches


@pytest.mark.parametrize("window", [(3, 5), (2, 5)])
def test_a_large_launch_builds_for_its_window(m, window):
    image, weights = small(600, 501), small(*window)
    middle = window[1] // 2
    padded = np.pad(image, [(0, window[0] - 1), (middle, middle)], "edge")
    expected = np.einsum("yxrs,rs->yx", sliding_window_view(padded, window), weights)
    assert_same(m.filter(image, weights, domain=image.shape), expected + 0)
    assert "weights_extent0" not in m.filter.opencl(image, weights, domain=image.shape)
    assert "weights_extent0" in m.filter.opencl(image, weights, domain=(60, 50))


@pytest.mark.parametrize("seed", [0, 4])
def test_random_products_agree_with_the_plain_schedule(schedule, seed):
    assert random_products.check(seed, [schedule])
