"""Templates and overloading."""

import collections
import dataclasses
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pystream as ps

pytest_plugins = ["placement"]

m = ps.compile("""
template <typename T> struct Pair { T first, second; };
template <typename T, int N> struct Body { vec<T, N> at; Pair<T> range; };
struct Tagged { int tag; float value; };
const vec<float, 2> offset = {1, 2};

// The length of each vector.
template <typename T, int N>
kernel void norms(vec<T, N> v<>, T scale, out T r<>) { r = scale * length(v); }

template <class T> kernel void copy(T a<>, out T r<>) { r = a; }
template <class T> kernel void add(T a<>, T b<>, out T r<>) { r = a + b; }
template <class T> kernel void count(out T r<>) { r = position() + offset.y; }
template <class T> reduce void total(T a<>, reduce T r<>) { r += a; }
template <class T> kernel void mask(T a<>, out T r<>) { r = low_bit(a); }
template <class T> T low_bit(T a) { return a & 1; }

template <typename T, int N> T sum(T row[N]) {
    T s = 0;
    for (int i = 0; i < N; i++) s += row[i];
    return s;
}
template <typename T, int N> kernel void sums(T row<>[N], out T r<>) { r = sum(row); }

template <typename T> Pair<T> swapped(Pair<T> p) { return (Pair<T>){p.second, p.first}; }
template <typename T, int N>
kernel void flip(Body<T, N> b<>, out Body<T, N> r<>) {
    Pair<vec<T, N>> ends = {b.at, (vec<T, N>(2) * b.at)};
    r.at = swapped(ends).first;
    r.range = swapped(b.range);
}

template <int N> Attribute[GroupSize(N)]
kernel void reverse(float a<>, out float r<>) {
    shared float tile[N];
    tile[instanceInGroup().x] = a;
    syncGroup();
    r = tile[N - 1 - instanceInGroup().x];
}
""")


@pytest.mark.parametrize(("dtype", "n"), [("float32", 2), ("float64", 3)])
def test_arrays_decide_and_numbers_follow(place, dtype, n):
    v = np.arange(10 * n, dtype=dtype).reshape(10, n)
    for scale in (0.1, np.float64(0.1)):
        result = m.norms(place(v), scale=scale)
        assert result.dtype == dtype
        assert_allclose(result, 0.1 * np.linalg.norm(v, axis=1), rtol=4 * np.finfo(dtype).eps)


def test_naming_an_instance():
    kernel = m.norms["float64", 3]
    assert isinstance(kernel, ps.Kernel)
    assert kernel is m.norms[np.float64, 3] is m.norms["double", 3]
    assert kernel([[2, 3, 6]], 1).tolist() == [7]
    assert m.count["float"](domain=2).dtype == "float32"
    assert m.count["uchar2"](domain=2).tolist() == [[2, 2], [3, 3]]
    assert m.reverse[2]([1, 2, 3, 4]).tolist() == [2, 1, 4, 3]


def test_outputs_lengths_and_folds():
    assert m.count(np.zeros(3, "int16")).tolist() == [2, 3, 4]
    rows = np.arange(12).reshape(2, 6)
    assert_array_equal(m.sums(rows), rows.sum(1))
    assert_array_equal(m.total(rows, axis=0), rows.sum(0))
    assert_array_equal(m.total.scan(rows, 1), rows.cumsum(1))
    assert_array_equal(ps.chunked(m.add, rows, rows), 2 * rows)
    assert m.add(np.complex64([1j]), 2).tolist() == [2 + 1j]


def test_dask_arrays_decide():
    array = pytest.importorskip("dask.array")
    from pystream.dask import apply

    lazy = apply(m.norms, array.full((6, 4), 3.0, chunks=(2, 4)), 0.5)
    assert (lazy.dtype, lazy.compute().tolist()) == ("float64", [3] * 6)


def test_structs():
    bodies = np.zeros(3, m.dtype("Body<double, 3>"))
    bodies["at"], bodies["range"] = [1, 2, 3], (4, 5)
    result = m.flip(bodies)
    assert result.dtype == bodies.dtype
    assert (result["at"][2].tolist(), result["range"][2].tolist()) == ([2, 4, 6], (5, 4))
    tagged = np.array([(0.5, 1)], [("value", "f4"), ("tag", "i4")])
    assert m.copy(tagged).tolist() == [(1, 0.5)]


def test_pickles_and_display():
    for kernel in (m.norms, m.norms["float32", 2]):
        assert pickle.loads(pickle.dumps(kernel))(np.float32([[3, 4]]), 2).tolist() == [10]
    assert "norms<T, N>(vec<T, N> v<>, T scale, out T r<>)" in repr(m.norms)
    assert "The length of each vector." in m.norms._repr_html_()
    assert m.norms.__doc__.startswith("The length of each vector.")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: m.add(np.ones(2), np.ones(2, "f4")), "'a' makes T double, but 'b' makes it float"),
        (lambda: m.add(1, 2.5), r'no stream or array .* decides T; name T, as in add\["float32"\]'),
        (lambda: m.norms["float32"], "expected T, N"),
        (lambda: m.norms[3, 3], "expected a dtype or the name of a type for T"),
        (lambda: m.norms["float32", "3\n"], "expected an integer for N"),
        (lambda: m.copy(np.array(["a"])), "the module has no such type"),
    ],
)
def test_bad_calls(call, message):
    with pytest.raises(ps.ArgumentError, match=message):
        call()


def test_an_error_names_the_types():
    with pytest.raises(ps.CompileError, match=r"(?s)needs integers.*low_bit<double>.*T = double"):
        m.mask(np.ones(2))
    with pytest.raises(ps.CompileError, match=r"(?s)2 to 4 components, not 7.*T = double, N = 7"):
        m.norms(np.ones((2, 7)), 1)
    assert m.mask(np.arange(3)).tolist() == [0, 1, 0]


OVERLOADS = """
struct S { int n; };
int f(int x) { return 1; }
int f(float x) { return 2; }
int f(double x) { return 3; }
int f(float x, float y) { return 4; }
int f(float g[]) { return 5; }
template <typename T> int f(T x) { return 6; }
template <typename T, int N> int f(vec<T, N> x) { return 7; }
template <typename T> int f(vec<T, 3> x) { return 8; }
template <typename T> int size(T a, T b) { return sizeof(T); }
int either(int a, float b) { return 0; }
int either(float a, int b) { return 0; }
"""


def with_overloads(body):
    return ps.compile(f"{OVERLOADS} kernel void k(out int r<>[14]) {{ float g[2]; S s; {body} }}").k


def test_the_best_overload_wins():
    calls = "f(1) f(.5) f(1.L) f(1,2) f(g) f(s) f(int2(0)) f(float3(0)) f<int>(1)"
    calls += " size(1,1.L) size(2,.5) size((short)1,2) size<char>(1.L,2) size(I,1)"
    body = "".join(f"r[{i}] = {call};" for i, call in enumerate(calls.split()))
    assert with_overloads(body)(domain=1).tolist() == [[1, 2, 3, 4, 5, 6, 7, 8, 6, 8, 4, 2, 1, 8]]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("either(1, 1);", r"the call either\(int, int\) is ambiguous"),
        ("either(s, 1);", r"cannot call either\(S, int\): no function of that name"),
        ("size(1.f, 1.L);", "'a' makes T float, but 'b' makes it double"),
        ("size(s.n, 0.5);", "'a' makes T int, but 'b' makes it float"),
        ("size<3>(1, 1);", "T must be a type"),
    ],
)
def test_bad_overloaded_calls(body, message):
    with pytest.raises(ps.CompileError, match=message):
        with_overloads(body)


DOUBLING = "".join(
    f"template <long N> int f{i}() {{ return f{i + 1}<2 * N>() + f{i + 1}<2 * N + 1>(); }}"
    for i in range(40)
)


@pytest.mark.parametrize(
    ("source", "use", "message"),
    [
        ("template <int N> int f() { return f<N + 1>(); }", "f<0>()", "nested too deeply"),
        ("template <int N> int f() { return f<N / 2>(); }", "f<9>()", "recursive call"),
        ("template <int N> struct S { S<N + 1> s; };", "sizeof(S<0>)", "nested too deeply"),
        ("template <int N> struct S { S<N> s; };", "sizeof(S<0>)", "nested too deeply"),
        (
            "template <class A, class B> struct P { int n; };"
            "template <class T> int f(T t) { P<T, T> p; return f(p); }",
            "f(1)",
            "nested too deeply",
        ),
        pytest.param("", "sizeof(" + "vec<" * 5000 + ")", "nested too deeply", id="angles"),
        pytest.param(
            DOUBLING + "template <long N> int f40() { return N; }",
            "f0<1>()",
            "too many instances",
            id="doubling",
        ),
        ("template <int N> int f() { return N; }", "f()", "nothing decides N"),
        (
            "template <class T> int f(T x) { return 1; }"
            "template <> int f<int>(int x) { return 2; }",
            "f(1)",
            "cannot be specialised",
        ),
        (
            "template <class T> struct S { T a; };template <class T> struct S<vec<T, 2>> { T b; };",
            "sizeof(S<float2>)",
            "cannot be specialised",
        ),
        ("template <float X> int f() { return 1; }", "f<1>()", "types and integers"),
        ("int f(int a) { return 1; } float f(int b) { return 2; }", "f(1)", "redefinition of 'f'"),
    ],
)
def test_bad_templates_end_in_a_short_error(source, use, message):
    with pytest.raises(ps.CompileError, match=message) as caught:
        ps.compile(f"{source}\nkernel void k(out int r<>) {{ r = {use}; }}")
    assert len(str(caught.value)) < 4000


@pytest.mark.parametrize(
    "source",
    [
        "struct M { float a; };\nM operator*(M a, M b) { return a; }",
        "struct M {\n float a; M operator*(M b) { return b; } };",
        "#define M float2\nM operator*(M a, M b) { return a; }",
    ],
)
@pytest.mark.parametrize("use", ["r = a * a", "r *= a"])
def test_an_operator_is_refused_where_it_is_written(source, use):
    with pytest.raises(ps.CompileError, match="operators cannot be overloaded") as caught:
        ps.compile(f"{source}\nkernel void k(M a<>, out M r<>) {{ {use}; }}")
    assert caught.value.line == 2


def test_the_hosts_operators_and_templates_are_passed_over():
    host = ps.compile("""
        template <class T, int N = 3> class List { T *items; };
        template <> struct List<bool> { int bits; };
        template <class T> void show(const T &value) { std::cout << value; }
        Big operator+(const Big &a, const Big &b) { return a; }
        float twice(float x) { return x + x; }
        kernel void k(float a<>, out float r<>) { r = twice(a); }
    """)
    assert host.k([2]).tolist() == [4]


def test_a_call_is_not_taken_for_a_misspelt_cast():
    with pytest.raises(ps.CompileError, match="unknown function 'lint'") as caught:
        ps.compile("kernel void k(float a<>, out float r<>) { r = lint(a); }")
    assert "'uint'" not in str(caught.value)


def test_a_literal_follows_only_into_a_type_that_holds_it():
    def run(call):
        source = """
            template <typename T> long sum(T a, T b) { return long(a) + b; }
            template <typename T> long last(vec<T, 2> a, vec<T, 2> b) { return b.y; }
            kernel void k(uchar a<>, out long r<>) { r = CALL; }
        """
        return ps.compile(source, defines={"CALL": call}).k([2]).item()

    assert run("sum(a, 255) + sum(char(a), -128) + sum<uchar>(a, 256)") == 257 - 126 + 2
    for call in ["sum(a, 256)", "sum(-1, ulong(a))", "sum(bool(a), 2)", "last(uchar2(a), 300)"]:
        with pytest.raises(ps.CompileError, match=r"makes T \w+, which cannot hold"):
            run(call)


def test_the_fields_of_any_struct_constant_can_decide():
    kernel = ps.compile("""
        template <typename T> struct Line { T slope, offset; };
        template <typename T>
        kernel void k(Line<T> line, int x<>, out T y<>) { y = line.slope * x + line.offset; }
    """).k
    names = ["slope", "offset"]
    for kind in [dict, collections.namedtuple("L", names), dataclasses.make_dataclass("L", names)]:
        for number in [np.float32, np.int64]:
            y = kernel(kind(slope=number(2), offset=1), [3])
            assert (y.dtype, y.tolist()) == (number, [7])
