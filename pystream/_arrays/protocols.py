"""What NumPy's ufuncs and functions do with streams, by the rules of NEP 13 and NEP 18."""

from __future__ import annotations

import importlib
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from pystream._arrays import shapes
from pystream._arrays.arithmetic import CLIP, SELECT, apply, as_operand
from pystream._arrays.source import has_formula
from pystream._core import ArgumentError, ShapeError, Stream

_Function = Callable[..., Any]

# These override nothing, and passing over them keeps a small call quick.
_COMMON_TYPES = frozenset([Stream, float, int, np.ndarray, type(None)])
# Neither these nor their subclasses are another library's containers.
PLAIN_TYPES = (Stream, np.ndarray, np.generic, list, tuple)

# NumPy's functions, by what a stream means to them. pystream.lib has these under the same names.
_LIBRARY = {"sum", "prod", "min", "max", "mean", "any", "all", "argmin", "argmax"}
_LIBRARY |= {"cumsum", "cumprod", "sort", "argsort", "take", "put", "compress", "histogram"}
_THROUGH_ATTRIBUTES = {"shape", "ndim", "size", "real", "imag", "transpose"}
_WITHOUT_VALUES = {"empty_like", "zeros_like", "ones_like", "full_like", "result_type", "can_cast"}
_WITHOUT_VALUES |= {"iscomplexobj", "isrealobj", "common_type"}
# Whoever calls one of these wants the values on the host.
_FOR_THE_HOST = {"allclose", "isclose", "array_equal", "array_equiv", "copyto"}
_FOR_THE_HOST |= {"atleast_1d", "atleast_2d", "atleast_3d", "array2string", "array_repr"}
_FOR_THE_HOST |= {"array_str", "save", "savetxt", "savez", "savez_compressed"}
# These would write to a copy of their first argument. NumPy refuses too, but less clearly.
_WRITERS = {"copyto", "place", "putmask", "put_along_axis", "fill_diagonal"}

# Enough to tell whether any but contrived views share memory.
_OVERLAP_EFFORT = 1_000_000


def any_overrides(protocol: str, kinds: Iterable[type]) -> bool:
    """Whether a type other than Stream has its own version of that method of NumPy's arrays."""
    usual = getattr(np.ndarray, protocol)
    return any(kind is not Stream and getattr(kind, protocol, usual) is not usual for kind in kinds)


def _unwrap_container(operand: Any) -> Any:
    """For a write into a stream, which the likes of pandas would decline if they were asked."""
    is_container = hasattr(operand, "__array__") and not isinstance(operand, PLAIN_TYPES)
    overrides = is_container and any_overrides("__array_ufunc__", [type(operand)])
    return np.asarray(operand) if overrides else operand


def _library(name: str) -> _Function:
    function: _Function = getattr(importlib.import_module("pystream.lib"), name)
    return function


def _refuse(what: str) -> ArgumentError:
    return ArgumentError(
        f"{what} does not run on a device; copy the stream to the host with .numpy(), or write a "
        "kernel"
    )


def array_ufunc(_: Any, ufunc: np.ufunc, method: str, /, *inputs: Any, **options: Any) -> Any:
    if any(type(output) is Stream for output in options.get("out", ())):
        inputs = tuple(map(_unwrap_container, inputs))
    for operand in (*inputs, *options.get("out", ()), options.get("where")) if options else inputs:
        kind = type(operand)
        if kind not in _COMMON_TYPES and any_overrides("__array_ufunc__", [kind]):
            return NotImplemented
    name = ufunc.__name__
    is_numpys = getattr(np, name, None) is ufunc
    if not is_numpys or not (ufunc in COMPOSITES or has_formula(name)):
        raise _refuse(f"the ufunc '{name}'")
    if method != "__call__":
        raise _refuse(f"np.{name}.{method}")
    operands = [*map(as_operand, inputs)]
    for operand in operands:
        if operand is NotImplemented:
            return NotImplemented
    run = COMPOSITES.get(ufunc, apply)
    return (
        run(ufunc, operands, *_read_options(name, **options)) if options else run(ufunc, operands)
    )


def _read_options(
    name: str,
    /,
    out: Any = None,
    where: Any = True,
    order: Any = None,
    subok: Any = None,
    **options: Any,
) -> tuple[Any, Any, tuple[tuple[str, Any], ...]]:
    """A ufunc's keywords as the last arguments of `apply`. A new stream is always in C order."""
    targets = out if isinstance(out, tuple) else (out,)
    for target in targets:
        if target is not None and type(target) is not Stream:
            raise ArgumentError(
                f"{name}: expected a stream to write to, got {type(target).__name__}; copy the "
                "operands to the host with .numpy(), or the output to the device with ps.stream()"
            )
    if options.get("dtype") is None:
        options.pop("dtype", None)
    else:
        options["dtype"] = np.dtype(options["dtype"])
    for keyword in options.keys() - {"dtype", "casting", "signature"}:
        raise _refuse(f"{name} with {keyword}=")
    mask = None if where is True else where if type(where) is Stream else np.asanyarray(where)
    return targets[0] if len(targets) == 1 else targets, mask, tuple(options.items())


def _check_cast(name: str, source: Any, target: Any, casting: Any) -> None:
    if not np.can_cast(source, target, casting):
        raise ArgumentError(
            f"{name}: cannot cast {source} to {target} with casting rule {casting!r}; convert "
            "with .astype(dtype)"
        )


def _store(name: str, result: Any, out: Stream, casting: Any = "same_kind") -> Stream:
    _check_cast(name, result.dtype, out.dtype, casting)
    if result.shape != out.shape:
        raise ShapeError(f"{name}: expected an output of shape {result.shape}, got {out.shape}")
    out.set(result)
    return out


def _divmod(_: Any, operands: Any, out: Any = None, *rest: Any) -> tuple[Stream, Stream]:
    quotient, remainder = out or (None, None)
    if quotient is not None:  # It may share memory with an operand that the remainder needs.
        operands = [each.copy() if type(each) is Stream else each for each in operands]
    return (
        apply(np.floor_divide, operands, quotient, *rest),
        apply(np.remainder, operands, remainder, *rest),
    )


def _matmul(_: Any, operands: Any, out: Any = None, where: Any = None, options: Any = ()) -> Any:
    options = dict(options)
    if where is not None or "signature" in options:
        raise _refuse("matmul with where= or signature=")
    casting = options.get("casting", "same_kind")
    if "dtype" in options and all(map(np.ndim, operands)):
        for operand in operands:
            _check_cast("matmul", operand.dtype, options["dtype"], casting)
        operands = [operand.astype(options["dtype"]) for operand in operands]
    result = _library("matmul")(*operands)
    return result if out is None else _store("matmul", result, out, casting)


def _operands(name: str, *values: Any) -> list[Any]:
    operands = [as_operand(value) for value in values]
    for value, operand in zip(values, operands, strict=True):
        if operand is NotImplemented:
            raise ArgumentError(
                f"{name}: expected a stream, an array or a number, got {type(value).__name__}"
            )
    return operands


def _where(condition: Any, /, *choices: Any) -> Stream:
    if len(choices) != 2:
        raise _refuse("np.where without two choices")
    return apply(SELECT, _operands("where", condition, *choices))


def clip(a: Any, min: Any = None, max: Any = None, out: Any = None, **options: Any) -> Stream:
    """The values, held within bounds."""
    low, high = options.pop("a_min", min), options.pop("a_max", max)
    (a,) = _operands("clip", a)
    if getattr(a, "dtype", np.dtype(float)).kind in "iu":
        # A Python integer that is past the dtype's range bounds nothing.
        limits = np.iinfo(a.dtype)
        low = limits.min if type(low) is int and low < limits.min else low
        high = limits.max if type(high) is int and high > limits.max else high
    rest = _read_options("clip", out=out, **options)
    if low is not None and high is not None:
        return apply(CLIP, _operands("clip", a, low, high), *rest)
    if high is not None:
        return apply(np.minimum, _operands("clip", a, high), *rest)
    return apply(np.maximum, _operands("clip", a, a if low is None else low), *rest)


def round(a: Any, decimals: int = 0, out: Any = None) -> Stream:
    """The values rounded, with halves going to even."""
    target, _, _ = _read_options("round", out=out)
    (a,) = _operands("round", a)
    is_whole = np.result_type(a.dtype).kind in "iu"
    if decimals == 0 or (is_whole and decimals > 0):
        return apply(np.positive if is_whole else np.rint, (a,), target)
    scale = 10.0 ** abs(decimals)
    there, back = (np.multiply, np.divide) if decimals > 0 else (np.divide, np.multiply)
    scaled = apply(there, (a, scale))
    if target is not None and np.can_cast(scaled.dtype, target.dtype):  # NumPy goes on in `out`.
        scaled = scaled.astype(target.dtype, copy=False)
    rounded = apply(np.rint, (scaled,))
    if not is_whole or (target is not None and target.dtype.kind in "fc"):
        return apply(back, (rounded, scale), target)
    result = apply(back, (rounded, scale)).astype(a.dtype if target is None else target.dtype)
    return result if target is None else _store("round", result, target)


reshaped = shapes.reshape


def _dot(a: Any, b: Any) -> Any:
    a, b = _operands("dot", a, b)
    ranks = {np.ndim(a), np.ndim(b)}
    if 0 in ranks:
        return apply(np.multiply, [np.asarray(x)[()] if np.isscalar(x) else x for x in (a, b)])
    return _library("matmul")(a, b) if ranks <= {1, 2} else NotImplemented


def _overlap(a: Any, b: Any, is_exact: bool) -> bool:
    stream: Any = a if type(a) is Stream else b
    other = b if stream is a else a
    other = other if type(other) is Stream else np.asarray(other)
    return bool(stream._overlaps(other, _OVERLAP_EFFORT if is_exact else 0))


def _shares_memory(a: Any, b: Any, /, max_work: int | None = -1) -> bool:
    return _overlap(a, b, max_work != 0)


def _may_share_memory(a: Any, b: Any, /, max_work: int | None = 0) -> bool:
    # np.random.permutation copies np.asarray(s), which is read-only, only if this says so.
    is_implicit_copy = type(a) is np.ndarray and not a.flags.writeable and a.shape == np.shape(b)
    return is_implicit_copy or _overlap(a, b, bool(max_work))


def array_function(_: Any, function: Any, types: Any, args: Any, options: Any) -> Any:
    if not _COMMON_TYPES.issuperset(types) and any_overrides("__array_function__", types):
        return NotImplemented
    name = function.__name__
    name = _OLD_NAMES.get(name, name) if function.__module__ == "numpy" else None
    if name in _FUNCTIONS:
        return _FUNCTIONS[name](*args, **options)
    if name in _LIBRARY:
        return _library(name)(*args, **options)
    if name in _PLAIN_FORMS and not options and len(args) == _PLAIN_FORMS[name][0]:
        result = _PLAIN_FORMS[name][1](*args)
        if result is not NotImplemented:
            return result
    # Functions that make arrays have none: they come here only for like=.
    on_host = getattr(function, "_implementation", None)
    if on_host is None:
        return NotImplemented
    if name in _THROUGH_ATTRIBUTES:
        return on_host(*args, **options)
    if name in _WITHOUT_VALUES and args and type(args[0]) is Stream:
        return function(_stand_in(args[0]), *args[1:], **options)
    if type(_find_target(name, args, options)) is Stream:
        raise _refuse(f"np.{function.__name__} into a stream")
    if name not in _FOR_THE_HOST | _WITHOUT_VALUES:
        warnings.warn(
            f"{function.__module__}.{function.__name__} copies a stream to the host; pass it the "
            "stream's .numpy() if that is what you want",
            RuntimeWarning,
            stacklevel=2,
        )
    options = {key: value for key, value in options.items() if key != "overwrite_input"}
    return on_host(*_download(args), **{key: _download(value) for key, value in options.items()})


def _find_target(name: str | None, args: Any, options: Any) -> Any:
    if name == "dot" and len(args) > 2:
        return args[2]
    return args[0] if name in _WRITERS and args else options.get("out", options.get("dst"))


def _stand_in(stream: Stream) -> Any:
    return np.broadcast_to(np.zeros((), stream.dtype), stream.shape)


def _download(value: Any) -> Any:
    """The copies are read-only, so a write to one, or to a view of it in the result, raises."""
    if type(value) in (list, tuple):
        return type(value)(map(_download, value))
    return np.asarray(value) if type(value) is Stream else value


COMPOSITES: dict[Any, _Function] = {np.divmod: _divmod, np.matmul: _matmul}
_OLD_NAMES = {"amin": "min", "amax": "max", "around": "round"}
_FUNCTIONS: dict[str | None, _Function] = {
    "where": _where,
    "clip": clip,
    "round": round,
    "shares_memory": _shares_memory,
    "may_share_memory": _may_share_memory,
}
# These stay on the device when they get this many arguments, and no options.
_PLAIN_FORMS: dict[str | None, tuple[int, _Function]] = {
    "astype": (2, lambda stream, dtype: stream.astype(dtype)),
    "copy": (1, Stream.copy),
    "dot": (2, _dot),
    "ravel": (1, shapes.ravel),
    "reshape": (2, reshaped),
}
