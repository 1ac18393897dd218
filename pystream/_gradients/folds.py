"""From the cotangent of a reduction or a scan, to that of the term which each instance gives it."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from pystream import _core, lib
from pystream._compile import compile
from pystream._core import Stream
from pystream._language.dtypes import DType, brook_type

if TYPE_CHECKING:
    from pystream._gradients.calls import KernelCall

_SOURCE = """
reduce void lowest(T x<>, reduce T r<>) { r = min(r, x); }
reduce void highest(T x<>, reduce T r<>) { r = max(r, x); }
"""
_RECURRENCE = """
struct Affine { T scale; T offset; };

Attribute[Associative]
reduce void compose(Affine next<>, reduce Affine so_far<>) {
    so_far.offset = next.offset + (so_far.offset == 0 ? so_far.offset : next.scale * so_far.offset);
    so_far.scale = next.scale * so_far.scale;
}
"""


@functools.cache
def _kernels(source: str, dtype: DType) -> Any:
    part = brook_type(np.finfo(dtype).dtype)
    return compile(source, defines={"T": f"{part} complex" if dtype.kind == "c" else part})


def needs_terms(operators: Any, accumulators: Collection[int]) -> bool:
    return bool(operators) and any({*operators[index]} - {"add", "other"} for index in accumulators)


def spread(call: KernelCall, index: int, seed: Any, terms: dict[int, Stream] | None) -> Any:
    """For one accumulator. The result has the shape that encloses the domain."""
    outline, operators = call.outline, call.facts.operators[index]
    element = seed.shape[outline.result_rank :]
    if {*operators} == {"add"} and not (call.scans and seed.dtype.names):
        shares = _spread_numbers(call, "add", seed, None, None)
        if outline.region is None:
            return shares
        whole = _core.empty(outline.shape + element, seed.dtype, device=seed.device)
        whole[outline.region] = shares
        return whole

    whole = _core.zeros(outline.shape + element, seed.dtype, device=seed.device)
    declared, region = call.facts.dtypes[index], outline.region or ...
    rows = [
        _scalars(whole[region], len(outline.shape), declared),
        _scalars(seed, outline.result_rank, declared),
        _scalars(terms[index][region], len(outline.shape), declared)
        if terms
        else itertools.repeat(None),
        _initial_scalars(call, index),
    ]
    for operator, target, *rest in zip(operators, *rows, strict=False):
        if operator != "other" and target.dtype.kind == "f":
            target.set(_spread_numbers(call, operator, *rest))
    return whole


def _scalars(stream: Any, rank: int, declared: DType) -> Iterator[Any]:
    """A view of each real number in an element, in the kernel's order."""
    for name in declared.names or ():
        yield from _scalars(stream[name], rank, declared[name].base)
    for within in () if declared.names else np.ndindex(stream.shape[rank:]):
        number = stream[(..., *within)]
        yield from (number.real, number.imag) if number.dtype.kind == "c" else (number,)


def _initial_scalars(call: KernelCall, index: int) -> Iterator[Any]:
    initial = call.options.get("initial")
    if initial is None:
        return itertools.repeat(None)
    if len(call.facts.results) > 1:
        initial = initial[call.facts.results.index(index)]
    packed, declared = _core._pack_constant(call.kernel, index, initial), call.facts.dtypes[index]
    if declared.names:
        return _scalars(np.frombuffer(packed, declared, 1).reshape(()), 0, declared)
    part = declared.type(0).real.dtype
    return iter(np.frombuffer(packed, part, len(packed) // part.itemsize))


def _spread_numbers(call: KernelCall, operator: str, seed: Any, terms: Any, initial: Any) -> Any:
    outline = call.outline
    element = seed.shape[outline.result_rank :]
    if operator != "add":
        terms = terms.astype(np.promote_types(terms.dtype, "float32"), copy=False)
    if call.scans:
        axis = max(outline.scan_axis, 0)
        if operator == "add":
            shares = _backwards(lib.cumsum(_backwards(seed, axis), axis), axis)
        else:
            shares = _SCANS[operator](seed, terms.reshape(seed.shape), axis, initial)
        return shares.reshape(outline.counts + element)

    # An axis that is folded in blocks becomes two.
    split, kept = [], []
    for count, left in zip(outline.counts, outline.fold_shape, strict=True):
        is_cut = left not in (1, count)
        split += [left, count // left] if is_cut else [count]
        kept += [left, 1] if is_cut else [left]
    seed = seed.reshape((*kept, *element))
    if operator == "add":
        shares = seed._broadcast((*split, *element))
    else:
        axes = tuple(axis for axis, count in enumerate(split) if kept[axis] != count)
        shares = _FOLDS[operator](seed, terms.reshape(split), axes, initial)
    return shares.reshape(outline.counts + element)


def _backwards(stream: Any, axis: int) -> Any:
    return stream[(*[slice(None)] * axis, slice(None, None, -1))]


def _delayed(stream: Any, axis: int, first: Any) -> Any:
    """Each element's predecessor along the axis."""
    before, delayed = (slice(None),) * axis, _core.empty_like(stream)
    delayed[(*before, slice(1))] = first
    delayed[(*before, slice(1, None))] = stream[(*before, slice(-1))]
    return delayed


def _products_before(terms: Any, axis: int) -> Any:
    return _delayed(lib.cumprod(terms, axis), axis, 1)


def of_product(seed: Any, terms: Any, axes: tuple[int, ...], initial: Any = None) -> Any:
    """Each term's is the product of the others. Dividing would go wrong at zeros and overflows."""
    order = [axis for axis in range(terms.ndim) if axis not in axes] + [*axes]
    moved = terms.transpose(order)
    rows = moved.reshape(-1, math.prod(terms.shape[axis] for axis in axes))
    others = _products_before(rows, 1) * _products_before(rows[:, ::-1], 1)[:, ::-1]
    others = others.reshape(moved.shape).transpose(np.argsort(order).tolist())
    return seed * conjugate(others if initial is None else others * initial)


def conjugate(stream: Any) -> Any:
    return stream.conj() if stream.dtype.kind == "c" else stream


def share_among(seed: Any, winners: Any, axes: tuple[int, ...]) -> Any:
    """Terms that tie for an extreme have equal shares."""
    real = np.promote_types(np.finfo(seed.dtype).dtype, "float32")
    ties = lib.sum(winners, axes, real, keepdims=True)
    return np.where(winners, seed / ties, 0)


def _of_extreme(name: str, seed: Any, terms: Any, axes: tuple[int, ...], initial: Any) -> Any:
    """The extreme is found anew, so that it has the very bits of one of these terms."""
    best = _kernels(_SOURCE, terms.dtype)[name](terms, axis=axes, keepdims=True, initial=initial)
    return share_among(seed, terms == best, axes)


def _carry_back(seed: Any, slopes: Any, axis: int) -> Any:
    """The whole cotangent of each running result, given its slope against the one before."""
    module = _kernels(_RECURRENCE, slopes.dtype)
    steps = _core.empty(seed.shape, module.dtype("Affine"), device=seed.device)
    steps["scale"] = _delayed(_backwards(slopes, axis), axis, 0)
    steps["offset"] = _backwards(seed, axis)
    return _backwards(module.compose.scan(steps, axis=axis)["offset"], axis)


def of_running_product(seed: Any, terms: Any, axis: int, initial: Any = None) -> Any:
    before = _products_before(terms, axis)
    before = before if initial is None else before * initial
    return _carry_back(seed, conjugate(terms), axis) * conjugate(before)


def _of_running_extreme(name: str, seed: Any, terms: Any, axis: int, initial: Any) -> Any:
    """Of terms that tie, the first has it all."""
    running = _kernels(_SOURCE, terms.dtype)[name].scan(terms, axis=axis, initial=initial)
    before = _delayed(running, axis, np.nan if initial is None else initial)
    is_new = (terms == running) & (running != before)
    return np.where(is_new, _carry_back(seed, (~is_new).astype(terms.dtype), axis), 0)


_FOLDS: dict[str, Any] = {
    "mul": of_product,
    "min": functools.partial(_of_extreme, "lowest"),
    "max": functools.partial(_of_extreme, "highest"),
}
_SCANS: dict[str, Any] = {
    "mul": of_running_product,
    "min": functools.partial(_of_running_extreme, "lowest"),
    "max": functools.partial(_of_running_extreme, "highest"),
}
