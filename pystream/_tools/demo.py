"""`pystream demo`: a gather, a scatter and a reduction on an image, each checked against NumPy."""

import statistics
import time
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

import pystream as ps
from pystream._language.shipped import kernel_file
from pystream._tools import demo_image
from pystream._tools.demo_image import WHITE, Image

_Result = TypeVar("_Result")
_LEVELS = WHITE + 1
_REPEATS = 3
_BINOMIAL = np.array([1, 4, 6, 4, 1], dtype=np.float32) / 16
_ROW = "{:<22}{:>12}{:>12}{:>12}{:>10}  {}"


def _numpy_blur(image: Image) -> Image:
    """Down the columns and then along the rows, which is the quick way in NumPy."""
    _, height, width = image.shape
    padded = np.pad(image, ((0, 0), (2, 2), (2, 2)), mode="edge")
    columns: Any = sum(tap * padded[:, i : i + height] for i, tap in enumerate(_BINOMIAL))
    return np.asarray(sum(tap * columns[:, :, i : i + width] for i, tap in enumerate(_BINOMIAL)))


def _numpy_histogram(image: Image) -> NDArray[np.intp]:
    return np.bincount((image + np.float32(0.5)).astype(np.intp).ravel(), minlength=_LEVELS)


def _timed(work: Callable[[], _Result]) -> tuple[_Result, float]:
    start = time.perf_counter()
    result = work()
    ps.sync()
    return result, time.perf_counter() - start


def _steady_seconds(work: Callable[[], object]) -> float:
    return statistics.median(_timed(work)[1] for _ in range(_REPEATS))


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:.2f} ms"


def _compare(
    name: str, on_device: Callable[[], object], in_numpy: Callable[[], Any], tolerance: float
) -> bool:
    """Prints one row of the table, and returns whether the two answers agree."""
    answer, first = _timed(on_device)
    agrees = bool(np.allclose(np.asarray(answer), in_numpy(), rtol=0, atol=tolerance))
    ours, theirs = _steady_seconds(on_device), _steady_seconds(in_numpy)
    times = map(_milliseconds, (first, ours, theirs))
    verdict = "matches NumPy" if agrees else "DIFFERS FROM NUMPY"
    print(_ROW.format(name, *times, f"{theirs / ours:.1f}x", verdict), flush=True)
    return agrees


def _process(image: Image) -> bool:
    kernels, reductions = ps.load(kernel_file("image")), ps.load(kernel_file("reductions"))
    counts = ps.zeros(_LEVELS, "uint32")
    source, upload = _timed(lambda: ps.stream(image))
    blurred = ps.empty_like(source)

    def blur() -> object:
        return kernels.blur(source, blurred)

    def histogram() -> object:
        counts.fill(0)
        return kernels.count_levels(blurred, counts)

    def mean() -> float:
        return float(reductions.total(blurred)) / blurred.size

    print(_ROW.format("", "first call", "pystream", "NumPy", "speed-up", "").rstrip(), flush=True)
    agrees = _compare("5x5 blur (gather)", blur, lambda: _numpy_blur(image), 1e-3)
    # NumPy goes on from the same pixels, so that the counts must agree exactly.
    pixels, download = _timed(blurred.numpy)
    agrees &= _compare("histogram (scatter)", histogram, lambda: _numpy_histogram(pixels), 0)
    agrees &= _compare("mean (reduction)", mean, pixels.mean, 1e-3)

    print("\nA first call builds its kernel. The other times are medians, with data in place.")
    print(f"Upload took {_milliseconds(upload)} and download {_milliseconds(download)}.")
    print(f"Blurred image: mean level {mean():.2f}, commonest level {counts.numpy().argmax()}.")
    return agrees


def run(path: str | None) -> bool:
    """Returns whether every answer matched NumPy's."""
    loaded = None if path is None else demo_image.load(path)
    device = ps.device()
    image, description = loaded or (demo_image.generated(), "generated")
    channels, height, width = image.shape
    print(f"Device: {device.name} ({device.kind})")
    print(f"Image:  {width} x {height} x {channels} ({description})\n")
    with ps.scope():
        return _process(image)
