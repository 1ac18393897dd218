"""Stream's operators, and those of its methods that need not be in C."""

from __future__ import annotations

import functools
import importlib
import math
import operator
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import DTypeLike

from pystream import _core
from pystream._arrays import functions, operators, protocols, rounding, shapes
from pystream._core import ArgumentError, Stream
from pystream._gradients.stand_ins import derived
from pystream._runtime import interop

if TYPE_CHECKING:
    from pystream._core import _DeviceSpec

_equal = operators.binary(np.equal, "__eq__")


def _display() -> Any:
    return importlib.import_module("pystream._runtime.display")


@functools.cache
def _picks() -> Any:
    return importlib.import_module("pystream._arrays.picks")


def _numpys(function: Any, summary: str) -> Callable[..., Any]:
    """The method that is NumPy's function with the stream as its first argument."""

    def method(self: Any, /, *args: Any, **options: Any) -> Any:
        return function(self, *args, **options)

    method.__name__ = method.__qualname__ = function.__name__
    method.__doc__ = f"{summary}, as `numpy.{function.__name__}`."
    return method


def _shown(stream: Stream) -> Any:
    """Its only element, for a use that can cut no gradient."""
    return _core._without_note(stream).item()


class StreamMethods:
    """Stream takes those that __init__.py lists. Only type checkers see the class as its base."""

    __neg__ = operators.unary(np.negative)
    __pos__ = operators.unary(np.positive)
    __abs__ = operators.unary(np.absolute)
    __invert__ = operators.unary(np.invert)

    __add__, __radd__, __iadd__ = operators.three_forms(np.add, "__radd__")
    __sub__, __rsub__, __isub__ = operators.three_forms(np.subtract, "__rsub__")
    __mul__, __rmul__, __imul__ = operators.three_forms(np.multiply, "__rmul__")
    __truediv__, __rtruediv__, __itruediv__ = operators.three_forms(np.divide, "__rtruediv__")
    __floordiv__, __rfloordiv__, __ifloordiv__ = operators.three_forms(
        np.floor_divide, "__rfloordiv__"
    )
    __mod__, __rmod__, __imod__ = operators.three_forms(np.remainder, "__rmod__")
    __pow__, __rpow__, __ipow__ = operators.power_forms()
    __matmul__, __rmatmul__, __imatmul__ = operators.three_forms(np.matmul, "__rmatmul__")
    __lshift__, __rlshift__, __ilshift__ = operators.three_forms(np.left_shift, "__rlshift__")
    __rshift__, __rrshift__, __irshift__ = operators.three_forms(np.right_shift, "__rrshift__")
    __and__, __rand__, __iand__ = operators.three_forms(np.bitwise_and, "__rand__")
    __or__, __ror__, __ior__ = operators.three_forms(np.bitwise_or, "__ror__")
    __xor__, __rxor__, __ixor__ = operators.three_forms(np.bitwise_xor, "__rxor__")
    __divmod__, __rdivmod__ = operators.divmod_forms()

    __lt__ = operators.binary(np.less, "__gt__")
    __le__ = operators.binary(np.less_equal, "__ge__")
    __gt__ = operators.binary(np.greater, "__lt__")
    __ge__ = operators.binary(np.greater_equal, "__le__")
    __ne__: Callable[..., Any] = operators.binary(np.not_equal, "__ne__")

    def __eq__(self, other: Any) -> Any:
        # A dict tests a key for identity first. The standard weak containers go straight to
        # bool(s == s), and only the module that is asking tells that from a user's comparison.
        caller = sys._getframe().f_back if self is other else None
        if caller and caller.f_globals.get("__name__") in ("weakref", "_weakrefset"):
            return True
        return _equal(self, other)

    def __contains__(self, value: object) -> bool:
        matches = self == value
        return type(matches) is Stream and bool(np.any(matches))

    __array_ufunc__ = protocols.array_ufunc
    _array_function = functions.array_function
    __dlpack__: Callable[..., Any] = interop.export_dlpack
    __dlpack_device__ = interop.dlpack_device

    clip = rounding.clip
    round = rounding.round
    reshape = shapes.reshape
    ravel = shapes.ravel
    flatten = shapes.flatten
    swapaxes = shapes.swapaxes
    dot = _numpys(np.dot, "The product with a vector or a matrix")
    nonzero = _numpys(np.nonzero, "The indices of the elements that are not zero")
    repeat = _numpys(np.repeat, "Each element, so many times")
    searchsorted = _numpys(np.searchsorted, "Where values would go in this sorted stream")
    squeeze = _numpys(np.squeeze, "A view without axes of extent 1")
    std = _numpys(np.std, "The standard deviation")
    var = _numpys(np.var, "The variance")

    def compress(self: Any, condition: Any, axis: int | None = None, out: Any = None) -> Any:
        """The slices along an axis for which `condition` is true, as `numpy.compress`."""
        return np.compress(condition, self, axis, out)

    def sort(self: Any, axis: int = -1, *args: Any, **options: Any) -> None:
        """Sort along an axis, in place."""
        self.set(np.sort(self, operator.index(axis), *args, **options))

    @property
    def itemsize(self: Any) -> int:
        """The bytes in one element of its dtype."""
        return cast(int, self.dtype.itemsize)

    # index.c hands these the subscripts that give no view.
    def _pick(self, key: Any) -> Any:
        return _picks().read(self, key)

    def _place(self, key: Any, data: Any) -> None:
        _picks().write(self, key, data)

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        """`pystream.array_api`."""
        return importlib.import_module("pystream.array_api._inspection").namespace(api_version)

    @property
    def mT(self: Any) -> Stream:  # noqa: N802
        """A view with the last two axes exchanged."""
        return shapes.swapaxes(self, -1, -2)

    def view(self: Any, dtype: DTypeLike | None = None) -> Stream:
        """A view of the same bytes as another dtype, as NumPy's. Neither may be a structure.

        If the sizes differ, the last axis must be contiguous, and its extent changes.
        """
        is_same = dtype is None or self.dtype == dtype
        return cast(Stream, self[...] if is_same else self._reinterpret(dtype))

    def conj(self: Any, out: Any = None, **options: Any) -> Stream:
        """The complex conjugates."""
        return cast(Stream, np.conjugate(self, out, **options))

    conjugate = conj

    def astype(self: Any, dtype: DTypeLike, *, copy: bool = True) -> Stream:
        """The values cast to `dtype`. With copy=False, a stream of that dtype returns itself."""
        dtype = float if dtype is None else dtype  # As NumPy takes it.
        if not copy and self.dtype == dtype:
            return cast(Stream, self._live())
        return derived(_core.stream(self, dtype), self)

    def to(self: Any, device: _DeviceSpec) -> Stream:
        """A new stream on `device` with the same values."""
        return _core.stream(self, device=_core.device(device))

    def to_device(self: Any, device: _DeviceSpec, /, *, stream: None = None) -> Stream:
        """The stream itself if it is on `device`, or else a copy there, as in the array API."""
        if stream is not None:
            raise ArgumentError("to_device: a device has one queue, so 'stream' must be None")
        return cast(
            Stream, self._live() if _core.device(device) == self.device else self.to(device)
        )

    def opencl_handles(self: Any) -> interop.StreamHandles:
        """The address of its OpenCL buffer, and its offset and strides there in bytes."""
        return interop.stream_handles(self)

    def tolist(self: Any) -> Any:
        """Copy the values to nested lists."""
        return self.numpy().tolist()

    def __str__(self) -> str:
        return cast(str, _display().stream_values(self))

    def __format__(self: Any, specification: str) -> str:
        return format(_shown(self), specification) if specification else str(self)

    def __round__(self: Any, digits: int | None = None) -> Any:
        return round(_shown(self), digits)

    def __floor__(self: Any) -> int:
        return int(math.floor(_shown(self)))

    def __ceil__(self: Any) -> int:
        return int(math.ceil(_shown(self)))

    # Python's own iterators would take a launch's BoundsError for the end of the sequence.
    def __iter__(self: Any) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self._live())))

    def __reversed__(self: Any) -> Iterator[Any]:
        return map(self.__getitem__, reversed(range(len(self._live()))))

    def _repr_html_(self) -> Any:
        return _display().stream_html(self)

    def _repr_pretty_(self, printer: Any, is_cycle: bool) -> None:
        printer.text(_display().stream_text(self))

    if TYPE_CHECKING:  # These are pystream.lib's functions.
        sum = prod = min = max = mean = any = all = cast(Callable[..., Any], None)
        argmin = argmax = argsort = cumsum = cumprod = take = put = cast(Callable[..., Any], None)
