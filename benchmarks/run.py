"""Runs rows, and gathers what was measured in a form that JSON can hold."""

import datetime
import functools
import gc
import os
import platform
import sys
import time

import numpy as np

import pystream as ps
from benchmarks import timing
from benchmarks.data import map_blocks, uniform
from benchmarks.targets import COPY
from benchmarks.trial import Trial
from benchmarks.versions import imported_versions

_BATCH_SECONDS = 0.03


def _copy_trial(kind, quick):
    """Each library's plain copy. The fastest gives the device's bandwidth."""
    trial = Trial(kind, quick)
    x = uniform(trial.size(gpu=2**28, cpu=2**25))
    trial.describe("", bytes_moved=2 * x.nbytes)

    @trial.contestant("pystream")
    def with_pystream():
        source, target = ps.stream(x), ps.zeros(x.shape)
        return lambda: target.set(source)

    def with_cupy():
        import cupy

        source, target = cupy.empty(x.shape, x.dtype), cupy.empty(x.shape, x.dtype)
        source.set(x)
        return lambda: target.data.copy_from_device_async(source.data, x.nbytes)

    def with_numpy():
        target = x.copy()
        return lambda: map_blocks(np.copyto, target, x)

    def with_a_kernel():
        copy = ps.compile("kernel void copy(float x<>, out float r<>) { r = x; }").copy
        return functools.partial(copy, ps.stream(x), ps.zeros(x.shape))

    if kind == "gpu":
        trial.contestant("CuPy")(with_cupy)
    else:  # A CPU's libraries copy on one thread, or through the cache.
        trial.contestant("NumPy")(with_numpy)
        trial.contestant("pystream kernel")(with_a_kernel)
    return trial


def _release_memory():
    """Each library keeps a pool of its own, and they share one device."""
    gc.collect(1)
    ps.device().trim()
    if cupy := sys.modules.get("cupy"):
        cupy.get_default_memory_pool().free_all_blocks()
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()


class Run:
    def __init__(self, kind, rounds, quick):
        self.kind, self.rounds, self.quick = kind, rounds, quick
        self.rows, self.left_out, self.versions = [], {}, {}
        copy = _copy_trial(kind, quick)
        seconds = self._time(copy.entries)
        if not seconds:
            raise RuntimeError(f"no plain copy ran: {copy.failures}")
        fastest = min(seconds, key=seconds.get)
        self._copy_entry, self._copy_bytes = copy.entries[fastest], copy.bytes_moved
        self.bandwidth = copy.bytes_moved / seconds[fastest]

    def _time(self, entries):
        batch_seconds = 0.001 if self.quick else _BATCH_SECONDS
        return timing.median_seconds(entries, self.rounds, batch_seconds, self.kind == "cpu")

    def _seconds(self, row, trial):
        """The copy's time is for as many bytes as the row moves."""
        row.set_up(trial)
        if any(COPY in target.rivals for target in row.targets):
            trial.entries[COPY] = self._copy_entry
        seconds = self._time(trial.entries)
        if COPY in seconds:
            seconds[COPY] *= trial.bytes_moved / self._copy_bytes
        return seconds

    def measure(self, row):
        started, trial, seconds = time.perf_counter(), Trial(self.kind, self.quick), {}
        try:
            seconds = self._seconds(row, trial)
        except Exception as error:
            trial.fail(row.name, error)
        trial.entries.clear()
        _release_memory()
        self.left_out |= trial.left_out
        self.versions |= trial.versions
        judged = row.targets if row.ours in seconds and not self.quick else ()
        self.rows.append(
            {
                "name": row.name,
                "title": row.title,
                "group": row.group,
                "description": trial.description,
                "bytes_moved": int(trial.bytes_moved),
                "operations": int(trial.operations),
                "ours": row.ours,
                "seconds": seconds,
                "first_calls": trial.first_calls,
                "goals": [t.judge(seconds[row.ours], seconds) for t in judged] + trial.goals,
                "notes": trial.notes,
                "failures": trial.failures,
                "took": round(time.perf_counter() - started, 1),
            }
        )
        return self.rows[-1]

    def results(self):
        device = ps.device()
        versions = {"pystream": ps.__version__, "Python": platform.python_version()}
        versions |= self.versions | imported_versions()
        return {
            "kind": self.kind,
            "device": device.name,
            "driver": device.driver,
            "host_cores": os.cpu_count(),
            "date": datetime.date.today().isoformat(),
            "quick": self.quick,
            "rounds": self.rounds,
            "versions": versions,
            "left_out": self.left_out,
            "copy_bytes_per_second": self.bandwidth,
            "rows": self.rows,
        }
