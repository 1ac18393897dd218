"""Fields go by name on every way into a stream and out of it."""

import collections
import ctypes

import numpy as np
import pytest
from call_checks import refused

import pystream as ps

m = ps.compile("""
    typedef struct { float x; float y; } P;
    typedef struct { P at; P ends[2]; int2 n; } Body;
    kernel void repeat(P p, out P r<>) { r = p; }
    kernel void same(P p<>, out P r<>) { r = p; }
    reduce void total(P p<>, reduce P s<>) { s.x += p.x; s.y += p.y; }
""")
P, BODY = m.dtype("P"), m.dtype("Body")
SWAPPED = np.dtype([("y", "f4"), ("x", "f4")])
RECORDS = np.array([(10, 1), (20, 2)], SWAPPED)
EXPECTED = [(1, 10), (2, 20)]
Named = collections.namedtuple("Named", ["y", "x"])


class Structure(ctypes.Structure):
    _fields_ = (("y", ctypes.c_float), ("x", ctypes.c_float))


class WithArray:
    def __array__(self, dtype=None, copy=None):
        return RECORDS


SOURCES = {
    "array": lambda: RECORDS,
    "wider and big-endian": lambda: RECORDS.astype([("y", ">f8"), ("x", "i2")]),
    "selected": lambda: np.array([(1, 7, 10), (2, 7, 20)], "f4,f4,f4").view(
        [("x", "f4"), ("w", "f4"), ("y", "f4")]
    )[["y", "x"]],
    "recarray": lambda: RECORDS.view(np.recarray),
    "stream": lambda: ps.stream(RECORDS),
    "list of records": lambda: [RECORDS[0], np.array((2, 20), P)],
    "deque": lambda: collections.deque(RECORDS),
    "named tuples": lambda: [Named(y=10, x=1), Named(y=20, x=2)],
    "tuples": lambda: EXPECTED,
    "buffer": lambda: (Structure * 2)((10, 1), (20, 2)),
    "__array__": WithArray,
}


@pytest.mark.parametrize("source", SOURCES)
def test_every_way_in(source):
    data = SOURCES[source]()
    assigned, was_set = ps.zeros(2, P), ps.zeros(2, P)
    assigned[:] = data
    was_set.set(data)
    for stream in (ps.stream(data, P), ps.full(2, data, P), assigned, was_set):
        assert stream.dtype == P and stream.tolist() == EXPECTED


def test_one_record():
    stream = ps.zeros(2, P)
    stream.fill(RECORDS[0])
    stream[1] = RECORDS[1]
    assert stream.tolist() == EXPECTED
    assert ps.full(1, RECORDS[1], P).tolist() == [(2, 20)]


def test_astype():
    assert ps.stream(RECORDS).astype(P).tolist() == EXPECTED
    assert ps.stream(RECORDS).astype(P, copy=False).tolist() == EXPECTED


def test_every_way_out():
    stream, out = ps.stream(RECORDS), np.zeros(2, P)
    assert stream.numpy(out) is out and out.tolist() == EXPECTED
    assert np.asarray(stream, P).tolist() == np.array(stream, P).tolist() == EXPECTED
    with refused(ps.ArgumentError, "'y' is missing"):
        stream.numpy(np.zeros(2, "f4,f4"))
    with refused(ps.ArgumentError, "'f0' is missing"):
        np.asarray(stream, "f4,f4")


def test_calls():
    assert m.repeat(RECORDS[0], domain=1).tolist() == [(1, 10)]
    assert m.total(RECORDS, initial=RECORDS[0]).tolist() == (4, 40)
    for out in (np.zeros(2, SWAPPED), ps.zeros(2, SWAPPED)):
        assert m.same(np.array(EXPECTED, P), out).tolist() == RECORDS.tolist()
    assert ps.chunked(m.same, RECORDS, chunk_bytes=1).tolist() == EXPECTED


def test_nested_structs_and_arrays_of_them():
    bodies = np.zeros(1, [("n", "i8", 2), ("ends", SWAPPED, 2), ("at", SWAPPED)])
    bodies["n"], bodies["ends"], bodies["at"] = (5, 6), RECORDS, RECORDS[1]
    mixed = [(RECORDS[1], [RECORDS[0], RECORDS[1]], (5, 6))]
    for data in (bodies, ps.stream(bodies), mixed):
        (body,) = ps.stream(data, BODY).numpy()
        assert [body[name].tolist() for name in BODY.names] == [(2, 20), EXPECTED, [5, 6]]


def test_subarrays_may_be_nested_otherwise():
    values = np.arange(4).reshape(1, 2, 2)
    records = np.zeros(1, [("a", ("f4", 2), 2)])
    records["a"] = values
    assert ps.stream(records, [("a", "f8", (2, 2))])["a"].tolist() == values.tolist()


@pytest.mark.parametrize("place", [np.asarray, ps.stream, list])
@pytest.mark.parametrize(
    ("given", "wanted", "parts"),
    [
        ([("x", "f4")], P, ["('x', 'y')", "'y' is missing"]),
        ([("x", "f4"), ("z", "f4"), ("y", "f4")], P, ["'z' is extra"]),
        ("f4,f4", P, ["('f0', 'f1')", "'x' is missing"]),
        ([("at", "f4,f4"), ("ends", P, 2), ("n", "i4", 2)], BODY, ["'x' is missing"]),
        ([("at", P), ("ends", P, 2), ("n", "i4", 3)], BODY, ["(2,) in field 'n', got (3,)"]),
        ([("x", "f4", 2), ("y", "f4")], P, ["() in field 'x', got (2,)"]),
        ([("x", P), ("y", "f4")], P, ["expected float32", "one of their fields"]),
    ],
)
def test_other_fields_are_refused(place, given, wanted, parts):
    data, stream = place(np.zeros(2, given)), ps.zeros(2, wanted)
    with refused(ps.ArgumentError, *parts):
        ps.stream(data, wanted)
    with refused(ps.ArgumentError, *parts):
        stream.set(data)


@pytest.mark.parametrize(("names", "fault"), [("x z", "'y' is missing"), ("x y z", "'z' is extra")])
def test_a_named_tuple_with_other_fields_is_refused(names, fault):
    record = collections.namedtuple("Other", names)._make(range(len(names.split())))
    with refused(ps.ArgumentError, fault):
        ps.stream([record], P)


def test_a_list_that_holds_itself_is_refused():
    endless = []
    endless += [endless, endless]
    with refused(ps.ShapeError, "nested too deeply"):
        ps.stream(endless, P)


def test_a_library_function_writes_an_array_by_name():
    records = ps.stream(np.array([(1, 2)], [("y", "f4"), ("x", "f4")]))
    assert np.take(records, [0], out=np.zeros(1, [("x", "f4"), ("y", "f4")])).tolist() == [(2, 1)]
