"""Where ps.chunked cuts: into blocks of rows that fit the devices' memory.

Rows are the domain's positions on the one axis that is cut, counted from 0.
"""

from __future__ import annotations

import bisect
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pystream._blocks.call import SUBSCRIPTED, Argument, Call
from pystream._blocks.plan import (
    Block,
    Plan,
    Span,
    read_depth,
    rows_of_whole_groups,
    span_around,
    varies_on,
)
from pystream._core import Device, OutOfMemoryError, Stream

_USUAL_BLOCK_BYTES = 96 << 20
_BLOCKS_OF_ROOM = 3  # Two are on a device at once. The third is for scratch memory and for merging.
_INSTANCES_PER_UNIT = 2048  # What keeps one of a GPU's compute units busy.
_BLOCKS_PER_DEVICE = 16  # Enough for devices of unlike speeds to end together.
_TRIALS_PER_DEVICE = 2  # The first may have to build the kernel, so the second is timed.
_TRIALS_PER_BLOCK = 16
_ALIGNED_ROWS = 64
_LARGEST_FAN_IN = 32
_MARK_BYTES = 8  # What a vout needs for each instance, beside the values.


def _spare_bytes(device: Device) -> int:
    return min(device.memory_limit, device.total_memory) - device.memory().live


class Budget:
    """Which arguments are windows, which devices can share the work, and the memory that takes.

    Raises OutOfMemoryError if no block fits. With `may_borrow`, a resident that the device can use
    in place counts for nothing.
    """

    def __init__(self, call: Call, devices: Sequence[Device], depth: Any, may_borrow: bool) -> None:
        self.call, self.devices, self._may_borrow = call, list(devices), may_borrow
        # A halo is on the first axis. Otherwise it is the first that there is anything to cut on.
        longer = (axis for axis, extent in enumerate(call.shape) if extent > 1)
        self.axis = next(longer, len(call.shape) - 1) if depth is None else 0
        self.row_count = len(call.positions[self.axis])
        self.row_size = math.prod(map(len, call.positions[self.axis + 1 :]))
        self.rows_per_result = self.row_count // call.fold_shape[self.axis]
        self.unit = min(rows_of_whole_groups(call, self.axis), self.row_count)
        self._depths, windows = self._read_depths(depth)
        self._use_windows(windows)
        while not self._smallest_block_fits():
            self._use_windows([*self.plan.halos, self._largest_possible_window().name])

    def _read_depths(self, depth: Any) -> tuple[dict[str, int], list[str]]:
        """The depth of each parameter that has one, and those that are windows even if they fit."""
        if depth is None:
            return {}, []
        asked = read_depth(self.call, depth, SUBSCRIPTED, cuts_rows_only=True)
        arguments = self.call.having(*SUBSCRIPTED)
        halos = asked if isinstance(asked, dict) else {each.name: asked for each in arguments}
        depths = {name: halo[0] for name, halo in halos.items() if halo[0] is not None}
        return depths, [
            each.name
            for each in arguments
            if each.name in depths
            and self._can_be_window(each)
            and (isinstance(asked, dict) or self._is_as_large_as_the_data(each, depths[each.name]))
        ]

    def _can_be_window(self, argument: Argument) -> bool:
        is_on_host = isinstance(argument.data, np.ndarray)
        return is_on_host and not self.call.keeps_order and varies_on(argument, 0)

    def _is_as_large_as_the_data(self, argument: Argument, depth: int) -> bool:
        """A gather with the domain's rows, perhaps with a border, and no fewer elements."""
        return (
            argument.role == "gather"
            and 0 <= argument.shape[0] - self.call.shape[0] <= 2 * depth
            and math.prod(argument.shape) >= math.prod(self.call.shape)
        )

    def _use_windows(self, names: list[str]) -> None:
        self.plan = Plan(self.call, [self.axis], {name: (self._depths[name],) for name in names})
        self._residents = [each for each in self.call.arguments if each.name in self.plan.residents]
        self._others = [
            each for each in self.call.arguments if each.name not in self.plan.residents
        ]
        # A window of a scatter must come back before the next one, which overlaps it, goes up.
        self.can_look_ahead = not any(each.name in names for each in self.call.having("scatter"))
        for each in self.call.having("output", "scatter"):
            if isinstance(each.data, Stream):
                self.devices = [each.data.device]
        if (
            not self.can_look_ahead
            or any(self.is_overwritten(each) for each in self.call.arguments)
            or any(each.combiner is None for each in self.call.having("scatter"))
        ):
            del self.devices[1:]

    def is_overwritten(self, argument: Argument) -> bool:
        """True of a window whose rows an output overwrites, block by block."""
        return argument.is_also_an_output and argument.name in self.plan.halos

    def _resident_bytes(self, argument: Argument) -> int:
        return 0 if self._may_borrow and argument.could_borrow else argument.nbytes

    def room(self) -> int:
        """For blocks, on the fullest device."""
        taken = sum(map(self._resident_bytes, self._residents))
        return min(map(_spare_bytes, self.devices)) - taken

    def largest_allocation(self) -> int:
        return min(device.max_allocation for device in self.devices)

    def result_row_bytes(self, accumulator: Argument) -> int:
        return accumulator.element_bytes * math.prod(self.call.fold_shape[self.axis + 1 :])

    def block_bytes(self, rows: int) -> int:
        return sum([self._bytes_of(argument, rows) for argument in self._others])

    def _bytes_of(self, argument: Argument, rows: int) -> int:
        if argument.role == "accumulator":
            return max(rows // self.rows_per_result, 1) * self.result_row_bytes(argument)
        if argument.role == "vout":  # With no bound this is a guess, which the workers correct.
            pushed = max(argument.push_bound, 1) * argument.element_bytes
            return rows * self.row_size * (_MARK_BYTES + 2 * pushed)
        taken = (rows - 1) * abs(self.call.positions[self.axis].step) + 1
        if argument.role in SUBSCRIPTED:
            extent = argument.shape[0]
            taken = min(taken + 2 * self._depths[argument.name], extent)
        else:
            extent = argument.shape[self.axis - len(self.call.shape)]
            if extent != self.call.shape[self.axis]:  # It is resized.
                taken = (taken - 1) * extent // self.call.shape[self.axis] + 2
        return taken * -(-argument.nbytes // extent)

    def rows_within(self, nbytes: int, most: int) -> int:
        """At least 1."""
        return max(bisect.bisect(range(1, most + 1), nbytes, key=self.block_bytes), 1)

    def _smallest_block_fits(self) -> bool:
        largest = max(map(self._resident_bytes, self._residents), default=0)
        return largest <= self.largest_allocation() and self.block_bytes(self.unit) <= self.room()

    def _largest_possible_window(self) -> Argument:
        possible = [
            each
            for each in self._residents
            if each.name in self._depths and self._can_be_window(each)
        ]
        if not possible:
            raise OutOfMemoryError(self._explain_shortage())
        return max(possible, key=self._resident_bytes)

    def _explain_shortage(self) -> str:
        culprit = max(self._residents, key=self._resident_bytes, default=None)
        what, nbytes = "the smallest piece", self.block_bytes(self.unit)
        if culprit is None or self._resident_bytes(culprit) <= nbytes:
            culprit, remedy = None, "reshape the data to have shorter rows"
        else:
            what, nbytes = "this argument, which every piece may need,", culprit.nbytes
            remedy = (
                "pass a smaller one"
                if culprit.role == "input" or culprit.name in self._depths
                else "if each instance subscripts it only near its own position on the first axis, "
                "say how near with ps.chunked(..., depth=)"
            )
        device = min(self.devices, key=_spare_bytes)
        return (
            f"{self.call.subject(culprit)}: {what} takes {nbytes} bytes, and there is no room for "
            f"that on {device.name} (live: {device.memory().live} bytes; memory_limit: "
            f"{device.memory_limit} bytes; max_allocation: {self.largest_allocation()} bytes); "
            f"{remedy}, or raise the limit"
        )


class Cuts:
    """The numbered blocks that keep within a budget. `chunk_bytes` of None leaves their size open.

    No block straddles two *segments*. If the rows that fold into one result are more than a block,
    they are a segment, whose partial results are merged. Otherwise all the rows are one segment.
    """

    def __init__(self, budget: Budget, chunk_bytes: int | None) -> None:
        self.budget, self._call = budget, budget.call
        allowance = min(budget.room() // _BLOCKS_OF_ROOM, budget.largest_allocation())
        rows = budget.rows_within(allowance, self._preferred_rows(chunk_bytes))
        self.merges = rows < budget.rows_per_result
        self.fan_in = self._fan_in_within(allowance)
        self.unit = 1 if self.merges else budget.unit * budget.rows_per_result
        # The most in a block.
        self.rows = rows if rows == budget.row_count else self._rounded(rows)
        self._segment_rows = budget.rows_per_result if self.merges else budget.row_count
        self.blocks_per_segment = -(-self._segment_rows // self.rows)
        self.count = budget.row_count // self._segment_rows * self.blocks_per_segment
        self.looks_ahead = budget.can_look_ahead and budget.block_bytes(self.rows) <= allowance
        self.devices = budget.devices[: self.count]
        self.trial_count = self._trial_rows = 0
        if len(self.devices) > 1 and chunk_bytes is None and self._segment_rows == budget.row_count:
            self._add_trials()
        axes = zip(self._call.shape, self._call.positions, strict=True)
        self._whole = [Span.of(extent, 0, extent, positions) for extent, positions in axes]

    def _preferred_rows(self, chunk_bytes: int | None) -> int:
        budget, devices = self.budget, self.budget.devices
        rows = budget.rows_within(chunk_bytes or _USUAL_BLOCK_BYTES, budget.row_count)
        if chunk_bytes:
            return rows
        if not self._call.having("accumulator"):
            units = max((each.compute_units for each in devices if each.kind != "cpu"), default=0)
            rows = max(rows, units * _INSTANCES_PER_UNIT // budget.row_size)
        if len(devices) > 1:
            rows = min(rows, max(budget.row_count // _BLOCKS_PER_DEVICE // len(devices), 1))
        return min(rows, budget.row_count)

    def _fan_in_within(self, allowance: int) -> int:
        each = max(sum(map(self.budget.result_row_bytes, self._call.having("accumulator"))), 1)
        return max(min(min(allowance, _USUAL_BLOCK_BYTES) // each - 1, _LARGEST_FAN_IN), 2)

    def _rounded(self, rows: int) -> int:
        """Blocks that start alike in memory can all use one variant of the kernel."""
        multiple = self.unit * (_ALIGNED_ROWS if rows // self.unit >= 16 * _ALIGNED_ROWS else 1)
        return max(rows // multiple * multiple, self.unit)

    def _add_trials(self) -> None:
        """Small first blocks show each device's speed, before a slow one takes a large block."""
        count = _TRIALS_PER_DEVICE * len(self.devices)
        rows = self._rounded(self.rows // _TRIALS_PER_BLOCK)
        rest = self.budget.row_count - count * rows
        if rest > 0:
            self.trial_count, self._trial_rows = count, rows
            self.count = self.blocks_per_segment = count + -(-rest // self.rows)

    def rows_of(self, number: int) -> range:
        if number < self.trial_count:
            return range(number * self._trial_rows, (number + 1) * self._trial_rows)
        segment, number = divmod(number, self.blocks_per_segment)
        first = self.trial_count * self._trial_rows + (number - self.trial_count) * self.rows
        rows = range(segment * self._segment_rows, (segment + 1) * self._segment_rows)
        return rows[first : first + self.rows]

    def block(self, rows: range) -> Block:
        axis, spans = self.budget.axis, self._whole.copy()
        positions = self._call.positions[axis][rows.start : rows.stop]
        spans[axis] = span_around(self._call.shape[axis], positions)
        return self.budget.plan.block(spans)
