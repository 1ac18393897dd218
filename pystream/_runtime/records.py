"""The fields of records correspond by name. NumPy's own casts would pair them by position.

The extension calls these for records that do not already list their fields as a stream does.
"""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from pystream._core import ArgumentError
from pystream._language.dtypes import DType


def view_in_order(array: NDArray[Any], wanted: DType) -> NDArray[Any]:
    return array.view(_reordered(array.dtype, wanted), np.ndarray)


def refuse_named_tuple(record: Any, wanted: DType) -> NoReturn:
    _check_names(record._fields, wanted.names or ())
    raise ArgumentError(f"expected each field once, got {record._fields!r:.300}")


def _check_names(given: Sequence[str], expected: Sequence[str]) -> None:
    for ours, theirs, fault in ((expected, given, "missing"), (given, expected, "extra")):
        for name in ours:
            if name not in theirs:
                raise ArgumentError(
                    f"expected records with exactly the fields {expected!r:.300}, in any order, "
                    f"got {given!r:.300}, so {name!r} is {fault}; fields go by name, so select or "
                    "rename them"
                )


def _reordered(given: DType, wanted: DType) -> DType:
    """The layout of `given`, with its fields listed as those of `wanted` are."""
    if given.fields is None or (wanted.names is None and _holds_one_value(given)):
        return given
    if wanted.names is None:
        raise ArgumentError(
            f"expected {wanted}, got records of {given!s:.300}; pass one of their fields, as in "
            'data["name"]'
        )
    names, fields = wanted.names, given.fields
    _check_names(given.names or (), names)
    formats = [_reordered_field(given[name], wanted[name], name) for name in names]
    offsets = [fields[name][1] for name in names]
    return np.dtype(
        {"names": names, "formats": formats, "offsets": offsets, "itemsize": given.itemsize}
    )


def _reordered_field(given: DType, wanted: DType, name: str) -> DType:
    """One value may fill an array. NumPy would cut or pad an array of another shape."""
    if given.subdtype is None:
        return _reordered(given, _element(wanted))
    if _shape(given) != _shape(wanted):
        raise ArgumentError(
            f"expected shape {_shape(wanted)} in field {name!r}, got {_shape(given)}"
        )
    return _nested_like(_reordered(_element(given), _element(wanted)), wanted)


def _holds_one_value(dtype: DType) -> bool:
    return dtype.kind != "V" or (len(dtype.names or ()) == 1 and _holds_one_value(dtype[0]))


# The elements of a subarray may be subarrays in turn.


def _element(dtype: DType) -> DType:
    return _element(dtype.base) if dtype.subdtype else dtype


def _shape(dtype: DType) -> tuple[int, ...]:
    return dtype.shape + _shape(dtype.base) if dtype.subdtype else ()


def _nested_like(element: DType, model: DType) -> DType:
    return np.dtype((_nested_like(element, model.base), model.shape)) if model.subdtype else element
