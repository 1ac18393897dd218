"""Random products and convolutions: `python -m tests.random_products FIRST END`.

Staged or not, each tuned schedule must give the plain one's bits and faults.
"""

import random
import sys

import numpy as np

import pystream as ps

if __package__:
    from .random_loops import compare, scheduled
else:
    from random_loops import compare, scheduled

KINDS = {"uchar": "u1", "int": "i4", "float": "f4", "double": "f8"}
SHAPES = [(9, 17), (64, 64), (131, 77), (300, 21), (16, 530), (3, 20, 33), (2, 24, 9, 19)]
POSITIONS = "xyzw"


class Writer:
    def __init__(self, rng, rank):
        self.rng = rng
        self.kind = rng.choice(list(KINDS))
        self.width = rng.choice([1, 1, 1, 1, 2, 3])
        self.counters = []
        self.sides = {"g": [], "h": ["x"]}
        self.batch = []
        axes = list(POSITIONS[1:rank])
        rng.shuffle(axes)
        self.sides["g"].append(axes.pop())
        for axis in axes:
            rng.choice([self.batch, *self.sides.values()]).append(axis)

    def position(self, name):
        return " + ".join([*self.sides[name], *self.batch[: self.rng.randint(0, 1)]])

    def read(self, name):
        """Any index stays in range while `q` is small."""
        position, counter = self.position(name), self.rng.choice(self.counters)
        index = " + ".join([*self.counters, "3"])
        return name + self.rng.choice(
            [f"[{position}][{index}]", f"[{index}][{position}]"] * 3
            + [f"[{position} + {counter}][{index}]", f"[{index}][{position} - {counter}]"]
            + [f"[{position}][order[{index}]]", f"[{position} * 2][{counter} + 2]"]
        )

    def operand(self, name):
        read = self.read(name)
        forms = ["{}"] * 5 + ["({} - 3)", f"({self.condition(name)} ? {{}} : 0)"]
        forms += [f"({{}} + {name}[{self.position(name)}][1])", f"({{}} * {self.counters[0]})"]
        return self.rng.choice(forms).format(read)

    def condition(self, name=None):
        name, counter = name or self.rng.choice("gh"), self.rng.choice(self.counters)
        return self.rng.choice(
            [f"({self.position(name)} + {counter}) % 5 != 1", f"{counter} < 7", f"{counter} != p"]
        )

    def update(self):
        g, h = self.operand("g"), self.operand("h")
        forms = [f"sum += {g} * {h};"] * 3 + [f"sum = sum / 2 + ({g} - {h}) * old;"]
        forms += [f"other = max(other, {g} + {h});", f"if (any({g} > other + {h})) sum += 1;"]
        forms += [f"sum += {g};", f"sum += {g} * {h} * g[y][x];"]
        text = self.rng.choice(forms)
        return f"if ({self.condition()}) {{ {text} }}" if self.rng.random() < 0.25 else text

    def loop(self, depth):
        k = "ijk"[len(self.counters)]
        start = self.rng.choice(["0", "0", "-1", "p"])
        limit = self.rng.choice(["q", "q", "9"] if depth == 1 else ["3", "p + 3", "4"])
        head = self.rng.choice(
            [f"{k} = {start}; {k} < {limit}; {k}++"] * 4
            + [f"{k} = {start}; {k} <= {limit}; {k} += 2", f"{k} = {limit}; {k} > {start}; {k}--"]
        )
        self.counters.append(k)
        if depth > 1:
            body = self.loop(depth - 1)
        else:
            body = " ".join(self.update() for _ in range(self.rng.randint(1, 2)))
        if self.rng.random() < 0.3:
            jump = self.rng.choice(["continue"] * 5 + ["break"])
            body = f"if (!({self.condition()})) {jump}; {body}"
        if self.rng.random() < 0.05:
            body += " other += sum;"
        self.counters.pop()
        return f"for ({self.rng.choice(['int', 'int', 'long'])} {head}) {{ {body} }}"

    def statement(self):
        forms = ["{}"] * 5 + ["if (x <= y) {{ {} }}", "if (x + y == 5) return; {}"]
        forms += ["if (any(old > 9)) {{ sum *= 2; {} }} else other = 1;", "{} sum -= other;"]
        return self.rng.choice(forms).format(self.loop(self.rng.choice([1, 1, 2, 3])))

    def source(self):
        kind = self.kind + str(self.width) * (self.width > 1)
        statements = " ".join(self.statement() for _ in range(self.rng.choice([1, 1, 2])))
        return f"""kernel void k(int p, int q, {kind} g[][], {kind} h[][], int order[],
                {kind} old<>, out {kind} o<>) {{
            int x = instance().x, y = instance().y, z = instance().z, w = instance().w;
            {kind} sum = {self.rng.choice(["0", "old", "g[y][0]"])}, other = 0;
            o = 1;
            {statements}
            o = 3 * sum + other + old;
        }}"""


def check(seed, schedules):
    """Returns how many of the launches were staged."""
    rng = random.Random(seed)
    shape = rng.choice(SHAPES)
    writer = Writer(rng, len(shape))
    source = writer.source()
    plain, tuned = ps.compile(source, optimize=False).k, ps.compile(source).k
    numbers = np.random.default_rng(seed)

    def filled(*lengths):
        parts = (writer.width,) * (writer.width > 1)
        return ps.stream((30 * numbers.random((*lengths, *parts))).astype(KINDS[writer.kind]))

    g, h, old = filled(170, 170), filled(170, 170), filled(*shape)
    h = h.transpose(1, 0, *range(2, h.ndim)) if rng.random() < 0.3 else h
    order, staged = ps.stream(numbers.permutation(170), "int32"), 0
    for rounds in rng.randint(8, 40), 150, 175:
        arguments = (rng.randint(-2, 2), rounds, g, h, order)
        case = f"seed {seed}, {shape}, {arguments[:2]}:\n{source}"
        compare(plain, tuned, arguments, old, schedules, case)
        for schedule in schedules:
            with scheduled(schedule):
                staged += "_panel" in tuned.opencl(*arguments, old, old)
    return staged


if __name__ == "__main__":
    print(ps.device().name)
    for number in range(int(sys.argv[1]), int(sys.argv[2])):
        count = check(number, ["gpu"] if ps.device().kind == "gpu" else ["cpu", "gpu"])
        print(number, "staged" if count else "", end=", ", flush=True)
