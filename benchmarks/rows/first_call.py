"""The wait for a kernel that no cache has seen: from its source to its result."""

import random
import time

import numpy as np

import pystream as ps
from benchmarks import Target, check, row, uniform


def _first_calls(x, run):
    """run takes a number to build into the kernel, and returns a * x + that as a NumPy array."""

    def first_call():
        number = random.randrange(2**22)
        start = time.perf_counter()
        result = run(number)
        seconds = time.perf_counter() - start
        check(result, 2 * x + number, tolerance=0.5)
        return seconds

    first_call()  # Loads the compiler.
    return first_call


@row("first-call", "First call of a new kernel", gpu=Target(1, "CuPy"), cpu=Target(3, "Numba"))
def first_call(trial):
    x = uniform(1024, 0, 1000)

    @trial.contestant("pystream", self_timed=True)
    def with_pystream():
        source = "kernel void f(float a, float x<>, out float r<>) { r = a * x + %d; }"
        stream = ps.stream(x)
        return _first_calls(x, lambda number: ps.compile(source % number).f(2, stream).numpy())

    def with_numba():
        import numba

        def run(number):
            def f(a, x):
                r = np.empty_like(x)
                for i in numba.prange(x.size):
                    r[i] = a * x[i] + number
                return r

            return numba.njit(f, parallel=True)(np.float32(2), x)

        return _first_calls(x, run)

    def with_cupy():
        import cupy

        def run(number):
            body = f"r = a * x + {number}"
            return cupy.ElementwiseKernel("float32 a, float32 x", "float32 r", body)(2, array).get()

        array = cupy.asarray(x)
        return _first_calls(x, run)

    name, peer = ("CuPy", with_cupy) if trial.kind == "gpu" else ("Numba", with_numba)
    trial.contestant(name, self_timed=True)(peer)
