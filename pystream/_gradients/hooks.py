"""What the extension calls when streams are used. csrc/python/stream/watch.h says when."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np

from pystream import _core
from pystream._core import Device, GradientError, Kernel, Stream, _note, _unwatched
from pystream._gradients import checkpoints, copies, memory, nests
from pystream._gradients.calls import RESULT_ROLES, KernelCall, Outline, carrier, facts_of
from pystream._gradients.checkpoints import Constant, HostData
from pystream._gradients.memory import Use, depends, has_floats
from pystream._gradients.numbers import Number, value_of
from pystream._gradients.tape import record
from pystream._language.dtypes import DType, fields_of

_PLAIN_TYPES = frozenset([float, int, bool, slice, np.ndarray, type(None)])


def _is_involved(value: Any) -> bool:
    if type(value) is Stream:
        note = _note(value)
        return bool(note and (note.live_tapes() or note.stale))
    if type(value) in _PLAIN_TYPES:
        return False
    parts = nests.children(value)
    return any(map(_is_involved, parts.values())) if parts else type(value) is Number


def _refuse_if_dependent(stream: Stream, what: str) -> None:
    note = _note(stream)
    if note.stale:
        memory.check_name(stream, note)
    if note.live_tapes():
        Use(stream).check_type()
    if depends(stream):
        raise GradientError(
            f"{stream!r} depends on an argument of the gradient, and {what} would cut that; stay "
            "with kernels and operators, or pass it through ps.stop_gradient() first"
        )


def before_read(stream: Stream) -> None:
    _refuse_if_dependent(stream, "taking it to the host, or to a call that runs in blocks,")


def before_write(stream: Stream) -> None:
    _refuse_if_dependent(stream, "writing to it in a call that runs in blocks")
    _prepare_write(stream)


def before_export(stream: Stream) -> None:
    _refuse_if_dependent(stream, "sharing it with another library")
    _prepare_write(stream)


def _prepare_write(stream: Stream) -> None:
    """For a write that is no step of any tape."""
    if threatened := memory.find_threatened(stream):
        _unwatched(memory.rescue, stream, threatened)
    note = _note(stream)
    note.segment = None
    memory.note_write(stream, note)
    if not (memory.open_tapes or note.is_argument or note.kept or note.names):
        _core._set_note(_core._base(stream), None)  # Later calls then cost nothing more.


def after_allocation(stream: Stream) -> None:
    """A checkpoint can make it again, and so need not keep it."""
    if segment := checkpoints.current.segment:
        segment.start_with(Use(stream), Constant(np.zeros((), stream.dtype)))


def assign(target: Stream, source: Any) -> Any:
    target._live()  # type: ignore[attr-defined]
    is_stream = type(source) is Stream
    if checkpoints.current.segment or _is_involved(target) or (is_stream and _is_involved(source)):
        if not (is_stream and _are_the_same(target, source)):
            copies.assign(target, source)
        return None
    if _note(target):
        _prepare_write(target)
    return NotImplemented


def _are_the_same(a: Stream, b: Stream) -> bool:
    """As at the end of `s[1:] += 1`."""
    is_alike = _note(a) is _note(b) and _core._base(a) is _core._base(b) and a.dtype == b.dtype
    return is_alike and (a.shape, _core._planes(a)) == (b.shape, _core._planes(b))


def element(view: Stream) -> Any:
    """`s[i]`, which like a number does not change with `s`."""
    if depends(view):
        return memory.stand_in_for_host(view.copy())
    return np.asarray(view)[()]


def borrow(data: Any) -> Any:
    """A stream for data that a stream is to be made from, if any of that is dependent."""
    if type(data) is Stream or not _is_involved(data):
        return data
    device = _device_among([data])
    leaves = [*nests.leaves(data)]
    if not isinstance(data, (Number, list, tuple)) or not any(map(_is_dependent, leaves)):
        return value_of(data)
    dtype = np.result_type(
        *(
            each.natural_dtype(device) if type(each) is Number else getattr(each, "dtype", each)
            for each in leaves
        )
    )
    if type(data) is Number:
        return data.new_stream(dtype, device)
    return _fill_in(_core.stream(_hollow(data), dtype, device=device), data)


def _is_dependent(leaf: Any) -> bool:
    return bool(leaf.live_tapes()) if type(leaf) is Number else depends(leaf)


def _device_among(values: list[Any]) -> Device:
    for value in values:
        if type(value) is Stream:
            return value.device
    streams = (leaf for leaf in nests.leaves(values) if type(leaf) is Stream)
    return next((stream.device for stream in streams), None) or _core.device()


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


def _as_argument(kernel: Kernel, index: int, value: Any, device: Device) -> Any:
    """A stream that the parameter takes, since the plain call would have converted host data."""
    role, dtype = facts_of(kernel).roles[index], facts_of(kernel).dtypes[index]
    if type(value) is Number:
        return value.as_input(_float_dtype(value, dtype), device)
    if type(value) is Stream:
        is_cast = value.dtype.kind in "fc" and dtype.kind in "fc" and value.dtype != dtype
        return value.astype(carrier(value.dtype, dtype), copy=False) if is_cast else value
    data = _hollow(value)
    if role == "constant":
        packed = _core._pack_constant(kernel, index, data)
        data = np.frombuffer(packed, dtype, 1).reshape(()) if dtype.names else data
    return memory.stand_in_for_host(_fill_in(_core.stream(data, dtype, device=device), value))


def call(kernel: Kernel, scans: bool, values: list[Any], names: tuple[str, ...]) -> Any:
    involved = [*map(_is_involved, values)]
    if not (any(involved) or checkpoints.current.segment):
        return NotImplemented
    facts, count = facts_of(kernel), len(values) - len(names)
    is_one_more = count == len(facts.required) + 1
    if scans and is_one_more and isinstance(values[count - 1], numbers.Integral):
        names, count = ("axis", *names), count - 1
    by_position = range(count) if count == len(facts.roles) else facts.required[:count]
    indices = [*by_position, *[None] * (count - len(by_position)), *map(facts.indices.get, names)]

    device = _device_among(values)
    for place, (index, value) in enumerate(zip(indices, values, strict=True)):
        if involved[place] and index is not None and facts.roles[index] not in RESULT_ROLES:
            values[place] = _as_argument(kernel, index, value, device)
    keywords = dict(zip(names, values[count:], strict=True))
    if any(map(_is_dependent, nests.leaves(keywords.get("initial")))):
        raise GradientError(
            f"kernel '{kernel.name}': initial= cannot depend on an argument of the gradient; "
            "combine it with the result instead"
        )
    found = _unwatched(_core._outline_call, kernel, scans, *values[:count], **keywords)
    outline = Outline(*found)

    arguments: list[Any] = [None] * len(facts.roles)
    for index, value in zip(indices, values, strict=True):
        if index is not None:
            data = outline.arguments[index][0]
            if not (value is None or type(value) is Stream or facts.roles[index] == "constant"):
                value = HostData(value, data, carrier(data.dtype, facts.dtypes[index]), device)
            arguments[index] = value
    options = {name: value for name, value in keywords.items() if name not in facts.indices}
    operation = KernelCall(kernel, scans, outline, options)
    operation.can_replay &= not any(type(arguments[index]) is HostData for index in facts.results)
    if not any(involved):
        has_streams = any(type(each) is Stream for each in arguments)
        if outline.returns_scalars or not (has_streams and operation.can_replay):
            return NotImplemented
    return _run_call(operation, arguments)


def _run_call(operation: KernelCall, arguments: list[Any]) -> Any:
    results = dict(_unwatched(record, operation, arguments))
    returns_scalars = operation.outline.returns_scalars
    if returns_scalars or all(memory.is_host(each) for each in arguments if type(each) is Stream):
        for index, result in results.items():
            if arguments[index] is None:
                is_read = returns_scalars and not (has_floats(result.dtype) and depends(result))
                results[index] = result.numpy()[()] if is_read else memory.stand_in_for_host(result)
    return (*results.values(),) if len(results) > 1 else next(iter(results.values()), None)
