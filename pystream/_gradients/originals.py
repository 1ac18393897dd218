"""Arguments of which the function gets a copy: arrays, and streams that cannot serve as they are.

The function may still reach the original by another name. So each write to the copy goes through
to it at once, and a write to the original itself raises. Dependent values go only to an array, and
only if the function has no other name for that.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from pystream import _core
from pystream._core import Stream, _note
from pystream._gradients import kept, memory
from pystream._gradients.cotangents import float_fields
from pystream._gradients.memory import Layout, Tapes, refuse_other_name

# Their values may depend on an argument, so nothing may take them for constants.
written_arrays: set[OriginalArray] = set()


def check_arrays(arrays: Iterable[np.ndarray[Any, Any]]) -> None:
    for array in arrays:
        if any(np.shares_memory(array, original.array) for original in [*written_arrays]):
            refuse_other_name(f"an array of shape {array.shape}")


class OriginalArray:
    is_shared = False

    def __init__(self, array: Any, copy: Stream) -> None:
        self.array, self._copy = np.asarray(array), copy
        size = array.itemsize
        self._bits = self.array.view(f"u{size}" if size in (2, 4, 8) else f"V{size}")
        self._expected = self._bits.copy()

    def check(self, rows: Any = ...) -> None:
        if not np.array_equal(self._bits[rows], self._expected[rows]):
            refuse_other_name(f"an array of shape {self.array.shape}")

    def write_through(self, written: Stream) -> None:
        rows = self._rows_of(written)
        self.check(rows)
        self.array[rows] = _core._without_note(self._copy)[rows].numpy()
        self._expected[rows] = self._bits[rows]
        if memory.depends(written):
            written_arrays.add(self)

    def _rows_of(self, view: Stream) -> Any:
        if not (self.array.ndim and self.array.size) or len(_core._planes(self._copy)) > 1:
            return ...
        part, row_bytes = Layout(view), self.array.nbytes // len(self.array)
        return slice(part.begin // row_bytes, -(-part.end // row_bytes))

    def release(self) -> None:
        written_arrays.discard(self)


class OriginalStream:
    def __init__(self, stream: Stream, copy: Stream, tapes: Tapes) -> None:
        self._name, self._copy = memory.rename(stream), copy
        _note(self._name).tapes = tapes
        self.is_shared = _core._is_shared(stream)
        self._expected = kept.keep(copy)

    def check(self) -> None:
        memory.check_name(self._name, _note(self._name))
        if self.is_shared and not self._name.freed:  # Another library's writes leave no note.
            stream = _core._without_note(self._name)
            if _core._unwatched(_differ, stream, self._expected.stream):
                refuse_other_name(repr(stream))

    def write_through(self, _: Stream) -> None:
        self.check()
        kept.prepare_write(self._name)
        self._name.set(_core._without_note(self._copy))
        self._expected = kept.keep(self._copy)

    def release(self) -> None:
        pass


def _differ(a: Stream, b: Stream) -> bool:
    """Two NaNs do not."""
    return any(((x != y) & ((x == x) | (y == y))).any() for x, y in float_fields(a, b))  # noqa: PLR0124


Original: TypeAlias = OriginalArray | OriginalStream
