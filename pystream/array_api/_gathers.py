"""Kernels that rearrange a stream, by one formula for each axis's subscript.

They are written out for each rank, since fusion does not see through a reshaped view.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pystream as ps
from pystream._core import Stream
from pystream._language.dtypes import DType
from pystream.lib._common import index_type
from pystream.lib._layout import numbers_of


class Rule(NamedTuple):
    """How a position gives a subscript. {n} stands for the axis, and a{n} is its argument.

    The type `Count` holds any extent. It is `int` where it can be, since that divides far faster.
    """

    name: str
    parameter: str
    subscript: str


TILE = Rule("tile", "Count a{n}", "(Count)position({n}) % a{n}")
REPEAT = Rule("repeat", "Count a{n}", "(Count)position({n}) / a{n}")
TAKE = Rule("take_along_axis", "I a{n}<>", "a{n} < 0 ? a{n} + extent(x, {n}) : a{n}")


def gather(rule: Rule, x: Stream, shape: Sequence[int], arguments: Mapping[int, Any]) -> Stream:
    """A new stream, by the rule on each axis that has an argument.

    The other axes keep their positions. Those are clamped, so an extent of 1 broadcasts.
    """
    if not arguments:
        return x.copy()
    result = ps.empty(shape, x.dtype, device=x.device)
    if result.size:
        kernel = _template(rule, x.ndim, tuple(arguments), index_type(max(*x.shape, *shape)))
        for source, target in numbers_of(x, result):
            kernel(source, *arguments.values(), target)
    return result


@functools.cache
def _template(rule: Rule, rank: int, axes: tuple[int, ...], count: DType) -> Any:
    types = "typename T, typename I" if rule is TAKE else "typename T"
    parameters = ", ".join(rule.parameter.format(n=n) for n in axes)
    subscripts = "][".join(
        rule.subscript.format(n=n) if n in axes else f"position({n})" for n in range(rank)
    )
    source = f"""template <{types}>
        kernel void {rule.name}(T x{"[]" * rank}, {parameters}, out T result<>) {{
            result = x[{subscripts}];
        }}"""
    return ps.compile(source, defines={"Count": count})[rule.name]
