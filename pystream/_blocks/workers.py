"""Runs the blocks of a call on this machine. Each device's worker takes the next when it has room.

A worker launches each block before it collects the one before, so that the host reads, uploads and
downloads while the device computes.
"""

from __future__ import annotations

import contextlib
import contextvars
import copy
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from pystream._blocks.arrays import Arrays
from pystream._blocks.merges import MergeTree, merge_folds
from pystream._blocks.plan import Block, shape_of
from pystream._blocks.rows import Cuts
from pystream._core import BoundsError, OutOfMemoryError, _BlockQueue

Progress = Callable[[int, int], object]

_PATIENCE_NS = 250_000_000
_SUCCESSES_TO_GROW = 8


def run_blocks(cuts: Cuts, progress: Progress | None) -> Any:
    """Returns the call's results."""
    job = _Job(cuts, progress)
    if len(cuts.devices) == 1:
        _Worker(job, 0).work()
    else:
        _work_in_threads(job)
    results = job.arrays.finish()
    if job.fault is not None:
        raise copy.copy(job.fault)
    return results


def _work_in_threads(job: _Job) -> None:
    """The caller only waits, so that Ctrl-C reaches it whatever the devices are doing."""
    failures: list[BaseException] = []

    def work(number: int) -> None:
        begun.append(number)
        try:
            _Worker(job, number).work()
        except BaseException as error:  # The caller raises it.
            failures.append(error)
        finally:
            ended[number].set()

    ended = [threading.Event() for _ in job.queues]
    begun: list[int] = []  # Ctrl-C may come during start(), so each thread says so itself.
    try:
        for number in range(len(job.queues)):
            context = contextvars.copy_context()
            threading.Thread(target=context.run, args=(work, number), daemon=True).start()
        for event in ended:
            event.wait()
    except BaseException:
        job.stop(is_interrupt=True)
        for number in begun:  # Any that begins later does nothing.
            ended[number].wait()
        raise
    if failures:
        raise failures.pop(0)


class _Job:
    """What the workers share."""

    def __init__(self, cuts: Cuts, progress: Progress | None) -> None:
        self.cuts, self.call, self.arrays = cuts, cuts.budget.call, Arrays(cuts)
        self.queues = [_BlockQueue(self.call.kernel, device, True) for device in cuts.devices]
        self.accumulators = [
            i for i, each in enumerate(self.call.arguments) if each.role == "accumulator"
        ]
        self.partials: MergeTree[list[Any]] = MergeTree(cuts.blocks_per_segment, cuts.fan_in)
        # In rows a second, of each worker that still takes blocks; 0 if unknown.
        self.speeds = dict.fromkeys(range(len(self.queues)), 0.0)
        self.fault: BoundsError | None = None  # The first, if the work went on after it.
        self.is_stopped = self.is_interrupted = False
        self._progress = progress
        self._rows_done = 0
        # Each worker's first block is kept for it, and so are its trials.
        self._next = cuts.trial_count or len(self.queues)
        self._lock = threading.Lock()

    def take_block(self, worker: int, is_busy: bool) -> int | None:
        """A worker leaves the last blocks to faster ones, if they would end them all sooner."""
        own, speeds = self.speeds[worker], self.speeds.values()
        with self._lock:
            number, left = self._next, self.cuts.count - self._next
            is_slow = 0 < 2 * own < max(speeds)
            if not left or (is_slow and left * own < (1 + is_busy) * (sum(speeds) - own)):
                del self.speeds[worker]  # Within the lock, or two could each rely on the other.
                return None
            self._next += 1
        self.arrays.read_ahead(number + 1)
        return number

    def report(self, rows: int) -> None:
        with self._lock:
            done = self._rows_done = self._rows_done + rows
        if self._progress is not None:
            self._progress(done, self.cuts.budget.row_count)

    def stop(self, is_interrupt: bool) -> bool:
        """Returns whether this is the first to stop it, and so has the error to report."""
        with self._lock:
            is_first, self.is_stopped = not self.is_stopped, True
            self.is_interrupted |= is_interrupt
        for queue in self.queues:
            queue.cancel()
        return is_first


class _Launched(NamedTuple):
    slot: int
    number: int
    rows: range
    block: Block
    arguments: list[Any]


class _Worker:
    def __init__(self, job: _Job, number: int) -> None:
        self._job, self._cuts, self._number, self._queue = job, job.cuts, number, job.queues[number]
        self._launched: _Launched | None = None
        self._most_rows = job.cuts.rows  # Less than that after a shortage of memory.
        self._successes = 0  # Since then.
        self._collected = 0
        self._timed_rows, self._began = 0, 0.0

    def work(self) -> None:
        """A failure stops the other workers too."""
        job = self._job
        with contextlib.closing(self._queue):
            try:
                if not job.is_stopped:
                    self._run_own_share()
            except BaseException as error:
                if job.stop(is_interrupt=not isinstance(error, Exception)):
                    raise
            finally:
                # A launch cannot be cancelled, and on a CPU it is using the caller's own arrays.
                while job.is_stopped and not self._queue.release_arrays(_PATIENCE_NS):
                    if job.is_interrupted:
                        break

    def _run_own_share(self) -> None:
        job = self._job
        self._queue.open(job.arrays.residents[self._number])
        self._began = time.perf_counter()
        number: int | None = self._number
        while number is not None and not job.is_stopped:
            rows = self._cuts.rows_of(number)
            while rows and not job.is_stopped:
                rows = rows[self._advance(number, rows[: self._most_rows]) :]
            number += len(job.queues)
            if number >= self._cuts.trial_count:
                number = job.take_block(self._number, is_busy=self._launched is not None)
        if not job.is_stopped:
            self._collect(self._launched)
            self._queue.collect_residents()

    def _advance(self, number: int, rows: range) -> int:
        """Launches rows of a block, and collects the one before. Returns how many it launched."""
        earlier, self._launched = self._launched, self._launch(number, rows)
        self._collect(earlier)
        if self._launched is None:
            return 0
        self._successes += 1  # One shortage must not slow all the rest of the run.
        if self._successes % _SUCCESSES_TO_GROW == 0 and self._most_rows < self._cuts.rows:
            self._most_rows *= 2
        # Until its speed is known, one of several workers takes a block at a time.
        if not self._cuts.looks_ahead or (len(self._job.queues) > 1 and self._collected < 2):
            earlier, self._launched = self._launched, None
            self._collect(earlier)
        return len(rows)

    def _launch(self, number: int, rows: range) -> _Launched | None:
        """None if there was no room, and it is worth trying again."""
        block, is_partial = self._cuts.block(rows), self._cuts.merges
        arguments, slot = self._job.arrays.of_block(block), None
        try:
            initial = None if is_partial else self._job.arrays.initial
            slot = self._queue.upload(block, arguments, initial, is_partial, False)
            self._queue.launch(slot)
        except OutOfMemoryError:
            if (slot is not None and not self._can_launch_again()) or not self._make_room(rows):
                raise
            return None
        return _Launched(slot, number, rows, block, arguments)

    def _can_launch_again(self) -> bool:
        """A fold, or a vout with no bound, has written nothing when it runs out of memory."""
        call = self._job.call
        return any(not each.push_bound for each in call.having("accumulator", "vout"))

    def _make_room(self, rows: range) -> bool:
        """Another thread may take the room that was planned on, and a vout may need any amount.

        A block with a partial result has its own place in the tree of merges, so must stay whole.
        Collecting the launch before it frees some memory too.
        """
        self._successes, unit = 0, self._cuts.unit
        can_halve = not self._cuts.merges and len(rows) >= 2 * unit
        if can_halve:
            self._most_rows = len(rows) // unit // 2 * unit
        return can_halve or self._launched is not None

    def _collect(self, launched: _Launched | None) -> None:
        if launched is None:
            return
        job = self._job
        try:
            job.arrays.keep_pushes(launched.rows, self._queue.collect(launched.slot))
        except BoundsError as error:
            # As in one launch, a write out of range does not stop the others. A thin halo does.
            if self._cuts.budget.plan.halos:
                raise
            job.fault = job.fault or copy.copy(error)  # Its traceback would hold the job.
        if self._cuts.merges:
            own = [launched.arguments[index] for index in job.accumulators]
            job.partials.add(launched.number, own, partial(self._merge, launched.block))
        if len(job.queues) > 1 and self._number in job.speeds:
            self._note_speed(len(launched.rows))
        job.report(len(launched.rows))

    def _merge(self, block: Block, partials: list[list[Any]], is_last: bool) -> list[Any]:
        """`block` is any of those that the partial results come from."""
        job, region = self._job, self._cuts.budget.plan.fold_region(block.spans)
        targets = job.arrays.of_merge(region, is_last)
        merge_folds(self._queue, targets, partials, shape_of(region), job.arrays.initial, is_last)
        return [targets[index] for index in job.accumulators]

    def _note_speed(self, rows: int) -> None:
        """The first block may have had to build the kernel, so it counts only until the second."""
        now = time.perf_counter()
        self._timed_rows += rows
        self._job.speeds[self._number] = self._timed_rows / max(now - self._began, 1e-9)
        self._collected += 1
        if self._collected == 1:
            self._timed_rows, self._began = 0, now
