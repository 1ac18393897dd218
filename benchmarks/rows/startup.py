"""What must be quick before any data moves: importing, translating, and small or first calls."""

import os
import statistics
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np

import pystream as ps
from benchmarks import Target, check, contestants, row, uniform
from benchmarks.targets import duration_text

_UNDER_20_MS, _UNDER_1_MS = Target(1, allowance=20e-3), Target(1, allowance=1e-3)

_IMPORT = """
import time, numpy
start = time.perf_counter()
import pystream
print(time.perf_counter() - start)
"""

# Each is timed from its source text to its result, with the driver started and the data in place.
_OUR_FIRST_LAUNCH = """
import time, numpy as np, pystream as ps
x = ps.stream(np.ones(1024, "float32"))
ps.sync()
start = time.perf_counter()
m = ps.compile("kernel void saxpy(float a, float x<>, float y<>, out float r<>) { r = a*x + y; }")
result = m.saxpy(2, x, x).numpy()
print(time.perf_counter() - start)
assert (result == 3).all()
"""

_THEIR_FIRST_LAUNCH = """
import time, numpy as np, pyopencl as cl, pyopencl.array
from benchmarks.contestants.with_pyopencl import same_device
queue = cl.CommandQueue(cl.Context([same_device()]))
x = cl.array.to_device(queue, np.ones(1024, "float32"))
start = time.perf_counter()
saxpy = cl.Program(queue.context, '''
    kernel void saxpy(float a, global float *x, global float *y, global float *r) {
        size_t i = get_global_id(0);
        r[i] = a * x[i] + y[i];
    }''').build().saxpy
r = cl.array.empty_like(x)
saxpy(queue, x.shape, None, np.float32(2), x.data, x.data, r.data)
result = r.get()
print(time.perf_counter() - start)
assert (result == 3).all()
"""


def seconds_printed_by(script, *arguments, **environment):
    folders = [Path(ps.__file__).resolve().parents[1], Path(__file__).resolve().parents[2]]
    variables = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, folders)), **environment}
    command = [sys.executable, "-c", script, *arguments]
    return float(subprocess.run(command, env=variables, check=True, stdout=subprocess.PIPE).stdout)


@row("import", "import pystream, after NumPy", gpu=_UNDER_20_MS, cpu=_UNDER_20_MS)
def import_time(trial):
    trial.contestant("pystream", self_timed=True)(lambda: lambda: seconds_printed_by(_IMPORT))


def _hundred_lines():
    """A kernel with the usual mixture of arithmetic, built-ins, gathers, branches and loops."""
    stanza = """
        float a{n} = x * {n}.5f + sum;
        float2 b{n} = float2(a{n}, table[{n}]) * scale;
        if (b{n}.x > b{n}.y)
            a{n} = sqrt(abs(a{n})) + dot(b{n}, b{n});
        else
            a{n} -= clamp(b{n}.y, 0.0f, 1.0f);
        for (int i = 0; i < steps; i++)
            a{n} = lerp(a{n}, table[i + {n}], 0.25f);"""
    body = "".join(stanza.format(n=n) + f"\n        sum += a{n};" for n in range(11))
    head = "kernel void mix_up(float scale, int steps, float x<>, float table[], out float r<>)"
    return f"{head} {{ float sum = 0;{body} r = sum; }}"


@row("translate", "Translating a kernel", gpu=_UNDER_1_MS, cpu=_UNDER_1_MS)
def translate(trial):
    source, x = _hundred_lines(), ps.zeros(1024)
    trial.describe(f"{len(source.splitlines())} lines, through ps.compile")
    trial.contestant("pystream")(lambda: lambda: ps.compile(source))

    def to_opencl():
        return ps.compile(source).mix_up.opencl(2, 3, x, x)

    seconds = statistics.median(timeit.repeat(to_opencl, number=1, repeat=20))
    trial.goal("on to this device's OpenCL, under 1 ms", seconds < 1e-3, duration_text(seconds))


@row("cached", "A second process's first launch", gpu=None, cpu=Target(3, "PyOpenCL"))
def cached_first_launch(trial):
    trial.describe("caches warm")
    name, folder = ps.device().name, tempfile.TemporaryDirectory()

    def warmed(script):
        def run():  # It refers to the folder, which so lasts as long as the trial.
            cache = {"PYSTREAM_CACHE_DIR": folder.name, "PYSTREAM_CACHE_SIZE": "1G"}
            return seconds_printed_by(script, PYSTREAM_DEVICE=name, **cache)

        run()
        return run

    trial.contestant("pystream", self_timed=True)(lambda: warmed(_OUR_FIRST_LAUNCH))

    @trial.contestant("PyOpenCL", self_timed=True)
    def theirs():
        contestants.find("PyOpenCL")  # Leaves it out if it is missing.
        return warmed(_THEIR_FIRST_LAUNCH)


@row("round-trip", "One launch, and waiting for it", cpu=None)
def round_trip(trial):
    x = uniform(1024)
    trial.describe("1,024 floats")

    def waited_for(name):
        library = contestants.find(name)
        a, source = library.constant(np.float32(2)), library.upload(x)
        result = library.poisoned(x.shape, x.dtype)

        def launch_and_wait():
            library.saxpy(a, source, source, result)
            library.sync()

        launch_and_wait()
        check(library.sample(result, slice(None)), 3 * x, 1e-6)
        return launch_and_wait

    for name in ["pystream", "PyOpenCL", "Numba"]:
        trial.contestant(name)(lambda name=name: waited_for(name))
