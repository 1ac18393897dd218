"""Buffers that are laid out like streams' memory, so that any view of that has a mirror."""

from __future__ import annotations

from collections.abc import Callable

from pystream import _core
from pystream._core import Stream
from pystream._gradients.memory import Memory, Use


class Mirrors:
    """A buffer for each of some memories."""

    def __init__(self, buffers: dict[Memory, Stream] | None = None) -> None:
        self.buffers = buffers or {}

    def allocate(self, memory: Memory, make: Callable[..., Stream] = _core.empty) -> None:
        whole = memory.whole
        if memory.is_like_new:
            buffer = make(whole.twin.shape, whole.twin.dtype, device=whole.twin.device)
        else:
            buffer = make(whole.end - _origin(memory), "uint8", device=whole.twin.device)
        self.buffers[memory] = buffer

    def view(self, use: Use) -> Stream:
        if use.layout is use.memory.whole and use.memory.is_like_new:
            return self.buffers[use.memory]
        return self.over(use.layout.twin, use.memory)

    def over(self, layout: Stream, memory: Memory) -> Stream:
        return _core._over(layout, self.buffers[memory], -_origin(memory))


def _origin(memory: Memory) -> int:
    """The byte of the memory at which its mirror starts."""
    return memory.whole.begin if memory.is_like_new else memory.whole.begin // 16 * 16
