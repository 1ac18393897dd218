"""Another library's operand may override an operation before a stream refuses it."""

import numbers
import operator

import numpy as np
import pytest
from call_checks import ramp, same

import pystream as ps


class Handles:
    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        return ufunc.__name__, method

    def __array_function__(self, function, types, args, options):
        return function.__name__


class HandlingArray(Handles, np.ndarray):
    pass


@pytest.fixture(params=[Handles(), np.zeros(3).view(HandlingArray)], ids=["object", "subclass"])
def other(request):
    return request.param


@pytest.mark.parametrize(
    "expression",
    [
        "np.add(s, other)",
        "np.gcd(s, other)",
        "np.frompyfunc(max, 2, 1)(s, other)",
        "np.multiply.outer(s, other)",
        "np.add.at(s, [0], other)",
        "np.add.reduce(s, out=other)",
        "np.add(s, 1, out=other)",
        "np.add(s, 1, where=other)",
        "np.add(s, other, out=np.zeros(3))",
        "np.divmod(s, 2, out=(None, other))",
        "np.matmul(s, other, axes=[0, 0, ()])",
        "np.concatenate([s, other])",
        "np.where(s, other, 0)",
        "np.sum(s, out=other)",
        "np.copyto(s, other)",
        "np.shares_memory(s, other)",
        *(
            f"s {sign} other"
            for sign in [*"+-*/%@&|^<>", "//", "**", "<<", ">>", "<=", "==", "!=", ">="]
        ),
        "other - s",
        "divmod(s, other)",
        "operator.iadd(s, other)",
    ],
)
def test_it_answers_as_it_would_beside_an_array(expression, other):
    names = {"np": np, "operator": operator, "other": other}
    expected = eval(expression, names, {"s": np.zeros(3, "f4")})
    assert eval(expression, names, {"s": ps.zeros(3)}) == expected


def test_an_operand_that_cannot_be_converted_may_know_the_operator():
    class Reflects:
        def __rsub__(self, stream):
            return "theirs"

        def __gt__(self, stream):
            return "greater"

    class Number(Reflects, numbers.Number):
        pass

    class Words(Reflects):
        def __array__(self, dtype=None, copy=None):
            return np.array(["a", "b"])

    s = ps.zeros(2)
    for other in Number(), Words():
        assert (s - other, s < other) == ("theirs", "greater")
        with pytest.raises(ps.ArgumentError):
            s + other


def test_in_place_writes_the_stream_or_raises():
    class Aloof:
        __array_ufunc__ = None

        def __radd__(self, stream):
            return "theirs"

    class Wrapper:
        __radd__ = Aloof.__radd__

        def __array_ufunc__(self, ufunc, method, stream, _, **options):
            return ufunc(stream, ramp(3), **options)

    s = original = ps.zeros(3)
    with pytest.raises(TypeError):
        s += Aloof()
    s += Wrapper()
    assert s is original and s + Wrapper() == "theirs"
    same(s, ramp(3))


def test_a_container_that_knows_no_streams_is_added_in_place():
    class Column:
        def __array__(self, dtype=None, copy=None):
            return np.array([1.0, 2.0])

        def __array_ufunc__(self, *args, **options):
            return NotImplemented

    s = ps.stream([1.0, 1.0])
    s += Column()
    assert s.tolist() == [2, 3]
