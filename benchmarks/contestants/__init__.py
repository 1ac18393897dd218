"""pystream and its peers. Each is loaded when a row first asks for it."""

import importlib

# name: (module, class, arguments)
_CONTESTANTS = {
    "pystream": ("with_pystream", "Pystream", {}),
    "pystream, fast math": ("with_pystream", "Pystream", {"fast_math": True}),
    "NumPy": ("with_numpy", "NumPy", {}),
    "Numba": ("with_numba", "Numba", {}),
    "CuPy": ("with_cupy", "CuPy", {}),
    "CUDA C": ("with_cupy", "CudaC", {}),
    "CUDA C, fast math": ("with_cupy", "CudaC", {"options": ("--use_fast_math",)}),
    "PyTorch": ("with_torch", "PyTorch", {}),
    "torch.compile": ("with_torch", "TorchCompile", {}),
    "driver alone": ("with_driver", "DriverAlone", {}),
}
_loaded = {}
_left_out = {}


def find(name):
    """The contestant, or None if it is not installed."""
    if name not in _loaded and name not in _left_out:
        module, cls, arguments = _CONTESTANTS[name]
        try:
            make = getattr(importlib.import_module(f"{__name__}.{module}"), cls)
            _loaded[name] = make(**arguments)
        except ImportError as error:
            _left_out[name] = error
    return _loaded.get(name)


def release_memory():
    """Each library keeps a pool of its own, and they share one device."""
    for contestant in _loaded.values():
        contestant.release_memory()


def summary():
    versions = dict.fromkeys(c.version for c in _loaded.values() if c.version)
    left_out = [f"Left out {name}: {error}" for name, error in _left_out.items()]
    return "\n".join(["; ".join(versions), *left_out])
