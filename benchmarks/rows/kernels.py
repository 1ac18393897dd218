"""Single kernels that have a target: problem, size and peers, for each kind of device."""

from benchmarks import COPY, Target, contestants, row
from benchmarks.problems import main as problems

_FAST = "pystream fast_math"
_BOTH = ("CuPy", "PyTorch")


def _add(kind, name, title, problem, size, target, *also, ours="pystream"):
    """The peers are the target's rivals, and also those that do not count toward it."""
    peers = [peer for peer in (*(target.rivals if target else ()), *also) if peer != COPY]

    @row(name, title, ours=ours, **{kind: target})
    def set_up(trial):
        contestants.enter(trial, problem(trial.size(**{kind: size})), [ours, *peers])


def _gpu(name, title, problem, target, *also, size=2**28, ours="pystream"):
    _add("gpu", name, title, problem, size, target, *also, ours=ours)


def _cpu(name, title, problem, size, ratio):
    _add("cpu", name, title, problem, size, Target(ratio, "Numba"), "PyOpenCL", "NumPy")


_gpu("saxpy", "saxpy", problems.saxpy, Target(1.0, COPY), *_BOTH)
_gpu("add-uint8", "Adding bytes", problems.add_bytes, Target(0.95, COPY), *_BOTH)
_gpu("black-scholes", "Black-Scholes", problems.black_scholes, Target(1.3, "CuPy"))
_gpu(
    "black-scholes-fast",
    "Black-Scholes with `fast_math`",
    problems.black_scholes,
    Target(1.05, "torch.compile"),
    ours=_FAST,
)
_gpu("stencil", "Five-point stencil", problems.five_point, Target(1.5, "CuPy"), "CUDA C")
_gpu("last-nonzero", "Last non-zero element", problems.last_nonzero, Target(1.0, COPY), "CuPy")
_gpu("sum", "Sum", problems.total, Target(1.0, COPY), *_BOTH)
_gpu("sum-columns", "Sum of each column", problems.column_sums, Target(1.2, "CuPy"), "PyTorch")
_gpu("sum-rows", "Sum of each row", problems.row_sums, Target(1.2, "CuPy"), "PyTorch")
_gpu("row-loop", "Loop over each row", problems.row_loop, Target(0.6, COPY), "CUDA C")
_gpu("histogram", "Histogram of 256 bins", problems.histogram, Target(2.5, *_BOTH))
_gpu("add-at", "Float `+=` into 65,536 bins", problems.add_at, Target(0.9, "CUDA C"), *_BOTH)
_gpu("scan", "Scan", problems.scan, Target(0.95, "PyTorch"), "CuPy")
_gpu("filter", "Keeping positives by `vout`", problems.positives, Target(2, "PyTorch"), "CuPy")
_gpu(
    "nbody",
    "n-body with `fast_math`",
    problems.nbody,
    Target(1.1, "CUDA C"),
    "CUDA C fast math",
    size=2**17,
    ours=_FAST,
)
_gpu("matmul", "Triple-loop matmul", problems.matmul, Target(3, "CUDA C"), "PyTorch", size=4096**2)
_gpu("launch", "One launch", problems.launch, None, "driver alone", *_BOTH, size=1024)

_cpu("saxpy", "saxpy", problems.saxpy, 2**25, 1.0)
_cpu("black-scholes", "Black-Scholes", problems.black_scholes, 2**22, 6)
_cpu("stencil", "Five-point stencil", problems.five_point, 4096**2, 1.2)
_cpu("mandelbrot", "Mandelbrot", problems.mandelbrot, 1024**2, 4)
_cpu("nbody", "n-body", problems.nbody, 8192, 1.2)
_cpu("sum", "Sum", problems.total, 2**25, 0.9)
_cpu("histogram", "Histogram of 256 bins", problems.histogram, 2**25, 0.9)
_UNDER_2_US = Target(1, allowance=2e-6)
_add(
    "cpu",
    "launch",
    "One launch",
    problems.launch,
    1024,
    _UNDER_2_US,
    "PyOpenCL",
    "Numba serial",
    "NumPy",
)
