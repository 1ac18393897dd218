"""The library's kernels and helpers never read out of range, so `checked=True` passes them."""

import functools

import numpy as np
import pytest
from library_checks import assert_same, check, sample

import pystream as ps
from pystream.lib._common import kernels

pytestmark = pytest.mark.slow

ndimage = pytest.importorskip("scipy.ndimage")
signal = pytest.importorskip("scipy.signal")
sparse = pytest.importorskip("scipy.sparse")


@pytest.fixture
def checked_library(monkeypatch):
    monkeypatch.setattr(ps, "load", functools.partial(ps.load, checked=True))
    kernels.cache_clear()
    yield
    kernels.cache_clear()


@pytest.mark.parametrize("shape", [(3, 4, 5), (1, 1, 1)])
def test_helpers_on_the_edges_and_beyond(shape):
    source = """
        #include "sampling.br"
        #include "convolve.br"
        kernel void look(float volume[][][], float plane[][], float weights[][], int3 at<>,
                         out float3 v<>) {
            v = float3(trilinear(volume, (float3)at), bilinear(plane, (float2)at.xy),
                       convolve_at(plane, weights, at.xy));
        }
    """
    volume, weights = sample(shape, "f4"), sample((3, 5), "f4", seed=1)
    points = np.indices(np.add(shape, 2), "i4") - 1
    got = ps.compile(source, checked=True).look(volume, volume[0], weights, points[::-1].T).T
    padded = np.pad(volume, 1, "edge")
    assert_same(got[0], padded)
    assert_same(got[1, 0], padded[0])
    assert_same(got[2, 0], ndimage.convolve(padded[0], weights, mode="nearest"))


@pytest.mark.usefixtures("checked_library")
class TestLibrary:
    @pytest.mark.parametrize("schedule", ["cpu", "gpu"], indirect=True)
    def test_sorting(self, schedule):
        for width in 5, 700:
            check("argsort", sample((2, width), "u1"), kind="stable")

    def test_put(self):
        got, expected = np.zeros(5, "f4"), np.zeros(5, "f4")
        for library, target in (ps.lib, got), (np, expected):
            library.put(target, [4, -5, 4], [1, 2, 3])
        assert_same(got, expected)

    def test_histograms(self):
        x = np.array([-1, 0, 1, 2, 3, np.nan, np.inf], "f4")
        check("histogram", x, bins=3, range=(0, 2))
        check("histogram", x, bins=np.array([0, 1, 2], "f4"))

    def test_images(self):
        image = sample((4, 5), "f4")
        check("convolve2d", image, sample((3, 2), "f4"), peer=signal)
        points = np.indices((7, 8), "f4") - 1
        for mode in "nearest", "grid-constant", "mirror":
            check("map_coordinates", image, points, peer=ndimage, order=1, mode=mode)

    def test_products(self):
        a, b = sample((33, 5), "f4"), sample((5, 21), "f4")
        check("matmul", a, b)
        check("matmul", sample((40, 1300), "f4"), sample((1300, 40), "f4"))
        assert_same(ps.lib.spmv(sparse.csr_matrix(a), b), a @ b)
