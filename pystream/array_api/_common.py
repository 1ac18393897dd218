"""What the namespace's functions share: their arguments as streams, and their kernels."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

import pystream as ps
from pystream._arrays.arithmetic import common_dtype
from pystream._core import Device, Stream
from pystream._language.dtypes import DType
from pystream._language.shipped import kernel_file
from pystream.lib._common import FLOAT32, FLOAT64, Call

NUMBERS = (int, float, complex)  # Python's own, which take their dtype from what is beside them.
_PYTHON_DATA = (*NUMBERS, list, tuple)


@functools.cache
def templates() -> ps.Module:
    return ps.load(kernel_file("_array_api"))


def default_float(device: Device) -> DType:
    return FLOAT64 if device.supports_double else FLOAT32


def number_dtype(numbers: Any, device: Device) -> DType:
    """NumPy's dtype for some Python numbers, unless it needs a double that the device lacks."""
    dtype = np.asarray(numbers).dtype
    narrow = {"f": FLOAT32, "c": np.dtype(np.complex64)}
    return dtype if device.supports_double else narrow.get(dtype.kind, dtype)


def as_stream(data: Any, dtype: Any = None, device: Any = None) -> Stream:
    """The data itself if it is such a stream, and else a copy.

    Python's floats take the device's default dtype, and a list of streams is stacked on theirs.
    """
    if isinstance(data, (list, tuple)) and (call := Call("asarray", data)).gives_streams:
        with call:
            data = call.result(call.stream("obj", data, records=True))
    if type(data) is Stream:
        is_there = device is None or ps.device(device) == data.device
        if is_there and (dtype is None or dtype == data.dtype):
            return data
    elif dtype is None and type(data) in _PYTHON_DATA and not ps.device(device).supports_double:
        dtype = number_dtype(data, ps.device(device))
    return ps.stream(data, dtype, device=device)


def as_streams(name: str, arrays: Iterable[Any]) -> list[Stream]:
    """Host data goes to the device of the streams beside it."""
    arrays = list(arrays)
    device = common_device(name, arrays)
    return [as_stream(each, device=device) for each in arrays]


def common_device(name: str, arrays: Iterable[Any]) -> Device | None:
    devices = [each.device for each in arrays if type(each) is Stream]
    for other in devices:
        if other != devices[0]:
            raise ps.ArgumentError(
                f"{name}: expected streams on one device, got {devices[0].name} and {other.name}; "
                "move one with .to(device)"
            )
    return devices[0] if devices else None


def promoted(name: str, *operands: Any) -> list[Stream]:
    """The operands as streams of the dtype that holds them all."""
    device = common_device(name, operands)
    given = [x if type(x) in NUMBERS else as_stream(x, device=device) for x in operands]
    dtype = common_dtype([getattr(x, "dtype", type(x)) for x in given])
    return [as_stream(x, dtype, device) for x in given]


def integer(name: str, what: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise ps.ArgumentError(f"{name}: expected an integer for '{what}', got {value!r}") from None


def integers(name: str, what: str, values: Any) -> tuple[int, ...]:
    """One integer or several, as a tuple."""
    listed = values if np.iterable(values) else [values]
    return tuple(integer(name, what, value) for value in listed)


def need_axes(name: str, x: Stream, count: int) -> None:
    if x.ndim < count:
        raise ps.ShapeError(f"{name}: expected {count} or more axes, got shape {x.shape}")


def along(axis: int, key: Any) -> tuple[Any, ...]:
    """A subscript for one axis, which gives a view even where it leaves no axes."""
    return (*[slice(None)] * axis, key, ...)
