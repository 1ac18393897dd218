"""What would cut a gradient, or has no rule, raises."""

import functools
import math
import pickle
import types

import numpy as np
import pytest
from gradient_checks import m, needs_double, numbers
from numpy.testing import assert_allclose

import pystream as ps

pytestmark = needs_double

X = numbers(4)


def by_dask(y):
    pytest.importorskip("dask.array")
    return ps.dask.apply(m.square, y)


ROUTES = {
    "numpy": lambda y: y.numpy(),
    "numpy into": lambda y: y[:2].numpy(np.empty(2)),
    "tolist": lambda y: y.tolist(),
    "float": lambda y: float(m.total(y)),
    "math": lambda y: math.sin(y[0]),
    "asarray": np.asarray,
    "dlpack": lambda y: y.__dlpack__(dl_device=(1, 0)),
    "pickle": pickle.dumps,
    "a fallback": np.fft.fft,
    "a host output": lambda y: m.square(y, np.empty(4)),
    "a host scatter": lambda y: m.deposit([0, 1, 2, 3], y, np.zeros(4)),
    "the library's out": lambda y: ps.lib.cumsum(y, out=np.empty(4)),
    "chunked": lambda y: ps.chunked(m.times, y, X),
    "dask": by_dask,
    "its bits": lambda y: y.view("int64").numpy(),
    "a start for a host target": lambda y: m.total(X, np.empty(1), initial=y[0]),
    "a start for a step": lambda y: m.last(X, initial=y[0]),
}


@pytest.mark.parametrize("route", ROUTES)
def test_a_dependent_stream_stays_on_the_device(route):
    with pytest.raises(ps.GradientError):
        ps.vjp(lambda x: ROUTES[route](m.square(x)), ps.stream(X))


def test_constants_may_go_to_the_host():
    def loss(x):
        y = m.square(x)
        scale = ps.stop_gradient(y).numpy().sum() + (y > 1).numpy().sum()
        assert np.allclose(y, X**2)
        y.fill(2)
        return m.total(x) * scale * y.numpy()[0]

    assert_allclose(ps.grad(loss)(X), 2 * ((X**2).sum() + (X > 1).sum()))


@pytest.mark.parametrize(
    "use",
    [
        *[float, math.exp, np.asarray, np.float32, pickle.dumps],
        lambda k: m.count(k, X),
        lambda k: ps.chunked(m.scale, k, X),
    ],
)
def test_a_dependent_number_stays_one(use):
    with pytest.raises(ps.GradientError, match="depends on an argument"):
        ps.grad(lambda k: use(2 * k))(1.0)


def test_shared_memory_takes_no_dependent_values():
    if ps.device().backend != "native":
        pytest.skip("needs memory that NumPy can share")
    with pytest.raises(ps.GradientError, match="another library"):
        ps.vjp(ps.from_dlpack(np.zeros(4)).set, X)
    with pytest.raises(ps.GradientError, match="another library"):
        ps.vjp(lambda x: m.square(x, x), ps.from_dlpack(X.copy()))


@pytest.mark.parametrize("argnums", [0, 1, (0, 1)])
def test_arrays_that_share_memory_may_be_read_but_not_written(argnums):
    def doubling(a, b):
        a *= 2
        return (a * b).sum()

    x = np.ones(4)
    with pytest.raises(ps.GradientError, match="another name"):
        ps.grad(doubling, argnums)(x, x)
    assert ps.value_and_grad(lambda a, b: (a * b).sum(), argnums)(x, x)[0] == x @ x
    assert ps.value_and_grad(doubling, argnums)(x[::2], x[1::2])[0] == x[::2] @ x[1::2]


def shared(array):
    if ps.device().backend != "native":
        pytest.skip("needs memory that NumPy can share")
    return ps.from_dlpack(array)


def assign(target, source):
    target[...] = source


@pytest.mark.parametrize("place", [np.asarray, shared])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, same: m.times(m.square(x, x), same[::-1]),
        lambda x, same: assign(m.square(x, x).copy(), same),
        lambda x, same: ps.lib.sum([m.square(x, x), same]),
        lambda x, same: (assign(same[1:], 3), m.total(x)),
        lambda x, same: (assign(same[1:], 3), m.square(x, x)),
    ],
)
def test_a_copied_argument_that_is_written_by_another_name(function, place):
    same = place(X.copy())
    with pytest.raises(ps.GradientError, match=r"another (name|library)"):
        ps.vjp(lambda x: function(x, same), same)
    assert m.total(same) == pytest.approx(np.asarray(same).sum())


class Model:
    def __init__(self, state):
        self.parts = {"state": state[1:]}

    def loss(self, x):
        return m.total(m.square(x, x)) * self.parts["state"].sum()


@pytest.mark.parametrize(
    "name",
    [
        lambda same: lambda x: m.total(m.square(x, x)) * same.sum(),
        lambda same: eval("lambda x: (lambda: m.square(x, x) * a.sum())()", {"m": m, "a": same}),
        lambda same: functools.partial(lambda a, x: m.square(x, x) * a.sum(), same),
        lambda same: ps.fuse(ps.checkpoint(Model(same).loss)),
    ],
)
def test_a_written_argument_that_numpy_could_read(name):
    same = X.copy()
    with pytest.raises(ps.GradientError, match="another name"):
        ps.vjp(name(same), same)
    result, _ = ps.vjp(name(same), X.copy())
    assert_allclose(result, name(same)(X.copy()))


def test_a_global_that_the_function_never_reads_is_no_second_name():
    names = {"m": m, "u": X.copy(), "state": types.SimpleNamespace(u=3.0)}
    names["state"].notebook = types.SimpleNamespace(user_ns=names)  # As a logger may lead to.
    loss = eval("lambda x: m.total(m.square(x, x)) * state.u", names)
    assert_allclose(ps.grad(loss)(names["u"]), 6 * X)


def test_an_argument_that_another_library_writes():
    array = np.array([np.nan, 1, 2, 3])
    assert ps.grad(lambda x: m.square(x)[2])(shared(array)).tolist()[1:] == [0, 4, 0]
    for then in m.total, lambda x: x.fill(0):
        with pytest.raises(ps.GradientError, match="another name"):
            ps.vjp(lambda x: (np.add(array, 1, array), then(x)), shared(array))  # noqa: B023


def test_only_a_constant_total_goes_into_an_array():
    def loss(x, weights):
        host = np.ones(4)
        host /= weights(x).sum()
        np.add.at(host, 0, weights(x).max())
        return m.total(m.times(x, host))

    slopes = ps.grad(loss)(X, lambda _: ps.stream(X))
    assert_allclose(slopes, 1 / X.sum() + np.array([X.max(), 0, 0, 0]))
    with pytest.raises(ps.GradientError, match="write `a = a / s`"):
        ps.grad(loss)(X, m.square)


def test_a_result_that_is_not_a_nest():
    _, pullback = ps.vjp(lambda x: (x, iter([m.square(x)])), X)
    assert pullback((np.ones(4), None))[0].tolist() == [1] * 4
    with pytest.raises(ps.GradientError, match="what a list_iterator holds"):
        pullback((None, [np.ones(4)]))


def test_an_argument_that_is_written_by_another_name():
    x = ps.stream(X)
    with pytest.raises(ps.GradientError, match="another name"):
        ps.vjp(lambda a: (m.square(a, a), m.total(x)), x)
    with pytest.raises(ps.GradientError, match="another name"):
        ps.vjp(lambda a: (x.fill(1), m.total(a)), x)
    da, db = ps.grad(lambda a, b: m.total(m.times(m.square(a, a), b)), (0, 1))(x[:2], x[2:])
    assert (da.tolist(), db.tolist()) == ([2, 2], [1, 1])


def inner_gradient(x):
    return ps.grad(lambda y: m.total(m.square(y)))(x)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (m.positives, "positives"),
        (m.last, "last"),
        (inner_gradient, "gradient of a gradient"),
        (lambda x: ps.grad(lambda k: k * m.total(x))(1.0), "gradient of a gradient"),
        (lambda x: ps.vjp(m.square, ps.stream(X))[1](x)[0], "gradient of a gradient"),
    ],
)
def test_what_has_no_rule_raises_only_if_it_matters(function, message):
    with pytest.raises(ps.GradientError, match=message):
        ps.grad(lambda x: m.total(function(x)))(X)
    assert_allclose(ps.grad(lambda x: (function(x), m.total(x))[1])(X), np.ones(4))


def test_a_gradient_within_a_gradient():
    def loss(x):
        value, slope = ps.value_and_grad(lambda y: m.total(m.times(x, y)))(x)
        return value + m.total(m.times(x, ps.stop_gradient(slope))) + m.total(inner_gradient(X))

    assert_allclose(ps.grad(loss)(X), 3 * X)


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda: ps.grad(3), ps.ArgumentError, "expected a function"),
        (lambda: ps.grad(m.total, "x"), ps.ArgumentError, "argnums"),
        (lambda: ps.grad(m.total, 1)(X), ps.ArgumentError, "not among the 1"),
        (lambda: ps.grad(m.total)(2), ps.GradientError, "no floats"),
        (lambda: ps.grad(m.square)(X), ps.GradientError, "one real float"),
        (lambda: ps.grad(m.total, has_aux=True)(X), ps.ArgumentError, "a pair"),
        (lambda: ps.grad(m.total)(np.ma.array(X)), ps.ArgumentError, "mask"),
        (lambda: ps.grad(lambda x: m.total(x, x, x))(X), ps.ArgumentError, "positional"),
        (lambda: ps.vjp(m.square, X)[1](1.0), ps.ShapeError, r"shape, \(4,\)"),
        (lambda: ps.vjp(m.two, X)[1](X), ps.ArgumentError, "each part"),
    ],
)
def test_misuse(misuse, error, message):
    with pytest.raises(error, match=message):
        misuse()
