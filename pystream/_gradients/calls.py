"""A kernel call as an operation: what it reads and writes, and how its adjoint is launched."""

from __future__ import annotations

import copy
import weakref
from typing import Any, NamedTuple

from pystream import _core
from pystream._core import GradientError, Kernel, Stream
from pystream._gradients import crowds, folds
from pystream._gradients.adjoints import AdjointArguments, GradientForm
from pystream._gradients.cotangents import Region
from pystream._gradients.kept import HostData
from pystream._gradients.tape import Plan, Request, Share
from pystream._language.dtypes import DType
from pystream._runtime import scatters

_OPTIONAL_ROLES = ("output", "accumulator", "vout")
_RESULT_ROLES = (*_OPTIONAL_ROLES, "scatter")
OPTIONS = ("domain", "axis", "keepdims", "initial", "resize")


class Outline(NamedTuple):
    """A call that has been checked. csrc/python/kernel/outline.c fills it in."""

    # The stream, array or constant; its axes before the element's; whether the kernel reads it.
    arguments: list[tuple[Any, int, bool]]
    shape: tuple[int, ...]  # What encloses the domain.
    region: Region
    counts: tuple[int, ...]
    fold_shape: tuple[int, ...]
    result_rank: int
    scan_axis: int  # -1 for the flattened domain.
    returns_scalars: bool


class Facts:
    """What is worked out once for a kernel. It does not keep the kernel alive."""

    def __init__(self, kernel: Kernel) -> None:
        names, self.declarations, self.roles = zip(*kernel._parameters, strict=True)
        self.names, self.dtypes = names, kernel._dtypes
        self.indices = {name: i for i, name in enumerate(names) if name not in OPTIONS}
        self.required = [i for i, role in enumerate(self.roles) if role not in _OPTIONAL_ROLES]
        self.results = [i for i, role in enumerate(self.roles) if role in _RESULT_ROLES]
        self.is_fold = "accumulator" in self.roles
        self.dependents: dict[tuple[int, ...], tuple[int, ...]] = {}
        self.adjoints: dict[Any, Any] = {}
        self.crowded: dict[Any, crowds.Crowded] = {}
        self.terms: Kernel | None = None
        self.operators: Any = _core._folds(kernel) if self.is_fold else None


_facts: weakref.WeakKeyDictionary[Kernel, Facts] = weakref.WeakKeyDictionary()


def facts_of(kernel: Kernel) -> Facts:
    facts = _facts.get(kernel)
    if facts is None:
        facts = _facts[kernel] = Facts(kernel)
    return facts


class KernelCall:
    """An Operation. Calls with the same shapes, dtypes and options share one."""

    def __init__(
        self, kernel: Kernel, scans: bool, outline: Outline, options: dict[str, Any]
    ) -> None:
        self.kernel, self.scans, self.facts = kernel, scans, facts_of(kernel)
        self.options = copy.deepcopy(options) if options else options
        if outline.returns_scalars:
            self.options = {**self.options, "axis": tuple(range(len(outline.shape)))}
        self.outline = outline._replace(arguments=[])
        self.reads: list[int] = []
        self.writes: dict[int, bool] = {}
        self.erases: dict[int, Region] = {}
        # The shape, the axes before the element's, and the dtype, of what is not a host constant.
        self.forms: dict[int, tuple[tuple[int, ...], int, DType]] = {}
        self.domain = outline.region or outline.shape
        is_racy = "scatter" in self.facts.roles and _core._may_race(kernel, len(outline.shape))
        self.can_replay = not (is_racy or kernel._prints or "vout" in self.facts.roles)
        self._may_crowd = crowds.may_crowd(self.facts.roles, outline)
        self.has_host_data = False
        self.gradient_forms: dict[int, GradientForm] = {}
        self._plans: dict[tuple[int, ...], Plan] = {}
        self._launchers: dict[Kernel, scatters.Launcher] = {}
        for index, (data, rank, is_read) in enumerate(outline.arguments):
            role = self.facts.roles[index]
            if role in _RESULT_ROLES:
                region = outline.region if role == "output" else None
                self.writes[index] = data is None or not (is_read or region)
                if role != "scatter":
                    self.erases[index] = region
            if data is not None and is_read:
                self.reads.append(index)
            if type(data) is Stream or (data is not None and role != "constant"):
                self.forms[index] = data.shape, rank, data.dtype
        self.shapes = repr(self.domain), *(shape for shape, _, _ in self.forms.values())
        self.resized = [*filter(self._is_resized, self.forms)] if options.get("resize") else []

    def _is_resized(self, index: int) -> bool:
        shape, rank, _ = self.forms[index]
        pairs = zip(shape[:rank][::-1], self.outline.shape[::-1], strict=False)
        return any(extent not in (1, full) for extent, full in pairs)

    @property
    def name(self) -> str:
        return f"kernel '{self.kernel.name}'"

    def run(self, arguments: list[Any]) -> dict[int, Any]:
        facts, values = self.facts, arguments
        if self.has_host_data:
            values = [each.given if type(each) is HostData else each for each in arguments]
        if self.scans:  # It would take a last integer by position for its axis.
            targets = {facts.names[i]: values[i] for i in facts.results if values[i] is not None}
            required = [values[index] for index in facts.required]
            results = self.kernel.scan(*required, **targets, **self.options)
        else:
            results = self.kernel(*values, **self.options)
        if len(facts.results) == 1:
            return {facts.results[0]: results}
        return dict(zip(facts.results, results or (), strict=True))

    def plan(self, wanted: tuple[int, ...]) -> Plan:
        return self._plans.get(wanted) or self._plans.setdefault(wanted, self._make_plan(wanted))

    def _make_plan(self, wanted: tuple[int, ...]) -> Plan:
        if wanted not in self.facts.dependents:
            self.facts.dependents[wanted] = tuple(_core._dependents(self.kernel, wanted))
        dependents = self.facts.dependents[wanted]
        try:
            launches = self.adjoint(wanted, dependents) if dependents else ()
        except GradientError:  # The result may yet depend only on outputs that have a rule.
            scattered = [i for i in dependents if self.facts.roles[i] == "scatter"]
            return Plan(dependents, self.reads, scattered)
        uses = {(kind, index) for _, uses in launches for kind, index, _ in uses}
        needs_terms = self.facts.is_fold and folds.needs_terms(self.facts.operators, dependents)
        before = [i for i in self.reads if needs_terms or uses & {("value", i), ("work", i)}]
        return Plan(dependents, before, [index for kind, index in uses if kind == "result"])

    def adjoint(
        self, wanted: tuple[int, ...], seeded: tuple[int, ...], wide: tuple[int, ...] = ()
    ) -> Any:
        key = wanted, seeded, len(self.outline.shape), wide
        if (launches := self.facts.adjoints.get(key)) is None:
            launches = self.facts.adjoints[key] = _core._adjoint(self.kernel, *key)
        return launches

    def pull_back(self, request: Request) -> list[Share]:
        if 0 in self.outline.counts:
            return []
        wanted, seeded = tuple(request.wanted), tuple(request.seeds)
        launches = self.adjoint(wanted, seeded)
        arguments = AdjointArguments(self, request)
        for kernel, uses in launches:
            values = [getattr(arguments, kind)(index, detail) for kind, index, detail in uses]
            if self._may_crowd and (places := crowds.find_crowded(self, kernel, uses, values)):
                gathers = tuple(uses[place][1] for place in places)
                wide, its_uses = self.adjoint(wanted, seeded, gathers)[-1]
                crowds.launch(self, wide, its_uses, values, places)
            else:
                self.launch(kernel, values)
        return arguments.shares()

    def launch(self, kernel: Kernel, arguments: list[Any]) -> None:
        """Runs a map over this call's domain."""
        domain = self.domain
        if not self.options.get("resize"):
            if kernel not in self._launchers:
                self._launchers[kernel] = scatters.Launcher(kernel, {"domain": domain})
            return self._launchers[kernel].launch(arguments)
        _, shape, *_ = _core._outline_call(kernel, False, *arguments, domain=domain, resize=True)
        if shape != self.outline.shape:
            raise GradientError(
                f"cannot differentiate {self.name}: an input that is resized is larger than the "
                "outputs, and domain= has slices; resize it in a call of its own"
            )
        kernel(*arguments, domain=domain, resize=True)
