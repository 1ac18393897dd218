"""Launches kernels that add to scatters, as adjoints do, without atomics wherever that pays.

A scatter whose subscripts follow positions or counters is filled by its *inverse*, a map in which
each element gathers its terms. See csrc/compiler/passes/inversion.
"""

from __future__ import annotations

import weakref
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pystream import _core
from pystream._core import Kernel, Stream

_MOST_PLANS = 64  # For each kernel.
_SHAPED = Stream, np.ndarray


class _Call(NamedTuple):
    kernel: Kernel
    arguments: Sequence[tuple[int, int]]  # The index of an argument, or -1 and a number.

    def bind(self, args: list[Any]) -> list[Any]:
        return [number if index < 0 else args[index] for index, number in self.arguments]


class _Inversion(NamedTuple):
    """As ir_inversion. A call is None if it has nothing to do."""

    rest: _Call | None
    inverse: _Call | None
    saved_count: int
    blocks: tuple[int, ...]
    rank: int
    lanes: int


def pack_constants(kernel: Kernel, indices: Iterable[int], args: list[Any]) -> dict[int, bytes]:
    return {index: _core._pack_constant(kernel, index, args[index]) for index in indices}


class _Plan(NamedTuple):
    inversion: _Inversion | None
    constants: dict[int, bytes]  # Those on which it depends, by index.

    def suits(self, kernel: Kernel, args: list[Any]) -> bool:
        return pack_constants(kernel, self.constants, args) == self.constants


class _Known:
    """What has been worked out for one kernel."""

    def __init__(self, kernel: Kernel) -> None:
        roles = [role for _, _, role in kernel._parameters]
        self.results = [i for i, role in enumerate(roles) if role in ("output", "scatter")]
        self.scatters = [i for i, role in enumerate(roles) if role == "scatter"]
        self.plans: dict[Hashable, _Plan] = {}
        # By their IR, so that new sizes build nothing.
        self.kernels: dict[Hashable, Kernel] = {}


_known: weakref.WeakKeyDictionary[Kernel, _Known] = weakref.WeakKeyDictionary()


def _make_plan(kernel: Kernel, known: _Known, args: list[Any], options: dict[str, Any]) -> _Plan:
    constants: dict[int, bytes] = {}
    for target in known.scatters:
        found, consulted = _core._invert(kernel, target, *args, **options)
        constants |= pack_constants(kernel, consulted, args)
        if found is None:
            continue
        text, rest, inverse, *others = found
        ranks = tuple(arg.ndim if type(arg) in _SHAPED else None for arg in args)
        calls = [
            call and _Call(_remember(known.kernels, (text, ranks, place), call[0]), call[1])
            for place, call in enumerate([rest, inverse])
        ]
        return _Plan(_Inversion._make(calls + others), constants)
    return _Plan(None, constants)


def _remember(cache: dict[Hashable, Any], key: Hashable, value: Any) -> Any:
    if len(cache) >= _MOST_PLANS and key not in cache:
        cache.clear()
    return cache.setdefault(key, value)


def _find_plan(kernel: Kernel, known: _Known, args: list[Any], options: dict[str, Any]) -> _Plan:
    # The type matters, as a plan cannot look at a constant that is a stream.
    forms = [(type(arg) is Stream, arg.shape) if type(arg) in _SHAPED else None for arg in args]
    key = args[known.scatters[0]].device, repr(options), *forms
    plan = known.plans.get(key)
    if plan is None or not plan.suits(kernel, args):
        known.plans.pop(key, None)
        plan = _remember(known.plans, key, _make_plan(kernel, known, args, options))
    return plan


def _gather(inversion: _Inversion, inverse: Kernel, args: list[Any]) -> None:
    """Runs the inverse. If it splits each element's sum into shares, this adds those up."""
    blocks, rank, lanes = inversion.blocks, inversion.rank, inversion.lanes
    if not (blocks or lanes):
        inverse(*args)
        return
    target, *others = args
    shape, axes = [*blocks, *target.shape], [*range(len(blocks))]
    if lanes:
        axes.append(len(blocks) + rank)
        shape.insert(axes[-1], lanes)
    shares = _core.zeros(shape, target.dtype, device=target.device)
    inverse(shares, *others)
    target += shares.sum(axis=tuple(axes))


class Launcher:
    """Calls one map, on arguments whose types, shapes and device are the same each time.

    Each argument is a stream, an array or one element. A scatter is a stream, and nothing that is
    written shares memory with another argument.
    """

    def __init__(self, kernel: Kernel, options: dict[str, Any]) -> None:
        self._kernel, self._options = kernel, options
        self._known = _known.get(kernel) or _known.setdefault(kernel, _Known(kernel))
        # The last plan, and a launcher for its rest. They change together, as threads share this.
        self._last: tuple[_Plan, Any] | None = None

    def launch(self, args: list[Any]) -> None:
        """Puts the outputs that it allocates in place of their Nones in `args`."""
        last = self._last
        if last is None or (last[0].constants and not last[0].suits(self._kernel, args)):
            last = self._last = self._prepare(args)
        (inversion, _), of_rest = last
        if inversion is None:
            results = self._kernel(*args, **self._options)
            for order, index in enumerate(self._known.results):
                args[index] = results[order] if type(results) is tuple else results
            return
        count = len(args)
        args += [None] * inversion.saved_count
        if rest := inversion.rest:
            rest_args = rest.bind(args)
            of_rest.launch(rest_args)
            for place in of_rest._known.results:
                args[rest.arguments[place][0]] = rest_args[place]
        if inverse := inversion.inverse:
            _gather(inversion, inverse.kernel, inverse.bind(args))
        del args[count:]

    def _prepare(self, args: list[Any]) -> tuple[_Plan, Any]:
        if not self._known.scatters:
            return _Plan(None, {}), None
        plan = _find_plan(self._kernel, self._known, args, self._options)
        rest = plan.inversion.rest if plan.inversion else None
        return plan, Launcher(rest.kernel, self._options) if rest else None
