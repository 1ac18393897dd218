"""Data from other libraries, and streams shared with them through DLPack and OpenCL."""

import array
import ctypes
import gc
import weakref

import numpy as np
import pytest
from exporters import WithDLPack
from processes import run_python

import pystream as ps

pytest_plugins = ["shim"]

KERNELS = ps.compile("""
    kernel void twice(float x<>, out float r<>) { r = 2 * x; }
    kernel void mirror(float x[], out float r<>) { r = x[4095 - instance().x]; }
""")
VALUES = np.arange(24, dtype="f4")


class WithArray:
    def __array__(self, dtype=None, copy=None):
        return VALUES


class WithInterface:
    __array_interface__ = VALUES.__array_interface__


class TestInput:
    @pytest.mark.parametrize(
        "data",
        [
            *[WithArray(), WithInterface(), WithDLPack(VALUES), WithDLPack(VALUES.astype("i2"))],
            *[array.array("f", VALUES), memoryview(VALUES), (ctypes.c_float * 24)(*VALUES)],
            *[bytearray(range(24)), bytes(range(24))],
        ],
        ids=lambda data: type(data).__name__,
    )
    def test_any_protocol_serves_for_a_stream_or_an_argument(self, data):
        np.testing.assert_array_equal(ps.stream(data).numpy(), VALUES)
        np.testing.assert_array_equal(KERNELS.twice(data), 2 * VALUES)
        assert ps.zeros_like(data).shape == (24,)

    def test_a_constant_takes_them_too(self):
        last = ps.compile(
            "kernel void last(float2 v, float n, out float r<>) { r = v.y * n; }"
        ).last
        assert last(WithDLPack(VALUES[2:4]), WithDLPack(VALUES[5, ...]), domain=1).tolist() == [15]
        with pytest.raises(ps.ArgumentError, match=r"'v'.*a sequence of 2"):
            last(WithArray(), 1, domain=1)

    def test_dlpack_keeps_strides_and_is_copied(self):
        values = VALUES.copy().reshape(4, 6)
        made, assigned = ps.stream(WithDLPack(values.T[::-1])), ps.zeros((4, 6), "f8")
        assigned.set(WithDLPack(values))
        values[:] = -1
        np.testing.assert_array_equal(made.numpy(), VALUES.reshape(4, 6).T[::-1])
        np.testing.assert_array_equal(assigned.numpy().ravel(), VALUES)

    def test_what_cannot_be_read_is_explained(self):
        with pytest.raises(ps.ArgumentError, match=r"device \(10, 0\); move it to the CPU"):
            ps.stream(WithDLPack(VALUES, device=(10, 0)))
        with pytest.raises(ps.ArgumentError, match=r"twice.*'x'.*cannot use the WithDLPack"):
            KERNELS.twice(WithDLPack(np.array(["text"])))
        with pytest.raises(ps.ArgumentError, match="not bytes"):
            ps.stream(VALUES.tobytes(), "f4")

    def test_an_output_may_be_another_librarys(self):
        if np.lib.NumpyVersion(np.__version__) < "2.1.0":
            pytest.skip("NumPy gives only read-only views through DLPack")
        values = np.zeros(48, "f4")
        target = WithDLPack(values[::2])
        assert KERNELS.twice(VALUES, target) is target
        np.testing.assert_array_equal(values, np.stack([2 * VALUES, 0 * VALUES], 1).ravel())
        assert ps.lib.cumsum(VALUES, out=target) is target
        np.testing.assert_array_equal(values[::2], VALUES.cumsum())
        values.flags.writeable = False
        with pytest.raises(ps.ArgumentError, match="read-only"):
            KERNELS.twice(VALUES, WithDLPack(values[::2]))

    def test_from_dlpack_gives_a_stream_over_the_hosts_memory(self):
        values = np.arange(200_003, dtype="f4")
        expected, left = values.copy(), weakref.ref(values)
        s = ps.from_dlpack(WithDLPack(values[3:][::-2]))
        values[-1] = expected[-1] = 0.5
        ps.fuse(lambda s: KERNELS.twice(KERNELS.twice(s), s))(s)
        expected[3:][::-2] *= 4
        np.testing.assert_array_equal(values, expected)
        KERNELS.twice(ps.from_dlpack(values[:-1]), ps.from_dlpack(values[1:]))
        np.testing.assert_array_equal(values[1:], 2 * expected[:-1])
        del values
        assert left() is not None and s[0] == 2 * expected[-2]
        del s
        assert left() is None

    def test_a_stream_over_repeated_elements_is_only_read(self):
        row = VALUES[:6].copy()
        s = ps.from_dlpack(np.lib.stride_tricks.as_strided(row, (4, 6), (0, 4)))
        np.testing.assert_array_equal(s.numpy(), np.tile(row, (4, 1)))
        np.testing.assert_array_equal((s + s).sum(axis=0), 8 * row)
        for write in lambda: KERNELS.twice(s, s), lambda: s.set(0), lambda: s.__iadd__(1):
            with pytest.raises(ps.ArgumentError, match="repeats its elements"):
                write()

    @pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="needs flags")
    def test_a_call_in_blocks_returns_the_output_that_it_was_given(self):
        out = WithDLPack(np.zeros(24, "f4"))
        assert ps.chunked(KERNELS.twice, WithDLPack(VALUES), out, chunk_bytes=64) is out
        np.testing.assert_array_equal(out.values, 2 * VALUES)

    @pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="needs flags")
    @pytest.mark.parametrize(
        ("call", "expected"),
        [
            (lambda out: ps.lib.sum(np.float32([[2**24, 1]]), axis=1, out=out), 2**24 + 1),
            (lambda out: ps.lib.max(np.int32([[-3]]), axis=1, initial=0.5, out=out), 0.5),
            (lambda out: ps.lib.map_coordinates(VALUES, [[2.5]], out, order=1), 2.5),
        ],
    )
    def test_the_library_treats_an_output_as_it_does_numpys(self, call, expected):
        if not ps.device().supports_double:
            pytest.skip("needs doubles")
        out = WithDLPack(np.zeros(1))
        out.dtype = out.values.dtype  # NumPy then takes it for a dtype, as it does CuPy's arrays.
        assert call(out) is out and out.values[0] == expected

    def test_a_histograms_edges_may_be_another_librarys(self):
        assert ps.lib.histogram(VALUES, WithDLPack(np.float32([0, 4, 99])))[0].tolist() == [4, 20]

    def test_a_gather_gives_the_domain_of_a_call_in_blocks(self):
        ahead = ps.compile("kernel void f(float x[], out float r<>) { r = x[instance().x + 1]; }").f
        found = ps.chunked(ahead, WithDLPack(VALUES), depth=1, chunk_bytes=128)
        np.testing.assert_array_equal(found, [*VALUES[1:], VALUES[-1]])

    def test_strides_that_overflow_are_refused(self):
        huge = np.lib.stride_tricks.as_strided(VALUES.copy(), (5,), (2**62 + 4,))
        with pytest.raises(ps.ArgumentError, match="no memory can hold"):
            ps.from_dlpack(huge)

    def test_matplotlib_shows_a_stream(self):
        figure = pytest.importorskip("matplotlib.figure").Figure()
        grey, colour = VALUES.reshape(4, 6), VALUES.astype("u1").reshape(2, 4, 3)
        for picture in [grey, colour]:
            shown = figure.add_subplot().imshow(ps.stream(picture)[::-1])
            np.testing.assert_array_equal(shown.get_array(), picture[::-1])


@pytest.fixture
def cpu():
    found = [d for d in ps.devices() if d.kind == "cpu"]
    if not found:
        pytest.skip("needs a CPU device")
    with found[0]:
        yield found[0]


@pytest.mark.usefixtures("cpu")
class TestDLPack:
    @pytest.mark.parametrize("dtype", ["?", "i1", "u8", "f2", "f8", "c8"])
    def test_views_keep_their_layout(self, dtype):
        values = (VALUES % 5).astype(dtype).reshape(4, 6)
        stream = ps.stream(values)
        for key in [np.s_[:], np.s_[::-1, 1::2], np.s_[2], np.s_[:0], np.s_[1, 2, ...]]:
            np.testing.assert_array_equal(np.from_dlpack(stream[key]), values[key], strict=True)

    def test_it_waits_and_then_shares_memory(self):
        stream = KERNELS.twice(ps.full(1 << 21, 3, "f4"))
        shared = np.from_dlpack(stream)
        assert (shared == 6).all() and stream.__dlpack_device__() == (1, 0)
        stream[5] = 1
        assert shared[5] == 1
        if shared.flags.writeable:  # Older NumPy makes it read-only.
            shared[6] = 2
            assert stream[6] == 2

    def test_the_array_outlives_free_and_shutdown(self, cpu):
        stream, live = ps.stream(VALUES), cpu.memory().live
        shared = np.from_dlpack(stream)
        stream.free()
        assert cpu.memory().live == live - VALUES.nbytes
        successors = [ps.full(24, -1, "f4") for _ in range(4)]
        np.testing.assert_array_equal(shared, VALUES)
        with pytest.raises(ps.FreedError):
            np.from_dlpack(stream)
        del successors
        script = """
            arrays = [np.from_dlpack(ps.full(n, 7, "f4")) for n in (10, 1 << 22)]
            ps.shutdown()
            others = [ps.zeros(n).numpy() for n in (10, 1 << 22)]
            print([(a == 7).all().item() for a in arrays])
        """
        assert run_python(script, PYSTREAM_DEVICE=cpu.name) == "[True, True]"

    def test_a_kernel_reads_the_array_as_it_was_though_it_writes_the_stream(self):
        stream = ps.stream(np.arange(4096, dtype="f4"))
        KERNELS.mirror(np.from_dlpack(stream), stream)
        np.testing.assert_array_equal(stream.numpy(), np.arange(4096)[::-1])

    @pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="needs flags")
    def test_a_copy_that_was_not_asked_for_is_read_only(self, cl, opencl):
        if opencl.kind != "cpu":
            pytest.skip("needs OpenCL on a CPU")
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        stream = ps.from_opencl(
            cl.Buffer(ps.to_pyopencl(opencl).context, flags, hostbuf=VALUES), 24
        )
        implicit, explicit = np.from_dlpack(stream), np.from_dlpack(stream, copy=True)
        assert implicit.tolist() == explicit.tolist() == VALUES.tolist()
        assert explicit.flags.writeable and not implicit.flags.writeable

    def test_a_struct_goes_a_field_at_a_time(self):
        stream = ps.stream(np.array([(1, 2.5), (3, 4.5)], [("a", "i2"), ("b", "f8")]))
        with pytest.raises(BufferError, match=r"stream\['a'\]"):
            np.from_dlpack(stream)
        assert np.from_dlpack(stream["b"]).tolist() == [2.5, 4.5]

    @pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="needs copy=")
    @pytest.mark.parametrize(("copy", "flags"), [(True, 2), (False, 0), (None, 0)])
    def test_a_copy_is_flagged(self, copy, flags):
        signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        get_pointer = signature(("PyCapsule_GetPointer", ctypes.pythonapi))
        capsule = ps.stream(VALUES).__dlpack__(max_version=(1, 0), copy=copy)
        tensor = get_pointer(capsule, b"dltensor_versioned")
        assert ctypes.c_uint64.from_address(tensor + 24).value == flags
        assert '"dltensor"' in repr(ps.stream(VALUES).__dlpack__(copy=copy))

    @pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="needs copy=")
    def test_copy_is_obeyed(self):
        stream = ps.stream(VALUES)
        shared = np.from_dlpack(stream, copy=False)
        assert np.shares_memory(shared, np.from_dlpack(stream, device="cpu"))
        assert not np.shares_memory(shared, np.from_dlpack(stream, copy=True))

    def test_a_gpu_refuses_unless_asked_for_a_copy_on_the_cpu(self, shim):
        script = """
            s = ps.stream([1, 2])
            try:
                np.from_dlpack(s)
            except BufferError as error:
                print(isinstance(error, ps.DeviceError), ".numpy()" in str(error))
            class OnHost:
                __dlpack__ = lambda self, **options: s.__dlpack__(dl_device=(1, 0))
                __dlpack_device__ = lambda self: (1, 0)
            print(s.__dlpack_device__(), np.from_dlpack(OnHost()))
        """
        assert run_python(script, SHIM_IS_GPU=1, **shim) == "True True\n(4, 0) [1 2]"


@pytest.fixture
def cl(opencl):
    pytest.importorskip("pyopencl.array")
    yield pytest.importorskip("pyopencl")
    ps.shutdown()  # So that later tests have a queue that is not shared.


@pytest.mark.filterwarnings("ignore:Non-empty compiler output")
class TestPyOpenCL:
    SLOW_INCREMENT = """
        __kernel void increment(__global float *x, int turns) {
            uint noise = get_global_id(0);
            for (int i = 0; i < turns; i++) noise = noise * noise + 1;
            x[get_global_id(0)] += noise == 7 ? 2 : 1;
        }"""

    def test_both_work_on_one_buffer_in_the_order_of_the_calls(self, cl, opencl):
        stream = ps.stream(VALUES)
        handles = opencl.opencl_handles()
        queue = cl.CommandQueue.from_int_ptr(handles.queue)
        assert (queue.context.int_ptr, queue.device.int_ptr) == (handles.context, handles.device)
        assert (queue.device.platform.int_ptr, queue.device.name) == (handles.platform, opencl.name)
        buffer = cl.Buffer.from_int_ptr(stream.opencl_handles().buffer)
        increment = (
            cl.Program(queue.context, self.SLOW_INCREMENT).build("-w", cache_dir=False).increment
        )
        expected = VALUES
        for _ in range(3):
            event = increment(queue, (24,), None, buffer, np.int32(100_000))
            ps.sync()
            assert event.command_execution_status == cl.command_execution_status.COMPLETE
            increment(queue, (24,), None, buffer, np.int32(100_000))
            KERNELS.twice(stream, stream)
            expected = 2 * (expected + 2)
            np.testing.assert_array_equal(stream.numpy(), expected)

    def test_an_array_outlives_its_stream(self, cl):
        stream = ps.stream(VALUES.reshape(4, 6))
        assert stream[1:, ::-2].opencl_handles()[1:] == (44, (24, -8))
        theirs = ps.to_pyopencl(stream[1:])
        theirs.set(-VALUES[6:].reshape(3, 6))
        assert stream[3, 5] == -23
        stream.free()
        successor = ps.zeros(24)
        assert theirs.get()[2, 5] == -23 and successor.numpy().sum() == 0
        ps.shutdown()
        assert theirs.get()[0, 0] == -6

    def test_their_array_becomes_a_stream(self, cl, opencl):
        theirs = cl.array.to_device(ps.to_pyopencl(opencl), VALUES.reshape(4, 6))
        live = opencl.memory().live
        stream = ps.from_opencl(theirs[1:3])
        assert opencl.memory().live == live
        KERNELS.twice(stream, stream)
        expected = VALUES.reshape(4, 6) * [[1], [2], [2], [1]]
        np.testing.assert_array_equal(theirs.get(), expected)
        reversed_columns = ps.from_opencl(theirs.T[::-2])
        del theirs
        np.testing.assert_array_equal(reversed_columns.numpy(), expected.T[::-2])
        assert ps.from_opencl(cl.array.empty(ps.to_pyopencl(opencl), 0, "i4")).shape == (0,)

    def test_overlap_is_seen_through_handles_and_sub_buffers(self, cl):
        stream = ps.stream(np.arange(5120, dtype="f4"))
        whole = cl.Buffer.from_int_ptr(stream.opencl_handles().buffer)
        KERNELS.mirror(ps.from_opencl(whole.get_sub_region(4096, 16384), 4096), stream[1024:])
        KERNELS.mirror(ps.from_opencl(whole.int_ptr, 4096, offset=4096), stream[1024:])
        np.testing.assert_array_equal(stream.numpy(), np.arange(5120))

    def test_host_memory_is_held_as_long_as_it_is_used(self, cl, opencl):
        host = np.arange(25, dtype="f4")[1:]
        watched, context = weakref.ref(host), ps.to_pyopencl(opencl).context
        stream = ps.from_opencl(cl.Buffer(context, cl.mem_flags.USE_HOST_PTR, hostbuf=host), 24)
        del host
        gc.collect()
        np.testing.assert_array_equal(KERNELS.twice(stream).numpy(), 2 * VALUES + 2)
        assert watched() is not None
        stream.free()
        assert watched() is None

    def test_what_does_not_fit_is_refused(self, cl, opencl):
        queue = ps.to_pyopencl(opencl)
        buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 96)
        foreign = cl.Buffer(cl.Context([queue.device]), cl.mem_flags.READ_WRITE, 96)
        read_only = cl.Buffer(queue.context, cl.mem_flags.READ_ONLY, 96)
        for source, layout, error, text in [
            (foreign, {"shape": 4}, ps.ArgumentError, "another OpenCL context"),
            (read_only, {"shape": 4}, ps.ArgumentError, "restricted access"),
            (queue, {"shape": 4}, ps.ArgumentError, "got CommandQueue"),
            (0, {"shape": 4}, ps.ArgumentError, "got 0"),
            (buffer, {}, ps.ArgumentError, "pass shape"),
            (buffer, {"shape": 25}, ps.ShapeError, "0 to 100, but the buffer has 96"),
            (buffer, {"shape": 2, "strides": [-4]}, ps.ShapeError, "from byte -4"),
            (buffer, {"shape": 2, "strides": [0]}, ps.ShapeError, "overlap"),
            (buffer, {"shape": 4, "strides": [1 << 62]}, ps.ShapeError, "no buffer holds"),
            (buffer, {"shape": 2, "offset": 2}, ps.ArgumentError, "multiples of 4"),
            (buffer, {"shape": 2, "dtype": "i4,f4"}, ps.ArgumentError, "one field at a time"),
            (buffer, {"shape": 1.5}, ps.ArgumentError, "integers"),
        ]:
            with pytest.raises(error, match=text):
                ps.from_opencl(source, **layout)
        with pytest.raises(ps.ArgumentError, match="one field at a time"):
            ps.to_pyopencl(ps.zeros(3, "i4,f4"))


def test_a_fused_function_does_not_keep_pyopencl_waiting(cl):
    stream = ps.zeros(24)
    theirs = ps.to_pyopencl(stream)

    @ps.fuse
    def work(x):
        KERNELS.twice(KERNELS.twice(x), stream)
        launched = theirs.get()
        stream[:] = KERNELS.twice(x)
        return launched.tolist(), theirs.get().tolist()

    assert work(ps.stream(VALUES)) == ((4 * VALUES).tolist(), (2 * VALUES).tolist())
