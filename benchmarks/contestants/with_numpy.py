"""Whole-array NumPy, in single precision, on one thread."""

import numpy as np

from benchmarks import formulas
from benchmarks.contestants.base import Contestant

_BODIES_AT_ONCE = 16  # Keeps the temporaries in cache.


class NumPy(Contestant):
    def constant(self, value):
        return value.item()

    def saxpy(self, a, x, y, result):
        np.multiply(x, a, out=result)
        result += y

    def black_scholes(self, rate, volatility, spot, strike, years, call, put):
        return formulas.black_scholes(np, rate, volatility, spot, strike, years)

    def five_point(self, grid, result):
        padded = np.pad(grid, 1, mode="edge")
        np.add(grid, padded[:-2, 1:-1], out=result)
        for neighbour in (padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]):
            result += neighbour
        result *= 0.2

    def mandelbrot(self, left, top, spacing, limit, steps):
        y, x = (np.arange(extent, dtype=np.float32) * spacing for extent in steps.shape)
        return formulas.escape_steps(left + x, top + y[:, None], limit)

    def accelerate(self, softening, bodies, acceleration):
        columns = np.ascontiguousarray(bodies.T)
        for start in range(0, len(bodies), _BODIES_AT_ONCE):
            some = slice(start, start + _BODIES_AT_ONCE)
            d = columns[:3, None, :] - columns[:3, some, None]
            squared = (d * d).sum(axis=0) + softening
            pull = columns[3] / (squared * np.sqrt(squared))
            acceleration[some] = (d * pull).sum(axis=2).T

    def total(self, x):
        return x.sum()

    def histogram(self, bins, counts):
        return np.bincount(bins, minlength=counts.size)

    def matmul(self, a, b, product):
        np.matmul(a, b, out=product)

    matvec = matvec_fold = matmul
