"""Cuts a failing kernel down, by dropping statements and simplifying expressions."""

import time

from . import nodes as n
from .accesses import literal
from .kinds import Vector
from .memory import UndefinedError


def blocks_of(s):
    match s:
        case n.If():
            return [s.yes, s.no]
        case n.Loop() | n.Function():
            return [s.body]
        case n.Switch():
            return [arm.body for arm in s.arms]
    return []


def _slots(node):
    """(container, key) for each expression directly inside a node."""
    for name, value in vars(node).items():
        if isinstance(value, n.Expression):
            yield vars(node), name
        elif name in ("parts", "arguments", "subscripts"):
            yield from ((value, i) for i in range(len(value)))


def _descendants(e):
    for container, key in _slots(e):
        yield container[key]
        yield from _descendants(container[key])


class Shrinker:
    """Edits a program in place. `still_fails()` decides which edits stay."""

    def __init__(self, still_fails, seconds):
        self.still_fails = still_fails
        self.deadline = time.monotonic() + seconds
        self.edits = 0

    def _try(self, container, key, replacement):
        if time.monotonic() > self.deadline:
            return False
        original, container[key] = container[key], replacement
        try:
            kept = self.still_fails()
        except (UndefinedError, KeyError):  # The edit made a race, or dropped a needed variable.
            kept = False
        if kept:
            self.edits += 1
        elif isinstance(key, slice):
            container[key.start : key.start + len(replacement)] = original
        else:
            container[key] = original
        return kept

    def _drop(self, block):
        length = max(1, len(block) // 2)
        while length:
            for start in reversed(range(0, len(block), length)):
                self._try(block, slice(start, start + length), [])
            length //= 2

    def _statements(self, block):
        self._drop(block)
        for i in reversed(range(len(block))):
            inner = blocks_of(block[i])
            for body in inner:
                self._statements(body)
            start = [block[i].start] if isinstance(block[i], n.Loop) else []
            if not isinstance(block[i], n.Function):
                any(self._try(block, slice(i, i + 1), start + body) for body in inner if body)

    def _expression(self, container, key):
        e = container[key]
        is_literal = isinstance(e.operand if isinstance(e, n.Cast) else e, n.Literal)
        if is_literal or isinstance(e, n.Name):
            return
        if isinstance(e.type, Vector) and key != "target":
            alike = [
                d for d in _descendants(e) if d.type == e.type and not getattr(d, "bare", False)
            ]
            if any(self._try(container, key, c) for c in [literal(1, e.type), *alike[:3]]):
                self._expression(container, key)
                return
        for slot in list(_slots(e)):
            self._expression(*slot)

    def _expressions(self, block):
        for s in block:
            for slot in list(_slots(s)):
                self._expression(*slot)
            for body in blocks_of(s):
                self._expressions(body)

    def shrink(self, program):
        before = None
        while before != self.edits:
            before = self.edits
            for block in (program.kernel.body, program.helpers, program.tables):
                self._statements(block)
            self._expressions([program.kernel, *program.helpers])
