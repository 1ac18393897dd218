"""Kernels that compute one result for each position, against NumPy."""

import numpy as np
import pytest
from meaning import SHAPES, SIZES, assert_same, check_table, noise, wholes
from random_kernels.exact import fma

import pystream as ps

SOURCE = """
kernel void saxpy(float a, float x<>, float y<>, out float r<>) { r = a * x + y; }
kernel void add_bytes(uchar a<>, uchar b<>, out uchar r<>) { r = a + b; }
kernel void reverse(float g[], out float r<>) { r = g[extent(g, 0) - 1 - position(0)]; }

kernel void stencil(float g[][], out float r<>) {
    int2 p = instance().xy;
    r = g[p.y - 1][p.x] + 2 * g[p + int2(0, 1)] + 3 * g[p.y][p.x - 1]
      + 5 * g[indexof(r).xy + float2(1, 0)] - 7 * g[p];
}

kernel void matmul(float a[][], float b[][], out float c<>) {
    float sum = 0;
    for (int k = 0; k < extent(a, 1); k++) sum += a[position(0)][k] * b[k][position(1)];
    c = sum;
}

kernel void mandelbrot(float2 c<>, int limit, out int steps<>) {
    float x = 0, y = 0;
    for (steps = 0; steps < limit; steps++) {
        if (x * x + y * y > 4) break;
        float next = x * x - y * y + c.x;
        y = 2 * x * y + c.y;
        x = next;
    }
}

kernel void pull(float3 p<>, float4 bodies[], int n, out float3 force<>) {
    force = 0;
    for (int j = 0; j < n; j++) {
        float3 d = bodies[j].xyz - p;
        float inverse = rsqrt(dot(d, d) + 0.5);
        force += d * (bodies[j].w * inverse * inverse * inverse);
    }
}

void give_up_on(int v) { if (v == 3) discard; }
kernel void partly(int v<>, out int3 a<>, out int b<>) {
    if (v == 0) return;
    a.zx = int2(v, -v);
    if (v == 1) return;
    b += v;
    if (v == 2) discard;
    give_up_on(v);
    a.y = b;
}

kernel void divide(int a, int b, out int quotient<>, out float rest<>) {
    quotient = a / b;
    if (quotient == 0) return;
    rest = a % b;
}
kernel int digit_sum(int v) {
    int sum = 0;
    while (true) {
        double digit = v;
        divide(v, 10, v, digit);
        sum += (int)digit;
        if (v == 0) return sum;
    }
}
kernel void control(int v<>, out int digits<>, out int kind<>, out int calls<>) {
    digits = digit_sum(v);
    kind = calls = 0;
    for (int i = 0; i < 3; i++) {
        switch ((v + i) % 5) {
        case 0: kind += 1;
        case 1: kind += 10; break;
        default: kind += 100; continue;
        case 4: do kind += 1000; while (kind < 2000);
        }
        kind *= 2;
    }
    if (v % 2 && ++calls || (calls += 10) > 100) calls += 100;
    v % 3 ? (calls += 1000) : (calls -= 1000);
}

typedef struct { int y; char z; } Pair;
struct Body { float3 at; Pair tag; short history[2]; };
kernel void advance(Body b<>, Pair step, Pair others[], out Body r<>, out Pair copies[]) {
    r = b;
    r.at.zx += step.y;
    r.tag.z = others[position() + 1].z + step.z;
    r.history[position() % 2] = 7;
    copies[position()] = b.tag;
}

kernel void sum_rows(float row<>[], out float sum<>) {
    sum = 0;
    for (int i = 0; i < extent(row, 0); i++) sum += row[i];
}
kernel void sort_rows(float row<>[], out float sorted<>[]) {
    for (int i = 0; i < extent(row, 0); i++) {
        int j = i;
        for (; j > 0 && sorted[j - 1] > row[i]; j--) sorted[j] = sorted[j - 1];
        sorted[j] = row[i];
    }
}

kernel void store_packed(float x<>, out half h<>, out fixed f<>, out shortfixed s<>,
                         out float kept<>) {
    h = x; f = x; s = x;
    kept = (half)f;
}
kernel void load_packed(half h<>, fixed f<>, shortfixed s<>, out float3 r<>) {
    r = float3(h, f, s);
}

kernel void sample(float3 p<>, float volume[][][], out float r<>) {
    float3 corner = floor(p), t = p - corner;
    float along_x[4];
    for (int i = 0; i < 4; i++) {
        float3 q = corner + float3(0, i & 1, i >> 1);
        along_x[i] = lerp(volume[q], volume[q + float3(1, 0, 0)], t.x);
    }
    r = lerp(lerp(along_x[0], along_x[1], t.y), lerp(along_x[2], along_x[3], t.y), t.z);
}
"""


@pytest.fixture
def m(compile_kernels):
    return compile_kernels(SOURCE)


def test_saxpy_and_bytes_at_every_size(m):
    for size in SIZES:
        x, y = noise(size), noise(size, seed=1)
        assert_same(m.saxpy(0.3, ps.stream(x), y), fma(np.float32(0.3), x, y))
        a, b = noise(size, np.uint8), noise(size, np.uint8, seed=1)
        assert_same(m.add_bytes(a, b), a + b)


@pytest.mark.parametrize("view", [np.s_[1:], np.s_[3:-2], np.s_[5::3], np.s_[::-1], np.s_[-2::-7]])
def test_views_touch_only_their_own_elements(m, view):
    a, b, r = (noise(1031, np.uint8, seed) for seed in range(3))
    target = ps.stream(r)
    m.add_bytes(ps.stream(a)[view], b[view], target[view])
    r[view] = a[view] + b[view]
    assert_same(target, r)


def test_broadcasting_and_transposes(m):
    for h, w in SHAPES:
        column, row, grid = wholes((h, 1)), wholes(w, seed=1), wholes((w, h), seed=2)
        np.testing.assert_array_equal(m.saxpy(2, column, row), 2 * column + row)
        np.testing.assert_array_equal(m.saxpy(2, ps.stream(grid).T, 1), 2 * grid.T + 1)


def test_inputs_are_read_as_they_were_before_the_launch(m):
    x = noise(4099)
    same, shifted, reverse = ps.stream(x), ps.stream(x), ps.stream(x)
    m.saxpy(1, same, same, same)
    m.saxpy(1, shifted[:-1], shifted[:-1], shifted[1:])
    m.reverse(reverse, reverse)
    assert_same(same, 2 * x)
    assert_same(shifted, np.concatenate([x[:1], 2 * x[:-1]]))
    assert_same(reverse, x[::-1])


def test_stencil_clamps_at_the_edges(m):
    for shape in SHAPES:
        g = wholes(shape)
        p = np.pad(g, 1, mode="edge")
        wanted = p[:-2, 1:-1] + 2 * p[2:, 1:-1] + 3 * p[1:-1, :-2] + 5 * p[1:-1, 2:] - 7 * g
        np.testing.assert_array_equal(m.stencil(g, np.empty_like(g)), wanted)


def test_matrix_product(m):
    for rows, inner, columns in [(1, 1, 1), (3, 17, 5), (33, 2, 67), (64, 31, 128)]:
        a, b = wholes((rows, inner)), wholes((inner, columns), seed=1)
        np.testing.assert_array_equal(m.matmul(a, b, domain=(rows, columns)), a @ b)


def test_mandelbrot(m):
    c = (np.linspace(-2, 0.6, 131) + 1j * np.linspace(-1.2, 1.2, 67)[:, None]).astype(np.complex64)
    x, y, steps = np.zeros_like(c.real), np.zeros_like(c.real), np.zeros(c.shape, np.int32)
    running = np.ones(c.shape, bool)
    with np.errstate(all="ignore"):
        for _ in range(100):
            running &= ~(fma(x, x, y * y) > 4)
            steps += running
            x, y = fma(x, x, -(y * y)) + c.real, fma(2 * x, y, c.imag)
    assert_same(m.mandelbrot(c, 100), steps)


def test_forces_between_bodies(m):
    bodies = noise((211, 4))
    d = bodies[None, :, :3].astype(np.float64) - bodies[:, None, :3]
    wanted = (d * (bodies[:, 3] * ((d * d).sum(-1) + 0.5) ** -1.5)[..., None]).sum(1)
    np.testing.assert_allclose(m.pull(bodies[:, :3], bodies, 211), wanted, atol=1e-4)


def test_what_a_path_leaves_unassigned_keeps_its_value(m):
    v = wholes(1009, np.int32, 0, 5)
    by_value = np.array([[7, 7, 7, 7], [-1, 7, 1, 7], [7, 7, 7, 7], [7, 7, 7, 7], [-4, 11, 4, 11]])
    a, b = m.partly(v, np.full((1009, 3), 7, np.int32), np.full(1009, 7, np.int32))
    assert_same(np.column_stack([a, b]), by_value[v])

    by_value = np.array([[0, 0, 0, 0], [-1, 0, 1, 0], [0, 0, 0, 0], [0, 0, 0, 0], [-4, 4, 4, 4]])
    assert_same(np.column_stack(m.partly(v)), by_value[v])


def _kind(v):
    kind = 0
    for remainder in (v % 5, (v + 1) % 5, (v + 2) % 5):
        kind += {0: 11, 1: 10, 4: 1000}.get(remainder, 100)
        while remainder == 4 and kind < 2000:
            kind += 1000
        kind *= 1 if remainder in (2, 3) else 2
    return kind


def test_helpers_switches_and_short_circuits(m):
    v = wholes(331, np.int32, 0, 10**6) // 10 ** (np.arange(331, dtype=np.int32) % 6)
    digits, kind, calls = m.control(v)
    assert_same(digits, [sum(map(int, str(i))) for i in v])
    assert_same(kind, [_kind(i) for i in v.tolist()])
    assert_same(calls, np.where(v % 2, 101, 10) + np.where(v % 3, 1000, -1000))


def test_structs_in_every_role(m):
    bodies, others = np.zeros(131, m.dtype("Body")), np.zeros(100, m.dtype("Pair"))
    bodies["at"], bodies["history"] = wholes((131, 3), low=1), noise((131, 2), np.int16)
    bodies["tag"]["y"], bodies["tag"]["z"] = noise(131, np.int32), noise(131, np.int8)
    others["z"] = noise(100, np.int8, seed=1)
    result, copies = np.zeros_like(bodies), np.zeros(131, m.dtype("Pair"))
    m.advance(bodies, {"y": 20, "z": 3}, others, result, copies)

    wanted, i = bodies.copy(), np.arange(131)
    wanted["at"][:, [0, 2]] += 20
    wanted["tag"]["z"] = others["z"][np.minimum(i + 1, 99)] + np.int8(3)
    wanted["history"][i, i % 2] = 7
    assert (result == wanted).all()
    assert (copies == bodies["tag"]).all()


def test_rows_of_any_length(m):
    for shape in [(500, 1000), (17, 3), (3, 100_000), (2, 5, 33)]:
        rows = wholes(shape)
        np.testing.assert_array_equal(m.sum_rows(rows), rows.sum(-1))
    rows = noise((53, 211))
    assert_same(m.sort_rows(rows), np.sort(rows))


def test_half_and_fixed_round_only_in_memory(m):
    special = [np.nan, np.inf, -np.inf, 65519, 65520, 2049, 2051, 3e-8, 6e-8, 0.5, 1, -0.0]
    x = np.concatenate([np.float32(special), noise(1009), np.arange(511, dtype=np.float32) / 510])
    h, f, s, kept = m.store_packed(x)
    unit = np.nan_to_num(x).clip(0, 1)
    with np.errstate(over="ignore"):
        assert_same(h, x.astype(np.float16))
    assert_same(f, np.rint(unit * np.float32(255)).astype(np.uint8))
    assert_same(s, np.rint(unit * np.float32(65535)).astype(np.uint16))
    assert_same(kept, x)

    every = np.arange(65536, dtype=np.uint16)
    r = m.load_packed(every.view(np.float16), every.astype(np.uint8), every)
    assert_same(r[:, 0], every.view(np.float16).astype(np.float32))
    assert_same(r[:, 1], every.astype(np.uint8) / np.float32(255))
    assert_same(r[:, 2], every.astype(np.float32) / np.float32(65535))


def test_interpolating_a_volume(m):
    volume = noise((5, 7, 9))
    points = np.random.default_rng(0).uniform(-1, 9, (1009, 3)).astype(np.float32)
    # Interpolation is a sum over all voxels, weighted on each axis by a tent.
    tents = [
        np.maximum(0, 1 - np.abs(along.clip(0, extent - 1)[:, None] - np.arange(extent)))
        for along, extent in zip(points.T[::-1], volume.shape, strict=True)
    ]
    wanted = np.einsum("zyx,nz,ny,nx->n", volume, *tents)
    np.testing.assert_allclose(m.sample(points, volume), wanted, atol=1e-5)


def test_vectors_and_promotions(compile_kernels):
    rows = [
        ("uchar3", "(b + b) / 2", [200, 100, 255]),
        ("int3", "b * b - 1", [39999, 9999, 65024]),
        ("int3", "-b", [-200, -100, -255]),
        ("int", "i.x < 1u", 0),
        ("int", "i.x < 1L", 1),
        ("float4", "v.wzyx", [4.5, 0, -2, 1.5]),
        ("float3", "v.y.xxx", -2),
        ("float2", "(v + i).zw", [0, 11.5]),
        ("float4", "float4(v.xy, 0, i.w)", [1.5, -2, 0, 7]),
        ("int2", "(int2)v.xw", [1, 4]),
        ("float4", "i.y", 2),
        ("float", "v[i.y - 1]", -2),
        ("int4", "v > 0", [1, 0, 0, 1]),
        ("int4", "!v", [0, 0, 1, 0]),
        ("int4", "v && i.zyxw", [0, 1, 0, 1]),
        ("int4", "v || i.zzzz", [1, 1, 0, 1]),
        ("int4", "v ? i : 9", [-3, 2, 9, 7]),
        ("bool4", "v", [True, True, False, True]),
        ("int", "(bool)v.y + (bool)i.w", 2),
        ("float4", "masked", [-2, -2, 1.5, 5.5]),
        ("int", "SQUARES[i.y] + BLUE", 10),
        ("float", "1 / 2", 0),
        ("double", "0.1 * (double)i.y", 0.2),
        ("double", "0.1 * v.y", np.float32(-0.2)),
        ("double", "0.1", 0.1),
        ("float", "16777217.0 - 16777216.0", 1),
        ("float", "v.x % 1.25", 0.25),
    ]
    check_table(
        compile_kernels,
        "float4 v<>, int4 i<>, uchar3 b<>",
        rows,
        np.tile(np.float32([1.5, -2, 0, 4.5]), (37, 1)),
        np.tile(np.int32([-3, 2, 0, 7]), (37, 1)),
        np.tile(np.uint8([200, 100, 255]), (37, 1)),
        prelude="const int SQUARES[] = {0, 1, 4, 9}; enum { RED, GREEN = 5, BLUE };",
        setup="float4 masked = v; masked.zx = masked.xy; masked.w++;",
    )


def test_vectors_narrow_to_their_leading_components():
    source = "kernel void k(float4 v<>, out float2 r<>) { r = v; if (v) r = -r; }"
    with pytest.warns(ps.CompileWarning):
        module = ps.compile(source)
    assert_same(module.k(np.float32([[1, 2, 0, 0], [0, 3, 4, 5]])), [[-1, -2], [0, 3]])
