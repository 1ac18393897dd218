"""Matrix products by cuBLAS, on a cuda device."""

from __future__ import annotations

import ctypes
import functools
import importlib
import math
from typing import Any

import numpy as np

import pystream as ps
from pystream import _core

# Terms in all the products. With fewer, ending fusion costs too much.
_FEWEST_TERMS = 1 << 20
# cuBLAS adds its terms in turn, so in single precision a long inner axis goes in parts.
_LONGEST_SUM, _MOST_PARTS = 1024, 64
_LETTERS = {"f": "S", "d": "D", "F": "C", "D": "Z"}
_ALLOCATION_FAILED = 3

_Layout = tuple[int, tuple[int, ...]]  # An address, and strides in bytes.


@functools.cache
def _library() -> ctypes.PyDLL | None:
    try:
        found = importlib.import_module("cuda.pathfinder").load_nvidia_dynamic_lib("cublas")
    except (ImportError, RuntimeError):
        return None
    return ctypes.PyDLL(found.abs_path)


def _check(status: int) -> None:
    if status:
        kind = ps.OutOfMemoryError if status == _ALLOCATION_FAILED else ps.DeviceError
        raise kind(f"lib.matmul: cuBLAS failed with status {status}")


@functools.cache
def _handle(library: ctypes.PyDLL, device: ps.Device) -> ctypes.c_void_p:
    """For the context that is current, and its default stream."""
    handle = ctypes.c_void_p()
    _check(library.cublasCreate_v2(ctypes.byref(handle)))
    return handle


def _is_matrix(shape: tuple[int, ...], layout: _Layout, size: int) -> bool:
    """Whether its rows or its columns are dense, and its elements aligned, as cuBLAS needs."""
    address, strides = layout
    return any(
        strides[along] == size and shape[along] * size <= strides[across] < size << 31
        for along, across in ((1, 2), (2, 1))
    ) and not any(step % size for step in (address, *strides))


def _operand(layout: _Layout, size: int, axis: int, start: int) -> list[Any]:
    """cuBLAS's four arguments for it, from `start` on along the inner axis."""
    address, strides = layout
    return [
        strides[2] != size,
        ctypes.c_void_p(address + start * strides[axis]),
        max(strides[1:]) // size,
        ctypes.c_int64(strides[0] // size),
    ]


def _queue(library: ctypes.PyDLL, streams: list[ps.Stream], *layouts: _Layout) -> bool:
    """cuBLAS goes by columns, so this asks it for the product's transpose."""
    product, a, b = streams
    (count, height, width), inner, size = product.shape, a.shape[2], a.dtype.itemsize
    places = [
        (at, (step[0] * (s.shape[0] > 1), *step[1:]))
        for s, (at, step) in zip(streams, layouts, strict=True)
    ]
    if not all(_is_matrix(s.shape, place, size) for s, place in zip(streams, places, strict=True)):
        return False
    gemm = library[f"cublas{_LETTERS[a.dtype.char]}gemmStridedBatched"]
    zero, one = (np.array([number], a.dtype).ctypes for number in (0, 1))
    part = _LONGEST_SUM if a.dtype.char in "fF" else inner
    for start in range(0, inner, part):
        turns_b, *first = _operand(places[2], size, 1, start)
        turns_a, *second = _operand(places[1], size, 2, start)
        shape = width, height, min(part, inner - start)
        result = one if start else zero, *_operand(places[0], size, 0, 0)[1:]
        _check(
            gemm(
                _handle(library, a.device),
                turns_b,
                turns_a,
                *shape,
                one,
                *first,
                *second,
                *result,
                count,
            )
        )
    return True


def multiply(a: ps.Stream, b: ps.Stream, product: ps.Stream) -> bool:
    """Fills `product`, which is new, unless cuBLAS is missing or does not suit."""
    count, inner = math.prod(product.shape[:-2]), a.shape[-1]
    suits = (
        a.device.backend == "cuda"
        and a.dtype.char in _LETTERS
        and product.size * inner >= _FEWEST_TERMS
        and 1 < inner <= _LONGEST_SUM * _MOST_PARTS
        and min(product.shape[-2:]) > 1
        and max(count, *product.shape[-2:]) < 1 << 31
        and all(math.prod(each.shape[:-2]) in (1, count) for each in (a, b))
    )
    if not suits or (library := _library()) is None:
        return False
    result, *operands = (each.reshape((-1, *each.shape[-2:])) for each in (product, a, b))

    def run(*streams: ps.Stream) -> bool | None:
        return _core._lend_for_call(functools.partial(_queue, library, list(streams)), *streams)

    has_run = run(result, *operands)
    return bool(run(result, *(each.copy() for each in operands)) if has_run is False else has_run)
