"""Long runs. These are short forms, unless PYSTREAM_SOAK=1 asks for the full ones."""

import gc
import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from call_checks import refused
from processes import IS_SANITIZED, SPIN, run_python

import pystream as ps

IS_FULL = os.environ.get("PYSTREAM_SOAK") == "1"
MIB = 1 << 20
full_only = pytest.mark.skipif(not IS_FULL, reason="needs PYSTREAM_SOAK=1")


def test_large_streams_return_to_zero(device):
    gc.collect()
    before = device.memory()
    for value in range(200 if IS_FULL else 5):
        assert ps.full(64 * MIB, value, "int32")[-1] == value
    after = device.memory()
    assert (after.live, after.streams) == (before.live, before.streams)
    assert after.pooled <= before.pooled + 257 * MIB
    device.trim()


@pytest.mark.skipif(IS_SANITIZED, reason="ASan holds freed memory back")
def test_memory_and_reference_counts_stay_flat():
    script = """
        import gc
        SOURCE = "kernel void add(int a, int x<>, out int r<>) { r = a + x; } // %d"
        add, a, host = ps.compile(SOURCE % 0).add, 1000, np.zeros(64, "int32")
        s = ps.stream(host)
        add(0, s, s)

        def after(launches, compilations):
            for _ in range(launches // 100):
                for _ in range(49):
                    add(-a, add(a, s), s)
                add(-a, add(a, host), host)
            for number in range(compilations):
                # The driver builds only the plain ones. The others share the program of `add`.
                ps.compile(SOURCE % number, optimize=number % 50 > 0).add(1, s, s)
            assert s[63] >= compilations and not host.any()
            gc.collect()
            watched = [add, a, host, s, s.dtype, ps.Stream, ps.Kernel, ps.Module, ps.device()]
            pages = int(open("/proc/self/statm").read().split()[1])
            counts = [sys.getrefcount(thing) for thing in watched], ps.device().memory().live
            return counts, pages * os.sysconf("SC_PAGESIZE"), sys.getallocatedblocks()

        first, second = after(10_000, 100), after(LAUNCHES, LAUNCHES // 100)
        assert first[0] == second[0], (first, second)
        print(second[1] - first[1], second[2] - first[2])
    """
    launches = f"LAUNCHES = {200_000 if IS_FULL else 40_000}"
    resident, blocks = map(int, run_python(launches, script).split())
    print(f"resident memory grew by {resident} bytes, and Python's by {blocks} blocks")
    assert resident < 2 * MIB and blocks < 200


# A GPU that drives a display may not survive a kernel that never ends, so there it is finite.
EXIT_SET_UP = """
    signal.signal(signal.SIGINT, signal.default_int_handler)
    s = spin(1, ps.empty(1, "uint32"))
    ps.sync()
    LONG = -1 if ps.device().kind == "cpu" else 200_000_000
"""
ENDINGS = [
    "live = [ps.zeros(1 << 20) for _ in range(20)]",
    "for _ in range(200): spin(10_000, s)",
    "spin(LONG, s)",
    """
    spin(LONG, s)
    threading.Timer(0.02, os.kill, [os.getpid(), signal.SIGINT]).start()
    try:
        spin(1, np.zeros(1, "uint32"))
        time.sleep(60)
    except KeyboardInterrupt:
        pass
    """,
    """
    def work():
        while True:
            spin(1000, s).numpy()

    threading.Thread(target=work, daemon=True).start()
    time.sleep(0.02)
    """,
]


def test_exits_are_silent():
    def seconds_to_exit(ending):
        ended = float(run_python(SPIN, EXIT_SET_UP, ending, "print(time.time())"))
        return time.time() - ended

    with ThreadPoolExecutor(min(8, os.cpu_count() // 2 or 1)) as pool:
        seconds = list(pool.map(seconds_to_exit, ENDINGS * (10 if IS_FULL else 1)))
    print(f"{len(seconds)} exits, of which the slowest took {max(seconds):.2f} s")
    assert not IS_FULL or max(seconds) < 10


@full_only
def test_a_long_wait_is_idle_and_ends_at_ctrl_c():
    script = """
        def press_ctrl_c():
            pressed.append(time.monotonic())
            os.kill(os.getpid(), signal.SIGINT)

        pressed = []
        for _ in range(4):
            spin(LONG, s)
        threading.Timer(0.5, press_ctrl_c).start()
        began = time.thread_time()
        try:
            ps.sync()
        except KeyboardInterrupt:
            print(time.monotonic() - pressed[0], time.thread_time() - began)
    """
    delay, busy = map(float, run_python(SPIN, EXIT_SET_UP, script).split())
    print(f"Ctrl-C took {delay:.3f} s, after a wait of 0.5 s that was busy for {busy:.3f} s")
    assert delay < 0.2 and busy < 0.1


@full_only
def test_a_gpu_runs_out_of_memory(device):
    if device.kind != "gpu":
        pytest.skip("a CPU's memory ends with the system killing the process")
    pick = ps.compile("""kernel void pick(int i<>, out int r<>) {
        int a[16384];
        for (int k = 0; k < 16384; k++) a[k] = k * i;
        r = a[i];
    }""").pick
    values, streams = ps.stream(np.arange(100), "int32"), []
    limit, device.memory_limit = device.memory_limit, 4 * device.total_memory
    try:
        with refused(ps.OutOfMemoryError, "cannot allocate", "the driver has no more"):
            for _ in range(device.total_memory // (1024 * MIB) + 8):
                streams.append(ps.empty(256 * MIB, "int32"))
                streams[-1][-1] = len(streams)
        print(f"refused with {device.memory().live} of {device.total_memory} bytes live")
        assert device.memory().live <= device.total_memory
        assert [stream[-1] for stream in streams] == list(range(1, len(streams) + 1))
        streams.pop().free()
        assert ps.full(200 * MIB, 7, "int32")[-1] == 7
        with refused(ps.OutOfMemoryError, "pick needs 65536 bytes of local arrays"):
            pick(values)
        assert streams[0][-1] == 1
        streams.clear()
        np.testing.assert_array_equal(pick(values).numpy(), np.arange(100) ** 2)
    finally:
        device.memory_limit = limit
        ps.shutdown()
