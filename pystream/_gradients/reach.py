"""The arrays that a function has names for.

NumPy reports no reads, so the nearest thing to seeing one is seeing that it could be made.
"""

from __future__ import annotations

import contextlib
import functools
import types
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from pystream._gradients import nests


def arrays_within(*roots: Any) -> Iterator[np.ndarray[Any, Any]]:
    waiting, seen = [*roots], set()
    while waiting:
        value = waiting.pop()
        if isinstance(value, np.ndarray):
            yield value
        elif id(value) not in seen:
            seen.add(id(value))
            waiting += _parts_of(value)


def _parts_of(value: Any) -> Iterable[Any]:
    """Modules and classes are left out, since they lead to everything."""
    if isinstance(value, types.FunctionType):
        return _named_by(value)
    if isinstance(value, types.MethodType):
        return value.__func__, value.__self__
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    if isinstance(value, (types.ModuleType, type)):
        return ()
    if (parts := nests.children(value)) is not None:
        return parts.values()
    return getattr(value, "__dict__", {}).values()


def _named_by(function: types.FunctionType) -> Iterator[Any]:
    yield from (function.__defaults__, function.__kwdefaults__)
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # It has no value yet.
            yield cell.cell_contents
    if not function.__globals__.get("__name__", "").startswith("pystream."):
        yield from map(function.__globals__.get, _names_in(function.__code__))


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)
