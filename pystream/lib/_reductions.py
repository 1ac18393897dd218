"""Reductions and scans, from statistics.br. Most are one launch, so that they can be fused.

`_expect_release` tells a fused function that an argument need not be stored just because the call
still holds it. It counts references, so it has to come first, in the public function itself.
"""

from __future__ import annotations

import math
import warnings
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

import pystream as ps
from pystream._core import _expect_release
from pystream._gradients.memory import depends
from pystream._language.dtypes import DType
from pystream.lib._common import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT64,
    Array,
    Axes,
    Call,
    ChoiceError,
    Data,
    gradient_rules,
    kernels,
)
from pystream.lib._layout import axis_last

_IDENTITIES = {"sum_of": 0, "product_of": 1, "any_of": False, "all_of": True}
_ON_BOOLS = {"sum_of": "any_of", "product_of": "all_of"}


def sum(
    a: Data,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Data = True,
) -> Any:
    """The sum over the given axes, as `numpy.sum`. Bools and small integers add up in 64 bits."""
    _expect_release(a)
    return _total("sum", "sum_of", a, axis, dtype, out, keepdims, initial, where)


def prod(
    a: Data,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Data = True,
) -> Any:
    """The product over the given axes, as `numpy.prod`."""
    _expect_release(a)
    return _total("prod", "product_of", a, axis, dtype, out, keepdims, initial, where)


def any(
    a: Data,
    axis: Axes = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    where: Data = True,
) -> Any:
    """Whether any element over the given axes is not zero, as `numpy.any`."""
    _expect_release(a)
    return _total("any", "any_of", a, axis, BOOL, out, keepdims, None, where)


def all(
    a: Data,
    axis: Axes = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    where: Data = True,
) -> Any:
    """Whether no element over the given axes is zero, as `numpy.all`."""
    _expect_release(a)
    return _total("all", "all_of", a, axis, BOOL, out, keepdims, None, where)


def min(
    a: Data,
    axis: Axes = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Data = True,
) -> Any:
    """The least element over the given axes, or NaN if there is one, as `numpy.min`."""
    _expect_release(a)
    return _extreme("min", "least", a, axis, out, keepdims, initial, where)


def max(
    a: Data,
    axis: Axes = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Data = True,
) -> Any:
    """The greatest element over the given axes, or NaN if there is one, as `numpy.max`."""
    _expect_release(a)
    return _extreme("max", "greatest", a, axis, out, keepdims, initial, where)


def argmin(
    a: Data, axis: SupportsIndex | None = None, out: Array | None = None, *, keepdims: bool = False
) -> Any:
    """The index of the first NaN, or else of the first least element, as `numpy.argmin`."""
    _expect_release(a)
    return _find_extreme("argmin", "least", a, axis, out, keepdims)


def argmax(
    a: Data, axis: SupportsIndex | None = None, out: Array | None = None, *, keepdims: bool = False
) -> Any:
    """The index of the first NaN, or else of the first greatest element, as `numpy.argmax`."""
    _expect_release(a)
    return _find_extreme("argmax", "greatest", a, axis, out, keepdims)


def cumsum(
    a: Data,
    axis: SupportsIndex | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Any:
    """The running sum along an axis, or of the flattened input, as `numpy.cumsum`."""
    return _running("cumsum", "sum_of", a, axis, dtype, out)


def cumprod(
    a: Data,
    axis: SupportsIndex | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Any:
    """The running product along an axis, or of the flattened input, as `numpy.cumprod`."""
    return _running("cumprod", "product_of", a, axis, dtype, out)


def mean(
    a: Data,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    where: Data = True,
) -> Any:
    """The mean over the given axes, as `numpy.mean`. That of integers is a float64."""
    _expect_release(a)
    with Call("mean", a, out, where) as call:
        x = call.array("a", a)
        axes = _reduced_axes(call, axis, x.ndim)
        wanted = _total_type(call, x.dtype if x.dtype.kind in "fc" else FLOAT64, dtype, out)
        added = FLOAT32 if wanted == np.float16 else wanted
        x, has_double = _masked(call, x, where, 0), call.device.supports_double
        if added == FLOAT64 and x.dtype.kind in "biu" and not has_double:
            total: Array = _exact_sum(x, axes, keepdims)
        else:
            total = _fold(*_totalling("sum_of", x, added), axes, keepdims, added)
        count = _count(call, x.shape, where, axes, keepdims)
        is_scalar = axis is None and not keepdims
        # The host divides a sum that is about to be read, or that the device cannot.
        is_read = is_scalar and not depends(total)
        if is_read or not (has_double or added in (FLOAT32, np.complex64)):
            with np.errstate(invalid="ignore"):
                quotient = np.asarray(total) / np.asarray(count)
            return call.result(np.asarray(quotient, wanted), out, scalar=is_scalar, any_cast=True)
        if added.kind not in "fc":
            total = total.astype(FLOAT64)
        module = kernels("statistics", total.dtype, LIB_RESULT=wanted)
        share_out = module.share_out if where is True else module.share_out_unevenly
        means = share_out(total, count, _target(total, total.shape, wanted))
        return call.result(means, out, scalar=is_scalar, any_cast=True)


def _exact_sum(x: Array, axes: tuple[int, ...], keepdims: bool) -> Array:
    """The sum of integers as a float64 array, for which the device needs no double."""
    halves = kernels("statistics", x.dtype).sum_in_halves(x, axis=axes, keepdims=bool(keepdims))
    high, low = map(np.asarray, halves)
    return np.asarray((high + (low >> 32)) * 2.0**32 + (low & 0xFFFFFFFF))


def _count(
    call: Call, shape: tuple[int, ...], where: Data, axes: tuple[int, ...], keepdims: bool
) -> Any:
    """How many elements go into each mean."""
    if where is not True:
        ones = _masked(call, ps.full(shape, True), where, False)
        return _fold(*_totalling("sum_of", ones, INT64), axes, keepdims, INT64)
    count = math.prod(shape[axis] for axis in axes)
    if count == 0:
        warnings.warn("Mean of empty slice", RuntimeWarning, stacklevel=3)
    return count


def _total(
    name: str,
    fold: str,
    a: Data,
    axis: Axes,
    dtype: DTypeLike | None,
    out: Array | None,
    keepdims: bool,
    initial: Any,
    where: Data,
) -> Any:
    with Call(name, a, out, where) as call:
        x = call.array("a", a)
        axes = _reduced_axes(call, axis, x.ndim)
        wanted = _total_type(call, x.dtype, dtype, out)
        kernel, x = _totalling(fold, _masked(call, x, where, _IDENTITIES[fold]), wanted)
        if initial is None and x.size == 0:
            initial = _IDENTITIES[fold]
        seed = None if initial is None else call.number("initial", initial, wanted)
        total = _fold(kernel, x, axes, keepdims, wanted, seed)
        return call.result(total, out, scalar=axis is None and not keepdims, any_cast=True)


def _running(
    name: str,
    fold: str,
    a: Data,
    axis: SupportsIndex | None,
    dtype: DTypeLike | None,
    out: Array | None,
) -> Any:
    with Call(name, a, out) as call:
        x = call.array("a", a)
        x = x if x.ndim else x.reshape(1)
        along = None if axis is None else call.axis(axis, x.ndim)
        wanted = _total_type(call, x.dtype, dtype, out)
        kernel, x = _totalling(fold, x, wanted)
        target = _target(x, (x.size,) if axis is None else x.shape, wanted)
        if depends(x) and gradient_rules().has_rule(kernel, x):
            running = gradient_rules().running_product(kernel, x, target, along)
        else:
            running = kernel.scan(x, target, axis=along)
        return call.result(running, out, any_cast=True)


def _extreme(
    name: str,
    which: str,
    a: Data,
    axis: Axes,
    out: Array | None,
    keepdims: bool,
    initial: Any,
    where: Data,
) -> Any:
    with Call(name, a, out, where) as call:
        x = call.array("a", a)
        axes = _reduced_axes(call, axis, x.ndim)
        if initial is not None and out is not None:
            x = x.astype(_common_type(call, x.dtype, out), copy=False)
        seed = None if initial is None else call.number("initial", initial, x.dtype)
        if seed is None:
            _need_elements(call, x.shape, axes, "; pass initial=")
            if where is not True:
                raise ChoiceError(
                    f"{call.name}: 'where' may leave no element, so pass initial= too"
                )
        x, is_scalar = _masked(call, x, where, initial), axis is None and not keepdims
        if is_scalar and seed is None and x.dtype.kind == "f" and not depends(x):
            number, has_nan = kernels("statistics", x.dtype)[f"{which}_and_nan"](x)
            extreme: Array = np.asarray(np.nan if has_nan else number, x.dtype)
        else:
            extreme = _fold(_extreme_kernel(which, x.dtype), x, axes, keepdims, x.dtype, seed)
        return call.result(extreme, out, scalar=is_scalar, any_cast=True)


def _find_extreme(
    name: str, which: str, a: Data, axis: SupportsIndex | None, out: Array | None, keepdims: bool
) -> Any:
    with Call(name, a, out) as call:
        x = call.stream("a", a)
        axes = _reduced_axes(call, axis if axis is None else call.axis(axis, x.ndim or 1), x.ndim)
        _need_elements(call, x.shape, axes)
        first = ps.empty(_reduced_shape(x.shape, axes, keepdims), INT64)
        module = kernels("statistics", x.dtype)
        find = module.find_anywhere
        if len(axes) < x.ndim:
            find, x, axes = module.find_in_row, x.transpose(axis_last(x.ndim, *axes)), (x.ndim - 1,)
        extreme = _fold(_extreme_kernel(which, x.dtype), x, axes, True, x.dtype)
        find(x, extreme, first.reshape(extreme.shape), axis=axes, keepdims=True)
        return call.result(first, out, scalar=axis is None and not keepdims, any_cast=True)


def _extreme_kernel(which: str, dtype: DType) -> ps.Kernel:
    name = which + ("_or_nan" if dtype.kind in "fc" else "_number")
    kernel: ps.Kernel = kernels("statistics", dtype)[name]
    return kernel


def _common_type(call: Call, element: DType, out: Array) -> DType:
    return np.promote_types(element, call.dtype("out", call.writable("out", out).dtype))


def _total_type(call: Call, element: DType, dtype: DTypeLike | None, out: Array | None) -> DType:
    if dtype is not None:
        return call.dtype("dtype", dtype)
    natural = {"b": INT64, "i": INT64, "u": np.dtype("u8")}.get(element.kind, element)
    if out is None:
        return natural
    common = _common_type(call, element, out)
    # Such a sum cannot overflow, so it needs no double to be exact.
    is_exact = element.kind in "biu" and element.itemsize <= 4 and "prod" not in call.name
    return natural if common.kind in "biu" or (is_exact and common == FLOAT64) else common


def _totalling(fold: str, x: Array, wanted: DType) -> tuple[ps.Kernel, Array]:
    """The kernel that folds into the wanted type, and x in a type that it can convert from."""
    if wanted == BOOL:
        return kernels("statistics", x.dtype)[_ON_BOOLS.get(fold, fold)], x
    if x.dtype != wanted and ("c" in (x.dtype.kind, wanted.kind) or wanted == np.float16):
        x = x.astype(wanted)
    return kernels("statistics", x.dtype, LIB_RESULT=wanted)[fold], x


def _fold(
    kernel: ps.Kernel,
    x: Array,
    axes: tuple[int, ...],
    keepdims: bool,
    dtype: DType,
    initial: Any = None,
) -> Array:
    shape = _reduced_shape(x.shape, axes, keepdims)
    folded: Array
    if depends(x) and gradient_rules().has_rule(kernel, x):
        folded = gradient_rules().fold(kernel, x, axes, shape, initial)
    else:
        folded = kernel(
            x, _target(x, shape, dtype), axis=axes, keepdims=bool(keepdims), initial=initial
        )
    return folded if isinstance(folded, ps.Stream) else np.asarray(folded)


def _target(x: Array, shape: tuple[int, ...], dtype: DType) -> Array | None:
    """A kernel allocates its own output, unless it is complex: that would come back as pairs."""
    if dtype.kind != "c":
        return None
    return ps.empty(shape, dtype) if isinstance(x, ps.Stream) else np.empty(shape, dtype)


def _masked(call: Call, x: Array, where: Data, neutral: Any) -> Array:
    if where is True:
        return x
    wanted = call.array("where", where)
    if not hasattr(where, "dtype"):  # NumPy takes a list of any numbers for truth values.
        wanted = wanted.astype(BOOL)
    if wanted.dtype != BOOL:
        raise ps.ArgumentError(f"{call.name}: expected 'where' to be bool, got {wanted.dtype}")
    pairs = zip(wanted.shape[::-1], x.shape[::-1], strict=False)
    if wanted.ndim > x.ndim or [n for n, full in pairs if n not in (1, full)]:
        raise ps.ShapeError(
            f"{call.name}: expected 'where' to broadcast to {x.shape}, got shape {wanted.shape}"
        )
    masked = ps.empty_like(x)
    kernels("statistics", x.dtype).mask_out(
        x, wanted, call.number("initial", neutral, x.dtype), masked
    )
    return masked


def _reduced_axes(call: Call, axis: Axes, ndim: int) -> tuple[int, ...]:
    # NumPy lets a single number be reduced along its first or last axis.
    return () if ndim == 0 and axis in (0, -1) else call.axes(axis, ndim)


def _reduced_shape(shape: tuple[int, ...], axes: tuple[int, ...], keep: bool) -> tuple[int, ...]:
    return tuple(1 if i in axes else n for i, n in enumerate(shape) if keep or i not in axes)


def _need_elements(
    call: Call, shape: tuple[int, ...], axes: tuple[int, ...], remedy: str = ""
) -> None:
    if 0 in (shape[axis] for axis in axes):
        raise ps.ShapeError(
            f"{call.name}: expected at least one element along axes {axes}, "
            f"got an empty input of shape {shape}{remedy}"
        )
