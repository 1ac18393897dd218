"""The built-in functions whose results are defined exactly. Arrays are (instances, width)."""

import numpy as np

from .exact import fma, maximum, minimum, remainder, saturate


def _sign(x):
    return np.where(np.isnan(x), x, (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype))


def _round(x):
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.copysign(np.ones_like(x), x), whole)


def _abs(x):
    return _unsigned(np.abs(x)) if x.dtype.kind == "i" and x.dtype.itemsize < 4 else np.abs(x)


def _lerp(a, b, t):
    return fma(t, b - a, a)


def _smoothstep(a, b, x):
    a, b, x = np.where(np.isinf(b - a), np.array([a, b, x]) / 2, [a, b, x])
    t = saturate((x - a) / (b - a))
    return (t * t) * fma(np.full_like(t, -2), t, np.full_like(t, 3))


def _dot(a, b):
    total = a[:, :1] * b[:, :1]
    for i in range(1, a.shape[1]):
        x, y = a[:, i : i + 1], b[:, i : i + 1]
        total = fma(x, y, total) if a.dtype.kind == "f" else x * y + total
    return total


def _length(v):
    """The vector is scaled by a power of two, so that its squares stay in range."""
    exponent = -np.frexp(np.abs(v).max(axis=1, keepdims=True))[1]
    v = np.ldexp(v, exponent)
    return np.ldexp(np.sqrt(_dot(v, v)), -exponent)


def _cross(a, b):
    after, before = [1, 2, 0], [2, 0, 1]
    return fma(a[:, after], b[:, before], -(a[:, before] * b[:, after]))


def _unsigned(x):
    return x.astype(f"u{x.dtype.itemsize}")


def _bits(x):
    """Each value's bits along a new last axis, highest first."""
    big_endian = np.ascontiguousarray(x[..., None], f">{x.dtype.kind}{x.dtype.itemsize}")
    return np.unpackbits(big_endian.view(np.uint8), axis=-1)


def _clz(x):
    return (np.cumsum(_bits(x), axis=-1) == 0).sum(axis=-1).astype(x.dtype)


def _rotate(x, count):
    bits = _unsigned(x)
    mask = bits.dtype.type(8 * x.dtype.itemsize - 1)
    return ((bits << (_unsigned(count) & mask)) | (bits >> (-_unsigned(count) & mask))).astype(
        x.dtype
    )


def _mul_hi(a, b):
    wide = object if a.dtype.itemsize == 8 else f"{a.dtype.kind}8"
    return ((a.astype(wide) * b.astype(wide)) >> (8 * a.dtype.itemsize)).astype(a.dtype)


# name: (number of arguments, function). The result has the arguments' type, but for a narrow abs.
ON_NUMBERS = {
    "abs": (1, _abs),
    "sign": (1, _sign),
    "min": (2, minimum),
    "max": (2, maximum),
    "clamp": (3, lambda x, low, high: minimum(maximum(x, low), high)),
}
ON_FLOATS = {
    "floor": (1, np.floor),
    "ceil": (1, np.ceil),
    "trunc": (1, np.trunc),
    "round": (1, _round),
    "rint": (1, np.rint),
    "nextafter": (2, lambda x, y: np.where(x == y, y, np.nextafter(x, y))),
    "frac": (1, lambda x: x - np.floor(x)),
    "sqrt": (1, np.sqrt),
    "saturate": (1, saturate),
    "degrees": (1, lambda x: x * x.dtype.type(180 / np.pi)),
    "radians": (1, lambda x: x * x.dtype.type(np.pi / 180)),
    "fmod": (2, remainder),
    "step": (2, lambda edge, x: (~(x < edge)).astype(x.dtype)),
    "fma": (3, fma),
    "lerp": (3, _lerp),
    "smoothstep": (3, _smoothstep),
}
ON_BITS = {
    "popcount": (1, lambda x: _bits(x).sum(axis=-1).astype(x.dtype)),
    "clz": (1, _clz),
    "rotate": (2, _rotate),
    "mul_hi": (2, _mul_hi),
}
# These give a scalar of the arguments' type.
GEOMETRIC = {
    "dot": (2, _dot),
    "length": (1, _length),
    "distance": (2, lambda a, b: _length(a - b)),
}
# These give 1 or 0.
TESTS = {
    "isnan": (1, np.isnan),
    "isinf": (1, np.isinf),
    "isfinite": (1, np.isfinite),
    "any": (1, lambda x: (x != 0).any(axis=1, keepdims=True)),
    "all": (1, lambda x: (x != 0).all(axis=1, keepdims=True)),
}
FUNCTIONS = ON_NUMBERS | ON_FLOATS | ON_BITS | GEOMETRIC | TESTS | {"cross": (2, _cross)}
