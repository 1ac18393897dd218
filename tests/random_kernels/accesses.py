"""Writes the leaves of expressions: literals, positions, and paths into variables."""

from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from . import nodes as n
from .data import random_values
from .kinds import FLOAT, INT, LONG, NARROW, UINT, Struct, Vector, common, is_flat

_READABLE = {"constant", "input", "output", "gather", "scatter", "table", "shared", "vout"}
_READABLE |= {"local", "reference", "counter", "coordinate"}
_WRITABLE = {"constant", "output", "vout", "local", "reference"}


@dataclass
class Setting:
    """What all the functions of one case have in common."""

    rng: object
    rank: int
    scalars: list
    widths: list
    structs: list = field(default_factory=list)
    helpers: list = field(default_factory=list)
    jumps: tuple = ("return",)
    wild_writes: bool = False
    for_gradients: bool = False  # Floats are common, and their folds need not be exact.
    names_made: int = 0

    def name(self, stem):
        self.names_made += 1
        return f"{stem}{self.names_made}"

    def vector(self):
        return Vector(self.rng.choice(self.scalars), self.rng.choice(self.widths))

    def element(self):
        if self.structs and self.rng.random() < 0.3:
            return self.rng.choice(self.structs)
        return self.vector()


def literal(value, kind=INT):
    """An expression of any vector type for a number that fits it."""
    spelt = {"double": FLOAT}.get(kind.scalar, INT if kind.scalar in NARROW else kind.wide(1))
    e = n.Literal(spelt, float(value) if spelt.is_float else int(value))
    return e if spelt == kind else n.Cast(kind, e)


def binary(op, left, right):
    """An arithmetic operation, typed by C's rules."""
    width = max(left.type.width, right.type.width)
    return n.Binary(Vector(common(left.type.scalar, right.type.scalar), width), op, left, right)


def builtin(name, *arguments):
    return n.Builtin(arguments[0].type, name, arguments[0].type, list(arguments))


def swizzle(e, components):
    return n.Swizzle(e.type.wide(len(components)), e, tuple(components))


def may_have_shadow(e):
    """Whether a float could count as exact, and so convert to an integer without its roundings."""
    if not e.type.is_float:
        return True
    match e:
        case n.Literal():
            return e.value == int(e.value)
        case n.Binary():
            return e.op in "+-*" and may_have_shadow(e.left) and may_have_shadow(e.right)
        case n.Cast() | n.Unary():
            return may_have_shadow(e.operand)
        case n.Builtin():
            is_arithmetic = e.name in ("lerp", "fma", "dot", "cross")
            return is_arithmetic and all(map(may_have_shadow, e.arguments))
        case n.Reinterpret():
            return False
    root = n.root_of(e)
    if root is None:
        return True
    is_data = root.role in ("gather", "constant") or (root.role == "input" and root.origin)
    return not (is_data or root.inexact)


class Accesses:
    def __init__(self, setting, variables):
        self.setting = setting
        self.rng = setting.rng
        self.variables = list(variables)
        self.uniform = False  # build from what every instance agrees on
        self.pure = False  # build nothing with side effects
        self.last_read = None
        self.calls_left = 3  # inlining multiplies code, so calls are rationed

    def expression(self, kind, depth):
        raise NotImplementedError

    def chance(self, probability):
        return self.rng.random() < probability

    def choose(self, *weighted):
        """Calls one of (weight, function); a function returns None if it does not apply."""
        weights, functions = zip(*weighted, strict=True)
        while (result := self.rng.choices(functions, weights)[0]()) is None:
            pass
        return result

    @contextmanager
    def mode(self, **changes):
        before = {name: getattr(self, name) for name in changes}
        vars(self).update(changes)
        yield
        vars(self).update(before)

    def having(self, *roles):
        return [v for v in self.variables if v.role in roles]

    def readable(self):
        visible = (v for v in self.having(*_READABLE) if v.readable)
        return [v for v in visible if not self.uniform or v.uniform]

    def writable(self):
        return self.having(*_WRITABLE)

    def recent(self, variables):
        """Favours late declarations, so that values chain."""
        return self.rng.choices(variables, [4 + i for i in range(len(variables))])[0]

    def unshadowed(self, e, kind):
        """`e`, made safe to convert to `kind`."""
        if e.type.is_float and not kind.is_float and kind.scalar != "bool" and may_have_shadow(e):
            return builtin(self.rng.choice(["floor", "trunc", "round"]), e)
        return e

    def cast(self, e, kind):
        return e if e.type == kind else n.Cast(kind, self.unshadowed(e, kind))

    def adapt(self, e, kind):
        if e.type.width != kind.width or (kind.width > 1 and self.chance(0.2)):
            e = swizzle(e, self.rng.choices(range(e.type.width), k=kind.width))
        return self.cast(e, kind)

    def random_literal(self, kind):
        if kind.width > 1:
            return n.Construct(kind, [self.random_literal(kind.wide(1)) for _ in range(kind.width)])
        if kind.is_float:
            return literal(round(self.rng.gauss(0, 3), self.rng.choice([0, 1, 3, 3])), kind)
        return literal(random_values(self.rng, (), kind.dtype, "edges"), kind)

    def small_integer(self, depth, below):
        """An int in 0..below - 1, where `below` is a power of two."""
        return binary("&", self.expression(INT, depth), literal(below - 1))

    # Positions

    def position_vector(self):
        streams = [v for v in self.having("input", "output") if v.origin]
        if streams and self.chance(0.6):
            return n.Position(Vector("float", 4), "indexof", self.rng.choice(streams))
        return n.Position(Vector("int", 4), "instance")

    def coordinate(self, from_last):
        """The position on an axis, counted from the last, in any of its spellings."""
        rank = self.setting.rank
        if from_last < rank and (from_last > 3 or self.chance(0.3)):
            axis = self.rng.choice([rank - 1 - from_last, -1 - from_last])
            return n.Position(LONG, "position", axis=axis)
        return swizzle(self.position_vector(), [from_last % 4])

    def any_position(self):
        if self.chance(0.25):
            return n.Position(LONG, "position")
        return self.coordinate(self.rng.randrange(self.setting.rank + self.chance(0.1) or 1))

    def extent(self, array, axis):
        is_row = array.role in ("input", "output")
        if array.role in ("gather", "scatter", "bins") or is_row:
            rank = len(array.type.shape)
            return n.Position(LONG, "extent", array, self.rng.choice([axis, axis - rank]))
        return literal(array.type.shape[axis])

    def small_float(self):
        """A float that is small enough to be the same with or without an integer shadow."""
        e = self.cast(self.any_position(), FLOAT)
        if self.chance(0.4):
            e = binary("*", e, literal(self.rng.choice([2, 3, -1, 0.5, 0.25, 0.7]), FLOAT))
        return binary(self.rng.choice("+-"), e, self.offset())

    # Subscripts

    def offset(self):
        counters = self.having("counter")
        if counters and self.chance(0.6):
            return n.name_of(self.rng.choice(counters))
        if self.chance(0.25):
            with self.mode(uniform=True):
                return self.small_integer(-1, 8)
        return literal(self.rng.choice([1, 1, 1, 2, 3, 17]))

    def _near(self, from_last):
        e = self.coordinate(from_last)
        return e if self.chance(0.3) else binary(self.rng.choice("+-"), e, self.offset())

    def _kept_inside(self, e, extent):
        """The ways in which people keep a subscript in range themselves."""
        kind = Vector(self.rng.choice(["int", "int", "long", e.type.scalar]))
        e, extent = (x if x.type == kind else n.Cast(kind, x) for x in (e, extent))
        zero, last = literal(0, kind), binary("-", extent, literal(1))
        return self.choose(
            (2, lambda: builtin("clamp", e, zero, last)),
            (1, lambda: builtin("min", builtin("max", e, zero), last)),
            (2, lambda: binary("%", binary("+", e, extent), extent)),
            (1, lambda: builtin("abs", e)),
        )

    def _wrapped(self, extent, depth):
        return binary("%", self.expression(UINT, depth), extent)

    def _wild(self, depth):
        kind = Vector(self.rng.choice([s for s in self.setting.scalars if s != "bool"] + ["int"]))
        e = self.expression(kind, depth)
        return binary("*", e, literal(0.7, FLOAT)) if kind.is_float and may_have_shadow(e) else e

    def _named(self, role):
        found = self.having(role)
        return n.name_of(self.rng.choice(found)) if found else None

    def _harmless(self, e, extent):
        """Makes a coordinate of what may be an index, or else keeps it in range."""
        if e.type.is_float:
            return e
        if not self.uniform and self.chance(0.6):
            return binary("+", e, self.cast(swizzle(self.position_vector(), [3]), INT))
        last = binary("-", n.Cast(LONG, extent), literal(1))
        return builtin("clamp", n.Cast(LONG, e), literal(0, LONG), last)

    def _index(self, extent):
        """What is an index for certain, however its condition is computed, and may be too large."""
        # Of a fixed length it could be a CompileError, and in a loop it could end the loop.
        if isinstance(extent, n.Literal) or self.having("counter") or not self.having("gather"):
            return None
        choices = literal(0), literal(self.rng.choice([-1, 1, 2, 17]))
        return n.CertainIndex(INT, self.expression(INT, -1), *choices)

    def read_subscript(self, extent, from_last, depth):
        varying = 0 if self.uniform else 1
        return self.choose(
            (5 * varying, lambda: self._near(from_last)),
            (3 * varying, lambda: self._kept_inside(self._near(from_last), extent)),
            (varying, self.small_float),
            (3 * varying, lambda: self._named("coordinate")),
            (2, lambda: self._harmless(self.offset(), extent)),
            (3, lambda: self._wrapped(extent, depth)),
            (2, lambda: self._harmless(self._wild(depth), extent)),
            (self.setting.wild_writes, lambda: self._index(extent)),
        )

    def write_subscript(self, extent, length, depth):
        return self.choose(
            (2, lambda: literal(self.rng.randrange(length))),
            (4, lambda: self._wrapped(extent, depth)),
            (1, lambda: n.Cast(FLOAT, self._wrapped(extent, depth))),
            (3 * self.setting.wild_writes, lambda: self._wild(depth)),
            (self.setting.wild_writes, self.offset),
        )

    def _vector_subscript(self, rank):
        width = self.rng.choice([rank, rank, 4])
        e = self.position_vector()
        e = e if width == 4 else swizzle(e, range(width))
        if self.chance(0.3):
            return e
        steps = [-2, -1, -1, 0, 0, 1, 1, 2] + [0.5, 0.75, -0.25] * e.type.is_float
        parts = [literal(self.rng.choice(steps), e.type.wide(1)) for _ in range(width)]
        return binary("+", e, n.Construct(e.type, parts) if width > 1 else parts[0])

    def _subscripts(self, base, depth, writing):
        array = base.variable if isinstance(base, n.Name) else n.Variable("", base.type)
        shape = base.type.shape
        if array.own_subscripts:
            return array.own_subscripts(self)
        if array.role == "gather" and len(shape) <= 4 and not self.uniform and self.chance(0.25):
            return [self._vector_subscript(len(shape))]
        return [
            self.write_subscript(self.extent(array, axis), length, depth)
            if writing
            else self.read_subscript(self.extent(array, axis), len(shape) - 1 - axis, depth)
            for axis, length in enumerate(shape)
        ]

    # Paths

    def path(self, e, depth, writing=False, stop_at=None):
        """Goes down through subscripts and members to a vector, or to the type `stop_at`."""
        # Subscripts stop nesting by reading only what needs no subscript of its own.
        visible = self.variables if depth >= 0 else [v for v in self.variables if is_flat(v.type)]
        with self.mode(pure=True, variables=visible):
            while not isinstance(e.type, Vector) and e.type != stop_at:
                if isinstance(e.type, Struct):
                    name, kind = self.rng.choice(e.type.fields)
                    e = n.Member(kind, e, name)
                else:
                    e = n.Index(e.type.element, e, self._subscripts(e, min(depth, 1) - 1, writing))
            if e.type == stop_at or e.type.width == 1 or depth < 0 or self.chance(0.9):
                return e
            width = e.type.width
            if writing:
                return n.Index(e.type.wide(1), e, [self.write_subscript(literal(width), width, -1)])
            return n.Index(e.type.wide(1), e, [self.read_subscript(literal(width), 0, -1)])

    def target(self, variable, depth):
        """A vector to assign to, at times through a write mask."""
        e = self.path(n.name_of(variable), depth, writing=True)
        width = e.type.width
        if width > 1 and self.chance(0.4):
            return swizzle(e, self.rng.sample(range(width), self.rng.randint(1, width)))
        return e

    def leaf(self, kind, depth=0):
        if not self.uniform and self.chance(0.07):
            return self._position_leaf(kind)
        variables = self.readable()
        alike = [v for v in variables if np.dtype(v.type.dtype) == kind.dtype]
        if self.chance(0.85 * len(alike) / (len(alike) + 0.5)):
            variables = alike
        if depth < 0 and self.chance(0.9):
            variables = [v for v in variables if is_flat(v.type)]
        if not variables:
            return self.random_literal(kind) if self.uniform else self._position_leaf(kind)
        weights = [(4 + i) * self._appeal(v) for i, v in enumerate(variables)]
        [self.last_read] = self.rng.choices(variables, weights)
        return self.adapt(self.path(n.name_of(self.last_read), depth), kind)

    def _appeal(self, variable):
        """Keeps down the likes of x - x, and of reading outputs that are still zero."""
        by_role = {"input": 2, "output": 0.3, "vout": 0.2, "scatter": 0.5}
        return by_role.get(variable.role, 1) * (0.1 if variable is self.last_read else 1)

    def _position_leaf(self, kind):
        e = self.any_position() if kind.width == 1 else self.position_vector()
        e = e if kind.width in (1, 4) else swizzle(e, range(kind.width))
        return e if e.type == kind else n.Cast(kind, e)
