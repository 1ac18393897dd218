"""ps.chunked gives a plain call's answers, with the data in pieces."""

import contextlib
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pieces import (
    MODULUS,
    WEIGHTS,
    affine_maps,
    blurred,
    composed,
    copying,
    limited,
    m,
    placed,
    sloped,
    whole_numbers,
)

import pystream as ps


@pytest.fixture(params=["as usual", "copying"])
def either_way(request):
    with copying() if request.param == "copying" else contextlib.nullcontext():
        yield


@pytest.fixture
def copied():
    with copying():
        yield


def mapped(path, values):
    values.tofile(path)
    return np.memmap(path, values.dtype, "r+", shape=values.shape)


def in_pieces(kernel, *args, chunk_bytes=1500, **options):
    """ps.chunked, which must really cut the call up, and leave nothing on the device."""
    reports, live = [], ps.device().memory().live
    result = ps.chunked(
        kernel, *args, chunk_bytes=chunk_bytes, progress=lambda *r: reports.append(r), **options
    )
    assert len(reports) > 1
    assert reports[-1][0] == reports[-1][1]
    assert ps.device().memory().live == live
    return result


@pytest.mark.usefixtures("either_way")
class TestMaps:
    def test_inputs_are_cast_and_broadcast(self):
        x, y = whole_numbers((40, 30), ">f8"), whole_numbers(30)
        assert_array_equal(in_pieces(m.saxpy, 2, x, y), 2 * x + y)

    def test_an_output_keeps_what_is_not_written(self):
        x, out = whole_numbers(1000), np.full(1000, 7, "float32")
        assert in_pieces(m.positive, x, r=out) is out
        assert_array_equal(out, np.where(x > 0, x, 7))
        assert_array_equal(in_pieces(m.positive, x), np.maximum(x, 0))

    def test_positions_are_global(self):
        x = whole_numbers((12, 20), "int32")
        assert_array_equal(in_pieces(m.place, x), placed(x, x.shape))

    def test_a_broadcast_input_stays_at_its_own_row(self):
        x = whole_numbers((1, 20), "int32")
        result = in_pieces(m.place, x, domain=(5, 20), chunk_bytes=1)
        assert_array_equal(result, placed(x, (5, 20)))

    @pytest.mark.parametrize("part", [np.s_[3:-2], np.s_[::-3], np.s_[900:10:-7]])
    def test_domain_slices(self, part):
        x, expected = whole_numbers(1000), np.zeros(1000)
        expected[part] = 3 * x[part]
        assert_array_equal(in_pieces(m.saxpy, 2, x, x, domain=part), expected)

    @pytest.mark.parametrize("length", [77, 2500])
    def test_resized_inputs(self, length):
        x, y = whole_numbers(length), whole_numbers(1000)
        result = in_pieces(m.saxpy, 2, x, y, np.empty_like(y), resize=True)
        assert_array_equal(result, 2 * x[np.arange(1000) * length // 1000] + y)

    def test_leading_axes_of_one_are_passed_over(self):
        x = whole_numbers((1, 1, 1000))
        assert_array_equal(in_pieces(m.saxpy, 2, x, x), 3 * x)

    @pytest.mark.parametrize("shift", [0, 1])
    def test_inputs_are_read_as_they_were(self, shift):
        x = whole_numbers(1001)
        expected = 3 * x[:1000]
        in_pieces(m.saxpy, 2, x[:1000], x[:1000], x[shift : shift + 1000])
        assert_array_equal(x[shift : shift + 1000], expected)

    def test_streams_stay_whole(self):
        x = whole_numbers(1000)
        stream, out = ps.stream(x), ps.zeros(1000)
        assert_array_equal(in_pieces(m.saxpy, 2, stream, x), 3 * x)
        assert_array_equal(in_pieces(m.saxpy, 3, stream, x, out).numpy(), 4 * x)

    def test_nothing_to_cut(self):
        assert ps.chunked(m.saxpy, 2, np.float32([]), np.float32([])).shape == (0,)
        assert ps.chunked(m.saxpy, 2, 3, 4) == 10
        assert ps.chunked(m.total, np.float32([])) == 0


def test_pieces_are_whole_groups():
    source = """Attribute[GroupSize(8, 1, 1)]
        kernel void k(int x<>, out int r<>) { r = x + instanceInGroup().x; }"""
    x = whole_numbers((12, 6), "int32")
    result = in_pieces(ps.compile(source).k, x, chunk_bytes=250)
    assert_array_equal(result, x + np.arange(72).reshape(12, 6) % 8)


@pytest.mark.usefixtures("either_way")
class TestHalos:
    @pytest.mark.parametrize("depth", [2, (3, 0), (2,), (2, 0, 0), {"g": 2}, {1: 0, 0: 2}, {}])
    def test_a_stencil_sees_the_whole_array(self, depth):
        g = whole_numbers((41, 20))
        assert_array_equal(in_pieces(m.blur, 2, g, WEIGHTS, depth=depth), blurred(g, 2))

    @pytest.mark.parametrize("chunk_bytes", [1500, None])
    def test_a_read_beyond_the_halo_fails_whatever_the_pieces(self, chunk_bytes):
        g = whole_numbers((41, 20))
        with pytest.raises(
            ps.BoundsError, match=r"(?s)'g' on axis 0 is beyond the halo.*y - reach"
        ):
            ps.chunked(m.blur, 2, g, WEIGHTS, depth=1, chunk_bytes=chunk_bytes)
        ps.sync()

    @pytest.mark.parametrize("reach", [-(2**31), 2**31 - 1])
    def test_wild_subscripts_stay_in_the_window(self, reach):
        with pytest.raises(ps.BoundsError):
            in_pieces(m.blur, reach, whole_numbers((41, 20)), WEIGHTS, depth=1)

    def test_fixed_offsets_are_held_to_the_depth_too(self):
        g = whole_numbers((41, 20))
        assert_array_equal(in_pieces(m.slope, g, depth=2), sloped(g))
        for chunk_bytes in (1500, None):
            with pytest.raises(ps.BoundsError, match="beyond the halo"):
                ps.chunked(m.slope, g, depth=1, chunk_bytes=chunk_bytes)

    def test_a_gather_shorter_than_the_domain_is_clamped(self):
        g = whole_numbers((30, 20))
        result = in_pieces(m.slope, g, domain=(60, 20), depth={"g": 2})
        assert_array_equal(result, sloped(np.pad(g, ((0, 30), (0, 0)), "edge")))

    def test_a_stencil_in_place(self):
        g = whole_numbers((41, 20))
        expected = blurred(g, 9)
        in_pieces(m.blur, 9, g, WEIGHTS, g, depth=9, chunk_bytes=1800)
        assert_array_equal(g, expected)


@pytest.mark.usefixtures("copied")
class TestGathersWithoutDepth:
    def test_one_that_fits_is_uploaded_once(self):
        g = whole_numbers((41, 20))
        with ps.profile() as profile:
            result = in_pieces(m.blur, 30, g, WEIGHTS, domain=g.shape)
        assert_array_equal(result, blurred(g, 30))
        uploads = [t.bytes for t in profile.transfers if t.kind == "upload"]
        assert sorted(uploads) == [WEIGHTS.nbytes, g.nbytes]

    def test_one_that_does_not_fit_asks_for_it(self):
        g = whole_numbers((41, 20))
        with limited(2000), pytest.raises(ps.OutOfMemoryError, match=r"'g'.*3280 bytes.*depth="):
            ps.chunked(m.blur, 1, g, WEIGHTS, domain=g.shape)


@pytest.mark.usefixtures("either_way")
class TestFolds:
    def test_a_sum_is_a_scalar(self):
        x = whole_numbers(1000)
        result = in_pieces(m.total, x, initial=5)
        assert (type(result), result) == (np.float32, x.sum() + 5)

    def test_accumulators_with_positions(self):
        x = whole_numbers(1000, "int32")
        weighted, ends = in_pieces(m.moments, x)
        assert (weighted, *ends) == (x @ np.arange(1000), x.min(), x.max())

    @pytest.mark.parametrize("chunk_bytes", [1500, 24])
    def test_order_is_kept(self, chunk_bytes):
        maps, start = affine_maps((600,)), {"scale": 3, "shift": 4}
        result = in_pieces(m.compose, MODULUS, maps, initial=start, chunk_bytes=chunk_bytes)
        assert result.tolist() == composed(maps, 3, 4)

    def test_order_is_kept_along_the_cut_axis(self):
        maps = affine_maps((30, 20))
        with limited(2000):
            result = in_pieces(m.compose, MODULUS, maps, axis=0)
        assert result.tolist() == [composed(column) for column in maps.T]

    @pytest.mark.parametrize("axis", [0, 1, (0, 1)])
    @pytest.mark.parametrize("keepdims", [False, True])
    def test_axes(self, axis, keepdims):
        x = whole_numbers((40, 30))
        result = in_pieces(m.total, x, axis=axis, keepdims=keepdims, initial=1)
        assert_array_equal(
            result, np.asarray(x.sum(axis, keepdims=keepdims, initial=1)), strict=True
        )

    @pytest.mark.parametrize("blocks", [2, 50])
    def test_a_target_gets_blocks(self, blocks):
        x, target = whole_numbers(1000), np.full(2 * blocks, 9, "float32")[::2]
        assert in_pieces(m.total, x, target) is target
        assert_array_equal(target, x.reshape(blocks, -1).sum(1))

    def test_initial_is_read_before_the_target_is_written(self):
        x, target = whole_numbers((40, 30)), np.full(40, 5, "float32")
        in_pieces(m.total, x, target, axis=1, initial=target[0, ...])
        assert_array_equal(target, x.sum(1) + 5)

    def test_a_stream_as_the_target(self):
        x = whole_numbers(1000)
        assert in_pieces(m.total, x, ps.zeros(())).numpy() == x.sum()


def test_only_the_last_merge_rounds_or_clamps():
    x = np.repeat(np.float32([1001, -1000]), 450)
    total, (share, _) = in_pieces(m.narrow, x, initial=(2, (0, 0)), chunk_bytes=24)
    assert (total, total.dtype, share) == (452, np.float16, round(450 / 1024 * 255))


def test_many_pieces_keep_a_sum_accurate():
    x = np.full(16 * 3000, 0.1, "float32")
    assert in_pieces(m.total, x, chunk_bytes=68) == pytest.approx(x.sum(dtype="f8"), rel=5e-7)


@pytest.mark.usefixtures("either_way")
class TestScattersAndPushes:
    def test_a_histogram_adds_to_its_target(self):
        x, bins = whole_numbers(1000, "int32", 0, 16), np.ones(16, "int32")
        assert in_pieces(m.count, x, bins) is bins
        assert_array_equal(bins, np.bincount(x) + 1)

    def test_a_write_out_of_range_does_not_stop_the_others(self):
        x, bins = whole_numbers(1000, "int32", 0, 16), np.zeros(16, "int32")
        x[0] = 99
        with pytest.raises(ps.BoundsError, match="index 99"):
            in_pieces(m.count, x, bins)
        assert_array_equal(bins, np.bincount(x[1:]))

    def test_a_target_that_does_not_fit_takes_a_halo(self):
        x, s = whole_numbers(1000, "int32"), np.zeros(1003, "int32")
        with limited(2000):
            in_pieces(m.spread, 3, x, s, depth=3)
            assert_array_equal(s, np.pad(x, (3, 0)) + (np.arange(1003) < 1000))
            with pytest.raises(ps.BoundsError, match="beyond the halo"):
                in_pieces(m.spread, 3, x, s, depth=2)

    def test_pushes_keep_their_order(self):
        x = whole_numbers(1000, "int32", 0, 3)
        assert_array_equal(in_pieces(m.repeat, x), np.repeat(np.arange(1000), x), strict=True)

    def test_pieces_shrink_when_they_push_too_much(self):
        x = whole_numbers(300, "int32", 0, 60)
        with limited(6000):
            assert_array_equal(in_pieces(m.repeat, x), np.repeat(np.arange(300), x))


@pytest.mark.usefixtures("copied")
class TestPlainCalls:
    def test_they_take_pieces_when_they_must(self):
        x, counts = whole_numbers(5000), whole_numbers(5000, "int32", 0, 3)
        with limited(2000):
            assert_array_equal(m.saxpy(2, x, x), 3 * x)
            assert m.total(x) == x.sum()
            assert_array_equal(m.count(counts, np.zeros(3, "int32")), np.bincount(counts))
            assert_array_equal(m.repeat(counts), np.repeat(np.arange(5000), counts))

    def test_one_that_cannot_be_cut_is_out_of_memory(self):
        g = whole_numbers((41, 20))
        with limited(2000), pytest.raises(ps.OutOfMemoryError, match=r"'g' only near.*depth="):
            m.blur(1, g, WEIGHTS, domain=g.shape)

    def test_so_is_one_with_no_room_to_copy_a_stream_that_it_overwrites(self):
        x, stream = whole_numbers(1000), ps.zeros(1000)
        with limited(2000), pytest.raises(ps.OutOfMemoryError, match="4000 bytes"):
            m.saxpy(2, x, stream[::-1], stream)

    def test_pushes_that_prove_too_many_are_taken_in_pieces(self):
        x = whole_numbers(100, "int32", 0, 60)
        with limited(6000):
            for repeat in (m.repeat, ps.fuse(lambda x: m.repeat(x))):
                assert_array_equal(repeat(x), np.repeat(np.arange(100), x))
            with pytest.raises(ps.OutOfMemoryError, match="'v'"):
                m.repeat(np.int32([1, 1000]))

    def test_a_large_map_is_overlapped(self):
        x = np.resize(whole_numbers(1009), 17 << 20)
        with ps.profile() as profile:
            result = m.saxpy(2, x, x[::-1])
        assert len(profile.launches) > 1
        assert np.array_equal(result, 2 * x + x[::-1])


@pytest.mark.usefixtures("copied")
def test_pieces_make_do_with_less_room_than_was_planned():
    x, held = whole_numbers(5000), []

    def take_room(done, total):
        if not held:
            held.append(ps.empty(3000, "uint8"))

    with limited(6000):
        assert_array_equal(ps.chunked(m.saxpy, 2, x, x, progress=take_room), 3 * x)
        held.clear()
        assert ps.chunked(m.total, x, progress=take_room) == x.sum()


@pytest.mark.usefixtures("copied")
def test_host_memory_does_not_grow_with_the_file(tmp_path):
    def peak_for(length):
        x = mapped(tmp_path / f"x{length}", whole_numbers(length, "float64"))
        out = mapped(tmp_path / f"out{length}", np.zeros(length, "float32"))
        tracemalloc.start()
        try:
            ps.chunked(m.saxpy, 2, x, x, out, progress=False)
            total = ps.chunked(m.total, out, progress=False)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert total == 3 * x.sum()
        return peak

    with limited(100_000):
        peak_for(125_000)
        assert peak_for(1_250_000) < peak_for(125_001) + 20_000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"depth": -1}, "depth= to be an int from 0 up, got -1"),
        ({"depth": 1.5}, "depth= to be an int"),
        ({"depth": {"x": 1}}, "keys of depth="),
        ({"chunk_bytes": 0}, "chunk_bytes= to be an int from 1 up"),
        ({"devices": []}, "at least one device"),
        ({"chunkbytes": 1}, "neither a call option nor a parameter"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ps.ArgumentError, match=message):
        ps.chunked(m.total, whole_numbers(10), **options)


def test_a_plain_calls_checks_come_first():
    x = np.zeros(2**21 + 5, "int64")
    x[-1], bins = 2**40, np.zeros(4, "int32")
    with pytest.raises(ps.ArgumentError, match="fit int32"):
        in_pieces(m.count, x, bins)
    assert not bins.any()
    with pytest.raises(ps.ArgumentError, match="expected a Kernel"):
        ps.chunked(np.sum, x)


def test_a_row_that_does_not_fit():
    with limited(2000), pytest.raises(ps.OutOfMemoryError, match=r"smallest piece.*reshape"):
        ps.chunked(m.total, whole_numbers((2, 1000)))
