"""Functions of several kernel calls under @ps.fuse."""

import functools
import math
import os

import numpy as np

import pystream as ps
from benchmarks import Target, check, row, uniform
from benchmarks.data import map_blocks
from pystream._language.shipped import kernel_file

_UNFUSED = "pystream unfused"
_SAMPLE = np.s_[::4099]
_ITERATIONS = 50
_SOURCE = """
kernel void saxpy(float a, float x<>, float y<>, out float r<>) { r = a * x + y; }
kernel void square(float x<>, out float r<>) { r = x * x; }
kernel void scale(float a, float x<>, out float r<>) { r = a * x; }
kernel void shift(float b, float x<>, out float r<>) { r = x + b; }
kernel void magnitude(float x<>, out float r<>) { r = abs(x); }
reduce void total(float x<>, reduce float sum<>) { sum += x; }
"""


@functools.cache
def _kernels():
    return ps.compile(_SOURCE)


def _enter_both(trial, function, arguments, check_result):
    """Enters one function as two contestants, fused and not."""
    for name, variant in [("pystream", ps.fuse(function)), (_UNFUSED, function)]:

        @trial.contestant(name)
        def prepare(variant=variant):
            check_result(variant(*arguments))
            return functools.partial(variant, *arguments)


def _squared_error(a, x, y):
    return ((a * x + y) ** 2).sum()


@row("map-map-sum", "Fused `sum((a*x + y)**2)`", gpu=Target(1.0, "torch.compile"), cpu=None)
def map_map_sum(trial):
    size = trial.size(gpu=2**28, cpu=2**24)
    x, y, m = uniform(size), uniform(size, which=1), _kernels()
    trial.describe(f"{size:,} float32", bytes_moved=2 * x.nbytes)
    expected = math.fsum(map_blocks(functools.partial(_squared_error, 2), x, y))

    def check_sum(got):
        check(float(got), expected, 1e-4 * expected)

    # Naming the axis leaves the result on the device, as the peers do, with no wait.
    def error(a, x, y):
        return m.total(m.square(m.saxpy(a, x, y)), axis=0)

    _enter_both(trial, error, (2, ps.stream(x), ps.stream(y)), lambda got: check_sum(got.numpy()))
    if trial.kind != "gpu":
        return

    @trial.contestant("CuPy")
    def with_cupy():
        import cupy

        launch = functools.partial(_squared_error, 2, cupy.asarray(x), cupy.asarray(y))
        check_sum(launch())
        return launch

    @trial.contestant("torch.compile")
    def with_torch():
        import torch

        if not torch.cuda.is_available():
            raise ImportError("this build of PyTorch finds no GPU")
        os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
        compiled = torch.compile(_squared_error, dynamic=False)
        launch = functools.partial(compiled, 2, *(torch.tensor(v, device="cuda") for v in (x, y)))
        check_sum(launch())
        return launch


def _chain(m, x):
    x = m.square(m.shift(0.25, m.scale(1.5, x)))
    x = m.magnitude(m.shift(-1, m.scale(0.5, x)))
    return m.shift(2, m.square(x))


def _check_chain(x, sample, got):
    expected = np.abs((x[sample] * 1.5 + 0.25) ** 2 * 0.5 - 1) ** 2 + 2
    check(got[sample].numpy(), expected)


def _fits_in(nbytes, action):
    """Whether it runs with only that much more memory than is live now."""
    device = ps.device()
    limit, device.memory_limit = device.memory_limit, device.memory().live + nbytes
    try:
        action()
    except ps.OutOfMemoryError:
        return False
    finally:
        device.memory_limit = limit
    return True


@row("chain", "Fused chain of 8 maps", gpu=Target(5, _UNFUSED), cpu=Target(3, _UNFUSED))
def chain(trial):
    x = uniform(trial.size(gpu=2**28, cpu=2**24))
    trial.describe(f"{x.size:,} float32", bytes_moved=2 * x.nbytes)
    arguments = _kernels(), ps.stream(x)
    fits = _fits_in(x.nbytes, functools.partial(ps.fuse(_chain), *arguments))
    trial.goal("peak memory of just its input and output", fits, "yes" if fits else "more")
    _enter_both(trial, _chain, arguments, functools.partial(_check_chain, x, _SAMPLE))


@row("tiny-fused", "Fused pair of tiny maps", gpu=None, cpu=None)
def tiny(trial):
    x, m = uniform(64), _kernels()
    trial.describe("64 float32")

    def check_result(got):
        check(got.numpy(), (2 * x + x) ** 2, 1e-5)

    _enter_both(trial, lambda x: m.square(m.saxpy(2, x, x)), [ps.stream(x)], check_result)


@row("tiny-sum", "Fused tiny `sum((a*x + y)**2)`", gpu=None, cpu=None)
def tiny_sum(trial):
    x, y, m = uniform(64), uniform(64, which=1), _kernels()
    trial.describe("64 float32")
    expected = _squared_error(2, x, y)

    def error(a, x, y):
        return m.total(m.square(m.saxpy(a, x, y)))

    arguments = 2, ps.stream(x), ps.stream(y)
    _enter_both(trial, error, arguments, lambda got: check(float(got), expected, 1e-4 * expected))


@row("tiny-chain", "Fused chain of 8 tiny maps", gpu=None, cpu=None)
def tiny_chain(trial):
    x = uniform(64)
    trial.describe("64 float32")
    _enter_both(trial, _chain, (_kernels(), ps.stream(x)), functools.partial(_check_chain, x, ...))


def _enter_updates(trial, count):
    """Every output is passed, which is where plain calls are quickest and merging saves least."""
    x, m = uniform(64), _kernels()
    trial.describe("64 float32")

    def approach(x, result):
        m.scale(0, x, result)
        for _ in range(count - 1):
            m.saxpy(0.5, result, x, result)
        return result

    def check_result(got):
        check(got.numpy(), x * (2 - 0.5 ** (count - 2)), 1e-5)

    _enter_both(trial, approach, (ps.stream(x), ps.empty(64)), check_result)


@row("tiny-updates", "Fused pair of tiny updates in place", gpu=None, cpu=None)
def tiny_updates(trial):
    _enter_updates(trial, 2)


@row("tiny-loop", "Fused loop of 100 tiny updates in place", gpu=None, cpu=None)
def tiny_loop(trial):
    _enter_updates(trial, 100)


def solve_with_kernels(m, b):
    x, r, p = ps.zeros_like(b), b.copy(), b.copy()
    rr = m.inner_product(r, r, axis=(0, 1))
    for _ in range(_ITERATIONS):
        q = m.stiffness(p, domain=p.shape)
        pq = m.inner_product(p, q, axis=(0, 1))
        m.add_scaled(rr, pq, p, x, x)
        m.subtract_scaled(rr, pq, q, r, r)
        old_rr, rr = rr, m.inner_product(r, r, axis=(0, 1))
        m.add_scaled(rr, old_rr, p, r, p)
    return x


def _stiffness(u):
    result = 4 * u
    result[1:] -= u[:-1]
    result[:-1] -= u[1:]
    result[:, 1:] -= u[:, :-1]
    result[:, :-1] -= u[:, 1:]
    return result


def _solve_with_arrays(xp, b):
    """The same solver, in place wherever it can be, and with no wait for a scalar."""
    x, r, p = xp.zeros_like(b), b.copy(), b.copy()
    rr = xp.vdot(r, r)
    for _ in range(_ITERATIONS):
        q = _stiffness(p)
        alpha = rr / xp.vdot(p, q)
        x += alpha * p
        r -= alpha * q
        old_rr, rr = rr, xp.vdot(r, r)
        p *= rr / old_rr
        p += r
    return x


@row("poisson", "Conjugate gradients, 2-D Poisson", gpu=Target(1.5, "CuPy"), cpu=None)
def poisson(trial):
    side = math.isqrt(trial.size(gpu=4096**2, cpu=512**2))
    trial.describe(f"{side} x {side} float32, {_ITERATIONS} iterations")
    # A source made of a few of the operator's own modes has a known solution. These are spread
    # widely enough that single precision reaches it in that many iterations.
    angles = np.pi * np.arange(1, side + 1) / (side + 1)
    modes = np.linspace(side // 8, side, 6).astype(int)
    waves = np.sin(np.outer(modes, angles))
    solution = (waves.T @ waves[[1, 0, 3, 2, 5, 4]]).astype("float32")
    b = _stiffness(solution)

    def check_solution(got):
        check(got, solution, 1e-3)

    arguments = ps.load(kernel_file("poisson")), ps.stream(b)
    _enter_both(trial, solve_with_kernels, arguments, lambda got: check_solution(got.numpy()))

    if trial.kind == "gpu":

        @trial.contestant("CuPy")
        def with_cupy():
            import cupy

            launch = functools.partial(_solve_with_arrays, cupy, cupy.asarray(b))
            check_solution(launch().get())
            return launch

    else:

        @trial.contestant("NumPy")
        def with_numpy():
            check_solution(_solve_with_arrays(np, b))
            return functools.partial(_solve_with_arrays, np, b)
