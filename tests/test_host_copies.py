"""A write to a stream's host copy never vanishes: it reaches the stream, or raises."""

import io
import pickle
import random
import warnings

import numpy as np
import pytest
from call_checks import ramp, refused, same

import pystream as ps

X = np.array([[1, np.nan, 3], [4, 5, 6], [7, 8, 9]], "f4")
RECORD = np.dtype([("n", "i4"), ("v", "f4", 2), ("inner", [("z", "i1")])])


@pytest.fixture(autouse=True)
def _quiet():
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*copies a stream to the host|you are shuffling")
        yield


def run(statement, s):
    exec(statement, {"np": np, "io": io, "random": random, "a": ramp(3, 3), "s": s})


@pytest.mark.parametrize(
    "statement",
    [
        "np.asarray(s)[0] = 1",
        "np.asarray(s, 'f4')[0] = 1",
        "np.asarray(s, 'f8')[0] = 1",
        "np.asanyarray(s).fill(1)",
        "np.ascontiguousarray(s).flat[0] = 1",
        "np.asarray(s).flags.writeable = True",
        "np.asarray(s[0, 0, ...])[()] = 2",
        "s.__array__()[0] = 1",
        "np.ma.array(s)[0] = 1",
        "np.dot(a, a, s)",
        "np.dot(a, s, s)",
        "np.concatenate([a[:1], a[1:]], 0, s)",
        "np.outer(a[0], a[1], s)",
        "np.nancumsum(a, 0, None, s)",
        "np.einsum('ij->ji', a, out=s)",
        "np.copyto(s, a)",
        "np.place(s, a > 1, 0)",
        "np.place(arr=s, mask=a > 1, vals=0)",
        "np.putmask(s, a > 1, 0)",
        "np.put_along_axis(arr=s, indices=np.zeros((1, 3), int), values=0, axis=0)",
        "np.fill_diagonal(s, 0)",
        "np.fill_diagonal(a=s, val=0)",
        "np.add.reduce(a, out=s[0])",
        "a.sum(0, out=s[0])",
        "np.atleast_2d(s)[0] = 1",
        "np.einsum('ii->i', s)[0] = 2",
        "np.lib.stride_tricks.as_strided(s)[0] = 1",
        "np.nditer(s, op_flags=['readwrite'])",
        "np.random.default_rng(1).random(dtype='f4', out=s)",
        "np.random.default_rng(1).permuted(a, out=s)",
        "np.random.default_rng(2).shuffle(s)",
        "np.random.RandomState(1).shuffle(s)",
        "random.Random(1).shuffle(s)",
        "s[0], s[1] = s[1], s[0]",
        "memoryview(s)",
        "io.BytesIO(bytes(36)).readinto(s)",
        "io.BytesIO(bytes(36)).readinto(np.asarray(s))",
    ],
)
def test_a_write_that_cannot_reach_the_stream_raises(statement):
    s = ps.stream(X)
    with pytest.raises((TypeError, ValueError, NotImplementedError)):
        run(statement, s)
    same(s, X)


@pytest.mark.parametrize(
    "statement",
    [
        "np.put(s, [0, 4], -1)",
        "np.take(a, [2, 1, 0], 0, s)",
        "np.cumsum(a, 0, None, s)",
        "np.clip(s, 2, 5, s)",
        "np.transpose(s)[0] = 1",
        "np.reshape(s, 9)[1] = 1",
        "np.real(s)[0] = 1",
        "np.nan_to_num(s, copy=False)",
        "np.nan_to_num(s, False)",
        "np.add.at(s, 0, 1)",
        "np.flip(s)[0] = 1",
        "np.squeeze(s)[0] = 1",
        "np.split(s, 3)[0][0] = 1",
        "np.reshape(s, 9, order='C')[0] = 2",
        "np.std(a, 0, None, s[0])",
        "for row in s: row[0] = 0",
        "np.random.default_rng(1).shuffle(s[2])",
        "s[0], s[1] = s[1].copy(), s[0].copy()",
        "first = s[0]; s[0] = s[1]; s[2] = first",
        "s[0], s[0] = s[0], s[0]",
        "s[...] = s[np.random.default_rng(1).permutation(len(s))]",
    ],
)
def test_others_write_what_numpy_does(statement):
    s, x = ps.stream(X), X.copy()
    run(statement, s)
    run(statement, x)
    same(s, x)


def test_scipy():
    ndimage = pytest.importorskip("scipy.ndimage")
    a, s = ramp(3, 3), ps.stream(X)
    with refused(ValueError, "read-only"):
        ndimage.gaussian_filter(a, 1, output=s)
    same(ndimage.gaussian_filter(ps.stream(a), 1), ndimage.gaussian_filter(a, 1))


@pytest.mark.parametrize(
    "statement",
    ["s[0]['n'] = 1", "s[0][0] = 1", "s[0]['v'][1] = 1", "s[0]['v'] = 1", "s[0]['inner']['z'] = 1"]
    + ["for record in s: record['n'] = 1", "np.asarray(s)['n'] = 1"],
)
def test_a_record_is_read_only(statement):
    with refused(ValueError, "read-only"):
        run(statement, ps.zeros(2, RECORD))


def test_a_record_can_be_copied_and_put_back():
    s, expected = ps.zeros(2, RECORD), np.zeros(2, RECORD)
    record = s[0].copy()
    record["n"] = expected["n"] = 7
    s[1] = record
    s[0] = s[1]
    same(s, expected)


@pytest.mark.parametrize(
    "copy",
    [ps.Stream.numpy, np.array, lambda s: np.array(s, "f8"), lambda s: np.asarray(s).copy()]
    + [lambda s: np.copy(s, "C"), np.nan_to_num, lambda s: np.concatenate([s])]
    + [lambda s: pickle.loads(pickle.dumps(s))],
)
def test_a_copy_that_is_asked_for_is_writable(copy):
    s = ps.stream(ramp(3))
    values = copy(s)
    values[0] = 9
    assert list(values) == [9, 2, 3] and s[0] == 1


def test_the_library_gives_writable_arrays_for_arrays():
    x = ramp(4)
    for result in ps.lib.sort(x), ps.lib.take(x, [0, 1]), *ps.lib.histogram(x, 2):
        assert result.flags.writeable


def test_leave_to_overwrite_is_not_a_write():
    assert np.median(ps.stream([3.0, 1, 2]), overwrite_input=True) == 2


@pytest.mark.parametrize("ask", [np.shares_memory, np.may_share_memory])
class TestSharing:
    def test_views_answer_as_arrays_do(self, ask):
        x = np.zeros((4, 6), "c8")
        s = ps.stream(x)
        views = [lambda a: a, lambda a: a[1:], lambda a: a[:1], lambda a: a[:, ::2], np.real]
        views += [lambda a: a[:, 1::2], lambda a: a.T[::-1][0], lambda a: a[:0], np.imag]
        for first in views:
            assert ask(first(s), s.copy()) is False and ask(x, first(s)) is False
            for second in views:
                assert ask(first(s), second(s)) is ask(first(x), second(x))

    def test_fields(self, ask):
        s = ps.zeros(4, RECORD)
        assert ask(s, s["inner"]["z"][3:]) and not ask(s[:2], s[2:])

    def test_a_stream_that_has_no_memory_yet(self, ask):
        def answers(s):
            result = s + 1
            return ask(result, result[1:]), ask(result, s + 2)

        assert ps.fuse(answers)(ps.zeros(4)) == (True, False)

    def test_an_array_over_a_streams_memory(self, ask):
        s = ps.zeros(8, device="cpu")
        array = np.from_dlpack(s)
        assert ask(s[2:], array[:3]) and ask(array.reshape((1,) * 20 + (8,))[..., ::-1], s[:1])
        assert not ask(s[3:], array[:3]) and not ask(s, np.asarray(s)) and not ask(s, [0])
        s.free()
        with pytest.raises(ps.FreedError):
            ask(s, array)


def test_a_permutation_shuffles_a_copy_of_its_own():
    s = ps.stream(np.arange(9.0))
    assert sorted(np.random.default_rng(0).permutation(s)) == s.tolist() == list(range(9))
