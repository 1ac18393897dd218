"""The public functions."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

import numpy as np

from pystream import _core
from pystream._core import ArgumentError, GradientError, Stream
from pystream._gradients import checkpoints, copies, nests, stand_ins
from pystream._gradients.arguments import is_differentiable
from pystream._gradients.memory import open_tapes
from pystream._gradients.numbers import Number, value_of
from pystream._gradients.recording import record
from pystream._gradients.runs import Run

_P = ParamSpec("_P")
_R = TypeVar("_R")


def _check_function(name: str, function: object) -> None:
    if not callable(function):
        raise ArgumentError(
            f"{name}: expected a function, got {type(function).__name__}; pass the function "
            "without calling it"
        )


def _read_argnums(argnums: Any) -> list[int]:
    try:
        return [*map(operator.index, argnums if isinstance(argnums, Sequence) else [argnums])]
    except TypeError:
        raise ArgumentError(
            f"expected argnums= to be an int or a tuple of ints, got {argnums!r}"
        ) from None


def _places(argnums: list[int], count: int) -> list[int]:
    if not all(-count <= number < count for number in argnums):
        raise ArgumentError(
            f"argnums={argnums} names an argument that is not among the {count} that were passed "
            "by position"
        )
    return [number % count for number in argnums]


def _check_floats(place: int, argument: Any) -> None:
    if not any(map(is_differentiable, nests.leaves(argument))):
        raise GradientError(
            f"cannot differentiate with respect to argument {place}, {argument!r:.80}, which has "
            "no floats; write 2.0 for 2, convert it with astype(), or leave it out of argnums="
        )


def _scalar_in(has_aux: bool, returned: Any) -> Any:
    if has_aux and not (isinstance(returned, (tuple, list)) and len(returned) == 2):
        raise ArgumentError(
            f"with has_aux=True, expected the function to return a pair, got {returned!r:.80}"
        )
    result = returned[0] if has_aux else returned
    value = value_of(result)
    is_array = isinstance(value, (Stream, np.ndarray, np.generic))
    if not (value.shape == () and value.dtype.kind == "f" if is_array else type(value) is float):
        raise GradientError(
            f"expected the function to return one real float, got {result!r:.80}; sum it, or use "
            "ps.vjp"
        )
    return result


def value_and_grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """A function that gives the value of `function`, and its gradient as `grad` does.

    With `has_aux=True` it gives `(value, aux), gradient`.
    """
    return _differentiator(function, argnums, has_aux, gives_value=True)


def grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """A function that gives the gradient of `function`, whose result is one real number.

    `argnums` is the position of an argument, or a tuple of those. Each gradient has its argument's
    kind, shape and dtype: a stream, an array, a number, or a nest of tuples, lists, dicts and
    dataclasses of those. With `has_aux=True`, `function` returns `value, aux`, and the new
    function `gradient, aux`.

    ```python
    slope = ps.grad(lambda x: (x * x).sum())(ps.stream([1.0, 2.0]))
    ```
    """
    return _differentiator(function, argnums, has_aux, gives_value=False)


def _differentiator(
    function: Callable[..., Any], argnums: Any, has_aux: bool, gives_value: bool
) -> Callable[..., Any]:
    _check_function("value_and_grad" if gives_value else "grad", function)
    numbers = _read_argnums(argnums)

    def evaluate(args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        places = _places(numbers, len(args))
        for place in places:
            _check_floats(place, args[place])
        run = Run(places)
        result = run.forward(function, args, keywords, functools.partial(_scalar_in, has_aux))
        if not gives_value:  # The launches that only it needs are then dropped.
            result = result[1] if has_aux else None
        gradients = run.backward(1.0, is_last=True)
        result = run.as_returned(result)
        chosen = tuple(gradients[place] for place in places)
        chosen = chosen if isinstance(argnums, Sequence) else chosen[0]
        return (result, chosen) if gives_value else (chosen, result) if has_aux else chosen

    # Both ways are fused together, so that an intermediate may never be stored at all.
    def differentiate(*args: Any, **keywords: Any) -> Any:
        return _core._call_fused(evaluate, args, keywords)

    return _named_after(function, differentiate)


def _named_after(function: Callable[..., Any], wrapper: Callable[..., _R]) -> Callable[..., _R]:
    return functools.update_wrapper(wrapper, function, updated=())


def vjp(function: Callable[..., _R], /, *args: Any) -> tuple[_R, Callable[[Any], tuple[Any, ...]]]:
    """Calls `function`, and gives its result and a *pullback*.

    `pullback(cotangent)` takes a nest like the result's, with `None` for zero. It gives a tuple
    with a gradient for each argument, which is `None` for one with no floats. It may be called
    again, and holds what it needs until it is dropped.
    """
    _check_function("vjp", function)
    run = Run(range(len(args)))
    result = run.as_returned(_core._call_fused(run.forward, function, args, {}))

    def pullback(cotangent: Any) -> tuple[Any, ...]:
        return (*_core._call_fused(run.backward, cotangent).values(),)

    return result, pullback


def checkpoint(function: Callable[_P, _R], /) -> Callable[_P, _R]:
    """`function`, whose intermediates are computed again on the way back instead of being kept.

    Its launches are repeated, but not its Python. Outside a gradient it is the plain function.
    """
    _check_function("checkpoint", function)

    def run(*args: _P.args, **keywords: _P.kwargs) -> _R:
        if not _core._is_taping() or checkpoints.current.segment:
            return function(*args, **keywords)
        for tape in [*open_tapes]:
            tape.checkpoints += 1
        segment = checkpoints.Segment()
        with contextlib.closing(segment), checkpoints.recording_in(segment):
            return function(*args, **keywords)

    return _named_after(function, run)


def stop_gradient(value: _R, /) -> _R:
    """The same values, as a constant: a copy of a stream, a plain number, or a nest of those."""
    return nests.map_leaves(_as_constant, value)  # type: ignore[no-any-return]


def _as_constant(leaf: Any) -> Any:
    if type(leaf) is Number:
        return leaf.value
    if type(leaf) is not Stream:
        return leaf
    if not _core._is_taping():
        return leaf.copy()
    copy = _core.empty_like(leaf)
    record(copies.COPY_AS_CONSTANT, [copy, leaf])
    return stand_ins.stand_in(copy) if stand_ins.is_stand_in(leaf) else copy
