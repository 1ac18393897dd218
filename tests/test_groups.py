"""Groups of instances that share memory."""

import numpy as np
import pytest
from meaning import assert_same, bounds_error, noise, wholes

import pystream as ps

SOURCE = """
Attribute[GroupSize(64, 1, 1)]
kernel void group_sums(float x<>, out float sums[]) {
    shared float partial[64];
    int me = instanceInGroup().x;
    partial[me] = x;
    for (int reach = 32; reach > 0; reach /= 2) {
        syncGroup();
        if (me < reach) partial[me] += partial[me + reach];
    }
    if (me == 0) sums[position() / 64] = partial[0];
}

Attribute[GroupSize(4, 3, 2)]
kernel void mirror(float3 x<>, out float3 r<>, out int4 place<>) {
    shared float3 tile[2][3][4];
    place = instanceInGroup();
    tile[place.z][place.y][place.x] = x;
    syncGroup();
    r = tile[1 - place.z][2 - place.y][3 - place.x];
}

Attribute[GroupSize(32, 1, 1)]
kernel void count_alike(int x<>, out int alike<>) {
    shared int counts[5];
    counts[x] += 1;
    syncGroup();
    alike = counts[x];
}
"""


@pytest.fixture
def m(compile_kernels):
    return compile_kernels(SOURCE)


def test_a_tree_sum_in_each_group(m):
    for shape in [(64,), (64 * 97,), (16, 12)]:
        x = wholes(shape)
        sums = m.group_sums(x, np.zeros(x.size // 64, np.float32))
        np.testing.assert_array_equal(sums, x.reshape(-1, 64).sum(1))


def test_a_group_of_three_dimensions_is_a_run_of_flat_positions(m):
    x = noise((24 * 7, 3))
    r, place = m.mirror(x)
    assert_same(r, x.reshape(7, 24, 3)[:, ::-1].reshape(-1, 3))
    assert_same(place, [(i % 4, i // 4 % 3, i // 12 % 2, 0) for i in range(len(x))])


def _alike(x):
    groups = x.reshape(-1, 32)
    return (groups[:, :, None] == groups[:, None, :]).sum(2).ravel()


def test_shared_arrays_start_at_zero_and_update_atomically(m):
    x = wholes(32 * 211, np.int32, 0, 5)
    assert_same(m.count_alike(x), _alike(x))


def test_shared_arrays_guard_their_subscripts(m):
    x, alike = wholes(64, np.int32, 0, 4), ps.zeros(64, "int32")
    x[40] = 2**30
    bounds_error(m.count_alike, x, alike)
    assert_same(alike, np.where(x > 4, 0, _alike(x)))


def test_the_domain_must_be_whole_groups(m):
    with pytest.raises(ps.ShapeError, match="32"):
        m.count_alike(np.zeros(33, np.int32))


@pytest.mark.parametrize(
    "body",
    [
        "if (x > 0) syncGroup();",
        "if (instanceInGroup().x < 8) syncGroup();",
        "for (int i = 0; i < x; i++) syncGroup();",
        "if (x > 0) return; syncGroup();",
        "for (int i = 0; i < 4; i++) { if (x == i) break; syncGroup(); }",
        "int n = 1; if (x > 0) n = 2; while (n--) syncGroup();",
    ],
)
def test_a_barrier_that_only_some_could_reach_is_refused(body):
    head = "Attribute[GroupSize(16, 1, 1)] kernel void k(int x<>, out int r<>)"
    with pytest.raises(ps.CompileError, match="syncGroup"):
        ps.compile(f"{head} {{ {body} r = x; }}")
