"""Functions that are written for NumPy, and run unchanged on streams under @ps.fuse."""

import functools

import numpy as np

import pystream as ps
from benchmarks import Target, check, row, uniform

_TARGETS = {"gpu": Target(2, "CuPy"), "cpu": Target(5, "NumPy")}
_GRAVITY, _STEP = 9.81, 0.01  # The step is in time, over the width of a cell.
_STORES, _PRODUCTS = 20, 50


def shallow_water(xp, h, hu, hv):
    """One Lax-Friedrichs step of the depth and the two momenta, on a periodic grid."""

    def advance(q, along_x, along_y):
        around = xp.roll(q, 1, 0) + xp.roll(q, -1, 0) + xp.roll(q, 1, 1) + xp.roll(q, -1, 1)
        outflow = xp.roll(along_x, -1, 1) - xp.roll(along_x, 1, 1)
        outflow += xp.roll(along_y, -1, 0) - xp.roll(along_y, 1, 0)
        return 0.25 * around - 0.5 * _STEP * outflow

    pressure, shear = 0.5 * _GRAVITY * h * h, hu * hv / h
    return (
        advance(h, hu, hv),
        advance(hu, hu * hu / h + pressure, shear),
        advance(hv, shear, hv * hv / h + pressure),
    )


def group_by(xp, store, product, sales):
    """The count, the mean and the standard deviation of the sales of each product in each store."""
    group = store * _PRODUCTS + product
    count = xp.bincount(group)
    mean = xp.bincount(group, sales) / count
    return count, mean, xp.sqrt(xp.bincount(group, (sales - mean[group]) ** 2) / count)


def _enter_all(trial, function, arrays, tolerance):
    """NumPy's answer is the reference. Every contestant allocates its results."""
    expected = function(np, *arrays)

    def checked(launch, download):
        for got, wanted in zip(launch(), expected, strict=True):
            check(download(got), wanted, tolerance)
        return launch

    for name, variant in [("pystream", ps.fuse(function)), ("pystream unfused", function)]:

        @trial.contestant(name)
        def with_pystream(variant=variant):
            return checked(functools.partial(variant, np, *map(ps.stream, arrays)), np.asarray)

    if trial.kind == "cpu":
        trial.contestant("NumPy")(lambda: functools.partial(function, np, *arrays))
        return

    @trial.contestant("CuPy")
    def with_cupy():
        import cupy

        return checked(functools.partial(function, cupy, *map(cupy.asarray, arrays)), cupy.asnumpy)


@row("shallow-water", "Shallow-water step", group="numpy", **_TARGETS)
def shallow_water_row(trial):
    side = int(trial.size(gpu=2**24, cpu=2**22) ** 0.5)
    fields = [uniform((side, side), 1, 2), *(uniform((side, side), which=n) for n in (0, 1))]
    trial.describe(f"{side:,} x {side:,} float32, 3 fields", bytes_moved=6 * fields[0].nbytes)
    _enter_all(trial, shallow_water, fields, 1e-5)


@row("group-by", "Group-by", group="numpy", **_TARGETS)
def group_by_row(trial):
    size = trial.size(gpu=2**26, cpu=2**23)
    columns = [uniform(size, 0, count, "int32") for count in (_STORES, _PRODUCTS)]
    trial.describe(f"{size:,} rows of int32, int32 and float32, {_STORES * _PRODUCTS:,} groups")
    _enter_all(trial, group_by, [*columns, uniform(size, 0, 100)], 1e-6)
