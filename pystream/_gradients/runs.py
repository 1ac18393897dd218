"""One run of a function under a gradient: its arguments, its results, and the way back."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from pystream import _core
from pystream._core import ArgumentError, Device, GradientError, ShapeError, Stream, _note
from pystream._gradients import checkpoints, memory, nests, numbers, originals, reach, stand_ins
from pystream._gradients.arguments import (
    Argument,
    conjugate_in_place,
    is_differentiable,
    make_argument,
    tapes_of,
)
from pystream._gradients.memory import NO_TAPES, Tapes
from pystream._gradients.numbers import Number, value_of
from pystream._gradients.recording import dependent_use
from pystream._gradients.tape import Tape, Way

_PLAIN_RESULTS = (Stream, Number, np.ndarray, np.generic, int, float, complex, str, type(None))


def _may_borrow(cotangent: Any, like: Any) -> bool:
    """One number is copied, since launches on another library's memory do not merge."""
    note = _note(cotangent)
    if not (note and note.is_frozen and like.size > 1 and like.dtype.kind == "f"):
        return False
    return (cotangent.dtype, cotangent.device) == (like.dtype, like.device)


class _Result:
    """A leaf of what the function returned."""

    def __init__(self, leaf: Any, tape: Tape) -> None:
        self.number = leaf if type(leaf) is Number and tape in leaf.tapes else None
        if type(leaf) is Stream:
            _core._base(leaf)  # It raises if that has been freed, and so has lost its note.
        self.use = dependent_use(leaf)
        if not (is_differentiable(leaf) and self.use and tape in self.use.tapes):
            self.use = None
        self.kind = type(leaf)

    def seed(self, way: Way, cotangent: Any) -> None:
        if cotangent is not None and not issubclass(self.kind, _PLAIN_RESULTS):
            raise GradientError(
                f"cannot differentiate what a {self.kind.__name__} holds; return streams in "
                "tuples, lists, dicts or dataclasses"
            )
        if cotangent is None or not (self.use or self.number is not None):
            return
        cotangent = _core._borrow(value_of(cotangent))
        like = self.use.layout.twin if self.use else np.float64(0)
        shape = () if type(cotangent) is float else np.shape(cotangent)
        if shape != like.shape:
            raise ShapeError(
                f"expected a cotangent of the result's shape, {like.shape}, got {shape}"
            )
        may_borrow = _may_borrow(cotangent, like)
        if type(cotangent) is Stream:
            cotangent = _core._without_note(cotangent)  # It may be an enclosing gradient's.
        if self.use and may_borrow:
            way.cotangents.borrow(self.use, cotangent)
        elif self.use:
            seed = _core.stream(cotangent, like.dtype, device=self.use.layout.twin.device)
            conjugate_in_place(seed)
            way.cotangents.adopt(self.use, seed)
        elif self.number is not None:
            way.numbers.append((self.number, cotangent))


class Run:
    """`places` are those of the arguments whose gradients are wanted."""

    def __init__(self, places: Iterable[int]) -> None:
        self._tape = Tape()
        self._places = dict.fromkeys(places)
        # For each place: its leaves, and a function that puts others in their stead.
        self._arguments: dict[int, list[Argument | None]] = {}
        self._rebuilders: dict[int, Callable[[Iterable[Any]], Any]] = {}

    def forward(
        self,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        keywords: dict[str, Any],
        choose: Callable[[Any], Any] = lambda returned: returned,
    ) -> Any:
        """`choose` gives the part of what the function returns that is to be differentiated."""
        leaves = nests.leaves(args)
        self._is_from_host = bool(args) and Stream not in map(type, leaves)
        try:
            self._tape.open()
            passed = self._pass(args, stand_ins.device_among(leaves + nests.leaves(keywords)))
            with checkpoints.recording_in(None):
                returned = stand_ins.differentiate(function, passed, keywords)
            for argument in self._each_argument():
                argument.check()
            if originals.written_arrays:
                originals.check_arrays(reach.arrays_within(function, passed, keywords))
            result = choose(returned)
            self._results = nests.map_leaves(lambda leaf: _Result(leaf, self._tape), result)
            self._outer = NO_TAPES.union(*map(tapes_of, nests.leaves(result))) - {self._tape}
        finally:
            self._steps = self._tape.close()
            for argument in self._each_argument():
                argument.release()
        return returned

    def _pass(self, args: tuple[Any, ...], device: Device) -> list[Any]:
        passed = [*args]
        for place in self._places:
            leaves, rebuild = nests.flatten(args[place])
            arguments = self._arguments[place] = []
            arguments.extend(make_argument(leaf, self._tape, device) for leaf in leaves)
            if any(arguments):
                pairs = zip(arguments, leaves, strict=True)
                passed[place] = rebuild(each.passed if each else leaf for each, leaf in pairs)
                self._rebuilders[place] = rebuild
        return passed

    def _each_argument(self) -> list[Argument]:
        return [each for arguments in self._arguments.values() for each in arguments if each]

    def as_returned(self, returned: Any) -> Any:
        """Stand-ins go back to the host, if all the arguments came from there."""

        def unwrap(leaf: Any) -> Any:
            if tapes_of(leaf):  # An enclosing gradient needs it as it is.
                return leaf
            note = _note(leaf) if self._is_from_host else None
            if note and (note.is_stand_in or (leaf.ndim == 0 and self._tape in note.tapes)):
                return leaf.numpy()[()]
            return value_of(leaf)

        return nests.map_leaves(unwrap, returned)

    def backward(self, cotangent: Any, is_last: bool = False) -> dict[int, Any]:
        """The gradient for each place. If it is the last time, memory is freed on the way."""
        outer = self._outer.union(*map(tapes_of, nests.leaves(cotangent))) & memory.open_tapes
        steps = self._steps if is_last else [*self._steps]
        return _core._unwatched(self._pull_back, cotangent, steps, outer)

    def _pull_back(self, cotangent: Any, steps: list[Any], outer: Tapes) -> dict[int, Any]:
        way = Way(self._tape)
        for result, its_cotangent in _pair_up(self._results, cotangent):
            result.seed(way, its_cotangent)
        while steps:
            steps.pop().pull_back(way)
        way.replay = None
        of_numbers = numbers.pull_back(self._tape, way.numbers)
        return {
            place: self._rebuilders[place](
                each and each.gradient(way, of_numbers, outer) for each in arguments
            )
            if any(arguments)
            else None
            for place, arguments in self._arguments.items()
        }


def _pair_up(results: Any, cotangent: Any) -> Iterator[tuple[_Result, Any]]:
    ours = nests.children(results)
    if ours is None:
        yield results, cotangent
    elif cotangent is not None:
        theirs = nests.children(cotangent)
        if theirs is None or theirs.keys() != ours.keys():
            raise ArgumentError(
                f"expected a cotangent for each part of the result, {[*ours]}, got "
                f"{cotangent!r:.80}"
            )
        for key, part in ours.items():
            yield from _pair_up(part, theirs[key])
