"""Making streams, and moving values in and out of them."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pystream as ps

NUMBERS = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"]
POINT = np.dtype([("y", "i4"), ("z", "i1")], align=True)
NESTED = np.dtype([("id", "u1"), ("corners", POINT, (2, 3)), ("wave", "c8"), ("v", "f8", 3)])


def sample(shape, dtype):
    """Values that differ from their neighbours, in every field."""
    array = np.zeros(shape, dtype)
    if array.dtype.names:
        for number, name in enumerate(array.dtype.names):
            array[name] = np.roll(sample(array[name].shape, array[name].dtype), number)
    else:
        values = np.random.default_rng(array.size).integers(0, 100, array.shape)
        array[...] = {"b": values % 2, "c": values - 2j * values}.get(array.dtype.kind, values)
    return array


def assert_holds(stream, expected):
    got = stream.numpy()
    assert (stream.shape, stream.ndim, stream.size) == (got.shape, got.ndim, got.size)
    assert stream.dtype == got.dtype == expected.dtype.newbyteorder("=")
    assert got.shape == expected.shape and got.flags.c_contiguous and got.flags.owndata
    assert_array_equal(got, expected)


class TestRoundTrip:
    @pytest.mark.parametrize("dtype", [*NUMBERS, POINT, NESTED], ids=str)
    def test_dtypes_in_both_byte_orders(self, dtype):
        for shape in [(), 0, (3, 0), 1, 17, (3, 1, 5), (1,) * 8, 70_001]:
            for order in "<>":
                array = sample(shape, np.dtype(dtype).newbyteorder(order))
                assert_holds(ps.stream(array), array)

    @pytest.mark.parametrize("dtype", ["f4", ">c16", NESTED], ids=str)
    def test_layouts(self, dtype):
        base = sample((7, 6, 5), dtype)
        unaligned = np.frombuffer(b"." + base.tobytes(), dtype, offset=1)
        repeated = np.broadcast_to(base[0, 0], (4, 5))
        for array in [base.T, base[::-2, 1:, ::3], np.asfortranarray(base), unaligned, repeated]:
            assert_holds(ps.stream(array), array)

    def test_transfers_of_several_pieces(self):
        array = np.arange((1 << 24) + 3, dtype="u4")
        assert np.array_equal(ps.stream(array).numpy(), array)

    def test_bits_are_kept(self):
        bits = np.array([0x7FA00001, 0xFFC12345, 0x80000000, 1], "u4")
        assert_array_equal(ps.stream(bits.view("f4"))[::-1].copy().numpy().view("u4"), bits[::-1])

    def test_array_likes(self, tmp_path):
        mapped = np.memmap(tmp_path / "data", "i2", "w+", shape=4)
        mapped[:] = [1, 2, 3, 4]
        for data in [[[1, 2], [3, 4]], [0.5], (), range(5), 7, True, 2j, np.float16(3), mapped]:
            assert_holds(ps.stream(data), np.asarray(data))
        assert_holds(ps.stream([(1, 2), (3, 4)], POINT), np.array([(1, 2), (3, 4)], POINT))
        assert_holds(ps.stream([1.9, -1.9], "int8"), np.array([1, -1], "i1"))
        assert_holds(ps.stream(ps.stream([1, 2]), "f4"), np.array([1, 2], "f4"))

    @pytest.mark.parametrize("size", [5, 100_000])
    def test_host_and_device_are_independent(self, size):
        array, streams = np.empty(size, "i4"), []
        for value in range(40):
            array[:] = value
            streams.append(ps.stream(array))
        for value, stream in enumerate(streams):
            stream.numpy()[:] = -1
            assert (stream.numpy() == value).all()

    def test_a_structure_costs_the_sum_of_its_fields(self):
        assert POINT.itemsize == 8 and ps.empty(10, POINT).nbytes == 50
        assert ps.empty((2, 5), NESTED).nbytes == 10 * (1 + 6 * 5 + 8 + 24)

    def test_asarray(self):
        stream = ps.stream([1.5, 2.5])
        assert_array_equal(np.asarray(stream), [1.5, 2.5])
        assert np.asarray(stream, "i2").dtype == "i2"
        assert_array_equal(np.array([stream, stream]), [[1.5, 2.5]] * 2)
        with pytest.raises(ValueError, match="without a copy"):
            stream.__array__(copy=False)

    @pytest.mark.parametrize("dtype", ["f4", "c8", NESTED], ids=str)
    def test_out(self, dtype):
        array = sample((4, 5), dtype)
        stream, swapped = ps.stream(array), np.dtype(dtype).newbyteorder()
        wide = np.zeros((4, 10), dtype)
        for out in [np.zeros_like(array), np.zeros((5, 4), swapped).T, wide[::-1, ::2]]:
            assert stream.numpy(out=out) is out
            assert_array_equal(out, array)
        assert_array_equal(wide[:, 1::2], np.zeros_like(array))

    @pytest.mark.parametrize("dtype", ["f2", NESTED], ids=str)
    def test_pickle_and_copy(self, dtype):
        array = sample((3, 4), dtype)
        view = ps.stream(array)[::-1, 1:]
        twins = [pickle.loads(pickle.dumps(view)), copy.copy(view), copy.deepcopy(view)]
        view.fill(0)
        for twin in twins:
            assert_holds(twin, array[::-1, 1:])

    def test_a_pickle_from_the_future(self):
        restore, (version, array) = ps.zeros(1).__reduce__()
        with pytest.raises(ps.ArgumentError, match="format 2"):
            restore(version + 1, array)

    def test_single_values(self):
        assert float(ps.stream(2.5)) == 2.5 and int(ps.stream([2**62 + 1])) == 2**62 + 1
        assert complex(ps.stream(1j)) == 1j and ps.stream([[7]]).item() == 7
        assert ps.stream(1) and not ps.stream(0)
        with pytest.raises(ps.ShapeError, match="one element"):
            bool(ps.zeros(2))

    def test_repr(self, device):
        assert repr(ps.empty((2, 3))) == f"<Stream (2, 3) float32 on '{device.name}'>"

    def test_more_than_2_to_the_31_elements(self, device):
        size = 2**31 + 19
        if device.kind != "gpu" and device.max_allocation < size:
            pytest.skip("the device cannot allocate 2 GiB at once")
        with ps.empty(size, "u1") as stream:
            stream[-40:] = 3
            stream[2**31 + 1 :: 8] = [7, 8, 9]
            expected = np.full(40, 3, "u1")
            expected[22::8] = [7, 8, 9]
            assert stream.size == stream.nbytes == len(stream) == size
            assert_array_equal(stream[-40:].numpy(), expected)
            assert stream[2**31 + 9] == 8
        device.trim()


class TestConstructors:
    @pytest.mark.parametrize("dtype", ["?", "i2", "c16", NESTED, ("f4", (2, 3))], ids=str)
    def test_zeros_clears_reused_memory(self, dtype):
        for shape in [(), 0, 15, (3, 7)]:
            ps.stream(sample(shape, dtype)).free()
            assert_holds(ps.zeros(shape, dtype), np.zeros(shape, dtype))

    @pytest.mark.parametrize(
        ("value", "dtype"),
        [(1.5, None), (7, None), (True, None), (1 - 2j, None), (2.9, "i1"), (0.1, "f2")]
        + [([1, 2, 3], "f4"), ([[1], [2]], "f4"), (np.array((5, 6), POINT)[()], None)],
        ids=str,
    )
    def test_full(self, value, dtype):
        assert_holds(ps.full((5, 2, 3), value, dtype), np.full((5, 2, 3), value, dtype))

    def test_defaults_and_likes(self):
        assert ps.empty(3).dtype == ps.zeros([3]).dtype == "float32"
        assert ps.empty(np.array([2, 3])).shape == (2, 3)
        array = sample((2, 3), ">i2")
        for model in [array, ps.stream(array.T).T]:
            assert_holds(ps.zeros_like(model), np.zeros_like(array))
            assert_holds(ps.zeros_like(model, "f8"), np.zeros((2, 3)))
            assert (ps.empty_like(model).shape, ps.empty_like(model).dtype) == ((2, 3), "i2")

    def test_iter(self):
        def ramp(count, lo, hi):
            return np.linspace(lo, hi, count, endpoint=False).astype("f4")

        assert_holds(ps.iter(100, 0, 100), np.arange(100, dtype="f4"))
        assert_holds(ps.iter(0, 0, 1), ramp(0, 0, 1))
        assert_holds(ps.iter(8, (0, 1, 2), (4, 0, 2)), ramp(8, (0, 1, 2), (4, 0, 2)))
        grid = np.stack(np.meshgrid(ramp(8, -1, 1), ramp(4, 10, 20)), axis=-1)
        assert_holds(ps.iter((4, 8), (-1, 10), (1, 20)), grid)
        for shape, lo, hi in [((), 0, 1), ((2, 2), (0, 0, 0), 1), (4, (0, 0), (1, 1, 1))]:
            with pytest.raises(ps.ShapeError, match="iter"):
                ps.iter(shape, lo, hi)


class TestCasts:
    @pytest.mark.filterwarnings("ignore:Casting complex")
    @pytest.mark.parametrize(
        "pair", ["f4 i4", "i8 f4", "i4 u1", "f8 f2", "f2 f4", "f4 ?", "? f4", "f4 c8", "c16 c8"]
    )
    def test_astype(self, pair):
        source, target = pair.split()
        # Rounding 2049.00001 to float32 first would make it a tie, which float16 rounds down.
        array = np.array([0, -0.0, 0.4, 1, -1.75, 300.5, -129, 2049.00001]).astype(source)
        assert_holds(ps.stream(array).astype(target), array.astype(target))
        assert_holds(ps.stream(array)[::-3].astype(target), array[::-3].astype(target))

    def test_astype_between_other_forms(self):
        wider = np.dtype([("y", "f8"), ("z", "i8")])
        assert_holds(ps.stream(sample(5, POINT)).astype(wider), sample(5, POINT).astype(wider))
        with pytest.warns(np.exceptions.ComplexWarning):
            assert_holds(ps.stream([1 + 2j]).astype("f4"), np.array([1], "f4"))
        assert_holds(ps.stream([1j, 0]).astype("?"), np.array([True, False]))

    def test_set_broadcasts_and_casts(self):
        stream, array = ps.empty((3, 4), "i4"), np.empty((3, 4), "i4")
        for data in [5, -2.7, [1, 2, 3, 4], [[1], [2], [3]], sample((1, 3, 4), ">f4")]:
            array[...] = data
            for source in [data, ps.stream(data, "f4")]:
                stream.fill(99)
                stream.set(source)
                assert_holds(stream, array)

    def test_set_broadcasts_to_megabytes(self):
        stream, array = ps.empty((701, 211, 2), "i4"), np.empty((701, 211, 2), "i4")
        for shape in [2, (211, 1), (701, 1, 2)]:
            stream[...] = array[...] = sample(shape, "i4")
            assert_holds(stream, array)

    def test_to_makes_a_copy(self):
        array = sample(9, POINT)
        for device in ps.devices():
            with ps.stream(array) as source:
                moved = source.to(device)
            assert moved.device is device
            assert_holds(moved, array)


class TestRefusals:
    @pytest.mark.parametrize(
        ("data", "words"),
        [
            (np.ma.array([1, 2], mask=[0, 1]), "masked"),
            (np.array([1, None]), "dtype object"),
            (np.array(["1"]), "dtype <U1"),
            (np.array(["2020"], "M8[Y]"), "datetime64"),
            (np.zeros(1, [("a", "f4"), ("b", "S3")]), "S3"),
            (np.zeros(1, []), "at least one field"),
            (None, "NoneType"),
            ("12", "str"),
        ],
    )
    def test_data(self, data, words):
        for use in [ps.stream, ps.zeros(2).set, lambda data: ps.stream(data, "f4")]:
            with pytest.raises(ps.ArgumentError, match=words):
                use(data)

    @pytest.mark.parametrize("shape", [-1, (2, -3), (2**32, 2**32), (0, 2**62), 2**70, (1,) * 9])
    def test_shapes(self, shape):
        with pytest.raises(ps.ShapeError):
            ps.empty(shape)

    def test_arguments(self):
        for call in [
            lambda: ps.empty(2.0),
            lambda: ps.empty(None),
            lambda: ps.empty(2, "flaot"),
            lambda: ps.empty(2, object),
            lambda: ps.zeros(2).astype("U3"),
            lambda: ps.full(2, 2**70, "i8"),
        ]:
            with pytest.raises(ps.ArgumentError):
                call()
        for data in [[[1], [2, 3]], np.zeros((1,) * 9)]:
            with pytest.raises(ps.ShapeError):
                ps.stream(data)

    def test_a_refused_set_changes_nothing(self):
        stream = ps.stream([1, 2, 3])
        for data in [[4, 5], np.ones((2, 3)), ps.zeros(4)]:
            with pytest.raises(ps.ShapeError, match=r"cannot broadcast .* \(3,\)"):
                stream.set(data)
        assert_array_equal(stream.numpy(), [1, 2, 3])

    def test_out(self):
        stream = ps.zeros(3)
        with pytest.raises(ps.ShapeError, match=r"\(3,\), not \(4,\)"):
            stream.numpy(np.zeros(4, "f4"))
        for out in [np.zeros(3), [0, 0, 0], np.frombuffer(bytes(12), "f4"), np.ma.zeros(3, "f4")]:
            with pytest.raises(ps.ArgumentError):
                stream.numpy(out)
