"""Runs a block of a stencil without first joining its chunk to its halo.

Joining would copy the whole chunk, which costs as much as a simple kernel. So the block is peeled:
its inside reads the chunk where it lies, and only a thin rim reads joined parts.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pystream._blocks.plan import Block, Plan, Region, Span, shape_of

_Box = list[tuple[int, int]]

# Below this many positions, one copy is quicker than the rim's extra launches.
SMALLEST_PEELED = 1 << 19


def peel(plan: Plan, spans: Sequence[Span]) -> list[Block]:
    """Blocks that tile one, or none if that would not gain or would change the order of results."""
    if (
        math.prod(shape_of(spans)) < SMALLEST_PEELED
        or not any(depth for halo in plan.halos.values() for depth in halo)
        or any(span.size < span.high - span.low or span.step < 0 for span in spans)
        or plan.call.having("scatter", "vout", "accumulator")
        or plan.call.group_size > 1
    ):
        return []
    return [plan.block(box) for box in _slabs(plan, [*spans]) if all(span.size for span in box)]


def _slabs(plan: Plan, spans: list[Span]) -> Iterator[list[Span]]:
    """One for each face that has a neighbour, then the inside."""
    for axis, (extent, low, high, *_) in enumerate(spans):
        depth = max((halo[axis] or 0 for halo in plan.halos.values() if halo[axis:]), default=0)
        first = min(low + depth, high) if low > 0 else low
        last = max(high - depth, first) if high < extent else high
        for start, stop in ((low, first), (last, high)):
            slab = Span.of(extent, start, stop, range(start, stop))
            yield [*spans[:axis], slab, *spans[axis + 1 :]]
        spans[axis] = Span.of(extent, first, last, range(first, last))
    yield spans


def part_of(grid: Any, region: Region | None, part: Region | None) -> Any:
    """`grid` holds the region, as an array or nested lists of them. A view, if one has it all."""
    if region is None or part is None:
        return grid
    axes = zip(region, part, strict=True)
    box = [(inner.low - outer.low, inner.high - outer.low) for outer, inner in axes]
    if not isinstance(grid, list):
        return grid[tuple(slice(*bounds) for bounds in box)]
    return join(_select(grid, box, 0, ()))


def join(grid: Any) -> Any:
    """As np.block, but a lone part is not copied."""
    part = grid
    while isinstance(part, list) and len(part) == 1:
        (part,) = part
    return np.block(grid) if isinstance(part, list) else part


def _select(grid: Any, box: _Box, axis: int, slices: tuple[slice, ...]) -> Any:
    if not isinstance(grid, list):
        return grid[slices]
    if axis >= len(box):
        return [_select(item, box, axis + 1, slices) for item in grid]
    (low, high), selected = box[axis], []
    for item in grid:
        size = _first_part(item).shape[axis]
        if low < size and high > 0:
            selected.append(_select(item, box, axis + 1, (*slices, slice(max(low, 0), high))))
        low, high = low - size, high - size
    return selected


def _first_part(grid: Any) -> Any:
    return _first_part(grid[0]) if isinstance(grid, list) else grid
