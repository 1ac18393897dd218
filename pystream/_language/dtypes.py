"""Brook's names for NumPy's dtypes."""

from typing import Any, TypeAlias

import numpy as np

from pystream._core import _scalar_names

DType: TypeAlias = np.dtype[Any]

# By kind and size, since a dtype's name is slow to get, and two dtypes may be alike in both.
_NAMES = {
    (np.dtype(name).kind, np.dtype(name).itemsize): brook
    for name, brook in [*_scalar_names(), ("complex64", "float2"), ("complex128", "double2")]
}


def is_storable(dtype: DType) -> bool:
    """Whether it is a kind of number that kernels have, in either byte order."""
    return (dtype.kind, dtype.itemsize) in _NAMES


def brook_type(dtype: DType) -> str:
    return _NAMES[dtype.kind, dtype.itemsize]


def fields_of(value: Any) -> Any:
    """A dict of the fields of a dataclass or a named tuple. Any other value stays as it is."""
    if hasattr(type(value), "__dataclass_fields__"):
        import dataclasses  # It would slow the import of pystream.

        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value._asdict() if isinstance(value, tuple) and hasattr(value, "_asdict") else value
