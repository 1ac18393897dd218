"""Gradients of random gathers: `python -m tests.random_gathers FIRST END`.

Most subscripts follow positions or counters, so that the adjoint can gather too. Each kernel is
called with several sizes and constants, and held to finite differences in double.
"""

import random
import sys

import numpy as np

import pystream as ps

EXTENTS = {1: [1, 2, 5, 33, 70, 1500], 2: [1, 3, 17, 40, 67], 3: [1, 2, 9, 20]}
STEPS = ["1", "1", "1", "2", "3", "17", "p"]
BORDERS = ["{i}"] * 6 + [
    "clamp({i}, 0, {n} - 1)",
    "({i} + {n}) % {n}",
    "(({i}) % {n} + {n}) % {n}",
    "abs({i})",
    "min(abs({i}), 2 * {n} - 2 - ({i}))",
    "{i} < 0 ? -1 - ({i}) : {i}",
    "{i} < 0 ? {i} + {n} : {i} >= {n} ? {i} - {n} : {i}",
    "max({i}, 2)",
    "min({i}, {n} - 3)",
    "{i} < {n} ? {i} : 0",
    "({i}) & 15",
    "{i} + 0.8f",
]
ODD = ["2 * ({i})", "({i}) / 2", "{n} - 1 - ({i})", "({i}) + (x == 3)", "(int)(4 * a)"]


class Writer:
    def __init__(self, rng):
        self.rng = rng
        self.rank, self.width = rng.choice([1, 2, 2, 3]), rng.choice([1, 1, 1, 2])
        self.ranks = {"g": self.rank, "h": rng.randint(1, 2)}
        self.positions, self.counters = "zyx"[-self.rank :], []
        self.border = rng.choice(BORDERS)

    def subscript(self, name, axis):
        """`nought` makes it a coordinate, which is clamped where an index would raise."""
        rng, usual = self.rng, self.positions[axis % self.rank]
        i = rng.choice([usual] * 9 + [*self.positions, "0", "p", *self.counters * 4])
        if name == "h" and rng.random() < 0.7:
            i = rng.choice([*self.counters * 3, "1"])
        if rng.random() < 0.55:
            i += f" {rng.choice('+-')} {rng.choice(STEPS + self.counters * 4)}"
        form = rng.choice([self.border] * 16 + [rng.choice(BORDERS), rng.choice(ODD)])
        text = form.format(i=i, n=f"(int)extent({name}, {axis})")
        return f"[{text}]" if i[0] in "zyx" else f"[({text}) + nought]"

    def read(self, name=None):
        name = name or self.rng.choice("gggh")
        return name + "".join(self.subscript(name, axis) for axis in range(self.ranks[name]))

    def condition(self):
        at = self.rng.choice([*self.positions, *self.counters])
        tests = [f"{at} > 0", f"{at} < extent(g, -1) - 1", f"{at} % 2", f"{at} != x", "a > 0.3"]
        return self.rng.choice([*tests, f"{self.read()}.x > 0.1", "p > 1"])

    def loop(self):
        k = "ij"[len(self.counters)]
        start = self.rng.choice(["0", "0", "-1", "-p", "x % 3", *self.counters])
        limits = ["2", "3", "p + 1", "extent(h, 0)", "extent(g, 0)", "x % 5"]
        limit = self.rng.choice(limits[: 3 if self.counters else 6])
        up, down = f"{start}; {k} < {limit}; {k}++", f"{limit}; {k} > {start}; {k}--"
        head = self.rng.choice([up] * 6 + [down, f"{start}; {k} <= {limit}; {k} += 2"])
        self.counters.append(k)
        body = self.statements(self.rng.randint(1, 2))
        self.counters.pop()
        return f"for (int {k} = {head}) {{ {body} }}"

    def statement(self):
        roll = self.rng.random()
        if roll < 0.3 and len(self.counters) < 2:
            return self.loop()
        if roll > 0.94:
            jump = self.rng.choice(["break", "continue"] if self.counters else ["return"])
            return f"if ({self.condition()}) {jump};"
        factor = self.rng.choice(["0.5", "a", "w", "w", self.read(), f"sin({self.read('h')})"])
        sum_ = self.rng.choice(["sum"] * 8 + ["sum / 2", "sin(sum)"])
        update = f"sum = {sum_} + {factor} * {self.read()};"
        return f"if ({self.condition()}) {update}" if roll > 0.8 else update

    def statements(self, count):
        return " ".join(self.statement() for _ in range(count))

    def source(self):
        kind = "double" + "2" * (self.width > 1)
        g, h = (f"{kind} {name}{'[]' * rank}" for name, rank in self.ranks.items())
        return f"""kernel void k(int p, double w, double a<>, {g}, {h}, out {kind} o<>) {{
            int x = instance().x, y = instance().y, z = instance().z, nought = instance().w;
            {kind} sum = 0;
            {self.statements(self.rng.randint(1, 4))}
            o = sum;
        }}"""


def _check_call(rng, writer, kernel, numbers):
    def extents(rank):
        return tuple(rng.choices(EXTENTS[max(rank, writer.rank)], k=rank))

    shape, element = extents(writer.rank), (2,) * (writer.width > 1)
    gathered = rng.choice([shape] * 3 + [tuple(n + 2 for n in shape), extents(writer.rank)])
    weights = rng.choice([(3,) * writer.ranks["h"], extents(writer.ranks["h"])])
    input_shape = rng.choice([shape, shape, shape[-1:], ()])
    shapes = [(), input_shape, gathered + element, weights + element]
    point = [numbers.uniform(-1, 1, each) for each in shapes]
    part = rng.choice([slice(1, -1), slice(2, None), slice(None, None, 2), slice(None, None, -1)])
    domain, p = rng.choice([None, None, (part,) * writer.rank]), rng.randint(0, 3)
    constant = rng.choice([p, p, ps.stream(p, "int32")])

    def call(*streams):
        return kernel(constant, *streams, ps.zeros(shape + element, "float64"), domain=domain)

    def moved(index, by):
        return call(*(ps.stream(x + by if i == index else x) for i, x in enumerate(point))).numpy()

    seed = numbers.normal(size=shape + element)
    gradients = ps.vjp(call, *map(ps.stream, point))[1](seed)
    for index in 2, 3:
        direction = numbers.normal(size=shapes[index])
        found = np.sum(gradients[index].numpy() * direction)
        for step in 1e-6, 1e-9:  # A condition may change within the longer one.
            terms = seed * (moved(index, step * direction) - moved(index, -step * direction))
            terms /= 2 * step
            if abs(found - terms.sum()) < 1e-5 * (1 + np.linalg.norm(terms)):
                break
        else:
            call_text = f"p={constant!r} ({p}), shapes {shapes[1:]} in {shape}, domain={domain}"
            return f"{call_text}: along argument {index} the slope is {found}, not {terms.sum()}"
    return None


def try_seed(seed, calls=4):
    """None if the gradients are right; otherwise a report."""
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    writer = Writer(rng)
    source = writer.source()
    kernel = ps.compile(source).k
    for _ in range(calls):
        if found := _check_call(rng, writer, kernel, numbers):
            return f"seed {seed}\n{source}\n{found}"
    return None


if __name__ == "__main__":
    reports = [*filter(None, map(try_seed, range(*map(int, sys.argv[1:3]))))]
    sys.exit("\n".join(reports) or 0)
