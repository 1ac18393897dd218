"""Scatter outputs: plain writes, collisions, and atomic updates of every type."""

import numpy as np
import pytest
from meaning import INTEGERS, NUMBERS, SIZES, assert_same, bounds_error, noise, wholes

import pystream as ps

SOURCE = """
kernel void put(long i<>, float x<>, out float s[]) { s[i] = x; }
kernel void histogram(int i<>, out int bins[]) { bins[i] += 1; }

kernel void several(int x<>, out uchar bytes[], out float3 columns[][], out int doubled<>,
                    out double volume[][][][]) {
    int2 p = instance().xy;
    bytes[3 * position() + 1] = x;
    columns[p.yx].zx = float2(x, -x);
    doubled = 2 * x;
    volume[int4(p.x, 1, p.y, x & 1)] = x;
}

kernel void note(int i, out long counts[]) { counts[i]++; }
kernel void read_back(int x<>, out int own[], out long counts[], out int r<>) {
    own[position()] = x;
    own[position()] *= 3;
    r = own[position()] + 1;
    note(x & 1, counts);
    if (x < 0) discard;
    note(2, counts);
}

kernel void tickets(int i<>, out int next[], out float last[], out int owner[], out uint2 r<>,
                    out float previous<>) {
    r.x = atomic_add(next[i], 1);
    r.y = atomic_cas(owner[i], -1, (int)position()) == -1;
    previous = atomic_exchange(last[i], (float)position());
}

kernel void splat(int i<>, float3 x<>, out float3 sums[], out half halves[]) {
    sums[i] += x;
    sums[i].y -= 1;
    halves[i] += x.x;
}
"""


@pytest.fixture
def m(compile_kernels):
    return compile_kernels(SOURCE)


def test_a_permutation(m):
    for size in SIZES:
        i, x = np.random.default_rng(0).permutation(size), noise(size)
        wanted = np.full(size + 1, 7, np.float32)
        s = m.put(i, x, wanted.copy())
        wanted[i] = x
        assert_same(s, wanted)


def test_one_of_the_colliding_writes_wins(m):
    i = wholes(4099, np.int64, 0, 5)
    winners = m.put(i, np.arange(4099), np.zeros(5, np.float32))
    assert_same(i[winners.astype(int)], np.arange(5))


@pytest.mark.parametrize("bins", [1, 256, 100_003])
def test_histograms_add_to_what_is_there(m, bins):
    for size in [*SIZES, 1_000_003]:
        i, before = wholes(size, np.int32, 0, bins), wholes(bins, np.int32)
        assert_same(m.histogram(i, before.copy()), before + np.bincount(i, minlength=bins))


def test_updates_out_of_range_change_nothing(m):
    i, memory = wholes(10_007, np.int32, -3, 20), ps.zeros(40, "int32")
    bounds_error(m.histogram, i, memory[35:3:-2])
    wanted = np.zeros(40, np.int32)
    wanted[35:3:-2] = np.bincount(i[(i >= 0) & (i < 16)])
    assert_same(memory, wanted)


def test_scatters_of_several_types_and_ranks_beside_an_output(m):
    x = wholes((17, 31), np.int32)
    arrays = [np.full(3 * x.size, 7, np.uint8), np.full((31, 17, 3), 7, np.float32)]
    arrays += [np.zeros_like(x), np.full((2, 17, 2, 31), 7.0)]
    wanted = [array.copy() for array in arrays]
    m.several(x, *arrays)

    rows, columns = np.indices(x.shape)
    wanted[0][1::3] = x.ravel()
    wanted[1][..., 2], wanted[1][..., 0] = x.T, -x.T
    wanted[2] = 2 * x
    wanted[3][x & 1, rows, 1, columns] = x
    for got, expected in zip(arrays, wanted, strict=True):
        assert_same(got, expected)


def test_scatters_read_back_pass_to_helpers_and_outlast_discard(m):
    x = wholes(1009, np.int32)
    own, counts, r = np.zeros_like(x), np.zeros(3, np.int64), np.full_like(x, 7)
    m.read_back(x, own, counts, r)
    assert_same(own, 3 * x)
    assert_same(counts, [*np.bincount(x & 1), (x >= 0).sum()])
    assert_same(r, np.where(x < 0, 7, 3 * x + 1))


def test_atomic_functions_return_the_old_value(m):
    i = wholes(20_011, np.int32, 0, 7)
    counts, last, owner = (
        np.zeros(7, np.int32),
        np.full(7, -1, np.float32),
        np.full(7, -1, np.int32),
    )
    r, previous = np.zeros((len(i), 2), np.uint32), np.zeros(len(i), np.float32)
    m.tickets(i, counts, last, owner, r, previous)
    assert_same(counts, np.bincount(i))
    assert_same(np.flatnonzero(r[:, 1]), np.sort(owner))
    for slot in range(7):
        [members] = np.nonzero(i == slot)
        assert_same(np.sort(r[members, 0]), np.arange(len(members)))
        # Each value that was put in came out exactly once, but for the one that stayed.
        assert_same(np.sort([*previous[members], last[slot]]), [-1, *members])


@pytest.mark.parametrize("schedule", ["cpu"], indirect=True)
def test_additions_at_an_instances_own_position_and_beside_it(compile_kernels):
    kernel = compile_kernels("""
        kernel void add(int v<>, out int own[][], out int pairs[][], out int columns[],
                        out int old<>) {
            int x = instance().x, y = instance().y;
            old = atomic_add(own[y][x - 1], v);
            for (int k = 0; k < v % 3; k++) own[y][x - 1] -= 1;
            pairs[y][x] += v;
            pairs[y][x + 1] += v;
            columns[x] += v + 1;
        }""").add
    v = wholes((40, 70), np.int32, 0, 99)
    whole = ps.full((42, 72), 7, "int32")
    pairs, columns, old = (ps.zeros(shape, "int32") for shape in [(40, 71), 70, v.shape])
    kernel(ps.stream(v), whole[1:-1, 1:-3], pairs, columns, old)
    with pytest.raises(ps.BoundsError):  # The first and last columns fall outside.
        ps.sync()

    expected = np.full((42, 72), 7)
    expected[1:-1, 1:-3] += (v - v % 3)[:, 1:-1]
    np.testing.assert_array_equal(whole.numpy(), expected)
    assert (old.numpy()[:, 1:-1] == 7).all()
    np.testing.assert_array_equal(
        pairs.numpy(), np.pad(v, [(0, 0), (0, 1)]) + np.pad(v, [(0, 0), (1, 0)])
    )
    np.testing.assert_array_equal(columns.numpy(), (v + 1).sum(0))


@pytest.mark.parametrize("schedule", ["cpu"], indirect=True)
@pytest.mark.parametrize(
    ("body", "domain", "is_atomic"),
    [
        ("s[y][x] += s[0][0];", (99, 99), False),
        ("s[x + 1][0] += 1;", 99, False),
        ("s[x][0] += 1;", (99, 99), True),
        ("s[y][x] += 1; s[y][x + 1] += 1;", (99, 99), True),
        ("s[y][x] += 1; s[x][y] += 1;", (99, 99), True),
        ("s[y][(char)x] += 1;", (99, 99), True),
        ("s[y][min(x, 9)] += 1;", (99, 99), True),
    ],
)
def test_a_cpu_drops_only_the_atomics_that_cannot_meet(schedule, body, domain, is_atomic):
    source = f"kernel void k(out int s[][]) {{ int x = instance().x, y = instance().y; {body} }}"
    code = ps.compile(source).k.opencl(ps.zeros((200, 200), "int32"), domain=domain)
    assert ("atomic_add" in code) == is_atomic


@pytest.mark.parametrize("schedule", ["cpu"], indirect=True)
def test_a_histogram_for_each_row_keeps_its_bins(compile_kernels):
    kernel = compile_kernels("""kernel void count(int a[][], out int h[][]) {
        for (int i = 0; i < extent(a, 1); i++) h[position()][a[position()][i]] += 1;
    }""").count
    a, h = wholes((20, 300), np.int32, 0, 7), np.zeros((20, 8), np.int32)
    kernel(a, h, domain=20)
    np.testing.assert_array_equal(h, [np.bincount(row, minlength=8) for row in a])
    assert "__local" in kernel.opencl(a, h, domain=20)


def test_vectors_and_halves_update_atomically(m):
    i, x = wholes(5003, np.int32, 0, 5), wholes((5003, 3), low=-1, high=2)
    sums, halves = np.zeros((5, 3), np.float32), np.zeros(5, np.float16)
    m.splat(i, x, sums, halves)
    totals = np.array([x[i == slot].sum(0) for slot in range(5)])
    np.testing.assert_array_equal(halves, totals[:, 0])
    totals[:, 1] -= np.bincount(i)
    np.testing.assert_array_equal(sums, totals)


# statement: (its effect, the operand that it uses)
UPDATES = {
    "{s} += {x}": (np.add, "x"),
    "{s} -= {x}": (np.subtract, "x"),
    "{s}--": (np.subtract, "one"),
    "atomic_add({s}, {x})": (np.add, "x"),
    "atomic_min({s}, {x})": (np.minimum, "x"),
    "atomic_max({s}, {x})": (np.maximum, "x"),
}
INTEGER_UPDATES = {
    "{s} ^= {x}": (np.bitwise_xor, "x"),
    "{s} |= {x}": (np.bitwise_or, "bit"),
    "{s} &= ~{x}": (np.bitwise_and, "bit"),
    "{s} *= {x}": (np.multiply, "odd"),
}


def _operands(dtype, size):
    is_integer = np.dtype(dtype).kind != "f"
    x = noise(size, dtype) if is_integer else wholes(size, dtype, -999, 999)
    bits = np.where(np.arange(size) % 199 == 0, 2 ** wholes(size, int, 0, 63), 0)
    others = {"bit": bits, "odd": 2 * wholes(size, int) + 1, "one": np.ones(size)}
    return {"x": x} | {name: values.astype(dtype) for name, values in others.items()}


@pytest.mark.parametrize("name", ["char", "short", "int", "long", "float", "double"])
def test_every_update_is_atomic_for_every_type(compile_kernels, name):
    """The bins are neighbours, so that narrow types contend for one word.

    An integer type shares a kernel with its unsigned one, since each build is slow.
    """
    kinds = [name, f"u{name}"] if name in INTEGERS else [name]
    updates = UPDATES | (INTEGER_UPDATES if name in INTEGERS else {})
    body = "".join(
        statement.format(s=f"{kind}s[{row}][i]", x=f"({kind}){x}") + ";"
        for kind in kinds
        for row, (statement, (_, x)) in enumerate(updates.items())
    )
    targets = ", ".join(f"out {kind} {kind}s[][]" for kind in kinds)
    kernel = compile_kernels(f"""
        kernel void k(int i<>, {name} x<>, {name} bit<>, {name} odd<>, {targets}) {{ {body} }}""").k
    i, operands = wholes(6007, np.int32, 0, 7), _operands(NUMBERS[name], 6007)
    before = [wholes((len(updates), 7), NUMBERS[kind], 1, 100) for kind in kinds]
    after = [each.copy() for each in before]
    kernel(i, operands["x"], operands["bit"], operands["odd"], *after)

    for kind, got, wanted in zip(kinds, after, before, strict=True):
        for row, (statement, (effect, operand)) in enumerate(updates.items()):
            values = operands[operand].view(wanted.dtype)
            effect.at(wanted[row], i, ~values if "~" in statement else values)
            np.testing.assert_array_equal(got[row], wanted[row], err_msg=f"{kind}: {statement}")
