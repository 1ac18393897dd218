"""The Dask graph of a map or a reduction, with a task for each block of its domain."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from pystream._blocks import blocks as block_calls
from pystream.dask import _stencils
from pystream.dask._call import Call, read_call
from pystream.dask._graph import Graph, Key, Result, Span, Task
from pystream.dask._tasks import Binding, drop_axes, literal, merge_folds, merge_scatters, run_block

Block = tuple[Span, ...]

_RESULTS = ("output", "scatter", "vout", "accumulator")
# With these, a block that began from the target's old values would count them again.
_COUNTING = (np.add, np.bitwise_xor)


def plan(call: Call) -> list[da.Array]:
    """The results, in the order of their parameters."""
    graph = Graph(call.kernel.name, call.token)
    return _plan_fold(call, graph) if call.named("accumulator") else _plan_map(call, graph)


def _add_block(
    call: Call, graph: Graph, block: Block, targets: dict[str, Task], *seed: Task, **options: Any
) -> Key:
    """The task that runs one block. `targets` make the arguments that it writes to."""
    arrays, windows = dict(targets), {}
    for name in (name for name in call.arrays if name not in targets):
        arrays[name], window = _fetch(call, graph, block, name)
        if window:
            windows[name] = window
    place = {
        "shape": tuple(call.survey.shape),
        "corner": tuple(span.low for span in block),
        "windows": windows,
        "domain": _local_domain(block),
        "resize": call.options.get("resize", False),
    }
    binding = Binding(call.kernel, call.values, tuple(arrays))
    run = _stencils.run_peeled if _is_peeled(call, block) else block_calls.run_block
    return graph.add(
        "block", (partial(run_block, run, binding, place | options), [*arrays.values()], *seed)
    )


def _is_peeled(call: Call, block: Block) -> bool:
    """Whether a block is of a stencil that `run_peeled` can take, and large enough to gain."""
    sizes = _sizes(block)
    return (
        math.prod(sizes) >= _stencils.SMALLEST_PEELED
        and any(depth for halo in call.halos.values() for depth in halo)
        and sizes == _local_domain(block)
        and not call.named("scatter", "vout", "accumulator")
        and block_calls.group_size(call.kernel) == 1
        and all(
            call.leading_shape(name) == call.survey.shape
            for name in call.named("input")
            if name in call.arrays
        )
    )


def _sizes(spans: Sequence[Span]) -> tuple[int, ...]:
    return tuple(span.high - span.low for span in spans)


def _fetch(call: Call, graph: Graph, block: Block, name: str) -> tuple[Any, Any]:
    """What a block reads of an argument, and where that lies if the block's corner does not say."""
    array = call.arrays[name]
    if call.parameters[name].role == "input":
        return _fetch_input(call, graph, block, name)
    halo = call.halos.get(name, ())
    if all(depth is None for depth in halo):
        return graph.whole(array), None
    extents = array.shape[: len(halo)]
    bounds = _stencils.window_of([(span.low, span.high) for span in block], extents, halo)
    fetch = graph.grid if _is_peeled(call, block) else graph.region
    return fetch(array, bounds), (extents, tuple(low for low, _ in bounds), halo)


def _fetch_input(call: Call, graph: Graph, block: Block, name: str) -> tuple[Task, Any]:
    array, shape = call.arrays[name], call.leading_shape(name)
    skipped = len(block) - len(shape)
    axes = [*zip(shape, call.survey.shape[skipped:], block[skipped:], strict=True)]
    if any(extent not in (1, whole) for extent, whole, _ in axes):  # It is resized.
        return graph.whole(array), (shape, (0,) * len(shape))
    bounds = [(span.low, span.high) if extent == whole else (0, 1) for extent, whole, span in axes]
    broadcasts = any(extent != whole for extent, whole, _ in axes)
    window = (shape, tuple(low for low, _ in bounds)) if broadcasts else None
    return graph.region(array, bounds), window


def _local_domain(block: Block) -> tuple[Any, ...]:
    ranges = [span.positions for span in block]
    if all(each == range(len(each)) for each in ranges):
        return tuple(len(each) for each in ranges)
    return tuple(
        slice(each.start, each.stop if each.stop >= 0 else None, each.step) if each else slice(0, 0)
        for each in ranges
    )


def _in_order(call: Call, axis: int, items: list[Any]) -> list[Any]:
    """What belongs to the blocks along an axis, in the order in which the domain visits them."""
    return items[::-1] if call.survey.step[axis] < 0 else items


def _pick(call: Call, name: str, key: Key) -> Task:
    """One result out of what the kernel returned."""
    names = call.named(*_RESULTS)
    return key if len(names) == 1 else (operator.getitem, key, names.index(name))


def _element(call: Call, name: str, rank: int) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """A result's shape after its leading axes, and its dtype."""
    if name in call.arrays:
        return call.arrays[name].shape[rank:], call.arrays[name].dtype
    return tuple(call.survey.results[name][rank:]), call.parameters[name].dtype


def _uncut(shape: Sequence[int]) -> tuple[tuple[int], ...]:
    return tuple((extent,) for extent in shape)


def _plan_map(call: Call, graph: Graph) -> list[da.Array]:
    keys: list[Key] = []
    for block in itertools.product(*call.spans):
        targets = _outputs(call, graph, block) | _scatters(call, graph, keys[-1] if keys else None)
        keys.append(_add_block(call, graph, block, targets))
    finishers = {"output": _tile, "scatter": _collect_scatter, "vout": _concatenate}
    return graph.arrays(
        {
            name: finishers[call.parameters[name].role](
                call, graph, name, [_pick(call, name, key) for key in keys]
            )
            for name in call.named(*_RESULTS)
        }
    )


def _outputs(call: Call, graph: Graph, block: Block) -> dict[str, Task]:
    """Those that the kernel cannot allocate, since they have old values or a run fills part."""
    shape = _sizes(block)
    is_partial = shape != _local_domain(block) or _is_peeled(call, block)
    targets: dict[str, Task] = {}
    for name in call.named("output"):
        if name in call.arrays:
            old = graph.region(call.arrays[name], [(span.low, span.high) for span in block])
            targets[name] = (np.array, old)
        elif is_partial:
            element, dtype = _element(call, name, len(block))
            targets[name] = (partial(np.zeros, shape + element, dtype),)
    return targets


def _scatters(call: Call, graph: Graph, previous: Key | None) -> dict[str, Task]:
    """A scatter that does more than accumulate is handed from each block to the next."""
    targets: dict[str, Task] = {}
    for name in call.named("scatter"):
        array, combiner = call.arrays[name], call.parameters[name].combiner
        if previous and combiner in _COUNTING:
            targets[name] = (partial(np.zeros, array.shape, array.dtype),)
        elif previous and combiner is None:
            targets[name] = (np.array, _pick(call, name, previous))
        else:
            targets[name] = (np.array, graph.whole(array))
    return targets


def _tile(call: Call, graph: Graph, name: str, parts: list[Task]) -> Result:
    element, dtype = _element(call, name, len(call.spans))
    chunks = tuple(map(_sizes, call.spans))
    return Result(parts, chunks + _uncut(element), dtype)


def _collect_scatter(call: Call, graph: Graph, name: str, parts: list[Task]) -> Result:
    array, combiner = call.arrays[name], call.parameters[name].combiner
    task = parts[-1]
    if combiner is not None:
        merge = partial(merge_scatters, combiner)
        task = (merge, graph.shorten(parts, lambda group: (merge, group)))
    return Result([task], _uncut(array.shape), array.dtype)


def _concatenate(call: Call, graph: Graph, name: str, parts: list[Task]) -> Result:
    parameter = call.parameters[name]
    chunks = ((math.nan,) * len(parts), *_uncut(parameter.element_shape))
    return Result(_in_order(call, 0, parts) if call.spans else parts, chunks, parameter.dtype)


def _plan_fold(call: Call, graph: Graph) -> list[da.Array]:
    rank = len(call.spans)
    axes = tuple(sorted(axis % rank for axis in _as_tuple(call.options.get("axis", range(rank)))))
    spans = [
        _in_order(call, axis, [span for span in each if span.positions] or each[:1])
        for axis, each in enumerate(call.spans)
    ]
    if any(call.survey.count[axis] == 0 for axis in axes):  # One block gives the empty fold.
        spans = [each[:1] if axis in axes else each for axis, each in enumerate(spans)]
    if block_calls.keeps_order(call.kernel) and any(len(spans[axis]) > 1 for axis in axes[1:]):
        return _fold_inner_axes_first(call, axes)

    kept = [axis for axis in range(rank) if axis not in axes]
    folds = []
    for place in itertools.product(*(spans[axis] for axis in kept)):
        fixed = {axis: [span] for axis, span in zip(kept, place, strict=True)}
        blocks = itertools.product(*(fixed.get(axis, spans[axis]) for axis in range(rank)))
        folds.append(_fold_blocks(call, graph, [*blocks], axes))

    dropped = () if call.options.get("keepdims") else axes
    chunks = tuple(
        (1,) if axis in axes else tuple(len(span.positions) for span in spans[axis])
        for axis in range(rank)
        if axis not in dropped
    )
    results = {}
    for name in call.named("accumulator"):
        element, dtype = _element(call, name, len(chunks))
        tasks: list[Task] = [(partial(drop_axes, dropped), _pick(call, name, key)) for key in folds]
        results[name] = Result(tasks, chunks + _uncut(element), dtype)
    return graph.arrays(results)


def _as_tuple(axis: Any) -> tuple[int, ...]:
    return tuple(map(operator.index, axis if np.iterable(axis) else [axis]))


def _fold_blocks(call: Call, graph: Graph, blocks: list[Block], axes: tuple[int, ...]) -> Key:
    seed = [_seed(graph, call.options["initial"])] if "initial" in call.options else []
    if len(blocks) == 1:
        return _add_block(call, graph, blocks[0], {}, *seed, axis=axes, keepdims=True)
    options = {"axis": axes, "keepdims": True, "is_partial": True}
    partials = [_add_block(call, graph, block, {}, **options) for block in blocks]
    # A combining step may read constants and gathers.
    needed = call.named("constant", "gather") if block_calls.keeps_order(call.kernel) else []
    arrays = {name: graph.whole(call.arrays[name]) for name in needed if name in call.arrays}
    binding = Binding(call.kernel, call.values, tuple(arrays))

    def merge(group: list[Key], is_last: bool = False) -> Task:
        return (partial(merge_folds, binding, is_last), [*arrays.values()], group)

    return graph.add("merge", (*merge(graph.shorten(partials, merge), is_last=True), *seed))


def _seed(graph: Graph, initial: Any) -> Task:
    """It may be a Dask array, or hold some."""
    if isinstance(initial, da.Array):
        return graph.whole(initial)
    if isinstance(initial, (tuple, list)):
        kind = list if isinstance(initial, list) else tuple
        return (kind, [_seed(graph, each) for each in initial])
    return (partial(literal, initial),)


def _fold_inner_axes_first(call: Call, axes: tuple[int, ...]) -> list[da.Array]:
    """Blocks side by side interleave in C order, so they cannot each be folded whole."""
    (source,) = call.named("input")
    arguments: dict[str, Any] = {**call.values, **call.arrays}
    inner = {"axis": axes[1:], "keepdims": True, "domain": call.options.get("domain")}
    chunks = tuple(map(_sizes, call.spans))
    (arguments[source],) = plan(_call_again(call, arguments, inner, chunks))
    outer = {**call.options, "axis": axes, "domain": None}
    return plan(_call_again(call, arguments, outer, None))


def _call_again(call: Call, arguments: dict[str, Any], options: Any, chunks: Any) -> Call:
    """By position, since a parameter may have an option's name."""
    args = [arguments.get(name) for name in call.parameters]
    return read_call(call.kernel, args, options, None, chunks)
