"""Questions about dtypes, and casts."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from pystream._arrays.arithmetic import common_dtype
from pystream._core import ArgumentError, Stream
from pystream._language.dtypes import DType
from pystream.array_api._common import NUMBERS, as_stream
from pystream.lib._common import BOOL, check_choice

_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}


class FloatInfo(NamedTuple):
    """The limits of a floating-point dtype, as Python numbers."""

    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


def _dtype_of(subject: Any) -> DType:
    is_array = isinstance(subject, (Stream, np.ndarray, np.generic))
    dtype: DType = np.dtype(subject.dtype if is_array else subject)
    return dtype


def astype(x: Stream, dtype: Any, /, *, copy: bool = True, device: Any = None) -> Stream:
    """The values cast to `dtype`. With `copy=False`, that may be `x` itself."""
    source = as_stream(x)
    if source.dtype.kind == "c" and dtype == BOOL:  # A plain cast would pass through the host.
        source = source != 0
    result = as_stream(source, dtype, device)
    return result.copy() if copy and result is x else result


def can_cast(from_: Any, to: Any, /) -> bool:
    """Whether promotion can take a dtype, or a stream's, to another."""
    return np.can_cast(_dtype_of(from_), to)


def finfo(type: Any, /) -> FloatInfo:
    """The limits of a floating-point dtype or stream, or of the parts of a complex one."""
    info = np.finfo(_dtype_of(type))
    eps, greatest, smallest = float(info.eps), float(info.max), float(info.smallest_normal)
    return FloatInfo(info.bits, eps, greatest, -greatest, smallest, info.dtype)


def iinfo(type: Any, /) -> np.iinfo[Any]:
    """The limits of an integer dtype or stream."""
    return np.iinfo(_dtype_of(type))


def isdtype(dtype: Any, kind: Any) -> bool:
    """Whether `dtype` is of a kind such as `"integral"`, is that dtype, or fits any of a tuple."""
    if isinstance(kind, tuple):
        return any([isdtype(dtype, each) for each in kind])  # noqa: C419 (every name is checked)
    if isinstance(kind, str):
        check_choice("isdtype", "kind", kind, _KINDS)
        return np.dtype(dtype).kind in _KINDS[kind]
    return bool(np.dtype(dtype) == np.dtype(kind))


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The dtype to which these streams, dtypes and Python numbers promote."""
    if not arrays_and_dtypes:
        raise ArgumentError("result_type: expected at least one stream or dtype")
    kinds = [
        BOOL if type(each) is bool else type(each) if type(each) in NUMBERS else _dtype_of(each)
        for each in arrays_and_dtypes
    ]
    return common_dtype(kinds)
