"""Structs as arguments: structured dtypes match by field name, in any order or padding."""

import numpy as np
import pytest
from call_checks import ramp, refused, same

import pystream as ps

pytest_plugins = ["placement"]

m = ps.compile("""
typedef struct { int y; char z; } Small;
struct Body { float2 at; Small tags[2]; float mass; };

kernel void bump(Small s<>, out Small r<>) { r.y = s.y + s.z; r.z = s.z - 1; }
kernel void set_y(int y<>, out Small r<>) { r.y = y; }
kernel void fields(out int y<>, out char z<>) { y = 7; z = 8; }
kernel void both(out Small r<>, out int y<>) { r.z = 1; y = 2; }
kernel void weigh(Body b<>, out float r<>) { r = b.mass * b.at.y + b.tags[1].y - b.tags[0].z; }
kernel void spread(Body b, out Body r<>) { r = b; }
kernel void move(int i<>, Small from[], out Small to[]) { to[position(0)] = from[i]; }
kernel void row_ends(Small row<>[], out int r<>) { r = row[0].y + row[extent(row, 0) - 1].z; }
kernel void keep(Small s<>, vout[1] Small kept<>) { if (s.z % 2) { kept = s; push(kept); } }
reduce void best(Small s<>, reduce Small r<>) { if (s.z > r.z) r = s; }
""")

SMALL = np.dtype([("y", "int32"), ("z", "int8")])
BODY = np.dtype([("at", "float32", (2,)), ("tags", SMALL, (2,)), ("mass", "float32")])
LAYOUTS = [
    SMALL,
    np.dtype([("z", "int8"), ("y", "int32")], align=True),
    np.dtype({"names": ["y", "z"], "formats": [">i4", "i1"], "offsets": [9, 2], "itemsize": 20}),
]
A_BODY = {"mass": 3, "at": (1, 2), "tags": [{"y": 4, "z": 5}, {"z": 7, "y": 6}]}
A_RECORD = np.array(((1, 2), [(4, 5), (6, 7)], 3), BODY)


def smalls(*shape, dtype=SMALL):
    records = np.zeros(shape, dtype)
    records["y"], records["z"] = 1000 * ramp(*shape), ramp(*shape)
    return records


def same_fields(result, y, z):
    np.testing.assert_array_equal(np.asarray(result)["y"], y)
    np.testing.assert_array_equal(np.asarray(result)["z"], z)


def test_module_gives_packed_dtypes():
    assert m.dtype("Small") == SMALL
    assert m.dtype("Body") == BODY
    with refused(KeyError, "no struct 'Bodi'; did you mean 'Body'?"):
        m.dtype("Bodi")


@pytest.mark.parametrize("dtype", LAYOUTS)
def test_input_in_any_layout(place, dtype):
    result = m.bump(place(smalls(17, dtype=dtype)))
    assert type(result) is place.result_type
    assert result.dtype == SMALL
    same_fields(result, 1001 * ramp(17), ramp(17) - 1)


@pytest.mark.parametrize("dtype", LAYOUTS)
def test_output_in_any_layout(place, dtype):
    records = place(smalls(17, dtype=dtype))
    assert m.bump(records, records) is records
    same_fields(records, 1001 * ramp(17), ramp(17) - 1)
    m.bump(records[::-1], records)
    same_fields(records, 1002 * ramp(17)[::-1] - 1, ramp(17)[::-1] - 2)


def test_unwritten_field_is_kept_or_zero(place):
    y = ramp(17, dtype="int32")
    same_fields(m.set_y(place(y), place(smalls(17))), y, ramp(17))
    same_fields(m.set_y(place(y)), y, 0)


def test_padding_of_a_host_output_is_kept(host):
    records = np.zeros(17, [("y", "int32"), ("other", "int16"), ("z", "int8"), ("more", "int8")])
    records["other"], records["more"] = 5, 6
    m.bump(smalls(17), records[["y", "z"]])
    same_fields(records, 1001 * ramp(17), ramp(17) - 1)
    assert set(records[["other", "more"]].tolist()) == {(5, 6)}


def test_host_fields_are_cast(host):
    records = smalls(17, dtype=[("z", "int64"), ("y", "uint16")])
    same_fields(m.bump(records), 1001 * ramp(17), ramp(17) - 1)
    records["z"][3] = 128
    with refused(ps.ArgumentError, "'s'", "fit int8 in field 'z', got 128"):
        m.bump(records)


@pytest.mark.parametrize("at", [("at", "float32", 2), ("at", "complex64")])
def test_nested_structs(place, at):
    bodies = np.zeros(17, [("mass", "float32"), ("tags", LAYOUTS[1], 2), at])
    bodies["mass"], bodies["tags"] = ramp(17), smalls(17, 2, dtype=LAYOUTS[1])
    bodies["at"] = [1, 2] if len(at) == 3 else 1 + 2j
    expected = 2 * ramp(17) + bodies["tags"]["y"][:, 1] - bodies["tags"]["z"][:, 0]
    place.check(m.weigh(place(bodies)), expected, "float32")


def test_nested_host_fields_are_cast(host):
    dtype = [("at", "complex128"), ("tags", [("y", "int64"), ("z", "int64")], 2), ("mass", "uint8")]
    body = np.array((1 + 2j, [(4, 5), (6, 7)], 3), dtype)
    host.check(m.weigh(np.broadcast_to(body, 17)), np.full(17, 7), "float32")


@pytest.mark.parametrize(
    ("dtype", "parts"),
    [
        ("int32", ["fields ('y', 'z')", "got int32", '.dtype("Small")']),
        ([("y", "i4")], ["fields ('y', 'z')"]),
        ([("y", "i4"), ("w", "i1")], ["fields ('y', 'z')"]),
        ([("y", "i4"), ("z", "i1"), ("w", "i1")], ["exactly the fields"]),
        ([("y", "f4"), ("z", "i1")], ["expected int32 in field 'y', got float32"]),
        ([("y", "i4"), ("z", "i1", 2)], ["expected shape () in field 'z', got (2,)"]),
    ],
)
def test_dtype_that_does_not_match(place, dtype, parts):
    with refused(ps.ArgumentError, "'bump', parameter 's'", *parts):
        m.bump(place(np.zeros(3, dtype)))


def test_member_array_of_the_wrong_length(place):
    dtype = [("at", "float32", 2), ("tags", SMALL, 3), ("mass", "float32")]
    with refused(ps.ArgumentError, "expected shape (2,) in field 'tags.y', got (3,)"):
        m.weigh(place(np.zeros(3, dtype)))


@pytest.mark.parametrize("form", [lambda: A_BODY, lambda: A_RECORD, lambda: A_RECORD[()]])
def test_constant_from_a_dict_or_a_record(form):
    same(m.spread(form(), domain=3), np.tile(A_RECORD, 3))


def test_constant_from_a_stream():
    same(m.spread(ps.stream(A_RECORD), domain=3), np.tile(A_RECORD, 3))


@pytest.mark.parametrize(
    ("value", "parts"),
    [
        (3, ["a dict or a NumPy record with exactly the fields ('at', 'tags', 'mass'), got 3"]),
        ({"mass": 3}, ["exactly the fields"]),
        ({**A_BODY, "extra": 1}, ["exactly the fields"]),
        ({"at": (1, 2), "tags": A_BODY["tags"], 0: 3}, ["exactly the fields"]),
        ({**A_BODY, "at": (1, 2, 3)}, ["sequence of 2 in field 'at'"]),
        ({**A_BODY, "tags": [{"y": 0, "z": 300}] * 2}, ["-128 to 127 in field 'tags.z', got 300"]),
    ],
)
def test_constant_that_does_not_fit(value, parts):
    with refused(ps.ArgumentError, "parameter 'b'", *parts):
        m.spread(value, domain=1)


def test_gather_and_scatter(place):
    records = place(smalls(5, dtype=LAYOUTS[1]))
    same_fields(
        m.move([4, 3, 0], records, records), [5000, 4000, 1000, 4000, 5000], [5, 4, 1, 4, 5]
    )


def test_stream_of_arrays_of_structs(place):
    records = smalls(5, 7)
    place.check(m.row_ends(place(records)), records["y"][:, 0] + records["z"][:, -1])


def test_vout(place):
    place.check(m.keep(place(smalls(17))), smalls(17)[::2])


def test_accumulator(place):
    records = place(smalls(5, 7))
    result = m.best(records)
    assert isinstance(result, np.void)
    assert result.item() == (35000, 35)
    assert m.best(records, initial={"y": 1, "z": 99}).item() == (1, 99)
    place.check(m.best(records, axis=1), smalls(5, 7)[:, -1])
    same_fields(m.best(records, place(smalls(1, dtype=LAYOUTS[1]))), [35000], [35])


def test_fields_of_one_stream_as_separate_arguments(place):
    records = place(smalls(17, dtype=LAYOUTS[1]))
    m.fields(records["y"], records["z"])
    same_fields(records, 7, 8)
    same_fields(m.set_y(records["y"], records), 7, 8)
    with refused(ps.ArgumentError, "overlaps the output 'r'"):
        m.both(records, records["y"])


def test_host_output_whose_fields_overlap():
    union = np.zeros(3, {"names": ["y", "z"], "formats": ["i4", "i1"], "offsets": [0, 3]})
    with refused(ps.ArgumentError, "overlaps itself"):
        m.set_y(1, union)
