"""Gradients of gathers that many instances read, which add up in double.

Atomic additions take their terms one by one. In float, a million equal terms then come out wrong by
one part in a hundred, and the sum stops growing soon after 2**24. An inverse adds in blocks, and so
needs none of this.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from pystream import _core
from pystream._core import Kernel, Stream
from pystream._gradients.adjoints import carrier
from pystream._gradients.cotangents import float_fields
from pystream._gradients.stand_ins import device_among

if TYPE_CHECKING:
    from pystream._gradients.calls import KernelCall, Outline

_FEWEST_INSTANCES = 1 << 12
_INSTANCES_PER_ELEMENT = 16  # With these, the pass over the doubles costs little.
_MOST_INSTANCES = 1 << 24  # Beyond these, a sum could stall in a gather of any size.
_MOST_SHAPES = 64  # For each kernel.


def may_crowd(roles: tuple[str, ...], outline: Outline) -> bool:
    return "gather" in roles and math.prod(outline.counts) >= _FEWEST_INSTANCES


def find_crowded(call: KernelCall, adjoint: Kernel, uses: Any, arguments: list[Any]) -> list[int]:
    """Places among the adjoint's arguments."""
    known, key = call.facts.crowded, (adjoint, device_among(arguments), call.shapes)
    if (places := known.get(key)) is None:
        if len(known) >= _MOST_SHAPES:
            known.clear()
        places = known[key] = _examine(call, adjoint, uses, arguments)
    return places


def _examine(call: KernelCall, adjoint: Kernel, uses: Any, arguments: list[Any]) -> list[int]:
    return [
        place
        for place, (kind, index, _) in enumerate(uses)
        if kind == "gradient"
        and call.facts.roles[index] == "gather"
        and _is_crowded(arguments[place], math.prod(call.outline.counts))
        and not _is_inverted(call, adjoint, place, arguments)
    ]


def _is_crowded(gradient: Stream, instances: int) -> bool:
    is_many = instances > min(_INSTANCES_PER_ELEMENT * gradient.size, _MOST_INSTANCES)
    parts = (part.dtype.char for part, _ in float_fields(gradient, gradient))
    return is_many and gradient.device.supports_double and any(part in "fF" for part in parts)


def _is_inverted(call: KernelCall, adjoint: Kernel, place: int, arguments: list[Any]) -> bool:
    if call.options.get("resize"):
        return False
    inversion, _ = _core._invert(adjoint, place, *arguments, domain=call.domain)
    return inversion is not None


def launch(call: KernelCall, wide: Kernel, uses: Any, arguments: list[Any], places: Any) -> None:
    """`wide` is the adjoint that takes doubles at these places."""
    sums = [*arguments]
    for place in places:
        like = arguments[place]
        dtype = carrier(like.dtype, uses[place][2])
        sums[place] = _core.zeros(like.shape, dtype, device=like.device)
    call.launch(wide, sums)
    for place in places:
        for gradient, total in float_fields(arguments[place], sums[place]):
            gradient.set(gradient + total)
