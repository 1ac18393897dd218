"""A call on Dask arrays, checked as an ordinary call is, with its domain cut into blocks."""

from __future__ import annotations

import copy
import math
import operator
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from numpy.lib.stride_tricks import as_strided

from pystream import _blocks
from pystream._core import ArgumentError, Kernel, ShapeError, Stream
from pystream._dask_graph import Span, cut_axis

_untyped: Any = da  # For its functions that have no annotations.

_OPTIONS = ("domain", "axis", "keepdims", "initial", "resize")
_ELEMENTWISE = ("input", "output")


@dataclass
class Call:
    kernel: Kernel
    parameters: dict[str, _blocks.Parameter]
    survey: _blocks.Survey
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
    if not isinstance(kernel, Kernel):
        raise ArgumentError(f"expected a Kernel, such as module.name, got {type(kernel).__name__}")
    parameters = {parameter.name: parameter for parameter in _blocks.parameters(kernel)}
    options = {name: kwargs[name] for name in _OPTIONS if kwargs.get(name) is not None}
    named = {name: value for name, value in kwargs.items() if name not in _OPTIONS}
    survey, given = _survey(kernel, parameters, args, named, options)
    lazy = {name: value for name, value in given.items() if isinstance(value, da.Array)}
    _check_targets(kernel, parameters, given)

    cuts = _choose_chunks(kernel, parameters, survey, lazy, chunks)
    domain = zip(survey.start, survey.step, survey.count, strict=True)
    positions = [range(start, start + step * count, step) for start, step, count in domain]
    spans = [*map(cut_axis, cuts, positions)]
    gathers = {
        name: np.shape(given[name])[: parameter.array_rank]
        for name, parameter in parameters.items()
        if parameter.role == "gather"
    }
    halos = {
        name: _only_where_cut(halo, spans)
        for name, halo in _read_halos(kernel, depth, survey.shape, gathers, lazy).items()
    }
    values, arrays = {}, dict(lazy)
    for name in given.keys() - lazy.keys():
        role = parameters[name].role
        if role == "constant" or (role == "input" and not np.ndim(given[name])):
            values[name] = copy.deepcopy(given[name])
        else:
            arrays[name] = _from_host(
                given[name], survey, cuts if role in _ELEMENTWISE else (), name
            )
    values, arrays = dict(sorted(values.items())), dict(sorted(arrays.items()))
    options = copy.deepcopy(options)
    token = tokenize(kernel.__reduce__()[1], values, arrays, options, halos, repr(spans))
    return Call(kernel, parameters, survey, options, values, arrays, halos, spans, token)


def _survey(
    kernel: Kernel,
    parameters: dict[str, _blocks.Parameter],
    args: Sequence[Any],
    named: dict[str, Any],
    options: dict[str, Any],
) -> tuple[_blocks.Survey, dict[str, Any]]:
    """Makes every check of an ordinary call. Also gives the arguments by name."""
    originals: dict[int, da.Array] = {}

    def stand_in(value: Any) -> Any:
        if not isinstance(value, da.Array):
            return value.numpy() if isinstance(value, Stream) else value
        _check_array(kernel, value)
        blank = as_strided(np.zeros(1, value.dtype), value.shape, [0] * value.ndim)
        originals[id(blank)] = value
        return blank

    args = [stand_in(value) for value in args]
    named = {name: stand_in(value) for name, value in named.items()}
    if "domain" not in options:
        # This domain suits any arguments, so it tells which parameter each one goes to.
        probe = {**options, "domain": ...} | ({"axis": ()} if "axis" in options else {})
        found = _blocks.survey(kernel, *args, **named, **probe)
        lazy = {name for name, value in found.arguments.items() if id(value) in originals}
        options = options | _default_domain(parameters, found, lazy)
    survey = _blocks.survey(kernel, *args, **named, **options)
    given = {name: value for name, value in survey.arguments.items() if value is not None}
    return survey, {name: originals.get(id(value), value) for name, value in given.items()}


def _default_domain(
    parameters: dict[str, _blocks.Parameter], survey: _blocks.Survey, lazy: set[str]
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


def _check_array(kernel: Kernel, array: da.Array) -> None:
    if any(math.isnan(extent) for extent in array.shape):
        raise ShapeError(
            f"{kernel.name}: expected a Dask array of known shape, got {array.shape}; call its "
            "compute_chunk_sizes() first"
        )
    if isinstance(array._meta, np.ma.MaskedArray):
        raise ArgumentError(
            f"{kernel.name}: a kernel has no mask, so it does not take a masked Dask array; pass "
            "dask.array.ma.filled(array, value)"
        )


def _check_targets(
    kernel: Kernel, parameters: dict[str, _blocks.Parameter], given: dict[str, Any]
) -> None:
    for name in given:
        if parameters[name].role == "accumulator":
            raise ArgumentError(
                f"{kernel.name}: a lazy reduction returns its result, but got a target for "
                f"'{name}'; leave it out, and choose what to fold with axis="
            )


def _choose_chunks(
    kernel: Kernel,
    parameters: dict[str, _blocks.Parameter],
    survey: _blocks.Survey,
    lazy: dict[str, da.Array],
    asked: Any,
) -> list[tuple[int, ...]]:
    """Each axis follows the most finely cut `<>` argument that spans it, or else a gather."""
    shape = tuple(survey.shape)
    elementwise, subscripted = [], []
    for name, array in lazy.items():
        if parameters[name].role in _ELEMENTWISE:
            rank = survey.ranks[name]
            elementwise.append(((),) * (len(shape) - rank) + array.chunks[:rank])
        elif parameters[name].array_rank >= len(shape):
            subscripted.append(array.chunks)
    cuts = []
    for axis, extent in enumerate(shape):
        spanning = [chunks[axis] for chunks in elementwise if sum(chunks[axis]) == extent]
        spanning = spanning or [_refit(chunks[axis], extent) for chunks in subscripted[:1]]
        cuts.append(max(spanning, key=len, default=(extent,)) or (extent,))
    if asked is not None or (not elementwise and not subscripted and 0 not in shape):
        try:
            cuts = [
                *_untyped.core.normalize_chunks(
                    "auto" if asked is None else asked, shape, dtype="f8"
                )
            ]
        except (TypeError, ValueError) as error:
            raise ShapeError(
                f"{kernel.name}: chunks= does not cut shape {shape}: {error}"
            ) from None
    group = _blocks.group_size(kernel)
    if group > 1 or any(parameter.role == "vout" for parameter in parameters.values()):
        cuts[1:] = [(extent,) for extent in shape[1:]]  # Both follow the domain's flat order.
    if group > 1 and shape:
        rows = group // math.gcd(group, math.prod(shape[1:]))
        is_plain = survey.count == shape and min(survey.step) > 0
        edges = np.cumsum([0, *cuts[0][:-1]]) // rows * rows if is_plain else [0]
        cuts[0] = tuple(np.diff([*edges, shape[0]]).tolist())
    return cuts


def _refit(chunks: tuple[int, ...], extent: int) -> tuple[int, ...]:
    """The same cuts, on an axis that may be shorter or longer."""
    edges = np.minimum(np.cumsum([0, *chunks[:-1]]), extent)
    return tuple(np.diff([*edges, extent]).tolist())


def _read_depth(kernel: Kernel, depth: Any, rank: int) -> list[int | None]:
    try:
        if isinstance(depth, Mapping):
            by_axis = {range(rank)[axis]: reach for axis, reach in depth.items()}
            reaches = [by_axis.get(axis, 0) for axis in range(rank)]
        else:
            reaches = list(depth) if isinstance(depth, Sequence) else [depth] * rank
        depths = [None if reach is None else operator.index(reach) for reach in reaches]
        if len(depths) == rank and all(reach is None or reach >= 0 for reach in depths):
            return depths
    except (TypeError, IndexError):
        pass
    raise ArgumentError(
        f"{kernel.name}: expected depth= to be a whole number from 0, one for each of "
        f"{rank} axes, or a dict of them by axis or by gather, got {depth!r}"
    )


def _read_halos(
    kernel: Kernel,
    depth: Any,
    shape: Sequence[int],
    gathers: dict[str, tuple[int, ...]],
    lazy: Container[str],
) -> dict[str, list[int | None]]:
    """For the gathers that are cut, the depth on each of their axes."""
    if isinstance(depth, Mapping) and any(isinstance(key, str) for key in depth):
        if not depth.keys() <= gathers.keys():
            raise ArgumentError(
                f"{kernel.name}: expected the keys of depth= to be axes, or among its gathers, "
                f"{[*gathers]}, got {[*depth]}"
            )
        return {name: _read_depth(kernel, depth[name], len(gathers[name])) for name in depth}
    depths = _read_depth(kernel, depth, len(shape))
    halos = {}
    for name, extents in gathers.items():
        # It is cut where it matches the domain, give or take the halo. So a table stays whole.
        if name in lazy and len(extents) >= len(shape):
            halos[name] = [
                None if reach is None or abs(extent - whole) > 2 * reach else reach
                for reach, extent, whole in zip(depths, extents, shape, strict=False)
            ] + [None] * (len(extents) - len(shape))
    return halos


def _only_where_cut(halo: list[int | None], spans: list[list[Span]]) -> tuple[int | None, ...]:
    return tuple(
        reach if axis < len(spans) and len(spans[axis]) > 1 else None
        for axis, reach in enumerate(halo)
    )


def _from_host(data: Any, survey: _blocks.Survey, cuts: Sequence[Any], name: str) -> da.Array:
    """Cut like the domain if `cuts` are given, so that each task is sent only its own part."""
    array = np.asarray(data)
    chunks: list[Any] = [-1] * array.ndim
    rank = survey.ranks[name] if cuts else 0
    for axis, cut in enumerate(cuts[len(cuts) - rank :]):
        chunks[axis] = cut if sum(cut) == array.shape[axis] else -1
    lazy: da.Array = _untyped.from_array(array, tuple(chunks))
    return lazy
