"""Products of dense matrices, from matmul.br."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

import pystream as ps
from pystream._gradients.memory import depends
from pystream.lib import _blas, _cublas
from pystream.lib._common import BOOL, FLOAT32, INT32, Array, Call, Data, gradient_rules, kernels
from pystream.lib._sparse import CsrMatrix, is_sparse, sparse_matmul

# For a stack, which matrices of the operands make each product. None for two matrices.
_Choices: TypeAlias = NDArray[Any] | None

# With fewer results than this, one instance for each would leave most of a device idle.
_FEW_RESULTS_PER_UNIT = 64
_MOST_AXES = 8
# A kernel adds its terms in turn, so a longer inner axis than this is cut into blocks.
_LONGEST_SUM = 1024
_BLOCK = 256
_MOST_PARTIAL_SUMS = 1 << 22  # In one launch.
_LARGE_PRODUCT = 1 << 16  # It keeps a device busy by itself, and its blocks would take much memory.


def matmul(
    x1: Any, x2: Data, /, out: Array | None = None, *, dtype: DTypeLike | None = None
) -> Any:
    """The product of vectors, matrices or stacks of matrices, as `numpy.matmul`.

    The first may also be sparse, as for `spmv`.
    """
    if isinstance(x1, CsrMatrix) or is_sparse(x1):
        return sparse_matmul("matmul", x1, x2, out, dtype)
    with Call("matmul", x1, x2, out) as call:
        first, second = call.array("x1", x1), call.array("x2", x2)
        shape = _product_shape(call, first.shape, second.shape)
        wanted = call.product_type(first.dtype, second.dtype, dtype)
        if first.size == 0 or second.size == 0:
            return call.result(ps.zeros(shape, wanted), out, scalar=True)
        a, b = call.stream("x1", first, wanted), call.stream("x2", second, wanted)
        product = ps.empty(shape, wanted)
        a, b = a if a.ndim > 1 else a[None], b if b.ndim > 1 else b[:, None]
        if depends(a) or depends(b):
            gradient_rules().multiply(lambda c, a, b: _multiply(call, a, b, c), product, a, b)
        else:
            _multiply(call, a, b, product)
        return call.result(product, out, scalar=True)


def _product_shape(call: Call, a: tuple[int, ...], b: tuple[int, ...]) -> tuple[int, ...]:
    if not a or not b:
        expected = "at least one axis in each operand"
    elif a[-1] != b[-2:][0]:
        expected = "the first's rows to be as long as the second's columns"
    else:
        try:
            return (*np.broadcast_shapes(a[:-2], b[:-2]), *a[-2:-1], *b[1:][-1:])
        except ValueError:
            expected = "stacks of matrices that broadcast together"
    raise ps.ShapeError(f"{call.name}: expected {expected}, got shapes {a} and {b}")


def _multiply(call: Call, a: ps.Stream, b: ps.Stream, product: ps.Stream) -> None:
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    (height, inner), width = a.shape[-2:], b.shape[-1]
    few = _FEW_RESULTS_PER_UNIT * call.device.compute_units
    is_thin = min(height, width) == 1 or product.size < min(few, inner)
    sums = product.reshape(*stack, height, width)
    if is_thin and a.dtype != BOOL and len(stack) + 3 <= _MOST_AXES:
        kernels("matmul", a.dtype).inner_product(a[..., None], b[..., None, :, :], sums, axis=-2)
        return
    if not call.on_gpu and _blas.suits(a, b) and _blas.multiply(a, b, sums):
        return
    if _cublas.multiply(a, b, sums):
        return
    # Each element is read many times, so a transposed view is worth copying into C order.
    firsts, seconds, choices = a.reshape(-1), b.reshape(-1), None
    if b.size == inner * width:
        a, b = firsts.reshape(-1, inner), seconds.reshape(inner, width)
        product = product.reshape(-1, width)
    else:
        numbers = [np.arange(math.prod(x.shape[:-2])).reshape(x.shape[:-2]) for x in (a, b)]
        choices = np.stack(np.broadcast_arrays(*numbers), axis=-1).reshape(-1, 2)
        a, b = firsts.reshape(-1, height, inner), seconds.reshape(-1, inner, width)
        product = product.reshape(-1, height, width)
    if inner <= _LONGEST_SUM or a.dtype.kind not in "fc":
        _multiply_at_once(choices, a, b, product)
    elif a.dtype == np.float16:  # It is rounded only once.
        sums = ps.empty(product.shape, FLOAT32)
        _multiply_pairwise(choices, a, b, sums)
        product.set(sums)
    else:
        _multiply_pairwise(choices, a, b, product)


def _multiply_at_once(
    choices: _Choices, a: ps.Stream, b: ps.Stream, product: ps.Stream, adds: bool = False
) -> None:
    module = kernels("matmul", a.dtype, LIB_RESULT=product.dtype, MATMUL_ADDS=int(adds))
    if choices is None:
        module.matmul(a, b, product)
    else:
        module.matmul_stack(choices, a, b, product)


def _multiply_pairwise(choices: _Choices, a: ps.Stream, b: ps.Stream, product: ps.Stream) -> None:
    """Halves the inner axis until a part's blocks fit side by side, or are few enough to add up."""
    inner = a.shape[-1]
    blocks, rest = divmod(inner, _BLOCK)
    do_fit = blocks * product.size <= _MOST_PARTIAL_SUMS
    if inner <= _LONGEST_SUM:
        _multiply_at_once(choices, a, b, product)
    elif product.size >= _LARGE_PRODUCT and inner <= _BLOCK * _LONGEST_SUM:
        for start in range(0, inner, _LONGEST_SUM):
            part = slice(start, start + _LONGEST_SUM)
            _multiply_at_once(choices, a[..., part], b[..., part, :], product, adds=start > 0)
    elif do_fit and not rest:
        _multiply_blocks(choices, a, b, product)
    else:
        cut = inner - rest if do_fit else -(-inner // (2 * _LONGEST_SUM)) * _LONGEST_SUM
        _multiply_pairwise(choices, a[..., :cut], b[..., :cut, :], product)
        with ps.empty_like(product) as others:
            _multiply_pairwise(choices, a[..., cut:], b[..., cut:, :], others)
            product += others


def _multiply_blocks(choices: _Choices, a: ps.Stream, b: ps.Stream, product: ps.Stream) -> None:
    """Multiplies the blocks as one stack, and sums their products with a fold."""
    (height, width), blocks = product.shape[-2:], a.shape[-1] // _BLOCK
    first_blocks = np.zeros((1, 2), INT32) if choices is None else choices * blocks
    with ps.scope():
        partial = ps.empty((*product.shape[:-2], blocks, height, width), product.dtype)
        a = a.reshape(-1, height, blocks, _BLOCK).transpose(0, 2, 1, 3)
        _multiply_at_once(
            (first_blocks[:, None] + np.arange(blocks)[:, None]).reshape(-1, 2),
            a.reshape(-1, height, _BLOCK),
            b.reshape(-1, _BLOCK, width),
            partial.reshape(-1, height, width),
        )
        kernels("statistics", product.dtype).sum_of(partial, product, axis=-3)
