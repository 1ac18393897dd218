"""Kernel templates: finding their arguments in a call, and translating each instance once."""

from __future__ import annotations

import numbers
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, final

import numpy as np

from pystream._core import ArgumentError, CompileError, CompileWarning, Kernel, Stream
from pystream._language.dtypes import DType, brook_type, fields_of, is_storable
from pystream._language.translation import Translation, compile_error

_OPTIONAL_ROLES = ("output", "accumulator", "vout")
_MOST_AXES = 32  # A list may hold itself.
_MOST_CHOICES = 256
_SCALARS = frozenset({int, float, complex, bool, type(None)})
_TYPE_NAME = re.compile(r"[A-Za-z_][\w<>, ]*", re.ASCII)


class _Clue(NamedTuple):
    """Where a call shows the value of one of the template's parameters."""

    unknown: int
    argument: int
    path: str  # To a field of a struct.
    axis: int  # From the end, so negative. 0 for the dtype.
    is_complex: bool  # The dtype is `T complex`.


def _dtype_of(value: Any) -> DType | None:
    dtype = getattr(value, "dtype", None)
    if dtype is None or isinstance(dtype, np.dtype):
        return dtype
    try:
        return np.dtype(str(dtype).rpartition(".")[2])  # As PyTorch spells it.
    except TypeError:
        return None


def _shape_of(value: Any) -> tuple[int, ...]:
    if isinstance(value, (list, tuple)):
        lengths: list[int] = []
        while isinstance(value, (list, tuple)) and value and len(lengths) < _MOST_AXES:
            lengths.append(len(value))
            value = value[0]
        return (*lengths, *getattr(value, "shape", ()))
    return tuple(getattr(value, "shape", ()))


def _look_at(value: Any, path: str) -> tuple[DType | None, tuple[int, ...]]:
    """The dtype and the shape of an argument, or of one of its fields."""
    names = path.split(".") if path else []
    while names and isinstance(fields := fields_of(value), Mapping):
        value = fields.get(names.pop(0))
    dtype, shape = _dtype_of(value), _shape_of(value)
    for name in names:
        if dtype is None or name not in (dtype.names or ()):
            return None, ()
        dtype, shape = dtype[name].base, dtype[name].shape
    return dtype, shape


def _appearance(value: Any) -> object:
    """All about an argument that can choose an instance, or None if that is not quick to say."""
    kind = type(value)
    if kind is Stream or kind is np.ndarray:
        return value.dtype, value.shape
    if kind in _SCALARS:
        return kind
    if kind is tuple:
        return len(value) if value and type(value[0]) in _SCALARS else None
    dtype = _dtype_of(value)
    return None if dtype is None else (kind, dtype, _shape_of(value))


def _parse_dtype(value: Any) -> DType | None:
    """A string counts only as a dtype's full name, since "f" or "B" may be the user's own type."""
    try:
        dtype: DType = np.dtype(str(value)[6:] if str(value).startswith("torch.") else value)
    except (TypeError, ValueError, SyntaxError):
        return None
    return dtype if not isinstance(value, str) or value == dtype.name else None


def _number_type(dtype: DType) -> str:
    if dtype.kind == "c":
        return "float complex" if dtype.itemsize == 8 else "double complex"
    return brook_type(dtype)


def _has_same_fields(a: DType, b: DType) -> bool:
    if not (a.base.names and b.base.names):
        return (a.shape, a.base.kind, a.base.itemsize) == (b.shape, b.base.kind, b.base.itemsize)
    return (a.shape, {*a.base.names}) == (b.shape, {*b.base.names}) and all(
        _has_same_fields(a.base[name], b.base[name]) for name in a.base.names
    )


@final
class KernelTemplate:
    """A kernel with `template <...>` before it, whose streams and arrays choose an instance.

    To name one, write `m.norms["float64", 3]`, which is a Kernel.
    """

    __module__ = "pystream"
    __iter__ = None  # Or Python would try template[0].

    def __init__(
        self,
        translation: Translation,
        name: str,
        *,
        unknowns: list[tuple[str, bool]],
        parameters: list[tuple[str, str, str]],
        clues: list[tuple[int, int, str, int, bool]],
        comment: tuple[str, int, str],
        text: tuple[str, int, str],
    ) -> None:
        self.name = self.__name__ = name
        self._translation = translation
        self._unknowns = unknowns  # (name, whether it is a type)
        self._parameters, self._comment, self._text = parameters, comment, text  # As a Kernel's.
        self._clues = [_Clue(*clue) for clue in clues]
        self._instances: dict[tuple[str, ...], Kernel] = {}
        self._choices: dict[tuple[Any, ...], Kernel] = {}  # By what the arguments look like.

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._choose(args, kwargs)(*args, **kwargs)

    def scan(self, /, *args: Any, **kwargs: Any) -> Any:
        """As `Kernel.scan`."""
        has_axis = len(args) == len(self._required()) + 1 and isinstance(args[-1], numbers.Integral)
        return self._choose(args[:-1] if has_axis else args, kwargs).scan(*args, **kwargs)

    def opencl(self, /, *args: Any, **kwargs: Any) -> str:
        """As `Kernel.opencl`."""
        return self._choose(args, kwargs).opencl(*args, **kwargs)

    def __getitem__(self, arguments: Any, /) -> Kernel:
        given = arguments if isinstance(arguments, tuple) else (arguments,)
        if len(given) != len(self._unknowns):
            raise self._error(f"expected {self._example()}, got {arguments!r:.200}")
        return self._instance(tuple(map(self._spell, self._unknowns, given)))

    def __reduce__(self) -> tuple[Any, ...]:
        from pystream._compile import _reduce

        return _reduce(self._translation.recipe, self.name)

    def __repr__(self) -> str:
        unknowns = ", ".join(name for name, _ in self._unknowns)
        parameters = ", ".join(text for _, text, _ in self._parameters)
        return f"<pystream.KernelTemplate {self.name}<{unknowns}>({parameters})>"

    def _repr_html_(self) -> str:
        from pystream._runtime.display import kernel_html

        return kernel_html(self)

    def _error(self, message: str) -> ArgumentError:
        return ArgumentError(f"kernel '{self.name}': {message}")

    def _example(self) -> str:
        values = ", ".join('"float32"' if is_type else "3" for _, is_type in self._unknowns)
        return f"{', '.join(name for name, _ in self._unknowns)}, as in {self.name}[{values}]"

    def _required(self) -> list[int]:
        return [i for i, (*_, role) in enumerate(self._parameters) if role not in _OPTIONAL_ROLES]

    def _spell(self, unknown: tuple[str, bool], value: Any) -> str:
        """Brook's text for an argument in brackets. Brook's own names win: "float" has 32 bits."""
        name, is_type = unknown
        if not is_type and isinstance(value, (numbers.Integral, np.bool_)):
            return str(int(value))
        if is_type and value is not None and (dtype := _parse_dtype(value)) is not None:
            return self._type_of(dtype, name)
        if is_type and isinstance(value, str) and _TYPE_NAME.fullmatch(value):
            return value
        wanted = "a dtype or the name of a type" if is_type else "an integer"
        raise self._error(f"expected {wanted} for {name}, got {value!r:.200}")

    def _type_of(self, dtype: DType, unknown: str) -> str:
        if is_storable(dtype):
            return _number_type(dtype)
        for index, name in enumerate(self._translation.structs if dtype.names else ()):
            if _has_same_fields(dtype, self._translation.dtype_of(index)):
                return name
        raise self._error(f"{unknown} would be {dtype!s:.200}, but the module has no such type")

    def _choose(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Kernel:
        values = (*args, *kwargs.values()) if kwargs else args
        key = (*kwargs, *map(_appearance, values))
        kernel = self._choices.get(key)
        if kernel is None:
            kernel = self._instance(self._deduce(args, kwargs))
            if len(self._choices) == _MOST_CHOICES:
                self._choices.clear()
            if all(each is not None for each in key):
                self._choices[key] = kernel
        return kernel

    def _deduce(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[str, ...]:
        """Constants, lists and scalars follow streams and arrays, and decide only without them."""
        places = range(len(args)) if len(args) == len(self._parameters) else self._required()
        by_place = dict(zip(places, args, strict=False))
        firm: list[dict[str, str]] = [{} for _ in self._unknowns]  # Each value, and who gives it.
        weak: list[dict[str, str]] = [{} for _ in self._unknowns]
        for clue in self._clues:
            name, _, role = self._parameters[clue.argument]
            given = by_place.get(clue.argument, kwargs.get(name))
            if value := self._read(clue, given):
                is_weak = role == "constant" or isinstance(given, (list, tuple, np.generic))
                (weak if is_weak else firm)[clue.unknown].setdefault(value, name)
        rows = zip(self._unknowns, firm, weak, strict=True)
        return tuple(self._settle(name, first or second) for (name, _), first, second in rows)

    def _read(self, clue: _Clue, given: Any) -> str | None:
        dtype, shape = _look_at(given, clue.path)
        if clue.axis:
            return str(shape[clue.axis]) if len(shape) >= -clue.axis else None
        if dtype is None:
            return None
        if clue.is_complex and dtype.kind == "c":
            dtype = np.dtype(f"f{dtype.itemsize // 2}")
        return self._type_of(dtype, self._unknowns[clue.unknown][0])

    def _settle(self, unknown: str, votes: dict[str, str]) -> str:
        if len(votes) == 1:
            return next(iter(votes))
        if not votes:
            raise self._error(
                f"no stream or array among the arguments decides {unknown}; name {self._example()}"
            )
        (first, voter), (second, rival), *_ = votes.items()
        raise self._error(
            f"'{voter}' makes {unknown} {first}, but '{rival}' makes it {second}; convert one, or "
            f"name {self._example()}"
        )

    def _instance(self, arguments: tuple[str, ...]) -> Kernel:
        if arguments not in self._instances:
            try:
                self._instances.setdefault(arguments, self._translate(arguments))
            except CompileError as error:
                pairs = zip(self._unknowns, arguments, strict=True)
                given = ", ".join(f"{name} = {value}" for (name, _), value in pairs)
                note = f"note: in {self.name}<{', '.join(arguments)}>, where {given}"
                error.args = (f"{error}\n{note}",)
                raise
        return self._instances[arguments]

    def _translate(self, arguments: tuple[str, ...]) -> Kernel:
        translation = self._translation.instance(f"{self.name}<{', '.join(arguments)}>")
        kernel = translation.kernels[self.name]
        if isinstance(kernel, tuple):
            raise compile_error(kernel)
        if not isinstance(kernel, Kernel):
            raise self._error("only other kernels can call it")
        for text in translation.warnings:
            if text not in self._translation.warnings:
                warnings.warn(text, CompileWarning, stacklevel=5)
        return kernel
