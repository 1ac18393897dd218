"""Checks ps.vjp of a random kernel against dual numbers in the evaluator.

A call is a function from the memory before it to the memory after it and the new outputs. For a
direction v and a cotangent w, forward mode's w . (J v) must equal reverse mode's (w J) . v.
"""

import random
import re
import warnings
import zlib
from dataclasses import dataclass, replace

import numpy as np

import pystream as ps

from . import duals, judge
from .data import Storage, View
from .folds import map_fold_case
from .maps import map_case
from .scheduling import scheduled

_MOST_INSTANCES = 1500  # Dual numbers are folded one at a time.
# Words of each refusal that is allowed, and what the source must have for it.
_REFUSALS = {
    "vout": r"push\(",
    "bit cast": r"as_\w+\(",
    "atomic": r"atomic_|out \w+ s\d+\[",
    "compare-and-swap": r"out \w+ s\d+\[",
    "overwritten": r"out \w+ s\d+\[|shared ",
}


def _floats(array):
    """Views of an array's floats, field by field."""
    if array.dtype.names:
        return [part for name in array.dtype.names for part in _floats(array[name])]
    return [array] if array.dtype.kind in "fc" else []


def _flat(arrays):
    parts = [part.ravel() for array in arrays for part in _floats(np.asarray(array))]
    return np.concatenate([np.zeros(0), *parts])


def _filled(arrays, numbers):
    """Arrays like these, with the numbers as their floats."""
    filled = [np.zeros(array.shape, array.dtype) for array in arrays]
    for part in (part for array in filled for part in _floats(array)):
        part[...], numbers = numbers[: part.size].reshape(part.shape), numbers[part.size :]
    return filled


def _as_duals(array, direction=None):
    result = array.astype(duals.dtype_of(array.dtype))
    if direction is not None:
        for part, tangent in zip(_floats(result), _floats(direction), strict=True):
            part.imag = tangent
    return result


@dataclass
class Derivative:
    values: np.ndarray
    tangents: np.ndarray
    is_singular: bool
    largest: float


def derivative(case, directions):
    """Of all floats after the call, as those of some storages move in the given directions."""
    moved = {s: Storage(_as_duals(s.array, directions.get(s)), True) for s in case.storages()}
    arguments = {
        p: replace(a, storage=moved[a.storage]) if isinstance(a, View) else a
        for p, a in case.arguments.items()
    }
    with duals.arithmetic() as notes:
        outcome = replace(case, arguments=arguments).expected()
    after = _flat([*outcome.memory.values(), *outcome.returned])
    return Derivative(after.real, after.imag, notes.is_singular, notes.largest)


def _has_gradients(case):
    """Whether the call computes floats that depend on its arguments."""
    ones = {s: _filled([s.array], np.ones(_flat([s.array]).size))[0] for s in case.storages()}
    tangents = derivative(case, ones).tangents
    return np.any(np.isfinite(tangents) & (tangents != 0) & (tangents != 1))


def generate(seed, small=False):
    rng = random.Random(seed)
    while True:
        [build] = rng.choices([map_case, map_fold_case], [5, 1])
        case = build(rng, small, for_gradients=True)
        for p, a in case.arguments.items():
            if p.role == "constant" and not isinstance(a, View) and rng.random() < 0.7:
                case.arguments[p] = View(Storage(a, on_device=True))
        if case.domain.count <= _MOST_INSTANCES and _has_gradients(case):
            return case


def _vjp(case, kernel, chosen):
    def call(*streams):
        given = dict(zip(chosen, streams, strict=True))
        wholes = {s: given[s] if s in given else ps.stream(s.array) for s in case.storages()}
        returned = judge.launch(case, kernel, wholes)
        return (*wholes.values(), *returned)

    return ps.vjp(call, *(ps.stream(s.array) if s.on_device else s.array.copy() for s in chosen))


def _difference(case, kernel, numbers):
    holders = [s for s in case.storages() if _floats(s.array)]
    chosen = [s for s in holders if numbers.random() < 0.8] or holders
    results, pullback = _vjp(case, kernel, chosen)
    results = [np.asarray(result) for result in results]
    is_double = "float" not in case.source() and "indexof" not in case.source()
    for position, storage in enumerate(chosen):
        direction = numbers.uniform(0.5, 1.5, _flat([storage.array]).size)
        direction *= numbers.choice([-1, 1], direction.size)
        wanted = derivative(case, {storage: _filled([storage.array], direction)[0]})
        counts = np.isfinite(wanted.values) & np.isfinite(wanted.tangents)
        if not np.allclose(_flat(results)[counts], wanted.values[counts], 1e-3, 1e-3):
            return "the values differ from the plain call's"
        # No one result may drown the others.
        tangents = np.where(counts, wanted.tangents, 0)
        weights = counts * numbers.normal(size=counts.size) / np.maximum(1, abs(tangents))
        gradient = _flat([pullback(tuple(_filled(results, weights)))[position]])
        name = f"allocation {case.storages().index(storage)}"
        if not np.isfinite(gradient).all():
            if wanted.is_singular:
                continue
            return f"the gradient of {name} is not finite"
        forward, reverse = weights * tangents, gradient * direction
        scale = 1 + wanted.largest / 1000 + np.linalg.norm(forward) + np.linalg.norm(reverse)
        if abs(forward.sum() - reverse.sum()) > (1e-9 if is_double else 1e-3) * scale:
            return f"along {name} the slope is {reverse.sum()}, not {forward.sum()}"
    return None


def _is_fair_refusal(error, case):
    causes = [cause for words, cause in _REFUSALS.items() if words in str(error).splitlines()[0]]
    return isinstance(error, ps.GradientError) and any(re.search(c, case.source()) for c in causes)


def check(case, schedules):
    """The first failure, or None."""
    judge.expected(case)  # This raises if shrinking has made a loop endless.
    for schedule in schedules:
        # The choices must outlast the shrinking of the source.
        numbers = np.random.default_rng(zlib.crc32(case.call_text().encode()))
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", ps.CompileWarning)
                kernel = ps.compile(case.source(), optimize=schedule != "plain")["k"]
            with scheduled(schedule):
                found = _difference(case, kernel, numbers)
            if found:
                return judge.Failure(schedule, "".join(found.split()[:2]), found)
        except ps.Error as error:
            if not _is_fair_refusal(error, case):
                kind = type(error).__name__
                return judge.Failure(schedule, kind, f"{kind}: {error}")
    return None
