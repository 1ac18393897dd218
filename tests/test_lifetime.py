"""Freeing, scopes, the pool, the memory limit, threads, processes and interrupts."""

import asyncio
import copy
import gc
import pickle
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from processes import IS_SANITIZED, SPIN, pocl_library, run_python

import pystream as ps

MIB = 1 << 20


@pytest.fixture(autouse=True)
def live(device):
    """Gives the bytes that the test's own streams take, and restores the memory limit."""
    gc.collect(1)
    limit, before = device.memory_limit, device.memory().live
    yield lambda: device.memory().live - before
    device.memory_limit = limit


@pytest.fixture(scope="module", autouse=True)
def no_earlier_garbage():
    gc.collect()


def freed_by_call():
    stream = ps.zeros((1, 1))
    stream.free()
    return stream


def freed_by_with():
    with ps.zeros((1, 1)) as stream:
        return stream


def freed_by_scope():
    with ps.scope():
        return ps.zeros((1, 1))


def view_of_freed():
    with ps.zeros((3, 3)) as stream:
        return stream[1:][1:, 2:]


def freed_view():
    with ps.zeros((3, 3))[2:, 2:] as view:
        return view


def freed_by_shutdown():
    stream = ps.zeros((1, 1))
    ps.shutdown()
    return stream


USES = [
    lambda s: s.numpy(),
    lambda s: s.numpy(np.zeros((1, 1), "f4")),
    lambda s: s.set(1),
    lambda s: s.fill(1),
    lambda s: s.copy(),
    lambda s: s.astype("i4"),
    lambda s: s.to(s.device),
    lambda s: s.reshape(1),
    lambda s: s.T,
    lambda s: s[0],
    lambda s: s[0, 0],
    lambda s: s.__setitem__(..., 1),
    lambda s: s.__enter__(),
    lambda s: ps.zeros((1, 1)).set(s),
    lambda s: ps.full((1, 1), s),
    lambda s: ps.scope().keep(s),
    *[np.asarray, ps.stream, ps.empty_like, pickle.dumps, copy.copy, float, bool, list],
]


class TestFree:
    @pytest.mark.parametrize(
        ("make", "cause"),
        [
            (freed_by_call, r"free\(\)"),
            (freed_by_with, "`with` block"),
            (freed_by_scope, r"keep\(\)"),
            (view_of_freed, "a view of"),
            (freed_view, r"free\(\)"),
            (freed_by_shutdown, "shutdown"),
        ],
    )
    def test_every_use_raises(self, make, cause):
        stream = make()
        assert stream.freed and stream.shape == (1, 1) and "freed" in repr(stream)
        for use in USES:
            with pytest.raises(ps.FreedError, match=cause):
                use(stream)
        stream.free()
        stream.free()

    def test_freeing_a_view_ends_only_that_view(self):
        stream = ps.stream([1, 2, 3])
        view = stream[1:]
        inner = view[1:]
        view.free()
        assert (stream.freed, view.freed, inner.freed) == (False, True, False)
        assert inner[0] == stream[2] == 3

    def test_a_view_keeps_its_base_until_it_ends(self, live):
        view = ps.stream(np.arange(10, dtype="i4"))[3:]
        assert live() == 40 and view[0] == 3
        view.free()
        assert live() == 0

    def test_with_work_in_flight(self):
        copies = []
        for value in range(300):
            with ps.full(10_000, value, "i4") as stream:
                copies.append(stream[-3:].copy())
        assert [stream[2] for stream in copies] == list(range(300))

    def test_by_an_argument_in_the_middle_of_a_call(self):
        class Frees:
            def __index__(self):
                stream.free()
                return 1

            def __array__(self, dtype=None, copy=None):
                return np.array(self.__index__(), dtype)

        for method in ["__getitem__", "reshape", "set"]:
            stream = ps.zeros(1)
            with pytest.raises(ps.FreedError):
                getattr(stream, method)(slice(Frees()) if method == "__getitem__" else Frees())

    def test_reference_counts_stay_flat(self, device, live):
        dtype = np.dtype([("a", "f4"), ("b", "i2", 2)])
        array, stream = np.zeros((2, 2), dtype), ps.zeros((2, 2), dtype)
        watched = [dtype, array, stream, stream.dtype, device, ps.Stream, ps.Scope, np.dtype("f4")]

        def work():
            with device, ps.scope() as scope:
                scope.keep(ps.stream(array, dtype, device=device)[0]["a"].T).numpy()
                ps.full(2, array[0, 0]).astype(dtype).device.memory()
                stream[...] = ps.zeros_like(array)
                stream.numpy(array)
                stream[1, 1], ps.iter(2, 0, 1), repr(stream), pickle.dumps(stream), list(stream)
                for bad in [np.zeros(3, dtype), "text", freed_by_call()]:
                    with pytest.raises(ps.Error):
                        stream.set(bad)

        def counts(rounds):
            for _ in range(rounds):
                work()
            gc.collect()
            getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()
            return [sys.getrefcount(thing) for thing in watched], live(), sys.getallocatedblocks()

        before, after = counts(20), counts(300)
        assert after[:2] == before[:2]
        assert after[2] - before[2] < 150


class TestScope:
    def test_frees_only_what_was_made_inside(self, live):
        outside = ps.zeros(4)
        with pytest.raises(KeyError), ps.scope():
            inside, view = ps.zeros(4), outside[1:]
            raise KeyError
        assert inside.freed and view.freed and not outside.freed
        assert live() == 16

    def test_keep_hands_to_the_enclosing_scope(self):
        with ps.scope() as outer:
            with ps.scope() as inner:
                base, lost = ps.stream([1, 2]), ps.zeros(1)
                view = base[1:]
                assert inner.keep(view) is inner.keep(view) is view
                survivor = outer.keep(ps.stream([3]))
            assert lost.freed and view[0] == base[1] == 2
        assert view.freed and base.freed and survivor[0] == 3

    def test_keep_leaves_an_outer_stream_where_it_is(self):
        unscoped = ps.zeros(2)
        with ps.scope():
            outer = ps.zeros(2)
            with ps.scope() as inner:
                inner.keep(outer[1:])
                inner.keep(unscoped)
        assert outer.freed and not unscoped.freed

    def test_holds_streams_weakly(self, live):
        with ps.scope():
            for _ in range(100):
                reference = weakref.ref(ps.empty(1000))
                assert reference() is None and live() == 0

    def test_other_threads_and_tasks_are_left_alone(self):
        async def make():
            return ps.zeros(1)

        async def scoped():
            with ps.scope():
                child, thread = asyncio.create_task(make()), asyncio.to_thread(ps.zeros, 1)
                others = [await child, await thread]
                return await make(), others

        own, others = asyncio.run(scoped())
        assert own.freed and not any(stream.freed for stream in others)

    def test_closed_out_of_order(self):
        def generate():
            with ps.scope():
                yield ps.zeros(1)

        generator = generate()
        first = next(generator)
        with ps.scope() as scope:
            generator.close()
            second, kept = ps.zeros(1), scope.keep(ps.zeros(1))
            assert first.freed and not second.freed
        assert second.freed and not kept.freed and not ps.zeros(1).freed

    def test_misuse(self):
        with ps.scope() as scope, pytest.raises(ps.ArgumentError, match="takes a Stream"):
            scope.keep(np.zeros(1))
        with pytest.raises(ps.ArgumentError, match="only once"), scope:
            pass


class TestPool:
    def test_accounts_are_exact(self, device):
        ps.shutdown()
        streams = [ps.empty(1001, "u1"), ps.empty(3, [("y", "i4"), ("z", "i1")]), ps.empty(0)]
        view = streams[0][::2]
        view.set(np.arange(501) % 256)
        use = device.memory()
        assert (use.live, use.peak, use.streams) == (1016, 1016, 3)
        del streams, view
        use = device.memory()
        assert (use.live, use.peak, use.streams) == (0, 1016, 0) and use.pooled >= 1016
        device.trim()
        assert device.memory().pooled == 0

    def test_a_steady_loop_allocates_nothing(self, device):
        def step(number):
            ps.zeros(1_000_000 + number).copy().copy()

        step(0)
        before = device._allocations
        for number in range(50):
            step(number)
        assert device._allocations == before

    def test_is_bounded(self, device):
        device.memory_limit = limit = device.memory().live + 64 * MIB
        for size in range(MIB, 40 * MIB, MIB):
            ps.empty(size, "u1")
            assert device.memory().live + device.memory().pooled <= limit

    @pytest.mark.skipif(IS_SANITIZED, reason="ASan holds freed memory back")
    def test_trim_returns_memory_to_the_system(self):
        script = """
            def resident():
                return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE")

            ps.zeros(1).numpy()
            before = resident()
            for _ in range(10):
                ps.zeros(64 << 20, "uint8").free()
                ps.device().trim()
            ps.sync()
            print((resident() - before) >> 20)
        """
        assert int(run_python(script, PYSTREAM_DEVICE="cpu")) < 100


class TestLimit:
    def test_is_exact_and_loses_nothing(self, device, live):
        limit = device.memory_limit = device.memory().live + 3 * MIB + 1
        kept, rest = ps.full(MIB, 7, "u1"), ps.empty(2 * MIB + 1, "u1")
        for call in [lambda: ps.empty(1, "u1"), kept.copy, lambda: ps.stream(np.zeros(9))]:
            with pytest.raises(ps.OutOfMemoryError, match=f"memory_limit: {limit} bytes"):
                call()
        with pytest.raises(ps.OutOfMemoryError, match=r"allocate 5242880 bytes \(5.0 MiB\)"):
            ps.empty(5 * MIB, "u1")
        assert live() == 3 * MIB + 1
        rest.free()
        assert (kept.copy().numpy() == 7).all()

    def test_garbage_is_collected_first(self, device, live):
        device.memory_limit = device.memory().live + MIB
        gc.disable()
        try:
            for _ in range(3):
                cycle = [ps.empty(MIB, "u1")]
                cycle.append(cycle)
                del cycle
            assert live() == MIB and not gc.isenabled()
        finally:
            gc.enable()
            gc.collect()

    def test_more_than_the_device_has(self, device):
        device.memory_limit = 2**70
        for size in [device.total_memory * 2, 2**62]:
            with pytest.raises(ps.OutOfMemoryError, match="max_allocation"):
                ps.empty(size, "u1")

    def test_setting_it(self, device):
        device.memory_limit = 1e9
        assert device.memory_limit == 10**9
        for bad in [-1, "1G", float("nan")]:
            with pytest.raises(ps.ArgumentError, match="number of bytes"):
                device.memory_limit = bad
        device.memory_limit = None
        assert device.memory_limit == device.total_memory


class TestShutdown:
    def test_is_repeatable_from_any_thread(self, device):
        double = ps.compile("kernel void double_it(int a<>, out int r<>) { r = 2 * a; }").double_it
        for _ in range(2):
            stream = double(ps.stream([1, 2], "i4"))
            assert_array_equal(stream.numpy(), [2, 4])
            with ThreadPoolExecutor(1) as pool:
                pool.submit(ps.shutdown).result()
            ps.shutdown()
            assert stream.freed and device.memory() == (0, 0, 0, 0) and ps.device() is device


class TestThreads:
    @pytest.mark.parametrize("ending", ["free", "shutdown"])
    def test_right_data_or_freed_error(self, ending):
        shared, done = {}, threading.Event()

        def work(number):
            size, successes = [7, 30_000][number % 2], 0
            while successes < 30:
                try:
                    shared[number] = stream = ps.stream(np.full(size, number))
                    stream[1:] = stream[:-1]
                    assert (stream.copy().numpy() == number).all()
                    successes += 1
                except ps.FreedError:
                    pass

        def disturb():
            while not done.wait(0.002 if ending == "free" else 0.05):
                gc.collect(0)
                for stream in list(shared.values()):
                    stream.free()
                if ending == "shutdown":
                    ps.shutdown()

        with ThreadPoolExecutor(9) as pool:
            disturber = pool.submit(disturb)
            try:
                list(pool.map(work, range(8)))
            finally:
                done.set()
            disturber.result()


@pytest.fixture(params=["default", "pocl"])
def uncached(request):
    """Environments in which each kernel is built. PoCL does that in the process itself."""
    on_pocl = request.param == "pocl"
    return {"OCL_ICD_VENDORS": pocl_library(), "POCL_KERNEL_CACHE": 0} if on_pocl else {}


class TestProcesses:
    def test_opencl_is_refused_after_a_fork(self, opencl):
        script = """
            import warnings
            warnings.simplefilter("ignore", DeprecationWarning)

            def in_child(work):
                if (child := os.fork()) == 0:
                    signal.alarm(60)
                    work()
                    sys.exit()
                assert os.waitpid(child, 0)[1] == 0

            def refused():
                for use in [s.numpy, s.copy, lambda: s.fill(1), lambda: spin(1, s), ps.sync]:
                    try:
                        use()
                    except ps.DeviceError as error:
                        print("spawn" in str(error), end=" ", flush=True)
                s.free()
                ps.shutdown()

            in_child(lambda: print(ps.stream([5])[0], end=" ", flush=True))
            s = spin(1, ps.empty(1, "uint32"))
            in_child(refused)
            print(s[0])
        """
        assert (
            run_python(SPIN, script, PYSTREAM_DEVICE="opencl") == "5 True True True True True 12346"
        )

    def test_spawn(self):
        script = """
            import multiprocessing
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.apply(ps.zeros_like, [ps.stream([1, 2])]).numpy())
                print(pool.apply(spin, [1, ps.empty(1, "uint32")]).numpy())
                pool.close()
                pool.join()
        """
        assert run_python(SPIN, script) == "[0 0]\n[12346]"

    def test_exit_during_a_first_launch(self, uncached):
        run_python(SPIN, "s = spin(1000, ps.empty(9, 'uint32'))", **uncached)

    def test_ctrl_c_ends_every_wait_and_exit_needs_none(self):
        """The kernel never ends, so a wait that ignored the signal would hang."""
        script = """
            def interrupted(wait):
                threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()
                try:
                    wait()
                except KeyboardInterrupt:
                    print("interrupted")

            def fill_the_queue():
                for _ in range(10_000):
                    s.fill(1)

            signal.signal(signal.SIGINT, signal.default_int_handler)
            s, large = ps.empty(1, "uint32"), ps.zeros(1 << 20)
            spin(1, s).numpy()
            spin(-1, s)
            for wait in [ps.sync, s.numpy, large.numpy, lambda: large.set(np.ones(1 << 20))]:
                interrupted(wait)
            interrupted(lambda: spin(1, np.zeros(1, "uint32")))
            interrupted(fill_the_queue)
            interrupted(ps.shutdown)
        """
        text = run_python(SPIN, script, OCL_ICD_VENDORS=pocl_library(), PYSTREAM_DEVICE="cpu")
        assert text.split() == ["interrupted"] * 7

    def test_ctrl_c_spares_the_drivers_own_processes(self, uncached):
        script = """
            def press_ctrl_c():
                while not done.wait(0.002):
                    os.killpg(0, signal.SIGINT)

            os.setpgid(0, 0)
            signal.signal(signal.SIGINT, lambda number, frame: None)
            s, done = ps.empty(1, "uint32"), threading.Event()
            threading.Thread(target=press_ctrl_c).start()
            try:
                print(spin(1, s)[0])
            finally:
                done.set()
            time.sleep(0.01)
        """
        assert run_python(SPIN, script, **uncached) == "12346"

    def test_opencl_goes_on_after_ctrl_c(self, opencl):
        script = """
            def interrupt(number, frame):
                raise KeyboardInterrupt

            def interrupted(wait):
                signal.setitimer(signal.ITIMER_REAL, 0.005)
                try:
                    while True:
                        wait()
                except KeyboardInterrupt:
                    pass

            signal.signal(signal.SIGALRM, interrupt)
            s, other = ps.empty(1, "uint32"), ps.stream(np.arange(50_000))
            interrupted(lambda: spin(1, s))
            spin(30_000_000, s)
            spin(2, s)
            interrupted(s.numpy)
            interrupted(other.numpy)
            print(s[0], (other.numpy() == np.arange(50_000)).all())
        """
        assert run_python(SPIN, script, PYSTREAM_DEVICE="opencl") == f"{12346**2 + 12345} True"
