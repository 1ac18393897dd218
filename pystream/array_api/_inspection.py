"""What the namespace says about itself."""

from __future__ import annotations

import importlib
from types import ModuleType
from typing import Any

import numpy as np

import pystream as ps
from pystream._language.dtypes import DType
from pystream.array_api._common import default_float
from pystream.array_api._dtypes import isdtype
from pystream.lib._common import INT64, check_choice

VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")

_EVERYWHERE = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 complex64"
_WITH_DOUBLE = f"{_EVERYWHERE} float64 complex128"


def namespace(api_version: str | None = None) -> ModuleType:
    """For Stream.__array_namespace__. The latest version serves for the earlier ones."""
    check_choice("__array_namespace__", "api_version", api_version, (None, *VERSIONS))
    return importlib.import_module("pystream.array_api")


class Info:
    """The devices, dtypes and optional features that the namespace has."""

    def capabilities(self) -> dict[str, Any]:
        """Which optional parts of the standard there are."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 8}

    def default_device(self) -> ps.Device:
        """The current device."""
        return ps.device()

    def devices(self) -> tuple[ps.Device, ...]:
        """Every device, best first."""
        return tuple(ps.devices())

    def default_dtypes(self, *, device: Any = None) -> dict[str, DType]:
        """NumPy's, but for float32 and complex64 on a device without double."""
        real = default_float(ps.device(device))
        return {
            "real floating": real,
            "complex floating": np.promote_types(real, np.complex64),
            "integral": INT64,
            "indexing": INT64,
        }

    def dtypes(self, *, device: Any = None, kind: Any = None) -> dict[str, DType]:
        """The standard's dtypes that a device computes with, or those of one kind, by name."""
        names = (_WITH_DOUBLE if ps.device(device).supports_double else _EVERYWHERE).split()
        return {name: np.dtype(name) for name in names if kind is None or isdtype(name, kind)}


def __array_namespace_info__() -> Info:
    """The standard's inspection namespace."""
    return Info()
