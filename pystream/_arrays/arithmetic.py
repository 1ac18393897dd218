"""Elementwise operations on streams: NumPy chooses the dtypes, and a Brook kernel does the work."""

from __future__ import annotations

import functools
import importlib
import numbers
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from pystream._arrays.source import Input, build_kernel
from pystream._core import ArgumentError, Kernel, ShapeError, Stream, _borrow, empty, zeros
from pystream._gradients.stand_ins import derived
from pystream._language.dtypes import DType, is_storable

# A Python number has no dtype of its own, so its type stands for one.
Kind = DType | type

_BOOL, _HALF, _DOUBLE = np.dtype(bool), np.dtype("float16"), np.dtype("float64")
_ARRAY_UFUNC = np.ndarray.__array_ufunc__
_COMPARISONS = {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"}


class Operation(Protocol):
    """As much of a ufunc as is needed here. Its name is that of its formula."""

    @property
    def __name__(self) -> str: ...

    @property
    def resolve_dtypes(self) -> Callable[..., tuple[DType, ...]]: ...


class NumberOverflowError(ArgumentError, OverflowError):
    """A Python integer does not fit the dtype that it has to take."""


class NegativePowerError(ArgumentError, ValueError):
    """An integer was raised to a negative power."""


class _Dispatch(NamedTuple):
    """The kernel for some dtypes of operands, and how to call it."""

    kernel: Kernel
    preparations: tuple[tuple[int, Callable[[Any], Any]], ...]  # For some operands, by position.
    stored: DType  # The dtype of the kernel's output.
    is_complex: bool
    converts_only_reals: bool  # No preparation does more than a kernel call would.
    compares_doubles: bool


_dispatches: dict[tuple[Any, ...], _Dispatch] = {}


def as_operand(value: Any) -> Any:
    """A stream, a number or an array of at least one axis; or NotImplemented."""
    kind = type(value)
    if kind is Stream or kind is float or kind is int or kind is complex:
        return value
    # Another library's array may override this, and None asks to be left alone.
    if getattr(kind, "__array_ufunc__", _ARRAY_UFUNC) is not _ARRAY_UFUNC:
        return NotImplemented
    value = _borrow(value)
    if isinstance(value, Stream):
        return value
    array = np.asanyarray(value)
    if array.dtype.kind not in "biufc":
        if isinstance(value, numbers.Number):  # Or == would answer False for a Fraction.
            raise ArgumentError(
                f"expected an int, a float or a complex beside a stream, got {kind.__name__}; "
                "convert it with float()"
            )
        return array if array.ndim else NotImplemented
    return array[()] if array.ndim == 0 and type(array) is np.ndarray else array


def _has_elements(operand: Any) -> bool:
    return isinstance(operand, (Stream, np.ndarray))


def apply(
    operation: Operation,
    operands: Sequence[Any],
    out: Stream | None = None,
    where: Any = None,
    options: tuple[tuple[str, Any], ...] = (),
) -> Stream:
    """Run an operation on results of `as_operand`. The options go to its `resolve_dtypes`."""
    dispatch = _find_dispatch(operation, operands, out, where, options)
    if dispatch.compares_doubles and _need_keys(operands):
        return _compare_keys(operation, operands, out, where)
    arguments = [*operands] if where is None else [*operands, where]
    try:
        for position, prepare in dispatch.preparations:
            arguments[position] = prepare(operands[position])
    except NumberOverflowError:
        if operation.__name__ not in _COMPARISONS:
            raise
        return _compare_out_of_range(operation, operands, out, where, options)

    try:
        if out is not None and out.dtype != dispatch.stored:
            return _run_then_convert(dispatch, arguments, out, where)
        if out is None and dispatch.is_complex:  # The kernel itself would allocate pairs of reals.
            out = _allocate(empty if where is None else zeros, arguments, dispatch.stored)
            derived(out, *arguments)
        result: Stream = dispatch.kernel(*arguments, out)
    except ShapeError:
        _check_shapes(operation.__name__, arguments, out)
        raise
    return result


def direct_kernel(
    operation: Operation, operands: Sequence[Any], out: Stream | None
) -> Kernel | None:
    """The kernel that `apply` would run, if it gives the same answer with no preparation.

    It refuses a number that needs care, such as one out of range, and `apply` must then take over.
    """
    dispatch = _find_dispatch(operation, operands, out, None, ())
    are_plain = all(type(operand) in (Stream, int, float) for operand in operands)
    fits_output = not dispatch.is_complex and (out is None or out.dtype == dispatch.stored)
    return dispatch.kernel if are_plain and fits_output and dispatch.converts_only_reals else None


def _find_dispatch(
    operation: Operation, operands: Sequence[Any], out: Stream | None, where: Any, options: Any
) -> _Dispatch:
    key = [operation, options, () if out is None else (out.dtype,), where is None]
    for operand in operands:  # A constant is known by its type.
        kind = type(operand)
        key.append(operand.dtype if kind is Stream or isinstance(operand, np.ndarray) else (kind,))
    dispatch = _dispatches.get(tuple(key))
    if dispatch is None:
        dispatch = _dispatches[tuple(key)] = _make_dispatch(
            operation, operands, out, where, dict(options)
        )
    return dispatch


def _make_dispatch(
    operation: Operation,
    operands: Sequence[Any],
    out: Stream | None,
    where: Any,
    options: dict[str, Any],
) -> _Dispatch:
    name = operation.__name__
    kinds = [getattr(operand, "dtype", type(operand)) for operand in operands]
    *used, result = _resolve(operation, kinds, out, options)
    if name.startswith("logical_"):
        used = [_BOOL] * len(used)
    elif name == "signbit" and np.dtype(kinds[0]).kind in "iu":
        used = [np.dtype("float32")]  # It keeps the sign, and every device has it.
    inputs, preparations = [], []
    for position, (operand, dtype) in enumerate(zip(operands, used, strict=True)):
        if not _has_elements(operand):
            inputs.append(Input(dtype, dtype, is_constant=True))
            preparations.append((position, _number_converter(name, type(operand), dtype)))
        elif dtype == _HALF and not np.can_cast(operand.dtype, dtype):
            # Only a store rounds to half.
            inputs.append(Input(dtype, dtype, is_constant=False))
            preparations.append((position, lambda data: data.astype(_HALF)))
        else:
            inputs.append(Input(operand.dtype.newbyteorder("="), dtype, is_constant=False))
    if name == "power" and result.kind == "i" and np.dtype(kinds[1]).kind not in "bu":
        preparations.insert(0, (1, _check_exponent))
    stored = result if out is None or _HALF in (result, out.dtype) else out.dtype
    kernel = build_kernel(name, tuple(inputs), result, stored, where is not None)
    reals = sum(each.is_constant and each.used.kind != "c" for each in inputs)
    return _Dispatch(
        kernel,
        tuple(preparations),
        stored,
        is_complex=stored.kind == "c",
        converts_only_reals=len(preparations) == reals,
        compares_doubles=name in _COMPARISONS and used[0] == _DOUBLE,
    )


def _resolve(
    operation: Operation, kinds: list[Kind], out: Stream | None, options: dict[str, Any]
) -> tuple[DType, ...]:
    """The dtypes in which NumPy would take each operand, and give the result."""
    name = operation.__name__
    if not any(isinstance(kind, np.dtype) for kind in kinds):
        kinds = [np.dtype(kind) for kind in kinds]
    if "dtype" in options:
        options["signature"] = (*[None] * len(kinds), options.pop("dtype"))
    given = [*kinds, None if out is None else out.dtype]
    _check_storable(name, given)
    try:
        dtypes = operation.resolve_dtypes(tuple(given), **options)
    except TypeError as error:
        described = " and ".join(getattr(kind, "__name__", str(kind)) for kind in kinds)
        raise ArgumentError(
            f"{name} of {described}: {str(error).rstrip('.')}; convert with .astype(dtype)"
        ) from None
    _check_storable(name, dtypes)
    return dtypes


def _check_storable(name: str, kinds: Sequence[Kind | None]) -> None:
    for kind in kinds:
        if isinstance(kind, np.dtype) and not is_storable(kind):
            remedy = 'take a field, as in s["name"]' if kind.names else "use .numpy()"
            raise ArgumentError(f"{name}: expected numbers that a device has, got {kind}; {remedy}")


def _number_converter(name: str, kind: type, dtype: DType) -> Callable[[Any], Any]:
    if kind is not int or dtype.kind not in "iu":
        return dtype.type
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max

    def check_range(number: int) -> int:
        if low <= number <= high:
            return number
        raise NumberOverflowError(
            f"{name}: expected an integer from {low} to {high}, which {dtype} holds, got {number}; "
            "widen the stream with .astype(dtype)"
        )

    return check_range


def _check_exponent(exponent: Any) -> Any:
    """A stream of signed exponents has to be searched, which waits for the device."""
    least = exponent
    if _has_elements(exponent):
        least = np.min(exponent) if exponent.size else 0
    if least < 0:
        raise NegativePowerError(
            f"power: integers to negative integer powers are not allowed, and an exponent is "
            f"{least}; convert the base with .astype(float)"
        )
    return exponent


def _compare_out_of_range(operation: Any, operands: Sequence[Any], *rest: Any) -> Stream:
    """Every element lies on the same side of such an integer as zero does."""
    (data,) = (operand for operand in operands if type(operand) is not int)
    signs = [0 if operand is data else 1 if operand > 0 else -1 for operand in operands]
    return apply(np.equal if operation(*signs) else np.not_equal, (data, data), *rest)


def _need_keys(operands: Sequence[Any]) -> bool:
    """Whether the streams would be widened to double on a device that has none."""
    return any(
        type(each) is Stream and not each.device.supports_double and each.dtype != _DOUBLE
        for each in operands
    ) and not any(map(np.ma.isMaskedArray, operands))  # Which the kernel refuses.


def _compare_keys(operation: Operation, operands: Sequence[Any], *rest: Any) -> Stream:
    """A NaN gets the key that makes the comparison false, or for `not_equal` true."""
    keys = importlib.import_module("pystream.lib._double_keys")
    left = -keys.BEYOND_ALL if "greater" in operation.__name__ else keys.BEYOND_ALL
    return apply(operation, [*map(keys.double_keys, operands, (left, -left))], *rest)


def _common_shape(operands: Sequence[Any]) -> tuple[int, ...]:
    shapes = {operand.shape for operand in operands if _has_elements(operand)}
    try:
        return shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
    except ValueError:
        raise ShapeError("the shapes do not broadcast") from None


def _allocate(make: Callable[..., Stream], operands: Sequence[Any], dtype: DType) -> Stream:
    device = next(operand.device for operand in operands if type(operand) is Stream)
    return make(_common_shape(operands), dtype, device=device)


def _run_then_convert(dispatch: _Dispatch, arguments: list[Any], out: Stream, where: Any) -> Stream:
    """For a result that must be rounded twice, in its own dtype and then in the output's."""
    with empty(out.shape, dispatch.stored, device=out.device) as result:
        dispatch.kernel(*arguments, result)
        if where is None:
            out.set(result)
            return out
        with result.astype(out.dtype) as converted:
            return apply(SELECT, (where, converted, out), out)


def _check_shapes(name: str, operands: Sequence[Any], out: Stream | None) -> None:
    """Rewords a mismatch for an operator, since a kernel's message speaks of parameters."""
    shapes = " and ".join(str(operand.shape) for operand in operands if _has_elements(operand))
    try:
        shape = _common_shape([*operands, out])
    except ShapeError:
        shape = None
    if out is not None and shape != out.shape:
        raise ShapeError(
            f"{name}: expected shapes that broadcast to the output's {out.shape}, got {shapes}; "
            "reshape them"
        ) from None
    if shape is None:
        raise ShapeError(
            f"{name}: expected shapes that broadcast together, got {shapes}; reshape them"
        ) from None


class Choice:
    """An operation that picks among its operands, which all take the dtype that holds them."""

    def __init__(self, name: str, conditions: int) -> None:
        self.__name__ = name
        self._conditions = conditions  # How many operands, at the front, are truth values.

    def resolve_dtypes(self, dtypes: Any, /, **options: Any) -> tuple[DType, ...]:
        *choices, out = dtypes[self._conditions :]
        common = common_dtype(choices)
        _, _, result = np.maximum.resolve_dtypes((common, common, out), **options)
        return (*[_BOOL] * self._conditions, *[result] * (len(choices) + 1))


def common_dtype(kinds: Sequence[Kind]) -> DType:
    """The dtype that holds them all, by NumPy 2's rules even under NumPy 1."""
    first, *rest = sorted(kinds, key=lambda kind: isinstance(kind, type))  # Python numbers go last.
    return functools.reduce(_promote, rest, np.dtype(first).newbyteorder("="))


def _promote(first: DType, second: Kind) -> DType:
    return np.maximum.resolve_dtypes((first, second, None))[-1]


SELECT = Choice("where", conditions=1)
CLIP = Choice("clip", conditions=0)
