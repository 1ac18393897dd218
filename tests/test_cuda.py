"""Kernels on the GPU arrays of PyTorch, CuPy and JAX. These need an NVIDIA GPU."""

import gc
import os
import time

import numpy as np
import pytest

import pystream as ps

SOURCE = """
kernel void saxpy(float a, float x<>, float y<>, out float r<>) { r = a * x + y; }
kernel void pick(int i<>, float table[], out float r<>) { r = table[i]; }
kernel void count(int i<>, out int bins[]) { bins[i] += 1; }
kernel void bump(float by, out float r<>) { r += by; }
kernel void shift(float a[], out float r<>) { r = a[instance().x - 1] + 1; }
kernel void spin(int rounds, float x<>, out float r<>) {
    float t = 1;
    for (int i = 0; i < rounds; i++) t = sqrt(t + 2);
    r = x + round(t);
}
reduce void total(float x<>, reduce float r<>) { r += x; }
"""
SLOW_ROUNDS, SLOW_CYCLES, SIZE = 500_000, 30_000_000, 1024


@pytest.fixture(scope="module")
def m(cuda):
    return ps.compile(SOURCE)


@pytest.fixture
def torch(cuda):
    return pytest.importorskip("torch")


@pytest.fixture
def cupy(cuda):
    return pytest.importorskip("cupy")


@pytest.fixture
def jnp(cuda):
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    return pytest.importorskip("jax.numpy")


def ramp(torch, *shape):
    return torch.arange(np.prod(shape), dtype=torch.float32, device="cuda").reshape(shape)


def same(found, expected):
    found = (
        found.cpu() if hasattr(found, "cpu") else found.get() if hasattr(found, "get") else found
    )
    np.testing.assert_array_equal(np.asarray(found), expected)


def test_a_kernel_between_cupys_transforms(cupy):
    k = ps.compile("kernel void times(float complex b<>, out float complex a<>) { a *= b; }").times
    signal, taps = np.arange(1000, dtype="float32") % 7, np.ones(25, "float32")
    spectrum, response = (cupy.fft.rfft(cupy.asarray(each), 1024) for each in (signal, taps))
    k(response, spectrum)
    assert np.allclose(cupy.fft.irfft(spectrum).get(), np.convolve(signal, taps), atol=1e-3)


def test_a_kernel_writes_a_tensor_in_place(m, torch):
    x, r = ramp(torch, 999), torch.zeros(999, device="cuda")
    assert m.saxpy(2, x, x, r) is r
    same(r, 3 * np.arange(999))


@pytest.mark.parametrize("cut", [np.s_[1:, 3:], np.s_[::2, 1::3], np.s_[:, 5], np.s_[:0]])
def test_strided_tensors_are_read_and_written(m, torch, cut):
    x, r, expected = ramp(torch, 9, 20), torch.zeros(20, 9, device="cuda").T, np.zeros((9, 20))
    m.saxpy(2, x[cut], x[0, 1].expand(x[cut].shape), r[cut])
    expected[cut] = 2 * np.arange(180).reshape(9, 20)[cut] + 1
    same(r, expected)


def test_an_input_that_overlaps_an_output_is_read_as_it_was(m, cupy):
    x = cupy.arange(100_001, dtype="float32")
    m.saxpy(2, x[:-1][::-1], 0, x[1:])
    same(x[1:], 2 * np.arange(100_000)[::-1])


def test_libraries_mix_as_gathers_and_scatters(m, torch, cupy, jnp):
    places = np.random.default_rng(0).integers(0, 50, 5000, "int32")
    bins = torch.zeros(50, dtype=torch.int32, device="cuda")
    m.count(jnp.asarray(places), bins)
    same(bins, np.bincount(places))
    same(m.pick(cupy.asarray(places), ramp(torch, 50)), places)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "float16", "float64", "complex64"])
def test_every_consumer_takes_a_stream_with_no_copy(cuda, torch, cupy, jnp, dtype):
    values = (np.arange(24).reshape(4, 6) % 5).astype(dtype)
    s = ps.stream(values, device=cuda)
    tensor, array = torch.from_dlpack(s[1:, ::2]), cupy.asarray(s[1:, ::2])
    assert tensor.data_ptr() == array.data.ptr == cupy.from_dlpack(s)[1].data.ptr
    same(tensor, values[1:, ::2])
    same(ps.from_dlpack(tensor), values[1:, ::2])
    if dtype != "float64":
        same(jnp.from_dlpack(s), values)
    tensor[0, 1] = values[1, 2] = 0
    same(s, values)


def test_the_library_operators_and_fusion_take_tensors(m, torch, cuda):
    x, host = ramp(torch, 30, 40), np.arange(1200.0).reshape(30, 40)
    sums, out = ps.lib.sum(x, axis=1), torch.empty(30, device="cuda")
    assert sums.device == cuda == ps.zeros_like(x).device
    same(sums, host.sum(1))
    assert ps.lib.max(x, axis=1, out=out) is out
    same(out, host.max(1))
    same(ps.stream(x) + x, 2 * host)
    same(ps.fuse(lambda x: m.saxpy(2, m.saxpy(3, x, 1), x))(x), 7 * host + 2)


def test_a_fused_function_sees_a_tensor_as_it_was_at_each_call(m, torch):
    @ps.fuse
    def program(x):
        before = m.saxpy(1, x, 0)
        x.mul_(10)
        return m.saxpy(1, x, before)

    same(program(ramp(torch, 64)), 11 * np.arange(64))


@pytest.mark.parametrize("is_aside", [False, True])
def test_a_slow_producer_kernel_and_consumer_keep_their_order(m, torch, is_aside):
    stream = torch.cuda.Stream() if is_aside else torch.cuda.default_stream()
    for value in range(3):
        with torch.cuda.stream(stream):
            x, r = torch.zeros(SIZE, device="cuda"), torch.zeros(SIZE, device="cuda")
            torch.cuda._sleep(SLOW_CYCLES)
            x += value
            m.spin(SLOW_ROUNDS, x, r)
            twice = torch.from_dlpack(m.spin(SLOW_ROUNDS, r)) * 2
            assert value == 0 or not stream.query()  # Nothing has waited, once all is built.
            same(twice, np.full(SIZE, 2 * (value + 4)))


@pytest.mark.parametrize("made_aside", [False, True])
@pytest.mark.parametrize("used_aside", [False, True])
def test_a_dropped_tensor_is_not_reused_too_soon(m, torch, made_aside, used_aside):
    default, side = torch.cuda.default_stream(), torch.cuda.Stream()
    maker, user = (side if aside else default for aside in (made_aside, used_aside))
    for _ in range(2):
        with torch.cuda.stream(maker):
            x, y = torch.ones(SIZE, device="cuda"), torch.ones(SIZE, device="cuda")
        user.wait_stream(maker)
        with torch.cuda.stream(user):
            r = m.saxpy(1, m.spin(SLOW_ROUNDS, x), y)
        del x, y
        with torch.cuda.stream(maker):
            junk = [torch.full((SIZE,), 99.0, device="cuda") for _ in range(8)]
        same(r, np.full(SIZE, 4))
        del junk


def test_a_dropped_export_is_not_reused_under_a_slow_consumer(m, torch, cuda):
    x = ps.stream(np.ones(SIZE, "float32"), device=cuda)
    for _ in range(2):
        with torch.cuda.stream(torch.cuda.Stream()):
            lent = torch.from_dlpack(m.saxpy(2, x, x))
            torch.cuda._sleep(SLOW_CYCLES)
            copy = lent.clone()
            del lent
            junk = [m.saxpy(50, x, x) for _ in range(8)]
            same(copy, np.full(SIZE, 3))
        del junk


def test_a_lasting_stream_keeps_in_order_with_any_cuda_stream(m, torch):
    tensor = torch.zeros(SIZE, device="cuda")
    s = ps.from_dlpack(tensor)
    for _ in range(2):
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(SLOW_CYCLES)
            tensor += 1
            m.spin(SLOW_ROUNDS, s, s)
            tensor *= 2
        s.numpy()
    same(s, np.full(SIZE, 18))


def test_cupy_streams_may_come_and_go(m, cupy):
    for value in range(4):
        with cupy.cuda.Stream(non_blocking=value % 2):
            x = cupy.full(SIZE, value, "float32")
            same(cupy.asarray(m.spin(SLOW_ROUNDS, x)) + 1, np.full(SIZE, value + 3))


def test_either_side_may_let_go_first(m, torch, cupy, cuda):
    with ps.scope():
        tensor = torch.from_dlpack(m.saxpy(2, ramp(torch, SIZE), 0))
        array = cupy.asarray(m.saxpy(3, ramp(torch, SIZE), 0))
    s = ps.from_dlpack(ramp(torch, SIZE))
    gc.collect()
    junk = [(ps.zeros(SIZE, device=cuda), torch.zeros(SIZE, device="cuda")) for _ in range(8)]
    same(s, np.arange(SIZE))
    del junk
    same(tensor, 2 * np.arange(SIZE))
    same(array, 3 * np.arange(SIZE))


def test_no_tensor_is_kept_after_its_call(m, torch):
    before = torch.cuda.memory_allocated()
    m.saxpy(2, ramp(torch, 2**20), ramp(torch, 2**20))
    assert torch.cuda.memory_allocated() == before


def test_read_only_arrays_are_refused_as_outputs(m, torch, jnp):
    for target in jnp.zeros(8), ps.from_dlpack(jnp.zeros(8)), ramp(torch, 1).expand(8):
        with pytest.raises(ps.ArgumentError, match="read-only"):
            m.bump(1, target)


@pytest.mark.parametrize("where", ["cuda", "cpu"])
def test_autograd_is_never_misled(m, torch, where):
    weights, x = torch.ones(8, device=where, requires_grad=True), torch.ones(8, device=where)
    with pytest.raises(ps.ArgumentError, match="requires a gradient"):
        m.saxpy(2, weights, x)
    with torch.no_grad():
        same(m.saxpy(2, weights, x), np.full(8, 3))
    loss = (weights * x).sum()
    m.bump(1, x)
    same(x, np.full(8, 2))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_autograd_is_told_of_writes_to_a_subclass_too(m, torch):
    weights, x = torch.ones(8, device="cuda", requires_grad=True), ramp(torch, 8)
    loss = (weights * x).sum()
    m.bump(1, x.as_subclass(type("Special", (torch.Tensor,), {})))
    same(x, np.arange(8) + 1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("change", ["to_sparse", "bfloat16"])
def test_a_tensor_that_no_stream_can_describe_is_refused(m, torch, change):
    with pytest.raises(ps.ArgumentError, match="bump.*'r'"):
        m.bump(1, getattr(ramp(torch, 8), change)())


def test_a_lazy_conjugate_has_its_true_values(torch):
    z = torch.tensor([1 + 2j, 3 - 1j], device="cuda")
    same(ps.stream(z.conj()), [1 - 2j, 3 + 1j])
    same(ps.stream(z.conj().imag), [-2, 1])


def test_mixed_devices_are_both_named(m, torch, cuda):
    other = ps.device("opencl")
    with pytest.raises(ps.ArgumentError) as raised:
        m.saxpy(2, ramp(torch, 8), ps.zeros(8, device=other))
    assert f"'{cuda.name}'" in str(raised.value) and f"'{other.name}'" in str(raised.value)


def test_a_fault_is_raised_though_pystream_never_waits(m, torch):
    x, wild = ramp(torch, 8), torch.full((8,), 99, dtype=torch.int32, device="cuda")
    m.count(wild, torch.zeros(8, dtype=torch.int32, device="cuda"))
    with pytest.raises(ps.BoundsError, match="99"):
        for _ in range(50):
            torch.cuda.synchronize()
            time.sleep(0.001)
            m.bump(1, x)


def test_calls_are_captured_in_a_pytorch_graph(m, torch):
    x, sums = ramp(torch, 3, 100_000) % 7, torch.zeros(3, device="cuda")
    places, bins = (torch.zeros(4, dtype=torch.int32, device="cuda") for _ in range(2))

    def calls():
        m.total(m.saxpy(2, x, 1 + 0 * x), sums, axis=1)
        m.count(places, bins)

    calls()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        calls()
    junk = [m.saxpy(9, x, x) for _ in range(4)]
    x.fill_(3)
    graph.replay()
    same(sums, [700_000] * 3)
    same(bins, [8, 0, 0, 0])
    same(junk[0], 10 * (np.arange(300_000).reshape(3, -1) % 7))
    ps.device("cuda").sync()
    places.fill_(77)
    graph.replay()
    with pytest.raises(ps.BoundsError, match="77"):
        ps.device("cuda").sync()


def test_a_call_is_captured_in_a_cupy_graph_and_a_wait_is_refused(m, cupy):
    x = cupy.zeros(SIZE, "float32")
    with cupy.cuda.Stream() as stream:
        m.total(x)
        stream.begin_capture()
        m.bump(1, x)
        with pytest.raises(ps.DeviceError, match="capturing a graph"):
            m.total(x)
        graph = stream.end_capture()
    del stream
    for _ in range(3):
        graph.launch()
    assert m.total(x) == 3 * SIZE


@pytest.mark.parametrize("changes", [False, True])
def test_a_repeated_fused_loop_replays_with_its_latest_arguments(m, cuda, changes):
    @ps.fuse
    def program(a, by):
        for _ in range(12):
            a = m.saxpy(by, 1, m.pick(places, a))
        return a

    places = ps.stream(np.arange(SIZE, dtype="int32")[::-1], device=cuda)
    start = ps.stream(np.arange(SIZE, dtype="float32"), device=cuda)
    for call in range(200):
        by = call if changes else 2
        same(program(start, by), np.arange(SIZE) + 12 * by)


@pytest.mark.parametrize("value", [np.float64(1.5), np.complex128(1 + 2j), np.int16(-3)])
def test_fills_of_every_width(cuda, value):
    same(ps.full(1001, value, device=cuda), np.full(1001, value))


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
@pytest.mark.parametrize(
    "arrange",
    [
        lambda a, b: (a[0], b[0]),
        lambda a, b: (b[0].T, a[1, 3:].T),
        lambda a, b: (a, b),
        lambda a, b: (a[0, ::2, ::-2], b[:, ::2]),
    ],
)
def test_matmul_goes_to_cublas(cuda, dtype, arrange):
    pytest.importorskip("cuda.pathfinder")
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-3, 4, shape).astype(dtype) for shape in [(2, 50, 2500), (2, 2500, 70)])
    a = a * (1 + 2j if dtype == "complex64" else 1)
    operands = arrange(ps.stream(a, device=cuda), ps.stream(b, device=cuda))
    with ps.profile() as profile:
        product = ps.lib.matmul(*operands)
    same(product, np.matmul(*arrange(a, b)))
    assert not any("mat" in launch.name for launch in profile.launches)
