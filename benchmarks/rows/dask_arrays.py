"""pystream.dask.apply beside the same job in dask.array, on chunks that are already in memory.

The stencil and the sum use Dask's threads, and each contestant takes the chunks that suit it best.
"""

import functools
import time
import weakref

import numpy as np

import pystream as ps
from benchmarks import Target, check, row, uniform
from pystream._language.shipped import kernel_file

_BANDS = (2, 8, 32)  # How many chunks of whole rows to try.


def _square(trial):
    side = int(trial.size(cpu=2**24) ** 0.5)
    trial.describe(f"{side:,}² float32")
    return uniform(side * side).reshape(side, side)


def _best(trial, name, grid, job, expected, tolerance):
    """Enters job(dask array) with its quickest chunks. Its result stays in chunks."""

    @trial.contestant(name, wait=lambda: None)
    def prepare():
        import dask.array as da

        results = {n: job(da.from_array(grid, (len(grid) // n, -1), name=False)) for n in _BANDS}
        best = min(_BANDS, key=lambda n: min(_seconds(results[n].persist) for _ in range(2)))
        check(results[best].compute(), expected, tolerance)
        trial.note(f"{name} was quickest with {best} chunks.")
        return results[best].persist


def _seconds(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def _apply(kernel, *args, **options):
    from pystream.dask import apply

    return apply(kernel, *args, **options)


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


@row("dask-stencil", "Stencil on Dask", cpu=Target(2, "dask.array"))
def stencil(trial):
    grid = _square(trial)
    expected = _five_point(grid)
    kernel = ps.load(kernel_file("image")).five_point
    _best(trial, "dask.array", grid, _five_point_in_dask, expected, 1e-5)
    _best(trial, "pystream", grid, lambda x: _apply(kernel, x, depth=1), expected, 1e-5)


@row("dask-sum", "Sum on Dask", cpu=None)
def total(trial):
    grid = _square(trial)
    expected = grid.sum(dtype="float64")
    kernel = ps.load(kernel_file("reductions")).total
    _best(trial, "dask.array", grid, lambda x: x.sum(), expected, 1e-2)
    _best(trial, "pystream", grid, lambda x: _apply(kernel, x), expected, 1e-2)


@row("dask-block", "One block on a cluster", group="wider", cpu=None)
def block(trial):
    """Blocks too small to matter, on two worker processes, so this is the cost of scheduling."""
    count = max(2, trial.size(cpu=100))
    trial.describe(f"each of {count} blocks")
    grid = uniform(count * 64).reshape(count, 64)
    kernel = ps.load(kernel_file("elementwise")).saxpy

    @functools.cache
    def client():
        from distributed import Client, LocalCluster

        cluster = LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        )
        opened = Client(cluster, set_as_default=False)
        weakref.finalize(trial, lambda: (opened.close(), cluster.close()))
        return opened

    def enter(name, job):
        @trial.contestant(name, wait=lambda: None, self_timed=True)
        def prepare():
            import dask.array as da

            result, scheduler = job(da.from_array(grid, (1, -1))), client().get
            check(result.compute(scheduler=scheduler), 2 * grid + 1, 1e-6)
            return lambda: _seconds(lambda: result.compute(scheduler=scheduler)) / count

    enter("dask.array", lambda x: 2 * x + 1)
    enter("pystream", lambda x: _apply(kernel, 2, x, 1))
