"""Where the domain of a call on Dask arrays is cut, and how deep a halo each gather gets."""

from __future__ import annotations

import math
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import dask.array as da
import numpy as np

from pystream._blocks import blocks
from pystream._core import ArgumentError, Kernel, ShapeError
from pystream.dask._graph import Span

_untyped: Any = da  # For its functions that have no annotations.

ELEMENTWISE = ("input", "output")


def choose_chunks(
    kernel: Kernel,
    parameters: dict[str, blocks.Parameter],
    survey: blocks.Survey,
    lazy: dict[str, da.Array],
    asked: Any,
) -> list[tuple[int, ...]]:
    shape = tuple(survey.shape)
    if asked is None:
        asked = tuple(_follow(parameters, survey, lazy, axis) for axis in range(len(shape)))
    try:
        cuts = [*_untyped.core.normalize_chunks(asked, shape, dtype="f8")]
    except (TypeError, ValueError) as error:
        raise ShapeError(
            f"kernel '{kernel.name}': chunks= does not cut shape {shape}: {error}"
        ) from None
    group = blocks.group_size(kernel)
    if group > 1 or any(parameter.role == "vout" for parameter in parameters.values()):
        cuts[1:] = [(extent,) for extent in shape[1:]]  # Both follow the domain's flat order.
    if group > 1 and shape:
        rows = group // math.gcd(group, math.prod(shape[1:]))
        is_plain = survey.count == shape and min(survey.step) > 0
        edges = np.cumsum([0, *cuts[0][:-1]]) // rows * rows if is_plain else [0]
        cuts[0] = tuple(np.diff([*edges, shape[0]]).tolist())
    return cuts


def _follow(
    parameters: dict[str, blocks.Parameter],
    survey: blocks.Survey,
    lazy: dict[str, da.Array],
    axis: int,
) -> tuple[int, ...] | str:
    """An axis follows the most finely cut `<>` argument that spans it, or else the gather that is
    nearest to it in length. One that falls well short, like a table, would leave a vast last block.
    """
    rank, extent = len(survey.shape), survey.shape[axis]
    spanning, near = [], []
    for name, array in lazy.items():
        if parameters[name].role in ELEMENTWISE:
            own = axis - rank + survey.ranks[name]
            if own >= 0 and array.shape[own] == extent:
                spanning.append(array.chunks[own])
        elif parameters[name].array_rank >= rank:
            chunks = array.chunks[axis]
            if extent - sum(chunks) <= max(chunks):
                near.append(chunks)
    if spanning:
        chunks = max(spanning, key=np.count_nonzero)
    elif near:
        chunks = _refit(min(near, key=lambda each: abs(sum(each) - extent)), extent)
    else:
        return (extent,) if 0 in survey.shape else "auto"
    return tuple(size for size in chunks if size) or (0,)


def _refit(chunks: tuple[int, ...], extent: int) -> tuple[int, ...]:
    """The same cuts, on an axis that may be shorter or longer."""
    edges = np.minimum(np.cumsum([0, *chunks[:-1]]), extent)
    return tuple(np.diff([*edges, extent]).tolist())


def read_halos(
    kernel: Kernel,
    parameters: dict[str, blocks.Parameter],
    survey: blocks.Survey,
    lazy: dict[str, da.Array],
    depth: Any,
) -> dict[str, list[int | None]]:
    """For the gathers that are cut, the depth on each of their axes."""
    gathers = {name: each.array_rank for name, each in parameters.items() if each.role == "gather"}
    shapes = {name: np.shape(survey.arguments[name]) for name in gathers}
    if isinstance(depth, Mapping) and any(isinstance(key, str) for key in depth):
        if not depth.keys() <= gathers.keys():
            raise ArgumentError(
                f"kernel '{kernel.name}': expected the keys of depth= to be axes, or among its "
                f"gathers, {[*gathers]}, got {[*depth]}"
            )
        return {n: _read_depth(kernel, depth[n], gathers[n], len(shapes[n])) for n in sorted(depth)}
    rank = len(survey.shape)
    depths = _read_depth(kernel, depth, rank, max([rank, *map(len, shapes.values())]))
    # A gather is cut where it matches the domain, give or take the halo. So a table stays whole.
    return {
        name: [
            None if reach is None or abs(extent - whole) > 2 * reach else reach
            for reach, extent, whole in zip(depths, shapes[name], survey.shape, strict=False)
        ]
        + [None] * (own_rank - rank)
        for name, own_rank in gathers.items()
        if name in lazy and own_rank >= rank
    }


def _read_depth(kernel: Kernel, depth: Any, rank: int, array_rank: int) -> list[int | None]:
    """As for Dask's `map_overlap`, it may go on to the array's later axes, which are never cut."""
    try:
        if isinstance(depth, Mapping):
            by_axis = {range(rank if a < 0 else array_rank)[a]: reach for a, reach in depth.items()}
            reaches = [by_axis.get(axis, 0) for axis in range(array_rank)]
        else:
            reaches = list(depth) if np.iterable(depth) else [depth] * rank
        if rank <= len(reaches) <= array_rank:
            return [*map(_read_reach, reaches)][:rank]
    except (TypeError, ValueError, IndexError):
        pass
    raise ArgumentError(
        f"kernel '{kernel.name}': expected depth= to be a whole number from 0, one for each of "
        f"{rank} axes, or a dict of them by axis or by gather, got {depth!r}"
    )


def _read_reach(reach: Any) -> int | None:
    """Dask also takes a pair, for the two sides."""
    if reach is None:
        return None
    is_pair = isinstance(reach, tuple) and len(reach) == 2
    sides = [*map(operator.index, reach if is_pair else [reach])]
    if min(sides) < 0:
        raise ValueError(reach)
    return max(sides)


def only_where_cut(halo: Sequence[int | None], spans: list[list[Span]]) -> tuple[int | None, ...]:
    return tuple(
        reach if axis < len(spans) and len(spans[axis]) > 1 else None
        for axis, reach in enumerate(halo)
    )
