"""The workloads as Warp kernels, with a thread for each element and stages inlined.

`keep` gives arrays that last from call to call. Warp runs a CPU's kernels on one core.
"""

import functools

import warp as wp

from benchmarks.programs.particles import Mpm
from benchmarks.programs.stencils import Lbm
from benchmarks.programs.workload import Like

D = wp.float64
Floats, Floats2, Floats3 = (wp.array(dtype=float, ndim=rank) for rank in (1, 2, 3))
Doubles2, Doubles3 = (wp.array(dtype=D, ndim=rank) for rank in (2, 3))
Ints, Ints2 = (wp.array(dtype=int, ndim=rank) for rank in (1, 2))
Nine, NineInts = wp.types.vector(9, float), wp.types.vector(9, int)
CX, CY = (wp.constant(NineInts(*part)) for part in zip(*Lbm.moves, strict=True))
WEIGHT = wp.constant(Nine(*Lbm.weights))
# Warp compiles a module whole, so each kernel gets its own, and a first call pays for no other.
kernel = wp.kernel(module="unique")


@kernel
def count_up(r: Ints):
    r[wp.tid()] = wp.tid()


def copied(keep, name, array):
    wp.copy(keep(name, array), array)
    return keep(name, array)


def filled(function, result, *arguments):
    wp.launch(function, result.shape, [*arguments, result])
    return result


def ping_pong(sweep, shape, keep, grid, count):
    a, b = copied(keep, "a", grid), copied(keep, "b", grid)
    for _ in range(count):
        wp.launch(sweep, shape, [a, b])
        a, b = b, a
    return a


@kernel
def jacobi_sweep(a: Floats2, b: Floats2):
    i, j = wp.tid()
    y, x = i + 1, j + 1
    b[y, x] = 0.2 * (a[y, x] + a[y, x - 1] + a[y, x + 1] + a[y + 1, x] + a[y - 1, x])


def jacobi2d(keep, grid, sweeps):
    return ping_pong(jacobi_sweep, [size - 2 for size in grid.shape], keep, grid, sweeps)


@kernel
def step_e(pulse: D, ex: Doubles2, ey: Doubles2, hz: Doubles2):
    y, x = wp.tid()
    if y == 0:
        ey[y, x] = pulse
    else:
        ey[y, x] = ey[y, x] - D(0.5) * (hz[y, x] - hz[y - 1, x])
    if x > 0:
        ex[y, x] = ex[y, x] - D(0.5) * (hz[y, x] - hz[y, x - 1])


@kernel
def step_h(rate: D, ex: Doubles2, ey: Doubles2, hz: Doubles2):
    y, x = wp.tid()
    hz[y, x] = hz[y, x] - rate * (ex[y, x + 1] - ex[y, x] + ey[y + 1, x] - ey[y, x])


def fdtd2d(keep, ex, ey, hz, pulses, steps):
    fields = copied(keep, "ex", ex), copied(keep, "ey", ey), copied(keep, "hz", hz)
    for t in range(steps):
        wp.launch(step_e, hz.shape, [float(t), *fields])
        wp.launch(step_h, [size - 1 for size in hz.shape], [0.7, *fields])
    return fields[2]


@wp.func
def lap(f: Doubles3, i: int, j: int, k: int):
    return D(4) * f[i, j, k] - (f[i + 1, j, k] + f[i - 1, j, k] + f[i, j + 1, k] + f[i, j - 1, k])


@wp.func
def flux(f: Doubles3, i: int, j: int, k: int, di: int, dj: int):
    d = lap(f, i + di, j + dj, k) - lap(f, i, j, k)
    return wp.where(d * (f[i + di, j + dj, k] - f[i, j, k]) > D(0), D(0), d)


@kernel
def hdiff_whole(f: Doubles3, coeff: Doubles3, o: Doubles3):
    y, x, k = wp.tid()
    i, j = y + 2, x + 2
    total = flux(f, i, j, k, 1, 0) - flux(f, i - 1, j, k, 1, 0)
    total += flux(f, i, j, k, 0, 1) - flux(f, i, j - 1, k, 0, 1)
    o[y, x, k] = f[i, j, k] - coeff[y, x, k] * total


def hdiff(keep, f, coeff):
    return filled(hdiff_whole, keep("o", coeff), f, coeff)


@kernel
def vadv_columns(
    rate: D,
    w: Doubles3,
    u: Doubles3,
    pos: Doubles3,
    tens: Doubles3,
    stage: Doubles3,
    upper: Doubles3,
    o: Doubles3,
):
    i, j = wp.tid()
    depth = u.shape[2]
    above = D(0)
    right = D(0)
    for k in range(depth):
        a = D(0)
        c = D(0)
        d = rate * pos[i, j, k] + tens[i, j, k] + stage[i, j, k]
        if k > 0:
            a = D(-0.125) * (w[i, j, k] + w[i + 1, j, k])
            d -= a * (u[i, j, k - 1] - u[i, j, k]) + a * right
        if k < depth - 1:
            c = D(0.125) * (w[i, j, k + 1] + w[i + 1, j, k + 1])
            d -= c * (u[i, j, k + 1] - u[i, j, k])
        inverse = D(1) / (rate - a - c - a * above)
        above = c * inverse
        right = d * inverse
        upper[i, j, k] = above
        o[i, j, k] = right
    x = D(0)
    for k in range(depth - 1, -1, -1):
        x = o[i, j, k] - upper[i, j, k] * x
        o[i, j, k] = rate * (x - pos[i, j, k])


def vadv(keep, w, u, pos, tens, stage):
    arguments = [0.15, w, u, pos, tens, stage, keep("upper", u), keep("o", u)]
    wp.launch(vadv_columns, u.shape[:2], arguments)
    return keep("o", u)


@kernel
def lbm_step(f: Floats3, o: Floats3):
    y, x = wp.tid()
    n, g = f.shape[1], Nine()
    rho, ux, uy = 0.0, 0.0, 0.0
    for q in range(9):
        g[q] = f[q, (y - CY[q] + n) % n, (x - CX[q] + n) % n]
        rho += g[q]
        ux += float(CX[q]) * g[q]
        uy += float(CY[q]) * g[q]
    ux, uy = ux / rho, uy / rho
    for q in range(9):
        cu = float(CX[q]) * ux + float(CY[q]) * uy
        rest = WEIGHT[q] * rho * (1.0 + 3.0 * cu + 4.5 * cu * cu - 1.5 * (ux * ux + uy * uy))
        o[q, y, x] = g[q] + 1.2 * (rest - g[q])


def lbm(keep, f, steps):
    return ping_pong(lbm_step, f.shape[1:], keep, f, steps)


@kernel
def softmax_rows(x: Floats2, r: Floats2):
    row = wp.tid()
    top = x[row, 0]
    total = wp.float32(0)
    for i in range(x.shape[1]):
        top = wp.max(top, x[row, i])
    for i in range(x.shape[1]):
        r[row, i] = wp.exp(x[row, i] - top)
        total += r[row, i]
    for i in range(x.shape[1]):
        r[row, i] = r[row, i] / total


def softmax(keep, x):
    wp.launch(softmax_rows, x.shape[0], [x, keep("r", x)])
    return keep("r", x)


@kernel
def product(alpha: D, beta: D, a: Doubles2, b: Doubles2, c: Doubles2, o: Doubles2):
    i, j = wp.tid()
    total = D(0)
    for k in range(a.shape[1]):
        total += a[i, k] * b[k, j]
    o[i, j] = alpha * total + beta * c[i, j]


def gemm(keep, a, b, c):
    return filled(product, keep("o", c), 1.5, 1.2, a, b, c)


@wp.func
def squared_distance(a: Floats2, i: int, b: Floats2, j: int):
    total = wp.float32(0)
    for k in range(a.shape[1]):
        d = a[i, k] - b[j, k]
        total += d * d
    return total


@kernel
def pairs(a: Floats2, b: Floats2, o: Floats2):
    i, j = wp.tid()
    o[i, j] = wp.sqrt(squared_distance(a, i, b, j))


def distances(keep, a, b):
    return filled(pairs, keep("o", Like(float, a.shape[0], b.shape[0])), a, b)


@kernel
def sparse_rows(starts: Ints, columns: Ints, values: Floats, x: Floats, y: Floats):
    row = wp.tid()
    total = wp.float32(0)
    for i in range(starts[row], starts[row + 1]):
        total += values[i] * x[columns[i]]
    y[row] = total


def spmv(keep, starts, rows, columns, values, x, held):
    return filled(sparse_rows, keep("y", x), starts, columns, values, x)


@kernel
def gather_up(points: Floats2, centres: Floats2, sums: Floats2, counts: Ints):
    p = wp.tid()
    best = wp.float32(1e30)
    nearest = wp.int32(0)
    for c in range(centres.shape[0]):
        total = squared_distance(points, p, centres, c)
        if total < best:
            best = total
            nearest = c
    for k in range(points.shape[1]):
        wp.atomic_add(sums, nearest, k, points[p, k])
    wp.atomic_add(counts, nearest, 1)


@kernel
def divide(sums: Floats2, counts: Ints, centres: Floats2):
    c, k = wp.tid()
    centres[c, k] = sums[c, k] / float(wp.max(counts[c], 1))


def kmeans(keep, points, centres, steps):
    centres, sums = copied(keep, "c", centres), keep("sums", centres)
    counts = keep("counts", Like(int, centres.shape[0]))
    for _ in range(steps):
        sums.zero_()
        counts.zero_()
        wp.launch(gather_up, points.shape[0], [points, centres, sums, counts])
        filled(divide, centres, sums, counts)
    return centres


@kernel
def descend(above: Ints, walls: Ints2, row: int, cost: Ints):
    x = wp.tid()
    sides = wp.min(above[wp.max(x - 1, 0)], above[wp.min(x + 1, cost.shape[0] - 1)])
    cost[x] = walls[row, x] + wp.min(above[x], sides)


def pathfinder(keep, walls):
    a, b = (keep(name, Like(int, walls.shape[1])) for name in "ab")
    a.zero_()
    for row in range(walls.shape[0]):
        a, b = filled(descend, b, a, walls, row), a
    return a


@kernel
def price(paths: int, steps: int, drift: float, spread: float, payoffs: Floats):
    state = wp.rand_init(1, wp.tid())
    spot = wp.float32(100)
    total = wp.float32(0)
    for _ in range(steps):
        spot *= wp.exp(drift + spread * wp.randn(state))
        total += spot
    payoffs[wp.tid()] = wp.max(total / float(steps) - 100.0, 0.0) / float(paths)


def montecarlo(keep, paths, steps, drift, spread):
    payoffs = filled(price, keep("payoffs", Like(float, paths)), paths, steps, drift, spread)
    mean = keep("mean", Like(float, 1))
    wp.utils.array_sum(payoffs, mean)
    return mean


DT, MU, LAMBDA, GRAVITY = map(wp.constant, (Mpm.dt, Mpm.mu, Mpm.lam, Mpm.gravity))
Vectors2, Vectors3, Matrices2 = (wp.array(dtype=each) for each in (wp.vec2, wp.vec3, wp.mat22))
Nodes = wp.array(dtype=wp.vec3, ndim=2)


@wp.func
def spline(f: float):
    return (
        wp.vec3((1.5 - f) * (1.5 - f), 1.5 - 2.0 * (f - 1.0) * (f - 1.0), (f - 0.5) * (f - 0.5))
        / 2.0
    )


@kernel
def spread_out(x: Vectors2, v: Vectors2, c: Matrices2, f: Matrices2, grid: Nodes):
    p, n = wp.tid(), float(grid.shape[0])
    strain = f[p]
    turn = wp.normalize(wp.vec2(strain[0, 0] + strain[1, 1], strain[1, 0] - strain[0, 1]))
    volume = wp.determinant(strain)
    stress = (
        2.0 * MU * (strain - wp.mat22(turn[0], -turn[1], turn[1], turn[0])) @ wp.transpose(strain)
    )
    stress += wp.diag(wp.vec2(LAMBDA * volume * (volume - 1.0)))
    affine = c[p] / n - 4.0 * DT * n * stress
    a, b = int(x[p][0] * n - 0.5), int(x[p][1] * n - 0.5)
    d = x[p] * n - wp.vec2(float(a), float(b))
    wx, wy = spline(d[0]), spline(d[1])
    for i in range(3):
        for j in range(3):
            share = v[p] + affine @ (wp.vec2(float(i), float(j)) - d)
            wp.atomic_add(grid, a + i, b + j, wx[i] * wy[j] * wp.vec3(share[0], share[1], 1.0))


@wp.func
def walled(u: float, at: int, n: int):
    return wp.where((at < 3 and u < 0.0) or (at > n - 4 and u > 0.0), 0.0, u)


@kernel
def accelerate(grid: Nodes):
    i, j = wp.tid()
    node, n = grid[i, j], grid.shape[0]
    if node[2] > 0.0:
        u = node / node[2]
        grid[i, j] = wp.vec3(walled(u[0], i, n), walled(u[1] - DT * GRAVITY, j, n), 1.0)


@kernel
def collect(x: Vectors2, v: Vectors2, c: Matrices2, f: Matrices2, grid: Nodes):
    p, n = wp.tid(), float(grid.shape[0])
    a, b = int(x[p][0] * n - 0.5), int(x[p][1] * n - 0.5)
    d = x[p] * n - wp.vec2(float(a), float(b))
    wx, wy = spline(d[0]), spline(d[1])
    speed, slope = wp.vec2(), wp.mat22()
    for i in range(3):
        for j in range(3):
            node = grid[a + i, b + j]
            share = wx[i] * wy[j] * wp.vec2(node[0], node[1])
            speed += share
            slope += 4.0 * n * wp.outer(share, wp.vec2(float(i), float(j)) - d)
    v[p] = speed
    c[p] = slope
    x[p] = x[p] + DT * speed
    f[p] = f[p] + DT * slope @ f[p]


def mpm(keep, n, steps, **particles):
    state = [copied(keep, name, array) for name, array in particles.items()]
    views = [each.view(wp.vec2 if each.ndim == 2 else wp.mat22) for each in state]
    grid = keep("grid", Like(wp.vec3, n, n))
    for _ in range(steps):
        grid.zero_()
        wp.launch(spread_out, len(views[0]), [*views, grid])
        wp.launch(accelerate, grid.shape, [grid])
        wp.launch(collect, len(views[0]), [*views, grid])
    return state[1]


@kernel
def density(grid: wp.uint64, points: Vectors3, radius: float, densities: Floats):
    i = wp.hash_grid_point_id(grid, wp.tid())
    total = float(0.0)  # noqa: UP018 (without the call, Warp takes it for a constant)
    for j in wp.hash_grid_query(grid, points[i], radius):
        total += wp.max(1.0 - wp.length_sq(points[j] - points[i]) / (radius * radius), 0.0)
    densities[i] = total


@functools.cache
def hash_grid(side):
    return wp.HashGrid(side, side, side)


def neighbours(keep, points, radius):
    points, grid = points.view(wp.vec3), hash_grid(int(1 / radius) + 1)
    grid.build(points, radius)
    return filled(density, keep("densities", Like(float, len(points))), grid.id, points, radius)
