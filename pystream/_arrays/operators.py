"""Makes Stream's operators. As in NumPy's NEP 13, another library's operand may take one over."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from pystream._arrays.arithmetic import apply, as_operand, direct_kernel
from pystream._arrays.protocols import COMPOSITES, PLAIN_TYPES, any_overrides
from pystream._core import ArgumentError, DeviceError, Kernel, ShapeError, Stream
from pystream._gradients.stand_ins import is_number

_Binary: TypeAlias = Callable[[Any, Stream | ArrayLike], Stream]
_Divmod: TypeAlias = Callable[[Any, Stream | ArrayLike], tuple[Stream, Stream]]


def unary(ufunc: np.ufunc) -> Callable[[Any], Stream]:
    return lambda stream: apply(ufunc, (stream,))


def three_forms(ufunc: np.ufunc, reflection: str) -> tuple[_Binary, _Binary, _Binary]:
    """The methods for `s + x`, `x + s` and `s += x`."""
    return (
        binary(ufunc, reflection),
        binary(ufunc, reflection, is_reflected=True),
        binary(ufunc, reflection, is_in_place=True),
    )


def power_forms() -> tuple[_Binary, _Binary, _Binary]:
    """A square is a product. A kernel that could call `pow` would be dearer to fuse."""
    power, reflected, in_place = three_forms(np.power, "__rpow__")

    def square_or_power(base: Any, exponent: Any, /) -> Stream:
        is_square = type(exponent) is int and exponent == 2 and base.dtype.kind in "iuf"
        result: Stream = base * base if is_square else power(base, exponent)
        return result

    return square_or_power, reflected, in_place


def divmod_forms() -> tuple[_Divmod, _Divmod]:
    return binary(np.divmod, "__rdivmod__"), binary(np.divmod, "__rdivmod__", is_reflected=True)


def binary(
    ufunc: np.ufunc, reflection: str, is_reflected: bool = False, is_in_place: bool = False
) -> Callable[[Any, Any], Any]:
    """`reflection` names the method that Python would try on the right operand."""
    run = _power if ufunc is np.power else COMPOSITES.get(ufunc, apply)
    shortcuts: dict[tuple[Any, Any], Kernel | None] = {}  # By dtype, or for a number by type.

    def operate(left: Any, right: Any, /) -> Any:
        if is_reflected:
            left, right = right, left
        key = (
            left.dtype if type(left) is Stream else (type(left),),
            right.dtype if type(right) is Stream else (type(right),),
        )
        if is_in_place and not left.ndim and is_number(left):
            return NotImplemented  # Python then takes `s = s + x`, as it would for a number.
        out = left if is_in_place else None
        if kernel := shortcuts.get(key):
            try:
                return kernel(left, right, out)
            except (ArgumentError, DeviceError, ShapeError):
                pass  # The general path converts the operand, or rewords the error.
        try:
            operands = as_operand(left), as_operand(right)
            are_known = operands[0] is not NotImplemented and operands[1] is not NotImplemented
            result = run(ufunc, operands, out) if are_known else NotImplemented
        except (ArgumentError, ValueError):
            if is_in_place or (answer := _offer_refused(reflection, left, right)) is NotImplemented:
                raise
            return answer
        if not are_known:
            return _defer(ufunc, reflection, left, right, is_in_place)
        if key not in shortcuts and ufunc not in COMPOSITES:
            shortcuts[key] = direct_kernel(ufunc, operands, out)
        return result

    return operate


def _power(ufunc: Any, operands: Any, out: Stream | None) -> Stream:
    """NumPy's operator, unlike its ufunc, squares truth values in int8."""
    base, exponent = operands
    if type(exponent) is int and exponent == 2 and base.dtype.kind == "b":
        return apply(np.square, (base,), out)
    return apply(ufunc, operands, out)


def _reflect(reflection: str, left: Any, right: Any) -> Any:
    """The right operand's answer, or NotImplemented."""
    method = getattr(right, reflection, None)
    return NotImplemented if method is None or isinstance(right, type) else method(left)


def _offer_refused(reflection: str, left: Any, right: Any) -> Any:
    """A stream cannot do the operation, but another library's operand may."""
    return NotImplemented if isinstance(right, PLAIN_TYPES) else _reflect(reflection, left, right)


def _defer(ufunc: np.ufunc, reflection: str, left: Any, right: Any, is_in_place: bool) -> Any:
    """The result of an operator whose other operand is nothing that a stream computes with."""
    other = right if type(left) is Stream else left
    if not any_overrides("__array_ufunc__", [type(other)]):
        return NotImplemented
    if is_in_place:  # After NotImplemented, Python would bind the name and leave the stream alone.
        return ufunc(left, right, out=(left,))
    if type(other).__array_ufunc__ is None:
        return NotImplemented
    answer = _reflect(reflection, left, right) if other is right else NotImplemented
    return ufunc(left, right) if answer is NotImplemented else answer
