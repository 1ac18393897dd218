"""assert, and the position and the helper calls that a kernel's errors name."""

import pickle

import numpy as np
import pytest

import pystream as ps

SOURCE = """
    float positive(float x) { assert(x > 0); return x; }
    float root(float x) { return sqrt(positive(x)); }
    float look(float g[], int i) { return g[i]; }

    kernel void twice(float x<>, out float r<>) { r = 2 * x; }
    kernel void roots(float x<>, out float r<>) { r = root(x); }
    reduce void total(float x<>, reduce float s<>) { s += root(x); }
    kernel void rows(float x[][], out float r<>) {
        for (int i = 0; i < extent(x, 1); i++) r += root(x[position()][i]);
    }
    kernel void take(int i<>, float g[], out float r<>) { r = look(g, i); }
"""


def ones_but_at(position, shape=(9, 53)):
    x = np.ones(shape, "float32")
    x[position] = -1
    return x


def failure(function, *arguments, kind=ps.AssertError, **options):
    with pytest.raises(kind) as caught:
        np.asarray(function(*arguments, **options))
    return caught.value


@pytest.mark.parametrize("name", ["roots", "total"])
def test_an_assertion_names_its_instance(compile_kernels, name):
    kernel = getattr(compile_kernels(SOURCE), name)
    assert np.sum(kernel(np.ones((9, 53), "float32"))) == 9 * 53
    for position in [(0, 0), (3, 17), (8, 52)]:
        assert failure(kernel, ones_but_at(position)).position == position


def test_an_assertion_in_a_loop(compile_kernels):
    rows = compile_kernels(SOURCE).rows
    assert failure(rows, ones_but_at((70, 40), (99, 53)), domain=99).position == (70,)


def test_positions_hold_in_views_merges_and_blocks():
    m, x = ps.compile(SOURCE), ones_but_at((3, 17))
    assert failure(m.roots, ps.stream(x).T).position == (17, 3)
    fused = ps.fuse(lambda s: m.total(m.twice(m.roots(m.twice(s)))))
    assert failure(fused, ps.stream(x)).position == (3, 17)
    large = ones_but_at((900, 5), (1000, 64))
    assert failure(ps.chunked, m.roots, large, chunk_bytes=1 << 16).position == (900, 5)


def test_each_queued_launch_keeps_its_own_shape():
    m, sound, bad = (
        ps.compile(SOURCE),
        ps.stream([[1] * 7] * 5, "f4"),
        ps.stream(ones_but_at((3, 17))),
    )
    assert failure(lambda: [m.roots(sound), m.roots(bad), m.roots(sound)][1]).position == (3, 17)


def test_the_error_shows_the_calls_and_can_be_pickled():
    error = failure(ps.compile(SOURCE).roots, ones_but_at((3, 17)))
    assert isinstance(error, ps.Error)
    assert isinstance(error, AssertionError)
    assert error.position == pickle.loads(pickle.dumps(error)).position == (3, 17)
    parts = ["roots at position (3, 17)", "assert(x > 0)", "in 'positive'", "in 'root'"]
    places = [str(error).index(part) for part in parts]
    assert places == sorted(places)


def test_a_bounds_error_names_its_instance_and_calls(compile_kernels):
    take = compile_kernels(SOURCE).take
    for shape, position in [((9, 53), (3, 17)), ((700, 1024), (699, 1023)), ((1, 5), (0, 0))]:
        bad = ps.stream(ones_but_at(position, shape), "int32")
        error = failure(take, bad, [1, 2], kind=ps.BoundsError)
        assert error.position == position
        assert "in 'look'" in str(error)
        assert failure(take, bad.T, [1, 2], kind=ps.BoundsError).position == position[::-1]


CHECKS = {
    "scatter": "kernel void k(int i<>, float g[], out float s[]) { s[i] += g[0]; }",
    "fold": "reduce void k(int i<>, float g[], reduce float s<>) { s += g[i]; }",
    "push": "kernel void k(int i<>, float g[], vout[] float s<>) { s = g[i]; push(s); }",
    "loop": """kernel void k(int i<>, float g[], out float s<>) {
        for (int j = 0; j < 40; j++) s += g[j == 33 ? i : j & 1];
    }""",
    "ragged": """kernel void k(int i<>, float g[], out float s<>) {
        for (int j = i; j < i + 20 + instance().x % 7; j++) s += g[j];
    }""",
    "stencil": """kernel void k(int all[][], float g[], out float s<>) {
        int2 at = instance().xy;
        s = g[all[at]] + all[at + int2(0, 1)] + all[at - int2(0, 1)];
    }""",
}


@pytest.mark.parametrize("form", CHECKS)
def test_every_form_of_kernel_locates_a_bad_index(compile_kernels, form):
    kernel, g = compile_kernels(CHECKS[form]).k, ps.zeros(64, "float32")
    for position in [(0, 0), (33, 67), (34, 66), (299, 1023)]:
        arguments = [ps.stream(ones_but_at(position, (300, 1024)), "int32"), g]
        arguments += [g.copy()] * (form == "scatter")
        options = {"domain": (300, 1024)} if form == "stencil" else {}
        assert failure(kernel, *arguments, kind=ps.BoundsError, **options).position == position


def test_a_check_that_instances_share_names_one_that_reached_it(compile_kernels):
    kernel = compile_kernels("""
        kernel void k(int i, float x<>, float g[], out float r<>) { if (x < 0) r = sin(g[i]); }
        kernel void all(int i, float x<>, float g[], out float r<>) { r = x + g[i]; }
    """)
    x = ones_but_at((3, 17))
    assert failure(kernel.k, 5, x, [1, 2], kind=ps.BoundsError).position == (3, 17)
    row, column = failure(
        kernel.all, 5, x, [1, 2], domain=np.s_[4:6, 20:], kind=ps.BoundsError
    ).position
    assert 4 <= row < 6 and 20 <= column < 53


def test_an_assertion_about_a_running_total_is_refused():
    with pytest.raises(ps.CompileError, match="cannot run in parallel"):
        ps.compile("reduce void k(int x<>, int y<>, reduce int s<>) { assert(s < 9); s += x * y; }")
