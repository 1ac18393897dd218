"""Scatter targets that get private bins, small and large."""

import numpy as np
import pytest
from meaning import NUMBERS, assert_same, bounds_error, wholes

import pystream as ps

SOURCE = """
kernel void tally(int2 at<>, float weight<>, out int counts[][], out double sums[][],
                  out short most[]) {
    if (weight == 0) return;
    counts[at] += 1;
    sums[at] += weight;
    atomic_max(most[at.x], (short)weight);
}
"""
pytestmark = pytest.mark.parametrize("schedule", ["cpu", "gpu"], indirect=True)


@pytest.fixture
def tally(compile_kernels):
    return compile_kernels(SOURCE).tally


def _case(device, side):
    size = 16 * side * side * min(device.compute_units, 32) + 3
    targets = np.ones((side, side), "int32"), np.ones((side, side)), np.full(side, -5, "int16")
    return wholes((size, 2), np.int32, 0, side), wholes(size, seed=1), targets


@pytest.mark.parametrize("side", [1, 19, 67])
def test_bins_are_added_to_what_the_targets_hold(tally, device, side):
    at, weight, targets = _case(device, side)
    counts, sums, most = (target.copy() for target in targets)
    (x, y), w = at[weight != 0].T, weight[weight != 0]
    np.add.at(counts, (y, x), 1)
    np.add.at(sums, (y, x), w)
    np.maximum.at(most, x, w.astype("int16"))
    tally(at, weight, *targets)
    for got, wanted in zip(targets, (counts, sums, most), strict=True):
        assert_same(got, wanted)


@pytest.mark.parametrize("side", [19, 67])
def test_a_bin_out_of_range_is_reported_and_the_rest_are_counted(tally, device, side):
    at, weight, targets = _case(device, side)
    at[5], weight[5] = (-1, 0), 1
    bounds_error(tally, at, weight, *targets)
    assert targets[0].sum() == side * side + np.count_nonzero(weight) - 1


def test_large_bins_are_for_a_cpu_with_many_updates_and_room(tally, device, schedule):
    at, weight, targets = _case(device, 67)
    arguments = [ps.stream(array) for array in (at, weight, *targets)]
    large = "large_bins"
    assert (large in tally.opencl(*arguments)) == (schedule == "cpu" and device.compute_units <= 32)
    assert large not in tally.opencl(at[:99], weight[:99], *targets)
    usual = device.memory_limit
    device.memory_limit = device.memory().live + 1000
    try:
        assert large not in tally.opencl(*arguments)
    finally:
        device.memory_limit = usual


@pytest.mark.parametrize("kind", ["float", "long", "short"])
def test_whole_rows_are_added_to_bins(compile_kernels, kind):
    add_rows = compile_kernels(f"""
        kernel void add_rows({kind} row<>[], int label<>, out {kind} sums[][]) {{
            for (int k = 0; k < extent(sums, 1); k++) sums[label][k] += row[k];
        }}""").add_rows
    for count, depth in [(32, 32), (5, 7), (61, 33), (8, 256)]:
        rows, labels = wholes((3001, depth), NUMBERS[kind]), wholes(3001, np.int32, 0, count)
        sums, wanted = np.ones((2, count, depth), NUMBERS[kind])
        add_rows(rows, labels, sums)
        np.add.at(wanted, labels, rows)
        assert_same(sums, wanted)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_lanes_that_add_to_one_element_each_count_once(compile_kernels, dtype):
    k = compile_kernels(
        """kernel void k(T x<>, int n, out T binned[], out T spaced[]) {
               for (int i = 0; i < n; i++)
                   if (x > i) {
                       binned[i] += floor(sqrt(x * x)) - i;
                       spaced[i] += x;
                   }
           }""",
        defines={"T": np.dtype(dtype)},
    ).k
    x, steps = wholes(1003, np.int32, 0, 9), np.arange(9)[:, None]
    binned, spaced = ps.ones(9, dtype), ps.ones(18, dtype)[::2]
    k(x.astype(dtype), 30, binned, spaced)  # No instance adds past the end.
    assert_same(binned.numpy(), 1 + ((x - steps) * (x > steps)).sum(axis=1).astype(dtype))
    assert_same(spaced.numpy(), 1 + (x * (x > steps)).sum(axis=1).astype(dtype))
    assert ("ps_sum_of" in k.opencl(x.astype(dtype), 30, binned, spaced)) == (
        ps.device()._schedule == "cpu"
    )
