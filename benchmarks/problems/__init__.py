"""What each benchmark computes: random inputs, and the right answer worked out independently.

Each function takes a number of elements. Answers are in double precision, for a sample of each
output, so that checking a gibibyte takes no longer than timing it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from benchmarks.data import check, uniform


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


def elementwise(function, inputs, answer, output_count=1, output=None, **details):
    """A problem that moves each element once. Outputs are like the first input, unless given."""
    shape, dtype = output or (inputs[0].shape, inputs[0].dtype.name)
    size = math.prod(shape)
    written = output_count * size * np.dtype(dtype).itemsize
    details.setdefault("bytes_moved", sum(array.nbytes for array in inputs) + written)
    outputs = [(shape, dtype)] * output_count
    return Problem(function, describe(inputs[0]), inputs, outputs, answer, size, **details)


def reduction(function, inputs, results, outputs=(), **details):
    """A problem whose few results are known in full."""
    results = [np.ravel(result) for result in results]

    def answer(at):
        return [result[at] for result in results]

    details.setdefault("bytes_moved", sum(array.nbytes for array in inputs))
    size = results[0].size
    return Problem(function, describe(inputs[0]), inputs, list(outputs), answer, size, **details)


def neighbours(grid, at):
    """A function from an offset to the cells that far from flat positions, held to the edges."""
    indices = np.unravel_index(at, grid.shape)

    def cells(*offset):
        moved = [index + step for index, step in zip(indices, offset, strict=True)]
        return grid.ravel()[np.ravel_multi_index(moved, grid.shape, mode="clip")].astype(float)

    return cells


def sum_problem(function, shape, axis):
    """Values of both signs keep the sum small, so that a few missing elements show."""
    x = uniform(shape)
    tolerance = 3e-4 * math.sqrt(shape[axis])
    return reduction(function, [x], [x.sum(axis, dtype=float)], tolerance=tolerance)
