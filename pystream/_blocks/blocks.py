"""A kernel on one block of larger arrays, which may be cut on any axes.

A run is an ordinary call on the blocks, moved to its place: the kernel sees the positions, extents
and subscripts of the whole arrays.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pystream import _core
from pystream._compile import require_kernel
from pystream._core import Kernel

Shape = tuple[int, ...]

_ANY_DEPTH = -1


class Parameter(NamedTuple):
    name: str
    role: str  # constant, input, output, gather, scatter, accumulator or vout
    dtype: np.dtype[Any]
    element_shape: Shape  # An argument's trailing axes; 0 where the argument decides.
    array_rank: int
    combiner: np.ufunc | None  # For a scatter that only accumulates.


class Survey(NamedTuple):
    """What a call would do. Instances run at start + i * step, for i below count, within shape."""

    arguments: dict[str, Any]
    ranks: dict[str, int]  # The axes of each array that are not its element's.
    shape: Shape
    start: Shape
    step: Shape
    count: Shape  # type: ignore[assignment]
    fold_shape: Shape
    results: dict[str, Shape]  # Of each <> output and accumulator.


def parameters(kernel: Kernel) -> tuple[Parameter, ...]:
    require_kernel(kernel)
    return tuple(
        Parameter(name, role, dtype, shape, rank, getattr(np, combiner) if combiner else None)
        for name, role, dtype, shape, rank, combiner in _core._describe_kernel(kernel)[0]
    )


def keeps_order(kernel: Kernel) -> bool:
    """Whether it is a reduction whose partial results must be merged in the domain's order."""
    return _core._describe_kernel(kernel)[1]


def group_size(kernel: Kernel) -> int:
    """A block must be a run of whole groups of this many instances."""
    return max(1, _core._describe_kernel(kernel)[2])


def survey(kernel: Kernel, /, *args: Any, **keywords: Any) -> Survey:
    """Makes every check of an ordinary call that needs no device."""
    described, shape, start, step, count, fold_shape = _core._survey(kernel, args, keywords)
    found = Survey({}, {}, shape, start, step, count, fold_shape, {})
    for parameter, (given, rank, result) in zip(parameters(kernel), described, strict=True):
        if given is not None:
            found.arguments[parameter.name] = given
        if rank >= 0:
            found.ranks[parameter.name] = rank
        if result is not None:
            found.results[parameter.name] = result
    return found


def _region(
    shape: Sequence[int], corner: Sequence[int], depth: Sequence[int | None] | None = None
) -> tuple[Shape, Shape, Shape]:
    depths = (_ANY_DEPTH if each is None else each for each in depth or [None] * len(shape))
    return tuple(shape), tuple(corner), tuple(depths)


def run_block(
    kernel: Kernel,
    arguments: Mapping[str, Any],
    shape: Sequence[int],
    corner: Sequence[int],
    windows: Mapping[str, tuple[Any, ...]] | None = None,
    is_partial: bool = False,
    **options: Any,
) -> Any:
    """Calls the kernel on the block at `corner` of a domain that encloses `shape`.

    A gather or a scatter is whole unless `windows` gives it (whole shape, corner) or (whole shape,
    corner, depth), over its own axes. A subscript outside the window is a BoundsError, and so is
    one further than depth[axis] from the instance's position. A <> input needs an entry only if
    it is resized, or broadcasts on an axis where the block has one position.

    `is_partial` is for a reduction whose result goes to `merge`: it then has floats for halves and
    fixed-point numbers, which only the last merge rounds.
    """
    names = [parameter.name for parameter in parameters(kernel)]
    regions = tuple(_region(*windows[n]) if windows and n in windows else None for n in names)
    args = tuple(arguments.get(name) for name in names)
    place = (tuple(shape), tuple(corner), regions)
    return _core._run_block(kernel, args, options, place, is_partial)


def merge(
    kernel: Kernel,
    partials: Sequence[Any],
    arguments: Mapping[str, Any] | None = None,
    initial: Any = None,
    is_last: bool = True,
) -> Any:
    """Folds partial results of one shape, in order, into another, or at last into the result.

    `arguments` has the kernel's constants and gathers, which only an ordered fold reads.
    """
    declared = parameters(kernel)
    accumulators = [p for p in declared if p.role == "accumulator"]
    columns = list(zip(*partials, strict=True)) if len(accumulators) > 1 else [tuple(partials)]
    stacks = [
        np.stack(column).reshape(len(column), -1, *parameter.element_shape)
        for parameter, column in zip(accumulators, columns, strict=True)
    ]
    read = ("constant", "gather") if keeps_order(kernel) else ()
    own = [(arguments or {})[p.name] if p.role in read else None for p in declared]
    merged = _core._merge(kernel, (*own, *stacks), initial, is_last)
    if len(accumulators) == 1:
        return np.asarray(merged).reshape(np.shape(partials[0]))
    return tuple(
        np.asarray(result).reshape(np.shape(like))
        for result, like in zip(merged, partials[0], strict=True)
    )
