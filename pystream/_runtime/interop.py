"""Sharing memory with other libraries, through DLPack and through OpenCL's handles."""

import importlib
import math
import operator
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from pystream import _core
from pystream._core import ArgumentError, Device, DeviceError, ShapeError, Stream

_DLPACK_CPU, _DLPACK_OPENCL = 1, 4
_DLPACK_HOST_KINDS = (_DLPACK_CPU, 3, 11)  # With the pinned memory of CUDA and ROCm.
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


def import_dlpack(data: Any) -> Any:
    """A NumPy view of a DLPack producer on the host, unless NumPy can read that by itself."""
    name = type(data).__name__
    if hasattr(data, "__dlpack_device__") and data.__dlpack_device__()[0] not in _DLPACK_HOST_KINDS:
        raise ArgumentError(
            f"expected data in the host's memory, got a {name} on DLPack device "
            f"{tuple(map(int, data.__dlpack_device__()))}; move it to the CPU first"
        )
    if hasattr(data, "__array__") or hasattr(data, "__array_interface__"):
        return data
    try:
        return np.from_dlpack(data)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise ArgumentError(f"cannot read the {name} through DLPack: {error}") from error


def dlpack_device(stream: Stream) -> tuple[int, int]:
    """Stream.__dlpack_device__."""
    if stream.device.kind == "cpu":
        return _DLPACK_CPU, 0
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
    """Stream.__dlpack__. NumPy makes the capsule, from a view of the stream or else a copy."""
    if source.dtype.names is not None:
        raise _ExportError(f"DLPack has no structs; {_by_field(source)}")
    if tuple(dl_device or dlpack_device(source)) != (_DLPACK_CPU, 0):
        raise _ExportError(
            f"DLPack can only hand over the host's memory, and cannot give {source!r} to device "
            f"{dl_device or dlpack_device(source)}; copy it to the host with .numpy()"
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
