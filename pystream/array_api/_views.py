"""Other arrangements of a stream's axes, over the same memory."""

from __future__ import annotations

from typing import Any

import numpy as np

from pystream._core import ShapeError, Stream
from pystream.array_api._common import along, as_stream, as_streams, integers, need_axes
from pystream.lib._common import Axes, axis_number, axis_numbers


def broadcast_shapes(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    """The shape to which all of these broadcast."""
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(map(str, shapes))
        raise ShapeError(f"expected shapes that broadcast together, got {listed}") from None


def broadcast_to(x: Stream, /, shape: Any) -> Stream:
    """A view that repeats `x` to fill `shape`. It is read-only."""
    return as_stream(x)._broadcast(integers("broadcast_to", "shape", shape))


def broadcast_arrays(*arrays: Stream) -> tuple[Stream, ...]:
    """The streams, each broadcast to the shape that they have together."""
    streams = as_streams("broadcast_arrays", arrays)
    shape = broadcast_shapes(*(x.shape for x in streams))
    return tuple(x if x.shape == shape else broadcast_to(x, shape) for x in streams)


def expand_dims(x: Stream, /, axis: Axes) -> Stream:
    """A view with new axes of extent 1, at these places in the result."""
    x, axes = as_stream(x), integers("expand_dims", "axis", axis)
    rank = x.ndim + len(axes)
    new = axis_numbers("expand_dims", axes, rank)
    return _view(x, [None if n in new else slice(None) for n in range(rank)])


def squeeze(x: Stream, /, axis: Axes) -> Stream:
    """A view without these axes, whose extents must be 1. None stands for all such axes."""
    x = as_stream(x)
    ones = [n for n in range(x.ndim) if x.shape[n] == 1]
    axes = ones if axis is None else axis_numbers("squeeze", axis, x.ndim)
    if not set(axes) <= set(ones):
        raise ShapeError(f"squeeze: expected an extent of 1 on axis {axis}, got shape {x.shape}")
    return _view(x, [0 if n in axes else slice(None) for n in range(x.ndim)])


def flip(x: Stream, /, *, axis: Axes = None) -> Stream:
    """A view that runs backwards along these axes, or along all."""
    x = as_stream(x)
    axes = axis_numbers("flip", axis, x.ndim)
    return _view(x, [slice(None, None, -1 if n in axes else 1) for n in range(x.ndim)])


def _view(x: Stream, keys: list[Any]) -> Stream:
    view: Stream = x[(*keys, ...)]  # Without the ellipsis, a single element would be read.
    return view


def permute_dims(x: Stream, /, axes: tuple[int, ...]) -> Stream:
    """A view with the axes in this order."""
    return as_stream(x).transpose(axes)


def moveaxis(x: Stream, source: Axes, destination: Axes, /) -> Stream:
    """A view with some axes moved to new places, and the rest in their old order."""
    x = as_stream(x)
    moved, places = (axis_numbers("moveaxis", axes, x.ndim) for axes in (source, destination))
    if len(moved) != len(places):
        raise ShapeError(f"moveaxis: expected a place for each of {source}, got {destination}")
    order = [n for n in range(x.ndim) if n not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        order.insert(place, axis)
    return x.transpose(order)


def matrix_transpose(x: Stream, /) -> Stream:
    """A view with the last two axes exchanged."""
    x = as_stream(x)
    need_axes("matrix_transpose", x, 2)
    return moveaxis(x, -1, -2)


def reshape(x: Stream, /, shape: Any, *, copy: bool | None = None) -> Stream:
    """The elements in another shape: a view if there is one, unless `copy` says otherwise."""
    return as_stream(x).reshape(shape, copy=copy)


def unstack(x: Stream, /, *, axis: int = 0) -> tuple[Stream, ...]:
    """A view for each position along an axis."""
    x = as_stream(x)
    axis = axis_number("unstack", axis, x.ndim)
    return tuple(x[along(axis, place)] for place in range(x.shape[axis]))
