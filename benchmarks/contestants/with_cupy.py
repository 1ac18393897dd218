"""CuPy's element-wise kernels and built-in functions, and plain CUDA C launched through CuPy."""

from pathlib import Path

import cupy
import numpy as np

from benchmarks.contestants.base import Contestant, poison

_CUDA_SOURCE = Path(__file__).with_name("kernels.cu").read_text()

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


class CuPy(_OnCuPyArrays):
    def __init__(self):
        self.saxpy = cupy.ElementwiseKernel(
            "float32 a, float32 x, float32 y", "float32 result", "result = a * x + y", "peer_saxpy"
        )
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


def _tiles(shape):
    """The grid and block that give each element of a matrix a thread."""
    height, width = shape
    return ((width + 31) // 32, (height + 7) // 8), (32, 8)


class CudaC(_OnCuPyArrays):
    def __init__(self, options=()):
        self._five_point, self._accelerate, self._matmul = (
            cupy.RawKernel(_CUDA_SOURCE, name, options=options)
            for name in ("five_point", "accelerate", "matmul")
        )

    def five_point(self, grid, result):
        self._five_point(*_tiles(grid.shape), (grid, result, *map(np.int32, grid.shape)))

    def accelerate(self, softening, bodies, acceleration):
        count = bodies.shape[0]
        arguments = (softening, bodies, acceleration, np.int32(count))
        self._accelerate(((count + 255) // 256,), (256,), arguments)

    def matmul(self, a, b, product):
        sizes = map(np.int32, (*a.shape, b.shape[1]))
        self._matmul(*_tiles(product.shape), (a, b, product, *sizes))
