"""Ctrl-C on the native device: it stops kernels, and what they left half written raises."""

import contextlib
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from processes import SPIN, run_python

import pystream as ps

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs setitimer")

# `count` never ends if `turns` is negative.
m = ps.compile("""
    struct Pair { uint a; uchar b; };
    uint churn(int turns) {
        uint x = 1;
        for (int i = 0; i != turns; i = (i + 1) & 0x3fffffff) x = x * x + 12345u;
        return x;
    }
    kernel void count(int turns, out uint r<>) { r = churn(turns); }
    kernel void pairs(int turns, out Pair r<>) { r.a = churn(turns); r.b = 1; }
    kernel void twice(uint x<>, out uint r<>) { r = 2 * x; }
    kernel void bump(out uint r<>) { r += 1; }
    kernel void first(uint g[], out uint r<>) { r = g[0]; }
    reduce void total(uint x<>, reduce uint s<>) { s += x; }
    kernel void waves(int turns, out double r<>) {
        r = position();
        for (int i = 0; i != turns; i = (i + 1) & 0x3fffffff) r = pow(2 + sin(r), 1.5);
    }
    Attribute[GroupSize(8, 1, 1)]
    kernel void in_groups(int turns, out uint r<>) {
        shared uint all[8];
        all[instanceInGroup().x] = 0;
        syncGroup();
        r = churn(turns) + all[7 - instanceInGroup().x];
    }
""")
ONCE = 12346
lost = pytest.raises(ps.DeviceError, match="half written")


@pytest.fixture(autouse=True)
def device():
    """A kernel that a test fails to stop would hang the suite. A handler that raises stops it."""
    usual = signal.signal(signal.SIGUSR1, lambda *_: pytest.fail("a kernel was never stopped"))
    watchdog = threading.Timer(120, os.kill, (os.getpid(), signal.SIGUSR1))
    watchdog.start()
    try:
        with ps.device("native") as native:
            yield native
            native.sync()
    finally:
        watchdog.cancel()
        signal.signal(signal.SIGUSR1, usual)


@contextlib.contextmanager
def ticking(handler):
    usual = signal.signal(signal.SIGALRM, lambda _, frame: handler(frame))
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, usual)


def interrupt(wait=ps.sync):
    """Sends Ctrl-C once this thread has slept through some ticks in one call. None may build."""
    places, times = [], []

    def tick(frame):
        places.append((frame.f_code, frame.f_lasti))
        times.append(time.thread_time())
        if len(places) >= 4 and len(set(places[-4:])) == 1 and times[-1] - times[-4] < 0.01:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.raise_signal(signal.SIGINT)

    with ticking(tick):
        pytest.raises(KeyboardInterrupt, wait)


def hang(output, kernel=m.count):
    kernel(1, output)
    kernel(-1, output)
    return output


def spoil(output, kernel=m.count):
    hang(output, kernel)
    interrupt()
    return output


@pytest.mark.parametrize(
    ("kernel", "size", "dtype"),
    [(m.count, 1, "u4"), (m.count, 5000, "u4"), (m.waves, 500, "f8"), (m.in_groups, 64, "u4")],
)
def test_a_kernel_that_never_ends_stops_and_the_device_works(kernel, size, dtype):
    s = ps.empty(size, dtype)
    expected = kernel(1, s).numpy()
    spoil(s, kernel)
    ps.sync()
    for _ in range(2):
        with lost:
            s.numpy()
    np.testing.assert_array_equal(kernel(1, s).numpy(), expected)


def test_every_kind_of_wait_stops_it(device):
    s, other = ps.empty(9, "u4"), ps.zeros(1 << 20, "u4")
    array = m.count(1, np.zeros(9, "u4"))
    m.total(other)

    def profiled():
        with ps.profile():
            m.count(-1, s)

    @ps.fuse
    def sums():
        for _ in range(1000):
            m.total(other, s[:1].reshape(()))

    sums()
    waits = [s.numpy, other.numpy, lambda: m.count(1, array), lambda: m.total(other), profiled]
    waits.append(lambda: ps.chunked(m.count, 1, array))
    waits[-1]()
    for wait in [*waits, lambda: [s.fill(1) for _ in range(1000)], sums, ps.shutdown]:
        hang(s)
        interrupt(wait)
        device.sync()


def test_a_call_on_arrays_leaves_them_alone_afterwards():
    array = m.count(1, np.zeros(9, "u4"))
    interrupt(lambda: m.count(-1, array))
    assert (m.count(0, array) == 1).all()


def test_what_was_queued_behind_it_is_lost_only_if_a_launch_is_behind_the_data():
    earlier, s = m.count(1, ps.empty(9, "u4")), ps.empty(9, "u4")
    m.twice(earlier)
    hang(s)
    dropped, copied, refilled = m.twice(earlier), s.copy(), m.twice(earlier)
    refilled.fill(5)
    uploaded, sound_copy = ps.stream(np.arange(9)), earlier.copy()
    interrupt()
    for each in (s, dropped, copied):
        with lost:
            each.numpy()
    assert [int(each[8]) for each in (earlier, refilled, uploaded, sound_copy)] == [
        ONCE,
        5,
        8,
        ONCE,
    ]


def test_what_a_fused_function_still_held_is_dropped_too():
    s, later, sound = (m.count(1, ps.empty(9, "u4")) for _ in range(3))

    @ps.fuse
    def work():
        m.twice(s, later)
        signal.raise_signal(signal.SIGINT)

    m.twice(s), hang(s)
    with pytest.raises(KeyboardInterrupt):
        work()
    interrupt(sound.numpy)
    assert ps.fuse(m.twice)(sound)[0] == 2 * ONCE
    ps.sync()
    with lost:
        later.numpy()


def test_no_kind_of_read_gets_past():
    s = spoil(ps.empty(9, "u4"))
    reads = [s.copy, s[::2].numpy, lambda: s[3], lambda: s + 1, lambda: np.from_dlpack(s)]
    calls = [m.twice, m.bump, m.total, m.total.scan, lambda s: m.first(s, domain=1)]
    for read in [*reads, *(lambda call=call: call(s) for call in calls)]:
        with pytest.raises(ps.DeviceError, match="half written"):
            read()
    with lost:
        ps.fuse(lambda: m.twice(m.twice(s)))().numpy()


def test_only_the_part_that_was_written_is_lost_until_all_of_that_is_overwritten():
    s = ps.zeros(12, "u4")
    spoil(s[2:10])
    assert not s[:2].numpy().any() and not s[10:].numpy().any()
    s[4:6] = [1, 2]
    s[:4].fill(3)
    m.count(1, s[6:], domain=3)
    s[6:9] = s[:3]
    with lost:
        s.numpy()
    m.total(ps.full(4, 1, "u4"), s[9:10].reshape(()))
    assert s.numpy().tolist() == [3, 3, 3, 3, 1, 2, 3, 3, 3, 4, 0, 0]


def test_a_view_with_gaps_is_overwritten_by_the_same_view_and_not_by_a_sparser_one():
    s = ps.zeros(9, "u4")
    spoil(s[::2])
    s[::4] = 1
    with lost:
        s.numpy()
    s[::2] = 1
    assert s.numpy().sum() == 5


def test_a_struct_is_overwritten_a_field_at_a_time():
    s = spoil(m.pairs(1, domain=1, r=ps.empty(1, [("a", "u4"), ("b", "u1")])), m.pairs)
    s["a"] = 1
    with lost:
        s.numpy()
    s["b"] = 2
    assert s.numpy().tolist() == [(1, 2)]


def test_its_memory_is_sound_for_the_next_stream():
    spoil(ps.empty(9, "u4")).free()
    assert ps.empty(9, "u4").numpy().shape == (9,)


def test_another_threads_call_is_told(device):
    array, is_queued = m.count(1, np.zeros(9, "u4")), threading.Event()

    def work():
        with device:
            is_queued.set()
            return m.count(1, array)

    hang(ps.empty(9, "u4"))
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(work)
        is_queued.wait()
        interrupt()
        with pytest.raises(ps.DeviceError, match="Ctrl-C stopped"):
            future.result()


def test_a_handler_that_raises_nothing_stops_nothing():
    expected = m.count(50_000_000, domain=1)
    with ticking(lambda frame: None):
        assert m.count(50_000_000, domain=1) == expected


def test_a_forked_child_leaves_a_queued_write_to_shared_memory_to_its_parent():
    """libc's fork does not wait, so it stands for one that another thread's call gets ahead of."""
    script = """
        import ctypes, mmap
        array = np.frombuffer(mmap.mmap(-1, 4096), "u4")
        shared, own = ps.from_dlpack(array), ps.zeros(9, "u4")
        spin(-1, ps.empty(1, "u4"))
        own.fill(5)
        threading.Thread(target=shared.fill, args=(7,), daemon=True).start()
        time.sleep(0.3)
        if ctypes.PyDLL(None).fork() == 0:
            os._exit(int(own[8]))
        print(os.waitstatus_to_exitcode(os.wait()[1]), array.max())
    """
    assert run_python(SPIN, script, PYSTREAM_DEVICE="native") == "5 0"
