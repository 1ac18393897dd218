"""ps.lib.sort and argsort against NumPy's stable sort, bit for bit."""

import numpy as np
import pytest
from library_checks import assert_same, check, sample

import pystream as ps


def awkward(shape, dtype):
    """Has many ties, and every special value."""
    x = sample(shape, dtype)
    if x.dtype.kind == "f":
        info = np.finfo(dtype)
        special = [0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, info.min, -info.smallest_subnormal]
    else:
        special = [0, 1] if x.dtype.kind == "b" else [0, np.iinfo(dtype).min, np.iinfo(dtype).max]
    rng = np.random.default_rng(1)
    return np.where(rng.random(shape) < 0.3, rng.choice(np.array(special, dtype), shape), x)


def check_sort(x, axis=-1):
    got, expected = ps.lib.sort(x, axis), np.sort(x, axis, kind="stable")
    assert_same(got, expected, exact=True)
    np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(expected[expected == 0]))


# Each schedule has algorithms of its own. Those of argsort move the values too.
@pytest.mark.parametrize("schedule", ["cpu", "gpu"], indirect=True)
@pytest.mark.parametrize("shape", [(3, 400), (2, 3841), (2, 7680), (2, 50_001)])
def test_the_order_of_rows(schedule, shape):
    check("argsort", awkward(shape, "f4"), kind="stable")


@pytest.mark.parametrize("shape", [(3, 400), (2, 3841), (2, 50_001)])
def test_the_values_of_rows(shape):
    check_sort(awkward(shape, "f4"))


@pytest.mark.parametrize("length", [401, 512, 513, 768, 769, 1792, 1793, 3328])
def test_lengths_at_which_the_method_changes(length):
    check("argsort", awkward((2, length), "f4"), kind="stable")


def test_64_bit_keys():
    check("argsort", awkward((2, 5000), "f8"), kind="stable")


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i4", "u8", "f2"])
def test_other_dtypes(dtype):
    check_sort(awkward((2, 5000), dtype))


def test_every_short_length():
    for length in range(2, 70):
        check("argsort", awkward((3, length), "f4"), kind="stable")


@pytest.mark.parametrize("axis", [0, -1, None])
def test_axes(axis):
    x = awkward((40, 2, 36), "f4")
    check("sort", x, axis=axis, exact=True)
    check("argsort", x, axis=axis, kind="stable")


def test_views_and_sorted_inputs():
    x = np.arange(6000, dtype="f4")
    assert_same(ps.lib.sort(ps.stream(x)[::-2]), x[1::2], exact=True)
    assert_same(ps.lib.argsort(np.ones(6000, "f4")), np.arange(6000))


def test_complex_numbers():
    z = np.empty((3, 200), "c8")
    z.real, z.imag = awkward(z.shape, "f4").round(), awkward(z.shape, "f4")[::-1].round()
    order = np.argsort(z, kind="stable")
    assert_same(ps.lib.argsort(z), order)
    assert ps.lib.sort(z).tobytes() == np.take_along_axis(z, order, -1).tobytes()


@pytest.mark.parametrize("order", [None, "b", ["c", "a"]])
def test_records(order):
    records = np.empty((3, 200), [(name, "f4") for name in "abc"])
    for seed, name in enumerate("abc"):
        records[name] = sample(records.shape, "f4", seed).round() + 0
    check("sort", records, order=order, kind="stable")


def test_empty_and_tiny_inputs():
    for shape in (0,), (0, 3), (3, 0), (3, 1):
        check("sort", np.ones(shape, "f4"))
        check("argsort", np.ones(shape, "f4"))


def test_errors():
    with pytest.raises(ValueError, match="lib.sort: expected 'kind' to be one of"):
        ps.lib.sort([1], kind="bubble")
    with pytest.raises(ValueError, match="lib.argsort: expected 'order' to name fields"):
        ps.lib.argsort([1], order="x")
    with pytest.raises(ps.ShapeError, match="axis -1 is out of bounds for 0-d data"):
        ps.lib.sort(1.0)
