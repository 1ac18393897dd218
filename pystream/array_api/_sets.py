"""Distinct values and membership, by sorting. The `unique` functions wait to learn how many."""

from __future__ import annotations

from typing import Any, NamedTuple

import pystream as ps
from pystream._core import Stream
from pystream._language.dtypes import DType
from pystream.array_api._common import as_stream, as_streams, promoted, templates
from pystream.array_api._dtypes import result_type
from pystream.array_api._searching import nonzero
from pystream.array_api._statistics import diff
from pystream.lib._common import INT64, kernels


class UniqueAll(NamedTuple):
    values: Stream
    indices: Stream
    inverse_indices: Stream
    counts: Stream


class UniqueCounts(NamedTuple):
    values: Stream
    counts: Stream


class UniqueInverse(NamedTuple):
    values: Stream
    inverse_indices: Stream


class _Runs:
    """The runs of equal elements in a sorted stream."""

    def __init__(self, ordered: Stream) -> None:
        self._is_first = templates().starts_run(ordered, ps.empty_like(ordered, bool))
        (self._starts,) = nonzero(self._is_first)
        self.values = self.firsts(ordered)

    def firsts(self, x: Stream) -> Stream:
        return _pick(x, self._starts)

    def lengths(self) -> Stream:
        return diff(self._starts, append=self._is_first.size)

    def numbers(self, order: Stream, shape: tuple[int, ...]) -> Stream:
        """Each element's run, in the place that it had before it was sorted."""
        numbers = ps.empty(shape, INT64, device=order.device)
        scatter = kernels("indexing", INT64, LIB_INDEX=INT64).put_one_value
        scatter(order, self._is_first.cumsum() - 1, numbers.reshape(-1))
        return numbers


def _pick(x: Stream, places: Stream) -> Stream:
    picked: Stream = ps.lib.take(x, places, mode="clip")  # They are in range, and need no check.
    return picked


def unique_values(x: Stream, /) -> Stream:
    """The distinct values, rising. Each NaN is distinct."""
    return _Runs(ps.lib.sort(as_stream(x), None)).values


def unique_counts(x: Stream, /) -> UniqueCounts:
    """The distinct values, and how often each occurs."""
    runs = _Runs(ps.lib.sort(as_stream(x), None))
    return UniqueCounts(runs.values, runs.lengths())


def unique_inverse(x: Stream, /) -> UniqueInverse:
    """The distinct values, and for each element its index among them."""
    x = as_stream(x)
    order = ps.lib.argsort(x, None)
    runs = _Runs(_pick(x, order))
    return UniqueInverse(runs.values, runs.numbers(order, x.shape))


def unique_all(x: Stream, /) -> UniqueAll:
    """The distinct values, where each first stands, each element's index among them, and counts."""
    x = as_stream(x)
    order = ps.lib.argsort(x, None)
    runs = _Runs(_pick(x, order))
    return UniqueAll(runs.values, runs.firsts(order), runs.numbers(order, x.shape), runs.lengths())


def isin(x1: Any, x2: Any, /, *, invert: bool = False) -> Stream:
    """Whether each element of `x1` is in `x2`, or with `invert` whether it is not."""
    if _are_integers(x1) and _are_integers(x2) and result_type(x1, x2).kind == "f":
        x2 = _those_that_fit(as_streams("isin", [x1, x2])[1], x1.dtype)  # Floats would round them.
    values, members = promoted("isin", x1, x2)
    found: Stream = templates().isin(values, ps.lib.sort(members, None), bool(invert))
    return found


def _are_integers(x: Any) -> bool:
    return hasattr(x, "dtype") and x.dtype.kind in "iu"


def _those_that_fit(x: Stream, dtype: DType) -> Stream:
    cast = x.astype(dtype)
    fitting: Stream = cast[cast == x]
    return fitting
