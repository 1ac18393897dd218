"""@ps.fuse: what merges, and the memory that it takes."""

import functools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from fusion_checks import SQUARES, X, Y, error, launches_of, m, other, peak_of, squares
from numpy.testing import assert_allclose, assert_array_equal

import pystream as ps

pytest_plugins = ["fusion_streams"]

matrices = ps.compile("""
    kernel void turn(float3x2 a<>, out float3x2 r<>) { r = a @ float2x2(1, 2, 3, 4); }
    kernel void square(float2x2 a<>, out float2x2 r<>) { r = a @ a; }
""")
TALL = np.arange(360, dtype="float32").reshape(60, 3, 2) % 7
TURN = np.array([[1, 2], [3, 4]], "float32")


class TestMerging:
    def test_two_maps_and_a_sum_are_one_launch_with_no_memory(self, x, y):
        assert launches_of(error, 2, x, y) == (SQUARES.sum(), ["saxpy+square+total"])
        assert peak_of(functools.partial(error, 2), X, Y) == (SQUARES.sum(), 2)

    def test_new_sizes_and_constants_merge_and_build_nothing(self, x, y, tmp_path, monkeypatch):
        error(2, x, y)
        monkeypatch.setenv("PYSTREAM_CACHE_DIR", str(tmp_path))
        for a, size in [(3, 17), (-1, 64), (0.5, 99)]:
            result, names = launches_of(error, a, x[:size], y[:size])
            assert (result, len(names)) == (((a * X + Y)[:size] ** 2).sum(), 1)
        assert list(tmp_path.iterdir()) == []

    def test_a_diamond_and_its_sibling_share_one_pass(self, x, y):
        @ps.fuse
        def diamond(x, y):
            middle = m.square(x)
            return m.saxpy(2, m.square(middle), m.saxpy(3, middle, y)), m.saxpy(5, y, x)

        (first, second), names = launches_of(diamond, x, y)
        assert_array_equal(first.numpy(), 2 * X**4 + 3 * X**2 + Y)
        assert_array_equal(second.numpy(), 5 * Y + X)
        assert len(names) == 1

    def test_reductions_that_stay_on_the_device_share_a_launch(self, x):
        @ps.fuse
        def both(x):
            squared = m.square(x)
            return other.total(squared, axis=0), other.most(squared, axis=0)

        (total, most), names = launches_of(both, x)
        assert (total.numpy(), most.numpy(), names) == ((X**2).sum(), 36, ["square+total+most"])

    def test_a_named_intermediate_is_stored_by_the_same_launch(self, x, y):
        @ps.fuse
        def both():
            mixed = m.saxpy(2, x, y)
            squared = m.square(mixed)
            return other.total(squared), squared

        (total, squared), names = launches_of(both)
        assert (total, names) == (SQUARES.sum(), ["saxpy+square+total"])
        assert_array_equal(squared.numpy(), SQUARES)

    @pytest.mark.parametrize("function", [lambda x: (x * x).sum(), lambda x: ps.lib.sum(x * x)])
    def test_operators_merge_into_the_librarys_sum(self, function):
        total, peak = peak_of(ps.fuse(function), X)
        assert total == (X**2).sum()
        assert peak < 2

    def test_a_scatter_takes_in_its_producer(self, x):
        counts, names = launches_of(ps.fuse(lambda: other.tally(m.square(x), ps.zeros(37, "i4"))))
        assert_array_equal(counts.numpy(), np.bincount((X**2).astype(int)))
        assert names == ["square+tally"]

    def test_a_vout_takes_in_its_producer(self, x):
        kept, names = launches_of(ps.fuse(lambda: other.keep(m.square(x))))
        assert_array_equal(kept.numpy(), X[X > 3] ** 2)
        assert names == ["square+keep"]

    def test_a_gathered_stream_is_stored_and_freed_after_its_last_use(self):
        def stages(x):
            for _ in range(5):
                x = m.next(x[::-1], x)
            return x

        plain, fused = peak_of(stages, X), peak_of(ps.fuse(stages), X)
        assert_array_equal(fused[0], plain[0])
        assert fused[1] == 3

    def test_a_reshaped_intermediate_merges(self, x, y):
        @ps.fuse
        def reshaping(x, y):
            return m.square(m.saxpy(2, x.reshape(4, 25), y.reshape(4, 25)).reshape(10, 10))

        result, names = launches_of(reshaping, x, y)
        assert_array_equal(result.numpy(), SQUARES.reshape(10, 10))
        assert names == ["saxpy+square"]

    def test_reshaped_matrices_merge(self):
        twice = ps.fuse(lambda a: matrices.turn(matrices.turn(a).reshape(6, 10, 3, 2)))
        result, names = launches_of(twice, ps.stream(TALL))
        assert_array_equal(result.numpy(), (TALL @ TURN @ TURN).reshape(6, 10, 3, 2))
        assert names == ["turn*2"]

    def test_matrices_of_another_shape_are_read_from_memory(self):
        def as_squares(a):
            return a.reshape(-1)[:240].reshape(60, 2, 2)

        result = ps.fuse(lambda a: matrices.square(as_squares(matrices.turn(a))))(ps.stream(TALL))
        middle = as_squares(TALL @ TURN)
        assert_array_equal(result.numpy(), middle @ middle)

    def test_a_distant_view_of_an_intermediate_waits_for_it(self, x, y):
        result, names = launches_of(ps.fuse(lambda: m.square(m.saxpy(2, x, y)[50:])))
        assert_array_equal(result.numpy(), SQUARES[50:])
        assert names == ["saxpy", "square"]

    def test_views_and_broadcasts_of_inputs_merge(self, x, y):
        result, names = launches_of(squares, 2, x.reshape(10, 10).T, y[:10])
        assert_array_equal(result.numpy(), (2 * X.reshape(10, 10).T + Y[:10]) ** 2)
        assert names == ["saxpy+square"]

    def test_a_domain_leaves_the_rest_zero(self, x, y):
        part = np.s_[10:30]
        result, names = launches_of(
            ps.fuse(lambda: m.square(m.saxpy(2, x, y, domain=part), domain=part))
        )
        expected = np.zeros_like(X)
        expected[part] = SQUARES[part]
        assert_array_equal(result.numpy(), expected)
        assert names == ["saxpy+square"]

    def test_an_output_that_is_passed_and_then_dropped_never_exists(self):
        @ps.fuse
        def through_a_temporary(x, y):
            with ps.empty_like(x) as temporary:
                m.saxpy(2, x, y, temporary)
                return m.square(temporary)

        result, peak = peak_of(through_a_temporary, X, Y)
        assert_array_equal(result, SQUARES)
        assert peak == 3

    def test_updates_in_place_merge(self, x, y):
        result, names = launches_of(ps.fuse(lambda: m.square(m.saxpy(2, x, y, x), x)))
        assert result is x
        assert_array_equal(x.numpy(), SQUARES)
        assert names == ["saxpy+square"]

    def test_intermediates_are_rounded_as_memory_would(self, compile_kernels):
        k = compile_kernels("""
            kernel void narrow(float x<>, out half h<>, out fixed f<>, out uchar3 u<>) {
                h = x; f = x; u.xz = (int)(x * 999);
            }
            kernel void widen(half h<>, fixed f<>, uchar3 u<>, out float3 r<>) {
                r = float3(h, f, u.x + u.y);
            }""")
        values = np.linspace(0, 1.2, 101, dtype="float32")
        fused = ps.fuse(lambda x: k.widen(*k.narrow(x)))
        result, names = launches_of(fused, ps.stream(values))
        steps = np.rint(np.minimum(values, 1) * np.float32(255)) / np.float32(255)
        expected = [values.astype("float16"), steps, (values * 999).astype(int) % 256]
        assert_array_equal(result.numpy().T, expected)
        assert names == ["narrow+widen"]

    def test_a_fill_that_merges_comes_after_the_reads_before_it(self, x):
        @ps.fuse
        def replacing():
            result = m.square(x)
            x.fill(-1.5)
            return result

        result, names = launches_of(replacing)
        assert_array_equal([result.numpy(), x.numpy()], [X**2, np.full(100, -1.5)])
        assert names == ["square+fill"]

    def test_a_value_that_turns_out_uniform_keeps_its_bits(self):
        wave = ps.compile("kernel void f(float x<>, out float r<>) { r = sin(x) + exp(x); }").f
        column = ps.stream(np.linspace(-2, 2, 200, dtype="float32")[:, None])

        def spread():
            return wave(m.square(column, domain=(200, 40)))

        assert_array_equal(ps.fuse(spread)().numpy(), spread().numpy())

    def test_a_loop_repeats_only_a_little_of_what_is_slow_to_build(self, x):
        turn = ps.compile("kernel void f(float x<>, out float r<>) { r = sin(x) * cos(x); }").f

        def loop(x):
            for _ in range(12):
                x = turn(x)
            return x

        result, names = launches_of(ps.fuse(loop), x)
        assert_array_equal(result.numpy(), loop(x).numpy())
        assert names == ["f*3"] * 4

    def test_a_full_graph_is_not_flushed_in_the_middle_of_a_step(self, x):
        def loop(a):
            a, b = a.copy(), a + 1
            for _ in range(40):
                b[1:-1] = np.minimum(a[:-2] + a[2:] - a[1:-1], a[1:-1] + 1)
                a, b = b, a
            return a

        result, names = launches_of(ps.fuse(loop), x)
        assert_array_equal(result.numpy(), loop(X))
        assert names[1:] == [names[1]] * 40

    def test_kernels_with_other_options_stay_apart(self, x):
        fast = ps.compile("kernel void f(float x<>, out float r<>) { r = x + 1; }", fast_math=True)
        assert "different fast_math" in ps.fuse(lambda: fast.f(m.square(x))).explain()

    def test_a_call_whose_result_is_unused_is_dropped(self, x):
        assert launches_of(ps.fuse(lambda: m.square(x).shape)) == ((100,), [])


class TestMemory:
    def test_a_long_loop_stays_small(self):
        def loop(x, y):
            for _ in range(1024):
                x = m.saxpy(1, y, x)
            return x

        (result, peak), names = launches_of(peak_of, ps.fuse(loop), X, Y)
        assert_array_equal(result, X + 1024 * Y)
        assert names == ["saxpy*32"] * 32
        assert peak == 3 < peak_of(loop, X, Y)[1]

    def test_uploads_in_a_loop_do_not_pile_up(self):
        def loop(x):
            for _ in range(100):
                m.saxpy(1, ps.stream(Y), x, x)
            return x

        result, peak = peak_of(ps.fuse(loop), X)
        assert_array_equal(result, X + 100 * Y)
        assert peak == 2

    def test_an_array_in_a_loop_costs_no_more_than_unfused(self):
        def loop(x):
            for _ in range(10):
                x = m.next(x, Y)
            return x

        plain, fused = peak_of(loop, X), peak_of(ps.fuse(loop), X)
        assert_array_equal(fused[0], plain[0])
        assert fused[1] <= plain[1]

    def test_merging_never_takes_more_than_the_plain_calls(self):
        def leapfrog(x, y):
            x, y = x.copy(), y.copy()
            ps.sync()
            x = m.next(x, y)
            y = m.next(y, x)
            return other.total(x, axis=0), other.total(y, axis=0)

        plain, fused = peak_of(leapfrog, X, Y), peak_of(ps.fuse(leapfrog), X, Y)
        assert_array_equal(fused[0], plain[0])
        assert fused[1] <= plain[1]

    def test_a_shortage_comes_at_the_flush_and_loses_nothing(self, x, y, device):
        kept = []

        @ps.fuse
        def greedy():
            m.saxpy(1, y, x, x)
            kept.append(m.next(x, x))
            m.saxpy(1, y, x, x)

        limit, device.memory_limit = device.memory_limit, device.memory().live
        try:
            with pytest.raises(ps.OutOfMemoryError, match="400 bytes"):
                greedy()
        finally:
            device.memory_limit = limit
        assert_array_equal(x.numpy(), X + Y)
        with pytest.raises(ps.FreedError, match="never computed"):
            kept[0].numpy()
        assert error(2, ps.stream(X), y) == SQUARES.sum()

    def test_a_merged_launch_that_does_not_fit_gives_its_memory_back(self, x, device, monkeypatch):
        kept = []

        @ps.fuse
        def greedy():
            kept.append(m.square(x))
            kept.append(m.square(x[:50]))  # It stays apart, so the two after it are tried first.
            kept.append(x.copy())
            kept.append(m.square(x))

        monkeypatch.setattr(device, "memory_limit", device.memory().live + 2 * X.nbytes)
        with pytest.raises(ps.OutOfMemoryError):
            greedy()
        assert [stream.freed for stream in kept] == [False, False, True, True]
        assert_array_equal(kept[1].numpy(), X[:50] ** 2)

    def test_each_thread_learns_of_its_shortage_in_anothers_flush(self, x, y, device, monkeypatch):
        def flush():
            for _ in range(2):
                with pytest.raises(ps.OutOfMemoryError):
                    ps.sync()

        @ps.fuse
        def holding(stream, meanwhile):
            m.saxpy(1, m.next(stream, stream), stream, stream)
            with ThreadPoolExecutor(1) as pool:
                pool.submit(meanwhile).result()
            with pytest.raises(ps.OutOfMemoryError):
                stream.numpy()

        monkeypatch.setattr(device, "memory_limit", device.memory().live)
        holding(x, lambda: holding(y, flush))
        assert_array_equal([x.numpy(), y.numpy()], [X, Y])

    def test_a_fold_that_finds_no_scratch_has_no_result(self, device, monkeypatch):
        monkeypatch.setattr(device, "_schedule", "gpu")
        grid, kept = ps.full((2048, 4096), 1, "float32"), []
        monkeypatch.setattr(device, "memory_limit", device.memory().live + 4 * 4096)
        with pytest.raises(ps.OutOfMemoryError, match="scratch"):
            ps.fuse(lambda: kept.append(other.total(grid, axis=0)))()
        with pytest.raises(ps.FreedError, match="never computed"):
            kept[0].numpy()

    @pytest.mark.parametrize(("dropped", "added"), [("a", 2), ("b", 1)])
    def test_an_output_never_takes_the_memory_of_another(self, x, dropped, added):
        both = ps.compile(
            "kernel void both(float x<>, out float a<>, out float b<>) { a = x + 1; b = x + 2; }"
        ).both

        @ps.fuse
        def crowded(spare, pool):
            result = both(x, **{dropped: spare.pop()})[added - 1]
            return result, pool.submit(ps.empty, 100).result()  # That leaves the flush no room.

        with ThreadPoolExecutor(1) as pool:
            assert_array_equal(crowded([ps.empty(100)], pool)[0].numpy(), X + added)

    @pytest.mark.parametrize("needs", ["a stream", "scratch"])
    def test_a_shortage_elsewhere_flushes_what_keeps_memory_alive(self, needs, device, monkeypatch):
        monkeypatch.setattr(device, "_schedule", "gpu")  # Its folds of columns take much scratch.
        grid, sums = ps.full((2048, 4096), 1, "float32"), ps.empty(4096)
        work = {
            "a stream": lambda: ps.full(4096, 2048, "float32"),
            "scratch": lambda: other.total(grid, sums, axis=0),
        }

        @ps.fuse
        def holding(pool):
            with ps.stream(np.ones((1024, 1024), "float32")) as large:
                corner = m.square(large[0, :1])
            monkeypatch.setattr(device, "memory_limit", device.memory().live + corner.nbytes)
            return corner, pool.submit(work[needs]).result()

        with ThreadPoolExecutor(1) as pool:
            corner, result = holding(pool)
        assert corner.numpy() == 1
        assert_array_equal(result.numpy(), np.full(4096, 2048))

    def test_an_impossible_output_is_still_a_shortage(self):
        with pytest.raises(ps.OutOfMemoryError):
            ps.fuse(m.square)(np.broadcast_to(X[0], (2**30, 2**30)))

    def test_an_unused_new_stream_has_its_memory_at_the_end(self, device):
        live = device.memory().live
        stream = ps.fuse(ps.empty)(100)
        assert device.memory().live - live == stream.nbytes


def test_explain_lists_launches_and_reasons(x, y):
    @ps.fuse
    def pipeline(x, y):
        m.square(y)
        mixed = m.square(m.saxpy(2, x, y))
        return other.total(m.next(mixed, y)[::-1])

    assert pipeline.explain(x, y).splitlines() == [
        "pipeline: 5 calls in 3 launches",
        "-- square is dropped, because nothing uses its results",
        "1. merged saxpy + square, over (100,)",
        "     'r' of saxpy is never stored",
        "2. next, over (100,)",
        "     next stays apart from square: one gathers from or scatters to a stream that the "
        "other uses, so that stream must be complete in memory",
        "3. total, over (100,)",
        "     total stays apart from next: one reads the other's results at other positions, but "
        "cannot compute them there: the view is reshaped, reversed, transposed or far from the "
        "start, or a call has a step in its domain, scans, pushes or is not optimised",
        "-- flush, because a call gives its result to the host",
    ]


def test_the_shipped_poisson_kernels_solve_a_grid():
    from benchmarks.rows.fusion import solve_with_kernels
    from pystream._language.shipped import kernel_file

    def second_difference(size):
        return 2 * np.eye(size) - np.eye(size, k=1) - np.eye(size, k=-1)

    matrix = np.kron(second_difference(4), np.eye(5)) + np.kron(np.eye(4), second_difference(5))
    solve = ps.fuse(functools.partial(solve_with_kernels, ps.load(kernel_file("poisson"))))
    solution = solve(ps.stream(X[:20].reshape(4, 5)))
    assert_allclose(solution.numpy().ravel(), np.linalg.solve(matrix, X[:20]), rtol=1e-4)
