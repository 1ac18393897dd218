"""Loops along each instance's own row, and cells, against NumPy and the plain schedule."""

import numpy as np
import pytest
import random_rows

import pystream as ps

pytestmark = pytest.mark.parametrize("schedule", ["cpu", "gpu"], indirect=True)

SOURCE = """
    kernel void twice(T x<>[N], out T r<>[N]) { for (int i = 0; i < N; i++) r[i] = 2 * x[i]; }
    kernel void add_to(T x<>[N], out T r<>[N]) { for (int i = 0; i < N; i++) r[i] += x[i]; }
    kernel void run_back(T x<>[], out T r<>[N]) {
        T sum = 0;
        for (int i = N - 1; i >= 0; i--) {
            if (i > 0) sum += x[i - 1];
            r[i] = sum;
        }
    }
    kernel void evens(T x<>[N], out T r<>[N]) { for (int i = 0; i < N; i += 2) r[i] = x[i]; }
    kernel void all_but_last(T x<>[N], out T r<>[N]) {
        for (int i = 0; i < N - 1; i++) r[i] = x[i];
        r[0] = 1;
    }
"""
RAGGED = """
    kernel void sums(int starts[], int columns[], float x[], out float y<>) {
        int row = instance().x;
        float sum = 0;
        for (int i = starts[row]; i < starts[row + 1]; i++) sum += x[columns[i]];
        y = sum;
    }
    kernel void squash(float x<>, out float y<>) { y = exp(-x * x / 100); }
"""
LENGTHS = np.array([3, 0, 11, 12, 13, 5000, 1, 64, 1025] + [2, 40, 7] * 90)


def rows_for(compile_kernels, dtype, width):
    kind = {"f4": "float", "f8": "double", "i2": "short"}[dtype]
    x = np.random.default_rng(width).integers(-50, 50, (157, width)).astype(dtype)
    return compile_kernels(f"#define T {kind}\n#define N {width}\n{SOURCE}"), x


def ragged_rows():
    rng = np.random.default_rng(0)
    starts = np.append(0, LENGTHS.cumsum()).astype("i4")
    return starts, rng.integers(0, 99, starts[-1], "i4"), rng.standard_normal(99, "f4")


@pytest.mark.parametrize("dtype, width", [("f4", 64), ("f4", 9), ("f8", 37), ("i2", 50)])
def test_rows_are_mapped_and_updated(compile_kernels, dtype, width):
    m, x = rows_for(compile_kernels, dtype, width)
    doubled = m.twice(ps.stream(x))
    np.testing.assert_array_equal(doubled, 2 * x)
    m.add_to(doubled, doubled)
    np.testing.assert_array_equal(doubled, 4 * x)


@pytest.mark.parametrize("shape", [(13, 45), (1, 300), (70, 3)])
def test_a_stencil_fills_cells(compile_kernels, shape):
    m = compile_kernels("""kernel void shift(int n, float f[][][], out float o<>[9]) {
        for (int q = 0; q < 9; q++) o[q] = f[position(0)][(position(1) + q) % n][q];
    }""")
    f = np.random.default_rng(0).random((*shape, 9), "f4")
    shifted = np.stack([np.roll(f[..., q], -q, 1) for q in range(9)], -1)
    np.testing.assert_array_equal(m.shift(shape[1], f, domain=shape), shifted)


@pytest.mark.parametrize("height, width", [(20, 35), (8, 8)])
def test_an_element_has_several_rows(compile_kernels, height, width):
    m = compile_kernels(f"""kernel void down(float x<>[][], out float r<>[{height}][{width}]) {{
        float sum = 0;
        for (int i = 0; i < {height}; i++)
            for (int j = 0; j < {width}; j++) r[i][j] = sum += x[i][j];
    }}""")
    x = np.random.default_rng(0).integers(0, 9, (75, height, width)).astype("f4")
    np.testing.assert_array_equal(m.down(x), x.reshape(75, -1).cumsum(1).reshape(x.shape))


def test_a_recurrence_runs_backwards(compile_kernels):
    m, x = rows_for(compile_kernels, "f8", 37)
    shifted = np.pad(x[:, :-1], [(0, 0), (1, 0)])
    np.testing.assert_array_equal(m.run_back(x), shifted[:, ::-1].cumsum(1)[:, ::-1])


def test_what_a_kernel_leaves_of_a_new_row_is_zero(compile_kernels):
    m, x = rows_for(compile_kernels, "f4", 64)
    ps.full(x.shape, 7, "f4").free()
    np.testing.assert_array_equal(m.evens(ps.stream(x)), x * (np.arange(64) % 2 == 0))
    ps.full(x.shape, 7, "f4").free()
    assert not m.all_but_last(ps.stream(x)).numpy()[:, -1].any()


def test_ragged_sums_keep_their_order(compile_kernels):
    starts, columns, x = ragged_rows()
    rows = np.split(x[columns], starts[1:-1])
    in_turn = [np.cumsum(np.append(np.float32(0), row), dtype="f4")[-1] for row in rows]
    sums = compile_kernels(RAGGED).sums(starts, columns, x, domain=len(LENGTHS))
    np.testing.assert_array_equal(sums, in_turn)


def test_a_bad_index_in_a_long_row_is_reported(compile_kernels):
    starts, columns, x = ragged_rows()
    columns[4000] = 123
    with pytest.raises(ps.BoundsError, match="123"):
        compile_kernels(RAGGED).sums(starts, columns, x, domain=len(LENGTHS))


def test_math_after_a_ragged_loop_rounds_as_it_does_alone(compile_kernels):
    m, arguments = compile_kernels(RAGGED), [ps.stream(each) for each in ragged_rows()]

    def squashed():
        return m.squash(m.sums(*arguments, domain=len(LENGTHS)))

    np.testing.assert_array_equal(ps.fuse(squashed)(), squashed())


def test_no_barrier_comes_inside_a_lock(compile_kernels):
    m = compile_kernels("""
        kernel void add_rows(int x<>[64], out int lock[], out int sum<>) {
            while (atomic_cas(lock[0], 0, 1) != 0) {}
            for (int i = 0; i < 64; i++) sum += x[i];
            atomic_exchange(lock[0], 0);
        }""")
    x, lock = np.arange(200 * 64, dtype="i4").reshape(200, 64), np.zeros(1, "i4")
    sums = np.zeros(200, "i4")
    assert "table" not in m.add_rows.opencl(x, lock, sums)
    m.add_rows(x, lock, sums)
    np.testing.assert_array_equal(sums, x.sum(axis=1))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_random_rows_agree_with_the_plain_schedule(schedule, seed):
    random_rows.check(seed, [schedule])


def test_a_loop_that_reads_the_rows_of_a_scatter(compile_kernels):
    m = compile_kernels("""kernel void column(int j, double a[][], out double L[][]) {
        int i = instance().x;
        double s = a[i][j], d = a[j][j];
        for (int k = 0; k < j; k++) { s -= L[i][k] * L[j][k]; d -= L[j][k] * L[j][k]; }
        L[i][j] = s / sqrt(d);
    }""")
    root = np.random.default_rng(1).random((43, 43))
    a = root @ root.T + np.eye(43)
    lower = np.zeros_like(a)
    for j in range(43):
        m.column(j, a, lower, domain=np.s_[j:43])
    assert np.allclose(lower, np.linalg.cholesky(a), rtol=0, atol=1e-12)
