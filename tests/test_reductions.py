"""Reductions of both forms, and scans, against NumPy and plain Python loops."""

import functools
import itertools
import math

import numpy as np
import pytest
from meaning import SHAPES, SIZES, assert_same, noise, wholes

import pystream as ps

SOURCE = """
reduce void total(float x<>, reduce float s<>) { s += x; }
reduce void largest(float x<>, reduce float r<>) { if (x > r) r = x; }
reduce void keep_right(reduce int r, int x<>) { r = x; }

// Composing x -> ax + b does not commute, so any change of order changes the result.
reduce void compose(uint2 f<>, reduce uint2 r<>) { r = uint2(r.x * f.x, r.y * f.x + f.y); }

struct Best { float value; long at; };
reduce void best(Best b<>, reduce Best r<>) { if (b.value > r.value) r = b; }

reduce void by_table(int x<>, int table[][], int mask, reduce int r<>) { r = table[r][x] & mask; }

reduce void statistics(float a<>, float b<>, float limit, reduce float product<>,
                       reduce long count<>, reduce float2 range<>, reduce int last<>,
                       reduce bool any_zero<>) {
    product += a * b;
    if (a > limit) {
        count++;
        last = max(last, (int)position());
    }
    range.x = min(range.x, a);
    range.y = fmax(a, range.y);
    any_zero = any_zero || b == 0;
}

reduce void spellings(int x<>, reduce int a<>, reduce int b<>, reduce int c<>, reduce int d<>,
                      reduce int e<>, reduce int f<>, reduce int g<>, reduce int h<>,
                      reduce uchar i<>, reduce long j<>) {
    a -= x;
    b = x + b;
    c *= x | 1;
    d &= x | 0x7ffff0f0;
    e = e | x & 0x101;
    f ^= x;
    if (x < g) g = x;
    if (h <= x) h = x;
    i += x;
    for (int k = 0; k < (x & 3); k++) j += x;
}

reduce void identities(int x<>, reduce int sum<>, reduce float product<>, reduce uint all_of<>) {
    sum += x;
    product *= x;
    all_of &= x;
}
reduce void least_positive(float x<>, reduce float r<>, reduce short n<>) {
    if (x > 0) { r = min(r, x); n = min(n, (short)x); }
}
"""


@pytest.fixture
def m(compile_kernels):
    return compile_kernels(SOURCE)


def _maps(shape):
    return noise((*shape, 2), np.uint32) | np.uint32([1, 0])


def _then(r, f):
    return [r[0] * f[0] % 2**32, (r[1] * f[0] + f[1]) % 2**32]


def _composed(maps):
    return functools.reduce(_then, maps.reshape(-1, 2).tolist())


def test_sums_at_every_size(m):
    for size in [*SIZES, 1_000_003]:
        x = wholes(size)
        result = m.total(x)
        assert isinstance(result, np.float32)
        assert result == x.sum(dtype=np.float64)
    x = wholes((67, 259))
    assert m.total(ps.stream(x)[3::2, :4:-3]) == x[3::2, :4:-3].sum()


def test_sums_are_as_accurate_as_numpys_and_repeatable(m):
    with ps.full(2**25, 1, "float32") as s:
        assert m.total(s) == 2**25
        s.fill(0.1)
        assert m.total(s[: 2**24]) == pytest.approx(2**24 * float(np.float32(0.1)), rel=1e-6)
    x = np.abs(noise(1_000_003))
    results = {m.total(x).tobytes() for _ in range(5)}
    assert len(results) == 1
    assert m.total(x) == pytest.approx(math.fsum(x.tolist()), rel=1e-6)


def test_sums_along_a_long_axis_are_accurate_too(m):
    x = np.full((2**20, 3), 0.1, np.float32)
    wanted = 2**20 * float(x[0, 0])
    np.testing.assert_allclose(m.total(x, axis=0), wanted, rtol=1e-6)
    np.testing.assert_allclose(m.total(x.reshape(3, -1), axis=1), wanted, rtol=1e-6)


def test_max_skips_nan_and_needs_no_identity(m):
    assert m.largest(np.float32([-5, -3])) == -3
    assert m.largest(np.float32([-np.inf, np.nan])) == -np.inf
    assert np.isnan(m.largest(np.full(4099, np.nan, np.float32)))
    x = np.where(noise(4099, seed=1) > -1, np.float32(np.nan), noise(4099) - 10)
    assert m.largest(x) == np.nanmax(x)


def test_order_is_kept(m):
    assert m.keep_right(np.arange(1, 100_004)) == 100_003
    for size in [*SIZES[1:], 300_007]:
        maps = _maps((size,))
        assert_same(m.compose(maps), _composed(maps))
    maps = _maps((67, 259))
    assert_same(m.compose(ps.stream(maps)[::-1, 1::2]), _composed(maps[::-1, 1::2]))


def test_a_struct_accumulator_finds_the_first_maximum(m):
    candidates = np.zeros(10_007, m.dtype("Best"))
    candidates["value"], candidates["at"] = wholes(10_007, high=500), np.arange(10_007)
    winner = m.best(candidates)
    assert (winner["value"], winner["at"]) == (499, candidates["value"].argmax())


def test_the_general_form_takes_constants_and_gathers(m):
    x, table = wholes(4099, np.int32, 0, 8), np.add.outer(np.arange(8), np.arange(8))
    assert m.by_table(x, table, 7) == x.sum() % 8


def test_the_map_form_with_several_inputs_and_accumulators(m):
    for size in SIZES[3:]:
        a, b = wholes(size), wholes(size, low=-40, seed=1)
        product, count, extremes, last, any_zero = m.statistics(a, b, 2)
        assert (product, count, any_zero) == (a @ b, (a > 2).sum(), (b == 0).any())
        assert_same(extremes, [a.min(), a.max()])
        assert last == np.flatnonzero(a > 2)[-1]


def test_every_spelling_of_an_update(m):
    for size in (1, 17, 4099):
        x = noise(size, np.int32)
        total = x.sum(dtype=np.int32)
        wanted = [-total, total, np.prod(x | 1, dtype=np.int32)]
        wanted += [np.bitwise_and.reduce(x | 0x7FFFF0F0), np.bitwise_or.reduce(x & 0x101)]
        wanted += [np.bitwise_xor.reduce(x), x.min(), x.max(), int(total) % 256]
        assert list(m.spellings(x)) == [*wanted, (x.astype(np.int64) * (x & 3)).sum()]


def test_empty_folds(m):
    assert m.identities(np.zeros(0, np.int32)) == (0, 1, 2**32 - 1)
    assert_same(m.total(np.zeros((3, 0), np.float32), axis=1), [0, 0, 0])
    assert m.total(np.zeros((0, 3), np.float32), axis=1).shape == (0,)
    assert m.largest(np.zeros(0, np.float32), initial=-4) == -4
    assert m.keep_right(np.zeros(0, np.int32), initial=6) == 6
    for kernel in (m.largest, m.keep_right):
        with pytest.raises(ps.ShapeError):
            kernel(np.zeros(0, np.int32))


def test_a_min_that_is_never_updated(m):
    r, n = m.least_positive(np.full(97, -1, np.float32))
    assert np.isnan(r)
    assert n == 32767


def test_initial_comes_first_and_counts_once(m):
    maps, x = _maps((4099,)), wholes((67, 259))
    assert_same(m.compose(maps, initial=(3, 5)), _then([3, 5], _composed(maps)))
    assert m.total(x, initial=100) == x.sum() + 100
    np.testing.assert_array_equal(m.total(x, axis=0, initial=100), x.sum(0) + 100)


def test_sums_along_axes(m):
    for shape, axis in itertools.product([*SHAPES, (3, 20_011), (20_011, 3)], [0, -1]):
        x = wholes(shape)
        np.testing.assert_array_equal(m.total(x, axis=axis), x.sum(axis))
    x = wholes((5, 17, 3, 31))
    for axis in [1, (0, 2), (3, 1), (0, 1, 2, 3)]:
        result = m.total(ps.stream(x), axis=axis, keepdims=True)
        assert_same(result.numpy().astype(int), x.astype(int).sum(axis, keepdims=True))
    assert m.total(ps.stream(x), axis=(0, 1, 2, 3)).shape == ()


def test_order_is_kept_along_axes(m):
    maps = _maps((5, 131, 67))
    assert_same(m.compose(maps[0], axis=1), [_composed(row) for row in maps[0]])
    assert_same(m.compose(maps[0], axis=0), [_composed(maps[0, :, i]) for i in range(67)])
    assert_same(m.compose(maps, axis=(2, 0)), [_composed(maps[:, i]) for i in range(131)])


def test_a_target_gets_the_fold_of_each_block(m):
    x, maps = wholes((12, 35)), _maps((12, 35))
    for rows, columns in [(1, 1), (4, 5), (12, 1), (12, 35)]:
        target = ps.full((rows, columns), 99, "float32")
        assert m.total(x, target) is target
        wanted = x.reshape(rows, 12 // rows, columns, -1).sum((1, 3))
        np.testing.assert_array_equal(target, wanted)
    wanted = [[_composed(block) for block in np.hsplit(band, 5)] for band in np.vsplit(maps, 4)]
    assert_same(m.compose(maps, np.zeros((4, 5, 2), np.uint32)), wanted)
    with pytest.raises(ps.ShapeError):
        m.total(x, ps.zeros((5, 5)))


def test_scans(m):
    for size in [*SIZES, 1_000_003]:
        x = wholes(size)
        assert_same(m.total.scan(x).astype(int), np.cumsum(x.astype(int)))
    x = wholes((67, 259))
    for axis in (None, 0, 1):
        assert_same(m.total.scan(x, axis=axis).astype(int), np.cumsum(x.astype(int), axis))


def test_scans_keep_order(m):
    for size in (1, 17, 4099, 100_003):
        maps = _maps((size,))
        assert_same(m.compose.scan(maps), list(itertools.accumulate(maps.tolist(), _then)))


def test_the_general_form_may_not_use_positions():
    with pytest.raises(ps.CompileError):
        ps.compile("reduce void k(int x<>, reduce int r<>) { r = r * x + instance().x; }")


def test_checked_samples_even_a_step_that_is_vouched_for(compile_kernels):
    source = f"""{SOURCE} Attribute[Associative]
        reduce void halve(float x<>, reduce float r<>) {{ r = (r + x) / 2; }}"""
    module, maps = compile_kernels(source, checked=True), _maps((1009,))
    assert_same(module.compose(maps), _composed(maps))
    with pytest.raises(ps.Error, match="associative"):
        module.halve(noise(1009))


def test_the_map_form_is_recognised_whatever_the_value_is(compile_kernels):
    module = compile_kernels("""
        reduce void from_array(int a<>, reduce int r<>) {
            int forms[4] = {a, -a, 2 * a, 1};
            if (forms[a & 3] > r) r = forms[a & 3];
        }
        reduce void converted(int a<>, reduce ushort last<>, reduce uchar square<>,
                              reduce bool found<>, reduce ulong none<>) {
            if ((ushort)indexof(a).x > last) last = (ushort)indexof(a).x;
            if (mul_hi((uchar)a, (uchar)(double)a) > square)
                square = mul_hi((uchar)a, (uchar)(double)a);
            found = found || (bool)(a == 7 || (bool)indexof(a).y < 7);
            none = none & (ulong)(a ^ a);
        }""")
    a = np.int32([101, 2, 3])
    assert module.from_array(a) == 4
    assert module.converted(a) == (2, 101 * 101 >> 8, True, 0)


@pytest.mark.parametrize("update", ["r = max(r, abs(x));", "if (abs(x) > r) r = abs(x);"])
def test_an_extremum_must_fit_its_accumulator(update):
    source = "reduce void k(short x<>, reduce {} r<>) {{ {} }}"
    x = np.int16([-5, -32768, 9])
    with pytest.raises(ps.CompileError, match="'r' may get a value that short cannot hold"):
        ps.compile(source.format("short", update))
    assert ps.compile(source.format("ushort", update)).k(x) == 32768
    least = update.replace("max", "min").replace(">", "<")
    assert ps.compile(source.format("short", least)).k(x) == 5
