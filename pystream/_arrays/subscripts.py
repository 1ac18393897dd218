"""What a subscript with masks or integer arrays selects, by NumPy's rules."""

from __future__ import annotations

import dataclasses
import math
import operator
from typing import Any

import numpy as np

from pystream import _core
from pystream._core import ArgumentError, BoundsError, ShapeError, Stream
from pystream.array_api import nonzero
from pystream.array_api._common import as_stream
from pystream.lib._index_range import index_range


class SubscriptError(ArgumentError, IndexError):
    """A subscript of the wrong type, for which NumPy raises IndexError."""


@dataclasses.dataclass
class Selection:
    """Neighbouring axes of a view, from `first` on, and the masks and arrays that index them."""

    view: Stream
    first: int
    arrays: list[Any]
    axes: list[int]  # For each array, the stream's axis at which it stands.

    @property
    def before(self) -> tuple[int, ...]:
        return self.view.shape[: self.first]

    @property
    def after(self) -> tuple[int, ...]:
        return self.view.shape[self.first + sum(map(_axes_taken, self.arrays)) :]

    @property
    def has_only_masks(self) -> bool:
        return all(map(_is_mask, self.arrays))


@dataclasses.dataclass
class Places:
    """A selection as streams of indices from 0, one for each axis of `view` from `first` on."""

    view: Stream
    first: int
    indices: list[Stream]
    picked: tuple[int, ...]  # The shape to which they broadcast.

    @property
    def extents(self) -> tuple[int, ...]:
        return self.view.shape[self.first : self.first + len(self.indices)]

    @property
    def after(self) -> tuple[int, ...]:
        return self.view.shape[self.first + len(self.indices) :]

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the selected elements."""
        return (*self.view.shape[: self.first], *self.picked, *self.after)


def parse(key: Any) -> tuple[Any, ...]:
    """The parts of a subscript, each an int, a slice, None, Ellipsis, a stream or an array."""
    return tuple(map(_parse_item, key if isinstance(key, tuple) else (key,)))


def _parse_item(item: Any) -> Any:
    if item is None or item is Ellipsis or isinstance(item, slice):
        return item
    item = _core._borrow(item)
    if not isinstance(item, (Stream, bool, np.bool_)):
        try:
            return operator.index(item)
        except TypeError:
            pass
    array = item if isinstance(item, Stream) else np.asarray(item)
    if array.size == 0 and isinstance(item, (list, tuple, range)):
        return array.astype(np.int64)
    if array.dtype.kind not in "biu":
        got = type(item).__name__ + (f" of {array.dtype}" if array.ndim or array is item else "")
        remedy = "; take fields one at a time" if array.dtype.kind == "U" else ""
        raise SubscriptError(
            "a stream is indexed by integers, slices, ..., None, masks, arrays of integers or a "
            f"field's name, not by {got}{remedy}"
        )
    return array


def is_array(item: Any) -> bool:
    return isinstance(item, (Stream, np.ndarray))


def _is_mask(item: Any) -> bool:
    return is_array(item) and item.dtype.kind == "b"


def _axes_taken(item: Any) -> int:
    if item is None or item is Ellipsis:
        return 0
    return int(item.ndim) if _is_mask(item) else 1


def select(stream: Stream, items: tuple[Any, ...]) -> Selection:
    """Takes the view that the other items name, and brings together the axes that arrays index."""
    plain: list[Any] = []
    arrays, axes = [], []
    indexed: list[int] = []  # Axes of the view.
    unnamed = stream.ndim - sum(map(_axes_taken, items))
    axis = view_axis = 0
    for item in items:
        taken = unnamed if item is Ellipsis else _axes_taken(item)
        if is_array(item):
            # A 0-d mask indexes a new axis of one element.
            plain += [slice(None)] * taken or [None]
            array = as_stream(item, device=stream.device) if _is_mask(item) else item
            arrays.append(array if taken else array[None])
            axes.append(axis)
            indexed += range(view_axis, view_axis + (taken or 1))
            view_axis += taken or 1
        else:
            plain.append(item)
            view_axis += 1 if item is None else 0 if isinstance(item, int) else taken
        axis += taken
    view = stream[tuple(plain)]
    first = indexed[0] if _stand_together(items) else 0
    others = [number for number in range(view.ndim) if number not in indexed]
    selection = Selection(
        view.transpose(others[:first] + indexed + others[first:]), first, arrays, axes
    )
    _check_masks(selection)
    return selection


def _stand_together(items: tuple[Any, ...]) -> bool:
    """Whether the arrays and integers are adjacent. If not, NumPy puts the picked axes first."""
    spots = [n for n, item in enumerate(items) if is_array(item) or isinstance(item, int)]
    return spots[-1] - spots[0] == len(spots) - 1


def _check_masks(selection: Selection) -> None:
    extents = iter(selection.view.shape[selection.first :])
    for array, first_axis in zip(selection.arrays, selection.axes, strict=True):
        for axis, length in enumerate(array.shape if _is_mask(array) else [0], first_axis):
            extent = next(extents)
            if length not in (extent, 0):  # NumPy lets an empty mask pass.
                raise BoundsError(
                    f"a mask of shape {array.shape} does not match axis {axis}, of extent {extent}"
                )


def locate(selection: Selection) -> Places:
    """Waits for the device, to count what masks select and to check streams of indices."""
    view, arrays = _with_flat_mask(selection)
    indices: list[Any] = []
    unchecked = []
    for array, axis in zip(arrays, selection.axes, strict=True):
        if _is_mask(array):
            indices += nonzero(array)
        else:
            unchecked.append((len(indices), axis))
            indices.append(array)
    picked = _common_shape(indices)
    for n, axis in unchecked:
        if math.prod(picked) or not indices[n].ndim:  # Where nothing is picked, NumPy checks less.
            indices[n] = _from_start(indices[n], axis, view.shape[selection.first + n])
    on_device = [as_stream(index, device=view.device) for index in indices]
    return Places(view, selection.first, on_device, picked)


def _common_shape(indices: list[Any]) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(*(index.shape for index in indices))
    except ValueError:
        shapes = " and ".join(str(index.shape) for index in indices)
        raise BoundsError(f"indices of shapes {shapes} do not broadcast together") from None


def _with_flat_mask(selection: Selection) -> tuple[Stream, list[Any]]:
    """Merges the axes of a lone mask if a view can, so that it needs one stream of indices."""
    mask, *others = selection.arrays
    if not others and _is_mask(mask) and mask.ndim > 1 and mask.size:
        try:
            flat = selection.view._reshape_view(*selection.before, mask.size, *selection.after)
            return flat, [mask.reshape(-1)]
        except ShapeError:
            pass
    return selection.view, selection.arrays


def _from_start(indices: Any, axis: int, extent: int) -> Any:
    """The indices with the negative ones counted from the start. Raises if any is out of range."""
    least, greatest = index_range(indices)
    for index in least, greatest:
        if not -extent <= index < extent:
            raise BoundsError(f"index {index} is out of range for axis {axis}, of extent {extent}")
    if least >= 0:
        return indices
    wide = indices.astype(np.int64, copy=False)
    return np.where(wide < 0, wide + extent, wide)
