"""What is known of streams' memory: whether it depends on an argument, and by what names."""

from __future__ import annotations

import functools
import threading
import weakref
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

from pystream import _core
from pystream._core import GradientError, Stream, _note
from pystream._language.dtypes import DType

if TYPE_CHECKING:
    from pystream._gradients.kept import Kept
    from pystream._gradients.originals import Original
    from pystream._gradients.tape import Tape

Tapes: TypeAlias = "frozenset[Tape]"

NO_TAPES: Tapes = frozenset()
open_tapes: set[Tape] = set()
# Threads may write parts of one memory, so a write and its bookkeeping must not be parted.
write_lock = threading.RLock()

_OVERLAP_EFFORT = 1000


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
        return self.twin.nbytes == other.twin.nbytes and not self.repeats


class Memory:
    """The *note* that a stream carries, and shares with its views.

    An argument of a gradient is a view with a note of its own, since the function may also reach
    the same elements by another *name*, as a constant or as another argument.
    """

    # Most notes never change these.
    tapes = NO_TAPES  # Those on whose arguments some of it depends.
    is_argument = False
    view: weakref.ref[Stream]  # Of an argument: the stream that the function gets.
    is_stand_in = False  # The plain call would have an array or a number in its place.
    is_number = False
    original: Original | None = None  # The argument of which it is a copy.
    segment: object = None  # The checkpoint that could compute it again.
    stale: dict[object, tuple[Layout, Tapes]] | None = None  # What other names have written.
    # The rest are for a base.
    is_frozen = False  # Another library could write it, but will not.
    names: weakref.WeakSet[Memory] | None = None
    kept: tuple[()] | list[weakref.ref[Kept]] = ()  # What shares it.
    kept_bytes = (0, 0)  # Bounds on those.
    all_kept: weakref.ref[Kept] | None = None  # The one among them that is all of it.

    def __init__(self, stream: Stream) -> None:
        self.whole = Layout(stream)
        self.is_like_new = self.whole.is_contiguous  # A new stream would be laid out like it.

    def layout_of(self, stream: Stream) -> Layout:
        """Of a stream that has this note."""
        is_all = _core._base(stream) is stream or (self.is_argument and self.view() is stream)
        return self.whole if is_all else Layout(stream)

    def live_tapes(self) -> Tapes:
        return self.tapes if self.tapes <= open_tapes else self.tapes & open_tapes


def memory_of(stream: Stream) -> Memory:
    memory: Memory | None = _note(stream)
    if memory is None:
        base = _core._base(stream)
        return _core._set_note(base, Memory(base))  # type: ignore[no-any-return]
    return memory


def home_of(stream: Stream) -> Memory:
    """The note of its base, even if it goes by another name."""
    return memory_of(_core._base(stream))


def frozen(stream: Stream) -> Stream:
    """Promises that no other library will write the memory, so that it need not be copied."""
    home_of(stream).is_frozen = True
    return stream


def may_change_unseen(stream: Stream) -> bool:
    """Even an array that is read-only may be a view of one that is not."""
    return _core._is_shared(stream) and not home_of(stream).is_frozen


def rename(stream: Stream) -> Stream:
    """A view of all of it, with a note of its own."""
    view, home = _core._unscoped(stream[...]), home_of(stream)
    _core._set_note(view, None)
    name = _core._set_note(view, Memory(view))
    name.is_argument, name.view = True, weakref.ref(view)
    if _core._base(stream) is stream:
        name.whole = home.whole
    if stream.dtype.names:  # The fields of a view lie further apart than those of a new stream.
        name.is_like_new = False
    home.names = home.names or weakref.WeakSet()
    home.names.add(name)
    return view


def depends(value: object) -> bool:
    """Whether it is a stream with floats that depend on an argument of an unfinished gradient."""
    memory = _note(value)
    return bool(memory and memory.live_tapes()) and has_floats(value.dtype)  # type: ignore[attr-defined]


class Use:
    """Some elements of a memory, and the tapes that it was on at the time."""

    __slots__ = ("is_whole", "layout", "memory", "tapes")

    def __init__(self, stream: Stream, takes_all: bool = False) -> None:
        self.memory = memory = _note(stream) or memory_of(stream)
        self.tapes = memory.live_tapes()
        self.layout = layout = memory.whole if takes_all else memory.layout_of(stream)
        self.is_whole = layout is memory.whole or layout.covers(memory.whole)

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


def overlap(a: Any, b: Stream) -> bool:
    return bool(a._overlaps(b, _OVERLAP_EFFORT))


def check_name(stream: Stream, memory: Memory) -> None:
    """Raises if the stream has been written by another name, which its note knows nothing of."""
    for key, (layout, tapes) in list((memory.stale or {}).items()):
        if tapes.isdisjoint(open_tapes):
            memory.stale.pop(key, None)  # type: ignore[union-attr]
        elif overlap(stream, _core._over(layout.twin, stream)):
            refuse_other_name(repr(stream))


def refuse_other_name(what: str) -> NoReturn:
    raise GradientError(
        f"{what} has been written by another name: an argument of the gradient shares memory with "
        "another, or with something that the function reaches directly; pass a copy() of it"
    )


def note_write(stream: Stream, memory: Memory) -> None:
    """Tells the stream's other names, once its own note has the tapes of the new values."""
    memory.segment = None
    home = home_of(stream) if memory.is_argument else memory
    for other in (home, *home.names) if home.names else ():
        if other is not memory:
            other.segment = None
            if tapes := memory.live_tapes() | other.live_tapes():
                other.stale = other.stale or {}
                other.stale[(stream.shape, *_core._planes(stream))] = Layout(stream), tapes
