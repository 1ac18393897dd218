"""The results of a lazy call: a task for each block of its plan, and tasks that merge theirs."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from pystream._blocks.call import RESULTS, Argument, Call
from pystream._blocks.merges import copies_start_from_zero
from pystream._blocks.plan import Block, Region, Span, shape_of
from pystream.dask._call import LazyCall, read_call
from pystream.dask._graph import Graph, Key, Result, Task
from pystream.dask._stencils import peel
from pystream.dask._tasks import Binding, drop_axes, literal, merge_folds, merge_scatters, run_block


def lazy_results(lazy: LazyCall) -> list[da.Array]:
    """In the order of their parameters."""
    graph = Graph(lazy.call.kernel.name, lazy.token)
    return _fold(lazy, graph) if lazy.call.having("accumulator") else _map(lazy, graph)


def _bind(call: Call, tasks: dict[str, Any]) -> tuple[Binding, list[Any]]:
    """`tasks` make some arguments. Any other that is not a Dask array goes inside the binding."""
    values = tuple(None if _is_lazy(each) else each.data for each in call.arguments)
    places = {each.name: index for index, each in enumerate(call.arguments)}
    results = tuple(places[each.name] for each in call.having(*RESULTS))
    return Binding(call.kernel, values, tuple(places[n] for n in tasks), results), [*tasks.values()]


def _is_lazy(argument: Argument) -> bool:
    return isinstance(argument.data, da.Array)


def _add_block(
    lazy: LazyCall,
    graph: Graph,
    block: Block,
    scatters: dict[str, Task],
    seed: Sequence[Task] = (),
    is_partial: bool = False,
) -> Key:
    peeled = peel(lazy.plan, block.spans)
    tasks: dict[str, Any] = dict(scatters)
    for each, region in zip(lazy.call.arguments, block.regions, strict=True):
        if region is None:
            if _is_lazy(each) and each.name not in scatters:
                tasks[each.name] = graph.whole(each.data)
        elif each.data is None:
            tasks[each.name] = (each.allocator(shape_of(region), is_partial),)
        elif each.role == "output":  # It supplies old values, and must not change.
            tasks[each.name] = (np.array, graph.region(each.data, region))
        else:
            fetch = graph.grid if peeled and each.role == "gather" else graph.region
            tasks[each.name] = fetch(each.data, region)
    binding, arrays = _bind(lazy.call, tasks)
    run = partial(run_block, binding, block, peeled, is_partial)
    return graph.add("block", (run, arrays, *seed))


def _in_order(call: Call, axis: int, items: list[Any]) -> list[Any]:
    """What belongs to the blocks along an axis, in the order in which the domain visits them."""
    return items[::-1] if call.positions[axis].step < 0 else items


def _pick(call: Call, result: Argument, task: Task) -> Task:
    """One result out of what the kernel returned."""
    names = [each.name for each in call.having(*RESULTS)]
    return task if len(names) == 1 else (operator.getitem, task, names.index(result.name))


def _result(result: Argument, tasks: list[Task], chunks: Sequence[tuple[float, ...]]) -> Result:
    """`chunks` are those of its first axes. The others are not cut."""
    if result.data is None:
        rest, dtype = result.element_shape, result.dtype
    else:
        rest, dtype = result.data.shape[len(chunks) :], result.data.dtype
    return Result(tasks, (*chunks, *((extent,) for extent in rest)), dtype)


def _map(lazy: LazyCall, graph: Graph) -> list[da.Array]:
    call = lazy.call
    keys: list[Key] = []
    for spans in itertools.product(*lazy.spans):
        scatters = {each.name: _target(call, graph, each, keys) for each in call.having("scatter")}
        keys.append(_add_block(lazy, graph, lazy.plan.block(spans), scatters))
    return graph.arrays(
        {
            each.name: _join(lazy, graph, each, [_pick(call, each, key) for key in keys])
            for each in call.having(*RESULTS)
        }
    )


def _target(call: Call, graph: Graph, scatter: Argument, earlier: list[Key]) -> Task:
    """A scatter that does more than accumulate is handed from each block to the next."""
    if earlier and copies_start_from_zero(scatter):
        return (partial(np.zeros, scatter.data.shape, scatter.data.dtype),)
    if earlier and scatter.combiner is None:
        return (np.array, _pick(call, scatter, earlier[-1]))
    return (np.array, graph.whole(scatter.data))


def _join(lazy: LazyCall, graph: Graph, result: Argument, parts: list[Task]) -> Result:
    if result.role == "output":
        return _result(result, parts, [*map(shape_of, lazy.spans)])
    if result.role == "vout":
        parts = _in_order(lazy.call, 0, parts) if lazy.spans else parts
        return _result(result, parts, [(math.nan,) * len(parts)])
    if result.combiner is None:
        return _result(result, parts[-1:], [])
    merge = partial(merge_scatters, result.combiner)
    return _result(result, [graph.merged(parts, lambda copies, _: (merge, copies))], [])


def _fold(lazy: LazyCall, graph: Graph) -> list[da.Array]:
    call, rank = lazy.call, len(lazy.spans)
    axes = tuple(sorted(axis % rank for axis in _as_tuple(lazy.options.get("axis", range(rank)))))
    spans = [
        _in_order(call, axis, [span for span in each if span.size] or each[:1])
        for axis, each in enumerate(lazy.spans)
    ]
    if not all(call.positions[axis] for axis in axes):  # One block gives the empty fold.
        spans = [each[:1] if axis in axes else each for axis, each in enumerate(spans)]
    if call.keeps_order and any(len(spans[axis]) > 1 for axis in axes[1:]):
        return _fold_inner_axes_first(lazy, axes)
    folds = [_fold_blocks(lazy, graph, *each) for each in _by_result(lazy, spans).items()]
    dropped = () if lazy.options.get("keepdims") else axes
    chunks = [
        (1,) if axis in axes else tuple(span.size for span in spans[axis])
        for axis in range(rank)
        if axis not in dropped
    ]
    drop = partial(drop_axes, dropped)
    return graph.arrays(
        {
            each.name: _result(each, [(drop, _pick(call, each, fold)) for fold in folds], chunks)
            for each in call.having("accumulator")
        }
    )


def _as_tuple(axis: Any) -> tuple[int, ...]:
    return tuple(map(operator.index, axis if np.iterable(axis) else [axis]))


def _by_result(lazy: LazyCall, spans: list[list[Span]]) -> dict[Region, list[Block]]:
    """The blocks that fold into each region of the result. Both are in C order."""
    found: dict[Region, list[Block]] = {}
    for each in itertools.product(*spans):
        found.setdefault(lazy.plan.fold_region(each), []).append(lazy.plan.block(each))
    return found


def _fold_blocks(lazy: LazyCall, graph: Graph, region: Region, blocks: list[Block]) -> Task:
    call, shape = lazy.call, shape_of(region)
    seed = [_seed(graph, lazy.options["initial"])] if "initial" in lazy.options else []
    if len(blocks) == 1:
        return _add_block(lazy, graph, blocks[0], {}, seed)
    # A combining step may read constants and gathers.
    read = call.having("constant", "gather") if call.keeps_order else []
    wholes = {each.name: graph.whole(each.data) for each in read if _is_lazy(each)}

    def merge(partials: list[Task], is_last: bool) -> Task:
        targets = {
            each.name: (each.allocator(shape, not is_last),) for each in call.having("accumulator")
        }
        binding, arrays = _bind(call, wholes | targets)
        run = partial(merge_folds, binding, shape, is_last)
        return (run, arrays, partials, *(seed if is_last else []))

    partials = [_add_block(lazy, graph, block, {}, is_partial=True) for block in blocks]
    return graph.merged(partials, merge)


def _seed(graph: Graph, initial: Any) -> Task:
    """It may be a Dask array, or hold some."""
    if isinstance(initial, da.Array):
        return graph.whole(initial)
    if isinstance(initial, (tuple, list)):
        kind = list if isinstance(initial, list) else tuple
        return (kind, [_seed(graph, each) for each in initial])
    return (partial(literal, initial),)


def _fold_inner_axes_first(lazy: LazyCall, axes: tuple[int, ...]) -> list[da.Array]:
    """Blocks side by side interleave in C order, so they cannot each be folded whole."""
    call, chunks = lazy.call, tuple(map(shape_of, lazy.spans))
    args = [each.data for each in call.arguments]  # A parameter may have an option's name.
    inner = {"axis": axes[1:], "keepdims": True, "domain": lazy.options.get("domain")}
    (folded,) = lazy_results(read_call(call.kernel, args, inner, None, chunks))
    args = [folded if each.role == "input" else each.data for each in call.arguments]
    outer = {**lazy.options, "axis": axes, "domain": None}
    return lazy_results(read_call(call.kernel, args, outer, None, None))
