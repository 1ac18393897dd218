"""The trial of a driver that pystream has not been tested on: a kernel of each schedule."""

import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

import pystream as ps
from pystream._runtime import cache

_SOURCE = """
kernel void mix(float a, float x<>, uchar y<>, out float r<>, out long wide<>) {
    r = x > 3 ? a * x + y : -x;
    wide = (long)x << 33;
}
kernel void edges(int g[][], out int r<>) {
    int2 at = instance().xy;
    r = g[at.y - 1][at.x] - g[at.y][at.x + 1];
}
kernel void product(float a[][], float b[][], out float r<>) {
    r = 0;
    for (int k = 0; k < extent(a, 1); k++) r += a[position(0)][k] * b[k][position(1)];
}
kernel void spin(int steps<>, out uint r<>) {
    r = 1;
    for (int i = 0; i < steps; i++) r *= 3;
}
kernel void count(int x<>, out int counts[], out float sums[]) {
    counts[x % 7] += 1;
    sums[x] += 1;
}
kernel void odd(int x<>, vout[1] int v<>) { if (x % 2) { v = x; push(v); } }
Attribute[GroupSize(16, 1, 1)]
kernel void mirror(int x<>, out int r<>) {
    shared int tile[16];
    tile[instanceInGroup().x] = x;
    syncGroup();
    r = tile[15 - instanceInGroup().x];
}
reduce void total(float x<>, reduce float s<>) { s += x; }
reduce void last(int x<>, reduce int s<>) { if (x != 0) s = x; }
"""

_lock = threading.RLock()
_verdicts: dict[ps.Device, str] = {}


def _trials() -> Iterator[tuple[str, Any, Any]]:
    """What is tried, its result and the right one. Floats are whole, so every order is exact."""
    m = ps.compile(_SOURCE)
    keys = np.arange(100_003, dtype="int32") * 7919 % 50_021
    grid = keys[: 1000 * 68].reshape(1000, 68) % 13
    table, line = grid.astype("float32"), (keys % 13).astype("float32")

    mixed, wide = m.mix(2, line, keys.astype("uint8"))
    yield "a map", mixed, np.where(line > 3, 2 * line + keys % 256, -line)
    yield "a map of 64-bit integers", wide, line.astype("int64") << 33
    yield "column sums", m.total(table, axis=0), table.sum(0)
    narrow = table.reshape(-1, 5)
    yield "sums of a few long columns", m.total(narrow, axis=0), narrow.sum(0)
    yield "row sums", m.total(table, axis=1), table.sum(1)
    yield "a sum", m.total(line), line.sum()
    yield "a fold in order", m.last(grid + 1, axis=0), grid[-1] + 1
    yield "a scan", m.total.scan(line), line.cumsum()
    steps = [2_000_003, 5, 70_000]  # A driver made for graphics may cut a loop short.
    yield "a long loop", m.spin(steps), np.array([pow(3, n, 2**32) for n in steps])
    counts, sums = m.count(keys, np.zeros(7, "int32"), np.zeros(50_021, "float32"))
    yield "atomic additions of integers", counts, np.bincount(keys % 7)
    yield "atomic additions of floats", sums, np.bincount(keys)
    yield "a vout", m.odd(keys), keys[keys % 2 == 1]
    padded = np.pad(grid, 1, "edge")
    yield "a stencil", m.edges(grid, domain=grid.shape), padded[:-2, 1:-1] - padded[1:-1, 2:]
    left, right = table[:37], table[:68]
    yield "a matrix product", m.product(left, right, domain=left.shape), left @ right
    yield "a shared array", m.mirror(keys[:64]), keys[:64].reshape(4, 16)[:, ::-1].ravel()


def _first_wrong_answer() -> str:
    for name, result, right in _trials():
        if np.shape(result) != np.shape(right):
            return f"it gave {np.size(result)} values for {np.size(right)} in {name}"
        for at in np.flatnonzero(result != right)[:1]:
            return f"it gave {np.ravel(result)[at]:.12g} for {np.ravel(right)[at]:.12g} in {name}"
    return ""


def _try(device: ps.Device) -> str:
    entry = cache.find(f"{device._identity}\nknown answers {ps.__version__}\n{_SOURCE}".encode())
    if entry and (stored := entry.load()) is not None:
        return stored.decode()
    limit, device.memory_limit = device.memory_limit, None
    try:
        with device, np.errstate(all="ignore"):
            verdict = _first_wrong_answer()
    except (ps.DeviceError, ps.BoundsError) as error:
        return " ".join(str(error).split())  # The trouble may pass, so this is not stored.
    finally:
        device.memory_limit = limit
        device.trim()
    if entry:
        entry.store(verdict.encode())
    return verdict


def verdict(device: ps.Device) -> str:
    """Why the device must be refused, or nothing if it gives every answer."""
    with _lock:
        if device not in _verdicts:
            _verdicts[device] = _try(device)
        return _verdicts[device]
