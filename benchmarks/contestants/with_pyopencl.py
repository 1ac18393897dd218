"""PyOpenCL on pystream's own device, with kernels tuned by hand."""

import warnings
from pathlib import Path

import numpy as np
import pyopencl as cl
import pyopencl.array

import pystream as ps
from benchmarks.contestants.base import Contestant

_LANES = 16
_CHUNKS = 64
# Telling PyOpenCL the types of the constants makes a launch several times cheaper.
_ARGUMENTS = {
    "saxpy": "f...",
    "black_scholes": "ff.....",
    "five_point": "..i",
    "mandelbrot": "fffi.i",
    "accelerate": "f..",
    "total": "..i",
    "histogram": "..i",
}


def same_device():
    """For the native device, that is the CPU of an OpenCL driver."""
    ours = [ps.device(), *(each for each in ps.devices() if each.kind == ps.device().kind)]
    wanted = next((each.name for each in ours if each.backend == "opencl"), "the CPU")
    try:
        devices = [device for platform in cl.get_platforms() for device in platform.get_devices()]
        return next(device for device in devices if device.name.strip() == wanted.strip())
    except (cl.Error, StopIteration):
        raise ImportError(f"PyOpenCL does not find {wanted}") from None


class PyOpenCL(Contestant):
    def __init__(self):
        context = cl.Context([same_device()])
        self._queue = cl.CommandQueue(context)
        source = Path(__file__).with_name("kernels.cl").read_text()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)
            program = cl.Program(context, source).build(["-w", "-cl-fast-relaxed-math"])
        self._kernels = {name: cl.Kernel(program, name) for name in _ARGUMENTS}
        for name, codes in _ARGUMENTS.items():
            self._kernels[name].set_scalar_arg_dtypes([None if c == "." else c for c in codes])
        self._sums = self.poisoned(_CHUNKS * _LANES, "float32")

    def _launch(self, name, count, *arguments):
        arguments = [getattr(a, "base_data", a) for a in arguments]
        self._kernels[name](self._queue, (count,), (1,), *arguments)

    def constant(self, value):
        return value.item()

    def upload(self, array):
        return pyopencl.array.to_device(self._queue, array)

    def poisoned(self, shape, dtype):
        return self.upload(super().poisoned(shape, dtype))

    def sample(self, result, positions):
        return super().sample(result.get() if hasattr(result, "get") else result, positions)

    def sync(self):
        self._queue.finish()

    def saxpy(self, a, x, y, result):
        buffers = x.base_data, y.base_data, result.base_data
        self._kernels["saxpy"](self._queue, x.shape, None, a, *buffers)

    def black_scholes(self, *arguments):
        self._launch("black_scholes", arguments[-1].size // _LANES, *arguments)

    def five_point(self, grid, result):
        self._launch("five_point", len(grid), grid, result, grid.shape[1])

    def mandelbrot(self, *arguments):
        steps = arguments[-1]
        self._launch("mandelbrot", steps.size // _LANES, *arguments, steps.shape[1])

    def accelerate(self, softening, bodies, acceleration):
        self._launch("accelerate", len(bodies) // _LANES, softening, bodies, acceleration)

    def total(self, x):
        self._launch("total", _CHUNKS, x, self._sums, x.size // _CHUNKS)
        return self._sums.get().sum()

    def histogram(self, bins, counts):
        cl.enqueue_fill_buffer(self._queue, counts.base_data, np.int32(0), 0, counts.nbytes)
        self._launch("histogram", _CHUNKS, bins, counts, bins.size // _CHUNKS)
