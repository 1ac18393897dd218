"""Adds a printf and an assertion to a finished kernel, each about an integer that it declares."""

from . import nodes as n
from .kinds import Vector
from .shrink import blocks_of

_MOST_PRINTING_INSTANCES = 500  # With more, calls in nested loops would overflow the buffer.


def _places(block):
    for s in block:
        kind = s.variable.type if isinstance(s, n.Declare) else None
        if isinstance(kind, Vector) and kind.width == 1 and kind.dtype.kind in "iu":
            yield block, s
        for inner in blocks_of(s):
            yield from _places(inner)


def add_reports(case, rng):
    places = list(_places(case.program.kernel.body))
    may_print = case.domain.count <= _MOST_PRINTING_INSTANCES
    for make in [n.Assert] + [n.Print] * may_print:
        if places and rng.random() < 0.7:
            block, declaration = rng.choice(places)
            after = next(i for i, s in enumerate(block) if s is declaration) + 1
            block.insert(rng.randint(after, len(block)), make(declaration.variable))
