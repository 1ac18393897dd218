"""A kernel call as an operation: what it reads and writes, and how its adjoint is launched."""

from __future__ import annotations

import copy
import weakref
from typing import Any, NamedTuple

import numpy as np

from pystream import _core
from pystream._core import GradientError, Kernel, Stream
from pystream._gradients import folds
from pystream._gradients.checkpoints import HostData
from pystream._gradients.cotangents import Region, float_fields
from pystream._gradients.memory import Use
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
        # Atomics on integers may hand out other places the second time.
        self.repeats_itself = not kernel._prints and not any(
            role == "vout" or (role == "scatter" and dtype.kind not in "fc")
            for role, dtype in zip(self.roles, self.dtypes, strict=True)
        )
        self.dependents: dict[tuple[int, ...], tuple[int, ...]] = {}
        self.adjoints: dict[Any, Any] = {}
        self.terms: Kernel | None = None


_facts: weakref.WeakKeyDictionary[Kernel, Facts] = weakref.WeakKeyDictionary()


def facts_of(kernel: Kernel) -> Facts:
    facts = _facts.get(kernel)
    if facts is None:
        facts = _facts[kernel] = Facts(kernel)
    return facts


class KernelCall:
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
        self.can_replay = self.facts.repeats_itself
        self._plans: dict[tuple[int, ...], Plan] = {}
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

    @property
    def name(self) -> str:
        return f"kernel '{self.kernel.name}'"

    def run(self, arguments: list[Any]) -> dict[int, Any]:
        facts = self.facts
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
        if wanted not in self._plans:
            self._plans[wanted] = self._make_plan(wanted)
        return self._plans[wanted]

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
        needs_terms = self.facts.is_fold and folds.needs_terms(self.kernel, dependents)
        before = [i for i in self.reads if needs_terms or uses & {("value", i), ("work", i)}]
        return Plan(dependents, before, [index for kind, index in uses if kind == "result"])

    def adjoint(self, wanted: tuple[int, ...], seeded: tuple[int, ...]) -> Any:
        key = wanted, seeded, len(self.outline.shape)
        if key not in self.facts.adjoints:
            self.facts.adjoints[key] = _core._adjoint(self.kernel, *key)
        return self.facts.adjoints[key]

    def pull_back(self, request: Request) -> list[Share]:
        if 0 in self.outline.counts:
            return []
        launches = self.adjoint(tuple(request.wanted), tuple(request.seeds))
        arguments = _AdjointArguments(self, request)
        for kernel, uses in launches:
            self.launch(kernel, [getattr(arguments, kind)(*rest) for kind, *rest in uses])
        return arguments.shares()

    def launch(self, kernel: Kernel, arguments: list[Any]) -> None:
        """Runs a map over this call's domain."""
        domain = self.outline.region or self.outline.shape
        if not self.options.get("resize"):
            return scatters.launch(kernel, arguments, {"domain": domain})
        _, shape, *_ = _core._outline_call(kernel, False, *arguments, domain=domain, resize=True)
        if shape != self.outline.shape:
            raise GradientError(
                f"cannot differentiate {self.name}: an input that is resized is larger than the "
                "outputs, and domain= has slices; resize it in a call of its own"
            )
        kernel(*arguments, domain=domain, resize=True)


class _AdjointArguments:
    """A method for each kind of an adjoint's parameters. See csrc/python/kernel/adjoints.c."""

    def __init__(self, call: KernelCall, request: Request) -> None:
        self._call, self._request, self._outline = call, request, call.outline
        self._cotangents = request.way.cotangents
        self._device = next(iter(request.seeds.values())).device
        self._made: dict[tuple[str, int], Stream] = {}
        self._shares: dict[int, Stream] = {}
        # The launch must not add to a cotangent that it reads, or that it adds to already.
        self._busy = {
            use.memory
            for index, use in request.step.targets.items()
            if use.memory in self._cotangents.buffers or index not in call.erases
        }
        self._seeds = self._fold_seeds() if call.facts.is_fold else request.seeds

    def _fold_seeds(self) -> dict[int, Stream]:
        call, seeds = self._call, self._request.seeds
        terms = None
        if folds.needs_terms(call.kernel, seeds):
            call.facts.terms = call.facts.terms or _core._map_of_fold(call.kernel)
            values = [
                self._request.before(index) if index in call.reads else None
                for index in range(len(call.facts.roles))
            ]
            options: Any = {key: call.options.get(key) for key in ("domain", "resize")}
            found = call.facts.terms(*values, **options)
            found = found if type(found) is tuple else (found,)
            terms = dict(zip(call.facts.results, found, strict=True))
        return {index: folds.spread(call, index, seed, terms) for index, seed in seeds.items()}

    def _zeros(self, shape: tuple[int, ...], dtype: Any) -> Stream:
        return _core.zeros(shape, dtype, device=self._device)

    def value(self, index: int, dtype: DType) -> Any:
        if index in self._call.reads:
            return self._request.before(index)
        like = self._request.step.targets.get(index)  # An output that was allocated starts as zero.
        if like is None:
            return np.zeros((), dtype)
        return self._zeros(like.layout.twin.shape[len(self._outline.shape) :], dtype)

    def work(self, index: int, dtype: DType) -> Stream | None:
        return self._request.before(index).copy() if index in self._call.reads else None

    def result(self, index: int, _: DType) -> Any:
        return self._request.after(index)

    def seed(self, index: int, dtype: DType) -> Stream:
        seed = self._seeds[index]
        return seed if seed.dtype is dtype else seed.astype(carrier(seed.dtype, dtype), copy=False)

    def shape(self, _: int, dtype: DType) -> Stream:
        return self._zeros((), dtype)._broadcast(self._outline.shape)

    def claims(self, index: int, count: int) -> Stream:
        if ("claims", index) not in self._made:
            rank = self._call.facts.declarations[index].count("[")
            shape = (*self._call.forms[index][0][:rank], count)
            self._made["claims", index] = self._zeros(shape, "uint64")
        return self._made["claims", index]

    def gradient(self, index: int, dtype: DType) -> Stream | None:
        role, use = self._call.facts.roles[index], self._request.wanted.get(index)
        if use is None and role not in ("gather", "scatter"):
            return None
        if ("gradient", index) not in self._made:
            make = {"gather": self._of_gather, "scatter": self._of_scatter}.get(role)
            dtype = carrier(self._call.forms[index][2], dtype)
            self._made["gradient", index] = (make or self._of_instances)(index, use, dtype)
        return self._made["gradient", index]

    def _claim(self, use: Use | None, dtype: DType) -> bool:
        """Whether the launch may work on the cotangent itself, and not on a share of it."""
        if use is None or use.memory in self._busy:
            return False
        self._busy.add(use.memory)
        return use.layout.twin.dtype == dtype and not use.layout.repeats

    def _of_gather(self, index: int, use: Any, dtype: DType) -> Stream:
        if self._claim(use, dtype):
            return self._cotangents.running(use)
        share = self._shares[index] = self._zeros(self._call.forms[index][0], dtype)
        return share

    def _of_scatter(self, index: int, use: Use | None, dtype: DType) -> Stream:
        seed = self._seeds.get(index)
        shape = self._call.forms[index][0]
        share = self._zeros(shape, dtype) if seed is None else seed.astype(dtype)
        if use is not None:
            self._shares[index] = share
        return share

    def _of_instances(self, index: int, use: Any, dtype: DType) -> Stream:
        own_shape, rank, _ = self._call.forms[index]
        shape = self._outline.shape + own_shape[rank:]
        # An element with arrays in it may be written only in part.
        if dtype.names or "[" in self._call.facts.declarations[index] or self._is_resized(index):
            share = self._shares[index] = self._zeros(shape, dtype)
            return share
        is_alike = shape == own_shape and self._outline.region is None
        if is_alike and self._cotangents.is_first(use) and self._claim(use, dtype):
            return self._cotangents.first(use)
        share = self._shares[index] = _core.empty(shape, dtype, device=self._device)
        return share

    def _is_resized(self, index: int) -> bool:
        if not self._call.options.get("resize"):
            return False
        shape, rank, _ = self._call.forms[index]
        pairs = zip(shape[:rank][::-1], self._outline.shape[::-1], strict=False)
        return any(extent not in (1, full) for extent, full in pairs)

    def shares(self) -> list[Share]:
        """Call it after the launches."""
        shares = []
        for index, share in self._shares.items():
            role, use = self._call.facts.roles[index], self._request.wanted.get(index)
            if use is None:
                continue
            if role == "scatter":
                self._cotangents.clear(use)
            if role in ("gather", "scatter"):
                shares.append(Share(index, share))
            elif self._is_resized(index):
                shares.append(Share(index, _undo_resize(share, *self._call.forms[index][:2])))
            else:
                shares.append(Share(index, share, self._outline.region or None))
        return shares


def carrier(given: DType, scalar: DType) -> DType:
    """The dtype of a stream that stands for `given`, where a kernel takes `scalar`."""
    if given.names:
        return given if _same_leaves(given, scalar) else scalar
    return np.result_type(scalar, np.complex64) if given.kind == "c" else scalar


def _same_leaves(a: DType, b: DType) -> bool:
    if a.base.names is None or b.base.names is None:
        return a == b
    return all(_same_leaves(a.base[name], b.base[name]) for name in a.base.names)


def _undo_resize(share: Stream, shape: tuple[int, ...], rank: int) -> Stream:
    """Adds each position's share to the element that it read."""
    full = share.shape[: share.ndim - len(shape) + rank]
    total = _core.zeros((1,) * (len(full) - rank) + shape, share.dtype, device=share.device)
    places = np.ix_(*(np.arange(n) * had // n for n, had in zip(full, total.shape, strict=False)))
    for target, values in float_fields(total, share):
        for part in ("real", "imag")[: 1 + (target.dtype.kind == "c")]:
            np.add.at(getattr(target, part), places, getattr(values, part))
    return total
