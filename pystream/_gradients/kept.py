"""Values that the way back needs, and saving them from the writes that come before it."""

from __future__ import annotations

import copy
import weakref
from typing import Any, NamedTuple

import numpy as np

from pystream import _core
from pystream._core import Stream, _note
from pystream._gradients.memory import (
    Layout,
    Memory,
    Use,
    home_of,
    may_change_unseen,
    memory_of,
    note_write,
    overlap,
    write_lock,
)
from pystream._gradients.mirrors import Mirrors
from pystream._language.dtypes import DType

_KEPT_BETWEEN_SWEEPS = 1024
_LEAST_FRAMED_BYTES = 1 << 18  # Less is copied whole sooner than in several launches.


class Kept:
    """Values that share their stream's memory until that is written."""

    __slots__ = ("__weakref__", "source", "stream")

    def __init__(self, stream: Stream, source: bytes | None = None) -> None:
        self.stream = _core._unscoped(stream)
        self.source = source  # The bytes of the array that it was uploaded from.

    def recall(self, _: object) -> Stream:
        return self.stream


def keep(stream: Stream, part: Layout | None = None) -> Kept:
    """The stream's values, or those of another part of its memory."""
    memory = memory_of(stream)
    home = home_of(stream) if memory.is_argument else memory
    part = part or memory.layout_of(stream)
    is_all = part is home.whole
    if is_all and home.all_kept and (kept := home.all_kept()):
        return kept
    alias = _core._over(part.twin, stream)
    if may_change_unseen(stream):
        return Kept(alias.copy())
    kept = Kept(alias)
    if not home.kept:
        home.kept, home.kept_bytes = [], (part.begin, part.end)
    elif len(home.kept) % _KEPT_BETWEEN_SWEEPS == 0:
        live_kept(home)
    begin, end = home.kept_bytes
    if part.begin < begin or part.end > end:
        home.kept_bytes = min(begin, part.begin), max(end, part.end)
    home.kept.append(weakref.ref(kept))
    if is_all:
        home.all_kept = home.kept[-1]
    return kept


def live_kept(home: Memory) -> list[Kept]:
    found = [kept for reference in home.kept if (kept := reference())]
    home.kept = [*map(weakref.ref, found)]
    return found


def find_threatened(stream: Stream) -> list[Kept]:
    """The kept values that a write to the stream would change."""
    base = _core._base(stream)
    home: Memory | None = _note(base)
    if home is None or not home.kept:
        return []
    if base is stream:
        return live_kept(home)
    part = Layout(stream)
    if part.end <= home.kept_bytes[0] or home.kept_bytes[1] <= part.begin:
        return []
    return [each for each in live_kept(home) if overlap(stream, each.stream)]


def replacement_for(part: Stream) -> Stream | None:
    """New memory for the base of some elements that are about to be overwritten, if that pays.

    Only the other elements are copied to it.
    """
    base = _core._base(part)
    frame = None if _core._is_shared(base) else _frame_round(part, base)
    if frame is None:
        return None
    new = _core._unscoped(_core.empty_like(base))
    for side in frame:
        new[side] = base[side]
    return new


def _frame_round(part: Stream, base: Stream) -> list[tuple[slice, ...]] | None:
    """Slices for the rest of the base, if that is nothing, or a thin border of a large box."""
    if part.nbytes == base.nbytes:
        return []
    is_large = part.nbytes >= max(_LEAST_FRAMED_BYTES, base.nbytes * 3 // 4)
    (_, first, _, strides), (*_, base_strides) = _core._planes(part)[0], _core._planes(base)[0]
    if not is_large or part.dtype != base.dtype or part.dtype.names or strides != base_strides:
        return None
    corner = np.unravel_index(first // base.dtype.itemsize, base.shape)
    box = [slice(start, start + extent) for start, extent in zip(corner, part.shape, strict=True)]
    if any(side.stop > extent for side, extent in zip(box, base.shape, strict=True)):
        return None
    return [
        (*box[:axis], side)
        for axis, inside in enumerate(box)
        for side in (slice(inside.start), slice(inside.stop, None))
    ]


def rescue(stream: Stream, threatened: list[Kept]) -> None:
    """Moves them to copies of their own, or to one of the whole memory if that is less work."""
    base = _core._base(stream)
    home = memory_of(base)
    if sum(each.stream.nbytes for each in threatened) < base.nbytes:
        for each in threatened:
            each.stream = _core._unscoped(each.stream.copy())
    else:
        mirrors = Mirrors()
        mirrors.allocate(home)
        mirrors.view(Use(base)).set(base)
        for each in threatened:
            each.stream = mirrors.over(each.stream, home)
    gone = {*threatened}
    home.kept = [reference for reference in home.kept if reference() not in gone]
    home.all_kept = None


def prepare_write(stream: Stream) -> None:
    """For a write that is no step of any tape."""
    with write_lock:
        if threatened := find_threatened(stream):
            _core._unwatched(rescue, stream, threatened)
        note_write(stream, memory_of(stream))


class HostData(NamedTuple):
    """An argument that is neither a stream nor a constant."""

    given: Any
    data: Any  # An array, or a stream over another library's.
    dtype: DType  # What the kernel takes it as.
    device: _core.Device


class Constant(NamedTuple):
    value: Any

    def recall(self, _: object) -> Any:
        return self.value


# By address, so that a loop which passes the same array at each step keeps at most two copies.
_uploads: weakref.WeakValueDictionary[object, Kept] = weakref.WeakValueDictionary()


def hold(value: Any) -> Kept | Constant:
    """An argument as it is now, whatever becomes of it."""
    if type(value) is Stream:
        return keep(value)
    if type(value) is not HostData:
        return Constant(
            value if isinstance(value, (float, int, np.number)) else copy.deepcopy(value)
        )
    data = value.data
    if type(data) is Stream:
        return Kept(data.copy())
    key = data.ctypes.data, data.shape, data.strides, data.dtype, value.dtype, value.device
    kept = _uploads.get(key)
    source = None if kept is None else data.tobytes()  # Most arrays come only once.
    if kept is None or kept.source != source:
        kept = _uploads[key] = Kept(_core.stream(data, value.dtype, device=value.device), source)
    return kept
