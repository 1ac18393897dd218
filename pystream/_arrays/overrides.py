"""Letting another library's operand override an operation, before a stream runs or refuses it.

The rules are those of NumPy's NEP 13 and NEP 18.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from pystream._core import Stream

# The method that Python tries on the right operand, for each operator's ufunc.
_REFLECTIONS = {
    "add": "__radd__",
    "subtract": "__rsub__",
    "multiply": "__rmul__",
    "divide": "__rtruediv__",
    "floor_divide": "__rfloordiv__",
    "remainder": "__rmod__",
    "divmod": "__rdivmod__",
    "power": "__rpow__",
    "matmul": "__rmatmul__",
    "left_shift": "__rlshift__",
    "right_shift": "__rrshift__",
    "bitwise_and": "__rand__",
    "bitwise_or": "__ror__",
    "bitwise_xor": "__rxor__",
    "less": "__gt__",
    "less_equal": "__ge__",
    "equal": "__eq__",
    "not_equal": "__ne__",
    "greater": "__lt__",
    "greater_equal": "__le__",
}
_PLAIN = (Stream, np.ndarray, np.generic, list, tuple)


def any_overrides(protocol: str, kinds: Iterable[type]) -> bool:
    """Whether a type other than Stream has its own version of that method of NumPy's arrays."""
    usual = getattr(np.ndarray, protocol)
    return any(kind is not Stream and getattr(kind, protocol, usual) is not usual for kind in kinds)


def unwrap_container(operand: Any) -> Any:
    """For a write into a stream, which the likes of pandas would decline if they were asked."""
    is_container = hasattr(operand, "__array__") and not isinstance(operand, _PLAIN)
    overrides = is_container and any_overrides("__array_ufunc__", [type(operand)])
    return np.asarray(operand) if overrides else operand


def _reflect(ufunc: np.ufunc, left: Any, right: Any) -> Any:
    method = getattr(right, _REFLECTIONS[ufunc.__name__], None)
    return NotImplemented if method is None or isinstance(right, type) else method(left)


def offer_refused(ufunc: np.ufunc, left: Any, right: Any) -> Any:
    """The right operand's answer to an operator that a stream cannot do, or NotImplemented."""
    return NotImplemented if isinstance(right, _PLAIN) else _reflect(ufunc, left, right)


def defer_operator(ufunc: np.ufunc, left: Any, right: Any, is_in_place: bool) -> Any:
    """The result of an operator whose other operand is nothing that a stream computes with."""
    other = right if type(left) is Stream else left
    if not any_overrides("__array_ufunc__", [type(other)]):
        return NotImplemented
    if is_in_place:  # After NotImplemented, Python would bind the name and leave the stream alone.
        return ufunc(left, right, out=(left,))
    if type(other).__array_ufunc__ is None:
        return NotImplemented
    answer = _reflect(ufunc, left, right) if other is right else NotImplemented
    return ufunc(left, right) if answer is NotImplemented else answer
