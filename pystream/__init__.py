"""Brook kernels on NumPy data, on GPUs and CPUs."""

import importlib as _importlib
import typing as _typing

# A source checkout shadows the installed package, which is the one that has the extension.
try:
    _importlib.import_module(f"{__name__}._core")
except ModuleNotFoundError:
    __path__ = _importlib.import_module("pkgutil").extend_path(__path__, __name__)

from pystream._arrays import add_methods as _add_methods
from pystream._compile import compile, load
from pystream._core import (
    ArgumentError,
    AssertError,
    BoundsError,
    CompileError,
    CompileWarning,
    Device,
    DeviceError,
    Error,
    FreedError,
    GradientError,
    Kernel,
    MemoryUse,
    OutOfMemoryError,
    Scope,
    ShapeError,
    Stream,
    device,
    devices,
    empty,
    empty_like,
    full,
    scope,
    shutdown,
    stream,
    sync,
    zeros,
    zeros_like,
)
from pystream._language.module import Module
from pystream._language.templates import KernelTemplate

_add_methods()

if _typing.TYPE_CHECKING:
    from pystream import array_api, lib
    from pystream._arrays.constructors import iter, ones
    from pystream._blocks.chunked import chunked
    from pystream._fuse import fuse
    from pystream._gradients.transforms import checkpoint, grad, stop_gradient, value_and_grad, vjp
    from pystream._language.ipython import load_ipython_extension as load_ipython_extension
    from pystream._runtime.foreign import from_dlpack
    from pystream._runtime.interop import from_opencl, to_pyopencl
    from pystream._runtime.profile import profile
    from pystream.array_api import arange, linspace
else:
    # These are imported on first use, to keep `import pystream` quick.
    _HOMES = {
        "arange": "array_api",
        "array_api": "array_api",
        "checkpoint": "_gradients.transforms",
        "chunked": "_blocks.chunked",
        "dask": "dask",
        "from_dlpack": "_runtime.foreign",
        "from_opencl": "_runtime.interop",
        "fuse": "_fuse",
        "grad": "_gradients.transforms",
        "iter": "_arrays.constructors",
        "lib": "lib",
        "linspace": "array_api",
        "load_ipython_extension": "_language.ipython",
        "ones": "_arrays.constructors",
        "profile": "_runtime.profile",
        "stop_gradient": "_gradients.transforms",
        "to_pyopencl": "_runtime.interop",
        "torch": "torch",
        "value_and_grad": "_gradients.transforms",
        "vjp": "_gradients.transforms",
    }

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        home = _importlib.import_module(f"{__name__}.{_HOMES[name]}")
        globals()[name] = home if _HOMES[name] == name else getattr(home, name)
        return globals()[name]

    def __dir__() -> list[str]:
        optional = {"dask", "torch"}  # These need packages that may be missing.
        return sorted({*globals(), *_HOMES.keys() - optional})


__version__ = "0.2.0"

__all__ = [
    "ArgumentError",
    "AssertError",
    "BoundsError",
    "CompileError",
    "CompileWarning",
    "Device",
    "DeviceError",
    "Error",
    "FreedError",
    "GradientError",
    "Kernel",
    "KernelTemplate",
    "MemoryUse",
    "Module",
    "OutOfMemoryError",
    "Scope",
    "ShapeError",
    "Stream",
    "arange",
    "array_api",
    "checkpoint",
    "chunked",
    "compile",
    "device",
    "devices",
    "empty",
    "empty_like",
    "from_dlpack",
    "from_opencl",
    "full",
    "fuse",
    "grad",
    "iter",
    "lib",
    "linspace",
    "load",
    "ones",
    "profile",
    "scope",
    "shutdown",
    "stop_gradient",
    "stream",
    "sync",
    "to_pyopencl",
    "value_and_grad",
    "vjp",
    "zeros",
    "zeros_like",
]
