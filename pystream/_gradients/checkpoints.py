"""Computing intermediates again on the way back.

A checkpoint keeps the operations that its function made, and the values that came into them from
outside. It is those that are run again, and not the Python, which may well not repeat itself.
"""

from __future__ import annotations

import contextlib
import math
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from pystream import _core
from pystream._core import Stream
from pystream._gradients.kept import Constant, Kept, hold, keep
from pystream._gradients.memory import Memory, Use, memory_of
from pystream._gradients.mirrors import Mirrors

if TYPE_CHECKING:
    from pystream._gradients.tape import Operation, Way

# A segment is replayed in one piece up to this many operations, or this many for each checkpoint
# on the tape, since those hold about as much.
_SHORTEST_PIECE = 32
_PIECE_PER_CHECKPOINT = 4


class _Current(threading.local):
    segment: Segment | None = None


current = _Current()


@contextlib.contextmanager
def recording_in(segment: Segment | None) -> Iterator[None]:
    outer, current.segment = current.segment, segment
    try:
        yield
    finally:
        current.segment = outer


class Entry:
    """One operation of a segment."""

    def __init__(self, segment: Segment, operation: Operation) -> None:
        self.segment: Any = segment  # Until it is finished, since the segment then holds it.
        self.operation = operation
        self.number = -1
        # A Use is of a memory that the segment computes.
        self.inputs: dict[int, Use | Kept | Constant] = {}
        self.outputs: dict[int, Use] = {}
        self.others: dict[int, Use] = {}  # Outputs that were passed, and that it does not compute.
        self.allocated: list[int] = []
        self.size = 0
        self.needs: set[tuple[int, bool]] = set()  # Arguments, and whether as it left them.
        self.last_reads: list[Memory] = []

    def before(self, index: int) -> Any:
        source = self.inputs[index]
        return self._recomputed(index, False) if type(source) is Use else source

    def after(self, index: int) -> Any:
        return self._recomputed(index, True) if index in self.outputs else None

    def _recomputed(self, index: int, is_after: bool) -> Recomputed:
        self.needs.add((index, is_after))
        return Recomputed(self.segment, self, index, is_after)

    def finish(self, targets: dict[int, Use]) -> None:
        """Adds it to its segment, once it has run."""
        segment, self.segment = self.segment, None
        self.outputs.update((index, targets[index]) for index in self.allocated)
        for use in self.outputs.values():
            use.memory.segment = segment.token
        segment.entries.append(self)


class Segment:
    """The operations of one call of a checkpoint."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.token = object()  # Notes hold this, so that they keep nothing alive.

    def begin(self, operation: Operation, arguments: list[Any], targets: dict[int, Use]) -> Entry:
        entry = Entry(self, operation)
        entry.size = len(arguments)
        for index, overwrites in operation.writes.items():
            if arguments[index] is None:
                entry.allocated.append(index)
            elif self._takes_on(arguments[index], targets[index], overwrites):
                entry.outputs[index] = targets[index]
            else:
                entry.others[index] = targets[index]
        for index in operation.reads:
            value = arguments[index]
            is_own = type(value) is Stream and memory_of(value).segment is self.token
            entry.inputs[index] = Use(value) if is_own else hold(value)
        return entry

    def _takes_on(self, target: Stream, use: Use, overwrites: bool) -> bool:
        """Whether a replay will compute the target's memory. For a small part it does not pay."""
        whole = use.memory.whole.twin
        if _core._is_shared(target):
            return False
        if use.memory.segment is self.token or (overwrites and use.is_whole):
            return True
        if 2 * target.nbytes < whole.nbytes:
            return False
        self.start_with(Use(target, takes_all=True), keep(target, use.memory.whole))
        return True

    def start_with(self, whole: Use, values: Kept | Constant) -> None:
        """Takes on a memory that has these values now."""
        from pystream._gradients.copies import COPY

        entry = Entry(self, COPY)
        entry.size, entry.outputs[0], entry.inputs[1] = 2, whole, values
        entry.finish({})

    def close(self) -> None:
        """Drops the operations that the way back can do without, and what they keep."""
        live: set[Memory] = set()
        needed = []
        for entry in reversed(self.entries):
            written = {use.memory for use in entry.outputs.values()}
            if not entry.needs and live.isdisjoint(written):
                continue
            read = {use.memory for use in entry.inputs.values() if type(use) is Use}
            entry.last_reads = [*(read | written) - live]
            for index, use in entry.outputs.items():
                if use.is_whole and entry.operation.writes[index]:
                    live.discard(use.memory)
                else:
                    read.add(use.memory)
            live |= read
            needed.append(entry)
        self.entries = needed[::-1]
        for number, entry in enumerate(self.entries):
            entry.number = number


class Recomputed(NamedTuple):
    segment: Segment
    entry: Entry
    argument: int
    is_after: bool

    def recall(self, way: Way) -> Stream:
        if way.replay is None or way.replay.segment is not self.segment:
            way.replay = None  # Its memory goes first.
            way.replay = Replay(self.segment, way.tape.checkpoints)
        return way.replay.values_of(self.entry.number)[self.argument, self.is_after]


class Replay:
    """A segment that is being taken back. A long one is cut into pieces, as a user would cut it."""

    def __init__(self, segment: Segment, checkpoints: int) -> None:
        self.segment = segment
        count = len(segment.entries)
        self._length = max(_SHORTEST_PIECE, _PIECE_PER_CHECKPOINT * checkpoints, math.isqrt(count))
        self._starts: list[dict[Memory, Stream]] = [{}]  # The memories, before each piece.
        self._values: list[tuple[int, dict[tuple[int, bool], Stream]]] = []

    def values_of(self, number: int) -> dict[tuple[int, bool], Stream]:
        """Numbers come in falling order, so what belongs to a later one is dropped."""
        while self._values and self._values[-1][0] > number:
            self._values.pop()
        if not self._values:
            piece = number // self._length
            while len(self._starts) <= piece:
                first = (len(self._starts) - 1) * self._length
                self._starts.append(self._play(self._starts[-1], first, first + self._length))
            del self._starts[piece + 1 :]
            self._play(self._starts.pop(), piece * self._length, number + 1, keeps=True)
        return self._values[-1][1]

    def _play(
        self, start: dict[Memory, Stream], first: int, end: int, keeps: bool = False
    ) -> dict[Memory, Stream]:
        state, held = Mirrors(dict(start)), set(start)
        for entry in self.segment.entries[first:end]:
            values = _play_entry(entry, state, held, entry.needs if keeps else set())
            if values:
                self._values.append((entry.number, values))
            for memory in entry.last_reads:
                state.buffers.pop(memory, None)
        return state.buffers


def _play_entry(
    entry: Entry, state: Mirrors, held: set[Memory], needs: set[tuple[int, bool]]
) -> dict[tuple[int, bool], Stream]:
    """`held` has the memories whose buffers must not change."""
    arguments: list[Any] = [None] * entry.size
    for index, source in entry.inputs.items():
        arguments[index] = state.view(source) if isinstance(source, Use) else source.recall(None)
    values = {(index, False): arguments[index] for index, is_after in needs if not is_after}
    held.update(entry.inputs[index].memory for index, _ in values)  # type: ignore[union-attr]

    for index, use in entry.others.items():
        like, old = use.layout.twin, arguments[index]
        arguments[index] = (
            _core.empty(like.shape, like.dtype, device=like.device) if old is None else old.copy()
        )
    for index, use in entry.outputs.items():
        if index not in entry.allocated:
            if use.is_whole and entry.operation.writes[index]:
                state.allocate(use.memory)
            elif use.memory in held:
                state.buffers[use.memory] = state.buffers[use.memory].copy()
            arguments[index] = state.view(use)
        held.discard(use.memory)
    results = entry.operation.run(arguments)

    for index in entry.allocated:
        state.buffers[entry.outputs[index].memory] = results[index]
    for index, is_after in needs:
        if is_after:
            values[index, True] = results[index]
            held.add(entry.outputs[index].memory)
    return values
