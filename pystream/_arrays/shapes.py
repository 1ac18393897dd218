"""Stream's methods that rearrange its axes, and copy only where no view will do."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any, SupportsIndex

import numpy as np

from pystream._core import ShapeError, Stream

if TYPE_CHECKING:
    from pystream._core import _Shape


def reshape(stream: Any, /, *shape: _Shape, order: str = "C", copy: bool | None = None) -> Stream:
    """The elements in another shape: a view if there is one, or else a copy.

    `copy=False` raises `ShapeError` where it would have to copy, and `copy=True` always copies.
    """
    source: Stream = stream
    if order != "C":
        return _reshape_by_columns(source, shape, order, copy)
    if not copy:
        try:
            return source._reshape_view(*shape)
        except ShapeError:
            if copy is not None:
                raise
    return source.copy()._reshape_view(*shape)


def _reshape_by_columns(stream: Stream, shape: Any, order: str, copy: bool | None) -> Stream:
    if order != "F":
        raise ShapeError(f"expected order 'C' or 'F' for a stream, got {order!r}")
    extents = shape[0] if len(shape) == 1 and np.ndim(shape[0]) else shape
    return reshape(stream.T, tuple(extents)[::-1], copy=copy).T


def ravel(stream: Any, /, order: str = "C") -> Stream:
    """The elements along one axis: a view if they are contiguous, or else a copy."""
    is_contiguous = (stream.T if order == "F" else stream)._is_contiguous
    return reshape(stream, stream.size, order=order, copy=not is_contiguous)


def flatten(stream: Any, /, order: str = "C") -> Stream:
    """A copy of the elements along one axis."""
    return reshape(stream, stream.size, order=order, copy=True)


def swapaxes(stream: Any, /, axis1: SupportsIndex, axis2: SupportsIndex) -> Stream:
    """A view with two axes exchanged."""
    order, axes = list(range(stream.ndim)), [operator.index(axis1), operator.index(axis2)]
    for axis in axes:
        if not -stream.ndim <= axis < stream.ndim:
            raise np.exceptions.AxisError(axis, stream.ndim)
    first, second = axes
    order[first], order[second] = order[second], order[first]
    swapped: Stream = stream.transpose(order)
    return swapped
