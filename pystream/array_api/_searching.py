"""Finding, taking and sorting elements."""

from __future__ import annotations

import math
from typing import Any

import pystream as ps
from pystream._arrays.arithmetic import SELECT
from pystream._core import ShapeError, Stream
from pystream.array_api._common import (
    NUMBERS,
    as_stream,
    as_streams,
    need_axes,
    number_dtype,
    promoted,
    templates,
)
from pystream.array_api._dtypes import astype
from pystream.array_api._elementwise import elementwise
from pystream.array_api._gathers import TAKE, gather
from pystream.array_api._views import broadcast_shapes, flip, reshape
from pystream.lib._common import BOOL, Call, axis_number, check_choice, kernels
from pystream.lib._indexing import checked_indices


def argmax(x: Stream, /, *, axis: int | None = None, keepdims: bool = False) -> Stream:
    """The index of the first greatest element along an axis, or of the flattened stream."""
    return _find(ps.lib.argmax, as_stream(x), axis, keepdims)


def argmin(x: Stream, /, *, axis: int | None = None, keepdims: bool = False) -> Stream:
    """The index of the first least element along an axis, or of the flattened stream."""
    return _find(ps.lib.argmin, as_stream(x), axis, keepdims)


def _find(function: Any, x: Stream, axis: int | None, keepdims: bool) -> Stream:
    is_single = axis is None and not keepdims  # The library would read that.
    found: Stream = function(x, axis, keepdims=keepdims or is_single)
    return reshape(found, ()) if is_single else found


def nonzero(x: Stream, /) -> tuple[Stream, ...]:
    """The indices of the elements that are not zero, on each axis. It waits to learn how many."""
    x = as_stream(x)
    need_axes("nonzero", x, 1)
    flat = kernels("indexing").list_wanted(astype(x, BOOL, copy=False))
    if x.ndim == 1:
        return (flat,)
    return tuple(flat // math.prod(x.shape[n + 1 :]) % x.shape[n] for n in range(x.ndim))


def where(condition: Stream, x1: Any, x2: Any, /) -> Stream:
    """`x1` where the condition is true, and `x2` elsewhere."""
    if type(x1) in NUMBERS and type(x2) in NUMBERS:  # Then the device decides the dtype.
        condition = as_stream(condition)
        x1 = number_dtype([x1, x2], condition.device).type(x1)
    return elementwise(SELECT, condition, x1, x2)


def searchsorted(
    x1: Stream, x2: Any, /, *, side: str = "left", sorter: Stream | None = None
) -> Stream:
    """Where each element of `x2` would go in `x1`, which is sorted or which `sorter` sorts."""
    check_choice("searchsorted", "side", side, ("left", "right"))
    table, values = promoted("searchsorted", x1, x2)
    if table.ndim != 1:
        raise ShapeError(f"searchsorted: expected one axis to search, got shape {table.shape}")
    if sorter is not None:
        shape, table = table.shape, take(table, sorter)
        if table.shape != shape:
            raise ShapeError(f"searchsorted: expected a sorter of shape {shape}, got {table.shape}")
    places: Stream = templates().searchsorted(table, values, side == "right")
    return places


def take(x: Stream, indices: Stream, /, *, axis: int | None = None) -> Stream:
    """The slices at these indices of an axis. It waits to check the indices."""
    x, indices = as_streams("take", [x, indices])
    taken: Stream = ps.lib.take(x, indices, axis)
    return taken


def take_along_axis(x: Stream, indices: Stream, /, *, axis: int | None = -1) -> Stream:
    """Elements along an axis, by indices that each line has for itself. It waits to check them."""
    x, indices = as_streams("take_along_axis", [x, indices])
    if axis is None:
        x, axis = reshape(x, -1), 0
    axis = axis_number("take_along_axis", axis, x.ndim)
    if indices.ndim != x.ndim:
        raise ShapeError(
            f"take_along_axis: expected indices with {x.ndim} axes, got shape {indices.shape}"
        )
    if indices.dtype == BOOL:
        raise ps.ArgumentError("take_along_axis: expected integer indices, got bool")
    shape = broadcast_shapes((*x.shape[:axis], 1, *x.shape[axis + 1 :]), indices.shape)
    places = checked_indices(Call("take_along_axis", x), indices, x.shape[axis], "raise")
    return gather(TAKE, x, shape, {axis: places})


def argsort(
    x: Stream, /, *, axis: int = -1, descending: bool = False, stable: bool = True
) -> Stream:
    """The indices that sort along an axis. Equal elements always keep their order."""
    x = as_stream(x)
    axis = axis_number("argsort", axis, x.ndim)
    order: Stream = ps.lib.argsort(flip(x, axis=axis) if descending else x, axis)
    return x.shape[axis] - 1 - flip(order, axis=axis) if descending else order


def sort(x: Stream, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Stream:
    """A copy that is sorted along an axis. NaN counts as the greatest."""
    x = as_stream(x)
    axis = axis_number("sort", axis, x.ndim)
    rising: Stream = ps.lib.sort(flip(x, axis=axis) if descending else x, axis)
    return flip(rising, axis=axis).copy() if descending else rising
