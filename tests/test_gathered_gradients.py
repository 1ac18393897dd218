"""Gradients of gathers agree with differences of NumPy's own versions, and need no atomics."""

import numpy as np
import pytest

import pystream as ps
from benchmarks.programs import WORKLOADS, libraries, with_gradients
from pystream._runtime import scatters
from tests.gradient_checks import needs_double, numbers

SOURCE = """
    kernel void ripple(double k<>, double u[][], out double r<>) {
        int y = instance().y, x = instance().x;
        r = k * sin(u[y - 1][x + 1] * u[y][x - 2]) + u[y + 1][x];
    }
    kernel void convolve(double k[][], double u[][], out double r<>) {
        int y = instance().y, x = instance().x;
        for (int i = 0; i < extent(k, 0); i++)
            for (int j = 0; j < extent(k, 1); j++) r += k[i][j] * u[y + i - 1][x + j];
    }
    kernel void density(double2 p[], out double r<>) {
        double sum = 0;
        for (int j = 0; j < extent(p, 0); j++) sum += exp(-dot(p[j], p[position()]));
        r = log(sum);
    }
    kernel void layer(double a[][], double b[][], out double r<>) {
        double sum = 0;
        for (int k = 0; k < extent(a, 1); k++) sum += a[instance().y][k] * b[k][instance().x];
        r = sin(sum);
    }
    kernel void bumps(double centres[], double x<>, out double r<>) {
        for (int k = 0; k < extent(centres, 0); k++) r += exp(-x * centres[k]);
    }
"""


def shifted(u, down, right):
    y, x = np.indices(u.shape)
    return u[np.clip(y + down, 0, len(u) - 1), np.clip(x + right, 0, u.shape[1] - 1)]


CASES = {
    "ripple": (
        lambda k, u: k * np.sin(shifted(u, -1, 1) * shifted(u, 0, -2)) + shifted(u, 1, 0),
        [(9, 40), (9, 40)],
    ),
    "convolve": (
        lambda k, u: sum(k[i, j] * shifted(u, i - 1, j) for i, j in np.ndindex(k.shape)),
        [(3, 2), (9, 40)],
    ),
    "density": (lambda p: np.log(np.exp(-p @ p.T).sum(axis=1)), [(50, 2)]),
    "layer": (lambda a, b: np.sin(a @ b), [(20, 12), (12, 30)]),
    "bumps": (lambda centres, x: np.exp(-np.outer(x, centres)).sum(axis=1), [(6,), (999,)]),
}


def check_slopes(function, values, gradients, step, tolerance):
    """Along a random direction for each argument."""
    for place, gradient in enumerate(gradients):
        direction = numbers(*gradient.shape, seed=7) - 1
        moved = [
            function(*values[:place], values[place] + by * direction, *values[place + 1 :])
            for by in (step, -step)
        ]
        terms = gradient * direction
        expected = (moved[0] - moved[1]) / (2 * step)
        assert terms.sum() == pytest.approx(expected, abs=tolerance * np.linalg.norm(terms))


@pytest.fixture
def inversions(monkeypatch):
    """For each plan for a kernel with scatters: its inversion, or None if it keeps its atomics."""
    found, find = [], scatters._find_plan

    def spy(*args):
        plan = find(*args)
        found.append(plan.inversion)
        return plan

    monkeypatch.setattr(scatters, "_find_plan", spy)
    return found


@needs_double
@pytest.mark.parametrize("name", CASES)
def test_a_gather_has_its_gradient_gathered(name, compile_kernels, schedule, inversions):
    reference, shapes = CASES[name]
    kernel = compile_kernels(SOURCE)[name]
    values = [numbers(*shape, seed=seed) for seed, shape in enumerate(shapes)]
    weights = numbers(*reference(*values).shape, seed=5)
    _, pullback = ps.vjp(lambda *args: kernel(*args, domain=weights.shape), *map(ps.stream, values))
    gradients = [each.numpy() for each in pullback(ps.stream(weights))]
    check_slopes(lambda *args: (reference(*args) * weights).sum(), values, gradients, 1e-6, 1e-6)
    assert inversions
    assert all(inversions) or schedule == "plain"


@pytest.mark.parametrize("name", [name for name in WORKLOADS if WORKLOADS[name].differentiated])
def test_a_benchmark_has_the_gradient_of_its_numpy_version(name, device):
    work, ours = WORKLOADS[name], with_gradients.PystreamGradients(device.kind)
    inputs = work.inputs(np.random.default_rng(1), *work.sizes["small"])
    streams = {key: ps.stream(a) if isinstance(a, np.ndarray) else a for key, a in inputs.items()}
    _, *gradients = ours.program(work, streams)()

    def loss(*values):
        changed = dict(zip(work.differentiated, values, strict=True))
        return work.arrays(libraries.Numpy(device.kind), **inputs | changed)

    values = [inputs[key].astype("float64") for key in work.differentiated]
    check_slopes(loss, values, [each.numpy() for each in gradients], 1e-7, 1e-3)


CROWDED = """
struct Entry { float2 weight; int tag; };
kernel void look(int at<>, float plain[], Entry entries[], float complex turns[], out float r<>) {
    r = plain[at] + entries[at].weight.y + creal(turns[at]);
}
"""


def test_an_element_that_many_instances_gather_has_all_its_digits(device, schedule):
    if not device.supports_double:
        pytest.skip("needs double")
    m, count = ps.compile(CROWDED), 1 << 18
    tables = np.zeros(4096, "f4"), np.zeros(4096, m.dtype("Entry")), np.zeros(4096, "c8")
    at = ps.zeros(count, "int32")
    _, pullback = ps.vjp(lambda *tables: m.look(at, *tables) + m.look(at, *tables), *tables)
    plain, entries, turns = pullback(np.full(count, 0.1, "f4"))
    for found in plain, entries["weight"][:, 1], turns:
        np.testing.assert_allclose(found, np.eye(1, 4096)[0] * 0.2 * count, rtol=1e-6)


def test_a_constant_that_rules_out_an_inverse_costs_no_digits(device):
    if not device.supports_double:
        pytest.skip("needs double")
    source = "kernel void k(float g[], int d, out float r<>) { r = 0.1f * g[instance().y + d]; }"
    kernel = ps.compile(source).k
    slopes = ps.grad(lambda g, d: kernel(g, d, domain=(512, 2048)).sum())
    for shift in 0, 250:
        expected = 204.8 * np.bincount((np.arange(512) + shift).clip(max=511))
        np.testing.assert_allclose(slopes(np.zeros(512, "f4"), shift), expected, rtol=1e-5)
