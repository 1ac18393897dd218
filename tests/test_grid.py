"""Cell lists and grid.br, against SciPy's k-d tree."""

import numpy as np
import pytest

import pystream as ps

spatial = pytest.importorskip("scipy.spatial")

SOURCE = """
    #include "grid.br"

    template <typename T, int N>
    kernel void survey(Grid<T, N> grid, int starts[], vec<T, N> points[], long order[],
                       vec<T, N> p<>, out long2 found<>, out int first<>) {
        FOR_NEIGHBOURS(j, grid, starts, points, p) found += long2(1, order[j]);
        FOR_NEIGHBOURS(j, grid, starts, points, p) {
            first++;
            break;
        }
    }
"""


@pytest.mark.parametrize(("dtype", "axes"), [("float32", 3), ("float64", 2)])
def test_neighbours_are_those_of_a_tree(compile_kernels, dtype, axes):
    survey, rng = compile_kernels(SOURCE).survey[dtype, axes], np.random.default_rng(1)
    points = (rng.integers(0, 256, (700, axes)) / 64).astype(dtype)  # Distances are exact.
    queries = (rng.integers(-64, 320, (300, axes)) / 64).astype(dtype)
    for period in [None, 4, [4, 0, 5][:axes], [0, 4, 0][:axes]]:
        tree = spatial.KDTree(points, boxsize=period)
        for radius in [1 / 32, 0.25, 0.75, 1.25, 1.75, 9]:
            found, first = survey(*ps.lib.cell_list(points, radius, period), queries)
            wanted = [[len(near), sum(near)] for near in tree.query_ball_point(queries, radius)]
            np.testing.assert_array_equal(found, wanted, f"{period} {radius}")
            np.testing.assert_array_equal(first, found[:, 0] > 0)


@pytest.mark.parametrize("count", [0, 1, 40])
def test_streams_of_few_or_coincident_points(count):
    points = ps.stream(np.full((count, 3), 7, "float32"))
    cells = ps.lib.cell_list(points, 0.5)
    found, _ = ps.compile(SOURCE).survey["float32", 3](*cells, [[7, 7, 7.25], [7, 8, 7]])
    assert np.asarray(found)[:, 0].tolist() == [count, 0]
    assert cells.order.numpy().tolist() == list(range(count))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (([[1, 2, 3, 4]], 1), "of shape"),
        (([[1, np.nan]], 1), "finite 'points'"),
        (([[1, 2]], 0), "positive 'radius'"),
        (([[1, 2]], 1, [1, 2, 3]), "'period'"),
        (([[1, 2]], 1, -1), "'period'"),
    ],
)
def test_bad_arguments_are_named(arguments, words):
    with pytest.raises(ps.Error, match=words):
        ps.lib.cell_list(*arguments)
