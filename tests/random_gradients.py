"""Random programs in double, whose gradients are compared with finite differences.

They have views, updates in place, scopes, fusion and checkpoints. To run more than the tests do:

    python -m tests.random_gradients --seeds 0:500

A failure is cut down to the steps that it needs. For single kernels, see random_kernels.
"""

import argparse
import functools
import random
import sys

import numpy as np

import pystream as ps

SOURCE = """
typedef struct { double mass; int kind; double2 at; } Body;
kernel void mix(double a, double x<>, double y<>, out double r<>) { r = sin(a * x) + y * cos(x); }
kernel void add(double x<>, double y<>, out double r<>) { r = x + y / 2; }
kernel void if_positive(double x<>, out double r<>) { if (x > 0.1) r = tanh(r * x) + sqrt(x); }
kernel void shrink(double x<>, out double r<>) {
    r = x;
    while (abs(r) > 0.37) r = 0.6 * sin(r);
}
kernel void split(double x<>, out double a<>, out double b<>) { a = sin(x); b = cos(x) + b / 2; }
kernel void blur(double g[][], double x<>, out double r<>) {
    int2 at = instance().xy;
    r = tanh(g[at + int2(1, 0)] * g[at - int2(0, 1)] + x);
}
kernel void diffuse(double k, double g[][], out double r<>) {
    int2 at = instance().xy;
    r = g[at] + k / 8 * (g[at + int2(0, 1)] + g[at - int2(1, 0)] - 2 * g[at]);
}
kernel void deposit(double x<>, out double s[][]) {
    s[position(0) / 2][(int)(abs(x) * 2.9) % extent(s, 1)] += sin(x);
}
kernel void mirror(double x<>, out double s[][]) {
    if (x < 0.7) s[extent(s, 0) - 1 - position(0)][position(1)] = x * cos(x);
}
kernel void running(double row<>[], out double r<>[]) {
    double state = 0;
    for (int i = 0; i < extent(row, 0); i++) r[i] = state = sin(state + row[i]);
}
kernel void to_body(double x<>, out Body b<>) { b.mass = x; b.kind = 2; b.at = double2(x * x, 1); }
kernel void from_body(Body b<>, out double r<>) { r = sin(b.mass * b.kind + b.at.x * b.at.y); }
kernel void turn(double x<>, double y<>, out double complex z<>) { z = x * cexp(I * y); }
reduce void total(double x<>, reduce double s<>) { s += x; }
reduce void inner(double x<>, double y<>, reduce double s<>) { s += sin(x * y); }
reduce void largest(double x<>, reduce double s<>) { s = max(s, x); }
reduce void product(double x<>, reduce double s<>) { s *= 1 + sin(x) / 4; }
"""
SHAPES = [(1, 1), (4, 4), (6, 6), (2, 18)]
DOMAINS = [np.s_[1:, :], np.s_[:, ::2], np.s_[::-1, :], np.s_[:, 1:-1]]


@functools.cache
def kernels():
    return ps.compile(SOURCE)


class Steps:
    """Changes a list of streams of one shape. Its choices come from seeds, never from data."""

    def __init__(self, streams, number):
        self.streams, self.number, self.k = list(streams), number, kernels()
        self.shape, self.random, self.names = streams[0].shape, random.Random(), []

    def run(self, seeds):
        for seed in seeds:
            self.random.seed(seed)
            step = self.random.choice(self.STEPS)
            self.names.append(step.__name__)
            step(self)
        return tuple(self.streams)

    def chance(self, probability):
        return self.random.random() < probability

    def one_of(self, *functions):
        return self.random.choice(functions)()

    def array(self):
        return np.random.default_rng(self.random.getrandbits(32)).uniform(-1, 1, self.shape)

    def stream(self):
        """Often the latest, and often for the last time, which makes it a temporary."""
        index = -1 if self.chance(0.5) else self.random.randrange(len(self.streams))
        is_last_use = len(self.streams) > 2 and self.chance(0.4)
        return self.streams.pop(index) if is_last_use else self.streams[index]

    def view(self):
        s = self.stream()
        views = [s[::-1], s[:, ::-1], s.T if s.T.shape == s.shape else s[...]]
        return s if self.chance(0.7) else self.random.choice(views)

    def operand(self):
        """Anything that broadcasts to the shape."""
        if self.chance(0.6):
            return self.view()
        s = self.stream()
        return self.random.choice([s[0], s[:, :1], s[-1, 0, ...], self.array(), 1.25, self.number])

    def constant(self):
        return self.random.choice([self.number, self.number, 0.7, self.stream()[0, -1, ...]])

    def call(self, kernel, *inputs):
        options = {"domain": self.random.choice(DOMAINS)} if self.chance(0.15) else {}
        output = None
        if self.chance(0.4):
            output = self.one_of(self.view, lambda: inputs[-1], lambda: ps.stream(self.array()))
        self.streams.append(kernel(*inputs, output, **options))

    def step_map(self):
        self.one_of(
            lambda: self.call(self.k.mix, self.constant(), self.operand(), self.view()),
            lambda: self.call(self.k.add, self.operand(), self.view()),
            lambda: self.call(self.k.if_positive, self.view()),
            lambda: self.call(self.k.shrink, self.view()),
            lambda: self.call(self.k.blur, self.view(), self.view()),
            lambda: self.streams.append(self.k.running(self.view(), ps.stream(self.array()))),
            lambda: self.streams.extend(self.k.split(self.view(), None, self.view())),
        )

    def step_resized(self):
        smaller = self.stream()[::2, ::3]
        self.streams.append(self.k.add(smaller, self.view(), resize=True))

    def step_scatter(self):
        self.streams.append(self.random.choice([self.k.deposit, self.k.mirror])(*self.two()))

    def two(self):
        return self.view(), self.view()

    def step_swaps(self):
        a, b = self.stream(), self.one_of(self.stream, lambda: ps.stream(self.array()))
        domain = self.random.choice([None, np.s_[:, 1:-1]])
        for _ in range(self.random.randint(2, 7)):
            self.k.diffuse(self.number, a, b, domain=domain)
            a, b = b, a
        self.streams.append(a)

    def step_fold(self):
        options = self.random.choice(
            [{}, {"axis": 0}, {"axis": 1, "keepdims": True}, {"axis": (0, 1)}, {"initial": 0.5}]
        )
        folded = self.one_of(
            lambda: self.k.total(self.view(), **options) / 8,
            lambda: self.k.inner(self.view(), self.operand(), **options),
            lambda: self.k.largest(self.view(), **options),
            lambda: self.k.product(self.view(), **options),
            lambda: self.k.total(self.view(), domain=DOMAINS[1]) / 8,
            lambda: self.k.total(self.view(), self.view()[:1]) / 4,
            lambda: self.k.total.scan(self.view(), axis=self.random.choice([0, 1])) / 4,
            lambda: self.k.total.scan(self.view()).reshape(self.shape) / 8,
        )
        self.call(self.k.add, folded, self.view())

    def step_operator(self):
        a, b = self.view(), self.operand()
        result = self.one_of(
            lambda: np.tanh(a * b),
            lambda: b - a,
            lambda: b / (2 + a * a),
            lambda: np.where(a > 0.3, -a, b),
            lambda: np.maximum(a, b * 0.9 + 0.013),
            lambda: np.multiply(np.sin(a), b, out=self.view()),
            lambda: a.__iadd__(b),
            lambda: a.__imul__(np.cos(b)),
        )
        self.streams.append(result)

    def step_library(self):
        a, axis = self.view(), self.random.choice([0, 1])
        rows = np.array([self.random.randrange(self.shape[axis]) for _ in range(self.shape[axis])])
        result = self.one_of(
            lambda: np.sin(a @ (self.view().T @ self.view()) / 8),
            lambda: ps.lib.take(a, rows, axis=axis),
            lambda: ps.lib.cumsum(a, axis=axis) / 4,
            lambda: ps.lib.sort(a, axis=axis),
            lambda: a - ps.lib.mean(a, axis=axis, keepdims=True) / 2,
            lambda: a - ps.lib.min(self.view(), axis=axis, keepdims=True) / 2,
            lambda: np.sin(ps.lib.convolve2d(a, self.view()[:2, :3], mode="same")),
        )
        self.streams.append(result)

    def step_other_type(self):
        if self.chance(0.5):
            z = self.k.turn(*self.two())
            self.streams.append(self.one_of(lambda: z.imag.copy(), lambda: np.sin((z * z).real)))
            return
        bodies = self.k.to_body(self.view())
        if self.chance(0.6):
            field = self.random.choice([bodies["mass"], bodies["at"][..., 1]])
            self.k.if_positive(self.view(), field)
        self.streams.append(self.k.from_body(bodies))

    def step_method(self):
        s = self.random.choice(self.streams)
        self.one_of(
            lambda: self.streams.append(self.view().copy()),
            lambda: self.streams.append(ps.stream(self.view())),
            lambda: self.streams.append(self.view().copy().reshape(-1)[::-1].reshape(self.shape)),
            lambda: s[::2].fill(-0.75),
            lambda: s.set(self.operand()),
            lambda: s.__setitem__(np.s_[:, 1:], self.view()[:, :-1]),
            lambda: s.__setitem__((0, 0), self.number),
        )

    def step_reused_array(self):
        array = self.array()
        self.streams.append(self.k.mix(self.number, array, self.view()))
        array[...] = np.nan

    def step_lifetime(self):
        if self.chance(0.5):
            with self.k.mix(self.number, *self.two()) as scratch:
                self.streams.append(self.k.shrink(scratch))
            return
        a = self.random.choice(self.streams)
        with ps.scope() as scope:
            inner = self.k.mix(self.number, a, a)
            self.streams.append(scope.keep(self.k.blur(inner, inner)))

    def step_wrapped(self):
        """Some steps in a function of their own, which may update its arguments."""
        seeds = [self.random.random() for _ in range(self.random.randint(1, 3))]

        def function(number, *streams):
            return Steps(streams, number).run(seeds)

        wrap = self.random.choice([ps.fuse, ps.checkpoint])
        self.names.append(wrap.__name__)
        self.streams.extend(wrap(function)(self.number, *self.two())[-2:])

    STEPS = (
        [step_map] * 6
        + [step_fold, step_operator, step_method, step_wrapped, step_library, step_scatter] * 2
        + [step_resized, step_swaps, step_other_type, step_reused_array, step_lifetime]
    )


def _as_vector(values):
    return np.concatenate([np.asarray(value).ravel() for value in values])


def _by_vjp(program, given, weights):
    """The values of the arguments and results afterwards, and the weighted results' gradients."""
    results, pullback = ps.vjp(program, *given)
    values = _as_vector([*given[1:], *results])
    for stream in (*given[1:], *results):
        stream.fill(np.nan)  # The way back must not need them.
    return values, pullback(tuple(map(ps.stream, weights)))


def _by_grad(program, given, weights):
    """The same, with both ways fused together."""

    def loss(*arguments):
        results = program(*arguments)
        return sum((r * w).sum() for r, w in zip(results, weights, strict=True)), results

    gradients, results = ps.grad(loss, (0, 1, 2), has_aux=True)(*given)
    return _as_vector([*given[1:], *results]), gradients


def _difference(seed, seeds, names):
    """What is wrong with the program that has these steps, or None. It fills in their names."""
    numbers = np.random.default_rng(seed)
    shape = SHAPES[seed % len(SHAPES)]
    point = [numbers.uniform(0.3, 0.9), *numbers.uniform(-1.5, 1.5, (2, *shape))]

    def program(number, x, y):
        steps = Steps([x, y, ps.full(shape, 0.4)], number)
        steps.names = names
        names.clear()
        return (x, y, *steps.run(seeds))

    def arguments(direction=(0, 0, 0), step=0):
        number, *arrays = (at + step * along for at, along in zip(point, direction, strict=True))
        return float(number), *map(ps.stream, arrays)

    given, plain = arguments(), program(*arguments())
    weights = [numbers.normal(size=shape) for _ in plain]
    wrapped = ps.checkpoint(program) if seed % 3 == 0 else program
    values, gradients = (_by_grad if seed % 5 < 2 else _by_vjp)(wrapped, given, weights)
    if not np.allclose(values, _as_vector([*plain[:2], *plain])):
        return "the values differ from the plain run's"
    for index, gradient in enumerate(gradients):
        direction = [numbers.normal(size=np.shape(at)) * (i == index) for i, at in enumerate(point)]
        found = np.sum(np.asarray(gradient) * direction[index])
        # A kink may lie within the longer step.
        for step in 1e-6, 1e-8:
            ahead, behind = (_as_vector(program(*arguments(direction, h))) for h in (step, -step))
            terms = _as_vector(weights) * (ahead - behind) / (2 * step)
            if abs(found - terms.sum()) < 1e-5 * (1 + np.linalg.norm(terms)):
                break
        else:
            return f"along argument {index} the slope is {found}, not {terms.sum()}"
    return None


def _failure(seed, seeds):
    names, live = [], ps.device().memory().live
    try:
        found = _difference(seed, seeds, names)
    except ps.Error as error:
        found = f"{type(error).__name__}: {error}"
    if not found and ps.device().memory().live != live:
        found = "memory is left behind"
    return found and f"seed {seed}, with {', '.join(names)}: {found}"


def try_seed(seed, length=8):
    """None if the gradients are right; otherwise a report on as few steps as still fail."""
    rng = random.Random(seed)
    seeds = [rng.random() for _ in range(length)]
    report = _failure(seed, seeds)
    for index in reversed(range(length) if report else ()):
        fewer = seeds[:index] + seeds[index + 1 :]
        if found := _failure(seed, fewer):
            seeds, report = fewer, found
    return report


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", default="0:100", help="first:end")
    parser.add_argument("--length", type=int, default=8, help="steps in a program")
    parser.add_argument("--schedule", choices=["cpu", "gpu", "gpu-portable"])
    options = parser.parse_args()
    ps.device()._schedule = options.schedule or ps.device()._schedule
    seeds, failures = range(*map(int, options.seeds.split(":"))), 0
    for seed in seeds:
        if report := try_seed(seed, options.length):
            print(report, flush=True)
            failures += 1
    print(f"{failures} of {len(seeds)} programs failed")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
