"""@ps.fuse: what merges, and that a fused function means what the plain one does.

Each merged kernel is a build, so these tests go back to the same few.
"""

import asyncio
import functools
import inspect
import pickle
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import random_programs
from numpy.testing import assert_allclose, assert_array_equal
from processes import SPIN, pocl_library, run_python
from test_simulator import pytestmark as simulator_marks
from test_simulator import simulate

import pystream as ps

m = ps.compile("""
    kernel void saxpy(float a, float x<>, float y<>, out float r<>) { r = a * x + y; }
    kernel void square(float x<>, out float r<>) { r = x * x; }
    kernel void next(float g[], float x<>, out float r<>) { r = g[instance().x + 1] - x; }
""")
other = ps.compile(
    """reduce void total(float x<>, reduce float s<>) { s += x; }
    reduce void most(float x<>, reduce float s<>) { s = max(s, x); }
    kernel void keep(float x<>, vout[] float v<>) { if (x > 9) { v = x; push(v); } }
    kernel void tally(float x<>, out int counts[]) {
        counts[(int)x] += 1;
    }"""
)
checked = ps.compile(
    """kernel void fetch(float g[], float x<>, out float r<>) {
        r = g[(int)x];
    }""",
    checked=True,
)

X = np.arange(100, dtype="float32") % 7  # Whole numbers, so that every sum is exact.
Y = np.arange(100, dtype="float32") % 3
SQUARES = (2 * X + Y) ** 2


@pytest.fixture
def x():
    return ps.stream(X)


@pytest.fixture
def y():
    return ps.stream(Y)


@ps.fuse
def squares(a, x, y):
    """Two maps."""
    return m.square(m.saxpy(a, x, y))


@ps.fuse
def error(a, x, y):
    return other.total(m.square(m.saxpy(a, x, y)))


def launches_of(function, *args):
    with ps.profile() as profile:
        result = function(*args)
    return result, [launch.name for launch in profile.launches]


def peak_of(function, *arrays):
    """The result, and the peak in units of the first array. A shutdown starts the count again."""
    ps.shutdown()
    streams = [ps.stream(array) for array in arrays]
    result = np.asarray(function(*streams))
    return result, ps.device().memory().peak / arrays[0].nbytes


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
                x = m.next(x, x)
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

    def test_another_view_of_an_intermediate_waits_for_it(self, x, y):
        result, names = launches_of(ps.fuse(lambda: m.square(m.saxpy(2, x, y)[1:])))
        assert_array_equal(result.numpy(), SQUARES[1:])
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

    def test_kernels_with_other_options_stay_apart(self, x):
        fast = ps.compile("kernel void f(float x<>, out float r<>) { r = x + 1; }", fast_math=True)
        assert "different fast_math" in ps.fuse(lambda: fast.f(m.square(x))).explain()

    def test_a_call_whose_result_is_unused_is_dropped(self, x):
        assert launches_of(ps.fuse(lambda: m.square(x).shape)) == ((100,), [])


class TestMeaning:
    def test_arrays_give_arrays(self):
        assert_array_equal(squares(2, X, Y), SQUARES, strict=True)
        assert error(2, X, Y) == SQUARES.sum()

    def test_a_call_is_done_with_its_arrays_on_return(self, x):
        @ps.fuse
        def meddling(x, array, out):
            held = m.saxpy(2, x, array)
            array[:] = -1
            m.square(held, out)
            return out.copy()

        assert_array_equal(meddling(x, Y.copy(), np.zeros_like(X)), SQUARES)

    def test_python_runs_on_every_call(self, x, y):
        scale = 2

        @ps.fuse
        def branching(x, y):
            if other.total(m.square(m.saxpy(scale, x, y))) > 1000:
                return "large"
            return "small"

        assert branching(x, y) == "large"
        scale = 0
        assert branching(x, y) == "small"
        y.fill(9)
        assert branching(x, y) == "large"

    def test_the_host_sees_and_changes_streams_in_order(self, x, y):
        @ps.fuse
        def interleaved():
            before = m.square(m.saxpy(2, x, y))
            x.set(Y)
            seen = before.numpy()
            after = m.square(m.saxpy(2, x, y))
            y.fill(0)
            return seen, after, after[5]

        seen, after, element = interleaved()
        assert_array_equal(seen, SQUARES)
        assert_array_equal(after.numpy(), 9 * Y**2)
        assert element == 36

    def test_an_intermediate_that_is_kept_is_stored(self, x, y):
        kept = []

        @ps.fuse
        def keeping():
            kept.append(m.saxpy(2, x, y))
            return other.total(m.square(kept[0]))

        assert launches_of(keeping) == (SQUARES.sum(), ["saxpy+square+total"])
        assert_array_equal(kept[0].numpy(), 2 * X + Y)

    def test_an_argument_that_only_looks_like_a_temporary_is_made_after_all(self, x, y):
        @ps.fuse
        def surviving():
            arguments = (m.square(m.saxpy(2, x, y)),)
            total = other.total(*arguments)
            x.set(Y)
            return total, arguments[0]

        total, survivor = surviving()
        assert total == SQUARES.sum()
        assert_array_equal(survivor.numpy(), SQUARES)

    def test_freeing_an_input_defers(self, x, y, device):
        @ps.fuse
        def freeing():
            with ps.scope() as scope:
                result = scope.keep(m.square(m.saxpy(2, x, y)))
            y.free()
            with pytest.raises(ps.FreedError):
                m.square(y)
            return result

        live = device.memory().live
        result = freeing()
        assert_array_equal(result.numpy(), SQUARES)
        assert device.memory().live == live

    @pytest.mark.parametrize("kind", [ZeroDivisionError, KeyboardInterrupt])
    def test_calls_before_an_exception_take_effect(self, x, y, kind):
        @ps.fuse
        def failing():
            m.square(m.saxpy(2, x, y, x), x)
            raise kind

        with pytest.raises(kind):
            failing()
        assert_array_equal(x.numpy(), SQUARES)

    def test_a_bad_call_raises_where_it_stands(self, x):
        @ps.fuse
        def careful():
            with pytest.raises(ps.ShapeError, match="empty"):
                m.next(m.square(x)[:0], x)
            with pytest.raises(ps.ShapeError, match="no elements to fold"):
                other.most(m.square(x)[:0], axis=0)
            return m.square(x)

        assert_array_equal(careful().numpy(), X**2)

    def test_a_shutdown_inside_ends_what_is_held(self, x):
        @ps.fuse
        def restarting():
            held = m.square(x)
            ps.shutdown()
            return held, m.square(ps.stream(X))

        held, fresh = restarting()
        assert held.freed
        assert_array_equal(fresh.numpy(), X**2)

    def test_a_module_may_go_while_its_launch_is_held(self, x):
        @ps.fuse
        def compiling():
            module = ps.compile("kernel void square(float x<>, out float r<>) { r = x * x; }")
            return module.square(x), weakref.ref(module.square)

        result, kernel = compiling()
        assert kernel() is None
        assert_array_equal(result.numpy(), X**2)


class TestFaults:
    def test_a_fault_names_the_users_kernel_and_line(self, x):
        ps.fuse(lambda: other.tally(m.square(x), ps.zeros(30, "int32")))()
        with pytest.raises(ps.BoundsError, match=r":5:\d+: in tally: index 36 "):
            ps.sync()

    def test_a_possible_fault_is_never_dead_code(self, x):
        ps.fuse(lambda: checked.fetch(x[:3], x).shape)()
        with pytest.raises(ps.BoundsError, match="in fetch"):
            ps.sync()

    def test_the_first_fault_comes_first_and_once(self, x, y):
        @ps.fuse
        def faulty():
            other.tally(checked.fetch(x[:5], x), ps.zeros(2, "int32"))
            with pytest.raises(ps.BoundsError, match=r":2:\d+: in fetch"):
                y.numpy()
            return y.numpy()

        assert_array_equal(faulty(), Y)
        ps.sync()

    def test_a_push_reports_the_fault_of_its_input(self, x):
        with pytest.raises(ps.BoundsError, match="in fetch"):
            ps.fuse(lambda: other.keep(checked.fetch(x[:3], x)))()
        ps.sync()

    def test_making_an_argument_again_does_not_repeat_its_fault(self, x):
        @ps.fuse
        def surviving():
            arguments = (checked.fetch(x[:5], x),)
            with pytest.raises(ps.BoundsError, match="in fetch"):
                other.total(*arguments)
            return arguments[0]

        assert_array_equal(surviving().numpy(), np.minimum(X, 4))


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

    def test_an_impossible_output_is_still_a_shortage(self):
        with pytest.raises(ps.OutOfMemoryError):
            ps.fuse(m.square)(np.broadcast_to(X[0], (2**30, 2**30)))

    def test_an_unused_new_stream_has_its_memory_at_the_end(self, device):
        live = device.memory().live
        stream = ps.fuse(ps.empty)(100)
        assert device.memory().live - live == stream.nbytes


class Model:
    def __init__(self, a):
        self.a = a

    @ps.fuse
    def error(self, x, y):
        return other.total(squares(self.a, x, y))

    @classmethod
    @ps.fuse
    def default(cls):
        return cls(2)


class TestCallables:
    def test_it_looks_like_the_function(self):
        assert (squares.__name__, squares.__doc__) == ("squares", "Two maps.")
        assert list(inspect.signature(squares).parameters) == ["a", "x", "y"]
        assert pickle.loads(pickle.dumps(squares)) is squares
        assert ps.fuse(squares) is squares

    def test_only_a_function_can_be_fused(self, x):
        with pytest.raises(ps.ArgumentError, match="expected a function, got Stream"):
            ps.fuse(x)

    def test_a_method_merges_with_the_fused_function_that_it_calls(self, x, y):
        model = Model.default()
        assert launches_of(model.error, x, y) == (SQUARES.sum(), ["saxpy+square+total"])
        assert "3 calls in 1 launch" in model.error.explain(x, y=y)
        assert pickle.loads(pickle.dumps(model.error))(x, y) == SQUARES.sum()

    def test_a_generator_is_fused_between_its_yields(self, x, y):
        @ps.fuse
        def series(a):
            while a:
                try:
                    a = yield m.square(m.saxpy(a, x, y))
                except ValueError:
                    a = 1
            return "done"

        steps = series(2)
        first, names = launches_of(next, steps)
        assert_array_equal(first.numpy(), SQUARES)
        assert names == ["saxpy+square"]
        assert_array_equal(steps.throw(ValueError()).numpy(), (X + Y) ** 2)
        with pytest.raises(StopIteration, match="done"):
            steps.send(0)

    def test_tasks_take_turns(self, x, y):
        @ps.fuse
        async def task(a):
            result = m.square(m.saxpy(a, x, y))
            await asyncio.sleep(0)
            return result.numpy()

        async def both():
            return await asyncio.gather(task(1), task(2))

        results, names = launches_of(asyncio.run, both())
        assert_array_equal(results, [(X + Y) ** 2, SQUARES])
        assert names == ["saxpy+square"] * 2

    def test_threads_share_inputs(self, x, y):
        with ThreadPoolExecutor(4) as pool:
            sums = list(pool.map(lambda a: error(a % 5, x, y), range(200)))
        assert sums == [((a % 5 * X + Y) ** 2).sum() for a in range(200)]

    def test_another_thread_sees_held_work(self, x, y):
        @ps.fuse
        def handing_over(pool):
            return pool.submit(m.square(m.saxpy(2, x, y)).numpy).result()

        with ThreadPoolExecutor(1) as pool:
            assert_array_equal(handing_over(pool), SQUARES)

    def test_ctrl_c_interrupts_a_flush(self):
        script = """
            @ps.fuse
            def fill_the_queue(s):
                while True:
                    s.fill(1)
                    s[1:].fill(2)

            signal.signal(signal.SIGINT, signal.default_int_handler)
            s = ps.empty(3, "uint32")
            spin(1, s).numpy()
            spin(-1, s)
            threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()
            try:
                fill_the_queue(s)
            except KeyboardInterrupt:
                s.free()
                print("interrupted", ps.device().memory().live)
        """
        text = run_python(SPIN, script, OCL_ICD_VENDORS=pocl_library(), PYSTREAM_DEVICE="cpu")
        assert text == "interrupted 0"


def test_explain_lists_launches_and_reasons(x, y):
    @ps.fuse
    def pipeline(x, y):
        m.square(y)
        return other.total(m.next(m.square(m.saxpy(2, x, y)), y)[1:])

    assert pipeline.explain(x, y).splitlines() == [
        "pipeline: 5 calls in 3 launches",
        "-- square is dropped, because nothing uses its results",
        "1. merged saxpy + square, over (100,)",
        "     'r' of saxpy is never stored",
        "2. next, over (100,)",
        "     next stays apart from square: one gathers from or scatters to a stream that the "
        "other uses, so that stream must be complete in memory",
        "3. total, over (99,)",
        "     total stays apart from next: one uses what the other writes at other positions: "
        "through another view, broadcast, resized or as a constant",
        "-- flush, because a call gives its result to the host",
    ]


def test_the_shipped_poisson_kernels_solve_a_grid():
    from benchmarks.rows.fusion import solve_with_kernels
    from pystream._shipped import kernel_file

    def second_difference(size):
        return 2 * np.eye(size) - np.eye(size, k=1) - np.eye(size, k=-1)

    matrix = np.kron(second_difference(4), np.eye(5)) + np.kron(np.eye(4), second_difference(5))
    solve = ps.fuse(functools.partial(solve_with_kernels, ps.load(kernel_file("poisson"))))
    solution = solve(ps.stream(X[:20].reshape(4, 5)))
    assert_allclose(solution.numpy().ravel(), np.linalg.solve(matrix, X[:20]), rtol=1e-4)


@pytest.mark.parametrize(
    ("schedule", "seed"), [("cpu", 2), ("gpu", 3), ("plain", 4)], indirect=["schedule"]
)
def test_random_programs(schedule, seed):
    random_programs.check(seed, optimize=schedule != "plain")


# A simulator builds kernels far sooner than a driver does, and also sees any stray access.
@simulator_marks[0]
@simulator_marks[1]
@pytest.mark.parametrize(("name", "seeds"), [("cpu", "10:16"), ("gpu", "20:30")])
def test_more_random_programs(name, seeds):
    options = f"--schedule={name}", f"--seeds={seeds}"
    status, text = simulate(sys.executable, "-m", "tests.random_programs", *options)
    assert status == 0 and text.startswith("0 of"), text
