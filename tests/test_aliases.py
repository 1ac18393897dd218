"""Memory that a call reaches in two ways: as a stream and an array, or by two maps of a file."""

import mmap
import tracemalloc
from multiprocessing.shared_memory import SharedMemory

import numpy as np
import pytest
from call_checks import ramp, refused, same
from pieces import copying, limited

import pystream as ps

m = ps.compile("""
kernel void blur(float g[], out float r<>) { r = g[position(0) - 1] + g[position(0) + 1]; }
kernel void twice(float x<>, out float r<>) { r = 2 * x; }
kernel void reverse_into(float x<>, out float s[]) { s[extent(s, 0) - 1 - position(0)] = x; }
kernel void both(out float r<>, out float s<>) { r = 1; s = 2; }
kernel void slow(float x<>, out float r<>) {
    r = x;
    for (int i = 0; i < 20000; i++) r += 1;
}
reduce void total(float x<>, reduce float s<>) { s += x; }
""")
N = 4096
VALUES = ramp(N)
BLURRED = np.pad(VALUES, 1, "edge")[:-2] + np.pad(VALUES, 1, "edge")[2:]


def shared_stream(values=VALUES):
    if not any(device.kind == "cpu" for device in ps.devices()):
        pytest.skip("needs a CPU device")
    stream = ps.stream(values, device="cpu")
    array = np.from_dlpack(stream)
    if not array.flags.writeable:
        pytest.skip("older NumPy makes it read-only")
    return stream, array


def maps(path, *modes):
    VALUES.tofile(path)
    return [np.memmap(path, "f4", mode) for mode in modes]


PAIRS = {
    "stream, array": lambda _: shared_stream(),
    "array, stream": lambda _: shared_stream()[::-1],
    "two maps": lambda path: maps(path, "r", "r+"),
    "private map, map": lambda path: maps(path, "c", "r+"),
}


@pytest.fixture(params=PAIRS)
def pair(request, tmp_path):
    """VALUES to read, and the same memory to write."""
    return PAIRS[request.param](tmp_path / "data")


def plain(kernel, *args, depth=None, **options):
    return kernel(*args, **options)


def chunked(kernel, *args, **options):
    return ps.chunked(kernel, *args, chunk_bytes=1024, **options)


def copied_and_chunked(*args, **options):
    with copying():
        return chunked(*args, **options)


def automatic(kernel, *args, depth=None, **options):
    """There is room for a gather or a scatter, and for a part of the rest."""
    with copying(), limited(VALUES.nbytes * (5 if depth else 1) // 4):
        return kernel(*args, **options)


@pytest.mark.parametrize("call", [plain, chunked, copied_and_chunked, automatic])
class TestCalls:
    def test_stencil(self, pair, call):
        assert call(m.blur, *pair, depth=1) is pair[1]
        same(pair[1], BLURRED)

    def test_in_place(self, pair, call):
        call(m.twice, *pair)
        same(pair[1], 2 * VALUES)

    @pytest.mark.parametrize("keys", [np.s_[:-1, 1:], np.s_[1:, :-1], np.s_[::-1, :]], ids=str)
    def test_shifted(self, pair, call, keys):
        expected = VALUES.copy()
        expected[keys[1]] = 2 * VALUES[keys[0]]
        call(m.twice, pair[0][keys[0]], pair[1][keys[1]])
        same(pair[1], expected)

    def test_scatter(self, pair, call):
        (call if call is not automatic else plain)(m.reverse_into, *pair)
        same(pair[1], VALUES[::-1])

    def test_fold(self, pair, call):
        call(m.total, pair[0].reshape(-1, 4), pair[1][-N // 4 :].reshape(-1, 1))
        same(pair[1][-N // 4 :], VALUES.reshape(-1, 4).sum(1))


@pytest.mark.parametrize("call", [plain, chunked])
def test_outputs_may_not_collide(call, tmp_path):
    for a, b in (shared_stream(), maps(tmp_path / "data", "r+", "r+")):
        for first, second in ((a, b), (b, a)):
            with refused(ps.ArgumentError, "'s'", "overlaps the output 'r'"):
                call(m.both, first[1:], second[:-1])
        call(m.both, a[::2], b[1::2])
        same(b, [1, 2] * (N // 2), "f4")


def test_maps_from_other_offsets_and_names(tmp_path):
    values, skipped = ramp(N + mmap.ALLOCATIONGRANULARITY), mmap.ALLOCATIONGRANULARITY
    values.tofile(tmp_path / "a")
    (tmp_path / "b").hardlink_to(tmp_path / "a")
    with open(tmp_path / "a", "rb") as file:
        source = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), "f4", N)
    target = np.memmap(tmp_path / "b", "f4", "r+", offset=skipped + 4, shape=N)
    same(np.array(chunked(m.twice, source, target)), 2 * values[:N])


def test_shared_memory_that_is_attached_twice():
    first = SharedMemory(create=True, size=VALUES.nbytes)
    second = SharedMemory(first.name)
    first.unlink()
    source, target = (np.ndarray(N, "f4", each.buf) for each in (first, second))
    source[:] = VALUES
    same(m.blur(source, target).copy(), BLURRED)


def test_a_new_map_at_an_old_address_is_looked_up_again(tmp_path):
    for name in ("other", "data", "other", "data"):
        maps(tmp_path / "other")
        (source,), target = maps(tmp_path / "data", "r"), np.memmap(tmp_path / name, "f4", "r+")
        same(m.blur(source, target), BLURRED)
        del source, target


@pytest.mark.parametrize("target", ["data", "other"])
def test_maps_are_not_copied_whole_without_need(tmp_path, target):
    size = 1 << 20
    for name in ("data", "other"):
        np.ones(size, "f4").tofile(tmp_path / name)
    source, target = np.memmap(tmp_path / "data", "f4"), np.memmap(tmp_path / target, "f4")
    tracemalloc.start()
    try:
        ps.chunked(m.blur, source, target, depth=1, chunk_bytes=size // 4, progress=False)
        ps.chunked(m.twice, source, target, chunk_bytes=size // 4, progress=False)
        assert tracemalloc.get_traced_memory()[1] < size
    finally:
        tracemalloc.stop()
    assert (target == (4 if target.filename == source.filename else 2)).all()


@pytest.mark.parametrize("size", [N, 1 << 22])
@pytest.mark.parametrize("keys", [np.s_[:-9, 9:], np.s_[9:, :-9], np.s_[::-1, :]], ids=str)
def test_assignment(size, keys):
    expected = ramp(size)
    stream, array = shared_stream(expected)
    stream[keys[1]] = array[keys[0]]
    expected[keys[1]] = expected[keys[0]].copy()
    same(array, expected)
    stream[keys[0]].numpy(array[keys[1]])
    expected[keys[1]] = expected[keys[0]].copy()
    same(array, expected)


def test_an_array_over_a_stream_keeps_up_with_it():
    stream, array = shared_stream()
    m.slow(stream, stream)
    same(array.copy(), VALUES + 20000)
    result = m.slow(stream)
    array[:] = 0
    same(result, VALUES + 40000)
    stream[:] = m.slow(result)
    same(array.copy(), VALUES + 60000)
    m.slow(result)
    stream.fill(7)
    assert (array == 7).all()

    @ps.fuse
    def fused():
        m.slow(m.twice(result), stream)
        return array.copy()

    same(fused(), 2 * VALUES + 100000)
