"""Whole programs. The contestants have a process each, and take turns as in any other row."""

import concurrent.futures
import functools
import multiprocessing
import tempfile
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import Target, WrongResult, row
from benchmarks.programs import WORKLOADS, with_gradients, worker
from benchmarks.programs.libraries import CONTESTANTS
from benchmarks.programs.workload import Workload
from benchmarks.trial import LeftOut, Trial


@functools.cache
def _folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="pystream-programs-")


@functools.cache
def _workers(
    kind: str, for_gradients: bool
) -> dict[str, tuple[ProcessPoolExecutor, Future[dict[str, str]]]]:
    """Starts them all at once, since some take seconds to import."""
    workers = {}
    for name, library in (
        with_gradients.CONTESTANTS if for_gradients else CONTESTANTS[kind]
    ).items():
        process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        workers[name] = process, process.submit(worker.start, library, kind, _folder().name)
    concurrent.futures.wait([started for _, started in workers.values()])
    return workers


def _saved(key: str, value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    path = Path(_folder().name, f"{key}.npy")
    np.save(path, value)
    return path


def _check(sample: np.ndarray, expected: np.ndarray, tolerance: float) -> None:
    error = abs(sample - expected.astype("float64")).max() / abs(expected).max()
    if not error <= tolerance:
        raise WrongResult(f"off by {error:.1e} of the largest value")


def _enter_all(work: Workload, trial: Trial) -> None:
    size = work.sizes["small" if trial.quick else "full" if trial.kind == "gpu" else "medium"]
    trial.describe(work.about.format(*size))
    inputs = work.inputs(np.random.default_rng(1), *size)
    inputs = {key: _saved(key, value) for key, value in inputs.items()}
    samples, workers = [], _workers(trial.kind, bool(work.differentiated))

    def prepare(name: str) -> Callable[[], float]:
        process, started = workers[name]
        trial.versions |= started.result()
        first = process.submit(worker.first_call, work.name, inputs).result()
        if first is None:
            raise LeftOut
        samples.append(first[1])
        for sample, expected in zip(samples[-1], samples[0], strict=False):
            _check(sample, expected, work.tolerance)
        trial.first_calls[name] = first[0]
        return lambda: process.submit(worker.seconds_each).result()

    for name in workers:
        if work.peers and name not in ("NumPy", *work.peers, "pystream"):
            continue
        trial.contestant(name, wait=lambda: None, self_timed=True)(functools.partial(prepare, name))
    if "pystream, second way" in trial.entries:
        trial.note(f"the second way is {work.alt}.")


for _work in WORKLOADS.values():
    if _work.peers:
        _targets = [Target(2, peer) for peer in _work.peers]
        _add = row(_work.name, _work.name, group="wider", cpu=_targets)
    elif _work.differentiated:
        _target = Target(0.25, with_gradients.FORWARD)
        _add = row(_work.name, _work.name, group="gradients", gpu=_target, cpu=_target)
    else:
        _add = row(_work.name, _work.name, group="programs", gpu=None, cpu=None)
    _add(functools.partial(_enter_all, _work))
