"""The Module type: the kernels and structs of one source."""

import os
from collections.abc import Callable
from typing import Any, NoReturn, final

import numpy as np

from pystream._core import ArgumentError, CompileError, Kernel, _translate
from pystream._language.encoding import decode

# What a Module is made from, and what its pickle holds. All text is in bytes:
#     (source, filename, defines, include_dirs, fast_math, checked, optimize, includes)
# A define is a (name, value) pair, and `includes` maps the path of each file read to its contents.
Recipe = tuple[Any, ...]
# (text, filename, line, column). The text holds file names, which may be in any encoding.
Diagnostic = tuple[bytes, bytes, int, int]


class Translation:
    """A recipe, and what the compiler makes of it. `read` gives an include's UTF-8, or None."""

    def __init__(self, recipe: Recipe, read: Callable[[bytes], bytes | None]) -> None:
        error, kernels, structs, dtype_of, warnings, exports = _translate(recipe, read)
        if error:  # Outside any kernel.
            raise _compile_error(error)
        self.recipe = recipe
        # For each function marked `kernel` or `reduce`; None for one that only kernels can call.
        self.kernels: dict[str, Kernel | Diagnostic | None] = kernels
        self.structs: list[str] = structs
        self.dtype_of: Callable[[int], np.dtype[np.void]] = dtype_of  # By its index in `structs`.
        self.warnings = [decode(text) for text, *_ in warnings]
        # What a notebook cell defines: (name, is_macro, (filename, line, text)).
        self.exports: list[tuple[str, bool, tuple[str, int, str]]] = exports


def _compile_error(diagnostic: Diagnostic) -> CompileError:
    """Made afresh each time, since an exception that has been raised holds on to its frames."""
    text, filename, line, column = diagnostic
    error = CompileError(decode(text))
    error.filename, error.line, error.column = os.fsdecode(filename), line, column
    return error


def _check_name(name: object) -> None:
    if not isinstance(name, str):
        raise ArgumentError(f"expected a name, got {type(name).__name__}")


def _absence(noun: str, name: str, choices: list[str]) -> str:
    import difflib

    matches = difflib.get_close_matches(name, choices, 1)
    hint = f"did you mean {matches[0]!r}?" if matches else f"it has {choices!r:.400}"
    return f"the module has no {noun} {name!r}; {hint}"


def _refusal(module: "Module", name: str, kind: type[Exception]) -> Exception:
    """Says why the name gives no Kernel."""
    if name not in module._translation.kernels:
        return kind(_absence("kernel", name, list(module.kernels)))
    found = module._translation.kernels[name]
    if isinstance(found, tuple):
        return _compile_error(found)
    if isinstance(found, Kernel):
        return kind(f"names like {name!r} are Python's own; write module[{name!r}]")
    return kind(
        f"kernel {name!r} returns a value, so only other kernels can call it; to launch it, make "
        "it void and give it an out parameter"
    )


class _Displayed:
    """On an instance, the result of a function of display.py. On the class, `class_value`.

    A property would not do, since help() and inspect would find the property itself on the class.
    """

    def __init__(self, function: str, class_value: object = None) -> None:
        self._function = function
        self._class_value = class_value

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None:
            return self._class_value
        from pystream._runtime import display

        return getattr(display, self._function)(instance)


Kernel.__doc__ = _Displayed("kernel_doc", Kernel.__doc__)  # type: ignore[assignment]
Kernel.__signature__ = _Displayed("kernel_signature")  # type: ignore[attr-defined]


@final
class Module:
    __doc__: Any = _Displayed(
        "module_doc", 'The kernels of one source, from compile() or load(): m.name or m["name"].'
    )
    __module__ = "pystream"
    __iter__ = None  # Or Python would try m[0].
    _translation: Translation

    def __init__(self, translation: Translation, /) -> None:
        # As plain attributes, kernels cost a launch next to nothing to look up.
        vars(self)["_translation"] = translation
        for name, kernel in self.kernels.items():
            if not name.startswith("__") and name not in vars(Module):
                vars(self).setdefault(name, kernel)

    @property
    def kernels(self) -> dict[str, Kernel]:
        """A dict of the kernels that can be launched, by name."""
        entries = self._translation.kernels.items()
        return {name: each for name, each in entries if isinstance(each, Kernel)}

    @property
    def errors(self) -> dict[str, CompileError]:
        """A dict of the CompileError of each faulty kernel."""
        entries = self._translation.kernels.items()
        return {name: _compile_error(each) for name, each in entries if isinstance(each, tuple)}

    def dtype(self, name: str, /) -> np.dtype[np.void]:
        """The NumPy dtype of a struct, with no padding."""
        _check_name(name)
        structs = self._translation.structs
        if name not in structs:
            raise KeyError(_absence("struct", name, structs))
        return self._translation.dtype_of(structs.index(name))

    def __getattr__(self, name: str, /) -> Kernel:
        raise _refusal(self, name, AttributeError)

    def __setattr__(self, name: str, value: object = None, /) -> NoReturn:
        raise AttributeError(f"a Module cannot be changed, so {name!r} cannot be set or deleted")

    __delattr__ = __setattr__

    def __getitem__(self, name: str, /) -> Kernel:
        _check_name(name)
        found = self._translation.kernels.get(name)
        if isinstance(found, Kernel):
            return found
        raise _refusal(self, name, KeyError)

    def __contains__(self, name: Any, /) -> bool:
        return isinstance(self._translation.kernels.get(name), Kernel)

    def __reduce__(self) -> tuple[Any, ...]:
        from pystream._compile import _reduce

        return _reduce(self._translation.recipe, None)

    def __repr__(self) -> str:
        filename = self._translation.recipe[1].decode("utf-8", "replace")
        return f"<pystream.Module '{filename}' with kernels {list(self.kernels)}>"

    def _repr_html_(self) -> str:
        from pystream._runtime.display import module_html

        return module_html(self)
