"""Calling reductions and scans: axes, targets, initial values and the types of results."""

import numpy as np
import pytest
from call_checks import ramp, refused, same

import pystream as ps

pytest_plugins = ["placement"]

m = ps.compile("""
reduce void total(float x<>, reduce float s<>) { s += x; }
reduce void total3(float3 x<>, reduce float3 s<>) { s += x; }
reduce void last(int x<>, reduce int s<>) { s = x; }
reduce void summary(reduce int n<>, float x<>, reduce float top<>) { n += 1; top = max(top, x); }
""")


def test_whole_reduction_gives_a_scalar(place):
    result = m.total(place(ramp(5, 7)))
    assert type(result) is np.float32
    assert result == 630
    assert m.total(place(ramp())) == 1


def test_vector_reduction_gives_an_array(place):
    x = ramp(17, 3)
    result = m.total3(place(x))
    assert type(result) is np.ndarray
    same(result, x.sum(0))
    same(m.total3(place(x), initial=1), x.sum(0) + 1)
    same(m.total3(place(x), initial=(1, 2, 3)), x.sum(0) + ramp(3))
    place.check(m.total3(place(x), axis=-1, keepdims=True), x.sum(0, keepdims=True))


def test_several_accumulators_give_a_tuple(place):
    x = place(ramp(17))
    assert m.summary(x) == (17, 17)
    assert [type(value) for value in m.summary(x)] == [np.int32, np.float32]
    assert m.summary(x, initial=(3, 0)) == (20, 17)
    assert m.summary(x, initial=(0, 99)) == (17, 99)
    with refused(ps.ArgumentError, "'n'", "for initial=, got None"):
        m.summary(x, initial=(None, 99))
    with refused(ps.ArgumentError, "initial=", "each of the 2 accumulators, got 3"):
        m.summary(x, initial=3)
    with refused(ps.ArgumentError, "'n'", "for initial=, got 1.5"):
        m.summary(x, initial=(1.5, 0))


@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize("axis", [0, -1, 1, (0, 2), (2, 1, 0), ()])
def test_axes(place, axis, keepdims):
    x = ramp(3, 5, 7)
    place.check(m.total(place(x), axis=axis, keepdims=keepdims), x.sum(axis, keepdims=keepdims))


def test_keepdims_alone_folds_every_axis(place):
    place.check(m.total(place(ramp(5, 7)), keepdims=True), [[630]], "float32")


@pytest.mark.parametrize(
    ("axis", "error", "part"),
    [
        (2, ps.ShapeError, "axis 2 is out of range for a domain of shape (5, 7)"),
        (-3, ps.ShapeError, "out of range"),
        (2**70, ps.ShapeError, "out of range"),
        ((1, -1), ps.ShapeError, "names axis 1 twice"),
        (0.0, ps.ArgumentError, "an int, a tuple of ints or None"),
        (True, ps.ArgumentError, "an int, a tuple of ints or None"),
    ],
)
def test_bad_axis(axis, error, part):
    with refused(error, "kernel 'total'", part):
        m.total(ramp(5, 7), axis=axis)


@pytest.mark.parametrize("shape", [(), (1,), (1, 1, 1)])
def test_target_of_one_element(place, shape):
    target = place(ramp(*shape))
    assert m.total(place(ramp(5, 7)), target) is target
    place.check(target, np.full(shape, 630), "float32")


@pytest.mark.parametrize(("rows", "columns"), [(2, 5), (1, 3), (6, 1), (6, 15)])
def test_target_gets_blocks(place, rows, columns):
    x = ramp(6, 15)
    blocks = x.reshape(rows, 6 // rows, columns, 15 // columns)
    place.check(m.total(place(x), place(ramp(rows, columns))), blocks.sum((1, 3)))


def test_omitted_accumulator_follows_a_passed_one(place):
    counts, tops = m.summary(place(ramp(6)), top=place(ramp(2)))
    place.check(counts, [3, 3], "int32")
    place.check(tops, [3, 6], "float32")


def test_strided_target_with_axis(place):
    x, memory = ramp(3, 5, 7), place(np.zeros((7, 6), "float32"))
    m.total(place(x), memory[::-1, ::2].T, axis=1)
    same(memory[::-1, ::2].T, x.sum(1))
    same(memory[:, 1::2], np.zeros((7, 3), "float32"))


def test_bad_target():
    for shape in [(4, 5), (15,), (0, 5)]:
        with refused(ps.ShapeError, "'s'", "divide those of (6, 15)", f"got shape {shape}"):
            m.total(ramp(6, 15), ramp(*shape))
    with refused(ps.ShapeError, "'s'", "the result's shape, (15,), got (6,)"):
        m.total(ramp(6, 15), ramp(6), axis=0)
    with refused(ps.ShapeError, "'top'", "the result's shape, (2,), got (3,)"):
        m.summary(ramp(2, dtype="int32"), ramp(6), ramp(3))


def test_domain_limits_a_reduction(place):
    x = ramp(5, 7)
    assert m.total(place(x), domain=(2, 3)) == x[:2, :3].sum()
    place.check(m.total(place(x), domain=np.s_[1:, ::2], axis=0), x[1:, ::2].sum(0))
    assert m.last(place(ramp(9), "int32"), domain=np.s_[7:1:-2]) == 4


def test_empty_folds(place):
    assert m.total(place(ramp(0))) == 0
    assert m.last(place([], "int32"), initial=7) == 7
    place.check(m.total(place(ramp(3, 0)), axis=1, initial=2), [2, 2, 2], "float32")
    place.check(m.total(place(ramp(3, 0)), axis=0), [], "float32")
    with pytest.raises(ps.ShapeError):
        m.last(place([], "int32"))


@pytest.mark.parametrize("axis", [None, 0, -1])
def test_scan(place, axis):
    x = ramp(5, 7)
    place.check(m.total.scan(place(x), axis=axis), x.cumsum(axis))
    place.check(m.total.scan(place(x), axis), x.cumsum(axis))
    place.check(m.total.scan(place(x), axis=axis, initial=10), x.cumsum(axis) + 10)


def test_scan_of_odd_shapes(place):
    place.check(m.total.scan(place(ramp())), [1], "float32")
    place.check(m.total.scan(place(ramp(3, 0))), [], "float32")
    place.check(m.total3.scan(place(ramp(2, 5, 3))), ramp(10, 3).cumsum(0))
    place.check(m.total.scan(place(ramp(9)), domain=np.s_[1::2]), ramp(9)[1::2].cumsum())


def test_scan_into_a_target(place):
    target = place(ramp(70))[::-2]
    assert m.total.scan(place(ramp(5, 7)), target) is target
    same(target, ramp(35).cumsum())


def test_bad_scan():
    with refused(ps.ArgumentError, "an int or None, got (0, 1)"):
        m.total.scan(ramp(5, 7), axis=(0, 1))
    with refused(ps.ArgumentError, "keepdims"):
        m.total.scan(ramp(5, 7), keepdims=True)
    with refused(ps.ArgumentError, "both by position and by name"):
        m.total.scan(ramp(5, 7), 0, axis=1)
    with refused(ps.ShapeError, "the result's shape, (35,), got (5, 7)"):
        m.total.scan(ramp(5, 7), ramp(5, 7))
