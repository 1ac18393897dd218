"""The kernels that ship with pystream, and those of kernels.br, on streams."""

from pathlib import Path

import pystream as ps
from benchmarks.contestants.base import Contestant, SaxpyOnViews, poison
from pystream._language.shipped import kernel_file

_SHIPPED = ("black_scholes", "elementwise", "image", "matmul", "nbody", "reductions")


class Pystream(SaxpyOnViews, Contestant):
    def __init__(self, fast_math=False):
        self.kernels = {}
        for path in (*map(kernel_file, _SHIPPED), Path(__file__).with_name("kernels.br")):
            self.kernels |= ps.load(path, fast_math=fast_math).kernels

    def __getattr__(self, name):
        """Most kernels need no method round them."""
        return self.kernels[name]

    def constant(self, value):
        return value.item()

    def upload(self, array):
        return ps.stream(array)

    def poisoned(self, shape, dtype):
        return ps.full(shape, poison(dtype), dtype)

    def sample(self, result, positions):
        return result.reshape(-1)[positions].copy().numpy()

    def sync(self):
        ps.sync()

    # Naming the axis leaves the result on the device, as the peers do, with no wait.
    def total(self, x):
        return self.kernels["total"](x, axis=0)

    column_sums = total

    def row_sums(self, x):
        return self.kernels["total"](x, axis=1)

    middle_sums = row_sums

    def last_nonzero(self, x):
        return self.kernels["last_nonzero"](x, axis=0)

    def dot_doubles(self, x, y):
        return self.kernels["dot_doubles"](x, y, axis=0)

    def largest_short(self, x):
        return self.kernels["largest_short"](x, axis=0)

    def moments(self, x):
        return self.kernels["moments"](x, axis=0)

    def matvec_fold(self, matrix, vector, result):
        self.kernels["dot_floats"](matrix, vector, result, axis=1)

    def running_total(self, x):
        return self.kernels["total"].scan(x)

    def running_rows(self, x):
        return self.kernels["total"].scan(x, axis=1)

    def running_columns(self, x):
        return self.kernels["total"].scan(x, axis=0)

    def histogram(self, bins, counts):
        counts.fill(0)
        self.kernels["histogram"](bins, counts)

    def byte_histogram(self, levels, counts):
        counts.fill(0)
        self.kernels["byte_histogram"](levels, counts)

    def add_at(self, bins, weights, sums):
        sums.fill(0)
        self.kernels["add_at"](bins, weights, sums)

    def accelerate(self, softening, bodies, acceleration):
        self.kernels["accelerate"](softening, bodies, bodies, acceleration)
