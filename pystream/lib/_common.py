"""What every function of the library needs: its kernels, its arguments and its result."""

from __future__ import annotations

import contextlib
import functools
import importlib
import operator
from collections.abc import Collection, Iterator, Sequence
from typing import Any, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

import pystream as ps
from pystream import _core
from pystream._gradients import stand_ins
from pystream._language.dtypes import DType, brook_type, is_storable
from pystream._language.shipped import kernel_file

Data: TypeAlias = ps.Stream | ArrayLike | Sequence[ps.Stream | ArrayLike]
Array: TypeAlias = ps.Stream | NDArray[Any]
Axes: TypeAlias = SupportsIndex | Sequence[SupportsIndex] | None

BOOL, INT32, INT64, FLOAT32, FLOAT64 = map(np.dtype, ["?", "i4", "i8", "f4", "f8"])
_HOST_TYPES = {np.ndarray, float, int, bool, complex, type(None), *np.sctypeDict.values()}


class AxisError(ps.ShapeError, np.exceptions.AxisError):
    """Caught by code that was written for NumPy, too."""


class ChoiceError(ps.ArgumentError, ValueError):
    """An argument of the right type but a wrong value, for which NumPy raises ValueError."""


@functools.cache
def kernels(stem: str, element: DType = FLOAT32, **macros: DType | int | str) -> ps.Module:
    """The kernels of a shipped file, for one type of element. Each is built at its first launch."""
    named = {"LIB_ELEMENT": element, "LIB_IS_COMPLEX": element.kind == "c", **macros}
    defines = {name: brook_type(v) if isinstance(v, np.dtype) else v for name, v in named.items()}
    # Not every kernel of a file makes sense for every type.
    return ps.load(kernel_file(stem), defines=defines, strict=False)


def gradient_rules() -> Any:
    """Only a call under a gradient imports them."""
    return importlib.import_module("pystream._gradients.library")


def index_type(count: int) -> DType:
    """The narrower type, if it can count that far with room to spare."""
    return INT32 if count < 2**31 - 2**20 else INT64


def axis_number(name: str, axis: Any, ndim: int) -> int:
    """An axis, counted from the front. `name` is the function's, for errors."""
    try:
        number = operator.index(axis)
    except TypeError:
        raise ps.ArgumentError(f"{name}: expected an integer for an axis, got {axis!r}") from None
    if not -ndim <= number < ndim:
        raise AxisError(f"{name}: axis {number} is out of bounds for {ndim}-d data")
    return number % ndim


def axis_numbers(name: str, axes: Axes, ndim: int) -> tuple[int, ...]:
    """The same for one axis or several. None stands for all."""
    if axes is None:
        return tuple(range(ndim))
    listed = axes if np.iterable(axes) else [axes]
    numbers = tuple(axis_number(name, axis, ndim) for axis in listed)
    if len(set(numbers)) < len(numbers):
        raise ps.ShapeError(f"{name}: expected each axis at most once, got {axes}")
    return numbers


def check_choice(name: str, what: str, value: object, choices: Collection[object]) -> None:
    if value not in list(choices):
        options = ", ".join(map(repr, choices))
        raise ChoiceError(f"{name}: expected '{what}' to be one of {options}, got {value!r}")


def _streams_among(values: Sequence[Any]) -> Iterator[ps.Stream]:
    """Counts other libraries' GPU arrays, looks inside lists, and passes quickly over numbers."""
    if _HOST_TYPES.issuperset(map(type, values)):
        return
    for value in values:
        if isinstance(value, (list, tuple)):
            yield from _streams_among(value)
        elif isinstance(borrowed := _core._borrow(value), ps.Stream):
            yield borrowed


class Call:
    """One call of a library function, which runs inside `with`.

    The device of the given streams is current meanwhile. On the way out, every stream that was made
    is freed, except those that went through `result`.
    """

    def __init__(self, name: str, *arguments: object) -> None:
        self.name = f"lib.{name}"
        streams = list(_streams_among(arguments))
        if any(stream.freed for stream in streams):
            raise ps.FreedError(f"{self.name}: expected live streams, got one that has been freed")
        self.gives_streams = bool(streams)
        self._streams = streams
        self.device = streams[0].device if streams else ps.device()
        for stream in streams:
            if stream.device != self.device:
                raise ps.ArgumentError(
                    f"{self.name}: expected streams on one device, got {self.device.name} and "
                    f"{stream.device.name}; move one with .to(device)"
                )

    def __enter__(self) -> Call:
        with contextlib.ExitStack() as stack:
            stack.enter_context(self.device)
            self._scope = stack.enter_context(ps.scope())
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    @property
    def on_gpu(self) -> bool:
        """Whether kernels are scheduled for a GPU, so that groups and shared arrays pay."""
        return self.device._schedule.startswith("gpu")

    def dtype(self, what: str, dtype: DTypeLike, records: bool = False) -> DType:
        """Checks that kernels can work on a dtype, and gives it in native byte order."""
        try:
            found = np.dtype(dtype)
        except TypeError:
            raise ps.ArgumentError(
                f"{self.name}: expected '{what}' to be a dtype, got {dtype!r}"
            ) from None
        if not is_storable(found) and not (records and found.names):
            remedy = "; pass one field of it" if found.names else ""
            raise ps.ArgumentError(
                f"{self.name}: expected '{what}' to be bool, integer, float or complex, of at most "
                f"64 bits a part, got {found}{remedy}"
            )
        return found if found.isnative else found.newbyteorder("=")

    def array(self, what: str, data: Data, records: bool = False) -> Array:
        """An argument as a stream or an array, wherever it already is."""
        data = _core._borrow(self.stacked(what, data, records))
        if isinstance(data, ps.Stream):
            self.dtype(what, data.dtype, records)
            return data
        if type(data) is not np.ndarray and isinstance(data, np.ma.MaskedArray):
            raise ps.ArgumentError(
                f"{self.name}: expected '{what}' to have no mask, got a masked array; "
                "pass its .filled() or .compressed()"
            )
        try:
            array = np.asarray(data)
        except ValueError as error:
            raise ps.ShapeError(f"{self.name}: cannot make an array of '{what}': {error}") from None
        return array.astype(self.dtype(what, array.dtype, records), copy=False)

    def stacked(self, what: str, data: Any, records: bool = False) -> Any:
        """One stream from a list that holds some, which NumPy would download. Else the data."""
        if not isinstance(data, (list, tuple)) or next(_streams_among(data), None) is None:
            return data
        rows = [self.array(what, row, records) for row in data]
        shapes = [row.shape for row in rows]
        if len(set(shapes)) > 1:
            raise ps.ShapeError(
                f"{self.name}: expected one shape throughout '{what}', got {shapes}"
            )
        stack = ps.empty((len(rows), *shapes[0]), np.result_type(*(row.dtype for row in rows)))
        for number, row in enumerate(rows):
            stack[number, ...] = row
        return stack

    def stream(
        self, what: str, data: Data, dtype: DType | None = None, records: bool = False
    ) -> ps.Stream:
        """An argument on the device. It may be the caller's own stream, and not a copy."""
        array = self.array(what, data, records)
        if isinstance(array, ps.Stream) and (dtype is None or dtype == array.dtype):
            return array
        return ps.stream(array, dtype)

    def writable(self, what: str, target: object) -> Array:
        """The target, or a stream or an array over it if it is another library's."""
        target = _core._borrow(target, True)
        if isinstance(target, ps.Stream) or (
            isinstance(target, np.ndarray) and target.flags.writeable
        ):
            return target
        got = "a read-only array" if isinstance(target, np.ndarray) else type(target).__name__
        raise ChoiceError(
            f"{self.name}: expected '{what}' to be a stream or a writable array, got {got}"
        )

    def check_cast(self, what: str, source: DType, target: DType) -> None:
        """Refuses a change of kind that loses something, such as float to integer."""
        if not np.can_cast(source, target, "same_kind"):
            raise ps.ArgumentError(
                f"{self.name}: expected '{what}' to be of a kind that holds {source}, "
                f"got {target}; convert with .astype(dtype)"
            )

    def product_type(self, first: DType, second: DType, requested: DTypeLike | None) -> DType:
        if requested is None:
            return np.result_type(first, second)
        dtype = self.dtype("dtype", requested)
        for operand in first, second:
            self.check_cast("dtype", operand, dtype)
        return dtype

    def number(self, what: str, value: Any, dtype: DType) -> Any:
        """A number, cast as NumPy would cast it, in the form that a kernel's constant takes."""
        try:
            with np.errstate(invalid="raise"):  # As when NaN is cast to an integer.
                number = np.asarray(value, dtype).reshape(())[()]
        except (TypeError, ValueError, ArithmeticError) as error:
            raise ChoiceError(
                f"{self.name}: expected '{what}' to be a number that {dtype} holds, got {value!r}"
            ) from error
        return (number.real, number.imag) if dtype.kind == "c" else number

    def axis(self, axis: Any, ndim: int) -> int:
        return axis_number(self.name, axis, ndim)

    def axes(self, axes: Axes, ndim: int) -> tuple[int, ...]:
        return axis_numbers(self.name, axes, ndim)

    def choice(self, what: str, value: object, choices: Collection[object]) -> None:
        check_choice(self.name, what, value, choices)

    def result(
        self, value: Array, out: Array | None = None, scalar: bool = False, any_cast: bool = False
    ) -> Any:
        """Hands a new stream or array to the caller: in `out`, or in the form that the inputs had.

        With `scalar`, a result with no axes is read even if the inputs were streams. With
        `any_cast`, `out` may be of a narrower kind, as it may for NumPy's reductions.
        """
        if out is not None:
            self._store(value, self.writable("out", out), any_cast)
            return out
        is_number = scalar and value.ndim == 0
        if _core._is_taping() and stand_ins.is_needed(value, self._streams, is_number):
            return stand_ins.stand_in(value if isinstance(value, ps.Stream) else ps.stream(value))
        if self.gives_streams and not is_number:
            return self._scope.keep(value if isinstance(value, ps.Stream) else ps.stream(value))
        array = value.numpy() if isinstance(value, ps.Stream) else np.asarray(value)
        return array if array.ndim else array[()]

    def _store(self, value: Array, out: Array, any_cast: bool) -> None:
        if not any_cast:
            self.check_cast("out", value.dtype, out.dtype)
        if out.shape != value.shape:
            raise ps.ShapeError(
                f"{self.name}: expected 'out' to have the result's shape {value.shape}, "
                f"got {out.shape}"
            )
        if isinstance(out, ps.Stream):
            out[...] = value
        else:  # A stream pairs the fields of records by name, where NumPy would go by position.
            out[...] = np.asarray(value, out.dtype if out.dtype.names else None)
