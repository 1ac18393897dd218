"""Where the evaluator keeps variables, and the rules for subscripts."""

from dataclasses import dataclass, replace

import numpy as np

from . import exact
from .kinds import Vector


class UndefinedError(Exception):
    """The kernel races or does not end, so it has no one right answer."""


@dataclass
class Cell:
    """A variable's storage. `sharers` instances in a row use each entry; 0 means all of them."""

    array: np.ndarray
    sharers: int = 1
    packing: str | None = None  # rounds every store
    owners: np.ndarray | None = None  # of a scatter's elements, to detect races


@dataclass
class Place:
    """For each running instance, one part of a variable."""

    cell: Cell
    array: np.ndarray
    index: tuple
    in_range: np.ndarray
    components: tuple | None = None
    has_bad_index: np.ndarray | bool = False

    @classmethod
    def whole(cls, cell, lanes):
        index = (lanes // cell.sharers,) if cell.sharers else ()
        return cls(cell, cell.array, index, np.ones(len(lanes), bool))

    def subscripted(self, subscript, is_index):
        extent = self.array.shape[len(self.index)]
        index, in_range = _resolve(subscript, extent)
        return replace(
            self,
            index=(*self.index, index),
            in_range=self.in_range & in_range,
            has_bad_index=self.has_bad_index | (is_index & ~in_range),
        )

    def claim(self, lanes, touched):
        """Records who touches a scatter's elements."""
        owners = self.cell.owners
        index = tuple(i[touched] for i in self.index[: owners.ndim])
        before = owners[index]
        owners[index] = lanes[touched]
        if np.any((owners[index] != lanes[touched]) | ((before >= 0) & (before != lanes[touched]))):
            raise UndefinedError("two instances touch one scatter element")

    def _columns(self, kind):
        """The array, with a last axis of components even for a scalar."""
        is_scalar = isinstance(kind, Vector) and self.array.ndim == len(self.index)
        return self.array[..., None] if is_scalar else self.array

    def load(self, kind):
        value = self._columns(kind)[self.index]
        return value[:, list(self.components)] if self.components else value

    def store(self, kind, value, chosen, fold=None):
        """Writes for the chosen instances, or combines with what is there by a ufunc."""
        packing = self.cell.packing
        value = exact.unpack(exact.pack(value[chosen], packing), packing)
        array, index = self._columns(kind), tuple(i[chosen] for i in self.index)
        if self.components:
            index = (*(i[:, None] for i in index), np.array([self.components]))
        if fold:
            fold.at(array, index, value)
        else:
            array[index] = value


def _resolve(subscript, extent):
    """The clamped index that a read uses, and whether a write may go ahead."""
    whole_enough = True
    if subscript.dtype.kind == "f":
        whole_enough = np.abs(subscript - np.rint(subscript)) <= 0.001
        subscript = exact.convert(np.floor(subscript.astype(np.float64) + 0.25), np.int64)
    elif subscript.dtype == np.uint64:
        subscript = np.minimum(subscript, np.uint64(extent))
    subscript = subscript.astype(np.int64)
    index = np.clip(subscript, 0, extent - 1)
    return index, (index == subscript) & whole_enough
