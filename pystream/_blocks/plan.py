"""The planner: given where a call's domain is cut, what each block runs on.

A block is a box of the domain. It runs as a call on its region of each argument, and the kernel
sees the positions, extents and subscripts of the whole arrays.
"""

from __future__ import annotations

import bisect
import itertools
import math
import operator
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pystream._blocks.call import SUBSCRIPTED, Argument, Call, Shape
from pystream._core import ArgumentError, Stream

_LARGEST_DEPTH = 2**60
_MOST_AXES = 64  # Of a NumPy array.

# On each axis of a gather or a scatter, how far an instance's subscripts may be from its position.
Halo = tuple[int | None, ...]


class Span(NamedTuple):
    """A block on one axis: `low` to `high` of the enclosing `extent`, and its positions there."""

    extent: int
    low: int
    high: int
    start: int
    step: int
    size: int

    @classmethod
    def of(cls, extent: int, low: int, high: int, positions: range) -> Span:
        return cls(extent, low, high, positions.start, positions.step, len(positions))


class Interval(NamedTuple):
    """What a block takes of one axis of an argument: `low` to `high` of its `extent`."""

    extent: int
    low: int
    high: int
    depth: int = -1  # The halo's, to which the kernel's subscripts are held; -1 for none.


Region = tuple[Interval, ...]


class Block(NamedTuple):
    spans: tuple[Span, ...]
    # By parameter; None for a resident or a vout. An accumulator's is a region of the fold shape.
    regions: tuple[Region | None, ...]


def shape_of(box: Sequence[Span | Interval]) -> Shape:
    return tuple([axis.high - axis.low for axis in box])


def view_of(array: Any, region: Region) -> Any:
    return array[(*[slice(axis.low, axis.high) for axis in region], ...)]


class Plan:
    """How the blocks of a call share its arguments, if its domain is cut on `cut_axes`.

    A *resident* is an argument that every block needs whole. A gather or a scatter is one unless it
    has an entry in `halos`, which makes it a *window*: each block takes its own part and the halo.
    """

    def __init__(self, call: Call, cut_axes: Collection[int], halos: Mapping[str, Halo]) -> None:
        self.call = call
        self.halos = halos
        self.residents = {each.name for each in call.arguments if self._is_resident(each, cut_axes)}

    def _is_resident(self, argument: Argument, cut_axes: Collection[int]) -> bool:
        if argument.role in ("accumulator", "vout"):
            return False
        if argument.role == "constant" or isinstance(argument.data, Stream):
            return True
        if argument.role in SUBSCRIPTED:
            return argument.name not in self.halos
        missing = len(self.call.shape) - len(argument.shape)
        return argument.role == "input" and not any(
            varies_on(argument, axis - missing) for axis in cut_axes
        )

    def block(self, spans: Sequence[Span]) -> Block:
        regions = [self._region(argument, spans) for argument in self.call.arguments]
        return Block(tuple(spans), tuple(regions))

    def fold_region(self, spans: Sequence[Span]) -> Region:
        """Blocks that have the same one each make a partial result, and those are merged."""
        return (*map(_folded, spans, self.call.positions, self.call.fold_shape),)

    def _region(self, argument: Argument, spans: Sequence[Span]) -> Region | None:
        if argument.name in self.residents or argument.role == "vout":
            return None
        if argument.role == "accumulator":
            return self.fold_region(spans)
        if argument.role in SUBSCRIPTED:
            axes = itertools.zip_longest(argument.shape, self.halos[argument.name], spans)
            return (*itertools.starmap(_window, itertools.islice(axes, len(argument.shape))),)
        return (*map(_elements, argument.shape, spans[len(spans) - len(argument.shape) :]),)


def varies_on(argument: Argument, axis: int) -> bool:
    """False if the argument lacks this axis of its own, or only repeats along it."""
    if axis < 0 or argument.shape[axis] <= 1:
        return False
    return not isinstance(argument.data, np.ndarray) or argument.data.strides[axis] != 0


def _elements(extent: int, span: Span) -> Interval:
    """Of a `<>` argument, which may broadcast or be resized."""
    if extent == span.extent:
        return Interval(extent, span.low, span.high)
    if span.high - span.low == span.extent:
        return Interval(extent, 0, extent)
    first, last = span.low * extent // span.extent, (span.high - 1) * extent // span.extent
    return Interval(extent, first, last + 1)


def _window(extent: int, depth: int | None, span: Span) -> Interval:
    """Subscripts are clamped, so positions past the end of a gather still read its edge."""
    if depth is None:
        return Interval(extent, 0, extent)
    low = max(min(span.low, extent - 1) - depth, 0)
    return Interval(extent, low, min(span.high + depth, extent), depth)


def _folded(span: Span, positions: range, results: int) -> Interval:
    """The results that a block folds into: either several whole ones, or part of one."""
    if not positions:
        return Interval(results, 0, results)
    first, each = positions.index(span.start), len(positions) // results
    return Interval(results, first // each, (first + span.size - 1) // each + 1)


def cut_axis(sizes: Sequence[int], positions: range) -> list[Span]:
    """A span for each size that is not 0, or one if all are. The sizes add up to the extent."""
    edges = [0, *itertools.accumulate(size for size in sizes if size)]
    direction = 1 if positions.step > 0 else -1
    rising = positions[::direction]
    spans = []
    for low, high in itertools.pairwise(edges):
        inside = rising[bisect.bisect_left(rising, low) : bisect.bisect_left(rising, high)]
        spans.append(Span.of(edges[-1], low, high, inside[::direction] or range(low, low)))
    return spans or [Span.of(0, 0, 0, range(0))]


def span_around(extent: int, positions: range) -> Span:
    """The shortest that has these positions, of which there must be some."""
    first, last = positions[0], positions[-1]
    return Span.of(extent, min(first, last), max(first, last) + 1, positions)


def rows_of_whole_groups(call: Call, axis: int) -> int:
    """Groups follow the domain's flat order, so cuts on `axis` must be a multiple of this apart."""
    row = math.prod(map(len, call.positions[axis + 1 :]))
    return call.group_size // math.gcd(call.group_size, row)


def read_depth(
    call: Call, depth: Any, roles: Sequence[str], cuts_rows_only: bool = False
) -> Halo | dict[str, Halo]:
    """Reads depth= as a halo on the domain's axes, or as one for each of some parameters.

    As for Dask's `map_overlap`, it may go on to an array's later axes, which are never cut. With
    `cuts_rows_only` it may have any number of axes, since only the first matters.
    """

    def read(own: Any, rank: int, *arrays: Argument) -> Halo:
        most = max([rank, *(each.data.ndim for each in arrays)])
        lengths = range(1, _MOST_AXES + 1) if cuts_rows_only else range(rank, most + 1)
        return _read_halo(call, own, rank, lengths)

    arguments = {argument.name: argument for argument in call.having(*roles)}
    if cuts_rows_only and isinstance(depth, Mapping) and not depth:
        return {}
    if not isinstance(depth, Mapping) or not any(isinstance(key, str) for key in depth):
        return read(depth, len(call.shape), *arguments.values())
    if not depth.keys() <= arguments.keys():
        raise ArgumentError(
            f"{call.subject()}: expected the keys of depth= to be axes, or among its "
            f"{'s and '.join(roles)}s, {[*arguments]}, got {[*depth]}"
        )
    return {
        name: read(depth[name], len(arguments[name].shape), arguments[name])
        for name in sorted(depth)
    }


def _read_halo(call: Call, depth: Any, rank: int, lengths: range) -> Halo:
    most = lengths[-1]
    try:
        if isinstance(depth, Mapping):
            by_axis = {range(rank if axis < 0 else most)[axis]: depth[axis] for axis in depth}
            depths = [by_axis.get(axis, 0) for axis in range(most)]
        else:
            depths = list(depth) if np.iterable(depth) else [depth] * rank
        if len(depths) in lengths:
            return tuple(map(_read_sides, depths))[:rank]
    except (TypeError, ValueError, IndexError):
        pass
    raise ArgumentError(
        f"{call.subject()}: expected depth= to be an int from 0 up, got {depth!r}; it may also be "
        f"one for each of {rank} axes, or a dict of them by axis or by parameter"
    )


def _read_sides(depth: Any) -> int | None:
    """Dask also takes a pair, for the two sides."""
    if depth is None:
        return None
    sides = depth if isinstance(depth, tuple) and len(depth) == 2 else [depth]
    if any(isinstance(side, bool) or operator.index(side) < 0 for side in sides):
        raise ValueError(depth)
    return min(max(map(operator.index, sides)), _LARGEST_DEPTH)
