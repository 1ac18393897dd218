"""What NumPy's functions do with streams, by the rules of NEP 18: take a route, or use the host."""

from __future__ import annotations

import functools
import importlib
import inspect
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from pystream._arrays.protocols import COMMON_TYPES, any_overrides, refuse
from pystream._core import DeviceError, GradientError, Stream, _without_note
from pystream._gradients.memory import depends
from pystream._language.dtypes import is_storable

# NumPy's own code for these needs nothing but a stream's attributes, methods and views.
_AS_THEY_ARE = {"shape", "ndim", "size", "real", "imag", "transpose"}
_AS_THEY_ARE |= {"split", "array_split", "hsplit", "vsplit"}
_WITHOUT_VALUES = {"empty_like", "zeros_like", "ones_like", "full_like", "result_type", "can_cast"}
_WITHOUT_VALUES |= {"iscomplexobj", "isrealobj", "common_type"}
_VERDICTS_AND_TEXT = {"allclose", "array_equal", "array_equiv"}
_VERDICTS_AND_TEXT |= {"array2string", "array_repr", "array_str"}
# These give truth values or text, which have no gradient.
_CUT_NO_GRADIENT = _VERDICTS_AND_TEXT | {"isclose"}
# Whoever calls one of these wants the values on the host.
_FOR_THE_HOST = _VERDICTS_AND_TEXT | {"atleast_1d", "atleast_2d", "atleast_3d", "copyto"}
_FOR_THE_HOST |= {"save", "savetxt", "savez", "savez_compressed"}
# These would write to a copy of their first argument. NumPy refuses too, but less clearly.
_WRITERS = {"copyto", "place", "putmask", "put_along_axis", "fill_diagonal"}
# These change no value, so a route that lacks them can do without.
_HINTS = {"order", "subok", "overwrite_input", "assume_unique", "kind", "sorted"}
# NumPy's default for options such as keepdims, which code that wraps its functions passes on.
_LEFT_OUT = np._NoValue


@functools.cache
def _find_route(function: Any) -> tuple[str, Callable[..., Any] | None]:
    """The function's name within NumPy, and its route. The table is imported on first use."""
    name = f"{function.__module__}.{function.__name__}".removeprefix("numpy.")
    return name, importlib.import_module("pystream._arrays.routes").ROUTES.get(name)


def array_function(stream: Any, function: Any, types: Any, args: Any, options: Any) -> Any:
    if not COMMON_TYPES.issuperset(types) and any_overrides("__array_function__", types):
        return NotImplemented
    name, route = _find_route(function)
    on_host = getattr(function, "_implementation", None)
    if on_host is None:  # It makes an array, and is here because of like=.
        with stream.device:
            return _try_route(route, args, options)
    try:
        result = _try_route(route, args, options)
    except DeviceError:
        if stream.device.supports_double:
            raise
        result = NotImplemented  # NumPy's dtypes call for doubles. Any other failure will recur.
    return _run_on_host(name, on_host, args, options) if result is NotImplemented else result


def _try_route(route: Callable[..., Any] | None, args: Any, options: dict[str, Any]) -> Any:
    """NotImplemented if the route lacks an option, or if no stream can hold an argument."""
    if route is None or any(map(_is_for_numpy_alone, (*args, *options.values()))):
        return NotImplemented
    if options:
        known = _signature(route).parameters
        options = {key: x for key, x in options.items() if _matters(key, x, key in known)}
    return route(*args, **options) if _takes(route, len(args), *options) else NotImplemented


def _matters(option: str, value: Any, is_known: bool) -> bool:
    """Whether the call would mean something else without this option."""
    if value is _LEFT_OUT:
        return False
    return is_known or not (value is None or option in _HINTS)


_signature = functools.cache(inspect.signature)


@functools.cache
def _takes(route: Callable[..., Any], count: int, /, *keywords: str) -> bool:
    try:
        _signature(route).bind(*range(count), **dict.fromkeys(keywords))
    except TypeError:
        return False
    return True


def _is_for_numpy_alone(value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        are_numbers = {int, float}.issuperset(map(type, value))
        return not are_numbers and any(map(_is_for_numpy_alone, value))
    if isinstance(value, np.ndarray):
        has_mask = type(value) is not np.ndarray and isinstance(value, np.ma.MaskedArray)
        return has_mask or not (is_storable(value.dtype) or value.dtype.names)
    return isinstance(value, (set, dict))


def _run_on_host(name: str, on_host: Callable[..., Any], args: Any, options: Any) -> Any:
    if name in _AS_THEY_ARE:
        return on_host(*args, **options)
    if name in _WITHOUT_VALUES and args and type(args[0]) is Stream:
        return on_host(_stand_in(args[0]), *args[1:], **options)
    if type(_find_target(name, args, options)) is Stream:
        raise refuse(f"np.{name} into a stream")
    args = _download(name, args)
    options = {key: _download(name, x) for key, x in options.items() if key != "overwrite_input"}
    if name not in _FOR_THE_HOST | _WITHOUT_VALUES:
        warnings.warn(
            f"numpy.{name} copies a stream to the host; pass it the stream's .numpy() if that is "
            "what you want",
            RuntimeWarning,
            stacklevel=3,
        )
    return on_host(*args, **options)


def _find_target(name: str, args: Any, options: Any) -> Any:
    if name == "dot" and len(args) > 2:
        return args[2]
    return args[0] if name in _WRITERS and args else options.get("out", options.get("dst"))


def _stand_in(stream: Stream) -> Any:
    return np.broadcast_to(np.zeros((), stream.dtype), stream.shape)


def _download(name: str, value: Any) -> Any:
    """The copies are read-only, so a write to one, or to a view of it in the result, raises."""
    if type(value) in (list, tuple):
        return type(value)(_download(name, each) for each in value)
    if depends(value) and name not in _CUT_NO_GRADIENT:
        raise GradientError(
            f"numpy.{name} with these arguments runs on the host, which would cut the gradient; "
            "write it with operators or a kernel, or pass it a ps.stop_gradient()"
        )
    if type(value) is not Stream:
        return value
    return np.asarray(_without_note(value) if name in _CUT_NO_GRADIENT else value)
