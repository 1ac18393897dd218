"""Who gets a kernel's BoundsError, and what it costs that a kernel can raise one."""

import asyncio
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from call_checks import ramp, refused
from processes import run_python

import pystream as ps

pytest_plugins = ["placement", "shim"]

m = ps.compile(
    """
    kernel void mark(int i<>, out int r[]) { r[i] = 1; }
    kernel void fetch(int g[], int i<>, out int r<>) { r = g[i]; }
    kernel void twice(int x<>, out int r<>) { r = 2 * x; }
    kernel void keep(int x<>, vout[1] int v<>) { if (x > 0) { v = x; push(v); } }
    reduce void total(int x<>, reduce int s<>) { s += x; }
    """,
    checked=True,
)


def marks(*places):
    return m.mark(ps.stream(places, "int32"), ps.zeros(4, "int32"))


def spoilt(index=9):
    return marks(0, index)


def fault(index=9):
    return refused(ps.BoundsError, f"index {index} ")


@pytest.fixture
def elsewhere():
    """Makes calls in one other thread, which lasts as long as the test."""
    with ThreadPoolExecutor(1) as pool:
        yield lambda function, *args: pool.submit(function, *args).result()


def in_a_thread_that_ends(function, *args):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *args).result()


@pytest.fixture(autouse=True)
def _no_fault_is_left():
    yield
    ps.sync()


READS = {
    "asarray": np.asarray,
    "list": list,
    "reversed": lambda s: list(reversed(s)),
    "pickle": pickle.dumps,
    "into an array": lambda s: s.numpy(np.zeros(4, "int32")),
    "nothing": lambda s: s[:0].numpy(),
    "strided": lambda s: s[::-2].numpy(),
    "item": lambda s: int(s[:1]),
    "fold": m.total,
    "push": m.keep,
    "host output": lambda s: m.twice(s, np.zeros(4, "int32")),
    "in pieces": lambda s: ps.chunked(m.twice, s, np.zeros(4, "int32")),
    "dlpack": lambda s: np.from_dlpack(s) if s.device.kind == "cpu" else s.numpy(),
}
each_read = pytest.mark.parametrize("read", READS.values(), ids=READS)


@each_read
def test_the_owner_gets_it_from_any_read_once(read):
    s, other = spoilt(), ps.zeros(4, "int32")
    with fault():
        read(other)
    assert list(s.numpy()) == [1, 0, 0, 0]


@pytest.mark.parametrize("read", [*READS.values(), lambda _: ps.sync()], ids=[*READS, "sync"])
def test_an_unrelated_read_in_another_thread_leaves_it(read, elsewhere):
    earlier, s, later = marks(1), spoilt(), m.twice(marks(3))
    for sound in earlier, later, elsewhere(marks, 2):
        elsewhere(read, sound)
    with fault():
        s.numpy()
    assert list(elsewhere(s.numpy)) == [1, 0, 0, 0]


def test_another_job_of_the_same_thread_does_not_use_it_up(elsewhere):
    s, other = elsewhere(spoilt), ps.zeros(4, "int32")
    with fault():
        elsewhere(other.numpy)
    with fault():
        s.numpy()
    assert list(s.numpy()) == [1, 0, 0, 0]


def test_nor_does_another_coroutine():
    async def launch_and_read():
        s = spoilt()
        await asyncio.sleep(0)
        with fault():
            s.numpy()
        return s.tolist()

    async def read_something_else():
        with fault():
            ps.zeros(4).numpy()

    async def both():
        return await asyncio.gather(launch_and_read(), read_something_else())

    assert asyncio.run(both())[0] == [1, 0, 0, 0]


@each_read
def test_a_reader_of_the_stream_gets_it_and_so_does_the_owner(read, elsewhere):
    s = spoilt()
    with fault():
        elsewhere(read, s)
    assert list(elsewhere(s.numpy)) == [1, 0, 0, 0]
    with fault():
        ps.zeros(1).numpy()


def assigned(s):
    target = ps.zeros(8, "int32")
    target[::2] = s
    return target


def repeatedly(s):
    target = ps.zeros(4, "int32")
    for source in [target.copy(), target.copy(), s]:
        m.twice(source, target)
    return target


@pytest.mark.parametrize("is_found_first", [False, True])
@pytest.mark.parametrize(
    "derive",
    [m.twice, ps.Stream.copy, assigned, repeatedly, lambda s: s.astype("f4"), ps.lib.cumsum]
    + [lambda s: m.fetch(s, [0, 1]), lambda s: s.reshape(2, 2).sum(axis=0), ps.lib.sort]
    + [ps.fuse(lambda s: m.twice(m.twice(s.copy())))],
)
def test_it_follows_the_data(derive, is_found_first, elsewhere):
    s = spoilt()
    if is_found_first:
        elsewhere(ps.sync)
    result = elsewhere(derive, s)
    s.free()
    with fault():
        elsewhere(result.numpy)
    with fault():
        ps.sync()
    assert list(elsewhere(ps.zeros(4, "int32").numpy)) == [0] * 4  # In the memory that `s` had.


def test_only_the_launches_that_faulted_spoil_their_streams(elsewhere):
    places = [0, 9, 1, 2, 9, 9, 3] * 4
    for place, s in zip(places, [marks(place) for place in places], strict=True):
        if place == 9:
            with fault():
                elsewhere(s.numpy)
        assert list(elsewhere(s.numpy)) == [place == index for index in range(4)]
    with fault():
        ps.sync()


def test_it_outlasts_the_owner():
    first, second = (in_a_thread_that_ends(spoilt, index) for index in (8, 9))
    assert list(in_a_thread_that_ends(lambda: marks(2).numpy())) == [0, 0, 1, 0]
    with fault(9):
        m.twice(second).numpy()
    with fault(8):
        first.numpy()


def test_a_sync_takes_over_from_an_owner_that_has_ended():
    s = in_a_thread_that_ends(spoilt)
    with fault():
        ps.sync()
    assert list(s.numpy()) == [1, 0, 0, 0]


def test_a_worker_that_never_reads_hands_over_each_fault_and_no_other(elsewhere):
    for index in range(4, 150):
        with fault(index):
            elsewhere(spoilt, index).numpy()
        assert list(elsewhere(marks, 3).numpy()) == [0, 0, 0, 1]
    for s in [elsewhere(spoilt) for _ in range(70)][::-1]:
        with fault():
            s.numpy()
    with fault(4):
        elsewhere(ps.sync)


def test_one_owners_error_does_not_excuse_anothers(elsewhere):
    both = spoilt(8) + elsewhere(spoilt, 9)
    with fault(8):
        ps.sync()
    with pytest.raises(ps.BoundsError):
        both.numpy()
    with fault(9):
        elsewhere(ps.sync)


@pytest.mark.parametrize("count", [2, 80])
def test_each_thread_gets_its_own(count):
    launched = threading.Barrier(count)

    def work(number):
        for _ in range(3):
            s = spoilt(4 + number) if number % 3 < 2 else marks(0)
            launched.wait(60)
            if number % 3 < 2:
                with fault(4 + number):
                    s.numpy()
            assert list(s.numpy()) == [1, 0, 0, 0]

    with ThreadPoolExecutor(count) as pool:
        list(pool.map(work, range(count)))


def test_a_held_launch_belongs_to_its_caller_whoever_flushes_it(elsewhere):
    @ps.fuse
    def hand_over():
        s, sound = spoilt(), m.twice(ps.zeros(4, "int32"))
        elsewhere(sound.numpy)
        elsewhere(ps.sync)
        with fault():
            elsewhere(s.numpy)

    hand_over()
    with fault():
        ps.sync()


def test_each_call_on_host_data_gets_its_own(host):
    def work(number):
        places, r = np.array([0, 4 + number if number % 2 else 1], "int32"), np.zeros(4, "i4")
        for _ in range(150):
            if number % 2:
                with fault(4 + number):
                    m.mark(places, r)
            else:
                m.mark(places, r)
                ps.sync()
        return list(r)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [[1, 1, 0, 0], [1, 0, 0, 0]] * 2


def test_calls_on_host_data_leave_it_for_a_read(host):
    s = spoilt()
    assert m.total(ramp(3).astype("int32")) == 6
    with fault(7):
        m.mark([7, 0], np.zeros(4, "int32"))
    with fault():
        s.numpy()


class TestRepeatedCalls:
    @pytest.fixture
    def g(self):
        return ps.stream([10, 20, 30], "int32")

    def test_a_repeated_call_names_its_own_kernel(self, g):
        i, r, flags = (ps.zeros(2, "int32") for _ in range(3))
        for places in [0, 1], [1, 1], [1, 0], [1, 7]:
            i.set(places)
            m.mark(ps.zeros(2, "int32"), flags)
            m.fetch(g, i, r)
        with refused(ps.BoundsError, "in fetch", "index 7 "):
            r.numpy()
        i.set([2, 0])
        assert list(m.fetch(g, i, r).numpy()) == [30, 10]

    def test_a_fused_function_that_folds(self, g):
        fused = ps.fuse(lambda i: m.total(m.twice(m.fetch(g, i))))
        i = ps.stream([2, 1], "int32")
        for _ in range(4):
            assert fused(i) == 100
        i.set([2, 3])
        with refused(ps.BoundsError, "in fetch", "index 3 "):
            fused(i)
        i.set([0, 0])
        assert fused(i) == 40


def test_one_wait_serves_for_a_result_and_its_faults(shim):
    script = """
        import ctypes
        shim = ctypes.CDLL(os.environ["OCL_ICD_VENDORS"])
        m = ps.compile('''
            kernel void fetch(int g[], int i<>, out int r<>) { r = g[i]; }
            reduce void total(int g[], int i<>, reduce int s<>) { s += g[i]; }''', checked=True)
        g, i = ps.stream([2, 0, 1], "int32"), ps.stream([0, 1], "int32")
        for read in [ps.Stream.numpy, lambda r: ps.sync(), lambda r: m.total(g, r)]:
            for _ in range(2):
                ps.sync()
                shim.shim_refuse(b"WaitForEvents", 100, 0)  # With success, so as to count them.
                read(m.fetch(g, i))
            print(100 - shim.shim_refusals_left())
            try:
                read(m.fetch(g[:1], i))
            except ps.BoundsError as error:
                print("index 1 " in str(error))
    """
    assert run_python(script, **shim).split() == ["1", "True"] * 3
