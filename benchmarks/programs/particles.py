"""Particles that meet through a grid. Their peers are the compilers that are made for such work."""

import itertools

import numpy as np

import pystream as ps
from benchmarks.programs.workload import Workload

PEERS = "Taichi", "Warp"


class Mpm(Workload):
    about = "2-D material points, {0} particles on {1}² nodes, {2} steps, float32"
    sizes = {"medium": (200_000, 256, 5), "small": (500, 32, 3)}
    peers = PEERS
    tolerance = 1e-3
    dt, mu, lam, gravity = 5e-5, 400.0, 300.0, 9.8
    source = f"""
        #include "linalg.br"

        const float dt = {dt}, mu = {mu}, lambda = {lam}, gravity = {gravity};

        float3 spline(float f) {{
            float3 d = f - float3(1.5, 1, 0.5);
            return float3(0, 0.75, 0) + float3(0.5, -1, 0.5) * d * d;
        }}

        kernel void spread(float2 x<>, float2 v<>, float2x2 C<>, float2x2 F<>,
                           out float3 grid[][]) {{
            float n = extent(grid, 0), J = determinant(F);
            float2x2 R, S;
            polar(F, R, S);
            float2x2 stress = 2 * mu * (F - R) @ transpose(F) + diag(float2(lambda * J * (J - 1)));
            float2x2 affine = C / n - 4 * dt * n * stress;
            int2 base = int2(x * n - 0.5);
            float2 f = x * n - base;
            float3 wx = spline(f.x), wy = spline(f.y);
            for (int i = 0; i < 3; i++)
                for (int j = 0; j < 3; j++)
                    grid[base.x + i][base.y + j] +=
                        wx[i] * wy[j] * float3(v + affine @ (float2(i, j) - f), 1);
        }}

        kernel void accelerate(int n, float3 node<>, out float2 v<>) {{
            int2 at = instance().yx;
            v = node.z > 0 ? node.xy / node.z - float2(0, dt * gravity) : 0;
            v = (at < 3 && v < 0) || (at > n - 4 && v > 0) ? 0 : v;
        }}

        kernel void collect(float2 grid[][], out float2 x<>, out float2 v<>, out float2x2 C<>,
                            out float2x2 F<>) {{
            float n = extent(grid, 0);
            int2 base = int2(x * n - 0.5);
            float2 f = x * n - base;
            float3 wx = spline(f.x), wy = spline(f.y);
            v = 0;
            C = 0;
            for (int i = 0; i < 3; i++)
                for (int j = 0; j < 3; j++) {{
                    float2 share = wx[i] * wy[j] * grid[base.x + i][base.y + j];
                    v += share;
                    C += 4 * n * outer(share, float2(i, j) - f);
                }}
            x += dt * v;
            F += dt * C @ F;
        }}
    """

    def inputs(self, rng, count, n, steps):
        return {
            "x": rng.uniform(0.1, 0.9, (count, 2)).astype("float32"),
            "v": rng.normal(size=(count, 2)).astype("float32"),
            "c": np.zeros((count, 2, 2), "float32"),
            "f": (np.eye(2) + rng.normal(0, 0.05, (count, 2, 2))).astype("float32"),
            "n": n,
            "steps": steps,
        }

    def brook(self, m, x, v, c, f, n, steps):
        state = [each.copy() for each in (x, v, c, f)]
        for _ in range(steps):
            grid = ps.zeros((n, n, 3), "float32")
            m.spread(*state, grid)
            m.collect(m.accelerate(n, grid), *state)
        return state[1]

    def stress(self, f):
        angle = np.arctan2(f[:, 1, 0] - f[:, 0, 1], f[:, 0, 0] + f[:, 1, 1])
        r = np.moveaxis([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]], 2, 0)
        j = np.linalg.det(f)[:, None, None]
        return 2 * self.mu * (f - r) @ f.swapaxes(1, 2) + self.lam * j * (j - 1) * np.eye(2)

    def arrays(self, o, x, v, c, f, n, steps):
        for _ in range(steps):
            base = (x * n - 0.5).astype(int)
            d = x * n - base
            w = [(1.5 - d) ** 2 / 2, 0.75 - (d - 1) ** 2, (d - 0.5) ** 2 / 2]
            nodes = [
                (tuple((base + (i, j)).T), (w[i][:, 0] * w[j][:, 1])[:, None], (i, j) - d)
                for i, j in itertools.product(range(3), repeat=2)
            ]
            affine = c / n - 4 * self.dt * n * self.stress(f)
            grid, mass = np.zeros((n, n, 2)), np.zeros((n, n, 1))
            for at, weight, offset in nodes:
                np.add.at(grid, at, weight * (v + np.einsum("pij,pj->pi", affine, offset)))
                np.add.at(mass, at, weight)
            grid = grid / np.where(mass > 0, mass, 1) - (0, self.dt * self.gravity)
            index = np.moveaxis(np.indices((n, n)), 0, 2)
            grid[((index < 3) & (grid < 0)) | ((index > n - 4) & (grid > 0))] = 0
            v = sum(weight * grid[at] for at, weight, _ in nodes)
            c = 4 * n * sum((w * grid[at])[:, :, None] * d[:, None] for at, w, d in nodes)
            x, f = x + self.dt * v, f + self.dt * c @ f
        return v


class Neighbours(Workload):
    about = "a cell list of {0} points in 3-D, then a density over about {1} neighbours, float32"
    sizes = {"medium": (200_000, 30), "small": (500, 10)}
    peers = PEERS
    source = """
        #include "grid.br"

        kernel void density(Grid<float, 3> grid, int starts[], float3 points[], long order<>,
                            float3 p<>, out float densities[]) {
            float sum = 0;
            FOR_NEIGHBOURS(j, grid, starts, points, p) {
                float3 d = points[j] - p;
                sum += 1 - dot(d, d) / (grid.radius * grid.radius);
            }
            densities[order] = sum;
        }
    """

    def inputs(self, rng, count, near):
        radius = (near / count / (4 / 3 * np.pi)) ** (1 / 3)
        return {"points": rng.random((count, 3), "float32"), "radius": radius}

    def brook(self, m, points, radius):
        cells, densities = ps.lib.cell_list(points, radius), ps.empty(len(points), "float32")
        m.density(*cells, cells.points, densities)
        return densities

    def arrays(self, o, points, radius):
        import scipy.spatial

        pairs = scipy.spatial.KDTree(points).query_pairs(radius, output_type="ndarray")
        shares = 1 - ((points[pairs[:, 0]] - points[pairs[:, 1]]) ** 2).sum(axis=1) / radius**2
        return 1 + np.bincount(pairs.ravel(), shares.repeat(2), len(points))
