"""What each benchmark computes: random inputs, and the right answer worked out independently.

Each function takes a number of elements. Answers are in double precision, for a sample of each
output, so that checking a gibibyte takes no longer than timing it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from benchmarks.data import check, map_blocks, uniform
from benchmarks.formulas import escape_steps

BINS = 256
ROW_LENGTH = 1024


@dataclass
class Problem:
    """A contestant solves it with its function(*constants, *inputs, *outputs)."""

    function: str
    description: str
    inputs: list[np.ndarray]
    outputs: list[tuple[tuple[int, ...], str]]  # Shapes and dtypes. Reductions make their own.
    answer: Callable[[np.ndarray], list]  # From flat positions to each result's values there.
    result_size: int
    constants: tuple = ()
    bytes_moved: int = 0
    operations: int = 0
    tolerance: float = 0
    may_differ: float = 0  # The share of elements that rounding may change beyond the tolerance.
    sample_size: int = 2**16

    def __post_init__(self):
        # Ending at the last element, with a stride that visits every column and every lane.
        stride = -(-self.result_size // self.sample_size)
        while math.gcd(stride, self.result_size) != 1:
            stride += 1
        self.sample = slice((self.result_size - 1) % stride, self.result_size, stride)
        self.expected = self.answer(np.arange(*self.sample.indices(self.result_size)))

    def check(self, samples):
        for got, expected in zip(samples, self.expected, strict=True):
            check(got, expected, self.tolerance, self.may_differ)


def describe(array):
    extents = [
        f"2^{n.bit_length() - 1}" if n > 2**16 and n & (n - 1) == 0 else f"{n:,}"
        for n in array.shape
    ]
    return f"{' x '.join(extents)} {array.dtype}"


def _elementwise(function, inputs, answer, output_count=1, **details):
    """A problem whose outputs are like its first input, and which moves each element once."""
    first = inputs[0]
    return Problem(
        function,
        describe(first),
        inputs,
        [(first.shape, first.dtype.name)] * output_count,
        answer,
        first.size,
        bytes_moved=first.nbytes * (len(inputs) + output_count),
        **details,
    )


def saxpy(n):
    a, x, y = np.float32(2.5), uniform(n), uniform(n, which=1)

    def answer(at):
        return [a * x[at].astype(float) + y[at]]

    return _elementwise("saxpy", [x, y], answer, constants=(a,), tolerance=1e-6)


def add_bytes(n):
    a, b = uniform(n, 0, 256, "uint8"), uniform(n, 0, 256, "uint8", which=1)
    return _elementwise("add_bytes", [a, b], lambda at: [(a[at].astype(int) + b[at]) % 256])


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
    return _elementwise("black_scholes", inputs, answer, 2, constants=constants, tolerance=5e-4)


def five_point(n):
    side = math.isqrt(n)
    grid = uniform((side, side))

    def answer(at):
        y, x = np.divmod(at, side)
        steps = [(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)]
        cells = [grid[(y + dy).clip(0, side - 1), (x + dx).clip(0, side - 1)] for dy, dx in steps]
        return [np.mean(cells, axis=0, dtype=float)]

    return _elementwise("five_point", [grid], answer, tolerance=1e-6)


def _reduction(function, x, answer, tolerance=0):
    answer = np.atleast_1d(answer)
    return Problem(
        function,
        describe(x),
        [x],
        [],
        lambda at: [answer[at]],
        answer.size,
        bytes_moved=x.nbytes,
        tolerance=tolerance,
    )


def _sum(function, shape, axis):
    """Values of both signs keep the sum small, so that a few missing elements show."""
    x = uniform(shape)
    return _reduction(function, x, x.sum(axis, dtype=float), 3e-4 * math.sqrt(shape[axis]))


def total(n):
    return _sum("total", (n,), 0)


def column_sums(n):
    return _sum("column_sums", (math.isqrt(n),) * 2, 0)


def row_sums(n):
    return _sum("row_sums", (n // ROW_LENGTH, ROW_LENGTH), 1)


def last_nonzero(n):
    x = np.empty(n, "float32")
    map_blocks(lambda block, values: np.maximum(values, 0, out=block), x, uniform(n))
    end = n - n // 1000
    x[end:] = 0
    return _reduction("last_nonzero", x, next(value for value in x[:end][::-1] if value))


def histogram(n):
    bins = uniform(n, 0, BINS, "int32")
    counts = sum(map_blocks(lambda block: np.bincount(block, minlength=BINS), bins))
    problem = _reduction("histogram", bins, counts)
    problem.outputs = [((BINS,), "int32")]
    return problem


def mandelbrot(n):
    side, limit = math.isqrt(n), 256
    left, top, spacing = np.float32([-2, -1.5, 3 / side])

    def answer(at):
        y, x = np.divmod(at, side)
        return [escape_steps(left + spacing * x.astype(float), top + spacing * y, limit)]

    return Problem(
        "mandelbrot",
        f"{side:,} x {side:,} points, up to {limit} steps",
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
