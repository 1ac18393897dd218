"""ps.lib's reductions and scans against NumPy, and the rules that all its functions share."""

import numpy as np
import pytest
from exporters import WithDLPack
from library_checks import DTYPES, assert_same, check, sample

import pystream as ps

FOLDS = ["sum", "prod", "min", "max", "mean", "any", "all", "argmin", "argmax"]
X = sample((5, 6, 7), "f4")


@pytest.mark.parametrize("name", [*FOLDS, "cumsum", "cumprod"])
def test_each_function_on_streams_and_arrays(name):
    x = np.where(X > 2, 0, X).reshape(30, 7)
    check(name, x, axis=-1)
    got = getattr(ps.lib, name)(x, axis=1)
    assert type(got) is np.ndarray
    assert_same(got, getattr(np, name)(x, axis=1))


# Each pair is a kernel to build, so the dtypes are shared out among the functions.
@pytest.mark.parametrize(
    "name, dtype",
    [
        ("sum", "u1"),
        ("sum", "i4"),
        ("prod", "i2"),
        ("prod", "c16"),
        ("min", "u8"),
        ("max", "?"),
        ("max", "c8"),
        ("argmin", "i1"),
        ("argmax", "c8"),
        ("mean", "i8"),
        ("mean", "c8"),
        ("all", "c8"),
        ("cumsum", "?"),
        ("cumsum", "u2"),
        ("cumsum", "f8"),
    ],
)
def test_other_dtypes(name, dtype):
    check(name, sample((9, 11), dtype), axis=1)


@pytest.mark.parametrize("dtype", DTYPES)
def test_totals_have_numpys_dtypes(dtype):
    for name in "sum", "prod", "cumsum", "max":  # With no results, nothing is built.
        check(name, np.zeros((0, 3), dtype), axis=1)


@pytest.mark.parametrize("axis", [None, 0, (0, 2), (-1, 0, 1), ()])
def test_axes(axis):
    check("sum", X, axis=axis)
    check("sum", X, axis=axis, keepdims=True)


def test_positions_and_scans_along_other_axes():
    check("argmax", X.round(), axis=0)
    check("argmax", X.round(), axis=0, keepdims=True)
    check("argmax", X.round(), keepdims=True)
    check("cumsum", X, axis=0)


def test_only_a_call_with_no_axis_gives_a_scalar():
    s = ps.stream(X)
    assert type(ps.lib.sum(s)) is np.float32
    assert type(ps.lib.sum(X, axis=(0, 1, 2))) is np.float32
    assert isinstance(ps.lib.sum(s, axis=(0, 1, 2)), ps.Stream)


@pytest.mark.parametrize("name", ["min", "max", "argmax"])
def test_nan_is_propagated(name):
    x = sample((30, 7), "f4")
    x[::2, 3] = x[::3, 0] = x[::5, -1] = np.nan
    x[1], x[7] = np.inf, -np.inf
    check(name, x, axis=1, exact=True)
    for row in x[0], x[1], x[2], x[11]:
        check(name, row, exact=True)


def test_a_view_is_flattened_in_its_own_order():
    view = ps.stream(X)[0].T[::-1]
    assert ps.lib.argmax(view) == np.argmax(X[0].T[::-1])
    assert_same(ps.lib.cumsum(view), np.cumsum(X[0].T[::-1]))


def test_dtype_initial_and_where():
    x = X.reshape(30, 7)
    check("sum", x * 9, dtype="i4")
    check("sum", x, initial=5)
    check("sum", x, axis=1, where=[[1, 0, 2, 0, 1, 1, 0]] * 30)
    check("max", x, axis=1, initial=0.5, where=x < 1)
    check("mean", x, axis=1, where=x < 1)
    check("any", x, axis=1, where=x > 2)


def test_long_float_sums_stay_accurate():
    check("mean", np.full(1 << 22, 0.1, "f4"))
    check("mean", np.full(100_000, 60_000, "f2"))


def test_out_is_filled_and_returned():
    x = X.reshape(30, 7)
    for out in ps.zeros(30), np.zeros(30, "f4"):
        assert ps.lib.sum(x, axis=1, out=out) is out
        assert_same(out, x.sum(axis=1))
    s = ps.stream(x)
    assert_same(ps.lib.cumsum(s, axis=1, out=s), x.cumsum(axis=1))


def test_empty_and_0_d_inputs():
    empty = np.zeros((0, 3), "f4")
    for name in "prod", "cumsum":
        check(name, empty, axis=0)
    for name in "max", "argmax":
        check(name, empty, axis=1)
        with pytest.raises(ps.ShapeError, match=f"lib.{name}: expected at least one element"):
            getattr(ps.lib, name)(empty, axis=0)
    check("max", empty, axis=0, initial=2)
    with pytest.warns(RuntimeWarning, match="Mean of empty slice"):
        assert np.isnan(ps.lib.mean(empty))
    for name in "sum", "cumsum":
        check(name, np.array(3, "f4"))


@pytest.mark.parametrize(
    "call, errors, text",
    [
        (lambda: ps.lib.sum(X, axis=3), (ps.ShapeError, np.exceptions.AxisError), "axis 3 is out"),
        (lambda: ps.lib.sum(X, axis=(0, -3)), (ps.ShapeError,), "each axis at most once"),
        (lambda: ps.lib.argmax(X, axis=(0, 1)), (ps.ArgumentError,), "an integer for an axis"),
        (lambda: ps.lib.sum(["a"]), (ps.ArgumentError,), "expected 'a' to be bool, integer"),
        (lambda: ps.lib.sum([[1], []]), (ps.ShapeError,), "cannot make an array of 'a'"),
        (lambda: ps.lib.sum([ps.zeros(2), 1]), (ps.ShapeError,), "one shape throughout 'a'"),
        (lambda: ps.lib.sum(np.ma.masked_less(X, 0)), (ps.ArgumentError,), "no mask"),
        (lambda: ps.lib.sum(X, out=np.zeros(2, "f4")), (ps.ShapeError,), r"shape \(\), got \(2,\)"),
        (lambda: ps.lib.sum(X, out=[0]), (ps.ArgumentError,), "writable array, got list"),
        (lambda: ps.lib.min(X, where=X > 0), (ps.ArgumentError, ValueError), "pass initial="),
        (lambda: ps.lib.sum(X, where=[True] * 2), (ps.ShapeError,), "'where' to broadcast to"),
        (lambda: ps.lib.sum(X, dtype=7), (ps.ArgumentError,), "'dtype' to be a dtype, got 7"),
        (lambda: ps.lib.sum(X, initial="many"), (ps.ArgumentError,), "a number that float32 holds"),
    ],
)
def test_errors(call, errors, text):
    with pytest.raises(errors[0], match=rf"lib\.\w+: .*{text}") as caught:
        call()
    assert all(isinstance(caught.value, error) for error in errors)


@pytest.mark.parametrize("name", ["sum", "max", "mean"])
def test_a_reduction_fuses_with_what_feeds_it(name, device):
    fused = ps.fuse(lambda x: getattr(ps.lib, name)(x * x))
    s = ps.stream(X)
    assert_same(fused(s), getattr(np, name)(X * X))
    assert "is never stored" in str(fused.explain(s))


def test_a_list_of_streams_stays_on_the_device():
    rows = [ps.stream(row) for row in X.reshape(30, 7)]
    with ps.profile() as profile:
        sums = ps.lib.sum(rows, axis=1)
    assert isinstance(sums, ps.Stream) and not profile.transfers
    assert_same(sums, X.reshape(30, 7).sum(axis=1))


def test_an_input_that_offers_only_dlpack():
    assert_same(ps.lib.sum(WithDLPack(X)), X.sum())


def test_a_freed_stream_is_refused():
    s = ps.zeros(0)
    s.free()
    with pytest.raises(ps.FreedError, match="lib.sort"):
        ps.lib.sort(s)


def test_a_result_belongs_to_the_callers_scope():
    s = ps.stream(X)
    with ps.scope():
        result = ps.lib.cumsum(s)
        assert not result.freed
    assert result.freed and not s.freed


def test_running_out_of_memory_leaves_no_temporary(device):
    s = ps.zeros(100_000)
    before = device.memory().live
    device.memory_limit = before + s.nbytes * 3 // 2
    try:
        with pytest.raises(ps.OutOfMemoryError) as caught:
            ps.lib.sort(s)
    finally:
        device.memory_limit = None
    assert caught.tb is not None and device.memory().live <= before
