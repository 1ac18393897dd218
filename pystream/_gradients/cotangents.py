"""The cotangents of a way back. Where a memory has no buffer, they are zero."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from pystream import _core
from pystream._compile import compile
from pystream._core import Stream
from pystream._gradients.memory import Layout, Memory, Use, has_floats
from pystream._gradients.mirrors import Mirrors
from pystream._language.dtypes import DType, brook_type
from pystream._language.module import Module
from pystream.lib._common import kernels

# Slices for the leading axes, or None for every element.
Region: TypeAlias = tuple[slice, ...] | None

_SHARES_BEFORE_A_PILE = 3
_MOST_PILES = 4  # Each is as large as a step's result.

# These take a region as their domain, and so merge with the adjoint that has the same.
_SOURCE = """
kernel void add(T share<>, out T total<>) { total += share; }
kernel void clear(out T total<>) { total = 0; }
"""


@functools.cache
def _kernels(dtype: DType) -> Module:
    return compile(_SOURCE, defines={"T": brook_type(dtype)})


def _suits_kernels(stream: Stream) -> bool:
    return stream.dtype.kind == "f" and (stream.device.supports_double or stream.dtype.itemsize < 8)


class Cotangents(Mirrors):
    def __init__(self) -> None:
        super().__init__()
        self._borrowed: dict[Memory, Stream] = {}
        self._piles: dict[Memory, tuple[Use, Stream]] = {}  # See _pile_up.
        self._broadcasts: dict[Memory, int] = {}

    def view(self, use: Use) -> Stream:
        if use.memory in self._piles:
            number, pile = self._piles.pop(use.memory)
            del self._broadcasts[use.memory]
            _add_numbers(_with_rank(super().view(number), pile.ndim), pile)
        return super().view(use)

    def drop(self, memory: Memory) -> None:
        self.buffers.pop(memory, None)
        self._piles.pop(memory, None)

    def adopt(self, use: Use, share: Stream) -> None:
        """Adds a share that nothing else will use. If it can, that becomes the sum."""
        whole, layout = use.memory.whole, Layout(share)
        is_alike = use.layout is whole and whole.is_contiguous and layout.is_contiguous
        if is_alike and layout.begin == 0 and self.is_first(use):
            self.buffers[use.memory] = share
        else:
            self.add(use, share)

    def borrow(self, use: Use, share: Stream) -> None:
        """The same for one that will not change, which stands as the sum only until the next."""
        self.adopt(use, share)
        if self.buffers.get(use.memory) is share:
            self._borrowed[use.memory] = share

    def find(self, use: Use) -> Stream | None:
        return self.view(use) if use.memory in self.buffers else None

    def running(self, use: Use) -> Stream:
        """The sum so far, to be added to."""
        if use.memory not in self.buffers:
            self.allocate(use.memory, _core.zeros)
        elif self._borrowed.pop(use.memory, None) is self.buffers[use.memory]:
            self.buffers[use.memory] = self.buffers[use.memory].copy()
        return self.view(use)

    def is_first(self, use: Use) -> bool:
        """Whether a share for these elements would be all of their memory's cotangent so far."""
        return use.is_whole and use.memory not in self.buffers and not use.layout.twin.dtype.names

    def first(self, use: Use) -> Stream:
        """An undefined stream, to be filled with such a share."""
        self.allocate(use.memory)
        return self.view(use)

    def take(self, whole: Use) -> Stream:
        """All of a memory's, as a stream of its own."""
        view = self.running(whole)
        return view if view is self.buffers.pop(whole.memory) else view.copy()

    def clear(self, use: Use, region: Region = None) -> None:
        if use.is_whole and region is None:
            self.drop(use.memory)
        if use.memory not in self.buffers:
            return
        view = self.running(use)
        if region and _suits_kernels(view):
            _kernels(view.dtype).clear(view, domain=region)
        else:
            (view[region] if region else view).fill(np.zeros((), view.dtype))

    def add(self, use: Use, share: Stream, region: Region = None) -> None:
        """Adds a share of a shape to which the use broadcasts. Only its region counts."""
        if not share.size:
            return
        like = use.layout.twin
        is_alike = share.dtype == like.dtype and share.device is like.device
        if is_alike and region is None and self.is_first(use):
            _total(share, like.shape, self.first(use))
            return
        if is_alike and use.memory.whole.twin.size == 1 and self._pile_up(use, share, region):
            return
        target = _with_rank(self.running(use), share.ndim)
        is_alike = is_alike and share.shape == target.shape and not use.layout.repeats
        if is_alike and _suits_kernels(target):
            _kernels(target.dtype).add(share, target, domain=region)
            return
        if region is not None:
            pairs = zip(region, target.shape, strict=False)
            target = target[tuple(part if extent > 1 else slice(None) for part, extent in pairs)]
            share = share[region]
        for field, its_share in float_fields(target, share):
            _add_numbers(_without_repeats(field) if use.layout.repeats else field, its_share)

    def _pile_up(self, number: Use, share: Stream, region: Region) -> bool:
        """Adds the shares of a number that many steps broadcast by element, to be summed once.

        A sum at each step would make folds of the steps' adjoints, and those are slower.
        """
        memory = number.memory
        if share.size == 1 or memory not in self.buffers or not _suits_kernels(share):
            return False
        if memory not in self._piles:
            self._broadcasts[memory] = self._broadcasts.get(memory, 0) + 1
            if self._broadcasts[memory] < _SHARES_BEFORE_A_PILE or len(self._piles) >= _MOST_PILES:
                return False
            self._piles[memory] = number, _core.zeros_like(share)
        _, pile = self._piles[memory]
        if pile.shape == share.shape:
            _kernels(pile.dtype).add(share, pile, domain=region)
        return pile.shape == share.shape


def _with_rank(stream: Stream, rank: int) -> Stream:
    return stream[(None,) * (rank - stream.ndim)] if rank > stream.ndim else stream


def float_fields(target: Stream, share: Stream) -> Iterator[tuple[Stream, Stream]]:
    if target.dtype.names is None:
        yield target, share
    for name in target.dtype.names or ():
        if has_floats(target.dtype[name]):
            yield from float_fields(target[name], share[name])


def _without_repeats(view: Stream) -> Stream:
    """Only a broadcast repeats elements, and it does so by strides of zero."""
    *_, strides = _core._planes(view)[0]
    distinct: Stream = view[tuple(slice(None if stride else 1) for stride in strides)]
    return distinct


def _add_numbers(target: Any, share: Stream) -> None:
    if share.dtype.kind != target.dtype.kind:
        target, share = target.real, share.real
    if not target.device.supports_double and target.real.dtype == np.float64:
        target.set(target.numpy() + _total(share, target.shape).numpy())  # An array's stand-in.
        return
    if share.dtype.itemsize < target.dtype.itemsize:
        share = share.astype(target.dtype)
    share = _total(share, target.shape)
    if share.dtype != target.dtype or share.device != target.device:
        share = _core.stream(share, target.dtype, device=target.device)
    target += share


def _total(share: Stream, shape: tuple[int, ...], out: Stream | None = None) -> Stream:
    """The sum over the axes along which that shape was broadcast."""
    spare = len(shape) - share.ndim
    shape = shape[spare:] if spare > 0 else (1,) * -spare + shape
    axes = tuple(axis for axis, extent in enumerate(shape) if extent != share.shape[axis])
    if axes:
        out = _core.empty(shape, share.dtype, device=share.device) if out is None else out
        sum_of = kernels("statistics", share.dtype).sum_of
        sum_of(share, out._reshape_view(shape), axis=axes, keepdims=True)
    elif out is not None:
        out.set(share)
    return share if out is None else out
