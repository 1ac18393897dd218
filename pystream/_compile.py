"""Turning Brook source into a Module, and Modules into pickles and back."""

from __future__ import annotations

import functools
import math
import numbers
import os
import pickle
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from pystream._core import ArgumentError, CompileWarning, Kernel
from pystream._language.dtypes import brook_type, is_storable
from pystream._language.encoding import decode
from pystream._language.module import Module
from pystream._language.templates import KernelTemplate
from pystream._language.translation import Recipe, Translation

# The shipped kernels are inside an installed package, and beside one in a checkout. This does
# without pathlib, whose import takes longer than a cached first call.
_PACKAGE = os.path.dirname(os.path.realpath(__file__))
_IS_INSTALLED = os.path.isdir(os.path.join(_PACKAGE, "kernels"))
SHIPPED_FOLDER = os.path.join(_PACKAGE if _IS_INSTALLED else os.path.dirname(_PACKAGE), "kernels")

_Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]
_Defines = Mapping[str, str | float | np.dtype[Any] | type[np.generic] | None]

_PICKLE_FORMAT = 1
# Past the translator's own limit, so that it does the refusing, yet an endless file is not read.
_MOST_BYTES_READ = 17 << 20


def compile(
    source: str | bytes,
    *,
    defines: _Defines | None = None,
    include_dirs: Iterable[_Path] | _Path = (),
    fast_math: bool = False,
    checked: bool = False,
    optimize: bool = True,
    strict: bool = True,
) -> Module:
    """Translate Brook source. No device is needed: a kernel is built at its first launch.

    Args:
        defines: Macros, as if by `#define name value`. A value of None means 1.
        include_dirs: Where to look for `#include "..."`, after the directory of the source and
            before the library that comes with pystream.
        fast_math: Trade exact rounding and special values for speed.
        checked: Report a read out of range by a coordinate too, which otherwise clamps.
        optimize: With False, run one plain work-item at each position.
        strict: With False, record a faulty kernel in `Module.errors` and keep the others.
    """
    if isinstance(source, str):
        source = source.encode("utf-8", "replace")
    elif not isinstance(source, bytes):
        raise ArgumentError(
            f"expected Brook source as str or bytes, got {type(source).__name__}; "
            "load() takes the path of a file"
        )
    options = (fast_math, checked, optimize)
    return _make_module(source, b"<string>", defines, include_dirs, options, strict)


def load(
    path: _Path,
    *,
    defines: _Defines | None = None,
    include_dirs: Iterable[_Path] | _Path = (),
    fast_math: bool = False,
    checked: bool = False,
    optimize: bool = True,
    strict: bool = True,
) -> Module:
    """Translate a file of Brook source, with the options of `compile`."""
    filename = _encode_path(path)
    options = (fast_math, checked, optimize)
    return _make_module(_read(filename), filename, defines, include_dirs, options, strict)


def _make_module(
    source: bytes,
    filename: bytes,
    defines: _Defines | None,
    include_dirs: Iterable[_Path] | _Path,
    options: tuple[bool, bool, bool],
    strict: bool,
) -> Module:
    macros, directories = _encode_defines(defines), encode_include_dirs(include_dirs)
    recipe: Recipe = (source, filename, macros, directories, *map(bool, options), {})
    module = translate(recipe, read_include)
    if strict and module.errors:
        raise next(iter(module.errors.values()))
    for text in module._translation.warnings:
        warnings.warn(text, CompileWarning, stacklevel=3)
    return module


def translate(recipe: Recipe, read: Callable[[bytes], bytes | None]) -> Module:
    """The text may be as it was saved. `read` gives an include that the recipe lacks, or None."""
    source, filename, defines, *settings, given = recipe
    defines = tuple((name, _as_utf8(value)) for name, value in defines)
    includes = {path: _as_utf8(contents) for path, contents in given.items()}

    def read_utf8(path: bytes) -> bytes | None:
        if path not in includes and (contents := read(path)) is not None:
            includes[path] = _as_utf8(contents)
        return includes.get(path)

    recipe = (_as_utf8(source), filename, defines, *settings, includes)
    return Module(Translation(recipe, read_utf8))


def _as_utf8(data: bytes) -> bytes:
    """A file that may have been cut short is left as it is, so that it stays too large."""
    return data if len(data) >= _MOST_BYTES_READ else decode(data).encode()


def _encode_path(path: _Path) -> bytes:
    if not isinstance(path, (str, bytes, os.PathLike)) or b"\0" in os.fsencode(path):
        raise ArgumentError(f"expected a path, got {path!r}")
    return os.fsencode(path)


def encode_include_dirs(include_dirs: Iterable[_Path] | _Path) -> tuple[bytes, ...]:
    """The directories that #include searches. The shipped library is always the last."""
    if isinstance(include_dirs, (str, bytes, os.PathLike)):
        include_dirs = [include_dirs]
    return tuple(map(_encode_path, [*include_dirs, SHIPPED_FOLDER]))


def _read(path: bytes) -> bytes:
    contents = bytearray()
    with open(os.fsdecode(path), "rb") as file:
        while len(contents) < _MOST_BYTES_READ and (block := file.read(1 << 16)):
            contents += block
    return bytes(contents)


def read_include(path: bytes) -> bytes | None:
    return _read(path) if os.path.isfile(path) else None


def _encode_defines(defines: _Defines | None) -> tuple[tuple[bytes, bytes], ...]:
    if defines is None:
        return ()
    if not isinstance(defines, Mapping):
        raise ArgumentError(f"expected defines= to map names to values, got {defines!r}")
    pairs = []
    for name, value in defines.items():
        text = _spell(value)
        if not isinstance(name, str) or text is None or "\0" in name + text:
            raise ArgumentError(
                "expected defines= to map each name to a dtype, text, a finite number or None, "
                f"got {name!r}: {value!r}"
            )
        pairs.append((name.encode("utf-8", "replace"), text.encode("utf-8", "replace")))
    return tuple(pairs)


def _spell(value: object) -> str | None:
    """The text of a macro's value, or None if it has none."""
    if value is None:
        return "1"
    if isinstance(value, str):
        return value
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        dtype = np.dtype(value)
        if not is_storable(dtype):
            return None
        return brook_type(dtype).replace("2", " complex")
    if isinstance(value, (numbers.Integral, np.bool_)):
        return str(int(value))
    if isinstance(value, numbers.Real) and math.isfinite(value):
        return repr(float(value))
    return None


def _reduce(recipe: Recipe, kernel: str | None) -> tuple[Any, ...]:
    """`__reduce__` of a Module, or of one of its kernels."""
    *settings, includes = recipe
    return _unpickle, (_PICKLE_FORMAT, (*settings, tuple(includes.items())), kernel)


class _RefusedKernel:
    """Stands in for a pickled kernel that does not compile, so that the pickle still opens."""

    def __init__(self, module: Module, name: str) -> None:
        self._module = module
        self.name = self.__name__ = name

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise self._module.errors[self.name]

    scan = opencl = __call__

    def __repr__(self) -> str:
        return f"<pystream.Kernel {self.name}, which does not compile>"


def require_kernel(kernel: object, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Kernel:
    """The kernel itself, or the instance of a template that these arguments choose."""
    if isinstance(kernel, KernelTemplate):
        return kernel._choose(args, kwargs)
    if isinstance(kernel, _RefusedKernel):
        kernel()
    if not isinstance(kernel, Kernel):
        raise ArgumentError(
            f"expected a Kernel, such as module.name, got {type(kernel).__name__}; pass the "
            "kernel itself and then its arguments"
        )
    return kernel


def _unpickle(version: int, *state: Any) -> Any:
    """Pickles refer to this function by name, so it must stay where it is."""
    if version != _PICKLE_FORMAT:
        raise pickle.UnpicklingError(
            f"this module was pickled in format {version}, and this pystream reads format "
            f"{_PICKLE_FORMAT}; upgrade pystream"
        )
    recipe, kernel = state
    module = _restore(recipe)
    if kernel is None:
        return module
    if kernel not in module and kernel in module.errors:
        return _RefusedKernel(module, kernel)
    return module[kernel]


# A worker that is sent the same kernel with every task then builds it only once.
@functools.lru_cache(maxsize=16)
def _restore(recipe: Recipe) -> Module:
    *settings, includes = recipe
    return translate((*settings, dict(includes)), lambda path: None)
