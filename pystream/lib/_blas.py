"""Matrix products by NumPy's BLAS, on the memory of a CPU's streams."""

from __future__ import annotations

import functools
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

import pystream as ps
from pystream import _core

# Terms in one matrix product. With fewer, a kernel is as fast and does not end fusion.
_FEWEST_TERMS = 1 << 26
# A BLAS adds up parts of a few hundred terms in turn, which is accurate only while they are few.
_LONGEST_SUM = 1 << 14
# Ctrl-C cannot interrupt a call, so each takes about a tenth of a second.
_TERMS_PER_CORE = 1 << 31
_FEWEST_ROWS = 64


@functools.cache
def _is_tuned() -> bool:
    """NumPy's own loops, and the reference BLAS, are slower than a kernel."""
    name = np.show_config(mode="dicts").get("Build Dependencies", {}).get("blas", {}).get("name")
    return any(tuned in str(name).lower() for tuned in ("openblas", "mkl", "accelerate", "blis"))


@functools.cache
def _thread_limit() -> float:
    """Dask and many containers set one. A kernel would still use every core."""
    for prefix in "OPENBLAS", "MKL", "BLIS", "OMP":
        text = os.environ.get(f"{prefix}_NUM_THREADS", "")
        if text.isdecimal() and int(text) > 0:
            return int(text)
    return float("inf")


def suits(a: ps.Stream, b: ps.Stream) -> bool:
    """Whether the product of these matrices, or stacks of them, is best left to the BLAS."""
    (height, inner), width = a.shape[-2:], b.shape[-1]
    return (
        a.device.kind == "cpu"
        and a.dtype.char in "fdFD"
        and height * inner * width >= _FEWEST_TERMS
        and min(height, width) > 1
        and inner <= _LONGEST_SUM
        and _is_tuned()
        and 2 * _thread_limit() > a.device.compute_units
    )


def _with_unit_stride(matrices: NDArray[Any]) -> NDArray[Any]:
    """NumPy passes only such matrices to the BLAS."""
    shorter, longer = sorted(matrices.strides[-2:])
    return matrices if shorter == matrices.itemsize <= longer else np.ascontiguousarray(matrices)


def multiply(a: ps.Stream, b: ps.Stream, product: ps.Stream) -> bool:
    """Fills `product`, unless the host cannot reach the streams. It waits, and counts as a read."""
    first, second, result = map(_core._host_view, (a, b, product))
    if first is None or second is None or result is None:
        return False
    a.device.sync()
    stack, (height, width) = result.shape[:-2], result.shape[-2:]
    first, second = (
        np.broadcast_to(_with_unit_stride(each), (*stack, *each.shape[-2:]))
        for each in (first, second)
    )
    rows = max(_TERMS_PER_CORE * a.device.compute_units // (a.shape[-1] * width), _FEWEST_ROWS)
    with np.errstate(all="ignore"):  # As in a kernel.
        for index in np.ndindex(stack):
            for top in range(0, height, rows):
                band = (*index, slice(top, top + rows))
                np.matmul(first[band], second[index], out=result[band])
    return True
