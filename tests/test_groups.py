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


def test_sums_in_shared_memory_collide_only_where_their_subscripts_do(compile_kernels):
    tally = compile_kernels("""Attribute[GroupSize(32, 2, 1)]
        kernel void tally(int x<>, out int4 r<>) {
            shared int own[66], columns[32], rows[2], pairs[64];
            int2 me = instanceInGroup().xy;
            if (x % 3) own[32 * me.y + me.x + 2] += x;
            columns[31 - me.x] += x;
            rows[me.y] += x;
            pairs[me.x + (x & 1)] += 1;
            syncGroup();
            r = int4(own[32 * me.y + me.x + 2], columns[31 - me.x], rows[me.y], pairs[me.x]);
        }""").tally
    x = wholes((3, 2, 32), np.int32, 0, 100)
    places = (np.arange(32) + x % 2).reshape(3, 1, 64, 1)
    parts = [x * (x % 3 > 0), x.sum(1, keepdims=True), x.sum(2, keepdims=True)]
    parts.append((places == np.arange(32)).sum(2))
    assert_same(tally(x), np.stack(np.broadcast_arrays(*parts), -1))


def test_shared_arrays_guard_their_subscripts(m):
    x, alike = wholes(64, np.int32, 0, 4), ps.zeros(64, "int32")
    x[40] = 2**30
    bounds_error(m.count_alike, x, alike)
    assert_same(alike, np.where(x > 4, 0, _alike(x)))


def test_members_that_have_left_touch_no_shared_memory(compile_kernels):
    bump = compile_kernels("""Attribute[GroupSize(32, 1, 1)]
        kernel void bump(int far, int x<>, out int r<>) {
            shared int sums[32];
            int me = instanceInGroup().x;
            r = 1;
            if (x) return;
            sums[me + far] += 1;
        }""").bump
    assert bump(2**30, np.ones(64, np.int32)).all()
    bounds_error(bump, 2**30, np.arange(64, dtype=np.int32))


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


FLOW = """
Attribute[GroupSize(SIZE, 1, 1)]
kernel void leave(int rounds, int stop, int x<>, out int r<>) {
    shared int ring[SIZE];
    int me = instanceInGroup().x, past[3];
    bool is_odd = x % 2;
    r = x;
    for (int i = 0; i < rounds; i++) {
        syncGroup();
        ring[me] = past[i % 3] = r;
        if (i == stop) break;
        syncGroup();
        if (me % 3 == i) continue;
        r += ring[(me + 1) % SIZE];
    }
    if (rounds == 1) return;
    if (stop > 0) {
        syncGroup();
        if (is_odd) return;
        r += past[me % 3];
    }
    if (me / 16 == 1) return;
    if (me < 4) {
        if (SIZE < 0) syncGroup();
        r = -r;
    }
}
"""


def _left(x, size, rounds, stop):
    r, me = x.reshape(-1, size), np.arange(size)
    is_odd, past = r % 2 == 1, np.zeros((3, *r.shape), r.dtype)
    for i in range(rounds):
        past[i % 3] = r
        if i == stop:
            break
        r = np.where(me % 3 == i, r, r + np.roll(r, -1, axis=1))
    stays = np.full(r.shape, rounds != 1)
    if stop > 0:
        stays &= ~is_odd
        r = np.where(stays, r + np.choose(me % 3, past), r)
    return np.where(stays & (me < 4), -r, r).reshape(x.shape)


@pytest.mark.parametrize("size", [7, 24, 48])
def test_members_leave_loops_and_the_kernel_together_or_alone(compile_kernels, size):
    leave = compile_kernels(FLOW.replace("SIZE", str(size))).leave
    x = wholes(size * 5, np.int32, 0, 100)
    for rounds, stop in [(0, 0), (1, 5), (4, 0), (5, 2), (5, 9), (3, -1)]:
        assert_same(leave(rounds, stop, x), _left(x, size, rounds, stop))


@pytest.mark.parametrize(("name", "dtype"), [("float", "f4"), ("double", "f8")])
def test_groups_may_span_the_rows_of_a_view(compile_kernels, name, dtype):
    turn = compile_kernels(f"""Attribute[GroupSize(16, 4, 1)]
        kernel void turn({name} x<>, out {name} r<>) {{
            shared {name} tile[4][16];
            int2 me = instanceInGroup().xy;
            tile[me.y][me.x] = x;
            syncGroup();
            r = tile[3 - me.y][me.x] + 1000 * instance().y;
        }}""").turn
    for rows, columns in [(8, 48), (32, 6)]:
        x = wholes((rows, columns + 1), dtype)[:, 1:]
        turned = x.reshape(-1, 4, 16)[:, ::-1].reshape(x.shape)
        assert_same(turn(x), turned + 1000 * np.arange(rows, dtype=dtype)[:, None])
