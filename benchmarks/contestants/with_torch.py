"""PyTorch's built-in operations, and torch.compile."""

import os

import torch

from benchmarks import formulas
from benchmarks.contestants.base import Contestant, poison


class PyTorch(Contestant):
    def __init__(self):
        if not torch.cuda.is_available():
            raise ImportError("this build of PyTorch finds no GPU")

    def constant(self, value):
        return value.item()

    def upload(self, array):
        return torch.from_numpy(array).cuda()

    def poisoned(self, shape, dtype):
        return torch.full(shape, poison(dtype), dtype=getattr(torch, dtype), device="cuda")

    def sample(self, result, positions):
        return result.reshape(-1)[positions].cpu().numpy()

    def sync(self):
        torch.cuda.synchronize()

    def saxpy(self, a, x, y, result):
        torch.add(y, x, alpha=a, out=result)

    def add_bytes(self, a, b, result):
        torch.add(a, b, out=result)

    def total(self, x):
        return x.sum()

    def column_sums(self, x):
        return x.sum(dim=0)

    def row_sums(self, x):
        return x.sum(dim=1)

    def histogram(self, bins, counts):
        return torch.histc(bins, bins=len(counts), min=0, max=len(counts))

    def add_at(self, bins, weights, sums):
        sums.zero_().index_add_(0, bins, weights)

    def running_total(self, x):
        return x.cumsum(0)

    def positives(self, x):
        return x[x > 0]

    def matmul(self, a, b, product):
        torch.matmul(a, b, out=product)  # cuBLAS, in full single precision by default.


def _prices(rate, volatility, spot, strike, years):
    return formulas.black_scholes(torch, rate, volatility, spot, strike, years)


class TorchCompile(PyTorch):
    def __init__(self):
        super().__init__()
        # One kernel is not worth starting a pool of compiler processes.
        os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
        self._prices = torch.compile(_prices, dynamic=False)

    def black_scholes(self, rate, volatility, spot, strike, years, call, put):
        return self._prices(rate, volatility, spot, strike, years)
