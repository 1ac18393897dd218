"""Sparse matrices and their products, from sparse.br."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import pystream as ps
from pystream._language.dtypes import DType
from pystream.lib._common import BOOL, INT32, INT64, Array, Call, Data, kernels

_RUN = 256  # LIB_RUN of sums.br.


class CsrMatrix:
    """A SciPy sparse matrix, copied to a device in compressed sparse row form.

    `matrix @ x` multiplies by a dense vector or matrix. `data`, `indices` and `indptr` are streams.
    """

    __array_ufunc__ = None  # Keeps NumPy from treating it as a scalar object.
    _has_long_rows = True  # It only chooses between two ways to multiply.

    def __init__(
        self, matrix: Any, dtype: DTypeLike | None = None, *, device: ps.Device | str | None = None
    ) -> None:
        if not is_sparse(matrix) or len(matrix.shape) != 2:
            raise ps.ArgumentError(
                "lib.CsrMatrix: expected a SciPy sparse matrix with two axes, "
                f"got {type(matrix).__name__} of shape {getattr(matrix, 'shape', None)}"
            )
        rows = matrix.tocsr()
        index = INT32 if rows.indices.dtype == rows.indptr.dtype == INT32 else INT64
        self.shape: tuple[int, int] = rows.shape
        self.data = ps.stream(rows.data, dtype, device=device)
        self.indices = ps.stream(rows.indices, index, device=device)
        self.indptr = ps.stream(rows.indptr, index, device=device)
        self._has_long_rows = bool((np.diff(rows.indptr) > _RUN).any())

    @property
    def dtype(self) -> DType:
        """The dtype of its values."""
        return self.data.dtype

    def free(self) -> None:
        """Releases the three streams."""
        for stream in self.data, self.indices, self.indptr:
            stream.free()

    def __matmul__(self, x: Data) -> Any:
        return spmv(self, x)

    def __repr__(self) -> str:
        return f"<CsrMatrix {self.shape} {self.dtype}, {self.data.size} stored>"


def is_sparse(matrix: object) -> bool:
    return hasattr(matrix, "tocsr")


def spmv(matrix: Any, x: Data, out: Array | None = None) -> Any:
    """`matrix @ x`, for a SciPy sparse matrix or a `CsrMatrix`, and a dense vector or matrix.

    A SciPy matrix is copied to the device at each call, so make a `CsrMatrix` to use one often.
    """
    return sparse_matmul("spmv", matrix, x, out, None)


def sparse_matmul(
    name: str, matrix: Any, x: Data, out: Array | None, requested: DTypeLike | None
) -> Any:
    with Call(name, matrix.data if isinstance(matrix, CsrMatrix) else None, x, out) as call:
        sparse = matrix if isinstance(matrix, CsrMatrix) else CsrMatrix(matrix)
        dense = call.array("x", x)
        if dense.ndim not in (1, 2) or dense.shape[0] != sparse.shape[1]:
            raise ps.ShapeError(
                f"{call.name}: expected 'x' to be a vector or matrix with {sparse.shape[1]} rows, "
                f"for a matrix of shape {sparse.shape}, got shape {dense.shape}"
            )
        dtype = call.product_type(sparse.dtype, dense.dtype, requested)
        shape = (sparse.shape[0], *dense.shape[1:])
        if sparse.data.size == 0 or dense.size == 0:
            return call.result(ps.zeros(shape, dtype), out)
        product = ps.empty(shape, dtype)
        _sparse_product(call, sparse, call.stream("x", dense, dtype), product)
        return call.result(product, out)


def _sparse_product(call: Call, matrix: CsrMatrix, x: ps.Stream, product: ps.Stream) -> None:
    values = call.stream("matrix", matrix.data, x.dtype if x.dtype.kind == "c" else None)
    module = kernels("sparse", values.dtype, LIB_RESULT=x.dtype, LIB_INDEX=matrix.indices.dtype)
    arguments = (matrix.indptr, matrix.indices, values, x)
    if x.ndim == 2:
        module.sparse_times_matrix(*arguments, product)
    elif call.on_gpu and matrix._has_long_rows and x.dtype not in (BOOL, np.float16):
        with ps.empty(-(-values.size // _RUN), x.dtype) as overhangs:
            module.sparse_overhangs(*arguments, overhangs)
            module.sparse_add_overhangs(*arguments, overhangs, product)
    else:
        module.sparse_times_vector(*arguments, product)
