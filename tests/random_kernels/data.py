"""Random shapes, values and memory layouts."""

import math
from dataclasses import dataclass

import numpy as np

from .kinds import PACKED

_AWKWARD = [1, 2, 3, 5, 7, 15, 17, 31, 33, 61, 67, 127, 131, 257, 1009, 4099, 10007]
_ALIGNED = [4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 16384]


def random_shape(rng, small, rank=None, most=20_000):
    if rank is None:
        [rank] = rng.choices(range(6), [1, 16, 16, 6, 2, 1])
    most = min(most, 70) if small else most
    aligned = rng.random() < 0.4
    shape = []
    for axis in range(rank):
        sizes = _ALIGNED if aligned and (axis == 0 or rng.random() < 0.7) else _AWKWARD
        room = most // math.prod(shape) // 2 ** (rank - 1 - axis)
        fitting = [size for size in sizes if size <= room] or [1]
        # The larger of two draws: tiny domains say little about lanes and tiles.
        shape.append(max(rng.choices(fitting, k=2)))
    if rng.random() < 0.25:
        rng.shuffle(shape)
    return tuple(reversed(shape))


def _edge_values(dtype):
    if dtype.kind == "f":
        info = np.finfo(dtype)
        sizes = [0, 0.5, 0.75, 1, 2.5, 255.5, 2**24, 2**31, 2**32, 2**63, 2**64, np.inf, np.nan]
        sizes += [info.max, info.tiny, info.smallest_subnormal, 0.5 - info.eps / 4]
        with np.errstate(over="ignore"):
            values = np.array(sizes, np.float64).astype(dtype)
        return np.concatenate([values, -values])
    info = np.iinfo(dtype)
    values = [0, 1, -1, 31, 32, 64, info.min, info.min + 1, info.max, info.max - 1, 2**24 + 1]
    return np.array([v for v in values if info.min <= v <= info.max], dtype)


def random_values(rng, shape, dtype, style="plain"):
    """Styles:

    plain
    edges     with some extreme values
    whole     for sums that must be exact
    distinct  with floats that do not tie
    """
    if dtype.names:
        result = np.zeros(shape, dtype)
        for name in dtype.names:
            result[name] = random_values(rng, result[name].shape, result[name].dtype, style)
        return result
    numbers = np.random.default_rng(rng.getrandbits(64))
    if dtype.kind == "b":
        return np.asarray(numbers.random(shape) < 0.5)
    if dtype.kind == "f" and style == "distinct":
        values = numbers.normal(0, 2, shape)
    elif dtype.kind == "f" and style != "whole":
        values = numbers.normal(0, rng.choice([1, 4, 30]), shape)
        values = np.where(numbers.random(shape) < 0.2, np.rint(values * 2) / 2, values)
    elif dtype.kind == "f" or style == "distinct" or rng.random() < 0.6:
        values = numbers.integers(0 if dtype.kind == "u" else -20, 40, shape)
    else:
        values = numbers.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True)
    values = np.array(values, dtype)
    if style == "edges":
        extreme = numbers.random(shape) < 0.06
        values = np.where(extreme, numbers.choice(_edge_values(dtype), shape), values)
    return values


@dataclass(eq=False)
class Storage:
    """One allocation, on the device or the host. Several arguments may be views of it."""

    array: np.ndarray
    on_device: bool


@dataclass
class View:
    storage: Storage
    slices: tuple = ()
    transposed: bool = False

    def of(self, whole):
        """The same view of an array or a stream that stands for the storage."""
        whole = whole.T if self.transposed else whole
        return whole[self.slices] if self.slices else whole

    def __str__(self):
        array = self.storage.array
        where = "stream" if self.storage.on_device else "array"
        text = f"{where}({array.shape}, {array.dtype})" + (".T" if self.transposed else "")
        return text + (f"[{', '.join(map(slice_text, self.slices))}]" if self.slices else "")


def slice_text(s):
    return ":".join("" if part is None else str(part) for part in (s.start, s.stop, s.step))


def _embedded(rng, extent, steps):
    """An extent to allocate, and the slice of it that has `extent` elements."""
    step, before, after = rng.choice(steps), rng.choice([0, 1, 3, 4]), rng.choice([0, 0, 1, 4])
    if extent == 0:
        return before + after, slice(0, 0)
    span = (extent - 1) * abs(step) + 1
    if step > 0:
        return before + span + after, slice(before, before + span, step)
    return before + span + after, slice(before + span - 1, before - 1 if before else None, step)


class Allocator:
    """Makes one case's arguments. Some cases are all dense, since that takes the fastest paths."""

    def __init__(self, rng):
        self.rng = rng
        self.view_chance = rng.choice([0, 0, 0.3, 0.8])
        self.device_chance = rng.choice([1, 1, 0.6, 0])
        self.style = rng.choice(["plain", "edges"])

    def values(self, shape, variable, style=None):
        dtype = PACKED.get(variable.packing) or variable.type.dtype
        return random_values(self.rng, shape, dtype, style or self.style)

    def view(self, values):
        """A view that holds these values, amid others that must not change."""
        rng = self.rng
        on_device = rng.random() < self.device_chance
        if values.ndim == 0 or rng.random() >= self.view_chance:
            return View(Storage(values, on_device))
        steps = rng.choice([[1], [1, 1, -1], [1, 1, 2, 3, -1, -2]])
        changed = rng.sample(range(values.ndim), min(values.ndim, rng.randint(1, 2)))
        axes = [
            _embedded(rng, extent, steps) if axis in changed else (extent, slice(None))
            for axis, extent in enumerate(values.shape)
        ]
        shape, slices = zip(*axes, strict=True)
        transposed = rng.random() < 0.25
        whole = random_values(rng, shape[::-1] if transposed else shape, values.dtype)
        view = View(Storage(whole, on_device), slices, transposed)
        view.of(whole)[...] = values
        return view
