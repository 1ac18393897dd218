"""Particles

Particles of five kinds pull and push on those near them. A pull need not be returned, so one kind
chases another, and out of an even mist come blobs, which line up into worms that swim.

`ps.lib.cell_list` finds the neighbours, and a scatter draws them. The check is NumPy's sum of the
forces between all pairs.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import pystream as ps

m = ps.compile("""
    #include "grid.br"

    // Within 0.3 of each other all particles repel. From there to 1, their kinds decide.
    kernel void forces(Grid<float, 2> grid, int starts[], float2 points[], int kinds[],
                       float liking[][], float2 p<>, int kind<>, out float2 force<>) {
        force = 0;
        FOR_NEIGHBOURS(j, grid, starts, points, p) {
            float2 offset = grid_offset(grid, p, points[j]);
            float r = length(offset), reach = 1 - abs(2 * r - 1.3) / 0.7;
            force += normalize(offset) * (r < 0.3 ? r / 0.3 - 1 : liking[kind][kinds[j]] * reach);
        }
    }

    kernel void move(float2 force<>, float2 box, out float2 p<>, out float2 v<>) {
        v = 0.7 * v + 0.002 * force;
        p = box * frac((p + v) / box);
    }

    kernel void draw(float2 p<>, float3 colour<>, float scale, out float3 image[][]) {
        int2 size = int2(extent(image, 1), extent(image, 0));
        for (int k = 0; k < 25; k++) {
            int2 pixel = int2(scale * p) + int2(k % 5, k / 5);
            float2 offset = pixel - 1.5 - scale * p;
            image[pixel % size] += colour * exp(-dot(offset, offset));
        }
    }
""")


def forces(p):
    cells = ps.lib.cell_list(p, radius=1, period=box)
    sorted_kinds = ps.lib.take(kinds, cells.order)
    return m.forces(cells.grid, cells.starts, cells.points, sorted_kinds, liking, p, kinds)


def forces_by_numpy(p, kinds, liking, count):
    """The forces on the first few particles, from every particle."""
    offset = (p - p[:count, None] + box / 2) % box - box / 2
    r = np.linalg.norm(offset, axis=-1)
    pull = liking[kinds[:count, None], kinds] * np.interp(r, [0.3, 0.65, 1], [0, 1, 0])
    push = np.interp(r, [0, 0.3], [1, 0])
    return np.einsum("ij,ijk->ik", (pull - push) / np.maximum(r, 1e-30), offset)


height = int(sys.argv[1]) if sys.argv[1:] else 400
shape, scale = (height, height * 3 // 2), 40
box, count = np.array(shape[::-1]) / scale, height**2 // 14

rng = np.random.default_rng(1)
p, v = ps.stream(box * rng.random((count, 2)), "float32"), ps.zeros((count, 2))
kinds = ps.stream(rng.integers(5, size=count), "int32")
liking = ps.stream([np.roll([0.15, 0.1, -0.55, -0.55, 0], kind) for kind in range(5)], "float32")
for _ in range(height // 2):
    m.move(forces(p), box, p, v)

expected = forces_by_numpy(p.numpy(), kinds.numpy(), liking.numpy(), 200)
np.testing.assert_allclose(forces(p).numpy()[:200], expected, atol=0.01)

palette = np.array([[9, 1.5, 2], [9, 6, 1], [2, 8, 3], [1, 5, 10], [6, 3, 10]]) / 7
light = m.draw(p, palette[kinds.numpy()], scale, ps.zeros((*shape, 3))).numpy()
plt.imsave("particles.jpg", 1 - np.exp(-light - [0.03, 0.03, 0.08]))
