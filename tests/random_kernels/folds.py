"""Cases for reductions of both forms: whole, per axis, in blocks, and as scans."""

import math
from dataclasses import dataclass

import numpy as np

from . import exact, printer
from . import nodes as n
from .cases import Case, Outcome, ProgramCase
from .combiners import Combiner, random_combiner, random_elements
from .data import Allocator, random_shape, random_values
from .kinds import INT, LONG, Array
from .parameters import Signature
from .statements import Statements
from .writers import fold_operator


def _prefixes(runs, combine):
    """The inclusive scan along axis 1, by doubling."""
    runs, reach = runs.copy(), 1
    while reach < runs.shape[1]:
        runs[:, reach:] = combine(runs[:, :-reach], runs[:, reach:]).copy()
        reach *= 2
    return runs


@dataclass
class Plan:
    """Which elements fold together. Every kind of reduction is a fold of blocks."""

    shape: tuple
    blocks: tuple  # how many blocks there are along each axis
    result_shape: tuple
    options: dict
    scan: bool = False
    into_target: bool = False

    def _runs(self):
        """Flat positions: a row for each block, in the order in which it folds."""
        split, rank = [], len(self.shape)
        for extent, count in zip(self.shape, self.blocks, strict=True):
            split += [count, extent // count]
        positions = np.arange(math.prod(self.shape)).reshape(split)
        grouped = positions.transpose([*range(0, 2 * rank, 2), *range(1, 2 * rank, 2)])
        return grouped.reshape(math.prod(self.blocks), -1)

    def apply(self, elements, combine):
        """`elements` has one leading axis, in flat order."""
        runs = self._runs()
        prefixes = _prefixes(elements[runs], combine)
        if self.scan:
            result = np.empty_like(elements)
            result[runs] = prefixes
        else:
            result = prefixes[:, -1]
            if "initial" in self.options:
                initial = np.broadcast_to(self.options["initial"], result.shape)
                result = combine(initial, result)
        return result.reshape(self.result_shape + elements.shape[1:])


def random_plan(rng, shape, is_single):
    rank = len(shape)
    form = rng.choices(["whole", "axes", "blocks", "scan"], [4, 5, 2, 2 * is_single])[0]
    if form == "blocks":
        divisors = [[d for d in range(1, e + 1) if e % d == 0] for e in shape]
        blocks = tuple(map(rng.choice, divisors))
        return Plan(shape, blocks, blocks, {}, into_target=True)
    if form == "whole" or (form == "scan" and rng.random() < 0.4):
        flat = (math.prod(shape),) if form == "scan" else ()
        return Plan(shape, (1,) * rank, flat, {}, scan=form == "scan")
    axes = rng.sample(range(rank), 1 if form == "scan" else rng.choice([1, rng.randint(1, rank)]))
    blocks = tuple(1 if axis in axes else extent for axis, extent in enumerate(shape))
    spelt = tuple(rng.choice([axis, axis - rank]) for axis in axes)
    options = {"axis": spelt[0] if len(spelt) == 1 else spelt}
    if form == "scan":
        return Plan(shape, blocks, shape, options, scan=True)
    if rng.random() < 0.3:
        return Plan(shape, blocks, blocks, options | {"keepdims": True})
    kept = tuple(extent for axis, extent in enumerate(shape) if axis not in axes)
    return Plan(shape, blocks, kept, options)


def _outcome(case, memory, results):
    returned = []
    for parameter, result in results.items():
        if target := case.arguments[parameter]:
            target.of(memory[target.storage])[...] = result
        else:
            returned.append(result)
    return Outcome(memory, returned)


@dataclass
class MapFoldCase(ProgramCase):
    plan: Plan = None
    signed_zeros = False  # which zero a reordered fold gives is open

    def expected(self):
        memory = self.fresh_memory()
        _, cells = self.evaluate(memory)
        accumulators = (p for p in self.arguments if p.role == "accumulator")
        results = {p: self.plan.apply(cells[p].array, exact.FOLDS[p.op]) for p in accumulators}
        return _outcome(self, memory, results)


@dataclass
class CombiningCase(Case):
    plan: Plan = None
    combiner: Combiner = None

    def source(self):
        parameters = ", ".join(map(printer.parameter, self.arguments))
        return f"{self.combiner.prelude}reduce void k({parameters}) {{ {self.combiner.body} }}\n"

    def expected(self):
        memory = self.fresh_memory()
        [stream] = (a for p, a in self.arguments.items() if p.role == "input")
        [accumulator] = (p for p in self.arguments if p.role == "accumulator")
        elements = stream.of(stream.storage.array).reshape(-1, *self.combiner.kind.axes)
        return _outcome(
            self, memory, {accumulator: self.plan.apply(elements, self.combiner.combine)}
        )


def _fold_shape(rng, small, most):
    return random_shape(rng, small, rng.choice([1, 1, 2, 2, 2, 3, 4]), most)


def _target(rng, allocator, plan, kind):
    if not plan.into_target:
        return None
    return allocator.view(random_values(rng, plan.result_shape + kind.axes, kind.dtype))


def _unfoldable(writer):
    """A condition that is no constant, since an update under a false one counts as none."""
    never = n.Binary(INT, "<", n.Position(LONG, "position"), n.Literal(LONG, 0))
    return n.Binary(INT, "||", writer.condition(1), never)


def map_fold_case(rng, small, for_gradients=False):
    size = rng.choice([0, 0, 3, 6, 10])
    shape = _fold_shape(rng, small, 10_000 if size else 200_000)
    signature = Signature(rng, small, shape, for_gradients)
    signature.add_readers(rng.randint(1, 3), signature.broadcast_shape)
    if size:
        signature.add_helpers()
    kinds = [signature.setting.vector() for _ in range(rng.choice([1, 1, 1, 2, 3]))]
    plan = random_plan(rng, signature.shape, is_single=len(kinds) == 1)
    accumulators = [
        signature.parameter("r", kind, "accumulator", op=fold_operator(rng, kind)) for kind in kinds
    ]
    for p in accumulators:
        if for_gradients and p.type.is_float and rng.random() < 0.2:
            p.op = "*"
        signature.arguments[p] = _target(rng, signature.allocator, plan, p.type)
    if len(kinds) == 1 and not plan.scan and rng.random() < 0.25:
        plan.options["initial"] = random_values(rng, kinds[0].axes, kinds[0].dtype, "whole")

    writer = Statements(signature.setting, [*signature.table_variables(), *signature.arguments], 3)
    body = writer.sequence(size)
    for p in accumulators:
        # Last comes an update of every component, so that each has its operator.
        while not isinstance((update := writer.update(p)).target, n.Name):
            pass
        body.append(n.If(_unfoldable(writer), [update], []) if rng.random() < 0.3 else update)
    signature.shuffle()
    return MapFoldCase(
        signature.arguments,
        plan.options,
        method="scan" if plan.scan else None,
        by_name=True,
        program=signature.program(body, specifier="reduce"),
        domain=signature.domain(),
        plan=plan,
    )


def combining_case(rng, small):
    combiner, allocator = random_combiner(rng), Allocator(rng)
    shape, kind = _fold_shape(rng, small, 200_000), combiner.kind
    plan = random_plan(rng, shape, is_single=True)
    if not plan.scan and rng.random() < 0.25:
        plan.options["initial"] = random_elements(rng, combiner, ())
    arguments = [
        (n.Variable("a", kind, "input"), allocator.view(random_elements(rng, combiner, shape))),
        (n.Variable("r", kind, "accumulator"), _target(rng, allocator, plan, kind)),
    ]
    for name, (extra, value) in combiner.extras.items():
        if isinstance(extra, Array):
            arguments.append((n.Variable(name, extra, "gather"), allocator.view(value)))
        else:
            arguments.append((n.Variable(name, extra, "constant"), value))
    rng.shuffle(arguments)
    method = "scan" if plan.scan else None
    return CombiningCase(dict(arguments), plan.options, True, method, plan, combiner)
