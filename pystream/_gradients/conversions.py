"""Streams for dependent data that a plain call would have taken from the host."""

from __future__ import annotations

from typing import Any

import numpy as np

from pystream import _core
from pystream._core import Device, GradientError, Kernel, Stream
from pystream._gradients import nests
from pystream._gradients.adjoints import carrier
from pystream._gradients.calls import Facts
from pystream._gradients.memory import depends
from pystream._gradients.numbers import Number, value_of
from pystream._gradients.stand_ins import device_among, is_stand_in, stand_in
from pystream._language.dtypes import DType, fields_of


def has_dependents(nest: Any) -> bool:
    return any(
        leaf.live_tapes() if type(leaf) is Number else depends(leaf) for leaf in nests.leaves(nest)
    )


def as_stream(data: Number | list[Any] | tuple[Any, ...]) -> Stream:
    """With the dtype that NumPy would give it."""
    device = device_among(nests.leaves(data))
    if type(data) is Number:
        return data.new_stream(data.natural_dtype(device), device)
    return _fill_in(_core.stream(_hollow(data), device=device), data)


def as_argument(kernel: Kernel, facts: Facts, index: int, value: Any, device: Device) -> Stream:
    """With the dtype that the parameter takes."""
    dtype = facts.dtypes[index]
    if type(value) is Number:
        return value.as_input(_float_dtype(value, dtype), device)
    if type(value) is Stream:
        return _converted(value, dtype, device)
    data = _hollow(value)
    if facts.roles[index] == "constant":
        packed = _core._pack_constant(kernel, index, data)
        data = np.frombuffer(packed, dtype, 1).reshape(()) if dtype.names else data
    return stand_in(_fill_in(_core.stream(data, dtype, device=device), value))


def _converted(stream: Stream, dtype: DType, device: Device) -> Stream:
    """As the call would convert an array. It refuses what is left as it was."""
    if not is_stand_in(stream) and stream.device is not device:
        return stream
    if stream.dtype.kind in "fc" and dtype.kind in "fc":
        converted = stream.astype(carrier(stream.dtype, dtype), copy=False).to_device(device)
    elif stream.dtype == dtype or not is_stand_in(stream) or stream.dtype.kind not in "biu":
        converted = stream.to_device(device)
    else:
        array = stream.numpy()
        fits = dtype.kind in "fc" or np.array_equal(array.astype(dtype), array)
        converted = _core.stream(array, dtype if fits else None, device=device)
    return stand_in(converted) if converted is not stream and is_stand_in(stream) else converted


def _hollow(nest: Any) -> Any:
    """With plain values for its numbers, and zeros for its streams."""
    return nests.map_leaves(
        lambda leaf: np.zeros(leaf.shape, leaf.dtype) if type(leaf) is Stream else value_of(leaf),
        nest,
    )


def _fill_in(target: Stream, nest: Any) -> Stream:
    """Copies in what `_hollow` left out."""
    if type(nest) is Number:
        target.set(nest.as_input(_float_dtype(nest, target.dtype), target.device))
    elif type(nest) is Stream:
        target.set(nest)
    elif parts := nests.children(fields_of(nest) if target.dtype.names else nest):
        for key, part in parts.items():
            _fill_in(target[key] if isinstance(key, str) else target[key, ...], part)
    return target


def _float_dtype(number: Number, dtype: DType) -> DType:
    if dtype.kind not in "fc":
        raise GradientError(
            f"the number {number} depends on an argument of the gradient, but is taken as {dtype}; "
            "pass int() of it, or its ps.stop_gradient()"
        )
    return dtype
