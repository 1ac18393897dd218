"""Recording operations as steps, and taking those back."""

from __future__ import annotations

import importlib
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from pystream import _core
from pystream._core import GradientError, Stream, _note
from pystream._gradients import checkpoints
from pystream._gradients.cotangents import Cotangents, Region
from pystream._gradients.memory import (
    NO_TAPES,
    Tapes,
    Use,
    check_name,
    find_threatened,
    has_floats,
    home_of,
    keep,
    move_from_under,
    note_write,
    open_tapes,
    rescue,
)

if TYPE_CHECKING:
    from pystream._gradients.numbers import Number


class Tape:
    """The steps that depend on the arguments of one gradient, from any thread."""

    def __init__(self) -> None:
        self.steps: list[Any] = []
        self.checkpoints = 0

    def open(self) -> None:
        open_tapes.add(self)
        _tell_core()

    def close(self) -> list[Any]:
        """Hands over the steps. They refer to the tape, so it must not keep them."""
        open_tapes.discard(self)
        _tell_core()
        steps, self.steps = self.steps, []
        return steps


def _tell_core() -> None:
    # The set is tested inside the call, so no other thread can come between.
    _core._watch(importlib.import_module("pystream._gradients.hooks"), open_tapes)


class Way:
    """One way back along a tape."""

    def __init__(self, tape: Tape) -> None:
        self.tape = tape
        self.cotangents = Cotangents()
        self.numbers: list[tuple[Number, Any]] = []  # Shares of their cotangents.
        self.replay: checkpoints.Replay | None = None


class Plan(NamedTuple):
    """For an operation with some dependent arguments. Each member holds indices of arguments."""

    dependents: Collection[int] = ()
    needs_before: Collection[int] = ()  # The way back reads these as the operation found them,
    needs_after: Collection[int] = ()  # and these as it left them.


class Share(NamedTuple):
    """Something to add to an argument's cotangent."""

    argument: int
    stream: Stream
    region: Region = None


class Operation(Protocol):
    """A kernel call, a copy, or a function with a rule of its own. It holds no stream."""

    name: str
    reads: Collection[int]
    writes: Mapping[int, bool]  # For each, whether nothing remains of its old values.
    erases: Mapping[int, Region]  # Where old values have no effect, or only by way of a share.
    can_replay: bool

    def plan(self, wanted: tuple[int, ...]) -> Plan: ...

    def run(self, arguments: list[Any]) -> dict[int, Any]:
        """Gives what it has written. An output that is None is allocated."""

    def pull_back(self, request: Request) -> list[Share]: ...


class Request(NamedTuple):
    """What an operation's rule is given."""

    way: Way
    step: Step
    seeds: dict[int, Stream]  # The cotangents of its results, but for those that are zero.
    wanted: dict[int, Use]

    def before(self, index: int) -> Any:
        return self.step.before[index].recall(self.way)

    def after(self, index: int) -> Any:
        return self.step.after[index].recall(self.way)


class Step:
    """An operation that has run."""

    __slots__ = ("after", "before", "dependents", "operation", "sources", "targets")

    def __init__(self, operation: Operation, sources: dict[int, Use]) -> None:
        self.operation = operation
        self.sources = sources  # The dependent arguments.
        self.targets: dict[int, Use] = {}  # With the tapes of their old values.
        self.dependents: Collection[int] = ()
        self.before: dict[int, Any] = {}
        self.after: dict[int, Any] = {}

    def pull_back(self, way: Way) -> None:
        cotangents, operation = way.cotangents, self.operation
        seeds = {
            index: seed
            for index, use in self.targets.items()
            if index in self.dependents
            and (seed := cotangents.find(use)) is not None
            and has_floats(seed.dtype)
        }
        erased = []
        for index, use in self.targets.items():
            is_erased, region = index in operation.erases, operation.erases.get(index)
            if way.tape not in use.tapes or (is_erased and use.is_whole and region is None):
                cotangents.buffers.pop(use.memory, None)
            elif is_erased and use.memory in cotangents.buffers:
                erased.append((use, region))
        wanted = {index: use for index, use in self.sources.items() if way.tape in use.tapes}
        shares = operation.pull_back(Request(way, self, seeds, wanted)) if seeds and wanted else ()
        for use, region in erased:
            cotangents.clear(use, region)
        for index, stream, region in shares:
            cotangents.add(wanted[index], stream, region)


class Refusal(NamedTuple):
    """A step with no rule, which raises only if the result depends on it."""

    use: Use
    message: str

    def pull_back(self, way: Way) -> None:
        if way.cotangents.find(self.use) is not None:
            raise GradientError(self.message)


def dependent_use(value: Any) -> Use | None:
    """Integers count only where they are all of their memory, and so hold the bits of floats."""
    memory = _note(value)
    if memory is None:
        return None
    if memory.stale:
        check_name(value, memory)
    if memory.tapes.isdisjoint(open_tapes):
        return None
    use = Use(value)
    if use.layout is memory.whole:
        return use
    use.check_type()
    return use if has_floats(value.dtype) or not has_floats(memory.whole.twin.dtype) else None


def record(operation: Operation, arguments: list[Any]) -> dict[int, Any]:
    """Runs an operation, and notes it on the tapes that it matters to. Call it unwatched."""
    sources = {i: use for i in operation.reads if (use := dependent_use(arguments[i]))}
    step, plan = Step(operation, sources), operation.plan(tuple(sources)) if sources else Plan()
    step.dependents = plan.dependents
    for index in operation.writes:
        _check_target(step, index, arguments[index])

    segment = checkpoints.current.segment if operation.can_replay else None
    entry = segment and segment.begin(operation, arguments, step.targets)
    for index in plan.needs_before:
        step.before[index] = entry.before(index) if entry else checkpoints.hold(arguments[index])
        if type(arguments[index]) is checkpoints.HostData and index not in operation.writes:
            arguments = [*arguments]  # So that it is uploaded only once.
            arguments[index] = step.before[index].stream
    results = _run(operation, arguments, step.targets)

    concerned = tapes = NO_TAPES.union(*[use.tapes for use in sources.values()])
    for index, result in results.items():
        if arguments[index] is None and (entry or index in plan.dependents):
            step.targets[index] = Use(result)
        if use := step.targets.get(index):
            concerned |= use.tapes
            new_tapes = tapes if index in plan.dependents else NO_TAPES
            _note_result(result, use, new_tapes, operation.writes[index])
    for index in plan.needs_after:
        step.after[index] = (entry and entry.after(index)) or keep(results[index])
    if entry:
        entry.finish(step.targets)
    for tape in concerned:
        tape.steps.append(step)
    return results


def _check_target(step: Step, index: int, target: Any) -> None:
    is_dependent = index in step.dependents
    if type(target) is Stream:
        use = step.targets[index] = Use(target)
        if is_dependent or use.tapes:
            use.check_type()
        if not (is_dependent and _core._is_shared(target)):
            return
    if is_dependent and target is not None:
        raise GradientError(
            f"{step.operation.name} would write values that depend on an argument of the gradient "
            "to memory that the host or another library can read, which would cut the gradient; "
            "write to a stream of its own, or pass the inputs through ps.stop_gradient()"
        )


def _run(operation: Operation, arguments: list[Any], targets: dict[int, Use]) -> dict[int, Any]:
    """An output that replaces kept values moves to new memory, so that they need no copy."""
    moved: list[tuple[Stream, Stream]] = []
    try:
        for index in targets:
            target = arguments[index]
            if not (threatened := find_threatened(target)):
                continue
            region = operation.erases.get(index)
            is_read = index in operation.reads
            if is_read or (old := move_from_under(target[region] if region else target)) is None:
                rescue(target, threatened)
                continue
            moved.append((target, old))
            arguments = [
                each if i in targets else _left_behind(each, target, old)
                for i, each in enumerate(arguments)
            ]
        results = operation.run(arguments)
    except BaseException:
        for target, old in reversed(moved):
            _core._swap_memory(target, old)
        raise
    for target, _ in moved:
        home = home_of(target)
        home.kept, home.all_kept = (), None
    return results


def _left_behind(value: Any, moved: Stream, old: Stream) -> Any:
    """An input in a memory that has moved stays with its old values."""
    is_in_it = type(value) is Stream and _core._base(value) is _core._base(moved)
    return _core._over(value, old) if is_in_it else value


def _note_result(result: Stream, use: Use, tapes: Tapes, overwrites: bool) -> None:
    memory = use.memory
    memory.tapes = tapes if overwrites and use.is_whole else memory.live_tapes() | tapes
    memory.segment = None
    note_write(result, memory)
