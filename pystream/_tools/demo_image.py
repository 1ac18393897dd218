"""The demo's input: float32 levels from 0 to 255, shaped (channels, height, width)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.float32]
WHITE = 255
_MAX_CHANNELS = 4


class ImageError(Exception):
    """The file holds nothing that the demo can treat as an image."""


def generated(height: int = 3000, width: int = 4000) -> Image:
    """Rings on a gradient, with the noise of a sensor."""
    y = np.linspace(-1, 1, height, dtype=np.float32)[:, None]
    x = np.linspace(-1, 1, width, dtype=np.float32)
    scene = 110 + 50 * x + 45 * np.cos(40 * (x * x + y * y))
    scene += 20 * np.random.default_rng(0).standard_normal(scene.shape, dtype=np.float32)
    image: Image = scene.clip(0, WHITE)[None]
    return image


def _read(path: str) -> NDArray[Any]:
    try:
        with open(path, "rb") as file:
            is_npy = file.read(len(np.lib.format.MAGIC_PREFIX)) == np.lib.format.MAGIC_PREFIX
        if is_npy:
            # Mapping refuses a file shorter than its header claims before any memory is taken.
            return np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))
    except OSError as error:
        raise ImageError(f"cannot read {path}: {error.strerror or error}") from error
    except Exception as error:  # NumPy lets through whatever parsing the header raises.
        raise ImageError(f"{path} is damaged, or is not an array of numbers: {error}") from error
    raise ImageError(f"{path} is not a .npy file. Write the image with numpy.save(path, array).")


def _require_image(path: str, array: NDArray[Any]) -> None:
    if array.dtype.kind not in "biuf":
        raise ImageError(f"{path} holds {array.dtype} values. Expected integers or floats.")
    if not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= _MAX_CHANNELS)):
        raise ImageError(
            f"{path} has shape {array.shape}. Expected (height, width), or "
            f"(height, width, channels) with up to {_MAX_CHANNELS} channels."
        )
    if array.size == 0:
        raise ImageError(f"{path} has shape {array.shape}. Expected at least one pixel.")
    if not np.isfinite(array).all():
        raise ImageError(f"{path} holds NaN or infinity. Replace those, as numpy.nan_to_num does.")


def _stretched(array: NDArray[Any]) -> NDArray[Any]:
    values = array.astype(np.result_type(array.dtype, np.float64))
    values /= np.abs(values).max() or 1  # Or the span of extreme values would overflow.
    values -= values.min()
    values *= WHITE / (values.max() or 1)
    return values


def load(path: str) -> tuple[Image, str]:
    """Returns the image and a description of it. Any type but uint8 is stretched to fit."""
    array = _read(path)
    _require_image(path, array)
    description = f"{path}, {array.dtype.name}"
    if array.dtype != np.uint8:
        description += f", stretched from {array.min():.6g}..{array.max():.6g} to 0..{WHITE}"
        array = _stretched(array)
    planes = np.moveaxis(np.atleast_3d(array), 2, 0)
    return np.ascontiguousarray(planes, dtype=np.float32), description
