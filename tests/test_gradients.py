"""ps.grad and ps.vjp: arguments, views, domains, copies and reductions."""

import collections
import dataclasses
import math

import numpy as np
import pytest
from gradient_checks import check, m, needs_double, numbers, weighed
from numpy.testing import assert_allclose, assert_array_equal
from processes import run_python

import pystream as ps

pytestmark = needs_double
pytest_plugins = ["shim"]

X, Y, GRID = numbers(4), numbers(4, seed=1), numbers(4, 6, seed=2)
AT = np.array([2, 0, 2, 1], "int32")


def sum_of_squares(x):
    return m.total(m.square(x))


class TestArguments:
    def test_a_gradient_has_its_arguments_kind(self):
        def loss(k, x):
            return m.scale_floats(k, x).sum()

        for k in 0.5, np.float32(0.5), np.array(0.5):
            value, (dk, dx) = ps.value_and_grad(loss, (0, 1))(k, X)
            assert (type(value), type(dk), type(dx)) == (np.float32, type(k), np.ndarray)
            assert dx.dtype == X.dtype
            assert_allclose([value, dk], [(X**2).sum() / 2, (X**2).sum()], 1e-6)
            assert_allclose(dx, X, 1e-6)
        value, dx = ps.value_and_grad(loss, -1)(0.5, ps.stream(X, "float32"))
        assert (type(value), value.shape, dx.dtype) == (ps.Stream, (), np.float32)

    def test_nests(self):
        @dataclasses.dataclass(frozen=True)
        class Model:
            weights: list
            name: str

        Pair = collections.namedtuple("Pair", "k steps")

        def loss(nest, *, power):
            x, y = nest["model"].weights
            return m.total(m.times(x, y)) * nest["pair"].k ** power

        nest = {"model": Model([ps.stream(X), Y], "a"), "pair": Pair(2.0, 3)}
        slopes = ps.grad(loss)(nest, power=2)
        assert slopes["pair"] == Pair(pytest.approx(4 * X @ Y), None)
        assert_allclose(slopes["model"].weights[0].numpy(), 4 * Y)
        assert_allclose(slopes["model"].weights[1], 4 * X)

    def test_the_same_stream_by_another_name_is_a_constant(self):
        x = ps.stream(X)
        assert_allclose(ps.grad(lambda a: m.total(m.times(a, x)))(x).numpy(), X)
        da, db = ps.grad(lambda a, b: m.total(m.times(m.square(a), b)), (0, 1))(x[1:], x[:-1])
        assert_allclose(da.numpy(), 2 * X[1:] * X[:-1])
        assert_allclose(db.numpy(), X[1:] ** 2)

    def test_views_as_arguments(self):
        grid = ps.stream(GRID)
        for view in grid.T, grid[::-2, 1::2], grid[1], np.broadcast_to(grid[1], (2, 6)):
            assert_allclose(ps.grad(sum_of_squares)(view).numpy(), 2 * view.numpy())

    def test_an_argument_that_does_not_matter(self):
        assert_array_equal(ps.grad(lambda x, y: m.total(y))(X, Y), np.zeros(4))
        assert ps.grad(lambda k: 1.0)(2.0) == 0
        assert ps.grad(sum_of_squares)(np.empty(0)).shape == (0,)

    def test_aux(self):
        slope, aux = ps.grad(lambda k: (k * k, {"twice": 2 * k}), has_aux=True)(3.0)
        assert (slope, aux, type(aux["twice"])) == (6, {"twice": 6}, float)

    def test_complex_numbers_follow_jax(self):
        assert ps.grad(lambda z: (z * z).real)(1 + 2j) == 2 + 4j
        _, pullback = ps.vjp(lambda z: z * (2 + 3j), np.array([1j]))
        assert pullback(np.array([1j]))[0] == 1j * (2 + 3j)

    def test_a_pullback(self):
        def function(x, n, k):
            return {"pair": m.two(x), "count": n, "k": k * k}

        result, pullback = ps.vjp(function, ps.stream(X), 3, 1.5)
        assert result["k"] == 2.25
        for a, b in (Y, None), (ps.stream(Y), X):
            dx, dn, dk = pullback({"pair": (a, b), "count": None, "k": 2})
            assert_allclose(dx.numpy(), 2 * X * Y + (0 if b is None else np.exp(X) * X))
            assert (dn, dk) == (None, 6)

    def test_stop_gradient(self):
        def loss(x, k):
            return m.total(m.times(x, ps.stop_gradient(x))) * ps.stop_gradient([k])[0]

        dx, dk = ps.grad(loss, (0, 1))(X, 2.0)
        assert_allclose(dx, 2 * X)
        assert dk == 0
        assert_array_equal(ps.stop_gradient(ps.stream(X)).numpy(), X)


class TestNumbers:
    def test_arithmetic_in_python(self):
        def function(a, b):
            return abs(-a) ** b / (1 - b) + 2**a * (a % 0.3) - 3 / b + int(a) + (a if a > b else 0)

        check(function, 1.7, 0.4)

    def test_as_constants_and_operands(self):
        check(lambda k, x: m.scale(k * k, m.scale(np.exp(k), k * x.clip(k) - k)) / k, 0.7, X)

    def test_within_constants(self):
        def function(a, b, x):
            law = {"gain": a * b, "power": 2, "shift": (m.total(x), b), "share": 0.2}
            return m.obey(law, m.tilt([a, 3.0], x))

        check(function, 0.7, 1.2, X)

    def test_made_into_streams(self):
        def function(k, x):
            y = ps.full(4, k)
            y[1] = 2 * k
            y *= k
            return y * ps.stream([k, 1.0, x[2], k * k]) + np.where(x > 1, k, Y * k)

        check(function, 0.7, X)

    def test_a_number_takes_a_streams_dtype(self):
        result, _ = ps.vjp(lambda k, x: (k * x, x + k), 0.1, ps.stream(X, "float32"))
        assert_array_equal(result[0].numpy(), 0.1 * X.astype("float32"), strict=True)
        assert result[1].dtype == np.float32

    def test_a_total_is_not_changed_in_place(self):
        def function(x):
            total = first = m.total(x)
            total += x[0]
            total *= x
            return total * first

        check(function, X)

    @pytest.mark.parametrize(
        "derive", [lambda t: t.copy(), lambda t: t.astype("float32"), lambda t: t * 1j * t]
    )
    def test_nor_is_what_comes_from_a_total(self, derive):
        def function(x):
            number = first = derive(x.sum())
            number += 1
            return first * 1

        assert np.asarray(ps.vjp(function, ps.stream(X))[0]) == pytest.approx(function(X))

    def test_nor_is_a_complex_number(self):
        def function(z):
            w = z
            w += 1
            return (w * z).real

        assert ps.value_and_grad(function)(2 + 0j) == (6, 5)

    def test_every_total_of_a_stream_is_a_stream(self):
        y = ps.stream(Y)

        def loss(x):
            energy, count = m.energy(x)
            totals = [energy, count, m.total(y), y.max(), (y > 0).sum(), ps.stop_gradient(energy)]
            assert {(type(each), each.shape) for each in totals} == {(ps.Stream, ())}
            assert type(m.total(Y)) is type(ps.chunked(m.total, Y)) is np.float64
            with ps.scope():
                half = m.total(y) / m.total(y) / 2
            single = m.scale_floats(half, x.astype("float32"))
            return energy / math.sqrt(count) + m.count(totals[4], x)[0] + single[1]

        assert_allclose(ps.grad(loss)(X), X + [4, X[1], 0, 0], 1e-6)

    def test_an_integer_total_gives_a_view(self):
        def function(grid):
            row = grid[grid[:, 0].argmax()]
            row *= 2
            return grid

        check(function, GRID)

    def test_a_number_that_outlives_its_gradient(self):
        seen = []
        ps.grad(lambda k: seen.append(k.real * 2) or divmod(k, 3)[1])(1.0)
        assert_array_equal(np.array(seen), [2.0], strict=True)
        assert_allclose(m.count(seen[0], m.scale(seen[0], X)), 4 * np.sin(X))

    def test_many_uses_in_half_precision(self):
        x = ps.stream([1], "float16")
        assert ps.grad(lambda k: (k * x + k * x + k * x * 2048)[0])(0.0) == 2050


def in_place(x, y):
    m.times(x, y, x)
    m.grow(x, y)
    x[1:] += y[:-1]
    m.where_large(x, y)
    return y


def assignments(x, grid):
    grid[1:3, :4] = x
    grid[:, 1] = grid[:, 2]
    grid[3] = grid[3, ::-1]
    grid[0, :2] = 7
    grid[2, 5] = x[1]
    x.fill(1)
    return m.square(grid)


def into_a_domain(x, y):
    m.placed(x, y, domain=np.s_[::-2])
    m.step(0.3, y, x, domain=np.s_[1:-1])
    return m.times(x, y, domain=3)


def interleaved(x):
    both = ps.empty(8, "float64")
    m.two(x, both[::2], both[1::2])
    m.two(both[2:6], both[:4], both[4:])
    return both


def scatters(x, bins):
    m.deposit(AT, x, bins)
    m.deposit(AT, bins, bins)
    return m.store(AT[:2], x[:2], bins)


CALLS = {
    "broadcasts": (lambda a, b, c: m.times(m.times(a, b), c), GRID, numbers(4, 1), numbers()),
    "views": (lambda g: m.times(g.T[1:5], g.reshape(6, 4)[:1:-1]), GRID),
    "overlapping views": (lambda x: m.times(x[1:], x[:-1]), X),
    "a broadcast view": (lambda x: m.square(np.broadcast_to(x[:, None], (4, 3))), X),
    "one stream twice": (lambda x: m.mix_in(x, x), X),
    "a broadcast in a domain": (
        lambda g, x: m.times(g, x[:, None], domain=np.s_[1:, ::2]),
        GRID,
        X,
    ),
    "resized": (lambda g, a: m.times(g, a, ps.empty((3, 7), "f8"), resize=True), GRID, numbers(3)),
    "an allocated output is zero": (lambda x: m.grow(x) + m.where_large(x), X),
    "in place": (in_place, X, Y),
    "assignments": (assignments, X, GRID),
    "into a domain": (into_a_domain, X, Y),
    "interleaved outputs": (interleaved, X),
    "scatters": (scatters, X, Y),
    "a scatter beside its input": (lambda x: m.stretch(x[:2], x[2:])[1], X),
    "complex parts": (lambda z, x: z.conj() * z.imag + x.astype("c16") * 1j, X + 1j * Y, Y),
    "a view as pairs": (lambda z: m.square(z.view("float64")), X + 1j * Y),
}


@pytest.mark.parametrize("name", CALLS)
def test_calls(name):
    check(*CALLS[name])


def test_structs():
    bodies = np.zeros(3, [("mass", "f8"), ("tag", "i4"), ("at", "f8", 2)])
    bodies["mass"], bodies["tag"], bodies["at"] = X[:3], [1, 2, 3], numbers(3, 2)

    def function(bodies):
        moved = m.move(bodies.copy())
        assert moved["tag"].tolist() == [2, 3, 4]
        m.move(moved[:2], bodies[1:])
        return bodies["at"] * moved["mass"][:, None]

    check(function, bodies)
    slope = ps.grad(lambda part: m.total(m.move(part)["mass"]))(ps.stream(bodies)[1:]).numpy()
    assert (slope["mass"].tolist(), slope["tag"].tolist()) == ([2, 3], [0, 0])


def test_casts():
    def loss(x):
        half = x.astype("float16")
        return (half * half).astype("float32").sum() + x.astype("int32").sum()

    assert_allclose(ps.grad(loss)(X), 2 * X, 2e-3)


REDUCTIONS = {
    "along an axis": lambda g: m.total(m.square(g), axis=0),
    "into blocks": lambda g: (
        m.product(g, ps.empty((2, 3), "f8")) * m.total(g, ps.empty((2, 1), "f8"))
    ),
    "in a domain": lambda g: m.energy(g, axis=1, keepdims=True, domain=np.s_[1:, ::2])[0],
    "a product": lambda g: m.product(g, axis=0, initial=3),
    "a maximum": lambda g: m.peak(g, axis=1, initial=1.7, domain=np.s_[:, 1:]),
    "two operators": lambda g: m.span(g, axis=0),
    "running sums": lambda g: m.total.scan(g, 0) * m.total.scan(g).reshape(4, 6),
    "a running product": lambda g: m.product.scan(g, axis=1, initial=2),
    "a dependent start": lambda g: (
        m.total(g, axis=0, initial=g[0, 0]) * m.energy(g, initial=(g[1, 1], 1))[0]
        + m.total.scan(g, 0, initial=g[2, 2])
    ),
    "a running maximum": lambda g: m.peak.scan(g),
}


@pytest.mark.parametrize("name", REDUCTIONS)
def test_reductions(name):
    check(REDUCTIONS[name], GRID)


def test_products_with_zeros_and_extremes():
    rows = np.array([[2, 0, 3], [0, 5, 0], [1e-200, 1e-200, 1e200]])
    slopes = ps.grad(lambda x: m.total(m.product(x, axis=1)))(rows)
    assert_allclose(slopes, [[0, 6, 0], [0, 0, 0], [1, 1, 0]])


def test_a_number_as_the_start_of_a_fold():
    slope = ps.grad(lambda k: m.peak(X, initial=k) + m.product(X, initial=k))
    assert_allclose([slope(0.1), slope(9.0)], [X.prod(), X.prod() + 1])


def test_ties_share():
    assert_array_equal(ps.grad(m.peak)(np.array([3.0, 1, -3, np.nan]))[:3], [3, 0, -3])


def test_printing_and_branching(capsys):
    def loss(k, x):
        total = m.total(x)
        print(f"{k:.1f} {total:.1f}", k, total, x)
        assert (int(total), bool(total), round(total / 2), math.ceil(total / 2)) == (3, True, 2, 2)
        return weighed(x) if total < 0 or k < 0 else total * k

    assert ps.grad(loss, (0, 1))(2.0, np.array([1.0, 2.0]))[0] == 3
    assert capsys.readouterr().out == "2.0 3.0 2.0 3.0 [1. 2.]\n"


def test_a_copy_to_another_device():
    if len(ps.devices()) < 2:
        pytest.skip("needs two devices")
    other = next(each for each in ps.devices() if each != ps.device())
    x = ps.stream(X, "float32")
    assert_array_equal(ps.grad(lambda x: x.to(other).to(x.device)[1])(x).numpy(), [0, 1, 0, 0])
    y = ps.stream(Y, "float32", device=other)  # What was on the host goes wherever it is used.
    dk, dx = ps.grad(lambda k, x: m.scale_floats(k * x[0], y)[1], (0, 1))(2.0, x.numpy())
    assert_allclose([dk, *dx], np.array([X[0], 2, 0, 0, 0]) * Y[1] ** 2, 1e-6)


@pytest.mark.slow
def test_a_device_without_double(shim):
    script = """
        m = ps.compile("kernel void f(float k, float x<>, out float r<>) { r = k * x * x; }")
        x = np.array([1.0, 2.0])
        dk, dx = ps.grad(lambda k, x: m.f(np.sqrt(k), x)[1] + m.f(k, x)[1], (0, 1))(4.0, x)
        assert (dk, dx.tolist(), dx.dtype) == (5, [0, 24], x.dtype)
    """
    run_python(script, SHIM_LACKS_DOUBLE=1, **shim)
