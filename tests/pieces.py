"""Kernels and answers that the tests of pieces and of blocks share."""

import contextlib

import numpy as np

import pystream as ps
from pystream import _core

SOURCE = """
    typedef struct { uint scale; uint shift; } Affine;

    kernel void saxpy(float a, float x<>, float y<>, out float r<>) { r = a * x + y; }
    kernel void place(int x<>, out long4 r<>) {
        r = long4(position(0), position(1), position(), x + 1000 * (int)indexof(x).y);
    }
    kernel void positive(float x<>, out float r<>) { if (x > 0) r = x; }
    kernel void blur(int reach, float g[][], float weights[], out float r<>) {
        long y = position(0), x = position(1);
        float above = y == 0 ? g[0][x] : g[y - reach][x];
        r = weights[0] * above + weights[1] * g[y + 1][x - 1] + extent(g, 0);
    }
    kernel void slope(float g[][], out float r<>) {
        r = g[indexof(r).xy + float2(1, 1)] - g[instance().y - 2][instance().x];
    }
    kernel void count(int x<>, out int bins[]) { bins[x] += 1; }
    kernel void spread(int reach, int x<>, out int s[]) {
        s[position(0) + reach] += x;
        s[position(0)] += 1;
    }
    kernel void repeat(int x<>, vout[] long v<>) {
        for (int i = 0; i < x; i++) { v = position(); push(v); }
    }
    reduce void total(float x<>, reduce float s<>) { s += x; }
    reduce void moments(int x<>, reduce long weighted<>, reduce int2 ends<>) {
        weighted += x * position();
        ends.x = min(ends.x, x);
        ends.y = max(ends.y, x);
    }
    reduce void narrow(float x<>, reduce half s<>, reduce fixed2 share<>) {
        s += x;
        share += x / 1024;
    }
    reduce void compose(uint modulus, Affine f<>, reduce Affine g<>) {
        g.shift = (g.shift * f.scale + f.shift) % modulus;
        g.scale = g.scale * f.scale % modulus;
    }
"""
m = ps.compile(SOURCE)
WEIGHTS = np.float32([2, 3])
MODULUS = 10007


def whole_numbers(shape, dtype="float32", low=-50, high=50):
    """Sums of these are exact, so every grouping gives one answer."""
    return np.random.default_rng(5).integers(low, high, shape).astype(dtype)


def blurred(g, reach=1):
    y, x = np.indices(g.shape)
    last = len(g) - 1
    above, below = (
        g[np.clip(y - reach, 0, last), x],
        g[np.minimum(y + 1, last), np.maximum(x - 1, 0)],
    )
    return 2 * above + 3 * below + len(g)


def sloped(g):
    padded = np.pad(g, ((2, 1), (0, 1)), "edge")
    return padded[3:, 1:] - padded[:-3, :-1]


def placed(x, shape):
    y, column = np.indices(shape)
    row = y if len(x) > 1 else 0
    return np.stack([y, column, y * shape[1] + column, x + 1000 * row + 0 * y], axis=-1)


def affine_maps(shape):
    maps = np.empty(shape, m.dtype("Affine"))
    maps["scale"], maps["shift"] = whole_numbers((2, *shape), "uint32", 1, MODULUS)
    return maps


def composed(maps, scale=1, shift=0):
    for a, b in maps.ravel().tolist():
        scale, shift = scale * a % MODULUS, (shift * a + b) % MODULUS
    return scale, shift


@contextlib.contextmanager
def copying():
    """Has a CPU copy host arrays through pinned memory, as a GPU does."""
    before = _core._allow_borrowing(False)
    try:
        yield
    finally:
        _core._allow_borrowing(before)


@contextlib.contextmanager
def limited(nbytes):
    """Leaves the current device so many bytes beyond those that are live."""
    device = ps.device()
    before = device.memory_limit
    device.memory_limit = device.memory().live + nbytes
    try:
        yield
    finally:
        device.memory_limit = before
