"""Data that starts or ends in the host's ordinary, pageable memory."""

import numpy as np

import pystream as ps
from benchmarks import Target, check, contestants, row, uniform
from benchmarks.data import map_blocks

_SIZE = 2**28
_EVERY = 997  # Answers are checked at these intervals.
_CUPY_CHUNK = 2**26
_LIMIT_SHARE = 10


def _describe(trial, array):
    trial.describe(f"{array.nbytes >> 20:,} MiB")


def _checked(work, read, expected, tolerance=0):
    check(read(work()), expected, tolerance)
    return work


def _to_cupy(array):
    """This is quicker than cupy.asarray, which first copies the whole array to pinned memory."""
    import cupy

    uploaded = cupy.empty(array.shape, array.dtype)
    uploaded.set(array)
    return uploaded


def _sample(array):
    return array[::_EVERY]


@row("upload", "Upload from a NumPy array", gpu=Target(3, "CuPy"))
def upload(trial):
    x = uniform(trial.size(gpu=_SIZE))
    _describe(trial, x)

    @trial.contestant("pystream")
    def ours():
        return _checked(lambda: ps.stream(x), lambda s: _sample(s).numpy(), _sample(x))

    @trial.contestant("CuPy")
    def with_cupy():
        return _checked(lambda: _to_cupy(x), lambda a: _sample(a).get(), _sample(x))


@row("download", "Download to a new array", gpu=Target(3, "CuPy"))
def download(trial):
    x = uniform(trial.size(gpu=_SIZE))
    _describe(trial, x)
    trial.contestant("pystream")(lambda: _checked(ps.stream(x).numpy, _sample, _sample(x)))
    trial.contestant("CuPy")(lambda: _checked(_to_cupy(x).get, _sample, _sample(x)))


@row("round-trip", "Arrays in, saxpy, array out", gpu=Target(4, "CuPy"))
def round_trip(trial):
    size = trial.size(gpu=_SIZE)
    x, y = uniform(size), uniform(size, which=1)
    _describe(trial, x)

    def enter(name, find_saxpy):
        @trial.contestant(name)
        def prepare():
            saxpy = find_saxpy()
            return _checked(lambda: saxpy(2, x, y), _sample, 2 * _sample(x) + _sample(y), 1e-6)

    def with_cupy():
        saxpy = contestants.find("CuPy").saxpy
        return lambda a, x, y: saxpy(a, _to_cupy(x), _to_cupy(y)).get()

    enter("pystream", lambda: contestants.find("pystream").saxpy)
    enter("CuPy", with_cupy)


def _repeated(block, size):
    """Drawing so many random numbers would take longer than the rest of the row."""
    values = np.empty(size, block.dtype)
    map_blocks(lambda part: np.copyto(part, block[: part.size]), values)
    return values


@row("chunked-sum", "Sum of host memory, in pieces", gpu=Target(3, "CuPy"), cpu=None)
def chunked_sum(trial):
    size = trial.size(gpu=2**32, cpu=2**27)
    block = uniform(min(size, 2**22), 0, 1)
    x, expected = _repeated(block, size), block.sum(dtype=float) * (size // block.size)
    _describe(trial, x)
    device, total = ps.device(), contestants.find("pystream").kernels["total"]

    def in_pieces():
        limit = device.memory().live + x.nbytes // _LIMIT_SHARE
        before, device.memory_limit = device.memory_limit, limit
        try:
            return ps.chunked(total, x, progress=False)
        finally:
            device.memory_limit = before

    def by_cupy():
        chunks = (_to_cupy(x[at : at + _CUPY_CHUNK]) for at in range(0, size, _CUPY_CHUNK))
        return float(sum(chunk.sum(dtype="float64") for chunk in chunks))

    def enter(name, work):
        trial.contestant(name)(lambda: _checked(work, float, expected, 1e-5 * expected))

    enter("pystream", in_pieces)
    enter(*(("CuPy", by_cupy) if trial.kind == "gpu" else ("NumPy", x.sum)))
