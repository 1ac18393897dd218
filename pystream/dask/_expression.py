"""A graph as a Dask array under query planning, which has no public way to wrap one."""

from __future__ import annotations

import math
from typing import Any

import dask.array as da
import numpy as np
from dask.array._array_expr import _io

_untyped: Any = da  # For its functions that have no annotations.


class Computed(_io.FromGraph):
    def finalize_compute(self) -> Any:
        """Dask joins chunks by rechunking, which it cannot do with a vout's unknown lengths."""
        if not any(map(math.isnan, self.shape)):
            return super().finalize_compute()  # type: ignore[no-untyped-call]
        name = f"joined-{self._name}"
        key = (name, *[0] * self.ndim)
        tasks = {**self.layer, key: (np.concatenate, self.keys)}
        chunks = tuple((extent,) for extent in self.shape)
        return _expression(tasks, name, [key], chunks, self._meta)


def _expression(tasks: Any, name: str, keys: list[Any], chunks: Any, meta: Any) -> Computed:
    prefix, _, token = name.rpartition("-")
    # Given no token, it would hash every task and all the data in them.
    operands = (tasks, meta, chunks, keys, f"{prefix}-array")
    return Computed(*operands, _determ_token=token)  # type: ignore[no-untyped-call]


def array_of(graph: Any, name: str, chunks: Any, meta: Any) -> Any:
    """The array whose chunks are the layer of that name."""
    return _untyped.Array(_expression(graph.to_dict(), name, [*graph.layers[name]], chunks, meta))
