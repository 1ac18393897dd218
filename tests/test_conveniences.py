"""Python values that stand for structs and types, and warnings about outputs."""

import collections
import dataclasses

import numpy as np
import pytest

import pystream as ps

Pair = collections.namedtuple("Pair", "b a")


@dataclasses.dataclass
class Setting:
    pair: Pair
    scale: float


def test_a_struct_takes_a_dataclass_or_a_named_tuple_by_name():
    k = ps.compile("""
        struct Pair { int a; float2 b; };
        struct Setting { float scale; Pair pair; };
        kernel void k(Setting s, float x<>, out float r<>) {
            r = s.scale * x + s.pair.a - s.pair.b.y;
        }
    """).k
    assert k(Setting(Pair((0, 1), 30), 100), [2]).tolist() == [229]
    with pytest.raises(ps.ArgumentError, match="exactly the fields"):
        k(Pair((0, 1), 30), [2])


@pytest.mark.parametrize("dtype", [np.float32, np.dtype("uint8"), np.complex64])
def test_defines_takes_a_dtype(dtype):
    k = ps.compile("kernel void k(T x<>, out T r<>) { r = x * x; }", defines={"T": dtype}).k
    x = np.array([3 + 1j if dtype is np.complex64 else 3], dtype)
    np.testing.assert_array_equal(k(x), x * x, strict=True)


@pytest.mark.parametrize(
    ("body", "words"),
    [("", "'r' is never assigned"), ("r = 0; { float r = x; }", "hides the output 'r'")],
)
def test_a_lost_output_gets_a_warning(body, words):
    with pytest.warns(ps.CompileWarning, match=words):
        ps.compile(f"kernel void k(float x<>, out float r<>) {{ {body} }}")
