"""The ends of rows, where subscripts clamp or wrap and only some of a vector's lanes take part."""

import ctypes
import mmap
import sys

import numpy as np
import pytest
from meaning import NUMBERS, assert_same, bounds_error, check_table, noise, wholes

import pystream as ps

pytestmark = pytest.mark.parametrize("schedule", ["cpu", "gpu"], indirect=True)

WIDTHS = [1, 3, 15, 16, 17, 31, 64, 100]


def remainder(a, n):
    return np.fmod(a, n) if n else 0 * a


# Each subscript, and its value before it is clamped.
SUBSCRIPTS = {
    "(x + d) % n": lambda x, d, n: remainder(x + d, n),
    "(x - d + n) % n": lambda x, d, n: remainder(x - d + n, n),
    "((x - d) % n + n) % n": lambda x, d, n: remainder(remainder(x - d, n) + n, n),
    "(d - x) % n": lambda x, d, n: remainder(d - x, n),
    "(position(1) - d + n) % n": lambda x, d, n: remainder(x - d + n, n),
    "position(1) + d >= n ? x + d - (long)n : position(1) + d": lambda x, d, n: np.where(
        x + d >= n, x + d - n, x + d
    ),
    "(x + d) % 48": lambda x, d, n: remainder(x + d, 48),
    "(x + d) & (n - 1)": lambda x, d, n: (x + d) & (n - 1),
    "(x - d) & 63": lambda x, d, n: (x - d) & 63,
    "x == 0 ? extent(g, 1) - 1 : x - 1": lambda x, d, n: np.roll(x, 1),
    "x + d >= n ? x + d - n : x + d": lambda x, d, n: np.where(x + d >= n, x + d - n, x + d),
    "x + d < n ? x + d : 2 * n - x - d": lambda x, d, n: np.minimum(x + d, 2 * n - x - d),
    "abs(x - d)": lambda x, d, n: abs(x - d),
    "x % n + x / n": lambda x, d, n: remainder(x, n) + (np.trunc(x / n).astype(int) if n else 0),
    "(x - d) / 2 + n": lambda x, d, n: np.trunc((x - d) / 2).astype(int) + n,
    "(position(1) + d >> 1) % n": lambda x, d, n: remainder((x + d) >> 1, n),
    "x < n ? x / 2 : (x + d) / 2": lambda x, d, n: np.where(
        x < n, x // 2, np.trunc((x + d) / 2).astype(int)
    ),
}


@pytest.mark.parametrize("subscript", SUBSCRIPTS)
def test_periodic_and_mirrored_subscripts(compile_kernels, subscript):
    shift = compile_kernels(f"""kernel void shift(int d, int n, float g[][], out float o<>) {{
        int x = instance().x;
        o = g[instance().y][{subscript}];
    }}""").shift
    for width in [3, 17, 64, 100]:
        g = noise((3, width))
        for n in [width, 0, -1, 1, 5, 32, 40, -40, 200]:
            for d in [0, 1, -2, 21, 150]:
                columns = SUBSCRIPTS[subscript](np.arange(width), d, n).clip(0, width - 1)
                assert_same(shift(d, n, g, domain=g.shape), g[:, columns], f"{width} {n} {d}")


@pytest.mark.parametrize("kind", ["int", "uint"])
def test_division_by_a_constant_argument_is_exact(compile_kernels, kind):
    divide = compile_kernels(f"""
        kernel void divide({kind} n, {kind} a<>, out {kind} q<>, out {kind} r<>) {{
            q = a / n;
            r = a % n;
        }}""").divide
    limits = np.iinfo(NUMBERS[kind])
    divisors = [1, 2, 3, 7, 49, 641, 65_537, limits.max - 1, limits.max]
    for n in divisors + ([-1, -3, limits.min] if limits.min else []):
        multiples = noise(500, NUMBERS[kind]).astype(np.int64) // n * n
        a = np.concatenate([multiples - 1, multiples, multiples + 1, [limits.min, limits.max, 0]])
        a = a.clip(limits.min, limits.max)
        q, r = divide(n, a.astype(NUMBERS[kind]))
        assert_same(r, np.fmod(a, n))
        assert_same(q, ((a - np.fmod(a, n)) // n).astype(NUMBERS[kind]))


@pytest.mark.parametrize("kind", ["uchar", "short", "float", "long", "double"])
def test_rows_of_every_width_are_updated_once(compile_kernels, kind):
    module = compile_kernels(f"""
        kernel void fresh({kind} g[][], out {kind} o<>) {{
            int x = instance().x, y = instance().y;
            o = g[y][x - 2] + g[y][x + 1];
        }}
        kernel void inside({kind} g[][], out {kind} o[][]) {{
            int x = instance().x, y = instance().y;
            if (x > 0 && x != extent(g, 1) - 1 && g[y][x] > 3) o[y][x] = g[y][x - 1];
        }}
        kernel void add({kind} a<>, {kind} b<>, out {kind} o<>) {{ o = a + b; }}
    """)
    for width in WIDTHS:
        g, x = wholes((3, width), NUMBERS[kind], 0), np.arange(width)
        left, right = g[:, (x - 2).clip(0)], g[:, (x + 1).clip(0, width - 1)]
        assert_same(module.fresh(g, domain=g.shape), left + right)
        o = np.full_like(g, 50)
        module.inside(g, o, domain=g.shape)
        assert_same(o, np.where((x > 0) & (x < width - 1) & (g > 3), np.roll(g, 1, 1), 50))
        padded = ps.stream(np.pad(g, 1, constant_values=77))
        module.add(padded[1:-1, 1:-1], g, padded[1:-1, 1:-1])
        assert_same(padded.numpy(), np.pad(2 * g, 1, constant_values=77))


def test_a_scatter_by_position_reports_the_end_of_a_short_row(compile_kernels):
    copy = compile_kernels("""kernel void copy(float a<>, out float o[][][]) {
        for (int plane = 0; plane < 2; plane++) o[plane][instance().y][instance().x] = a;
    }""").copy
    a = noise((3, 70))
    for shape in [(2, 3, 40), (2, 2, 70), (1, 3, 70)]:
        whole = ps.zeros((3, 4, 80), "float32")
        inside = tuple(map(slice, shape))
        assert "out of" in bounds_error(copy, a, whole[inside])


@pytest.mark.skipif(sys.platform != "linux", reason="needs mprotect")
@pytest.mark.parametrize("kind", ["uchar", "float", "double"])
def test_no_lane_touches_the_page_beside_an_array(compile_kernels, kind):
    smooth = compile_kernels(f"""kernel void smooth({kind} g[], out {kind} o<>) {{
        o = g[instance().x - 3] + g[instance().x + 3];
    }}""").smooth
    page = mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, 3 * page), np.uint8)
    for first in (0, 2 * page):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(pages.ctypes.data + first), page, 0) == 0
    room = pages[page : 2 * page].view(NUMBERS[kind])
    for width in WIDTHS:
        for g, o in [(room[:width], room[-width:]), (room[-width:], room[:width])]:
            g[:], x = wholes(width, NUMBERS[kind], 0), np.arange(width)
            smooth(g, o)
            assert_same(o, g[(x - 3).clip(0)] + g[(x + 3).clip(0, width - 1)])


def test_vectors_whose_components_are_treated_alike_or_not(compile_kernels):
    module = compile_kernels("""
        #define AROUND (5 * g[at] - g[at + int2(-1, 0)] - g[at + int2(1, 0)] - g[at + int2(0, 1)])
        #define FILTER(name, value) kernel void name(uchar3 g[][], out uchar3 o<>) { \\
            int2 at = instance().xy; o = clamp(value, 0, 255); }
        FILTER(alike, AROUND)
        FILTER(tinted, AROUND + int3(0, 0, 9))
        FILTER(turned, AROUND + g[at].zyx)
        FILTER(shaded, AROUND + at.x)
        FILTER(mixed, AROUND + g[at].x)
    """)
    for width in [5, 16, 50, 131]:
        g = noise((4, width, 3), np.uint8)
        p = np.pad(g.astype(int), [(0, 1), (1, 1), (0, 0)], "edge")
        around = 5 * p[:-1, 1:-1] - p[:-1, :-2] - p[:-1, 2:] - p[1:, 1:-1]
        extras = {"alike": 0, "tinted": [0, 0, 9], "turned": g[..., ::-1], "mixed": g[..., :1]}
        for name, extra in (extras | {"shaded": np.arange(width)[:, None]}).items():
            got = getattr(module, name)(g, domain=g.shape[:2])
            assert_same(got, (around + extra).clip(0, 255), name)


def test_an_update_in_blocks_runs_once_for_each_element(compile_kernels):
    add = compile_kernels("kernel void add(int a<>, int b<>, out int o<>) { o = a + b; }").add
    x, row = ps.zeros((40, 50), "int32"), ps.stream(np.arange(50, dtype="int32"))
    ps.chunked(add, x, row, x, chunk_bytes=4000)
    assert_same(x.numpy(), np.broadcast_to(np.arange(50), (40, 50)))


def test_sums_of_bytes_are_compared_whole(compile_kernels):
    a, b, c = (noise(4099, np.uint8, seed) >> noise(4099, np.uint8, 9) % 8 for seed in range(3))
    total = a.astype(int) + b + c
    rows = [
        ("int", "a + b + c == 3", total == 3),
        ("int", "b + c + a > 254", total > 254),
        ("int", "c + a + b >= 256", total >= 256),
        ("int", "min(a + a + b, 255)", np.minimum(total - c + a, 255)),
        ("int", "c + c + b == 255", total - a + c == 255),
        ("int", "b + b + a < c", total - c + b < c),
    ]
    check_table(compile_kernels, "uchar a<>, uchar b<>, uchar c<>", rows, a, b, c)


@pytest.mark.parametrize(
    ("head", "columns"),
    [
        ("int i = x - r; i <= x + r; i++", lambda x, r, n: range(x - r, x + r + 1)),
        ("int i = 2 * x + r; i > 2 * x; i -= 2", lambda x, r, n: range(2 * x + r, 2 * x, -2)),
        (
            "int i = max(x - r, 0); i < min(x + r, n); i++",
            lambda x, r, n: range(max(x - r, 0), min(x + r, n)),
        ),
    ],
)
def test_loops_over_a_window_round_the_position(compile_kernels, head, columns):
    window = compile_kernels(f"""kernel void window(int r, int n, int g[][], out int o<>) {{
        int x = instance().x;
        o = 1;
        for ({head}) o = (o * 3 + g[instance().y][i] + i) & 0xffff;
    }}""").window
    for width in [5, 16, 70]:
        g = wholes((2, width), np.int32)
        for r, n in [(0, width), (2, width), (-1, width), (19, width), (3, 40)]:
            wanted = np.ones_like(g)
            for x in range(width):
                for i in columns(x, r, n):
                    wanted[:, x] = (wanted[:, x] * 3 + g[:, np.clip(i, 0, width - 1)] + i) & 0xFFFF
            assert_same(window(r, n, g, domain=g.shape), wanted, f"{width} {r} {n}")


@pytest.mark.parametrize("width", [8, 11, 15, 21])
def test_many_narrow_rows_are_updated_once(compile_kernels, width):
    add = compile_kernels("""kernel void add(float g[][], out float o<>, out int visits[]) {
        o += g[instance().y][instance().x + 1];
        visits[instance().x]++;
    }""").add
    g, visits = wholes((40, width)), np.zeros(width, "int32")
    o = g.copy()
    add(g, o, visits)
    assert_same(o, g + np.pad(g[:, 1:], [(0, 0), (0, 1)], "edge"))
    assert_same(visits, np.full(width, 40))
