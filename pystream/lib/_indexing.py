"""Taking, putting and rearranging elements, from indexing.br."""

from __future__ import annotations

import math
from typing import Any, SupportsIndex

import numpy as np

import pystream as ps
from pystream._core import _expect_release
from pystream._gradients.memory import depends
from pystream.lib._common import BOOL, INT32, INT64, Array, Axes, Call, Data, index_type, kernels
from pystream.lib._index_range import index_range
from pystream.lib._layout import numbers_of, permuted
from pystream.lib._sorting import argsort

_MODES = {"raise": "LIB_RAISE", "wrap": "LIB_WRAP", "clip": "LIB_CLIP"}


def take(
    a: Data,
    indices: Data,
    axis: SupportsIndex | None = None,
    out: Array | None = None,
    mode: str = "raise",
) -> Any:
    """The elements at these indices of an axis, or of the flattened input, as `numpy.take`.

    With `mode="raise"`, a stream of indices is waited for, so that the call itself can raise.
    """
    with Call("take", a, indices, out) as call:
        x, along = _with_axis(call, a, axis)
        places = checked_indices(call, indices, x.shape[along], mode)
        return call.result(_take(x, places, along, mode), out)


def compress(
    condition: Data, a: Data, axis: SupportsIndex | None = None, out: Array | None = None
) -> Any:
    """The slices along an axis for which `condition` is true, as `numpy.compress`."""
    _expect_release(condition)
    _expect_release(a)
    with Call("compress", condition, a, out) as call:
        wanted = call.stream("condition", condition, BOOL)
        if wanted.ndim != 1:
            raise ps.ShapeError(
                f"{call.name}: expected 'condition' to have one axis, got shape {wanted.shape}"
            )
        x, along = _with_axis(call, a, axis)
        length = x.shape[along]
        if x.ndim == 1 and x.dtype.kind in "biuf" and wanted.size <= length and not depends(x):
            kept = kernels("indexing", x.dtype).keep_wanted(wanted, x[: wanted.size])
        else:
            places = kernels("indexing").list_wanted(wanted)
            if wanted.size > length:
                _check_range(call, places, length)
            kept = _take(x, places, along, "raise")
        return call.result(kept, out)


def put(a: Array, ind: Data, v: Data, mode: str = "raise") -> None:
    """Sets the elements of `a` at these flat indices to `v`, repeated if short, as `numpy.put`.

    Where an index repeats, the last value stays. If one is out of range, nothing is changed.
    """
    with Call("put", a, ind, v) as call:
        a = call.writable("a", a)
        whole = call.stream("a", a, records=True)
        # Always a copy, so it cannot overlap a field of `a`.
        values = ps.stream(call.stacked("v", v, records=True), whole.dtype)
        places = checked_indices(call, ind, whole.size, mode).reshape(-1)
        if places.size == 0 or values.size == 0:
            return
        try:
            flat, is_view = whole.reshape(-1, copy=False), True
        except ps.ShapeError:
            flat, is_view = whole.copy().reshape(-1), False
        _put(flat, places, values.reshape(-1), mode)
        if whole is not a or not is_view:
            call.result(flat.reshape(whole.shape), a)


def transpose(a: Data, axes: Axes = None) -> Any:
    """The input with its axes reversed or permuted, as `numpy.transpose`, but copied into C order.

    A stream's `.T` and `.transpose()` give a view instead.
    """
    with Call("transpose", a) as call:
        x = call.stream("a", a, records=True)
        order = tuple(reversed(range(x.ndim))) if axes is None else call.axes(axes, x.ndim)
        if len(order) != x.ndim:
            raise ps.ShapeError(f"{call.name}: expected all {x.ndim} axes in 'axes', got {axes}")
        return call.result(permuted(x, order))


def _with_axis(call: Call, a: Data, axis: SupportsIndex | None) -> tuple[ps.Stream, int]:
    x = call.stream("a", a, records=True)
    if axis is None or x.ndim == 0:
        x = x.reshape(x.size)
    return x, call.axis(0 if axis is None else axis, x.ndim)


def checked_indices(call: Call, indices: Data, length: int, mode: str) -> ps.Stream:
    """The indices as a stream of int32 or int64."""
    call.choice("mode", mode, _MODES)
    places = call.array("indices", indices)
    if places.dtype.kind not in "biu" and places.size:
        raise ps.ArgumentError(f"{call.name}: expected integer indices, got {places.dtype}")
    if places.dtype == "u8" and places.size:  # As int64, the largest would count from the end.
        if mode == "raise" or length == 0:
            _check_index(call, int(places.max()), length)
        else:
            places = (np.remainder if mode == "wrap" else np.minimum)(places, np.uint64(length))
    if places.dtype not in (INT32, INT64):
        places = places.astype(INT64)
    if mode == "raise" or length == 0:
        _check_range(call, places, length)
    return call.stream("indices", places)


def _check_range(call: Call, places: Array, length: int) -> None:
    if places.size == 0:
        return
    for index in index_range(places):
        _check_index(call, index, length)


def _check_index(call: Call, index: int, length: int) -> None:
    if not -length <= index < length:
        raise ps.BoundsError(
            f"{call.name}: index {index} is out of bounds for a length of {length}"
        )


def _take(x: ps.Stream, places: ps.Stream, axis: int, mode: str) -> ps.Stream:
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    taken = ps.empty((*before, *places.shape, *after), x.dtype)
    if taken.size:
        outer, inner = math.prod(before), math.prod(after)
        places = places.reshape(-1, 1)
        pairs = numbers_of(x.reshape(outer, -1, inner), taken.reshape(outer, -1, inner))
        for source, target in pairs:
            module = kernels(
                "indexing", source.dtype, LIB_INDEX=places.dtype, LIB_MODE=_MODES[mode]
            )
            module.take_slices(places, source, target)
    return taken


def _put(flat: ps.Stream, indices: ps.Stream, values: ps.Stream, mode: str) -> None:
    resolving = kernels(
        "indexing", LIB_INDEX=indices.dtype, LIB_MODE=_MODES[mode], LIB_RESULT=index_type(flat.size)
    )
    places = resolving.resolve_indices(indices, flat.size)
    order = argsort(places) if values.size > 1 else None
    for source, target in numbers_of(values, flat):
        module = kernels("indexing", target.dtype, LIB_INDEX=places.dtype)
        if order is None:
            module.put_one_value(places, source, target)
        else:
            module.put_last_values(places, order, source, target, domain=places.size)
