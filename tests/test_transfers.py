"""Large transfers, through the ring of pinned slots."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from pieces import copying, m
from processes import SPIN, run_python

import pystream as ps

MIB = 1 << 20


@pytest.fixture(autouse=True)
def through_the_ring():
    with copying():
        yield


def distinct_bytes(count, seed=0):
    """A prime period tells a part that has landed in another's place."""
    return np.resize(np.random.default_rng(seed).integers(0, 256, 100_003, "uint8"), count)


@pytest.mark.parametrize("count", [MIB - 1, MIB, 8 * MIB, 8 * MIB + 1, 43 * MIB + 77])
def test_every_byte_arrives_and_no_other_changes(count):
    data, stream = distinct_bytes(count + 1)[1:], ps.zeros(count + 6, "uint8")
    stream[3:-3] = data
    out = np.ones(count + 8, "uint8")
    stream.numpy(out=out[1:-1])
    assert np.array_equal(out[4:-4], data)
    assert (out[:4].tolist(), out[-4:].tolist()) == ([1, 0, 0, 0], [0, 0, 0, 1])


def test_an_upload_is_done_with_its_array_and_keeps_its_turn():
    data, stream, results = np.empty(MIB, "float32"), ps.empty(MIB), []
    for value in range(7):
        data[:] = value
        stream.set(data)
        results.append(m.saxpy(2, stream, stream))
    data[:] = -1
    assert [np.unique(r.numpy()).tolist() for r in results] == [[3 * v] for v in range(7)]


def test_threads_round_doubles_as_numpy_does():
    doubles = np.random.default_rng(0).normal(size=(3, MIB // 2 + 1))
    doubles[0, :4] = np.nan, -np.inf, 1e-42, -0.0
    expected = doubles.astype("float32")
    assert ps.stream(doubles, "float32").numpy().tobytes() == expected.tobytes()
    assert np.array_equal(m.saxpy(1, doubles, expected), 2 * expected, equal_nan=True)
    doubles[-1, -1] = 1e300
    with pytest.warns(RuntimeWarning, match="overflow"):
        assert ps.stream(doubles, "float32")[-1, -1] == np.inf


def test_threads_transfer_at_once():
    def round_trip(seed):
        data = distinct_bytes(9 * MIB + seed, seed)
        return np.array_equal(ps.stream(data).numpy(), data)

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(round_trip, range(9)))


def test_ctrl_c_ends_a_transfer_that_waits_for_a_launch():
    script = """
        ps._core._allow_borrowing(False)
        data = np.ones(40 << 20, "uint8")
        stream = ps.stream(data)
        spin(1, domain=1)
        for transfer in (lambda: stream.set(data), stream.numpy):
            spin(-1, ps.empty(1, "uint32"))
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                transfer()
            except KeyboardInterrupt:
                print("interrupted", flush=True)
        os._exit(0)
    """
    assert run_python(SPIN, script).split() == ["interrupted"] * 2


@pytest.mark.parametrize("dtype", ["uint8", "float64"])
def test_copies_and_fills_that_go_past_the_cache(dtype):
    count = 2**25 // np.dtype(dtype).itemsize + 77
    wanted = np.resize(np.arange(251, dtype=dtype), count)
    source, target = ps.stream(wanted), ps.zeros(count, dtype)
    target[3:-5] = source[1:-7]
    assert np.array_equal(target.numpy(), np.pad(wanted[1:-7], (3, 5)))
    source[5:-3].fill(9)
    wanted[5:-3] = 9
    assert np.array_equal(source.numpy(), wanted)
