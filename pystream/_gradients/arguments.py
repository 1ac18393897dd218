"""What the function gets for each argument, and the gradient that is given back for it."""

from __future__ import annotations

from typing import Any

import numpy as np

from pystream import _core
from pystream._core import ArgumentError, Device, Stream, _note
from pystream._gradients import memory
from pystream._gradients.copies import COPY
from pystream._gradients.memory import NO_TAPES, Tapes, Use, has_floats
from pystream._gradients.numbers import Number, value_of
from pystream._gradients.originals import OriginalArray, OriginalStream
from pystream._gradients.recording import dependent_use
from pystream._gradients.stand_ins import is_number, is_stand_in, stand_in
from pystream._gradients.tape import Refusal, Step, Tape, Way

_SECOND_ORDER = (
    "cannot differentiate the result of ps.grad or of a pullback: a gradient of a gradient has no "
    "rule; pass it through ps.stop_gradient() if it is meant as a constant"
)


def is_differentiable(leaf: Any) -> bool:
    if isinstance(leaf, (Stream, np.ndarray, np.generic)):
        return has_floats(leaf.dtype)
    if hasattr(leaf, "__dlpack__") or hasattr(leaf, "__array__"):
        raise ArgumentError(
            f"expected streams, NumPy arrays or numbers in a gradient's arguments and results, got "
            f"a {type(leaf).__name__}; pass ps.from_dlpack() or np.asarray() of it"
        )
    return isinstance(leaf, (float, complex, Number))


def tapes_of(leaf: Any) -> Tapes:
    note = leaf if type(leaf) is Number else _note(leaf)
    return note.live_tapes() if note else NO_TAPES


def conjugate_in_place(stream: Any) -> None:
    """Kernels take a complex number as two reals. JAX's cotangents are the conjugates of those."""
    for name in stream.dtype.names or ():
        conjugate_in_place(stream[name])
    if stream.dtype.kind == "c":
        np.negative(stream.imag, out=stream.imag)


def _refuse_second_order(gradient: Stream, outer: Tapes) -> Stream:
    use = Use(gradient)
    use.memory.tapes = outer
    for tape in outer:
        tape.steps.append(Refusal(use, _SECOND_ORDER))
    return gradient


class NumberArgument:
    """A real number. The function gets `passed` in its place."""

    def __init__(self, given: Any, tape: Tape) -> None:
        self._kind = type(value_of(given))
        parents = [(given, 1.0)] if type(given) is Number else []
        self.passed: Any = Number(value_of(given), tapes_of(given) | {tape}, parents)
        self._serial_number = self.passed.serial_number

    def check(self) -> None:
        pass

    def release(self) -> None:
        self.passed = None

    def gradient(self, _: Way, of_numbers: dict[int, float], outer: Tapes) -> Any:
        number = self._kind(of_numbers.get(self._serial_number, 0.0))
        return _refuse_second_order(stand_in(_core.stream(number)), outer) if outer else number


class StreamArgument:
    """Any other leaf with floats. The function gets `passed`, a stream with a note of its own."""

    def __init__(self, given: Any, tape: Tape, device: Device) -> None:
        self._given, self._kind, self._dtype = given, type(given), getattr(given, "dtype", complex)
        stream = given
        if type(given) is not Stream:
            stream = _core._unscoped(_core.stream(given, device=device))
        elif memory.memory_of(given).layout_of(given).repeats or memory.may_change_unseen(given):
            stream = _core._unscoped(given.copy())  # Each element needs a cotangent of its own.
        source = dependent_use(stream)
        self.passed: Any = memory.rename(stream)
        self._use = Use(self.passed)
        note = self._use.memory
        note.tapes = tapes_of(stream) | {tape}
        if type(given) is not Stream or is_stand_in(given):
            stand_in(self.passed)
            note.is_number = isinstance(given, (complex, np.number)) or is_number(given)
        if isinstance(given, (np.ndarray, np.void)):
            note.original = OriginalArray(given, stream)
        elif type(given) is Stream and stream is not given:
            note.original = OriginalStream(given, stream, note.tapes)
        if source:  # To an enclosing gradient, the new name is a copy.
            step = Step(COPY, {1: source})
            step.targets, step.dependents = {0: self._use}, (0,)
            for outer in source.tapes:
                outer.steps.append(step)

    def check(self) -> None:
        """Raises if the function has changed the original behind the copy's back."""
        if self._use.memory.original and not self.passed.freed:
            self._use.memory.original.check()

    def release(self) -> None:
        note, given, passed = self._use.memory, self._given, self.passed
        if note.original:
            note.original.release()
        note.original = self._given = self.passed = None
        if type(given) is Stream and passed.freed:
            given.free()

    def gradient(self, way: Way, _: dict[int, float], outer: Tapes) -> Any:
        stream = way.cotangents.take(self._use)
        conjugate_in_place(stream)
        if outer:
            return _refuse_second_order(stream, outer)
        if self._kind is Stream:
            return stream
        array = stream.numpy().astype(self._dtype, copy=False)
        if issubclass(self._kind, np.ndarray):
            return array
        return array.item() if self._kind is complex else array[()]


Argument = NumberArgument | StreamArgument


def make_argument(leaf: Any, tape: Tape, device: Device) -> Argument | None:
    if isinstance(leaf, (float, np.floating, Number)):
        return NumberArgument(leaf, tape)
    return StreamArgument(leaf, tape, device) if is_differentiable(leaf) else None
