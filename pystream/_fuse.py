"""The decorator that merges a function's kernel calls. The merging itself is done in C."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, TypeVar, cast, overload

from pystream import _core

_P = ParamSpec("_P")
_Rest = ParamSpec("_Rest")
_R = TypeVar("_R")


class Explanation(str):
    """Text that shows as itself at a prompt."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def _counted(count: int, one: str, many: str) -> str:
    return f"{count} {one if count == 1 else many}"


def _describe(name: str, notes: list[str]) -> Explanation:
    lines: list[str] = []
    details: set[str] = set()
    calls = launches = 0
    for note in notes:
        kind, count, text = note.split(" ", 2)
        calls += int(count)
        if kind == "launch":
            launches += 1
            details.clear()
            lines.append(f"{launches}. {'merged ' if int(count) > 1 else ''}{text}")
        elif kind == "detail":
            if text not in details:
                lines.append(f"     {text}")
            details.add(text)
        elif kind == "dropped":
            lines.append(f"-- {text} is dropped, because nothing uses its results")
        elif kind == "remark":
            if f"-- {text}" not in lines:
                lines.append(f"-- {text}")
        else:
            lines.append(f"-- flush, because {text}")
    totals = f"{_counted(calls, 'call', 'calls')} in {_counted(launches, 'launch', 'launches')}"
    return Explanation("\n".join([f"{name}: {totals}", *lines]))


def _resume_fused(steps: Any) -> Generator[Any, Any, Any]:
    """Drives a generator or a coroutine. Each stretch between two pauses is fused by itself."""
    # These lists hand each value on without keeping a reference, which would keep its memory.
    resume, incoming = steps.send, [None]
    while True:
        try:
            outgoing = [_core._call_fused(resume, incoming.pop())]
        except StopIteration as end:
            return end.value
        try:
            resume, incoming = steps.send, [(yield outgoing.pop())]
        except GeneratorExit:
            _core._call_fused(steps.close)
            raise
        except BaseException as error:
            resume, incoming = steps.throw, [cast(Any, error)]


def _fused_generator(function: Any, /, *args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
    return (yield from _resume_fused(function(*args, **kwargs)))


@types.coroutine
def _await_fused(coroutine: Any) -> Generator[Any, Any, Any]:
    return (yield from _resume_fused(coroutine))


async def _fused_coroutine(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return await _await_fused(function(*args, **kwargs))


def _exhaust(function: Any, /, *args: Any, **kwargs: Any) -> None:
    for _ in function(*args, **kwargs):
        _core._flush_fused("the generator yields")


# A partial calls from C to C, so the decorator adds no Python frame to a call.
class Fused(functools.partial[_R], Generic[_P, _R]):
    """A function whose kernel calls are merged. `fuse` makes these."""

    __wrapped__: Callable[..., _R]

    if TYPE_CHECKING:

        def __call__(self, /, *args: _P.args, **kwargs: _P.kwargs) -> _R: ...

    def explain(self, /, *args: _P.args, **kwargs: _P.kwargs) -> str:
        """Calls the function, and says what each launch merged and why the rest stayed apart.

        The call is a real one, since what a function launches may depend on its results.
        """
        function: Any = self.__wrapped__
        if inspect.iscoroutinefunction(function):
            raise _core.ArgumentError(
                f"explain: expected a function that it can call to the end, got the coroutine "
                f"function {self._name}; explain a plain function that holds the kernel calls"
            )
        if inspect.isgeneratorfunction(function):
            function = functools.partial(_exhaust, function)
        return _describe(self._name, _core._observe_fused(function, *args, **kwargs))

    @property
    def _name(self) -> str:
        return getattr(self, "__name__", repr(self.__wrapped__))

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Fused[_P, _R]: ...
    @overload
    def __get__(
        self: Fused[Concatenate[Any, _Rest], _R], instance: object, owner: type | None = None
    ) -> Fused[_Rest, _R]: ...
    def __get__(self, instance: object, owner: type | None = None) -> Fused[..., _R]:
        bind = getattr(type(self.__wrapped__), "__get__", None)
        bound = bind(self.__wrapped__, instance, owner) if bind else self.__wrapped__
        if bound is self.__wrapped__:
            return self
        method: Fused[..., _R] = Fused(self.func, bound)
        method.__dict__.update(self.__dict__, __wrapped__=bound)
        return method

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fused) and self.__wrapped__ == other.__wrapped__

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __repr__(self) -> str:
        return f"<fused {self.__wrapped__!r}>"

    def __reduce__(self) -> Any:
        """A decorated function has taken its original's name, so that cannot be pickled by it."""
        function = self.__wrapped__
        name = getattr(function, "__qualname__", "")
        if isinstance(function, types.MethodType):
            return _fuse_attribute, (function.__self__, function.__name__)
        found: Any = inspect.getmodule(function)
        for part in name.split("."):
            found = getattr(found, part, None)
        return name if found is self else (fuse, (function,))


def _fuse_attribute(instance: object, name: str) -> Fused[..., Any]:
    return fuse(getattr(instance, name))


def fuse(function: Callable[_P, _R], /) -> Fused[_P, _R]:
    """Merges the kernel calls that a function makes, so that intermediate streams never exist.

    The function runs as Python on every call, and gives what it would give undecorated. Its
    launches are held back until a value is needed, and then run in as few passes as they allow.
    `explain(*args)` on the result says what was merged.
    """
    if isinstance(function, Fused):
        return function
    inner = function.__func__ if isinstance(function, classmethod | staticmethod) else function
    if not callable(inner):
        raise _core.ArgumentError(
            f"fuse: expected a function, got {type(function).__name__}; write @ps.fuse above a "
            "def, or pass the function without calling it"
        )
    driver: Callable[..., Any] = _core._call_fused
    if inspect.isgeneratorfunction(inner):
        driver = _fused_generator
    elif inspect.iscoroutinefunction(inner):
        driver = _fused_coroutine
    fused: Fused[_P, _R] = Fused(driver, function)
    functools.update_wrapper(
        fused, function, updated=("__dict__",) if inspect.isroutine(function) else ()
    )
    return fused
