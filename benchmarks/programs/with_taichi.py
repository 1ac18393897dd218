"""The workloads as Taichi kernels, with a thread for each element and stages inlined.

`keep` gives arrays that last from call to call. Taichi reads the annotations as it compiles.
"""

import taichi as ti

from benchmarks.programs.particles import Mpm
from benchmarks.programs.stencils import Lbm
from benchmarks.programs.workload import Like

Array = ti.types.ndarray()


@ti.kernel
def copy(a: Array, b: Array):
    for i in ti.grouped(a):
        b[i] = a[i]


def copied(keep, name, array):
    copy(array, keep(name, array))
    return keep(name, array)


def ping_pong(sweep, keep, grid, count):
    a, b = copied(keep, "a", grid), copied(keep, "b", grid)
    for _ in range(count):
        sweep(a, b)
        a, b = b, a
    return a


@ti.kernel
def jacobi_sweep(a: Array, b: Array):
    for y, x in ti.ndrange((1, a.shape[0] - 1), (1, a.shape[1] - 1)):
        b[y, x] = 0.2 * (a[y, x] + a[y, x - 1] + a[y, x + 1] + a[y + 1, x] + a[y - 1, x])


def jacobi2d(keep, grid, sweeps):
    return ping_pong(jacobi_sweep, keep, grid, sweeps)


@ti.kernel
def fdtd_step(pulse: ti.f64, ex: Array, ey: Array, hz: Array):
    for y, x in hz:
        if y == 0:
            ey[y, x] = pulse
        else:
            ey[y, x] = ey[y, x] - 0.5 * (hz[y, x] - hz[y - 1, x])
        if x > 0:
            ex[y, x] = ex[y, x] - 0.5 * (hz[y, x] - hz[y, x - 1])
    for y, x in ti.ndrange(hz.shape[0] - 1, hz.shape[1] - 1):
        hz[y, x] = hz[y, x] - ti.f64(0.7) * (ex[y, x + 1] - ex[y, x] + ey[y + 1, x] - ey[y, x])


def fdtd2d(keep, ex, ey, hz, pulses, steps):
    fields = copied(keep, "ex", ex), copied(keep, "ey", ey), copied(keep, "hz", hz)
    for t in range(steps):
        fdtd_step(t, *fields)
    return fields[2]


@ti.func
def lap(f: ti.template(), i, j, k):
    return 4 * f[i, j, k] - (f[i + 1, j, k] + f[i - 1, j, k] + f[i, j + 1, k] + f[i, j - 1, k])


@ti.func
def flux(f: ti.template(), i, j, k, di, dj):
    d = lap(f, i + di, j + dj, k) - lap(f, i, j, k)
    return ti.select(d * (f[i + di, j + dj, k] - f[i, j, k]) > 0, 0, d)


@ti.kernel
def hdiff_whole(f: Array, coeff: Array, o: Array):
    for y, x, k in o:
        i, j = y + 2, x + 2
        total = flux(f, i, j, k, 1, 0) - flux(f, i - 1, j, k, 1, 0)
        total += flux(f, i, j, k, 0, 1) - flux(f, i, j - 1, k, 0, 1)
        o[y, x, k] = f[i, j, k] - coeff[y, x, k] * total


def hdiff(keep, f, coeff):
    hdiff_whole(f, coeff, keep("o", coeff))
    return keep("o", coeff)


@ti.kernel
def vadv_columns(w: Array, u: Array, pos: Array, tens: Array, stage: Array, upper: Array, o: Array):
    for i, j in ti.ndrange(u.shape[0], u.shape[1]):
        depth, rate = u.shape[2], ti.f64(0.15)
        above, right = ti.f64(0.0), ti.f64(0.0)
        for k in range(depth):
            a, c, d = ti.f64(0.0), ti.f64(0.0), rate * pos[i, j, k] + tens[i, j, k] + stage[i, j, k]
            if k > 0:
                a = -0.125 * (w[i, j, k] + w[i + 1, j, k])
                d -= a * (u[i, j, k - 1] - u[i, j, k]) + a * right
            if k < depth - 1:
                c = 0.125 * (w[i, j, k + 1] + w[i + 1, j, k + 1])
                d -= c * (u[i, j, k + 1] - u[i, j, k])
            inverse = 1 / (rate - a - c - a * above)
            above, right = c * inverse, d * inverse
            upper[i, j, k], o[i, j, k] = above, right
        x = ti.f64(0.0)
        for back in range(depth):
            k = depth - 1 - back
            x = o[i, j, k] - upper[i, j, k] * x
            o[i, j, k] = rate * (x - pos[i, j, k])


def vadv(keep, w, u, pos, tens, stage):
    vadv_columns(w, u, pos, tens, stage, keep("upper", u), keep("o", u))
    return keep("o", u)


@ti.kernel
def lbm_step(f: Array, o: Array):
    for y, x in ti.ndrange(f.shape[1], f.shape[2]):
        n, g = f.shape[1], ti.Vector.zero(ti.f32, 9)
        ux, uy = 0.0, 0.0
        for q in ti.static(range(9)):
            cx, cy = ti.static(Lbm.moves[q])
            g[q] = f[q, (y - cy) % n, (x - cx) % n]
            ux, uy = ux + cx * g[q], uy + cy * g[q]
        rho = g.sum()
        ux, uy = ux / rho, uy / rho
        for q in ti.static(range(9)):
            cu = Lbm.moves[q][0] * ux + Lbm.moves[q][1] * uy
            rest = Lbm.weights[q] * rho * (1 + 3 * cu + 4.5 * cu * cu - 1.5 * (ux * ux + uy * uy))
            o[q, y, x] = g[q] + 1.2 * (rest - g[q])


def lbm(keep, f, steps):
    return ping_pong(lbm_step, keep, f, steps)


@ti.kernel
def softmax_rows(x: Array, r: Array):
    for row in range(x.shape[0]):
        top, total = x[row, 0], 0.0
        for i in range(x.shape[1]):
            top = ti.max(top, x[row, i])
        for i in range(x.shape[1]):
            r[row, i] = ti.exp(x[row, i] - top)
            total += r[row, i]
        for i in range(x.shape[1]):
            r[row, i] = r[row, i] / total


def softmax(keep, x):
    softmax_rows(x, keep("r", x))
    return keep("r", x)


@ti.kernel
def product(alpha: ti.f64, beta: ti.f64, a: Array, b: Array, c: Array, o: Array):
    for i, j in o:
        total = ti.f64(0.0)
        for k in range(a.shape[1]):
            total += a[i, k] * b[k, j]
        o[i, j] = alpha * total + beta * c[i, j]


def gemm(keep, a, b, c):
    product(1.5, 1.2, a, b, c, keep("o", c))
    return keep("o", c)


@ti.func
def squared_distance(a: ti.template(), i, b: ti.template(), j):
    total = 0.0
    for k in range(a.shape[1]):
        total += (a[i, k] - b[j, k]) ** 2
    return total


@ti.kernel
def pairs(a: Array, b: Array, o: Array):
    for i, j in o:
        o[i, j] = ti.sqrt(squared_distance(a, i, b, j))


def distances(keep, a, b):
    result = keep("o", Like(ti.f32, a.shape[0], b.shape[0]))
    pairs(a, b, result)
    return result


@ti.kernel
def sparse_rows(starts: Array, columns: Array, values: Array, x: Array, y: Array):
    for row in y:
        total = 0.0
        for i in range(starts[row], starts[row + 1]):
            total += values[i] * x[columns[i]]
        y[row] = total


def spmv(keep, starts, rows, columns, values, x, held):
    sparse_rows(starts, columns, values, x, keep("y", x))
    return keep("y", x)


@ti.kernel
def kmeans_step(points: Array, centres: Array, sums: Array, counts: Array):
    for c, k in sums:
        sums[c, k], counts[c] = 0, 0
    for p in range(points.shape[0]):
        best, nearest = 1e30, 0
        for c in range(centres.shape[0]):
            total = squared_distance(points, p, centres, c)
            if total < best:
                best, nearest = total, c
        for k in range(points.shape[1]):
            sums[nearest, k] += points[p, k]
        counts[nearest] += 1
    for c, k in centres:
        centres[c, k] = sums[c, k] / ti.max(counts[c], 1)


def kmeans(keep, points, centres, steps):
    centres, counts = copied(keep, "c", centres), keep("n", Like(ti.i32, centres.shape[0]))
    for _ in range(steps):
        kmeans_step(points, centres, keep("sums", centres), counts)
    return centres


@ti.kernel
def descend(above: Array, walls: Array, row: int, cost: Array):
    for x in cost:
        least = ti.min(above[x], above[ti.max(x - 1, 0)], above[ti.min(x + 1, cost.shape[0] - 1)])
        cost[x] = walls[row, x] + least


def pathfinder(keep, walls):
    a, b = (keep(name, Like(ti.i32, walls.shape[1])) for name in "ab")
    a.fill(0)
    for row in range(walls.shape[0]):
        descend(a, walls, row, b)
        a, b = b, a
    return a


@ti.kernel
def price(paths: int, steps: int, drift: float, spread: float, mean: Array):
    total = ti.f64(0.0)
    for _ in range(paths):
        spot, running = 100.0, 0.0
        for _t in range(steps):
            spot *= ti.exp(drift + spread * ti.randn())
            running += spot
        total += ti.max(running / steps - 100, 0) / paths
    mean[0] = total


def montecarlo(keep, paths, steps, drift, spread):
    mean = keep("mean", Like(ti.f64, 1))
    price(paths, steps, drift, spread, mean)
    return mean


@ti.func
def stencil(x, n):
    base = int(x * n - 0.5)
    d = x * n - base
    return base, d, ti.Matrix.rows([(1.5 - d) ** 2 / 2, 0.75 - (d - 1) ** 2, (d - 0.5) ** 2 / 2])


@ti.func
def vector(a: ti.template(), p, size: ti.template()):
    return ti.Vector([a[p, i] for i in ti.static(range(size))])


@ti.func
def matrix(a: ti.template(), p):
    return ti.Matrix([[a[p, 0, 0], a[p, 0, 1]], [a[p, 1, 0], a[p, 1, 1]]])


@ti.kernel
def mpm_step(x: Array, v: Array, c: Array, f: Array, grid: Array):
    n = grid.shape[0]
    for i in ti.grouped(grid):
        grid[i] = 0
    for p in range(x.shape[0]):
        strain = matrix(f, p)
        r, _ = ti.polar_decompose(strain)
        volume = strain.determinant()
        stress = 2 * Mpm.mu * (strain - r) @ strain.transpose()
        stress += Mpm.lam * volume * (volume - 1) * ti.Matrix.identity(float, 2)
        affine = matrix(c, p) / n - 4 * Mpm.dt * n * stress
        base, d, w = stencil(vector(x, p, 2), n)
        for i, j in ti.static(ti.ndrange(3, 3)):
            share = ti.math.vec3(vector(v, p, 2) + affine @ (ti.Vector([i, j]) - d), 1)
            for k in ti.static(range(3)):
                grid[base.x + i, base.y + j, k] += w[i, 0] * w[j, 1] * share[k]
    for i, j in ti.ndrange(n, n):
        if grid[i, j, 2] > 0:
            for k in ti.static(range(2)):
                at, u = j if k else i, grid[i, j, k] / grid[i, j, 2] - k * Mpm.dt * Mpm.gravity
                grid[i, j, k] = 0 if (at < 3 and u < 0) or (at > n - 4 and u > 0) else u
    for p in range(x.shape[0]):
        base, d, w = stencil(vector(x, p, 2), n)
        speed, slope = ti.math.vec2(0), ti.math.mat2(0)
        for i, j in ti.static(ti.ndrange(3, 3)):
            a, b = base.x + i, base.y + j
            share = w[i, 0] * w[j, 1] * ti.Vector([grid[a, b, 0], grid[a, b, 1]])
            speed += share
            slope += 4 * n * share.outer_product(ti.Vector([i, j]) - d)
        change = Mpm.dt * slope @ matrix(f, p)
        for i in ti.static(range(2)):
            v[p, i], x[p, i] = speed[i], x[p, i] + Mpm.dt * speed[i]
            for j in ti.static(range(2)):
                c[p, i, j], f[p, i, j] = slope[i, j], f[p, i, j] + change[i, j]


def mpm(keep, n, steps, **particles):
    state = [copied(keep, name, array) for name, array in particles.items()]
    for _ in range(steps):
        mpm_step(*state, keep("grid", Like(ti.f32, n, n, 3)))
    return state[1]


@ti.func
def home(p, n):
    return ti.min(int(p * n), n - 1)


@ti.kernel
def search(
    points: Array,
    radius: float,
    n: int,
    starts: Array,
    ranks: Array,
    order: Array,
    near: Array,
    densities: Array,
):
    for i in starts:
        starts[i] = 0
    for i in ranks:
        cell = home(vector(points, i, 3), n)
        ranks[i] = ti.atomic_add(starts[(cell.x * n + cell.y) * n + cell.z + 1], 1)
    ti.loop_config(serialize=True)
    for i in range(n * n * n):
        starts[i + 1] = starts[i + 1] + starts[i]
    for i in ranks:
        cell = home(vector(points, i, 3), n)
        slot = starts[(cell.x * n + cell.y) * n + cell.z] + ranks[i]
        order[slot] = i
        for k in ti.static(range(3)):
            near[slot, k] = points[i, k]
    for i in order:
        p, total = vector(near, i, 3), 0.0
        low, high = ti.max(home(p, n) - 1, 0), ti.min(home(p, n) + 2, n)
        for a in range(low.x, high.x):
            for b in range(low.y, high.y):
                for j in range(starts[(a * n + b) * n + low.z], starts[(a * n + b) * n + high.z]):
                    total += ti.max(1 - (vector(near, j, 3) - p).norm_sqr() / radius**2, 0)
        densities[order[i]] = total


def neighbours(keep, points, radius):
    n, count = int(1 / radius), points.shape[0]
    starts, densities = (
        keep("starts", Like(ti.i32, n**3 + 1)),
        keep("densities", Like(ti.f32, count)),
    )
    ranks, order = (keep(name, Like(ti.i32, count)) for name in ("ranks", "order"))
    search(points, radius, n, starts, ranks, order, keep("near", points), densities)
    return densities
