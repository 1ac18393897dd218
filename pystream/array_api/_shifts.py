"""Moves a stream along its axes and continues it past its ends, for `roll` and `pad`.

Where it can, the kernel is written as a stencil would be, in ints and with its shifts as literals.
Fused calls then share their loads, and whole vectors go at once away from the borders.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import pystream as ps
from pystream._core import Stream
from pystream.lib._layout import numbers_of

# By NumPy's name: that in borders.br, and the subscript for an i that is less than n outside.
BORDERS = {
    "constant": ("BORDER_NEAREST", "{i}"),
    "edge": ("BORDER_NEAREST", "{i}"),  # A read by a coordinate is clamped.
    "wrap": ("BORDER_WRAP", "({i} + {n}) % {n}"),
    "reflect": ("BORDER_MIRROR", "{i} < 0 ? -{i} : {i} >= {n} ? 2 * {n} - 2 - {i} : {i}"),
    "symmetric": ("BORDER_REFLECT", "{i} < 0 ? -1 - {i} : {i} >= {n} ? 2 * {n} - 1 - {i} : {i}"),
}
_LARGEST_LITERAL = 4  # Each one makes another kernel.
_LONGEST_FOR_INTS = 1 << 29


def shifted(
    x: Stream, shape: Sequence[int], shifts: Mapping[int, int], border: str, fill: Any = None
) -> Stream:
    """A new stream in which `x` starts at these positions. The border "constant" takes `fill`."""
    result = ps.empty(shape, x.dtype, device=x.device)
    if not shifts:
        result.set(x)
    elif result.size:
        is_near = all(
            max(shift, shape[n] - shift - x.shape[n]) < x.shape[n] < _LONGEST_FOR_INTS
            for n, shift in shifts.items()
        )
        literals = [(n, s if abs(s) <= _LARGEST_LITERAL else None) for n, s in shifts.items()]
        kernel = _template(border, x.ndim, tuple(literals), is_near)
        constants = [*shifts.values(), *([] if fill is None else [fill])]
        for source, target in numbers_of(x, result):
            kernel(source, *constants, target)
    return result


@functools.cache
def _template(
    border: str, rank: int, shifts: tuple[tuple[int, int | None], ...], is_near: bool
) -> Any:
    name, formula = BORDERS[border]
    integer = "int" if is_near else "long"
    formula = formula if is_near else f"border_index({{i}}, {{n}}, {name})"
    subscripts, declarations = [f"position({n})" for n in range(rank)], ""
    for n, shift in shifts:
        start = f"shift{n}" if shift is None else f"({shift})"
        declarations += (
            f"{integer} i{n} = ({integer})position({n}) - {start}, n{n} = extent(x, {n});"
        )
        subscripts[n] = formula.format(i=f"i{n}", n=f"n{n}")
    parameters = [f"{integer} shift{n}" for n, _ in shifts]
    value = f"x[{']['.join(subscripts)}]"
    if border == "constant":
        parameters.append("T fill")
        value = " && ".join(f"i{n} >= 0 && i{n} < n{n}" for n, _ in shifts) + f" ? {value} : fill"
    source = f"""#include "borders.br"
        template <typename T>
        kernel void shift(T x{"[]" * rank}, {", ".join(parameters)}, out T result<>) {{
            {declarations}
            result = {value};
        }}"""
    return ps.compile(source).shift
