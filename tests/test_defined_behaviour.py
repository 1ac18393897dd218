"""What C leaves undefined and this language defines; and positions."""

import itertools
import math

import numpy as np
import pytest
from meaning import INTEGERS, assert_same, bounds_error, check_table, noise, tabulate, wholes
from random_kernels.exact import fma

import pystream as ps

SOURCE = """\
kernel void write_local(int i<>, out int4 r<>) {
    int a[3] = {1, 2, 3};
    a[i] = 9;
    r = int4(a[0], a[1], a[2], 4);
}
kernel void write_row(int i<>, out int row<>[3]) { row[i] = 9; }
kernel void write_component(int i<>, out int3 r<>) { r[i] = 9; }
kernel void write_at(long i<>, out int s[]) { s[i] = 9; }
kernel void write_at_float(float i<>, out int s[]) { s[i] = 9; }
kernel void read_at(int i<>, int j<>, int g[], out int r<>) {
    int a[3] = {1, 2, 3};
    if (i != 77) r = g[i];
    r += a[j];
}
kernel void read_at_float(float i<>, uchar g[], out uchar r<>) { r = g[i]; }

kernel float4 where_in(float s<>) { return indexof(s); }
kernel void locate(float a<>, out int4 at<>, out float4 in_a<>, out long3 along<>, out float v<>) {
    at = instance();
    in_a = where_in(a);
    along = long3(position(0), position(-1), position());
    v = a;
}
kernel void count_instances(out int hits[][]) { hits[position(0)][position(1)] += 1; }
kernel void far_away(long first, out long s[]) { s[position(0) - first] = position(0); }
kernel void last_digits(out uchar r<>) { r = position() % 251; }

kernel void exact(uchar g[], out uchar before<>, out int twice<>) {
    float i = indexof(before).x;
    i -= 1;
    before = g[i];
    twice = 2 * indexof twice.x + 1;
}
"""


@pytest.fixture
def m(compile_kernels):
    return compile_kernels(SOURCE)


def _wrapped(value, dtype):
    info = np.iinfo(dtype)
    return (value - info.min) % 2**info.bits + info.min


def _quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1) if b else 0


def test_integer_arithmetic_is_total(compile_kernels):
    values = [0, 1, -1, 2, -7, 31, 32, 33, 63, 64, 65, 2**31 - 1, -(2**31), 2**63 - 1, -(2**63)]
    pairs = list(itertools.product(values, repeat=2))
    operations = {
        "+": lambda a, b, bits: a + b,
        "*": lambda a, b, bits: a * b,
        "/": lambda a, b, bits: _quotient(a, b),
        "%": lambda a, b, bits: a - b * _quotient(a, b) if b else 0,
        "<<": lambda a, b, bits: a << b % bits,
        ">>": lambda a, b, bits: a >> b % bits,
    }
    rows = []
    for name in ("char", "int", "uint", "long", "ulong"):
        dtype = INTEGERS[name]
        bits = max(32, np.iinfo(dtype).bits)
        for op, function in operations.items():
            results = (function(_wrapped(a, dtype), _wrapped(b, dtype), bits) for a, b in pairs)
            rows.append((name, f"({name})a {op} ({name})b", [_wrapped(r, dtype) for r in results]))
    # A C compiler that assumed no overflow would answer 1 throughout.
    rows.append(("int", "a + 1 > a", [a != 2**63 - 1 for a, _ in pairs]))
    rows.append(("long", "a / -1", [_wrapped(-a, np.int64) for a, _ in pairs]))
    rows.append(("long", "a / 0 + a % 0 + a % -1", 0))
    check_table(compile_kernels, "long a<>, long b<>", rows, *np.array(pairs).T.copy())


def _saturated(x, dtype):
    info = np.iinfo(dtype)
    return 0 if math.isnan(x) else int(min(max(x, info.min), info.max))


def test_floats_convert_to_integers_by_saturating(compile_kernels):
    sizes = [0, 0.99, 1.5, 127.9, 128, 255.5, 256, 32768, 65536, 2**31 - 128, 2**31 - 1, 2**31]
    sizes += [2**32 - 1, 2**32, 2**63 - 1024, 2**63, 2**64 - 2048, 2**64, 1e30, np.inf, np.nan]
    d = np.array(sizes + [-size for size in sizes], np.float64)
    f = d.astype(np.float32)
    rows = [
        (name, variable, [_saturated(x, dtype) for x in values.tolist()])
        for name, dtype in INTEGERS.items()
        for variable, values in (("f", f), ("d", d))
    ]
    rows.append(("bool", "f", f != 0))
    check_table(compile_kernels, "float f<>, double d<>", rows, f, d)


def test_locals_start_at_zero_each_time(compile_kernels):
    setup = """
        float3 v; long a[5]; int sum;
        for (int turn = 0; turn < 3; turn++) {
            int fresh, cells[4];
            sum += ++fresh + (cells[i & 3] += 10);
        }"""
    rows = [("float3", "v", 0), ("long", "a[i % 5]", 0), ("int", "sum", 33)]
    check_table(compile_kernels, "int i<>", rows, np.arange(37, dtype=np.int32), setup=setup)


def test_rounding_and_fusing(compile_kernels):
    a, b, c = (noise(4099, seed=seed) for seed in range(3))
    a[:9], c[:9] = a[:9] * np.float32(1e-38), 0
    rows = [
        ("float", "a / b", a / b),
        ("float", "a / 3", a / np.float32(3)),
        ("float", "sqrt(abs(a))", np.sqrt(np.abs(a))),
        ("double", "sqrt(abs((double)a)) / b", np.sqrt(np.abs(a.astype(np.float64))) / b),
        ("float", "a + b + c - a", a + b + c - a),
        ("float", "a * b + c", fma(a, b, c)),
        ("float", "c - (a * b)", fma(-a, b, c)),
        ("float", "a * b - c * c", fma(a, b, -(c * c))),
        ("float", "sum", fma(a, b, c)),
        ("float", "product + c", a * b + c),
        ("float", "-(a * b) + c", -(a * b) + c),
        ("double", "a * b + (double)c", a * b + c.astype(np.float64)),
        ("float", "a * 0 + 0", 0),
        ("float", "a * 0", a * 0),
    ]
    setup = "float product = a * b, sum = c; sum += a * b;"
    check_table(compile_kernels, "float a<>, float b<>, float c<>", rows, a, b, c, setup=setup)


def test_coordinates_are_clamped_on_each_axis(compile_kernels):
    g = np.arange(100, 135, dtype=np.int32).reshape(5, 7)
    i = np.array([0, 3, 4, 5, 6, 7, -1, 2**30, -(2**31), 2**32 + 1, 2**62, -(2**62), -(2**63)] * 3)
    f = [0.74, 0.75, 1.5, 1.76, 3, -0.2, -3, 6.75, 1e9, 1e30, np.inf, -np.inf, np.nan] * 3
    at_f = np.array([0, 1, 1, 2, 3, 0, 0, 6, 6, 6, 6, 0, 0] * 3)
    rows = [
        ("int", "g[i][i]", g[i.clip(0, 4), i.clip(0, 6)]),
        ("int", "g[1][(int)i]", g[1, i.astype(np.int32).clip(0, 6)]),
        ("int", "g[1][(uint)i]", g[1, np.minimum(i.astype(np.uint32), 6)]),
        ("int", "g[1][(ulong)i]", g[1, np.where(i < 0, 6, i.clip(0, 6))]),
        ("int", "g[2][f]", g[2, at_f]),
        ("int", "g[2][(double)f]", g[2, at_f]),
        ("int", "g[float4(f, 3, 9, 9)]", g[3, at_f]),
        ("int", "g[long2(2, i)]", g[i.clip(0, 4), 2]),
        ("int", "g[-1.0][99.0]", g[0, 6]),
        ("int", "a[i]", 1 + i.clip(0, 2)),
        ("int", "a[f]", 1 + at_f.clip(0, 2)),
        ("int", "int3(1, 2, 3)[i]", 1 + i.clip(0, 2)),
        ("int", "row[i]", g[0, i.clip(0, 6)]),
        ("long3", "long3(extent(g, 0), extent(g, -1), extent(row, 0))", [5, 7, 7]),
    ]
    parameters = "int g[99][99], long i<>, float f<>, int row<>[]"
    setup = "int a[3] = {1, 2, 3}; i += instance().y;"
    check_table(compile_kernels, parameters, rows, g, i, np.float32(f), g[:1], setup=setup)


@pytest.mark.parametrize("wild", [-1, 40, 2**30, 2**32, 2**62, -(2**63)])
def test_a_write_out_of_range_is_reported_and_harms_nothing(m, wild):
    i, memory = np.arange(40), ps.zeros(60, "int32")
    i[23] = wild
    message = bounds_error(m.write_at, i, memory[10:50])
    assert str(wild) in message
    assert "8" in message.replace(str(wild), ""), "the source line"
    assert_same(memory, np.isin(np.arange(60) - 10, np.delete(i, 23)) * 9)


@pytest.mark.parametrize("kernel", ["write_local", "write_row", "write_component"])
def test_arrays_and_vectors_guard_their_writes_too(m, kernel):
    i = np.arange(37, dtype=np.int32) % 5 - 1
    wanted = np.tile(np.int32([1, 2, 3, 4] if kernel == "write_local" else [1, 2, 3]), (37, 1))
    result = ps.stream(wanted)
    bounds_error(m[kernel], i, result)
    wanted[:, :3][i[:, None] == np.arange(3)] = 9
    assert_same(result, wanted)


def test_a_written_float_subscript_must_be_nearly_whole(m):
    s = ps.zeros(5, "int32")
    m.write_at_float(np.float32([-0.0005, 1.9995, 3.0005]), s)
    assert_same(s, [9, 0, 9, 9, 0])
    for wild in (0.5, 1.002, 0.998, np.nan):
        s.fill(0)
        assert "floor" in bounds_error(m.write_at_float, np.float32([wild, 4, 4]), s)
        assert_same(s, [0, 0, 0, 0, 9])


def test_checked_reports_reads_too(compile_kernels):
    read_at, g = compile_kernels(SOURCE, checked=True).read_at, np.int32([10, 20, 30])
    i, j = np.int32([0, 1, 2, 77] * 9), np.int32([2, 1, 0, 0] * 9)
    assert_same(read_at(i, j, g), [13, 22, 31, 1] * 9)
    assert "-41" in bounds_error(read_at, np.where(i == 2, -41, i), j, g)
    assert "53" in bounds_error(read_at, i, np.where(j == 1, 53, j), g)


def _check_positions(results, shape, chosen, in_a):
    grid = np.indices(shape)
    padding = [np.zeros(shape)] * 4
    flat = np.arange(math.prod(shape)).reshape(shape)
    wanted = [[*grid[::-1], *padding][:4], [*in_a[::-1], *padding][:4], [grid[0], grid[-1], flat]]
    for got, components in zip(results, wanted, strict=False):
        expected = np.zeros(got.shape)
        expected[chosen] = np.stack(components, axis=-1)[chosen]
        np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize("shape", [(37,), (5, 19), (2, 3, 2, 5, 7)])
def test_position_vectors_run_from_the_last_axis(m, shape):
    _check_positions(m.locate(noise(shape)), shape, ..., np.indices(shape))


def test_positions_count_from_a_views_corner_but_keep_a_domains_offset(m):
    view, domain = ps.stream(noise((20, 50)))[3:, 40:2:-1], np.s_[2:-1, 5::2]
    results = [r.numpy() for r in m.locate(view, domain=domain)]
    _check_positions(results, view.shape, domain, np.indices(view.shape))


@pytest.mark.parametrize(("own", "resize"), [((1, 19), False), ((3, 40), True), ((11, 4), True)])
def test_indexof_follows_a_broadcast_or_resized_input(m, own, resize):
    a, shape = noise(own), (7, 19)
    results = m.locate(a, np.zeros((*shape, 4), np.int32), None, None, None, resize=resize)
    in_a = [along * n_in // n for along, n_in, n in zip(np.indices(shape), own, shape, strict=True)]
    _check_positions(results, shape, ..., in_a)
    assert_same(results[3], a[tuple(in_a)])


@pytest.mark.parametrize("domain", [(256, 256), (1, 299), np.s_[3:20, 100:231], np.s_[1:9:3, :7:2]])
def test_exactly_one_instance_runs_for_each_position(m, domain):
    wanted = np.zeros((300, 300), np.int32)
    wanted[tuple(d if isinstance(d, slice) else slice(d) for d in domain)] = 1
    assert_same(m.count_instances(np.zeros_like(wanted), domain=domain), wanted)


@pytest.mark.parametrize("first", [2**31 - 20, 2**32 - 20, 2**40])
def test_positions_have_64_bits(m, first):
    s = m.far_away(first, np.zeros(41, np.int64), domain=np.s_[first : first + 41])
    assert_same(s, first + np.arange(41))


@pytest.mark.slow
def test_a_stream_of_more_than_2_to_the_31_elements(m, device):
    size = 2**31 + 37
    if device.max_allocation < size:
        pytest.skip("the device cannot allocate 2 GiB at once")
    with ps.empty(size, "uint8") as s:
        m.last_digits(s, domain=np.s_[size - 100 :])
        assert_same(s[-100:], np.arange(size - 100, size) % 251)


def test_float_positions_stay_exact_past_2_to_the_24(m):
    size = 2**24 + 101
    g = noise(size, np.uint8)
    with ps.scope():
        before, twice = ps.empty(size, "uint8"), ps.empty(size, "int32")
        m.exact(g, before, twice, domain=np.s_[size - 200 :])
        assert_same(before[-200:], g[-201:-1])
        assert_same(twice[-200:], 2 * np.arange(size - 200, size) + 1)
    with pytest.raises(ps.ShapeError, match=r"instance\(\)"):
        m.read_at_float(np.float32([0]), g)


def test_only_exact_floats_have_an_integer_shadow(compile_kernels):
    i = np.int32([2**24 + 1, -(2**30) - 1, 3] * 7)
    rounded = i.astype(np.float32).astype(np.int64)
    rows = [
        ("int", "(float)i", i),
        ("long", "-whole * 3 + 1", -i.astype(np.int64) * 3 + 1),
        ("int", "whole * 1000", (i.astype(np.int64) * 1000).clip(-(2**31), 2**31 - 1)),
        ("int", "i > 0 ? whole : 5", np.where(i > 0, i, 5)),
        ("float", "whole", rounded),
        ("int", "whole / 1", rounded),
        ("int", "mixed", np.where(i == 3, 0, rounded)),
    ]
    setup = "float whole = i, mixed = i; if (i == 3) mixed = 0.5;"
    check_table(compile_kernels, "int i<>", rows, i, setup=setup)


def test_a_constant_is_each_instances_own_copy(compile_kernels):
    x = wholes(37, np.int32)
    rows = [("int", "k", None), ("int", "k++ + k", None)]
    first, second = tabulate(
        compile_kernels, "int k, int x<>", rows, 5, x, setup="if (x > 0) k += x;"
    )
    assert_same(first, 5 + x.clip(0))
    assert_same(second, 2 * first + 1)
