"""A driver that fails or runs short gives an exception, and nothing leaks or is lost."""

import re

import pytest
from processes import SPIN, TESTS, run_python

pytest_plugins = ["shim"]

LOAD_SHIM = """
    import ctypes, re
    shim = ctypes.CDLL(os.environ["OCL_ICD_VENDORS"])
    shim.shim_stop_failing.restype = ctypes.c_char_p
    ALLOCATION_FAILURE, OUT_OF_RESOURCES = -4, -5

    def refusal(error, work):
        try:
            work()
        except error as caught:
            return str(caught)
        raise AssertionError("it succeeded")
"""

FAIL_EACH_SITE = """
    # The runtime can do without the answers to these.
    optional = ("Release", "EnqueueUnmap", "Finish", "SetEventCallback", "GetEventInfo")

    def with_failures(work):
        shim.shim_start_failing()
        try:
            work()
            error = None
        except (ps.DeviceError, ps.ArgumentError) as caught:
            error = str(caught)
        names = shim.shim_stop_failing().decode().split()
        print(*names)
        return names, error

    def fail_each_site(work, *arrays):
        counts, names = [sys.getrefcount(array) for array in arrays], True
        while names:
            names, error = with_failures(work)
            assert error or all(name.startswith(optional) for name in names), names
            assert not error or "CL_INVALID_OPERATION" in error, error
            assert ps.device().memory().streams == 0, names
            work()
            if not names:
                ps.zeros(1)  # Leaves a command for the shutdown to wait for.
                names, error = with_failures(ps.shutdown)
                assert not error
            ps.shutdown()
            assert shim.shim_live_objects() == 0, names
            assert [sys.getrefcount(array) for array in arrays] == counts, names

    while (outcome := with_failures(ps.device))[1]:
        assert "no device was found" in outcome[1] and outcome[0], outcome
    if ps.device().kind == "gpu":
        ps.device()._schedule = "gpu-portable"
        # A large transfer that gets no pinned memory goes ahead without.
        optional += ("CreateCommandQueue", "CreateBuffer", "EnqueueMapBuffer")
"""

TRANSFERS = """
    big = np.arange(1 << 20, dtype="uint32")

    def transfers():
        s = ps.stream(big)
        s[:2] = 7
        s[2:4] = [8, 9]
        assert s[3] == 9 and (s.copy().numpy()[4:] == big[4:]).all()
        s.free()
        ps.device().trim()

    def long_queue():
        s = ps.empty(1)
        for value in range(400):
            s.fill(value)
        ps.sync()
        assert s[0] == 399

    def adoption():
        s = ps.stream([4, 5], "int32")
        assert ps.from_opencl(s.opencl_handles().buffer, 2, "int32")[1] == 5

    fail_each_site(transfers, big)
    fail_each_site(adoption)
    fail_each_site(long_queue)
"""

LAUNCHES = """
    m = ps.compile('''
        struct Wide { int v[300]; };
        kernel void put(Wide w, int i<>, out int r[]) { r[i] = w.v[299]; }
        reduce void total(long x<>, reduce long s<>) { s += x; }
        kernel void odd(int x<>, vout[1] int v<>) { if (x % 2) { v = x; push(v); } }
    ''', optimize=False)
    wide, terms = {"v": range(300)}, np.arange(1000)
    places, r = np.array([0, 5], "int32"), np.zeros(2, "int32")

    def faults_with_spilled_arguments():
        r[:] = 0
        assert "index 5" in refusal(ps.BoundsError, lambda: m.put(wide, places, r))
        assert list(r) == [299, 0]

    def fault_in_a_stream():
        s = ps.zeros(2, "int32")
        m.put(wide, ps.stream(places), s)
        assert "index 5" in refusal(ps.BoundsError, s.numpy)

    def reduction():
        assert m.total(terms) == 499_500

    def pushes():
        assert list(m.odd(places)) == [5]

    for work in [faults_with_spilled_arguments, fault_in_a_stream, reduction, pushes]:
        fail_each_site(work, places, r, terms)
"""

# Only a wait that lasts asks the driver for a callback.
LONG_WAIT = """
    s = spin(200_000_000, ps.empty(1, "uint32"))
    while with_failures(ps.sync)[0]:
        pass
"""

# These calls only inform, or serve the disk cache, so the work goes on without them.
DISPENSABLE = """
    def despite(name, work):
        shim.shim_refuse(name.encode(), 1, OUT_OF_RESOURCES)
        work()
        assert shim.shim_refusals_left() == 0, name
        print(name)

    def profiled():
        with ps.profile() as profile:
            fresh_build()
        assert [launch.name for launch in profile.launches] == ["spin"]

    def fresh_build():
        ps.shutdown()
        assert spin(1, domain=1) == 12346

    despite("GetEventProfilingInfo", profiled)
    os.environ["PYSTREAM_CACHE_SIZE"] = "1G"
    despite("GetProgramInfo", fresh_build)
    fresh_build()
    despite("CreateProgramWithBinary", fresh_build)
"""

EXIT = "s = m.total.scan(ps.stream(terms)); shim.shim_start_failing()"
FLUSH_AT_EXIT = "s = ps.zeros(1); shim.shim_refuse(b'Flush', 1, OUT_OF_RESOURCES)"


@pytest.mark.slow
def test_each_call_site_fails_in_turn(shim, tmp_path):
    scripts = [LOAD_SHIM, FAIL_EACH_SITE, TRANSFERS]
    more = [LAUNCHES, SPIN, LONG_WAIT, EXIT]
    failed = run_python(*scripts, *more, **shim).split()
    gpu = {"SHIM_IS_GPU": 1, "PYSTREAM_CACHE_DIR": tmp_path, **shim}
    failed += run_python(*scripts, SPIN, DISPENSABLE, FLUSH_AT_EXIT, **gpu).split()
    header = (TESTS.parent / "csrc/runtime/driver/opencl/api.h").read_text()
    assert set(failed) == {"GetPlatformIDs", *re.findall(r"X\(([A-Z][a-z]\w+),", header)}


def test_a_gpu_that_runs_short(shim):
    script = """
        device = ps.device()
        device._schedule = "gpu-portable"
        kept = ps.stream([1, 2, 3], "int32")

        def check(error, words, work):
            assert re.search(words, message := refusal(error, work)), message
            assert list(kept.numpy()) == [1, 2, 3] and device.memory().streams == 1

        # One that allocates lazily fails at the first use of a buffer.
        for name in ["CreateBuffer", "EnqueueFillBuffer"]:
            ps.empty(1000).free()
            shim.shim_refuse(name.encode(), 2, ALLOCATION_FAILURE)
            assert ps.empty(5000).size == 5000
            assert 20_000 <= device.memory().pooled < 24_000
            device.trim()
            shim.shim_refuse(name.encode(), 3, ALLOCATION_FAILURE)
            check(ps.OutOfMemoryError, "20000 bytes.*driver has no more", lambda: ps.empty(5000))

        arrays = ps.compile('''kernel void arrays(int i<>, out int r<>) {
            int a[1000]; a[i] = i; r += a[2]; }''').arrays
        shim.shim_refuse(b"EnqueueNDRangeKernel", 1, OUT_OF_RESOURCES)
        assert list(arrays(kept, kept.copy()).numpy()) == [1, 4, 3]
        shim.shim_refuse(b"EnqueueNDRangeKernel", 2, OUT_OF_RESOURCES)
        words = "arrays needs 4000 bytes of local arrays.*no room.*CL_OUT_OF_RESOURCES"
        check(ps.OutOfMemoryError, words, lambda: arrays(kept, kept))

        names = [f"x{i}" for i in range(600)]
        many = ps.compile(f'''kernel void many({"".join(f"int {x}<>, " for x in names)}
            out int r<>) {{ r = {"+".join(names)}; }}''').many
        words = "many uses 601 streams, but .* at most [0-9]+; .* struct"
        check(ps.DeviceError, words, lambda: many(*[kept] * 600))
        ps.shutdown()
        assert shim.shim_live_objects() == 0
    """
    run_python(LOAD_SHIM, script, SHIM_IS_GPU=1, **shim)
