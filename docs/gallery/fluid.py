"""Fluid

A thin sheet of liquid is stirred at random and then left alone. Eddies that turn the same way
merge, and draw each other into threads. The colour shows which way the liquid spins.

This is the lattice Boltzmann method: each cell holds nine populations, which move to its
neighbours and collide there. The check is an exact solution of the Navier-Stokes equations.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import pystream as ps

m = ps.compile("""
    const int2 way[9] = {{0, 0}, {1, 0}, {0, 1}, {-1, 0}, {0, -1},
                         {1, 1}, {-1, 1}, {-1, -1}, {1, -1}};

    // The population that goes way k, in a liquid that is settled at this velocity.
    float settled(int k, float density, float2 u) {
        float share = (k == 0 ? 16 : k < 5 ? 4 : 1) / 36.0, along = 3 * dot(float2(way[k]), u);
        return share * density * (1 + along + along * along / 2 - 1.5 * dot(u, u));
    }

    kernel void start(float2 u<>, out float cell<>[9]) {
        for (int k = 0; k < 9; k++) cell[k] = settled(k, 1, u);
    }

    kernel void velocity(float cell<>[9], out float2 u<>, out float density<>) {
        u = density = 0;
        for (int k = 0; k < 9; k++) {
            density += cell[k];
            u += cell[k] * way[k];
        }
        u /= density;
    }

    kernel void step(float old[][][], float viscosity, out float cell<>[9]) {
        int2 size = int2(extent(old, 1), extent(old, 0));
        for (int k = 0; k < 9; k++) {
            int2 from = (instance().xy - way[k] + size) % size;  // Opposite edges are joined.
            cell[k] = old[from.y][from.x][k];
        }
        float2 u;
        float density;
        velocity(cell, u, density);
        for (int k = 0; k < 9; k++)
            cell[k] += (settled(k, density, u) - cell[k]) / (3 * viscosity + 0.5);
    }
""")


def flow(u, viscosity, steps):
    cells = m.start(ps.stream(u, "float32"))
    for _ in range(steps):
        cells = m.step(cells, viscosity, domain=u.shape[:2])
    return m.velocity(cells)[0].numpy()


def slope(field, axis):
    return (np.roll(field, -1, axis) - np.roll(field, 1, axis)) / 2


def stirred(height, width):
    """Random eddies, about four to the picture's height, in a flow with no divergence."""
    waves = height * np.hypot(np.fft.fftfreq(height)[:, None], np.fft.fftfreq(width))
    noise = np.random.default_rng(2).normal(size=waves.shape)
    potential = np.fft.ifft2(np.fft.fft2(noise) * np.exp(-((waves - 4) ** 2))).real
    u = np.stack([slope(potential, 0), -slope(potential, 1)], axis=-1)
    return 0.12 * u / abs(u).max()


def vortices(time, viscosity, drift=0.05, side=64):
    """Taylor and Green's vortices, which keep their shape as they drift and fade."""
    k = 2 * np.pi / side
    y, x = k * np.mgrid[:side, :side]
    x, speed = x - k * drift * time, 0.01 * np.exp(-2 * viscosity * k**2 * time)
    return np.stack([drift + speed * np.cos(x) * np.sin(y), -speed * np.sin(x) * np.cos(y)], -1)


np.testing.assert_allclose(flow(vortices(0, 0.05), 0.05, 500), vortices(500, 0.05), atol=2e-4)

height = int(sys.argv[1]) if sys.argv[1:] else 400
viscosity = 0.3 / height  # A finer grid can follow a thinner liquid.
u = flow(stirred(height, height * 3 // 2), viscosity, steps=12 * height)
spin = slope(u[..., 1], 1) - slope(u[..., 0], 0)
plt.imsave("fluid.jpg", np.tanh(spin / spin.std() / 2), cmap="RdBu", vmin=-1, vmax=1)
