"""Convolution and sampling, after SciPy, from convolve.br and interpolate.br."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import pystream as ps
from pystream import _core
from pystream._language.dtypes import DType
from pystream.lib._common import FLOAT32, FLOAT64, Array, Call, ChoiceError, Data, kernels

# The values in borders.br and interpolate.br.
_NEAREST, _WRAP, _REFLECT, _MIRROR, _FILL = range(5)
_OUTSIDE_CONTINUE, _OUTSIDE_FILL, _OUTSIDE_WRAP = range(3)
_BOUNDARIES = {
    "fill": _FILL,
    "pad": _FILL,
    "wrap": _WRAP,
    "circular": _WRAP,
    "symm": _REFLECT,
    "symmetric": _REFLECT,
}
# How the grid continues, and what becomes of a point beyond its ends.
_SAMPLING_MODES = {
    "constant": (_MIRROR, _OUTSIDE_FILL),
    "nearest": (_NEAREST, _OUTSIDE_CONTINUE),
    "reflect": (_REFLECT, _OUTSIDE_CONTINUE),
    "mirror": (_MIRROR, _OUTSIDE_CONTINUE),
    "wrap": (_MIRROR, _OUTSIDE_WRAP),
    "grid-constant": (_FILL, _OUTSIDE_CONTINUE),
    "grid-mirror": (_REFLECT, _OUTSIDE_CONTINUE),
    "grid-wrap": (_WRAP, _OUTSIDE_CONTINUE),
}
_FLOAT_COUNTS_TO = 2**24
_FINE_STEP = 2**-12  # Of the distance between two elements.


def convolve2d(
    in1: Data, in2: Data, mode: str = "full", boundary: str = "fill", fillvalue: complex = 0
) -> Any:
    """The convolution of an image with a matrix of weights, as `scipy.signal.convolve2d`."""
    with Call("convolve2d", in1, in2) as call:
        call.choice("mode", mode, ["full", "same", "valid"])
        call.choice("boundary", boundary, _BOUNDARIES)
        first, second = call.array("in1", in1), call.array("in2", in2)
        shapes = f"got shapes {first.shape} and {second.shape}"
        if first.ndim != 2 or second.ndim != 2:
            raise ps.ShapeError(f"{call.name}: expected two axes in each input, {shapes}")
        spare = np.subtract(first.shape, second.shape)
        if mode == "valid" and spare.min() < 0:
            if spare.max() > 0:
                raise ps.ShapeError(
                    f"{call.name}: expected one input to fit in the other for 'valid', {shapes}"
                )
            first, second = second, first
        dtype = np.result_type(first.dtype, second.dtype)
        image, weights = call.stream("in1", first, dtype), call.stream("in2", second, dtype)
        reach = np.subtract(weights.shape, 1)
        shape = image.shape + {"full": reach, "same": 0 * reach, "valid": -reach}[mode]
        if image.size == 0 or weights.size == 0:
            return call.result(ps.zeros(shape.clip(0).tolist(), dtype))
        module = kernels("convolve", dtype)
        if mode != "valid":
            corner = reach if mode == "full" else reach - reach // 2
            fill = call.number("fillvalue", fillvalue, dtype)
            padded = ps.empty((shape + reach).tolist(), dtype)
            image = module.convolve_pad(_BOUNDARIES[boundary], fill, corner[::-1], image, padded)
        return call.result(module.convolve_inside(image, weights, ps.empty(shape.tolist(), dtype)))


def map_coordinates(
    input: Data,
    coordinates: Data,
    output: DTypeLike | Array | None = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
) -> Any:
    """Linear interpolation at any coordinates, as `scipy.ndimage.map_coordinates` with `order=1`.

    That is the only order, so it must be passed: the default is SciPy's, and is refused.
    `coordinates` has a row for each axis of `input`. `prefilter` has no effect at this order.
    """
    with Call("map_coordinates", input, coordinates, output) as call:
        if order != 1:
            raise ChoiceError(
                f"{call.name}: expected 'order' to be 1, got {order!r}; only linear interpolation "
                "runs on a device, so pass order=1, or use SciPy on the host"
            )
        call.choice("mode", mode, _SAMPLING_MODES)
        grid = call.stream("input", input)
        points = _points(call, "coordinates", coordinates)
        if points.shape[:1] != (grid.ndim,) or grid.ndim == 0:
            raise ps.ShapeError(
                f"{call.name}: expected 'coordinates' to have a row for each of the "
                f"{grid.ndim} axes of 'input', got shape {points.shape}"
            )
        target = _core._borrow(output, True)
        out: Any = output if isinstance(target, (ps.Stream, np.ndarray)) else None
        wanted = grid.dtype if output is None else output if out is None else target.dtype
        points = points.transpose(*range(1, points.ndim), 0)
        values = _interpolate(call, grid, points, call.dtype("output", wanted), mode, cval)
        return call.result(values, out)


def bilinear(image: Data, points: Data) -> Any:
    """Samples an image as `bilinear` in sampling.br does, at points (x, y) on the last axis.

    x is the column. A point outside takes the value at the nearest edge. The result is a float.
    """
    return _sample("bilinear", 2, image, points)


def trilinear(volume: Data, points: Data) -> Any:
    """Samples a volume, as `bilinear` does an image, at points (x, y, z) on the last axis."""
    return _sample("trilinear", 3, volume, points)


def _sample(name: str, rank: int, data: Data, at: Data) -> Any:
    with Call(name, data, at) as call:
        grid = call.stream("image" if rank == 2 else "volume", data)
        points = _points(call, "points", at)
        if grid.ndim != rank or points.shape[-1:] != (rank,):
            raise ps.ShapeError(
                f"{call.name}: expected data with {rank} axes and points of shape (..., {rank}), "
                f"got shapes {grid.shape} and {points.shape}"
            )
        wanted = grid.dtype if grid.dtype.kind in "fc" else np.promote_types(grid.dtype, FLOAT32)
        return call.result(_interpolate(call, grid, points[..., ::-1], wanted, "nearest", 0))


def _points(call: Call, what: str, data: Data) -> ps.Stream:
    """Without double, integers and Python's numbers are taken as float32, if it can place them."""
    points = call.array(what, data)
    is_loose = points.dtype.kind in "iu" or (points.dtype == FLOAT64 and not hasattr(data, "dtype"))
    if is_loose and points.size and not call.device.supports_double:
        limit = _FLOAT_COUNTS_TO if points.dtype.kind in "iu" else _FLOAT_COUNTS_TO * _FINE_STEP
        if -limit <= points.min() and points.max() <= limit:
            return call.stream(what, points, FLOAT32)
    return call.stream(what, points)


def _interpolate(
    call: Call, grid: ps.Stream, points: ps.Stream, wanted: DType, mode: str, cval: complex
) -> ps.Stream:
    if points.dtype.kind == "c":
        raise ps.ArgumentError(f"{call.name}: expected real coordinates, got {points.dtype}")
    if grid.dtype.kind == "c" and wanted.kind != "c":
        raise ChoiceError(
            f"{call.name}: expected a complex 'output' for {grid.dtype}, got {wanted}"
        )
    values = ps.empty(points.shape[:-1], wanted)
    if values.size == 0:
        return values
    if grid.size == 0:
        raise ps.ShapeError(f"{call.name}: expected something to sample, got shape {grid.shape}")
    if wanted.kind == "c" and grid.dtype.kind != "c":
        grid = grid.astype(np.promote_types(grid.dtype, wanted))
    rounding = {"i": "round", "u": "round", "b": "trunc"}.get(wanted.kind, "")  # As SciPy does.
    # Rounding to an integer would show up the smallest error.
    least = FLOAT64 if rounding and call.device.supports_double else FLOAT32
    sample = np.result_type(least, grid.dtype, points.dtype, wanted)
    module = kernels(
        "interpolate",
        grid.dtype,
        LIB_RESULT=wanted,
        LIB_RANK=grid.ndim,
        LIB_COORDINATE=points.dtype,
        LIB_REAL=np.finfo(sample).dtype,
        LIB_SAMPLE=sample,
        LIB_ROUND=rounding,
    )
    fill = call.number("cval", cval, sample)
    if rounding and mode.endswith("constant") and not np.isfinite(fill):
        raise ChoiceError(f"{call.name}: expected a finite 'cval' for {wanted} output, got {cval}")
    module.interpolate(*_SAMPLING_MODES[mode], fill, grid.shape, grid.reshape(-1), points, values)
    return values
