"""The elementwise functions, which are NumPy's ufuncs under the standard's names."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from pystream._arrays.arithmetic import Operation, apply
from pystream._arrays.protocols import operands_of
from pystream._core import Stream
from pystream.array_api._common import NUMBERS, as_stream

_Function = TypeVar("_Function", bound=Callable[..., Stream])


def elementwise(operation: Operation, *values: Any) -> Stream:
    """If no operand is a stream, the first that has a dtype of its own becomes one."""
    operands = operands_of(operation.__name__, *values)
    if Stream not in map(type, operands):
        first = next((n for n, x in enumerate(operands) if type(x) not in NUMBERS), 0)
        operands[first] = as_stream(operands[first])
    return apply(operation, operands)


def _unary(name: str, ufunc: np.ufunc) -> Callable[[Any], Stream]:
    def function(x: Stream, /) -> Stream:
        return elementwise(ufunc, x)

    return _named(function, name, ufunc)


def _binary(name: str, ufunc: np.ufunc) -> Callable[[Any, Any], Stream]:
    def function(x1: Stream | complex, x2: Stream | complex, /) -> Stream:
        return elementwise(ufunc, x1, x2)

    return _named(function, name, ufunc)


def _named(function: _Function, name: str, ufunc: np.ufunc) -> _Function:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"`numpy.{ufunc.__name__}`, on the device."
    return function


abs = _unary("abs", np.absolute)
acos = _unary("acos", np.arccos)
acosh = _unary("acosh", np.arccosh)
asin = _unary("asin", np.arcsin)
asinh = _unary("asinh", np.arcsinh)
atan = _unary("atan", np.arctan)
atanh = _unary("atanh", np.arctanh)
bitwise_invert = _unary("bitwise_invert", np.invert)
ceil = _unary("ceil", np.ceil)
conj = _unary("conj", np.conjugate)
cos = _unary("cos", np.cos)
cosh = _unary("cosh", np.cosh)
exp = _unary("exp", np.exp)
expm1 = _unary("expm1", np.expm1)
floor = _unary("floor", np.floor)
isfinite = _unary("isfinite", np.isfinite)
isinf = _unary("isinf", np.isinf)
isnan = _unary("isnan", np.isnan)
log = _unary("log", np.log)
log10 = _unary("log10", np.log10)
log1p = _unary("log1p", np.log1p)
log2 = _unary("log2", np.log2)
logical_not = _unary("logical_not", np.logical_not)
negative = _unary("negative", np.negative)
positive = _unary("positive", np.positive)
reciprocal = _unary("reciprocal", np.reciprocal)
sign = _unary("sign", np.sign)
signbit = _unary("signbit", np.signbit)
sin = _unary("sin", np.sin)
sinh = _unary("sinh", np.sinh)
sqrt = _unary("sqrt", np.sqrt)
square = _unary("square", np.square)
tan = _unary("tan", np.tan)
tanh = _unary("tanh", np.tanh)
trunc = _unary("trunc", np.trunc)

add = _binary("add", np.add)
atan2 = _binary("atan2", np.arctan2)
bitwise_and = _binary("bitwise_and", np.bitwise_and)
bitwise_left_shift = _binary("bitwise_left_shift", np.left_shift)
bitwise_or = _binary("bitwise_or", np.bitwise_or)
bitwise_right_shift = _binary("bitwise_right_shift", np.right_shift)
bitwise_xor = _binary("bitwise_xor", np.bitwise_xor)
copysign = _binary("copysign", np.copysign)
divide = _binary("divide", np.divide)
equal = _binary("equal", np.equal)
floor_divide = _binary("floor_divide", np.floor_divide)
greater = _binary("greater", np.greater)
greater_equal = _binary("greater_equal", np.greater_equal)
hypot = _binary("hypot", np.hypot)
less = _binary("less", np.less)
less_equal = _binary("less_equal", np.less_equal)
logaddexp = _binary("logaddexp", np.logaddexp)
logical_and = _binary("logical_and", np.logical_and)
logical_or = _binary("logical_or", np.logical_or)
logical_xor = _binary("logical_xor", np.logical_xor)
maximum = _binary("maximum", np.maximum)
minimum = _binary("minimum", np.minimum)
multiply = _binary("multiply", np.multiply)
nextafter = _binary("nextafter", np.nextafter)
not_equal = _binary("not_equal", np.not_equal)
pow = _binary("pow", np.power)
remainder = _binary("remainder", np.remainder)
subtract = _binary("subtract", np.subtract)


def clip(x: Stream, /, min: Any = None, max: Any = None) -> Stream:
    """The values, held within bounds. Floats keep their dtype, whatever the bounds have."""
    x = as_stream(x)
    clipped = x.clip(min, max)
    return as_stream(clipped, x.dtype) if x.dtype.kind == "f" else clipped


def round(x: Stream, /) -> Stream:
    """The nearest whole numbers, with halves going to even."""
    return as_stream(x).round()


def real(x: Stream, /) -> Stream:
    """A view of the real parts."""
    return as_stream(x).real


def imag(x: Stream, /) -> Stream:
    """A view of the imaginary parts, or zeros if there are none."""
    return as_stream(x).imag
