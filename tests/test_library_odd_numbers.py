"""NaN, infinities and huge numbers where ps.lib expects edges, indices, points or fillers."""

import numpy as np
import pytest
from library_checks import assert_same, check

import pystream as ps

X = np.arange(4.0)


@pytest.mark.parametrize(
    "options",
    [
        {"bins": [0, 2, 4, np.nan]},
        {"bins": [3, np.nan, 1]},
        {"bins": [3, 1, 2]},
        {"bins": [0, 1j]},
        {"range": (np.nan, 1)},
        {"range": (0, np.inf)},
    ],
)
def test_edges_with_no_order(options):
    with pytest.raises(ValueError, match="lib.histogram: "):
        ps.lib.histogram(X, **options)


@pytest.mark.parametrize("edges", [[-np.inf, 1, np.inf], [1, 1, 1], [0, 1, 1, 3], [np.inf] * 2])
def test_infinite_and_equal_edges(edges):
    check("histogram", np.append(X, [np.inf, -np.inf, np.nan]), bins=edges)


def test_integers_cannot_start_from_nan_or_be_filled_with_it():
    integers = np.arange(4)
    with pytest.raises(ValueError, match="'initial' to be a number that int64 holds"):
        ps.lib.sum(integers, initial=np.float64("nan"))
    with pytest.raises(ValueError, match="a finite 'cval' for int64"):
        ps.lib.map_coordinates(integers, [[-1]], order=1, cval=np.nan)


@pytest.mark.parametrize("place", [np.asarray, ps.stream])
def test_huge_unsigned_indices_do_not_count_from_the_end(place):
    huge, values = place(np.array([2**64 - 1], "u8")), np.arange(7.0)
    with pytest.raises(ps.BoundsError, match=f"index {2**64 - 1} is out"):
        ps.lib.take(values, huge)
    assert_same(ps.lib.take(values, huge, mode="clip"), [6.0])
    assert_same(ps.lib.take(values, huge, mode="wrap"), [float((2**64 - 1) % 7)])


@pytest.mark.parametrize("mode, period", [("grid-wrap", 7), ("reflect", 14), ("mirror", 12)])
def test_points_too_far_for_a_long(mode, period):
    ndimage = pytest.importorskip("scipy.ndimage")
    grid, far = np.arange(7.0), [1e30, -1e19]
    expected = ndimage.map_coordinates(grid, [[int(x) % period for x in far]], order=1, mode=mode)
    assert_same(ps.lib.map_coordinates(grid, [far], order=1, mode=mode), expected)


def test_the_sampling_helpers_give_nan_for_nan():
    look = ps.compile("""
        #include "sampling.br"
        kernel void look(float image[][], float2 at<>, out float v<>) { v = bilinear(image, at); }
    """).look
    got = look(X.reshape(2, 2), [[np.nan, 0], [0, np.nan], [np.inf, -np.inf]])
    assert_same(got, np.array([np.nan, np.nan, 1], "f4"))
