"""ps.lib's take, put, compress, transpose and histogram against NumPy."""

import numpy as np
import pytest
from library_checks import RECORD, assert_same, check, sample

import pystream as ps

X = sample((4, 5, 6), "f4")
PAIR = np.dtype([("x", "f4"), ("y", "f4")])


class TestTake:
    @pytest.mark.parametrize("axis", [None, 1, -1])
    def test_axes(self, axis):
        check("take", X, np.array([[3, -1], [0, -4]]), axis=axis, exact=True)

    @pytest.mark.parametrize("mode", ["wrap", "clip"])
    def test_modes(self, mode):
        check("take", X, np.array([-500, -120, -1, 7, 120, 1000]), mode=mode, exact=True)

    @pytest.mark.parametrize("dtype", ["c16", RECORD])
    def test_dtypes(self, dtype):
        check("take", sample(9, dtype), np.array([8, 0, 0, -2]), exact=True)

    def test_one_index_or_none(self):
        assert ps.lib.take(X, np.int8(7)) == X.flat[7]
        assert_same(ps.lib.take(X, [], axis=1), X.take([], axis=1))

    @pytest.mark.parametrize("form", [np.array, ps.stream])
    @pytest.mark.parametrize("index", [120, -121, 2**40])
    def test_an_index_out_of_range_is_raised_by_the_call(self, form, index):
        with pytest.raises(ps.BoundsError, match=f"lib.take: index {index} is out of bounds"):
            ps.lib.take(X, form([0, index]))

    def test_other_errors(self):
        with pytest.raises(ps.ArgumentError, match="integer indices, got float64"):
            ps.lib.take(X, [1.0])
        with pytest.raises(ps.BoundsError, match="for a length of 0"):
            ps.lib.take(X[:0], [0], mode="wrap")
        with pytest.raises(ValueError, match="'mode' to be one of 'raise', 'wrap', 'clip'"):
            ps.lib.take(X, [1], mode="nearest")
        with pytest.raises(ps.ArgumentError, match="'out' to be of a kind that holds float32"):
            ps.lib.take(X, [0, 1, 2, 3], out=np.zeros(4, "i4"))


class TestPut:
    @pytest.mark.parametrize("form", [np.array, ps.stream])
    @pytest.mark.parametrize("count", [0, 1, 7, 5000, 6000])
    def test_the_last_of_repeated_indices_stays(self, form, count):
        indices, values = sample(5000, "i8") % 200 - 100, np.arange(count)
        mine, theirs = form(X), X.copy()
        assert ps.lib.put(mine, form(indices), values) is None
        np.put(theirs, indices, values)
        assert_same(mine, theirs, exact=True)

    def test_into_a_view(self):
        mine, theirs = ps.stream(X), X.copy()
        ps.lib.put(mine[0].T, [-9, 1, 99, 2], 5, mode="clip")
        np.put(theirs[0].T, [-9, 1, 99, 2], 5, mode="clip")
        assert_same(mine, theirs, exact=True)

    def test_records(self):
        theirs, values = sample(120, PAIR), sample(7, PAIR, seed=5)
        mine = ps.stream(theirs)
        indices = sample(5000, "i8") % 99
        ps.lib.put(mine, indices, values)
        np.put(theirs, indices, values)
        assert_same(mine, theirs)

    def test_a_bad_index_changes_nothing(self):
        mine = ps.stream(X)
        with pytest.raises(ps.BoundsError):
            ps.lib.put(mine, [0, 120], 1)
        assert_same(mine, X, exact=True)
        with pytest.raises(ps.ArgumentError, match="'a' to be a stream or a writable array"):
            ps.lib.put([1, 2], [0], 1)


class TestCompress:
    @pytest.mark.parametrize("length", [0, 50, 120])
    def test_flattened(self, length):
        check("compress", sample(length, "?"), X, exact=True)
        check("compress", np.zeros(length, "?"), X)

    @pytest.mark.parametrize("axis", [1, 2])
    def test_along_an_axis(self, axis):
        check("compress", np.array([0.5, 0, np.nan, 1, 0, 0, 0]), X, axis=axis, exact=True)

    def test_complex(self):
        check("compress", sample(9, "?"), sample(9, "c16"), exact=True)

    def test_errors(self):
        with pytest.raises(ps.BoundsError, match="index 4 is out of bounds for a length of 4"):
            ps.lib.compress([1] * 5, X, axis=0)
        with pytest.raises(ps.ShapeError, match="'condition' to have one axis"):
            ps.lib.compress(X > 0, X)


class TestTranspose:
    def test_axes(self):
        check("transpose", X, axes=[1, -1, 0], exact=True)

    @pytest.mark.parametrize("dtype", ["f4", PAIR])
    def test_matrices(self, dtype):
        for shape in (66, 129), (0, 3):
            check("transpose", sample(shape, dtype), exact=True)

    def test_the_result_is_a_copy_in_c_order(self):
        s = ps.stream(X[0])
        flat = ps.lib.transpose(s).reshape(-1)
        s.free()
        assert_same(flat, X[0].T.ravel(), exact=True)

    def test_too_few_axes(self):
        with pytest.raises(ps.ShapeError, match="all 3 axes"):
            ps.lib.transpose(X, (1, 0))


class TestHistogram:
    @pytest.mark.parametrize("dtype", ["f4", "u1"])
    def test_the_range_of_the_data(self, dtype):
        check("histogram", sample((10, 50), dtype), bins=37, exact=True)

    def test_64_bit_integers(self):
        check("histogram", sample(500, "i8"), bins=[-(2**63), 0, 2**62 + 1], exact=True)

    def test_a_rule_never_downloads_a_stream(self):
        for got, expected in zip(ps.lib.histogram(X, "auto"), np.histogram(X, "auto"), strict=True):
            assert_same(got, expected, exact=True)
        with pytest.raises(ps.ArgumentError, match=r"bins='auto' needs .* \.numpy\(\)"):
            ps.lib.histogram(ps.stream(X), "auto")
        with pytest.raises(ps.ArgumentError, match="'bins' with weights"):
            ps.lib.histogram(X, "auto", weights=X)

    @pytest.mark.parametrize("dtype", ["f4", "f8"])
    @pytest.mark.parametrize("bins", [1, 10, 1000])
    def test_values_on_and_beside_the_edges(self, dtype, bins):
        edges = np.linspace(-0.7, 1.9, bins + 1).astype(dtype)
        x = np.concatenate([np.nextafter(edges, -9), edges, np.nextafter(edges, 9)]).astype(dtype)
        x = np.append(x, np.array([np.nan, np.inf, -np.inf], dtype))
        check("histogram", x, bins=bins, range=(-0.7, 1.9), exact=True)

    @pytest.mark.parametrize("bins", [[-1, 0, 0, 0.5, 1, 1], [-np.inf, 0, np.inf], [0.0, 1]])
    def test_given_edges(self, bins):
        check("histogram", X.round(1), bins=bins, exact=True)

    @pytest.mark.parametrize("dtype", ["f4", "i8", "c16"])
    def test_weights(self, dtype):
        weights = sample(X.shape, dtype, seed=1)
        check("histogram", X, weights=weights >> 16 if dtype == "i8" else weights)

    def test_density(self):
        check("histogram", X, bins=[-2.0, 0, 0.5], density=True, exact=True)

    def test_equal_values_or_none(self):
        check("histogram", np.full(9, 3, "f4"), exact=True)
        check("histogram", np.array(3, "f4"), range=(0, 5), exact=True)
        check("histogram", np.zeros(0, "f4"), exact=True)
        assert type(ps.lib.histogram(X)[0]) is np.ndarray

    def test_errors(self):
        for options in {"bins": 0}, {"bins": [2, 1]}, {"range": (1, 0)}, {"weights": X[0]}:
            with pytest.raises(ValueError, match="lib.histogram"):
                ps.lib.histogram(X, **options)
        with pytest.raises(ValueError, match="not finite"):
            ps.lib.histogram(np.array([1, np.nan], "f4"))
