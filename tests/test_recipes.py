"""Tasks that Brook could not do, and those of docs/porting.md, at full size."""

import re
import subprocess
import sys

import numpy as np
import pytest
from scipy.ndimage import map_coordinates

import pystream as ps

SOURCE = """
kernel void scale(float k, float x<>, out float r<>) { r = k * x; }
reduce void total(float x<>, reduce float s<>) { s += x; }

kernel void visit(out int runs[], out int visits[][]) { runs[0]++; visits[instance().xy]++; }
kernel void corner(out float2 r<>) { r = indexof(r).xy; }

kernel void classify(int v<>, out float halved<>, out uchar seen[], out long sums[],
                     out float2 moved[], out bool odd<>) {
    halved = v * 0.5;
    seen[v] = 1;
    sums[v % 7] += v;
    moved[extent(moved, 0) - 1 - position()] = float2(v, -v);
    odd = v & 1;
}

struct Cell { int y; char z; };
kernel void shuffle(Cell c<>, Cell table[], Cell bias, out Cell sum<>, out Cell reversed[]) {
    Cell found = table[c.z];
    sum.y = c.y + found.y + bias.y;
    sum.z = c.z + found.z + bias.z;
    reversed[extent(reversed, 0) - 1 - position()] = c;
}
reduce void greatest(Cell c<>, reduce Cell best<>) { if (c.y > best.y) best = c; }
kernel void next_z(Cell a<>, out Cell b<>) { b.z = a.z + 1; }

kernel void sum_and_sort(float row<>[1000], out float sum<>, out float sorted<>[1000]) {
    sum = 0;
    for (int i = 0; i < 1000; i++) {
        sum += row[i];
        int j = i;
        for (; j > 0 && sorted[j - 1] > row[i]; j--)
            sorted[j] = sorted[j - 1];
        sorted[j] = row[i];
    }
}
kernel void running_sum(int row<>[100000], out int sums<>[100000]) {
    sums[0] = row[0];
    for (int i = 1; i < 100000; i++)
        sums[i] = sums[i - 1] + row[i];
}

kernel void turn3(float g[][][], out float3 result<>, out float turned[][][]) {
    result = indexof(result).xyz;
    turned[result.zyx] = g[result];
}
kernel void turn4(int g[][][][], out int turned[][][][]) {
    int4 p = instance();
    turned[p.w][p.z][p.y][p.x] = g[p.wzyx];
}
float along_x(float volume[][][], float3 p, float t) {
    return lerp(volume[p], volume[p + float3(1, 0, 0)], t);
}
float along_xy(float volume[][][], float3 p, float2 t) {
    return lerp(along_x(volume, p, t.x), along_x(volume, p + float3(0, 1, 0), t.x), t.y);
}
kernel void sample(float3 point<>, float volume[][][], out float value<>) {
    float3 p = floor(point), t = point - p;
    value = lerp(along_xy(volume, p, t.xy), along_xy(volume, p + float3(0, 0, 1), t.xy), t.z);
}

kernel void transposed(float g[][], out float r<>) { r = g[indexof(r).yx]; }
kernel void stripes(out uchar r<>) { r = position() % 251; }
kernel void peek(long at<>, uchar g[], out uchar r<>) { r = g[at]; }
kernel void poke(long at<>, uchar v, out uchar s[]) { s[at] = v; }
reduce void survey(uchar v<>, reduce long sum<>, reduce long last_full<>) {
    sum += v;
    last_full = max(last_full, v == 255 ? position() : -1);
}

kernel void scatter_ops(float at<>, float v<>, out float assigned[], out float added[],
                        out float multiplied[], out float greatest[]) {
    assigned[at] = v;
    added[at] += v;
    multiplied[at] *= v;
    atomic_max(greatest[at], v);
}
kernel void gather_inc(float2 at<>, out float counters[][], out float old<>) {
    old = atomic_add(counters[at], 1);
}
kernel void scatter_affine(int at<>, out int s[]) {
    int old = s[at], expected;
    do {
        expected = old;
        old = atomic_cas(s[at], expected, expected * 3 + 1);
    } while (old != expected);
}
"""
CELL = np.dtype([("y", "int32"), ("z", "int8")])
equal = np.testing.assert_array_equal


@pytest.fixture
def m(compile_kernels):
    return compile_kernels(SOURCE)


@pytest.fixture
def rng():
    return np.random.default_rng(3)


def whole_floats(rng, shape):
    """Small enough that every sum here is exact, in any order."""
    return rng.integers(-100, 100, shape).astype("float32")


def random_cells(rng, count):
    cells = np.empty(count, CELL)
    cells["y"] = rng.integers(-500, 500, count)
    cells["z"] = rng.integers(0, 40, count)
    return cells


def test_an_intermediate_is_freed_at_once(m, device, rng):
    x = whole_floats(rng, 100_003)
    with ps.stream(x) as source:
        doubled = m.scale(2, source)
        result = m.scale(3, doubled)
        live = device.memory().live
        doubled.free()
        assert device.memory().live == live - x.nbytes
        ps.full(x.shape, -1, "float32")  # Takes the freed memory while the launch may be queued.
        equal(result, 6 * x)
    with pytest.raises(ps.FreedError):
        m.scale(3, doubled)


def test_a_result_is_read_and_used_again(m, rng):
    x = whole_floats(rng, 1009)
    state = ps.stream(x)
    for step in range(1, 4):
        snapshot = m.scale(2, state, state).numpy()
        equal(snapshot, x * 2**step)
        snapshot[:] = 0


def test_a_global_of_run_time_size_lives_until_exit(device):
    script = """
import sys, pystream as ps
def start(count):
    global STATE
    STATE = ps.stream(range(count))
start(int(sys.argv[1]))
print(STATE.numpy().sum())
"""
    run = subprocess.run([sys.executable, "-c", script, "1009"], capture_output=True, text=True)
    assert (run.returncode, run.stdout) == (0, f"{sum(range(1009))}\n"), run.stderr


def test_the_device_tells_its_attributes_and_the_memory_left(device):
    assert device.name and device.vendor and device.compute_units >= 1
    assert 0 < device.max_allocation <= device.total_memory
    previous = device.memory_limit
    device.memory_limit = device.memory().live + 4096
    try:
        with ps.empty(device.memory_limit - device.memory().live, "uint8"):
            assert device.memory().live == device.memory_limit
    finally:
        device.memory_limit = previous


@pytest.mark.parametrize("top, left", [(0, 0), (31, 77)])
def test_256_by_256_runs_exactly_65536_instances(m, top, left):
    window = np.s_[top : top + 256, left : left + 256]
    runs, visits = ps.zeros(1, "int32"), ps.zeros((300, 1000), "int32")
    m.visit(runs, visits, domain=window if top else (256, 256))
    expected = np.zeros(visits.shape)
    expected[window] = 1
    assert runs[0] == 65_536
    equal(visits, expected)


def test_a_domain_keeps_its_offset_and_a_view_does_not(m):
    window = np.s_[1:6, 2:9]
    xy = np.stack(np.indices((8, 11))[::-1], axis=-1)
    by_domain, by_view = ps.full(xy.shape, -1, "float32"), ps.full(xy.shape, -1, "float32")
    m.corner(by_domain, domain=window)
    m.corner(by_view[window])
    expected = np.full(xy.shape, -1)
    expected[window] = xy[window]
    equal(by_domain, expected)
    expected[window] -= (2, 1)
    equal(by_view, expected)


def test_three_scatters_beside_two_outputs(m, rng):
    v = rng.integers(0, 50_000, 10_007)
    scatters = ps.zeros(50_000, "uint8"), ps.zeros(7, "int64"), ps.zeros((v.size, 2))
    halved, seen, sums, moved, odd = m.classify(v, *scatters)
    equal(halved, v / 2)
    equal(seen, np.isin(np.arange(50_000), v))
    equal(sums, np.bincount(v % 7, v))
    equal(moved, np.stack([v, -v], axis=-1)[::-1])
    equal(odd, v % 2 == 1)


def test_a_five_byte_struct_in_every_role(m, rng):
    cells, table = random_cells(rng, 10_007), random_cells(rng, 40)
    stream = ps.stream(cells)
    assert m.dtype("Cell") == CELL
    sums, backwards = m.shuffle(stream, table, {"y": 1000, "z": -3}, ps.empty_like(stream))
    assert stream.nbytes == sums.nbytes == 5 * cells.size
    equal(sums["y"], cells["y"] + table["y"][cells["z"]] + 1000)
    equal(sums["z"], cells["z"] + table["z"][cells["z"]] - 3)
    equal(backwards.numpy(), cells[::-1])
    assert m.greatest(stream) == cells[cells["y"].argmax()]


@pytest.mark.parametrize("schedule", ["cpu", "gpu"], indirect=True)
def test_a_kernel_moves_only_the_fields_that_it_touches(m, rng):
    cells, old = random_cells(rng, 10_007), random_cells(rng, 10_007)
    a, b = ps.stream(cells), ps.stream(old)
    assert set(re.findall(r"\*([ab]_[yz])_\d+ =", m.next_z.opencl(a, b))) == {"a_z", "b_z"}
    m.next_z(a, b)
    equal(b["y"], old["y"])
    equal(b["z"], cells["z"] + 1)


def test_500_rows_of_1000_are_summed_and_sorted_in_one_launch(m, rng):
    rows = whole_floats(rng, (500, 1000))
    sums, ordered = m.sum_and_sort(rows)
    equal(sums, rows.sum(axis=1))
    equal(ordered, np.sort(rows, axis=1))


def test_long_rows_stay_in_the_streams(m, rng):
    rows = rng.integers(-100, 100, (37, 100_000), dtype="int32")
    equal(m.running_sum(rows), rows.cumsum(axis=1))
    assert not re.search(r"\[\d{5,}\]", m.running_sum.opencl(rows))


def test_20_streams_as_one_are_reduced_in_one_call(m, rng):
    parts = whole_floats(rng, (20, 10_007))
    streams = ps.empty(parts.shape)
    for i, part in enumerate(parts):
        m.scale(i, part, streams[i])
    equal(m.total(streams, axis=1), parts.sum(axis=1) * np.arange(20))


def test_3d_gather_scatter_and_indexof(m, rng):
    volume = whole_floats(rng, (5, 17, 33))
    xyz, turned = m.turn3(volume, ps.empty((*volume.shape, 3)), ps.empty(volume.T.shape))
    equal(xyz, np.stack(np.indices(volume.shape)[::-1], axis=-1))
    equal(turned, volume.T)


def test_4d_gather_and_scatter(m, rng):
    block = rng.integers(0, 1000, (19, 5, 7, 3), dtype="int32")
    equal(m.turn4(block, ps.empty(block.T.shape, "int32")), block.T)


def test_interpolating_a_volume_agrees_with_scipy(m, rng):
    volume = rng.random((31, 47, 64), "float32")
    points = rng.uniform(-2, np.add(volume.shape[::-1], 2), (20_011, 3)).astype("float32")
    expected = map_coordinates(volume, points.T[::-1], order=1, mode="nearest")
    np.testing.assert_allclose(m.sample(points, volume), expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize("shape", [(4000, 2000), (9001, 17)])
def test_no_axis_is_limited_to_8192(m, rng, shape):
    image = rng.random(shape, "float32")
    assert np.array_equal(m.transposed(image, domain=shape[::-1]), image.T)


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.slow
def test_a_stream_of_more_than_2_to_the_31_elements(device, optimize):
    m = ps.compile(SOURCE, optimize=optimize)
    count = 2**31 + 1009
    if device.max_allocation < count:
        pytest.skip(f"{device.name} allows no stream of more than {device.max_allocation} bytes")
    at = np.array([0, 2**24 + 1, 2**31 - 1, 2**31, 2**31 + 1, count - 2])
    with ps.empty(count, "uint8") as big:
        m.stripes(big)
        equal(m.peek(at, big), at % 251)
        m.poke(at, 255, big)
        tail = np.arange(2**31 - 1000, count)
        equal(big[tail[0] :], np.where(np.isin(tail, at), 255, tail % 251))
        cycles, rest = divmod(count, 251)
        expected = cycles * sum(range(251)) + sum(range(rest)) + (255 - at % 251).sum()
        assert m.survey(big) == (expected, count - 2)
    device.trim()


def body_of(kernel):
    """The generated code, less the support code that comes before the kernel's own."""
    return kernel.opencl().partition("} ps_args;")[2]


def plain_and_optimized(statements):
    source = f"kernel void k(float x<>, float g[], out float r<>) {{ {statements} }}"
    return [body_of(ps.compile(source, optimize=on).k) for on in (False, True)]


@pytest.mark.parametrize(
    "statements, pattern",
    [
        ("float unused = erf(x); r = x;", r"erf"),
        ("float unused = g[x]; r = x;", r"\bg\["),
        ("float unused[777]; unused[5] = x; r = x;", r"\[777\]"),
        ("for (float t = x; t == t; t += 12345) {} r = x;", r"12345"),
        ("int a = 12345; r = x + (a + 1);", r"12345"),
        ("r = 12345; r = x;", r"12345"),
    ],
)
def test_the_optimizer_removes_what_the_plain_schedule_keeps(device, statements, pattern):
    plain, optimized = plain_and_optimized(statements)
    assert re.search(pattern, plain)
    assert "ps_map" in optimized and not re.search(pattern, optimized)


def test_equal_values_are_computed_once(device):
    counts = [code.count("erf") for code in plain_and_optimized("r = erf(x) / (1 + erf(x));")]
    assert counts == [2, 1]


def test_faults_and_the_order_of_float_arithmetic_survive(compile_kernels):
    k = compile_kernels("""
        kernel void k(float x<>, int i, out float r<>) {
            float unused[4];
            unused[i] = x;
            r = (x + 1e8f) - 1e8f;
        }
    """).k
    x = np.arange(40, dtype="float32")
    equal(k(x, 3), (x + np.float32(1e8)) - np.float32(1e8))
    with pytest.raises(ps.BoundsError):
        k(x, 4)


def test_stream_scatter_op(m, rng):
    at, v = rng.integers(0, 100, 1009), rng.choice([-1, 0.5, 1, 2], 1009)
    assigned, *updated = m.scatter_ops(at, v, *(np.ones(100, "float32") for _ in range(4)))
    assert all(assigned[i] in v[at == i] for i in at)
    for result, operator in zip(updated, [np.add, np.multiply, np.maximum], strict=True):
        expected = np.ones(100)
        operator.at(expected, at, v)
        equal(result, expected)


def test_stream_scatter_op_with_any_function(m, rng):
    at = rng.integers(0, 100, 503)
    equal(m.scatter_affine(at, np.zeros(100, "int32")), 3 ** np.bincount(at, minlength=100) // 2)


def test_stream_gather_op_hands_out_each_old_value_once(m, rng):
    at = rng.integers(0, (5, 3), (1009, 2))
    counters, old = m.gather_inc(at, np.zeros((3, 5), "float32"))
    for (y, x), count in np.ndenumerate(counters):
        tickets = old[(at == (x, y)).all(axis=1)]
        assert count == tickets.size
        equal(np.sort(tickets), np.arange(count))
