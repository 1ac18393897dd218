"""Tuples, lists, dicts and dataclasses within each other, and the leaves at their ends."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from pystream._core import Stream
from pystream._language.dtypes import fields_of

_COMMON_LEAVES = frozenset([Stream, np.ndarray, float, int, type(None)])


def children(value: Any) -> dict[Any, Any] | None:
    """By index, key or name. None for a leaf."""
    if type(value) in _COMMON_LEAVES:
        return None
    if isinstance(value, (tuple, list)):
        return dict(enumerate(value))
    if isinstance(value, dict):
        return value
    is_dataclass = hasattr(type(value), "__dataclass_fields__")
    return fields_of(value) if is_dataclass else None


def leaves(value: Any) -> list[Any]:
    parts = children(value)
    return [value] if parts is None else [leaf for part in parts.values() for leaf in leaves(part)]


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    parts = children(value)
    if parts is None:
        return function(value)
    mapped = {key: map_leaves(function, part) for key, part in parts.items()}
    if isinstance(value, tuple):
        return getattr(value, "_make", type(value))(mapped.values())
    rebuilt = copy.copy(value)
    for key, part in mapped.items():
        if isinstance(value, (list, dict)):
            rebuilt[key] = part
        else:
            object.__setattr__(rebuilt, key, part)  # It may be frozen.
    return rebuilt


def flatten(value: Any) -> tuple[list[Any], Callable[[Iterable[Any]], Any]]:
    """The leaves, and a function that puts others in their places. That keeps no leaf alive."""
    if children(value) is None:
        return [value], lambda others: next(iter(others))
    skeleton = map_leaves(lambda _: None, value)

    def rebuild(others: Iterable[Any]) -> Any:
        each = iter(others)
        return map_leaves(lambda _: next(each), skeleton)

    return leaves(value), rebuild
