"""An assignment to a stream as an operation."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from types import MappingProxyType
from typing import Any

from pystream import _core
from pystream._core import Stream
from pystream._gradients.cotangents import Region
from pystream._gradients.memory import has_floats
from pystream._gradients.recording import record
from pystream._gradients.tape import Plan, Request, Share


class FillsFirst:
    """An operation that overwrites its first argument with a function of the rest."""

    writes: Mapping[int, bool] = MappingProxyType({0: True})
    erases: Mapping[int, Region] = MappingProxyType({0: None})
    can_replay = True


class Copy(FillsFirst):
    """`target[...] = source`, which may broadcast, cast and move to another device."""

    name = "a copy"
    reads: Collection[int] = (1,)

    def __init__(self, is_differentiable: bool) -> None:
        self._plan = Plan((0,) if is_differentiable else ())

    def plan(self, wanted: tuple[int, ...]) -> Plan:
        return self._plan

    def run(self, arguments: list[Any]) -> dict[int, Any]:
        target, source = arguments
        # Some copies pass through the host, which the source's note would forbid.
        target.set(_core._without_note(source) if type(source) is Stream else source)
        return {0: target}

    def pull_back(self, request: Request) -> list[Share]:
        seed = request.seeds[0]
        # The target's cotangent is cleared before the share is added.
        is_overwritten = request.step.targets[0].memory in request.way.cotangents.buffers
        return [(1, seed.copy() if is_overwritten else seed, None)]


COPY, COPY_AS_CONSTANT = Copy(True), Copy(False)


def assign(target: Stream, source: Any) -> None:
    """A float that becomes an integer has no gradient, nor has an integer that becomes a float."""
    if type(source) is not Stream:
        source = _core._host_array(source, target.dtype)
    is_alike = has_floats(source.dtype) == has_floats(target.dtype)
    record(COPY if is_alike else COPY_AS_CONSTANT, [target, source])
