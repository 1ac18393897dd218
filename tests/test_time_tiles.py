"""Loops of stencils that run several steps in one pass, against NumPy and the unfused calls."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from processes import run_python
from time_loops import LOOPS, MID, SOURCE, five_points

import pystream as ps

ODD_SOURCE = """
    #define YX int y = instance().y, x = instance().x
    kernel void flip(int a[][], out int b<>) { YX; b = a[extent(a, 0) - 1 - y][x] + 1; }
    kernel void jump(int n, int a[][], out int b<>) { YX; b = a[min(y + 1, n)][x] + x; }
    kernel void drift(int n, int f[][][], out int o[][][]) {
        YX;
        for (int q = 0; q < 3; q++)
            o[q][y][x] = f[q][(y + q - 1 + n) % n][x] + f[(q + 1) % 3][y][x];
    }
    kernel void blur(double a[][], out double b<>) {
        YX;
        double near[3] = {a[y - 1][x], a[y][x + 1], a[y + 1][x - 1]};
        b = exp(-near[x % 3]) / 3 + sin(near[0] * near[1]) * 0.7;
    }
    kernel void soften(half a[][], out half b<>) {
        YX; b = 0.3f * a[y - 1][x] + 0.7f * a[y][x + 1];
    }
    kernel void feed(int t, int a[][], out int b<>) { YX; b = a[y][x - 1] + (x == t && y == t); }
    kernel void roll(int a[][], out int b<>) {
        YX;
        int h = extent(a, 0), w = extent(a, 1);
        b = a[(y + h - 3) & (h - 1)][x] + 3 * a[y][(x + 2 * w + 5) % w];
    }
    reduce void total(int x<>, reduce int s<>) { s += x; }
"""

# Each is a few tiles or bands, with a part of one left over.
SHAPES = {
    "gpu": {1: (4501,), 2: (131, 150), 3: (23, 19, 21)},
    "cpu": {1: (40_009,), 2: (523, 70), 3: (9, 263, 19)},
}
m, odd = ps.compile(SOURCE), ps.compile(ODD_SOURCE)


@pytest.fixture(params=["cpu", "gpu"])
def kind(request, device, monkeypatch):
    """The kind of time tiling, which is then done even where it does not pay."""
    if request.param == "cpu" and device.backend != "native":
        pytest.skip("only the native device runs bands")
    if request.param == "gpu" and device.kind != "gpu" and device.backend != "native":
        pytest.skip("a CPU's OpenCL driver is slow to build and run work-groups")
    monkeypatch.setattr(device, "_schedule", request.param)
    ps._core._tile_every_loop(True)
    yield request.param
    ps._core._tile_every_loop(False)


on_gpu = pytest.mark.parametrize("kind", ["gpu"], indirect=True)
on_cpu = pytest.mark.parametrize("kind", ["cpu"], indirect=True)


def is_tiled(text):
    has_cores_to_fill = ps.device().backend == "native" and ps.device().compute_units > 32
    return "in time tiles" in text or "it is tiled in time" in text or has_cores_to_fill


def fused(function, arrays):
    """What the function returns for streams of the arrays, and what `explain` says of it."""
    streams, results = [ps.stream(array) for array in arrays], []
    text = ps.fuse(lambda: results.extend(function(*streams))).explain()
    return [np.asarray(result) for result in results], str(text)


def check_loop(name, shape, steps):
    loop = LOOPS[name]
    arrays = loop.inputs(np.random.default_rng(steps), shape, steps)
    results, text = fused(lambda *streams: loop.run(m, steps, *streams), arrays)
    for got, wanted in zip(results, loop.expect(steps, *arrays), strict=True):
        assert_array_equal(got, wanted)
    return text


def check_against_plain(function, arrays):
    results, text = fused(function, arrays)
    plain = function(*(ps.stream(array) for array in arrays))
    for got, wanted in zip(results, plain, strict=True):
        assert got.tobytes() == np.asarray(wanted).tobytes()
    return text


def grids(kind, count=2, dtype="int32"):
    rng = np.random.default_rng(count)
    return [(9 * rng.random(SHAPES[kind][2])).astype(dtype) for _ in range(count)]


def swapping(kernel, *constants, steps=21, **options):
    def run(a, b):
        for _ in range(steps):
            kernel(*constants, a, b, **options)
            a, b = b, a
        return a, b

    return run


@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_is_tiled_and_leaves_every_stream_as_numpy_does(kind, name):
    text = check_loop(name, SHAPES[kind][LOOPS[name].rank], 75)
    assert is_tiled(text), text


@pytest.mark.parametrize("steps", [1, 7, 8, 9, 63, 64, 65, 130])
def test_any_number_of_steps(kind, steps):
    check_loop("Swapped", SHAPES[kind][2], steps)


@pytest.mark.parametrize("shape", [(1, 1), (3, 3), (2, 20_000), (20_000, 2), (88, 64), (257, 513)])
@pytest.mark.parametrize("name", ["Swapped", "Guarded"])
def test_any_shape(kind, name, shape):
    check_loop(name, shape, 20)


@pytest.mark.parametrize(("kernel", "dtype"), [("blur", "float64"), ("soften", "float16")])
def test_rounding_is_that_of_the_plain_calls(kind, kernel, dtype):
    if dtype == "float64" and not ps.device().supports_double:
        pytest.skip("needs double")
    assert is_tiled(check_against_plain(swapping(getattr(odd, kernel)), grids(kind, 2, dtype)))


def test_new_outputs_are_zero_outside_the_domain(kind):
    def run(a, zeros):
        for _ in range(20):
            a = m.wave(1, zeros, a, zeros + 1, medium, domain=(MID, MID))
        return (a,)

    medium = ps.zeros(SHAPES[kind][2], [("damping", "int32"), ("drift", "int16")])
    check_against_plain(run, grids(kind))


def test_the_calls_round_a_loop_keep_their_order(kind):
    def run(first, other):
        a, b = first + other, first.copy()
        view = a[3:5]
        a, b = swapping(m.inner, domain=(MID, MID))(a, b)
        first.set(a - b)
        return view, first, odd.total(a * 2), *swapping(m.guarded, steps=12)(a, other)

    assert is_tiled(check_against_plain(run, grids(kind)))


def test_steps_that_are_kept_are_stored(kind):
    def run(a):
        kept = []
        for step in range(24):
            a = m.guarded(a, domain=a.shape)
            kept += [a] * (step % 11 == 5)
        return *kept, a

    assert is_tiled(check_against_plain(run, grids(kind, 1)))


def test_an_exception_leaves_the_steps_before_it_done(kind):
    @ps.fuse
    def run(a, b):
        swapping(m.inner, steps=13, domain=(MID, MID))(a, b)
        raise KeyError

    arrays = grids(kind)
    a, b = (ps.stream(array) for array in arrays)
    with pytest.raises(KeyError):
        run(a, b)
    assert_array_equal([b.numpy(), a.numpy()], LOOPS["Swapped"].expect(13, *arrays))


def test_a_fault_is_reported_as_the_plain_calls_report_it(kind):
    def message_of(run):
        a = np.zeros(SHAPES[kind][2], "int32")
        a[0, 100 % a.shape[1]] = 1  # It moves along the row, and grows until it is past the table.
        table = ps.stream(np.array([0, *range(2, 13)], "int32"))
        streams = run(swapping(m.look_up, table, steps=12))(ps.stream(a), ps.stream(0 * a))
        with pytest.raises(ps.BoundsError, match="look_up") as caught:
            streams[0].numpy()
        return re.sub(r" at position \(.*?\)", "", str(caught.value))  # A merged launch has none.

    assert message_of(ps.fuse) == message_of(lambda function: function)


def test_a_constant_that_bounds_a_subscript_is_looked_at_in_each_call(kind):
    last = SHAPES[kind][2][0] - 1
    assert is_tiled(check_against_plain(swapping(odd.jump, last), grids(kind)))
    assert "not tiled in time" in check_against_plain(swapping(odd.jump, 5), grids(kind))


def test_subscripts_may_wrap_round_far_from_the_border(kind):
    a = np.random.default_rng(0).integers(0, 9, (256, 131), "int32")
    (got, _), text = fused(swapping(odd.roll, steps=10), [a, a])
    for _ in range(10):
        a = np.roll(a, 3, axis=0) + 3 * np.roll(a, -5, axis=1)
    assert_array_equal(got, a)
    assert is_tiled(text)


def test_a_source_may_move(kind):
    def run(a, b):
        for t in range(20, 50):
            odd.feed(t, a, b)
            a, b = b, a
        return a, b

    assert is_tiled(check_against_plain(run, grids(kind)))


def test_a_loop_that_reads_far_away_says_so(kind):
    text = check_against_plain(swapping(odd.flip), grids(kind))
    assert ("not sure to be near" if kind == "gpu" else "too far apart") in text


def test_a_loop_leaves_no_memory_behind(kind, device):
    a, b = (ps.stream(array) for array in grids(kind))
    run = ps.fuse(swapping(m.inner, steps=70))
    run(a, b)
    before = device.memory()
    run(a, b)
    after = device.memory()
    assert (after.live, after.streams, after.pooled) == (before.live, before.streams, before.pooled)


@on_gpu
def test_a_large_grid_has_other_tiles(kind):
    assert is_tiled(check_loop("Mirrored", (1399, 1501), 8))


@on_gpu
def test_tiles_are_used_only_where_they_pay(kind):
    ps._core._tile_every_loop(False)
    assert is_tiled(check_loop("Rows", SHAPES[kind][1], 20))
    assert "would cost more" in check_loop("Swapped", (200_000, 12), 8)
    assert "would cost more" in check_loop("Heat", SHAPES[kind][3], 20)


@on_gpu
def test_with_no_room_for_spare_copies_a_loop_runs_step_by_step(kind, device, monkeypatch):
    arrays = grids(kind)
    a, b = (ps.stream(array) for array in arrays)
    monkeypatch.setattr(device, "memory_limit", device.memory().live + arrays[0].nbytes // 2)
    text = ps.fuse(swapping(m.inner, steps=20, domain=(MID, MID))).explain(a, b)
    assert "could not be built or given its memory" in text
    assert_array_equal([a.numpy(), b.numpy()], LOOPS["Swapped"].expect(20, *arrays))


@on_gpu
def test_a_loop_through_views_says_so(kind):
    def run(both):
        swapping(m.inner)(both[0], both[1])
        return (both,)

    assert "through a view" in check_against_plain(run, [np.stack(grids(kind))])


@on_gpu
def test_a_profile_shows_the_passes(kind):
    a, b = (ps.stream(array) for array in grids(kind))
    with ps.profile() as profile:
        ps.fuse(swapping(m.inner, steps=40))(a, b)
    assert {launch.name for launch in profile.launches} == {"inner in time tiles"}
    assert len(profile.launches) <= 10


@on_cpu
def test_bands_take_shifted_views_and_halves_of_one_stream(kind):
    def run(both):
        a, b = both[0], both[1]
        for _ in range(9):
            b[1:-1, 1:-1] = a[2:, 1:-1] + 3 * a[:-2, 2:] + 5 * a[1:-1, :-2]
            a, b = b, a
        return (both,)

    assert is_tiled(check_against_plain(run, [np.stack(grids(kind))]))


@on_cpu
def test_bands_take_periodic_scatters_by_planes(kind):
    planes = [np.stack(grids(kind, 3)), np.stack(grids(kind, 3))]
    run = swapping(odd.drift, SHAPES[kind][2][0], domain=SHAPES[kind][2])
    assert is_tiled(check_against_plain(run, planes))


def test_a_step_may_have_calls_for_its_borders(kind):
    def run(a, b):
        for t in range(12):
            m.inner(a, b, domain=(MID, MID))
            m.react(t, a, b, domain=np.s_[-1:, :])
            m.react(t, a, b, domain=np.s_[:, :1])
            a, b = b, a
        return a, b

    assert is_tiled(check_against_plain(run, grids(kind)))


@on_cpu
def test_bands_follow_a_history_of_steps(kind):
    def run(history):
        for t in range(len(history) - 1):
            m.inner(history[t], history[t + 1])
        return (history,)

    history = np.stack(grids(kind, 40))
    (got,), _ = fused(run, [history])
    for t in range(len(history) - 1):
        assert_array_equal(got[t + 1], five_points(got[t]))


@pytest.mark.slow
@on_cpu
@pytest.mark.parametrize("threads", [1, 7])
def test_bands_on_other_numbers_of_threads(kind, threads):
    run_python(
        f"""
        import sys
        sys.path.append({str(Path(__file__).parent)!r})
        from test_time_tiles import LOOPS, SHAPES, check_loop, is_tiled
        ps._core._tile_every_loop(True)
        for name in "Staggered", "Life", "Ring", "Heat":
            assert is_tiled(check_loop(name, SHAPES["cpu"][LOOPS[name].rank], 40)), name
        """,
        PYSTREAM_THREADS=str(threads),
    )
