"""A Dask graph as it is built, and tasks that fetch any region of an array."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph

from pystream._blocks.merges import MergeTree
from pystream._blocks.plan import Region, shape_of
from pystream.dask._tasks import cut, joined

Key = tuple[Any, ...]
Task = tuple[Any, ...]  # A key, or a function and its arguments.

_FAN_IN = 16


class Graph:
    """The tasks of one call. Every key is made from the call's token, and from nothing else."""

    def __init__(self, label: str, token: str) -> None:
        self._label, self._token = label, token
        self._tasks: dict[Any, Task] = {}
        self._sources: dict[str, Any] = {}
        self._key_names: dict[str, str] = {}
        self._edges: dict[str, list[list[int]]] = {}
        self._known: dict[Any, Key] = {}

    def name(self, step: str) -> str:
        return f"{self._label}-{step}-{self._token}"

    def add(self, step: str, task: Task) -> Key:
        key = (self.name(step), len(self._tasks))
        self._tasks[key] = task
        return key

    def whole(self, array: da.Array) -> Key:
        """All of an array, put together once for every task that needs it."""
        if array.name not in self._known:
            self._known[array.name] = self.add("whole", self.region(array, ()))
        return self._known[array.name]

    def region(self, array: da.Array, region: Region) -> Task:
        """The region is on the leading axes. Only that much leaves a chunk's worker."""
        shape = shape_of(region) + array.shape[len(region) :]
        return (partial(joined, shape), self.grid(array, region))

    def grid(self, array: da.Array, region: Region) -> list[Any]:
        """The same as keys of its parts, in lists nested as np.block takes them."""
        if array.name not in self._sources:
            self._sources[array.name] = array
            self._key_names[array.name] = _key_name(array)
            self._edges[array.name] = [[0, *itertools.accumulate(axis)] for axis in array.chunks]
        bounds = [(axis.low, axis.high) for axis in region]
        bounds += [(0, extent) for extent in array.shape[len(bounds) :]]
        parts = [*map(_overlaps, self._edges[array.name], bounds)]
        grid: list[Any] = [self._part(array, each) for each in itertools.product(*parts)]
        for axis in reversed(parts[1:]):
            grid = _in_groups(grid, len(axis))
        return grid

    def _part(self, array: da.Array, parts: tuple[tuple[int, int, int], ...]) -> Key:
        key = (self._key_names[array.name], *(index for index, _, _ in parts))
        sizes = zip(parts, array.chunks, strict=True)
        if all(high - low == chunks[index] for (index, low, high), chunks in sizes):
            return key
        if (array.name, parts) not in self._known:
            slices = tuple(slice(low, high) for _, low, high in parts)
            self._known[array.name, parts] = self.add("cut", (partial(cut, slices), key))
        return self._known[array.name, parts]

    def merged(self, values: Sequence[Task], merge: Callable[[list[Task], bool], Task]) -> Task:
        """Merges them in order. `merge` makes each task, and is told if that is the last."""
        tree: MergeTree[Task] = MergeTree(len(values), _FAN_IN)

        def add_merge(group: list[Task], is_last: bool) -> Key:
            return self.add("merge", merge(group, is_last))

        *_, last = (tree.add(number, value, add_merge) for number, value in enumerate(values))
        assert last is not None
        return last

    def arrays(self, results: dict[str, Result]) -> list[da.Array]:
        """Finishes the graph."""
        shared = self.name("tasks")
        base = HighLevelGraph.from_collections(shared, self._tasks, [*self._sources.values()])
        arrays = []
        for parameter, (tasks, chunks, dtype) in results.items():
            name = self.name(f"result-{parameter}")  # A parameter may have a step's name.
            indices = itertools.product(*(range(len(axis)) for axis in chunks))
            layer: Any = {(name, *index): task for index, task in zip(indices, tasks, strict=True)}
            graph = HighLevelGraph(
                {**base.layers, name: layer}, {**base.dependencies, name: {shared}}
            )
            meta = np.empty((0,) * len(chunks), dtype)
            arrays.append(_array_of(graph, name, chunks, meta))
        return arrays


class Result(NamedTuple):
    tasks: list[Task]  # One for each chunk, in C order.
    chunks: tuple[tuple[float, ...], ...]
    dtype: np.dtype[Any]


def _key_name(array: Any) -> str:
    """With query planning, chunks are named after the form to which the array is lowered."""
    name: str = next(flatten(array.__dask_keys__()))[0]  # type: ignore[no-untyped-call]
    return name


def _array_of(graph: HighLevelGraph, name: str, chunks: Any, meta: Any) -> da.Array:
    """The array whose chunks are the layer of that name."""
    array: da.Array
    if hasattr(da.Array, "expr"):
        from pystream.dask._expression import array_of  # Older Dask lacks what it imports.

        array = array_of(graph, name, chunks, meta)
    else:
        array = da.Array(graph, name, chunks, meta=meta)  # type: ignore[no-untyped-call]
    return array


def _overlaps(edges: list[int], bounds: tuple[int, int]) -> list[tuple[int, int, int]]:
    """Each chunk that has some of an axis between the bounds, and the bounds within it."""
    low, high = bounds
    indices = range(bisect.bisect_right(edges, low) - 1, bisect.bisect_left(edges, high))
    parts = [(i, max(low - edges[i], 0), min(high, edges[i + 1]) - edges[i]) for i in indices]
    return [part for part in parts if part[1] < part[2]] or [(0, 0, 0)]


def _in_groups(items: list[Any], size: int) -> list[list[Any]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
