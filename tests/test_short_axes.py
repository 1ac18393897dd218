"""Large domains whose last axis is shorter than a vector, as that of an image's colours is."""

import numpy as np
import pytest
from meaning import assert_same

import pystream as ps

pytestmark = pytest.mark.parametrize("schedule", ["cpu"], indirect=True)

SOURCE = """
kernel void cross(float a[][][], out float r<>) {
    int c = instance().x, x = instance().y, y = instance().z;
    r = a[y - 1][x][c] + a[y + 1][x][c] + a[y][x - 1][c] + a[y][x + 1][c];
}
kernel void mix(float a<>, float gain<>, float sum<>, out float r<>) {
    r = a * gain + sum + instance().x;
}
kernel void multiply(float a[][][], float b[][][], out float r<>) {
    int j = instance().x, i = instance().y, n = instance().z;
    for (int k = 0; k < extent(a, 2); k++) r += a[n][i][k] * b[n][k][j];
}
"""


def small_numbers(*shape):
    return np.random.default_rng(0).integers(0, 50, shape).astype("float32")


def crossed(a):
    p = np.pad(a, [(1, 1), (1, 1), (0, 0)], "edge")
    return p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:]


@pytest.mark.parametrize("colours", [2, 3, 4, 7])
def test_a_stencil_over_colours(compile_kernels, colours):
    cross = compile_kernels(SOURCE).cross
    for height, width in [(1001, 17), (330, 50), (33, 601)]:
        a = small_numbers(height, width, colours)
        assert_same(cross(a, domain=a.shape), crossed(a))


def test_colours_that_are_not_as_the_domain_has_them(compile_kernels):
    cross = compile_kernels(SOURCE).cross
    a = small_numbers(130, 131, 4)
    domain, wanted = (130, 131, 3), crossed(a)
    assert_same(cross(ps.stream(a)[:, :, 1:], domain=domain), wanted[:, :, 1:])
    assert_same(cross(ps.stream(a)[:, :, 2::-1], domain=domain), wanted[:, :, 2::-1])
    assert_same(cross(a[:, :, :2].copy(), domain=domain), wanted[:, :, [0, 1, 1]])
    for part in [np.s_[1:, 2:, :3], np.s_[:, :, 1:], np.s_[:, :, ::2]]:
        expected = np.zeros_like(a)
        expected[part] = wanted[part]
        assert_same(cross(a, ps.zeros(a.shape, "float32"), domain=part), expected)


def test_broadcasts_along_and_across_a_short_axis(compile_kernels):
    mix = compile_kernels(SOURCE).mix
    a, gain, total = small_numbers(12_345, 3), small_numbers(3), small_numbers(12_345, 1)
    wanted = a * gain + total + np.arange(3, dtype="float32")
    assert_same(mix(a, gain, total), wanted)
    in_place = ps.stream(a.copy())
    assert_same(mix(in_place, gain, total, in_place), wanted)


@pytest.mark.parametrize(("rows", "terms", "columns"), [(6, 6, 6), (5, 4, 3)])
def test_a_batch_of_small_products(compile_kernels, rows, terms, columns):
    a, b = small_numbers(2301, rows, terms), small_numbers(2301, terms, columns)
    assert_same(compile_kernels(SOURCE).multiply(a, b, domain=(2301, rows, columns)), a @ b)
