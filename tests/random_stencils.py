"""Random chains of stencils, time loops and row reductions, for random_programs.py to compare.

Each class is a kind of program. It makes every choice from its seed, and writes its own kernels. A
twist has other data and constants, and other sizes.
"""

import functools
import random
import re

import numpy as np

import pystream as ps

EXTENTS = {
    1: [[1, 2, 7, 100, 1031, 40_003]],
    2: [[1, 3, 18, 64, 131], [2, 5, 37, 128, 301]],
    3: [[1, 4, 9, 35], [3, 8, 21], [2, 16, 19, 70]],
}


@functools.cache
def compiled(source, optimize, checked=False):
    return ps.compile(source, optimize=optimize, checked=checked).f


class GridProgram:
    def __init__(self, seed, length, optimize=True, twist=0):
        self.random, self.length, self.optimize = random.Random(seed), length, optimize
        self.numbers = np.random.default_rng([seed, twist])
        self.rank = self.random.choice([1, 2, 2, 2, 3])
        self.shape = tuple(self.random.choice(sizes) + twist for sizes in EXTENTS[self.rank])
        self.type = self.random.choice(["float", "float", "double"])
        if not ps.device().supports_double:
            self.type = "float"
        self.dtype = {"float": "float32", "double": "float64"}[self.type]
        self.inputs = [self.upload(self.shape) for _ in range(3)]
        self.kept = []

    def upload(self, shape):
        return ps.stream(self.numbers.uniform(-4, 4, shape).astype(self.dtype))

    def chance(self, probability):
        return self.random.random() < probability

    def subscript(self, name, axis, reach, is_odd):
        at = f"p{axis} + {self.random.randint(*reach)}"
        if not is_odd or self.chance(0.6):
            return at
        extent = f"extent({name}, {axis})"
        other = f"p{self.random.randrange(self.rank)}"
        return self.random.choice(
            [
                f"({at} + 3 * {extent}) % {extent}",
                f"min({at}, {extent} - 1)",
                f"max({at}, 1)",
                f"clamp({at}, 0, {extent} - 1)",
                f"p{axis} + {at}",
                f"2 * {at}",
                f"{extent} - 1 - p{axis}",
                f"{at} + (c > 0)",
                f"({at}) / 2",
                other,
                "1",
            ]
        )

    def taps(self, name, reach, is_odd):
        """Statements that add some of a gather's elements to `sum`."""
        if self.chance(0.2):
            axes = self.random.sample(range(self.rank), self.random.randint(1, min(2, self.rank)))
            last = "radius" if is_odd and self.chance(0.3) else min(reach[1], 1)
            loops = "".join(f"for (int d{a} = {reach[0]}; d{a} <= {last}; d{a}++) " for a in axes)
            at = "".join(f"[p{a} + d{a}]" if a in axes else f"[p{a}]" for a in range(self.rank))
            weight = self.random.choice(["0.25f", f"w[d{axes[0]} + 2]", "w[(c > 0) + 1]"])
            array = "float w[5] = {0.1f, 0.2f, c, 0.4f, -0.3f};"
            return f"{{ {array} {loops}sum = sum * 0.5f + {name}{at} * {weight}; }}"
        terms = []
        for _ in range(self.random.randint(1, 4)):
            moving = self.random.sample(range(self.rank), self.random.randint(1, self.rank))
            at = "".join(
                f"[{self.subscript(name, a, reach, is_odd) if a in moving else f'p{a}'}]"
                for a in range(self.rank)
            )
            terms.append(f"{self.random.uniform(-0.4, 0.4):.3f}f * {name}{at}")
        return f"sum += {' + '.join(terms)};"

    def stencil(self, gathers, reach=None, is_odd=False, has_input=False, updates=False):
        """A kernel of a constant, a radius, the gathers, perhaps a stream, and an output."""
        reach = reach or self.random.choice([(-1, 1), (-1, 1), (-2, 2), (0, 1), (-1, 0)])
        names = [f"g{i}" for i in range(gathers)]
        params = [f"{self.type} {name}{'[]' * self.rank}" for name in names]
        params += [f"{self.type} x<>"] * has_input
        body = " ".join(self.taps(name, reach, is_odd) for name in names)
        if self.chance(0.3):
            edge = " || ".join(f"p{a} < 1 || p{a} >= extent(g0, {a}) - 1" for a in range(self.rank))
            centre = "g0" + "".join(f"[p{a}]" for a in range(self.rank))
            border = self.random.choice([f"sum = {centre};", "sum = c;", "return;"])
            body = f"if ({edge}) {{ {border} }} else {{ {body} }}"
        result = self.random.choice(
            ["sum", "sum + c", "sum * c", "sum > c ? sum : 0", "sqrt(abs(sum))", "sin(sum)"]
            + [f"sum + p{self.rank - 1} % 3", "sum + position() % 2"][: 1 + is_odd]
        )
        result = f"({result}){' + 0.5f * x' * has_input}{' + 0.5f * r' * updates}"
        positions = ", ".join(f"p{a} = position({a})" for a in range(self.rank))
        source = f"""
            kernel void f(float c, int radius, {", ".join(params)}, out {self.type} r<>) {{
                int {positions};
                {self.type} sum = 0;
                {body}
                r = {result};
            }}"""
        return compiled(source, self.optimize, checked=is_odd and self.chance(0.15))

    def constants(self):
        return self.numbers.uniform(-1, 1), 1

    def inner_domain(self):
        choices = [slice(1, -1)] * 3 + [slice(1, None), slice(None, -1), slice(None), slice(2, -2)]
        if self.chance(0.1):
            choices.append(slice(None, None, 2))
        return tuple(self.random.choice(choices) for _ in range(self.rank))

    def outcome(self, decorator):
        """As in random_programs.py. Of a fault, only the fact is certain."""
        try:
            decorator(self.run)()
            ps.sync()
        except ps.BoundsError as error:
            assert re.search("in f", str(error))
            return ["faulted"], []
        return [stream.numpy() for stream in self.kept + self.inputs], []


class Stencils(GridProgram):
    """A pipeline whose intermediates are read through gathers and shifted views."""

    def pick(self):
        return self.made[-1] if self.chance(0.65) else self.random.choice(self.made)

    def window(self, stream, shape):
        """A view of that shape, which is no larger than the stream's."""
        starts = [self.random.randint(0, 3) for _ in shape]
        starts = [min(s, n - m) for s, n, m in zip(starts, stream.shape, shape, strict=True)]
        return stream[tuple(slice(s, s + m) for s, m in zip(starts, shape, strict=True))]

    def shrunk(self, streams):
        least = np.min([stream.shape for stream in streams], axis=0)
        return tuple(max(1, int(n) - self.random.choice([0, 1, 2, 2])) for n in least)

    def step_gather(self):
        gathers = [self.pick() for _ in range(self.random.choice([1, 1, 1, 2]))]
        if self.chance(0.15):
            gathers[0] = self.window(gathers[0], self.shrunk(gathers))
        inputs = [self.pick()] * self.chance(0.25)
        shape, reach = (inputs or gathers)[0].shape, None
        if self.chance(0.25):
            shape, reach = self.shrunk(gathers + inputs), (0, 2)
            inputs = [self.window(stream, shape) for stream in inputs]
        elif not inputs and self.chance(0.15):
            shape = tuple(self.random.choice([n + 1, n + 3, (n + 1) // 2]) for n in shape)
        updates = self.chance(0.1)
        kernel = self.stencil(len(gathers), reach, self.chance(0.3), bool(inputs), updates)
        call = functools.partial(kernel, *self.constants(), *gathers, *inputs)
        if not updates and self.chance(0.7):
            return call(domain=shape)
        return call(self.output(shape), domain=self.inner_domain())

    def output(self, shape):
        alike = [stream for stream in self.made if stream.shape == shape]
        if alike and self.chance(0.6):
            stream = self.random.choice(alike)
            return stream if self.chance(0.4) else stream.copy()
        return ps.full(shape, 1.5, self.dtype)

    def step_slices(self):
        streams = [self.pick()] * self.random.randint(1, 3) + [self.pick()]
        shape = self.shrunk(streams)
        total = self.window(streams[0], shape) * 0.3
        for stream in streams[1:]:
            total = total * 0.5 - self.window(stream, shape) * 0.25
        return total

    def step_pointwise(self):
        stream = self.pick()
        return self.random.choice(
            [
                lambda: stream * stream * 0.125,
                lambda: stream.astype("float16").astype(self.dtype),
                lambda: stream - stream[:1],
                lambda: stream + (stream * 0.5)[..., :1],
                lambda: (stream + 1)[::2] * 0.5,
                lambda: stream + (stream * 0.5)[::-1],
                lambda: (stream * 2).T + 1,
                lambda: (stream * 2)[0] + stream,
            ]
        )()

    def step_assign(self):
        stream = self.pick()
        shape = self.shrunk([stream])
        target = self.output(stream.shape)
        self.window(target, shape).set(self.window(stream, shape) * 0.5)
        return target

    def step_vectors(self):
        axes, t = "[]" * self.rank, self.type
        here = "".join(f"[position({a})]" for a in range(self.rank))
        there = here.replace(")]", ") + 1]", 1)
        split = f"kernel void f({t} g{axes}, out {t}2 r<>) {{ r.x = g{here}; r.y = g{there}; }}"
        join = f"kernel void f({t}2 g{axes}, out {t} r<>) {{ r = g{there}.y - g{here}.x / 2; }}"
        stream = self.pick()
        pairs = compiled(split, self.optimize)(stream, domain=stream.shape)
        if self.chance(0.3):
            return pairs[..., 1] - pairs[..., 0]
        return compiled(join, self.optimize)(pairs, domain=stream.shape)

    STEPS = [step_gather] * 6 + [step_slices, step_pointwise] * 2 + [step_assign, step_vectors]

    def run(self):
        self.made = self.inputs[:2]
        for _ in range(self.random.randint(2, max(2, self.length // 2))):
            self.made.append(self.random.choice(self.STEPS)(self))
        self.kept = [stream for stream in self.made[2:-1] if self.chance(0.1)]
        last, self.made = [self.made[-1]], None
        if self.chance(0.1):
            self.inputs[0].fill(0.5)
        if self.chance(0.15):
            self.kept.append(ps.stream(np.array([(last.pop() * 2).max()])))
        elif self.chance(0.15):
            self.kept.append(last.pop().max(axis=self.random.randrange(self.rank), keepdims=True))
        self.kept.extend(last)


class Steps(GridProgram):
    """A time loop over stencils."""

    def sweep(self, gathers, **options):
        """A kernel and its keyword arguments, for an output that is passed."""
        kernel = self.stencil(gathers, is_odd=self.chance(0.1), **options)
        return kernel, {"domain": self.inner_domain()} if self.chance(0.6) else {}

    def loop_swapping(self, a, b, fixed):
        has_input = self.chance(0.3)
        kernel, options = self.sweep(1, has_input=has_input, updates=self.chance(0.3))
        while True:
            kernel(*self.step_constants(), a, *[fixed] * has_input, b, **options)
            a, b = b, a
            yield a, b

    def loop_making(self, a, _, fixed):
        gathers = self.random.choice([1, 1, 2])
        kernels = [self.stencil(gathers) for _ in range(self.random.choice([1, 1, 2]))]
        while True:
            for kernel in kernels:
                a = kernel(*self.step_constants(), *[a, fixed][:gathers], domain=self.shape)
            yield (a,)

    def loop_fields(self, *fields):
        fields, sweeps = fields[: self.random.randint(2, 3)], []
        for field in fields:
            others = [other for other in fields if other is not field]
            others = self.random.sample(others, self.random.randint(1, len(others)))
            sweeps.append((*self.sweep(len(others), updates=self.chance(0.8)), others, field))
        while True:
            for kernel, options, others, field in sweeps:
                kernel(*self.step_constants(), *others, field, **options)
            yield fields

    def loop_leapfrog(self, old, now, new):
        kernel, options = self.sweep(1, has_input=True)
        while True:
            kernel(*self.step_constants(), now, old, new, **options)
            old, now, new = now, new, old
            yield old, now

    def loop_slices(self, a, b, _):
        inner = (slice(1, -1),) * self.rank
        sides = [slice(None, -2), slice(1, -1), slice(2, None)]
        views = [tuple(self.random.choice(sides) for _ in inner) for _ in range(3)]
        while True:
            b[inner] = 0.3 * (a[views[0]] + a[views[1]]) - 0.25 * a[views[2]]
            a, b = b, a
            yield a, b

    def step_constants(self):
        return self.constants() if self.varies else (0.25, 1)

    LOOPS = [loop_swapping, loop_making, loop_fields] * 2 + [loop_leapfrog, loop_slices]

    def run(self):
        self.varies = self.chance(0.5)
        fields = [stream.copy() if self.chance(0.7) else stream for stream in self.inputs]
        loop = self.random.choice(self.LOOPS)(self, *fields)
        del fields
        steps = self.random.choice([2, 3, 8, 9, 13, 22, 41, 70])
        interruption = self.random.randrange(3 * steps)
        for step in range(steps - 1):
            state = next(loop)
            if step == interruption:
                self.kept.append(state[0].copy())
            del state
        self.kept.extend(next(loop)[: self.random.randint(1, 3)])


class Rows(GridProgram):
    """Reductions along an axis, and kernels that use their results.

    What is summed is small whole numbers, so the grouping of the terms cannot matter.
    """

    SHAPES = [(1, 1), (3, 5), (70, 16), (33, 100), (9, 1000), (5, 1024), (2, 4099), (3, 20_001)]
    SHAPES += [(300, 3), (4, 7, 33), (2, 3, 256), (517,)]
    REDUCTIONS = [
        "reduce void f(T x<>, reduce T s<>) { s += floor(clamp(x, -9.0f, 9.0f)); }",
        "reduce void f(T x<>, reduce T s<>) { s = max(s, x); }",
        "reduce void f(T x<>, reduce T s<>) { s = min(s, x * x); }",
        "reduce void f(T x<>, reduce T s<>) { s += floor(4 * exp(-abs(x))); }",
        "reduce void f(T x<>, reduce T s<>) { s += x > 0 ? position(-1) % 3 : 1; }",
        "reduce void f(T x<>, reduce T s<>) { if (x > 0) s = x; }",
    ]
    USES = [
        "kernel void f(T x<>, T s<>, out T r<>) { r = x - s; }",
        "kernel void f(T x<>, T s<>, out T r<>) { r = exp(-abs(x - s)); }",
        "kernel void f(T x<>, T s<>, out T r<>) { r = x / (1 + abs(s)) + position(-1) % 2; }",
        "kernel void f(T x<>, T s<>, out T r<>) { if (x < s) r = x * rsqrt(1 + s * s); }",
    ]

    def __init__(self, seed, length, optimize=True, twist=0):
        super().__init__(seed, length, optimize, twist)
        self.shape = tuple(n + twist for n in self.random.choice(self.SHAPES))
        self.inputs = [self.upload(self.shape), self.upload(self.shape[-1:])]

    def kernel(self, sources):
        return compiled(self.random.choice(sources).replace("T", self.type), self.optimize)

    def statistic(self, x, axis):
        result = self.kernel(self.REDUCTIONS)(x, axis=axis)
        if self.chance(0.2):
            self.kept.append(result)
        if self.chance(0.3):
            result = result * 0.5 + 1
        return result.reshape(*x.shape[:axis], 1, *x.shape[axis + 1 :])

    def run(self):
        x, weights = self.inputs
        x = self.random.choice([x, x, x, x[..., ::-1], x[::2], x.T if x.ndim == 1 else x * 0.5])
        last = x.ndim - 1
        for _ in range(self.random.randint(1, 3)):
            axis = last if self.chance(0.85) else self.random.randrange(x.ndim)
            source, statistics = x, [self.statistic(x, axis) for _ in range(1 + self.chance(0.3))]
            while statistics:
                output = x if self.chance(0.1) else None
                x = self.kernel(self.USES)(x, statistics.pop(), output)
            x = self.random.choice([lambda x: x] * 3 + [weights.__mul__, source.__add__])(x)
            if self.chance(0.15):
                self.kept.append(x)
        self.kept.append(self.statistic(x, last) if self.chance(0.2) else x)
