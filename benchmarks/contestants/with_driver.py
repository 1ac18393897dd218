"""The OpenCL driver of pystream's device, called from C with nothing between: a launch's floor."""

import contextlib
import ctypes
import os
import subprocess
import tempfile
from ctypes import byref, c_char_p, c_float, c_int32, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import NamedTuple

import numpy as np

import pystream as ps
from benchmarks.contestants.base import Contestant

_SAXPY = b"""
kernel void saxpy(float a, global const float *x, global const float *y, global float *result) {
    size_t i = get_global_id(0);
    result[i] = a * x[i] + y[i];
}
"""
_CL_DEVICE_TYPE_ALL = c_uint64(0xFFFFFFFF)
_CL_DEVICE_NAME = 0x102B
_CL_MEM_COPY_HOST_PTR = c_uint64(1 << 5)
_MOST_HANDLES = 32


class _Buffer(NamedTuple):
    handle: c_void_p
    host: np.ndarray


def _require(status):
    if status != 0:
        raise RuntimeError(f"an OpenCL call returned {status}")


def _create(function, *arguments):
    function.restype = c_void_p
    status = c_int32()
    handle = function(*arguments, byref(status))
    _require(status.value)
    return c_void_p(handle)


def _handles(function, *arguments):
    handles, count = (c_void_p * _MOST_HANDLES)(), c_uint32()
    status = function(*arguments, _MOST_HANDLES, handles, byref(count))
    return [c_void_p(handle) for handle in handles[: count.value]] if status == 0 else []


def _platforms(opencl):
    yield from _handles(opencl.clGetPlatformIDs)
    # Containers often hold NVIDIA's driver without the file that tells the loader of it.
    with contextlib.suppress(OSError):
        look_up = ctypes.CDLL("libnvidia-opencl.so.1").clGetExtensionFunctionAddress
        look_up.restype = ctypes.CFUNCTYPE(c_int32, c_uint32, c_void_p, c_void_p)
        if list_platforms := look_up(b"clIcdGetPlatformIDsKHR"):
            yield from _handles(list_platforms)


def _device_named(opencl, wanted):
    name = ctypes.create_string_buffer(1024)
    for platform in _platforms(opencl):
        for device in _handles(opencl.clGetDeviceIDs, platform, _CL_DEVICE_TYPE_ALL):
            opencl.clGetDeviceInfo(device, _CL_DEVICE_NAME, c_size_t(len(name)), name, None)
            if name.value.decode(errors="replace").strip() == wanted.strip():
                return device
    raise ImportError(f"the OpenCL loader does not list {wanted}")


def _compile_launch_loop():
    source = Path(__file__).with_name("launch_loop.c")
    with tempfile.TemporaryDirectory() as folder:
        library = os.path.join(folder, "launch_loop.so")
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", library], check=True)
        return ctypes.CDLL(library).launch_loop


class DriverAlone(Contestant):
    def __init__(self):
        try:
            self._opencl = opencl = ctypes.CDLL("libOpenCL.so.1")
            self._launch_loop = _compile_launch_loop()
        except OSError as error:
            raise ImportError(f"it needs an OpenCL loader and a C compiler: {error}") from error
        device = _device_named(opencl, ps.device().name)
        self._context = _create(opencl.clCreateContext, None, 1, byref(device), None, None)
        self._queue = _create(opencl.clCreateCommandQueue, self._context, device, c_uint64(0))
        source = byref(c_char_p(_SAXPY))
        program = _create(opencl.clCreateProgramWithSource, self._context, 1, source, None)
        _require(opencl.clBuildProgram(program, 1, byref(device), b"", None, None))
        self._kernel = _create(opencl.clCreateKernel, program, b"saxpy")

    def upload(self, array):
        contents = (_CL_MEM_COPY_HOST_PTR, c_size_t(array.nbytes), c_void_p(array.ctypes.data))
        return _Buffer(_create(self._opencl.clCreateBuffer, self._context, *contents), array)

    def poisoned(self, shape, dtype):
        return self.upload(super().poisoned(shape, dtype))

    def sample(self, result, positions):
        handle, host = result
        read, blocking = self._opencl.clEnqueueReadBuffer, 1
        where = (c_size_t(0), c_size_t(host.nbytes), c_void_p(host.ctypes.data))
        _require(read(self._queue, handle, blocking, *where, 0, None, None))
        return host[positions]

    def repeat(self, launch, count):
        launch(count)

    def sync(self):
        _require(self._opencl.clFinish(self._queue))

    def saxpy(self, a, x, y, result, launches=1):
        calls = (self._opencl.clSetKernelArg, self._opencl.clEnqueueNDRangeKernel)
        buffers = (c_void_p * 3)(x.handle, y.handle, result.handle)
        arguments = (c_float(a), buffers, c_size_t(x.host.size), c_size_t(launches))
        _require(self._launch_loop(*calls, self._queue, self._kernel, *arguments))
