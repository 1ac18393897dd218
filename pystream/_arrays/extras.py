"""Routes for NumPy's functions that the array API lacks, written in terms of it."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np

import pystream as ps
import pystream.array_api as xp
from pystream._arrays.adapters import reduced
from pystream._core import ArgumentError, ShapeError, Stream, _borrow
from pystream._language.shipped import kernel_file
from pystream.array_api._common import as_streams, default_float
from pystream.array_api._gathers import TAKE, gather
from pystream.array_api._shifts import BORDERS, shifted
from pystream.lib._common import FLOAT32, FLOAT64, INT64, ChoiceError, axis_numbers
from pystream.lib._index_range import index_range


def _with_rank(rank: int, parts: Any) -> list[Stream]:
    return [xp.expand_dims(x, range(rank - x.ndim)) for x in as_streams("stack", parts)]


def hstack(tup: Any) -> Stream:
    parts = _with_rank(1, tup)
    return xp.concat(parts, axis=0 if parts[0].ndim == 1 else 1)


def vstack(tup: Any) -> Stream:
    return xp.concat(_with_rank(2, tup))


def column_stack(tup: Any) -> Stream:
    return xp.concat([x[:, None] if x.ndim == 1 else x for x in _with_rank(1, tup)], axis=1)


def pad(array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = None) -> Any:
    has_one_fill = constant_values is None or (mode == "constant" and np.ndim(constant_values) == 0)
    if mode not in BORDERS or not has_one_fill or array.dtype.names or not array.size:
        return NotImplemented
    widths = _pad_widths(pad_width, array.ndim)
    shape = [extent + sum(pair) for extent, pair in zip(array.shape, widths, strict=True)]
    shifts = {axis: pair[0] for axis, pair in enumerate(widths) if any(pair)}
    fill = _cast(0 if constant_values is None else constant_values, array)
    return shifted(array, shape, shifts, mode, fill if mode == "constant" else None)


def _pad_widths(given: Any, rank: int) -> list[list[int]]:
    widths = np.asarray(given)
    if widths.dtype.kind != "i":
        raise ArgumentError(f"pad: expected integers for 'pad_width', got {given!r}")
    if widths.ndim > 2 or widths.shape[-1:] > (2,) or widths.shape[:-1] not in ((), (1,), (rank,)):
        raise ShapeError(f"pad: expected a pair of widths for each of {rank} axes, got {given!r}")
    if widths.min() < 0:
        raise ChoiceError(f"pad: expected widths that are not negative, got {given!r}")
    pairs: list[list[int]] = np.broadcast_to(widths, (rank, 2)).tolist()
    return pairs


def _cast(value: Any, like: Stream) -> Any:
    """As an assignment casts a NumPy scalar. What may carry a gradient stays on the device."""
    value = _borrow(value)
    if type(value) is Stream:
        return xp.asarray(value, dtype=like.dtype)
    cell = np.empty(1, like.dtype)
    cell[:] = np.asarray(value)[()]
    return cell[0]


def nan_to_num(
    x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    result = x.copy() if copy and x.dtype.kind != "f" else x
    if x.dtype.kind == "c":
        for part in result.real, result.imag:
            nan_to_num(part, False, nan, posinf, neginf)
    elif x.dtype.kind == "f":
        result = _replace_specials(x, nan, posinf, neginf)
        if not copy:
            x.set(result)
    return result if copy else x


@ps.fuse
def _replace_specials(x: Stream, nan: Any, posinf: Any, neginf: Any) -> Stream:
    limits, result = np.finfo(x.dtype), x
    for is_special, value in [
        (xp.isnan(x), nan),
        (x == np.inf, limits.max if posinf is None else posinf),
        (x == -np.inf, limits.min if neginf is None else neginf),
    ]:
        result = xp.where(is_special, _cast(value, x), result)
    return result


def median(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Any:
    """It picks the middle by `argsort`, so that a gradient has a gather to follow."""
    a = xp.asarray(a)
    if not a.size:
        return NotImplemented
    axes = axis_numbers("median", axis, a.ndim)
    count = math.prod(a.shape[n] for n in axes)
    rows = xp.moveaxis(a, axes, range(-len(axes), 0)).reshape(-1, count)
    order = xp.argsort(rows)

    def ranked(start: int, stop: int) -> Stream:
        return gather(TAKE, rows, (len(rows), stop - start), {1: order[:, start:stop]})

    middle = xp.mean(ranked((count - 1) // 2, count // 2 + 1), axis=1, keepdims=True)
    if a.dtype.kind in "fc":
        greatest = ranked(count - 1, count)
        middle = xp.where(xp.isnan(greatest), greatest, middle)
    shape = [1 if n in axes else a.shape[n] for n in range(a.ndim) if keepdims or n not in axes]
    return reduced(middle.reshape(shape), axis, out)


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    """Of vectors, and Frobenius's of matrices."""
    rank = len(axis_numbers("norm", axis, x.ndim))
    is_euclidean = (ord is None and (axis is None or rank == 2)) or (rank == 2 and ord == "fro")
    if not x.size or not (is_euclidean or (rank == 1 and not isinstance(ord, str))):
        return NotImplemented
    power = 2 if is_euclidean or ord is None else float(ord)
    return reduced(_norm(x, power, axis=axis, keepdims=keepdims), axis)


@ps.fuse
def _norm(x: Stream, power: float, **options: Any) -> Stream:
    if x.dtype == np.float16:  # Its squares would soon overflow or vanish.
        return _norm(x.astype(FLOAT32), power, **options).astype(x.dtype)
    sizes = abs(x if x.dtype.kind in "fc" else x.astype(default_float(x.device)))
    if math.isinf(power):
        return (xp.max if power > 0 else xp.min)(sizes, **options)
    if power in (0, 1):
        return xp.sum(sizes if power else sizes != 0, dtype=sizes.dtype, **options)
    if power == 2:
        return xp.sqrt(xp.sum(sizes * sizes, **options))
    return xp.sum(sizes**power, **options) ** (1 / power)


@functools.cache
def _bin_kernels() -> ps.Module:
    return ps.load(kernel_file("_bins"))


def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Any:
    """It waits to learn the greatest bin."""
    bins, *amounts = as_streams("bincount", [x] if weights is None else [x, weights])
    _check_bins(bins, amounts, operator.index(minlength))
    least, greatest = index_range(bins) if bins.size else (0, -1)
    if least < 0:
        raise ChoiceError(f"bincount: expected no negative bins, got {least}")
    # Devices add 32 bits much faster.
    added = FLOAT64 if amounts else np.dtype("u4") if bins.size < 2**32 else INT64
    totals = ps.zeros(max(greatest + 1, minlength), added, device=bins.device)
    if bins.size:
        _bin_kernels()["add_to_bins" if amounts else "count_in_bins"](bins, *amounts, totals)
    return totals if amounts else totals.astype(INT64)


def _check_bins(bins: Stream, amounts: list[Stream], minlength: int) -> None:
    if bins.dtype.kind not in "biu" or any(each.dtype.kind not in "biuf" for each in amounts):
        got = " and ".join(str(each.dtype) for each in (bins, *amounts))
        raise ArgumentError(f"bincount: expected integer bins and real weights, got {got}")
    if bins.ndim != 1 or any(each.shape != bins.shape for each in amounts):
        got = " and ".join(str(each.shape) for each in (bins, *amounts))
        raise ShapeError(f"bincount: expected bins and weights along one axis, got shape {got}")
    if minlength < 0:
        raise ChoiceError(f"bincount: expected 'minlength' not to be negative, got {minlength}")


def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    *,
    equal_nan: bool = True,
) -> Any:
    if ar.dtype.names:
        return NotImplemented
    if return_index or return_inverse:
        parts = xp.unique_all(ar)._asdict()
    else:
        parts = (
            xp.unique_counts(ar)._asdict() if return_counts else {"values": xp.unique_values(ar)}
        )
    if equal_nan and ar.dtype.kind in "fc":
        _merge_nans(parts)
    wanted = {"indices": return_index, "inverse_indices": return_inverse, "counts": return_counts}
    more = [parts[name] for name in wanted if wanted[name]]
    return (parts["values"], *more) if more else parts["values"]


def _merge_nans(parts: dict[str, Stream]) -> None:
    """The array API keeps each NaN apart, at the end. NumPy counts them all as one value."""
    nans = int(xp.count_nonzero(xp.isnan(parts["values"])))
    if nans < 2:
        return
    last = parts["values"].size - nans
    for name, part in parts.items():
        parts[name] = xp.minimum(part, last) if name == "inverse_indices" else part[: last + 1]
    if "counts" in parts:
        parts["counts"][last] = nans
