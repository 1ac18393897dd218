"""The wait for a kernel that no cache has seen: from its source to its result."""

import random
import time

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


@row("first-call", "First call of a new kernel", gpu=Target(1, "CuPy"))
def first_call(trial):
    x = uniform(1024, 0, 1000)

    @trial.contestant("pystream", self_timed=True)
    def with_pystream():
        source = "kernel void f(float a, float x<>, out float r<>) { r = a * x + %d; }"
        stream = ps.stream(x)
        return _first_calls(x, lambda number: ps.compile(source % number).f(2, stream).numpy())

    @trial.contestant("CuPy", self_timed=True)
    def with_cupy():
        import cupy

        def run(number):
            body = f"r = a * x + {number}"
            return cupy.ElementwiseKernel("float32 a, float32 x", "float32 r", body)(2, array).get()

        array = cupy.asarray(x)
        return _first_calls(x, run)
