"""Tapes, their steps, and taking those back."""

from __future__ import annotations

import dataclasses
import functools
import importlib
from collections.abc import Collection, Mapping
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

from pystream import _core
from pystream._core import GradientError, Stream
from pystream._gradients import checkpoints
from pystream._gradients.cotangents import Cotangents, Region
from pystream._gradients.memory import Use, has_floats, open_tapes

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


@functools.cache
def _hooks() -> ModuleType:
    return importlib.import_module("pystream._gradients.hooks")  # It imports this module.


def _tell_core() -> None:
    # The set is tested inside the call, so no other thread can come between.
    _core._watch(_hooks(), open_tapes)


class Way:
    """The state of one way back along a tape, which is to say one backward pass."""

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


# Something to add to an argument's cotangent: its index, the values, and the part that counts.
Share: TypeAlias = tuple[int, Stream, Region]


class Operation(Protocol):
    """A kernel call, a copy, or a function with a rule of its own. It holds no stream."""

    can_replay: bool

    @property
    def name(self) -> str: ...

    @property
    def reads(self) -> Collection[int]: ...

    @property
    def writes(self) -> Mapping[int, bool]:
        """For each argument that it writes, whether nothing remains of the old values."""

    @property
    def erases(self) -> Mapping[int, Region]:
        """Where old values have no effect, or only by way of a share."""

    def plan(self, wanted: tuple[int, ...]) -> Plan: ...

    def run(self, arguments: list[Any]) -> dict[int, Any]:
        """Gives what it has written. An output that is None is allocated."""

    def pull_back(self, request: Request) -> list[Share]: ...


@dataclasses.dataclass(slots=True)
class Request:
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
        seeds, erased = {}, []
        for index in self.dependents:
            seed = cotangents.find(self.targets[index])
            if seed is not None and has_floats(seed.dtype):
                seeds[index] = seed
        for index, use in self.targets.items():
            is_erased, region = index in operation.erases, operation.erases.get(index)
            if way.tape not in use.tapes or (is_erased and use.is_whole and region is None):
                cotangents.drop(use.memory)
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
