"""Python loops over stencil kernels, each with the same loop in NumPy.

Their numbers are small whole ones, or are kept so by a mask, so every order of sums is exact.
"""

import numpy as np

SOURCE = """
    #define YX int y = instance().y, x = instance().x
    #define ZYX int z = instance().z, y = instance().y, x = instance().x
    struct Medium { int damping; short drift; };

    kernel void inner(int a[][], out int b<>) {
        YX; b = a[y][x] + 2 * a[y][x - 1] + 3 * a[y][x + 1] + 5 * a[y + 1][x] + 7 * a[y - 1][x];
    }
    kernel void guarded(int a[][], out int b<>) {
        YX;
        if (y == 0 || x == 0 || y == extent(a, 0) - 1 || x == extent(a, 1) - 1) b = a[y][x];
        else b = a[y][x] + 2 * a[y][x - 1] + 3 * a[y][x + 1] + 5 * a[y + 1][x] + 7 * a[y - 1][x];
    }
    kernel void mirrored(int h, int w, int a[][], out int b<>) {
        YX; b = a[y < 2 ? 2 - y : y - 2][x] + 3 * a[min(y + 1, h - 1)][abs(x - 1)]
                + 5 * a[y][x == w - 1 ? w - 2 : x + 1];
    }
    kernel void life(uchar a[][], out uchar b<>) {
        YX;
        int h = extent(a, 0), w = extent(a, 1), near = 0;
        for (int i = -1; i <= 1; i++)
            for (int j = -1; j <= 1; j++) near += a[(y + i + h) % h][(x + j + w) % w];
        b = near == 3 || (near == 4 && a[y][x]);
    }
    kernel void ring(int n, long a[], out long b<>) {
        int x = instance().x;
        b = a[x == 0 ? n - 1 : x - 1] + 3 * a[(x + 2) % n];
    }
    kernel void step_ey(double pulse, double hz[][], out double ey<>) {
        YX; ey = y == 0 ? pulse : ey - 0.5 * (hz[y][x] - hz[y - 1][x]);
    }
    kernel void step_ex(double hz[][], out double ex<>) {
        YX; ex -= 0.5 * (hz[y][x] - hz[y][x - 1]);
    }
    kernel void step_hz(double ex[][], double ey[][], out double hz<>) {
        YX; hz -= 0.5 * (ex[y][x + 1] - ex[y][x] + ey[y + 1][x] - ey[y][x]);
    }
    kernel void descend(int above[], int wall<>, out int cost<>) {
        int x = instance().x;
        cost = wall + min(above[x], min(above[x - 1], above[x + 1]));
    }
    kernel void wave(int force, int old<>, int now[][], int speed<>, Medium m<>, out int next<>) {
        YX;
        next = force + m.drift - m.damping * old
               + speed * (now[y - 1][x] + now[y + 1][x] + now[y][x - 1] + now[y][x + 1]);
    }
    kernel void heat(int a[][][], out int b<>) {
        ZYX;
        b = a[z - 1][y][x] + 2 * a[z + 1][y][x] + 3 * a[z][y - 1][x] + 5 * a[z][y + 1][x]
            + 7 * a[z][y][x - 1] + 11 * a[z][y][x + 1];
    }
    kernel void swirl(float2 a[][], out float2 b<>) {
        float2 at = indexof(b).xy;
        b = float2(a[at + float2(1, 0)].y, -a[at - float2(0, 1)].x);
    }
    kernel void react(int rate, int a<>, out int b<>) { b = b * rate + a; }
    kernel void look_up(int table[], int a[][], out int b<>) {
        YX; b = table[a[y][x - 1] + a[y + 1][x]];
    }
"""

MID = slice(1, -1)


def near(a, *shifts):
    """Each element's neighbour, with subscripts clamped."""
    places = [
        np.clip(np.arange(n) + shift, 0, n - 1) for n, shift in zip(a.shape, shifts, strict=True)
    ]
    return a[np.ix_(*places)]


def five_points(a):
    return a + 2 * near(a, 0, -1) + 3 * near(a, 0, 1) + 5 * near(a, 1, 0) + 7 * near(a, -1, 0)


class Loop:
    """`run` takes streams and `expect` arrays. Each returns all that the loop can have changed."""

    rank = 2
    dtypes = ("int32", "int32")

    def inputs(self, rng, shape, steps):
        return [rng.integers(0, 9, shape).astype(dtype) for dtype in self.dtypes]


class Swapped(Loop):
    """The two buffers have different borders, which the domain leaves alone."""

    def run(self, m, steps, a, b):
        for _ in range(steps):
            m.inner(a, b, domain=(MID, MID))
            a, b = b, a
        return a, b

    def expect(self, steps, a, b):
        for _ in range(steps):
            b[MID, MID] = five_points(a)[MID, MID]
            a, b = b, a
        return a, b


class Guarded(Loop):
    dtypes = ("int32",)

    def run(self, m, steps, first):
        a = first
        for _ in range(steps):
            a = m.guarded(a, domain=a.shape)
        return first, a

    def expect(self, steps, first):
        a = first.copy()
        for _ in range(steps):
            a[MID, MID] = five_points(a)[MID, MID]
        return first, a


class Mirrored(Loop):
    def run(self, m, steps, a, b):
        for _ in range(steps):
            m.mirrored(*a.shape, a, b)
            a, b = b, a
        return a, b

    def expect(self, steps, a, b):
        for _ in range(steps):
            wide = np.pad(a, 2, "reflect")
            left = near(wide[2:-2, 1:-3], 1, 0)
            a, b = wide[:-4, 2:-2] + 3 * left + 5 * wide[2:-2, 3:-1], a
        return a, b


class Life(Loop):
    def inputs(self, rng, shape, steps):
        return [rng.integers(0, 2, shape, "uint8")]

    def run(self, m, steps, a):
        for _ in range(steps):
            a = m.life(a, domain=a.shape)
        return (a,)

    def expect(self, steps, a):
        for _ in range(steps):
            count = sum(np.roll(a, (i, j), (0, 1)) for i in (-1, 0, 1) for j in (-1, 0, 1))
            a = ((count == 3) | ((count == 4) & (a == 1))).astype("uint8")
        return (a,)


class Ring(Loop):
    rank = 1
    dtypes = ("int64", "int64")

    def run(self, m, steps, a, b):
        for _ in range(steps):
            m.ring(len(a), a, b)
            a, b = b, a
        return a, b

    def expect(self, steps, a, b):
        for _ in range(steps):
            a, b = np.roll(a, 1) + 3 * np.roll(a, -2), a
        return a, b


class Staggered(Loop):
    """Three fields of different shapes, updated in place. Halving is exact."""

    def inputs(self, rng, shape, steps):
        h, w = shape
        return [rng.random(each) for each in ((h, w + 1), (h + 1, w), (h, w))]

    def run(self, m, steps, ex, ey, hz):
        for t in range(steps):
            m.step_ey(t, hz, ey)
            m.step_ex(hz, ex, domain=np.s_[:, 1:-1])
            m.step_hz(ex, ey, hz)
        return ex, ey, hz

    def expect(self, steps, ex, ey, hz):
        for t in range(steps):
            ey[0] = t
            ey[1:-1] -= 0.5 * (hz[1:] - hz[:-1])
            ex[:, 1:-1] -= 0.5 * (hz[:, 1:] - hz[:, :-1])
            hz -= 0.5 * (ex[:, 1:] - ex[:, :-1] + ey[1:] - ey[:-1])
        return ex, ey, hz


class Rows(Loop):
    """Each step reads another row of a matrix, from the last one up."""

    rank = 1

    def inputs(self, rng, shape, steps):
        return [rng.integers(0, 99, (steps + 1, *shape), "int32")]

    def run(self, m, steps, walls):
        cost = walls[steps]
        for row in reversed(range(steps)):
            cost = m.descend(cost, walls[row])
        return cost, walls

    def expect(self, steps, walls):
        cost = walls[steps]
        for row in reversed(range(steps)):
            cost = walls[row] + np.minimum(cost, np.minimum(near(cost, -1), near(cost, 1)))
        return cost, walls


class Wave(Loop):
    """Three buffers in rotation, a broadcast row, a struct, and a constant from a stream."""

    def inputs(self, rng, shape, steps):
        medium = np.zeros(shape, [("damping", "int32"), ("drift", "int16")])
        medium["damping"], medium["drift"] = rng.integers(0, 9, (2, *shape))
        sizes = shape, shape, shape, shape[-1], steps
        return [*(rng.integers(0, 9, size, "int32") for size in sizes), medium]

    def run(self, m, steps, old, now, new, speed, forces, medium):
        for t in range(steps):
            m.wave(forces[t, ...], old, now, speed, medium, new)
            old, now, new = now, new, old
        return old, now, new

    def expect(self, steps, old, now, new, speed, forces, medium):
        for t in range(steps):
            around = near(now, -1, 0) + near(now, 1, 0) + near(now, 0, -1) + near(now, 0, 1)
            new = forces[t] + medium["drift"] - medium["damping"] * old + speed * around
            old, now, new = now, new, old
        return old, now, new


class Heat(Loop):
    rank = 3

    def run(self, m, steps, a, b):
        for _ in range(steps):
            m.heat(a, b, domain=np.s_[1:, :, :-2])
            a, b = b, a
        return a, b

    def expect(self, steps, a, b):
        shifts = (-1, 0, 0), (1, 0, 0), (0, -1, 0), (0, 1, 0), (0, 0, -1), (0, 0, 1)
        for _ in range(steps):
            total = sum(
                k * near(a, *shift) for k, shift in zip((1, 2, 3, 5, 7, 11), shifts, strict=True)
            )
            b[1:, :, :-2] = total[1:, :, :-2]
            a, b = b, a
        return a, b


class Vectors(Loop):
    def inputs(self, rng, shape, steps):
        return [rng.random((*shape, 2), "float32")]

    def run(self, m, steps, a):
        for _ in range(steps):
            a = m.swirl(a, domain=a.shape[:2])
        return (a,)

    def expect(self, steps, a):
        for _ in range(steps):
            a = np.stack([near(a[..., 1], 0, 1), -near(a[..., 0], -1, 0)], -1)
        return (a,)


class CopiedBack(Loop):
    """A stencil, a map and a copy in each step."""

    def run(self, m, steps, a, b):
        for t in range(steps):
            m.inner(a, b, domain=(MID, MID))
            m.react(t, a, b)
            a.set(b)
        return a, b

    def expect(self, steps, a, b):
        for t in range(steps):
            b[MID, MID] = five_points(a)[MID, MID]
            b = b * np.int32(t) + a
            a = b.copy()
        return a, b


class LookUp(Loop):
    """A subscript from the data, which could fault."""

    def inputs(self, rng, shape, steps):
        return [*super().inputs(rng, shape, steps), rng.integers(0, 9, 17, "int32")]

    def run(self, m, steps, a, b, table):
        for _ in range(steps):
            m.look_up(table, a, b)
            a, b = b, a
        return a, b

    def expect(self, steps, a, b, table):
        for _ in range(steps):
            a, b = table[near(a, 0, -1) + near(a, 1, 0)], a
        return a, b


LOOPS = {each.__name__: each() for each in Loop.__subclasses__()}
