"""Gradients of gathers that many instances read, which add up in double.

Atomic additions take their terms one by one. In float, a million equal terms then come out wrong by
one part in a hundred, and the sum stops growing soon after 2**24. An inverse adds in blocks, and so
needs none of this.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

from pystream import _core
from pystream._core import Kernel, Stream
from pystream._gradients.adjoints import carrier
from pystream._gradients.cotangents import float_fields
from pystream._gradients.stand_ins import device_among
from pystream._runtime.scatters import pack_constants

if TYPE_CHECKING:
    from pystream._gradients.calls import KernelCall, Outline

_FEWEST_INSTANCES = 1 << 12
_INSTANCES_PER_ELEMENT = 16  # With these, the pass over the doubles costs little.
_MOST_INSTANCES = 1 << 24  # Beyond these, a sum could stall in a gather of any size.
_MOST_SHAPES = 64  # For each kernel.


class Crowded(NamedTuple):
    places: list[int]
    constants: dict[int, bytes]  # Those that decided whether a gather has an inverse.


def may_crowd(roles: tuple[str, ...], outline: Outline) -> bool:
    return "gather" in roles and math.prod(outline.counts) >= _FEWEST_INSTANCES


def find_crowded(call: KernelCall, adjoint: Kernel, uses: Any, arguments: list[Any]) -> list[int]:
    """Places among the adjoint's arguments."""
    known, key = call.facts.crowded, (adjoint, device_among(arguments), call.shapes)
    found = known.get(key)
    if found is None or pack_constants(adjoint, found.constants, arguments) != found.constants:
        if len(known) >= _MOST_SHAPES:
            known.clear()
        found = known[key] = _examine(call, adjoint, uses, arguments)
    return found.places


def _examine(call: KernelCall, adjoint: Kernel, uses: Any, arguments: list[Any]) -> Crowded:
    found, instances = Crowded([], {}), math.prod(call.outline.counts)
    for place, (kind, index, _) in enumerate(uses):
        is_of_gather = kind == "gradient" and call.facts.roles[index] == "gather"
        if not (is_of_gather and _is_crowded(arguments[place], instances)):
            continue
        inversion = None
        if not call.options.get("resize"):
            inversion, consulted = _core._invert(adjoint, place, *arguments, domain=call.domain)
            found.constants.update(pack_constants(adjoint, consulted, arguments))
        if inversion is None:
            found.places.append(place)
    return found


def _is_crowded(gradient: Stream, instances: int) -> bool:
    is_many = instances > min(_INSTANCES_PER_ELEMENT * gradient.size, _MOST_INSTANCES)
    parts = (part.dtype.char for part, _ in float_fields(gradient, gradient))
    return is_many and gradient.device.supports_double and any(part in "fF" for part in parts)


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
