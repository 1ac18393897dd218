"""Where the domain of a call on Dask arrays is cut, and how deep a halo each gather gets."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import dask.array as da
import numpy as np

from pystream._blocks.call import Argument, Call
from pystream._blocks.plan import Halo, read_depth, rows_of_whole_groups
from pystream._core import ShapeError

_untyped: Any = da  # For its functions that have no annotations.

ELEMENTWISE = ("input", "output")


def choose_chunks(call: Call, asked: Any) -> list[tuple[int, ...]]:
    shape = call.shape
    if asked is None:
        asked = tuple(_follow(call, axis) for axis in range(len(shape)))
    try:
        cuts = [*_untyped.core.normalize_chunks(asked, shape, dtype="f8")]
    except (TypeError, ValueError) as error:
        raise ShapeError(f"{call.subject()}: chunks= does not cut shape {shape}: {error}") from None
    if call.group_size > 1 or call.having("vout"):
        cuts[1:] = [(extent,) for extent in shape[1:]]  # Both follow the domain's flat order.
    if call.group_size > 1 and shape:
        rows, is_plain = rows_of_whole_groups(call, 0), call.positions[0] == range(shape[0])
        edges = np.cumsum([0, *cuts[0][:-1]]) // rows * rows if is_plain else [0]
        cuts[0] = tuple(np.diff([*edges, shape[0]]).tolist())
    return cuts


def _follow(call: Call, axis: int) -> tuple[int, ...] | str:
    """An axis follows the most finely cut `<>` argument that spans it, or else the gather that is
    nearest to it in length. One that falls well short, like a table, would leave a vast last block.
    """
    rank, extent = len(call.shape), call.shape[axis]
    spanning, near = [], []
    for each in call.arguments:
        if not isinstance(each.given, da.Array):
            continue
        if each.role in ELEMENTWISE:
            own = axis - rank + len(each.shape)
            if own >= 0 and each.shape[own] == extent:
                spanning.append(each.given.chunks[own])
        elif len(each.shape) >= rank:
            chunks = each.given.chunks[axis]
            if extent - sum(chunks) <= max(chunks):
                near.append(chunks)
    if spanning:
        chunks = max(spanning, key=np.count_nonzero)
    elif near:
        chunks = _refit(min(near, key=lambda each: abs(sum(each) - extent)), extent)
    else:
        return (extent,) if 0 in call.shape else "auto"
    return tuple(size for size in chunks if size) or (0,)


def _refit(chunks: tuple[int, ...], extent: int) -> tuple[int, ...]:
    """The same cuts, on an axis that may be shorter or longer."""
    edges = np.minimum(np.cumsum([0, *chunks[:-1]]), extent)
    return tuple(np.diff([*edges, extent]).tolist())


def choose_halos(call: Call, depth: Any, cut_axes: Collection[int]) -> dict[str, Halo]:
    """For the gathers that are cut."""
    asked = read_depth(call, depth, ["gather"])
    if not isinstance(asked, dict):
        asked = {
            each.name: _where_it_matches(call, each, asked)
            for each in call.having("gather")
            if isinstance(each.given, da.Array) and len(each.shape) >= len(call.shape)
        }
    halos = {
        name: tuple(depth if axis in cut_axes else None for axis, depth in enumerate(halo))
        for name, halo in asked.items()
    }
    return {name: halo for name, halo in halos.items() if any(each is not None for each in halo)}


def _where_it_matches(call: Call, gather: Argument, halo: Halo) -> Halo:
    """A gather is cut where it matches the domain, give or take the halo. A table stays whole."""
    return tuple(
        None if depth is None or abs(extent - whole) > 2 * depth else depth
        for depth, extent, whole in zip(halo, gather.shape, call.shape, strict=False)
    )
