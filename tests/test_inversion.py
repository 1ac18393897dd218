"""Scatters that run as gathers give what their atomics would, and use none where they should not.

The reference is the same source as plain code, in which each instance adds for itself.
"""

import functools

import numpy as np
import pytest

import pystream as ps
from pystream._runtime import scatters

pytestmark = pytest.mark.parametrize("schedule", ["cpu", "gpu"], indirect=True)

SOURCE = """
    #define AT(i, s, axis) clamp(i, 0, (int)extent(s, axis) - 1)
    #define Y(d) AT(instance().y + d, s, 0)
    #define X(d) AT(instance().x + d, s, 1)
    #define I(d) AT(instance().x + d, s, 0)

    kernel void cross(float w<>, float u[][], out float r<>, out float s[][]) {
        int2 p = instance().xy;
        r = 2 * w;
        s[Y(0)][X(-1)] += w * u[p.y][p.x + 1];
        s[Y(0)][X(2)] += 3 * w;
        if (w > 0) s[Y(-1)][X(1)] -= w * p.y + position();
    }
    kernel void window(float w<>, float k[][], out float s[][]) {
        int r = extent(k, 0) / 2;
        for (int i = 0; i < extent(k, 0); i++)
            for (int j = -r; j <= r; j++) s[Y(i - r)][X(j)] += w * k[i][j + r];
    }
    kernel void cut_window(float w<>, int r, out float s[]) {
        int x = instance().x;
        for (int i = max(x - r, 0); i < min(x + r + 1, extent(s, 0)); i++) s[i] += w * (i - x);
    }
    kernel void far_start(float w<>, int start<>, out float s[]) {
        for (uint k = start; k < 3; k++) s[I(1)] += w;
        for (int k = min(start, 2); k >= 0; k--) s[I(0)] += w;
    }
    kernel void shifted(float w<>, int2 by, out float s[]) { s[I(by.y)] += w; }
    kernel void idle(float w<>, out float s[], out float t[]) { if (instance().y) t[0] += w; }
    kernel void ring(float w<>, int n, out float s[]) {
        int x = instance().x;
        s[(x + 3) % n] += w;
        s[x == 0 ? n - 1 : x - 1] += 2 * w;
    }
    kernel void mirror(float2 w<>, int n, out float2 s[]) {
        int x = instance().x;
        s[x < 2 ? 2 - x : x - 2] += w;
        s[clamp(x + 1, 3, n - 3)].y += w.x;
    }
    kernel void volume(float w<>, out float s[][][][]) {
        int4 p = instance();
        s[AT(p.w + 1, s, 0)][p.z][p.x][AT(p.y - 1, s, 3)] += w;
    }
    kernel void pairs(float w<>, float p[][], out float s[][]) {
        int i = instance().x;
        for (int j = 0; j < i; j++) {
            float d = 0;
            for (int k = 0; k < extent(p, 1); k++) d += p[i][k] * p[j][k];
            for (int k = 0; k < extent(p, 1); k++) {
                s[j][k] += w * d;
                s[i][k] -= d * k;
            }
        }
    }
    kernel void product(float w<>, float a[][], float b[][], out float s[][], out float t[][]) {
        int2 p = instance().xy;
        for (int k = extent(a, 1) - 1; k >= 0; k--) {
            s[p.y][k] += w * b[k][p.x];
            t[k][p.x] += w * a[p.y][k];
        }
    }
    kernel void rows(float w<>, float a[][], out float s[][]) {
        int i = instance().x;
        float top = 0;
        for (int k = 0; k < extent(a, 1); k++) top = max(top, a[i][k] * w);
        for (int k = 0; k < extent(a, 1); k++) s[i][k] += top - a[i][k];
    }
    kernel void weights(float w<>, int chosen, out float s[], out float t[]) {
        s[0] += w;
        s[2] += w * instance().y;
        t[chosen] += w;
        for (int k = 0; k < extent(t, 0); k++) t[k] += w * k;
    }
    kernel void amplitude(float w<>, int chosen, out float s[]) { s[chosen] += w; }
    kernel void searches(float w<>, out float s[]) {
        int rounds = 0;
        bool is_odd = false;
        for (; rounds * rounds < 9 * w; rounds++) is_odd = !is_odd;
        s[I(1)] += is_odd ? rounds : w;
    }
    struct Body { float2 at; int tag; float mass; };
    kernel void bodies(float w<>, out Body s[]) {
        s[I(1)].at.y += w;
        s[I(-1)].mass += indexof(w).x;
    }

    kernel void running(float w<>, out float s[]) {
        float sum = 0;
        for (int k = 0; k < extent(s, 0); k++) s[k] += sum += w;
    }
    kernel void stops_early(float w<>, out float s[]) {
        for (int k = 0; k < extent(s, 0); k++) {
            if (k > 5 * w) break;
            s[k] += w;
        }
    }
    kernel void own_rows(float w<>, out float s[][]) {
        float sum = 0;
        for (int k = 0; k < extent(s, 1); k++) s[I(0)][k] += sum += w;
    }
    kernel void spread(float w<>, int width, out float s[]) {
        for (int k = 0; k < width; k++) s[AT(3 * instance().x + k, s, 0)] += w + k;
    }
    kernel void by_data(float w<>, out float s[]) { s[I((int)w)] += w; }
    kernel void diagonal(float w<>, out float s[][]) { s[instance().x][instance().x] += w; }
"""


@functools.cache
def module(optimize):
    return ps.compile(SOURCE, optimize=optimize)


def numbers(*shape):
    """Small whole ones, so that any order of sums is exact."""
    return np.random.default_rng(shape).integers(-3, 4, shape).astype("float32")


def inverses_run(name, *args, **options):
    """Checks a launch against the plain call, and returns how many inverses it took."""
    theirs, ours = ([ps.stream(a) if isinstance(a, np.ndarray) else a for a in args] for _ in "ab")
    expected = module(False)[name](*theirs, **options)
    with ps.profile() as profile:
        scatters.Launcher(module(True)[name], options).launch(ours)
    expected = expected if isinstance(expected, tuple) else (expected,)
    for found, right in zip(ours[-len(expected) :], expected, strict=True):
        np.testing.assert_array_equal(found.numpy(), right.numpy())
    return sum(" into " in launch.name for launch in profile.launches)


@pytest.mark.parametrize(
    ("shape", "target", "options"),
    [
        ((37, 70), (37, 70), {}),
        ((2, 3), (2, 3), {}),
        ((37, 70), (37, 70), {"domain": np.s_[1:-1, 1:-2]}),
        ((40, 36), (37, 45), {}),
    ],
)
def test_a_stencil_is_exact_at_clamped_borders(schedule, shape, target, options):
    args = numbers(*shape), numbers(50, 60), None, numbers(*target)
    assert inverses_run("cross", *args, **options) == 1


def test_an_input_may_be_broadcast(schedule):
    args = numbers(20, 1), numbers(50, 60), numbers(20, 40), numbers(20, 40)
    assert inverses_run("cross", *args) == 1


CASES = {
    "window": (1, numbers(20, 45), numbers(3, 3), numbers(20, 45)),
    "cut_window": (1, numbers(90), 3, numbers(90)),
    "far_start": (1, numbers(40), np.int32([0, 1, 5, -1, -(2**31)] * 8), numbers(40)),
    "idle": (0, numbers(40), numbers(40), numbers(40)),
    "ring": (1, numbers(77), 77, numbers(77)),
    "mirror": (1, numbers(60, 2), 60, numbers(60, 2)),
    "volume": (1, numbers(3, 4, 5, 6), numbers(3, 4, 6, 5)),
    "pairs": (1, numbers(70), numbers(70, 3), numbers(70, 3)),
    "product": (2, numbers(20, 30), *[numbers(20, 12), numbers(12, 30)] * 2),
    "rows": (1, numbers(9), numbers(9, 50), numbers(9, 50)),
    "weights": (2, numbers(301, 257), 7, numbers(3), numbers(20)),
    "weights of a line": (2, numbers(5003), 7, numbers(3), numbers(9)),
    "searches": (1, numbers(50), numbers(50)),
    "running": (0, numbers(40), numbers(40)),
    "stops_early": (0, numbers(40), numbers(40)),
    "by_data": (0, numbers(40), numbers(40)),
    "diagonal": (0, numbers(6), numbers(6, 6)),
}


@pytest.mark.parametrize("name", CASES)
def test_scatters_are_inverted_where_that_is_possible(schedule, name):
    count, *args = CASES[name]
    assert inverses_run(name.split()[0], *args) == count


@pytest.mark.parametrize(
    ("name", "args", "is_contended"),
    [
        ("own_rows", (numbers(40), numbers(40, 9)), False),
        ("own_rows", (numbers(40), numbers(39, 9)), True),
        ("spread", (numbers(40), 3, numbers(120)), False),
        ("spread", (numbers(40), 4, numbers(130)), True),
        ("spread", (numbers(40), 3, numbers(110)), True),
    ],
)
def test_instances_that_share_no_element_add_without_atomics(schedule, name, args, is_contended):
    assert inverses_run(name, *args) == 0
    streams = [ps.stream(a) if isinstance(a, np.ndarray) else a for a in args]
    found, _ = ps._core._invert(module(True)[name], len(args) - 1, *streams)
    assert is_contended if found is None else b"atomic" not in found[0] and not is_contended


def test_other_members_of_a_struct_are_left_alone(schedule):
    bodies = np.ones(50, module(True).dtype("Body"))
    assert inverses_run("bodies", numbers(50), bodies) == 1


def test_a_step_in_the_domain_keeps_the_atomics(schedule):
    assert inverses_run("ring", numbers(77), 77, numbers(77), domain=np.s_[::2]) == 0


def test_a_plan_is_for_its_own_constants(schedule):
    for n in 77, 70, 77:
        inverses_run("ring", numbers(77), n, numbers(77))


def test_constants_that_print_alike_are_told_apart(schedule):
    w, launcher = numbers(40), scatters.Launcher(module(True).shifted, {})
    for shift in 1, 2:
        s = ps.zeros(42, "float32")
        with np.printoptions(threshold=0, edgeitems=0):
            launcher.launch([ps.stream(w), np.int32([0, shift]), s])
        np.testing.assert_array_equal(s.numpy()[shift:][:40], w)


@pytest.mark.parametrize("length", [9, 500])
def test_a_constant_that_only_picks_an_element_needs_no_new_plan(schedule, length):
    for chosen in 2, 5:
        inverses_run("amplitude", numbers(300), chosen, numbers(length))
    assert not any(
        plan.constants for plan in scatters._known[module(True).amplitude].plans.values()
    )


def test_new_sizes_make_no_new_kernel(schedule):
    kernel = ps.compile(SOURCE).ring
    for n in 50, 61, 300:
        scatters.Launcher(kernel, {}).launch([ps.stream(numbers(n)), n, ps.zeros(n, "float32")])
    assert len(scatters._known[kernel].kernels) == 2  # The inverse, and the checks of subscripts.
