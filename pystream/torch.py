"""Kernels as differentiable operators of PyTorch.

Every call goes through two custom operators, one for each direction, which torch.compile treats
as opaque. Those take only tensors and constants. So the rest of a call is found by a key, and its
pullback by a token: a tensor that PyTorch keeps for as long as the way back may be taken.
"""

from __future__ import annotations

import functools
import importlib
import itertools
import uuid
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

import pystream as ps
from pystream import _core
from pystream._gradients.kept import hold
from pystream._gradients.memory import frozen
from pystream._runtime import foreign

try:
    torch: Any = importlib.import_module("torch")
except ImportError as error:
    raise ImportError(
        "pystream.torch needs PyTorch; pip install 'pystream-brook[torch]'", name="torch"
    ) from error

__all__ = ["function"]

_trees = torch.utils._pytree
_ALIGNMENT = 16  # In bytes. Compiled code takes it for granted.
# Keys enter PyTorch's caches on disk, where another process must not mistake them for its own.
_PROCESS = uuid.uuid4().hex
_serials = itertools.count()

_operators: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
_calls: weakref.WeakValueDictionary[str, _Call] = weakref.WeakValueDictionary()
_compiled_calls: set[_Call] = set()  # Compiled code may use their keys at any time.
_pullbacks: dict[int, tuple[Callable[..., Any], list[Any]]] = {}


# Between tensors and streams


def _device_of(tensors: Sequence[Any]) -> ps.Device:
    for tensor in tensors:
        if tensor.is_cuda:
            return ps.device(f"cuda:{tensor.device.index}")
    return ps.device("native")


def _as_stream(tensor: Any) -> ps.Stream:
    return frozen(foreign.read_only_stream(tensor))


def _is_fit_to_lend(stream: ps.Stream) -> bool:
    """An operator's result must be dense and aligned, and not in an argument's memory."""
    if stream.device.backend == "cuda":
        _, address, strides, is_argument = _core._export(stream, foreign.DEFAULT_STREAM, True)
    elif (view := _core._host_view(stream)) is not None:
        address, is_argument = view.ctypes.data, False
        strides = tuple(stride // view.itemsize for stride in view.strides)
    else:
        return False
    dense = 1
    for extent, stride in zip(reversed(stream.shape), reversed(strides), strict=True):
        if extent > 1 and stride != dense:
            return False
        dense *= extent
    return not is_argument and address % _ALIGNMENT == 0


def _give_away(streams: list[ps.Stream]) -> list[Any]:
    """Empties the list, and gives tensors whose memory nothing else can reach.

    Memory that outlasts its place in the list is that of another result, or of a buffer that the
    user keeps, and the next call might overwrite.
    """
    tensors = []
    while streams:
        stream = streams.pop(0)
        stream = stream if _is_fit_to_lend(stream) else stream.copy()
        tensor, owner = torch.from_dlpack(stream), weakref.ref(_core._base(stream))
        del stream
        tensors.append(tensor if owner() is None else tensor.clone())
    return tensors


def _conjugate(stream: Any) -> Any:
    """PyTorch's complex gradients are the conjugates of pystream's and JAX's."""
    return np.conjugate(stream) if stream.dtype.kind == "c" else stream


def _layouts(tensors: Sequence[Any]) -> list[Any]:
    return [(tensor.data_ptr(), tensor.stride()) for tensor in tensors]


def _torch_dtype(dtype: np.dtype[Any]) -> Any:
    return torch.from_numpy(np.empty(0, dtype)).dtype


# A call


def _name_of(f: object) -> str:
    return getattr(f, "__name__", type(f).__name__)


def _new_key(f: object) -> str:
    return f"{_name_of(f)} {next(_serials)} {_PROCESS}"


class _Call:
    """A function with all of its arguments but the tensors."""

    def __init__(self, f: Callable[..., Any], leaves: list[Any], tree: Any) -> None:
        self.f, self.tree = f, tree
        self.name = _name_of(f)
        self.places = [i for i, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]
        self.leaves = [None if isinstance(leaf, torch.Tensor) else _known(leaf) for leaf in leaves]
        self.is_grad_enabled = torch.is_grad_enabled()
        self.wanted = [
            index
            for index, place in enumerate(self.places)
            if self.is_grad_enabled and leaves[place].requires_grad
        ]
        self.arrays = {  # As they are now, since the way back may have to run f again.
            place: hold(leaf)
            for place, leaf in enumerate(leaves)
            if self.wanted and isinstance(leaf, ps.Stream | np.ndarray)
        }
        self.result_tree: Any = None
        self.promised: list[tuple[tuple[int, ...], np.dtype[Any]]] | None = None
        self.key = _new_key(f)
        _calls[self.key] = self

    def run(self, streams: list[ps.Stream], device: ps.Device) -> Any:
        """The results as a flat tuple, and their pullback to the wanted streams."""

        def flat(*chosen: ps.Stream) -> tuple[ps.Stream, ...]:
            leaves = list(self.leaves)
            for index, stream in [*enumerate(streams), *zip(self.wanted, chosen, strict=True)]:
                leaves[self.places[index]] = stream
            args, kwargs = _trees.tree_unflatten(leaves, self.tree)
            results, self.result_tree = _trees.tree_flatten(self.f(*args, **kwargs))
            return tuple(self._checked(result, device) for result in results)

        # With gradients off, a parameter that f closes over would be cut from its graph unnoticed.
        with device, torch.set_grad_enabled(self.is_grad_enabled):
            return ps.vjp(flat, *(streams[index] for index in self.wanted))

    def _checked(self, result: Any, device: ps.Device) -> ps.Stream:
        is_stream = isinstance(result, ps.Stream)
        if not (is_stream or isinstance(result, np.ndarray | np.generic | int | float | complex)):
            raise ps.ArgumentError(
                f"{self.name}: expected it to return streams, got {type(result).__name__}"
            )
        stream = (
            result if is_stream and result.device is device else ps.stream(result, device=device)
        )
        if stream.dtype.names:
            raise ps.ArgumentError(f"{self.name}: PyTorch has no structs; return each field")
        return stream

    def run_on(self, tensors: Sequence[Any]) -> Any:
        streams = [_as_stream(tensor) for tensor in tensors]
        results, pullback = self.run(streams, _device_of(tensors))
        found = [(result.shape, result.dtype) for result in results]
        if self.promised not in (None, found):
            raise ps.ShapeError(
                f"{self.name}: torch.compile needs results whose shapes do not depend on data, but "
                f"they were {self.promised} and are now {found}; use torch.compiler.disable on it"
            )
        return [*results], pullback

    def pullback_anew(self, tensors: Sequence[Any]) -> Any:
        for place, held in self.arrays.items():
            self.leaves[place] = held.recall(None).copy()
        return self.run_on(tensors)[1]

    def rehearse(self, tensors: Sequence[Any]) -> None:
        """Learns the results' shapes without data, by a call on stand-ins.

        Fusion drops launches whose results are unused, so as a rule no kernel is run or built.
        """
        device = _device_of(tensors)

        @ps.fuse
        def note_shapes() -> None:
            results, _ = self.run([_stand_in(tensor, device) for tensor in tensors], device)
            self.promised = [(result.shape, result.dtype) for result in results]

        device.sync()  # An earlier fault must not be taken for one of the stand-ins'.
        try:
            note_shapes()
            device.sync()
        except (ps.BoundsError, ps.AssertError) as fault:
            if self.promised is None:
                raise ps.ShapeError(
                    f"{self.name}: torch.compile needs its results' shapes, and it fails on floats "
                    "that are 1 and integers that are 0; use torch.compiler.disable on it"
                ) from fault


def _known(value: Any) -> Any:
    """Asking for a symbolic number's value makes torch.compile keep to that value."""
    for symbolic, plain in (torch.SymInt, int), (torch.SymFloat, float), (torch.SymBool, bool):
        if isinstance(value, symbolic):
            return plain(value)
    return value


def _stand_in(tensor: Any, device: ps.Device) -> ps.Stream:
    """Zero is a safe index, and one a safe divisor."""
    name = str(tensor.dtype).removeprefix("torch.")
    if name not in np.sctypeDict:
        raise ps.ArgumentError(f"NumPy has no {name}; convert the tensor to float32")
    shape = [int(extent) for extent in tensor.shape]
    return ps.full(shape, int(np.dtype(name).kind in "fc"), name, device=device)


# The two operators


def _forward(key: str, tensors: list[Any]) -> list[Any]:
    """The results, and then the token."""
    call = _calls[key]
    results, pullback = call.run_on(tensors)
    serial = next(_serials)
    token = np.array([serial])
    if call.wanted:
        _pullbacks[serial] = pullback, _layouts(tensors)
        weakref.finalize(token, _pullbacks.pop, serial)
    del pullback  # If it is not needed, it must not make a result be copied.
    return [*_give_away(results), torch.from_numpy(token)]


def _forward_without_data(key: str, tensors: list[Any]) -> list[Any]:
    call = _calls[key]
    _compiled_calls.add(call)
    with torch.utils._python_dispatch._disable_current_modes():
        if call.promised is None:
            call.rehearse(tensors)
        results = [(shape, _torch_dtype(dtype)) for shape, dtype in call.promised or ()]
    like = next((tensor for tensor in tensors if tensor.is_cuda), tensors[0])
    token = like.new_empty(1, dtype=torch.int64, device="cpu")
    return [*(like.new_empty(shape, dtype=dtype) for shape, dtype in results), token]


def _backward(key: str, token: Any, tensors: list[Any], cotangents: list[Any]) -> list[Any]:
    """The gradients of the wanted tensors."""
    pullback, layouts = _pullbacks.get(int(token), (None, None))
    # PyTorch may have moved or recomputed what it saved, and reused the memory that was read.
    if pullback is None or layouts != _layouts(tensors):
        pullback = _calls[key].pullback_anew(tensors)
    seeds = tuple(c if c is None else _conjugate(_as_stream(c)) for c in cotangents)
    with _device_of(tensors):
        return _give_away([_conjugate(gradient) for gradient in pullback(seeds)])


def _backward_without_data(key: str, token: Any, tensors: list[Any], _: list[Any]) -> list[Any]:
    return [tensors[index].new_empty(tensors[index].shape) for index in _calls[key].wanted]


def _define(name: str, parameters: str, with_data: Any, without_data: Any) -> Any:
    # A replay would leave out the Python that keeps pullbacks.
    tags = [torch.Tag.cudagraph_unsafe]
    torch.library.define(f"pystream::{name}", f"({parameters}) -> Tensor[]", tags=tags)
    torch.library.impl(f"pystream::{name}", "default", with_data)
    torch.library.register_fake(f"pystream::{name}", without_data)
    return getattr(torch.ops.pystream, name).default


_forward_operator = _define("forward", "str key, Tensor[] tensors", _forward, _forward_without_data)
_backward_operator = _define(
    "backward",
    "str key, Tensor token, Tensor[] tensors, Tensor?[] cotangents",
    _backward,
    _backward_without_data,
)


# Autograd


class _Forward(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(call: _Call, *tensors: Any) -> tuple[Any, ...]:
        return tuple(_forward_operator(call.key, tensors))

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], outputs: tuple[Any, ...]) -> None:
        context.call = inputs[0]
        # The pullback reads the tensors where they lie, so PyTorch must raise if they change.
        context.save_for_backward(outputs[-1], *inputs[1:])
        context.set_materialize_grads(False)

    @staticmethod
    def backward(context: Any, *cotangents: Any) -> tuple[Any, ...]:
        call = context.call
        # Inside torch.func, a tensor does not say whether the code outside needs its gradient.
        needed = {index for index, needs in enumerate(context.needs_input_grad[1:]) if needs}
        if not needed.issubset(call.wanted):
            raise ps.GradientError(
                f"{call.name}: it was called under torch.func with a tensor whose gradient is "
                "wanted only outside; make that an argument of the transform too"
            )
        gradients = _Backward.apply(call, *context.saved_tensors, *cotangents[:-1])
        by_index = dict(zip(call.wanted, gradients, strict=True))
        return None, *map(by_index.get, range(len(call.places)))


class _Backward(torch.autograd.Function):  # type: ignore[misc]
    """PyTorch's once_differentiable would miss that gradients depend on the arguments."""

    @staticmethod
    def forward(call: _Call, token: Any, *rest: Any) -> tuple[Any, ...]:
        count = len(call.places)
        return tuple(_backward_operator(call.key, token, rest[:count], rest[count:]))

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], outputs: tuple[Any, ...]) -> None:
        context.name = inputs[0].name

    @staticmethod
    def backward(context: Any, *cotangents: Any) -> NoReturn:
        raise ps.GradientError(f"{context.name}: a gradient of a gradient is not supported")


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _apply(key: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    leaves, tree = _trees.tree_flatten((args, kwargs))
    call = _Call(_operators[key].__wrapped__, leaves, tree)
    if not call.places:
        raise ps.ArgumentError(f"{call.name}: expected a tensor among the arguments")
    if torch.compiler.is_exporting():
        raise ps.ArgumentError(f"{call.name}: torch.export cannot save a function of kernels")
    *results, _ = _Forward.apply(call, *(leaves[place] for place in call.places))
    return _trees.tree_unflatten(results, call.result_tree)


def function(f: Callable[..., Any], /) -> Callable[..., Any]:
    """A kernel, or a Python function of kernels, as a differentiable function of tensors.

    `f` gets a read-only stream over each tensor, and other arguments as they are. The streams that
    it returns, alone or in tuples, lists and dicts, become tensors. It must depend on nothing that
    changes but its arguments, since PyTorch may repeat or merge calls.
    """
    if not callable(f):
        raise ps.ArgumentError(f"expected a kernel or a function, got {type(f).__name__}")

    # torch.compile tells functions apart by their code and the constants that they use, and limits
    # how often it compiles one piece of code. So each operator has its own of both.
    key = _new_key(f)

    @functools.wraps(f, updated=())
    def operator(*args: Any, **kwargs: Any) -> Any:
        return _apply(key, args, kwargs)

    operator.__code__ = operator.__code__.replace(co_name=_name_of(f))  # type: ignore[attr-defined]
    _operators[key] = operator
    return operator
