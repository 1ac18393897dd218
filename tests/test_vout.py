"""Outputs of variable length."""

import numpy as np
import pytest
from meaning import SIZES, assert_same, bounds_error, noise, wholes

import pystream as ps

SOURCE = """
kernel void above(float x<>, float limit, vout[1] float kept<>) {
    if (x > limit) { kept = x; push(kept); }
}
kernel void repeat(int n<>, vout[] long2 r<>) {
    r.x = position();
    for (int i = 0; i < n; i++) { push(r); r.y++; }
}
kernel void at_most_two(int n<>, vout[2] int r<>) { for (r = 0; r < n; r++) push(r); }

struct Entry { short value; uchar3 tag; };
kernel void split(int x<>, vout[1] int even<>, out int doubled<>, vout[2] Entry odd<>,
                  out int calls[]) {
    calls[0] += 1;
    doubled = 2 * x;
    if (x % 2 == 0) { even = x; push(even); return; }
    odd.value = x;
    push(odd);
    if (x < 0) discard;
    odd.tag.y = 5;
    push(odd);
}
"""


@pytest.fixture
def m(compile_kernels):
    return compile_kernels(SOURCE)


@pytest.mark.parametrize("limit", [-99, 0, 2, 99])
def test_a_filter_keeps_domain_order(m, limit):
    for size in [*SIZES, 1_000_003]:
        x = noise(size)
        assert_same(m.above(x, limit), x[x > limit])


def test_views_and_domains_flatten(m):
    x = noise((67, 259))
    kept = m.above(ps.stream(x).T, 0)
    assert isinstance(kept, ps.Stream)
    assert_same(kept, x.T[x.T > 0])
    part = x[3:-1, 5::2]
    assert_same(m.above(x, 0, domain=np.s_[3:-1, 5::2]), part[part > 0])


def test_any_number_of_pushes(m):
    n = wholes(1009, np.int32, -2, 6)
    n[500] = 10_000
    assert_same(m.repeat(n), [(i, turn) for i, count in enumerate(n) for turn in range(count)])


def test_pushes_that_depend_on_memory_that_the_kernel_changes(compile_kernels):
    m = compile_kernels("""
    kernel void drain(int n<>, out int flags[], vout[2] int r<>) {
        for (r = 0; r < n; r++) push(r);
        if (flags[position()] > 0) push(r);
        flags[position()] = 0;
    }""")
    n, flags = wholes(1009, np.int32, 0, 2), wholes(1009, np.int32, -5, 5)
    wanted = [r for count, flag in zip(n, flags, strict=True) for r in range(count + (flag > 0))]
    assert_same(m.drain(n, flags=flags)[-1], wanted)
    assert not flags.any()


def test_more_pushes_than_the_bound_are_reported(m):
    assert_same(m.at_most_two(np.int32([2, 0, 1, 2])), [0, 1, 0, 0, 1])
    bounds_error(m.at_most_two, np.int32([2, 0, 3, 2]))


def test_several_vouts_beside_other_outputs(m):
    x, calls = wholes(4099, np.int32), np.zeros(1, np.int32)
    even, doubled, odd, *_ = m.split(x, calls=calls)
    assert_same(even, x[x % 2 == 0])
    assert_same(doubled, np.where((x % 2 == 1) & (x < 0), 0, 2 * x))
    wanted = [(v, tag) for v in x.tolist() if v % 2 for tag in ([0] if v < 0 else [0, 5])]
    assert_same(np.column_stack([odd["value"], odd["tag"].sum(1, dtype=int)]), wanted)
    assert calls[0] == len(x), "a side effect must happen once, however many passes there are"


HEAVY = """
kernel void primes(int n<>, vout[1] int v<>) {
    for (int d = 2; d * d <= n; d++) if (n % d == 0) return;
    v = n;
    if (n > 1) push(v);
}
kernel void divisors(int n<>, out int calls<>, vout[BOUND] long2 v<>, vout[1] int none<>) {
    calls++;
    v.x = position();
    for (v.y = 2; v.y < n; v.y++) if (n % v.y == 0) push(v);
    none = n;
    if (n < 2) push(none);
}
"""


def test_a_filter_with_a_loop(compile_kernels):
    m = compile_kernels(HEAVY, defines={"BOUND": 10})
    sieve = [n for n in range(2, 100) if all(n % d for d in range(2, n))]
    for size in (0, 1, 17, 40_003):
        n = wholes(size, np.int32, -3, 99)
        assert_same(m.primes(n), n[np.isin(n, sieve)])


@pytest.mark.parametrize("bound", [10, ""], ids=["bounded", "unbounded"])
def test_a_search_that_pushes_what_it_finds(compile_kernels, bound):
    m = compile_kernels(HEAVY, defines={"BOUND": bound})
    n = wholes(40_003, np.int32, 0, 99)
    calls, d = np.ones_like(n), np.arange(2, 99)
    _, found, none = m.divisors(n, calls=calls)
    assert_same(found, np.argwhere((n[:, None] % d == 0) & (d < n[:, None])) + np.array([0, 2]))
    assert_same(none, n[n < 2])
    assert (calls == 2).all()
    if bound == 10:
        bounds_error(m.divisors, np.int32([6, 720, 4]))
