"""A recipe, and what the compiler makes of it."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from pystream._core import CompileError, Kernel, _translate
from pystream._language.encoding import decode

# What a Module is made from, and what its pickle holds. All text is in bytes:
#     (source, filename, defines, include_dirs, fast_math, checked, optimize, includes)
# A define is a (name, value) pair, and `includes` maps the path of each file read to its contents.
Recipe = tuple[Any, ...]
# (text, filename, line, column). The text holds file names, which may be in any encoding.
Diagnostic = tuple[bytes, bytes, int, int]


class Translation:
    """`read` gives an include's UTF-8, or None."""

    def __init__(self, recipe: Recipe, read: Callable[[bytes], bytes | None]) -> None:
        error, kernels, structs, dtype_of, warnings, exports = _translate(recipe, read)
        if error:  # Outside any kernel.
            raise compile_error(error)
        self.recipe = recipe
        # For each function marked `kernel` or `reduce`; None for one that only kernels can call.
        # A template has a dict, of the keywords of its KernelTemplate.
        self.kernels: dict[str, Kernel | Diagnostic | dict[str, Any] | None] = kernels
        self.structs: list[str] = structs
        self.dtype_of: Callable[[int], np.dtype[np.void]] = dtype_of  # By its index in `structs`.
        self.warnings = [decode(text) for text, *_ in warnings]
        # What a notebook cell defines: (name, is_macro, (filename, line, text)).
        self.exports: list[tuple[str, bool, tuple[str, int, str]]] = exports

    def instance(self, name: str) -> "Translation":
        """The same source with one instance of a template, such as "norms<float, 3>"."""
        source, *settings = self.recipe
        request = f"\n\n#pragma pystream instance {name}\n".encode("utf-8", "replace")
        return Translation((source + request, *settings), self.recipe[-1].get)


def compile_error(diagnostic: Diagnostic) -> CompileError:
    """Made afresh each time, since an exception that has been raised holds on to its frames."""
    text, filename, line, column = diagnostic
    error = CompileError(decode(text))
    error.filename, error.line, error.column = os.fsdecode(filename), line, column
    return error
