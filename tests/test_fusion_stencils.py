"""@ps.fuse: producers that are recomputed where gathers and shifted views read them.

The data is small whole numbers, so NumPy's answers are exact.
"""

import numpy as np
import pytest
from fusion_checks import launches_of, peak_of
from numpy.testing import assert_array_equal

import pystream as ps

SOURCE = """
#define AT int y = instance().y, x = instance().x
kernel void twice(float a<>, out float r<>) { r = 2 * a; }
kernel void cross(float g[][], out float r<>) {
    AT;
    r = g[y - 1][x] + 2 * g[y][x - 1] + 3 * g[y][x + 1] - g[y + 1][x] + y;
}
kernel void box(float g[][], out float r<>) {
    AT;
    for (int i = -1; i <= 1; i++)
        for (int j = -1; j <= 1; j++) r += g[y + i][x + j];
}
kernel void weigh(float g[][], float w[], out float r<>) {
    AT;
    for (int j = 0; j < 3; j++) r += w[j] * g[y][x + j - 1];
}
kernel void halve(float g[][], out float r<>) { AT; r = g[2 * y][2 * x + 1]; }
kernel void roll(float g[][], out float r<>) { AT; r = g[y][(x + 1) % extent(g, 1)]; }
kernel void pick(float g[][], int i<>, out float r<>) { r = g[0][i]; }
kernel void slopes(float g[][], out half2 r<>) { AT; r = float2(g[y][x + 1], g[y + 1][x]) / 3; }
kernel void join(half2 g[][], out float r<>) { AT; r = g[y][x - 1].x - g[y - 1][x].y; }
kernel void fraction(float a<>, out float r<>) { r = 1 / (2 + a / (3 + a / (5 + sqrt(a)))); }
"""
m = ps.compile(SOURCE)
GRID = np.random.default_rng(0).integers(0, 9, (11, 37)).astype("float32")
INNER = np.s_[1:-1, 1:-1]


def shifted(a, down, across):
    rows, columns = np.indices(a.shape)
    return a[np.clip(rows + down, 0, len(a) - 1), np.clip(columns + across, 0, a.shape[1] - 1)]


def cross(a):
    sides = shifted(a, -1, 0) + 2 * shifted(a, 0, -1) + 3 * shifted(a, 0, 1) - shifted(a, 1, 0)
    return sides + np.arange(len(a))[:, None]


def box(a):
    return sum(shifted(a, i, j) for i in (-1, 0, 1) for j in (-1, 0, 1))


def over(kernel, gather, *others):
    return kernel(gather, *others, domain=gather.shape)


def check(function, expected, names, grid=GRID):
    result, launched = launches_of(ps.fuse(function), ps.stream(grid))
    assert_array_equal(np.asarray(result), expected)
    assert launched == names


@pytest.mark.parametrize("schedule", ["cpu", "gpu"], indirect=True)
@pytest.mark.parametrize(("rows", "columns"), [(11, 37), (1, 2)])
def test_each_stage_clamps_at_its_own_edge(schedule, rows, columns):
    grid = GRID[:rows, :columns]
    check(
        lambda a: over(m.cross, over(m.box, m.twice(a))),
        cross(box(2 * grid)),
        ["twice+box+cross"],
        grid,
    )


def test_intermediates_take_no_memory():
    result, peak = peak_of(ps.fuse(lambda a: over(m.cross, over(m.box, m.twice(a)))), GRID)
    assert_array_equal(result, cross(box(2 * GRID)))
    assert peak == 2


def test_new_sizes_build_nothing(tmp_path, monkeypatch):
    pipeline = ps.fuse(lambda a: over(m.cross, over(m.box, m.twice(a))))
    pipeline(ps.stream(GRID))
    monkeypatch.setenv("PYSTREAM_CACHE_DIR", str(tmp_path))
    for grid in (GRID[:9, :21], GRID[:10, :33]):
        check(pipeline, cross(box(2 * grid)), ["twice+box+cross"], grid)
    assert list(tmp_path.iterdir()) == []


def test_a_reader_may_be_larger_than_its_producer():
    def padded(a):
        return m.cross(over(m.cross, a), domain=(14, 40))

    wide = np.pad(cross(GRID), ((0, 3), (0, 3)), "edge")
    check(padded, cross(wide), ["cross*2"])


def test_slices_of_slices_are_one_launch():
    def diffuse(a):
        lap = 4 * a[INNER] - a[2:, 1:-1] - a[:-2, 1:-1] - a[1:-1, 2:] - a[1:-1, :-2]
        down, across = lap[1:, 1:-1] - lap[:-1, 1:-1], lap[1:-1, 1:] - lap[1:-1, :-1]
        return a[2:-2, 2:-2] - (down[1:] - down[:-1]) * (across[:, 1:] - across[:, :-1])

    result, names = launches_of(ps.fuse(diffuse), ps.stream(GRID))
    assert_array_equal(result.numpy(), diffuse(GRID))
    assert len(names) == 1


@pytest.mark.parametrize(("start", "name"), [("copy", "copy"), ("zeros_like", "fill")])
def test_outside_its_domain_a_producer_leaves_what_was_there(start, name):
    middle = getattr(np, start)(GRID)
    middle[INNER] = cross(GRID)[INNER]
    make = ps.Stream.copy if start == "copy" else ps.zeros_like
    check(
        lambda a: over(m.box, m.cross(a, make(a), domain=INNER)), box(middle), [f"{name}+cross+box"]
    )


def test_a_producer_may_have_local_arrays():
    k = ps.compile("""kernel void f(int first, float g[][], out float r<>) {
        int y = instance().y, x = instance().x;
        float row[3];
        for (int j = 0; j < 3; j++) row[j] = g[y][clamp(x + j - 1, 0, extent(g, 1) - 1)];
        r = row[first & 1] - 2 * row[2];
    }""")
    expected = cross(GRID - 2 * shifted(GRID, 0, 1))
    check(lambda a: over(m.cross, k.f(1, a, domain=a.shape)), expected, ["f+cross"])


@pytest.mark.parametrize("schedule", ["cpu", "gpu"], indirect=True)
def test_a_sweep_of_slices_is_one_launch_whatever_follows(schedule):
    def sweeps(a):
        a, b = a.copy(), a + 1
        for _ in range(2):
            b[INNER] = 2 * a[INNER] - a[2:, 1:-1] - a[:-2, 1:-1] + a[1:-1, 2:]
            a, b = b, a
        return a

    result, names = launches_of(ps.fuse(sweeps), ps.stream(GRID))
    assert_array_equal(result.numpy(), sweeps(GRID))
    assert len(names) == 3
    assert names[1] == names[2]


def test_sweeps_in_bands_see_the_borders_that_their_slices_reach():
    def sweeps(a):
        a, b = a.copy(), a.copy()
        for step in range(6):
            a[:1] = a[1:2] + step
            b[INNER] = (a[2:, 1:-1] + a[:-2, 1:-1] - a[1:-1, :-2] + a[1:-1, 2:]) % 7
            a, b = b, a
        return a

    grid = np.tile(GRID, (30, 3))
    assert_array_equal(ps.fuse(sweeps)(ps.stream(grid)).numpy(), sweeps(grid))


def test_any_subscript_can_read_a_producer():
    def halved(a):
        return m.halve(over(m.cross, a), domain=(6, 18))

    check(halved, cross(GRID)[::2, 1::2], ["cross+halve"])
    check(lambda a: over(m.roll, over(m.cross, a)), np.roll(cross(GRID), -1, 1), ["cross+roll"])


def test_vectors_are_rounded_as_memory_would():
    x, y = [(shifted(GRID, *to) / 3).astype("f2").astype("f4") for to in [(0, 1), (1, 0)]]
    check(
        lambda a: m.join(over(m.slopes, a), domain=a.shape),
        shifted(x, 0, -1) - shifted(y, -1, 0),
        ["slopes+join"],
    )


def test_a_reduction_takes_in_a_pipeline():
    result, names = launches_of(ps.fuse(lambda a: over(m.cross, m.twice(a)).max()), ps.stream(GRID))
    assert (result, len(names)) == (cross(2 * GRID).max(), 1)


def test_a_reader_still_faults():
    picks = ps.stream(np.array([0, 37], "int32"))
    with pytest.raises(ps.BoundsError, match="in pick.* 37"):
        ps.fuse(lambda a: m.pick(m.twice(a), picks))(ps.stream(GRID)).numpy()


def test_a_producer_faults_in_elements_that_nothing_reads():
    picks = np.zeros((4, 4), "int32")
    picks[3, 3] = 99
    pipeline = ps.fuse(lambda a: m.halve(m.pick(a, ps.stream(picks)), domain=(1, 1)))
    with pytest.raises(ps.BoundsError, match="in pick.* 99"):
        pipeline(ps.stream(GRID)).numpy()


def test_a_producer_with_weights_merges_and_still_checks_them():
    def pipeline(a, weights=(1, 2, 4)):
        return over(m.cross, over(m.weigh, a, ps.stream(np.float32(weights))))

    weighed = shifted(GRID, 0, -1) + 2 * GRID + 4 * shifted(GRID, 0, 1)
    check(pipeline, cross(weighed), ["weigh+cross"])
    with pytest.raises(ps.BoundsError, match="in weigh"):
        ps.fuse(pipeline)(ps.stream(GRID), (1, 2)).numpy()


def test_an_output_does_not_take_the_memory_that_a_producer_reads():
    @ps.fuse
    def pipeline(inputs):
        return m.cross(m.twice(inputs.pop()), domain=GRID.shape)

    assert_array_equal(pipeline([ps.stream(GRID)]).numpy(), cross(2 * GRID))


def test_a_producer_is_stored_if_its_input_is_overwritten():
    def in_place(a):
        return m.cross(m.twice(a), a)

    check(in_place, cross(2 * GRID), ["twice", "cross"])
    assert "overwrites what it would need" in ps.fuse(in_place).explain(ps.stream(GRID))


def test_a_producer_is_stored_if_it_is_still_referenced():
    def both(a):
        middle = m.twice(a)
        return middle, over(m.cross, middle)

    check(both, [2 * GRID, cross(2 * GRID)], ["twice", "cross"])


def test_a_costly_producer_is_stored_unless_the_streams_are_tiny():
    pipeline = ps.fuse(lambda a: over(m.box, m.fraction(a)))
    assert "would take longer than storing" in pipeline.explain(ps.zeros((1024, 1024), "float32"))
    assert pipeline.explain(ps.zeros((4, 4), "float32")).splitlines()[1:3] == [
        "1. merged fraction + box, over (4, 4)",
        "     'r' of fraction is never stored, but recomputed where it is read",
    ]
