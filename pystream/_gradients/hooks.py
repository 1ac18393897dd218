"""What the extension calls when streams are used. csrc/python/stream/watch.h says when."""

from __future__ import annotations

from typing import Any

import numpy as np

from pystream import _core
from pystream._core import GradientError, Kernel, Stream, _note
from pystream._gradients import (
    checkpoints,
    conversions,
    copies,
    kept,
    memory,
    nests,
    originals,
    sites,
    stand_ins,
)
from pystream._gradients.calls import facts_of
from pystream._gradients.memory import Use, depends, open_tapes
from pystream._gradients.numbers import Number, value_of

_PLAIN_TYPES = frozenset([float, int, bool, slice, type(None)])


def _is_involved(value: Any) -> bool:
    """Whether a call that takes it must be recorded."""
    if type(value) is Stream:
        note = _note(value)
        if note is None:
            return False
        is_dependent = not note.tapes.isdisjoint(open_tapes)
        return is_dependent or note.is_stand_in or bool(note.stale or note.original)
    if type(value) in _PLAIN_TYPES:
        return False
    if type(value) is Number:
        return True
    if isinstance(value, np.ndarray):
        if originals.written_arrays:
            originals.check_arrays([value])
        return False
    parts = nests.children(value)
    return parts is not None and any([*map(_is_involved, parts.values())])


def _check_unrecorded(stream: Stream, what: str, may_write: bool) -> None:
    note = _note(stream)
    if note.stale:
        memory.check_name(stream, note)
    if note.live_tapes():
        Use(stream).check_type()
    if depends(stream) or (may_write and note.original):
        raise GradientError(
            f"{stream!r} depends on an argument of the gradient, and {what} would cut that; stay "
            "with kernels and operators, or pass it through ps.stop_gradient() first"
        )
    if may_write:
        _prepare_write(stream)


def before_read(stream: Stream) -> None:
    _check_unrecorded(stream, "taking it to the host, or to a call that runs in blocks,", False)


def before_write(stream: Stream) -> None:
    _check_unrecorded(stream, "writing to it in a call that runs in blocks", True)


def before_export(stream: Stream) -> None:
    _check_unrecorded(stream, "sharing it with another library", True)


def _prepare_write(stream: Stream) -> None:
    kept.prepare_write(stream)
    note = _note(stream)
    if not (open_tapes or note.is_argument or note.names or kept.live_kept(note)):
        _core._set_note(_core._base(stream), None)  # Later calls then cost nothing more.


def after_allocation(stream: Stream) -> None:
    """A checkpoint can make it again, and so need not keep it."""
    if segment := checkpoints.current.segment:
        segment.start_with(Use(stream), kept.Constant(np.zeros((), stream.dtype)))


def assign(target: Stream, source: Any) -> Any:
    target._live()  # type: ignore[attr-defined]
    is_involved = _core._is_taping() and (_is_involved(source) or _is_involved(target))
    if is_involved or checkpoints.current.segment:
        if not (type(source) is Stream and _are_the_same(target, source)):
            copies.assign(target, source)
        return None
    if _note(target):
        _prepare_write(target)
    return NotImplemented


def _are_the_same(a: Stream, b: Stream) -> bool:
    """As at the end of `s[1:] += 1`."""
    is_alike = _note(a) is _note(b) and _core._base(a) is _core._base(b) and a.dtype == b.dtype
    return is_alike and (a.shape, _core._planes(a)) == (b.shape, _core._planes(b))


def element(view: Stream) -> Any:
    """`s[i]`, which like a number does not change with `s`."""
    if depends(view):
        return stand_ins.stand_in(view.copy())
    return np.asarray(view)[()]


def copied(copy: Stream, source: Stream) -> Stream:
    return stand_ins.derived(copy, source)


def borrow(data: Any) -> Any:
    """A stream for data that a stream is to be made from, if any of that is dependent."""
    if type(data) is Stream or not _is_involved(data):
        return data
    if isinstance(data, (Number, list, tuple)) and conversions.has_dependents(data):
        return conversions.as_stream(data)
    return value_of(data)


def call(kernel: Kernel, scans: bool, values: list[Any], names: tuple[str, ...]) -> Any:
    involved = [*map(_is_involved, values)]
    is_recorded = any(involved) or checkpoints.current.segment
    if is_recorded or (facts_of(kernel).is_fold and stand_ins.totals_are_streams()):
        return sites.call(kernel, scans, values, names, involved)
    return NotImplemented
