"""The versions of the peers."""

import importlib.metadata
import sys

_LIBRARIES = {
    "cupy": "CuPy",
    "torch": "PyTorch",
    "jax": "JAX",
    "taichi": "Taichi",
    "warp": "Warp",
    "numba": "Numba",
    "pyopencl": "PyOpenCL",
    "dask": "Dask",
    "numpy": "NumPy",
}


def _version(module: str) -> str:
    found = getattr(sys.modules[module], "__version__", None)
    return found if isinstance(found, str) else importlib.metadata.version(module)


def imported_versions() -> dict[str, str]:
    return {name: _version(m) for m, name in _LIBRARIES.items() if sys.modules.get(m)}
