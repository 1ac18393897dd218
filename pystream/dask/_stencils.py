"""Runs a block of a stencil without first joining its chunk to its halo.

Joining would copy the whole chunk, which costs as much as a simple kernel. So the inside of the
block reads the chunk where it lies, and only a thin rim reads joined pieces.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pystream._blocks import blocks
from pystream._core import Kernel

Bounds = tuple[int, int]
Box = list[Bounds]

# Below this many positions, one copy is quicker than the rim's extra launches.
SMALLEST_PEELED = 1 << 19


def _widen(bounds: Bounds, depth: int | None, extent: int) -> Bounds:
    """What positions within the bounds may read. Those past a gather's end still read its edge."""
    if depth is None:
        return 0, extent
    return max(0, min(bounds[0] - depth, extent - 1)), min(bounds[1] + depth, extent)


def window_of(box: Box, extents: Sequence[int], halo: Sequence[int | None]) -> Box:
    """A gather may have more axes than the domain, and is whole on those."""
    return [*map(_widen, [*box, *[(0, 0)] * len(halo)], halo, extents)]


def run_peeled(kernel: Kernel, arguments: dict[str, Any], **place: Any) -> Any:
    """Like `blocks.run_block`, but with the windowed gathers as nested lists of pieces.

    Every result must be a `<>` output among the arguments, and no `<>` array may broadcast.
    """
    corner, windows = place["corner"], place["windows"]
    whole = [(low, low + size) for low, size in zip(corner, place["domain"], strict=True)]
    reach = [
        max((halo[axis] or 0 for _, _, halo in windows.values() if axis < len(halo)), default=0)
        for axis in range(len(whole))
    ]
    parameters = blocks.parameters(kernel)
    for box in _peel(whole, reach, place["shape"]):
        own, placed = dict(arguments), {}
        for parameter in parameters:
            name = parameter.name
            if name in windows:
                extents, origin, halo = windows[name]
                window = window_of(box, extents, halo)
                own[name] = _join(arguments[name], _relative(window, origin))
                placed[name] = (extents, tuple(low for low, _ in window), halo)
            elif parameter.role in ("input", "output") and np.ndim(arguments[name]):
                own[name] = arguments[name][tuple(slice(*b) for b in _relative(box, corner))]
        lows, sizes = zip(*((low, high - low) for low, high in box), strict=True)
        blocks.run_block(kernel, own, place["shape"], lows, placed, domain=sizes)
    results = [arguments[parameter.name] for parameter in parameters if parameter.role == "output"]
    return results[0] if len(results) == 1 else tuple(results)


def _relative(box: Box, origin: Sequence[int]) -> Box:
    return [(low - start, high - start) for (low, high), start in zip(box, origin, strict=True)]


def _peel(box: Box, reach: list[int], shape: Sequence[int]) -> Iterator[Box]:
    """Boxes that tile one: a slab for each face that has a neighbour, then the inside."""
    box = list(box)
    for axis, depth in enumerate(reach):
        low, high = box[axis]
        first = min(low + depth, high) if low > 0 else low
        last = max(high - depth, first) if high < shape[axis] else high
        for slab in ((low, first), (last, high)):
            yield from _unless_empty([*box[:axis], slab, *box[axis + 1 :]])
        box[axis] = first, last
    yield from _unless_empty(box)


def _unless_empty(box: Box) -> list[Box]:
    return [box] if math.prod(high - low for low, high in box) else []


def _join(grid: Any, box: Box) -> Any:
    """The part of a grid of pieces that is within a box: a view, if one piece has it all."""
    part = _select(grid, box, 0, ())
    piece = only_piece(part)
    return np.block(part) if piece is None else piece


def only_piece(grid: Any) -> Any:
    """What nested lists hold, or None if they hold several."""
    if not isinstance(grid, list):
        return grid
    return only_piece(grid[0]) if len(grid) == 1 else None


def _select(grid: Any, box: Box, axis: int, slices: tuple[slice, ...]) -> Any:
    if not isinstance(grid, list):
        return grid[slices]
    if axis >= len(box):
        return [_select(item, box, axis + 1, slices) for item in grid]
    (low, high), selected = box[axis], []
    for item in grid:
        size = _first_piece(item).shape[axis]
        if low < size and high > 0:
            selected.append(_select(item, box, axis + 1, (*slices, slice(max(low, 0), high))))
        low, high = low - size, high - size
    return selected


def _first_piece(grid: Any) -> Any:
    return _first_piece(grid[0]) if isinstance(grid, list) else grid
