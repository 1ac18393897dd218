"""Holds a function of ps.lib against the one that it follows."""

import numpy as np

import pystream as ps

DTYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"]
RECORD = np.dtype([("id", "i4"), ("at", "f4", 2)])


def sample(shape, dtype, seed=0):
    """Integers over their whole range, and other numbers of either sign."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.names:
        records = np.empty(shape, dtype)
        for number, name in enumerate(dtype.names):
            records[name] = sample(records[name].shape, records[name].dtype, seed + number)
        return records
    if dtype.kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    real, imaginary = rng.standard_normal(shape), rng.standard_normal(shape)
    return np.asarray({"b": real > 0, "c": real + 1j * imaginary}.get(dtype.kind, real), dtype)


def assert_same(got, expected, exact=False):
    got, expected = np.asarray(got), np.asarray(expected)
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    if exact or got.dtype.kind not in "fc":
        np.testing.assert_array_equal(got, expected)
    else:
        error = 4 * float(np.finfo(got.dtype).resolution)
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
        np.testing.assert_allclose(got, expected, rtol=error, atol=error * scale)


def check(name, *arrays, peer=np, exact=False, **options):
    """Compares the answers for streams, and checks that only the result is left allocated."""
    expected = getattr(peer, name)(*arrays, **options)
    streams = [ps.stream(array) for array in arrays]
    with_inputs = ps.device().memory().live
    got = getattr(ps.lib, name)(*streams, **options)
    pairs = list(zip(got, expected, strict=True)) if isinstance(got, tuple) else [(got, expected)]
    for mine, theirs in pairs:
        assert isinstance(mine, ps.Stream) or np.ndim(theirs) == 0
        assert_same(mine, theirs, exact)
    results = sum(mine.nbytes for mine, _ in pairs if isinstance(mine, ps.Stream))
    assert ps.device().memory().live <= with_inputs + results
    for stream, array in zip(streams, arrays, strict=True):
        assert stream.numpy().tobytes() == np.asarray(array).tobytes()
