"""What the tests of the language's meaning have in common."""

import numpy as np
import pytest

import pystream as ps

# Either side of every lane count and tile size.
SIZES = [0, 1, 2, 15, 16, 17, 97, 1024, 4099, 65_537]
SHAPES = [(1, 1), (3, 5), (17, 15), (2, 131), (131, 2), (64, 128), (67, 259)]
INTEGERS = {
    "char": np.int8,
    "uchar": np.uint8,
    "short": np.int16,
    "ushort": np.uint16,
    "int": np.int32,
    "uint": np.uint32,
    "long": np.int64,
    "ulong": np.uint64,
}
NUMBERS = INTEGERS | {"float": np.float32, "double": np.float64}


def noise(shape, dtype=np.float32, seed=0):
    """Floats of order one, or integers from their whole range."""
    rng = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f":
        return rng.normal(size=shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def wholes(shape, dtype=np.float32, low=-9, high=10, seed=0):
    """Small whole numbers, on which float arithmetic is exact in any order."""
    return np.random.default_rng(seed).integers(low, high, shape).astype(dtype)


def assert_same(got, wanted, label=""):
    """Equal in shape and value, and in the sign of each zero. Any NaN equals any other."""
    got, wanted = np.asarray(got), np.asarray(wanted)
    assert got.shape == wanted.shape, label
    np.testing.assert_array_equal(got, wanted, err_msg=label)
    if got.dtype.kind == wanted.dtype.kind == "f":
        zeros = wanted == 0
        signs = np.signbit(got[zeros]), np.signbit(wanted[zeros])
        np.testing.assert_array_equal(*signs, err_msg=f"{label}: signs of zeros")


def tabulate(compile_kernels, parameters, rows, *arguments, prelude="", setup="", **options):
    """Works out many expressions in one kernel, since each build is slow.

    A row starts with a type and an expression. Returns an array for each row.
    """
    outputs = [f"out {row[0]} result{i}<>" for i, row in enumerate(rows)]
    body = "".join(f"result{i} = {row[1]};\n" for i, row in enumerate(rows))
    signature = ", ".join([parameters, *outputs] if parameters else outputs)
    module = compile_kernels(f"{prelude}\nkernel void table({signature}) {{\n{setup}\n{body}}}")
    return module.table(*arguments, **options)


def check_table(compile_kernels, parameters, rows, *arguments, **details):
    """Rows are (type, expression, expected value); the last broadcasts."""
    results = tabulate(compile_kernels, parameters, rows, *arguments, **details)
    for (kind, expression, wanted), got in zip(rows, results, strict=True):
        wanted = np.broadcast_to(np.array(wanted, got.dtype), got.shape)
        assert_same(got, wanted, f"{kind} result = {expression}")


def bounds_error(kernel, *arguments, **options):
    """The text of the BoundsError that a call, or the wait after it, must raise."""
    with pytest.raises(ps.BoundsError) as caught:
        kernel(*arguments, **options)
        ps.sync()
    return str(caught.value)
