"""Programs that give one number, whose value and gradient are timed together."""

import numpy as np

from benchmarks.programs.workload import Workload


def _waves(rng, n, count=8):
    """A smooth field between -1 and 1."""
    y, x = np.ogrid[:n, :n]
    rates = rng.uniform(-40 / n, 40 / n, (count, 2))
    return (sum(np.sin(a * y + b * x) for a, b in rates) / count).astype("float32")


class Seismic(Workload):
    about = "{1} steps of a wave equation on {0}² float32"
    sizes = {"full": (2048, 100), "medium": (1024, 100), "small": (70, 4)}
    differentiated = "speed", "start"
    tolerance = 1e-3
    loops = True
    source = """
        kernel void step(float speed<>, float before<>, float u[][], out float next<>) {
            int y = instance().y, x = instance().x;
            float bend = u[y - 1][x] + u[y + 1][x] + u[y][x - 1] + u[y][x + 1] - 4 * u[y][x];
            next = 2 * u[y][x] - before + speed * speed * bend;
        }
        reduce void misfit(float u<>, float seen<>, reduce float sum<>) {
            sum += (u - seen) * (u - seen);
        }
    """

    def inputs(self, rng, n, steps):
        start, seen = rng.standard_normal((2, n, n), "float32")
        return {"speed": 0.4 + 0.2 * _waves(rng, n), "start": start, "seen": seen, "steps": steps}

    def brook(self, m, speed, start, seen, steps):
        before = u = start
        for _ in range(steps):
            before, u = u, m.step(speed, before, u)
        return m.misfit(u, seen)

    def arrays(self, o, speed, start, seen, steps):
        @o.step
        def step(speed, before, u):
            join = o.xp.concatenate  # For both peers, this is faster than padding.
            bend = join([u[:1], u[:-1]]) + join([u[1:], u[-1:]]) - 4 * u
            bend = bend + join([u[:, :1], u[:, :-1]], 1) + join([u[:, 1:], u[:, -1:]], 1)
            return 2 * u - before + speed * speed * bend

        _, u = o.loop(steps, lambda _, pair: (pair[1], step(speed, *pair)), (start, start))
        return ((u - seen) ** 2).sum()


class Pairs(Workload):
    about = "the energy of all pairs of {0} particles in 3-D, float32"
    sizes = {"full": (16384,), "medium": (4096,), "small": (100,)}
    differentiated = ("places",)
    tolerance = 1e-3
    source = """
        kernel void potential(float3 p<>, float3 others[], out float energy<>) {
            energy = 0;
            for (int j = 0; j < extent(others, 0); j++) {
                float3 d = p - others[j];
                energy += rsqrt(dot(d, d) + 0.01);
            }
        }
    """

    def inputs(self, rng, count):
        return {"places": rng.random((count, 3), "float32")}

    def brook(self, m, places):
        return m.potential(places, places).sum()

    def arrays(self, o, places):
        squares = sum((places[:, None, k] - places[None, :, k]) ** 2 for k in range(3))
        return o.rsqrt(squares + 0.01).sum()


class Resample(Workload):
    about = "a bilinear warp of {0}² float32"
    sizes = {"full": (4096,), "medium": (2048,), "small": (70,)}
    differentiated = "image", "flow"
    tolerance = 1e-3
    source = """
        reduce void misfit(float2 flow<>, float image[][], float seen<>, reduce float sum<>) {
            float2 at = instance().xy + flow, f = at - floor(at);
            int x = floor(at.x), y = floor(at.y);
            float top = lerp(image[y][x], image[y][x + 1], f.x);
            float bottom = lerp(image[y + 1][x], image[y + 1][x + 1], f.x);
            float error = lerp(top, bottom, f.y) - seen;
            sum += error * error;
        }
    """

    def inputs(self, rng, n):
        image, seen = rng.random((2, n, n), "float32")
        flow = 8 * np.stack([_waves(rng, n), _waves(rng, n)], axis=2)
        return {"image": image, "flow": flow, "seen": seen}

    def brook(self, m, image, flow, seen):
        return m.misfit(flow, image, seen)

    def arrays(self, o, image, flow, seen):
        n, xp = len(image), o.xp
        steps = o.cast(o.arange(n), flow.dtype)
        x, y = steps + flow[..., 0], steps[:, None] + flow[..., 1]
        fx, fy = x - xp.floor(x), y - xp.floor(y)
        x, y = o.cast(xp.floor(x), xp.int32), o.cast(xp.floor(y), xp.int32)
        (left, right), rows = ([xp.clip(at + i, 0, n - 1) for i in (0, 1)] for at in (x, y))
        top, bottom = (image[row, left] * (1 - fx) + image[row, right] * fx for row in rows)
        return ((top + fy * (bottom - top) - seen) ** 2).sum()


class Expectation(Workload):
    about = "a weighted sum of the row softmax of {0}×{1} float32"
    sizes = {"full": (131072, 512), "medium": (32768, 512), "small": (50, 512)}
    differentiated = ("x",)
    tolerance = 1e-3
    source = """
        reduce void largest(float x<>, reduce float r<>) { r = max(r, x); }
        reduce void total(float x<>, reduce float r<>) { r += x; }
        kernel void lift(float x<>, float top<>, out float e<>) { e = exp(x - top); }
        reduce void weigh(float e<>, float sum<>, float w<>, reduce float r<>) { r += e / sum * w; }
    """

    def inputs(self, rng, rows, width):
        x, weights = rng.random((2, rows, width), "float32")
        return {"x": 8 * x, "weights": weights}

    def brook(self, m, x, weights):
        e = m.lift(x, m.largest(x, axis=1, keepdims=True))
        return m.weigh(e, m.total(e, axis=1, keepdims=True), weights)

    def arrays(self, o, x, weights):
        return (o.softmax(x) * weights).sum()
