"""Making streams."""

from __future__ import annotations

from typing import Any

import pystream as ps
from pystream._core import Stream
from pystream.array_api._common import (
    NUMBERS,
    as_stream,
    as_streams,
    default_float,
    integer,
    need_axes,
    number_dtype,
    templates,
)
from pystream.array_api._views import broadcast_arrays, reshape
from pystream.lib._common import ChoiceError, check_choice


def asarray(
    obj: Any, /, *, dtype: Any = None, device: Any = None, copy: bool | None = None
) -> Stream:
    """`obj` as a stream. One that has the dtype and the device is copied only with `copy=True`."""
    result = as_stream(obj, dtype, device)
    if result is not obj and copy is not None and not copy:
        raise ChoiceError(
            "asarray: copy=False needs a stream that has the dtype and the device already; "
            "from_dlpack shares another library's memory"
        )
    return result.copy() if copy and result is obj else result


def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> Stream:
    """A stream over another library's array, or a copy if `device` or `copy` asks for one."""
    shared = ps.from_dlpack(x)
    if copy is not None and not copy and device is not None and ps.device(device) != shared.device:
        raise ChoiceError(f"from_dlpack: copy=False, but the data is on {shared.device.name}")
    return asarray(shared, device=device, copy=copy)


def _or_float(dtype: Any, device: Any) -> Any:
    return default_float(ps.device(device)) if dtype is None else dtype


def empty(shape: Any, *, dtype: Any = None, device: Any = None) -> Stream:
    """A stream of undefined values."""
    return ps.empty(shape, _or_float(dtype, device), device=device)


def zeros(shape: Any, *, dtype: Any = None, device: Any = None) -> Stream:
    """A stream of zeros."""
    return ps.zeros(shape, _or_float(dtype, device), device=device)


def ones(shape: Any, *, dtype: Any = None, device: Any = None) -> Stream:
    """A stream of ones."""
    return ps.full(shape, 1, _or_float(dtype, device), device=device)


def full(shape: Any, fill_value: Any, *, dtype: Any = None, device: Any = None) -> Stream:
    """A stream with `fill_value` everywhere."""
    if dtype is None and type(fill_value) in NUMBERS:
        dtype = number_dtype([fill_value], ps.device(device))
    return ps.full(shape, fill_value, dtype, device=device)


def empty_like(x: Stream, /, *, dtype: Any = None, device: Any = None) -> Stream:
    """Undefined values, with the shape, dtype and device of `x`."""
    return ps.empty_like(x, dtype, device=device)


def zeros_like(x: Stream, /, *, dtype: Any = None, device: Any = None) -> Stream:
    """Zeros, with the shape, dtype and device of `x`."""
    return ps.zeros_like(x, dtype, device=device)


def ones_like(x: Stream, /, *, dtype: Any = None, device: Any = None) -> Stream:
    """Ones, with the shape, dtype and device of `x`."""
    return full_like(x, 1, dtype=dtype, device=device)


def full_like(x: Stream, /, fill_value: Any, *, dtype: Any = None, device: Any = None) -> Stream:
    """`fill_value` everywhere, with the shape, dtype and device of `x`."""
    result = ps.empty_like(x, dtype, device=device)
    result.fill(fill_value)
    return result


def eye(
    n_rows: int, n_cols: int | None = None, /, *, k: int = 0, dtype: Any = None, device: Any = None
) -> Stream:
    """A matrix with ones on the diagonal that lies `k` above the main one, and zeros elsewhere."""
    result = empty((n_rows, n_rows if n_cols is None else n_cols), dtype=dtype, device=device)
    templates().eye(_diagonal("eye", k, result), result)
    return result


def tril(x: Stream, /, *, k: int = 0) -> Stream:
    """The matrices, with zeros above diagonal `k`."""
    return _triangle("tril", as_stream(x), k)


def triu(x: Stream, /, *, k: int = 0) -> Stream:
    """The matrices, with zeros below diagonal `k`."""
    return _triangle("triu", as_stream(x), k)


def _triangle(name: str, x: Stream, k: int) -> Stream:
    need_axes(name, x, 2)
    kept: Stream = templates()[name](x, _diagonal(name, k, x))
    return kept


def _diagonal(name: str, k: int, x: Stream) -> int:
    """One that is far outside the matrices acts as one just outside, which a long holds."""
    return min(max(integer(name, "k", k), -x.shape[-2] - 1), x.shape[-1] + 1)


def meshgrid(*arrays: Stream, indexing: str = "xy") -> tuple[Stream, ...]:
    """The coordinates of a grid, from those along each axis. `"xy"` exchanges the first two."""
    check_choice("meshgrid", "indexing", indexing, ("xy", "ij"))
    axes = list(range(len(arrays)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    lines = [
        reshape(x, (x.size, *[1] * (len(axes) - 1 - axis)))
        for x, axis in zip(as_streams("meshgrid", arrays), axes, strict=True)
    ]
    return tuple(grid.copy() for grid in broadcast_arrays(*lines))
