"""Kernels for the tests of Dask, and their answers in NumPy."""

import numpy as np

# The outputs of `mix` have the names of steps in a graph, whose keys they must not take.
SOURCE = """
kernel void mix(int a, int x<>, int y<>, out int block<>, out int2 tasks<>) {
    block = a * x + y;
    tasks = int2(position(), instance().x);
}
kernel void number(out int r<>) { r = position(); }
kernel void laplace(int g[][], out int r<>) {
    int x = instance().x, y = instance().y;
    r = g[y - 1][x] + g[y + 1][x] + g[y][x - 1] + g[y][x + 1] - 4 * g[y][x] + extent(g, 0);
}
kernel void drift(int x<>, int g[][], out int r<>) { r = x + g[position(0) + 2][position(1) - 1]; }
Attribute[GroupSize(4, 1, 1)]
kernel void lane(int x<>, out int r<>) { r = x + instanceInGroup().x; }
kernel void look_up(int i<>, int table[], out int r<>) { r = table[i]; }
kernel void large(int x<>, vout[1] int v<>) { if (x > 5) { v = x; push(v); } }
kernel void where(int x<>, vout[1] int2 v<>) { if (x > 5) { v = instance().yx; push(v); } }
kernel void flip(int x<>, out int t[][]) { t[instance().x][instance().y] = x; }
kernel void histogram(int x<>, out int counts[], out int latest[]) {
    counts[x] += 1;
    atomic_max(latest[x], (int)position());
}
kernel void corner(float x<>, out float2 least[]) {
    atomic_min(least[0].x, x);
    atomic_min(least[0].y, -x);
}
kernel void shift(int2 g[], out int2 r<>) { r = g[position(0) + 1]; }
reduce void tally(int x<>, reduce int total<>, reduce int count<>) { total += x; count += x != 0; }
reduce void last_nonzero(int x<>, reduce int r<>) { if (x != 0) r = x; }
// Of functions t -> f.x * t + f.y.
reduce void compose(uint2 f<>, reduce uint2 r<>) { r = uint2(f.x * r.x, f.x * r.y + f.y); }
"""


def laplace(grid):
    g = np.pad(grid, 1, "edge")
    return g[:-2, 1:-1] + g[2:, 1:-1] + g[1:-1, :-2] + g[1:-1, 2:] - 4 * grid + len(grid)


def last_nonzero(values):
    return next((value for value in values[::-1] if value), 0)


def compose(steps):
    scale, shift = 1, 0
    for a, b in steps:
        scale, shift = int(a) * scale % 2**32, (int(a) * shift + int(b)) % 2**32
    return scale, shift
