"""Products of matrices, vectors and tensors, all by the library's `matmul`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import pystream as ps
from pystream._core import ShapeError, Stream
from pystream.array_api._common import as_streams, integer
from pystream.array_api._elementwise import conj
from pystream.array_api._views import moveaxis, reshape, squeeze
from pystream.lib._common import axis_numbers


def matmul(x1: Stream, x2: Stream, /) -> Stream:
    """The product of vectors, matrices or stacks of matrices."""
    x1, x2 = as_streams("matmul", [x1, x2])
    if x1.ndim == x2.ndim == 1 and x1.size == x2.size:  # The library would read the result.
        return squeeze(matmul(x1[None], x2), 0)
    product: Stream = ps.lib.matmul(x1, x2)
    return product


def vecdot(x1: Stream, x2: Stream, /, *, axis: int = -1) -> Stream:
    """The dot products of the vectors along an axis, with the first ones conjugated."""
    rows, columns = (moveaxis(x, axis, -1) for x in as_streams("vecdot", [x1, x2]))
    if rows.shape[-1] != columns.shape[-1]:
        raise ShapeError(
            f"vecdot: expected vectors of one length, got {rows.shape[-1]} and {columns.shape[-1]}"
        )
    rows = conj(rows) if rows.dtype.kind == "c" else rows
    return squeeze(matmul(rows[..., None, :], columns[..., None]), (-2, -1))


def tensordot(x1: Stream, x2: Stream, /, *, axes: Any = 2) -> Stream:
    """The sum of products over pairs of axes.

    `axes` is two lists of them, or a number: so many from the end of `x1` and the front of `x2`.
    """
    x1, x2 = as_streams("tensordot", [x1, x2])
    if not np.iterable(axes):
        if integer("tensordot", "axes", axes) < 0:
            raise ShapeError(f"tensordot: expected 'axes' not to be negative, got {axes}")
        axes = range(-axes, 0), range(axes)
    first_axes, second_axes = axes
    rows, first_kept, first_summed = _as_matrix(x1, first_axes)
    columns, second_kept, second_summed = _as_matrix(x2, second_axes)
    if first_summed != second_summed:
        raise ShapeError(
            f"tensordot: expected to sum over equal extents, got {first_summed} and {second_summed}"
        )
    return reshape(matmul(rows, columns.T), first_kept + second_kept)


def _as_matrix(x: Stream, axes: Any) -> tuple[Stream, tuple[int, ...], tuple[int, ...]]:
    """A matrix whose rows run over these axes, then the extents of the rest and of these."""
    summed = axis_numbers("tensordot", axes, x.ndim)
    x = moveaxis(x, summed, range(-len(summed), 0))
    outer, inner = x.shape[: x.ndim - len(summed)], x.shape[x.ndim - len(summed) :]
    return reshape(x, (math.prod(outer), math.prod(inner))), outer, inner
