"""What a Dask worker runs. No task changes its inputs, so any can be run again after a loss."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from pystream._blocks import merges
from pystream._blocks.call import Shape, as_returned
from pystream._blocks.plan import Block
from pystream._core import Device, Kernel, ShapeError, _BlockQueue, device, devices
from pystream.dask._stencils import join, part_of


def worker_device() -> Device:
    """The current device. Numbered workers take turns among its twins, unless one was named."""
    current = device()
    try:
        number = sys.modules["distributed"].get_worker().name
    except (KeyError, ValueError):
        return current
    if not isinstance(number, int) or os.environ.get("PYSTREAM_DEVICE"):
        return current
    twins = [each for each in devices() if each.name == current.name]
    return twins[number % len(twins)]


@dataclass(frozen=True)
class Binding:
    """A kernel with the arguments that travel inside a task, and the places of those that do not.

    Unpickling a kernel gives the one that the process already has, so a worker builds it once.
    """

    kernel: Kernel
    values: tuple[Any, ...]  # By parameter.
    indices: tuple[int, ...]
    results: tuple[int, ...]

    def arguments(self, arrays: list[Any]) -> list[Any]:
        passed = dict(zip(self.indices, arrays, strict=True))
        return [passed.get(index, value) for index, value in enumerate(self.values)]


def run_block(
    binding: Binding,
    block: Block,
    peeled: Sequence[Block],
    is_partial: bool,
    arrays: list[Any],
    initial: Any = None,
) -> Any:
    """Runs the block, or else the blocks into which it was `peeled`. Returns the call's results."""
    arguments = binding.arguments(arrays)
    with closing(_BlockQueue(binding.kernel, worker_device(), False)) as queue:
        queue.open([])
        for each in peeled or [block]:
            own = [*map(part_of, arguments, block.regions, each.regions)] if peeled else arguments
            slot = queue.upload(each, own, initial, is_partial, False)
            queue.launch(slot)
            pushes = queue.collect(slot)
    results = [arguments[index] for index in binding.results]
    return as_returned([pushes.pop(0) if each is None else each for each in results])


def merge_folds(
    binding: Binding,
    shape: Shape,
    is_last: bool,
    arrays: list[Any],
    partials: list[Any],
    initial: Any = None,
) -> Any:
    arguments = binding.arguments(arrays)
    columns = partials if len(binding.results) > 1 else [[each] for each in partials]
    with closing(_BlockQueue(binding.kernel, worker_device(), False)) as queue:
        queue.open([])
        merges.merge_folds(queue, arguments, columns, shape, initial, is_last)
    return as_returned([arguments[index] for index in binding.results])


def merge_scatters(combiner: str, copies: list[Any]) -> Any:
    merged = np.array(copies[0])
    merges.merge_scatters(combiner, merged, copies[1:])
    return merged


def literal(value: Any) -> Any:
    """Within a partial, it keeps Dask from reading a value as a key or a task."""
    return value


def joined(shape: Shape, grid: list[Any]) -> Any:
    """Dask does not check that chunks have the shapes that were declared for them."""
    array = join(grid)
    if np.shape(array) != shape:
        raise ShapeError(
            f"expected a block of shape {shape}, as its Dask array declares, got {np.shape(array)}"
        )
    return array


def cut(slices: tuple[slice, ...], chunk: Any) -> Any:
    """A copy, so that a thin halo does not keep its whole chunk in memory."""
    return np.array(chunk[slices], subok=True)


def drop_axes(axes: tuple[int, ...], fold: Any) -> Any:
    return np.squeeze(fold, axes)[()]
