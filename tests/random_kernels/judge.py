"""Runs a case on the device, and says how the outcome differs from the right one."""

import contextlib
import io
import warnings
from dataclasses import dataclass

import numpy as np

import pystream as ps

from .cases import Outcome
from .data import View
from .scheduling import scheduled


@dataclass
class Failure:
    schedule: str
    kind: str  # the same for two failures that probably have one cause
    detail: str


def default_schedules():
    return ["gpu", "gpu-portable"] if ps.device().kind == "gpu" else ["cpu", "gpu"]


def _constant(value):
    return value[()] if value.ndim == 0 else value.tolist()


def launch(case, kernel, wholes):
    """Returns the outputs that the call allocated."""
    arguments = {
        p.name: a.of(wholes[a.storage]) if isinstance(a, View) else a if a is None else _constant(a)
        for p, a in case.arguments.items()
    }
    options = {k: _constant(v) if k == "initial" else v for k, v in case.options.items()}
    function = getattr(kernel, case.method) if case.method else kernel
    if case.by_name:
        result = function(**{k: a for k, a in arguments.items() if a is not None}, **options)
    else:
        result = function(*arguments.values(), **options)
    results = result if isinstance(result, tuple) else (result,)
    given = [arguments[p.name] for p, a in case.arguments.items() if isinstance(a, View)]
    return [r for r in results if r is not None and all(r is not a for a in given)]


def run(case, schedule):
    """The case's outcome under a schedule, or under "plain" for optimize=False."""
    returned, error, printed = None, None, io.StringIO()
    with warnings.catch_warnings(), ps.scope(), contextlib.redirect_stdout(printed):
        warnings.simplefilter("ignore", ps.CompileWarning)
        kernel = ps.compile(case.source(), optimize=schedule != "plain")["k"]
        wholes = {s: ps.stream(s.array) if s.on_device else s.array.copy() for s in case.storages()}
        try:
            with scheduled(schedule):
                returned = launch(case, kernel, wholes)
                ps.sync()
        except (ps.BoundsError, ps.AssertError) as caught:
            error = caught
        memory = {storage: np.asarray(whole) for storage, whole in wholes.items()}
        returned = returned and [np.asarray(r) for r in returned]
    positions = set() if error is None else {error.position}
    return Outcome(memory, returned, bool(error), positions=positions, printed=printed.getvalue())


def _array_difference(got, wanted, signed_zeros):
    if got.shape != wanted.shape or (got.dtype.names or got.dtype) != (
        wanted.dtype.names or wanted.dtype
    ):
        return f" is {got.shape} {got.dtype}, not {wanted.shape} {wanted.dtype}"
    for name in wanted.dtype.names or ():
        if found := _array_difference(got[name], wanted[name], signed_zeros):
            return f".{name}{found}"
    if wanted.dtype.names:
        return None
    wrong = got != wanted
    if wanted.dtype.kind == "f":
        wrong |= signed_zeros & (np.signbit(got) != np.signbit(wanted))
        wrong &= ~(np.isnan(got) & np.isnan(wanted))
    elif wanted.dtype.kind == "b":
        wrong = got.view(np.uint8) != wanted.view(np.uint8)
    if not wrong.any():
        return None
    at = tuple(np.argwhere(wrong)[0].tolist())
    return f"{list(at)} is {got[at]!s}, not {wanted[at]!s} ({wrong.sum()} of {wrong.size} differ)"


def difference(case, got, wanted):
    """The first way in which two outcomes differ, or None."""
    if got.faulted != wanted.faulted:
        return "an error came that should not" if got.faulted else "no error came"
    if wanted.positions is not None and not got.positions <= wanted.positions:
        return f"the error names {got.positions}, where no instance failed"
    if wanted.may_stop_early:
        return None
    if got.printed != wanted.printed:
        return f"it printed {got.printed[:200]!r}, not {wanted.printed[:200]!r}"
    pairs = [
        (f"allocation {i}", got.memory[s], wanted.memory[s]) for i, s in enumerate(case.storages())
    ]
    if got.returned is not None:
        if len(got.returned) != len(wanted.returned):
            return f"{len(got.returned)} new outputs were returned, not {len(wanted.returned)}"
        pairs += [(f"result {i}", r, wanted.returned[i]) for i, r in enumerate(got.returned)]
    for label, a, b in pairs:
        if found := _array_difference(a, b, case.signed_zeros):
            return label + found
    return None


def expected(case):
    with np.errstate(all="ignore"):
        return case.expected()


def check(case, schedules):
    """The first failure, or None.

    Holding each schedule to the evaluator, bit for bit, also holds them to one another.
    """
    wanted = expected(case)
    if wanted.adds_subnormals and ps.device().kind == "gpu":
        # NVIDIA's own atomic addition flushes subnormals, as the language allows.
        schedules = [schedule for schedule in schedules if schedule == "gpu-portable"]
    for schedule in schedules:
        try:
            found = difference(case, run(case, schedule), wanted)
        except ps.CompileError as error:
            message = str(error).splitlines()[0].rpartition("error:")[2]
            if wanted.faulted and "is out of range" in message:
                return None
            return Failure(schedule, message, f"CompileError: {error}")
        except ps.Error as error:
            return Failure(schedule, type(error).__name__, f"{type(error).__name__}: {error}")
        if found:
            return Failure(schedule, "wrong result", found)
    return None


def report(seed, small, of_gradients, case, failure):
    again = f"python -m tests.random_kernels --seeds {seed}" + " --small" * small
    again += " --gradients" * of_gradients
    where = f" on the {failure.schedule} schedule" if failure.schedule else ""
    heading = f"seed {seed} fails{where} ({again})"
    return f"{heading}\n{case.source()}{case.call_text()}\n{failure.detail}\n"
