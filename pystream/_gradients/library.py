"""Rules for the parts of ps.lib that no kernel's adjoint covers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from pystream import _core, lib
from pystream._core import Kernel, Stream
from pystream._gradients import copies, folds


def multiply(compute: Callable[..., None], product: Stream, a: Stream, b: Stream) -> None:
    """Matrices or stacks of them. A product's rule is two more, by whatever means suits them."""
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    rules = (
        lambda seed, a, b: lib.matmul(seed, folds.conjugate(b).mT),
        lambda seed, a, b: lib.matmul(folds.conjugate(a).mT, seed),
    )
    matrices = product.reshape(*stack, a.shape[-2], b.shape[-1])
    copies.apply("lib.matmul", compute, rules, matrices, a, b)


def has_rule(kernel: Kernel, x: Stream) -> bool:
    """These kernels of statistics.br keep their order, and so have no adjoint."""
    return kernel.name.endswith("_or_nan") or (kernel.name == "product_of" and x.dtype.kind == "c")


def fold(
    kernel: Kernel, x: Stream, axes: tuple[int, ...], shape: tuple[int, ...], initial: Any
) -> Stream:
    kept = [1 if axis in axes else extent for axis, extent in enumerate(x.shape)]
    number = complex(*initial) if type(initial) is tuple else initial

    def compute(result: Stream, x: Stream) -> Any:
        return kernel(x, result, axis=axes, keepdims=True, initial=initial)

    def of_product(seed: Stream, x: Stream) -> Any:
        return folds.of_product(seed, x, axes, number) if x.size else x

    def of_extreme(seed: Stream, x: Stream) -> Any:
        best = compute(_core.empty_like(seed), x)
        return folds.share_among(seed, (x == best) | (x != x), axes)  # noqa: PLR0124

    result = _core.empty(shape, x.dtype)
    rule = of_product if kernel.name == "product_of" else of_extreme
    copies.apply(kernel.name, compute, [rule], result.reshape(kept), x)
    return result


def running_product(kernel: Kernel, x: Stream, result: Stream, axis: int | None) -> Stream:
    def compute(result: Stream, x: Stream) -> Any:
        return kernel.scan(x, result, axis=axis)

    def rule(seed: Stream, x: Stream) -> Any:
        return folds.of_running_product(seed, x.reshape(seed.shape), axis or 0).reshape(x.shape)

    copies.apply(kernel.name, compute, [rule if x.size else lambda _, x: x], result, x)
    return result
