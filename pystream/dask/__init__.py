"""Kernels on Dask arrays. Dask does all the scheduling, on one machine or many."""

from __future__ import annotations

from collections.abc import Mapping as _Mapping
from collections.abc import Sequence as _Sequence
from typing import Any as _Any

from pystream._core import Kernel as _Kernel

try:
    import dask.array as _  # noqa: F401
except ImportError as _error:
    raise ImportError(
        "pystream.dask needs dask.array; pip install 'pystream-brook[dask]'", name="dask"
    ) from _error

from pystream._blocks.call import as_returned as _as_returned
from pystream.dask._call import read_call as _read_call
from pystream.dask._results import lazy_results as _lazy_results

__all__ = ["apply"]


def apply(
    kernel: _Kernel,
    /,
    *args: _Any,
    depth: int | _Sequence[int | None] | _Mapping[_Any, _Any] | None = None,
    chunks: _Any = None,
    **kwargs: _Any,
) -> _Any:
    """Call a kernel on Dask arrays, and return its results as lazy Dask arrays.

    Arguments and options are those of an ordinary call, and so are the answers: positions, extents
    and subscripts are global. If no `<>` argument gives the domain, the first Dask array does.
    An output that is passed supplies old values, and is not changed.

    Args:
        depth: How far from its own position an instance reads a Dask array that it gathers: an int,
            one for each axis, or a dict by axis or by parameter. Each task then gets only its block
            and that halo, and reading further is a BoundsError. With None, it gets the whole array.
        chunks: How to cut the domain, in any form that Dask takes. By default, as the arguments
            are cut, and with "auto" on an axis that none of them spans.
    """
    return _as_returned(_lazy_results(_read_call(kernel, args, kwargs, depth, chunks)))
