"""Bringing streams into the shapes that kernels take."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

import pystream as ps
from pystream.lib._common import kernels


def axis_last(ndim: int, axis: int) -> tuple[int, ...]:
    """The permutation that moves one axis to the end."""
    return (*range(axis), *range(axis + 1, ndim), axis)


def permuted(x: ps.Stream, order: tuple[int, ...]) -> ps.Stream:
    """A new stream with the axes of x in this order."""
    if order != (1, 0) or x.size == 0:
        return x.transpose(order).copy()
    result = ps.empty(x.shape[::-1], x.dtype)
    for source, target in numbers_of(x, result):
        kernels("indexing", source.dtype).transpose_matrix(source, target)
    return result


def numbers_of(*streams: ps.Stream, fields: Sequence[str] = ()) -> Iterator[tuple[ps.Stream, ...]]:
    """Views of each number in the records of some like streams, or else the streams themselves."""
    for name in fields or streams[0].dtype.names or ():
        for within in np.ndindex(streams[0].dtype[name].shape):
            yield from numbers_of(*(stream[name][(..., *within)] for stream in streams))
    if not streams[0].dtype.names:
        yield streams
