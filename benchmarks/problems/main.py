"""The problems that have targets."""

import math

import numpy as np

from benchmarks.data import map_blocks, uniform
from benchmarks.formulas import escape_steps
from benchmarks.problems import Problem, elementwise, neighbours, reduction, sum_problem

BINS = 256
MANY_BINS = 2**16
ROW_LENGTH = 1024


def saxpy(n):
    a, x, y = np.float32(2.5), uniform(n), uniform(n, which=1)

    def answer(at):
        return [a * x[at].astype(float) + y[at]]

    return elementwise("saxpy", [x, y], answer, constants=(a,), tolerance=1e-6)


def add_bytes(n):
    a, b = uniform(n, 0, 256, "uint8"), uniform(n, 0, 256, "uint8", which=1)
    return elementwise("add_bytes", [a, b], lambda at: [(a[at].astype(int) + b[at]) % 256])


def black_scholes(n):
    rate, volatility = 0.02, 0.3
    inputs = [uniform(n, 5, 30), uniform(n, 1, 100), uniform(n, 0.25, 10)]

    def cdf(d):
        return np.frompyfunc(math.erfc, 1, 1)(-d / math.sqrt(2)).astype(float) / 2

    def answer(at):
        spot, strike, years = (values[at].astype(float) for values in inputs)
        discounted, spread = strike * np.exp(-rate * years), volatility * np.sqrt(years)
        middle = np.log(spot / discounted) / spread
        above, below = cdf(middle + spread / 2), cdf(middle - spread / 2)
        return [spot * above - discounted * below, discounted * (1 - below) - spot * (1 - above)]

    constants = (np.float32(rate), np.float32(volatility))
    return elementwise("black_scholes", inputs, answer, 2, constants=constants, tolerance=5e-4)


def five_point(n):
    side = math.isqrt(n)
    grid = uniform((side, side))

    def answer(at):
        cells = neighbours(grid, at)
        return [(cells(0, 0) + cells(-1, 0) + cells(1, 0) + cells(0, -1) + cells(0, 1)) / 5]

    return elementwise("five_point", [grid], answer, tolerance=1e-6)


def total(n):
    return sum_problem("total", (n,), 0)


def column_sums(n):
    return sum_problem("column_sums", (math.isqrt(n),) * 2, 0)


def row_sums(n):
    return sum_problem("row_sums", (n // ROW_LENGTH, ROW_LENGTH), 1)


def last_nonzero(n):
    x = np.empty(n, "float32")
    map_blocks(lambda block, values: np.maximum(values, 0, out=block), x, uniform(n))
    end = n - n // 1000
    x[end:] = 0
    return reduction("last_nonzero", [x], [next(value for value in x[:end][::-1] if value)])


def histogram(n):
    bins = uniform(n, 0, BINS, "int32")
    counts = sum(map_blocks(lambda block: np.bincount(block, minlength=BINS), bins))
    return reduction("histogram", [bins], [counts], [((BINS,), "int32")])


def add_at(n):
    bins, weights = uniform(n, 0, MANY_BINS, "int32"), uniform(n)
    sums = sum(map_blocks(lambda *pair: np.bincount(*pair, minlength=MANY_BINS), bins, weights))
    outputs = [((MANY_BINS,), "float32")]
    return reduction("add_at", [bins, weights], [sums], outputs, tolerance=5e-3)


def row_loop(n):
    decay, rows = np.float32(0.99), uniform((n // ROW_LENGTH, ROW_LENGTH))

    def answer(at):
        return [rows[at] @ float(decay) ** np.arange(ROW_LENGTH)[::-1]]

    details = {"constants": (decay,), "tolerance": 1e-3, "sample_size": 4096}
    return elementwise("smooth_row", [rows], answer, output=((len(rows),), "float32"), **details)


def scan(n):
    x = uniform(n)

    def answer(at):
        return [np.add.reduceat(x, np.append(0, at[:-1] + 1), dtype=float).cumsum()]

    details = {"tolerance": 3e-4 * math.sqrt(n), "bytes_moved": 2 * x.nbytes}
    return elementwise("running_total", [x], answer, output_count=0, **details)


def positives(n):
    x = uniform(n)
    kept = np.concatenate(map_blocks(lambda block: block.compress(block > 0), x))
    return reduction("positives", [x], [kept], bytes_moved=x.nbytes + kept.nbytes)


def mandelbrot(n):
    side, limit = math.isqrt(n), 256
    left, top, spacing = np.float32([-2, -1.5, 3 / side])

    def answer(at):
        y, x = np.divmod(at, side)
        return [escape_steps(left + spacing * x.astype(float), top + spacing * y, limit)]

    return Problem(
        "mandelbrot",
        f"{side:,} x {side:,}, {limit} steps",
        [],
        [((side, side), "int32")],
        answer,
        side * side,
        constants=(left, top, spacing, np.int32(limit)),
        may_differ=0.005,  # Orbits near the set's boundary are chaotic.
    )


def nbody(n):
    softening, bodies = np.float32(0.01), uniform((n, 4), 0, 1)

    def answer(at):
        *position, mass = np.ascontiguousarray(bodies.T, dtype=float)

        def acceleration(body, axis):
            d = [values - values[body] for values in position]
            squared = d[0] * d[0] + d[1] * d[1] + d[2] * d[2] + softening
            return (mass * d[axis] / (squared * np.sqrt(squared))).sum()

        return [np.array([acceleration(*divmod(element, 3)) for element in at])]

    return Problem(
        "accelerate",
        f"{n:,} bodies",
        [bodies],
        [((n, 3), "float32")],
        answer,
        n * 3,
        constants=(softening,),
        tolerance=1e-4 * n,  # An acceleration is about n.
        sample_size=128,
    )


def matmul(n):
    side = math.isqrt(n)
    a, b = uniform((side, side)), uniform((side, side), which=1)

    def answer(at):
        row, column = np.divmod(at, side)
        return [(a[row].astype(float) * b[:, column].T).sum(axis=1)]

    return Problem(
        "matmul",
        f"{side:,} x {side:,} float32",
        [a, b],
        [((side, side), "float32")],
        answer,
        side * side,
        operations=2 * side**3,
        tolerance=1e-4 * math.sqrt(side),
        sample_size=1024,
    )


def launch(n):
    problem = saxpy(n)
    problem.description, problem.bytes_moved = f"saxpy on {n:,} elements", 0
    return problem
