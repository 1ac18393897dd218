"""The benchmarks for each kind of device: problem, size, peers and target."""

from collections.abc import Callable
from dataclasses import dataclass

from benchmarks import problems

# As a peer, this copies as many elements as GPU_SIZE, and is compared in bytes a second.
COPY = "device copy"
GPU_SIZE = 2**28


@dataclass(frozen=True)
class Row:
    name: str
    problem: Callable[[int], problems.Problem]
    size: int
    target: float  # pystream's speed, as a multiple of the fastest rival's.
    rivals: tuple[str, ...]
    also: tuple[str, ...] = ()  # Peers that are shown but do not count toward the target.
    ours: str = "pystream"
    allowance: float = 0  # Seconds that a call may take beyond the rival's.


_FAST = "pystream, fast math"
_BOTH = ("CuPy", "PyTorch")

GPU_ROWS = [
    Row("saxpy", problems.saxpy, GPU_SIZE, 1.0, (COPY,), _BOTH),
    Row("add-uint8", problems.add_bytes, GPU_SIZE, 0.95, (COPY,), _BOTH),
    # Neither peer has a reduction that takes a user's operator and keeps the elements' order.
    Row("last-nonzero", problems.last_nonzero, GPU_SIZE, 1.0, (COPY,)),
    Row("sum", problems.total, GPU_SIZE, 1.0, (COPY,), _BOTH),
    Row("stencil", problems.five_point, GPU_SIZE, 1.5, ("CuPy",), ("CUDA C", COPY)),
    Row("sum-columns", problems.column_sums, GPU_SIZE, 1.2, ("CuPy",), ("PyTorch",)),
    Row("sum-rows", problems.row_sums, GPU_SIZE, 1.2, ("CuPy",), ("PyTorch",)),
    Row("histogram", problems.histogram, GPU_SIZE, 2.5, _BOTH),
    Row("nbody", problems.nbody, 2**17, 1.1, ("CUDA C",), ("CUDA C, fast math",), _FAST),
    Row("matmul", problems.matmul, 4096**2, 3.0, ("CUDA C",), ("PyTorch",)),
    Row("black-scholes", problems.black_scholes, GPU_SIZE, 1.3, ("CuPy",)),
    Row(
        "black-scholes-fast", problems.black_scholes, GPU_SIZE, 1.05, ("torch.compile",), ours=_FAST
    ),
    Row("launch", problems.launch, 1024, 1.0, ("driver alone",), _BOTH, allowance=0.7e-6),
]

CPU_ROWS = [
    Row(name, problem, size, target, ("Numba",), ("NumPy",))
    for name, problem, size, target in [
        ("saxpy", problems.saxpy, 2**25, 1.0),
        ("black-scholes", problems.black_scholes, 2**22, 6.0),
        ("stencil", problems.five_point, 4096**2, 1.2),
        ("mandelbrot", problems.mandelbrot, 1024**2, 4.0),
        ("nbody", problems.nbody, 8192, 1.2),
        ("sum", problems.total, 2**25, 0.9),
        ("histogram", problems.histogram, 2**25, 0.9),
    ]
]
