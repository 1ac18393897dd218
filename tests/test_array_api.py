"""pystream.array_api against NumPy 2, which follows the same standard."""

import numpy as np
import pytest
from gradient_checks import check, needs_double, numbers
from library_checks import RECORD, assert_same, sample
from processes import run_python

import pystream as ps
import pystream.array_api as xp

pytest.importorskip("numpy", minversion="2.1")

# Each case is an expression in `xp` and these, which are streams once and arrays once.
DATA = {
    "cube": sample((2, 3, 4), "f4"),
    "grid": sample((3, 4), "f4", seed=1),
    "line": np.array([2, np.nan, -1, 2, 0, np.inf, np.nan, 2, -1], "f4"),
    "one": np.array(1.5, "f4"),
    "none": np.zeros((0, 4), "f4"),
    "keys": np.array([[3, 0, 3, -2], [1, 1, 0, 3], [-4, 2, 3, 0]]),
    "z": np.array([1 + 2j, 0, 1 - 1j, 1 + 2j, -3j], "c8"),
    "records": sample(5, RECORD),
}

CREATION = """
    xp.asarray([[1, 2.5]]), xp.asarray(True), xp.asarray([grid[0], grid[2]])
    xp.zeros((2, 0)), xp.ones(3), xp.full(2, 7), xp.full((), 1j), xp.full(2, one)
    xp.ones_like(keys), xp.full_like(grid, 3, dtype=xp.int8), xp.zeros_like(z)
    xp.eye(3), xp.eye(2, 4, k=1), xp.eye(3, k=-9), xp.eye(2, dtype=xp.complex64), xp.eye(0)
    xp.tril(cube), xp.triu(cube, k=1), xp.tril(cube, k=-1), xp.triu(none)
    xp.meshgrid(line, grid[0], grid[1]), xp.meshgrid(line, grid[0], indexing="ij"), xp.meshgrid()
    xp.astype(z, xp.bool), xp.astype(keys, xp.float32)
"""
RANGES = """
    xp.arange(5), xp.arange(9, -4, -3), xp.arange(3, 3), xp.arange(2**62, 2**62 + 3)
    xp.arange(0.1, 9, 0.7), xp.arange(0.1, 90, 0.7, dtype=xp.float32), xp.arange(1, 0, 0.5)
    xp.arange(0, 5, 1.5, dtype=xp.int64), xp.arange(250, 3, -100, dtype=xp.uint8)
    xp.linspace(0.1, 7, 12), xp.linspace(1, 0, 7, endpoint=False), xp.linspace(-3, 4, 5, dtype=int)
    xp.linspace(2, 3, 1), xp.linspace(2, 3, 0), xp.linspace(0, 1, 11, dtype=xp.float32)
"""
VIEWS = """
    xp.flip(cube), xp.flip(cube, axis=-2), xp.flip(one)
    xp.expand_dims(grid, axis=(0, -1)), xp.expand_dims(one, axis=0)
    xp.squeeze(cube[:1, :, :1], axis=(0, 2)), xp.squeeze(line[:1], axis=0)
    xp.moveaxis(cube, 0, -1), xp.moveaxis(cube, (0, 1), (2, 0)), xp.permute_dims(cube, (1, -1, 0))
    xp.matrix_transpose(cube), cube.mT, xp.unstack(cube, axis=1), xp.reshape(cube, (4, -1))
    xp.broadcast_to(grid[:, :1], (2, 3, 5)), xp.broadcast_arrays(cube, one, grid[0])
    xp.real(z), xp.imag(z)
"""
MANIPULATION = """
    xp.reshape(grid.T, (-1,)), xp.reshape(grid.T, (2, 6), copy=True)
    xp.concat([grid, none, keys]), xp.concat([grid, grid], axis=-1), xp.concat([one, z], axis=None)
    xp.stack([grid, grid * 2], axis=1), xp.stack([one, one]), xp.concat([records, records])
    xp.roll(grid, 1), xp.roll(grid, -7, axis=1), xp.roll(grid, (1, 2), axis=(0, 1))
    xp.roll(grid, (1, 2), axis=1), xp.roll(none, 1, axis=0), xp.roll(one, 3), xp.roll(records, 2)
    xp.tile(grid, (2,)), xp.tile(line, (2, 3)), xp.tile(grid, (0, 1)), xp.tile(one, ())
    xp.repeat(grid, 2), xp.repeat(grid, 3, axis=0), xp.repeat(grid, 0), xp.repeat(one, 2)
    xp.repeat(grid, keys[1], axis=1), xp.repeat(line, keys[0, :1])
"""
SEARCHING = """
    xp.argmax(grid), xp.argmin(line), xp.argmax(grid, axis=0, keepdims=True)
    xp.nonzero(keys), xp.nonzero(z), xp.nonzero(none), xp.count_nonzero(keys, axis=1)
    xp.where(keys > 0, grid, 0), xp.take(grid, keys[0], axis=1)
    xp.take_along_axis(grid, keys, axis=1), xp.take_along_axis(grid[:1], keys, axis=-1)
    xp.searchsorted(xp.sort(line), line), xp.searchsorted(xp.sort(line), line, side="right")
    xp.searchsorted(line, 2, sorter=xp.argsort(line)), xp.searchsorted(line[:0], line)
    xp.searchsorted(xp.sort(z), z), xp.sort(grid, axis=0), xp.argsort(line, stable=True)
    xp.isin(line, line[:3]), xp.isin(keys, 3, invert=True), xp.isin(line, line[:0])
    xp.unique_all(keys), xp.unique_all(line), xp.unique_all(none), xp.unique_all(one)
    xp.unique_counts(z), xp.unique_inverse(keys), xp.sort(xp.unique_values(line))
"""
ARITHMETIC = """
    xp.sum(cube), xp.prod(cube, axis=(0, 2), keepdims=True), xp.sum(one), xp.sum(none)
    xp.max(line), xp.min(grid, axis=0), xp.any(keys), xp.all(keys, axis=1), xp.mean(keys)
    xp.var(grid), xp.std(grid + 1000, axis=1, correction=1) > 0.9, xp.var(keys), xp.std(z)
    xp.cumulative_sum(grid, axis=1, include_initial=True), xp.cumulative_prod(keys[0])
    xp.diff(grid, n=2), xp.diff(grid, axis=0, prepend=one, append=grid), xp.diff(keys > 0, n=9)
    xp.matmul(grid[0], grid[1]), xp.matmul(cube, grid.T), xp.vecdot(cube, grid), xp.vecdot(z, z)
    xp.tensordot(cube, grid), xp.tensordot(cube, grid, axes=([1], [0])), xp.tensordot(z, z, axes=0)
    xp.pow(2, grid), xp.atan2(grid, one), xp.abs(z), xp.clip(grid, max=0.5), xp.round(grid)
    xp.add(grid[0, 0], 1), xp.bitwise_left_shift(keys, 2)
"""


def cases(*tables):
    return [line.strip() for table in tables for line in table.strip().splitlines()]


def streams():
    return {name: ps.stream(array) for name, array in DATA.items()}


def on_streams(case, given=None):
    return eval(case, {"xp": xp, **(given or streams())})


def on_arrays(case):
    return eval(case, {"xp": np, **DATA})


def leaves(result):
    is_many = isinstance(result, (tuple, list))
    return [leaf for each in result for leaf in leaves(each)] if is_many else [result]


def compare(got, expected, exact=True):
    for mine, theirs in zip(leaves(got), leaves(expected), strict=True):
        assert isinstance(mine, ps.Stream)
        assert_same(mine, theirs, exact)


@pytest.mark.parametrize("case", cases(CREATION, RANGES, MANIPULATION, SEARCHING))
def test_exact_answers(case):
    compare(on_streams(case), on_arrays(case))


@pytest.mark.parametrize("case", cases(ARITHMETIC))
def test_rounded_answers(case):
    compare(on_streams(case), on_arrays(case), exact=False)


@pytest.mark.parametrize("case", cases(VIEWS))
def test_views_share_memory(case):
    given = streams()
    views = on_streams(case, given)
    compare(views, on_arrays(case))
    for view in leaves(views):
        assert any(np.shares_memory(view, stream) for stream in given.values())


def test_descending_order_is_stable():
    keys = DATA["keys"]
    compare(xp.argsort(ps.stream(keys), descending=True), np.argsort(-keys, stable=True))
    compare(xp.sort(ps.stream(keys), descending=True), -np.sort(-keys))


def test_membership_is_exact_across_signs():
    values, members = ps.stream([2**60, 2**60 + 1, -1]), ps.stream([2**60, 2**64 - 1], "u8")
    assert xp.isin(values, members).tolist() == [True, False, False]


def test_the_neighbours_of_every_half():
    halves = np.arange(2**16, dtype="u2").view("f2")
    for goal in np.float16([np.inf, -np.inf, 0]):
        with np.errstate(all="ignore"):
            expected = np.nextafter(halves, goal)
        got = xp.nextafter(ps.stream(halves), goal).numpy()
        assert_same(got, expected, exact=True)
        assert (np.signbit(got) == np.signbit(expected))[abs(halves) > 0].all()


def test_copies():
    x = ps.stream(DATA["grid"])
    assert xp.asarray(x) is xp.asarray(x, copy=False) is xp.astype(x, x.dtype, copy=False) is x
    assert x.to_device(x.device) is x
    assert np.shares_memory(xp.from_dlpack(x), x)
    copies = xp.asarray(x, copy=True), xp.astype(x, x.dtype), xp.from_dlpack(x, copy=True)
    for copy in (*copies, xp.reshape(x, -1, copy=True), xp.tile(x, 1), xp.roll(x, 0, axis=0)):
        assert not np.shares_memory(copy, x)


def test_constructors_beside_zeros():
    compare(ps.ones((2, 3)), np.ones((2, 3), "f4"))
    compare(ps.ones(2, "int8"), np.ones(2, "i1"))
    compare(ps.arange(1, 7, 2, "float32"), np.arange(1, 7, 2, "float32"))
    compare(ps.linspace(0, 1), np.linspace(0, 1))
    compare(ps.linspace(ps.stream(1j), 2, 5), np.linspace(1j, 2, 5))


def test_dtypes_and_inspection(device):
    x = ps.zeros(1, "int8")
    assert x.__array_namespace__() is x.__array_namespace__(api_version="2023.12") is xp
    for others in [(1,), (1.0,), (True, xp.uint8), (xp.float32, 1j)]:
        assert xp.result_type(x, *others) == np.result_type(x.dtype, *others)
    assert xp.can_cast(x, xp.int16) and not xp.can_cast(x, xp.uint64)
    assert xp.iinfo(x).min == -128
    assert xp.finfo(xp.complex64)[:2] == (32, 2.0**-23) and type(xp.finfo(xp.float32).max) is float
    info = xp.__array_namespace_info__()
    assert info.default_device() == device and device in info.devices()
    for kind in None, "integral", ("bool", "complex floating"):
        assert info.dtypes(kind=kind) == np.__array_namespace_info__().dtypes(kind=kind)
    assert info.default_dtypes() == np.__array_namespace_info__().default_dtypes()


@pytest.mark.parametrize(
    ("case", "error", "message"),
    [
        ("xp.asarray(grid, dtype=xp.int8, copy=False)", ValueError, "copy=False"),
        ("xp.reshape(grid.T, (-1,), copy=False)", ValueError, "without a copy"),
        ("xp.arange(0, 5, 0)", ValueError, "steps of 0"),
        ("xp.arange(300, dtype=xp.uint8)", OverflowError, "uint8 does not hold 299"),
        ("xp.linspace(0, 1, -1)", ValueError, "'num'"),
        ("xp.concat([grid, cube])", ValueError, "differ only on axis 0"),
        ("xp.concat([])", ValueError, "at least one"),
        ("xp.stack([grid, grid.T])", ValueError, "one shape"),
        ("xp.squeeze(grid, 0)", ValueError, "extent of 1"),
        ("xp.flip(grid, axis=2)", np.exceptions.AxisError, "flip: axis 2"),
        ("xp.broadcast_arrays(grid, line)", ValueError, "broadcast"),
        ("xp.roll(grid, 0.5, axis=0)", TypeError, "integer for 'shift'"),
        ("xp.repeat(grid, keys[0], axis=1)", ValueError, "not negative, got -2"),
        ("xp.repeat(grid, keys[1], axis=0)", ValueError, "1 or 3 counts"),
        ("xp.repeat(grid, [2**63 - 1, 2**63 - 1, 4], axis=0)", ValueError, "add up to more"),
        ("xp.take_along_axis(grid, keys, axis=0)", IndexError, "index -4 is out of bounds"),
        ("xp.take_along_axis(grid, grid, axis=0)", TypeError, "integer indices"),
        ("xp.nonzero(one)", ValueError, "1 or more axes"),
        ("xp.tensordot(cube, grid.T)", ValueError, "equal extents"),
        ("xp.cumulative_sum(grid)", ValueError, "expected an axis"),
        ("xp.isdtype(xp.int8, 'integer')", ValueError, "'kind'"),
        ("xp.sin('x')", TypeError, "got str"),
        ("one.__array_namespace__(api_version='2019.12')", ValueError, "api_version"),
    ],
)
def test_mistakes(case, error, message):
    with pytest.raises(error, match=message) as caught:
        on_streams(case)
    assert isinstance(caught.value, ps.Error)


@pytest.mark.parametrize(
    "case",
    [
        "xp.roll(grid * 2, 1, axis=0) + xp.roll(grid, -1, axis=1) - xp.tril(grid)",
        "xp.diff(xp.square(grid), axis=0)",
        "xp.std(grid, axis=-1)",
    ],
)
def test_functions_fuse(case):
    given = streams()
    with ps.profile() as profile:
        got = ps.fuse(on_streams)(case, given)
    assert len(profile.launches) == 1
    compare(got, on_arrays(case), exact=False)


@needs_double
@pytest.mark.parametrize(
    "case",
    [
        "xp.tril(xp.stack(xp.meshgrid(b, xp.linspace(b[0, ...], b[1, ...], 3)))) * xp.flip(a)",
        "xp.tile(xp.roll(a, 1, axis=1), (2, 1)) * xp.repeat(a, 2, axis=0)",
        "xp.take_along_axis(a, xp.argsort(a)) * xp.unique_values(b) + xp.std(a, axis=0)",
    ],
)
def test_gradients_match_differences(case):
    check(lambda a, b: on_streams(case, {"a": a, "b": b}), numbers(3, 4), numbers(4, seed=1))


def test_scipy_keeps_streams_on_the_device():
    pytest.importorskip("scipy", minversion="1.16")
    script = """
        from scipy import integrate, special, stats

        data = np.random.default_rng(0).random((6, 5), "f4")
        for function in special.softmax, stats.zscore, integrate.trapezoid:
            got, expected = function(ps.stream(data), axis=1), function(data, axis=1)
            assert type(got) is ps.Stream and got.dtype == expected.dtype
            np.testing.assert_allclose(got.numpy(), expected, atol=1e-5)
    """
    run_python(script, SCIPY_ARRAY_API=1)
