"""A call on Dask arrays, checked as a plain call is, with its domain cut into blocks."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.base import is_dask_collection, tokenize

from pystream._blocks.call import SUBSCRIPTED, Argument, Call, check_call, match_call, stand_in
from pystream._blocks.plan import Plan, Span, cut_axis
from pystream._compile import require_kernel
from pystream._core import ArgumentError, Kernel, ShapeError, Stream, _borrow
from pystream.dask._cuts import ELEMENTWISE, choose_chunks, choose_halos

_untyped: Any = da  # For its functions that have no annotations.

_OPTIONS = ("domain", "axis", "keepdims", "initial", "resize")


class LazyCall(NamedTuple):
    """Each argument's data is a Dask array, unless it is small enough to go inside each task."""

    call: Call
    plan: Plan
    options: dict[str, Any]
    spans: list[list[Span]]  # For each axis of the domain.
    token: str


def read_call(
    kernel: Kernel, args: Sequence[Any], kwargs: dict[str, Any], depth: Any, chunks: Any
) -> LazyCall:
    kernel = require_kernel(kernel, args, kwargs)
    options = {name: kwargs[name] for name in _OPTIONS if kwargs.get(name) is not None}
    named = {name: value for name, value in kwargs.items() if name not in _OPTIONS}
    call = _check(kernel, args, named, options)
    _refuse_targets(call)
    cuts = choose_chunks(call, chunks)
    spans = [*map(cut_axis, cuts, call.positions)]
    cut_axes = [axis for axis, each in enumerate(spans) if len(each) > 1]
    halos = choose_halos(call, depth, cut_axes)
    data = [_for_graph(argument, cuts) for argument in call.arguments]
    arguments = (each._replace(data=own) for each, own in zip(call.arguments, data, strict=True))
    call = call._replace(arguments=tuple(arguments))
    options = {name: _map_leaves(_snapshot, value) for name, value in options.items()}
    token = tokenize(kernel.__reduce__()[1], data, options, halos, repr(spans))
    return LazyCall(call, Plan(call, cut_axes, halos), options, spans, token)


def _map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    if not isinstance(value, (tuple, list)):
        return function(value)
    leaves = [_map_leaves(function, each) for each in value]
    return leaves if isinstance(value, list) else tuple(leaves)


def _snapshot(value: Any) -> Any:
    return value if isinstance(value, da.Array) else copy.deepcopy(value)


def _check(
    kernel: Kernel, args: Sequence[Any], named: dict[str, Any], options: dict[str, Any]
) -> Call:
    """Checks the call with a stand-in for each Dask array, which is then put back as `given`."""
    originals: dict[int, da.Array] = {}

    def checkable(value: Any, where: str) -> Any:
        if not is_dask_collection(value):
            borrowed = _borrow(value)
            return borrowed.numpy() if isinstance(borrowed, Stream) else borrowed
        _check_array(f"kernel '{kernel.name}', {where}", value)
        blank = stand_in(value)
        originals[id(blank)] = value
        return blank

    def checkable_seed(value: Any) -> Any:
        return checkable(value, "initial=")[()] if is_dask_collection(value) else value

    def restored(call: Call) -> Call:
        arguments = (
            each._replace(given=originals.get(id(each.given), each.given))
            for each in call.arguments
        )
        return call._replace(arguments=tuple(arguments))

    args = [checkable(value, f"argument {number}") for number, value in enumerate(args, 1)]
    keywords = {name: checkable(value, f"parameter '{name}'") for name, value in named.items()}
    keywords |= options
    if "initial" in options:
        keywords["initial"] = _map_leaves(checkable_seed, options["initial"])
    if "domain" not in options:
        keywords["domain"] = _default_domain(restored(match_call(kernel, args, keywords)))
    return restored(check_call(kernel, args, keywords))


def _default_domain(call: Call) -> tuple[int, ...] | None:
    if any(each.given is not None for each in call.having("output")):
        return None
    if any(each.shape for each in call.having("input")):
        return None
    lazy = (each.shape for each in call.having(*SUBSCRIPTED) if isinstance(each.given, da.Array))
    return next(lazy, None)


def _check_array(where: str, array: Any) -> None:
    if not isinstance(array, da.Array):  # NumPy would compute all of it, here and now.
        raise ArgumentError(
            f"{where}: expected a Dask array, got a lazy {type(array).__name__}; pass its .data or "
            ".to_dask_array(lengths=True), or use dask.array.from_delayed"
        )
    if any(math.isnan(extent) for extent in array.shape):
        raise ShapeError(
            f"{where}: expected a Dask array of known shape, got {array.shape}; call its "
            "compute_chunk_sizes() first"
        )
    if isinstance(array._meta, np.ma.MaskedArray):
        raise ArgumentError(
            f"{where}: a kernel has no mask, so it does not take a masked Dask array; pass "
            "dask.array.ma.filled(array, value)"
        )


def _refuse_targets(call: Call) -> None:
    for each in call.having("accumulator"):
        if each.given is not None:
            raise ArgumentError(
                f"kernel '{call.kernel.name}', parameter '{each.name}': a lazy reduction returns "
                "its result, but got a target; leave it out, and choose what to fold with axis="
            )


def _for_graph(argument: Argument, cuts: Sequence[tuple[int, ...]]) -> Any:
    """A `<>` host array is cut like the domain, so that each task is sent only its own part."""
    given = argument.given
    if given is None or isinstance(given, da.Array):
        return given
    if argument.role == "constant" or (argument.role == "input" and not np.ndim(given)):
        return copy.deepcopy(given)
    chunks: list[Any] = [-1] * argument.data.ndim
    rank = len(argument.shape) if argument.role in ELEMENTWISE else 0
    for axis, cut in enumerate(cuts[len(cuts) - rank :]):
        chunks[axis] = cut if sum(cut) == argument.shape[axis] else -1
    return _untyped.from_array(argument.data, tuple(chunks))
