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
    np.s_[np.int8(1), np.array(2)],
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

    def test_is_refused_exactly_when_numpy_would_copy(self):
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
                if np.shares_memory(expected, base):
                    assert_holds(view.reshape(first, -1, second), expected)
                else:
                    with pytest.raises(ps.ShapeError, match=r"call copy\(\) first"):
                        view.reshape(first, -1, second)
        assert outcomes == {True, False}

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
        ([0, 1], ps.ArgumentError, "gather"),
        (np.array([True, False, True]), ps.ArgumentError, "gather"),
        (True, ps.ArgumentError, "bool"),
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
