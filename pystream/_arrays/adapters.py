"""Routes for NumPy's functions that differ from the array API's in their options or results."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import pystream.array_api as xp
from pystream import lib
from pystream._arrays.protocols import operands_of
from pystream._core import ShapeError, Stream
from pystream._language.dtypes import is_storable
from pystream.lib._common import Call

# Enough to tell whether any but contrived views share memory.
_OVERLAP_EFFORT = 1_000_000


def reduced(result: Stream, axis: Any, out: Any = None) -> Any:
    """Hands over a reduction as the library does: with no axis, a lone value is a NumPy scalar."""
    with Call("reduce", result, out) as call:
        return call.result(result, out, scalar=axis is None, any_cast=True)


def maker_like(make: Callable[..., Stream]) -> Callable[..., Any]:
    def route(
        a: Any, dtype: Any = None, order: Any = None, subok: Any = None, shape: Any = None
    ) -> Any:
        dtype = np.dtype(a.dtype if dtype is None else dtype)
        if not (is_storable(dtype) or dtype.names):
            return NotImplemented
        return make(a.shape if shape is None else shape, dtype=dtype, device=a.device)

    return route


def full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: Any = None,
    subok: Any = None,
    shape: Any = None,
) -> Any:
    result = maker_like(xp.empty)(a, dtype, shape=shape)
    if result is not NotImplemented:
        result.fill(fill_value)
    return result


def reshape(
    a: Any, shape: Any = None, order: Any = "C", *, newshape: Any = None, copy: bool | None = None
) -> Any:
    if order not in ("C", "F"):
        return NotImplemented
    return a.reshape(newshape if shape is None else shape, order=order, copy=copy)


def where(condition: Any, /, *choices: Any) -> Any:
    if len(choices) not in (0, 2):
        raise ShapeError("where: expected both choices or neither")
    if any(isinstance(choice, (str, bytes, type(None))) for choice in choices):
        return NotImplemented
    return xp.where(condition, *choices) if choices else xp.nonzero(condition)


def measure_of_spread(measure: Callable[..., Stream]) -> Callable[..., Any]:
    def route(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        correction: float | None = None,
    ) -> Any:
        if correction is not None:
            if ddof:  # NumPy has the error for both at once.
                return NotImplemented
            ddof = correction
        if dtype is not None:
            if np.dtype(dtype).kind != "f" or np.iscomplexobj(a):
                return NotImplemented
            a = xp.asarray(a, dtype=dtype)
        return reduced(measure(a, axis=axis, correction=ddof, keepdims=keepdims), axis, out)

    return route


def dot(a: Any, b: Any) -> Any:
    a, b = operands_of("dot", a, b)
    ranks = {np.ndim(a), np.ndim(b)}
    if 0 in ranks:  # Here a Python number has a dtype of its own.
        return xp.multiply(*(np.asarray(x) if np.isscalar(x) else x for x in (a, b)))
    if ranks <= {1, 2}:
        return lib.matmul(a, b)
    return xp.tensordot(a, b, axes=(-1, max(b.ndim - 2, 0)))


def _with_own_dtypes(*values: Any) -> list[Any] | None:
    """NumPy's searches compare a Python number as it is, and not in the other side's dtype."""
    arrays = [x if type(x) is Stream else np.asarray(x) for x in values]
    return arrays if all(is_storable(array.dtype) for array in arrays) else None


def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    if (operands := _with_own_dtypes(a, v)) is None:
        return NotImplemented
    return reduced(xp.searchsorted(*operands, side=side, sorter=sorter), None)


def isin(element: Any, test_elements: Any, *, invert: bool = False) -> Any:
    operands = _with_own_dtypes(element, test_elements)
    return NotImplemented if operands is None else xp.isin(*operands, invert=invert)


def _overlap(a: Any, b: Any, is_exact: bool) -> bool:
    stream: Any = a if type(a) is Stream else b
    other = b if stream is a else a
    other = other if type(other) is Stream else np.asarray(other)
    return bool(stream._overlaps(other, _OVERLAP_EFFORT if is_exact else 0))


def shares_memory(a: Any, b: Any, /, max_work: int | None = -1) -> bool:
    return _overlap(a, b, max_work != 0)


def may_share_memory(a: Any, b: Any, /, max_work: int | None = 0) -> bool:
    # np.random.permutation copies np.asarray(s), which is read-only, only if this says so.
    is_implicit_copy = type(a) is np.ndarray and not a.flags.writeable and a.shape == np.shape(b)
    return is_implicit_copy or _overlap(a, b, bool(max_work))
