"""Reads, writes and updates the elements that masks and integer arrays select."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from pystream import _core
from pystream._arrays import subscripts
from pystream._arrays.arithmetic import SELECT, apply
from pystream._arrays.protocols import check_cast, operands_of, refuse
from pystream._arrays.subscripts import Places, Selection
from pystream._compile import compile
from pystream._core import ArgumentError, Kernel, ShapeError, Stream
from pystream._language.dtypes import DType, brook_type
from pystream.array_api._common import as_stream
from pystream.lib import argsort
from pystream.lib._common import index_type
from pystream.lib._layout import numbers_of

# The parameters after the indices, and the body. `@` is the element that the indices name.
_GATHER = "T whole[*], out T x<>", "x = @;"
_STORE = "T x<>, out T whole[*]", "@ = x;"
_STORE_IF = "bool wanted<>, T x<>, out T whole[*]", "if (wanted) @ = x;"
_STORE_NAN = _STORE[0], "if (isnan(x)) @ = x;"
_NOTE_LAST = "out T whole[*]", "@ = max(@, (T)position());"
_IS_LAST = "T whole[*], out bool is_last<>", "is_last = @ == position();"
_EXTREMA: dict[np.ufunc, str] = {np.maximum: "if (x > @) @ = x;", np.minimum: "if (x < @) @ = x;"}
_UPDATES = {np.add: "@ += x;", np.subtract: "@ -= x;", np.multiply: "@ *= x;", **_EXTREMA}

# A table with a word for each element that could be indexed is faster than sorting the indices,
# unless it is longer than both of these.
_SMALL_TABLE = 1 << 16
_TABLE_PER_INDEX = 16


def read(stream: Stream, key: Any) -> Any:
    """`stream[key]`."""
    items = subscripts.parse(key)
    if not any(map(subscripts.is_array, items)):
        return _read_plainly(stream, key, items)
    places = subscripts.locate(subscripts.select(stream, items))
    result = _core.empty(places.shape, stream.dtype, device=stream.device)
    for source, target in numbers_of(places.view, result):
        _run(_GATHER, places, source.dtype, source, target)
    return result


def _read_plainly(stream: Stream, key: Any, items: tuple[Any, ...]) -> Any:
    """A 0-d array counts as an integer, but like any other array it gives a copy."""
    result = stream[items]
    has_array = any(map(subscripts.is_array, key if isinstance(key, tuple) else (key,)))
    return result.copy() if has_array and type(result) is Stream else result


def write(stream: Stream, key: Any, data: Any) -> None:
    """`stream[key] = data`."""
    items = subscripts.parse(key)
    if not any(map(subscripts.is_array, items)):
        stream[items] = data
        return
    selection, values = subscripts.select(stream, items), _as_values(data, stream)
    is_whole_mask = len(items) == 1 and selection.has_only_masks and items[0].ndim == stream.ndim
    if is_whole_mask and values.ndim > 1:
        raise ArgumentError(
            f"a mask over every axis takes data of at most one axis, not of shape {values.shape}"
        )
    if _is_fill(selection, values):
        _fill(selection, values)
    else:
        _store(subscripts.locate(selection), values, are_distinct=selection.has_only_masks)


def update(ufunc: np.ufunc, stream: Stream, key: Any, data: Any) -> None:
    """`ufunc.at(stream, key, data)`, which applies once for each time that an element is picked."""
    items, values = subscripts.parse(key), _as_operand(ufunc, data, stream)
    if not any(map(subscripts.is_array, items)):
        view = stream[items if Ellipsis in items else (*items, ...)]
        ufunc(view, values, out=view)
        return
    places = subscripts.locate(subscripts.select(stream, items))
    arguments = _fitted(values, places.shape), places.view
    _run((_STORE[0], _UPDATES[ufunc]), places, stream.dtype, *arguments)
    if ufunc in _EXTREMA and stream.dtype.kind == "f":  # Atomic extrema pass over a NaN.
        _run(_STORE_NAN, places, stream.dtype, *arguments)


def _as_operand(ufunc: np.ufunc, data: Any, target: Stream) -> Stream:
    """NumPy casts each result to the target's dtype. Here the values are cast, once."""
    name = f"{ufunc.__name__}.at"
    # The parts of a complex number are updated one at a time.
    if ufunc not in _UPDATES or (target.dtype.kind == "c" and ufunc not in (np.add, np.subtract)):
        raise refuse(f"np.{name} of {target.dtype}")
    (data,) = operands_of(name, data)
    dtype = ufunc.resolve_dtypes((target.dtype, getattr(data, "dtype", type(data)), None))[-1]
    check_cast(name, dtype, target.dtype, "same_kind")
    if ufunc in _EXTREMA and dtype.kind in "iu" and dtype != target.dtype:
        limits = np.iinfo(target.dtype)
        data = np.clip(data, limits.min, limits.max)  # If they wrapped, their order would change.
    return as_stream(_as_values(data, target), device=target.device)


def _is_host(values: Any) -> bool:
    return not isinstance(values, Stream)


def _as_values(data: Any, target: Stream) -> Any:
    """An array, or a stream on the target's device, cast as an assignment would cast it."""
    data = _core._borrow(data)
    if _is_host(data):
        return np.asarray(_core._host_array(data, target.dtype), target.dtype)
    return as_stream(data, target.dtype, target.device)


def _fitted(values: Any, shape: tuple[int, ...]) -> Any:
    """The values with as many axes as a shape to which they broadcast."""
    padded = (1,) * (len(shape) - values.ndim) + values.shape
    spare = len(padded) - len(shape)
    pairs = zip(padded, (1,) * spare + shape, strict=True)
    if any(extent not in (1, full) for extent, full in pairs):
        raise ShapeError(
            f"cannot broadcast data of shape {values.shape} to a selection of shape {shape}"
        )
    return values.reshape(padded[spare:])


def _is_fill(selection: Selection, values: Any) -> bool:
    """Whether a lone mask's places all get the same values, so that they need not be counted."""
    mask, *others = selection.arrays
    if others or not selection.has_only_masks or not mask.size or values.dtype.names:
        return False
    picked_axis = values.ndim - len(selection.after) - 1
    return bool(picked_axis < 0 or values.shape[picked_axis] == 1)


def _fill(selection: Selection, values: Any) -> None:
    (mask,), view, first = selection.arrays, selection.view, selection.first
    values = _fitted(values, (*selection.before, 1, *selection.after))
    values = values.reshape(values.shape[:first] + (1,) * mask.ndim + values.shape[first + 1 :])
    if _is_host(values) and values.size == 1:
        values = values.flat[0]
    apply(SELECT, (mask.reshape(mask.shape + (1,) * len(selection.after)), values, view), view)


def _store(places: Places, values: Any, are_distinct: bool) -> None:
    values = _fitted(values, places.shape)
    is_constant = _is_host(values) and values.size == 1
    may_conflict = not (are_distinct or is_constant) and math.prod(places.picked) > 1
    conditions = [_spread(_find_last(places), places)] if may_conflict else []
    if _is_host(values) or values.dtype.names:
        values = _core.stream(values, device=places.view.device)
    if values.dtype.names:  # Each field has a launch, which must not change what the next reads.
        places.indices = [index.copy() for index in places.indices]
    for source, target in numbers_of(values, places.view):
        _run(_STORE_IF if conditions else _STORE, places, target.dtype, *conditions, source, target)


def _find_last(places: Places) -> Stream:
    """For each place, whether no later one is the same. NumPy keeps the last value there."""
    count, device = math.prod(places.picked), places.view.device
    if math.prod(places.extents) > max(_SMALL_TABLE, _TABLE_PER_INDEX * count):
        return _find_last_by_sorting(places)
    table = _core.zeros(places.extents, index_type(count), device=device)
    in_table = Places(table, 0, places.indices, places.picked)
    is_last = _core.empty(places.picked, bool, device=device)
    _run(_NOTE_LAST, in_table, table.dtype, table)
    _run(_IS_LAST, in_table, table.dtype, table, is_last)
    return is_last


def _find_last_by_sorting(places: Places) -> Stream:
    flat: Any = 0
    for index, extent in zip(places.indices, places.extents, strict=True):
        flat = flat * extent + index.astype(np.int64, copy=False)
    flat = flat.reshape(-1)
    order = argsort(flat)
    is_last = _core.full(flat.size, True, device=flat.device)
    ordered = flat[order]
    all_but_last = Places(is_last, 0, [order[:-1]], (flat.size - 1,))
    _run(_STORE, all_but_last, is_last.dtype, ordered[:-1] != ordered[1:], is_last)
    return is_last.reshape(places.picked)


def _spread(index: Stream, places: Places) -> Stream:
    """Lines up a stream of the picked shape with the selected elements."""
    return index.reshape(index.shape + (1,) * len(places.after)) if places.after else index


def _run(form: tuple[str, str], places: Places, element: DType, *arguments: Stream) -> None:
    """Runs a kernel once for each selected element."""
    if not math.prod(places.shape):
        return
    dtypes = tuple(index.dtype for index in places.indices)
    kernel = _build(form, element, dtypes, places.first, len(places.after))
    kernel(*(_spread(index, places) for index in places.indices), *arguments, domain=places.shape)


@functools.cache
def _build(
    form: tuple[str, str], element: DType, indices: tuple[DType, ...], before: int, after: int
) -> Kernel:
    path = [f"position({axis})" for axis in range(before)]
    path += [f"i{n}" for n in range(len(indices))]
    path += [f"position({axis})" for axis in range(-after, 0)]
    parameters = [f"{brook_type(dtype)} i{n}<>" for n, dtype in enumerate(indices)]
    parameters.append(form[0].replace("[*]", "[]" * len(path)))
    body = form[1].replace("@", f"whole[{']['.join(path)}]")
    name = "scatter" if "out T whole" in form[0] else "gather"
    source = f"kernel void {name}({', '.join(parameters)}) {{ {body} }}"
    kernel: Kernel = compile(source, defines={"T": brook_type(element)})[name]
    return kernel
