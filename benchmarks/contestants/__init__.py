"""pystream and its peers, as solvers of a Problem. Each is loaded when a row first asks for it."""

import functools
import importlib

from benchmarks.timing import Entry

# name: (module, class, arguments)
_CONTESTANTS = {
    "pystream": ("with_pystream", "Pystream", {}),
    "pystream fast_math": ("with_pystream", "Pystream", {"fast_math": True}),
    "NumPy": ("with_numpy", "NumPy", {}),
    "Numba": ("with_numba", "Numba", {}),
    "Numba serial": ("with_numba", "SerialNumba", {}),
    "PyOpenCL": ("with_pyopencl", "PyOpenCL", {}),
    "CuPy": ("with_cupy", "CuPy", {}),
    "CUDA C": ("with_cupy", "CudaC", {}),
    "CUDA C fast math": ("with_cupy", "CudaC", {"options": ("--use_fast_math",)}),
    "PyTorch": ("with_torch", "PyTorch", {}),
    "torch.compile": ("with_torch", "TorchCompile", {}),
    "driver alone": ("with_driver", "DriverAlone", {}),
}


@functools.cache
def find(name):
    """Raises ImportError if the contestant is not installed."""
    module, cls, arguments = _CONTESTANTS[name]
    return getattr(importlib.import_module(f"{__name__}.{module}"), cls)(**arguments)


def checked_entry(contestant, problem):
    """Puts the problem's data on the contestant's device, and has it solved once."""
    outputs = [contestant.poisoned(shape, dtype) for shape, dtype in problem.outputs]
    launch = functools.partial(
        getattr(contestant, problem.function),
        *map(contestant.constant, problem.constants),
        *map(contestant.upload, problem.inputs),
        *outputs,
    )
    results = launch()
    contestant.sync()
    if results is None:
        results = outputs
    elif not isinstance(results, tuple):
        results = [results]
    problem.check([contestant.sample(result, problem.sample) for result in results])
    return Entry(launch, contestant.sync, contestant.repeat)


def enter(trial, problem, names):
    trial.describe(problem.description, problem.bytes_moved, problem.operations)
    for name in names:
        trial.enter(name, lambda name=name: checked_entry(find(name), problem))
