"""Random inputs, made once and shared between rows, and the check of an answer."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np

_BLOCK = 2**22
_MOST_BYTES_KEPT = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 8
_kept = {}  # The most recently used is last.


class WrongResult(Exception):
    pass


def check(got, expected, tolerance=0, may_differ=0):
    """Raises unless all values but the share may_differ are within an absolute tolerance."""
    got, expected = np.atleast_1d(got, expected)
    if got.shape != expected.shape:
        raise WrongResult(f"the shape is {got.shape}, expected {expected.shape}")
    close = np.isclose(got, expected, rtol=0, atol=tolerance) if tolerance else got == expected
    wrong = np.flatnonzero(~close)
    if wrong.size > may_differ * got.size:
        first = wrong[0]
        raise WrongResult(
            f"{wrong.size} of {got.size} values are wrong: value {first} "
            f"is {got.flat[first]}, expected {expected.flat[first]}"
        )


def map_blocks(function, *arrays):
    """Over every core, since one thread takes seconds to go through the larger inputs."""
    cuts = range(_BLOCK, arrays[0].size, _BLOCK)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(function, *(np.split(array.reshape(-1), cuts) for array in arrays)))


def _draw(size, low, high, dtype):
    def fill(block):
        random = np.random.default_rng()
        if dtype.kind == "f":
            random.random(dtype=dtype, out=block)
            block *= high - low
            block += low
        else:
            block[:] = random.integers(low, high, block.size, dtype=dtype)

    values = np.empty(size, dtype)
    map_blocks(fill, values)
    values.flags.writeable = False
    return values


def uniform(shape, low=-1, high=1, dtype="float32", which=0):
    """A read-only array of values from low up to high. Another `which` gives other values."""
    size, key = int(np.prod(shape)), (low, high, np.dtype(dtype), which)
    values = _kept.pop(key, None)
    if values is None or values.size < size:
        values = _draw(size, low, high, np.dtype(dtype))
    while _kept and values.nbytes + sum(v.nbytes for v in _kept.values()) > _MOST_BYTES_KEPT:
        del _kept[next(iter(_kept))]
    _kept[key] = values
    return values[:size].reshape(shape)
