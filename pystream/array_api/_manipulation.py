"""Joining, repeating and rolling streams."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

import pystream as ps
from pystream._core import ShapeError, Stream
from pystream.array_api._common import along, as_stream, as_streams, integer, integers
from pystream.array_api._gathers import REPEAT, TILE, gather
from pystream.array_api._ranges import arange
from pystream.array_api._searching import searchsorted
from pystream.array_api._shifts import shifted
from pystream.array_api._views import expand_dims, reshape
from pystream.lib._common import INT64, Axes, ChoiceError, axis_number


def concat(arrays: Sequence[Stream], /, *, axis: int | None = 0) -> Stream:
    """The streams, joined along an axis. With `axis=None` they are flattened first."""
    parts = _parts("concat", arrays)
    if axis is None:
        parts, axis = [reshape(part, -1) for part in parts], 0
    axis = axis_number("concat", axis, parts[0].ndim)
    others = {(part.ndim, part.shape[:axis], part.shape[axis + 1 :]) for part in parts}
    if len(others) > 1:
        shapes = [part.shape for part in parts]
        raise ShapeError(f"concat: expected shapes that differ only on axis {axis}, got {shapes}")
    _, before, after = others.pop()
    shape = (*before, sum(part.shape[axis] for part in parts), *after)
    dtype = np.result_type(*{part.dtype for part in parts})
    result, start = ps.empty(shape, dtype, device=parts[0].device), 0
    for part in parts:
        result[along(axis, slice(start, start + part.shape[axis]))] = part
        start += part.shape[axis]
    return result


def stack(arrays: Sequence[Stream], /, *, axis: int = 0) -> Stream:
    """Streams of one shape, joined along a new axis."""
    parts = _parts("stack", arrays)
    if len({part.shape for part in parts}) > 1:
        raise ShapeError(f"stack: expected one shape, got {[part.shape for part in parts]}")
    axis = axis_number("stack", axis, parts[0].ndim + 1)
    return concat([expand_dims(part, axis) for part in parts], axis=axis)


def _parts(name: str, arrays: Sequence[Stream]) -> list[Stream]:
    parts = as_streams(name, arrays)
    if not parts:
        raise ShapeError(f"{name}: expected at least one stream")
    return parts


def roll(x: Stream, /, shift: Any, *, axis: Axes = None) -> Stream:
    """The elements, shifted along some axes or in flat order. Those that leave come round again."""
    x = as_stream(x)
    if axis is None:
        return reshape(roll(x if x.ndim == 1 else reshape(x, -1), shift, axis=0), x.shape)
    shifts, axes = integers("roll", "shift", shift), integers("roll", "axis", axis)
    if len(shifts) == 1 or len(axes) == 1:
        shifts, axes = shifts * len(axes), axes * len(shifts)
    if len(shifts) != len(axes):
        raise ShapeError(f"roll: expected a shift for each of the axes {axis}, got {shift}")
    totals: dict[int, int] = {}
    for places, each in zip(shifts, axes, strict=True):
        number = axis_number("roll", each, x.ndim)
        totals[number] = totals.get(number, 0) + places
    nearest = {n: _least_shift(total, x.shape[n] or 1) for n, total in totals.items()}
    return shifted(x, x.shape, nearest, "wrap")


def _least_shift(shift: int, extent: int) -> int:
    """The equal shift that is closest to zero, so that a small one is seen to be a stencil."""
    return (shift + extent // 2) % extent - extent // 2


def tile(x: Stream, repetitions: Any, /) -> Stream:
    """The whole stream, repeated so many times along each of the last axes."""
    x, counts = as_stream(x), integers("tile", "repetitions", repetitions)
    _check_count("tile", min(counts, default=0))
    x = expand_dims(x, range(len(counts) - x.ndim))
    counts = (1,) * (x.ndim - len(counts)) + counts
    extents = {n: x.shape[n] for n in range(x.ndim) if counts[n] != 1}
    return gather(TILE, x, tuple(map(operator.mul, x.shape, counts)), extents)


def repeat(x: Stream, repeats: Any, /, *, axis: int | None = None) -> Stream:
    """Each element along an axis, or of the flattened stream, so many times.

    With a count for each element, it waits to learn the result's length.
    """
    x = as_stream(x)
    if axis is None or x.ndim == 0:
        x = reshape(x, -1)
    axis = axis_number("repeat", axis or 0, x.ndim)
    if np.shape(repeats) not in ((), (1,)):
        return _repeat_unevenly(x, as_streams("repeat", [x, repeats])[1], axis)
    count = integer("repeat", "repeats", repeats[0] if np.ndim(repeats) else repeats)
    _check_count("repeat", count)
    shape = (*x.shape[:axis], x.shape[axis] * count, *x.shape[axis + 1 :])
    return gather(REPEAT, x, shape, {axis: count})


def _repeat_unevenly(x: Stream, counts: Stream, axis: int) -> Stream:
    if counts.shape != (x.shape[axis],):
        raise ShapeError(f"repeat: expected 1 or {x.shape[axis]} counts, got shape {counts.shape}")
    if not counts.size:
        return x.copy()
    if counts.dtype.kind not in "biu":
        raise ps.ArgumentError(f"repeat: expected integer counts, got {counts.dtype}")
    counts = as_stream(counts, INT64)
    _check_count("repeat", counts.min())
    ends = counts.cumsum()
    if ends.min() < 0:  # No count is, so the sum has wrapped.
        raise ShapeError("repeat: the counts add up to more than any stream holds")
    sources = searchsorted(ends, arange(ends[-1], device=x.device), side="right")
    repeated: Stream = ps.lib.take(x, sources, axis, mode="clip")
    return repeated


def _check_count(name: str, count: int) -> None:
    if count < 0:
        raise ChoiceError(f"{name}: expected counts that are not negative, got {count}")
