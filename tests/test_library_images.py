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

    @pytest.mark.parametrize("dtypes", [("u1", "u1"), ("u1", "f8"), ("f4", "c8")])
    def test_dtypes(self, dtypes):
        check("convolve2d", sample((9, 23), dtypes[0]), sample((3, 3), dtypes[1]), peer=signal)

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

    @pytest.mark.parametrize("dtype", ["u1", "c16"])
    def test_dtypes(self, dtype):
        points = points_around(VOLUME.shape, "f8")
        check("map_coordinates", sample(VOLUME.shape, dtype), points, peer=ndimage, order=1)

    def test_a_list_of_streams_and_an_output(self):
        points, output = points_around(IMAGE.shape), np.zeros(600, "f4")
        assert ps.lib.map_coordinates(IMAGE, [*map(ps.stream, points)], output) is output
        assert_same(output, ndimage.map_coordinates(IMAGE, points, order=1))

    @pytest.mark.parametrize("name, grid", [("bilinear", IMAGE), ("trilinear", VOLUME)])
    def test_from_python_and_from_a_kernel(self, name, grid):
        module = ps.compile(f"""
            #include "sampling.br"
            kernel void look(float grid{"[]" * grid.ndim}, float{grid.ndim} p<>, out float v<>) {{
                v = {name}(grid, p);
            }}
        """)
        points = points_around(grid.shape)
        expected = ndimage.map_coordinates(grid, points, order=1, mode="nearest")
        for function in module.look, getattr(ps.lib, name):
            assert_same(function(grid, points[::-1].T), expected)

    def test_errors(self):
        with pytest.raises(ValueError, match="'order' to be one of 1, got 3"):
            ps.lib.map_coordinates(IMAGE, [[0], [0]], order=3)
        with pytest.raises(ps.ShapeError, match="a row for each of the 2 axes"):
            ps.lib.map_coordinates(IMAGE, [[0, 0]])
        with pytest.raises(ps.ShapeError, match=r"points of shape \(..., 3\)"):
            ps.lib.trilinear(VOLUME, [[0, 0]])


def test_convolving_in_a_users_kernel():
    module = ps.compile("""
        #include "convolve.br"
        kernel void blur(float image[][], float weights[][], out float blurred<>) {
            blurred = convolve_at(image, weights, instance().xy);
        }
    """)
    weights = sample((3, 5), "f4", seed=1)
    expected = ndimage.convolve(IMAGE, weights, mode="nearest")
    assert_same(module.blur(IMAGE, weights, domain=IMAGE.shape), expected)
