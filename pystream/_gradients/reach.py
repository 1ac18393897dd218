"""The arrays that a function has names for.

NumPy reports no reads, so the nearest thing to seeing one is seeing that it could be made.
"""

from __future__ import annotations

import contextlib
import dis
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
    """Modules, their namespaces and classes are left out, since they lead to everything."""
    if isinstance(value, types.FunctionType):
        return _named_by(value)
    if isinstance(value, types.MethodType):
        return value.__func__, value.__self__
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    is_namespace = type(value) is dict and "__builtins__" in value
    if is_namespace or isinstance(value, (types.ModuleType, type)):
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
        yield from map(function.__globals__.get, _globals_of(function.__code__))


@functools.lru_cache(maxsize=1024)
def _globals_of(code: types.CodeType) -> frozenset[str]:
    """Those that it reads. Its `co_names` has attributes too, such as the `u` of `state.u`."""
    loads = ("LOAD_GLOBAL", "LOAD_NAME")
    own = frozenset(each.argval for each in dis.get_instructions(code) if each.opname in loads)
    inner = (each for each in code.co_consts if isinstance(each, types.CodeType))
    return own.union(*map(_globals_of, inner))
