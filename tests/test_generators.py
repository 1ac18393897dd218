"""A generator that is passed by value must not give the same numbers twice."""

import numpy as np
import pytest

import pystream as ps

HELPERS = """
    #include "random.br"
    struct Ray { float length; Random rng; };
    struct Lcg { uint state; };
    struct Stack { int count, items[4]; };
    struct Body { float speed; };

    float u(Random r) { return random_uniform(r); }
    float passed_on(Random r) { return u(r); }
    float half_mended(out Random r) { return u(r); }
    float mended(out Random r) { return random_uniform(r); }
    float copied(const Ray ray) { Random r = ray.rng; return random_normal(r); }
    float scatter(Ray ray) { return ray.length * random_below(ray.rng, 9); }
    void travel(out Ray ray) { ray.length++; }
    Random skip(Random r) { random_bits(r); return r; }
    float keyed(Random r, int key) { r.sequence = key; return random_uniform(r); }
    void step_on(out int i) { i++; }

    uint next(out Lcg g) { return g.state = g.state * 1664525u + 1013904223u; }
    float own(Lcg g) { return next(g); }
    int pop(out Stack s) { return s.items[--s.count]; }
    int total(Stack s) { int sum = 0; while (s.count) sum += pop(s); return sum; }
    float speed_up(out Body b) { return b.speed += 1; }
    float predict(Body b) { return speed_up(b); }
    uint doubled(Lcg g) { g.state *= 2; return g.state; }
    uint mix(out uint x) { return x *= 747796405u; }
    uint hash(uint x) { return mix(x); }

    kernel void sound(out float o<>) { o = u(random_start(1, 2)); }
"""


def translate(body):
    source = f"""{HELPERS} kernel void k(int n, out float o<>) {{
        Random r = random_start(1, position()), many[4];
        Ray ray = {{1, r}}; Lcg g = {{n}}; Stack s = {{2, {{3, 4}}}}; Body b = {{1}};
        {body} }}"""
    return ps.compile(source, strict=False)


@pytest.mark.parametrize(
    "body",
    [
        "o = u(r) + u(r) + u(r);",
        "o = u(r); o += random_uniform(r);",
        "for (int i = 0; i < n; i++) o += u(r);",
        "while (u(r) < 0.5) o++;",
        "do { if (n) { o += u(r); continue; } break; } while (o < 3);",
        "switch (n) { case 0: o = u(r); case 1: o += u(r); }",
        "if (n) o = u(r); o += mended(r);",
        "o = passed_on(r) + passed_on(r);",
        "o = half_mended(r) + half_mended(r);",
        "o = copied(ray) + copied(ray);",
        "o = scatter(ray) + u(ray.rng);",
        "for (int i = 0; i < n; i++) { o += scatter(ray); travel(ray); }",
        "o = u(many[n]) + u(many[n]);",
        "skip(r); o = random_uniform(r);",
        "o = own(g) + own(g);",
    ],
)
def test_a_repeat_is_refused(body):
    module = translate(body)
    assert list(module.kernels) == ["sound"]
    with pytest.raises(ps.CompileError, match=r"would repeat the numbers.*'out"):
        module.k(1, domain=1)


@pytest.mark.parametrize(
    "body",
    [
        "o = u(r);",
        "o = random_uniform(r) + u(r);",
        "o = n ? u(r) : passed_on(r);",
        "if (n) o = u(r); else if (o) o = u(r); else o = mended(r);",
        "if (n) { o = u(r); return; } o = u(r);",
        "switch (n) { case 0: o = u(r); break; default: o = u(r); }",
        "for (;;) { o = u(r); break; }",
        "do { o = u(r); } while (0);",
        "for (int i = 0; i < n; i++) { Random each = random_start(1, i); o += u(each); }",
        "for (int i = 0; i < 4; i++) o += u(many[i]);",
        "for (int i = 0; i < 4; step_on(i)) o += u(many[i]);",
        "o = u(many[0]) + u(many[1]) + u(many[n++]) + u(many[n++]);",
        "for (int i = 0; i < n; i++) { o += u(r); r.sequence++; }",
        "r = skip(r); r = skip(r); o = u(r);",
        "o = keyed(r, 1) + keyed(r, 2);",
        "Random again = r; o = u(r) - u(again);",
        "o = total(s) + total(s) + predict(b) + predict(b);",
        "o = doubled(g) + doubled(g) + hash(n) + hash(n);",
    ],
)
def test_other_copies_are_as_in_c(body):
    assert not translate(body).errors


def test_the_advice_gives_three_numbers():
    source = """#include "random.br"
        float u(Random r) { return random_uniform(r); }
        kernel void k(out float3 o<>, out float3 direct<>) {
            Random r = random_start(1, position()), s = r;
            o = float3(u(r), u(r), u(r));
            direct = float3(random_uniform(s), random_uniform(s), random_uniform(s));
        }"""
    with pytest.raises(ps.CompileError, match="declare its parameter 'out Random r'"):
        ps.compile(source)
    drawn, direct = ps.compile(source.replace("(Random r", "(out Random r")).k(domain=5)
    np.testing.assert_array_equal(drawn, direct)
    assert len(np.unique(drawn)) == 15
