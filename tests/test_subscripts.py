"""Masks and integer arrays as subscripts mean what they do in NumPy."""

import random

import numpy as np
import pytest
from test_streams import NESTED, assert_holds, sample
from test_views import numbered

import pystream as ps

ROWS, MASK = np.array([3, -1, 0, 3]), numbered(4, 5, 6) % 7 < 3
needs_writable_dlpack = pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "2.2.5", reason="from_dlpack gives read-only arrays"
)
KEYS = [
    np.s_[ROWS],
    np.s_[:, [[0, 1], [-5, 1]]],
    np.s_[ROWS, ROWS],
    np.s_[ROWS[:, None], ROWS, ::-2],
    np.s_[ROWS, :, ROWS],
    np.s_[1, :, ROWS],
    np.s_[:, 1, ROWS],
    np.s_[:, ROWS, ..., ROWS],
    np.s_[None, ..., ROWS, None],
    np.s_[ROWS, ROWS, ROWS],
    np.s_[MASK],
    np.s_[MASK[:, :, 0]],
    np.s_[::-1, MASK[0]],
    np.s_[..., MASK[0, 0]],
    np.s_[[True, False, True, False], :, [1, 1]],
    np.s_[[True, False, True, False], [True, True, False, False, False]],
    np.s_[MASK & False],
    np.s_[np.zeros(0, bool)],
    np.s_[[]],
    np.s_[[], [99]],
    np.s_[ROWS, :0],
    np.s_[True],
    np.s_[1, np.False_],
    np.s_[:, True, ROWS],
]


def uploaded(key):
    """The same subscript, with streams for its arrays and truth values."""
    items = key if isinstance(key, tuple) else (key,)
    kinds = (np.ndarray, list, bool, np.bool_)
    return tuple(ps.stream(x) if isinstance(x, kinds) and np.size(x) else x for x in items)


def check(array, key, stream=None):
    """Reads, stores distinct values, stores one value, and adds, with host and device keys."""
    stream = ps.stream(array) if stream is None else stream
    for ours in key, uploaded(key):
        assert_holds(stream[ours], array[key])
        values = sample(array[key].shape, array.dtype)
        stream[ours], array[key] = ps.stream(values), values
        assert_holds(stream, array)
        if array.dtype.kind in "ic":
            stream[ours] += 1
            array[key] += 1
            assert_holds(stream, array)
        stream[ours] = array[key] = 1
        assert_holds(stream, array)


@pytest.mark.parametrize("number", range(len(KEYS)))
def test_reading_and_writing(number):
    check(numbered(4, 5, 6), KEYS[number])


@pytest.mark.parametrize("dtype", ["?", "f2", "c8", NESTED], ids=str)
def test_other_dtypes(dtype):
    check(sample(5, dtype), ROWS)
    check(sample(6, dtype), MASK[0, 0])


def test_a_mask_over_a_view_that_cannot_be_flattened():
    array = numbered(5, 4)
    check(array.T, MASK[:, :, 0], ps.stream(array).T)


@pytest.mark.slow
def test_random_subscripts():
    rng = random.Random(1)
    choices = [1, -1, None, ..., np.s_[:], np.s_[::-1], True, [0, 2, 0], [[1], [1]], [3]]
    choices += [np.array([True, False, True]), numbered(3, 3) % 3 == 1]
    for _ in range(60):
        array, key = numbered(3, 3, 3), tuple(rng.choices(choices, k=rng.randint(1, 4)))
        try:
            is_element = np.isscalar(array[key])
        except IndexError:
            with pytest.raises(IndexError):
                ps.stream(array)[uploaded(key)]
        else:
            if not is_element:
                check(array, key)


@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "u8"])
def test_indices_of_any_integer_type(dtype):
    array, indices = numbered(300), np.array([127, 0, 5], dtype)
    assert_holds(ps.stream(array)[ps.stream(indices)], array[indices])
    assert_holds(ps.stream(array)[ps.stream([-128], "i1")], array[[-128]])


@pytest.mark.parametrize("shape", [(30, 30), (1000, 1000)], ids=["by a table", "by sorting"])
def test_the_last_of_repeated_indices_wins(shape):
    rows, columns = np.random.default_rng(0).integers(-20, 20, (2, 20_000))
    array, stream = np.zeros(shape, "i4"), ps.zeros(shape, "i4")
    stream[ps.stream(rows), ps.stream(columns)] = array[rows, columns] = numbered(20_000)
    assert_holds(stream, array)


def test_values_broadcast_and_are_cast():
    array = numbered(4, 5, 6)
    stream = ps.stream(array)
    for key, values in [
        (MASK[:, :, 0], np.arange(6) + 0.5),
        (np.s_[:, MASK[0]], numbered(4, 1)),
        (np.s_[:, ROWS], numbered(1, 1, 4, 1)),
        (MASK, [7]),
    ]:
        for data in values, ps.stream(values):
            stream[key], array[key] = data, values
            assert_holds(stream, array)


def test_source_target_and_indices_may_overlap():
    array = np.random.default_rng(0).permutation(5000)
    stream = ps.stream(array)
    stream[stream], array[array.copy()] = stream[::-1], array[::-1].copy()
    assert_holds(stream, array)
    stream[stream >= 10], array[array >= 10] = stream[:-10], array[:-10].copy()
    assert_holds(stream, array)
    stream[stream > 5], array[array > 5] = stream[-1, ...], array[-1]
    assert_holds(stream, array)
    records = ps.stream(np.array([(1, 5), (2, 6), (0, 7)], "i8,i8"))
    records[records["f0"]] = records
    assert records.tolist() == [(0, 7), (1, 5), (2, 6)]


def test_0d_streams_as_indices():
    array = numbered(4, 5)
    stream, index = ps.stream(array), ps.stream(-2)
    assert_holds(stream[index], array[-2])
    assert_holds(stream[index, index], array[-2, -2, ...])
    assert_holds(stream[index:], array[-2:])
    stream[index, 1] = array[-2, 1] = 99
    assert_holds(stream, array)
    assert "abc"[index] == "b"
    for other in ps.stream([1]), ps.stream(1.0):
        with pytest.raises(TypeError):
            range(other)


def test_0d_arrays_give_copies_so_their_rows_can_be_swapped():
    array, i, j = numbered(4, 5), np.array(0), np.array(1)
    stream = ps.stream(array)
    for each in array, stream:
        each[i], each[j] = each[j], each[i]
        each[i, ::2][0] = -1
    assert_holds(stream, array)
    assert type(stream[i, j]) is type(array[i, j])


def test_a_loop_checks_the_same_indices_once():
    x, indices = ps.stream(numbered(4)), ps.stream(ROWS)
    with ps.profile() as profile:
        for _ in range(3):
            x = x[indices]
    assert [launch.name for launch in profile.launches].count("index_range") == 1
    assert_holds(x, numbered(4)[ROWS][ROWS][ROWS])


@pytest.mark.parametrize(
    "change",
    [
        lambda base: base[1:].fill(9),
        lambda base: np.add(base, 9, out=base),
        lambda base: np.add.at(base.view("u8"), [2], np.uint64(9)),
        pytest.param(lambda base: np.from_dlpack(base).fill(9), marks=needs_writable_dlpack),
    ],
)
def test_indices_that_have_changed_are_checked_again(change):
    @ps.fuse
    def pick_twice(x, base):
        indices = base[1:]
        x[indices]
        change(base)
        with pytest.raises(ps.BoundsError, match="index 9 is out of range for axis 0"):
            x[indices]

    with ps.device("cpu"):
        pick_twice(ps.zeros(4, "i4"), ps.zeros(3, "i8"))


def test_indices_that_are_read_while_a_write_is_on_its_way_are_checked_again():
    class Slow:
        """It does what another thread might, between the start of a write and its launch."""

        def __array__(self, dtype=None, copy=None):
            np.bincount(bins)
            return np.array([1, 1])

    copy = ps.compile("kernel void copy(out long to<>, long from<>) { to = from; }").copy
    for write in ps.Stream.set, copy:
        bins = ps.stream([9, 9])
        write(bins, Slow())
        assert np.bincount(bins).tolist() == [0, 2]


@needs_writable_dlpack
def test_indices_that_another_library_can_change_are_always_checked():
    array = np.zeros(64, "i8")
    over_array, lent = ps.from_dlpack(array), ps.zeros(64, "i8", device="cpu")
    for indices, memory in (over_array, array), (lent, np.from_dlpack(lent)):
        for bins in 9, 5:
            memory[0] = bins - 1
            assert len(np.bincount(indices)) == bins


def test_a_result_is_a_copy():
    stream = ps.stream([1, 2, 3])
    stream[[0, 1]][...] = stream[True][...] = 0
    assert stream.tolist() == [1, 2, 3]


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("ufunc", [np.maximum, np.minimum, np.multiply])
@pytest.mark.parametrize(
    "dtype", ["f4", *(pytest.param(x, marks=pytest.mark.slow) for x in ["?", "i1", "u8", "f2"])]
)
def test_at_applies_each_value(ufunc, dtype):
    rng = np.random.default_rng(0)
    indices = rng.integers(-500, 500, 2000)
    array, values = (rng.choice([0, 1, 1, 1, 2], count).astype(dtype) for count in (500, 2000))
    if array.dtype.kind == "f":
        array[::9] = values[::19] = np.nan
    stream = ps.stream(array)
    for key, data in (indices, values), (np.s_[::2], values[:250]), (3, values[0]):
        ufunc.at(array, key, data)
        ufunc.at(stream, uploaded(key), ps.stream(data))
        np.testing.assert_array_equal(stream, array)


def test_at_keeps_the_order_of_integers_that_the_target_cannot_hold():
    stream = ps.stream([5, 5], "i4")
    np.minimum.at(stream, [0, 1], ps.stream([2**40, 3]))
    assert stream.tolist() == [5, 3]


def test_at_refuses_what_would_mix_the_parts_of_complex_numbers():
    with pytest.raises(ps.ArgumentError, match=r"np\.multiply\.at of complex64"):
        np.multiply.at(ps.zeros(2, "c8"), [0], 1j)


def test_filling_by_a_mask_fuses():
    @ps.fuse
    def rectify(x):
        y = x - 3
        y[y < 0] = 0
        return y * 2

    stream = ps.stream(numbered(9))
    with ps.profile() as profile:
        result = rectify(stream)
    assert len(profile.launches) == 1
    assert_holds(result, np.maximum(numbered(9) - 3, 0) * 2)


@pytest.mark.parametrize(
    ("key", "words"),
    [
        ([0, 3], "index 3 is out of range for axis 0, of extent 3"),
        (np.s_[None, 1, [-5]], "index -5 is out of range for axis 1, of extent 4"),
        (np.s_[[3], :0], "index 3"),
        (np.s_[3, [0]], "index 3"),
        (np.s_[np.array(3), []], "index 3"),
        (np.s_[[0, 1], [0, 1, 2]], "do not broadcast"),
        (np.s_[:, [True, False]], r"mask of shape \(2,\) does not match axis 1, of extent 4"),
        (np.ones((3, 4, 1), bool), "too many indices"),
        (np.s_[..., [0], ...], "one ellipsis"),
        (np.array([1.0]), "of float64"),
        (1.0, "float"),
    ],
)
@pytest.mark.filterwarnings("error")  # NumPy 1 only warns of some.
def test_bad_subscripts_raise_at_once_and_change_nothing(key, words):
    stream = ps.zeros((3, 4), "i4")
    with pytest.raises((IndexError, DeprecationWarning)):
        np.zeros((3, 4))[key]
    for ours in key, uploaded(key):
        with pytest.raises(IndexError, match=words):
            stream[ours]
        with pytest.raises(IndexError, match=words):
            stream[ours] = 1
    assert not stream.numpy().any()


@pytest.mark.parametrize(
    ("key", "values", "error"),
    [
        ([0, 1], [1, 2, 3], ValueError),
        ([True, False, True], numbered(3, 4), ValueError),
        ([True, False, True], [1, 2], ValueError),
        (np.ones((3, 4), bool), numbered(1, 12), TypeError),
        ([], [1, 2], ValueError),
    ],
)
def test_values_of_the_wrong_shape(key, values, error):
    for target in np.zeros((3, 4), "i4"), ps.zeros((3, 4), "i4"):
        with pytest.raises(error):
            target[key] = values
