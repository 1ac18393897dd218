"""Reductions along rows that share a launch with the users of their results."""

import numpy as np
import pytest
from fusion_checks import launches_of, peak_of

import pystream as ps

both_schedules = pytest.mark.parametrize("schedule", ["cpu", "gpu"], indirect=True)

m = ps.compile("""
    reduce void total(float x<>, reduce float r<>) { r += x; }
    reduce void moments(float x<>, reduce float2 r<>) { r += float2(x, x * x); }
    kernel void centre(float x<>, float2 sums<>, out float r<>) { r = x * sums.y - sums.x; }
    kernel void blend(float now<>, out float seen<>) { seen = (seen + now) / 2; }
    kernel void split(float4 v<>, float s<>, out float first<>, out float last<>) {
        first = v.x + s;
        last = v.w - s;
    }
    kernel void horner(float x<>, float s<>, out float r<>) {
        for (int i = 0; i < 3; i++) r = r * s + x;
    }
    kernel void slowly(float x<>, float s<>, int n, out float r<>) {
        r = x;
        for (int i = 0; i < n; i++) r += s;
    }
""")
checked = ps.compile(
    "reduce void look_up(float x<>, float g[], reduce float r<>) { r += g[(int)x]; }", checked=True
)


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def layer_norm(x, weights):
    d = x - x.mean(axis=-1, keepdims=True)
    return d / np.sqrt((d * d).mean(axis=-1, keepdims=True) + 1e-5) * weights


def normal(shape, dtype="f4"):
    return np.random.default_rng(0).standard_normal(shape).astype(dtype)


def whole_numbers(*shape):
    return np.random.default_rng(0).integers(0, 9, shape).astype("f4")


def in_one_launch(function, *streams):
    result, launches = launches_of(ps.fuse(function), *streams)
    assert len(launches) == 1, launches
    return result


@both_schedules
@pytest.mark.parametrize(
    "shape, dtype",
    [((70, 512), "f4"), ((33, 101), "f4"), ((2, 3, 5001), "f4"), ((99, 5), "f4"), ((40, 77), "f8")],
)
def test_softmax_has_the_bits_of_the_plain_calls(schedule, shape, dtype):
    x = normal(shape, dtype)
    result = in_one_launch(softmax, ps.stream(x))
    np.testing.assert_allclose(result, softmax(x), rtol=30 * np.finfo(dtype).eps)
    np.testing.assert_array_equal(result, softmax(ps.stream(x)))


@both_schedules
@pytest.mark.parametrize("shape", [(37, 768), (50, 11), (1000,)])
def test_layer_normalisation_has_the_bits_of_the_plain_calls(schedule, shape):
    arrays = normal(shape), normal(shape[-1])
    streams = [ps.stream(each) for each in arrays]
    result = in_one_launch(layer_norm, *streams)
    np.testing.assert_allclose(result, layer_norm(*arrays), atol=1e-5)
    np.testing.assert_array_equal(result, layer_norm(*streams))


def test_long_rows_have_the_bits_of_the_plain_calls():
    x = ps.stream(normal((512, 16401)))
    np.testing.assert_array_equal(in_one_launch(softmax, x), softmax(x))


@both_schedules
def test_rows_may_span_axes_and_results_may_be_reshaped_and_kept(schedule):
    def statistics(x, scale):
        sums = m.moments(x, axis=(1, 2))
        return m.centre(x, sums[:, None, None]) * scale, sums

    x, scale = whole_numbers(21, 3, 40), whole_numbers(3, 1)
    result, sums = in_one_launch(statistics, ps.stream(x), ps.stream(scale))
    first, second = x.sum((1, 2), keepdims=True), (x * x).sum((1, 2), keepdims=True)
    np.testing.assert_array_equal(result, (x * second - first) * scale)
    np.testing.assert_array_equal(sums, np.stack([first.ravel(), second.ravel()], 1))


@both_schedules
def test_rows_and_their_statistics_are_updated_in_place(schedule):
    def update(x, seen):
        x -= seen
        m.blend(m.total(x, axis=1, keepdims=True), seen)
        x += seen

    x, seen = whole_numbers(45, 333), whole_numbers(45, 1)
    streams = ps.stream(x), ps.stream(seen)
    in_one_launch(update, *streams)
    blended = (seen + (x - seen).sum(1, keepdims=True)) / 2
    np.testing.assert_array_equal(streams[0], x - seen + blended)
    np.testing.assert_array_equal(streams[1], blended)


@both_schedules
def test_a_map_may_have_a_short_loop(schedule):
    x = whole_numbers(19, 50)
    sums = x.sum(1, keepdims=True)
    result = in_one_launch(lambda x: m.horner(x, m.total(x, axis=1)[:, None]), ps.stream(x))
    np.testing.assert_array_equal(result, (x * sums + x) * sums + x)


def test_only_the_input_and_the_output_take_memory():
    assert peak_of(ps.fuse(softmax), normal((70, 512)))[1] == 2


def test_a_fault_in_the_reduction_is_reported():
    @ps.fuse
    def shares(x, table):
        return x / checked.look_up(x, table, axis=1, keepdims=True)

    with pytest.raises(ps.BoundsError, match="look_up"):
        shares(ps.stream(whole_numbers(20, 50)), ps.full(8, 1, "f4")).numpy()


@pytest.mark.parametrize(
    "shape, function, answer, reason",
    [
        ((20, 30), lambda x: x - m.total(x, axis=0), lambda x: x - x.sum(0), "along whole rows"),
        ((30, 30), lambda x: x - m.total(x, axis=1), lambda x: x - x.sum(1), "at other positions"),
        (
            (2, 9000),
            lambda x: x - m.total(x, axis=1)[:, None],
            lambda x: x - x.sum(1)[:, None],
            "too long and too few",
        ),
        (
            (20, 30),
            lambda x: m.slowly(x, m.total(x, axis=1, keepdims=True), 2),
            lambda x: x + 2 * x.sum(1)[:, None],
            "has a long loop",
        ),
    ],
)
def test_explain_says_why_they_stay_apart(shape, function, answer, reason):
    x = whole_numbers(*shape)
    assert reason in str(ps.fuse(function).explain(ps.stream(x)))
    np.testing.assert_array_equal(ps.fuse(function)(ps.stream(x)), answer(x))


@both_schedules
def test_a_vector_for_each_row_lends_no_memory_to_the_rows(schedule):
    @ps.fuse
    def run(x, vectors):
        first, last = m.split(vectors.pop(), x.max(axis=1, keepdims=True))
        return x + first, last

    x, v = whole_numbers(600, 4), whole_numbers(600, 1, 4) * 10
    shifted, last = run(ps.stream(x), [ps.stream(v)])
    largest = x.max(axis=1, keepdims=True)
    np.testing.assert_array_equal(shifted.numpy(), x + v[..., 0] + largest)
    np.testing.assert_array_equal(last.numpy(), v[..., 3] - largest)
