"""Ordinary NumPy code runs on the device when it is given streams, and gives NumPy's answers."""

import numpy as np
import pytest
from call_checks import ramp, refused, same
from gradient_checks import check, needs_double, numbers
from processes import run_python

import pystream as ps
from pystream._arrays.routes import ROUTES

pytest_plugins = ["shim"]

_rng = np.random.default_rng(0)
DATA = {
    "x": _rng.standard_normal(200).astype("f4"),
    "y": _rng.random(200).astype("f4"),
    "a": _rng.standard_normal((12, 9)).astype("f4"),
    "k": _rng.integers(0, 9, 200),
    "odd": np.array([2, np.nan, -np.inf, 2, np.nan, np.inf, 0] * 20, "f4"),
    "z": (_rng.standard_normal(20) + 1j * _rng.standard_normal(20)).astype("c8"),
}

# Each is an expression, or statements that end in one.
EVERYDAY = """
u = np.zeros_like(a); u += a; u
np.ones_like(x) - np.full_like(x, 0.25)
np.empty_like(a, dtype=bool, shape=(2, 3)).shape
x[x > 0]
x[x < 0] = 0; x
x[y > 0.5] *= 2; x
x[np.isnan(x) | (x > 1)] = y[x > 1]; x
a[a[:, 0] > 0]
a[:, [0, 2, -1]]
a[np.arange(9), k[:9]]
y[np.argsort(x)]
x[x.argsort()[::-1][:5]]
x[np.argmax(y)]
x[k] = y; x
np.add.at(x, k, y); x
np.where(x > 0, x, y)
np.where(a > 1)
np.nonzero(k)[0]
np.flatnonzero(x > 1)
np.count_nonzero(x > 0)
(x - x.mean()) / x.std()
a.var(axis=0, ddof=1)
np.std(a, axis=1, keepdims=True)
np.median(x)
np.median(a, axis=1)
np.linalg.norm(x - y)
a / np.linalg.norm(a, axis=1, keepdims=True)
x.dot(y)
a.T.dot(a)
np.outer(x[:5], y)
a.flatten()
a.T.ravel()
a.T.reshape(-1, 4)
x.view(np.uint32) >> 31
x.clip(-1, 1).round(1)
k.cumsum()
x.sort(); x
np.roll(a, 1, axis=0) + np.roll(a, -1, axis=1) - 2 * a
np.pad(a, 1)
np.pad(a, 2, mode="edge")[1:, 1:] - 1
np.diff(x)
np.diff(a, axis=0, prepend=a[:1])
np.bincount(k)
np.bincount(k, weights=x) / np.bincount(k)
np.unique(k)
np.unique(k, return_counts=True)
np.unique(k, return_inverse=True)[1]
np.nan_to_num(odd)
np.isin(k, [1, 5])
np.searchsorted(np.sort(x), y)
np.concatenate([x, y])
np.stack([x, y], axis=1)
np.vstack([a, a[0]])
np.hstack([x, y[:3]])
np.column_stack((x, y))
np.tile(x[:4], 3)
np.repeat(x, 2)
np.flip(a, 0) - np.fliplr(a)
np.swapaxes(a, 0, 1)
np.expand_dims(x, 0).squeeze()
np.broadcast_to(x[:9], a.shape) * a
np.take_along_axis(a, np.argsort(a, axis=1), axis=1)
np.meshgrid(x[:3], y[:4])
np.triu(a, 1)
np.split(x, 4)[1]
np.arange(5, like=x) + np.zeros(5, int, like=x)
"""

OPTIONS = """
np.roll(a, (7, -5), (0, 1)), np.roll(a, 100), np.roll(z, 3)
np.pad(a, ((0, 2), (8, 1)), "wrap"), np.pad(x[:3], (7, 8), "wrap")
np.pad(a, (1, 2), "reflect"), np.pad(x[:3], 7, "reflect"), np.pad(x[:1], 2, "reflect")
np.pad(a, [[3], [0]], "symmetric"), np.pad(x[:3], 7, "symmetric")
np.pad(k, 300, constant_values=-2.5), np.pad(z, 1, constant_values=1j), np.pad(x > 0, 1)
np.pad(a, 0), np.pad(a.astype("f2"), 1, constant_values=np.inf)
np.unique(odd, True, True, True), np.unique(odd, equal_nan=False), np.unique(k[:0])
np.unique(k.reshape(20, 10), return_index=True)
np.median(odd.reshape(20, 7)[:, ::3], 0), np.median(odd), np.median(k[1:])
np.median(a.reshape(3, 4, 9), (0, 2), keepdims=True), np.median(a, keepdims=True)
[np.linalg.norm(x, p) for p in (0, 1, 3, -1, np.inf, -np.inf)]
np.linalg.norm(a), np.linalg.norm(a, "fro"), np.linalg.norm(z), np.linalg.norm(k, keepdims=True)
np.linalg.norm(np.full_like(x, 1e-4, "f2")), np.std(a, 0, keepdims=np._NoValue)
np.nan_to_num(odd, nan=-1, posinf=9, neginf=-9), np.nan_to_num(k)
np.nan_to_num(odd[::2], copy=False); odd
z.imag[:7] = odd[:7]; np.nan_to_num(z, posinf=1, neginf=2), z
np.bincount(k.astype("u1"), minlength=12), np.bincount(k[:0]), np.bincount(x > 0, k)
np.add.at(a, (k, k[::-1]), 1); np.subtract.at(a, np.s_[:, [0, 0]], x[:2]); a
np.add.at(k, 3, 5); np.add.at(k, np.s_[::2], k[1::2]); np.add.at(k, x > 0, -1); k
np.add.at(z, k, 1j); hits = y > 2; np.add.at(hits, k, True); z, hits
np.var(k), np.std(z), np.std(x, dtype="f8"), a.std(0, None, x[:9]), x
np.count_nonzero(a > 0, axis=0), np.searchsorted(np.sort(x), 0.1), np.isin(k.astype("u1"), 300)
np.dot(a.reshape(3, 4, 9), a.T), np.tensordot(a, a, 2), np.dot(x, 2)
np.append(x, [1, 2]), np.concatenate((a, a), None), np.moveaxis(a, 0, 1)
a.take([1, 0], 1), a.compress([0, 1], 0), a.nonzero(), k.repeat(k), y.cumprod(), a.itemsize
np.reshape(a, (9, 12), order="F"), np.ravel(a, "F"), np.copy(a.T, "C")
"""

NEWER = "np.vecdot(a, a), np.cumulative_sum(k, include_initial=True), np.unique_counts(k), a.mT"
NEWER += ", np.std(a, 0, correction=1)"
needs_newer_names = pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="some of the names are newer"
)


def evaluate(line, **variables):
    statements, _, expression = line.rpartition("; ")
    names = {"np": np, **variables}
    exec(statements, names)
    return eval(expression, names)


def run(line, convert):
    return evaluate(line, **{name: convert(array) for name, array in DATA.items()})


def assert_agrees(got, expected):
    if isinstance(expected, (tuple, list)):
        for ours, theirs in zip(got, expected, strict=True):
            assert_agrees(ours, theirs)
        return
    assert isinstance(got, ps.Stream) == isinstance(expected, np.ndarray)
    got, expected = np.asarray(got), np.asarray(expected)
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    with np.errstate(invalid="ignore"):  # NumPy 1 warns as it compares complex infinities.
        np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-5 * (got.dtype.kind in "fc"))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "line",
    EVERYDAY.strip().splitlines()
    + [pytest.param(line, marks=pytest.mark.slow) for line in OPTIONS.strip().splitlines()]
    + [pytest.param(NEWER, marks=[pytest.mark.slow, needs_newer_names])],
)
def test_a_line_stays_on_the_device(line):
    expected = run(line, np.copy)
    with ps.profile() as profile:
        got = run(line, ps.stream)
    assert_agrees(got, expected)
    assert all(each.bytes <= 16 for each in profile.transfers if each.name == "download")


@needs_newer_names
def test_every_route_has_a_name_of_numpys():
    for name in ROUTES:
        assert callable(eval(f"np.{name}"))


@pytest.mark.parametrize(
    "line",
    [
        "np.pad(a, 1, 'mean')",
        "np.pad(a, 1, constant_values=(1, 2))",
        "np.pad(a, 1, 'reflect', reflect_type='odd')",
        "np.unique(a, axis=0)",
        "np.std(x, where=y > 0.5)",
        "np.linalg.norm(a, 2)",
        "np.linalg.norm(a, 1)",
        "np.concatenate([x, y], dtype='f8')",
        "np.concatenate([k, np.array([None])])",
        "np.where(x > 0, 'up', 'down')",
        "np.isin(k, {1, 2})",
        "np.ravel(a, 'K')",
        "np.meshgrid(x, y, sparse=True)[0]",
        "np.tril(x[:3])",
        "np.percentile(x, [5, 95])",
        "np.isclose(x, y, atol=0.5)",
    ],
)
def test_what_is_lacking_runs_on_the_host_with_a_warning(line):
    with pytest.warns(RuntimeWarning, match=r"numpy\..* copies a stream to the host"):
        same(run(line, ps.stream), run(line, np.copy))


@pytest.mark.slow
def test_a_device_without_double_leaves_it_to_the_host(shim):
    script = """
        import warnings
        with warnings.catch_warnings(record=True) as caught:
            print(np.bincount(ps.stream([1, 1]), ps.stream([1, 2], "f4")), len(caught))
    """
    assert run_python(script, SHIM_LACKS_DOUBLE=1, **shim) == "[0. 3.] 1"


def test_a_dtype_that_no_stream_has_gives_an_array():
    same(np.full_like(ps.zeros(2), "a", dtype="U1"), ["a", "a"])
    same(np.zeros_like(ps.zeros(2), object), [0, 0], object)


@pytest.mark.parametrize(
    "line",
    [
        "np.pad(a, -1)",
        "np.pad(a, 1.5)",
        "np.pad(k, 1, constant_values=np.nan)",
        "np.pad(a, [1, 2, 3])",
        "np.pad(a, [[1, 1]] * 3)",
        "np.bincount(k - 1)",
        "np.bincount(x)",
        "np.bincount(k, x[1:])",
        "np.bincount(k.reshape(2, -1))",
        "np.bincount(k, minlength=-1)",
        "np.add.at(x, k + 199, 1)",
        "np.add.at(x, k, y[1:])",
        "np.median(a, axis=2)",
        "np.swapaxes(a, 0, 2)",
        "np.where(x > 0, 1)",
        "np.concatenate([a, x])",
    ],
)
def test_a_mistake_raises_the_kind_of_error_that_numpy_does(line):
    kinds = IndexError, TypeError, ValueError
    with pytest.raises(kinds) as theirs:
        run(line, np.copy)
    with pytest.raises(tuple(kind for kind in kinds if isinstance(theirs.value, kind))):
        run(line, ps.stream)


def test_add_at_refuses_values_of_a_wider_kind():
    with refused(ps.ArgumentError, "add.at", "float64 to int64"):
        np.add.at(ps.stream([1, 2]), [0], 0.5)


@pytest.mark.parametrize(
    "view", ["np.flip(a)", "np.swapaxes(a, 0, 1)", "np.expand_dims(a, 1)", "np.squeeze(a[:1])"]
)
def test_a_write_to_a_view_reaches_the_stream(view):
    line = f"{view}[0] = 7; a"
    same(run(line, ps.stream), run(line, np.copy))


@pytest.mark.parametrize("mode", ["constant", "wrap"])
def test_a_padded_or_rolled_stencil_is_one_launch(mode):
    def blur(a):
        padded = np.pad(a, 1, mode)
        return padded[2:, 1:-1] + padded[1:-1, :-2] + np.roll(a, 1, 0) * np.roll(a, -1, 1)

    stream = ps.stream(DATA["a"])
    with ps.profile() as profile:
        same(ps.fuse(blur)(stream), blur(DATA["a"]))
    assert len(profile.launches) == 1


@needs_double
@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        "x[x > 1] * y[[0, 0, -1]].sum()",
        "x[[1, 1, -2]] = y[:3]; x[[0, 0]] = y[3]; x[y > 1] = y[4]; x",
        "np.add.at(x, [1, 1, -2], y[:3]); x * np.bincount([0, 0, 5, 1, 2, 2], y)",
        "np.pad(np.roll(x, 1), 1, constant_values=y[0])",
        "x * np.median(y) / np.linalg.norm(y)",
    ],
)
def test_a_line_has_its_gradient(line):
    check(lambda x, y: evaluate(line, x=x, y=y), numbers(6), numbers(6, seed=1))


@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3), (5000,), (7, 2, 300), (2000, 200)])
def test_printing_shows_what_numpy_shows(shape):
    array = ramp(*shape) / 7
    stream = ps.stream(array)
    with ps.profile() as profile:
        assert str(stream) == f"{stream}" == str(array)
    assert sum(each.bytes for each in profile.transfers) < 100_000
    stream.free()
    assert str(stream) == repr(stream)


def test_the_error_for_an_int_parameter_names_the_cast():
    lookup = ps.compile("kernel void k(int i<>, float g[], out float r<>) { r = g[i]; }").k
    x = ps.stream(DATA["x"])
    with refused(ps.ArgumentError, "expected int32, got int64", '.astype("int32")'):
        lookup(x.argsort(), x)
    same(lookup(x.argsort().astype("int32"), x), np.sort(DATA["x"]))
