"""Random nests of counted loops over gathers: `python -m tests.random_loops FIRST END`.

Each tuned schedule must give the plain one's bits and faults, at sizes that take every tile.
"""

import random
import sys

import numpy as np

import pystream as ps

if __package__:
    from .random_kernels.scheduling import scheduled
else:
    from random_kernels.scheduling import scheduled

KINDS = {"uchar": "u1", "short": "i2", "int": "i4", "float": "f4", "double": "f8"}
SHAPES = [(3, 5), (40, 64), (131, 77), (256, 288), (715, 640), (701, 643), (1, 70000)]


class Writer:
    def __init__(self, rng):
        self.rng = rng
        self.kind = rng.choice(list(KINDS))
        self.width = rng.choice([1, 1, 1, 2, 3, 4])
        self.counters = []

    def subscript(self):
        terms = ["x", "y", "x", "y", "p", *self.counters * 3]
        text = self.rng.choice(terms)
        for _ in range(self.rng.choice([0, 0, 1, 1, 2])):
            term = self.rng.choice([*terms, "1", "2", "3"])
            text += self.rng.choice([" + ", " + ", " - "]) + term
            text += self.rng.choice([""] * 6 + [" * 2", " * q", " / 2"])
        return self.rng.choice(["{}"] * 8 + ["min({}, q - 1)", "max({}, p)"]).format(text)

    def read(self):
        name = self.rng.choice("ggh")
        usual = ["[y][x]", "[x][y]", "[y - 1][x + 1]", "[y + 1][x - 1]"]
        for k in self.counters:
            usual += [f"[y][{k}]", f"[{k}][x]", f"[y][x + {k}]", f"[y + {k}][x]", f"[x][{k}]"] * 2
        odd = f"[{self.subscript()}][{self.subscript()}]"
        return name + (self.rng.choice(usual) if self.rng.random() < 0.7 else odd)

    def loop(self):
        k = "ijk"[len(self.counters)]
        start = self.rng.choice(["0", "0", "0", "-1", "-2", "p", "x % 3", *self.counters])
        limits = ["2", "3", "4", "q", "q", "y % 5", *self.counters]
        if not self.counters:
            limits += ["19", "min(extent(g, 1), 70)"]
        limit = self.rng.choice(limits)
        kind = self.rng.choice(["int", "int", "int", "long"])
        head = self.rng.choice(
            [f"{k} = {start}; {k} < {limit}; {k}++"] * 5
            + [f"{k} = {start}; {k} <= {limit}; {k} += 2", f"{k} = {limit}; {k} > {start}; {k}--"]
        )
        self.counters.append(k)
        body = self.statements(self.rng.randint(1, 2))
        self.counters.pop()
        return f"for ({kind} {head}) {{ {body} }}"

    def statement(self):
        roll = self.rng.random()
        if roll < 0.65 / (1 + len(self.counters)) and len(self.counters) < 2:
            return self.loop()
        if roll > 0.88 and self.counters:
            jump = self.rng.choice(["break", "continue"])
            return f"if (any({self.read()} == 7)) {jump};"
        if roll > 0.8:
            return f"if ({self.subscript()} < q) sum += {self.read()};"
        return f"sum = sum / 2 + {self.read()} * {self.rng.choice([self.read(), '3'])};"

    def statements(self, count):
        return " ".join(self.statement() for _ in range(count))

    def source(self):
        kind = self.kind + str(self.width) * (self.width > 1)
        return f"""kernel void k(int p, int q, {kind} g[][], {kind} h[][], {kind} old<>,
                out {kind} o<>) {{
            int x = instance().x, y = instance().y;
            {kind} sum = old;
            {self.statements(self.rng.randint(1, 3))}
            o = sum;
        }}"""


def outcome(stream):
    """Its values, and whether a launch faulted. A bad index reads the nearest element."""
    try:
        return stream.numpy(), False
    except ps.BoundsError:
        return stream.numpy(), True


def compare(plain, tuned, arguments, old, schedules, case):
    """Updates `old` in place on each schedule, and expects the plain one's bits and faults."""
    expected, should_fault = outcome(plain(*arguments, old))
    for schedule in schedules:
        with scheduled(schedule):
            got = old.copy()
            tuned(*arguments, got, got)
        values, faulted = outcome(got)
        np.testing.assert_array_equal(values, expected, err_msg=f"{schedule} schedule, {case}")
        assert faulted == should_fault, f"{schedule} schedule, {case}"


def check(seed, schedules):
    rng = random.Random(seed)
    writer = Writer(rng)
    source = writer.source()
    plain, tuned = ps.compile(source, optimize=False).k, ps.compile(source).k
    numbers = np.random.default_rng(seed)

    def filled(height, width, margin=0):
        shape = (height + 2, width + 2 * margin, writer.width)[: 2 + (writer.width > 1)]
        whole = ps.stream(numbers.integers(0, 30, shape).astype(KINDS[writer.kind]))
        return whole[1:-1, margin : margin + width]

    shape = rng.choice(SHAPES)
    for _ in range(3):
        sizes = [shape, shape, (shape[0], 32), (20, shape[1]), (9, 16)]
        gathers = [filled(*rng.choice(sizes), margin=16) for _ in "gh"]
        arguments = (rng.randint(-2, 3), rng.randint(0, 9), *gathers)
        case = f"seed {seed}, {shape}:\n{source}"
        compare(plain, tuned, arguments, filled(*shape), schedules, case)


if __name__ == "__main__":
    print(ps.device().name)
    for number in range(int(sys.argv[1]), int(sys.argv[2])):
        check(number, ["gpu"] if ps.device().kind == "gpu" else ["cpu", "gpu"])
        print(number, end=" ", flush=True)
