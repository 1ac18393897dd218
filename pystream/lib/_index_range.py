"""The least and the greatest of some indices, which are remembered until their stream changes.

To find them is to wait for the device. A loop that uses the same indices at every step then waits
only once, so its steps can be fused.
"""

from __future__ import annotations

import weakref

import pystream as ps
from pystream.lib._common import Array, kernels

_known: weakref.WeakKeyDictionary[ps.Stream, tuple[int, int, int]] = weakref.WeakKeyDictionary()


def index_range(indices: Array) -> tuple[int, int]:
    """There must be at least one index."""
    if not isinstance(indices, ps.Stream):
        return int(indices.min()), int(indices.max())
    version, known = indices._version, _known.get(indices)
    if known and known[0] == version:
        return known[1:]
    least, greatest = map(int, kernels("indexing", LIB_INDEX=indices.dtype).index_range(indices))
    if version is not None:
        _known[indices] = version, least, greatest
    return least, greatest
