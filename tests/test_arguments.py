"""Matching arguments to parameters: constants, host data, element axes and outputs."""

import gc
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from call_checks import ramp, refused, same
from processes import run_python

import pystream as ps

pytest_plugins = ["placement", "shim"]

m = ps.compile("""
kernel void saxpy(float a, float x<>, float y<>, out float r<>) { r = a * x + y; }
kernel void twice(float x<>, out float r<>) { r = 2 * x; }
kernel void next(int x<>, out int r<>) { r = x + 1; }
kernel void split(out float low<>, float x<>, out float high<>, float gap) {
    low = x - gap;
    high = x + gap;
}
kernel void shift(float x<>, float axis, out float r<>) { r = x + axis; }
kernel void positives(float x<>, out float r<>) { if (x > 0) r = x; }
kernel void accumulate(float x<>, out float r<>) { r += x; }
kernel void nothing(float x<>) {}
kernel void integers(bool b, char c, ushort s, int i, long l, ulong u, out long r[]) {
    r[0] = b; r[1] = c; r[2] = s; r[3] = i; r[4] = l; r[5] = u;
}
kernel void reals(half h, fixed f, float3 v, float2 z, out float r[]) {
    r[0] = h; r[1] = f; r[2] = v.x; r[3] = v.y; r[4] = v.z; r[5] = z.x; r[6] = z.y;
}
kernel void turn(float3 p<>, out float3 r<>) { r = p.yzx; }
kernel void conjugate(float2 z<>, out float2 r<>) { r = float2(z.x, -z.y); }
kernel void brighten(fixed x<>, out fixed r<>) { r = x * 2; }
kernel void reverse_rows(float row<>[], out float r<>[]) {
    for (int i = 0; i < extent(row, 0); i++) r[i] = row[extent(row, 0) - 1 - i];
}
kernel void middle(float row<>[3], out float r<>) { r = row[1]; }
kernel void make_rows(float x<>, out float r<>[]) { r[0] = x; }
kernel void look_up(int i<>, float table[][], out float r<>) { r = table[i][1]; }
kernel void count(int i<>, out uchar bins[]) { bins[i] += 1; }
kernel void keep(float x<>, vout[1] float kept<>) { if (x > 0) { kept = x; push(kept); } }
kernel void sort_out(vout[2] float2 pairs<>, float x<>, out float r<>, vout[1] int odd<>) {
    r = -x;
    pairs = float2(x, 0); push(pairs);
    if ((int)x % 2) { odd = (int)x; push(odd); pairs.y = 1; push(pairs); }
}
""")


@pytest.mark.parametrize("size", [0, 1, 17, 1009])
def test_omitted_output_is_allocated(place, size):
    x = ramp(size)
    place.check(m.saxpy(2, place(x), place(x + 1)), 3 * x + 1)


def test_arguments_by_name(place):
    x = ramp(17)
    place.check(m.saxpy(y=place(x), a=3, x=place(-x)), -2 * x)
    place.check(m.saxpy(3, place(x), r=None, y=place(x)), 4 * x)


def test_positions_skip_outputs_wherever_they_stand(place):
    x = ramp(17)
    low, high = m.split(place(x), 1)
    place.check(low, x - 1)
    place.check(high, x + 1)

    given = place(0 * x)
    for call in (lambda: m.split(None, place(x), given, 2), lambda: m.split(x, 2, high=given)):
        low, high = call()
        assert high is given
        place.check(low, x - 2)
        place.check(high, x + 2)


def test_kernel_with_no_output_returns_none(place):
    assert m.nothing(place(ramp(3))) is None


def test_option_beats_parameter_of_the_same_name():
    same(m.shift(ramp(3), 2), ramp(3) + 2)
    with refused(ps.ArgumentError, "'axis'", "by position", "call option"):
        m.shift(ramp(3), axis=2)


@pytest.mark.parametrize(
    ("call", "parts"),
    [
        (lambda x: m.saxpy(1, x), ["kernel 'saxpy', parameter 'y' (float y<>)", "missing"]),
        (lambda x: m.saxpy(None, x, x), ["'a'", "missing"]),
        (lambda x: m.saxpy(1, x, x, x, x), ["expected 3", "or 4", "got 5", "saxpy(float a, "]),
        (lambda x: m.split(x, x, 1), ["expected 2", "or 4", "got 3", "by name"]),
        (lambda x: m.nothing(x, x), ["expected 1 positional argument, got 2"]),
        (lambda x: m.saxpy(1, x, x, x=x), ["'x'", "both by position and by name"]),
        (lambda x: m.twice(x, domian=2), ["'domian'", "did you mean 'domain'?"]),
        (lambda x: m.twice(x, initial=2), ["initial=", "reductions"]),
        (lambda x: m.twice.scan(x), ["only a reduction can scan"]),
        (lambda x: m.count([1]), ["'bins'", "scatter output is never allocated"]),
        (lambda x: m.keep(x, x), ["'kept'", "leave it out"]),
    ],
)
def test_mismatched_arguments(call, parts):
    with refused(ps.ArgumentError, *parts):
        call(ramp(3))


INTEGERS = {"b": False, "c": 0, "s": 0, "i": 0, "l": 0, "u": 0}
REALS = {"h": 0, "f": 0, "v": (0, 0, 0), "z": (0, 0)}


@pytest.mark.parametrize(
    "values",
    [
        (True, 127, 2**16 - 1, 2**31 - 1, 2**63 - 1, 2**64 - 1),
        (0, -128, 0, -(2**31), -(2**63), 0),
        (np.True_, np.int64(-5), np.float32(7), 2.0, np.array(9), np.uint64(2**63)),
    ],
)
def test_integer_constants(values):
    result = m.integers(*values, np.zeros(6, "int64"), domain=1)
    same(result.view("uint64"), [int(value) % 2**64 for value in values], "uint64")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("b", 2), ("c", 128), ("c", -129), ("s", -1), ("s", 2**16), ("i", 2**31), ("i", 1.5)],
        *[("i", np.nan), ("i", np.inf), ("l", 2**63), ("l", -(2**63) - 1), ("u", 2**64)],
        *[("u", -1), ("i", "1"), ("i", 1j), ("i", [1]), ("i", np.ones(1, int))],
        *[("i", np.ma.masked), ("i", np.timedelta64(1, "s"))],
    ],
)
def test_integer_constant_that_does_not_fit(name, value):
    with refused(ps.ArgumentError, f"parameter '{name}'", "expected", f"got {value!r}"):
        m.integers(**{**INTEGERS, name: value}, r=np.zeros(6, "int64"))


@pytest.mark.parametrize(
    ("f", "v", "z"),
    [
        (0.2, (1, 2.5, np.inf), [4, 5]),
        (np.uint8(51), np.array([1, 2.5, np.inf]), 4 + 5j),
        (np.float32(0.2), [True, np.float16(2.5), np.inf], np.complex64(4 + 5j)),
    ],
)
def test_real_and_vector_constants(f, v, z):
    result = m.reals(0.1, f, v, z, np.zeros(7, "float32"), domain=1)
    np.testing.assert_allclose(result, [float(np.float16(0.1)), 0.2, 1, 2.5, np.inf, 4, 5], 2e-7)


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("h", 65520, "range"),
        ("f", 1.5, "from 0 to 1"),
        ("f", np.nan, "from 0 to 1"),
        ("v", (1e39, 0, 0), "range"),
        ("v", (10**400, 0, 0), "range"),
        ("v", (1, 2), "sequence of 3"),
        ("v", 1, "sequence of 3"),
        ("v", "abc", "sequence of 3"),
        ("v", 1j, "sequence of 3"),
        ("v", np.zeros((3, 1)), "a real number"),
    ],
)
def test_real_constant_that_does_not_fit(name, value, expected):
    with refused(ps.ArgumentError, f"parameter '{name}'", expected):
        m.reals(**{**REALS, name: value}, r=np.zeros(7, "float32"))


def test_constant_from_a_stream():
    x = ramp(17)
    result = m.saxpy(ps.stream(3, "float32"), x, x)
    assert isinstance(result, ps.Stream)
    same(result, 4 * x)
    with refused(ps.ShapeError, "'a'", "of shape ()", "got shape (17,)"):
        m.saxpy(ps.stream(x), x, x)
    with refused(ps.ArgumentError, "'a'", "expected float32, got int32"):
        m.saxpy(ps.stream(3, "int32"), x, x)


def unaligned(array):
    result = np.zeros(array.nbytes + 1, "uint8")[1:].view(array.dtype).reshape(array.shape)
    result[...] = array
    return result


def in_packed_records(array):
    records = np.zeros(array.shape, [("value", array.dtype), ("pad", "uint8")])
    records["value"] = array
    return records["value"]


LAYOUTS = [
    np.asfortranarray,
    unaligned,
    in_packed_records,
    lambda a: a.astype(a.dtype.newbyteorder()),
    lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
    lambda a: a.repeat(3, axis=1)[:, 1::3],
]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_as_input_and_output(host, layout):
    x = ramp(5, 7)
    host.check(m.twice(layout(x)), 2 * x)
    output = layout(x)
    assert m.accumulate(x, output) is output
    np.testing.assert_array_equal(output, 2 * x)


@pytest.mark.parametrize(
    "data",
    [
        *[ramp(17, dtype=t) for t in ("float64", "float16", "int64", "uint8", "bool", ">f8", "g")],
        *[[1, 2.5], (1, 2), range(3), [], 3, 2.5, np.float64(1), np.zeros((3, 0))],
        *[np.arange(7)[::-2], np.broadcast_to(ramp(7), (5, 7)), memoryview(b"ab")],
    ],
)
def test_host_data_is_cast_within_its_kind(host, data):
    host.check(m.twice(data), 2 * np.asarray(data, "float32"), "float32")


def test_integers_are_cast_if_every_value_fits(host):
    host.check(m.next([-(2**31), 2**31 - 2]), [1 - 2**31, 2**31 - 1], "int32")
    host.check(m.next(np.array([5, 6], ">u8")), [6, 7], "int32")
    host.check(m.next([]), [], "int32")
    for data in ([0, 2**31], [-(2**31) - 1, 0], np.array([2**31], ">u4")):
        with refused(ps.ArgumentError, "'x'", "fit int32", f"got {max(data, key=abs)}"):
            m.next(data)


@pytest.mark.parametrize(
    ("kernel", "data", "parts"),
    [
        (m.next, [1.0], ["expected int32, got float64", '.astype("int32")']),
        (m.brighten, [0.5], ["expected uint8, got float64", "np.rint(data * 255)"]),
        (m.twice, [1j], ["got complex128", "float2"]),
        (m.twice, np.array([1.0], object), ["object"]),
        (m.twice, "text", ["expected numbers"]),
        (m.twice, np.ma.array([1.0], mask=True), ["mask"]),
        (m.twice, np.zeros(1, [("a", "f4")]), ["one of its fields"]),
    ],
)
def test_host_data_that_is_refused(kernel, data, parts):
    with refused(ps.ArgumentError, f"kernel '{kernel.name}', parameter 'x'", *parts):
        kernel(data)


def test_ragged_list():
    with refused(ps.ShapeError, "'x'", "rectangular"):
        m.twice([[1], [1, 2]])


def test_too_many_axes():
    with refused(ps.ShapeError, "'x'", "at most 8 axes, got 9"):
        m.twice(np.zeros((1,) * 9))
    with refused(ps.ShapeError, "'r'", "at most 8 axes"):
        m.turn([1, 2, 3], domain=(1,) * 8)


def test_memory_mapped_arrays(host, tmp_path):
    ramp(17).tofile(tmp_path / "x")
    output = np.memmap(tmp_path / "r", "float32", "w+", shape=17)
    assert m.twice(np.memmap(tmp_path / "x", "float32", "r"), output) is output
    same(output, 2 * ramp(17))


def test_broadcast_array_is_not_expanded(host):
    rows = np.broadcast_to(ramp(3, dtype="float64"), (2**40, 3))
    host.check(m.look_up([0, 2**31 - 1], rows), [2, 2], "float32")


def test_stream_needs_exactly_its_dtype():
    with refused(ps.ArgumentError, "'x'", "expected float32, got int32", '.astype("float32")'):
        m.twice(ps.zeros(3, "int32"))


def test_freed_stream():
    stream = ps.zeros(4)
    view = stream[1:]
    stream.free()
    for freed in (stream, view):
        with refused(ps.FreedError, "kernel 'twice', parameter 'x'", "freed"):
            m.twice(freed)
    with refused(ps.FreedError, "parameter 'r'"):
        m.twice(1, stream)


def test_any_stream_argument_makes_the_results_streams(host):
    x = ramp(17)
    result = m.saxpy(2, x, ps.stream(x))
    x[:] = 0  # The call is done with it.
    assert isinstance(result, ps.Stream)
    same(result, 3 * ramp(17))
    assert m.twice(result, x) is x
    same(x, 6 * ramp(17))
    same(m.saxpy(2, result, 1.5), 6 * ramp(17) + 1.5)


def test_results_belong_to_the_scope():
    stream = ps.stream(ramp(17))
    with ps.scope():
        results = [m.twice(stream), m.keep(stream)]
    assert [result.freed for result in results] == [True, True]


def test_unwritten_elements_are_zero_or_keep_their_values(place):
    x = ramp(17) - 9
    m.twice(place(x))  # Leaves memory that is not zero for the next output.
    place.check(m.positives(place(x)), np.maximum(x, 0))
    place.check(m.positives(place(x), place(x)), x)


def test_output_needs_exactly_its_dtype(place):
    with refused(ps.ArgumentError, "'r'", "expected float32, got float64", "never cast"):
        m.twice(ramp(3), place(np.zeros(3)))


def test_numpys_warning_of_a_write_is_passed_on():
    out, _ = np.broadcast_arrays(np.zeros(3, "float32"), np.zeros((1, 3)))
    with pytest.warns(DeprecationWarning, match="broadcast_arrays"):
        m.twice(ramp(1, 3), out)
    same(out, [[2, 4, 6]], "float32")


def test_host_output_must_be_a_writable_array():
    with refused(ps.ArgumentError, "'r'", "read-only"):
        m.twice(ramp(3), np.frombuffer(bytes(12), "float32"))
    with refused(ps.ArgumentError, "'r'", "got list"):
        m.twice(ramp(3), [0, 0, 0])
    with refused(ps.ArgumentError, "'r'", "mask"):
        m.twice(ramp(3), np.ma.zeros(3, "float32"))


def test_output_too_large_to_allocate(host):
    with refused(ps.OutOfMemoryError, "kernel 'twice', parameter 'r'", "cannot allocate"):
        m.twice(1, domain=2**50)


def test_vectors_use_the_last_axis(place):
    points = ramp(17, 3)
    place.check(m.turn(place(points)), points[:, [1, 2, 0]])
    place.check(m.turn(place(points.T).T), points[:, [1, 2, 0]])
    place.check(m.turn(2, place(points)), np.full((17, 3), 2), "float32")
    with refused(ps.ShapeError, "'p'", "ends in (3,)", "got (3, 17)", "transpose"):
        m.turn(place(points.T))


def test_float2_takes_complex_numbers(place):
    z = (ramp(17) + 2j * ramp(17)).astype("complex64")
    place.check(m.conjugate(place(z)), np.stack([z.real, -z.imag], axis=1))
    place.check(m.conjugate(z.astype(">c16"), place(z)), z.conj())
    place.check(m.conjugate(1 + 2j, place(z)), np.full(17, 1 - 2j), "complex64")


def test_fixed_types_are_stored_as_integers(place):
    place.check(m.brighten(place([0, 50, 200], "uint8")), [0, 100, 255], "uint8")


def test_array_elements_use_the_last_axes(place):
    rows = ramp(5, 7)
    place.check(m.reverse_rows(place(rows)), rows[:, ::-1])
    place.check(m.middle(place(rows)[:, :3]), rows[:, 1])
    with refused(ps.ShapeError, "'row'", "ends in (3,)", "got (5, 7)"):
        m.middle(place(rows))
    with refused(ps.ShapeError, "'r'", "no input gives the length"):
        m.make_rows(place(rows))


def test_gather_needs_exactly_its_rank(place):
    table = ramp(5, 7)
    place.check(m.look_up([4, 0], place(table)), table[[4, 0], 1])
    for shape in [(35,), (1, 5, 7)]:
        with refused(ps.ShapeError, "'table'", "expected 2 axes", f"got shape {shape}", "reshape"):
            m.look_up([0], place(table.reshape(shape)))


@pytest.mark.parametrize("part", [np.s_[:], np.s_[1:6], np.s_[::2]])
def test_narrow_atomics_leave_their_neighbours(place, part):
    memory, expected = place(ramp(12), "uint8"), ramp(12, dtype="uint8")
    indices = np.arange(100, dtype="int32") % 5
    m.count(indices, memory[part])
    np.add.at(expected[part], indices, 1)
    place.check(memory, expected)


def test_call_on_host_data_reports_its_own_fault(host):
    bins = np.zeros(4, "uint8")
    with pytest.raises(ps.BoundsError):
        m.count([1, 4, 2], bins)
    same(bins, [0, 1, 1, 0], "uint8")
    ps.sync()


@pytest.mark.parametrize("data", [[], [-1, -2], ramp(1009) % 7 - 3])
def test_vout_is_as_long_as_what_was_pushed(place, data):
    x = np.array(data, "float32")
    place.check(m.keep(place(x)), x[x > 0])


def test_several_vouts_beside_an_output(place):
    pairs, negated, odd = m.sort_out(place(ramp(3)))
    place.check(pairs, [[1, 0], [1, 1], [2, 0], [3, 0], [3, 1]], "float32")
    place.check(negated, -ramp(3))
    place.check(odd, [1, 3], "int32")


def test_calls_hold_no_references(place, device):
    a, x, r, domain = 1234.5, place(ramp(17)), place(ramp(17)), (17,)
    objects = [a, x, r, domain, m.saxpy, np.dtype("float32"), np.dtype("float64")]

    def calls():
        m.saxpy(a, x, x, r, domain=domain)
        m.saxpy(a, x, [1.0], r=x)
        m.keep(x)
        for arguments in [(a, x), (a, x, ramp(3)), (x, x, x), (a, x, "text", r)]:
            with pytest.raises(ps.Error):
                m.saxpy(*arguments)

    def census():
        gc.collect()
        device.sync()
        return [sys.getrefcount(item) for item in objects], device.memory().streams

    calls()
    before = census()
    for _ in range(20):
        calls()
    assert census() == before


def test_result_array_is_let_go(host):
    result = weakref.ref(m.twice(ramp(17)))
    assert result() is None


def test_threads_share_a_kernel(place):
    def work(a):
        x = place(ramp(17))
        for _ in range(100):
            place.check(m.saxpy(a, x, x), (a + 1) * ramp(17))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


def test_stream_freed_during_the_call_is_still_read():
    x = ps.stream(ramp(17))

    class Meddler:
        def __array__(self, dtype=None, copy=None):
            x.free()
            ps.zeros(17)  # It would get the memory of x, were that back in the pool.
            return ramp(17)

    same(m.saxpy(2, x, Meddler()), 3 * ramp(17))


def test_conversion_may_call_the_same_kernel(host):
    class Nested:
        def __array__(self, dtype=None, copy=None):
            return m.saxpy(5, ramp(17), ramp(17))

    host.check(m.saxpy(2, ramp(17), Nested()), 8 * ramp(17))


def test_call_runs_on_the_device_of_its_streams(shim):
    script = """
        add = ps.compile("kernel void k(int a<>, int b<>, out int r<>) { r = a + b; }").k
        current, other = ps.devices()
        here, there = (ps.stream([1, 2], "int32", device=d) for d in (current, other))
        result = add(there, [10, 20])
        assert ps.device() is current and result.device is other
        print(result.numpy())
        try:
            add(here, there)
        except ps.ArgumentError as error:
            print(error)
    """
    text = run_python(script, SHIM_IS_GPU=1, OCL_ICD_FILENAMES=shim["SHIM_DRIVER"], **shim)
    assert text.startswith("[11 22]\nkernel 'k', parameter 'b' (int b<>): expected a stream on the")
    assert text.endswith("move it with .to(device)")
