"""Broadcasting, resizing and the execution domain of maps."""

import numpy as np
import pytest
from call_checks import ramp, refused, same

import pystream as ps

pytest_plugins = ["placement"]

m = ps.compile("""
kernel void add(float a<>, float b<>, out float r<>) { r = a + b; }
kernel void copy(float a<>, out float r<>) { r = a; }
kernel void both(float a<>, out float r<>, out float s<>) { r = a; s = a; }
kernel void places(out long r<>) { r = position(); }
kernel void visit(int weight<>, out int visits[][]) { visits[position(0)][position(1)] += weight; }
kernel void tally(out int n[]) { n[0] += 1; }
kernel void first(float g[], out float r<>) { r = g[0]; }
""")


@pytest.mark.parametrize(
    ("a", "b"),
    [((5, 7), (7,)), ((5, 1), (1, 7)), ((), (5, 7)), ((), ()), ((1,), (0,)), ((2, 1, 7), (5, 1))],
)
def test_inputs_broadcast(place, a, b):
    x, y = ramp(*a), np.float32(100) * ramp(*b)
    place.check(m.add(place(x), place(y)), x + y)


def test_inputs_broadcast_to_a_passed_output(place):
    place.check(m.add(place(ramp(7)), 1, place(ramp(5, 7))), np.tile(ramp(7) + 1, (5, 1)))


def test_shapes_that_disagree(place):
    with refused(ps.ShapeError, "'add', parameter 'b'", "(5,), from 'a', got (7,)", "resize=True"):
        m.add(place(ramp(5)), place(ramp(7)))
    with refused(ps.ShapeError, "'a'", "(7,), from 'r', got (1, 7)"):
        m.copy(place(ramp(1, 7)), place(ramp(7)))
    with refused(ps.ShapeError, "'a'", "(1,), from 'r', got (7,)"):
        m.copy(place(ramp(7)), place(ramp(1)))
    with refused(ps.ShapeError, "'s'", "expected shape (7,), like the output 'r', got (1,)"):
        m.both(1, place(ramp(7)), place(ramp(1)))


def resized(data, shape):
    for axis, extent in enumerate(shape):
        data = data.take(np.arange(extent) * data.shape[axis] // extent, axis)
    return data


@pytest.mark.parametrize("shape", [(10, 14), (3, 2), (7, 5)])
def test_resize(place, shape):
    x = ramp(5, 7)
    place.check(m.copy(place(x), place(ramp(*shape)), resize=True), resized(x, shape))
    place.check(m.copy(place(x), domain=shape, resize=True), resized(x, shape))


def test_resized_inputs_take_the_largest_extents(place):
    a, b = ramp(2, 7), ramp(5, 3)
    place.check(m.add(place(a), place(b), resize=True), resized(a, (5, 7)) + resized(b, (5, 7)))


def test_what_cannot_be_resized():
    with refused(ps.ShapeError, "'a'", "no element to repeat"):
        m.copy(ramp(0), ramp(3), resize=True)
    with refused(ps.ShapeError, "'a'", "cannot resize shape (2, 2) to (3,)"):
        m.copy(ramp(2, 2), ramp(3), resize=True)


def test_scatter_gives_the_domain_unless_an_input_has_axes(place):
    zeros = np.zeros((5, 7), "int32")
    place.check(m.visit(3, place(zeros)), zeros + 3)
    place.check(m.visit([[3, 3]] * 2, place(zeros)), np.pad([[3, 3]] * 2, [(0, 3), (0, 5)]), "i4")


def test_nothing_gives_the_domain():
    with refused(ps.ShapeError, "kernel 'places'", "pass domain="):
        m.places()
    with refused(ps.ShapeError, "kernel 'first'", "pass domain="):
        m.first(ramp(3))


@pytest.mark.parametrize("domain", [17, (5, 7), [5, 7], np.array([5, 7]), np.int8(3), (), (3, 0)])
def test_domain_shapes_omitted_outputs(host, domain):
    expected = np.empty(domain, "int64")
    host.check(m.places(domain=domain), ramp(*expected.shape, dtype="int64") - 1)


def test_inputs_broadcast_to_the_domain(place):
    place.check(m.copy(place(ramp(7)), domain=(5, 7)), np.tile(ramp(7), (5, 1)))
    place.check(m.copy(place(ramp(5, 1)), domain=(5, 7)), np.tile(ramp(5, 1), 7))


SLICES = [
    np.s_[1:-1, ::2],
    np.s_[2:],
    np.s_[..., 3:100],
    np.s_[-1, 1:],
    np.s_[3:1, :],
    np.s_[::-2, 5:0:-3],
    np.s_[:: 2**62, :],
    np.s_[...],
]


@pytest.mark.parametrize("part", SLICES)
def test_elements_outside_the_domain_are_kept_or_zero(place, part):
    x = ramp(5, 7)
    inside = np.zeros(x.shape, bool)
    inside[part] = True
    place.check(m.copy(place(x), place(-x), domain=part), np.where(inside, x, -x))
    place.check(m.copy(place(x), domain=part), np.where(inside, x, 0))


def test_domain_shape_counts_from_zero(place):
    x = ramp(5, 7)
    place.check(m.copy(place(x), domain=(2, 3)), np.pad(x[:2, :3], [(0, 3), (0, 4)]))


@pytest.mark.parametrize("part", [np.s_[1:-1, ::2], np.s_[1:4, 2:6:3], np.s_[..., 2], np.s_[3, :2]])
def test_one_instance_runs_at_each_position(place, part):
    expected = np.zeros((5, 7), "int32")
    visits = m.visit(1, place(expected), domain=part)
    expected[part] = 1
    place.check(visits, expected)


def test_positions_count_from_a_view_and_keep_a_slice_offset(place):
    memory = place(np.full(9, -1, "int64"))
    m.places(memory[2:], domain=np.s_[3:5])
    place.check(memory, [-1, -1, -1, -1, -1, 3, 4, -1, -1], "int64")
    same(m.places(domain=np.s_[3:5]), [0, 0, 0, 3, 4], "int64")


@pytest.mark.parametrize(
    ("domain", "count"),
    [((256, 256), 65536), (0, 0), (np.s_[10:20:3], 4), (np.s_[2:4, 1:4], 6), (np.s_[9::-1], 10)],
)
def test_domain_is_free_with_no_stream_parameter(place, domain, count):
    place.check(m.tally(place([0], "int32"), domain=domain), [count], "int32")


@pytest.mark.parametrize(
    ("domain", "error", "parts"),
    [
        ((6, 7), ps.ShapeError, ["domain=(6, 7) does not lie within shape (5, 7)"]),
        (5, ps.ShapeError, ["one extent for each"]),
        (np.s_[:, :, :], ps.ShapeError, ["at most one slice for each"]),
        (np.s_[5, :], ps.ShapeError, ["an index must name a position"]),
        (np.s_[-6, :], ps.ShapeError, ["an index must name a position"]),
        ((-1, 7), ps.ShapeError, ["from 0", "got (-1, 7)"]),
        ((2**70, 7), ps.ShapeError, ["from 0"]),
        ((1,) * 9, ps.ShapeError, ["at most 8 axes"]),
        ((2.0, 7), ps.ArgumentError, ["an int, a shape, or slices", "got (2.0, 7)"]),
        ("all", ps.ArgumentError, ["an int, a shape, or slices"]),
        (np.s_[..., ...], ps.ArgumentError, ["an int, a shape, or slices"]),
        (np.s_[::0], ps.ArgumentError, ["no step of zero"]),
    ],
)
def test_bad_domain(domain, error, parts):
    for outputs in [(), (ramp(5, 7),)]:
        with refused(error, "kernel 'copy'", *parts):
            m.copy(ramp(5, 7), *outputs, domain=domain)


def test_passed_output_does_not_broadcast_to_the_domain():
    with refused(ps.ShapeError, "'r'", "does not lie within shape (1, 7)"):
        m.copy(1, ramp(1, 7), domain=(5, 7))


@pytest.mark.parametrize("domain", [np.s_[1:], np.s_[:-1], np.s_[-3:5], np.s_[::-1]])
def test_open_slice_needs_a_shape(domain):
    with refused(ps.ShapeError, "measured from the end"):
        m.places(domain=domain)


def test_domain_too_large_to_count():
    with refused(ps.ShapeError, "fewer than 2**63 positions"):
        m.tally(np.zeros(1, "int32"), domain=(2**32, 2**32))
