"""Reductions, running totals and differences. A whole reduction gives a 0-d stream."""

from __future__ import annotations

import builtins
import math
from typing import Any

import numpy as np

import pystream as ps
from pystream._core import ShapeError, Stream
from pystream.array_api import _elementwise
from pystream.array_api._common import along, as_stream, as_streams, default_float, integer
from pystream.array_api._dtypes import astype
from pystream.array_api._manipulation import concat
from pystream.array_api._views import broadcast_to
from pystream.lib._common import BOOL, FLOAT32, Axes, ChoiceError, axis_number, axis_numbers


def _reduce(function: Any, x: Stream, axis: Axes, **options: Any) -> Stream:
    """With every axis named, the library leaves its result on the device."""
    x = as_stream(x)
    result: Stream = function(x, axis_numbers(function.__name__, axis, x.ndim), **options)
    return result


def sum(x: Stream, /, *, axis: Axes = None, dtype: Any = None, keepdims: bool = False) -> Stream:
    """The sum over some axes, or all. Bools and small integers add up in 64 bits."""
    return _reduce(ps.lib.sum, x, axis, dtype=dtype, keepdims=keepdims)


def prod(x: Stream, /, *, axis: Axes = None, dtype: Any = None, keepdims: bool = False) -> Stream:
    """The product over some axes, or all."""
    return _reduce(ps.lib.prod, x, axis, dtype=dtype, keepdims=keepdims)


def min(x: Stream, /, *, axis: Axes = None, keepdims: bool = False) -> Stream:
    """The least element over some axes, or all. It is NaN if any is."""
    return _reduce(ps.lib.min, x, axis, keepdims=keepdims)


def max(x: Stream, /, *, axis: Axes = None, keepdims: bool = False) -> Stream:
    """The greatest element over some axes, or all. It is NaN if any is."""
    return _reduce(ps.lib.max, x, axis, keepdims=keepdims)


def any(x: Stream, /, *, axis: Axes = None, keepdims: bool = False) -> Stream:
    """Whether any element over some axes, or all, is not zero."""
    return _reduce(ps.lib.any, x, axis, keepdims=keepdims)


def all(x: Stream, /, *, axis: Axes = None, keepdims: bool = False) -> Stream:
    """Whether no element over some axes, or all, is zero."""
    return _reduce(ps.lib.all, x, axis, keepdims=keepdims)


def count_nonzero(x: Stream, /, *, axis: Axes = None, keepdims: bool = False) -> Stream:
    """How many elements over some axes, or all, are not zero."""
    return sum(astype(x, BOOL, copy=False), axis=axis, keepdims=keepdims)


def mean(x: Stream, /, *, axis: Axes = None, keepdims: bool = False) -> Stream:
    """The mean over some axes, or all."""
    return _reduce(ps.lib.mean, x, axis, keepdims=keepdims)


def var(
    x: Stream, /, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False
) -> Stream:
    """The variance over some axes, or all. `correction` is taken from the number of elements."""
    x = as_stream(x)
    if x.dtype == np.float16:  # Its squares would soon overflow.
        wide = var(x.astype(FLOAT32), axis=axis, correction=correction, keepdims=keepdims)
        return wide.astype(x.dtype)
    if x.dtype.kind in "biu":
        x = x.astype(default_float(x.device))
    axes = axis_numbers("var", axis, x.ndim)
    count = math.prod(x.shape[n] for n in axes)
    gaps = x - sum(x, axis=axes, keepdims=True) / count
    squares = gaps * gaps if x.dtype.kind == "f" else gaps.real**2 + gaps.imag**2
    freedom = count - float(correction)
    return sum(squares, axis=axes, keepdims=keepdims) / (freedom if freedom > 0 else math.nan)


def std(
    x: Stream, /, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False
) -> Stream:
    """The square root of `var`."""
    return _elementwise.sqrt(var(x, axis=axis, correction=correction, keepdims=keepdims))


def cumulative_sum(
    x: Stream, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Stream:
    """The running sum along an axis. With `include_initial`, a 0 comes first."""
    return _running("cumulative_sum", ps.lib.cumsum, x, axis, dtype, 0 if include_initial else None)


def cumulative_prod(
    x: Stream, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Stream:
    """The running product along an axis. With `include_initial`, a 1 comes first."""
    first = 1 if include_initial else None
    return _running("cumulative_prod", ps.lib.cumprod, x, axis, dtype, first)


def _running(
    name: str, function: Any, x: Stream, axis: int | None, dtype: Any, first: int | None
) -> Stream:
    x = as_stream(x)
    if axis is None and x.ndim > 1:
        raise ShapeError(f"{name}: expected an axis for a stream of shape {x.shape}")
    axis = axis_number(name, axis or 0, x.ndim or 1)
    totals: Stream = function(x, axis, dtype)
    if first is None:
        return totals
    return _joined(axis, as_stream(first, totals.dtype, x.device), totals, None)


def diff(
    x: Stream, /, *, axis: int = -1, n: int = 1, prepend: Any = None, append: Any = None
) -> Stream:
    """The differences of neighbours along an axis, taken `n` times, with any ends joined first."""
    x = as_stream(x)
    axis = axis_number("diff", axis, x.ndim)
    if integer("diff", "n", n) < 0:
        raise ChoiceError(f"diff: expected 'n' not to be negative, got {n}")
    if n and (prepend is not None or append is not None):
        x = _joined(axis, prepend, x, append)
    subtract = _elementwise.not_equal if x.dtype == BOOL else _elementwise.subtract
    for _ in range(builtins.min(n, x.shape[axis])):
        x = subtract(x[along(axis, slice(1, None))], x[along(axis, slice(-1))])
    return x


def _joined(axis: int, before: Any, x: Stream, after: Any) -> Stream:
    """An end with no axes stands for a slice that is full of it."""
    parts = as_streams("diff", [part for part in (before, x, after) if part is not None])
    thin = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    return concat([part if part.ndim else broadcast_to(part, thin) for part in parts], axis=axis)
