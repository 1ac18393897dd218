"""Launches kernels that add to scatters, as adjoints do, without atomics wherever that pays.

A scatter whose subscripts follow positions or counters is filled by its *inverse*, a map in which
each element gathers its terms. See csrc/compiler/passes/inversion.
"""

import weakref
from collections.abc import Hashable, Sequence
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


class _Plan(NamedTuple):
    inversion: _Inversion | None
    constants: dict[int, bytes]  # Those on which it depends, by index.

    def suits(self, kernel: Kernel, args: list[Any]) -> bool:
        return all(
            _core._pack_constant(kernel, index, args[index]) == packed
            for index, packed in self.constants.items()
        )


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
        constants |= {i: _core._pack_constant(kernel, i, args[i]) for i in consulted}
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


def _find_inversion(
    kernel: Kernel, known: _Known, args: list[Any], options: dict[str, Any]
) -> _Inversion | None:
    # The type matters, as a plan cannot look at a constant that is a stream.
    forms = [(type(arg) is Stream, arg.shape) if type(arg) in _SHAPED else None for arg in args]
    key = args[known.scatters[0]].device, repr(options), *forms
    plan = known.plans.get(key)
    if plan is None or not plan.suits(kernel, args):
        known.plans.pop(key, None)
        plan = _remember(known.plans, key, _make_plan(kernel, known, args, options))
    return plan.inversion


def _gather(inversion: _Inversion, inverse: Kernel, target: Stream, *others: Any) -> None:
    """Runs the inverse. If it splits each element's sum into shares, this adds those up."""
    blocks, rank, lanes = inversion.blocks, inversion.rank, inversion.lanes
    if not (blocks or lanes):
        inverse(target, *others)
        return
    shape, axes = [*blocks, *target.shape], [*range(len(blocks))]
    if lanes:
        axes.append(len(blocks) + rank)
        shape.insert(axes[-1], lanes)
    shares = _core.zeros(shape, target.dtype, device=target.device)
    inverse(shares, *others)
    target += shares.sum(axis=tuple(axes))


def launch(kernel: Kernel, args: list[Any], options: dict[str, Any]) -> None:
    """Calls a map, and puts the outputs that it allocates in place of their Nones in `args`.

    Each argument is a stream, an array or one element. A scatter is a stream, and nothing that is
    written shares memory with another argument.
    """
    known = _known.get(kernel) or _known.setdefault(kernel, _Known(kernel))
    inversion = _find_inversion(kernel, known, args, options) if known.scatters else None
    if inversion is None:
        results = kernel(*args, **options)
        results = results if isinstance(results, tuple) else (results,)
        for index, result in zip(known.results, results, strict=False):  # There may be none.
            args[index] = result
        return
    with_saved = args + [None] * inversion.saved_count
    if rest := inversion.rest:
        rest_args = rest.bind(with_saved)
        launch(rest.kernel, rest_args, options)
        for (index, _), arg in zip(rest.arguments, rest_args, strict=True):
            if index >= 0:
                with_saved[index] = arg
    if inverse := inversion.inverse:
        _gather(inversion, inverse.kernel, *inverse.bind(with_saved))
    args[:] = with_saved[: len(args)]
