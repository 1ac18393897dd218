"""Integers and positions that are too large for the float or the int that they pass through."""

import numpy as np
import pytest
from meaning import assert_same, check_table, noise
from processes import run_python

import pystream as ps

pytest_plugins = ["shim"]

N = np.append(noise(97, np.int32) // 4, np.int32([100000002, 1000000001, 16777217, 10, 3, 0, -7]))


def test_arithmetic_that_is_compared_or_becomes_an_integer_is_as_in_c(compile_kernels):
    x = (N * 0.5).astype("float32")
    rows = [
        ("int", "n * 0.5", np.trunc(N * 0.5)),
        ("long", "n * 0.3 + 0.1", np.trunc(N * 0.3 + 0.1)),
        ("long", "n + 16777217.0", N + 16777217),
        ("int", "floor(n / 3.0)", N // 3),
        ("int", "sqrt(abs(n))", np.trunc(np.sqrt(abs(N)))),
        ("int2", "int2(n, 1) * 0.5", np.stack([np.trunc(N * 0.5), 0 * N], axis=1)),
        ("int", "same(n > 0 ? n * 0.1 : 0.5)", np.trunc(np.where(N > 0, N * 0.1, 0))),
        ("int", "scaled", np.trunc(N * 0.7)),
        ("int", "n > 1e9", N > 1e9),
        ("int", "!(n - 1e9)", N == 10**9),
        ("int", "16777216.5 < n", N > 16777216.5),
        ("int", "n <= 2.99999999", N <= 2),
        ("int", "n * 0.5 == n / 2", N % 2 == 0),
        ("int", "n * 0.5 > x", x < N * 0.5),
        ("int", "parity[n * 0.5 - n / 2 + 0.5]", N % 2 * (N > 0)),
    ]
    check_table(
        compile_kernels,
        "int n<>, float x<>, int parity[]",
        rows,
        N,
        x,
        [0, 1],
        prelude="int same(int i) { return i; }",
        setup="int scaled = n; scaled *= 0.7;",
    )


def test_float_arithmetic_stays_float():
    kernel = ps.compile("""
        kernel void k(int n<>, float x<>, float g[], out float3 r<>) {
            r.x = n * 0.1;
            r.y = x == 0.1 && 0.1f == 0.1 && n > 0.5;
            r.z = g[n * 2.0 - 1] + (int)(n * 0.5f);
        }""").k
    arguments = np.int32([100000002]), np.float32([0.1]), np.float32([0])
    assert_same(kernel(*arguments), [[np.float32(1e8) * np.float32(0.1), 1, 5e7]])
    assert "double" not in kernel.opencl(*arguments)


def test_without_double_an_integer_that_float_cannot_hold_is_an_error(shim):
    script = """
        import pytest
        m = ps.compile('''
            kernel void half_of(int n<>, out int r<>) { r = n * 0.5; }
            kernel void is_large(int n<>, out int r<>) { r = n > 1e9; }
            kernel void halve(int n<>, out int r<>) { r = n; r *= 0.5; }
            reduce void count(int n<>, reduce int r<>) { r += n * 0.5 > 2; }''')
        assert not ps.device().supports_double
        answers = dict(half_of=[3, 2**29], is_large=[0, 1], halve=[3, 2**29], count=2)
        for name, wanted in answers.items():
            assert m[name]([7, 2**30]).tolist() == wanted
            assert "double" not in m[name].opencl([7])
            with pytest.raises(ps.ArgumentError, match="a float cannot hold 1000000001"):
                m[name]([7, 1000000001])
    """
    run_python(script, SHIM_LACKS_DOUBLE=1, **shim)


def near(end, body):
    """Runs a body at the four positions before `end`."""
    kernel = ps.compile(f"""
        kernel void k(float n, float g[], out long s[]) {{
            float x = indexof(s).x;
            s[position() % 4] = {body};
        }}""").k
    return kernel(3, np.float32([1, 2]), np.zeros(4, "int64"), domain=np.s_[end - 4 : end])


@pytest.mark.parametrize(
    "body, limit",
    [
        ("g[instance().x]", 2**31),
        ("(int)position()", 2**31),
        ("(int)(position(0) - 1)", 2**31),
        ("x % 2", 2**24),
        ("floor(x / n)", 2**24),
        ("frac(x * 0.5) > 0", 2**24),
        ("x * 0.5", 2**24),
        ("x == n", 2**24),
        ("(double)x", 2**24),
        ("(float)((uint)instance().x - instance().y) % 2", 2**24),
        ("x - 2e7 < 1", 2**24),
        ("fmod((float)instance().x + 1, 2)", 2**24),
    ],
)
def test_a_position_that_would_wrap_or_round_is_refused(body, limit):
    near(limit, body)
    with pytest.raises(ps.ShapeError, match=f"reach {limit + 3}"):
        near(limit + 4, body)


@pytest.mark.parametrize("width", ["int", "float"])
def test_a_flat_position_made_of_floats(width):
    kernel = ps.compile(f"""kernel void k({width} w, out int s[]) {{
        float2 p = indexof(s).xy;
        s[instance().x] = (p.y * w + p.x) % 2;
    }}""").k
    assert_same(kernel(5000, np.zeros(4, "int32"), domain=np.s_[3000:3001, :4]), [0, 1, 0, 1])
    with pytest.raises(ps.ShapeError, match="has passed 2\\^24"):
        kernel(5000, np.zeros(4, "int32"), domain=np.s_[4999:5000, :4])


def test_other_uses_of_large_positions_run():
    at = np.arange(2**31, 2**31 + 4)
    assert_same(near(at[-1] + 1, "position() + instance().y"), at)
    assert_same(near(at[-1] + 1, "(uint)position() % 7"), at % 7)
    assert_same(near(2**25, "2 * x + 1"), np.arange(2**26 - 7, 2**26, 2))
    assert_same(near(2**25, "(x < 0.5) + (x * n > n) + g[x - 1]"), [3] * 4)


def test_an_extent_that_an_int_cannot_hold_is_refused():
    m = ps.compile("""
        kernel void narrow(char g[], out long r<>) { int n = extent(g, 0); r = n; }
        kernel void wide(char g[], out long r<>) { r = extent(g, 0); }""")
    g = np.broadcast_to(np.int8(1), 2**31)
    assert m.wide(g, domain=1) == 2**31
    with pytest.raises(ps.ShapeError, match="as an int"):
        m.narrow(g, domain=1)
