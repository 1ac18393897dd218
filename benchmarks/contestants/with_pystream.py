"""The kernels that ship with pystream, on streams."""

import pystream as ps
from benchmarks.contestants.base import Contestant, poison
from pystream._shipped import kernel_file

_FILE_OF = {
    "accelerate": "nbody",
    "add_bytes": "elementwise",
    "black_scholes": "black_scholes",
    "five_point": "image",
    "histogram": "reductions",
    "last_nonzero": "reductions",
    "mandelbrot": "image",
    "matmul": "matmul",
    "saxpy": "elementwise",
    "total": "reductions",
}


class Pystream(Contestant):
    def __init__(self, fast_math=False):
        modules = {
            stem: ps.load(kernel_file(stem), fast_math=fast_math) for stem in set(_FILE_OF.values())
        }
        self._kernels = {name: modules[stem][name] for name, stem in _FILE_OF.items()}
        for name, kernel in self._kernels.items():
            if not hasattr(self, name):  # Most need no method round them.
                setattr(self, name, kernel)

    def constant(self, value):
        return value.item()

    def upload(self, array):
        return ps.stream(array)

    def poisoned(self, shape, dtype):
        return ps.full(shape, poison(dtype), dtype)

    def sync(self):
        ps.sync()

    # Naming the axis leaves the result on the device, as the peers do, with no wait.
    def total(self, x):
        return self._kernels["total"](x, axis=0)

    column_sums = total

    def row_sums(self, x):
        return self._kernels["total"](x, axis=1)

    def last_nonzero(self, x):
        return self._kernels["last_nonzero"](x, axis=0)

    def histogram(self, bins, counts):
        counts.fill(0)
        self._kernels["histogram"](bins, counts)

    def accelerate(self, softening, bodies, acceleration):
        self._kernels["accelerate"](softening, bodies, bodies, acceleration)
