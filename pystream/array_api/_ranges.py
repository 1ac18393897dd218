"""Values in equal steps, worked out on the device as NumPy works them out."""

from __future__ import annotations

import math
import numbers
from typing import Any

import numpy as np

import pystream as ps
from pystream._arrays.arithmetic import NumberOverflowError, apply
from pystream._core import Stream
from pystream.array_api._common import (
    as_stream,
    common_device,
    default_float,
    integer,
    number_dtype,
    templates,
)
from pystream.lib._common import FLOAT32, INT64, ChoiceError


def arange(
    start: Any, /, stop: Any = None, step: Any = 1, dtype: Any = None, *, device: Any = None
) -> Stream:
    """Values from `start` in steps of `step`, stopping short of `stop`, as `numpy.arange`.

    With one argument they run from 0. Integers give int64, and floats give float64 if the device
    has it.
    """
    device = _device_for("arange", device, start, stop, step)
    given = (0, start, step) if stop is None else (start, stop, step)
    start, stop, step = map(_real_number, given)
    count = _count_steps(start, stop, step)
    if dtype is None:
        is_whole = all(type(number) is int for number in (start, stop, step))
        dtype = INT64 if is_whole else default_float(device)
    result = ps.empty(count, dtype, device=device)
    if result.dtype.kind == "c":
        result.set(arange(start, stop, step, result.real.dtype, device=device))
    elif result.dtype.kind not in "iuf":
        raise ps.ArgumentError(f"arange: expected a dtype of numbers, got {result.dtype}")
    elif count:
        _fill_range(result, start, start + step if count > 1 else start)
    return result


def _real_number(value: Any) -> Any:
    number = value.item() if isinstance(value, (Stream, np.ndarray, np.generic)) else value
    if not isinstance(number, numbers.Real):
        raise ps.ArgumentError(f"arange: expected real numbers, got {value!r:.200}")
    return int(number) if isinstance(number, numbers.Integral) else float(number)


def _count_steps(start: Any, stop: Any, step: Any) -> int:
    try:
        if type(stop - start) is type(step) is int:
            return max(-((start - stop) // step), 0)
        if math.isinf(step) and math.isfinite(stop - start):
            return int((stop - start) * step > 0)
        return max(math.ceil((stop - start) / step), 0)
    except (ArithmeticError, ValueError):
        raise ChoiceError(
            f"arange: cannot count the steps of {step} from {start} to {stop}"
        ) from None


def _fill_range(result: Stream, first: Any, second: Any) -> None:
    """As in NumPy, the step is the difference of the first two values, once they are cast."""
    if result.dtype.kind == "f":
        working = np.promote_types(result.dtype, FLOAT32)
        with np.errstate(all="ignore"):
            start, following = np.array([first, second], result.dtype).astype(working)
            step = following - start
    else:
        working, start, step = np.dtype(np.uint64), int(first), int(second) - int(first)
        limits = np.iinfo(result.dtype)
        for end in start, start + step * (result.size - 1):
            if not limits.min <= end <= limits.max:
                raise NumberOverflowError(f"arange: {result.dtype} does not hold {end}")
        start, step = start % 2**64, step % 2**64  # Sums wrap, so this serves for either sign.
    templates().arange[working, result.dtype](start, step, result)


def linspace(
    start: Any,
    stop: Any,
    /,
    num: int = 50,
    endpoint: bool = True,
    *,
    dtype: Any = None,
    device: Any = None,
) -> Stream:
    """`num` values in equal steps from `start` to `stop`, as `numpy.linspace`.

    The ends are numbers or 0-d streams. The result is float64 if the device has it.
    """
    device = _device_for("linspace", device, start, stop)
    if integer("linspace", "num", num) < 0:
        raise ChoiceError(f"linspace: expected 'num' not to be negative, got {num}")
    is_complex = np.iscomplexobj(start) or np.iscomplexobj(stop)
    working = number_dtype(0j if is_complex else 0.0, device)
    ends = [as_stream(x, working, device) if type(x) is Stream else x for x in (start, stop)]
    values = ps.empty(num, working, device=device)
    templates().linspace[working](*ends, num - bool(endpoint), values)
    if dtype is not None and np.dtype(dtype).kind in "iu":
        values = apply(np.floor, [values])
    return as_stream(values, dtype)


def _device_for(name: str, device: Any, *operands: Any) -> ps.Device:
    return ps.device(common_device(name, operands) if device is None else device)
