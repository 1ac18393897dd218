"""Launches with few instances and long loops, which are cut more finely than large ones."""

import numpy as np
import pytest

import pystream as ps

SOURCE = """
int nearer(int x, int others[]) {
    int count = 0;
    for (int j = 0; j < extent(others, 0); j++) count = 3 * count + (others[j] < x);
    return count;
}
kernel void each(int x<>, int others[], out int r<>) { r = nearer(x, others); }
reduce void total(int x<>, int others[], reduce int r<>) { r += nearer(x, others); }
reduce void latest(int x<>, reduce int r<>) { if (x != 0) r = x; }
"""
tuned = pytest.mark.parametrize("schedule", ["cpu", "gpu"], indirect=True)


def data(shape, rounds):
    rng = np.random.default_rng(1)
    x, others = rng.integers(0, 100, shape, "int32"), rng.integers(0, 100, rounds, "int32")
    expected = np.zeros_like(x)
    for other in others:
        expected = 3 * expected + (other < x)
    return x, others, expected


@tuned
@pytest.mark.parametrize("count", [1, 33, 500, 200_001])
def test_a_map_on_either_side_of_the_limit(compile_kernels, count):
    for rounds in (1, 31, 32, 70):
        x, others, expected = data(count, rounds)
        assert np.array_equal(compile_kernels(SOURCE).each(x, others), expected)


@tuned
@pytest.mark.parametrize(
    ("shape", "axis"),
    [((1,), 0), ((3000,), 0), ((200_001,), 0), ((5, 700), 1), ((700, 3), 0), ((90, 200), 0)],
)
def test_a_reduction(compile_kernels, shape, axis):
    x, others, expected = data(shape, 37)
    found = compile_kernels(SOURCE).total(x, others, axis=axis)
    assert np.array_equal(found, expected.sum(axis, "int32"))


@tuned
def test_an_ordered_reduction_keeps_its_order(compile_kernels):
    m = compile_kernels(SOURCE)
    x, others, expected = data(3000, 3)
    fused = ps.fuse(lambda x, others: m.latest(m.each(x, others)))
    assert fused(ps.stream(x), ps.stream(others)) == expected[expected != 0][-1]


@pytest.mark.parametrize("schedule", ["gpu"], indirect=True)
def test_unrolling_makes_few_copies_of_library_functions(compile_kernels):
    """A GPU's compiler inlines each, and takes minutes over some hundreds."""
    body = "r += sin(g[j] * x) * cos(g[j] + x) + exp(g[j] - x) * tan(g[j] / x);"
    k = compile_kernels(f"""kernel void k(double x<>, double g[], out double r<>) {{
        r = 0;
        for (int j = 0; j < extent(g, 0); j++) if (g[j] > x) {{ {body} }}
    }}""").k
    lines = k.opencl(np.ones(8), np.ones(8)).splitlines()
    assert 0 < sum("exp" in line and "tan" in line for line in lines) <= 6


@pytest.mark.parametrize("schedule", ["cpu"], indirect=True)
def test_a_long_row_has_the_same_bits_alone_and_among_many(compile_kernels):
    k = compile_kernels("""kernel void k(float x<>[], out float y<>[], out float r<>) {
        float s = 0;
        for (int t = 0; t < extent(x, 0); t++) y[t] = s += x[t];
        r = sin(s);
    }""").k
    x = np.random.default_rng(1).random((600, 4099), "float32")
    y, r = k(x, y=np.empty_like(x))
    assert np.array_equal(y, x.cumsum(1))
    assert k.opencl(x[:2], y=y[:2]) != k.opencl(x, y=y)
    for part in (np.s_[:2], np.s_[7:9]):
        few_y, few_r = k(x[part], y=np.empty_like(x[part]))
        assert np.array_equal(few_y, y[part])
        assert np.array_equal(few_r, r[part])
