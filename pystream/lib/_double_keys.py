"""Integers that compare as doubles would, for a device without double. See _double_keys.br."""

from __future__ import annotations

from typing import Any

import numpy as np

from pystream._core import Stream
from pystream.lib._common import kernels

BEYOND_ALL = 2**63 - 1  # A key for NaN. With either sign, it lies past that of infinity.


def double_keys(values: Any, key_of_nan: int) -> Any:
    """The int64 keys of a stream that is not of doubles, or of any real numbers on the host."""
    if isinstance(values, Stream):
        module = kernels("_double_keys", values.dtype, LIB_IS_FLOAT=values.dtype.kind == "f")
        return module.double_keys(values, key_of_nan)
    doubles = np.asarray(values, np.float64)
    magnitudes = np.abs(doubles).view(np.int64)
    signed = np.where(doubles < 0, -magnitudes, magnitudes)
    return np.where(np.isnan(doubles), key_of_nan, signed)[()]
