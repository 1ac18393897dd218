"""The Brook kernel for one ufunc on one set of dtypes."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pystream._compile import compile
from pystream._core import Kernel
from pystream._language.dtypes import DType, brook_type
from pystream._language.shipped import kernel_file

_FAMILIES = {"f": ("real", "ordered", "any"), "c": ("complex", "any")}
_INTEGER_FAMILIES = ("integer", "ordered", "any")


class Input(NamedTuple):
    stored: DType  # What the kernel is given.
    used: DType  # What the ufunc takes it as.
    is_constant: bool


@functools.cache
def _helpers_source() -> str:
    files = map(kernel_file, ("_ufuncs", "_ufunc_models"))
    return "".join(file.read_text(encoding="utf-8") for file in files)


@functools.cache
def _helper_names() -> frozenset[str]:
    return frozenset(re.findall(r"^\w+ (\w+)\(", _helpers_source(), re.MULTILINE))


def _find_helper(name: str, kind: str) -> str | None:
    candidates = (f"{family}_{name}" for family in _FAMILIES.get(kind, _INTEGER_FAMILIES))
    return next((helper for helper in candidates if helper in _helper_names()), None)


@functools.cache
def has_formula(name: str) -> bool:
    return any(_find_helper(name, kind) for kind in "ifc")


def _working_type(dtype: DType) -> str:
    """Like NumPy, Brook does a half's arithmetic in float."""
    return brook_type(dtype).replace("half", "float")


def _cast(value: str, source: DType, target: DType) -> str:
    if source.kind == "c" and target.kind != "c":
        value = f"any({value})" if target.kind == "b" else f"{value}.x"
    elif source.kind != "c" and target.kind == "c":
        return f"{_working_type(target)}({value}, 0)"
    return value if source == target else f"({_working_type(target)}){value}"


def _expression(name: str, inputs: Sequence[Input]) -> tuple[str, DType]:
    """The call of the helper, and the dtype to define it for."""
    values = [_cast(f"x{n}", each.stored, each.used) for n, each in enumerate(inputs, 1)]
    dtype = inputs[-1].used
    kinds = "".join(each.used.kind for each in inputs)
    if kinds in ("iu", "ui"):
        signed, unsigned = values if kinds == "iu" else values[::-1]
        order = f"compare_across_signs({signed}, {unsigned})"
        values, dtype = [order, "0"] if kinds == "iu" else ["0", order], np.dtype("int32")
    helper = _find_helper(name, dtype.kind)
    if inputs[-1].is_constant:
        helper = _find_helper(f"{name}_of_constant", dtype.kind) or helper
    call = f"{helper}({', '.join(values)})"
    has_model = f"model_{helper}" in _helper_names()
    return f"with_derivative({call}, model_{call})" if has_model else call, dtype


def _defines(dtype: DType) -> dict[str, str | float | None]:
    part = dtype.type(0).real.dtype
    return {
        "T": _working_type(part),
        "C": f"{_working_type(part)}2",
        "E": _working_type(dtype),
        "WIDTH": 1 if dtype.kind == "b" else 8 * part.itemsize,
    }


@functools.cache
def build_kernel(
    name: str, inputs: tuple[Input, ...], result: DType, stored: DType, is_masked: bool
) -> Kernel:
    """A kernel of the inputs, then a mask if it has one, then an output of dtype `stored`."""
    parameters = [
        f"{brook_type(each.stored)} x{n}{'' if each.is_constant else '<>'}"
        for n, each in enumerate(inputs, 1)
    ]
    parameters += ["bool where<>"] * is_masked + [f"out {brook_type(stored)} result<>"]
    expression, dtype = _expression(name, inputs)
    kernel = f"{name}_{inputs[-1].used.name}"
    source = (
        f"{_helpers_source()}kernel void {kernel}({', '.join(parameters)}) {{\n"
        f"    {'if (where) ' * is_masked}result = {_cast(expression, result, stored)};\n}}\n"
    )
    compiled: Kernel = compile(source, defines=_defines(dtype))[kernel]
    return compiled
