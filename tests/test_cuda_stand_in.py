"""The cuda back end's protocols and failures, against drivers/libcuda.c. No kernel runs."""

import pytest
from processes import build_shim, run_python

import pystream as ps
from pystream.lib import _cublas

pytest_plugins = ["shim"]

SETUP = """
import ctypes, gc, weakref, pytest
driver = ctypes.CDLL("libcuda.so.1")
driver.stand_in_take_log.restype = ctypes.c_char_p
m = ps.compile('''
    kernel void twice(float x<>, out float r<>) { r = 2 * x; }
    kernel void pick(int i<>, float table[], out float r<>) { r = table[i]; }
    reduce void total(float x<>, reduce float r<>) { r += x; }''')

def log():
    return driver.stand_in_take_log().decode().splitlines()

class OnGpu:
    def __init__(self, values, stream=1, **changes):
        self.values = values = np.asarray(values, "float32")
        self.__cuda_array_interface__ = {**values.__array_interface__, "stream": stream, **changes}

class WithDLPack:
    def __init__(self, stream):
        self.__dlpack__, self.__dlpack_device__ = stream.__dlpack__, stream.__dlpack_device__

def bytes_at(about, size):
    return ctypes.string_at(about["data"][0], size)
"""
PTX = ".version 8.0\n.address_size 64\n.entry ps_map() { ret; }\n"


@pytest.fixture(scope="module")
def run(shim, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cuda")
    build_shim(folder / "libcuda.so.1", "libcuda.c")
    name = ps.device("Portable").name
    fixed = {"LD_LIBRARY_PATH": folder, "SHIM_IS_GPU": 1, "SHIM_PTX": PTX, "STAND_IN_NAME": name}
    return lambda script, **changes: run_python(SETUP, script, **shim | fixed | changes)


def test_cuda_is_listed_last_and_is_not_the_default(run):
    run("""
        assert [device.backend for device in ps.devices()] == ["opencl", "cuda"]
        assert ps.device().backend == ps.device("gpu").backend == "opencl"
        assert ps.device("cuda") == ps.device("cuda:0") == ps.stream(OnGpu([1])).device
        with pytest.raises(ps.ArgumentError, match=r"\\(cuda:0\\)"):
            m.twice(OnGpu([1]), ps.zeros(1))
    """)


def test_data_moves_and_every_object_is_released(run):
    run("""
        values = np.arange(3_000_000, dtype="float32")
        def work():
            with ps.device("cuda"):
                s = ps.stream(values)
                s[5:9] = 7
                m.twice(s)
                assert ps.from_dlpack(OnGpu(values[3:8])).tolist() == [3, 4, 5, 6, 7]
                assert s.copy().numpy()[3:11].tolist() == [3, 4, 7, 7, 7, 7, 9, 10]
                s.__cuda_array_interface__
            del s
            ps.shutdown()
            return driver.stand_in_live_objects()
        assert work() == work() == 2  # The device's own event and stream.
    """)


@pytest.mark.parametrize(
    ("stream", "expected"),
    [
        (1, ["launch 1"]),
        (77, ["record 77", "wait 1", "launch 1", "record 1", "wait 77"]),
        (None, ["record all", "wait 1", "launch 1", "record 1", "wait all"]),
    ],
)
def test_a_launch_keeps_in_order_with_the_producers_stream(run, stream, expected):
    # Only CuPy's arrays are trusted to name the stream that is current.
    found = run(f"""
        from pystream._runtime import foreign
        x, r = (foreign._stream_by_interface(OnGpu([1, 2], {stream})) for _ in range(2))
        log()
        m.twice(x, r)
        print(log())
    """)
    assert found == str(expected)


def test_an_export_is_ordered_and_outlives_its_stream(run):
    run("""
        s = ps.stream([1, 2, 3], "float32", device="cuda")
        assert s.__dlpack_device__() == (2, 0)
        log()
        capsule, about = s.__dlpack__(stream=55), s.__cuda_array_interface__
        assert log() == ["record 1", "wait 55", "record 1", "wait all"]
        taken = ps.from_dlpack(WithDLPack(s[1:]))
        s.free()
        del capsule
        junk = ps.zeros(3, device="cuda")
        assert bytes_at(about, 12) == np.float32([1, 2, 3]).tobytes()
        assert taken.tolist() == [2, 3] and "free 1" not in log()
        del s, taken
        ps.sync()
        ps.zeros(9999, device="cuda")
        assert log()[:3] == ["record all", "wait 1", "free 1"]
    """)


def test_an_argument_is_let_go_after_its_call_and_a_stream_keeps_it(run):
    run("""
        x, r = OnGpu([1, 2]), OnGpu([0, 0])
        assert m.twice(x, r) is r and isinstance(m.twice(x), ps.Stream)
        assert ps.chunked(m.twice, x, r) is r and ps.lib.cumsum(x, out=r) is r
        s, left = ps.from_dlpack(r), [weakref.ref(x), weakref.ref(r)]
        del x, r
        assert [each() is None for each in left] == [True, False]
        s.free()
        assert left[1]() is None
    """)


def test_bad_arrays_are_refused_with_the_cause(run):
    run("""
        values = np.zeros(4, "float32")
        address = values.ctypes.data
        for cause, changes in {
            "read-only": {"data": (address, True)},
            "repeats its elements": {"strides": (0,)},
            "not aligned": {"data": (address + 1, False)},
            "not in any GPU's memory": {"data": (4096, False)},
            "no memory can hold": {"strides": (2**62 + 4,)},
            "no memory can hold.*address": {"data": (0, False)},
            "does not match its strides": {"strides": (4, 4)},
            "no mask": {"mask": 1},
            "byte order": {"typestr": ">f4"},
        }.items():
            with pytest.raises(ps.ArgumentError, match=f"twice.*'r'.*{cause}"):
                m.twice(OnGpu(values), OnGpu(values, **changes))
        frozen = ps.from_dlpack(OnGpu(values, data=(address, True)))
        with pytest.raises(ps.ArgumentError, match="read-only"):
            frozen[0] = 1
        with pytest.raises(BufferError, match="read-only"):
            frozen.__dlpack__()
        assert frozen.__cuda_array_interface__["data"][1]
    """)


def test_calls_join_a_capture_until_it_ends(run):
    run("""
        from pystream._runtime import foreign
        m.twice(m.twice(OnGpu([1, 2])))
        driver.stand_in_capture(77)
        log()
        r = m.twice(m.twice(foreign._stream_by_interface(OnGpu([1, 2], 77))))
        assert log() == ["launch 77", "launch 77"]
        with pytest.raises(ps.DeviceError, match="capturing a graph"):
            r.numpy()
        driver.stand_in_capture(0)
        m.twice(r)
        assert "launch 1" in log()
    """)


@pytest.mark.parametrize("call", ["m.twice(FromCuPy([1, 2], 77))", "s.__dlpack__(stream=77)"])
def test_cupys_stream_outlasts_what_is_known_of_its_capture(run, call):
    run(f"""
        from types import SimpleNamespace
        class CudaStream:
            def __init__(self, ptr):
                self.ptr = ptr
        class FromCuPy(OnGpu):
            __module__ = "cupy"
        runtime = SimpleNamespace(is_hip=False)
        cuda = SimpleNamespace(get_current_stream=lambda: current, runtime=runtime)
        sys.modules["cupy"] = SimpleNamespace(cuda=cuda)
        s, current = m.twice(OnGpu([1, 2])), CudaStream(77)
        driver.stand_in_capture(77)
        {call}
        capturing, current = weakref.ref(current), CudaStream(88)
        m.twice(FromCuPy([1, 2], 88))
        assert capturing() is not None
    """)


def test_dask_takes_an_array_as_it_is_at_the_call(run):
    pytest.importorskip("dask.array")
    run("""
        import pystream.dask
        x = OnGpu([1, 2])
        left, lazy = weakref.ref(x), pystream.dask.apply(m.twice, x)
        del x
        assert lazy.shape == (2,) and left() is None
    """)


def test_a_repeated_fused_loop_replays_as_a_graph(run):
    run("""
        places, x = ps.zeros(999, "int32", device="cuda"), ps.zeros(999, device="cuda")
        @ps.fuse
        def loop(x):
            for _ in range(10):
                x = m.pick(places, x)
            return x
        for _ in range(3):
            log()
            loop(x)
        assert [line for line in log() if "record" not in line] == ["replay 1"]
        driver.stand_in_refuse(b"GraphLaunch", 1)
        for _ in range(2):  # Launches have been lost, so nothing later may seem to work.
            with pytest.raises(ps.DeviceError, match="STAND_IN"):
                loop(x).numpy()
            driver.stand_in_refuse(b"", 0)
    """)


def test_exit_gives_up_on_a_kernel_that_never_ends(run):
    printed = run("""
        m.pick(ps.zeros(2, "int32", device="cuda"), OnGpu([1, 2]))
        driver.stand_in_refuse(b"EventQuery", 600)  # Not ready.
        sys.stderr = sys.stdout
    """)
    assert "had not finished at exit" in printed


@pytest.mark.parametrize(
    "ptx", [PTX + "mov.b32 %r1, %envreg3;", PTX + ".extern .func f();", "an ELF file"]
)
def test_unexpected_ptx_is_refused(run, ptx):
    script = """
        with pytest.raises(ps.DeviceError, match="cannot run this through CUDA.*opencl"):
            m.twice(OnGpu([1]))
        assert ps.stream([1, 2]).tolist() == [1, 2]
    """
    run(script, SHIM_PTX=ptx)


def test_a_gpu_that_opencl_does_not_list_is_explained(run):
    script = """
        with pytest.raises(ps.ArgumentError, match="(?s)CUDA device 0.*Another.*is not among"):
            m.twice(OnGpu([1]))
    """
    run(script, STAND_IN_NAME="Another")


def test_each_failure_is_an_error_and_the_device_works_afterwards(run):
    run("""
        def work():
            with ps.device("cuda"):
                s = ps.stream([1, 2], "float32")
                m.twice(s)
                return s.tolist()
        for name in '''EventCreate StreamCreate MemPoolCreate MemHostAlloc MemAllocFromPoolAsync
            MemcpyHtoDAsync ModuleLoadDataEx ModuleGetFunction LaunchKernel EventRecord EventQuery
            MemcpyDtoHAsync'''.split():
            driver.stand_in_refuse(name.encode(), 1)
            with pytest.raises(ps.DeviceError, match="STAND_IN"):
                work()
            driver.stand_in_refuse(b"", 0)
            ps.shutdown()
        assert work() == [1, 2]
        driver.stand_in_refuse(b"MemAllocFromPoolAsync", 2)
        with pytest.raises(ps.OutOfMemoryError):
            ps.empty(10**6, device="cuda")
        ps.shutdown()
        assert driver.stand_in_live_objects() == 2
    """)


@pytest.mark.parametrize(("address", "suits"), [(4096, True), (4100, False)])
def test_cublas_gets_no_complex_numbers_that_are_aligned_only_as_their_parts(address, suits):
    assert _cublas._is_matrix((1, 4, 4), (address, (0, 32, 8)), 8) == suits
