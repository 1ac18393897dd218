"""The Module type: the kernels and structs of one source."""

from typing import Any, NoReturn, final

import numpy as np

from pystream._core import ArgumentError, CompileError, Kernel
from pystream._language.templates import KernelTemplate
from pystream._language.translation import Translation, compile_error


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
        return compile_error(found)
    if name in module:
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


for _type in (Kernel, KernelTemplate):
    _type.__doc__ = _Displayed("kernel_doc", _type.__doc__)  # type: ignore[assignment]
    _type.__signature__ = _Displayed("kernel_signature")  # type: ignore[union-attr]


@final
class Module:
    __doc__: Any = _Displayed(
        "module_doc", 'The kernels of one source, from compile() or load(): m.name or m["name"].'
    )
    __module__ = "pystream"
    __iter__ = None  # Or Python would try m[0].
    _translation: Translation
    _launchable: dict[str, Kernel | KernelTemplate]

    def __init__(self, translation: Translation, /) -> None:
        # As plain attributes, kernels cost a launch next to nothing to look up.
        vars(self)["_translation"] = translation
        vars(self)["_launchable"] = {
            name: KernelTemplate(translation, name, **each) if isinstance(each, dict) else each
            for name, each in translation.kernels.items()
            if isinstance(each, (Kernel, dict))
        }
        for name, kernel in self._launchable.items():
            if not name.startswith("__") and name not in vars(Module):
                vars(self).setdefault(name, kernel)

    @property
    def kernels(self) -> dict[str, Kernel | KernelTemplate]:
        """A dict of the kernels and kernel templates that can be launched, by name."""
        return dict(self._launchable)

    @property
    def errors(self) -> dict[str, CompileError]:
        """A dict of the CompileError of each faulty kernel."""
        entries = self._translation.kernels.items()
        return {name: compile_error(each) for name, each in entries if isinstance(each, tuple)}

    def dtype(self, name: str, /) -> np.dtype[np.void]:
        """The NumPy dtype of a struct, with no padding. A template's is named "Pair<float>"."""
        _check_name(name)
        translation = self._translation
        if name not in translation.structs and name.endswith(">") and name.isprintable():
            translation = translation.instance(name)
            name = (
                translation.structs[-1] if translation.structs and not translation.kernels else name
            )
        if name not in translation.structs:
            raise KeyError(_absence("struct", name, translation.structs))
        return translation.dtype_of(translation.structs.index(name))

    def __getattr__(self, name: str, /) -> Any:
        raise _refusal(self, name, AttributeError)

    def __setattr__(self, name: str, value: object = None, /) -> NoReturn:
        raise AttributeError(f"a Module cannot be changed, so {name!r} cannot be set or deleted")

    __delattr__ = __setattr__

    def __getitem__(self, name: str, /) -> Any:
        _check_name(name)
        if name in self._launchable:
            return self._launchable[name]
        raise _refusal(self, name, KeyError)

    def __contains__(self, name: Any, /) -> bool:
        return name in self._launchable

    def __reduce__(self) -> tuple[Any, ...]:
        from pystream._compile import _reduce

        return _reduce(self._translation.recipe, None)

    def __repr__(self) -> str:
        filename = self._translation.recipe[1].decode("utf-8", "replace")
        return f"<pystream.Module '{filename}' with kernels {list(self.kernels)}>"

    def _repr_html_(self) -> str:
        from pystream._runtime.display import module_html

        return module_html(self)
