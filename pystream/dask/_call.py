"""A call on Dask arrays, checked as an ordinary call is, with its domain cut into blocks."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
from dask.base import is_dask_collection, tokenize
from numpy.lib.stride_tricks import as_strided

from pystream._blocks import blocks
from pystream._compile import require_kernel
from pystream._core import ArgumentError, Kernel, ShapeError, Stream
from pystream.dask._cuts import ELEMENTWISE, choose_chunks, only_where_cut, read_halos
from pystream.dask._graph import Span, cut_axis

_untyped: Any = da  # For its functions that have no annotations.

_OPTIONS = ("domain", "axis", "keepdims", "initial", "resize")


@dataclass
class Call:
    kernel: Kernel
    parameters: dict[str, blocks.Parameter]
    survey: blocks.Survey
    options: dict[str, Any]
    values: dict[str, Any]  # Arguments small enough to go inside each task.
    arrays: dict[str, da.Array]  # All the others.
    halos: dict[str, tuple[int | None, ...]]  # A gather's depth on each axis; None for all of it.
    spans: list[list[Span]]  # For each axis of the domain.
    token: str

    def named(self, *roles: str) -> list[str]:
        return [name for name, parameter in self.parameters.items() if parameter.role in roles]

    def leading_shape(self, name: str) -> tuple[int, ...]:
        return tuple(self.arrays[name].shape[: self.survey.ranks[name]])


def read_call(
    kernel: Kernel, args: Sequence[Any], kwargs: dict[str, Any], depth: Any, chunks: Any
) -> Call:
    require_kernel(kernel)
    parameters = {parameter.name: parameter for parameter in blocks.parameters(kernel)}
    options = {name: kwargs[name] for name in _OPTIONS if kwargs.get(name) is not None}
    named = {name: value for name, value in kwargs.items() if name not in _OPTIONS}
    survey, given = _survey(kernel, parameters, args, named, options)
    lazy = {name: value for name, value in given.items() if isinstance(value, da.Array)}
    _check_targets(kernel, parameters, given)

    cuts = choose_chunks(kernel, parameters, survey, lazy, chunks)
    domain = zip(survey.start, survey.step, survey.count, strict=True)
    positions = [range(start, start + step * count, step) for start, step, count in domain]
    spans = [*map(cut_axis, cuts, positions)]
    halos = {
        name: only_where_cut(halo, spans)
        for name, halo in read_halos(kernel, parameters, survey, lazy, depth).items()
    }
    values, arrays = {}, dict(lazy)
    for name in given.keys() - lazy.keys():
        role = parameters[name].role
        if role == "constant" or (role == "input" and not np.ndim(given[name])):
            values[name] = copy.deepcopy(given[name])
        else:
            arrays[name] = _from_host(
                given[name], survey, cuts if role in ELEMENTWISE else (), name
            )
    values, arrays = dict(sorted(values.items())), dict(sorted(arrays.items()))
    options = {name: _map_leaves(_snapshot, value) for name, value in options.items()}
    token = tokenize(kernel.__reduce__()[1], values, arrays, options, halos, repr(spans))
    return Call(kernel, parameters, survey, options, values, arrays, halos, spans, token)


def _map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    if not isinstance(value, (tuple, list)):
        return function(value)
    leaves = [_map_leaves(function, each) for each in value]
    return leaves if isinstance(value, list) else tuple(leaves)


def _snapshot(value: Any) -> Any:
    return value if isinstance(value, da.Array) else copy.deepcopy(value)


def _survey(
    kernel: Kernel,
    parameters: dict[str, blocks.Parameter],
    args: Sequence[Any],
    named: dict[str, Any],
    options: dict[str, Any],
) -> tuple[blocks.Survey, dict[str, Any]]:
    """Makes every check of an ordinary call. Also gives the arguments by name."""
    originals: dict[int, da.Array] = {}

    def stand_in(value: Any, where: str) -> Any:
        if not is_dask_collection(value):
            return value.numpy() if isinstance(value, Stream) else value
        _check_array(f"kernel '{kernel.name}', {where}", value)
        blank = as_strided(np.zeros(1, value.dtype), value.shape, [0] * value.ndim)
        originals[id(blank)] = value
        return blank

    def stand_in_seed(value: Any) -> Any:
        return stand_in(value, "initial=")[()] if is_dask_collection(value) else value

    args = [stand_in(value, f"argument {number}") for number, value in enumerate(args, 1)]
    named = {name: stand_in(value, f"parameter '{name}'") for name, value in named.items()}
    if "initial" in options:
        options = options | {"initial": _map_leaves(stand_in_seed, options["initial"])}
    if "domain" not in options:
        # This domain suits any arguments, so it tells which parameter each one goes to.
        probe = {**options, "domain": ...} | ({"axis": ()} if "axis" in options else {})
        found = blocks.survey(kernel, *args, **named, **probe)
        lazy = {name for name, value in found.arguments.items() if id(value) in originals}
        options = options | _default_domain(parameters, found, lazy)
    survey = blocks.survey(kernel, *args, **named, **options)
    given = {name: value for name, value in survey.arguments.items() if value is not None}
    return survey, {name: originals.get(id(value), value) for name, value in given.items()}


def _default_domain(
    parameters: dict[str, blocks.Parameter], survey: blocks.Survey, lazy: set[str]
) -> dict[str, Any]:
    for name, rank in survey.ranks.items():
        role = parameters[name].role
        if survey.arguments.get(name) is not None and (
            role == "output" or role == "input" and rank
        ):
            return {}
    for name, parameter in parameters.items():
        if name in lazy and parameter.role in ("gather", "scatter"):
            return {"domain": survey.arguments[name].shape[: parameter.array_rank]}
    return {}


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


def _check_targets(
    kernel: Kernel, parameters: dict[str, blocks.Parameter], given: dict[str, Any]
) -> None:
    for name in given:
        if parameters[name].role == "accumulator":
            raise ArgumentError(
                f"kernel '{kernel.name}', parameter '{name}': a lazy reduction returns its result, "
                "but got a target; leave it out, and choose what to fold with axis="
            )


def _from_host(data: Any, survey: blocks.Survey, cuts: Sequence[Any], name: str) -> da.Array:
    """Cut like the domain if `cuts` are given, so that each task is sent only its own part."""
    array = np.asarray(data)
    chunks: list[Any] = [-1] * array.ndim
    rank = survey.ranks[name] if cuts else 0
    for axis, cut in enumerate(cuts[len(cuts) - rank :]):
        chunks[axis] = cut if sum(cut) == array.shape[axis] else -1
    lazy: da.Array = _untyped.from_array(array, tuple(chunks))
    return lazy
