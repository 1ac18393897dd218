"""CuPy's element-wise kernels and built-in functions, and plain CUDA C launched through CuPy."""

from pathlib import Path

import cupy
import numpy as np

from benchmarks.contestants.base import Contestant, SaxpyOnViews, poison

_CUDA_SOURCE = "".join(Path(__file__).with_name(f).read_text() for f in ("kernels.cu", "wider.cu"))
_WRITES_VECTORS = {"accelerate", "sharpen", "unit_vectors", "move"}

_NORMAL_CDF = """
__device__ float normal_cdf(float d) {
    float k = 1.0f / (1.0f + 0.2316419f * fabsf(d));
    float series = k * (0.31938153f + k * (-0.356563782f + k * (1.781477937f +
                   k * (-1.821255978f + k * 1.330274429f))));
    float tail = 0.3989422804f * expf(-0.5f * d * d) * series;
    return d > 0 ? 1.0f - tail : tail;
}
"""
_BLACK_SCHOLES = """
    float spread = volatility * sqrtf(years);
    float d1 = (logf(spot / strike) + (rate + 0.5f * volatility * volatility) * years) / spread;
    float discounted = strike * expf(-rate * years);
    float price = spot * normal_cdf(d1) - discounted * normal_cdf(d1 - spread);
    call = price;
    put = price - spot + discounted;
"""
_FIVE_POINT = """
    int at = i, y = at / width, x = at - y * width;
    result = 0.2f * (cells[at] + cells[y > 0 ? at - width : at]
                               + cells[y < height - 1 ? at + width : at]
                               + cells[x > 0 ? at - 1 : at] + cells[x < width - 1 ? at + 1 : at]);
"""


class _OnCuPyArrays(Contestant):
    def upload(self, array):
        # cupy.asarray would first pin as much host memory again.
        uploaded = cupy.empty(array.shape, array.dtype)
        uploaded.set(array)
        return uploaded

    def poisoned(self, shape, dtype):
        return cupy.full(shape, poison(dtype), dtype=dtype)

    def sample(self, result, positions):
        return cupy.asnumpy(cupy.ascontiguousarray(result.reshape(-1)[positions]))

    def sync(self):
        cupy.cuda.runtime.deviceSynchronize()


class CuPy(SaxpyOnViews, _OnCuPyArrays):
    def __init__(self):
        self.saxpy = cupy.ElementwiseKernel(
            "T a, T x, T y", "T result", "result = a * x + y", "peer_saxpy"
        )
        self.daxpy = self.saxpy
        self.black_scholes = cupy.ElementwiseKernel(
            "float32 rate, float32 volatility, float32 spot, float32 strike, float32 years",
            "float32 call, float32 put",
            _BLACK_SCHOLES,
            "peer_black_scholes",
            preamble=_NORMAL_CDF,
        )
        self._five_point = cupy.ElementwiseKernel(
            "raw float32 cells, int32 height, int32 width",
            "float32 result",
            _FIVE_POINT,
            "peer_five_point",
        )
        self._standardize = cupy.ElementwiseKernel(
            "T x, T mean, T scale", "T result", "result = (x - mean) * scale", "peer_standardize"
        )
        # CuPy combines in any order, so this finds the position, which _J is.
        self._last_position = cupy.ReductionKernel(
            "float32 x", "int32 at", "x != 0 ? (int)_J : 0", "max(a, b)", "at = a", "0", "peer_last"
        )

    def last_nonzero(self, x):
        return x.take(self._last_position(x))

    def add_bytes(self, a, b, result):
        cupy.add(a, b, out=result)

    def five_point(self, grid, result):
        self._five_point(grid.ravel(), *map(np.int32, grid.shape), result)

    def total(self, x):
        return x.sum()

    def column_sums(self, x):
        return x.sum(axis=0)

    def row_sums(self, x):
        return x.sum(axis=1)

    def histogram(self, bins, counts):
        return cupy.bincount(bins, minlength=counts.size)

    def add_at(self, bins, weights, sums):
        sums.fill(0)
        cupy.add.at(sums, bins, weights)

    def running_total(self, x):
        return x.cumsum()

    def positives(self, x):
        return x[x > 0]

    def standardize(self, x, mean, scale, result):
        self._standardize(x, mean, scale, result)

    def transpose(self, x, result):
        result[...] = x.T

    def take(self, indices, table, result):
        table.take(indices, out=result)

    def matvec(self, matrix, vector, result):
        matrix.dot(vector, out=result)

    matvec_fold = matvec

    def dot_doubles(self, x, y):
        return x.dot(y)

    def largest_short(self, x):
        return x.max()

    def moments(self, x):
        return x.sum(), x.dot(x)

    def middle_sums(self, x):
        return x.sum(axis=1)

    def byte_histogram(self, levels, counts):
        return cupy.bincount(levels, minlength=counts.size)

    def running_rows(self, x):
        return x.cumsum(axis=1)

    def running_columns(self, x):
        return x.cumsum(axis=0)


class CudaC(_OnCuPyArrays):
    """A kernel gets a thread for each element of its last argument, and that argument's extents."""

    def __init__(self, options=()):
        self._module = cupy.RawModule(code=_CUDA_SOURCE, options=options)

    def __getattr__(self, name):
        def launch(*arguments):
            shape = arguments[-1].shape
            self._launch(name, shape[:-1] if name in _WRITES_VECTORS else shape, *arguments)

        return launch

    def _launch(self, name, domain, *arguments):
        block = (256,) if len(domain) == 1 else (32, 8, 1)[: len(domain)]
        grid = tuple(-(-extent // size) for extent, size in zip(domain[::-1], block, strict=True))
        self._module.get_function(name)(grid, block, (*arguments, *map(np.int32, domain)))

    def matmul(self, a, b, product):
        self._launch("matmul", product.shape, a, b, product, np.int32(len(b)))

    def fir(self, signal, taps, result):
        self._launch("fir", result.shape, signal, taps, result, np.int32(len(taps)))

    def nearest(self, points, centres, labels):
        self._launch("nearest", labels.shape, points, centres, labels, np.int32(len(centres)))

    def add_at(self, bins, weights, sums):
        sums.fill(0)
        self._launch("add_at", bins.shape, bins, weights, sums)

    def byte_histogram(self, levels, counts):
        counts.fill(0)
        arguments = (levels, counts, np.int32(levels.size))
        self._module.get_function("byte_histogram")((2048,), (256,), arguments)
