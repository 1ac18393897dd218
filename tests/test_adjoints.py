"""The adjoint pass on control flow and memory, against central differences in double."""

import re

import numpy as np
import pytest
from adjoint_checks import check, ir_of, needs_of, pull_back, slopes

import pystream as ps
from pystream import _core

N = 19  # More than a vector of lanes, and not a multiple of one.


def compiled(parameters, body, before="", **options):
    return ps.compile(f"{before} kernel void k({parameters}) {{ {body} }}", **options).k


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


def uniform(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(0.2, 1, size=shape)


HELPERS = """
double folded(double v, out double count) {
    if (v < -0.5) return v * v;
    count += v;
    if (v > 0.5) { if (v > 1) return sin(v); count *= v; }
    return exp(v) * count;
}
"""

BODIES = {
    "arithmetic": "o = c * x * x - x / (2 + g[3] * g[3]) + -c;",
    "old value": "if (x > 0) o = o * x + c;",
    "discard": "o *= c; if (x > 0.3) discard; o += sin(x) * o;",
    "branches": """if (x > 0) { o = exp(x * c); if (x > 1) o = log(o + g[1] * g[1]); }
        else o = 1 / x;""",
    "returns": "double n = c; o = folded(x, n) + folded(g[position()], n) * n;",
    "switch": """switch ((int)position() % 4) {
        case 0: o = sin(x); case 1: o *= c; break; case 2: o = x * x; return; default: o = g[2]; }
        o *= exp(x);""",
    "clamped gathers": "long i = position(); o = g[i - 3] * g[i + 2] + c * g[x * 5];",
    "assigned input": "x = x * c; c = sin(x); o = x * c;",
    "power": "o = 1; for (int i = 0; i < 4; i++) o *= x;",
    "power by while": "o = 1; int i = 0; while (o * o < 9 && i++ < position()) o *= x * c;",
    "sum": "double s = c; for (int j = 0; j < extent(g, 0); j++) s += sin(g[j] * x); o = s * s;",
    "sum with exits": """double s = x;
        for (int j = 0; j < N; j++) {
            if (g[j] < -1) continue;
            s -= g[j] * c;
            if (j > position()) break;
            if (s > 2) { o = s + x * c; return; }
            s += x * x;
        }
        o = sin(s);""",
    "sum that is tested": "double s = 0; int j = 0; while (s < 3) s += exp(g[j++ % N] * x); o = s;",
    "running maximum": "o = x; for (int j = 0; j < position(); j++) o = max(o, g[j] * c);",
    "nearest hit": """double best = INFINITY, shade = c;
        for (int i = 0; i < position() % 5; i++)
            for (int j = 0; j < 4; j++) {
                double t = sin(g[i * 4 + j] + x);
                if (t > -0.5 && t < best) { best = t; shade = exp(g[j]) * sin(c * t) / cos(t); }
            }
        o = min(best, 2) * shade;""",
    "exits from inner loops": """double s = x;
        for (int i = 0; i < 3; i++)
            for (int j = 0; j < 3; j++) {
                s += g[i * 3 + j] * c;
                if (i * 3 + j == position()) { o = s; return; }
            }
        for (int j = 9; j < 15; j++) {
            s = clamp(s + g[j], -1, c);
            if (j == position()) { o = s; return; }
        }
        o = sin(s);""",
    "last value": "for (int j = N - 1; j >= position(); j -= 3) if (g[j] > 0) o = g[j] * x;",
    "do while": "o = x; int n = position() % 5; do { o = sin(o * c) + x; } while (n-- > 0);",
    "two states": """double v = c; o = x;
        for (long j = 2; j <= position(); j += 2) { v -= 0.3 * sin(o) * g[j]; o += 0.3 * v; }""",
    "nested": """o = x;
        for (int i = 0; i < position() % 4; i++) {
            double t = o;
            for (int j = 0; j < N; j++) {
                t = cos(t + g[j]);
                if (t < 0.1) break;
                int m = 0;
                while (m++ < i) { t *= c; if (t > 0.69) { o *= t; return; } }
            }
            o += t * c;
        }""",
    "sums in a recurrence": """o = x;
        for (int i = 0; i < 3; i++) {
            double s = 0;
            for (int j = 0; j < N; j++) s += tanh(o * g[j]);
            o = c * s / N + x;
        }""",
    "recurrences in a sum": """o = 0;
        for (int j = 0; j < N; j++) {
            double t = g[j];
            for (int i = 0; i < j % 4; i++) t = sin(t * x) + c;
            o += t;
        }""",
    "flag": """bool up = x > 0; o = c;
        for (int j = 0; j < 7; j++) { o = up ? o * x : sin(o); up = o > g[j]; }""",
    "local array": """double a[5] = {x, c};
        a[position() % 5] += g[1] * a[0];
        a[2] = a[position() % 3] * a[1];
        o = a[2] * a[0] + a[4];""",
    "array in loops": """double a[6];
        for (int j = 0; j < 6; j++) a[j] = g[j] * x;
        for (int j = 1; j < 6; j++) a[j] = sin(a[j] * a[j - 1]) + c;
        double s = 0;
        for (int j = 0; j < 6; j++) s += a[j] * a[5 - j];
        for (int j = 0; j < 6; j++) a[j] /= 2 + s * s;
        o = a[position() % 6];""",
    "insertion sort": """double a[5];
        for (int j = 0; j < 5; j++) {
            double v = g[j] * x + c;
            int i = j;
            for (; i > 0 && a[i - 1] > v; i--) a[i] = a[i - 1];
            a[i] = v * v;
        }
        o = a[1] * a[3];""",
    "array in a round": """o = c;
        for (int i = 0; i < position() % 3; i++) {
            double a[3];
            for (int j = 0; j < 3; j++) a[(i + j) % 3] += o * g[j];
            o = sin(a[0]) + a[1] * a[2] * x;
        }""",
    "table": "const double w[3] = {1, 2, 4}; o = weights[position() % 3] * x * w[position() % 2];",
}
STANDARD = "double c, double x<>, double g[], out double o<>"


def standard(name, **options):
    before = f"#define N {N}\nconst double weights[3] = {{3, 5, 7}};{HELPERS}"
    return compiled(STANDARD, BODIES[name], before, **options)


def standard_arguments():
    return 0.7, normal(N), normal(N, seed=1), normal(N, seed=2)


@pytest.mark.parametrize("name", BODIES)
def test_body(name):
    check(standard(name), *standard_arguments())


@pytest.mark.parametrize("schedule", ["plain", "gpu"], indirect=True)
@pytest.mark.parametrize("name", ["nested", "array in loops"])
def test_other_schedules(name, schedule):
    check(standard(name, optimize=schedule != "plain"), *standard_arguments())


class TestLongLoops:
    @pytest.mark.parametrize("loop", ["for (int i = 0; i < n; i++)", "while (n-- > 0)"])
    def test_every_length_of_a_recurrence(self, loop):
        """Each round turns by an angle that depends on the state, so none may be missed."""
        k = compiled(
            "double x<>, int n<>, out double o<>", f"o = x; {loop} o += 1e-4 * sin(o) + 1e-3;"
        )
        lengths = np.array([*range(-1, 70), 128, 129, 1023, 1024, 1025, 16384, 16385, 33000], "i4")
        x = uniform(len(lengths))
        expected, state = np.ones_like(x), x.copy()
        for i in range(lengths.max()):
            expected *= np.where(i < lengths, 1 + 1e-4 * np.cos(state), 1)
            state += 1e-4 * np.sin(state) + 1e-3
        np.testing.assert_allclose(slopes(k, x, lengths)[0], expected, rtol=1e-10)

    @pytest.mark.parametrize("length", [40, 900])
    def test_a_large_state_takes_fewer_checkpoints(self, length):
        body = f"""double a[{length}]; int i = 0;
            while (i++ < 11 + position()) a[i * 7 % 5] = sin(a[i % 5] + x);
            o = a[2] + a[3];"""
        check(compiled("double x<>, out double o<>", body), normal(3), normal(3))

    @pytest.mark.parametrize(
        "name",
        ["sum", "sum with exits", "sum that is tested", "running maximum", "nearest hit"],
    )
    def test_sums_and_choices_take_no_checkpoints(self, name):
        assert "array" not in ir_of(standard(name), [0, 1, 2], [3])

    def test_the_first_of_equal_maxima_has_it_all(self):
        args = [np.array(1.0), np.arange(N) % 2 * 5.0, np.full(N, 5.0), np.zeros(N)]
        found = pull_back(standard("running maximum"), args, (N,), {3: np.ones(N)}, [0, 1, 2, 3])
        assert found[1].tolist() == [i % 2 or not i for i in range(N)]
        assert found[2].tolist() == [N // 2] + [0] * (N - 1)

    def test_a_linear_recurrence_takes_no_checkpoints(self):
        k = compiled(STANDARD, "o = x; for (int j = 0; j < extent(g, 0); j++) o = c * o + g[j];")
        assert "array" not in ir_of(k, [1, 2], [3])
        assert "array" in ir_of(k, [0], [3])

    def test_a_search_with_a_bad_index_ends(self):
        k = compiled(STANDARD, "int j = 0; while (g[j] < 100) o += x * g[j++];")
        with pytest.raises(ps.BoundsError):
            pull_back(
                k, [np.array(each) for each in standard_arguments()], (N,), {3: normal(N)}, [1]
            )


class TestTypes:
    def test_vectors_and_matrices(self):
        body = """o = normalize(cross(A @ v, w.zxy)) * distance(v, w) + determinant(A) * v.xxy;
            o[position() % 3] *= inverse(A + diag(double3(5)))[position() % 2][1] * p[2].y;"""
        k = compiled("double3 v<>, double3x3 A<>, double3 w, double2 p[], out double3 o<>", body)
        check(k, normal(N, 3), normal(N, 3, 3), normal(3), normal(4, 2), normal(N, 3))

    def test_structs(self):
        m = ps.compile("""
            struct Body { double2 p; int kind; double w[2]; };
            kernel void k(Body a<>, Body c, Body g[], out Body o<>, out Body s[]) {
                o.p = a.p * c.w[a.kind] * a.kind + g[a.kind].p * c.p;
                o.w[a.kind] *= a.w[0] * g[1].w[1];
                s[a.kind].w[1] += o.p.x * o.w[0];
                s[position() + 2].p = a.p * a.p;
            }""")

        def bodies(*shape):
            made = np.zeros(shape, m.dtype("Body"))
            made["p"], made["w"] = normal(*shape, 2), normal(*shape, 2, seed=1)
            made["kind"] = normal(*shape) > 0
            return made

        gradients = check(m.k, bodies(N), bodies(), bodies(3), bodies(N), bodies(N + 2))
        assert not gradients[0]["kind"].any()

    def test_halves_have_float_cotangents(self):
        k = compiled(
            "half x<>, half g[], out half o<>, out half s[]", "o = x * g[0]; s[0] += x * x;"
        )
        n = 5000  # A half could not count so far.
        args = [np.ones(n, "f2"), np.full(1, 3, "f2"), np.zeros(n, "f2"), np.zeros(1, "f2")]
        found = pull_back(k, args, (n,), {2: np.ones(n), 3: np.full(1, 0.25)}, [0, 1])
        assert found[0].dtype == "f4"
        assert (found[0] == 3.5).all()
        assert found[1] == n

    def test_mixed_precision(self):
        body = "double t = 0; for (int j = 0; j < 100000; j++) t += x * x; s[0] += t;"
        k = compiled("float x<>, out float s[]", body)
        args = [np.arange(3, dtype="f4"), np.zeros(1, "f4")]
        found = pull_back(k, args, (3,), {1: np.full(1, 0.1)}, [0])[0]
        np.testing.assert_allclose(found, [0, 2e4, 4e4], rtol=1e-6)  # A sum in float would drift.

    def test_indexof_and_extents(self):
        k = compiled(
            "double x<>, double g[], out double o<>", "o = indexof(x).x * extent(g, 0) * x;"
        )
        check(k, normal(N), normal(5), normal(N))

    def test_an_empty_gather_is_not_written(self):
        k = compiled("double g[], out double o<>", "o = g[position()];")
        room = np.zeros(9)
        step = _core._adjoint(k, [0], [1], 1)[0][0]
        step(np.ones(4), room[4:4])
        assert not room.any()


ROWS = {
    "softmax": """double s = 0;
        for (int j = 0; j < n; j++) { o[j] = exp(x[j]); s += o[j]; }
        for (int j = 0; j < n; j++) o[j] /= s;""",
    "scan": "double h = 0; for (int j = 0; j < n; j++) o[j] = h = tanh(h + x[j]);",
    "filter": "for (int j = 1; j < n; j++) o[j] = sin(o[j - 1]) * x[j] + o[j];",
    "tridiagonal": """o[0] = x[0];
        for (int j = 1; j < n; j++) o[j] = x[j] / (3 + o[j - 1] * o[j - 1]);
        for (int j = n - 2; j >= 0; j--) o[j] -= x[j] * o[j + 1] * o[j];""",
    "shuffle": "for (int j = 0; j < n; j++) o[j * 3 % n] = x[j] * o[(j + 2) % n];",
    "ahead": "for (int j = 0; j < n - 1; j++) o[j] *= o[j + 1] + x[j];",
}


@pytest.mark.parametrize(("name", "length"), [*((name, "") for name in ROWS), ("shuffle", "7")])
def test_arrays_of_streams(name, length):
    parameters = f"double x<>[{length}], out double o<>[{length}]"
    k = compiled(parameters, f"int n = extent(x, 0); {ROWS[name]}")
    check(k, normal(N, 7), normal(N, 7, seed=1))


@pytest.mark.parametrize("name", ["softmax", "filter", "tridiagonal"])
def test_a_row_of_any_length_is_not_copied_in_each_round(name):
    k = compiled("double x<>[], out double o<>[]", f"int n = extent(x, 0); {ROWS[name]}")
    assert not re.search(r"^ {8,}for \w+ \S+ = 0;", ir_of(k, [0], [1]), re.MULTILINE)


def test_an_input_array_that_is_written():
    k = compiled(
        "double x<>[2][3], out double o<>", "x[1][position() % 3] *= x[0][1]; o = x[1][1];"
    )
    check(k, normal(N, 2, 3), normal(N))


SCATTERS = {
    "addition": "s[i] += x * x; s[(i + 1) % 5] -= sin(x);",
    "spelt addition": "s[i] = s[i] + x * x;",
    "own stores": "if (x > 0) s[position()] = x * x;",
    "own update": "s[position()] = sin(s[position()]) * x;",
    "own product": "s[position()] *= x;",
    "store and additions": "s[position()] = x; for (int j = 0; j < i; j++) s[position()] += x * j;",
    "permutation": "s[position() * 7 % 19] = exp(x);",
    "stores twice": "s[position() * 7 % 19] = x; if (i > 1) s[position() * 7 % 19] = x * x;",
    "constant stores": "s[i] = 0;",
    "red and black": "long p = position(); if (p % 2) s[p] = x * s[p - 1] * s[p + 1];",
    "neighbours in a loop": """long p = position(); double t = x;
        if (p % 2) { for (int j = -1; j < 2; j++) t *= s[p + j]; s[p] = t; }""",
    "maximum": "s[i] = max(s[i], x);",
    "minimum": "if (sin(x) < s[i]) s[i] = sin(x);",
}


class TestScatters:
    indices = np.arange(N, dtype="i4") % 5

    @pytest.mark.parametrize("name", SCATTERS)
    def test_against_differences(self, name):
        k = compiled("double x<>, int i<>, out double s[]", SCATTERS[name])
        check(k, normal(N), self.indices, 2 * normal(N + 1))

    def test_rows_updated_in_place(self):
        body = "for (int j = 1; j < 5; j++) s[position()][j] *= x * s[position()][j - 1];"
        check(compiled("double x<>, out double s[][]", body), normal(N), normal(N, 5))

    @pytest.mark.parametrize(("name", "dtype"), [("float", "f4"), ("double", "f8")])
    def test_only_the_store_that_stayed_counts(self, name, dtype):
        k = compiled(f"{name}2 x<>, int i<>, out {name}2 s[]", "s[i] = x;")
        x = normal(N, 2).astype(dtype)
        x[0::5, 0] = 1  # Of several equal values, just one counts.
        args = [x, self.indices, np.zeros((6, 2), dtype)]
        stayed = k(*args[:2], args[2].copy())
        found = pull_back(k, args, (N,), {2: np.ones((6, 2))}, [0, 2])
        assert (x == stayed[self.indices])[found[0] != 0].all()
        assert [found[0][i::5].sum(0).tolist() for i in range(5)] == [[1, 1]] * 5
        assert found[2].tolist() == [[0, 0]] * 5 + [[1, 1]]


GROUPS = {
    "exchange": "tile[i] = x * x; syncGroup(); o = tile[7 - i] * tile[(i + 1) % 8];",
    "atomics": "tile[i % 2] += x; syncGroup(); o = x * sin(tile[i / 4]);",
    "one value": "tile[0] = g[2] * g[3]; syncGroup(); o = tile[0] * x;",
    "tree": """tile[i] = x;
        for (int s = 4; s > 0; s >>= 1) { syncGroup(); if (i < s) tile[i] = tile[i] * tile[i + s]; }
        syncGroup();
        o = tile[0];""",
    "tiles": """o = 0;
        for (int t = 0; t < extent(g, 0); t += 8) {
            tile[i] = g[t + i];
            syncGroup();
            for (int j = 0; j < 8; j++) o += sin(x * tile[j]);
            syncGroup();
        }""",
    "reused": """tile[i] = x; syncGroup();
        double s = 1;
        for (int j = 0; j < i; j++) s *= tile[j];
        syncGroup(); tile[i] = s * s; syncGroup();
        o = tile[7 - i];""",
}


@pytest.mark.parametrize("name", GROUPS)
def test_groups(name):
    k = compiled(
        "double x<>, double g[], out double o<>",
        f"shared double tile[8]; int i = instanceInGroup().x; {GROUPS[name]}",
        "Attribute[GroupSize(8, 1, 1)]",
    )
    check(k, normal(24), normal(40), normal(24, seed=1))


class TestReductions:
    m = ps.compile("""
        reduce void k(double x<>, double g[],
                      reduce double2 r<>, reduce double top<>, reduce int n<>) {
            for (int j = 0; j < 3; j++) r.x += x * g[j];
            if (x > 0) { r.y *= x * x; n |= 1; }
            if (sin(x) > top) top = sin(x);
        }
        reduce void ordered(double2 a<>, reduce double2 r<>) {
            r = double2(r.x * a.x, r.y * a.x + a.y);
        }
    """)

    def test_the_map_in_front(self):
        x, g = normal(N), normal(3)
        terms, top, _ = _core._map_of_fold(self.m.k)(x, g)
        np.testing.assert_allclose(terms, np.stack([x * g.sum(), np.where(x > 0, x * x, 1)], 1))
        np.testing.assert_allclose(top, np.sin(x))
        assert _core._folds(self.m.k) == ((), (), ("add", "mul"), ("max",), ("other",))
        check(self.m.k, x, g, terms, top, np.zeros(N, "i4"))

    def test_a_combining_step_is_refused(self):
        assert _core._folds(self.m.ordered) is None
        assert _core._dependents(self.m.ordered, [0]) == (1,)
        with pytest.raises(ps.GradientError, match="'ordered': its body is a combining step"):
            _core._adjoint(self.m.ordered, [0], [1], 1)


class TestActivity:
    def test_only_what_is_needed_is_asked_for(self):
        k = compiled(STANDARD, "o = c * x + g[position() + 1];")
        assert needs_of(k, [2, 3], [3]) == ["seed o", "gradient g"]
        assert needs_of(k, [1], [3]) == ["value c", "seed o", "gradient x"]
        assert needs_of(k, [3], [3]) == []

    def test_dependents(self):
        k = compiled(
            "float x<>, out float a<>, out float b<>, out int c<>, out int d<>, vout float v<>",
            "a = floor(x) + (x > 0); b = -x; c = x; d = as_int(x) + 1; v = x; push(v);",
        )
        assert _core._dependents(k, [0]) == (2, 4, 5)

    def test_nothing_is_printed_or_asserted_again(self, capsys):
        k = compiled("double x<>, out double o<>", 'assert(x < 0); printf("%g", x); o = x * x;')
        assert slopes(k, [3.0])[0] == 6
        assert not capsys.readouterr().out

    @pytest.mark.parametrize(
        ("statement", "cause"),
        [
            ("t = as_float(as_int(x) & -256);", "a bit cast has no rule"),
            ("t = as_int(x);", "a bit cast has no rule"),
            ("t = atomic_add(s[0], x);", "the value that this atomic returns"),
            ("t = x * atomic_add(n[0], 1);", "the value that this atomic returned"),
            ("t = atomic_cas(s[0], 0, x);", "compare-and-swap has no rule"),
            ("s[0] *= x; t = s[0];", "compare-and-swap has no rule"),
            ("for (int j = 0; j < 9; j++) atomic_max(s[0], x); t = s[0];", "one write"),
            ("if (x > s[0]) { s[0] = x; t = x; }", "values that this atomic changes"),
            ("for (int j = 0; j < n[1]; j++) t = s[position()] *= x;", "then overwritten"),
        ],
    )
    def test_no_rule_matters_only_on_the_way_to_a_seed(self, statement, cause):
        k = compiled(
            "float x<>, out float o<>, out float t<>, out float s[], out int n[]",
            f"o = x * x;\n{statement}",
        )
        assert needs_of(k, [0], [1]) == ["value x", "seed o", "gradient x"]
        with pytest.raises(ps.GradientError, match=f":2:.*cannot differentiate 'k': .*{cause}"):
            _core._adjoint(k, [0], [1, 2], 1)

    def test_a_vout_is_refused(self):
        k = compiled("float x<>, out float o<>, vout float v<>", "o = x; v = x;\npush(v);")
        assert needs_of(k, [0], [1]) == ["seed o", "gradient x"]
        with pytest.raises(ps.GradientError, match=r":2:.*a vout has no rule"):
            _core._adjoint(k, [0], [2], 1)

    def test_bits_from_another_kernel_are_refused(self):
        k = compiled("int bits<>, out float o<>", "o = bits;")
        with pytest.raises(ps.GradientError, match="'bits' holds the bits of floats"):
            _core._adjoint(k, [0], [1], 1)

    def test_an_adjoint_has_no_adjoint(self):
        step = _core._adjoint(standard("arithmetic"), [1], [3], 1)[0][0]
        with pytest.raises(ps.GradientError, match="a gradient of a gradient"):
            _core._adjoint(step, [0], [len(step._parameters) - 1], 1)
