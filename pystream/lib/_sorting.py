"""Stable sorting, from sort.br, sort_parts.br and sort_tiles.br."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any, SupportsIndex, TypeAlias

import numpy as np

import pystream as ps
from pystream._core import _unwatched
from pystream._gradients.memory import depends
from pystream._language.dtypes import DType
from pystream.lib._common import INT64, Call, ChoiceError, Data, index_type, kernels
from pystream.lib._layout import axis_last, numbers_of, permuted

_Fields: TypeAlias = str | list[str] | tuple[str, ...] | None

_DIGIT_BITS = 8
_DIGITS = 1 << _DIGIT_BITS
# Elements for each instance in a GPU's tile. A short row gets a small tile, and a larger one than
# these takes so many registers that fewer groups run at once.
_SHARES = (3, 7, 13)
# Up to these lengths, the sorts for short rows beat the passes of a radix sort.
_SHORT_ROW_ON_GPU = 400
_NETWORK_SIZES = (32, 512)
_PARTS_PER_CORE = 4
_SHORTEST_PART = 1 << 14
_KINDS = (None, "quicksort", "mergesort", "heapsort", "stable")


def sort(
    a: Data,
    axis: SupportsIndex | None = -1,
    kind: str | None = None,
    order: _Fields = None,
    *,
    stable: bool | None = None,
) -> Any:
    """A sorted copy, along an axis or of the flattened input, as `numpy.sort`.

    Whatever `kind` says, the sort is stable. NaN goes last.
    """
    with Call("sort", a) as call:
        return call.result(_along_axis(call, a, axis, kind, order, indices=False))


def argsort(
    a: Data,
    axis: SupportsIndex | None = -1,
    kind: str | None = None,
    order: _Fields = None,
    *,
    stable: bool | None = None,
) -> Any:
    """The int64 indices that sort the input, as `numpy.argsort` with `kind="stable"`."""
    with Call("argsort", a) as call:
        return call.result(_along_axis(call, a, axis, kind, order, indices=True))


def _along_axis(
    call: Call, a: Data, axis: SupportsIndex | None, kind: str | None, order: _Fields, indices: bool
) -> ps.Stream:
    call.choice("kind", kind, _KINDS)
    x = call.stream("a", a, records=True)
    fields = _fields_by_rank(call, x.dtype, order)
    if axis is None or (indices and x.ndim == 0):
        x, axis = x.reshape(x.size), -1
    along = call.axis(axis, x.ndim)
    if x.size == 0:
        return ps.empty(x.shape, INT64 if indices else x.dtype)
    axes = axis_last(x.ndim, along)
    if along < x.ndim - 1:
        x = permuted(x, axes)
    rows = x.reshape(-1, x.shape[-1])
    if fields or x.dtype.kind == "c" or depends(x):  # To a gradient, the order is a constant.
        result = _unwatched(_order_by_parts, call, rows, fields, x.shape)
        result = result if indices else _take_in_rows(rows, result, x.shape)
    else:
        result = _sort_numbers(call, rows, x.shape, indices)
    if along < x.ndim - 1:
        result = permuted(result, tuple(map(axes.index, range(x.ndim))))
    return result


def _fields_by_rank(call: Call, dtype: DType, order: _Fields) -> list[str]:
    """The fields that records are sorted by: those named first, and then the rest."""
    names = dtype.names or ()
    first = [order] if isinstance(order, str) else list(order or ())
    if not set(first) <= set(names):
        raise ChoiceError(f"{call.name}: expected 'order' to name fields of {dtype}, got {order!r}")
    return [*first, *(name for name in names if name not in first)]


def _order_by_parts(
    call: Call, rows: ps.Stream, fields: list[str], shape: tuple[int, ...]
) -> ps.Stream:
    """Sorts by each real number in an element in turn, ending with the one that counts most."""
    *keys, least = _real_parts(rows, fields)
    order = _sort_numbers(call, least, shape, indices=True)
    for key in reversed(keys):
        step = _sort_numbers(call, _take_in_rows(key, order, rows.shape), shape, indices=True)
        order = _take_in_rows(order, step, shape)
    return order


def _real_parts(rows: ps.Stream, fields: list[str]) -> Iterator[ps.Stream]:
    for (number,) in numbers_of(rows, fields=fields):
        if number.dtype.kind == "c":
            part = np.finfo(number.dtype).dtype
            yield from _kernels("sort", part, SORT_COMPLEX=number.dtype).split_complex(number)
        else:
            yield number


def _take_in_rows(x: ps.Stream, order: ps.Stream, shape: tuple[int, ...]) -> ps.Stream:
    taken, matrix = ps.empty(shape, x.dtype), (-1, shape[-1])
    for source, target in numbers_of(x.reshape(matrix), taken.reshape(matrix)):
        take_in_rows = kernels("indexing", source.dtype, LIB_INDEX=INT64).take_in_rows
        take_in_rows(order.reshape(matrix), source, target)
    return taken


def _sort_numbers(call: Call, rows: ps.Stream, shape: tuple[int, ...], indices: bool) -> ps.Stream:
    """Gives the sorted rows, or else the indices that sort them, as a new stream of that shape."""
    width = rows.shape[1]
    if width > (_SHORT_ROW_ON_GPU if call.on_gpu else _NETWORK_SIZES[-1]):
        result = _radix_sort(call, rows, shape, indices)
        return result.astype(INT64) if indices else result
    macros = {"SORT_WITH_ORDER": 1} if indices else {}
    if call.on_gpu:
        kernel = _kernels("sort", rows.dtype, **macros).sort_by_counting
    else:
        room = min(size for size in _NETWORK_SIZES if size >= width)
        kernel = _kernels("sort", rows.dtype, SORT_LONGEST_ROW=room, **macros).sort_by_network
    result = ps.empty(shape, INT64 if indices else rows.dtype)
    kernel(rows, result.reshape(rows.shape), domain=rows.shape if call.on_gpu else None)
    return result


def _kernels(stem: str, dtype: DType, **macros: DType | int) -> ps.Module:
    is_float, is_signed = dtype.kind == "f", dtype.kind in "fi"
    bits = _key_bits(dtype).stop
    return kernels(
        stem, dtype, SORT_KEY_BITS=bits, SORT_IS_FLOAT=is_float, SORT_IS_SIGNED=is_signed, **macros
    )


def _key_bits(dtype: DType) -> range:
    """Where each digit of a key starts. A half is widened to a float, whose low bits stay zero."""
    if dtype == np.float16:
        return range(8, 32, _DIGIT_BITS)
    return range(0, 8 * dtype.itemsize, _DIGIT_BITS)


def _radix_sort(call: Call, rows: ps.Stream, shape: tuple[int, ...], with_order: bool) -> ps.Stream:
    """Gives the sorted elements, or else their original places, in the given shape."""
    index = index_type(rows.shape[1])
    table_shape, count, move = _passes(call, rows, index, with_order)
    table = ps.empty(table_shape, index)
    add_up = kernels("statistics", index).sum_of.scan
    shifts = _key_bits(rows.dtype)
    # Each pass reads one of a pair and writes the other.
    values = [ps.empty(shape, rows.dtype) for _ in shifts[:2]]
    orders = [ps.empty(shape, index) for _ in range(2 * with_order)]
    for number, shift in enumerate(shifts):
        turn = number % 2
        count(shift=shift, rows=rows, table=table)
        moved: dict[str, Any] = {"sorted": values[turn].reshape(rows.shape)}
        if with_order:
            moved["order"] = orders[1 - turn].reshape(rows.shape)
            moved["new_order"] = orders[turn].reshape(rows.shape)
            moved["is_first_pass"] = number == 0
        summed = table if table_shape[1] == 1 else add_up(table, axis=1)
        move(shift=shift, rows=rows, table=summed, **moved)
        rows = moved["sorted"]
    return (orders if with_order else values)[turn]


def _passes(
    call: Call, rows: ps.Stream, index: DType, with_order: bool
) -> tuple[tuple[int, ...], Callable[..., Any], Callable[..., Any]]:
    """The shape of the table of counts, and the kernels that fill it and move the elements."""
    height, width = rows.shape
    order = {"SORT_WITH_ORDER": 1} if with_order else {}
    options: dict[str, Any]
    if call.on_gpu:
        share = next((n for n in _SHARES if n * _DIGITS >= width), _SHARES[-1])
        shape = (height, -(-width // (share * _DIGITS)), _DIGITS)
        module = functools.partial(
            _kernels, "sort_tiles", rows.dtype, LIB_INDEX=index, SORT_SHARE=share
        )
        count, move, options = module().count_tiles, module(**order).move_tiles, {"domain": shape}
    else:
        parts = -(-_PARTS_PER_CORE * call.device.compute_units // height)
        span = max(-(-width // parts), _SHORTEST_PART)
        shape = (height, -(-width // span), _DIGITS)
        module = functools.partial(_kernels, "sort_parts", rows.dtype, LIB_INDEX=index)
        count, move = module().count_parts, module(**order).move_parts
        options = {"domain": shape[:2], "span": span}
    return shape, functools.partial(count, **options), functools.partial(move, **options)
