"""The host arrays of a call that ps.chunked runs: what each block takes, and the results."""

from __future__ import annotations

import copy
import ctypes
import mmap
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pystream._blocks.call import RESULTS, Argument, as_returned
from pystream._blocks.merges import copies_start_from_zero, merge_scatters
from pystream._blocks.plan import Block, Interval, Region, shape_of, view_of
from pystream._blocks.rows import Cuts
from pystream._core import OutOfMemoryError, Stream

_READ_AHEAD_STEP = 1 << 19  # Linux reads little more than this for one call.

# Unlike mmap.madvise, this releases the GIL, which the other devices' workers need.
if sys.platform != "win32":
    _madvise = ctypes.CDLL(None).madvise
    _madvise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


class Arrays:
    """Allocates the results, and copies what they would overwrite. Lists go by parameter."""

    def __init__(self, cuts: Cuts) -> None:
        self._cuts, self._budget, self._call = cuts, cuts.budget, cuts.budget.call
        self.initial = _snapshot(self._call.initial)
        self._wholes = [self._whole(argument) for argument in self._call.arguments]
        self._sources = [*map(self._source, self._call.arguments, self._wholes)]
        self.residents = [self._residents_of(number) for number in range(len(cuts.devices))]
        self._pushes: dict[int, list[NDArray[Any]]] = {}  # By first row.
        self._last_windows: dict[str, tuple[Interval, NDArray[Any]]] = {}
        self._files = [
            index
            for index, argument in enumerate(self._call.arguments)
            if argument.needs_old_values and _is_contiguous_file(self._sources[index])
        ]

    def _whole(self, argument: Argument) -> Any:
        data = argument.data
        if isinstance(data, Stream):
            return np.empty(data.shape, data.dtype) if argument.role == "accumulator" else data
        if argument.role == "constant":
            return _snapshot(data)
        if data is None and argument.role != "vout":
            return self._allocate(argument)
        if argument.is_aliased and not self._budget.is_overwritten(argument):
            return data.copy(order="K")
        return data

    def _allocate(self, argument: Argument) -> NDArray[Any]:
        try:
            return argument.allocator(argument.shape)()
        except (MemoryError, ValueError):
            raise OutOfMemoryError(
                f"{self._call.subject(argument)}: cannot allocate a result of shape "
                f"{argument.shape + argument.element_shape} on the host; pass an np.memmap for it"
            ) from None

    def _source(self, argument: Argument, whole: Any) -> Any:
        """The array that the argument's regions are of."""
        if argument.role == "accumulator":  # This only adds axes of extent 1, so it is a view.
            return whole.reshape(self._call.fold_shape + whole.shape[len(argument.shape) :])
        return None if argument.name in self._budget.plan.residents else whole

    def _residents_of(self, device_number: int) -> list[Any]:
        """Each device but the first accumulates into its own copy of a scatter's target."""
        residents: list[Any] = []
        for argument, whole in zip(self._call.arguments, self._wholes, strict=True):
            if argument.name not in self._budget.plan.residents:
                residents.append(None)
            elif argument.role == "scatter" and device_number > 0:
                is_zero = copies_start_from_zero(argument)
                residents.append(np.zeros_like(whole) if is_zero else whole.copy())
            else:
                residents.append(whole)
        return residents

    def of_block(self, block: Block) -> list[Any]:
        return [*map(self._part, self._call.arguments, self._sources, block.regions)]

    def _part(self, argument: Argument, source: Any, region: Region | None) -> Any:
        if region is None:
            return None
        if argument.role == "accumulator" and self._cuts.merges:
            return argument.allocator(shape_of(region), is_partial=True)()
        if self._budget.is_overwritten(argument):
            return self._as_it_was(argument.name, view_of(source, region), region[0])
        return view_of(source, region)

    def _as_it_was(self, name: str, view: NDArray[Any], rows: Interval) -> NDArray[Any]:
        """Any rows of a window that earlier blocks have overwritten were in the last window too."""
        window = view.copy()
        if name in self._last_windows:
            last_rows, last = self._last_windows[name]
            low, high = max(rows.low, last_rows.low), min(rows.high, last_rows.high)
            if low < high:
                kept = last[low - last_rows.low : high - last_rows.low]
                window[low - rows.low : high - rows.low] = kept
        self._last_windows[name] = rows, window
        return window

    def of_merge(self, region: Region, is_last: bool) -> list[Any]:
        """The targets for merging partial results of this region of a fold."""

        def target(argument: Argument, source: Any) -> Any:
            if argument.role != "accumulator":
                return None
            return view_of(source, region) if is_last else self._part(argument, source, region)

        return [*map(target, self._call.arguments, self._sources)]

    def keep_pushes(self, rows: range, pushes: list[NDArray[Any]]) -> None:
        if pushes:
            self._pushes[rows.start] = pushes

    def read_ahead(self, number: int) -> None:
        """Asks the system to start reading what a block takes of mapped files."""
        if sys.platform == "win32":
            return
        if not self._files or number >= self._cuts.count:
            return
        regions = self._cuts.block(self._cuts.rows_of(number)).regions
        for index in self._files:
            part = view_of(self._sources[index], regions[index] or ())
            begin, end = part.ctypes.data, part.ctypes.data + part.nbytes
            for address in range(begin - begin % mmap.PAGESIZE, end, _READ_AHEAD_STEP):
                _madvise(address, min(end - address, _READ_AHEAD_STEP), mmap.MADV_WILLNEED)

    def finish(self) -> Any:
        """Completes the outputs that were passed, and gives what the call returns."""
        parts = zip(*(self._pushes[row] for row in sorted(self._pushes)), strict=True)
        pushes = map(np.concatenate, parts)  # It is empty if every block had a fault.
        return as_returned(
            [
                next(pushes, None) if each.role == "vout" else self._finish(index, each)
                for index, each in enumerate(self._call.arguments)
                if each.role in RESULTS
            ]
        )

    def _finish(self, index: int, argument: Argument) -> Any:
        whole = self._wholes[index]
        if argument.combiner:
            merge_scatters(argument.combiner, whole, [each[index] for each in self.residents[1:]])
        if argument.given is None:
            return whole[()] if self._call.returns_scalars and whole.ndim == 0 else whole
        if whole is not argument.data:
            argument.data[...] = whole
        return argument.given


def _snapshot(value: Any) -> Any:
    """A constant or `initial=` may be a view of an output, and is read after blocks have run."""
    try:
        return copy.deepcopy(value)
    except (TypeError, RuntimeError):  # Some arrays that are not NumPy's cannot be copied so.
        return value


def _is_contiguous_file(array: Any) -> bool:
    owner = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return isinstance(owner, mmap.mmap) and array.flags.c_contiguous
