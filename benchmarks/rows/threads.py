"""What it costs to put every core of a CPU to work, and whether copies and fills use them all."""

import numpy as np

import pystream as ps
from benchmarks import Target, check, contestants, row, uniform
from benchmarks.rows.startup import seconds_printed_by

_KERNEL = "pystream kernel"
_AS_A_KERNEL = Target(1, _KERNEL)
_SOURCE = """
    kernel void copy(float x<>, out float r<>) { r = x; }
    kernel void fill(float x, out float r<>) { r = x; }
    kernel void cast(double x<>, out float r<>) { r = x; }
"""


# Each has a process to itself, where its threads may spin as they do by default.
_LAUNCHES = """
import os, statistics, sys, timeit
os.environ.pop("OMP_WAIT_POLICY", None)
import numpy as np
from benchmarks import contestants
library = contestants.find(sys.argv[1])
a, x = library.constant(np.float32(2)), library.upload(np.ones(int(sys.argv[2]), "float32"))
result, saxpy, sync = library.poisoned(x.shape, x.dtype), library.saxpy, library.sync
number = int(sys.argv[3])
seconds = timeit.repeat(lambda: (saxpy(a, x, x, result), sync()), number=number, repeat=9)
assert (library.sample(result, slice(None)) == 3).all()
print(statistics.median(seconds) / number)
"""
_PER_THREAD = 8192  # The fewest elements for which a cheap kernel takes another thread.


@row("parallel-launch", "A launch on every core, and waiting for it", cpu=Target(1, "Numba"))
def parallel_launch(trial):
    size = ps.device().compute_units * _PER_THREAD
    trial.describe(f"saxpy on {size:,} elements")
    for name in ["pystream", "Numba"]:

        @trial.contestant(name, self_timed=True)
        def prepare(name=name):
            contestants.find(name)  # Leaves it out if it is missing.
            seconds = seconds_printed_by(_LAUNCHES, name, str(size), "1" if trial.quick else "1000")
            return lambda: seconds  # It is a median already.


def _enter_move(trial, name, source, by_method):
    """`source` is a stream or a number, which the kernel of this name puts in a float stream."""
    target = ps.empty(trial.size(cpu=2**25))
    expected = np.broadcast_to(np.float32(source), target.shape)
    trial.describe(f"{target.nbytes >> 20:,} MiB", target.nbytes + getattr(source, "nbytes", 0))
    kernel = getattr(ps.compile(_SOURCE), name)
    for contestant, move in [("pystream", by_method), (_KERNEL, lambda t, s: kernel(s, t))]:

        @trial.contestant(contestant)
        def prepare(move=move):
            target.fill(0)
            move(target, source)
            check(target.numpy(), expected)
            return lambda: move(target, source)


@row("copy", "Copying a stream", group="wider", cpu=_AS_A_KERNEL)
def copy(trial):
    _enter_move(trial, "copy", ps.stream(uniform(trial.size(cpu=2**25))), ps.Stream.set)


@row("fill", "Filling a stream", group="wider", cpu=_AS_A_KERNEL)
def fill(trial):
    _enter_move(trial, "fill", 1.5, ps.Stream.fill)


@row("cast", "float64 to float32", group="wider", cpu=_AS_A_KERNEL)
def cast(trial):
    _enter_move(trial, "cast", ps.stream(uniform(trial.size(cpu=2**25)), "float64"), ps.Stream.set)
