"""What a Dask worker runs. No task changes its inputs, so any can be run again after a loss."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pystream._blocks import blocks
from pystream._core import Device, Kernel, device, devices, scope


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
    """A kernel with the arguments that travel inside a task, and the names of those that do not.

    Unpickling a kernel gives the one that the process already has, so a worker builds it once.
    """

    kernel: Kernel
    values: dict[str, Any]
    names: tuple[str, ...]

    def arguments(self, arrays: list[Any]) -> dict[str, Any]:
        return {**self.values, **dict(zip(self.names, arrays, strict=True))}


def run_block(
    run: Callable[..., Any],
    binding: Binding,
    place: dict[str, Any],
    arrays: list[Any],
    initial: Any = None,
) -> Any:
    seed = {} if initial is None else {"initial": initial}
    with worker_device(), scope():
        return run(binding.kernel, binding.arguments(arrays), **place, **seed)


def merge_folds(
    binding: Binding, is_last: bool, arrays: list[Any], partials: list[Any], initial: Any = None
) -> Any:
    with worker_device(), scope():
        return blocks.merge(binding.kernel, partials, binding.arguments(arrays), initial, is_last)


def merge_scatters(combiner: np.ufunc, targets: list[Any]) -> Any:
    merged = np.array(targets[0])
    for target in targets[1:]:
        for own, other in zip(_components(merged), _components(target), strict=True):
            with np.errstate(all="ignore"):  # As on the device, an overflow is no warning.
                combiner(own, other, out=own)
    return merged


def _components(target: Any) -> list[Any]:
    """A kernel takes the least of each part of a complex number, where NumPy takes one of two."""
    return [target.real, target.imag] if np.iscomplexobj(target) else [target]


def literal(value: Any) -> Any:
    """Within a partial, it keeps Dask from reading a value as a key or a task."""
    return value


def cut(slices: tuple[slice, ...], chunk: Any) -> Any:
    """A copy, so that a thin halo does not keep its whole chunk in memory."""
    return np.array(chunk[slices], subok=True)


def drop_axes(axes: tuple[int, ...], fold: Any) -> Any:
    return np.squeeze(fold, axes)[()]
