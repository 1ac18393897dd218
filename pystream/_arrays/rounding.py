"""`clip` and `round`, which are both functions and methods, and take a ufunc's options."""

from __future__ import annotations

from typing import Any

import numpy as np

from pystream._arrays.arithmetic import CLIP, apply
from pystream._arrays.protocols import operands_of, read_options, store
from pystream._core import Stream


def clip(a: Any, min: Any = None, max: Any = None, out: Any = None, **options: Any) -> Stream:
    """The values, held within bounds."""
    low, high = options.pop("a_min", min), options.pop("a_max", max)
    (a,) = operands_of("clip", a)
    if getattr(a, "dtype", np.dtype(float)).kind in "iu":
        # A Python integer that is past the dtype's range bounds nothing.
        limits = np.iinfo(a.dtype)
        low = limits.min if type(low) is int and low < limits.min else low
        high = limits.max if type(high) is int and high > limits.max else high
    rest = read_options("clip", out=out, **options)
    if low is not None and high is not None:
        return apply(CLIP, operands_of("clip", a, low, high), *rest)
    if high is not None:
        return apply(np.minimum, operands_of("clip", a, high), *rest)
    return apply(np.maximum, operands_of("clip", a, a if low is None else low), *rest)


def round(a: Any, decimals: int = 0, out: Any = None) -> Stream:
    """The values rounded, with halves going to even."""
    target, _, _ = read_options("round", out=out)
    (a,) = operands_of("round", a)
    is_whole = np.result_type(a.dtype).kind in "iu"
    if decimals == 0 or (is_whole and decimals > 0):
        return apply(np.positive if is_whole else np.rint, (a,), target)
    scale = 10.0 ** abs(decimals)
    there, back = (np.multiply, np.divide) if decimals > 0 else (np.divide, np.multiply)
    scaled = apply(there, (a, scale))
    if target is not None and np.can_cast(scaled.dtype, target.dtype):  # NumPy goes on in `out`.
        scaled = scaled.astype(target.dtype, copy=False)
    rounded = apply(np.rint, (scaled,))
    if not is_whole or (target is not None and target.dtype.kind in "fc"):
        return apply(back, (rounded, scale), target)
    result = apply(back, (rounded, scale)).astype(a.dtype if target is None else target.dtype)
    return result if target is None else store("round", result, target)
