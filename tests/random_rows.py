"""Random loops along each instance's own row: `python -m tests.random_rows FIRST END`.

Each tuned schedule must give the plain one's bits and faults, for rows that are fixed or ragged.
"""

import random
import sys

import numpy as np

import pystream as ps

if __package__:
    from .random_kernels.scheduling import scheduled
else:
    from random_kernels.scheduling import scheduled

KINDS = {"short": "i2", "int": "i4", "float": "f4", "double": "f8"}
SHAPES = [(1,), (5,), (33,), (129,), (7, 19), (1100,), (2, 3, 50)]
WIDTHS = [5, 9, 16, 17, 40, 64, 131, 300]


class Writer:
    """`a` and `b` are the instance's rows, `flat` has ragged ones, and `o` is the row to write."""

    def __init__(self, rng):
        self.rng = rng
        self.kind = rng.choice([*KINDS, "float"])
        self.width = rng.choice(WIDTHS)
        self.is_ragged = False

    def read(self):
        if self.is_ragged:
            choices = ["flat[k]", "flat[k]", "table[(int)flat[k]]", "flat[k + 1]", "table[k % 30]"]
        else:
            choices = ["a[k]", "a[k]", "b[k]", "b[k]", "a[k + 1]", "b[k - 1]", "a[N - 1 - k]"]
            choices += ["table[k % 30]", "table[(int)a[k]]", "kept[k]", "o[k]", "o[k - 1]"]
        return self.rng.choice([*choices, "own", "k"])

    def value(self):
        forms = ["{}", "{} * {}", "{} - {}", "-{} * 3", "({} > 12 ? {} : 2)", "{} / 2 + {}"]
        return self.rng.choice(forms).format(self.read(), self.read())

    def statement(self, depth=0):
        roll = self.rng.random()
        if roll < 0.2 and depth < 2:
            test = self.rng.choice(["k > 0", "k % 3 == 1", f"{self.read()} > 9", "sum > own"])
            other = self.rng.choice(["", f" else {{ {self.statement(depth + 1)} }}"])
            return f"if ({test}) {{ {self.statement(depth + 1)} }}{other}"
        if roll < 0.25:
            return f"if ({self.read()} == 7) {self.rng.choice(['break', 'continue', 'continue'])};"
        if roll < 0.3:
            return f"counts[(int){self.read()} & 15] += 1;"
        if roll < 0.65 and not self.is_ragged:
            target = self.rng.choice(["o[k] =", "o[k] =", "o[k] +=", "o[N - 1 - k] =", "kept[k] ="])
            return f"{target} {self.value()}{self.rng.choice(['', '', ' + sum'])};"
        return self.rng.choice(
            ["sum = sum / 2 + {};", "sum += {};", "most = max(most, (T)({}));"]
        ).format(self.value())

    def loop(self):
        self.is_ragged = self.rng.random() < 0.3
        start, limit = self.rng.choice(
            [("starts[row]", "starts[row + 1]")]
            if self.is_ragged
            else [("0", "N")] * 4 + [("1", "N - 1"), ("0", "extent(b, 0)"), ("0", "row % N")]
        )
        head = self.rng.choice(
            [f"k = {start}; k < {limit}; k++"] * 5
            + [f"k = {start}; k <= {limit} - 1; k += 2", f"k = {limit} - 1; k >= {start}; k--"]
        )
        body = " ".join(self.statement() for _ in range(self.rng.randint(1, 3)))
        guard = self.rng.choice([""] * 6 + ["if (own > 9) ", "if (own == 3) return; "])
        if self.rng.random() < 0.25:
            guard += "for (int j = 0; j < extent(table, 0) / 10; j++) "
            body = body.replace("b[k]", "b[k + j]").replace("flat[k]", "flat[k + j / 2]")
        return f"{guard}for ({self.rng.choice(['int', 'int', 'long'])} {head}) {{ {body} }}"

    def source(self):
        loops = "\n            ".join(self.loop() for _ in range(self.rng.randint(1, 3)))
        return f"""#define N {self.width}
        #define T {self.kind}
        kernel void k(int starts[], T flat[], T table[], T a<>[N], T b<>[], T own<>,
                      out T o<>[N], out T total<>, out int counts[]) {{
            int row = position();
            T sum = 1, most = 0, kept[N];
            {loops}
            total = sum + most;
        }}"""


def check(seed, schedules):
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    writer = Writer(rng)
    source, dtype = writer.source(), KINDS[writer.kind]

    def filled(*shape):
        return ps.stream((30 * numbers.random(shape)).astype(dtype))

    shape = rng.choice(SHAPES)
    lengths = np.minimum(4 * numbers.pareto(0.8, np.prod(shape)), 3000).astype("i4")
    starts = ps.stream(np.append(0, lengths.cumsum()), "i4")
    a, b = filled(*shape, writer.width), filled(*shape, writer.width + rng.choice([0, 0, 3]))
    arguments = (starts, filled(lengths.sum() + 1), filled(30), a, b, filled(*shape))
    old = rng.choice([None, filled(*shape, writer.width)])

    def run(kernel):
        counts = ps.zeros(16, "i4")
        rows, totals, _ = kernel(*arguments, None if old is None else old.copy(), None, counts)
        faulted = False
        try:
            ps.sync()
        except ps.BoundsError:  # A bad index reads the nearest element, so the rest still counts.
            faulted = True
        return rows.numpy(), totals.numpy(), counts.numpy(), faulted

    expected = run(ps.compile(source, optimize=False).k)
    for schedule in schedules:
        with scheduled(schedule):
            got = run(ps.compile(source).k)
        for ours, theirs in zip(got, expected, strict=True):
            message = f"seed {seed}, {schedule} schedule, {shape}:\n{source}"
            np.testing.assert_array_equal(ours, theirs, err_msg=message)


if __name__ == "__main__":
    print(ps.device().name)
    for number in range(int(sys.argv[1]), int(sys.argv[2])):
        check(number, ["gpu"] if ps.device().kind == "gpu" else sys.argv[3:] or ["cpu", "gpu"])
        print(number, end=" ", flush=True)
