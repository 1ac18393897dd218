"""The wider range of problems in Numba. Borders are peeled by hand, so that rows vectorise."""

import math

import numba
import numpy as np
from numba import float32, int32, int64, prange

_OPTIONS = {"fastmath": True, "error_model": "numpy", "cache": True}
parallel = numba.njit(parallel=True, **_OPTIONS)
helper = numba.njit(**_OPTIONS)
_inline = numba.njit(inline="always", **_OPTIONS)
_BINOMIAL = np.float32([1, 4, 6, 4, 1]) / 16
_TILE = 32


@_inline
def _held(i, extent):
    return np.uint32(min(max(int64(i), 0), extent - 1))


@helper
def _beside(rows, y):
    return rows[_held(int64(y) - 1, len(rows))], rows[_held(int64(y) + 1, len(rows))]


@_inline
def _nine(up, row, down, left, x, right):
    sides = up[x] + down[x] + row[left] + row[right]
    corners = up[left] + up[right] + down[left] + down[right]
    return float32(0.25) * row[x] + float32(0.125) * sides + float32(0.0625) * corners


@parallel
def nine_point(grid, result):
    last = grid.shape[1] - 1
    for y in prange(len(grid)):
        (up, down), row, out = _beside(grid, y), grid[y], result[y]
        for x in range(last - 1):
            out[x + 1] = _nine(up, row, down, x, x + 1, x + 2)
        out[0] = _nine(up, row, down, 0, 0, 1)
        out[last] = _nine(up, row, down, last - 1, last, last)


@_inline
def _seven(below, above, up, row, down, left, x, right):
    around = below[x] + above[x] + up[x] + down[x] + row[left] + row[right]
    return float32(0.25) * row[x] + float32(0.125) * around


@parallel
def seven_point(grid, result):
    last = grid.shape[2] - 1
    for z in prange(len(grid)):
        lower, upper = _beside(grid, z)
        for y in range(grid.shape[1]):
            (up, down), row, out = _beside(grid[z], y), grid[z, y], result[z, y]
            below, above = lower[y], upper[y]
            for x in range(last - 1):
                out[x + 1] = _seven(below, above, up, row, down, x, x + 1, x + 2)
            out[0] = _seven(below, above, up, row, down, 0, 0, 1)
            out[last] = _seven(below, above, up, row, down, last - 1, last, last)


@parallel
def wave(now, before, result):
    for y in prange(len(now)):
        (up, down), row, old, out = _beside(now, y), now[y], before[y], result[y]
        for x in range(row.size - 2):
            around = up[x + 1] + down[x + 1] + row[x] + row[x + 2]
            out[x + 1] = row[x + 1] - old[x + 1] + 0.25 * around
        for x in (0, -1):
            out[x] = row[x] - old[x] + 0.25 * (up[x] + down[x] + row[x] + row[3 * x + 1])


@helper
def _add_shifted(out, row, shift, weight):
    """out[x] += weight * row[x + shift], held to the edges."""
    start, stop = max(0, -shift), min(out.size, row.size - shift)
    inner, source = out[start:stop], row[start + shift :]
    for x in range(inner.size):
        inner[x] += weight * source[x]
    for x in range(start):
        out[x] += weight * row[0]
    for x in range(stop, out.size):
        out[x] += weight * row[-1]


@parallel
def blur(image, result):
    channels, height, _ = image.shape
    for index in prange(channels * height):
        z, y = divmod(int64(index), height)
        result[z, y] = 0
        for dy in range(5):
            row = image[z, _held(y + dy - 2, height)]
            for dx in range(5):
                _add_shifted(result[z, y], row, dx - 2, _BINOMIAL[dy] * _BINOMIAL[dx])


@parallel
def box_blur(radius, image, result):
    weight = float32(1 / (2 * radius + 1) ** 2)
    for y in prange(len(image)):
        result[y] = 0
        for dy in range(-radius, radius + 1):
            for dx in range(-radius, radius + 1):
                _add_shifted(result[y], image[_held(int64(y) + dy, len(image))], dx, weight)


@parallel
def fir(signal, taps, result):
    for block in prange((result.size + 2047) // 2048):
        start = int64(block) * 2048
        out = result[start : start + 2048]
        out[:] = 0
        for k in range(taps.size):
            _add_shifted(out, signal[start:], k, taps[k])


@_inline
def _lives(up, row, down, left, x, right):
    around = up[left] + up[x] + up[right] + row[left] + row[right]
    return (np.uint8(around + down[left] + down[x] + down[right]) | row[x]) == 3


@parallel
def life(grid, result):
    last = grid.shape[1] - 1
    for y in prange(len(grid)):
        (up, down), row, out = _beside(grid, y), grid[y], result[y]
        for x in range(last - 1):
            out[x + 1] = _lives(up, row, down, x, x + 1, x + 2)
        out[0] = _lives(up, row, down, 0, 0, 1)
        out[last] = _lives(up, row, down, last - 1, last, last)


@_inline
def _sharp(up, row, down, left, x, right):
    value = np.int16(5 * int32(row[x]) - up[x] - down[x] - row[left] - row[right])
    return min(max(value, np.int16(0)), np.int16(255))


@parallel
def sharpen(image, result):
    rows, outs = image.reshape(len(image), -1), result.reshape(len(image), -1)
    for y in prange(len(rows)):
        (up, down), row, out = _beside(rows, y), rows[y], outs[y]
        for x in range(row.size - 6):
            out[x + 3] = _sharp(up, row, down, x, x + 3, x + 6)
        for x in range(3):
            out[x] = _sharp(up, row, down, x, x, x + 3)
            out[x - 3] = _sharp(up, row, down, x - 6, x - 3, x - 3)


@parallel
def grey(pixels, levels):
    flat = pixels.reshape(-1)  # With a stride that the compiler knows, the loop vectorises.
    for index in prange(levels.size):
        i = np.uint64(3) * np.uint64(index)
        red, green, blue = flat[i], flat[i + np.uint64(1)], flat[i + np.uint64(2)]
        levels[index] = np.uint16(77 * red + 150 * green + 29 * blue) >> 8


@parallel
def mix_sound(a, b, mixed):
    for i in prange(a.size):
        half = int32(b[i] + (b[i] < 0)) >> 1
        mixed[i] = min(max(int32(a[i] + half), int32(-32768)), int32(32767))


@parallel
def unit_vectors(v, unit):
    for i in prange(len(v)):
        x, y, z = v[i, 0], v[i, 1], v[i, 2]
        scale = float32(1) / math.sqrt(x * x + y * y + z * z)
        unit[i, 0], unit[i, 1], unit[i, 2] = x * scale, y * scale, z * scale


@parallel
def move(dt, p, result):
    for i in prange(len(p)):
        falling = p[i, 5] - float32(9.8) * dt
        velocity = p[i, 3], p[i, 4], abs(falling) if p[i, 2] < 0 else falling
        for axis in range(3):
            result[i, axis] = p[i, axis] + dt * velocity[axis]
            result[i, axis + 3] = velocity[axis]


@parallel
def piecewise(x, y):
    for i in prange(x.size):
        v = x[i]
        if v < 0:
            y[i] = math.exp(v) if v < -0.5 else v * v
        else:
            y[i] = math.sqrt(v) if v < 0.5 else math.log(v)


@parallel
def saxpy_strided(a, x, y, result):
    for i in prange(result.size):
        result[i] = a * x[np.uint64(2 * i)] + y[np.uint64(2 * i + 1)]


@parallel
def saxpy_inner(a, x, y, result):
    for index in prange(len(result)):
        i = int64(index)
        for j in range(result.shape[1]):
            result[i, j] = a * x[i + 1][j + 1] + y[i + 2][j]


@_inline
def _tile(index, extent):
    return range(int64(index) * _TILE, min((int64(index) + 1) * _TILE, extent))


@parallel
def saxpy_transposed(a, x, y, result):
    tiles = -(-len(x) // _TILE)
    for down in prange(tiles):
        for across in range(tiles):
            for i in _tile(down, len(x)):
                for j in _tile(across, len(x)):
                    result[i, j] = a * x[i, j] + y[j, i]


@parallel
def transpose(x, result):
    tiles = -(-len(x) // _TILE)
    for down in prange(tiles):
        for across in range(tiles):
            for i in _tile(down, len(x)):
                for j in _tile(across, len(x)):
                    result[i, j] = x[j, i]


@parallel
def standardize(x, mean, scale, result):
    for i in prange(len(x)):
        for j in range(mean.size):
            result[i, j] = (x[i, j] - mean[j]) * scale[i, 0]


@parallel
def take(indices, table, values):
    for i in prange(indices.size):
        values[i] = table[np.uint32(indices[i])]


@parallel
def turn(c, s, image, result):
    height, width = image.shape
    for row in prange(height):
        for column in range(width):
            u, v = c * float32(column) - s * float32(row), s * float32(column) + c * float32(row)
            x, y = np.floor(u), np.floor(v)
            x0, x1 = _held(x, width), _held(x + 1, width)
            y0, y1 = _held(y, height), _held(y + 1, height)
            top = image[y0, x0] + (u - x) * (image[y0, x1] - image[y0, x0])
            bottom = image[y1, x0] + (u - x) * (image[y1, x1] - image[y1, x0])
            result[row, column] = top + (v - y) * (bottom - top)


@parallel
def matvec(matrix, vector, product):
    for i in prange(len(matrix)):
        total = float32(0)
        for k in range(vector.size):
            total += matrix[i, k] * vector[k]
        product[i] = total


matvec_fold = matvec


@parallel
def matmul(a, b, product):
    for i in prange(len(a)):
        product[i] = 0
        for k in range(len(b)):
            _add_shifted(product[i], b[k], 0, a[i, k])


@parallel
def smooth_row(decay, rows, levels):
    for i in prange(len(rows)):
        level = float32(0)
        for value in rows[i]:
            level = level * decay + value
        levels[i] = level


@parallel
def nearest(points, centres, labels):
    for i in prange(len(points)):
        least, label = float32(1e30), 0
        for k in range(len(centres)):
            dx, dy = points[i, 0] - centres[k, 0], points[i, 1] - centres[k, 1]
            dz = points[i, 2] - centres[k, 2]
            squared = dx * dx + dy * dy + dz * dz
            if squared < least:
                least, label = squared, k
        labels[i] = label


@parallel
def collatz(starts, steps):
    for i in prange(starts.size):
        n, count = int64(starts[i]), 0
        while n != 1:
            n = 3 * n + 1 if n & 1 else n >> 1
            count += 1
        steps[i] = count
