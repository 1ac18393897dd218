"""Running an operation, and noting it as a step on the tapes that it matters to."""

from __future__ import annotations

from typing import Any

from pystream import _core
from pystream._core import GradientError, Stream, _note
from pystream._gradients import checkpoints
from pystream._gradients.kept import HostData, find_threatened, hold, keep, replacement_for, rescue
from pystream._gradients.memory import (
    NO_TAPES,
    Use,
    check_name,
    has_floats,
    home_of,
    note_write,
    open_tapes,
    write_lock,
)
from pystream._gradients.tape import Operation, Plan, Step


def dependent_use(value: Any) -> Use | None:
    """None for a constant. Integers count only in a memory with no floats, as a bit cast's do."""
    memory = _note(value)
    if memory is None:
        return None
    if memory.stale:
        check_name(value, memory)
    if memory.tapes.isdisjoint(open_tapes):
        return None
    use = Use(value)
    if use.layout is memory.whole:
        return use
    use.check_type()
    return use if has_floats(value.dtype) or not has_floats(memory.whole.twin.dtype) else None


def record(operation: Operation, arguments: list[Any]) -> dict[int, Any]:
    """Runs it, and gives what it has written."""
    with write_lock:
        return _core._unwatched(_record, operation, arguments)


def _record(operation: Operation, arguments: list[Any]) -> dict[int, Any]:
    sources = {i: use for i in operation.reads if (use := dependent_use(arguments[i]))}
    step, plan = Step(operation, sources), operation.plan(tuple(sources)) if sources else Plan()
    step.dependents = plan.dependents
    for index in operation.writes:
        if arguments[index] is not None:
            _check_target(step, index, arguments[index])
    segment = checkpoints.current.segment if operation.can_replay else None
    entry = segment and segment.begin(operation, arguments, step.targets)

    for index in plan.needs_before:
        step.before[index] = entry.before(index) if entry else hold(arguments[index])
        if type(arguments[index]) is HostData and index not in operation.writes:
            arguments = [*arguments]  # So that it is uploaded only once.
            arguments[index] = step.before[index].stream
    results = _run(operation, arguments, step.targets) if step.targets else operation.run(arguments)

    for index, result in results.items():
        if arguments[index] is None and (entry or index in plan.dependents):
            step.targets[index] = Use(result)
    _note_results(step, results)
    for index in plan.needs_after:
        step.after[index] = (entry and entry.after(index)) or keep(results[index])
    if entry:
        entry.finish(step.targets)
    for index, use in step.targets.items():
        if use.memory.original:
            use.memory.original.write_through(results[index])
    return results


def _check_target(step: Step, index: int, target: Any) -> None:
    is_dependent = index in step.dependents
    if type(target) is Stream:
        use = step.targets[index] = Use(target)
        if is_dependent or use.tapes:
            use.check_type()
        original = use.memory.original
        if not (is_dependent and (original.is_shared if original else _core._is_shared(target))):
            return
    if is_dependent:
        raise GradientError(
            f"{step.operation.name} would write values that depend on an argument of the gradient "
            "to memory that the host or another library can read, which would cut the gradient; "
            "write to a stream of its own, or pass the inputs through ps.stop_gradient()"
        )


def _run(operation: Operation, arguments: list[Any], targets: dict[int, Use]) -> dict[int, Any]:
    """An output that replaces kept values moves to new memory, so that they need no copy."""
    moved: list[tuple[Stream, Stream]] = []
    try:
        for index in targets:
            target = arguments[index]
            if not (threatened := find_threatened(target)):
                continue
            region = operation.erases.get(index)
            is_read = index in operation.reads
            if is_read or (new := replacement_for(target[region] if region else target)) is None:
                rescue(target, threatened)
                continue
            old = _core._over(new, target)
            moved.append((target, old))  # First, since Ctrl-C may come at any point.
            _core._swap_memory(target, new)
            arguments = [
                each if i in targets else _left_behind(each, target, old)
                for i, each in enumerate(arguments)
            ]
        results = operation.run(arguments)
    except BaseException:
        for target, old in reversed(moved):
            _core._swap_memory(target, old)
        raise
    for target, _ in moved:
        home = home_of(target)
        home.kept, home.all_kept = (), None
    return results


def _left_behind(value: Any, moved: Stream, old: Stream) -> Any:
    """An input in a memory that has moved stays with its old values."""
    is_in_it = type(value) is Stream and _core._base(value) is _core._base(moved)
    return _core._over(value, old) if is_in_it else value


def _note_results(step: Step, results: dict[int, Any]) -> None:
    """The step goes on the tapes of its inputs, and of the values that it has overwritten."""
    tapes = NO_TAPES
    for use in step.sources.values():
        tapes = use.tapes if tapes <= use.tapes else tapes | use.tapes
    concerned = tapes
    for index, use in step.targets.items():
        memory, added = use.memory, tapes if index in step.dependents else NO_TAPES
        is_replaced = step.operation.writes[index] and use.is_whole
        memory.tapes = added if is_replaced else added | memory.live_tapes()
        if use.tapes:
            concerned |= use.tapes
        note_write(results[index], memory)
    for tape in concerned:
        tape.steps.append(step)
