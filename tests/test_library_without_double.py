"""What takes no doubles works on a device that has none, with NumPy's answers."""

import pytest
from processes import run_python

pytestmark = pytest.mark.slow

pytest_plugins = ["shim"]

PRELUDE = """
    assert not ps.device().supports_double

    def same(function, *arrays, rtol=0):
        got, expected = function(*map(ps.stream, arrays)), function(*arrays)
        assert got.dtype == expected.dtype
        np.testing.assert_allclose(np.asarray(got), expected, rtol=rtol)

    rng = np.random.default_rng(0)
    levels = rng.integers(0, 256, (40, 50), "u1")
    large = np.array([0, -1, 2**53 + 1, 2**53 + 3, 2**62 + 513, 2**63 - 1, -(2**63)])
    floats = np.array([0, -0.0, 1e-45, -1e-40, 0.1, 2**24, np.inf, -np.inf, np.nan], "f4")
"""


def run(shim, script):
    return run_python(PRELUDE, script, SHIM_LACKS_DOUBLE=1, **shim)


def test_means(shim):
    script = """
        same(lambda x: (x > 0.5).mean(), floats)
        same(lambda x: x.mean(axis=0), levels)
        same(lambda x: x.mean(axis=0, dtype="i8"), levels)
        same(lambda x: x.mean(axis=1, keepdims=True, where=x > 9), levels)
        same(lambda x: x.mean(), np.full(1000, -3))
        same(lambda x: x.mean(), np.full(1000, 2**64 - 1, "u8"))
    """
    run(shim, script)


def test_a_total_that_needs_double_for_its_output_is_refused(shim):
    script = """
        import pytest
        same(lambda x: np.sum(x, axis=0, out=np.zeros(50)), levels)
        for name, x in [("mean", np.float32(3e38)), ("sum", 2**62), ("prod", np.int32(100))]:
            data = np.full((20, 2), x)
            with pytest.raises(ps.DeviceError, match="double"):
                getattr(ps.lib, name)(ps.stream(data), axis=0, out=np.zeros(2))
            with pytest.warns(RuntimeWarning, match="to the host"):
                same(lambda x: getattr(np, name)(x, axis=0, out=np.zeros(2)), data)
    """
    run(shim, script)


def test_the_array_api_defaults_to_float32(shim):
    script = """
        import pystream.array_api as xp

        assert "float64" not in xp.__array_namespace_info__().dtypes()
        for got, expected in [
            (xp.asarray([0.5, 2]), [0.5, 2]),
            (xp.full(2, 0.5) + xp.eye(2)[0], [1.5, 0.5]),
            (xp.arange(0, 1, 0.25), [0, 0.25, 0.5, 0.75]),
            (xp.linspace(0, 1, 3), [0, 0.5, 1]),
            (xp.std(ps.stream(levels), axis=0), levels.std(axis=0)),
            (xp.where(ps.stream([True, False]), 0.5, 2.0), [0.5, 2]),
            (xp.diff(xp.ones(2), prepend=0.5), [0.5, 0]),
        ]:
            assert got.dtype == xp.float32
            np.testing.assert_allclose(got.numpy(), expected, rtol=1e-6)
    """
    run(shim, script)


def test_histograms(shim):
    script = """
        same(lambda x: np.histogram(x)[0], levels)
        same(lambda x: np.histogram(x, [-np.inf, 0.5, 7, 7, 254.5])[0], levels)
        same(lambda x: np.histogram(x, np.sort(large).astype("f8"))[0], large)
        same(lambda x: np.histogram(x, [0, 1e-50, 0.1, 0.100000002, 1e300])[0], floats)

        weights = np.full(200_001, 0.1, "f4")
        weights[0], x = np.inf, np.minimum(np.arange(weights.size), 1).astype("u1")
        for each in weights, weights.astype("c8"):
            counts, _ = ps.lib.histogram(x, 2, weights=each)
            np.testing.assert_allclose(counts, [np.inf, 20_000], rtol=3e-7)
    """
    run(shim, script)


def test_comparisons(shim):
    script = """
        for _ in range(2):  # An operator's second use may take a shortcut.
            same(lambda x: x > 127.5, levels)
        same(lambda x: x > x.mean(), levels)
        same(np.signbit, large)
        for compare in np.less, np.greater_equal, np.equal, np.not_equal:
            same(compare, large[:, None], floats)
            same(lambda x: compare(x, large.astype("f8")[:, None]), large)
            same(lambda x: compare(floats.astype("f8")[:, None], x), floats)
    """
    run(shim, script)


def test_sampling_and_refusal(shim):
    script = """
        image = np.array([[0, 10], [20, 30]], "u1")
        print(ps.lib.bilinear(image, [[0.5, 0.5]]), ps.lib.bilinear(image, [[1, 9]]))
        try:
            ps.stream(image) / 2
        except ps.DeviceError as error:
            print(error)
    """
    assert run(shim, script).startswith("[15.] [30.]\ndivide_float64 uses double")
