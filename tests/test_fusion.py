"""@ps.fuse: a fused function means what the plain one does."""

import asyncio
import inspect
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import random_programs
from fusion_checks import SQUARES, X, Y, checked, error, launches_of, m, other, squares
from numpy.testing import assert_array_equal
from processes import SPIN, pocl_library, run_python

import pystream as ps

pytest_plugins = ["fusion_streams"]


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

    def test_a_fault_comes_from_any_read_and_once(self, x, y):
        @ps.fuse
        def faulty():
            other.tally(checked.fetch(x[:5], x), ps.zeros(5, "int32"))
            with pytest.raises(ps.BoundsError, match=r":2:\d+: in fetch"):
                y.numpy()
            return y.numpy()

        assert_array_equal(faulty(), Y)
        ps.sync()

    def test_a_push_reports_the_fault_of_its_input(self, x):
        with pytest.raises(ps.BoundsError, match="in fetch"):
            ps.fuse(lambda: other.keep(checked.fetch(x[:3], x)))().numpy()
        ps.sync()

    def test_making_an_argument_again_does_not_repeat_its_fault(self, x):
        @ps.fuse
        def surviving():
            arguments = (checked.fetch(x[:5], x),)
            with pytest.raises(ps.BoundsError, match="in fetch"):
                other.total(*arguments)
            return arguments[0]

        assert_array_equal(surviving().numpy(), np.minimum(X, 4))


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


@pytest.mark.parametrize(
    ("schedule", "seed"), [("cpu", 2), ("gpu", 3), ("plain", 4)], indirect=["schedule"]
)
def test_random_programs(schedule, seed):
    random_programs.check(seed, optimize=schedule != "plain")


@pytest.mark.parametrize("kind", ["stencils", "steps", "rows"])
@pytest.mark.parametrize(("schedule", "seed"), [("cpu", 1), ("gpu", 2)], indirect=["schedule"])
def test_random_programs_on_grids(schedule, seed, kind):
    random_programs.check(seed, kind=kind)
