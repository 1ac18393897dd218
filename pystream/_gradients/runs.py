"""One run of a function under a gradient: its arguments, its results, and the way back."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from pystream import _core
from pystream._core import ArgumentError, GradientError, ShapeError, Stream, _note
from pystream._gradients import checkpoints, memory, nests, numbers
from pystream._gradients.copies import COPY
from pystream._gradients.memory import NO_TAPES, Layout, Tapes, Use, has_floats
from pystream._gradients.numbers import Number, value_of
from pystream._gradients.recording import dependent_use
from pystream._gradients.tape import Refusal, Step, Tape, Way

_PLAIN_RESULTS = (Stream, Number, np.ndarray, np.generic, int, float, complex, str, type(None))
_SECOND_ORDER = (
    "cannot differentiate the result of ps.grad or of a pullback: a gradient of a gradient has no "
    "rule; pass it through ps.stop_gradient() if it is meant as a constant"
)


def _has_floats(leaf: Any) -> bool:
    if isinstance(leaf, (Stream, np.ndarray, np.generic)):
        return has_floats(leaf.dtype)
    if hasattr(leaf, "__dlpack__") or hasattr(leaf, "__array__"):
        raise ArgumentError(
            f"expected streams, NumPy arrays or numbers in a gradient's arguments and results, got "
            f"a {type(leaf).__name__}; pass ps.from_dlpack() or np.asarray() of it"
        )
    return isinstance(leaf, (float, complex, Number))


def _tapes_of(leaf: Any) -> Tapes:
    note = leaf if type(leaf) is Number else _note(leaf)
    return note.live_tapes() if note else NO_TAPES


def _conjugate_in_place(stream: Any) -> None:
    """Kernels take a complex number as two reals. JAX's cotangents are the conjugates of those."""
    for name in stream.dtype.names or ():
        _conjugate_in_place(stream[name])
    if stream.dtype.kind == "c":
        np.negative(stream.imag, out=stream.imag)


def _needs_copy(stream: Stream) -> bool:
    """Each element needs a cotangent of its own, and each write must be seen."""
    return Layout(stream).repeats or (_core._is_shared(stream) and not _core._is_read_only(stream))


def _shared_arrays(chosen: list[Any], every: list[Any]) -> list[Any]:
    """The chosen arrays that overlap another argument, which their copies will not."""
    arrays = [leaf for leaf in every if isinstance(leaf, np.ndarray)]
    return [
        leaf
        for leaf in chosen
        if isinstance(leaf, np.ndarray) and sum(np.shares_memory(leaf, a) for a in arrays) > 1
    ]


class _Argument:
    """A leaf with floats, and what the function gets in its place."""

    def __init__(self, given: Any, tape: Tape) -> None:
        self.kind = type(value_of(given))
        self.dtype = getattr(given, "dtype", None)
        self.given = given
        self.stand_in: Any
        self.use: Use | None = None
        self.is_copy = False
        if isinstance(given, (float, np.floating, Number)):
            parents = [(given, 1.0)] if type(given) is Number else []
            self.stand_in = Number(value_of(given), _tapes_of(given) | {tape}, parents)
            self.serial_number = self.stand_in.serial_number
            return
        self.is_copy = type(given) is not Stream or _needs_copy(given)
        stream = _core._unscoped(_core.stream(given)) if self.is_copy else given
        source = dependent_use(stream)
        self.stand_in = memory.rename(stream)
        self.use = Use(self.stand_in, takes_all=True)
        if type(given) is not Stream or memory.is_host(given):
            memory.stand_in_for_host(self.stand_in)
        self.use.memory.tapes = _tapes_of(stream) | {tape}
        if source:  # To an enclosing gradient, the new name is a copy.
            step = Step(COPY, {1: source})
            step.targets, step.dependents = {0: self.use}, (0,)
            for outer in source.tapes:
                outer.steps.append(step)

    def release(self) -> None:
        """Leaves what was given as the plain call would have."""
        given, stand_in, self.given, self.stand_in = self.given, self.stand_in, None, None
        is_changed = self.is_copy and self.use and self.use.memory.is_written
        if type(given) is Stream and stand_in.freed:
            given.free()
        elif is_changed and isinstance(given, (Stream, np.ndarray)):
            given[...] = stand_in if type(given) is Stream else stand_in.numpy()

    def gradient(self, way: Way, of_numbers: dict[int, float], outer: Tapes) -> Any:
        if self.use is None:
            number = of_numbers.get(self.serial_number, 0.0)
            if not outer:
                return self.kind(number)
            stream = memory.stand_in_for_host(_core.stream(self.kind(number)))
        else:
            stream = way.cotangents.take(self.use)
            _conjugate_in_place(stream)
        if outer:
            use = Use(stream)
            use.memory.tapes = outer
            for tape in outer:
                tape.steps.append(Refusal(use, _SECOND_ORDER))
        elif self.kind is not Stream:
            array = stream.numpy().astype(self.dtype or complex, copy=False)
            if issubclass(self.kind, np.ndarray):
                return array
            return array.item() if self.kind is complex else array[()]
        return stream


class _Result:
    """A leaf of what the function returned."""

    def __init__(self, leaf: Any, tape: Tape) -> None:
        self.number = leaf if type(leaf) is Number and tape in leaf.tapes else None
        if type(leaf) is Stream:
            _core._base(leaf)  # It raises if that has been freed, and so has lost its note.
        self.use = dependent_use(leaf)
        if not (_has_floats(leaf) and self.use and tape in self.use.tapes):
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
        if np.shape(cotangent) != like.shape:
            raise ShapeError(
                f"expected a cotangent of the result's shape, {like.shape}, got "
                f"{np.shape(cotangent)}"
            )
        if type(cotangent) is Stream:
            cotangent = _core._without_note(cotangent)  # It may be an enclosing gradient's.
        if self.use:
            seed = _core.stream(cotangent, like.dtype, device=self.use.layout.twin.device)
            _conjugate_in_place(seed)
            way.cotangents.add(self.use, seed)
        elif self.number is not None:
            way.numbers.append((self.number, cotangent))


class Run:
    def __init__(self, args: tuple[Any, ...], places: Iterable[int], must_have_floats: bool):
        self._tape = Tape()
        self._args: Any = args
        self._has_streams = any(type(leaf) is Stream for leaf in nests.leaves(args))
        self._nests = {place: nests.flatten(args[place]) for place in places}
        for place, (leaves, _) in self._nests.items():
            if not any([*map(_has_floats, leaves)]) and must_have_floats:
                raise GradientError(
                    f"cannot differentiate with respect to argument {place}, "
                    f"{args[place]!r:.80}, which has no floats; write 2.0 for 2, convert it with "
                    "astype(), or leave it out of argnums="
                )
        self._arguments: dict[int, list[_Argument | None]] = {}
        self._rebuilders = {place: rebuild for place, (_, rebuild) in self._nests.items()}

    def forward(
        self,
        function: Callable[..., Any],
        keywords: dict[str, Any],
        has_aux: bool = False,
        must_be_scalar: bool = False,
    ) -> Any:
        chosen = [leaf for leaves, _ in self._nests.values() for leaf in leaves]
        shared = _shared_arrays(chosen, [*nests.leaves((self._args, keywords))])
        before = [array.tobytes() for array in shared]
        try:
            self._tape.open()
            with checkpoints.recording_in(None):
                returned = function(*self._stand_ins(), **keywords)
            result = _without_aux(returned) if has_aux else returned
            if must_be_scalar:
                _check_scalar(result)
            self._results = nests.map_leaves(lambda leaf: _Result(leaf, self._tape), result)
            self._outer = NO_TAPES.union(*map(_tapes_of, nests.leaves(result))) - {self._tape}
        finally:
            self._steps = self._tape.close()
            self._args = self._nests = {}
            for arguments in self._arguments.values():
                for argument in filter(None, arguments):
                    argument.release()
        if before != [array.tobytes() for array in shared]:
            raise GradientError(
                "an array has been written by another name: an argument of the gradient shares "
                "memory with another; pass a copy() of it"
            )
        return returned

    def as_returned(self, returned: Any) -> Any:
        """Stand-ins for the host's values go back there, unless streams were passed."""

        def unwrap(leaf: Any) -> Any:
            if _tapes_of(leaf):
                return leaf
            if type(leaf) is Stream and not self._has_streams and memory.is_host(leaf):
                return leaf.numpy()[()]
            return value_of(leaf)

        return nests.map_leaves(unwrap, returned)

    def _stand_ins(self) -> list[Any]:
        args = [*self._args]
        for place, (leaves, rebuild) in self._nests.items():
            arguments = self._arguments[place] = []
            for leaf in leaves:
                arguments.append(_Argument(leaf, self._tape) if _has_floats(leaf) else None)
            pairs = zip(arguments, leaves, strict=True)
            if any(arguments):
                args[place] = rebuild(each.stand_in if each else leaf for each, leaf in pairs)
        return args

    def backward(self, cotangent: Any, is_last: bool = False) -> dict[int, Any]:
        """The gradient for each place. If it is the last time, memory is freed on the way."""
        outer = self._outer.union(*map(_tapes_of, nests.leaves(cotangent))) & memory.open_tapes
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


def _without_aux(returned: Any) -> Any:
    if not isinstance(returned, (tuple, list)) or len(returned) != 2:
        raise ArgumentError(
            f"with has_aux=True, expected the function to return a pair, got {returned!r:.80}"
        )
    return returned[0]


def _check_scalar(result: Any) -> None:
    value = value_of(result)
    is_array = isinstance(value, (Stream, np.ndarray, np.generic))
    if not (value.shape == () and value.dtype.kind == "f" if is_array else type(value) is float):
        raise GradientError(
            f"expected the function to return one real float, got {result!r:.80}; sum it, or use "
            "ps.vjp"
        )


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
