"""What launches take from the device and its driver, in bytes and in allocations."""

import numpy as np
import pytest

import pystream as ps

KERNELS = ps.compile("""
    kernel void saxpy(float a, float x<>, float y<>, out float r<>) { r = a * x + y; }
    reduce void total(float x<>, reduce float s<>) { s += x; }
    reduce void last(float x<>, reduce float s<>) { s = x; }
""")
SIZE = 1 << 22


def taken_by(work):
    """Bytes and allocations. The pool keeps what was freed meanwhile, so scratch memory counts."""
    device = ps.device()
    device.sync()
    device.trim()
    live, allocations = device.memory().live, device._allocations
    work()
    return device.memory().pooled + device.memory().live - live, device._allocations - allocations


def test_a_map_takes_only_its_output():
    x, r = ps.zeros(SIZE), ps.zeros(SIZE)
    assert taken_by(lambda: KERNELS.saxpy(2, x, x)) == (x.nbytes, 1)
    assert taken_by(lambda: KERNELS.saxpy(2, x, r, r)) == (0, 0)


@pytest.mark.parametrize("schedule", ["cpu", "gpu"], indirect=True)
@pytest.mark.parametrize(
    ("name", "shape", "axis"),
    [("total", -1, 0), ("total", (2048, -1), 0), ("total", (2048, -1), 1), ("last", -1, 0)],
)
def test_a_reductions_scratch_is_under_a_hundredth_of_its_input(schedule, name, shape, axis):
    x, results = ps.zeros(SIZE).reshape(shape), []
    nbytes, _ = taken_by(lambda: results.append(KERNELS[name](x, axis=axis)))
    assert nbytes - results[0].nbytes < x.nbytes / 100


@pytest.mark.parametrize("on_host", [False, True])
def test_a_steady_loop_asks_the_driver_for_nothing(device, on_host):
    x = np.ones(100_000, "f4") if on_host else ps.full(100_000, 1, "f4")
    counts = []
    for _ in range(20):
        assert KERNELS.total(KERNELS.saxpy(2, x, KERNELS.saxpy(2, x, x))) == 500_000
        counts.append(device._allocations)
    assert counts[-1] == counts[0]


def test_ten_times_the_data_takes_about_ten_times_the_memory():
    small, large = ps.zeros(SIZE // 10), ps.zeros(SIZE // 10 * 10)
    taken = [taken_by(lambda x=x: KERNELS.total(KERNELS.saxpy(2, x, x)))[0] for x in (small, large)]
    assert taken[1] <= 10 * 1.125 * taken[0]  # The pool rounds sizes up by at most an eighth.
