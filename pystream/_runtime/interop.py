"""Lending streams to other libraries, and sharing OpenCL's handles."""

import importlib
import math
import operator
import sys
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from pystream import _core
from pystream._core import ArgumentError, Device, DeviceError, ShapeError, Stream
from pystream._runtime.foreign import DEFAULT_STREAM, EVERY_STREAM, keep_capturing_stream

_DLPACK_CPU, _DLPACK_CUDA, _DLPACK_OPENCL = 1, 2, 4
_MOST_BYTES = 1 << 59  # Eight axes of this reach still add up within 63 bits.


class _ExportError(DeviceError, BufferError):
    """DLPack's consumers expect a BufferError."""


class DeviceHandles(NamedTuple):
    """The addresses of a device's cl_platform_id, cl_device_id, cl_context and cl_command_queue."""

    platform: int
    device: int
    context: int
    queue: int


class StreamHandles(NamedTuple):
    """The address of a stream's cl_mem, and where its elements lie in that, in bytes."""

    buffer: int
    offset: int
    strides: tuple[int, ...]


def dlpack_device(stream: Stream) -> tuple[int, int]:
    """Stream.__dlpack_device__."""
    if stream.device.kind == "cpu":
        return _DLPACK_CPU, 0
    if stream.device.backend == "cuda":
        return _DLPACK_CUDA, stream.device._ordinal
    return _DLPACK_OPENCL, _core.devices().index(stream.device)


def export_dlpack(
    source: Stream,
    /,
    *,
    stream: object = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> object:
    """Stream.__dlpack__. For the host, NumPy makes the capsule from a view or else a copy."""
    if source.dtype.names is not None:
        raise _ExportError(f"DLPack has no structs; {_by_field(source)}")
    target = tuple(dl_device or dlpack_device(source))
    if target[0] == _DLPACK_CUDA and target == dlpack_device(source):
        return _export_to_cuda(source, stream, bool(max_version and max_version[0]), copy)
    if target != (_DLPACK_CPU, 0):
        raise _ExportError(
            f"DLPack cannot give {source!r} to device {target}; copy it to the host with "
            '.numpy(), or on an NVIDIA GPU work inside `with ps.device("cuda"):`'
        )
    if stream is not None:
        raise _ExportError(f"the host has no queues, so stream must be None, not {stream!r}")
    has_flags = np.lib.NumpyVersion(np.__version__) >= "2.1.0" and max_version and max_version[0]
    version: dict[str, Any] = {"max_version": max_version} if has_flags else {}
    array = None if copy else _core._host_view(source)
    if array is not None:
        source.device.sync()
        return array.__dlpack__(**version)
    if copy is not None and not copy:
        raise _ExportError(f"{source!r} cannot reach the host without a copy; use .numpy()")
    array = source.numpy()
    if copy is None and source.device.kind == "cpu" and version:
        array.flags.writeable = False  # The consumer expects its writes to reach the stream.
    return _core._mark_copied(array.__dlpack__(**version))  # With copy=, NumPy would copy it again.


def _export_to_cuda(source: Stream, queue: object, has_flags: bool, copy: bool | None) -> object:
    if queue is not None and (type(queue) is not int or queue < -1):
        raise _ExportError(f"expected stream= to be the handle of a CUDA stream, got {queue!r}")
    # A consumer says -1 to take the order on itself, but it cannot know where our work is.
    capsule, *_, is_read_only = _core._export(
        source.copy() if copy else source, queue or DEFAULT_STREAM, has_flags
    )
    keep_capturing_stream(source)
    if is_read_only and not has_flags:
        raise _ExportError(
            f"{source!r} is read-only, which this consumer cannot be told; export its copy()"
        )
    return _core._mark_copied(capsule) if copy else capsule


# The interface has no end, so the memory stays as long as the object that consumers refer to.
_interface_loans: dict[int, object] = {}


def cuda_array_interface(source: Stream) -> dict[str, Any]:
    """Stream.__cuda_array_interface__. If it named a stream, CuPy would wait for that."""
    if source.device.backend != "cuda" or source.dtype.names is not None:
        raise AttributeError(
            f"{source!r} has no __cuda_array_interface__: that needs numbers on a cuda device"
        )
    capsule, address, strides, is_read_only = _core._export(source, EVERY_STREAM, True)
    if id(source) not in _interface_loans:
        _interface_loans[id(source)] = capsule
        weakref.finalize(source, _interface_loans.pop, id(source)).atexit = False
    return {
        "version": 3,
        "shape": source.shape,
        "typestr": source.dtype.str,
        "data": (address if source.size else 0, is_read_only),
        "strides": tuple(stride * source.dtype.itemsize for stride in strides),
        "stream": None,
    }


def _by_field(stream: Stream) -> str:
    return f"share one field at a time, as in stream[{(stream.dtype.names or ('',))[0]!r}]"


def device_handles(device: Device) -> DeviceHandles:
    """Device.opencl_handles."""
    return DeviceHandles(*_core._share_device(device))


def stream_handles(stream: Stream) -> StreamHandles:
    """Stream.opencl_handles."""
    if stream.dtype.names is not None:
        raise ArgumentError(f"a struct stream keeps each field apart; {_by_field(stream)}")
    return StreamHandles(*_core._share_stream(stream))


def to_pyopencl(subject: Stream | Device, /) -> Any:
    """A stream as a pyopencl.array.Array over the same memory, or a device as its CommandQueue.

    The array uses that queue, so its work and pystream's run in the order of the calls.
    """
    if not isinstance(subject, Stream | Device):
        raise ArgumentError(f"expected a Stream or a Device, got {type(subject).__name__}")
    cl = importlib.import_module("pyopencl")
    if isinstance(subject, Device):
        return cl.CommandQueue.from_int_ptr(device_handles(subject).queue)
    queue, array_type = to_pyopencl(subject.device), importlib.import_module("pyopencl.array").Array
    buffer, offset, strides = stream_handles(subject)
    data = cl.Buffer.from_int_ptr(buffer)
    return array_type(
        queue, subject.shape, subject.dtype, data=data, offset=offset, strides=strides
    )


def from_opencl(
    source: object,
    shape: int | Sequence[int] | None = None,
    dtype: DTypeLike | None = None,
    *,
    offset: int = 0,
    strides: Sequence[int] | None = None,
    device: Device | int | str | None = None,
) -> Stream:
    """A stream over OpenCL memory of pystream's own context, with no copy.

    `source` is a pyopencl.array.Array, which needs no other argument, or else a PyOpenCL buffer or
    the address of a cl_mem. `offset` and `strides` are in bytes. `dtype` is float32 by default.
    """
    arrays = sys.modules.get("pyopencl.array")
    if arrays is None or not isinstance(source, arrays.Array):
        if shape is None:
            _handle_of(source)
            raise ArgumentError("a buffer has no shape of its own; pass shape and dtype")
        return _adopt(source, _Layout.checked(shape, dtype, offset, strides), device)
    if not (shape is None and dtype is None and strides is None and offset == 0):
        raise ArgumentError(
            "a PyOpenCL array has its own shape, dtype, offset and strides; "
            "to give others, pass its base_data"
        )
    if source.base_data is None:  # An empty array has no buffer.
        return _core.empty(source.shape, source.dtype, device=device)
    source.finish()  # Its work may be in another queue.
    layout = _Layout.checked(source.shape, source.dtype, source.offset, source.strides)
    return _adopt(source.base_data, layout, device)


class _Layout(NamedTuple):
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int

    @staticmethod
    def checked(shape: Any, dtype: Any, offset: Any, strides: Any) -> "_Layout":
        try:
            dtype = np.dtype("float32" if dtype is None else dtype)
            shape = tuple(map(operator.index, shape if np.iterable(shape) else [shape]))
            if strides is None:
                strides = [dtype.itemsize * math.prod(shape[i + 1 :]) for i in range(len(shape))]
            strides, offset = tuple(map(operator.index, strides)), operator.index(offset)
        except TypeError as error:
            raise ArgumentError(f"expected a dtype, and integers for the layout: {error}") from None
        if dtype.kind not in "biufc" or not dtype.isnative:
            raise ArgumentError(
                f"expected a dtype of numbers in the host's byte order, got {dtype}; "
                "take a struct one field at a time, with offset and strides"
            )
        if len(strides) != len(shape) or min(shape, default=0) < 0:
            raise ShapeError(f"shape {shape} and strides {strides} do not describe an array")
        if any(step % dtype.itemsize for step in (offset, *strides)):
            raise ArgumentError(
                f"offset {offset} and strides {strides} are in bytes, and must be multiples of "
                f"{dtype.itemsize} for {dtype}"
            )
        reaches = [offset, math.prod(shape), *shape, *strides, *map(operator.mul, shape, strides)]
        if max(map(abs, reaches)) > _MOST_BYTES:
            raise ShapeError(f"no buffer holds shape {shape} at strides {strides}, offset {offset}")
        return _Layout(dtype, shape, strides, offset)


def _handle_of(source: Any) -> int:
    cl = sys.modules.get("pyopencl")
    if cl is not None and isinstance(source, cl.MemoryObjectHolder):
        return int(source.int_ptr)
    if type(source) is int and 4096 <= source < 1 << 64:
        return source
    raise ArgumentError(
        "expected a PyOpenCL array or buffer, or the address of a cl_mem, got "
        + (repr(source) if isinstance(source, int) else type(source).__name__)
    )


def _adopt(buffer: object, layout: _Layout, device: Device | int | str | None) -> Stream:
    return _core._adopt(device, _handle_of(buffer), buffer, *layout)
