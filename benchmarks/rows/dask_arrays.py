"""pystream.dask.apply beside the same job in dask.array, on chunks that are already in memory.

Both use Dask's threads, and each contestant takes the chunks that suit it best.
"""

import time

import numpy as np

import pystream as ps
from benchmarks import Target, check, row, uniform
from pystream._shipped import kernel_file

_BANDS = (2, 8, 32)  # How many chunks of whole rows to try.


def _square(trial):
    side = int(trial.size(gpu=2**26, cpu=2**24) ** 0.5)
    trial.describe(f"{side:,}² float32")
    return uniform(side * side).reshape(side, side)


def _best(trial, name, grid, job, expected, tolerance):
    """Enters job(dask array) with its quickest chunks. Its result stays in chunks."""

    @trial.contestant(name, wait=lambda: None)
    def prepare():
        import dask.array as da

        results = [job(da.from_array(grid, (len(grid) // n, -1), name=False)) for n in _BANDS]
        check(results[0].compute(), expected, tolerance)
        best = min(results, key=_seconds)
        trial.note(
            f"{name} was quickest with {_BANDS[[*map(id, results)].index(id(best))]} chunks."
        )
        return best.persist


def _seconds(result):
    def once():
        start = time.perf_counter()
        result.persist()
        return time.perf_counter() - start

    return min(once(), once())


def _apply(kernel, grid, **options):
    from pystream.dask import apply

    return apply(kernel, grid, **options)


def _five_point(g):
    """With no temporaries and no padding. A neighbour past the edge is the edge."""
    total = np.empty_like(g)
    np.add(g[1:], g[:-1], out=total[1:])
    np.add(g[0], g[0], out=total[0])
    total[:-1] += g[1:]
    total[-1] += g[-1]
    total[:, 1:] += g[:, :-1]
    total[:, 0] += g[:, 0]
    total[:, :-1] += g[:, 1:]
    total[:, -1] += g[:, -1]
    total *= np.float32(0.2)
    return total


def _five_point_in_dask(grid):
    return grid.map_overlap(_five_point, depth={0: 1}, boundary="none", meta=grid._meta)


@row("dask-stencil", "Stencil on Dask", gpu=None, cpu=Target(2, "dask.array"))
def stencil(trial):
    grid = _square(trial)
    expected = _five_point(grid)
    kernel = ps.load(kernel_file("image")).five_point
    _best(trial, "dask.array", grid, _five_point_in_dask, expected, 1e-5)
    _best(trial, "pystream", grid, lambda x: _apply(kernel, x, depth=1), expected, 1e-5)


@row("dask-sum", "Sum on Dask", gpu=None, cpu=None)
def total(trial):
    grid = _square(trial)
    expected = grid.sum(dtype="float64")
    kernel = ps.load(kernel_file("reductions")).total
    _best(trial, "dask.array", grid, lambda x: x.sum(), expected, 1e-3)
    _best(trial, "pystream", grid, lambda x: _apply(kernel, x), expected, 1e-3)
