"""The language's types, and C's rules for mixing them."""

from dataclasses import dataclass

import numpy as np

DTYPES = {
    "bool": np.dtype("bool"),
    "char": np.dtype("int8"),
    "uchar": np.dtype("uint8"),
    "short": np.dtype("int16"),
    "ushort": np.dtype("uint16"),
    "int": np.dtype("int32"),
    "uint": np.dtype("uint32"),
    "long": np.dtype("int64"),
    "ulong": np.dtype("uint64"),
    "float": np.dtype("float32"),
    "double": np.dtype("float64"),
}
# Floats that are narrower in memory than in the kernel.
PACKED = {
    "half": np.dtype("float16"),
    "fixed": np.dtype("uint8"),
    "shortfixed": np.dtype("uint16"),
}
NARROW = ("bool", "char", "uchar", "short", "ushort")
FLOATS = ("float", "double")
INTEGERS = ("char", "uchar", "short", "ushort", "int", "uint", "long", "ulong")
_BY_RANK = ("int", "uint", "long", "ulong", "float", "double")


@dataclass(frozen=True)
class Vector:
    """A scalar is a vector of width 1."""

    scalar: str
    width: int = 1

    @property
    def name(self):
        return self.scalar + (str(self.width) if self.width > 1 else "")

    @property
    def dtype(self):
        return DTYPES[self.scalar]

    @property
    def axes(self):
        return (self.width,) if self.width > 1 else ()

    @property
    def is_float(self):
        return self.scalar in FLOATS

    def of(self, scalar):
        return Vector(scalar, self.width)

    def wide(self, width):
        return Vector(self.scalar, width)


@dataclass(frozen=True)
class Struct:
    name: str
    fields: tuple  # of (name, type)
    axes = ()

    @property
    def dtype(self):
        return np.dtype([(name, kind.dtype, kind.axes) for name, kind in self.fields])


@dataclass(frozen=True)
class Array:
    """A local array, a row, a gather or a scatter."""

    element: Vector | Struct
    shape: tuple

    @property
    def dtype(self):
        return self.element.dtype

    @property
    def axes(self):
        return self.shape + self.element.axes


BOOL, INT, UINT, LONG, FLOAT = map(Vector, ("bool", "int", "uint", "long", "float"))


def promoted(scalar):
    return "int" if scalar in NARROW else scalar


def common(*scalars):
    """C's usual arithmetic conversions."""
    return max(map(promoted, scalars), key=_BY_RANK.index)


def element_of(kind):
    return kind.element if isinstance(kind, Array) else kind


def is_flat(kind):
    """Whether the type holds no array."""
    if isinstance(kind, Struct):
        return all(is_flat(inner) for _, inner in kind.fields)
    return not isinstance(kind, Array)
