"""Histograms, from histogram.br. NumPy itself chooses the edges, so they are exactly its own."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import pystream as ps
from pystream import _core
from pystream._gradients.memory import depends
from pystream._language.dtypes import DType
from pystream.lib._common import FLOAT32, FLOAT64, INT64, Array, Call, ChoiceError, Data, kernels
from pystream.lib._double_keys import BEYOND_ALL, double_keys

# Unless floats are added in a wider type, a total takes only a batch of them, since its error grows
# with their number. A GPU adds doubles in many private bins, so there a batch may be longer.
_BATCH = 1 << 16
_BATCH_OF_DOUBLES = 1 << 18
_BATCH_OF_DOUBLES_ON_GPU = 1 << 24


def histogram(
    a: Data,
    bins: int | str | Data = 10,
    range: tuple[float, float] | None = None,
    density: bool | None = None,
    weights: Data | None = None,
) -> tuple[Any, Any]:
    """The count in each bin, and the bins' edges, as `numpy.histogram`.

    A rule's name for `bins`, such as "auto", is worked out on the host, so a stream is refused.
    """
    with Call("histogram", a, bins, weights) as call:
        x = call.array("a", a)
        if x.dtype.kind == "c":
            raise ps.ArgumentError(f"{call.name}: expected real numbers in 'a', got {x.dtype}")
        amounts = None if weights is None else call.stream("weights", weights)
        if amounts is not None and amounts.shape != x.shape:
            raise ps.ShapeError(
                f"{call.name}: expected 'weights' to have the shape of 'a', {x.shape}, "
                f"got {amounts.shape}"
            )
        rule = _core._borrow(bins)
        rule = rule.numpy() if isinstance(rule, ps.Stream) else rule
        if isinstance(rule, str):
            _check_rule(call, rule, x, amounts)
        else:
            x = call.stream("a", x)  # It may be read twice.
        edges = _edges(call, x, rule, range)
        counts: Array = _count(call, call.stream("a", x), edges, np.ndim(rule) == 0, amounts)
        if density:
            totals: Any = counts if depends(counts) else np.asarray(counts)
            counts = totals / np.diff(edges).astype(float) / totals.sum()
        return call.result(counts), call.result(edges)


def _check_rule(call: Call, rule: str, x: Array, weights: Array | None) -> None:
    if weights is not None:
        raise ps.ArgumentError(
            f"{call.name}: expected a number or edges for 'bins' with weights, got {rule!r}"
        )
    if isinstance(x, ps.Stream):
        raise ps.ArgumentError(
            f"{call.name}: bins={rule!r} needs all the data on the host; pass a number of bins, "
            "their edges, or the stream's .numpy()"
        )


def _edges(call: Call, x: Array, bins: Any, limits: tuple[float, float] | None) -> NDArray[Any]:
    # A number of bins needs no more of the data than its ends.
    sample = np.empty(0, x.dtype)
    if isinstance(bins, str):
        sample = np.asarray(x)
    elif limits is None and np.ndim(bins) == 0 and x.size:
        least, greatest, has_nan = kernels("histogram", x.dtype).histogram_range(x)
        sample = np.array([least, np.nan if has_nan else greatest], x.dtype)
    try:
        edges = np.histogram_bin_edges(sample, bins, limits)
    except (TypeError, ValueError, IndexError) as error:
        raise ChoiceError(f"{call.name}: {error}") from None
    # NumPy's test of their order lets NaN through.
    if call.dtype("bins", edges.dtype).kind == "c" or np.isnan(edges).any():
        raise ChoiceError(f"{call.name}: expected real edges that are not NaN, got {edges}")
    return edges


def _count(
    call: Call, x: ps.Stream, edges: NDArray[Any], are_equal: bool, weights: ps.Stream | None
) -> ps.Stream:
    wanted = INT64 if weights is None else weights.dtype
    added = _type_to_add_in(call, x.size, weights)
    counts = ps.zeros(max(len(edges) - 1, 0), added)
    if counts.size and x.size:
        compared = np.result_type(x.dtype, edges.dtype)
        if compared == FLOAT64 and x.dtype != FLOAT64 and not call.device.supports_double:
            x, edges, are_equal = double_keys(x, BEYOND_ALL), double_keys(edges, BEYOND_ALL), False
        else:
            edges = edges.astype(FLOAT32 if compared == np.float16 else compared)
        # A 0-d input would leave the domain to the counts.
        _add_up(call, x if x.ndim else x[None], edges, are_equal, weights, counts)
    return counts if added == wanted else counts.astype(wanted)


def _add_up(
    call: Call,
    x: ps.Stream,
    edges: NDArray[Any],
    are_equal: bool,
    weights: ps.Stream | None,
    counts: ps.Stream,
) -> None:
    added = counts.dtype
    weight = added if weights is None else weights.dtype
    module = kernels(
        "histogram", x.dtype, LIB_EDGE=edges.dtype, LIB_WEIGHT=weight, LIB_RESULT=added
    )
    with np.errstate(all="ignore"):
        scale = edges.dtype.type(counts.size / (edges[-1] - edges[0])) if are_equal else 0
    count: Any = module.count_any_bins
    if 0 < scale < np.inf:
        count = functools.partial(module.count_equal_bins, scale)
    if weights is None:
        count(edges, x, 1, counts)
    elif added.kind in "fc" and np.finfo(added).bits == 32:
        _add_in_batches(module.count_with_errors, 2, _BATCH, edges, x, weights, counts)
    elif added.kind in "fc" and added == weight and x.size > (batch := _batch_of_doubles(call)):
        _add_in_batches(count, 1, batch, edges, x, weights, counts)
    else:
        count(edges, x, weights, counts)


def _batch_of_doubles(call: Call) -> int:
    return _BATCH_OF_DOUBLES_ON_GPU if call.on_gpu else _BATCH_OF_DOUBLES


def _add_in_batches(
    count: Callable[..., Any],
    outputs: int,
    batch: int,
    edges: NDArray[Any],
    x: ps.Stream,
    weights: ps.Stream,
    counts: ps.Stream,
) -> None:
    """Gives each batch totals of its own, and sums those with a fold."""
    batch = max(batch, counts.size)  # So that the totals take no more room than the weights.
    x, weights, on_device = x.reshape(-1), weights.reshape(-1), ps.stream(edges)
    totals = ps.zeros((-(-x.size // batch), outputs, counts.size), counts.dtype)
    for number, first in enumerate(range(0, x.size, batch)):
        part = slice(first, first + batch)
        count(on_device, x[part], weights[part], *totals[number])
    kernels("statistics", counts.dtype).sum_of(totals, counts, axis=(0, 1))


def _type_to_add_in(call: Call, size: int, weights: ps.Stream | None) -> DType:
    if weights is None:
        return np.dtype("u4") if size < 2**32 else INT64  # Devices add 32 bits much faster.
    if weights.dtype.kind not in "fc":
        return INT64
    # A float32 total would stop growing at 2^24 times a weight.
    return np.promote_types(weights.dtype, "f8" if call.device.supports_double else "f4")
