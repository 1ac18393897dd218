"""Rules for the parts of ps.lib that no kernel's adjoint covers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pystream import _core, lib
from pystream._core import Kernel, Stream
from pystream._gradients import folds
from pystream._gradients.copies import FillsFirst
from pystream._gradients.recording import record
from pystream._gradients.tape import Plan, Request, Share


class _Function(FillsFirst):
    """An operation with rules of its own."""

    def __init__(
        self, name: str, compute: Callable[..., Any], rules: Sequence[Callable[..., Stream]]
    ) -> None:
        self.name, self._compute, self._rules = name, compute, rules
        self.reads = range(1, 1 + len(rules))

    def plan(self, wanted: tuple[int, ...]) -> Plan:
        return Plan((0,), self.reads)

    def run(self, arguments: list[Any]) -> dict[int, Any]:
        with arguments[0].device:  # Without their notes, the streams can be lent to a BLAS.
            self._compute(*map(_core._without_note, arguments))
        return {0: arguments[0]}

    def pull_back(self, request: Request) -> list[Share]:
        seed, inputs = request.seeds[0], [*map(request.before, self.reads)]
        with seed.device:
            return [(i, self._rules[i - 1](seed, *inputs), None) for i in request.wanted]


def apply(
    name: str,
    compute: Callable[..., Any],
    rules: Sequence[Callable[..., Stream]],
    *streams: Stream,
) -> None:
    """Calls `compute(result, *inputs)`, which fills a new stream.

    Each input has a rule, `rule(cotangent, *inputs)`, which gives its own cotangent as a new stream
    of a shape to which the input broadcasts.
    """
    record(_Function(name, compute, rules), [*streams])


def multiply(compute: Callable[..., None], product: Stream, a: Stream, b: Stream) -> None:
    """Matrices or stacks of them. A product's rule is two more, by whatever means suits them."""
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    rules = (
        lambda seed, a, b: lib.matmul(seed, folds.conjugate(b).mT),
        lambda seed, a, b: lib.matmul(folds.conjugate(a).mT, seed),
    )
    matrices = product.reshape(*stack, a.shape[-2], b.shape[-1])
    apply("lib.matmul", compute, rules, matrices, a, b)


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
    apply(kernel.name, compute, [rule], result.reshape(kept), x)
    return result


def running_product(kernel: Kernel, x: Stream, result: Stream, axis: int | None) -> Stream:
    def compute(result: Stream, x: Stream) -> Any:
        return kernel.scan(x, result, axis=axis)

    def rule(seed: Stream, x: Stream) -> Any:
        return folds.of_running_product(seed, x.reshape(seed.shape), axis or 0).reshape(x.shape)

    apply(kernel.name, compute, [rule if x.size else lambda _, x: x], result, x)
    return result
