"""Runs one contestant in a process of its own, so that its first calls find every cache empty."""

import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import timing
from benchmarks.programs import WORKLOADS
from benchmarks.versions import imported_versions

_CACHES = "POCL_CACHE_DIR CUDA_CACHE_PATH CUPY_CACHE_DIR TORCHINDUCTOR_CACHE_DIR TRITON_CACHE_DIR"
_CACHES += " WARP_CACHE_PATH"
_BATCH_SECONDS, _WARMING_SECONDS = 0.05, 0.1

_library: Any = None
_program: Callable[[], Any] | None = None
_seconds = 0.0  # Of its latest call.


def start(library: Callable[[str], Any], kind: str, folder: str) -> dict[str, str]:
    """Starts the library and its compiler, and returns the versions in use."""
    global _library
    os.environ.update({cache: tempfile.mkdtemp(dir=folder) for cache in _CACHES.split()})
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    os.environ.pop("OMP_WAIT_POLICY", None)  # With a process to itself, a pool may spin.
    _library = library(kind)
    return imported_versions()


def _sample(answer: Any) -> np.ndarray:
    flat = _library.download(answer).reshape(-1)
    return np.concatenate([flat[:: 61 if flat.size > 2**21 else 1], flat[-9999:]])


def first_call(name: str, inputs: dict[str, Any]) -> tuple[float, list[np.ndarray]] | None:
    """Its time, and a sample of each answer. Arrays among the inputs are the paths of files."""
    global _program, _seconds
    work, _program, _seconds = WORKLOADS[name], None, 0.0
    _library.release()
    if not _library.enters(work):
        return None
    data = {
        key: _library.upload(np.load(value, "r")) if isinstance(value, Path) else value
        for key, value in inputs.items()
    }
    if hasattr(work, "prepare"):
        data = work.prepare(_library, **data)
    _library.wait(None)
    started = time.perf_counter()
    _program = _library.program(work, data)
    answer = _program()
    _library.wait(answer)
    seconds = time.perf_counter() - started
    samples = [*map(_sample, answer if isinstance(answer, tuple) else [answer])]
    timing.wait_until_idle()
    return seconds, samples


def _time_calls(count: int) -> float:
    started = time.perf_counter()
    for _ in range(count):
        answer = None  # Its memory is free for the next call.
        answer = _program()
    _library.wait(answer)
    return (time.perf_counter() - started) / count


def seconds_each() -> float:
    """Times a batch of calls. Threads that have slept take a while to get a core each again."""
    global _seconds
    warm_at = time.perf_counter() + _WARMING_SECONDS
    while _seconds < _WARMING_SECONDS and time.perf_counter() < warm_at:
        _seconds = _time_calls(1)
    _seconds = _time_calls(max(1, int(_BATCH_SECONDS / _seconds)))
    timing.wait_until_idle()
    return _seconds
