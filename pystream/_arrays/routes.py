"""The table of NumPy's functions that run on a device.

A route has NumPy's names for those of its parameters that it takes. A call with any other goes to
the host, and so does one for which the route returns NotImplemented.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import pystream.array_api as xp
from pystream import lib
from pystream._arrays import adapters, extras, rounding, shapes
from pystream._arrays.adapters import reduced

ROUTES: dict[str, Callable[..., Any]] = {
    # Making streams. NumPy asks for those in the second group when it is given like=.
    "empty_like": adapters.maker_like(xp.empty),
    "zeros_like": adapters.maker_like(xp.zeros),
    "ones_like": adapters.maker_like(xp.ones),
    "full_like": adapters.full_like,
    "copy": lambda a, order=None: a.copy(),
    "astype": xp.astype,
    "meshgrid": xp.meshgrid,
    "tril": lambda m, k=0: xp.tril(m, k=k) if m.ndim > 1 else NotImplemented,
    "triu": lambda m, k=0: xp.triu(m, k=k) if m.ndim > 1 else NotImplemented,
    #
    "empty": lambda shape, dtype=None: xp.empty(shape, dtype=dtype),
    "zeros": lambda shape, dtype=None: xp.zeros(shape, dtype=dtype),
    "ones": lambda shape, dtype=None: xp.ones(shape, dtype=dtype),
    "full": lambda shape, fill_value, dtype=None: xp.full(shape, fill_value, dtype=dtype),
    "eye": lambda N, M=None, k=0, dtype=None: xp.eye(N, M, k=k, dtype=dtype),  # noqa: N803
    "arange": xp.arange,
    "asarray": lambda a, dtype=None, *, copy=None: xp.asarray(a, dtype=dtype, copy=copy),
    "array": lambda object, dtype=None, *, copy=True: xp.asarray(object, dtype=dtype, copy=copy),
    # Views.
    "reshape": adapters.reshape,
    "ravel": lambda a, order="C": a.ravel(order) if order in ("C", "F") else NotImplemented,
    "flip": lambda m, axis=None: xp.flip(m, axis=axis),
    "flipud": lambda m: xp.flip(m, axis=0),
    "fliplr": lambda m: xp.flip(m, axis=1),
    "expand_dims": lambda a, axis: xp.expand_dims(a, axis),
    "squeeze": lambda a, axis=None: xp.squeeze(a, axis),
    "swapaxes": lambda a, axis1, axis2: shapes.swapaxes(a, axis1, axis2),
    "moveaxis": lambda a, source, destination: xp.moveaxis(a, source, destination),
    "matrix_transpose": xp.matrix_transpose,
    "broadcast_to": lambda array, shape: xp.broadcast_to(array, shape),
    "broadcast_arrays": xp.broadcast_arrays,
    "unstack": xp.unstack,
    "shares_memory": adapters.shares_memory,
    "may_share_memory": adapters.may_share_memory,
    # Joining and rearranging.
    "concatenate": lambda arrays, axis=0: xp.concat(arrays, axis=axis),
    "stack": lambda arrays, axis=0: xp.stack(arrays, axis=axis),
    "hstack": extras.hstack,
    "vstack": extras.vstack,
    "column_stack": extras.column_stack,
    "append": lambda arr, values, axis=None: xp.concat([arr, values], axis=axis),
    "tile": lambda A, reps: xp.tile(A, reps),  # noqa: N803
    "repeat": lambda a, repeats, axis=None: xp.repeat(a, repeats, axis=axis),
    "roll": lambda a, shift, axis=None: xp.roll(a, shift, axis=axis),
    "pad": extras.pad,
    # Element by element.
    "where": adapters.where,
    "clip": rounding.clip,
    "round": rounding.round,
    "around": rounding.round,
    "nan_to_num": extras.nan_to_num,
    "diff": lambda a, n=1, axis=-1, prepend=None, append=None: xp.diff(
        a, n=n, axis=axis, prepend=prepend, append=append
    ),
    # Reductions. The namespace's are the library's, which has all of NumPy's options.
    "sum": lib.sum,
    "prod": lib.prod,
    "min": lib.min,
    "amin": lib.min,
    "max": lib.max,
    "amax": lib.max,
    "mean": lib.mean,
    "any": lib.any,
    "all": lib.all,
    "argmin": lib.argmin,
    "argmax": lib.argmax,
    "cumsum": lib.cumsum,
    "cumprod": lib.cumprod,
    "cumulative_sum": xp.cumulative_sum,
    "cumulative_prod": xp.cumulative_prod,
    "var": adapters.measure_of_spread(xp.var),
    "std": adapters.measure_of_spread(xp.std),
    "count_nonzero": lambda a, axis=None, *, keepdims=False: reduced(
        xp.count_nonzero(a, axis=axis, keepdims=keepdims), axis
    ),
    "median": extras.median,
    "linalg.norm": extras.norm,
    "bincount": extras.bincount,
    "histogram": lib.histogram,
    # Products.
    "dot": adapters.dot,
    "outer": lambda a, b: np.ravel(a)[:, None] * np.ravel(b),
    "tensordot": lambda a, b, axes=2: xp.tensordot(a, b, axes=axes),
    # Searching and sorting.
    "take": lib.take,
    "put": lib.put,
    "compress": lib.compress,
    "take_along_axis": lambda arr, indices, axis=-1: xp.take_along_axis(arr, indices, axis=axis),
    "nonzero": lambda a: xp.nonzero(a),
    "flatnonzero": lambda a: xp.nonzero(a.reshape(-1))[0],
    "sort": lib.sort,
    "argsort": lib.argsort,
    "searchsorted": adapters.searchsorted,
    "isin": adapters.isin,
    "unique": extras.unique,
    "unique_values": xp.unique_values,
    "unique_counts": xp.unique_counts,
    "unique_inverse": xp.unique_inverse,
    "unique_all": xp.unique_all,
}
