"""A wider range of problems: other stencils, types, layouts and loops, many of odd sizes."""

import itertools
import math

import numpy as np

from benchmarks.data import map_blocks, uniform
from benchmarks.problems import elementwise, neighbours, reduction, sum_problem

_CROSS = [(-1, 0), (1, 0), (0, -1), (0, 1)]


def _square(n):
    return (math.isqrt(n),) * 2


def _odd(n):
    side = math.isqrt(n) | 1
    return side - 2, side + 2


def _weighted(function, grid, weights, **details):
    """A stencil, from a map of offsets to their weights."""

    def answer(at):
        cells = neighbours(grid, at)
        return [sum(weight * cells(*offset) for offset, weight in weights.items())]

    return elementwise(function, [grid], answer, tolerance=1e-5, sample_size=2**14, **details)


def _window(radius):
    return list(itertools.product(range(-radius, radius + 1), repeat=2))


def nine_point(n):
    weights = {(y, x): 0.25 / 2 ** (abs(y) + abs(x)) for y, x in _window(1)}
    return _weighted("nine_point", uniform(_odd(n)), weights)


def seven_point(n):
    weights = {tuple(sign * axis): 0.125 for axis in np.eye(3, dtype=int) for sign in (-1, 1)}
    grid = uniform((int(n ** (1 / 3) + 1e-6),) * 3)
    return _weighted("seven_point", grid, weights | {(0, 0, 0): 0.25})


def blur(n):
    weights = {(0, y, x): math.comb(4, y + 2) * math.comb(4, x + 2) / 256 for y, x in _window(2)}
    return _weighted("blur", uniform((4, *_square(n // 4))), weights)


def box_blur(n):
    weights = dict.fromkeys(_window(3), 1 / 49)
    return _weighted("box_blur", uniform(_square(n)), weights, constants=(np.int32(3),))


def wave(n):
    now, before = (uniform(_square(n), dtype="float64", which=which) for which in (0, 1))

    def answer(at):
        cells = neighbours(now, at)
        return [cells(0, 0) - before.ravel()[at] + sum(cells(*step) for step in _CROSS) / 4]

    return elementwise("wave", [now, before], answer, tolerance=1e-12)


def fir(n):
    signal, taps = uniform(n), uniform(32, which=1)

    def answer(at):
        return [signal[at[:, None] + np.arange(taps.size)] @ taps.astype(float)]

    output = ((n - taps.size + 1,), "float32")
    return elementwise("fir", [signal, taps], answer, output=output, tolerance=1e-5)


def life(n):
    grid = uniform(_square(n), 0, 2, "uint8")

    def answer(at):
        cells = neighbours(grid, at)
        block = sum(cells(*offset) for offset in _window(1))
        return [(block == 3) | ((block == 4) & (cells(0, 0) == 1))]

    return elementwise("life", [grid], answer)


def sharpen(n):
    image = uniform((*_square(n), 3), 0, 256, "uint8")

    def answer(at):
        cells = neighbours(image, at)
        return [(5 * cells(0, 0, 0) - sum(cells(*step, 0) for step in _CROSS)).clip(0, 255)]

    return elementwise("sharpen", [image], answer)


def grey(n):
    pixels = uniform((n, 3), 0, 256, "uint8")
    output = ((n,), "uint8")
    return elementwise(
        "grey", [pixels], lambda at: [pixels[at] @ [77, 150, 29] >> 8], output=output
    )


def mix_sound(n):
    a, b = (uniform(n, -(2**15), 2**15, "int16", which) for which in (0, 1))
    return elementwise(
        "mix_sound", [a, b], lambda at: [(a[at] + np.trunc(b[at] / 2)).clip(-(2**15), 2**15 - 1)]
    )


def daxpy(n):
    a, x, y = np.float64(2.5), uniform(n - 1, dtype="float64"), uniform(n - 1, dtype="f8", which=1)
    details = {"constants": (a,), "tolerance": 1e-14}
    return elementwise("daxpy", [x, y], lambda at: [a * x[at] + y[at]], **details)


def unit_vectors(n):
    v = uniform((n, 3))

    def answer(at):
        return [v.ravel()[at] / np.linalg.norm(v[at // 3].astype(float), axis=1)]

    return elementwise("unit_vectors", [v], answer, tolerance=1e-5)


def move(n):
    """A particle is a position and then a velocity."""
    dt, particles = np.float32(0.01), uniform((n, 6))

    def answer(at):
        p = particles[at // 6].astype(float)
        p[:, 5] -= 9.8 * dt
        p[:, 5] = np.where(p[:, 2] < 0, abs(p[:, 5]), p[:, 5])
        p[:, :3] += dt * p[:, 3:]
        return [p[np.arange(at.size), at % 6]]

    return elementwise("move", [particles], answer, constants=(dt,), tolerance=1e-6)


def piecewise(n):
    x = uniform(n)

    def answer(at):
        v = x[at].astype(float)
        return [np.piecewise(v, [v < 0.5, v < 0, v < -0.5], [np.sqrt, np.square, np.exp, np.log])]

    with np.errstate(invalid="ignore"):
        return elementwise("piecewise", [x], answer, tolerance=1e-5)


def _saxpy_on_views(function, shape, first, second):
    a, x, y = np.float32(2.5), uniform(shape), uniform(shape, which=1)
    views = first(x), second(y)

    def answer(at):
        left, right = (view[np.unravel_index(at, view.shape)] for view in views)
        return [a * left.astype(float) + right]

    output = (views[0].shape, "float32")
    return elementwise(function, [x, y], answer, output=output, constants=(a,), tolerance=1e-6)


def saxpy_strided(n):
    return _saxpy_on_views("saxpy_strided", n, lambda x: x[::2], lambda y: y[1::2])


def saxpy_inner(n):
    return _saxpy_on_views("saxpy_inner", _square(n), lambda x: x[1:-1, 1:-1], lambda y: y[2:, :-2])


def saxpy_transposed(n):
    return _saxpy_on_views("saxpy_transposed", _square(n), lambda x: x, np.transpose)


def standardize(n):
    height, width = _odd(n)
    x, mean, scale = uniform((height, width)), uniform(width, which=1), uniform((height, 1), 1, 2)

    def answer(at):
        return [(x.ravel()[at].astype(float) - mean[at % width]) * scale[at // width, 0]]

    return elementwise("standardize", [x, mean, scale], answer, tolerance=1e-6)


def transpose(n):
    x = uniform(_square(n))
    return elementwise("transpose", [x], lambda at: [x[at % len(x), at // len(x)]])


def take(n):
    indices, table = uniform(n, 0, n // 16, "int32"), uniform(n // 16)
    output = ((n,), "float32")
    return elementwise("take", [indices, table], lambda at: [table[indices[at]]], output=output)


def turn(n):
    image, (c, s) = uniform(_square(n)), np.float32([math.cos(0.1), math.sin(0.1)])
    last = len(image) - 1

    def answer(at):
        row, column = np.divmod(at, len(image))
        u, v = float(c) * column - float(s) * row, float(s) * column + float(c) * row
        total = 0
        for y, x in itertools.product(*((np.floor(t), np.floor(t) + 1) for t in (v, u))):
            pixel = image[y.clip(0, last).astype(int), x.clip(0, last).astype(int)]
            total += (1 - abs(v - y)) * (1 - abs(u - x)) * pixel
        return [total]

    # A position near the far corner is only good to a thousandth of a pixel.
    return elementwise("turn", [image], answer, constants=(c, s), tolerance=1e-2)


def matvec(n, function="matvec"):
    matrix, vector = uniform(_square(n)), uniform(math.isqrt(n), which=1)

    def answer(at):
        return [matrix[at] @ vector.astype(float)]

    details = {"output": (vector.shape, "float32"), "tolerance": 1e-2, "sample_size": 256}
    return elementwise(function, [matrix, vector], answer, **details)


def matvec_fold(n):
    return matvec(n, "matvec_fold")


def nearest(n):
    points, centres = uniform((n, 3)), uniform((32, 3), which=1)

    def answer(at):
        return [np.square(points[at, None].astype(float) - centres).sum(axis=2).argmin(axis=1)]

    details = {"output": ((n,), "int32"), "may_differ": 1e-3, "sample_size": 2**13}
    return elementwise("nearest", [points, centres], answer, **details)


def collatz(n):
    starts = uniform(n, 1, 10**6, "int32")

    def answer(at):
        values, steps = starts[at].astype("int64"), np.zeros(at.size, int)
        while (going := values != 1).any():
            values = np.where(going, np.where(values % 2, 3 * values + 1, values // 2), 1)
            steps += going
        return [steps]

    return elementwise("collatz", [starts], answer, bytes_moved=0, sample_size=2**11)


def dot_doubles(n):
    x, y = uniform(n - 1, dtype="float64"), uniform(n - 1, dtype="float64", which=1)
    return reduction("dot_doubles", [x, y], [np.einsum("i,i", x, y)], tolerance=1e-6)


def largest_short(n):
    x = uniform(n, -(2**15), 2**15, "int16") // 2
    x[np.random.default_rng().integers(n)] = 20_000
    return reduction("largest_short", [x], [20_000])


def moments(n):
    x = uniform(n)
    sums = np.sum(map_blocks(lambda b: (b.sum(dtype=float), np.square(b).sum(dtype=float)), x), 0)
    return reduction("moments", [x], sums, tolerance=3e-4 * n)


def short_row_sums(n):
    return sum_problem("row_sums", (n // 10, 10), 1)


def narrow_column_sums(n):
    return sum_problem("column_sums", (n // 10, 10), 0)


def middle_sums(n):
    return sum_problem("middle_sums", (max(1, n // (129 * 255)), 129, 255), 1)


def byte_histogram(n):
    levels = uniform(n, 0, 256, "uint8")
    counts = sum(map_blocks(lambda block: np.bincount(block, minlength=256), levels))
    return reduction("byte_histogram", [levels], [counts], [((256,), "int32")])


def _running(function, x, axis):
    def answer(at):
        cells = zip(*np.divmod(at, x.shape[1]), strict=True)
        lines = (x[y, : column + 1] if axis else x[: y + 1, column] for y, column in cells)
        return [np.array([line.sum(dtype=float) for line in lines])]

    details = {"tolerance": 1e-2, "bytes_moved": 2 * x.nbytes, "sample_size": 512}
    return elementwise(function, [x], answer, output_count=0, **details)


def running_rows(n):
    return _running("running_rows", uniform(_square(n)), 1)


def running_columns(n):
    return _running("running_columns", uniform(_square(n)), 0)
