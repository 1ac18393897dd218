"""The arguments of a kernel's adjoint, and the shares of cotangents that it leaves in them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pystream import _core
from pystream._core import Stream
from pystream._gradients import folds
from pystream._gradients.cotangents import float_fields
from pystream._gradients.memory import Use
from pystream._gradients.tape import Request, Share
from pystream._language.dtypes import DType

if TYPE_CHECKING:
    from pystream._gradients.calls import KernelCall


class GradientForm(NamedTuple):
    """The stream in which an adjoint leaves one argument's gradient."""

    shape: tuple[int, ...]
    dtype: DType
    starts_as_zero: bool = True
    is_alike: bool = False  # It is filled, and has the argument's own shape.


def _form_of(call: KernelCall, index: int, scalar: DType) -> GradientForm:
    own_shape, rank, own = call.forms[index]
    dtype = own if own is scalar else carrier(own, scalar)
    if call.facts.roles[index] in ("gather", "scatter"):
        return GradientForm(own_shape, dtype)
    shape = call.outline.shape + own_shape[rank:]
    # An element with arrays in it may be written only in part.
    if dtype.names or "[" in call.facts.declarations[index] or index in call.resized:
        return GradientForm(shape, dtype)
    return GradientForm(shape, dtype, False, shape == own_shape and call.outline.region is None)


class AdjointArguments:
    """A method for each kind of an adjoint's parameters. See csrc/python/kernel/adjoints.c."""

    def __init__(self, call: KernelCall, request: Request) -> None:
        self._call, self._request, self._outline = call, request, call.outline
        self._cotangents = request.way.cotangents
        self._device = next(iter(request.seeds.values())).device
        self._claims: dict[int, Stream] = {}
        self._gradients: dict[int, Stream] = {}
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
        if folds.needs_terms(call.facts.operators, seeds):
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
        if index not in self._claims:
            rank = self._call.facts.declarations[index].count("[")
            shape = (*self._call.forms[index][0][:rank], count)
            self._claims[index] = self._zeros(shape, "uint64")
        return self._claims[index]

    def gradient(self, index: int, dtype: DType) -> Stream | None:
        if index in self._gradients:
            return self._gradients[index]
        role, use = self._call.facts.roles[index], self._request.wanted.get(index)
        if use is None and role not in ("gather", "scatter"):
            return None
        forms = self._call.gradient_forms
        form = forms.get(index) or forms.setdefault(index, _form_of(self._call, index, dtype))
        if role == "gather":
            gradient = self._of_gather(index, use, form)
        elif role == "scatter":
            gradient = self._of_scatter(index, use, form)
        else:
            gradient = self._of_instances(index, use, form)
        self._gradients[index] = gradient
        return gradient

    def _reserve(self, use: Use | None, dtype: DType) -> bool:
        """Whether the launch may work on the cotangent itself, and not on a share of it."""
        if use is None or use.memory in self._busy:
            return False
        self._busy.add(use.memory)
        return use.layout.twin.dtype == dtype and not use.layout.repeats

    def _of_gather(self, index: int, use: Any, form: GradientForm) -> Stream:
        if self._reserve(use, form.dtype):
            return self._cotangents.running(use)
        share = self._shares[index] = self._zeros(form.shape, form.dtype)
        return share

    def _of_scatter(self, index: int, use: Use | None, form: GradientForm) -> Stream:
        seed = self._seeds.get(index)
        share = self._zeros(form.shape, form.dtype) if seed is None else seed.astype(form.dtype)
        if use is not None:
            self._shares[index] = share
        return share

    def _of_instances(self, index: int, use: Any, form: GradientForm) -> Stream:
        if form.is_alike and self._cotangents.is_first(use) and self._reserve(use, form.dtype):
            return self._cotangents.first(use)
        make = _core.zeros if form.starts_as_zero else _core.empty
        share = self._shares[index] = make(form.shape, form.dtype, device=self._device)
        return share

    def shares(self) -> list[Share]:
        """Call it after the launches."""
        shares: list[Share] = []
        for index, share in self._shares.items():
            role, use = self._call.facts.roles[index], self._request.wanted.get(index)
            if use is None:
                continue
            if role == "scatter":
                self._cotangents.clear(use)
            if role in ("gather", "scatter"):
                shares.append((index, share, None))
            elif index in self._call.resized:
                shares.append((index, _undo_resize(share, *self._call.forms[index][:2]), None))
            else:
                shares.append((index, share, self._outline.region or None))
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
