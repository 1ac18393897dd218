"""Views share memory with their stream, and pick the elements that NumPy's would."""

import itertools
import math
import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from test_streams import NESTED, POINT, assert_holds, sample

import pystream as ps

KEYS = [
    np.s_[...],
    np.s_[()],
    np.s_[2],
    np.s_[-1, 3],
    np.s_[1:-1, ::2],
    np.s_[::-1, ..., ::-2],
    np.s_[..., 0],
    np.s_[None, 1, None, 2:],
    np.s_[1, 2, 3, ...],
    np.s_[3:1],
    np.s_[:, 99:],
    np.s_[-99:99, :: 2**70],
    np.s_[np.int8(1), np.uint64(2)],
]


def numbered(*shape):
    return np.arange(math.prod(shape), dtype="i4").reshape(shape)


def random_slices(rng, shape):
    def end(extent):
        return rng.choice([None, None, rng.randint(-extent - 1, extent + 1)])

    return tuple(slice(end(n), end(n), rng.choice([1, 1, 2, -1, -3])) for n in shape)


@pytest.mark.parametrize("dtype", ["i4", "c8", POINT], ids=str)
@pytest.mark.parametrize("key", KEYS, ids=str)
def test_reading_and_writing(key, dtype):
    array = sample((5, 6, 7), dtype)
    stream = ps.stream(array)
    view = stream[key]
    assert_holds(view, array[key])
    stream[key] = array[key] = sample(view.shape, dtype)
    assert_holds(view, array[key])
    view.fill(3)
    array[key] = 3
    assert_holds(stream, array)


def test_views_of_views():
    rng = random.Random(1)
    for _ in range(200):
        array = numbered(9, 8, 7)
        view = ps.stream(array)
        for _ in range(2):
            key, axes = random_slices(rng, array.shape), rng.sample(range(3), 3)
            array, view = array[key].transpose(axes), view[key].transpose(axes)
            assert_holds(view, array)


def test_views_that_span_megabytes():
    array = numbered(1009, 1013)
    stream = ps.stream(array)
    assert_holds(stream.T, array.T)
    assert_holds(stream[::-1, 5], array[::-1, 5])
    assert_array_equal(stream[:, ::7].numpy(np.empty((145, 1009), ">i4").T), array[:, ::7])


def test_an_index_for_every_axis_gives_a_scalar():
    for dtype in ["?", "f2", "u8", "c16", NESTED]:
        array = sample((3, 4), dtype)
        element = ps.stream(array)[2, -1]
        assert type(element) is type(array[2, -1]) and element == array[2, -1]
    stream = ps.stream(5)
    stream[()] = 6
    assert stream[()] == 6 and isinstance(stream[...], ps.Stream)


def test_iteration():
    array = numbered(3, 2)
    assert [list(row) for row in ps.stream(array)] == array.tolist()
    assert list(reversed(ps.stream([1, 2]))) == [2, 1]
    for use in [len, iter]:
        with pytest.raises(ps.ArgumentError, match="0-d"):
            use(ps.stream(1))


def test_fields():
    array = sample((4, 3), NESTED)
    stream = ps.stream(array)
    for name in NESTED.names:
        assert_holds(stream[name], array[name])
        assert_holds(stream[::-2][name][:, 1], array[::-2][name][:, 1])
    assert_holds(stream["corners"]["z"].T, array["corners"]["z"].T)
    for target in [stream, array]:
        target["v"][1:, :, 2] = -1
        target["corners"][..., 1, :]["y"] = [7, 8, 9]
        target["wave"] = 2j
    assert_holds(stream, array)


@pytest.mark.parametrize(
    ("to", "source"),
    [
        (np.s_[1:], np.s_[:-1]),
        (np.s_[:-1], np.s_[1:]),
        (np.s_[:], np.s_[::-1]),
        (np.s_[:, ::2], np.s_[:, 1::2]),
        (np.s_[:], np.s_[::-1, 3]),
        (np.s_[:10], np.s_[10:20]),
        (np.s_[:], np.s_[:]),
    ],
    ids=str,
)
def test_assignment_under_overlap(to, source):
    array = numbered(202, 202)
    stream = ps.stream(array)
    stream[to] = stream[source]
    array[to] = array[source].copy()
    assert_holds(stream, array)


class TestReshape:
    def test_forms(self):
        array = sample((4, 6), NESTED)
        stream = ps.stream(array)
        for shape in [(24,), (-1,), (2, -1, 3), ((1, 24, 1),), ([6, 4],)]:
            assert_holds(stream.reshape(*shape), array.reshape(*shape))
        assert ps.zeros((0, 3)).reshape(5, -1, 2).shape == (5, 0, 2)
        assert ps.zeros(1).reshape(()).shape == ()

    def test_shares_memory(self):
        stream = ps.zeros(6, "i4")
        stream.reshape(2, 3)[1] = 1
        assert_array_equal(stream.numpy(), [0, 0, 0, 1, 1, 1])

    def test_copies_exactly_when_numpy_would_copy(self):
        base, rng, outcomes = numbered(4, 6, 4), random.Random(2), set()
        stream = ps.stream(base)
        for _ in range(60):
            key, axes = random_slices(rng, base.shape), rng.choice([(0, 1, 2), (1, 0, 2)])
            array, view = base[key].transpose(axes), stream[key].transpose(axes)
            for first, second in itertools.product([1, 2, 3, 4, 6], repeat=2):
                if array.size == 0 or array.size % (first * second):
                    continue
                expected = array.reshape(first, -1, second)
                outcomes.add(np.shares_memory(expected, base))
                result = view.reshape(first, -1, second)
                assert_holds(result, expected)
                assert np.shares_memory(result, stream) == np.shares_memory(expected, base)
        assert outcomes == {True, False}

    @pytest.mark.parametrize("key", [np.s_[1:], np.s_[:, 0], np.s_[::-1, ::-1], np.s_[:1, :3]])
    def test_ravel_is_a_view_only_where_numpys_is(self, key):
        array = numbered(4, 6)
        stream = ps.stream(array)
        for base in array, stream:
            base[key].ravel()[0] = -1
            np.ravel(base[key].T, "F")[-1] = -2
        assert_holds(stream, array)

    def test_options(self):
        array = numbered(4, 6)
        stream = ps.stream(array)
        assert_holds(stream.reshape(3, 8, order="F"), array.reshape(3, 8, order="F"))
        assert not np.shares_memory(stream.reshape(24, copy=True), stream)
        assert np.shares_memory(stream.T.ravel("F"), stream)
        assert not np.shares_memory(stream.flatten(), stream)
        with pytest.raises(ps.ShapeError, match="without a copy"):
            stream.T.reshape(24, copy=False)
        with pytest.raises(ValueError, match="order"):
            stream.ravel("K")

    @pytest.mark.parametrize("shape", [5, (-1, -1), (-1, 4), (0, -1), (-2, -3), (2**62, 2**62)])
    def test_wrong_size(self, shape):
        with pytest.raises(ps.ShapeError, match="cannot reshape"):
            ps.zeros(6).reshape(shape)


@pytest.mark.parametrize(
    ("key", "error", "words"),
    [
        (3, ps.BoundsError, "index 3 is out of range for axis 0, of extent 3"),
        ((0, -5), ps.BoundsError, "axis 1"),
        (2**80, ps.BoundsError, "out of range"),
        ((0, 0, 0), ps.BoundsError, "too many indices"),
        ((..., ...), ps.BoundsError, "one ellipsis"),
        ((None,) * 7, ps.ShapeError, "at most 8 axes"),
        (np.s_[::0], ps.ShapeError, "zero"),
        (np.s_[0.5:], ps.ArgumentError, "slice"),
        (["y", "z"], ps.ArgumentError, "fields one at a time"),
        (1.0, ps.ArgumentError, "float"),
        ("x", ps.ShapeError, r"its fields are \('y', 'z'\)"),
    ],
)
def test_bad_subscripts(key, error, words):
    stream = ps.zeros((3, 4), POINT)
    with pytest.raises(error, match=words):
        stream[key]
    with pytest.raises(error, match=words):
        stream[key] = 0


@pytest.mark.parametrize("axes", [(0,), (0, 0), (0, 2), (0, 1, 2)])
def test_bad_transpose(axes):
    with pytest.raises(ps.ShapeError, match="each axis"):
        ps.zeros((2, 3)).transpose(axes)


class TestOtherDtypes:
    @pytest.mark.parametrize("dtype", ["u1", "i2", "u4", "f4", "i8", "c8"])
    @pytest.mark.parametrize("key", [np.s_[...], np.s_[::-2, 2:6], np.s_[:0]], ids=str)
    def test_a_view_has_the_same_bytes(self, dtype, key):
        array = numbered(5, 8).astype("f4")
        stream = ps.stream(array)
        assert_holds(stream[key].view(dtype), array[key].view(dtype))
        stream[key].view(dtype)[:, -1] = array[key].view(dtype)[:, -1] = 3
        assert_holds(stream.view("i4").T, array.view("i4").T)

    def test_complex_numbers_are_pairs(self):
        array = sample((3, 2), "c8")
        assert_holds(ps.stream(array).view("f4"), array.view("f4"))

    def test_in_a_fused_function(self):
        def halve(x):
            return ((x + 1).view("i4") - (1 << 23)).view("f4") + 1

        array = numbered(99).astype("f4")
        assert_holds(ps.fuse(halve)(ps.stream(array)), halve(array))

    @pytest.mark.parametrize(
        ("key", "dtype", "error", "words"),
        [
            (np.s_[::2], "i4", ps.ShapeError, "not contiguous"),
            (np.s_[:3], "i4", ps.ShapeError, "whole number"),
            (np.s_[1:5], "i4", ps.ShapeError, "not aligned"),
            (np.s_[0, ...], "i1", ps.ShapeError, "0-d"),
            (np.s_[:], ">i2", ps.ArgumentError, "byte order"),
            (np.s_[:], "i1,i1", ps.ArgumentError, "fields"),
        ],
    )
    def test_refusals(self, key, dtype, error, words):
        with pytest.raises(error, match=words):
            ps.zeros(8, "i2")[key].view(dtype)


def test_a_broadcast_is_read_only():
    array = numbered(3, 1)
    view = ps.stream(array)._broadcast((2, 3, 4))
    assert_holds(view, np.broadcast_to(array, (2, 3, 4)))
    assert_holds(view + 1, np.broadcast_to(array + 1, (2, 3, 4)))
    for write in [lambda: view[0, :, 0].fill(1), lambda: np.add(view, 1, out=view)]:
        with pytest.raises(ps.ArgumentError, match="read-only"):
            write()
    for shape in [(3,), (2, 1), (-1, 3, 1), (2**62, 3, 4)]:
        with pytest.raises(ps.ShapeError, match="cannot broadcast"):
            ps.stream(array)._broadcast(shape)
