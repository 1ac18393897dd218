"""The cuda device: kernels on PyTorch's tensors, and what a launch costs there."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import pystream as ps
from benchmarks import Target, check, row, uniform
from benchmarks.trial import Trial

_SOURCE = """
    kernel void saxpy(float a, float x<>, float y<>, out float r<>) { r = a * x + y; }
    kernel void pick(int i<>, float table[], out float r<>) { r = table[i]; }
"""
_ON_STREAMS, _THROUGH_OPENCL, _LOOP_LAUNCHES = "pystream on streams", "pystream through OpenCL", 128


def _cuda() -> ps.Device:
    try:
        return ps.device("cuda")
    except ps.DeviceError as error:
        raise ImportError("there is no cuda device") from error


def _saxpy_on(upload: Callable[[np.ndarray], Any], x: np.ndarray) -> Callable[[], Any]:
    launch = functools.partial(ps.compile(_SOURCE).saxpy, 2, upload(x), upload(x), upload(0 * x))
    check(np.array(launch()[::997].tolist()), 3 * x[::997], 1e-6)
    return launch


def _enter_tensors(trial: Trial, x: np.ndarray) -> None:
    @trial.contestant("pystream", wait=lambda: _cuda().sync())
    def on_tensors() -> Callable[[], Any]:
        import torch

        _cuda()
        return _saxpy_on(lambda array: torch.tensor(array, device="cuda"), x)

    @trial.contestant(_ON_STREAMS, wait=lambda: _cuda().sync())
    def on_streams() -> Callable[[], Any]:
        return _saxpy_on(functools.partial(ps.stream, device=_cuda()), x)


@row("tensors", "saxpy on PyTorch's tensors", gpu=Target(0.95, _ON_STREAMS))
def large_tensors(trial: Trial) -> None:
    x = uniform(trial.size(gpu=2**28))
    trial.describe(f"{x.size:,} float32", bytes_moved=3 * x.nbytes)
    _enter_tensors(trial, x)


@row("small-tensors", "One launch on PyTorch's tensors", gpu=Target(1, "CuPy"))
def small_tensors(trial: Trial) -> None:
    x = uniform(1024)
    trial.describe("1,024 float32")
    _enter_tensors(trial, x)

    @trial.contestant("CuPy")
    def with_cupy() -> Callable[[], Any]:
        import cupy

        saxpy = cupy.ElementwiseKernel(
            "float32 a, float32 x, float32 y", "float32 r", "r = a * x + y"
        )
        launch = functools.partial(saxpy, np.float32(2), *(cupy.array(x) for _ in range(3)))
        check(launch().get(), 3 * x, 1e-6)
        return launch


def _enter_both_back_ends(trial: Trial, prepare: Callable[[ps.Device], Callable[[], Any]]) -> None:
    for name, find in ("pystream", _cuda), (_THROUGH_OPENCL, lambda: ps.device("opencl")):
        enter = trial.contestant(name, wait=lambda find=find: find().sync())
        enter(lambda find=find: prepare(find()))


@row("cuda-wait", "One launch through libcuda, and waiting for it", gpu=Target(1, allowance=12e-6))
def launch_and_wait(trial: Trial) -> None:
    x = uniform(1024)
    trial.describe("1,024 float32")

    def prepare(device: ps.Device) -> Callable[[], Any]:
        launch = _saxpy_on(functools.partial(ps.stream, device=device), x)
        return lambda: (launch(), device.sync())

    _enter_both_back_ends(trial, prepare)


@row(
    "cuda-graph",
    "Fused loop of launches that cannot merge, through libcuda",
    gpu=Target(1, allowance=_LOOP_LAUNCHES * 2e-6),
)
def replayed_loop(trial: Trial) -> None:
    x, pick = uniform(1024), ps.compile(_SOURCE).pick
    trial.describe(f"{_LOOP_LAUNCHES} gathers of 1,024 float32")

    @ps.fuse
    def loop(places: ps.Stream, values: ps.Stream) -> ps.Stream:
        for _ in range(_LOOP_LAUNCHES):
            values = pick(places, values)
        return values

    def prepare(device: ps.Device) -> Callable[[], Any]:
        places = ps.stream(np.roll(np.arange(x.size), 1), "int32", device=device)
        launch = functools.partial(loop, places, ps.stream(x, device=device))
        check(launch().numpy(), np.roll(x, _LOOP_LAUNCHES))
        return launch

    _enter_both_back_ends(trial, prepare)
