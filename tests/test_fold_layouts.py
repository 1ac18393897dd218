"""Reductions, scans and pushes, in shapes that reach each frame and cross its boundaries."""

import numpy as np
import pytest
from meaning import assert_same, bounds_error, noise, wholes

import pystream as ps

SOURCE = """
// Composing x -> ax + b does not commute, so any change of order changes the result.
reduce void compose(uint2 f<>, reduce uint2 r<>) { r = uint2(r.x * f.x, r.y * f.x + f.y); }
reduce void total(float x<>, reduce float s<>) { s += x; }
reduce void survey(uchar x<>, reduce long sum<>, reduce uchar least<>, reduce bool has_seven<>) {
    sum += x;
    least = min(least, x);
    has_seven = has_seven || x == 7;
}
kernel void above(float x<>, float limit, vout[1] float kept<>) {
    if (x > limit) { kept = x; push(kept); }
}
struct Entry { short value; uchar3 tag; };
kernel void sift(int x<>, int limit, vout[1] int low<>, vout[] Entry high<>) {
    if (x < limit) { low = x; push(low); }
    high.value = x;
    for (; high.tag.z < x - limit; high.tag.z++) push(high);
}
kernel void halve(int x<>, out int y<>, vout[1] int odd<>) {
    y = x / 2;
    if (x & 1) { odd = x; push(odd); }
    if (x == 99) push(odd);
}
"""
tuned = pytest.mark.parametrize("schedule", ["cpu", "gpu"], indirect=True)
# On PoCL and NVIDIA's GPUs, which both let work-groups wait, these are the two forms of a scan.
scanning = pytest.mark.parametrize(
    "schedule", ["cpu", "gpu-portable", "gpu-one-pass"], indirect=True
)


@pytest.fixture
def m(compile_kernels, schedule, device):
    if schedule == "gpu-one-pass" and device.kind == "gpu" and "NVIDIA" not in device.vendor:
        pytest.skip("work-groups that wait for each other might hang this GPU")
    return compile_kernels(SOURCE)


def _maps(shape):
    return noise((*shape, 2), np.uint32) | np.uint32([1, 0])


def _scanned(maps, axis, initial=(1, 0)):
    """By doubling the distance, in integers that wrap."""
    a, b = (np.moveaxis(maps[..., i], axis, 0).copy() for i in range(2))
    gap = 1
    while gap < len(a):
        a[gap:], b[gap:] = a[:-gap] * a[gap:], b[:-gap] * a[gap:] + b[gap:]
        gap *= 2
    first = np.uint32(initial)
    return np.moveaxis(np.stack([first[0] * a, first[1] * a + b], -1), 0, axis)


LINES = {
    "one": (0, [(1,), (255,), (257,), (1792,), (1793,), (300_007,)]),
    "rows": (1, [(1000, 3), (301, 32), (70, 100), (9, 1025), (3, 40_001)]),
    "columns": (0, [(4, 1003), (33, 16), (1300, 67), (700, 1100), (40_001, 3)]),
    "middle": (1, [(5, 1200, 37), (50, 40, 33), (90, 35, 2)]),
}


@scanning
@pytest.mark.parametrize("lines", LINES)
@pytest.mark.slow
def test_scans_keep_order_along_any_axis(m, lines):
    axis, shapes = LINES[lines]
    for shape in shapes:
        maps = _maps(shape)
        assert_same(m.compose.scan(maps, axis=axis), _scanned(maps, axis), str(shape))
        seeded = m.compose.scan(maps, axis=axis, initial=(3, 5))
        assert_same(seeded, _scanned(maps, axis, (3, 5)), str(shape))


@scanning
def test_a_scan_is_accurate_repeatable_and_works_in_place(m):
    x = np.abs(noise(2_000_003))
    with ps.stream(x) as s:
        first = m.total.scan(s).numpy()
        np.testing.assert_allclose(first, np.cumsum(x, dtype=np.float64), rtol=1e-5)
        for _ in range(3):
            assert_same(m.total.scan(s), first)
        assert_same(m.total.scan(s, s), first)


@tuned
@pytest.mark.parametrize("lines", ["rows", "columns", "middle"])
def test_folds_keep_order_along_any_axis(m, lines):
    axis, shapes = LINES[lines]
    for shape in shapes:
        maps = _maps(shape)
        wanted = _scanned(maps, axis, (3, 5)).take(-1, axis)
        assert_same(m.compose(maps, axis=axis, initial=(3, 5)), wanted, str(shape))


@tuned
def test_columns_of_any_width_with_several_accumulators(m):
    for shape in [(32, 2), (47, 15), (5003, 3), (3001, 17), (3001, 1041), (1, 17)]:
        x = wholes(shape, np.uint8, 5, 256)
        total, least, has_seven = m.survey(x, axis=0)
        assert_same(total, x.sum(0, dtype=np.int64), str(shape))
        assert_same(least, x.min(0), str(shape))
        assert_same(has_seven, (x == 7).any(0), str(shape))


@tuned
@pytest.mark.parametrize("width", [3, 64])
def test_sums_of_columns_are_accurate_whatever_their_alignment(m, width):
    constant = np.tile(np.linspace(0.1, 0.9, width, dtype=np.float32), (2**16, 1))
    np.testing.assert_allclose(m.total(constant, axis=0), 2.0**16 * constant[0], rtol=1e-6)
    x = noise((4099, width))
    shifted = ps.stream(np.append(np.float32(0), x))[1:].reshape(x.shape)
    assert_same(m.total(shifted, axis=0), m.total(ps.stream(x), axis=0))


def test_an_empty_fold_gives_its_initial_value(m):
    assert m.survey(np.zeros(0, np.uint8), initial=(4, 5, True)) == (4, 5, True)
    assert_same(m.total(np.zeros((0, 64), np.float32), axis=0, initial=2), np.full(64, 2))


@tuned
def test_a_reductions_scratch_is_under_a_hundredth_of_its_input(m, device):
    for shape, axis in [((2**21,), 0), ((2**12, 2**9 + 1), 0), ((257, 8191), 0), ((2**19, 3), 0)]:
        with ps.zeros(shape, "uint8") as x:
            targets = m.survey(x, axis=axis)
            ps.sync()
            device.trim()
            m.survey(x, *targets, axis=axis)
            ps.sync()
            assert device.memory().pooled < x.nbytes / 100, shape


@scanning
def test_a_filter_whose_yield_changes_from_call_to_call(m, device):
    x = noise(200_003)
    with ps.stream(x) as s:
        for limit in (0, 0, 0.01, -0.01, 1, 1, -1, 9, 9, -9, -9, 0):
            live = device.memory().live
            with m.above(s, limit) as kept:
                assert_same(kept, x[x > limit], str(limit))
                assert device.memory().live - live <= 4 * (x > limit).sum()


@scanning
def test_a_filter_needs_no_memory_beyond_its_result(m, device):
    x = noise(500_009)
    usual = device.memory_limit
    with ps.stream(x) as s:
        device.memory_limit = device.memory().live + 4 * int((x > 0).sum())
        try:
            for _ in range(2):
                with m.above(s, 0) as kept:
                    assert_same(kept, x[x > 0])
        finally:
            device.memory_limit = usual


@scanning
def test_vouts_of_structs_with_and_without_a_bound(m):
    x = wholes(20_011, np.int32)
    for limit in (5, 5, 7, 0):
        low, high = m.sift(x, limit)
        repeats = np.maximum(x - limit, 0)
        assert_same(low, x[x < limit])
        assert_same(high["value"], np.repeat(x, repeats))
        assert_same(high["tag"][:, 2], np.concatenate([np.arange(n) for n in repeats]))


@scanning
def test_a_kernel_that_pushes_updates_in_place_once(m):
    x = wholes(20_011, np.int32, 0, 64)
    with ps.stream(x) as s:
        for _ in range(3):
            assert_same(m.halve(s, y=s)[1], x[x % 2 == 1])
            x //= 2
            assert_same(s, x)
    bounds_error(m.halve, np.int32([3, 99, 4]))
    assert [part.shape for part in m.halve(np.zeros(0, np.int32))] == [(0,), (0,)]
