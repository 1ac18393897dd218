"""The memory of a long gradient. Its times are among the rows of programs.py."""

import functools
import math
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import pystream as ps
from benchmarks import check, row
from benchmarks.programs import WORKLOADS
from benchmarks.trial import Trial

_MOST_ROOTS = 3  # Each checkpoint keeps two fields, so n steps need at least 2.8 √n.


def _gradient(n: int, steps: int, stretch: int | None) -> tuple[np.ndarray, int]:
    """With a checkpoint for each stretch of steps. Also gives the peak bytes beyond the inputs."""
    work = WORKLOADS["seismic"]
    m, inputs = ps.compile(work.source), work.inputs(np.random.default_rng(1), n, steps)
    speed, start, seen = (ps.stream(inputs[name]) for name in ("speed", "start", "seen"))

    def advance(speed: ps.Stream, before: ps.Stream, u: ps.Stream) -> tuple[ps.Stream, ps.Stream]:
        for _ in range(stretch or steps):
            before, u = u, m.step(speed, before, u)
        return before, u

    def loss(speed: ps.Stream) -> ps.Stream:
        pair = start, start
        for _ in range(steps // stretch if stretch else 1):
            pair = (ps.checkpoint(advance) if stretch else advance)(speed, *pair)
        return m.misfit(pair[1], seen)

    held = ps.device().memory().live
    return ps.grad(loss)(speed).numpy(), ps.device().memory().peak - held


@row("checkpoints", "checkpoints", group="gradients", gpu=None, cpu=None)
def checkpoints(trial: Trial) -> None:
    n, steps, stretch = 32 if trial.quick else 512, 1000, 40
    trial.describe(f"Memory for the gradient of {steps:,} steps of a wave on {n}² float32")
    # A peak is never reset, so the smaller comes first, in a new process.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        (ours, least), (plain, most) = process.map(
            functools.partial(_gradient, n, steps), [stretch, None]
        )
    check(ours, plain, 1e-5 * abs(plain).max())
    fields, all_fields = least / plain.nbytes, most / plain.nbytes
    trial.goal(
        f"under {_MOST_ROOTS} times the square root of the fields kept without",
        fields < _MOST_ROOTS * math.sqrt(all_fields),
        f"{fields:.0f} fields with a checkpoint every {stretch} steps, {all_fields:,.0f} without",
    )
