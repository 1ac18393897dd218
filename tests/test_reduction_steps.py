"""Combining steps: which are refused, which are mended, and which are sampled at each launch."""

import functools
import itertools
import math
import pickle
import re

import numpy as np
import pytest
from meaning import assert_same, noise, wholes

import pystream as ps

TYPES = """
struct Moments { float n, mean, m2; };
struct Best { float value; int at; };
struct Matrix { float m[3][3]; };
const uchar KLEIN[4][4] = {{0, 1, 2, 3}, {1, 0, 3, 2}, {2, 3, 0, 1}, {3, 2, 1, 0}};
"""
EUCLID = "int b = x; while (b != 0) { int rest = s % b; s = b; b = rest; }"
MERGE = """float n = s.n + x.n, d = x.mean - s.mean;
    s.m2 += x.m2 + d * d * s.n * x.n / ({0}); s.mean += d * x.n / ({0}); s.n = n;"""
PRODUCT = """Matrix t;
    for (int i = 0; i < 3; i++) for (int j = 0; j < 3; j++) for (int k = 0; k < 3; k++)
        t.m[i][j] += s.m[i][k] * x.m[{0}];
    s = t;"""


def _source(kind, body, extras="", head=""):
    return f"{TYPES}{head} reduce void fold({kind} x<>, {extras} reduce {kind} s<>) {{ {body} }}"


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("float", "s = 0.9 * s + 0.1 * x;"),
        ("float", "s = 0.999999 * s + x;"),
        ("double", "s = 0.99999999 * s + x;"),
        ("float", "s = x - s;"),
        ("float", "s = max(s + x, 0);"),
        ("float", "s = round(s + x);"),
        ("float", "s = min(s + x * x, 100);"),
        ("float", "s = clamp(s + x, -5000, 5000);"),
        ("float", "s = x == -9999 ? 0 : s + x;"),
        ("float", "if (s < 1e6) s += x;"),
        ("float", "if (x < 0) s = 1; else if (x > 100) s = 2;"),
        ("float", "s = sin(s) + x;"),
        ("float", "s = rate * s + (1 - rate) * x;"),
        ("float", "if (x < 0) s = rate;"),
        ("float", "if (x < rate) s = 1 - rate;"),
        ("int", "s = (s + x) % 7;"),
        ("int", "s += popcount(s & x) + clz(s);"),
        ("int", EUCLID),
        ("uint", "s = s * 31 + x;"),
        ("uint", "s = s * x % 1000000007;"),
        ("uint", "s = as_uint(as_float(s) * 2) ^ x;"),
        ("ulong", "s = mul_hi(s << 62, x << 61) + x;"),
        ("uchar", "s = KLEIN[s & 3][x & 3] / 2;"),
        ("bool", "s = !(s && x);"),
        ("float3", "s = cross(s, x);"),
        ("float2", "s = normalize(s + x);"),
        ("Best", "if (x.value > s.value + 1e-3) s = x;"),
        ("Moments", MERGE.format("2")),
        ("Matrix", PRODUCT.format("j][k")),
    ],
)
def test_a_step_that_is_not_associative_is_refused(kind, body, optimize):
    with pytest.raises(ps.CompileError, match=r"'fold' is not associative.*Attribute\[Associative"):
        ps.compile(_source(kind, body, "float rate,"), optimize=optimize)


@pytest.mark.parametrize(
    ("body", "step"),
    [
        ("s = 0.9 * s + 0.1 * x;", lambda s, x: 0.9 * s + 0.1 * x),
        ("s = x == 1234.5 ? 2 * s : s + x;", lambda s, x: 2 * s if x == 1234.5 else s + x),
    ],
)
def test_the_error_shows_a_true_counterexample(body, step):
    with pytest.raises(ps.CompileError) as caught:
        ps.compile(_source("float", body))
    shown = re.search(
        r"elements (\S+), (\S+) and (\S+) give (\S+) .* but (\S+) ", str(caught.value)
    )
    a, b, c, early, late = map(float, shown.groups())
    assert early != late
    assert (early, late) == pytest.approx((step(step(a, b), c), step(a, step(b, c))))


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("float", "if (x > s || isnan(x)) s = x;"),
        ("float", "if (abs(x) > abs(s)) s = x;"),
        ("float", "s = log(exp(s) + exp(x));"),
        ("double", "s = max(s, x) + log1p(exp(-abs(s - x)));"),
        ("float", "float m = max(s, x); s = m <= -1e30 ? m : m + log(exp(s - m) + exp(x - m));"),
        ("float", "s = 0.693147f * log2(exp2(s * 1.442695f) + exp2(x * 1.442695f));"),
        ("float", "s = (s + x) / (1 + s * x);"),
        ("float", "s = 1 - (1 - s) * (1 - x);"),
        ("float", "s = atan2(sin(s + x), cos(s + x));"),
        ("float", "s = copysign(min(abs(s), abs(x)), s * x);"),
        ("fixed", "s = min(s + x, 1);"),
        ("uchar", "s = min(s + x, 255);"),
        ("uchar", "s = KLEIN[s & 3][x & 3];"),
        ("ulong", "s = s * x % 1000000007;"),
        ("uint", "uint b = x; while (s != b) { if (s > b) s -= b; else b -= s; }"),
        ("int", "s = abs(s);" + EUCLID.replace("= x", "= abs(x)")),
        ("float2", "s = float2(s.x * x.x, s.y * x.x + x.y);"),
        ("float2", "float m = max(s.x, x.x); s = float2(m, s.y * exp(s.x-m) + x.y * exp(x.x-m));"),
        ("float4", "s += (1 - s.w) * x;"),
        ("Best", "if (x.value > s.value || (x.value == s.value && x.at < s.at)) s = x;"),
        ("Moments", MERGE.format("n")),
        ("Matrix", PRODUCT.format("k][j")),
    ],
)
def test_an_associative_step_needs_no_mark_and_no_sampling(kind, body):
    code = ps.compile(_source(kind, body)).fold.opencl()
    assert "an ordered fold" in code
    assert "ps_sample" not in code


@pytest.mark.parametrize("divisor", ["n", "max(n, 1)", "n + 1e-6"])
def test_variances_merge(divisor):
    module = ps.compile(_source("Moments", MERGE.format(divisor)))
    for x in (noise(4099) + 3, np.full(4099, 0.1, "f4")):
        parts = np.zeros(len(x), module.dtype("Moments"))
        parts["n"], parts["mean"] = 1, x
        assert module.fold(parts)["m2"] / len(x) == pytest.approx(x.var(), rel=1e-3, abs=1e-9)


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        ("if (isnan(x) || abs(x) > s) s = abs(x);", lambda x: np.maximum.accumulate(abs(x))),
        ("if (isnan(x) || abs(x) < s) s = abs(x);", lambda x: np.minimum.accumulate(abs(x))),
        ("s = min(s + x * x, 1e30);", lambda x: np.fmin(np.cumsum(x * x), np.float32(1e30))),
        ("s = abs(x);", abs),
        ("s = x + 1;", lambda x: x + 1),
        ("s = sqrt(s * s + x * x);", lambda x: np.sqrt(np.cumsum(x * x))),
        ("s = s > 0 || x > 0;", lambda x: np.cumsum(x > 0) > 0),
    ],
)
def test_what_a_step_does_to_its_input_it_does_to_every_element(body, wanted):
    fold = ps.compile(_source("float", body)).fold
    for x in map(np.float32, ([-9], [-9, 1, 2], [2, -9, np.nan], wholes(4099))):
        np.testing.assert_allclose(fold(x), wanted(x)[-1], rtol=1e-5)
    np.testing.assert_allclose(fold.scan(x[5:] - 9), wanted(x[5:] - 9), rtol=1e-5)


def test_a_mapped_step_takes_an_initial_value_and_runs_in_pieces():
    fold = ps.compile(_source("float", "s = min(s + x * x, 1e30);")).fold
    x = wholes(10_007)
    assert fold(x, initial=-5) == x @ x - 5
    assert ps.chunked(fold, x, chunk_bytes=4000) == x @ x


def test_one_field_of_a_struct_may_be_mapped():
    body = "if (abs(x.value) > s.value) { s.value = abs(x.value); s.at = x.at; }"
    module = ps.compile(_source("Best", body))
    candidates = np.zeros(4099, module.dtype("Best"))
    candidates["value"], candidates["at"] = noise(4099), np.arange(4099)
    for place in (0, 1000):
        candidates["value"][place] = -50 - place
        assert module.fold(candidates).tolist() == (50 + place, place)


SAMPLED = """
reduce void masked(uint x<>, uint mask, reduce uint s<>) { s = (s + x) & mask; }
reduce void by_table(int x<>, int table[][], reduce int s<>) { s = table[s][x]; }
reduce void saturated(float2 x<>, reduce float2 s<>) { s = min(s + x, 4); }
kernel void low_bits(uint x<>, out uint r<>) { r = x & 7; }
"""


def _not_associative():
    return pytest.raises(ps.ArgumentError, match="not associative")


def test_a_step_with_arguments_or_gathers_is_sampled(compile_kernels):
    module, x = compile_kernels(SAMPLED), wholes(4099, np.int32, 0, 8)
    sums, differences = (op.outer(range(8), range(8)) % 8 for op in (np.add, np.subtract))
    assert module.masked(x, 7) == module.by_table(x, sums) == x.sum() % 8
    with _not_associative():
        module.masked(x, 5)
    with _not_associative():
        module.by_table(x, differences)
    with _not_associative():
        module.by_table(x[:4096].reshape(64, 64), differences, axis=0)
    with _not_associative():
        module.by_table([1, 2], differences, initial=3)


def test_scans_are_sampled(compile_kernels):
    masked, x = compile_kernels(SAMPLED).masked, wholes((67, 259), np.uint32, 0, 8)
    for axis in (None, 0):
        assert_same(masked.scan(x, 7, axis=axis), np.cumsum(x, axis) % 8)
        with _not_associative():
            masked.scan(x, 5, axis=axis)


def test_a_step_that_holds_only_for_positive_values_is_sampled():
    saturated = ps.compile(SAMPLED).saturated
    assert saturated([[1, 0], [2, 1], [3, 2]]).tolist() == [4, 3]
    with _not_associative():
        saturated([[3, 0], [3, 0], [-3, 0]])


def test_pieces_and_fused_calls_are_sampled():
    module, x = ps.compile(SAMPLED), wholes(10_007, np.uint32, 0, 8)
    fused = ps.fuse(lambda stream, mask: module.masked(module.low_bits(stream), mask))
    for _ in range(3):
        assert int(fused(ps.stream(x), 7)) == x.sum() % 8
    assert ps.chunked(module.masked, x, 7, chunk_bytes=4000) == x.sum() % 8
    with _not_associative():
        int(fused(ps.stream(x), 5))
    with _not_associative():
        ps.chunked(module.masked, x, 5, chunk_bytes=4000)


def test_the_attribute_vouches_for_a_step():
    fold = ps.compile(_source("int", EUCLID, head="Attribute[Associative]")).fold
    x = wholes(4099, np.int32, 1, 50) * 91
    assert fold(x) == functools.reduce(math.gcd, x.tolist())
    assert_same(fold.scan(x), list(itertools.accumulate(x.tolist(), math.gcd)))
    source = _source("int", "s = (s + x) % m;", "int m,", head="Attribute[Associative]")
    assert ps.compile(source).fold(x, 1000) == x.sum() % 1000


@pytest.mark.parametrize(
    ("head", "complaint"),
    [
        ("Attribute[Associative, GroupSize(4)]", "a reduction cannot have a GroupSize"),
        ("Attribute[GroupSize(4)] Attribute[Associative]", "a reduction cannot have a GroupSize"),
        ("Attribute[GroupSize(4), GroupSize(2)]", "only one GroupSize"),
        ("Attribute[Asociative]", "expected 'GroupSize' or 'Associative'"),
        ("Attribute[Associative] kernel void k(out int r<>) {}", "is for reductions"),
    ],
)
def test_misplaced_attributes(head, complaint):
    with pytest.raises(ps.CompileError, match=complaint):
        ps.compile(_source("int", EUCLID, head=head))


def test_the_lexer_knows_the_attribute():
    token = pytest.importorskip("pygments.token")
    from pystream._language.lexer import BrookLexer

    assert (token.Name.Builtin, "Associative") in BrookLexer().get_tokens("Attribute[Associative]")


def test_a_step_that_never_ends_still_translates():
    fold = ps.compile(_source("int", "do s = 2 * s * x; while (s % 2 == 0);")).fold
    assert "ps_sample" in fold.opencl()


class _EarlierPickle:
    """What a module, or one of its kernels, was pickled as while `mean` still compiled."""

    SOURCE = """reduce void mean(float x<>, reduce float s<>) { s = (s + x) / 2; }
        reduce void total(float x<>, reduce float s<>) { s += x; }"""

    def __init__(self, kernel):
        self.kernel = kernel

    def __reduce__(self):
        recipe = (self.SOURCE.encode(), b"<string>", (), (), False, False, True, ())
        return ps._compile._unpickle, (1, recipe, self.kernel)


def test_an_earlier_pickle_opens_and_only_its_refused_kernel_raises():
    pickled = pickle.dumps([*map(_EarlierPickle, (None, "mean", "total"))])
    module, mean, total = pickle.loads(pickle.dumps(pickle.loads(pickled)))
    assert module.total([1, 2, 3]) == total([1, 2, 3]) == 6
    for use in (lambda x: module.mean(x), mean, mean.scan):
        with pytest.raises(ps.CompileError, match="'mean' is not associative"):
            use([1, 2, 3])
