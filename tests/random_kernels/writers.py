"""Chooses the parameters that a kernel writes, such that no result depends on the order of work."""

import math

import numpy as np

from . import nodes as n
from .accesses import binary, literal, swizzle
from .data import Storage, View
from .kinds import LONG, Array, Vector


def add_output(signature, passed, kind=None):
    p = signature.parameter("o", kind or signature.stream_type(), "output")
    if passed:
        p.sized = signature.chance(0.5)
        signature.allocate(p, signature.shape)
    return p


def add_overlapping_output(signature):
    """An output in the memory of something that the kernel reads: in place, shifted or reversed."""
    shape = signature.shape
    readers = [p for p in signature.having("input") if signature.stream_shapes[p] == shape]
    readers += [p for p in signature.having("gather") if p.type.shape == shape]
    if not readers:
        return
    reader = signature.rng.choice(readers)
    kind = reader.type.element if reader.role == "gather" else reader.type
    output = add_output(signature, False, kind)
    output.packing = reader.packing
    if not shape or signature.chance(0.6):
        signature.arguments[output] = signature.arguments[reader]
        return
    values = signature.allocator.values((shape[0] + 1, *shape[1:], *kind.axes), reader)
    storage = Storage(values, signature.arguments[reader].storage.on_device)
    slices = signature.rng.sample([np.s_[1:], np.s_[:-1], np.s_[:0:-1]], 2)
    signature.arguments[reader], signature.arguments[output] = (View(storage, (s,)) for s in slices)


def _slots_in_a_row(signature, overflow):
    """Each instance owns a few neighbouring elements."""
    each = signature.rng.choice([1, 1, 2, 4])
    total = max(1, math.prod(signature.shape)) * each
    backwards = signature.chance(0.3)

    def subscripts(writer):
        e = n.Position(LONG, "position")
        if each > 1:
            e = binary("+", binary("*", e, literal(each)), writer.small_integer(-1, each))
        return [binary("-", literal(total - 1), e) if backwards else e]

    return (max(1, total - 3) if overflow else total + signature.rng.choice([0, 5]),), subscripts


def _slots_by_position(signature, overflow):
    """The scatter has the domain's shape, or its transpose."""
    rank = len(signature.shape)
    axes = list(range(rank))[:: signature.rng.choice([1, 1, -1])]
    shift = signature.rng.choice([1, -1]) if overflow else 0

    def subscripts(writer):
        if rank <= 4 and writer.chance(0.5):
            vector = swizzle(
                n.Position(Vector("int", 4), "instance"), [rank - 1 - a for a in axes][::-1]
            )
            parts = [n.Cast(vector.type.of("float"), vector) if writer.chance(0.4) else vector]
        else:
            parts = [n.Position(LONG, "position", axis=axis) for axis in axes]
        return [binary("+", part, literal(shift)) if shift else part for part in parts]

    return tuple(max(1, signature.shape[axis]) for axis in axes), subscripts


def _slots_by_permutation(signature, overflow):
    """An input says which element each instance owns."""
    total = math.prod(signature.shape)
    kind = Vector(signature.rng.choice(["int", "uint", "long", "ulong", "float", "double"]))
    numbers = np.random.default_rng(signature.rng.getrandbits(64))
    slots = numbers.permutation(total).astype(np.float64 if kind.is_float else np.int64)
    if overflow:
        wild = [-1, total + 1, 2**30, 2**62 + 2**30] + [np.nan, np.inf, 0.5] * kind.is_float
        slots = np.where(numbers.random(total) < 0.1, numbers.choice(wild, total), slots)
    slot = signature.parameter("slot", kind, "input")
    slot.packing = None
    signature.stream_shapes[slot] = signature.shape
    values = slots.astype(kind.dtype).reshape(signature.shape)
    signature.arguments[slot] = signature.allocator.view(values)
    return (total + 1,), lambda writer: [n.name_of(slot)]


def add_scatter(signature):
    overflow = signature.setting.wild_writes and signature.chance(0.6)
    layouts = [_slots_in_a_row] + [_slots_by_position] * bool(signature.shape)
    layouts += [_slots_by_permutation] * bool(signature.having("input"))
    shape, subscripts = signature.rng.choice(layouts)(signature, overflow)
    kind = Array(signature.setting.element(), shape)
    # A read out of range would be clamped onto another instance's element.
    details = {"own_subscripts": subscripts, "readable": not overflow}
    signature.allocate(signature.parameter("s", kind, "scatter", **details))


def fold_operator(rng, kind):
    if kind.scalar == "bool":
        return rng.choice("&|^")
    return rng.choice(
        ["+", "+", "+", "min", "max"] + ["^", "^", "*", "&", "|"] * (not kind.is_float)
    )


def add_bins(signature):
    rng, element = signature.rng, signature.setting.vector()
    op = fold_operator(rng, element)
    shape = rng.choice(
        [(1,), (7,), (64,), (256,), (301,), (5, 9), (70_001,)][: 6 + (not signature.small)]
    )
    kind = Array(element.wide(1) if op in ("min", "max") else element, shape)
    signature.allocate(signature.parameter("h", kind, "bins", op=op), style="whole")


def add_vout(signature):
    """The bound is set later, once the body is known."""
    return signature.parameter("v", signature.setting.element(), "vout", sized=False)
