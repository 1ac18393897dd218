"""ps.lib's convolution and sampling, and their helpers for kernels, against SciPy."""

import numpy as np
import pytest
from library_checks import assert_same, check, sample

import pystream as ps

ndimage = pytest.importorskip("scipy.ndimage")
signal = pytest.importorskip("scipy.signal")

IMAGE, VOLUME = sample((9, 23), "f4"), sample((4, 5, 6), "f4")


def points_around(shape, dtype="f4"):
    """Coordinates inside, far outside, and exactly on elements and edges."""
    points = (sample((len(shape), 600), "f4") * np.array(shape)[:, None]).astype(dtype)
    points[:, ::3] = points[:, ::3].round()
    points[:, :200] = abs(points[:, :200]) % np.array(shape)[:, None]
    return points


class TestConvolve2d:
    @pytest.mark.parametrize("mode", ["full", "same", "valid"])
    @pytest.mark.parametrize("boundary", ["fill", "wrap", "symm"])
    @pytest.mark.parametrize("shape", [(3, 5), (4, 2), (20, 50)])
    def test_modes(self, mode, boundary, shape):
        options = {"mode": mode, "boundary": boundary, "fillvalue": 2}
        check("convolve2d", IMAGE, sample(shape, "f4", seed=1), peer=signal, **options)

    def test_bytes_wrap(self):
        check("convolve2d", sample((9, 23), "u1"), sample((3, 3), "u1"), peer=signal, mode="valid")

    def test_mixed_and_complex_dtypes(self):
        check("convolve2d", IMAGE, sample((3, 3), "c16"), peer=signal, fillvalue=1j)

    def test_errors(self):
        with pytest.raises(ps.ShapeError, match="two axes in each input"):
            ps.lib.convolve2d(VOLUME, IMAGE)
        with pytest.raises(ps.ShapeError, match="one input to fit in the other"):
            ps.lib.convolve2d(IMAGE, IMAGE.T, "valid")
        with pytest.raises(ValueError, match="'boundary' to be one of"):
            ps.lib.convolve2d(IMAGE, IMAGE, boundary="edge")


class TestSampling:
    @pytest.mark.parametrize(
        "mode", ["constant", "nearest", "reflect", "mirror", "wrap", "grid-constant", "grid-wrap"]
    )
    def test_modes(self, mode):
        for image in IMAGE, IMAGE[:1]:
            points = points_around(image.shape)
            check("map_coordinates", image, points, peer=ndimage, order=1, mode=mode, cval=3)

    @pytest.mark.parametrize("dtype", ["?", "u1", "c16"])
    def test_dtypes(self, dtype):
        points = points_around(VOLUME.shape, "f8")
        check("map_coordinates", sample(VOLUME.shape, dtype), points, peer=ndimage, order=1)

    def test_a_coordinate_that_is_nan(self):
        points = points_around(IMAGE.shape)
        points[0, 5] = np.nan
        check("map_coordinates", IMAGE, points, peer=ndimage, order=1, mode="nearest")

    def test_a_list_of_streams_and_an_output(self):
        points, output = points_around(IMAGE.shape), np.zeros(600, "f4")
        assert ps.lib.map_coordinates(IMAGE, [*map(ps.stream, points)], output, order=1) is output
        assert_same(output, ndimage.map_coordinates(IMAGE, points, order=1))

    @pytest.mark.parametrize(
        "name, grid, real", [("bilinear", IMAGE, "f4"), ("trilinear", VOLUME.astype("c16"), "f8")]
    )
    def test_points_with_x_first(self, name, grid, real):
        points = points_around(grid.shape, real)
        expected = ndimage.map_coordinates(grid, points, order=1, mode="nearest")
        assert_same(getattr(ps.lib, name)(grid, ps.stream(points)[::-1].T), expected)

    def test_errors(self):
        with pytest.raises(ValueError, match="to be 1, got 3; .* pass order=1"):
            ps.lib.map_coordinates(IMAGE, [[0], [0]])  # SciPy's default is cubic.
        with pytest.raises(ps.ShapeError, match="a row for each of the 2 axes"):
            ps.lib.map_coordinates(IMAGE, [[0, 0]], order=1)
        with pytest.raises(ps.ShapeError, match=r"points of shape \(..., 3\)"):
            ps.lib.trilinear(VOLUME, [[0, 0]])


def test_the_helpers_in_a_users_kernel():
    module = ps.compile("""
        #define SAMPLING_ELEMENT uchar
        #include "sampling.br"
        #include "convolve.br"
        kernel void look(uchar volume[][][], uchar plane[][], float3 p<>, out float2 v<>) {
            v = float2(trilinear(volume, p), bilinear(plane, p.xy));
        }
        kernel void blur(float image[][], float weights[][], out float blurred<>) {
            blurred = convolve_at(image, weights, instance().xy);
        }
    """)
    volume, points = sample(VOLUME.shape, "u1"), points_around(VOLUME.shape)
    expected = [
        ndimage.map_coordinates(grid, points[-grid.ndim :], "f4", order=1, mode="nearest")
        for grid in (volume, volume[0])
    ]
    assert_same(module.look(volume, volume[0], points[::-1].T).T, expected)
    weights = sample((3, 5), "f4", seed=1)
    expected = ndimage.convolve(IMAGE, weights, mode="nearest")
    assert_same(module.blur(IMAGE, weights, domain=IMAGE.shape), expected)
