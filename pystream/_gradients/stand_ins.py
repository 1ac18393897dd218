"""Streams that take the place of the plain call's NumPy arrays and scalars."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from typing import Any

from pystream import _core
from pystream._core import Device, GradientError, Stream, _note
from pystream._gradients.memory import depends, memory_of


class _Thread(threading.local):
    is_differentiating = False


_thread = _Thread()


def differentiate(function: Callable[..., Any], args: list[Any], keywords: dict[str, Any]) -> Any:
    """Calls the user's function, whose totals are then streams."""
    outer, _thread.is_differentiating = _thread.is_differentiating, True
    try:
        return function(*args, **keywords)
    finally:
        _thread.is_differentiating = outer


def totals_are_streams() -> bool:
    """In other threads, which may have nothing to do with the gradient, only dependent ones are."""
    return _thread.is_differentiating and _core._is_taping()


def stand_in(stream: Any) -> Stream:
    """Marks a new stream as a stand-in. Like what it stands for, it is freed by no scope."""
    memory = memory_of(stream)
    memory.is_stand_in, memory.is_number = True, stream.ndim == 0 and memory.whole.twin.size == 1
    _core._unscoped(_core._base(stream))
    return _core._unscoped(stream)


def is_stand_in(value: object) -> bool:
    memory = _note(value)
    return memory is not None and memory.is_stand_in


def only_stand_ins(values: Iterable[Any]) -> bool:
    """Whether the plain call would have no stream among them."""
    return all(is_stand_in(each) for each in values if type(each) is Stream)


def on_host(operand: Any) -> Any:
    """What it stands for, in a ufunc that writes to an array."""
    if depends(operand):
        raise GradientError(
            f"{operand!r} depends on an argument of the gradient, and writing it to a NumPy array "
            "would cut that; write `a = a / s` for `a /= s`, or pass it through ps.stop_gradient()"
        )
    return operand.numpy()[()] if type(operand) is Stream else operand


def is_number(stream: Stream) -> bool:
    """Whether it stands for a number, which `+=` replaces and does not change."""
    memory = _note(stream)
    return memory is not None and memory.is_number


def derived(result: Stream, *sources: Any) -> Stream:
    """A new stream that comes from numbers alone stands for a number too."""
    if not result.ndim and _core._is_taping():
        streams = [each for each in sources if type(each) is Stream]
        if streams and all(map(is_number, streams)):
            return stand_in(result)
    return result


def device_among(values: Iterable[Any]) -> Device:
    """Where the plain call would run. It has no stand-ins, so any other stream comes first."""
    device = None
    for value in values:
        if type(value) is Stream:
            if not is_stand_in(value):
                return value.device
            device = device or value.device
    return device or _core.device()


def is_needed(result: Any, given: list[Stream], is_total: bool) -> bool:
    """Whether a library function that was given these streams must return a stand-in."""
    if is_total:
        return depends(result) or (bool(given) and totals_are_streams())
    return depends(result) and all(map(is_stand_in, given))
