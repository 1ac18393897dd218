"""Flags, and && and || on any type, as folds."""

import numpy as np
import pytest
from meaning import assert_same

import pystream as ps

SOURCE = """
reduce void negative(float x<>, reduce float s<>) { if (x < 0) s = 1; }
reduce void clean(int x<>, reduce int s<>) { if (x < 0) s = 0; }
reduce void some(float x<>, reduce float s<>) { s = s || x; }
reduce void every(float x<>, reduce float s<>) { s = s && x; }
reduce void each(float3 x<>, reduce float3 s<>) { s = x < 0 ? -2.5 : s; }

struct Report { float total; short code; float spoilt; bool is_clean; };
reduce void report(float x<>, float limit, reduce Report r<>, reduce uchar ok<>, reduce half2 h<>) {
    r.total += x;
    if (x > limit) {
        r.code = -7;
        r.is_clean = false;
    } else if (x < -limit) {
        r.code = -7;
        r.spoilt = NAN;
    }
    ok = x == 3 ? 256 : ok;
    h = h || float2(x < 0, x > 100);
}

bool is_listed(int x, int list[]) {
    for (int i = 0; i < extent(list, 0); i++)
        if (list[i] == x) return true;
    return false;
}
reduce void search(int x<>, int list[], reduce int found<>, reduce float any_of<>,
                   reduce int all_of<>) {
    any_of = any_of || is_listed(x, list);
    all_of = all_of && is_listed(x, list);
    for (int i = 0; i < extent(list, 0); i++)
        if (list[i] == x) { found = 5; break; }
}
reduce void look_up(int i<>, int g[], reduce int found<>, reduce int most<>) {
    found = found || (i >= 0 && g[i] == 7);
    if (i >= 0 && g[i] > most) most = g[i];
}
"""


@pytest.fixture
def m(compile_kernels):
    return compile_kernels(SOURCE)


def _zeros_but(place, value, dtype):
    x = np.zeros(100_000, dtype)
    x[place] = value
    return x


def test_one_hit_sets_a_flag_wherever_it_is(m):
    for place in (0, 1, 17, 50_001, 99_999):
        assert m.negative(_zeros_but(place, -1, "f4")) == 1
        assert m.clean(_zeros_but(place, -1, "i4")) == 0
        assert m.some(_zeros_but(place, 0.25, "f4")) == 1
        assert m.every(_zeros_but(place, 3, "f4") - 3) == 0


@pytest.mark.parametrize("size", [0, 1, 4099])
def test_with_no_hit_a_flag_is_zero_unless_a_hit_would_be(m, size):
    x = np.full(size, 9)
    assert (m.negative(x), m.clean(x), m.some(0 * x), m.every(x)) == (0, 1, 0, 1)
    assert (m.negative(x, initial=4), m.clean(x, initial=-4)) == (4, -4)


def test_a_hit_replaces_the_initial_value(m):
    x = _zeros_but(777, -1, "i4")
    assert (m.negative(x, initial=4), m.clean(x, initial=-4)) == (1, 0)
    assert (m.some(0 * x, initial=0.5), m.every(x + 2, initial=0.5)) == (1, 1)


def test_flags_along_axes_in_scans_and_in_pieces(m):
    x = np.where(np.random.default_rng(0).random((67, 259, 3)) < 0.005, -1, 2).astype("f4")
    for axis in (0, 1):
        assert_same(m.each(x, axis=axis), np.where((x < 0).any(axis), -2.5, 0))
    line = x[..., 0].ravel()
    wanted = np.where(np.cumsum(line < 0), 1, 6)
    assert_same(m.negative.scan(line, initial=6), wanted)
    assert ps.chunked(m.clean, _zeros_but(500, -1, "i4"), initial=3, chunk_bytes=40_000) == 0
    assert ps.chunked(m.clean, _zeros_but(500, 1, "i4"), initial=3, chunk_bytes=40_000) == 3


def test_flags_beside_other_accumulators(m):
    r, ok, h = m.report(_zeros_but([5, 900], [3, -20], "f4"), 10)
    assert (r["total"], r["code"], r["is_clean"], ok, h.tolist()) == (-17, -7, True, 0, [1, 0])
    assert np.isnan(r["spoilt"])
    r, ok, h = m.report(_zeros_but(5, 200, "f4"), 10)
    assert (r.tolist(), ok, h.tolist()) == ((200, -7, 0, False), 1, [0, 1])


def test_a_condition_may_hold_a_loop(m):
    x = _zeros_but(4321, 8, "i4")
    assert m.search(x, [3, 8]) == (5, 1, 0)
    assert m.search(x, [8, 0]) == (5, 1, 1)
    assert m.search(x, [3, 4]) == (0, 0, 0)


def test_a_condition_may_hold_a_checked_read(compile_kernels):
    look_up = compile_kernels(SOURCE, checked=True).look_up
    assert look_up([-1, 2, 0, -5], [1, 9, 7]) == (1, 7)
    with pytest.raises(ps.BoundsError):
        look_up([-1, 3, 0], [1, 9, 7])


def test_a_flag_folded_into_its_like_leaves_the_first_element_the_rest():
    module = ps.compile("""reduce void k(float3 a<>, reduce float3 r<>) {
        r.y += a.y;
        if (a.z) r.z = 1;
    }""")
    assert module.k([[8, 1, 0], [9, 2, 1], [7, 3, 0]]).tolist() == [8, 6, 1]
