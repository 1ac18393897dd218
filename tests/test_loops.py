"""Loops that lose their clamps, or are unrolled, must still read and write just what they did."""

import itertools

import numpy as np
import pytest
import random_loops

import pystream as ps

pytestmark = pytest.mark.parametrize("schedule", ["cpu", "gpu"], indirect=True)

TOP, BOTTOM = 2**31 - 1, -(2**31)
INSTANCES = np.arange(37)


def wrapped(value):
    return (value - BOTTOM) % 2**32 + BOTTOM


def fenced(values):
    """A stream of `values` amid other numbers, which an access out of range would meet."""
    values = np.asarray(values)
    whole = ps.stream(np.pad(values, 64, constant_values=99_991))
    return whole, whole[(slice(64, -64),) * values.ndim]


# Each loop of the kernel, the counts that it goes through, and its subscript for instance x.
WALKS = [
    ("int k = a; k < b; k++", lambda a, b: range(a, b), "k + c"),
    ("int k = a; k < b; k++", lambda a, b: range(a, b), "x - k + c"),
    ("int k = b - 1; k >= a; k--", lambda a, b: range(b - 1, a - 1, -1), "k * c + 1"),
    ("int k = a; k <= b - 1; k += 3", lambda a, b: range(a, b, 3), "c - 2 * k"),
    ("long k = a; k < b; k++", lambda a, b: range(a, b), "x + (int)k"),
    ("uint k = 0; k < (uint)max(b - a, 0); k++", lambda a, b: range(b - a), "(int)k + c"),
]
SPANS = [(0, 0), (5, 2), (0, 1), (0, 100), (0, 101), (3, 64), (-1, 9), (-7, 0), (0, 63), (0, 64)]
SPANS += [(TOP - 12, TOP - 3), (BOTTOM + 1, BOTTOM + 9)]


def test_counted_loops_clamp_coordinates_and_report_indices(compile_kernels):
    loops = "".join(
        f"for ({head}) s{i} = s{i} * 3 + g[{subscript}];"
        for i, (head, _, subscript) in enumerate(WALKS)
    )
    source = f"""kernel void k(int a, int b, int c, int g[], out int o<>[{len(WALKS)}]) {{
        int x = instance().x, {", ".join(f"s{i} = 0" for i in range(len(WALKS)))};
        {loops}
        {"".join(f"o[{i}] = s{i};" for i in range(len(WALKS)))}
    }}"""
    kernel = compile_kernels(source).k
    values = np.random.default_rng(1).integers(0, 1000, 100, dtype="int32")
    _, g = fenced(values)
    for (a, b), c in itertools.product(SPANS, [0, 1, -1, 63, 99, 2**30, TOP, BOTTOM]):
        expected = np.zeros((len(INSTANCES), len(WALKS)), "int64")
        should_fault = False
        for i, (_, counts, subscript) in enumerate(WALKS):
            for k in counts(a, b):
                index = eval(subscript.replace("(int)", ""), {"k": k, "c": c, "x": INSTANCES})
                picked = values[np.clip(wrapped(index), 0, 99)]
                expected[:, i] = wrapped(expected[:, i] * 3 + picked)
                should_fault |= "x" not in subscript and not 0 <= wrapped(index) <= 99
        got, faulted = random_loops.outcome(kernel(a, b, c, g, domain=len(INSTANCES)))
        assert faulted == should_fault, f"a={a}, b={b}, c={c}"
        np.testing.assert_array_equal(got, expected, err_msg=f"a={a}, b={b}, c={c}")


def test_a_loop_that_instances_leave_early_stops_at_its_limit(compile_kernels):
    kernel = compile_kernels("""
        kernel void find(int wanted<>, int g[], out int place<>, out int sum<>) {
            int k;
            for (k = 0; k < extent(g, 0); k++) {
                if (g[k] == wanted) break;
                if (g[k] % 2) continue;
                sum += g[k];
            }
            place = k + g[min(k, extent(g, 0) - 1)];
        }""").find
    for length in [1, 4, 7, 50]:
        values = np.arange(length, dtype="int32") * 3
        place, total = kernel(INSTANCES, fenced(values)[1])
        ends = [next((k for k in range(length) if values[k] == x), length) for x in INSTANCES]
        assert place.numpy().tolist() == [k + values[min(k, length - 1)] for k in ends]
        assert total.numpy().tolist() == [values[:k:2].sum() for k in ends]


# `make simulate` sees the reads that these two could make beyond their arguments.
def test_a_loop_leaves_its_counters_as_each_instance_ended_it(compile_kernels):
    m = compile_kernels("""
        kernel void walk(int n<>, int start, int g[], out int3 r<>) {
            int i = 0, place = 3, sum = 0;
            while (i < n) {
                sum += g[place];
                place += 2;
                i++;
            }
            // This counter wraps before it passes its limit.
            for (int k = start; k <= 2147483647; k += 2) {
                if (k < 0) break;
                sum += 1000;
            }
            r = int3(i, place, sum);
        }""")
    n, g = INSTANCES * 7 % 23 - 2, np.arange(50) ** 2
    rounds = np.maximum(n, 0)
    sums = [g[3 : 3 + 2 * count : 2].sum() + 3000 for count in rounds]
    wanted = np.stack([rounds, 3 + 2 * rounds, sums], axis=-1)
    np.testing.assert_array_equal(m.walk(n, TOP - 4, g), wanted)


def test_a_subscript_that_is_itself_gathered_by_row(compile_kernels):
    kernel = compile_kernels("""
        kernel void shear(int n, int shift[], int g[][], out int o<>) {
            int x = instance().x, y = instance().y;
            for (int k = 0; k < n; k++)
                o += g[k][x + shift[y]];
        }""").shear
    grid, shift = np.arange(144, dtype="int32").reshape(3, 48), np.int32([0, 20, -1, 3, 2])
    y, x = np.indices((40, 32))
    expected = grid.sum(axis=0)[np.clip(x + shift[np.minimum(y, 4)], 0, 47)]
    np.testing.assert_array_equal(kernel(3, shift, grid, domain=(40, 32)), expected)


def test_reads_on_both_sides_of_a_loops_test(compile_kernels):
    kernel = compile_kernels("""
        kernel void k(int n, int row<>[16], out int o<>) {
            for (int k = 0;; k++) {
                int j = clamp(k, 0, 15);
                o += row[j];
                if (k >= n) break;
                o += 3 * row[j + 1];
            }
        }""").k
    rows = np.random.default_rng(5).integers(0, 99, (64, 16), dtype="int32")
    np.testing.assert_array_equal(kernel(15, rows), rows @ ([1] + [4] * 15))


def test_clamps_that_build_on_each_other_translate_at_once(compile_kernels):
    count = 40  # Following every path back from the last would take days.
    steps = "".join(
        f"int a{i} = min(a{i - 1} + a{i - 2} - a{i - 3}, n + {i});" for i in range(3, count)
    )
    kernel = compile_kernels(f"""
        kernel void k(int n, int g[], out int o<>) {{
            int a0 = instance().x, a1 = min(a0, n), a2 = max(a0, n - 9);
            {steps}
            o = g[a{count - 1}];
        }}""").k
    assert "__kernel" in kernel.opencl(30, np.zeros(4, "int32"), domain=64)


def test_the_code_for_a_deep_nest_grows_in_proportion(compile_kernels):
    def code_length(depth):
        level = "for (int k{1} = 0; k{1} < g[k{0}]; k{1}++) {{ o += g[k{1} + 1];"
        body = "int k0 = 0;" + "".join(level.format(i, i + 1) for i in range(depth)) + "}" * depth
        kernel = compile_kernels(f"kernel void k(int g[], out int o<>) {{ {body} }}").k
        return len(kernel.opencl(np.zeros(4, "int32"), domain=64))

    assert code_length(60) < 2.5 * code_length(30)


def test_writes_in_a_loop_are_still_checked(compile_kernels):
    kernel = compile_kernels("""
        kernel void mark(int a, int b, out int rows[][]) {
            for (int k = a; k < b; k++)
                rows[instance().x][k] = k;
        }""").mark
    for a, b in [(0, 20), (3, 9), (0, 21), (-1, 20)]:
        whole, rows = fenced(np.zeros((33, 20), "int32"))
        expected = whole.numpy()
        expected[64:-64, 64 + max(a, 0) : 64 + min(b, 20)] = range(max(a, 0), min(b, 20))
        kernel(a, b, rows, domain=33)
        if a < 0 or b > 20:
            with pytest.raises(ps.BoundsError, match=str(a if a < 0 else 20)):
                ps.sync()
        np.testing.assert_array_equal(whole.numpy(), expected)


WINDOWS = """
kernel void box(int r, int g[][], out int o<>) {
    int x = instance().x, y = instance().y, sum = 0;
    for (int j = -r; j <= r; j++)
        for (int i = -r; i <= j; i++)
            sum += g[y + j][x + i];
    o = sum;
}
kernel void dense(uchar g[][], out uchar o<>) {
    int x = instance().x, y = instance().y, sum = 0;
    for (int j = -1; j <= 1; j++)
        for (int i = -1; i <= 1; i++)
            sum += g[y + j][x + i];
    o = sum;
}"""


def window_sums(grid, shape, reaches):
    y, x = np.indices(shape)
    height, width = grid.shape
    return sum(
        grid[np.clip(y + j, 0, height - 1), np.clip(x + i, 0, width - 1)].astype("int64")
        for j, i in reaches
    )


def test_nested_loops_over_a_window(compile_kernels):
    kernel = compile_kernels(WINDOWS).box
    for shape, r in [((9, 70), 2), ((301, 259), 3), ((301, 259), 0), ((3, 40), 9)]:
        grid = np.random.default_rng(r).integers(0, 100, shape, dtype="int32")
        reaches = [(j, i) for j in range(-r, r + 1) for i in range(-r, j + 1)]
        got = kernel(r, fenced(grid)[1], domain=shape)
        np.testing.assert_array_equal(got.numpy(), window_sums(grid, shape, reaches))


@pytest.mark.parametrize("width", [16, 48, 64, 80])
def test_a_tile_of_a_stencil_clamps_where_the_gather_is_narrower(compile_kernels, width):
    grid = np.random.default_rng(2).integers(0, 256, (9, width), dtype="uint8")
    expected = window_sums(grid, (11, 64), itertools.product([-1, 0, 1], repeat=2)).astype("uint8")
    dense = compile_kernels(WINDOWS).dense
    np.testing.assert_array_equal(dense(ps.stream(grid), domain=(11, 64)).numpy(), expected)
    # The output is aligned here, but the positions are not.
    shifted = ps.zeros((11, 80), "uint8")[:, 13:77]
    dense(ps.stream(grid), shifted, domain=np.s_[:, 3:])
    np.testing.assert_array_equal(shifted.numpy()[:, 3:], expected[:, 3:])


@pytest.mark.parametrize("rows, inner, columns", [(3, 5, 2), (803, 19, 520), (803, 18, 515)])
def test_a_product_in_place(compile_kernels, rows, inner, columns):
    kernel = compile_kernels("""
        kernel void gemm(float a[][], float b[][], float c<>, out float o<>) {
            float sum = c;
            for (int k = 0; k < extent(a, 1); k++)
                sum += a[instance().y][k] * b[k][instance().x];
            o = sum;
        }""").gemm
    rng = np.random.default_rng(3)
    a, b, c = (
        rng.integers(0, 9, shape).astype("float32")
        for shape in [(rows, 20), (inner, columns), (rows, columns)]
    )
    result = ps.stream(c)
    kernel(ps.stream(a)[:, :inner], ps.stream(b), result, result)
    np.testing.assert_array_equal(result.numpy(), c + a[:, :inner] @ b)
    with pytest.raises(ps.BoundsError, match=f"range for 'b' on axis 0, of length {inner}"):
        kernel(ps.stream(a), ps.stream(b), result, result).numpy()


@pytest.mark.parametrize("kind, dtype", [("uchar", "uint8"), ("float", "f4"), ("double", "f8")])
def test_a_loop_along_each_instances_row(compile_kernels, kind, dtype):
    kernel = compile_kernels(f"""
        kernel void k({kind} row<>[], out uint o<>) {{
            uint hash = 0;
            for (int i = 0; i < extent(row, 0); i++)
                hash = hash * 31 + (uint)row[i];
            o = hash;
        }}""").k
    for length in [16, 160, 176]:
        rows = np.random.default_rng(4).integers(0, 256, (35, length)).astype(dtype)
        for used in [length, length - 3]:
            weights = np.uint32(31) ** np.arange(used, dtype="uint32")[::-1]
            expected = rows[:, :used].astype("uint32") @ weights
            np.testing.assert_array_equal(kernel(ps.stream(rows)[:, :used]).numpy(), expected)


@pytest.mark.parametrize("kind, dtype", [("short", "int16"), ("float", "float32")])
def test_transposing(compile_kernels, kind, dtype):
    m = compile_kernels(f"""
        kernel void flip({kind} g[][], out {kind} o<>) {{ o = g[instance().x][instance().y]; }}
        kernel void same({kind} x<>, out {kind} o<>) {{ o = x; }}""")
    grid = np.arange(40 * 48).reshape(40, 48).astype(dtype)
    for height, width in [(48, 40), (67, 56), (19, 32)]:
        y, x = np.indices((height, width))
        got = m.flip(ps.stream(grid), domain=(height, width)).numpy()
        np.testing.assert_array_equal(got, grid[np.minimum(x, 39), np.minimum(y, 47)])
    cube = grid.reshape(40, 2, 24)
    np.testing.assert_array_equal(m.same(ps.stream(cube).T).numpy(), cube.T)


@pytest.mark.parametrize("seed", [0, 1])
def test_random_loops_agree_with_the_plain_schedule(schedule, seed):
    random_loops.check(seed, [schedule])


def test_rounds_that_share_an_inner_loop_keep_their_order(compile_kernels):
    nearest = compile_kernels("""
        kernel void nearest(int point<>[], int centres[][], out int label<>, out int trail<>) {
            int least = 1000000;
            label = trail = 0;
            for (int c = 0; c < extent(centres, 0); c++) {
                int sum = c % 2, before = trail * 3;
                for (int k = 0; k < extent(centres, 1); k++)
                    sum += abs(point[k] - centres[c][k]);
                trail = before + sum;
                if (sum < least) { least = sum; label = c; }
            }
        }""").nearest
    rng = np.random.default_rng(0)
    for count, depth in [(1, 4), (7, 1), (8, 32), (19, 36), (32, 7)]:
        points, centres = (rng.integers(0, 3, (n, depth), "int32") for n in (70, count))
        sums = abs(points[:, None] - centres).sum(2) + np.arange(count) % 2
        label, trail = nearest(points, centres)
        np.testing.assert_array_equal(label, sums.argmin(1))
        np.testing.assert_array_equal(trail, wrapped(sums @ 3 ** np.arange(count)[::-1]))


@pytest.mark.parametrize("jump", ["", "if (g[k] == 7) break;"])
def test_loops_whose_ranges_overlap_take_only_their_own_rounds(compile_kernels, jump):
    kernel = compile_kernels(f"""
        kernel void walk(int a<>, int b<>, int g[], out int2 r<>) {{
            if (a % 5 == 1) return;
            int k, trail = 0;
            for (k = a; k < b; k++) {{
                {jump}
                trail = 3 * trail + g[k];
            }}
            r = int2(trail, k);
        }}
    """).walk
    rng = np.random.default_rng(5)
    values, near = rng.integers(0, 40, 500), rng.integers(0, 9, len(INSTANCES))
    _, g = fenced(values.astype("int32"))
    far = np.where(INSTANCES % 2, TOP - 30, BOTTOM) + near
    for starts in [
        2 * INSTANCES + near,
        12 * INSTANCES,
        near - 4,
        near + 480,
        TOP - 30 - near,
        far,
    ]:
        ends = np.clip(starts + rng.integers(-3, 22, len(starts)), BOTTOM, TOP)
        ends[np.fmod(starts, 5) == 1] = TOP  # These have returned, so nothing may wait for them.
        expected, should_fault = np.zeros((len(starts), 2), "int64"), False
        for i in np.flatnonzero(np.fmod(starts, 5) != 1):
            k, trail = starts[i], 0
            while k < ends[i]:
                should_fault |= not 0 <= k < len(values)
                picked = values[np.clip(k, 0, len(values) - 1)]
                if jump and picked == 7:
                    break
                k, trail = k + 1, wrapped(3 * trail + picked)
            expected[i] = trail, k
        bounds = (ps.stream(each, "int32") for each in (starts, ends))
        got, faulted = random_loops.outcome(kernel(*bounds, g))
        np.testing.assert_array_equal(got, expected)
        assert faulted == should_fault


def test_triangular_loops_take_only_their_own_rounds(compile_kernels):
    triangles = {
        "int k = a; k < x + b; k++": lambda x, a, b: range(a, x + b),
        "int k = a; k <= b - x; k++": lambda x, a, b: range(a, b - x + 1),
        "int k = x + a; k < b; k++": lambda x, a, b: range(x + a, b),
        "long k = max(a - x, 0); k <= b; k++": lambda x, a, b: range(max(a - x, 0), b + 1),
    }
    loops = "".join(
        f"for ({head}) s.{part} = 3 * s.{part} + g[x][k];"
        for head, part in zip(triangles, "xyzw", strict=True)
    )
    kernel = compile_kernels(f"""kernel void walk(short a, short b, int g[][], out int4 s<>) {{
        int x = instance().x;
        if (x % 5 != 1) {{ {loops} }}
    }}""").walk
    values = np.random.default_rng(6).integers(0, 40, (len(INSTANCES), 90))
    _, g = fenced(values.astype("int32"))
    for a, b in [(0, 0), (0, 50), (3, 20), (40, 9), (-2, 30), (1, 89), (20, -60)]:
        expected, should_fault = np.zeros((len(INSTANCES), 4), "int64"), False
        for x in INSTANCES[INSTANCES % 5 != 1]:
            for part, rounds in enumerate(triangles.values()):
                for k in rounds(x, a, b):
                    should_fault |= not 0 <= k < 90
                    picked = values[x, np.clip(k, 0, 89)]
                    expected[x, part] = wrapped(3 * expected[x, part] + picked)
        got, faulted = random_loops.outcome(kernel(a, b, g, domain=len(INSTANCES)))
        np.testing.assert_array_equal(got, expected)
        assert faulted == should_fault


def test_a_loop_down_columns_updates_each_once_however_many_there_are(compile_kernels):
    kernel = compile_kernels("""kernel void add(int g[][], out int total<>) {
        for (int k = 0; k < extent(g, 0); k++) total += g[k][instance().x];
    }""").add
    for width in [5, 16, 17, 47, 100, 1001]:
        values = np.arange(7 * width, dtype="int32").reshape(7, width)
        whole, totals = fenced(values[0])
        kernel(fenced(values)[1], totals)
        expected = np.pad(values[0] + values.sum(0), 64, constant_values=99_991)
        np.testing.assert_array_equal(whole.numpy(), expected)
