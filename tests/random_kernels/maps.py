"""Cases for ordinary kernels."""

import math

import numpy as np

from . import nodes as n
from . import writers
from .accesses import binary, literal, swizzle
from .cases import MapCase
from .data import random_shape
from .kinds import INT, Array, Struct, Vector, is_flat
from .parameters import Signature
from .statements import Statements


def _domain_shape(rng, small, group, is_light):
    shape = random_shape(rng, small, most=300_000 if is_light else 20_000)
    if group:
        if shape and math.prod(shape) % group == 0:
            return shape
        # Millions of `*=` on one element would take a GPU minutes.
        return (*(min(rows, 67) for rows in shape[:1]), group * 2)
    if shape and rng.random() < 0.02:
        empty = rng.randrange(len(shape))
        return tuple(0 if axis == empty else extent for axis, extent in enumerate(shape))
    return shape


def _random_slice(rng, extent):
    start = rng.randint(0, min(5, extent // 2))
    stop = rng.choice([None, extent - rng.randint(0, min(3, extent // 3))])
    return slice(start, stop, rng.choice([None, None, None, 2, 3]))


def _choose_domain(signature, restricts):
    """The `domain=` option, if any, and the slices that it stands for."""
    rng, shape = signature.rng, signature.shape
    passed = [signature.arguments[p] is not None for p in signature.having("input", "output")]
    if not any(passed):
        scatters = signature.having("scatter", "bins")
        is_implied = not passed and scatters and scatters[0].type.shape == shape
        return ({} if is_implied else {"domain": shape}), ()
    if not shape and signature.having("scatter", "bins"):
        return {"domain": ()}, ()  # A scatter would outrank inputs with no axes.
    if not (restricts and shape and rng.random() < 0.3):
        return {}, ()
    if all(passed) and rng.random() < 0.3:
        corner = tuple(extent - rng.randint(0, extent // 2) for extent in shape)
        return {"domain": corner}, tuple(map(slice, corner))
    slices = tuple(_random_slice(rng, extent) for extent in shape)
    return {"domain": slices}, slices


def _add_writers(signature, resize, group):
    rng = signature.rng
    passes = 1 if resize else rng.choice([0, 0.6, 1, 1])
    only_scatters = not resize and signature.chance(0.1)
    if not only_scatters and signature.chance(0.2):
        writers.add_overlapping_output(signature)
    for _ in range(0 if only_scatters else rng.randint(1, 2)):
        writers.add_output(signature, signature.chance(passes))
    for _ in range(rng.choice([0, 0, 0, 0, 1, 1, 2]) or only_scatters):
        writers.add_scatter(signature)
    for _ in range(rng.choice([0, 0, 0, 0, 0, 1, 1, 2])):
        writers.add_bins(signature)
    if not group and signature.chance(0.07):
        for _ in range(rng.choice([1, 1, 2])):
            writers.add_vout(signature)


def _closing_writes(writer, signature):
    """Writes most of what the kernel can write, so that the work before has an effect."""
    body = []
    for p in signature.having("output", "scatter"):
        if p is not writer.checksum and writer.chance(0.92):
            times = 3 if isinstance(p.type, Array | Struct) and p.role == "output" else 1
            body += [writer.write(p, whole=writer.chance(0.75)) for _ in range(times)]
    body += [writer.update(p) for p in signature.having("bins")]
    return body + [n.If(writer.condition(1), writer.push(p), []) for p in signature.having("vout")]


def _exchange(writer, shared):
    """Instances fill a shared array, wait, read it anywhere, and wait again."""
    element = shared.type.element
    own = swizzle(n.Position(Vector("int", 4), "instanceInGroup"), [0])
    if writer.chance(0.5):
        own = binary("-", literal(shared.type.shape[0] - 1), own)
    target = n.Index(element, n.name_of(shared), [own])
    fill = n.Assign(element, "", target, writer.expression(element, 2))
    body = [n.If(writer.condition(1), [fill], []) if writer.chance(0.3) else fill, n.Barrier()]
    with writer.mode(variables=[*writer.variables, *[shared] * 4]):
        read = writer.path(n.name_of(shared), 1)
        body.append(n.Declare(writer.new_variable(read.type), read))
        body += writer.sequence(3) + writer.mixed_in([body[-1].variable])
    body.append(n.Barrier())
    if writer.chance(0.6):
        return body
    counter = n.Variable(writer.setting.name("round"), INT, "counter")
    i = n.name_of(counter)
    again = n.Binary(INT, "<", i, literal(3))
    return [n.Loop("for", n.Declare(counter, literal(0)), again, n.Step(INT, "+", i), body)]


def _body(signature, size, checksum, group):
    rng = signature.rng
    variables = [*signature.table_variables(), *signature.arguments]
    rng.shuffle(variables)
    writer = Statements(signature.setting, variables, rng.choice([2, 2, 3]), checksum)
    outer = len(writer.variables)
    body = []
    if checksum and rng.random() < 0.7:
        start = writer.leaf(checksum.type, -1)
        body.append(n.Assign(checksum.type, "", n.name_of(checksum), start))
    body += writer.sequence(size // 2 if group else size)
    if group:
        kind = Array(signature.setting.vector(), (group,))
        shared = n.Variable(signature.setting.name("tile"), kind, "shared")
        body = [n.Declare(shared), *body, *_exchange(writer, shared), *_exchange(writer, shared)]
    body += writer.mixed_in(writer.variables[outer:])
    return body + _closing_writes(writer, signature)


def _bound_pushes(case, signature):
    """Bounds each vout by the most that an instance pushes, or by one too few."""
    with np.errstate(all="ignore"):
        evaluator, _ = case.evaluate(case.fresh_memory())
    for vout in signature.having("vout"):
        lanes = np.concatenate([[0], *(lanes + 1 for lanes, _ in evaluator.pushes.get(vout, []))])
        most = int(np.bincount(lanes)[1:].max(initial=1))
        # Without a bound, pushes may not depend on an array that the kernel changes.
        changes_arrays = not all(is_flat(p.type) for p in signature.having("output", "scatter"))
        if signature.chance(0.7) or changes_arrays:
            vout.bound, vout.sized = max(1, most - signature.setting.wild_writes), True


def map_case(rng, small, for_gradients=False):
    size = rng.choice([0, 2, 5, 8, 12, 12, 16, 20])
    group = rng.choice([4, 16, 24] if small else [8, 24, 64, 128]) if rng.random() < 0.04 else None
    shape = _domain_shape(rng, small, group, is_light=size <= 2)
    signature = Signature(rng, small, shape, for_gradients)
    setting = signature.setting
    setting.wild_writes = rng.random() < 0.15 and not for_gradients
    resize = math.prod(shape) > 1 and not group and rng.random() < 0.06

    def resized_shape():
        return tuple(max(1, rng.choice([e, e // 2, e // 3, e * 2 // 3, e + 3])) for e in shape)

    signature.add_readers(
        rng.choice([0, 1, 1, 2, 2, 3]), signature.broadcast_shape if not resize else resized_shape
    )
    if resize:
        signature.add_input(resized_shape())
    _add_writers(signature, resize, group)
    checksum = None
    if size > 2 and signature.having("output"):
        checksum = writers.add_output(signature, rng.random() < 0.5, signature.checksum_type())

    # discard cannot undo a write to an output's array.
    may_discard = all(is_flat(p.type) for p in signature.having("output")) and rng.random() < 0.4
    setting.jumps = () if group else ("return", "discard")[: 1 + may_discard]
    if size:
        signature.add_helpers()
    body = _body(signature, size, checksum, group)

    if rng.random() < 0.5:
        signature.shuffle()
    options, slices = _choose_domain(signature, restricts=not (group or resize))
    case = MapCase(
        signature.arguments,
        options | ({"resize": True} if resize else {}),
        by_name=rng.random() < 0.2,
        program=signature.program(body, group=group),
        domain=signature.domain(slices),
    )
    if signature.having("vout"):
        _bound_pushes(case, signature)
    return case
