"""The ways to make a stream that need neither C nor a kernel."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from pystream._core import ShapeError, Stream, _host_array, empty, full

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike, NDArray

    from pystream._core import _DeviceSpec, _Shape

_MOST_COMPONENTS = 4


def ones(shape: _Shape, dtype: DTypeLike = "float32", *, device: _DeviceSpec = None) -> Stream:
    """A stream of ones."""
    return full(shape, 1, "float32" if dtype is None else dtype, device=device)


def iter(shape: _Shape, lo: ArrayLike, hi: ArrayLike, *, device: _DeviceSpec = None) -> Stream:
    """Brook's iterator stream: float32 values in equal steps from `lo`, stopping short of `hi`.

    Over several axes each element is a vector, whose first component runs along the last axis.
    """
    low, high = _read_end("lo", lo), _read_end("hi", hi)
    rank = len(shape) if isinstance(shape, (tuple, list)) else getattr(shape, "size", 1)
    stream = empty(shape, (np.float32, _element_shape(rank, low, high)), device=device)
    if stream.size:
        stream.set(_ramps(stream.shape[:rank], low, high).reshape(stream.shape))
    return stream


def _read_end(name: str, end: ArrayLike) -> NDArray[Any]:
    array = _host_array(end, np.dtype(np.float64))
    if array.ndim > 1 or not 1 <= array.size <= _MOST_COMPONENTS:
        raise ShapeError(
            f"iter: {name} is a number or up to {_MOST_COMPONENTS} of them, not {end!r:.200}"
        )
    return array


def _element_shape(rank: int, low: NDArray[Any], high: NDArray[Any]) -> tuple[int, ...]:
    """A plain number, as either end, serves for every component."""
    if not 1 <= rank <= _MOST_COMPONENTS:
        raise ShapeError(f"iter: the shape has 1 to {_MOST_COMPONENTS} axes, not {rank}")
    element = (rank,) if rank > 1 else low.shape or high.shape
    if not {low.shape, high.shape} <= {(), element}:
        raise ShapeError(
            f"iter: lo and hi need {element[0]} components each, not {low.size} and {high.size}"
        )
    return element


@np.errstate(all="ignore")
def _ramps(grid: tuple[int, ...], low: NDArray[Any], high: NDArray[Any]) -> NDArray[Any]:
    """The last axis has the components. Each is worked out in double, and rounded once."""
    width = max(len(grid), low.size, high.size)
    values = np.empty((*grid, width), np.float32)
    for component, (start, stop) in enumerate(np.broadcast(np.broadcast_to(low, width), high)):
        later_axes = component if len(grid) > 1 else 0
        count = grid[-1 - later_axes]
        ramp = start + (stop - start) * np.arange(count, dtype=np.float64) / count
        values[..., component] = ramp.reshape(count, *[1] * later_axes)
    return values
