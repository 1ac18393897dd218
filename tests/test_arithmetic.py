"""Operators, ufuncs and NumPy's functions on streams, against NumPy on arrays."""

import operator
import warnings
import weakref
from fractions import Fraction

import numpy as np
import pytest
from call_checks import ramp, refused, same
from documented_ufuncs import UFUNCS
from exporters import WithDLPack
from numpy.testing import assert_allclose

import pystream as ps
from pystream._arrays import source

DTYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"]
NAMES = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow"]
NAMES += ["lshift", "rshift", "and_", "or_", "xor"]
BINARY = [getattr(operator, name) for name in [*NAMES, "eq", "ne", "lt", "le", "gt", "ge"]]
IN_PLACE = [getattr(operator, "i" + name.rstrip("_")) for name in NAMES]
UNARY = [operator.neg, operator.pos, operator.abs, operator.invert]

needs_numpy_2 = pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "2.0.0", reason="NumPy 1 looks at a number's value"
)


def on_device(value):
    return ps.stream(value) if isinstance(value, np.ndarray) else value


def agrees(function, *operands):
    """Checks one expression on streams against itself on arrays, to the bit."""
    result = function(*map(on_device, operands))
    assert type(result) is ps.Stream
    with np.errstate(all="ignore"):
        same(result, function(*operands))


def dtype_of(function, *operands):
    try:
        return function(*operands).dtype
    except TypeError:
        return "refused"


def check_dtypes(function, *operands):
    expected = dtype_of(function, *operands)
    assert dtype_of(function, *map(on_device, operands)) == expected, (function, operands)


class TestDtypes:
    """Empty streams go through everything but the driver, so whole tables are cheap."""

    @pytest.mark.parametrize("function", [operator.add, operator.truediv, operator.lt])
    def test_every_pair(self, function):
        for a in DTYPES:
            for b in DTYPES:
                check_dtypes(function, np.empty((0, 3), a), np.empty(0, b)[:, None])

    @needs_numpy_2
    def test_every_operator(self):
        for dtype in ["?", "u1", "i8", "f2", "c8"]:
            data = np.empty(0, dtype)
            for function in UNARY:
                check_dtypes(function, data)
            for function in BINARY + IN_PLACE:
                for other in (data, 2, 1.5, np.int16(3)):
                    check_dtypes(function, data, other)
            for function in BINARY:
                check_dtypes(function, 2, data)

    @needs_numpy_2
    def test_python_numbers_take_the_streams_dtype(self):
        for dtype in DTYPES:
            for number in (True, 3, 0.5, 1j, np.float64(1), np.float32(1)):
                check_dtypes(operator.mul, number, np.empty(0, dtype))
                check_dtypes(np.where, np.empty(0, bool), np.empty(0, dtype), number)

    def test_every_ufunc_gives_numpys_dtype_or_names_the_way_out(self):
        for ufunc in {u for u in vars(np).values() if isinstance(u, np.ufunc) and not u.signature}:
            if ufunc is np.divmod:
                continue
            for dtype in ["?", "i2", "f2", "c16"]:
                operands = [np.empty(0, dtype)] * ufunc.nin
                if ufunc in UFUNCS:
                    check_dtypes(ufunc, *operands)
                    continue
                with refused(TypeError, ufunc.__name__, ".numpy()"):
                    ufunc(*map(ps.stream, operands))


class TestAnswers:
    def test_floats_round_after_each_operator(self):
        x, y = np.random.default_rng(0).standard_normal((2, 1000), "float32")
        agrees(lambda x, y: x * 0.1 + y * 3, x, y)

    def test_a_repeated_operator_still_minds_its_number(self):
        x, small = ps.stream(ramp(3)), ps.stream([0, 255], "u1")
        for number in (0.1, 2**24 + 1, 0.7, 3):
            same(x * number, ramp(3) * np.float32(number))
        with np.errstate(over="ignore"):
            same(x * 1e39, [np.inf] * 3, "f4")
        for number in (5, 6, 256):
            same(small < number, [True, number > 255])

    def test_reflected_forms_keep_the_order(self):
        x = ramp(5)
        same(1 - ps.stream(x), 1 - x)
        same(np.float32(1) - ps.stream(x), 1 - x)
        assert type(x[::-1].copy() - ps.stream(x)) is ps.Stream
        same(x[::-1].copy() - ps.stream(x), x[::-1] - x)

    def test_broadcasting_of_views_and_mixed_dtypes(self):
        agrees(lambda a, b: a.T[::-1, None] / b[1::2, None], ramp(1, 4, dtype="i2"), ramp(6))

    def test_no_axes(self):
        same(ps.stream(np.float32(2)) * 3, np.float32(6))

    def test_halves_are_rounded_once(self):
        x = np.array([0.1, 1000, 65504, 6e-8, -np.inf], "f2")
        agrees(lambda x: x * 1.1, x)

    def test_complex_with_real(self):
        z = ps.stream(ramp(3)) * (1 + 2j)
        same(z, ramp(3) * np.complex64(1 + 2j))
        z.imag[1:] = 0
        same(z, [1 + 2j, 2, 3], "c8")
        same(z.real, ramp(3))

    def test_signed_against_unsigned(self):
        a = np.array([-1, 2**63 - 1, 2**62 + 1, 5, -(2**63)])
        b = np.array([2**64 - 1, 2**63, 2**62, 5, 2**63], "u8")
        same(ps.stream(a) < ps.stream(b), [True, True, False, False, True])
        same(ps.stream(b) <= ps.stream(a), [False, False, True, True, False])

    def test_comparison_with_an_integer_out_of_range(self):
        s = ps.stream([0, 255], "u1")
        for truth in (s < 256, s != -1, s > -(10**30), np.greater(300, s)):
            same(truth, [True, True])
        for truth in (s >= 256, s == -1, np.less(300, s)):
            same(truth, [False, False])

    def test_powers_of_a_constant_share_one_kernel(self):
        x = np.array([0, 0.3, 2, 7, np.inf, np.nan, -2], "f4")
        s = ps.stream(x)
        s**7, s * s  # A square is a product.
        built = source.build_kernel.cache_info().misses
        with np.errstate(all="ignore"):
            for exponent in (2, 3, 1, 0, -1, 0.5, 2.5, np.float32(-2)):
                assert_allclose((s**exponent).numpy(), x**exponent, rtol=2e-6)
        assert source.build_kernel.cache_info().misses == built

    def test_divmod(self):
        x = np.array([7, -7, 0], "i4")
        s, rest = ps.stream(x), ps.empty(3, "i4")
        for got in (divmod(s, -2), np.divmod(s, -2, out=(s, rest))):
            same(got[0], x // -2)
            same(got[1], x % -2)

    def test_matrix_product(self):
        a, b = ramp(2, 3), ramp(3, 3)
        s = ps.stream(a)
        same(s @ ps.stream(b), a @ b)
        same(a @ ps.stream(b), a @ b)
        assert operator.imatmul(s, b) is s
        same(s, a @ b)
        with refused(ps.ShapeError, "(2, 3)"):
            s @= b[:, :1]


class TestOutputs:
    def test_in_place_keeps_the_stream_and_allocates_nothing(self, device):
        s = original = ps.stream(ramp(6))
        view, other = s[:3], ps.stream(ramp(6))
        allocations = device._allocations
        s += other
        assert s is original and device._allocations == allocations
        same(view, 2 * ramp(3))

    def test_overlap_reads_the_old_values(self):
        def shift(x):
            x[1:] += x[:-1]
            return x

        agrees(shift, ramp(100))

    def test_narrowing_within_a_kind(self):
        agrees(operator.iadd, np.array([100, -100], "i1"), np.array([1000, 5]))

    def test_a_half_is_rounded_in_its_own_dtype_first(self):
        x = np.array([0.1, 3.3], "f2")
        agrees(lambda x, out: np.multiply(x, 1.1, out=out), x, np.zeros(2, "f4"))

    def test_dtype_and_casting(self):
        x = np.array([200, 100], "u1")
        agrees(lambda x: np.add(x, x, dtype="i2"), x)
        agrees(lambda x: np.divide(x, 3, out=x, casting="unsafe"), x)

    def test_where_keeps_old_values(self):
        def divide(x, mask, out):
            return np.divide(1, x, out=out, where=mask)

        agrees(divide, ramp(4), np.array([True, False, False, True]), -ramp(4))

    def test_results_belong_to_the_scope(self):
        s = ps.stream(ramp(3))
        with ps.scope():
            results = s * 3, s * 1j
        assert all(result.freed for result in results) and not s.freed


class TestRefusals:
    def test_in_place_casts_leave_the_stream_alone(self):
        s = ps.stream([1, 2], "i4")
        for function, other in [(operator.itruediv, 2), (operator.iadd, 0.5), (operator.imul, 1j)]:
            with refused(ps.ArgumentError, "int32", "same_kind", "astype"):
                function(s, other)
        same(s, [1, 2], "i4")

    def test_shapes(self):
        with refused(ps.ShapeError, "add", "broadcast together", "(3,) and (4,)"):
            ps.empty(3) + ps.empty(4)
        with refused(ps.ShapeError, "broadcast together"):
            ps.empty(3, "c8") + ps.empty(4)
        with refused(ps.ShapeError, "output's (3,)", "(2, 3)"):
            operator.iadd(ps.empty(3), ps.empty((2, 3)))

    def test_numbers(self):
        s = ps.stream([1, 2], "i1")
        with refused(OverflowError, "-128 to 127", "300"):
            s + 300
        for exponent in (-1, np.int8(-1), np.array([1, -1]), ps.stream([1, -1], "i1")):
            with refused(ValueError, "negative"):
                s**exponent

    def test_nothing_is_downloaded_for_a_ufunc(self):
        s, host = ps.empty(3), np.zeros(3, "f4")
        attempts = [
            lambda: np.add.reduce(s),
            lambda: np.add.accumulate(s),
            lambda: np.multiply.outer(s, s),
            lambda: np.divide.at(s, [0], 1),
            lambda: np.add.at(host, [0], s[:1]),
            lambda: np.frompyfunc(abs, 1, 1)(s),
            lambda: np.add(s, 1, out=host),
            lambda: operator.iadd(host, s),
            lambda: np.putmask(s, host == 0, 1),
            lambda: s + np.longdouble(1),
        ]
        for attempt in attempts:
            with refused(ps.ArgumentError, ".numpy()"):
                attempt()

    def test_operands(self):
        s = ps.empty(3)
        for other in ("1", None, {}, [None], np.array(["a"])):
            with pytest.raises(TypeError):
                s + other
        assert operator.eq(s, None) is False and (s != "s") is True
        with refused(ps.ArgumentError, 's["name"]'):
            ps.empty(3, "f4,f4") + 1
        with refused(ps.ArgumentError, "Fraction", "float()"):
            operator.eq(s, Fraction(1))
        with refused(ps.ArgumentError, "mask"):
            s + np.ma.zeros(3, "f4")
        with refused(ps.ShapeError, "any() or all()"):
            bool(s)
        s.free()
        with pytest.raises(ps.FreedError):
            s + 1

    def test_another_librarys_array_gets_its_turn(self):
        class Other:
            __array_ufunc__ = None

            def __radd__(self, stream):
                return "theirs"

        assert ps.empty(3) + Other() == "theirs"


class TestNumPyFunctions:
    def test_reductions(self):
        x = ramp(3, 4)
        s = ps.stream(x)
        for name in ("sum", "min", "max", "mean"):
            same(getattr(s, name)(), getattr(x, name)())
            same(getattr(np, name)(s), getattr(x, name)())
        agrees(lambda x: x.sum(0), x)
        agrees(lambda x: np.mean(x, axis=0), x)
        assert 12 in s and 13 not in s and None not in s

    @pytest.mark.parametrize(
        ("name", "values", "dtype", "out"),
        [
            ("mean", [3e38] * 3, "f4", "f8"),
            ("sum", [3e38] * 3, "f4", "f8"),
            ("sum", [2**62] * 3, "i8", "f4"),
            ("sum", [2**24, 1, 2], "f4", "i8"),
            ("cumsum", [6e4] * 3, "f2", "i4"),
            ("prod", [100] * 12, "i1", "f4"),
            ("cumprod", [2**40] * 3, "i8", "f4"),
        ],
    )
    def test_a_reduction_works_in_the_type_that_holds_input_and_output(
        self, name, values, dtype, out
    ):
        x, function = np.array(values, dtype).reshape(-1, 1), getattr(np, name)
        expected = function(x, axis=0, out=np.zeros(function(x * 0, axis=0).shape, out))
        result = function(ps.stream(x), axis=0, out=ps.zeros_like(expected))
        assert_allclose(result.numpy(), expected, rtol=1e-6 if out == "f4" else 1e-12)

    def test_a_wider_output_keeps_what_the_input_cannot_hold(self):
        x, wide = np.array([[127], [4]], "i1"), np.zeros((2, 1))
        agrees(lambda x, out: x.round(-1, out=out), x, wide)
        agrees(lambda x, out: x.round(1, out=out), x.astype("f4") / 7, wide)
        agrees(lambda x, out: x.max(1, out=out, keepdims=True, initial=4.5), x, wide)

    def test_a_product_is_not_cast_to_another_kind_unasked(self):
        s = ps.stream([[1.5]], "f4")
        with refused(ps.ArgumentError, "float32 to int32", "same_kind"):
            np.matmul(s, s, dtype="i4")

    def test_where_clip_and_round(self):
        x = np.array([-1.25, 0.35, np.nan, 2.5], "f4")
        agrees(lambda x: np.where(x > 0, x, 0), x)
        agrees(lambda x: np.clip(x, -1, 1), x)
        agrees(lambda x: x.clip(max=1), x)
        agrees(lambda x: np.round(x, 1), x)
        same(ps.stream([0, 200], "u1").clip(-5, 300), [0, 200], "u1")

    def test_reshaping_and_products_stay_on_the_device(self):
        x = ramp(2, 3)
        for function in (np.ravel, np.copy, lambda x: np.reshape(x.T, 6), lambda x: np.dot(x, 2)):
            agrees(function, x)
        agrees(np.dot, x, ramp(3, 3))
        s = ps.stream(x)
        s.ravel()[0] = 9
        assert s.tolist() == [[9, 2, 3], [4, 5, 6]] and f"{s[0, 1, ...]:.2f}" == "2.00"
        assert s.astype("f4", copy=False) is s and s.astype("f4") is not s

    def test_an_operand_may_come_through_dlpack(self):
        x = ramp(5)
        same(ps.stream(x) + WithDLPack(x), 2 * x)

    def test_functions_that_need_no_values_work_on_a_freed_stream(self):
        s = ps.empty((2, 3), "i2")
        s.free()
        assert (np.shape(s), np.ndim(s), np.size(s), np.iscomplexobj(s)) == ((2, 3), 2, 6, False)
        same(np.ones_like(s), np.ones((2, 3), "i2"))

    def test_others_warn_that_they_download(self):
        s = ps.stream(ramp(3))
        with pytest.warns(RuntimeWarning, match=r"numpy.convolve.*\.numpy\(\)") as caught:
            same(np.convolve(s, s), np.convolve(ramp(3), ramp(3)))
        assert [warning.filename for warning in caught] == [__file__]

    def test_comparing_and_converting_are_quiet(self):
        x = ramp(2, 3)
        s = ps.stream(x)
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            assert np.array_equal(s, x) and np.allclose(x, s) and not np.allclose(s, -x)
            for name in ("allclose", "array_equal", "equal", "almost_equal", "array_almost_equal"):
                check = getattr(np.testing, f"assert_{name}")
                check(s, x)
                with pytest.raises(AssertionError):
                    check(s, -x)


@pytest.mark.parametrize("total", ["(x * x + 1).sum()", "np.sum(x * x + 1)"])
def test_a_fused_expression_is_one_launch_and_stores_nothing(total):
    fused, x = ps.fuse(eval(f"lambda x: {total}")), ramp(100)
    s = ps.stream(x)
    with ps.profile() as profile:
        same(fused(s), (x * x + 1).sum())
    (launch,) = profile.launches
    assert launch.bytes < 2 * x.nbytes


def test_fusing_keeps_every_rounding():
    def mixed(x, n):
        half = np.multiply(x, 0.1, dtype="float16") * 3
        x[1:] += n[1:] // 3
        return np.where(n % 2 == 0, x * 0.3 + half, abs(x * 1j).real)

    x, n = np.linspace(-9, 9, 100, dtype="f4"), np.arange(-50, 50, dtype="i1")
    same(ps.fuse(mixed)(ps.stream(x), ps.stream(n)), mixed(x, n))


def test_streams_are_still_keys():
    streams = [ps.zeros(3), ps.full(3, np.nan, "f4"), ps.zeros(3, "f4,f4"), ps.zeros(3)]
    streams[-1].free()
    numbers = {stream: n for n, stream in enumerate(streams)}
    weak_numbers, weak_set = weakref.WeakKeyDictionary(numbers), weakref.WeakSet(streams)
    for n, stream in enumerate(streams):
        assert numbers[stream] == weak_numbers[stream] == n and stream in weak_set
    assert ps.zeros(3) not in weak_set
    same(streams[1] == streams[1], [False] * 3)
    with pytest.raises(ps.ShapeError):
        bool(streams[0] == streams[0])
    weak_set.add(nan := streams[1][:1])
    assert nan in weak_set and not nan == nan  # noqa: SIM201
    weak_set.remove(nan)
    assert weak_numbers.pop(streams[1]) == 1 and weak_set == weakref.WeakSet(streams)
