"""A call to make, and what it must do."""

from dataclasses import dataclass, field

import numpy as np

from . import exact, printer
from . import nodes as n
from .data import View, slice_text
from .domains import Domain
from .evaluator import Evaluator
from .kinds import PACKED
from .memory import Cell


@dataclass
class Outcome:
    memory: dict  # every Storage's contents after the call
    returned: list | None  # outputs that were left out; None if an error took their place
    faulted: bool = False
    adds_subnormals: bool = False
    may_stop_early: bool = False  # Then only the error is certain.
    positions: set | None = None  # of the instances that faulted, or of the one that was named
    printed: str = ""


@dataclass
class Case:
    """Arguments are keyed by parameter: a View, a NumPy constant, or None for one left out."""

    arguments: dict
    options: dict = field(default_factory=dict)
    by_name: bool = False
    method: str | None = None
    signed_zeros = True
    program = None

    def storages(self):
        views = (a for a in self.arguments.values() if isinstance(a, View))
        return list(dict.fromkeys(view.storage for view in views))

    def fresh_memory(self):
        return {storage: storage.array.copy() for storage in self.storages()}

    def call_text(self):
        numbers = {storage: i for i, storage in enumerate(self.storages())}
        lines = [
            f"{p.name}={a}  # allocation {numbers[a.storage]}"
            if isinstance(a, View)
            else f"{p.name}={a if a is None else a.tolist()}"
            for p, a in self.arguments.items()
        ]
        lines += [f"{name}={_option_text(value)}" for name, value in self.options.items()]
        method = f".{self.method}" if self.method else ""
        return f"k{method}(\n" + "".join(f"    {line}\n" for line in lines) + ")"


def _option_text(value):
    if isinstance(value, tuple) and value and isinstance(value[0], slice):
        return f"np.s_[{', '.join(map(slice_text, value))}]"
    return repr(value)


@dataclass
class ProgramCase(Case):
    """A case whose kernel is a syntax tree."""

    program: n.Program = None
    domain: Domain = None

    def source(self):
        return printer.source(self.program)

    def _before(self, parameter, memory):
        """An argument's contents, as the kernel sees them."""
        argument = self.arguments[parameter]
        if isinstance(argument, View):
            argument = argument.of(memory[argument.storage])
        return exact.unpack(argument, parameter.packing)

    def _cell(self, parameter, memory):
        role, kind, count = parameter.role, parameter.type, self.domain.count
        rounding = parameter.packing if hasattr(kind, "shape") else None
        if role in ("gather", "scatter", "bins"):
            owners = np.full(kind.shape, -1) if role == "scatter" else None
            return Cell(self._before(parameter, memory), 0, rounding, owners)
        array = np.zeros((count, *kind.axes), kind.dtype)
        if role == "accumulator":
            array[...] = exact.identity(parameter.op, kind.dtype)
        elif role == "constant":
            array[...] = self._before(parameter, memory)
        elif self.arguments[parameter] is not None:
            array[...] = self.domain.elements(parameter, self._before(parameter, memory))
        return Cell(array, 1, rounding)

    def evaluate(self, memory):
        cells = {p: self._cell(p, memory) for p in self.arguments}
        evaluator = Evaluator(self.domain, cells, self.program.kernel.group)
        evaluator.run(self.program)
        return evaluator, cells


class MapCase(ProgramCase):
    def expected(self):
        memory, returned = self.fresh_memory(), []
        evaluator, cells = self.evaluate(memory)
        for p, argument in self.arguments.items():
            if p.role == "vout":
                returned.append(_pushed(evaluator, p))
            elif p.role in ("scatter", "bins"):
                argument.of(memory[argument.storage])[...] = exact.pack(cells[p].array, p.packing)
            elif p.role == "output":
                if argument is None:
                    dtype = PACKED.get(p.packing) or p.type.dtype
                    returned.append(np.zeros(self.domain.shape + p.type.axes, dtype))
                target = argument.of(memory[argument.storage]) if argument else returned[-1]
                values = exact.pack(cells[p].array, p.packing)
                self.domain.write(target, values, ~evaluator.discarded)
        places = np.reshape(self.domain.positions, (len(self.domain.shape), self.domain.count)).T
        faulted = places[evaluator.faulted].tolist()
        lines = sorted(evaluator.printed, key=lambda line: line[0])
        return Outcome(
            memory,
            returned,
            len(faulted) > 0,
            evaluator.adds_subnormals,
            evaluator.may_stop_early,
            set(map(tuple, faulted)),
            "".join(f"{number}\n" for _, number in lines),
        )


def _pushed(evaluator, vout):
    nothing = (np.zeros(0, int), np.zeros((0, *vout.type.axes), vout.type.dtype))
    lanes, values = map(np.concatenate, zip(nothing, *evaluator.pushes.get(vout, []), strict=True))
    order = np.argsort(lanes, kind="stable")
    lanes, values = lanes[order], values[order]
    allowed = np.arange(len(lanes)) - np.searchsorted(lanes, lanes) < (vout.bound or np.inf)
    evaluator.faulted[lanes[~allowed]] = True
    return values[allowed]
