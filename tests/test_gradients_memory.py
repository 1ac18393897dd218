"""Gradients of streams that change or go before the way back, and the memory that they take."""

import concurrent.futures
import contextlib
import gc
import itertools
import re
import sys
import threading

import numpy as np
import pytest
from gradient_checks import check, m, needs_double, numbers
from numpy.testing import assert_allclose, assert_array_equal

import pystream as ps

pytestmark = needs_double

X, Y = numbers(4), numbers(4, seed=1)
AT = np.array([2, 0, 2, 1], "int32")


def swapping(k, a, b, steps=3, domain=None):
    for _ in range(steps):
        m.step(k, a, b, domain=domain)
        a, b = b, a
    return a


def in_rows(k, u):
    history = ps.zeros((4, u.size), u.dtype)
    history[0] = u
    for t in range(3):
        m.step(k, history[t], history[t + 1])
    return history


def depositing(k, u):
    for _ in range(2):
        u = m.scale(k, m.deposit(AT, u, ps.zeros(4, "float64")))
    return u


def with_a_changing_constant(k, u):
    wind, gust = ps.stream(Y), Y.copy()
    for _ in range(2):
        u = m.times(m.times(m.scale(k, u), wind), gust)
        m.square(wind, wind)
        gust += 1
    return u


LOOPS = {
    "swapping": (swapping, 0.3, X, Y),
    "swapping interiors": (lambda *args: swapping(*args, domain=np.s_[1:-1]), 0.3, X, Y),
    "many steps": (lambda *args: swapping(*args, 7) * swapping(*args, 7, np.s_[1:]), 0.3, X, Y),
    "in rows": (in_rows, 0.3, X),
    "depositing": (depositing, 0.3, X),
    "with a changing constant": (with_a_changing_constant, 0.3, X),
}


@pytest.mark.parametrize("wrap", [ps.fuse, ps.checkpoint])
@pytest.mark.parametrize("name", LOOPS)
def test_loops(name, wrap):
    function, *values = LOOPS[name]
    check(wrap(function), *values)


def count_copies(function, *args):
    """What a fused function copies is part of a launch's name."""
    with ps.profile() as profile:
        function(*args)
    return sum("copy" in each.name for each in [*profile.copies, *profile.launches])


def test_whole_outputs_and_new_rows_are_not_copied():
    assert count_copies(ps.vjp, swapping, 0.3, ps.stream(X), ps.stream(Y)) == 0
    assert count_copies(ps.vjp, in_rows, 0.3, ps.stream(X)) == 1


def test_only_the_border_of_a_large_interior_is_copied():
    def function(grid):
        m.square(grid, grid, domain=np.s_[1:-2, 3:-1])
        grid[2:, :-1] = m.square(grid[:-2, 1:])
        return grid

    values = numbers(200, 300)
    expected, slopes = function(ps.stream(values)).numpy(), np.ones_like(values)
    between = m.square(values, values.copy(), domain=np.s_[1:-2, 3:-1])
    slopes[2:, :-1] = 0
    slopes[:-2, 1:] += 2 * between[:-2, 1:]
    slopes[1:-2, 3:-1] *= 2 * values[1:-2, 3:-1]
    with ps.profile() as profile:
        result, pullback = ps.vjp(function, ps.stream(values))
    assert sum(each.bytes for each in profile.copies) < 1.1 * values.nbytes  # The assignment.
    assert_array_equal(result.numpy(), expected)
    assert_allclose(pullback(np.ones_like(values))[0].numpy(), slopes)


def test_changes_after_the_way_forward():
    x, y, host = ps.stream(X), ps.stream(Y), Y.copy()
    result, pullback = ps.vjp(lambda x: m.times(m.times(m.square(x), y), host), x)
    x[1:] = 0
    m.two(x, y[::-1], result)
    host[:] = 0
    x.free()
    assert_allclose(pullback(np.ones(4))[0].numpy(), 2 * X * Y * Y)
    assert_allclose(y.numpy(), [0, 0, 0, X[0] ** 2])


def test_writes_by_another_library():
    if ps.device().backend != "native":
        pytest.skip("needs memory that NumPy can share")
    array, y = Y.copy(), ps.stream(Y)
    _, pullback = ps.vjp(lambda x: m.times(m.times(x, ps.from_dlpack(array)), y), ps.stream(X))
    array[:] = 0
    ps.from_dlpack(np.from_dlpack(y)).fill(0)
    assert_allclose(pullback(np.ones(4))[0].numpy(), Y * Y)


def test_an_argument_that_another_library_can_write():
    if ps.device().backend != "native":
        pytest.skip("needs memory that NumPy can share")
    array = X.copy()
    _, pullback = ps.vjp(lambda x: (m.square(x), x.fill(2))[0], ps.from_dlpack(array))
    assert_allclose(array, 2)
    array[:] = 0
    assert_allclose(pullback(np.ones(4))[0].numpy(), 2 * X)


def test_a_read_only_view_of_an_array_that_changes():
    if ps.device().backend != "native":
        pytest.skip("needs memory that NumPy can share")
    array = X.copy()
    _, pullback = ps.vjp(m.square, ps.from_dlpack(np.broadcast_to(array, 4)))
    array[:] = 0
    assert_allclose(pullback(np.ones(4))[0].numpy(), 2 * X)


def test_a_record_that_changes():
    laws = np.ones(1, m.dtype("Law"))
    _, pullback = ps.vjp(lambda x: m.obey(laws[0], x), X)
    laws["gain"] = 5
    assert_array_equal(pullback(np.ones(4))[0], np.ones(4))


@pytest.mark.parametrize("order", "CF")
def test_an_array_is_written_at_once(order):
    grid = np.array([Y, X, Y], order=order)
    unnamed = grid.tolist

    def loss(g):
        m.square(g[1, ::-1], g[1, ::-1])
        assert unnamed() == [[*Y], [*(X * X)], [*Y]]
        g.fill(1)
        g += 1
        return m.total(g)

    assert_array_equal(ps.grad(loss)(grid), np.zeros((3, 4)))
    assert_array_equal(grid, np.full((3, 4), 2))
    assert_allclose(ps.grad(lambda x: m.total(m.square(x, x)))(X.copy()), 2 * X)


def test_scopes_and_free():
    def loss(x):
        with ps.scope():
            y = m.square(x)
            x.free()
            return m.total(m.square(y)) * 2

    x = ps.stream(X)
    with ps.scope():
        value, pullback = ps.vjp(loss, x)
    assert x.freed
    assert float(value) == pytest.approx(2 * (X**4).sum())
    assert_allclose(pullback(1.0)[0].numpy(), 8 * X**3)


def test_a_call_that_fails_changes_nothing():
    def loss(x):
        y = m.square(x)
        with pytest.raises(ps.ArgumentError, match="overlaps"):
            m.two(y, x, x)
        return m.total(m.times(x, y))

    x = ps.stream(X)
    assert_allclose(ps.grad(loss)(x).numpy(), 3 * X**2)
    assert_array_equal(x.numpy(), X)


def test_an_exception_ends_the_gradient():
    def fail(x):
        leaked.append(m.square(x, x))
        raise KeyError

    leaked, x = [], ps.stream(X)
    with pytest.raises(KeyError):
        ps.grad(ps.checkpoint(fail))(x)
    assert m.total(leaked[0]) == m.total(x) == pytest.approx((X**2).sum())


def test_ctrl_c_at_any_line_of_a_step_loses_no_values():
    def interrupt(frame, event, _):
        nonlocal countdown
        # Unlike a signal, a tracer could part the end of a `with` from the release of its lock.
        if frame.f_code.co_name == "record":
            return None
        countdown -= event == "line" and "_gradients" in frame.f_code.co_filename
        if countdown < 0:
            raise KeyboardInterrupt
        return interrupt

    def function(x):
        m.times(x, y)
        outer = sys.gettrace()
        try:
            sys.settrace(interrupt)
            m.plus(x, x, y)
        finally:
            sys.settrace(outer)

    m.plus(X, X)
    for lines in itertools.count():
        countdown, y = lines, ps.stream(Y + lines)
        with contextlib.suppress(KeyboardInterrupt):
            ps.vjp(function, ps.stream(X))
        assert y.tolist() in ([*(Y + lines)], [*(2 * X)])
        if countdown >= 0:
            break


def test_work_in_other_threads_counts():
    def loss(x):
        with concurrent.futures.ThreadPoolExecutor(2) as pool:
            return sum(pool.map(lambda part: m.total(m.square(part)), [x[:2], x[2:]]))

    assert_allclose(ps.grad(loss)(ps.stream(X)).numpy(), 2 * X)


def test_threads_that_fill_parts_of_one_stream():
    meeting = threading.Barrier(2, timeout=60)

    def loss(x):
        out = ps.zeros_like(x)

        def fill(row):
            meeting.wait()
            m.square(x[row], out[row])

        with concurrent.futures.ThreadPoolExecutor(2) as pool:
            [*pool.map(fill, range(2))]
        return m.total(out)

    x = numbers(2, 200_000)
    for _ in range(5):
        assert_array_equal(ps.grad(loss)(x), 2 * x)


def test_gradients_in_several_threads_stay_apart():
    x, meeting = ps.stream(X), threading.Barrier(2, timeout=60)

    def loss(x, k):
        meeting.wait()
        y = m.scale(k, x)
        meeting.wait()
        return m.total(y)

    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        for k, slope in enumerate(pool.map(ps.grad(loss), [x, x], [1, 2]), 1):
            assert_allclose(slope.numpy(), k * np.cos(X))


def test_within_a_fused_function():
    @ps.fuse
    def descend(x):
        for _ in range(2):
            x -= 0.25 * ps.grad(lambda x: m.total(m.square(x)))(x)
        return x

    assert_allclose(descend(ps.stream(X)).numpy(), X / 4)


def test_both_ways_merge():
    slope = ps.grad(lambda x: m.total(m.square(m.square(m.square(x)))))
    x = ps.stream(numbers(1000))
    with ps.profile() as profile:
        slope(x)
    assert len(profile.launches) <= 2


@pytest.mark.parametrize("wrap", [ps.fuse, ps.checkpoint])
def test_nothing_waits_for_the_collector(wrap):
    a, b = ps.stream(X), ps.stream(Y)
    gc.collect()
    gc.disable()
    try:
        before = ps.device().memory().streams
        _, pullback = ps.vjp(wrap(swapping), 0.3, a, b)
        pullback(np.ones(4))
        del _, pullback
        assert ps.device().memory().streams == before
    finally:
        gc.enable()


def test_a_linear_kernel_keeps_nothing():
    x = ps.stream(X)
    before = ps.device().memory().streams
    held = ps.vjp(lambda x: m.plus(m.plus(m.plus(x, x), x), x), x)
    assert ps.device().memory().streams == before + 1
    assert_array_equal(held[1](np.ones(4))[0].numpy(), [4] * 4)


def test_a_checkpoint_does_not_call_its_function_again():
    def loss(x):
        for k in 2, 3:
            x = ps.checkpoint(lambda: m.square(m.scale(k, x)))()  # noqa: B023
        return x

    check(loss, X)


def test_a_checkpoint_runs_no_race_again():
    def function(x):
        stored = m.store([0, 1, 1, 3], x, ps.zeros(4, "float64"))
        return m.square(m.deposit([0, 1, 1, 3], stored, ps.zeros(4, "float64")))

    result, pullback = ps.vjp(ps.checkpoint(function), ps.stream(X))
    with ps.profile() as profile:
        (slopes,) = pullback(np.ones(4))
    names = {name for each in profile.launches for name in re.findall(r"\w+", each.name)}
    assert "deposit" in names
    assert "store" not in names
    assert slopes.numpy() @ X == pytest.approx(8 * result.numpy().sum())  # It is of that degree.


def advance(u, steps):
    for _ in range(steps):
        u = m.step(0.2, u, domain=u.shape)
    return u


def in_stretches(u):
    for _ in range(40):
        u = ps.checkpoint(advance)(u, 25)
    return u


@pytest.mark.parametrize(
    "run",
    [
        in_stretches,
        ps.checkpoint(lambda u: advance(u, 1000)),
        ps.checkpoint(lambda u: swapping(0.2, u.copy(), u.copy(), 1000)),
    ],
)
def test_a_thousand_steps_take_the_square_root_of_the_memory(run):
    u, device = ps.stream(numbers(512)), ps.device()
    expected = ps.grad(lambda u: m.total(m.square(advance(u, 1000))))(u).numpy()
    device.memory_limit, limit = device.memory().live + 80 * u.nbytes, device.memory_limit
    try:
        slope = ps.grad(lambda u: m.total(m.square(run(u))))(u).numpy()
    finally:
        device.memory_limit = limit
    assert_allclose(slope, expected)
