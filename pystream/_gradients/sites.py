"""Turning Python's arguments into a kernel call on a tape. Similar calls share the work."""

from __future__ import annotations

import numbers
from typing import Any, NamedTuple

import numpy as np

from pystream import _core
from pystream._core import Kernel, Stream, _unwatched
from pystream._gradients import checkpoints, conversions, initials
from pystream._gradients.adjoints import carrier
from pystream._gradients.calls import OPTIONS, Facts, KernelCall, Outline, facts_of
from pystream._gradients.kept import HostData
from pystream._gradients.memory import depends
from pystream._gradients.numbers import Number
from pystream._gradients.recording import record
from pystream._gradients.stand_ins import device_among, only_stand_ins, stand_in, totals_are_streams
from pystream._language.dtypes import DType

_MOST_SITES = 1024
_NUMBERS = (Number, float, int, complex, np.number, np.bool_)


class _Site(NamedTuple):
    operation: KernelCall
    places: list[tuple[int, int]]  # Of a value among those passed, and of its parameter.
    converted: list[int]  # Parameters whose values must first become streams, or other streams.


_sites: dict[tuple[Any, ...], _Site] = {}


def _option_key(option: Any) -> object:
    """That of an option of an unusual type equals no other."""
    kind = type(option)
    if kind is tuple:
        return (*map(_option_key, option),)
    if kind is slice:
        return kind, _option_key((option.start, option.stop, option.step))
    return option if kind is int or kind is bool or option is None or option is ... else object()


def call(
    kernel: Kernel, scans: bool, values: list[Any], names: tuple[str, ...], involved: list[bool]
) -> Any:
    """Its results, or NotImplemented if there is nothing to record after all."""
    if "initial" in names and involved[names.index("initial") - len(names)]:
        keywords = dict(zip(names, values[-len(names) :], strict=True))
        return initials.fold_from(kernel, scans, values[: -len(names)], keywords)
    traits: list[Any] = [
        (each.shape, each.dtype, each.device) if type(each) is Stream else type(each)
        for each in values
    ]
    for place, name in enumerate(names, len(values) - len(names)):
        if name in OPTIONS:
            traits[place] = _option_key(values[place])
    key = (kernel, scans, names, *involved, *traits)
    if site := _sites.get(key):
        arguments = _arrange(kernel, site.operation.facts, site.places, site.converted, values)
    else:
        site, arguments = _examine(kernel, scans, values, names, involved)
        if not scans and all(_is_in_key(site, *pair, values) for pair in site.places):
            if len(_sites) >= _MOST_SITES:
                _sites.clear()
            _sites[key] = site
    if any(involved) or _is_worth_recording(site.operation, arguments):
        return _run(site.operation, arguments)
    return NotImplemented


def _is_in_key(site: _Site, place: int, index: int, values: list[Any]) -> bool:
    """Whether the key says all that matters of a value. It lacks an array's shape."""
    value = values[place]
    is_constant = site.operation.facts.roles[index] == "constant"
    return is_constant or value is None or isinstance(value, (Stream, *_NUMBERS))


def _arrange(
    kernel: Kernel,
    facts: Facts,
    places: list[tuple[int, int]],
    converted: list[int],
    values: list[Any],
) -> list[Any]:
    """A value for each parameter."""
    arguments: list[Any] = [None] * len(facts.roles)
    for place, index in places:
        arguments[index] = values[place]
    if converted:
        device = device_among(values)
        for index in converted:
            arguments[index] = conversions.as_argument(
                kernel, facts, index, arguments[index], device
            )
    return arguments


def _match(facts: Facts, count: int, names: tuple[str, ...]) -> list[tuple[int, int]]:
    """As csrc/python/call/match.c does. What is left over is for that to refuse."""
    by_position = range(count) if count == len(facts.roles) else facts.required[:count]
    by_name = [(i, facts.indices[n]) for i, n in enumerate(names, count) if n in facts.indices]
    return [*enumerate(by_position), *by_name]


def _is_ready(value: Any, dtype: DType, values: list[Any]) -> bool:
    is_alike = type(value) is Stream and value.dtype == dtype
    return is_alike and all(each.device is value.device for each in values if type(each) is Stream)


def _examine(
    kernel: Kernel, scans: bool, values: list[Any], names: tuple[str, ...], involved: list[bool]
) -> tuple[_Site, list[Any]]:
    facts, count = facts_of(kernel), len(values) - len(names)
    is_one_more = count == len(facts.required) + 1
    if scans and is_one_more and isinstance(values[count - 1], numbers.Integral):
        names, count = ("axis", *names), count - 1
    places = _match(facts, count, names)
    converted = [
        index
        for place, index in places
        if involved[place]
        and index not in facts.results
        and not _is_ready(values[place], facts.dtypes[index], values)
    ]
    arguments, values = _arrange(kernel, facts, places, converted, values), [*values]
    for place, index in places:
        values[place] = arguments[index] if index in converted else values[place]
    keywords = dict(zip(names, values[count:], strict=True))
    outline = Outline(*_unwatched(_core._outline_call, kernel, scans, *values[:count], **keywords))
    options = {name: value for name, value in keywords.items() if name in OPTIONS}
    operation = KernelCall(kernel, scans, outline, options)

    for index, (value, (data, _, _)) in enumerate(zip(arguments, outline.arguments, strict=True)):
        is_plain = value is None or isinstance(value, (Stream, *_NUMBERS))
        if not is_plain and facts.roles[index] != "constant":
            dtype = carrier(data.dtype, facts.dtypes[index])
            arguments[index] = HostData(value, data, dtype, device_among(values))
            operation.has_host_data = True
            operation.can_replay &= index not in facts.results
    return _Site(operation, places, converted), arguments


def _is_worth_recording(operation: KernelCall, arguments: list[Any]) -> bool:
    """For a call on constants: it gives a total, or streams that a checkpoint can compute again."""
    if not any(type(each) is Stream for each in arguments):
        return False
    if operation.outline.returns_scalars:
        return totals_are_streams()
    return operation.can_replay and checkpoints.current.segment is not None


def _run(operation: KernelCall, arguments: list[Any]) -> Any:
    results = record(operation, arguments)
    are_totals = operation.outline.returns_scalars
    if are_totals or only_stand_ins(arguments):
        for index, result in results.items():
            if arguments[index] is None:
                is_read = are_totals and not (totals_are_streams() or depends(result))
                results[index] = result.numpy()[()] if is_read else stand_in(result)
    return (*results.values(),) if len(results) > 1 else next(iter(results.values()), None)
