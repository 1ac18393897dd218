"""Numba at its best: parallel, fast math, single precision throughout, and loops that vectorise."""

import math

import numpy as np
from numba import float32, prange

from benchmarks.contestants import numba_folds, numba_wider
from benchmarks.contestants.base import Contestant
from benchmarks.contestants.numba_wider import helper, parallel
from benchmarks.formulas import CDF_SERIES

# A plain literal would turn the arithmetic round it into double precision.
_A1, _A2, _A3, _A4, _A5 = np.float32(CDF_SERIES)
_ONE, _HALF, _FIFTH = np.float32([1, 0.5, 0.2])


@parallel
def _saxpy(a, x, y, result):
    for i in prange(x.size):
        result[i] = a * x[i] + y[i]


@helper
def _serial_saxpy(a, x, y, result):
    for i in range(x.size):
        result[i] = a * x[i] + y[i]


@helper
def _normal_cdf(d):
    k = _ONE / (_ONE + float32(0.2316419) * abs(d))
    series = k * (_A1 + k * (_A2 + k * (_A3 + k * (_A4 + k * _A5))))
    tail = float32(0.3989422804) * math.exp(-_HALF * d * d) * series
    return _ONE - tail if d > 0 else tail


@parallel
def _black_scholes(rate, volatility, spot, strike, years, call, put):
    drift = rate + _HALF * volatility * volatility
    for i in prange(spot.size):
        spread = volatility * math.sqrt(years[i])
        d1 = (math.log(spot[i] / strike[i]) + drift * years[i]) / spread
        discounted = strike[i] * math.exp(-rate * years[i])
        price = spot[i] * _normal_cdf(d1) - discounted * _normal_cdf(d1 - spread)
        call[i] = price
        put[i] = price - spot[i] + discounted


@helper
def _five_point_row(above, row, below, result):
    # Offsets that are never negative spare the loop Numba's wraparound test.
    for x in range(row.size - 2):
        result[x + 1] = _FIFTH * (row[x + 1] + above[x + 1] + below[x + 1] + row[x] + row[x + 2])
    for x, inner in ((0, 1), (-1, -2)):
        result[x] = _FIFTH * (row[x] + above[x] + below[x] + row[x] + row[inner])


@parallel
def _five_point(grid, result):
    last = len(grid) - 1
    for index in prange(len(grid)):
        y = np.int64(index)  # prange counts in unsigned integers.
        _five_point_row(grid[max(y - 1, 0)], grid[y], grid[min(y + 1, last)], result[y])


@parallel
def _mandelbrot_in_bands(left, top, spacing, limit, steps, bands):
    height, width = steps.shape
    # Rows are dealt out in turn, since those through the set cost far more than the rest.
    for band in prange(bands):
        for row in range(np.int64(band), height, bands):
            cy = top + spacing * float32(row)
            for column in range(width):
                cx = left + spacing * float32(column)
                x = y = float32(0)
                n = 0
                while n < limit and x * x + y * y <= float32(4):
                    x, y = x * x - y * y + cx, float32(2) * x * y + cy
                    n += 1
                steps[row, column] = n


def _mandelbrot(*arguments):
    _mandelbrot_in_bands(*arguments, numba_folds.THREADS)


@helper
def _pull(softening, x, y, z, mass, i):
    ax = ay = az = float32(0)
    for j in range(x.size):
        dx, dy, dz = x[j] - x[i], y[j] - y[i], z[j] - z[i]
        inverse = _ONE / math.sqrt(dx * dx + dy * dy + dz * dz + softening)
        pull = mass[j] * inverse * inverse * inverse
        ax += dx * pull
        ay += dy * pull
        az += dz * pull
    return ax, ay, az


@parallel
def _accelerate(softening, bodies, acceleration):
    columns = np.ascontiguousarray(bodies.T)  # So that the inner loop's loads are contiguous.
    for i in prange(len(bodies)):
        ax, ay, az = _pull(softening, columns[0], columns[1], columns[2], columns[3], i)
        acceleration[i, 0] = ax
        acceleration[i, 1] = ay
        acceleration[i, 2] = az


@parallel
def _total(x):
    total = float32(0)
    for i in prange(x.size):
        total += x[i]
    return total


_daxpy = _saxpy


class Numba(Contestant):
    def __getattr__(self, name):
        found = globals().get(f"_{name}") or getattr(numba_folds, name, None)
        return found or getattr(numba_wider, name)


class SerialNumba(Contestant):
    """For work too small to share out."""

    saxpy = staticmethod(_serial_saxpy)
