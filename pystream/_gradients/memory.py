"""What is known of streams' memory: whether it depends on an argument, and who needs its values."""

from __future__ import annotations

import functools
import weakref
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from pystream import _core
from pystream._core import GradientError, Stream, _note
from pystream._language.dtypes import DType

if TYPE_CHECKING:
    from pystream._gradients.tape import Tape

Tapes: TypeAlias = "frozenset[Tape]"

NO_TAPES: Tapes = frozenset()
open_tapes: set[Tape] = set()

_OVERLAP_EFFORT = 1000
_KEPT_BETWEEN_SWEEPS = 1024
_LEAST_FRAMED_BYTES = 1 << 18  # Less is copied whole sooner than in several launches.


@functools.cache
def has_floats(dtype: DType) -> bool:
    if dtype.base.names is None:
        return dtype.base.kind in "fc"
    return any(has_floats(dtype.base[name]) for name in dtype.base.names)


class Layout:
    """Where a stream's elements lie in its memory. It does not keep that alive."""

    __slots__ = ("begin", "end", "is_contiguous", "repeats", "twin")

    def __init__(self, stream: Stream) -> None:
        self.twin, self.begin, self.end, self.is_contiguous, self.repeats = _core._layout(stream)

    def covers(self, other: Layout) -> bool:
        """Whether it has every element of one that it lies within."""
        return self is other or (self.twin.nbytes == other.twin.nbytes and not self.repeats)


class Memory:
    """The note of a stream and its views.

    An argument of a gradient is a view with a note of its own, since the function may also reach
    the same elements by another *name*, as a constant or as another argument.
    """

    # Most notes never change these.
    tapes = NO_TAPES  # Those on whose arguments some of it depends.
    is_argument = False
    is_written = False
    is_host = False  # The plain call would have an array or a number in its place.
    segment: object = None  # The checkpoint that could compute it again.
    stale: dict[object, tuple[Layout, Tapes]] | None = None  # What other names have written.
    # The rest are for a base.
    names: weakref.WeakSet[Memory] | None = None
    kept: tuple[()] | list[weakref.ref[Kept]] = ()  # What shares it.
    kept_bytes = (0, 0)  # Bounds on those.
    all_kept: weakref.ref[Kept] | None = None  # The one among them that is all of it.

    def __init__(self, stream: Stream) -> None:
        self.whole = Layout(stream)

    def live_tapes(self) -> Tapes:
        return self.tapes & open_tapes if self.tapes else NO_TAPES


def memory_of(stream: Stream) -> Memory:
    memory: Memory | None = _note(stream)
    if memory is None:
        base = _core._base(stream)
        return _core._set_note(base, Memory(base))  # type: ignore[no-any-return]
    return memory


def home_of(stream: Stream) -> Memory:
    return memory_of(_core._base(stream))


def rename(stream: Stream) -> Stream:
    """A view of all of it, with a note of its own."""
    view, home = _core._unscoped(stream[...]), home_of(stream)
    _core._set_note(view, None)
    name = _core._set_note(view, Memory(view))
    name.is_argument = True
    home.names = home.names or weakref.WeakSet()
    home.names.add(name)
    return view


def depends(value: object) -> bool:
    """Whether it is a stream with floats that depend on an argument of an unfinished gradient."""
    memory = _note(value)
    return bool(memory and memory.live_tapes()) and has_floats(value.dtype)  # type: ignore[attr-defined]


def stand_in_for_host(stream: Any) -> Stream:
    """Marks a stream that takes the place of an array or a number, which no scope would free."""
    memory_of(stream).is_host = True
    _core._unscoped(_core._base(stream))
    return _core._unscoped(stream)


def is_host(stream: Stream) -> bool:
    memory = _note(stream)
    return bool(memory and memory.is_host)


def is_number(stream: Stream) -> bool:
    """Whether it stands for a number, which `+=` replaces and does not change."""
    memory = _note(stream)
    is_result = memory and memory.is_host and memory.live_tapes() and not memory.is_argument
    return bool(is_result) and memory.whole.twin.ndim == 0


class Use:
    """Some elements of a memory, and the tapes that it was on at the time."""

    __slots__ = ("is_whole", "layout", "memory", "tapes")

    def __init__(self, stream: Stream, takes_all: bool = False) -> None:
        self.memory = memory = _note(stream) or memory_of(stream)
        self.tapes = memory.tapes & open_tapes
        if takes_all or _core._base(stream) is stream:
            self.layout, self.is_whole = memory.whole, True
        else:
            self.layout = Layout(stream)
            self.is_whole = self.layout.covers(memory.whole)

    def check_type(self) -> None:
        """A cotangent lies where its number does, so the bytes must keep their type."""
        view, whole = self.layout.twin, self.memory.whole.twin
        if view.dtype is whole.dtype or not view.size:
            return
        fields = _core._planes(whole)
        for scalar, first, _, _ in _core._planes(view):
            if not any(own == scalar and begin <= first < end for own, begin, end, _ in fields):
                raise GradientError(
                    f"cannot differentiate a view of {whole.dtype} as {view.dtype}; convert with "
                    "astype(), or view its ps.stop_gradient()"
                )


def check_name(stream: Stream, memory: Memory) -> None:
    """Raises if the stream has been written by another name, which its note knows nothing of."""
    for key, (layout, tapes) in list((memory.stale or {}).items()):
        if tapes.isdisjoint(open_tapes):
            memory.stale.pop(key, None)  # type: ignore[union-attr]
        elif _overlap(stream, _core._over(layout.twin, stream)):
            raise GradientError(
                f"{stream!r} has been written by another name: an argument of the gradient shares "
                "memory with another, or with a stream that the function reaches directly; pass a "
                "copy() of it"
            )


def note_write(stream: Stream, memory: Memory) -> None:
    """Tells the stream's other names, once its own note has the tapes of the new values."""
    memory.is_written = True
    home = home_of(stream) if memory.is_argument else memory
    for other in (home, *home.names) if home.names else ():
        if other is not memory:
            other.segment = None
            if tapes := memory.live_tapes() | other.live_tapes():
                other.stale = other.stale or {}
                other.stale[(stream.shape, *_core._planes(stream))] = Layout(stream), tapes


class Kept:
    """Values that the way back needs. They share the stream's memory until that is written."""

    __slots__ = ("__weakref__", "source", "stream")

    def __init__(self, stream: Stream, source: Any = None) -> None:
        self.stream = _core._unscoped(stream)
        self.source = source  # The bytes of the array that it was uploaded from.

    def recall(self, _: object) -> Stream:
        return self.stream


def keep(stream: Stream, part: Layout | None = None) -> Kept:
    """The stream's values, or those of another part of its memory."""
    base = _core._base(stream)
    home: Memory = _note(base) or memory_of(base)
    is_all = base is stream and part is None
    if is_all and home.all_kept and (kept := home.all_kept()):
        return kept
    alias = _core._over(part.twin if part else stream, stream)
    # Another library's writes would go unseen. An argument that it could write has been copied.
    if _core._is_shared(stream) and not _note(stream).is_argument:
        return Kept(alias.copy())
    kept, part = Kept(alias), part or (home.whole if is_all else Layout(stream))
    if not home.kept:
        home.kept, home.kept_bytes = [], (part.begin, part.end)
    elif len(home.kept) % _KEPT_BETWEEN_SWEEPS == 0:
        live_kept(home)
    begin, end = home.kept_bytes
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
    return [each for each in live_kept(home) if _overlap(stream, each.stream)]


def move_from_under(part: Stream) -> Stream | None:
    """Gives new memory to the base of some elements that are about to be overwritten.

    Only the rest is copied. It returns a stream over the old memory, or None if that does not pay.
    """
    base = _core._base(part)
    frame = None if _core._is_shared(base) else _frame_round(part, base)
    if frame is None:
        return None
    old = _core._unscoped(_core.empty_like(base))
    for side in frame:
        old[side] = base[side]
    _core._swap_memory(base, old)
    return old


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
            each.stream = _core._over(each.stream, mirrors.buffers[home], -_origin(home))
    gone = {*threatened}
    home.kept = [reference for reference in home.kept if reference() not in gone]
    home.all_kept = None


def _overlap(a: Any, b: Stream) -> bool:
    return bool(a._overlaps(b, _OVERLAP_EFFORT))


class Mirrors:
    """A buffer for each of some memories, laid out like it, so that any view of it has a mirror."""

    def __init__(self, buffers: dict[Memory, Stream] | None = None) -> None:
        self.buffers = buffers or {}

    def allocate(self, memory: Memory, make: Any = _core.empty) -> None:
        whole = memory.whole
        if _is_like_new(memory):
            buffer = make(whole.twin.shape, whole.twin.dtype, device=whole.twin.device)
        else:
            buffer = make(whole.end - _origin(memory), "uint8", device=whole.twin.device)
        self.buffers[memory] = buffer

    def view(self, use: Use) -> Stream:
        buffer = self.buffers[use.memory]
        if use.layout is use.memory.whole and _is_like_new(use.memory):
            return buffer
        return _core._over(use.layout.twin, buffer, -_origin(use.memory))


def _is_like_new(memory: Memory) -> bool:
    """The fields of a view lie further apart than those of a new stream."""
    return memory.whole.is_contiguous and not (memory.is_argument and memory.whole.twin.dtype.names)


def _origin(memory: Memory) -> int:
    """The byte of the memory at which its mirror starts."""
    return memory.whole.begin if _is_like_new(memory) else memory.whole.begin // 16 * 16
