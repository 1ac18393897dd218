"""ps.lib's dense and sparse products against NumPy and SciPy."""

import numpy as np
import pytest
from library_checks import assert_same, check, sample

import pystream as ps
from pystream.lib import _blas


class TestMatmul:
    @pytest.mark.parametrize("dtype", ["?", "i1", "f2", "f4", "c16"])
    def test_dtypes(self, dtype):
        check("matmul", sample((33, 5), dtype), sample((5, 21), dtype, seed=1))

    @pytest.mark.parametrize(
        "first, second",
        [
            ((9,), (9,)),
            ((9,), (3, 9, 20)),
            ((3, 4, 9), (9, 20)),
            ((4, 9), (3, 9, 20)),
            ((2, 1, 4, 9), (3, 9, 20)),
            ((2, 3000), (3000, 3)),
            ((4, 0), (0, 5)),
            ((0, 3), (3, 5)),
        ],
    )
    def test_shapes(self, first, second):
        check("matmul", sample(first, "f4"), sample(second, "f4", seed=1))

    def test_mixed_dtypes_views_and_out(self):
        a, b = sample((20, 20), "f4"), sample((20, 20), "i1")
        s = ps.stream(a)
        assert ps.lib.matmul(s.T, b, out=s) is s
        assert_same(s, a.T @ b)

    def test_floats_are_not_cut_to_integers(self):
        a = sample((33, 5), "f4")
        for options in {"dtype": "i4"}, {"out": np.zeros((33, 21), "i4")}:
            with pytest.raises(ps.ArgumentError, match="a kind that holds float32, got int32"):
                ps.lib.matmul(a, sample((5, 21), "f4"), **options)

    @pytest.mark.parametrize("shapes", [((), (2,)), ((2, 3), (2, 3)), ((2, 1, 1), (3, 1, 1))])
    def test_shapes_that_do_not_agree(self, shapes):
        with pytest.raises(ps.ShapeError, match="lib.matmul: expected .* got shapes"):
            ps.lib.matmul(*map(np.ones, shapes))


class TestBlas:
    @pytest.fixture(autouse=True)
    def calls(self, monkeypatch, device):
        """The products that reach the BLAS, which takes them however small, a few rows a call."""
        if device.kind != "cpu" or device._schedule.startswith("gpu") or not _blas._is_tuned():
            pytest.skip("needs a CPU and a tuned BLAS")
        calls, multiply = [], _blas.multiply
        monkeypatch.setattr(_blas, "_thread_limit", lambda: device.compute_units)
        monkeypatch.setattr(_blas, "_FEWEST_TERMS", 0)
        monkeypatch.setattr(_blas, "_TERMS_PER_CORE", 1)
        monkeypatch.setattr(_blas, "multiply", lambda *given: calls.append(1) or multiply(*given))
        return calls

    @pytest.mark.parametrize("dtype", ["f4", "f8", "c8"])
    def test_stacks_and_views(self, calls, dtype):
        a, b = sample((2, 1, 9, 150), "i1").astype(dtype), sample((3, 9, 40), "i1").astype(dtype)
        got = ps.stream(a).transpose(0, 1, 3, 2) @ ps.stream(b)[:, ::-1, ::2]
        assert_same(got, np.einsum("aoki,bkj->abij", a, b[:, ::-1, ::2]))
        assert calls

    def test_it_waits_for_held_launches_and_leaves_its_inputs_free_to_fuse(self, calls):
        a = sample((40, 40), "i1").astype("f8")
        s = ps.stream(a)
        assert_same(ps.fuse(lambda s: (s + 1) @ s - 2)(s), np.einsum("ik,kj", a + 1, a) - 2)
        with ps.profile() as profile:
            ps.fuse(lambda s: 2 * (s + 1))(s)
        assert calls and len(profile.launches) == 1

    def test_a_fault_behind_an_input_is_raised(self):
        pick = ps.compile("kernel void k(int i<>, float g[], out float r<>) { r = g[i]; }").k
        spoilt = pick(ps.stream(np.full((40, 40), 7, "i4")), ps.zeros(3))
        with pytest.raises(ps.BoundsError):
            (spoilt @ spoilt).numpy()

    def test_a_blas_that_has_few_threads_is_left_alone(self, calls, monkeypatch, device):
        monkeypatch.setattr(_blas, "_thread_limit", lambda: device.compute_units // 2)
        check("matmul", sample((40, 9), "f4"), sample((9, 40), "f4"))
        assert not calls

    def test_overflow_is_silent(self):
        huge = ps.stream(np.full((40, 40), 1e30, "f4"))
        with np.errstate(all="raise"):
            assert np.isinf((huge @ huge).numpy()).all()


def sparse_matrix(dtype, density=0.2):
    """Its first row is empty and its last is full."""
    dense = sample((50, 200), dtype)
    dense[:-1][np.random.default_rng(0).random((49, 200)) > density] = 0
    dense[0] = 0
    return pytest.importorskip("scipy.sparse").csr_matrix(dense)


class TestSparse:
    @pytest.mark.parametrize("schedule", ["cpu", "gpu"], indirect=True)
    @pytest.mark.parametrize("density", [0.01, 0.2, 1])
    def test_short_and_long_rows(self, schedule, density):
        matrix, x = sparse_matrix("f4", density), sample(200, "f4")
        assert_same(ps.lib.spmv(matrix, x), matrix @ x)

    @pytest.mark.parametrize("schedule", ["cpu", "gpu"], indirect=True)
    def test_rows_that_cross_blocks_of_entries(self, schedule):
        lengths = np.array([0, 256, 0, 0, 3, 253, 1, 1500, 7, 0, 28, 512, 255, 2, 0])
        dense = (np.arange(1500) < lengths[:, None]) * (sample((15, 1500), "i4") % 5 + 1)
        matrix = pytest.importorskip("scipy.sparse").csr_matrix(dense.astype("f4"))
        x = (np.arange(1500) % 7).astype("f4")
        np.testing.assert_array_equal(ps.lib.spmv(matrix, x), dense @ x)

    @pytest.mark.parametrize("stored, dense, shape", [("i4", "f8", 200), ("f4", "c8", (200, 3))])
    def test_dtypes(self, stored, dense, shape):
        matrix, x = sparse_matrix(stored), sample(shape, dense)
        assert_same(ps.lib.spmv(matrix, x), matrix @ x)

    def test_a_matrix_kept_on_the_device(self, device):
        matrix, x = sparse_matrix("f4"), sample((200, 3), "f4")
        kept = ps.lib.CsrMatrix(matrix.tocoo())
        product = kept @ x
        assert isinstance(product, ps.Stream)
        assert_same(product, matrix @ x)
        assert_same(ps.lib.matmul(kept, x[:, 0]), matrix @ x[:, 0])
        with pytest.raises(ps.ArgumentError, match="lib.matmul: expected 'dtype' to be of a kind"):
            ps.lib.matmul(kept, x, dtype="i4")
        kept.free()
        with pytest.raises(ps.FreedError):
            kept @ x

    def test_nothing_stored(self):
        matrix = sparse_matrix("f4")[:1]
        assert_same(ps.lib.spmv(matrix, np.ones(200, "f4")), np.zeros(1, "f4"))

    def test_errors(self):
        with pytest.raises(ps.ShapeError, match="with 200 rows"):
            ps.lib.spmv(sparse_matrix("f4"), np.ones(50))
        with pytest.raises(ps.ArgumentError, match="expected a SciPy sparse matrix"):
            ps.lib.spmv(np.eye(2), np.ones(2))
