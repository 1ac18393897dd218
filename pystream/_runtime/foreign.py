"""Other libraries' arrays as streams, with no copy.

A stream is told the CUDA stream in which its library works, and keeps in order with that. Where
that is not known, or may change, it keeps in order with every stream of the GPU.
"""

import atexit
import functools
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from pystream import _core
from pystream._core import ArgumentError, Stream

DEFAULT_STREAM, EVERY_STREAM = 1, -1
_HOST_KINDS = (1, 3, 11)  # DLPack's CPU, and the pinned memory of CUDA and ROCm.
_CUDA_KINDS = (2, 13)  # Its own memory, and managed memory.
_REFUSALS = (BufferError, RuntimeError, TypeError, ValueError)

_capturing_cupy_streams: dict[_core.Device, object] = {}

# A program that leaves its results to another library may never wait in pystream.
atexit.register(_core._raise_late_faults)


def _library_of(kind: type) -> set[str]:
    return {(base.__module__ or "").partition(".")[0] for base in kind.__mro__}


def _is_immutable(array: Any) -> bool:
    """JAX's capsules do not say so."""
    return not _library_of(type(array)).isdisjoint(("jax", "jaxlib"))


def _refuse(array: Any, problem: object) -> ArgumentError:
    return ArgumentError(f"cannot use the {type(array).__name__}: {problem}")


def _plain_tensor(tensor: Any, is_written: bool) -> Any:
    """The tensor with its values as they lie in memory. PyTorch is told if they are to change."""
    torch = sys.modules["torch"]
    if tensor.requires_grad:
        if torch.is_grad_enabled():
            raise _refuse(
                tensor,
                "it requires a gradient, and a kernel would cut it from its graph; make it an "
                "argument of a pystream.torch.function, pass its detach(), or call inside "
                "torch.no_grad()",
            )
        tensor = tensor.detach()
    if tensor.is_conj() or tensor.is_neg():
        if is_written:
            raise _refuse(tensor, "it is a conjugated view, which cannot be written in place")
        return tensor.resolve_conj().resolve_neg()
    if is_written:  # A backward pass that has saved its old values must raise.
        torch.autograd.graph.increment_version(tensor)
    return tensor


@functools.cache
def _torch_stream(ordinal: int, handle: int) -> Any:
    """The current one, which is slow to ask for."""
    return sys.modules["torch"].cuda.current_stream(ordinal)


def _stream_over_cuda_tensor(tensor: Any, is_read_only: bool) -> Stream:
    torch, ordinal = sys.modules["torch"], tensor.get_device()
    handle = torch._C._cuda_getCurrentRawStream(ordinal)
    try:
        capsule = torch.utils.dlpack.to_dlpack(tensor)
    except _REFUSALS as error:
        raise _refuse(tensor, error) from error
    # If it was made in another stream, that one must not reuse its memory too soon.
    tensor.record_stream(_torch_stream(ordinal, handle))
    return _core._import_capsule(capsule, handle, is_read_only)


def _borrow_tensor(tensor: Any, is_written: bool) -> Any:
    tensor = _plain_tensor(tensor, is_written)
    if tensor.is_cuda:
        return _stream_over_cuda_tensor(tensor, is_read_only=False)
    return _borrow_by_dlpack(tensor, is_written)


def read_only_stream(tensor: Any) -> Stream:
    """For a caller that answers for the tensor's gradient, and for its values not changing."""
    tensor = _plain_tensor(tensor.detach(), is_written=False)
    if tensor.is_cuda:
        return _stream_over_cuda_tensor(tensor, is_read_only=True)
    return _stream_by_dlpack(tensor, is_read_only=True)


def _capsule(array: Any, **options: int) -> object:
    try:
        try:
            return array.__dlpack__(**options, max_version=(1, 0))
        except TypeError:  # The standard says to try again so, for an older producer.
            return array.__dlpack__(**options)
    except _REFUSALS as error:
        raise _refuse(array, error) from error


def _is_on_host(array: Any) -> bool:
    kind, number = array.__dlpack_device__() if hasattr(array, "__dlpack_device__") else (1, 0)
    if kind not in _HOST_KINDS and kind not in _CUDA_KINDS:
        raise ArgumentError(
            f"expected data in the memory of the host or of an NVIDIA GPU, got a "
            f"{type(array).__name__} on DLPack device {int(kind), int(number)}; move it to the CPU "
            "first"
        )
    return kind in _HOST_KINDS


def _stream_by_dlpack(array: Any, is_read_only: bool = False) -> Stream:
    is_read_only = is_read_only or _is_immutable(array)
    if _is_on_host(array):
        return _core._import_capsule(_capsule(array), 0, is_read_only, _core.device("native"))
    capsule = _capsule(array, stream=DEFAULT_STREAM)
    return _core._import_capsule(capsule, EVERY_STREAM, is_read_only)


def _borrow_by_dlpack(array: Any, is_written: bool) -> Any:
    if not _is_on_host(array):
        return _stream_by_dlpack(array)
    if not is_written and (hasattr(array, "__array__") or hasattr(array, "__array_interface__")):
        return array
    try:
        view = np.from_dlpack(array)
    except _REFUSALS as error:
        raise _refuse(array, error) from error
    if is_written and (_is_immutable(array) or not view.flags.writeable):
        # Before NumPy 2.1 every such view is read-only, unlike a tensor's own.
        if "torch" in _library_of(type(array)):
            return array.numpy()
        raise _refuse(array, "it is read-only, and so cannot be an output")
    return view


def _stream_by_interface(array: Any, lasts: bool = False) -> Stream:
    try:
        about = array.__cuda_array_interface__
        dtype, shape = np.dtype(about["typestr"]), tuple(about["shape"])
        address, is_read_only = about["data"]
    except (*_REFUSALS, LookupError) as error:
        raise _refuse(array, f"its __cuda_array_interface__ failed with {error!r}") from error
    if about.get("mask") is not None or dtype.kind not in "biufc" or not dtype.isnative:
        raise _refuse(
            array, f"expected numbers with no mask, in the host's byte order; it has {dtype}"
        )
    dense = (dtype.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    strides = tuple(about.get("strides") or dense)
    if len(strides) != len(shape):
        raise _refuse(array, f"its shape, {shape}, does not match its strides, {strides}")
    queue = EVERY_STREAM if lasts else about.get("stream") or EVERY_STREAM
    return _core._import_address(array, address or 0, dtype, shape, strides, queue, is_read_only)


def keep_capturing_stream(stream: Stream) -> None:
    """Only the next call learns that a capture has ended, and it asks the capture's CUDA stream.

    So if that is CuPy's, which destroys those that are dropped, it must last until then.
    """
    handle = _core._capturing_queue(stream)
    if handle and "cupy" in sys.modules:
        current = sys.modules["cupy"].cuda.get_current_stream()
        if current.ptr == handle:
            _capturing_cupy_streams[stream.device] = current


def _borrow_from_cupy(array: Any, is_written: bool) -> Stream:
    stream = _stream_by_interface(array)
    keep_capturing_stream(stream)
    return stream


def _borrow_from_another(array: Any, is_written: bool) -> Any:
    if hasattr(array, "__dlpack__"):
        return _borrow_by_dlpack(array, is_written)
    return (
        _stream_by_interface(array, lasts=True)
        if hasattr(array, "__cuda_array_interface__")
        else array
    )


@functools.cache
def _borrower(kind: type) -> Callable[[Any, bool], Any]:
    library = _library_of(kind)
    if "torch" in library:
        torch = sys.modules["torch"]
        table = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)
        _core._know_tensors(
            torch.Tensor, table, _torch_stream, torch.autograd.graph.increment_version
        )
        return _borrow_tensor
    return (
        _borrow_from_cupy
        if "cupy" in library and not sys.modules["cupy"].cuda.runtime.is_hip
        else _borrow_from_another
    )


def borrow(array: Any, is_written: bool) -> Any:
    """For the length of one call: a stream if it is on a GPU, and else what NumPy can read."""
    kind: type = type(array)
    return _borrower(kind)(array, is_written)


def on_host(array: Any) -> Any:
    """What NumPy can read, where only the host's data will do."""
    readable = borrow(array, False)
    if isinstance(readable, Stream):
        raise ArgumentError(
            f"expected data in the host's memory, got a {type(array).__name__} on "
            f"{readable.device.name}; move it to the CPU first"
        )
    return readable


def from_dlpack(array: Any, /) -> Stream:
    """A stream over another library's array, with no copy.

    It takes anything with `__dlpack__` or `__cuda_array_interface__`. The stream is on the `cuda`
    device that holds the array, or on the native device if the host does. Each side sees the
    other's writes in the order of the calls, and either may let go first.
    """
    if isinstance(array, Stream):
        return array[...]
    if "torch" in _library_of(type(array)):
        if array.is_conj() or array.is_neg():
            raise _refuse(array, "it is a conjugated view; pass its resolve_conj().resolve_neg()")
        array = _plain_tensor(array, is_written=False)
    if hasattr(array, "__dlpack__"):
        return _stream_by_dlpack(array)
    if hasattr(array, "__cuda_array_interface__"):
        return _stream_by_interface(array, lasts=True)
    raise ArgumentError(
        "expected an array with __dlpack__ or __cuda_array_interface__, got "
        f"{type(array).__name__}; ps.stream copies other data"
    )
