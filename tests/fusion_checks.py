"""What the tests of fusion share. Each merged kernel is a build, so they use the same few."""

import numpy as np

import pystream as ps

m = ps.compile("""
    kernel void saxpy(float a, float x<>, float y<>, out float r<>) { r = a * x + y; }
    kernel void square(float x<>, out float r<>) { r = x * x; }
    kernel void next(float g[], float x<>, out float r<>) { r = g[instance().x + 1] - x; }
""")
other = ps.compile(
    """reduce void total(float x<>, reduce float s<>) { s += x; }
    reduce void most(float x<>, reduce float s<>) { s = max(s, x); }
    kernel void keep(float x<>, vout[] float v<>) { if (x > 9) { v = x; push(v); } }
    kernel void tally(float x<>, out int counts[]) {
        counts[(int)x] += 1;
    }"""
)
checked = ps.compile(
    """kernel void fetch(float g[], float x<>, out float r<>) {
        r = g[(int)x];
    }""",
    checked=True,
)

X = np.arange(100, dtype="float32") % 7  # Whole numbers, so that every sum is exact.
Y = np.arange(100, dtype="float32") % 3
SQUARES = (2 * X + Y) ** 2


@ps.fuse
def squares(a, x, y):
    """Two maps."""
    return m.square(m.saxpy(a, x, y))


@ps.fuse
def error(a, x, y):
    return other.total(m.square(m.saxpy(a, x, y)))


def launches_of(function, *args):
    with ps.profile() as profile:
        result = function(*args)
    return result, [launch.name for launch in profile.launches]


def peak_of(function, *arrays):
    """The result, and the peak in units of the first array. A shutdown starts the count again."""
    ps.shutdown()
    streams = [ps.stream(array) for array in arrays]
    result = np.asarray(function(*streams))
    return result, ps.device().memory().peak / arrays[0].nbytes
