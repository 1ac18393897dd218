"""A whole call as the planner sees it: checked like a plain one, and described."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from pystream import _core
from pystream._core import Device, Kernel

Shape = tuple[int, ...]

RESULTS = ("output", "scatter", "vout", "accumulator")
SUBSCRIPTED = ("gather", "scatter")


class Argument(NamedTuple):
    """One parameter, with what was passed for it."""

    name: str
    declaration: str
    role: str  # constant, input, gather, or one of RESULTS
    given: Any  # None if it was left out.
    data: Any  # The same, with host data as an array, and an overlapped stream as a copy.
    shape: Shape  # The axes before the element's, or those that the kernel subscripts.
    element_shape: Shape  # Of an accumulator, or of a result that was left out.
    dtype: np.dtype[Any]
    partial_dtype: np.dtype[Any]  # Of an accumulator: floats for halves and fixed-point numbers.
    combiner: str | None  # Of a scatter that only accumulates: the ufunc that joins two copies.
    push_bound: int  # Of a vout; 0 if it has none.
    element_bytes: int
    nbytes: int  # What all of it would take on a device; 0 for a stream, which is there already.
    needs_old_values: bool
    # These are False unless the call has a device.
    could_borrow: bool  # The device can use it where it lies.
    is_aliased: bool  # A host array that overlaps another argument, so that it needs a copy.
    is_also_an_output: bool  # What it overlaps is an output that is the same view.

    def allocator(self, shape: Shape, is_partial: bool = False) -> Callable[[], NDArray[Any]]:
        """What makes an array for so much of a result. It can be pickled without the call."""
        dtype = self.partial_dtype if is_partial else self.dtype
        make: Any = np.zeros if self.needs_old_values else np.empty
        return partial(make, shape + self.element_shape, dtype)


class Call(NamedTuple):
    kernel: Kernel
    arguments: tuple[Argument, ...]
    shape: Shape  # It encloses the domain.
    positions: tuple[range, ...]  # The domain, axis by axis.
    fold_shape: Shape  # How many results a reduction has along each axis.
    initial: Any
    device: Device | None
    fits: bool  # On that device, whole, unless a vout pushes more than expected.
    returns_scalars: bool
    keeps_order: bool  # A reduction whose body is the combining step.
    group_size: int

    def having(self, *roles: str) -> list[Argument]:
        return [argument for argument in self.arguments if argument.role in roles]

    def subject(self, argument: Argument | None = None) -> str:
        """How a message about the call begins."""
        parameter = f", parameter '{argument.name}' ({argument.declaration})" if argument else ""
        return f"kernel '{self.kernel.name}'{parameter}"


def read_description(description: dict[str, Any]) -> Call:
    fields = dict(description)
    described = zip(fields["kernel"]._parameters, fields["arguments"], strict=True)
    fields["arguments"] = tuple(Argument(*declared, **rest) for declared, rest in described)
    axes = zip(fields.pop("starts"), fields.pop("steps"), fields.pop("counts"), strict=True)
    positions = tuple(range(start, start + step * count, step) for start, step, count in axes)
    return Call(positions=positions, **fields)


def check_call(kernel: Kernel, args: Sequence[Any], keywords: Mapping[str, Any]) -> Call:
    """Makes every check of a plain call that needs no device."""
    values = (*args, *keywords.values())
    return read_description(_core._describe_call(kernel, values, tuple(keywords)))


def match_call(kernel: Kernel, args: Sequence[Any], keywords: Mapping[str, Any]) -> Call:
    """Checks a call that may still lack a domain, to learn where each argument goes."""
    suits_any = {"domain": ...} | ({} if keywords.get("axis") is None else {"axis": ()})
    return check_call(kernel, args, {**keywords, **suits_any})


def stand_in(array: Any) -> NDArray[Any]:
    """An array of the same shape and dtype that takes no memory, and no time to check."""
    return as_strided(np.zeros(1, array.dtype), array.shape, [0] * array.ndim)


def as_returned(results: Sequence[Any]) -> Any:
    """A call returns None, its one result, or a tuple."""
    return results[0] if len(results) == 1 else tuple(results) or None
