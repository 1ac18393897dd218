"""Brook kernels on NumPy data, on GPUs and CPUs."""

import importlib.util as _importlib_util
import pkgutil as _pkgutil

# A source checkout shadows the installed package, which is the one that has the extension.
if _importlib_util.find_spec(f"{__name__}._core") is None:
    __path__ = _pkgutil.extend_path(__path__, __name__)

from pystream._compile import compile, load
from pystream._core import (
    ArgumentError,
    BoundsError,
    CompileError,
    CompileWarning,
    Device,
    DeviceError,
    Error,
    FreedError,
    Kernel,
    MemoryUse,
    Module,
    OutOfMemoryError,
    Scope,
    ShapeError,
    Stream,
    device,
    devices,
    empty,
    empty_like,
    full,
    iter,
    scope,
    shutdown,
    stream,
    sync,
    zeros,
    zeros_like,
)

__version__ = "0.1.0"

__all__ = [
    "ArgumentError",
    "BoundsError",
    "CompileError",
    "CompileWarning",
    "Device",
    "DeviceError",
    "Error",
    "FreedError",
    "Kernel",
    "MemoryUse",
    "Module",
    "OutOfMemoryError",
    "Scope",
    "ShapeError",
    "Stream",
    "compile",
    "device",
    "devices",
    "empty",
    "empty_like",
    "full",
    "iter",
    "load",
    "scope",
    "shutdown",
    "stream",
    "sync",
    "zeros",
    "zeros_like",
]
