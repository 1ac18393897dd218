"""How the blocks' results are joined: partial folds, and copies of a scatter's target."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from pystream._blocks.call import Argument, Shape
from pystream._blocks.plan import Block, Span
from pystream._core import _BlockQueue

_Value = TypeVar("_Value")


class MergeTree(Generic[_Value]):
    """Merges each segment of `count` numbered values, in order, `fan_in` neighbours at a time.

    The tree depends on those two numbers alone, so the result does not depend on which value comes
    first. Rounding errors grow with the logarithm of `count`, and so does the number of values that
    wait. Any thread may add one.
    """

    def __init__(self, count: int, fan_in: int) -> None:
        self._count, self._fan_in = count, fan_in
        self._waiting: dict[tuple[int, int, int], dict[int, _Value]] = {}
        self._lock = threading.Lock()

    def add(
        self, number: int, value: _Value, merge: Callable[[list[_Value], bool], _Value]
    ) -> _Value | None:
        """Makes the merges that this value completes, and returns the last one of a segment.

        `merge` is told whether it is that last one.
        """
        segment, number = divmod(number, self._count)
        width = self._count  # Of the level.
        while width > 1:
            parent = number // self._fan_in
            with self._lock:
                siblings = self._waiting.setdefault((segment, width, parent), {})
                siblings[number] = value
                if len(siblings) < min(self._fan_in, width - parent * self._fan_in):
                    return None
                del self._waiting[segment, width, parent]
            number, width = parent, (width - 1) // self._fan_in + 1
            value = merge([siblings[each] for each in sorted(siblings)], width == 1)
        return value


def merge_folds(
    queue: _BlockQueue,
    arguments: list[Any],
    partials: Sequence[Sequence[NDArray[Any]]],
    shape: Shape,
    initial: Any,
    is_last: bool,
) -> None:
    """Folds partial results, in order, into the accumulators among `arguments`.

    Each has an array for each accumulator, which leads with `shape`. Only the last merge rounds to
    the accumulators' own types, and starts from `initial`.
    """
    axis = shape.index(1)  # There is one: each is part of a single result along some axis.
    stacks = [np.concatenate(column, axis) for column in zip(*partials, strict=True)]
    spans = [Span.of(extent, 0, extent, range(extent)) for extent in stacks[0].shape[: len(shape)]]
    block, seed = Block(tuple(spans), ()), initial if is_last else None
    slot = queue.upload(block, arguments + stacks, seed, not is_last, True)
    queue.launch(slot)
    queue.collect(slot)


def copies_start_from_zero(scatter: Argument) -> bool:
    """Whether the target's old values must be in only one copy. Other operators may repeat them."""
    return scatter.combiner in ("add", "bitwise_xor")


def merge_scatters(combiner: str, target: NDArray[Any], copies: Sequence[NDArray[Any]]) -> None:
    for copy in copies:
        for own, other in zip(_components(target), _components(copy), strict=True):
            with np.errstate(all="ignore"):  # As on the device, an overflow is no warning.
                getattr(np, combiner)(own, other, out=own)


def _components(target: NDArray[Any]) -> list[NDArray[Any]]:
    """A kernel takes the least of each part of a complex number, where NumPy takes one of two."""
    return [target.real, target.imag] if np.iscomplexobj(target) else [target]
