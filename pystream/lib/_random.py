"""Streams of random numbers, from random_fill.br."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

import pystream as ps
from pystream.lib._common import FLOAT32, FLOAT64, Array, Call, ChoiceError, kernels

_Size: TypeAlias = int | Sequence[int] | None
_Seed: TypeAlias = "int | Sequence[int] | np.random.SeedSequence | None"
_BLOCK_BYTES = 32


def random(
    size: _Size = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    *,
    seed: _Seed = None,
) -> Any:
    """A stream of uniform numbers, at least 0 and less than 1. With no size, one number.

    They are those of `numpy.random.Generator(numpy.random.Philox(seed)).random(size, dtype)`, on
    every device. The dtype is float64 (the default) or float32. With no seed, each call differs.
    """
    return _draw("random", "uniform_blocks", size, dtype, out, seed)


def standard_normal(
    size: _Size = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    *,
    seed: _Seed = None,
) -> Any:
    """Normal numbers with mean 0 and deviation 1, made from the pairs that `random` gives."""
    return _draw("standard_normal", "normal_blocks", size, dtype, out, seed)


def _draw(
    name: str, kernel: str, size: _Size, dtype: DTypeLike | None, out: Array | None, seed: _Seed
) -> Any:
    with Call(name, out) as call:
        call.gives_streams = True
        target = None if out is None else call.writable("out", out)
        if target is not None:
            size = target.shape if size is None else size
            dtype = target.dtype if dtype is None else dtype
        wanted = call.dtype("dtype", FLOAT64 if dtype is None else dtype)
        call.choice("dtype", wanted.name, [FLOAT32.name, FLOAT64.name])
        # Narrowing could round a number up to 1.
        if target is not None and target.dtype != wanted:
            raise ps.ArgumentError(
                f"{call.name}: expected 'out' to be {wanted}, got {target.dtype}"
            )
        try:
            key = np.random.Philox(seed).state["state"]["key"]
        except (TypeError, ValueError) as error:
            raise ChoiceError(
                f"{call.name}: expected 'seed' to be integers that are not negative, got {seed!r}"
            ) from error
        macros = {"RANDOM_IN_DOUBLES": 1} if wanted == FLOAT64 else {}
        fill = kernels("random_fill", **macros)[kernel]
        numbers = ps.empty(() if size is None else size, wanted)
        flat, block = numbers.reshape(numbers.size), _BLOCK_BYTES // wanted.itemsize
        whole, rest = divmod(flat.size, block)
        halves = flat[: whole * block].reshape(whole, 2, block // 2)
        fill(key, 0, halves[:, 0], halves[:, 1])
        if rest:
            # A single block would be a layout of its own, with a kernel to build.
            halves = ps.empty((2, 2, block // 2), wanted)
            fill(key, whole, halves[:, 0], halves[:, 1])
            flat[-rest:] = halves.reshape(-1)[:rest]
        return call.result(numbers, out, scalar=size is None)
