"""ps.lib's sort and argsort, against CuPy's on a GPU and NumPy's on a CPU."""

import numpy as np

import pystream as ps
from benchmarks import Target, WrongResult, row

_STABLE = "NumPy, stable"


def _enter_all(trial, name):
    """Every contestant allocates its result, and leaves the keys as they were."""
    size = trial.size(gpu=2**26, cpu=2**22)
    keys = np.random.default_rng(0).standard_normal(size, np.float32)
    trial.describe(f"{size:,} float32 keys")
    expected = np.sort(keys)

    def enter(contestant, upload, download):
        @trial.contestant(contestant)
        def prepare():
            launch = upload()
            result = download(launch())
            if not np.array_equal(keys[result] if name == "argsort" else result, expected):
                raise WrongResult("the keys are not in order")
            return launch

    def with_pystream():
        stream = ps.stream(keys)
        return lambda: getattr(ps.lib, name)(stream)

    def with_cupy():
        import cupy

        array = cupy.asarray(keys)
        return lambda: getattr(cupy, name)(array)

    enter("pystream", with_pystream, np.asarray)
    if trial.kind == "gpu":
        enter("CuPy", with_cupy, lambda result: result.get())
    else:
        enter("NumPy", lambda: lambda: getattr(np, name)(keys), np.asarray)
        enter(_STABLE, lambda: lambda: getattr(np, name)(keys, kind="stable"), np.asarray)


@row("sort", "Sort", gpu=Target(0.5, "CuPy"), cpu=Target(1, _STABLE))
def sort(trial):
    _enter_all(trial, "sort")


@row("argsort", "Argsort", gpu=None, cpu=None)
def argsort(trial):
    _enter_all(trial, "argsort")
