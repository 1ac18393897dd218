"""What a function gets in place of a Python number whose gradient is wanted."""

from __future__ import annotations

import functools
import heapq
import itertools
import math
import numbers
import operator
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from pystream import _core
from pystream._arrays.arithmetic import common_dtype
from pystream._core import Device, GradientError, Stream
from pystream._gradients import nests
from pystream._gradients.memory import NO_TAPES, Tapes, Use, open_tapes
from pystream._gradients.stand_ins import device_among, stand_in
from pystream._gradients.tape import Tape, Way

_NUMERIC = (Stream, np.ndarray, np.generic, numbers.Complex)
_serial_numbers = itertools.count()

# For each ufunc that the host does: its operator, and its slope against each operand.
_RULES: dict[Any, tuple[Callable[..., Any], ...]] = {
    np.add: (operator.add, lambda a, b: 1, lambda a, b: 1),
    np.subtract: (operator.sub, lambda a, b: 1, lambda a, b: -1),
    np.multiply: (operator.mul, lambda a, b: b, lambda a, b: a),
    np.divide: (operator.truediv, lambda a, b: 1 / b, lambda a, b: -a / b / b),
    np.remainder: (operator.mod, lambda a, b: 1, lambda a, b: -(a // b)),
    np.power: (
        operator.pow,
        lambda a, b: b * a ** (b - 1) if b else 0,
        lambda a, b: a**b * np.log(a) if a else 0,
    ),
    np.negative: (operator.neg, lambda a: -1),
    np.positive: (operator.pos, lambda a: 1),
    np.absolute: (operator.abs, np.sign),
    np.floor_divide: (operator.floordiv,),
    np.less: (operator.lt,),
    np.less_equal: (operator.le,),
    np.greater: (operator.gt,),
    np.greater_equal: (operator.ge,),
    np.equal: (operator.eq,),
    np.not_equal: (operator.ne,),
}


def _method(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda *operands: _operate(ufunc, operands)


def _reflected(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda right, left: _operate(ufunc, (left, right))


def _of_value(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function whose slope is zero, or whose result is not a number."""
    return lambda number, *rest: function(number.value, *rest)


@numbers.Real.register
class Number:
    """A real number that depends on an argument. It is not a float, so that none can pass for it.

    Its own arithmetic is Python's. Beside a stream it takes that one's dtype, as a float does.
    """

    __slots__ = ("_streams", "parents", "serial_number", "tapes", "value")

    def __init__(self, value: Any, tapes: Tapes, parents: Iterable[tuple[Number, float]] = ()):
        self.value, self.tapes = value, tapes
        self.parents = tuple(parents)  # With its slope against each.
        self.serial_number = next(_serial_numbers)
        self._streams: dict[Any, Stream] = {}

    __add__, __radd__ = _method(np.add), _reflected(np.add)
    __sub__, __rsub__ = _method(np.subtract), _reflected(np.subtract)
    __mul__, __rmul__ = _method(np.multiply), _reflected(np.multiply)
    __truediv__, __rtruediv__ = _method(np.divide), _reflected(np.divide)
    __floordiv__, __rfloordiv__ = _method(np.floor_divide), _reflected(np.floor_divide)
    __mod__, __rmod__ = _method(np.remainder), _reflected(np.remainder)
    __pow__, __rpow__ = _method(np.power), _reflected(np.power)
    __neg__, __pos__, __abs__ = _method(np.negative), _method(np.positive), _method(np.absolute)
    __lt__, __le__ = _method(np.less), _method(np.less_equal)
    __gt__, __ge__ = _method(np.greater), _method(np.greater_equal)
    __eq__, __ne__ = _method(np.equal), _method(np.not_equal)
    __hash__ = None  # type: ignore[assignment]  # A cache would hand back an earlier call's result.

    __bool__, __int__, __round__ = _of_value(bool), _of_value(int), _of_value(round)
    __floor__, __ceil__ = _of_value(math.floor), _of_value(math.ceil)
    __trunc__ = __int__
    __repr__, __str__, __format__ = _of_value(repr), _of_value(str), _of_value(format)

    conjugate, real, imag = __pos__, property(__pos__), 0.0

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def live_tapes(self) -> Tapes:
        return self.tapes & open_tapes

    def _plain(self) -> Any:
        if self.live_tapes():
            raise GradientError(
                f"the number {self} depends on an argument of the gradient, so it cannot become a "
                "plain float or an array; use NumPy's function in place of math's, an f-string in "
                "place of %, or ps.stop_gradient() if it is meant as a constant"
            )
        return self.value

    def __float__(self) -> float:
        return float(self._plain())

    def __reduce__(self) -> Any:
        return type(self.value), (self._plain(),)

    def __deepcopy__(self, memo: object = None) -> Number:
        return self

    __copy__ = __deepcopy__

    @property
    def __array_interface__(self) -> dict[str, Any]:
        """With `__array__` it would pass for another library's array."""
        array = np.asarray(self._plain())
        return {**array.__array_interface__, "data": array.tobytes()}

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: Any, **options: Any) -> Any:
        if ufunc in _RULES and method == "__call__" and not options:
            return _operate(ufunc, inputs)
        return _on_device(getattr(ufunc, method), inputs, options)

    def __array_function__(self, function: Any, _: Any, args: Any, options: Any) -> Any:
        return _on_device(function, args, options)

    def natural_dtype(self, device: Device) -> np.dtype[Any]:
        dtype = np.result_type(self.value)
        return dtype if device.supports_double or dtype.itemsize < 8 else np.dtype("float32")

    def new_stream(self, dtype: Any, device: Device) -> Stream:
        stream = _core._unwatched(_core.stream, self.value, dtype, device=device)
        use = Use(stand_in(stream))
        use.memory.tapes = self.live_tapes()
        for tape in use.memory.tapes:
            tape.steps.append(_Upload(self, use))
        return stream

    def as_input(self, dtype: Any, device: Device) -> Stream:
        """Calls that only read it share one stream, in which their cotangents add up."""
        if dtype == np.float16:  # Its sum would stop growing after 2,048 of them.
            return self.new_stream(dtype, device)
        if (dtype, device) not in self._streams:
            self._streams[dtype, device] = self.new_stream(dtype, device)
        return self._streams[dtype, device]


def value_of(operand: Any) -> Any:
    return operand.value if type(operand) is Number else operand


def _operate(ufunc: np.ufunc, operands: tuple[Any, ...]) -> Any:
    if not all(isinstance(each, (Number, float, int, numbers.Real)) for each in operands):
        is_known = all(isinstance(each, _NUMERIC) for each in operands)
        return _on_device(ufunc, operands, {}) if is_known else NotImplemented
    function, *slopes = _RULES[ufunc]
    values = [*map(value_of, operands)]
    result = function(*values)
    if isinstance(result, complex):
        raise GradientError(f"cannot differentiate {values[0]} ** {values[1]}, which is not real")
    with np.errstate(all="ignore"):
        parents = [
            (operand, float(slope(*map(np.float64, values))))
            for operand, slope in zip(operands, slopes, strict=False)
            if type(operand) is Number and operand.live_tapes()
        ]
    tapes = NO_TAPES.union(*(parent.tapes for parent, _ in parents))
    return Number(result, tapes, parents) if parents else result


def _on_device(function: Callable[..., Any], args: Any, options: dict[str, Any]) -> Any:
    """Calls one of NumPy's functions. Unlike a ufunc, it may return or change an operand."""
    args, options = as_streams((args, options), are_only_read=isinstance(function, np.ufunc))
    return function(*args, **options)


def as_streams(operands: Any, are_only_read: bool) -> Any:
    """A nest of operands, with a 0-d stream for each number."""
    leaves = nests.leaves(operands)
    device = device_among(leaves)
    others = [each.dtype for each in leaves if isinstance(each, (Stream, np.ndarray, np.generic))]
    others = [dtype for dtype in others if dtype.kind in "fc"]

    def convert(leaf: Any) -> Any:
        if type(leaf) is not Number or not leaf.live_tapes():
            return value_of(leaf)
        is_weak = others and type(leaf.value) is float
        dtype = _real_dtype(*others) if is_weak else leaf.natural_dtype(device)
        return leaf.as_input(dtype, device) if are_only_read else leaf.new_stream(dtype, device)

    return nests.map_leaves(convert, operands)


@functools.cache
def _real_dtype(*dtypes: np.dtype[Any]) -> np.dtype[Any]:
    return np.finfo(common_dtype(dtypes)).dtype


class _Upload(NamedTuple):
    number: Number
    use: Use

    def pull_back(self, way: Way) -> None:
        if self.use.memory in way.cotangents.buffers:  # It is read at the end, so as not to wait.
            way.numbers.append((self.number, way.cotangents.take(self.use)))


def pull_back(tape: Tape, shares: Iterable[tuple[Number, Any]]) -> dict[int, float]:
    """The cotangent of each number, by its serial number. The latest are taken first."""
    totals: dict[int, float] = {}
    waiting: list[tuple[int, Number]] = []

    def add(number: Number, share: float) -> None:
        if number.serial_number not in totals:
            heapq.heappush(waiting, (-number.serial_number, number))
        totals[number.serial_number] = totals.get(number.serial_number, 0.0) + share

    for number, share in shares:
        add(number, complex(share).real)
    while waiting:
        _, number = heapq.heappop(waiting)
        for parent, slope in number.parents:
            if tape in parent.tapes and totals[number.serial_number] != 0:
                add(parent, totals[number.serial_number] * slope)
    return totals
