"""Random programs of kernel calls, each run plain and then fused, and compared bit for bit.

Only float sums may differ, and no program feeds one back. To run many more than the tests do:

    python -m tests.random_programs --seeds 0:500 --twists 4 --jobs 4

`--kind` chooses the programs of random_stencils.py instead.
"""

import argparse
import functools
import multiprocessing
import random
import re
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import pystream as ps

if __package__:
    from . import random_stencils
else:
    import random_stencils

FIRST = """
typedef struct { float mass; uchar kind; float3 place; } Body;
kernel void saxpy(float a, float x<>, float y<>, out float r<>) { r = a * x + y; }
kernel void product(float x<>, float y<>, out float r<>) { r = clamp(x * y, -50.0, 50.0); }
kernel void wave(float x<>, out float r<>) { r = sin(x) + exp(-abs(x)); }
kernel void split(float x<>, out float whole<>, out float rest<>) {
    whole = floor(x);
    rest = x - whole;
}
kernel void if_positive(float x<>, out float r<>) { if (x > 0) r += x; }
kernel void ramp(float x<>, out float r<>) { r = x + indexof(x).x - position(0) + position(); }
kernel void to_half(float x<>, out half r<>) { r = x / 3; }
kernel void to_fixed(float x<>, out fixed r<>) { r = frac(x); }
kernel void to_bool(float x<>, out bool r<>) { r = x > 0; }
kernel void to_body(float x<>, out Body b<>) { b.mass = x / 7; b.kind = x * 90; b.place.xz = x; }
kernel void blur(float g[][], float x<>, out float r<>) {
    int2 at = instance().xy;
    r = (g[at + int2(1, 0)] + g[at - int2(0, 1)] + x) / 3;
}
kernel void look_up(float x<>, out float r<>) {
    const float table[4] = {0.5, -1.5, 2.25, 3};
    float steps[3];
    for (int i = 0; i < 3; i++) steps[i] = x * i;
    r = table[(int)x & 3] + steps[(int)abs(x) % 3];
}
"""
SECOND = """
typedef struct { float mass; uchar kind; float3 place; } Body;
kernel void from_half(half x<>, out float r<>) { r = x * 3; }
kernel void from_fixed(fixed x<>, out float r<>) { r = x - 0.5; }
kernel void from_bool(bool x<>, out float r<>) { r = x ? 1.5 : -2; }
kernel void from_body(Body b<>, out float r<>) { r = b.mass + b.kind + dot(b.place, b.place) / 99; }
kernel void in_double(float x<>, out float r<>) { r = (double)x / 3 + 0.1; }
kernel void tally(float x<>, out int counts[]) { counts[(int)x & 7] += 1; }
kernel void stray(float x<>, out int counts[]) { counts[(int)abs(x)] += 1; }
kernel void keep(float x<>, vout[] float kept<>) { if (x > 0) { kept = x; push(kept); } }
reduce void total(float x<>, reduce float sum<>) { sum += x; }
reduce void checksum(float x<>, reduce int sum<>) { sum += x == x ? as_int(x) : 0; }
reduce void largest(float x<>, reduce float most<>) { most = max(most, x); }
reduce void last_positive(float x<>, reduce float last<>) { if (x > 0) last = x; }
"""
CHECKED = """
kernel void fetch(float g[][], float x<>, out float r<>) { r = g[0][(int)abs(x) / 2] - x; }
"""
SHAPES = [(1, 1), (5, 5), (3, 40), (18, 18), (37, 6)]


@functools.cache
def kernels(optimize=True):
    modules = [ps.compile(source, optimize=optimize) for source in (FIRST, SECOND)]
    modules.append(ps.compile(CHECKED, optimize=optimize, checked=True))
    return argparse.Namespace(**{n: k for module in modules for n, k in module.kernels.items()})


class Stop(Exception):
    pass


class Program:
    """Makes its choices as it runs, from the seed alone. `seen` is all that the host learns.

    A twist has other data and constants, and makes one choice the other way. Its flushes then
    differ only a little from those that the runtime remembers.
    """

    def __init__(self, seed, length, optimize=True, twist=0):
        self.random, self.length, self.k = random.Random(seed), length, kernels(optimize)
        self.numbers = np.random.default_rng([seed, twist])
        self.chances_to_twist = self.numbers.integers(1, 5 * length) if twist else 0
        self.shape = self.random.choice(SHAPES)
        self.streams = [ps.stream(self.array()) for _ in range(2)]
        self.kept = list(self.streams[: self.random.randint(0, 2)])
        self.seen, self.sums = [], []

    def array(self):
        return self.numbers.uniform(-4, 4, self.shape).astype("float32")

    def chance(self, probability):
        self.chances_to_twist -= 1
        return (self.random.random() < probability) != (self.chances_to_twist == 0)

    def stream(self):
        """Often the latest, and often for the last time, which makes it a temporary."""
        index = -1 if self.chance(0.5) else self.random.randrange(len(self.streams))
        is_last_use = len(self.streams) > 1 and self.chance(0.55)
        return self.streams.pop(index) if is_last_use else self.streams[index]

    def view(self):
        stream = self.stream()
        if self.chance(0.85):
            return stream
        is_square = self.shape[0] == self.shape[1]
        return self.random.choice(
            [stream[::-1], stream[:, ::-1], stream.T if is_square else stream]
        )

    def operand(self):
        """For a `<>` input beside one that gives the shape."""
        if self.chance(0.75):
            return self.view()
        choices = [lambda: self.stream()[0], lambda: self.stream()[:, :1], self.array, lambda: 1.25]
        return self.random.choice(choices)()

    def call(self, kernel, *inputs):
        options = {}
        if self.chance(0.1):
            options["domain"] = self.random.choice([np.s_[1:, :], np.s_[:, ::2], np.s_[::-1, :]])
        output = None
        if self.chance(0.25):
            output = self.random.choice([self.view, lambda: ps.full(self.shape, 2, "float32")])()
        elif self.chance(0.1) and isinstance(inputs[-1], ps.Stream) and inputs[-1].dtype == "f4":
            output = inputs[-1] if inputs[-1].shape == self.shape else None
        self.streams.append(kernel(*inputs, output, **options))

    def step_binary(self):
        if self.chance(0.6):
            self.call(self.k.saxpy, self.numbers.uniform(-1, 1), self.operand(), self.view())
        else:
            self.call(self.k.product, self.view(), self.operand())

    def step_unary(self):
        name = self.random.choice(["wave", "if_positive", "ramp", "look_up", "in_double"])
        self.call(getattr(self.k, name), self.view())

    def step_split(self):
        self.streams.extend(self.k.split(self.view()))

    def step_other_type(self):
        name = self.random.choice(["half", "fixed", "bool", "body"])
        other = getattr(self.k, f"to_{name}")(self.view())
        if name == "body" and self.chance(0.5):
            self.k.if_positive(self.view(), other["mass"])
        self.call(getattr(self.k, f"from_{name}"), other)
        if self.chance(0.2):
            self.kept.append(other)

    def step_flattened(self):
        flat = self.k.if_positive(self.stream().copy().reshape(-1))
        self.streams.append(flat.reshape(self.shape))

    def step_gather(self):
        self.call(self.k.blur if self.chance(0.7) else self.k.fetch, self.view(), self.view())

    def step_scatter(self):
        kernel = self.k.tally if self.chance(0.7) else self.k.stray
        self.kept.append(kernel(self.view(), ps.zeros(8, "int32")))

    def step_scalar(self):
        name = self.random.choice(["total", "checksum", "largest", "last_positive"])
        value = getattr(self.k, name)(self.view())
        (self.sums if name == "total" else self.seen).append(value)
        if name == "checksum" and value % 2:
            self.step_unary()

    def step_axis_fold(self):
        if self.chance(0.5):
            scale = self.k.largest(self.view(), axis=(0, 1))
            self.call(self.k.saxpy, scale, self.k.wave(self.view()), self.view())
            return
        source, axis = self.view(), self.random.choice([0, 1, (0, 1)])
        for kernel in self.random.sample(
            [self.k.checksum, self.k.largest, self.k.last_positive], 2
        ):
            self.kept.append(kernel(source, axis=axis))

    def step_scan_or_push(self):
        along_rows = functools.partial(self.k.largest.scan, axis=1)
        kernel = self.random.choice([self.k.checksum.scan, along_rows, self.k.keep, self.k.keep])
        self.kept.append(kernel(self.view()))

    def step_method(self):
        self.random.choice(
            [
                lambda: self.streams.append(self.view().copy()),
                lambda: self.streams.append(self.view().astype("float16").astype("float32")),
                lambda: self.random.choice(self.streams)[::2].fill(-0.75),
                lambda: self.random.choice(self.streams).set(self.operand()),
                lambda: self.streams.append(ps.stream(self.array())),
                lambda: self.streams.append(self.k.wave(self.view(), ps.empty(self.shape))),
            ]
        )()

    def step_read(self):
        if self.chance(0.5):
            self.seen.append(self.view().numpy())
        else:
            self.seen.append(self.k.saxpy(2, self.view(), self.view(), self.array()))

    def step_lifetime(self):
        if self.chance(0.4):
            self.kept.append(self.random.choice(self.streams))
            return
        with ps.scope() as scope:
            inner = self.k.if_positive(self.random.choice(self.streams))
            self.streams.append(scope.keep(self.k.product(inner, inner)))

    STEPS = (
        [step_binary] * 7
        + [step_unary] * 4
        + [step_other_type, step_gather, step_scalar, step_method] * 2
        + [step_split, step_flattened, step_scatter, step_axis_fold, step_scan_or_push]
        + [step_read, step_lifetime]
    )

    def attempt(self, action):
        """Which element faults first is open, but not which kernel and line, nor when."""
        try:
            action()
        except ps.BoundsError as error:
            self.seen.append(re.match(r".*?:\d+:\d+: in \w+", str(error))[0])

    def run(self):
        # With a seed for each step, a twist leaves the later ones their choices.
        for seed in [self.random.random() for _ in range(self.length)]:
            self.random.seed(seed)
            self.attempt(functools.partial(self.random.choice(self.STEPS), self))
        if self.chance(0.15):
            raise Stop

    def outcome(self, decorator):
        try:
            decorator(self.run)()
        except Stop:
            self.seen.append("stopped")
        self.attempt(ps.sync)
        self.seen.extend(stream.numpy() for stream in self.streams + self.kept)
        return self.seen, self.sums


KINDS = {
    "calls": Program,
    "stencils": random_stencils.Stencils,
    "steps": random_stencils.Steps,
    "rows": random_stencils.Rows,
}


def _bits(value):
    """A NaN's sign and payload are the driver's to choose."""
    value = np.asarray(value)
    if value.dtype.names:
        return [_bits(value[name]) for name in value.dtype.names]
    if value.dtype.kind == "f":
        value = np.where(np.isnan(value), np.nan, value).astype(value.dtype)
    return value.dtype, value.shape, value.tobytes()


def _compare(name, fused, plain):
    (seen, sums), (plain_seen, plain_sums) = fused, plain
    assert len(seen) == len(plain_seen), f"{name}: {len(seen)} results, not {len(plain_seen)}"
    for number, (got, expected) in enumerate(zip(seen, plain_seen, strict=True)):
        assert _bits(got) == _bits(expected), f"{name}, #{number}: {got} != {expected}"
    np.testing.assert_allclose(sums, plain_sums, rtol=1e-3, atol=0.05, err_msg=name)


def check(seed, length=8, optimize=True, twists=0, kind="calls"):
    live = ps.device().memory().live
    program = functools.partial(KINDS[kind], seed, length, optimize)
    plain = [program(twist).outcome(lambda function: function) for twist in range(twists + 1)]
    ps._core._tile_every_loop(kind == "steps" and seed % 2 == 0)
    try:
        for _ in range(2):  # The second round finds every command list in the cache.
            for twist, expected in enumerate(plain):
                _compare(f"seed {seed}, twist {twist}", program(twist).outcome(ps.fuse), expected)
    finally:
        ps._core._tile_every_loop(False)
    assert ps.device().memory().live == live, f"seed {seed} leaves memory behind"


def _try_seed(options, seed):
    ps.device()._schedule = options.schedule or ps.device()._schedule
    try:
        check(seed, options.length, not options.plain, options.twists, options.kind)
    except Exception as error:
        print(f"FAILED {seed}: {type(error).__name__}: {str(error)[:600]}", flush=True)
        return 1
    return 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", default="0:100", help="first:end")
    parser.add_argument("--kind", choices=KINDS, default="calls")
    parser.add_argument("--length", type=int, default=12, help="steps in a program")
    parser.add_argument("--twists", type=int, default=0, help="near copies of each program")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--schedule", choices=["cpu", "gpu", "gpu-portable"])
    parser.add_argument("--plain", action="store_true", help="compile with optimize=False")
    options = parser.parse_args()
    seeds = range(*map(int, options.seeds.split(":")))
    # If a worker crashes, this pool raises. That of `multiprocessing` would wait for ever.
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
        failures = sum(pool.map(functools.partial(_try_seed, options), seeds))
    print(f"{failures} of {len(seeds)} programs failed")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
