"""Kernels that the tests of gradients share, and a comparison with finite differences."""

import numpy as np
import pytest

import pystream as ps

m = ps.compile("""
struct Body { double2 at; int tag; double mass; };
struct Law { double gain; int power; double2 shift; fixed share; };

kernel void square(double x<>, out double r<>) { r = x * x; }
kernel void times(double x<>, double y<>, out double r<>) { r = x * y; }
kernel void plus(double x<>, double y<>, out double r<>) { r = x + y; }
kernel void scale(double k, double x<>, out double r<>) { r = k * sin(x); }
kernel void scale_floats(float k, float x<>, out float r<>) { r = k * x * x; }
kernel void count(int n, double x<>, out double r<>) { r = n * x; }
kernel void tilt(double2 by, double x<>, out double r<>) { r = by.x * x + by.y * by.y; }
kernel void obey(Law law, double x<>, out double r<>) {
    r = law.gain * law.power * x * law.shift.y + law.shift.x * law.share;
}
kernel void grow(double x<>, out double r<>) { r = r * x + 1; }
kernel void where_large(double x<>, out double r<>) { if (x > 1) r = x * x; }
kernel void two(double x<>, out double a<>, out double b<>) { a = x * x; b = exp(x); }
kernel void placed(double x<>, out double r<>) { r = x * x * position(); }
kernel void step(double k, double u[], out double next<>) {
    long i = position();
    next = u[i] + k * sin(u[max(i - 1, 0)] - 2 * u[i] + u[min(i + 1, extent(u, 0) - 1)]);
}
kernel void mix_in(double x<>, double g[], out double r<>) { r = x * g[(position() + 1) % 4]; }
kernel void deposit(int at<>, double x<>, out double bins[]) { bins[at] += x * x; }
kernel void store(int at<>, double x<>, out double bins[]) { bins[at] = x * x; }
kernel void stretch(double x<>, out double s[], out double r<>) {
    s[position()] = s[position()] * x;
    r = s[position()] + x;
}
kernel void move(Body body<>, out Body moved<>) {
    moved.at = body.at * body.mass;
    moved.tag = body.tag + 1;
    moved.mass = body.mass * body.tag;
}
kernel void positives(double x<>, vout[1] double v<>) { if (x > 0) { v = x; push(v); } }
reduce void total(double x<>, reduce double s<>) { s += x; }
reduce void energy(double x<>, reduce double s<>, reduce int n<>) { s += x * x; n += 1; }
reduce void product(double x<>, reduce double p<>) { p *= x; }
reduce void peak(double x<>, reduce double p<>) { p = max(p, x * x); }
reduce void span(double x<>, reduce double2 s<>) { s.x = min(s.x, x); s.y += x * x; }
reduce void last(double x<>, reduce double r<>) { r = x; }
""")

needs_double = pytest.mark.skipif(not ps.device().supports_double, reason="needs double")


def numbers(*shape, seed=0):
    return np.random.default_rng(seed).uniform(0.5, 1.5, shape)


def weighed(result):
    """A sum in which each element counts differently."""
    if np.iscomplexobj(result):
        return weighed(result.real) - 2 * weighed(result.imag)
    return m.total(m.times(result, numbers(*np.shape(result), seed=99)))


def _placed(value):
    return ps.stream(value) if isinstance(value, np.ndarray) else value


def _real_parts(array):
    """Views of its floats, each with the sign of its slope in a gradient."""
    for name in array.dtype.names or ():
        yield from _real_parts(array[name])
    if array.dtype.kind in "fc":
        yield array.real, 1
    if array.dtype.kind == "c":
        yield array.imag, -1


def _differences(function, values, place):
    def at(array):
        changed = array if isinstance(values[place], np.ndarray) else array.item()
        return float(function(*map(_placed, [*values[:place], changed, *values[place + 1 :]])))

    array = np.array(values[place])
    slopes = np.zeros_like(array)
    for (part, sign), (slope, _) in zip(_real_parts(array), _real_parts(slopes), strict=True):
        for index in np.ndindex(part.shape):
            middle = part[index]
            part[index] = middle + 1e-6
            above = at(array)
            part[index] = middle - 1e-6
            slope[index] = sign * (above - at(array)) / 2e-6
            part[index] = middle
    return slopes


def check(function, *values):
    """Arrays are passed as streams, which must end as the plain call leaves them."""

    def loss(*args):
        return weighed(function(*args))

    plain, streams = [*map(_placed, values)], [*map(_placed, values)]
    value, gradients = ps.value_and_grad(loss, tuple(range(len(values))))(*streams)
    assert float(value) == pytest.approx(loss(*plain), rel=1e-12)
    for place, gradient in enumerate(gradients):
        assert type(gradient) is type(streams[place])
        expected, found = _differences(loss, values, place), np.asarray(gradient)
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        for (ours, _), (theirs, _) in zip(_real_parts(found), _real_parts(expected), strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-7 * (1 + abs(float(value))))
        np.testing.assert_array_equal(np.asarray(streams[place]), np.asarray(plain[place]))
