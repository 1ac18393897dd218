"""`s[i] = s[i] + 1` means `+=`, and only a scatter that positions subscript gives the domain."""

import re

import numpy as np
import pytest
from meaning import assert_same, wholes

import pystream as ps

COUNT = 20_011
BINS = wholes(COUNT, np.int32, 0, 3)
VALUES = wholes(COUNT, np.int32, -1000, 1000, seed=1)
HELPERS = """
    int bin_of(int i) { int bin = 0; while (bin < i) bin++; return bin; }
    int larger(int a, int b) { if (a > b) return a; return b; }
    void bump(out int count) { count = count + 1; }"""


def folded(ufunc, values, dtype="int32", where=slice(None)):
    result = np.ones(3, dtype)
    ufunc.at(result, BINS[where], np.broadcast_to(values, COUNT)[where].astype(dtype))
    return result


def sign_flips():
    return np.where(VALUES < 0, -1, 1)


# Each statement updates an `s` of its own, which starts as ones.
SUMS = [
    ("int", "s[i] = s[i] + 1;", folded(np.add, 1)),
    ("int", "s[i] = v + s[i];", folded(np.add, VALUES)),
    ("int", "s[i] = 2 + s[i] - v + i;", folded(np.add, 2 - VALUES + BINS)),
    ("int", "{ int j = i, old = s[j]; s[i] = old + 1; }", folded(np.add, 1)),
    (
        "int",
        "{ int o = s[i]; if (v < 0) s[i] = o - 1; else s[i] = o + 1; }",
        folded(np.add, sign_flips()),
    ),
    ("int", "s[bin_of(i)] = s[bin_of(i)] + 1;", folded(np.add, 1)),
    ("int", "bump(s[i]);", folded(np.add, 1)),
    ("int", "s[i] = s[i] + 1.0;", folded(np.add, 1)),
    ("int", "s[i] = s[i] + floor(v * 0.5f);", folded(np.add, VALUES // 2)),
    ("uchar", "s[i] = s[i] + v;", folded(np.add, VALUES, "uint8")),
    ("long", "s[i] = s[i] + v;", folded(np.add, VALUES, "int64")),
    ("float", "s[i] = s[i] + v * 0.5f;", folded(np.add, VALUES / 2, "float32")),
    ("float", "s[(float)i] = s[(float)i] - 1;", folded(np.add, -1, "float32")),
    ("half", "s[i] = s[i] + (v == 7);", folded(np.add, VALUES == 7, "float16")),
]
OTHERS = [
    ("int", "s[i] = v > 0 ? s[i] + 1 : s[i];", folded(np.add, VALUES > 0)),
    ("int", "{ int t = s[i]; if (v > 0) t++; s[i] = t; }", folded(np.add, VALUES > 0)),
    (
        "float",
        "{ float t = s[i]; for (int j = 0; j < i; j++) t += 2; s[i] = t; }",
        folded(np.add, 2 * BINS, "f4"),
    ),
    (
        "int",
        "{ int a = s[i], b = s[2 - i]; s[i] = a + 1; s[2 - i] = b - 1; }",
        folded(np.add, 1) - folded(np.add, 1)[::-1] + 1,
    ),
    (
        "fixed",
        "s[i] = s[i] + (x == 7) / 5.0f;",
        folded(np.add, (np.arange(COUNT) == 57) * 51, "u1"),
    ),
    ("int", "s[i] = s[i] * (v | 1);", folded(np.multiply, VALUES | 1)),
    ("int", "s[i] = s[i] / (v < 0 ? -1 : 1);", folded(np.multiply, sign_flips())),
    ("float", "s[i] = (v < 0 ? -1 : 1) * s[i];", folded(np.multiply, sign_flips(), "float32")),
    ("int", "s[i] = s[i] ^ v;", folded(np.bitwise_xor, VALUES)),
    ("int", "s[i] = s[i] | (v == 7) << 4;", folded(np.bitwise_or, (VALUES == 7) * 16)),
]
RISING = np.arange(COUNT) - 50
EXTREMES = [
    ("int", "s[i] = max(s[i], x);", folded(np.maximum, RISING)),
    ("float", "s[i] = fmin(-x, s[i]);", folded(np.minimum, -RISING, "float32")),
    ("int", "if (x > s[i]) s[i] = x;", folded(np.maximum, RISING)),
    ("short", "if (s[i] <= x) s[i] = x;", folded(np.maximum, RISING, "int16")),
    ("float", "if (-x < s[i]) s[i] = -x;", folded(np.minimum, -RISING, "float32")),
    ("int", "if (v > 0 && x > s[i]) s[i] = x;", folded(np.maximum, RISING, where=VALUES > 0)),
    ("int", "if (x > s[i] && v > 0) s[i] = x;", folded(np.maximum, RISING, where=VALUES > 0)),
    ("int", "if (x > s[bin_of(i)]) s[bin_of(i)] = x;", folded(np.maximum, RISING)),
    ("float", "s[i] = s[i] > x ? s[i] : x;", folded(np.maximum, RISING, "float32")),
    ("int", "s[i] = larger(x, s[i]);", folded(np.maximum, RISING)),
    ("int", "if (x <= s[i]) return; s[i] = x;", folded(np.maximum, RISING)),
]


def source_of(rows):
    scatters = "".join(f", out {kind} s{n}[]" for n, (kind, *_) in enumerate(rows))
    body = "\n".join(row[1].replace("s[", f"s{n}[") for n, row in enumerate(rows))
    return f"""{HELPERS}
        kernel void k(int i<>, int v<>{scatters}) {{ int x = instance().x - 50; {body} }}"""


@pytest.mark.parametrize("rows", [SUMS, OTHERS, EXTREMES], ids=["sums", "others", "extremes"])
def test_no_update_is_lost(compile_kernels, rows):
    results = compile_kernels(source_of(rows)).k(BINS, VALUES, *(np.ones_like(r[2]) for r in rows))
    for (_, statement, wanted), got in zip(rows, results, strict=True):
        assert_same(got, wanted, statement)


@pytest.mark.parametrize("row", SUMS + OTHERS + EXTREMES, ids=lambda row: row[1])
def test_each_form_is_atomic(row):
    """A race need not show on a few cores, so this looks for the plain store."""
    code = ps.compile(source_of([row]), optimize=False).k.opencl(BINS, VALUES, row[2].copy())
    assert re.search(r"atom(ic)?_\w+\(s0", code)
    assert not any(re.match(r" *s0\w*\[", line) for line in code.splitlines())


def test_vectors_structs_and_shared_arrays(compile_kernels):
    m = compile_kernels("""
        struct Cell { int count; float2 sum; };
        kernel void cells(int i<>, out Cell s[][]) {
            s[1][i].count = s[1][i].count + 1;
            s[1][i].sum = s[1][i].sum + float2(1, 2);
            Cell cell = s[0][i];
            cell.count++;
            cell.sum.x += 1;
            s[0][i].count = cell.count;
            s[0][i].sum.x = cell.sum.x;
            s[2][0].sum[i % 2] = s[2][0].sum[i % 2] + 1;
        }
        Attribute[GroupSize(64, 1, 1)]
        kernel void groups(int i<>, out int2 r<>) {
            shared int2 counts[3];
            counts[i] = counts[i] + int2(1, 2);
            syncGroup();
            r = counts[1];
        }""")
    copied, cells, chosen = m.cells(BINS, np.zeros((3, 3), m.dtype("Cell")))
    assert_same(copied["sum"][:, 0], np.bincount(BINS))
    assert_same(chosen["sum"][0], np.bincount(BINS % 2))
    assert_same(cells["count"], np.bincount(BINS))
    assert_same(cells["sum"], np.outer(np.bincount(BINS), [1, 2]))
    ones = (BINS[:640].reshape(10, 64) == 1).sum(axis=1)
    assert_same(m.groups(BINS[:640])[::64], np.outer(ones, [1, 2]))
    if ps.device().kind == "gpu":  # A CPU's thread runs a whole group, and needs no atomics.
        assert m.groups.opencl(BINS[:640]).count("atomic_add(") == 2


def test_an_instance_still_sees_its_own_writes_in_order(compile_kernels):
    kernel = compile_kernels("""
        kernel void k(int i<>, int j<>, out int s[]) {
            int old = s[i];
            s[j] = 100;
            s[i] = old + 1;
            old = s[i + 1];
            for (int k = 0; k < 3; k++) s[i + 1] = old + 1;
        }""").k
    i = np.int32([0, 2])
    assert_same(kernel(i, i, np.int32([5, 6, 7, 8])), [6, 7, 8, 9])


def test_a_sum_that_decides_a_loop_keeps_its_old_value(compile_kernels):
    kernel = compile_kernels("""
        kernel void k(int i<>, out int s[], out int marks[]) {
            int t = s[i];
            for (int j = 0; j < i; j++) t++;
            s[i] = t;
            for (int j = 0; j < 9; j++) { if (j >= t) break; marks[j] = 1; }
        }""").k
    s, marks = kernel([0, 1], np.int32([2, 5]), np.zeros(9, "int32"))
    assert (s.tolist(), marks.sum()) == ([2, 6], 6)


def test_only_launches_that_may_collide_pay_for_atomics(compile_kernels):
    add = compile_kernels("""
        kernel void add(float a<>, out float s[]) { s[instance().x] = s[instance().x] + a; }""").add
    a, s = ps.stream(wholes((900, 37))), ps.zeros(37, "float32")
    assert "ps_atomic" not in add.opencl(a[0], s)
    for rows in [a[0], a[0], a, a, a[0]]:
        add(rows, s)
    assert_same(s, 3 * a.numpy()[0] + 2 * a.numpy().sum(axis=0))


RACES = [
    "s[0] = s[0] * 0.5f + a;",
    "s[instance().x] = a - s[instance().x];",
    "s[i] = sqrt(s[i] + a);",
    "s[0] = s[0] + s[0] * a;",
    "for (int k = 0; k < 3; k++) s[k] = s[k] * a + 1;",
    "float slot = s[0]; s[0] = slot + 1; r = slot;",
    "if (a > s[0]) { s[0] = a; s[1] = i; }",
    "if (s[0] < 9) s[0] = s[0] + 1;",
    "s[1 + s[0]] = a; s[0]++;",
    "s[0] += 0.1f * (a - s[0]);",
]
HARMLESS = [
    "if (a > s[0]) atomic_max(s[0], a);",
    "if (s[0] < 0) s[1] += 1; s[0] = max(s[0], max(s[0], a));",
    "if (position() == 0) s[0] = s[0] * 0.5f + 1;",
    "if (s[0] == 0) s[0] = 1;",
    "if (instance().y == 0) s[instance().x] = 2 * s[instance().x] + (instance().x == 0);",
]
RACING = "kernel void k(float a<>, int i<>, out float s[], out float r<>) { %s }"


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("body", RACES)
def test_another_update_that_must_collide_is_refused(body, optimize):
    kernel, s = ps.compile(RACING % body, optimize=optimize).k, np.zeros(4, "float32")
    with pytest.raises(ps.ArgumentError, match="several instances update one element of 's'"):
        kernel(np.ones((3, 4), "float32"), np.int32([0, 1, 2, 3]), s)
    assert not s.any()
    assert "__kernel" in kernel.opencl(np.ones(1, "float32"), 0, s)


def test_a_broadcast_index_and_too_few_rows_collide_too():
    decay = ps.compile("""
        kernel void k(int i<>, float a<>, out float s[][]) {
            for (int c = 0; c < 16; c++) s[i][c] = 0.5f * s[i][c] + a;
        }""").k
    a, s = np.ones(5, "float32"), np.zeros((5, 16), "float32")
    for i, rows in [(2, s), ([0, 1, 2, 3, 0], s[:4])]:
        with pytest.raises(ps.ArgumentError, match="several instances"):
            decay(i, a, rows)
    assert_same(decay(range(5), a, s), np.ones((5, 16)))


def test_labels_spread_along_more_edges_than_nodes(compile_kernels):
    spread = compile_kernels("""
        kernel void k(int u<>, int v<>, out int labels[], out int changed[]) {
            int least = min(labels[u], labels[v]);
            if (labels[u] != labels[v]) changed[0] = 1;
            labels[u] = min(labels[u], least);
            labels[v] = min(labels[v], least);
        }""").k
    u, labels = np.arange(100) % 8, np.arange(10, dtype="int32")
    while spread(u, u + 2, labels, np.zeros(1, "int32"))[1].any():
        pass
    assert_same(labels, [0, 1] * 5)


@pytest.mark.parametrize("body", HARMLESS)
def test_one_that_need_not_collide_runs(body):
    s, _ = ps.compile(RACING % body).k(np.ones((3, 4), "float32"), 0, np.zeros(4, "float32"))
    assert_same(s, [1, 0, 0, 0])


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize(
    "body",
    [
        "s[g[position(0)]] += 1;",
        "s[g[instance().x] + instance().x] += w;",
        "s[(int)(g[instance().x] * 0.5f)] = 1;",
        "s[0] += g[instance().x];",
        "int k = 0; while (g[instance().x] > k) k++; s[k] += 1;",
        "t[instance().y][g[instance().x]] += 1;",
        "t[instance().x][0] += 1;",
        "s[instance().x % 4] += g[instance().x];",
        "s[position(0) / 250] += g[position(0)];",
        "s[instance().y] += g[instance().x];",
    ],
)
def test_a_scatter_that_data_subscripts_gives_no_domain(body, optimize):
    source = f"kernel void k(int g[], int w<>, out int s[], out int t[][]) {{ {body} }}"
    with pytest.raises(ps.ShapeError, match="domain="):
        ps.compile(source, optimize=optimize).k(BINS, 1, np.zeros(4, "i4"), np.zeros((2, 2), "i4"))


def test_what_gives_the_domain_then(compile_kernels):
    m = compile_kernels("""
        kernel void count(int g[], out int s[]) { s[g[position(0)]] += 1; }
        kernel void one(int i<>, out int s[]) { s[i] += 1; }
        kernel void second(int g[], out int total[], out int s[]) {
            int x = instance().x;
            total[0] += s[extent(s, 0) - 1 - x] = g[x];
        }""")
    assert_same(m.count(BINS, np.zeros(3, "int32"), domain=COUNT), np.bincount(BINS))
    assert_same(m.one(2, np.zeros(4, "int32")), [0, 0, 1, 0])
    total, backwards = m.second(VALUES, np.zeros(1, "int32"), np.zeros(9, "int32"))
    assert_same(backwards, VALUES[8::-1])
    assert_same(total, [VALUES[:9].sum()])
