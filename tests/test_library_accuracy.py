"""Long sums in ps.lib against wider ones. Equal terms round one way, so errors show up early."""

import math

import numpy as np
import pytest
from library_checks import assert_same, check, sample

import pystream as ps
from pystream.lib import _products

pytestmark = pytest.mark.slow

both_schedules = pytest.mark.parametrize("schedule", ["cpu", "gpu"], indirect=True)


def tenths(shape, dtype="f4"):
    return np.full(shape, 0.1, dtype)


def assert_sums_of_squares(got, terms, dtype="f4"):
    assert got.dtype == dtype
    exact = terms * abs(complex(tenths((), dtype))) ** 2
    np.testing.assert_allclose(np.asarray(got), exact, rtol=8 * float(np.finfo(dtype).resolution))


class TestMatmul:
    @both_schedules
    def test_a_tall_matrix_times_itself(self, schedule):
        s = ps.stream(tenths((30_001, 40)))
        assert_sums_of_squares(s.T @ s, 30_001)

    @pytest.fixture
    def no_thin_products(self, monkeypatch):
        """However many cores there are, small products are cut into blocks."""
        monkeypatch.setattr(_products, "_FEW_RESULTS_PER_UNIT", 0)

    @pytest.mark.usefixtures("no_thin_products")
    @pytest.mark.parametrize("dtype", ["f2", "f8", "c8"])
    def test_dtypes(self, dtype):
        a = tenths((3, 30_001), dtype)
        assert_sums_of_squares(ps.lib.matmul(a, a.T), 30_001, dtype)

    @pytest.mark.usefixtures("no_thin_products")
    @pytest.mark.parametrize("room", [1, 1000, 10**6])
    @pytest.mark.parametrize("stacks", [((), ()), ((2,), ()), ((2, 1), (3,))])
    def test_each_term_is_taken_once(self, monkeypatch, room, stacks):
        monkeypatch.setattr(_products, "_MOST_PARTIAL_SUMS", room)
        a, b = sample((*stacks[0], 4, 5000), "i1"), sample((*stacks[1], 5000, 4), "i1", seed=1)
        check("matmul", (a // 8).astype("f4"), (b // 8).astype("f4"), exact=True)

    @pytest.mark.usefixtures("no_thin_products")
    def test_in_a_fused_function(self):
        gram = ps.fuse(lambda s: (-s).T @ -s)
        assert_sums_of_squares(gram(ps.stream(tenths((30_001, 4)))), 30_001)


@both_schedules
@pytest.mark.parametrize("columns", [(), (3,)])
def test_long_sparse_rows(schedule, columns):
    matrix = pytest.importorskip("scipy.sparse").csr_matrix(tenths((2, 100_001)))
    x = tenths((100_001, *columns))
    assert_sums_of_squares(ps.lib.spmv(matrix, x), 100_001)
    x[5] = np.inf
    assert np.isposinf(ps.lib.spmv(matrix, x)).all()


@pytest.mark.parametrize("shape", [(300, 300), (1, 90_000), (90_000, 1)])
def test_many_weights(shape):
    assert_sums_of_squares(ps.lib.convolve2d(tenths(shape), tenths(shape), "valid"), 90_000)


@pytest.mark.parametrize("dtype", ["?", "i1", "f4"])
def test_many_weights_meet_their_pixels(dtype):
    signal = pytest.importorskip("scipy.signal")
    image, weights = sample((6, 303), dtype), sample((4, 300), dtype, seed=1)
    wide = signal.convolve2d(image.astype("f8"), weights.astype("f8"), "valid")
    expected = wide.astype("i8").astype(dtype) if dtype == "i1" else wide.astype(dtype)
    assert_same(ps.lib.convolve2d(image, weights, "valid"), expected)


@pytest.mark.parametrize("schedule", ["cpu"], indirect=True)
def test_a_histogram_of_many_double_weights(schedule):
    weights = tenths(3_000_001, "f8")
    x = np.zeros(weights.size, "u1")
    x[-1] = 1
    counts, _ = ps.lib.histogram(x, 2, weights=weights)
    np.testing.assert_allclose(counts, [math.fsum(weights[1:]), 0.1], rtol=5e-12)


@pytest.mark.parametrize("narrow, wide, large", [("f4", "f8", 3e38), ("f2", "f4", 6e4)])
def test_a_mean_is_added_up_in_the_type_of_a_wider_out(narrow, wide, large):
    x, out = np.full((4, 3), large, narrow), ps.empty(3, wide)
    assert np.mean(ps.stream(x), axis=0, out=out) is out
    assert_same(out, x[0].astype(wide))


def test_a_large_product_adds_up_its_parts():
    rng = np.random.default_rng(0)
    a, b = rng.random((256, 2500), "f4"), rng.random((2500, 256), "f4")
    np.testing.assert_allclose(ps.lib.matmul(a, b), a.astype("f8") @ b, rtol=2e-6)
