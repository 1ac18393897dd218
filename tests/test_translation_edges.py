"""Corners where a pass's reasoning about values is easily wrong."""

import numpy as np
import pytest

import pystream as ps

INT = np.iinfo("int32")


def test_exact_floats_saturate_instead_of_wrapping():
    kernel = ps.compile("""
        kernel void k(int n<>, int a<>, out long power<>, out int sum<>, out int product<>) {
            float x = 0, y = a;
            for (int i = 0; i < n; i++) x += 1;
            power = x * x * x * x * x;
            sum = y * y + y * y;
            product = (y + y) * y;
        }""").k
    counts, numbers = [3, 5001, 7000], [-3, 30001, INT.min]
    power, total, product = kernel(np.int32(counts), np.int32(numbers))
    assert power.tolist() == [min(n**5, 2**63 - 1) for n in counts]
    assert total.tolist() == product.tolist() == [min(2 * a * a, INT.max) for a in numbers]


def test_a_large_integer_literal_has_a_shadow_too():
    kernel = ps.compile("""
        kernel void k(int a<>, out int2 r<>) { r = int2((float)16777217, (float)a + 16777217); }
    """).k
    assert kernel(np.int32([2])).tolist() == [[16777217, 16777219]]


def test_a_logical_fold_takes_the_truth_of_its_initial_value():
    module = ps.compile("""
        reduce void every(float x<>, reduce int r<>) { r = r && x > 0; }
        reduce void some(float x<>, reduce int r<>) { r = r || x > 0; }""")
    x = np.float32([1, 2, 3])
    assert [module.every(x, initial=2), module.every(x, initial=0)] == [1, 0]
    assert [module.some(-x, initial=4), module.some(-x, initial=0)] == [1, 0]


def test_a_truth_mixed_with_numbers_is_no_fold():
    with pytest.raises(ps.CompileError, match="cannot run in parallel"):
        ps.compile("reduce void k(short x<>, reduce int r<>) { r = (r != 0) | x; }")["k"]


def test_literals_with_integers_take_the_precision_that_they_meet():
    kernel = ps.compile("""
        kernel void k(int n<>, out double4 d<>, out float2 f<>, out double2 rounded<>) {
            d = double4(1.0 / n, -M_PI * n / (n + 4), sqrt(n), n > 5 ? 0.1 : n);
            f = float2(1.0 / n, 0.1 * n);
            rounded = double2((float)(0.1 * n), 0.1f * n);
        }""").k
    n = np.int32([3, 7, 2**24 + 1])
    d, f, rounded = kernel(n)
    wanted = [1 / n, -np.pi * n / (n + 4), np.sqrt(n), np.where(n > 5, 0.1, n)]
    assert d.T.tolist() == np.array(wanted).tolist()
    tenths = np.float32(0.1) * np.float32(n)
    assert f.T.tolist() == [(1 / np.float32(n)).tolist(), tenths.tolist()]
    assert rounded.T.tolist() == [tenths.tolist()] * 2


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        ("r.x += a.x * a.y;", [14, 0]),
        ("r.x += a.x * a.x;", [10, 0]),
        ("r.x -= a.x;", [-4, 0]),
        ("r.x += a.x;", [4, 2]),
        ("if (a.y > r.y) r.y = a.y;", [1, 4]),
    ],
)
def test_a_fold_with_an_untouched_component(body, wanted):
    kernel = ps.compile(f"reduce void k(float2 a<>, reduce float2 r<>) {{ {body} }}").k
    assert kernel(np.float32([[1, 2], [3, 4]])).tolist() == wanted


def test_a_fold_through_another_type_says_so():
    with pytest.raises(ps.CompileError, match="int accumulator is converted to float"):
        ps.compile("reduce void k(float a<>, reduce int r<>) { r += a; }")["k"]


def test_a_vector_spelt_with_bare_parentheses_is_warned_of():
    with pytest.warns(ps.CompileWarning, match="the comma operator drops this value"):
        ps.compile("kernel void k(float a<>, out float2 r<>) { r = (a, 1); }")


@pytest.mark.filterwarnings("error")
def test_a_cast_of_a_list_builds_a_vector_and_of_a_long_sum_repeats_it():
    kernel = ps.compile(f"""kernel void k(float a<>, out float2 listed<>, out float2 summed<>) {{
        listed = (float2)(a, 1);
        summed = (float2)({" + ".join(["a"] * 300)});
    }}""").k
    listed, summed = kernel([2])
    assert listed.tolist() == [[2, 1]]
    assert summed.tolist() == [[600, 600]]


def test_a_narrower_vector_is_padded_with_zeros():
    with pytest.warns(ps.CompileWarning, match="is padded with zeros"):
        m = ps.compile("""
            kernel void k(float3 p<>, out float4 r<>) {
                float4 w = 9;
                w = p;
                int4 whole = p.xy;
                r = w + whole;
            }""")
    assert m.k(np.float32([[1.5, 2, 3]])).tolist() == [[2.5, 4, 3, 0]]


def test_a_clamp_to_another_axis_names_another_element():
    source = "kernel void k(int i<>, out float4 s[]) { s[i].x = s[min(i, 3)].x + 1; }"
    s = np.arange(32, dtype="float32").reshape(8, 4)
    ps.compile(source).k(np.int32([6, 7]), s)
    assert s[:, 0].tolist() == [0, 4, 8, 12, 16, 20, 13, 13]


def test_a_vout_with_too_many_axes_is_refused_even_if_the_body_is_empty():
    axes = "[1]" * 6
    with pytest.raises(ps.CompileError, match="too many axes for a vout"):
        ps.compile(f"""
            struct Inner {{ float a{axes}; }};
            struct Outer {{ Inner b{axes}; }};
            kernel void k(vout[] Outer o<>) {{}}""")
