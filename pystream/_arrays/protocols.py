"""What NumPy's ufuncs do with streams, by the rules of NEP 13."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from pystream._arrays.arithmetic import apply, as_operand
from pystream._arrays.source import has_formula
from pystream._core import ArgumentError, ShapeError, Stream, _is_taping
from pystream._gradients.stand_ins import on_host, only_stand_ins

_Function = Callable[..., Any]

# These override nothing, and passing over them keeps a small call quick.
COMMON_TYPES = frozenset([Stream, float, int, np.ndarray, type(None)])
# Neither these nor their subclasses are another library's containers.
PLAIN_TYPES = (Stream, np.ndarray, np.generic, list, tuple)


def any_overrides(protocol: str, kinds: Iterable[type]) -> bool:
    """Whether a type other than Stream has its own version of that method of NumPy's arrays."""
    usual = getattr(np.ndarray, protocol)
    return any(kind is not Stream and getattr(kind, protocol, usual) is not usual for kind in kinds)


def _unwrap_container(operand: Any) -> Any:
    """For a write into a stream, which the likes of pandas would decline if they were asked."""
    is_container = hasattr(operand, "__array__") and not isinstance(operand, PLAIN_TYPES)
    overrides = is_container and any_overrides("__array_ufunc__", [type(operand)])
    return np.asarray(operand) if overrides else operand


def refuse(what: str) -> ArgumentError:
    return ArgumentError(
        f"{what} does not run on a device; copy the stream to the host with .numpy(), or write a "
        "kernel"
    )


def array_ufunc(_: Any, ufunc: np.ufunc, method: str, /, *inputs: Any, **options: Any) -> Any:
    if any(type(output) is Stream for output in options.get("out", ())):
        inputs = tuple(map(_unwrap_container, inputs))
    elif (options or method == "at") and _is_taping():
        targets = inputs[:1] if method == "at" else options.get("out", ())
        is_for_host = any(isinstance(each, np.ndarray) for each in targets)
        if is_for_host and Stream in map(type, inputs) and only_stand_ins(inputs):
            return getattr(ufunc, method)(*map(on_host, inputs), **options)
    for operand in (*inputs, *options.get("out", ()), options.get("where")) if options else inputs:
        kind = type(operand)
        if kind not in COMMON_TYPES and any_overrides("__array_ufunc__", [kind]):
            return NotImplemented
    name = ufunc.__name__
    is_numpys = getattr(np, name, None) is ufunc
    if not is_numpys or not (ufunc in COMPOSITES or has_formula(name)):
        raise refuse(f"the ufunc '{name}'")
    if method == "at" and ufunc.nin == 2:
        if type(inputs[0]) is not Stream:
            raise refuse(f"np.{name}.at into an array")
        return importlib.import_module("pystream._arrays.picks").update(ufunc, *inputs)
    if method != "__call__":
        raise refuse(f"np.{name}.{method}")
    operands = [*map(as_operand, inputs)]
    for operand in operands:
        if operand is NotImplemented:
            return NotImplemented
    run = COMPOSITES.get(ufunc, apply)
    return run(ufunc, operands, *read_options(name, **options)) if options else run(ufunc, operands)


def read_options(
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
        raise refuse(f"{name} with {keyword}=")
    mask = None if where is True else where if type(where) is Stream else np.asanyarray(where)
    return targets[0] if len(targets) == 1 else targets, mask, tuple(options.items())


def check_cast(name: str, source: Any, target: Any, casting: Any) -> None:
    if not np.can_cast(source, target, casting):
        raise ArgumentError(
            f"{name}: cannot cast {source} to {target} with casting rule {casting!r}; convert "
            "with .astype(dtype)"
        )


def store(name: str, result: Any, out: Stream, casting: Any = "same_kind") -> Stream:
    check_cast(name, result.dtype, out.dtype, casting)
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
        raise refuse("matmul with where= or signature=")
    casting = options.get("casting", "same_kind")
    if "dtype" in options and all(map(np.ndim, operands)):
        for operand in operands:
            check_cast("matmul", operand.dtype, options["dtype"], casting)
        operands = [operand.astype(options["dtype"]) for operand in operands]
    result = importlib.import_module("pystream.lib").matmul(*operands)
    return result if out is None else store("matmul", result, out, casting)


def _vecdot(_: Any, operands: Any, out: Any = None, where: Any = None, options: Any = ()) -> Any:
    if where is not None or options:
        raise refuse("vecdot with options other than out=")
    result = importlib.import_module("pystream.array_api").vecdot(*operands)
    return result if out is None else store("vecdot", result, out)


def operands_of(name: str, *values: Any) -> list[Any]:
    operands = [as_operand(value) for value in values]
    if _is_taping() and any(operand is NotImplemented for operand in operands):
        from pystream._gradients.numbers import as_streams

        operands = [*map(as_operand, as_streams(values, are_only_read=True))]
    for value, operand in zip(values, operands, strict=True):
        if operand is NotImplemented:
            raise ArgumentError(
                f"{name}: expected a stream, an array or a number, got {type(value).__name__}"
            )
    return operands


COMPOSITES: dict[Any, _Function] = {np.divmod: _divmod, np.matmul: _matmul}
if hasattr(np, "vecdot"):  # From NumPy 2 on.
    COMPOSITES[np.vecdot] = _vecdot
