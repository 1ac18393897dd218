"""Cell lists for the neighbour searches of grid.br, from grid_build.br."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

import pystream as ps
from pystream._core import _unwatched
from pystream._language.dtypes import DType
from pystream.lib._common import FLOAT32, FLOAT64, INT32, Call, ChoiceError, Data, kernels
from pystream.lib._reductions import cumsum
from pystream.lib._sorting import argsort

_SLICES = 4  # Of each cell along the last axis, so that a run of points ends soon after the radius.
_CELLS_PER_POINT = 2
_MOST_CELLS = 2**30 // _SLICES
_MOST_POINTS = 2**30 - 1


class CellList(NamedTuple):
    """Points in the order of their cells, where `points[j]` is the caller's point `order[j]`."""

    grid: dict[str, Any]
    starts: Any
    points: Any
    order: Any


def cell_list(points: Data, radius: float, period: ArrayLike | None = None) -> CellList:
    """Sorts points of shape (n, 2) or (n, 3) into cells, for `FOR_NEIGHBOURS` of grid.br.

    `period` is the length after which space repeats: one for all axes or one for each, with 0 for
    an axis that does not repeat.
    """
    with Call("cell_list", points) as call:
        given = call.array("points", points)
        if given.ndim != 2 or given.shape[1] not in (2, 3) or len(given) > _MOST_POINTS:
            raise ps.ShapeError(
                f"{call.name}: expected 'points' of shape (n, 2) or (n, 3), with n under 2^30, "
                f"got {given.shape}"
            )
        call.check_cast("points", given.dtype, FLOAT64)
        dtype = np.result_type(given.dtype, FLOAT32)
        x, form = call.stream("points", given, dtype), (dtype, given.shape[1])
        module = kernels("grid_build")
        # To a gradient, the cells are constants.
        low, high, strays = _unwatched(module.bounds[form], x) if len(x) else (0, 0, 0)
        if strays:
            raise ChoiceError(f"{call.name}: expected finite 'points', got {strays} that are not")
        periods = _periods(call, period, x.shape[1])
        grid = _grid(_radius(call, radius, dtype), periods, np.array([low, high], float), len(x))
        counts = ps.zeros(int(np.prod(grid["cells"])) + 1, INT32)
        _, numbers = module.place[form](grid, x, counts)
        order = argsort(numbers)
        parts = cumsum(counts, dtype=INT32), module.arrange[form](x, order), order
        return CellList(grid, *map(call.result, parts))


def _radius(call: Call, radius: float, dtype: DType) -> np.floating[Any]:
    number: np.floating[Any] = call.number("radius", radius, dtype)
    limits = np.finfo(dtype)
    if not np.sqrt(limits.tiny) <= number <= np.sqrt(limits.max):
        raise ChoiceError(
            f"{call.name}: expected a positive 'radius' whose square {dtype} holds, got {radius!r}"
        )
    return number


def _periods(call: Call, period: ArrayLike | None, axes: int) -> NDArray[np.float64]:
    try:
        periods = np.broadcast_to(np.asarray(0 if period is None else period, float), axes)
    except (TypeError, ValueError):
        periods = np.array([np.nan])
    if not (np.isfinite(periods) & (periods >= 0)).all():
        raise ChoiceError(
            f"{call.name}: expected 'period' to be 1 or {axes} finite lengths, got {period!r}"
        )
    return periods


def _grid(
    radius: np.floating[Any], periods: NDArray[np.float64], bounds: NDArray[np.float64], count: int
) -> dict[str, Any]:
    """Cells are wider than the radius by what rounding may lose, and wider still if too many."""
    low, high = bounds
    repeats = periods > 0
    lengths = np.where(repeats, periods, high - low)
    largest = np.where(repeats, np.maximum(abs(bounds).max(axis=0), periods), lengths)
    width = float(radius) + 8 * float(np.finfo(radius.dtype).eps) * (float(radius) + largest)
    most = np.clip(_CELLS_PER_POINT * count, 1, _MOST_CELLS)
    while (cells := np.maximum(lengths // width, 1)).prod() > most:
        width *= 1.25
    cells[-1] *= _SLICES
    return {
        "origin": np.where(repeats, 0, low),
        "cells_per_unit": cells / np.maximum(lengths, width),
        "period": periods,
        "inverse_period": repeats / np.where(repeats, periods, 1),
        "cells": cells.astype(INT32),
        "slices": _SLICES,
        "radius": radius,
    }
