"""Calls reuse their variants. No difference from the last may slip by."""

import numpy as np
import pytest

import pystream as ps

SOURCE = """kernel void mix_in(int2 by, int x<>, out int r<>) {
    r = by.x * x + by.y + r + instance().x; }"""
VALUES = np.arange(64, dtype="i4")


def mix_in(by, x, r):
    r[...] = by[0] * x + by[1] + r + np.arange(r.shape[-1])


def test_constants_buffers_layouts_and_overlaps_may_change_at_any_call():
    kernel = ps.compile(SOURCE).mix_in
    arrays = [VALUES.copy(), -VALUES]
    streams = [ps.stream(array) for array in arrays]
    views = [np.s_[:32], np.s_[32:], np.s_[16:48], np.s_[::2], np.s_[:16], np.s_[16:32]]
    random, choice = np.random.default_rng(3), [0, 1, 0, 0]
    for step in range(600):
        if random.random() < 0.5:  # Otherwise only the constant changes.
            place = random.integers(4)
            choice[place] = random.integers(2 if place < 2 else len(views))
        by = (step % 3 - 1, step)
        (x, x_here), (r, r_here) = [
            (arrays[which][views[view]], streams[which][views[view]])
            for which, view in zip(choice[:2], choice[2:], strict=True)
        ]
        if x.shape != r.shape:
            with pytest.raises(ps.ShapeError):
                kernel(by, x_here, r_here)
            continue
        mix_in(by, x, r)
        assert kernel(by, x_here, r=r_here) is r_here
        for stream, array in zip(streams, arrays, strict=True):
            np.testing.assert_array_equal(stream.numpy(), array)


def test_mistakes_and_changes_of_state_are_still_noticed():
    kernel = ps.compile(SOURCE).mix_in
    x, r, expected = ps.stream(VALUES), ps.zeros(64, "i4"), np.zeros(64, "i4")

    def usual_call():
        mix_in((2, 1), VALUES, expected)
        kernel((2, 1), x, r)

    class FreesAStream:
        def __init__(self):
            self.stream = ps.stream(VALUES)

        def __array__(self, dtype=None, copy=None):
            self.stream.free()
            return np.array([2, 1])

    for error, mistake in [
        (ps.ArgumentError, lambda: kernel((2.5, 1), x, r)),
        (ps.ArgumentError, lambda: kernel((2, 1), ps.zeros(64, "u4"), r)),
        (ps.ShapeError, lambda: kernel((2, 1), x, r, domain=65)),
        (ps.FreedError, lambda: kernel(by := FreesAStream(), by.stream, r)),
    ]:
        usual_call()
        with pytest.raises(error):
            mistake()
    usual_call()
    with ps.profile() as profile:
        usual_call()
    assert len(profile.launches) == 1
    ps.fuse(lambda: [usual_call() for _ in range(2)])()
    usual_call()
    np.testing.assert_array_equal(r.numpy(), expected)
    ps.shutdown()
    with pytest.raises(ps.FreedError):
        kernel((2, 1), x, r)
    assert kernel((0, 7), ps.stream(VALUES), ps.zeros(64, "i4"))[1] == 8
