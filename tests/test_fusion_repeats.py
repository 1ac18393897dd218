"""@ps.fuse: a flush like an earlier one reuses its commands, and a near copy must not."""

import contextlib
import gc

import numpy as np
import pytest
from fusion_checks import SQUARES, X, Y, error, launches_of, m, other, peak_of, squares
from numpy.testing import assert_array_equal

import pystream as ps

pytest_plugins = ["fusion_streams"]

GRID = np.arange(100, dtype="float32").reshape(10, 10) % 7


def in_turn(*cases):
    """Each case comes again at once, and again after the others have been cached."""
    return [case for case in cases for _ in range(2)] * 2


def check_in_turn(function, cases):
    """Each case is (arguments, answer)."""
    for arguments, expected in in_turn(*cases):
        assert_array_equal(np.asarray(function(*arguments)), expected)


def test_other_constants_and_streams(x, y):
    check_in_turn(squares, [((2, x, y), SQUARES), ((-1, y, x), (X - Y) ** 2)])
    check_in_turn(error, [((2, x, y), SQUARES.sum()), ((3, y, x), ((3 * Y + X) ** 2).sum())])


def test_the_rows_of_a_matrix_are_alike():
    grid, column = ps.stream(GRID), ps.stream(GRID[:, 0])
    expected = (2 * GRID + GRID[:, 0]) ** 2
    check_in_turn(squares, [((2, grid[0], column), expected[0])])
    for row in range(1, 10):
        assert_array_equal(squares(2, grid[row], column).numpy(), expected[row])


def test_shapes_and_strides_count():
    grid, ones = ps.stream(GRID), ps.stream(np.ones_like(GRID))
    views = [np.s_[:5], np.s_[:6], np.s_[::2], np.s_[:, :5]]
    cases = [((2, grid[view], ones[view]), (2 * GRID[view] + 1) ** 2) for view in views]
    check_in_turn(squares, cases)


def test_which_arguments_share_a_stream_counts(x, y):
    chain = ps.fuse(lambda a, b, c: m.saxpy(2, m.saxpy(3, a, b), c))
    cases = [((x, y, x), 7 * X + 2 * Y), ((x, y, y), 6 * X + 3 * Y), ((x, x, y), 8 * X + Y)]
    check_in_turn(chain, cases)


def test_how_views_overlap_counts(y):
    @ps.fuse
    def write_then_read(stream, start):
        m.saxpy(2, y[:32], y[:32], stream[:32])
        return m.square(stream[start : start + 32])

    written = np.concatenate([3 * Y[:32], X[32:]])
    stream = ps.stream(X)
    for start in in_turn(0, 16):
        stream.set(X)
        assert_array_equal(write_then_read(stream, start).numpy(), written[start : start + 32] ** 2)


def test_domains_count_and_what_they_leave_out_is_zeroed(x, y):
    partly = ps.fuse(lambda part: m.square(m.saxpy(2, x, y, domain=part), domain=part))
    for part in in_turn(np.s_[32:64], np.s_[64:96], np.s_[32:96:2], np.s_[:]):
        result, expected = partly(part), np.zeros_like(X)
        expected[part] = SQUARES[part]
        assert_array_equal(result.numpy(), expected)
        result.fill(7)  # The next result will get this memory.
        result.free()


def test_a_domain_counts_where_the_output_is_passed(x):
    partly = ps.fuse(lambda part, out: m.square(x, out, domain=part))
    for part in in_turn(np.s_[:32], np.s_[32:64], np.s_[:64:2], np.s_[:64]):
        expected = Y.copy()
        expected[part] = X[part] ** 2
        assert_array_equal(partly(part, ps.stream(Y)).numpy(), expected)


def test_an_intermediate_is_stored_once_it_is_kept(x, y):
    @ps.fuse
    def perhaps_keeping(keeps):
        mixed = m.saxpy(2, x, y)
        return m.square(mixed), mixed if keeps else None

    for keeps in in_turn(False, True):
        result, mixed = perhaps_keeping(keeps)
        assert_array_equal(result.numpy(), SQUARES)
        if keeps:
            assert_array_equal(mixed.numpy(), 2 * X + Y)


def test_only_an_input_that_is_done_with_gives_up_its_memory(y):
    @ps.fuse
    def consuming(inputs):
        return m.square(m.saxpy(2, inputs.pop(), y))

    for keeps in in_turn(False, True):
        inputs = [ps.stream(X)]
        kept = inputs.copy() if keeps else []
        assert_array_equal(consuming(inputs).numpy(), SQUARES)
        for stream in kept:
            assert_array_equal(stream.numpy(), X)
    for padding in in_turn(0, 4):  # Nor does one that is only part of its memory.
        inputs = [ps.stream(np.pad(X, (padding, 0)))[padding:]]
        assert_array_equal(consuming(inputs).numpy(), SQUARES)


def test_the_axis_and_the_start_of_a_fold_count():
    grid = ps.stream(GRID)
    fold = ps.fuse(lambda axis, initial: other.total(grid, axis=axis, initial=initial))
    cases = [(0, None), (1, None), (1, 5), (1, 9)]
    check_in_turn(fold, [(case, GRID.sum(case[0], initial=case[1] or 0)) for case in cases])
    scan = ps.fuse(lambda axis: other.total.scan(grid, axis=axis))
    check_in_turn(scan, [((axis,), GRID.cumsum(axis)) for axis in (0, 1)])


def test_a_fold_of_several_passes():
    x, y = np.tile(X, 300), np.tile(Y, 300)
    streams = ps.stream(x), ps.stream(y)
    check_in_turn(error, [((a, *streams), ((a * x + y) ** 2).sum()) for a in (1, 2)])


def test_launches_that_stay_apart(x, y):
    apart = ps.fuse(lambda x, y: m.next(m.square(x[::-1])[::-1], y))
    following = np.minimum(np.arange(1, 101), 99)
    check_in_turn(apart, [((x, y), X[following] ** 2 - Y), ((y, x), Y[following] ** 2 - X)])
    assert launches_of(apart, x, y)[1] == ["square", "next"]
    assert "next stays apart from square" in apart.explain(x, y)


def test_a_fault_is_reported_on_every_call(x):
    tally = ps.fuse(lambda counts: other.tally(m.square(x), counts))
    for _ in range(4):
        tally(ps.zeros(30, "int32"))
        with pytest.raises(ps.BoundsError, match="in tally"):
            ps.sync()


def test_plain_and_fused_calls_with_outputs_take_turns():
    def update(x, y):
        return m.square(m.saxpy(2, x, y, x), x)

    for function in [update, ps.fuse(update), ps.fuse(update)] * 3:
        assert_array_equal(function(ps.stream(X), ps.stream(Y)).numpy(), SQUARES)


def test_more_flushes_than_are_cached():
    x, y, expected = ps.stream(np.tile(X, 4)), ps.stream(np.tile(Y, 4)), np.tile(SQUARES, 4)
    check_in_turn(squares, [((2, x[:n], y[:n]), expected[:n]) for n in range(100, 400)])


def test_a_new_kernel_at_an_old_address(x):
    call = ps.fuse(lambda kernel: kernel(x))
    for sign in "+-":
        module = ps.compile(f"kernel void f(float x<>, out float r<>) {{ r = x {sign} 1; }}")
        check_in_turn(call, [((module.f,), X + int(f"{sign}1"))])
        del module


def test_a_cached_flush_outlasts_a_shutdown():
    for _ in range(2):
        check_in_turn(squares, [((2, ps.stream(X), ps.stream(Y)), SQUARES)])
        ps.shutdown()


@contextlib.contextmanager
def collecting_during_the_flush(device):
    """The first launch is short of memory, so the garbage collector runs before the second."""
    limit = device.memory_limit
    gc.disable()
    try:
        garbage = [ps.empty(1000)]
        garbage.append(garbage)
        del garbage
        device.memory_limit = device.memory().live
        yield
    finally:
        device.memory_limit = limit
        gc.enable()


def test_a_stream_that_dies_during_a_flush_leaves_no_trace(x, y, device):
    @ps.fuse
    def two_launches(keeps):
        first = m.next(x, x)
        cycle = [m.saxpy(2, x[:50], y[:50])]
        cycle.append(cycle)
        return first, m.square(cycle[0]), cycle if keeps else None

    for _ in range(3):
        with collecting_during_the_flush(device):
            two_launches(False)
    *_, (kept, _) = two_launches(True)
    assert_array_equal(kept.numpy(), (2 * X + Y)[:50])


def test_memory_that_is_freed_during_a_flush_is_not_counted_on(device):
    def converting(small, inputs):
        """Merged, the two conversions would have their input and output at once."""
        return m.square(small), inputs.pop().astype("int8").astype("float64")

    def peak(function):
        result, peak = peak_of(lambda small: function(small, [ps.stream(X)])[1], X[:4])
        assert_array_equal(result, X)
        return peak

    for _ in range(3):
        arguments = ps.stream(X[:4]), [ps.stream(X)]
        with collecting_during_the_flush(device):
            ps.fuse(converting)(*arguments)
    assert peak(ps.fuse(converting)) == peak(converting)
