"""What the harness asks of a contestant. The defaults suit one that works on NumPy arrays."""

import numpy as np

from benchmarks.timing import call_repeatedly


def poison(dtype):
    """Fills an output beforehand, so that an element left unwritten fails the check."""
    return float("nan") if np.dtype(dtype).kind == "f" else 111


class Contestant:
    """Adds a method for each problem that it solves, named as the problem's function is.

    Such a method returns its results, or None if they are in the outputs that it was given.
    """

    def constant(self, value):
        return value

    def upload(self, array):
        return array

    def poisoned(self, shape, dtype):
        return np.full(shape, poison(dtype), dtype)

    def sample(self, result, positions):
        """A slice of the flattened result, as a NumPy array."""
        return np.asarray(result).reshape(-1)[positions]

    repeat = staticmethod(call_repeatedly)

    def sync(self):
        pass


class SaxpyOnViews:
    """For a contestant whose own saxpy takes views."""

    def saxpy_strided(self, a, x, y, result):
        self.saxpy(a, x[::2], y[1::2], result)

    def saxpy_inner(self, a, x, y, result):
        self.saxpy(a, x[1:-1, 1:-1], y[2:, :-2], result)

    def saxpy_transposed(self, a, x, y, result):
        self.saxpy(a, x, y.T, result)
