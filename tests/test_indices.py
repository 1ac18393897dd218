"""An index out of range is an error, and a coordinate clamps."""

import numpy as np
import pytest
from meaning import assert_same, bounds_error, check_table, wholes

import pystream as ps

G = np.float32([10, 20, 30])
X = np.arange(37)

INDICES = {
    "input": "r = g[i];",
    "gathered": "r = g[all[instance().x]];",
    "local_array": "int a[2] = {instance().x, i}; r = g[a[1]];",
    "arithmetic": "r = g[max(i, -5) * 2 / 2];",
    "counter": "for (int k = min(i, 0); k <= i || k < 0; k++) r = g[k];",
    "after_a_position": "int j = instance().x; r = g[j]; j = i; r = g[j];",
    "chosen": "r = g[instance().x % 2 ? i : instance().x];",
    "followed": "int j = instance().x; for (int k = 0; k < 2; k++) { r = g[j]; j = all[j]; }",
    "helper": "r = at(g, i);",
    "table": "r = TABLE[i];",
    "component": "r = float3(10, 20, 30)[i];",
    "other_axis": "float a[2][3] = {{0}, {10, 20, 30}}; r = a[instance().x + 1][i];",
}
SOURCE = (
    "const float TABLE[3] = {10, 20, 30}; float at(float g[], int i) { return g[i]; }"
    + "".join(
        f"kernel void {name}(int i<>, int all[], float g[], out float r<>) {{ {body} }}\n"
        for name, body in INDICES.items()
    )
)


@pytest.mark.parametrize("name", INDICES)
def test_an_index_must_be_in_range(compile_kernels, name):
    kernel, i = compile_kernels(SOURCE)[name], np.full(37, 2, "int32")
    assert_same(kernel(i, i, G)[2:], [30] * 35)
    for wild in [-1, 3, 100]:
        i[21] = wild
        first = min(wild, 3) if name == "counter" else wild
        assert f"index {first} is out of range" in bounds_error(kernel, i, i, G)


def test_arguments_and_constants_are_indices(compile_kernels):
    m = compile_kernels("""
        kernel void argument(int k, float g[], out float r<>) { r = g[k]; }
        kernel void constant(float g[], out float r<>) { r = g[2]; }
        kernel void scatter(int k, out float s[], out float r<>) { r = s[k]; }
        reduce void fold(int i<>, float g[], reduce float r<>) { r += g[i]; }""")
    assert "index 3" in bounds_error(m.argument, 3, G, domain=37)
    assert "index 2" in bounds_error(m.constant, G[:2], domain=37)
    assert "index -1" in bounds_error(m.scatter, -1, G.copy(), domain=37)
    assert "index 3" in bounds_error(m.fold, X % 4, G)
    assert m.fold(X % 3, G) == G[X % 3].sum()


@pytest.mark.parametrize("count", [1, 17, 70_001])
def test_a_combining_step_checks_only_real_elements(compile_kernels, count):
    """Lanes with nothing to fold hold zeros, which this table does not take."""
    fold = compile_kernels("""
        reduce void k(int table[][], int x<>, reduce int r<>) { r = table[r - 1][x - 1]; }""").k
    table = np.add.outer(range(5), range(5)) % 5 + 1
    x = wholes((count, 19), np.int32, 1, 6)
    wanted = (x - 1).cumsum(axis=0) % 5 + 1
    assert_same(fold(table, x, axis=0), wanted[-1])
    assert_same(fold(table, x.T.copy(), axis=1), wanted[-1])
    assert_same(fold.scan(table, x[:, 0].copy()), wanted[:, 0])


def test_a_coordinate_clamps(compile_kernels):
    i = X % 11 - 5
    rows = [
        ("float", "g[x + i]", G[(X + i).clip(0, 2)]),
        ("float", "g[x + offsets[1]]", G[(X - 4).clip(0, 2)]),
        ("float", "g[position() / (i | 1)]", G[np.trunc(X / (i | 1)).astype(int).clip(0, 2)]),
        ("float", "g[(int)(i * 0.5f) + 1]", G[(np.trunc(i / 2).astype(int) + 1).clip(0, 2)]),
        ("float", "g[x % 2 ? x - 9 : 1]", G[np.where(X % 2, X - 9, 1).clip(0, 2)]),
        ("float", "window", sum(G[(X + k).clip(0, 2)] for k in (-1, 0, 1))),
    ]
    setup = (
        "int x = instance().x, k; float window; for (k = x - 1; k <= x + 1; k++) window += g[k];"
    )
    parameters = "int i<>, int offsets[], float g[]"
    check_table(compile_kernels, parameters, rows, i, [-5, -4], G, setup=setup)


def test_a_search_that_runs_off_the_end_stops(compile_kernels):
    m = compile_kernels("""
        kernel void find(int key<>, float g[], out int r<>) { while (g[r] != key) r++; }
        reduce void follow(int j<>, int next[], reduce int r<>) {
            do j = next[j]; while (j);
            r += j + 1;
        }""")
    assert_same(m.find(G[X % 3].astype("int32"), G), X % 3)
    assert "index 3" in bounds_error(m.find, X, G)
    assert "'g'" in bounds_error(m.find, X, G[:0])
    assert "index 2" in bounds_error(m.follow, X % 2, [0, 2])


def test_a_search_stops_in_a_reduction_whose_checks_hide_its_fold(compile_kernels):
    best = compile_kernels("""
        reduce void best(int key<>, float g[], reduce float r<>) {
            int j = 0;
            while (g[j] != key) j++;
            if (j > 0 && g[j - 1] > r) r = g[j - 1]; else r = r;
        }""").best
    assert best(np.int32([20, 30]), G) == 20
    assert "index 3" in bounds_error(best, np.int32([20, 5]), G)


def test_a_loop_with_a_bad_index_keeps_its_variables(compile_kernels):
    m = compile_kernels("""
        kernel void search(float g[], out float o<>) {
            for (int j = 0; g[j] >= 0; j++) o += 1;
        }
        kernel void bounded(float g[], out float o<>) {
            for (int i = 0; i < 6 && instance().x; i++) o += g[i] >= 0;
        }""")
    # The search ends after the round that reads g[3], but the counter bounds the other loop.
    for kernel, wanted in [(m.search, [14, 14]), (m.bounded, [10, 16])]:
        o = ps.stream(np.full(2, 10, "float32"))
        bounds_error(kernel, G, o)
        assert_same(o, wanted)


def test_only_a_read_that_runs_counts(compile_kernels):
    j = X % 5 - 2
    wanted = np.where(j >= 0, G[j], 0)
    rows = [
        ("float", "j >= 0 ? g[j] : 0", wanted),
        ("int", "j >= 0 && g[j] > 0", j >= 0),
        ("int", "j < 0 || g[j] < 0", j < 0),
        ("float", "safely(g, j)", wanted),
        ("float", "j > 9 ? w[3] : 0", 0),
    ]
    prelude = "float safely(float g[], int j) { if (j < 0) return 0; return g[j]; }"
    check_table(
        compile_kernels, "int j<>, float g[]", rows, j, G, prelude=prelude, setup="float w[3];"
    )


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize(
    "read", ["w[3]", "w[-1]", "w[k]", "v[3]", "row[3]", "TABLE[3]", "at(w, 3)", "w[3] += 1"]
)
def test_a_constant_past_a_fixed_length_does_not_compile(read, optimize):
    source = f"""const float TABLE[3] = {{1, 2, 3}}; float at(float g[], int i) {{ return g[i]; }}
        kernel void k(float3 v, float row<>[3], out float r<>) {{
            float w[3]; int k = 3; r = {read};
        }}"""
    with pytest.raises(ps.CompileError, match=r"index (3|-1) is out of range .* of length 3"):
        ps.compile(source, optimize=optimize)["k"]


EMPTY = """
kernel void loops(float g[], float row<>[], out float r<>) {
    r = 1;
    for (int k = 0; k < extent(g, 0); k++) r += g[k];
    for (float k = 0; k < extent(row, 0); k++) r += row[k];
    if (extent(g, 0)) r += g[instance().x];
}
kernel void by_index(int i<>, float g[][], out float r<>) { r = g[0][i]; }
kernel void by_position(float g[], out float r<>) { r = g[instance().x]; }
reduce void step(float g[], float x<>, reduce float r<>) {
    if (extent(g, 0) && g[0] < 0) r = min(r, x); else r = max(r, x);
}"""


def test_an_empty_array_is_an_error_only_if_it_is_read(compile_kernels):
    m, none = compile_kernels(EMPTY), np.zeros(0, "float32")
    result, rows = ps.zeros(37, "float32"), ps.zeros((37, 0), "float32")
    for g, wanted in [(none, 1), (none, 1), (G, 61 + G[X.clip(0, 2)]), (none, 1)]:
        assert_same(m.loops(ps.stream(g), rows, result), np.broadcast_to(wanted, 37))
    assert m.step(none, np.float32(X)) == 36
    for i in [0, -1]:
        assert "on axis 1, of length 0" in bounds_error(m.by_index, [i], none[None])
    assert "of length 0" in bounds_error(m.by_position, none, domain=5)


CHAIN = """
kernel void first(int i<>, int g[], out int r<>) { r = g[i]; }
kernel void second(int i<>, int h[], out int r<>) { r = h[i]; }
reduce void total(int i<>, int g[], reduce int r<>) { r += g[i]; }"""


def test_kernels_that_check_indices_merge_and_name_the_one_at_fault():
    m, i = ps.compile(CHAIN), ps.stream(X % 3, "int32")
    chain = ps.fuse(lambda g, h: m.total(m.second(m.first(i, g), h), g, keepdims=True))
    good, bad = ps.stream([2, 0, 1], "int32"), ps.stream([2, 0, 7], "int32")
    with ps.profile() as profile:
        assert_same(chain(good, good), [(X % 3).sum()])
    assert "first+second+total" in str(profile)
    assert "in first" in bounds_error(chain, good[:2], good)
    assert "in second" in bounds_error(chain, bad, good)
    assert "in total" in bounds_error(chain, good, bad)
