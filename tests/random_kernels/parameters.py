"""Chooses a kernel's types, the parameters that it reads, and their arguments."""

import numpy as np

from . import nodes as n
from .accesses import Setting
from .data import Allocator, Storage, View, random_shape
from .domains import Domain
from .expressions import Expressions
from .kinds import DTYPES, FLOATS, PACKED, Array, Struct, Vector, element_of
from .statements import random_helper


def random_setting(rng, rank, for_gradients):
    """Each case keeps to a few types, so that its values meet without endless casts."""
    scalars = rng.sample(list(DTYPES), rng.randint(1, 4)) + ["float"] * rng.randint(0, 3)
    scalars += ["int"] * (rng.random() < 0.5 or scalars == ["bool"])
    if for_gradients:
        scalars = scalars[:1] + ["int"] + rng.choice([["float"], ["double"], list(FLOATS)]) * 8
    widths = rng.choice([[1], [1], [1, 1, 1, 2], [1, 1, 3], [1, 4], [1, 1, 1, 2, 3, 4]])
    setting = Setting(rng, rank, scalars, widths, for_gradients=for_gradients)
    for _ in range(rng.choice([0, 0, 0, 0, 1, 2])):
        kinds = [setting.element() for _ in range(rng.randint(1, 3))]
        if rng.random() < 0.3:
            kinds.append(Array(Vector(rng.choice(scalars)), (rng.randint(2, 3),)))
        fields = tuple((setting.name("m"), kind) for kind in kinds)
        setting.structs.append(Struct(setting.name("Record"), fields))
    return setting


class Signature:
    """A kernel's parameters and arguments, as they are being chosen."""

    def __init__(self, rng, small, shape, for_gradients=False):
        self.rng = rng
        self.small = small
        self.shape = shape
        self.setting = random_setting(rng, len(shape), for_gradients)
        self.allocator = Allocator(rng)
        if for_gradients:
            self.allocator.style = "distinct"
        self.arguments = {}
        self.stream_shapes = {}
        self.tables = []

    def chance(self, probability):
        return self.rng.random() < probability

    def having(self, *roles):
        return [p for p in self.arguments if p.role in roles]

    def parameter(self, stem, kind, role, **details):
        variable = n.Variable(self.setting.name(stem), kind, role, **details)
        variable.origin = variable
        element = element_of(kind)
        is_float = isinstance(element, Vector) and element.scalar == "float"
        may_pack = role in ("input", "output", "gather", "scatter") and is_float
        if may_pack and not self.setting.for_gradients and self.chance(0.12):
            variable.packing = self.rng.choice(list(PACKED))
        self.arguments[variable] = None
        return variable

    def allocate(self, variable, shape=(), style=None):
        values = self.allocator.values(shape + variable.type.axes, variable, style)
        self.arguments[variable] = self.allocator.view(values)

    def stream_type(self):
        element = self.setting.element()
        if self.chance(0.08):
            return Array(element, (self.rng.choice([1, 2, 3, 4, 7, 16, 33]),))
        return element

    def add_constant(self):
        p = self.parameter("c", self.setting.element(), "constant", uniform=True)
        values = self.allocator.values(p.type.axes, p)
        as_stream = values.ndim == 0 and self.chance(0.1)
        self.arguments[p] = View(Storage(values, on_device=True)) if as_stream else values

    def add_input(self, shape=None):
        p = self.parameter("a", self.stream_type(), "input", sized=self.chance(0.5))
        shape = self.shape if shape is None else shape
        self.stream_shapes[p] = shape
        self.allocate(p, shape)

    def broadcast_shape(self):
        kept = (
            self.shape[self.rng.randint(0, len(self.shape)) :] if self.chance(0.5) else self.shape
        )
        return tuple(1 if self.chance(0.4) else extent for extent in kept)

    def add_gather(self):
        if self.shape and self.chance(0.55):
            shape = tuple(
                max(1, extent + self.rng.choice([0] * 8 + [2, -1])) for extent in self.shape
            )
        else:
            [rank] = self.rng.choices(range(1, 8), [20, 10, 4, 2, 1, 0.5, 0.5])
            shape = random_shape(self.rng, self.small, rank, most=3000)
        self.allocate(
            self.parameter("g", Array(self.setting.element(), shape), "gather", uniform=True)
        )

    def add_table(self):
        kind = self.setting.element()
        if self.chance(0.7):
            kind = Array(kind, self.rng.choice([(3,), (8,), (17,), (2, 3)]))
        writer = Expressions(self.setting, [])
        variable = n.Variable(self.setting.name("TABLE"), kind, "table", uniform=True)
        self.tables.append(n.Declare(variable, writer.initialiser(kind, 0, writer.random_literal)))

    def add_readers(self, inputs, other_shape):
        """The first input has the domain's shape; the others may have `other_shape()`."""
        for i in range(inputs):
            self.add_input(other_shape() if i and self.chance(0.3) else None)
        for add, counts in [
            (self.add_constant, [0, 1, 1, 2]),
            (self.add_gather, [0, 0, 1, 1, 2]),
            (self.add_table, [0, 0, 0, 0, 1]),
        ]:
            for _ in range(self.rng.choice(counts)):
                add()

    def checksum_type(self):
        wide = any(np.dtype(DTYPES[scalar]).itemsize == 8 for scalar in self.setting.scalars)
        return Vector("ulong" if wide else "uint")

    def table_variables(self):
        return [declaration.variable for declaration in self.tables]

    def add_helpers(self):
        streams = [p for p in self.having("input") if not isinstance(p.type, Array)]
        passable = self.having("gather", "bins") + [p for p in streams if not p.packing][:1]
        for _ in range(self.rng.choice([0, 0, 1, 1, 2])):
            helper = random_helper(
                self.setting, self.table_variables(), passable, self.checksum_type()
            )
            self.setting.helpers.append(helper)

    def program(self, body, **details):
        """The whole file, once the parameters are in their final order."""
        kernel = n.Function("k", list(self.arguments), None, body, **details)
        return n.Program(self.setting.structs, self.tables, self.setting.helpers, kernel)

    def shuffle(self):
        self.arguments = dict(self.rng.sample(list(self.arguments.items()), len(self.arguments)))

    def domain(self, slices=()):
        domain = Domain(self.shape, slices)
        domain.stream_shapes = self.stream_shapes
        return domain
