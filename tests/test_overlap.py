"""Arguments that share memory: inputs read as they were, and outputs may not collide."""

import numpy as np
import pytest
from call_checks import ramp, refused, same
from numpy.lib.stride_tricks import as_strided

import pystream as ps

pytest_plugins = ["placement"]

m = ps.compile("""
kernel void add(float a<>, float b<>, out float r<>) { r = a + b; }
kernel void scale(float k, float a<>, out float r<>) { r = k * a; }
kernel void swap(float a<>, float b<>, out float r<>, out float s<>) { r = b; s = a; }
kernel void reverse(float g[], out float r<>) { r = g[extent(g, 0) - 1 - position(0)]; }
kernel void reverse_into(float a<>, out float s[]) { s[extent(s, 0) - 1 - position(0)] = a; }
kernel void reverse_rows(float row<>[], out float r<>[]) {
    for (int i = 0; i < extent(row, 0); i++) r[i] = row[extent(row, 0) - 1 - i];
}
kernel void turn(float3 p<>, out float3 r<>) { r.x = p.y; r.y = p.z; r.z = p.x; }
kernel void mark(out float r[][], out float s[][]) { r[0][0] = -1; s[0][0] = -2; }
kernel void mixed(uchar a<>, float b<>, out float r<>) { r = a + b; }
reduce void total(float x<>, reduce float s<>) { s += x; }
""")

N = 100_003  # Long enough that instances run at different times.


def test_in_place(place):
    x = place(ramp(N))
    place.check(m.add(x, x[:], x), 2 * ramp(N))
    points = place(ramp(17, 3))
    place.check(m.turn(points, points), ramp(17, 3)[:, [1, 2, 0]])


def test_in_place_makes_no_copy(device):
    x = ps.stream(ramp(N))
    limit, device.memory_limit = device.memory_limit, device.memory().live + x.nbytes // 2
    try:
        m.add(x, x, x)
        m.add(x[:-1:2], x[1::2], x[1::2])
        with pytest.raises(ps.OutOfMemoryError):
            m.add(x, x[::-1], x)
    finally:
        device.memory_limit = limit


def test_two_streams_swap_in_place(place):
    a, b = place(ramp(N)), place(-ramp(N))
    m.swap(a, b, a, b)
    place.check(a, -ramp(N))
    place.check(b, ramp(N))


@pytest.mark.parametrize(
    ("source", "target"),
    [
        (np.s_[:-1], np.s_[1:]),
        (np.s_[1:], np.s_[:-1]),
        (np.s_[::-1], np.s_[:]),
        (np.s_[: N // 2], np.s_[1::2]),
        (np.s_[:-1:2], np.s_[1::2]),
        (np.s_[5:6], np.s_[:]),
    ],
)
def test_input_is_read_as_it_was(place, source, target):
    x, expected = place(ramp(N)), ramp(N)
    m.add(x[source], x[target], x[target])
    expected[target] += ramp(N)[source]
    place.check(x, expected)


def test_transposed_input(place):
    x = place(ramp(67, 67))
    place.check(m.add(x, x.T, x), ramp(67, 67) + ramp(67, 67).T)


def test_resized_input(place):
    x = place(ramp(N - 1))
    place.check(m.add(x[: N // 2], 0, x, resize=True), ramp(N // 2).repeat(2))


def test_gather_and_scatter(place):
    x = place(ramp(N))
    place.check(m.reverse(x, x), ramp(N)[::-1])
    place.check(m.reverse_into(x, x), ramp(N))


def test_array_elements(place):
    rows = place(ramp(5, 67))
    place.check(m.reverse_rows(rows, rows), ramp(5, 67)[:, ::-1])


def test_constant_in_the_output():
    x = ps.stream(ramp(N))
    same(m.scale(x[1:2].reshape(()), x, x), 2 * ramp(N))


def test_reduction_into_its_own_input(place):
    x = place(ramp(6, 7))
    m.total(x, x[0], axis=0)
    place.check(x, np.vstack([ramp(6, 7).sum(0), ramp(6, 7)[1:]]))
    x = place(ramp(1009))
    place.check(m.total.scan(x, x), ramp(1009).cumsum())


def test_host_views_of_different_types(host):
    x = ramp(17)
    bytes_ = x.view("uint8")[3:19]
    host.check(m.mixed(bytes_, x[1:]), bytes_ + x[1:])
    expected = bytes_ + x[1:]
    host.check(m.mixed(bytes_, x[1:], x[:-1]), expected)


def test_interleaved_outputs_are_accepted(place):
    x = place(ramp(N - 1))
    m.swap(x[::2], x[1::2], x[::2], x[1::2])
    place.check(x, ramp(N // 2, 2)[:, ::-1].ravel())
    x = place(ramp(17, 2))
    m.swap(x[:, 0], x[:, 1], x[:, 0], x[:, 1])
    place.check(x, ramp(17, 2)[:, ::-1])


def test_overlapping_outputs_are_refused(place):
    x = place(ramp(9))
    for r, s in [(x, x), (x[1:], x[:-1]), (x[:5], x[:3:-1])]:
        with refused(ps.ArgumentError, "'swap', parameter 's'", "overlaps the output 'r'"):
            m.swap(1, 2, r, s)
    place.check(x, ramp(9))


def test_empty_outputs_never_overlap(place):
    x = place(ramp(0))
    assert all(result is x for result in m.swap(1, 2, x, x))


def random_view(random):
    def part(extent):
        start, stop = sorted(random.choice(extent + 1, 2, replace=False))
        return slice(start, stop, random.integers(1, 5))

    window, flip, transpose = (part(12), part(15)), random.choice([1, -1]), random.integers(2)
    return lambda x: x[window][::flip].T if transpose else x[window][:, ::flip]


def test_outputs_are_refused_exactly_when_they_share_memory(place):
    random = np.random.default_rng(0)
    model, x = ramp(12, 15), place(ramp(12, 15))
    outcomes = []
    for _ in range(1000):
        a, b = random_view(random), random_view(random)
        try:
            m.mark(a(x), b(x), domain=0)
            outcomes.append(False)
        except ps.ArgumentError:
            outcomes.append(True)
        assert outcomes[-1] == np.shares_memory(a(model), b(model))
    assert 50 < sum(outcomes) < 950


@pytest.mark.parametrize("strides", [(0, 4), (4, 4), (12, 2), (8, -8), (24, 16)])
def test_host_output_that_overlaps_itself(strides):
    output = as_strided(np.zeros(100, "float32")[50:], (3, 4), strides)
    with refused(ps.ArgumentError, "'r'", "overlaps itself"):
        m.add(1, 2, output)


def test_host_output_with_woven_axes(host):
    output = as_strided(np.zeros(100, "float32"), (3, 4), (16, 12))
    host.check(m.add(ramp(3, 4), 1, output), ramp(3, 4) + 1)
