// The wider range of kernels in CUDA C, with one thread for each element.

#define KERNEL extern "C" __global__ void
#define IN(type) const type *__restrict__
#define OUT(type) type *__restrict__
#define INDEX(i, axis, extent)                                                                     \
    int i = blockIdx.axis * blockDim.axis + threadIdx.axis;                                        \
    if (i >= extent)                                                                               \
    return
#define PIXEL                                                                                      \
    INDEX(x, x, w);                                                                                \
    INDEX(y, y, h)
#define AT(g, dy, dx) g[held(y + (dy), h) * w + held(x + (dx), w)]

__device__ int held(int i, int extent) { return min(max(i, 0), extent - 1); }

KERNEL nine_point(IN(float) g, OUT(float) next, int h, int w) {
    PIXEL;
    next[y * w + x] = 0.25f * AT(g, 0, 0) +
                      0.125f * (AT(g, -1, 0) + AT(g, 1, 0) + AT(g, 0, -1) + AT(g, 0, 1)) +
                      0.0625f * (AT(g, -1, -1) + AT(g, -1, 1) + AT(g, 1, -1) + AT(g, 1, 1));
}

KERNEL seven_point(IN(float) g, OUT(float) next, int d, int h, int w) {
    PIXEL;
    INDEX(z, z, d);
    const float *here = g + z * h * w;
    const float *below = g + held(z - 1, d) * h * w, *above = g + held(z + 1, d) * h * w;
    next[(z * h + y) * w + x] =
        0.25f * AT(here, 0, 0) + 0.125f * (AT(below, 0, 0) + AT(above, 0, 0) + AT(here, -1, 0) +
                                           AT(here, 1, 0) + AT(here, 0, -1) + AT(here, 0, 1));
}

KERNEL wave(IN(double) now, IN(double) before, OUT(double) next, int h, int w) {
    PIXEL;
    next[y * w + x] = now[y * w + x] - before[y * w + x] +
                      0.25 * (AT(now, -1, 0) + AT(now, 1, 0) + AT(now, 0, -1) + AT(now, 0, 1));
}

KERNEL blur(IN(float) image, OUT(float) blurred, int channels, int h, int w) {
    PIXEL;
    INDEX(z, z, channels);
    const float binomial[5] = {0.0625f, 0.25f, 0.375f, 0.25f, 0.0625f};
    const float *plane = image + z * h * w;
    float sum = 0;
    for (int row = 0; row < 5; row++)
        for (int column = 0; column < 5; column++)
            sum += binomial[row] * binomial[column] * AT(plane, row - 2, column - 2);
    blurred[(z * h + y) * w + x] = sum;
}

KERNEL box_blur(int radius, IN(float) image, OUT(float) mean, int h, int w) {
    PIXEL;
    float sum = 0;
    for (int dy = -radius; dy <= radius; dy++)
        for (int dx = -radius; dx <= radius; dx++)
            sum += AT(image, dy, dx);
    mean[y * w + x] = sum / ((2 * radius + 1) * (2 * radius + 1));
}

KERNEL fir(IN(float) signal, IN(float) taps, OUT(float) filtered, int tap_count, int n) {
    INDEX(i, x, n);
    float sum = 0;
    for (int k = 0; k < tap_count; k++)
        sum += taps[k] * signal[i + k];
    filtered[i] = sum;
}

KERNEL life(IN(unsigned char) g, OUT(unsigned char) next, int h, int w) {
    PIXEL;
    int around = AT(g, -1, -1) + AT(g, -1, 0) + AT(g, -1, 1) + AT(g, 0, -1) + AT(g, 0, 1) +
                 AT(g, 1, -1) + AT(g, 1, 0) + AT(g, 1, 1);
    next[y * w + x] = around == 3 || (around == 2 && g[y * w + x]);
}

KERNEL sharpen(IN(uchar3) g, OUT(uchar3) sharp, int h, int w) {
    PIXEL;
    uchar3 c = AT(g, 0, 0), n = AT(g, -1, 0), s = AT(g, 1, 0), l = AT(g, 0, -1), r = AT(g, 0, 1);
    sharp[y * w + x] = make_uchar3(held(5 * c.x - n.x - s.x - l.x - r.x, 256),
                                   held(5 * c.y - n.y - s.y - l.y - r.y, 256),
                                   held(5 * c.z - n.z - s.z - l.z - r.z, 256));
}

KERNEL grey(IN(uchar3) pixels, OUT(unsigned char) levels, int n) {
    INDEX(i, x, n);
    uchar3 pixel = pixels[i];
    levels[i] = (77 * pixel.x + 150 * pixel.y + 29 * pixel.z) >> 8;
}

KERNEL mix_sound(IN(short) a, IN(short) b, OUT(short) mixed, int n) {
    INDEX(i, x, n);
    mixed[i] = min(max(a[i] + b[i] / 2, -32768), 32767);
}

KERNEL daxpy(double a, IN(double) first, IN(double) second, OUT(double) result, int n) {
    INDEX(i, x, n);
    result[i] = a * first[i] + second[i];
}

KERNEL unit_vectors(IN(float3) vectors, OUT(float3) units, int n) {
    INDEX(i, x, n);
    float3 v = vectors[i];
    float length = sqrtf(v.x * v.x + v.y * v.y + v.z * v.z);
    units[i] = make_float3(v.x / length, v.y / length, v.z / length);
}

struct __align__(8) Particle {
    float x, y, z, vx, vy, vz;
};

KERNEL move(float dt, IN(Particle) particles, OUT(Particle) next, int n) {
    INDEX(i, x, n);
    Particle p = particles[i];
    p.vz -= 9.8f * dt;
    if (p.z < 0)
        p.vz = fabsf(p.vz);
    p.x += dt * p.vx;
    p.y += dt * p.vy;
    p.z += dt * p.vz;
    next[i] = p;
}

KERNEL piecewise(IN(float) values, OUT(float) results, int n) {
    INDEX(i, x, n);
    float v = values[i];
    results[i] = v < -0.5f ? expf(v) : v < 0 ? v * v : v < 0.5f ? sqrtf(v) : logf(v);
}

KERNEL transpose(IN(float) matrix, OUT(float) turned, int h, int w) {
    PIXEL;
    turned[y * w + x] = matrix[x * h + y];
}

KERNEL take(IN(int) indices, IN(float) table, OUT(float) values, int n) {
    INDEX(i, x, n);
    values[i] = table[indices[i]];
}

KERNEL turn(float c, float s, IN(float) g, OUT(float) turned, int h, int w) {
    INDEX(column, x, w);
    INDEX(row, y, h);
    float u = c * column - s * row, v = s * column + c * row;
    int x = floorf(u), y = floorf(v);
    float top = AT(g, 0, 0) + (u - x) * (AT(g, 0, 1) - AT(g, 0, 0));
    float bottom = AT(g, 1, 0) + (u - x) * (AT(g, 1, 1) - AT(g, 1, 0));
    turned[row * w + column] = top + (v - y) * (bottom - top);
}

// The matrix is square.
KERNEL matvec(IN(float) matrix, IN(float) vector, OUT(float) product, int n) {
    INDEX(row, x, n);
    float sum = 0;
    for (int k = 0; k < n; k++)
        sum += matrix[row * n + k] * vector[k];
    product[row] = sum;
}

KERNEL nearest(IN(float3) points, IN(float3) centres, OUT(int) labels, int centre_count, int n) {
    INDEX(i, x, n);
    float3 p = points[i];
    float least = 1e30f;
    int label = 0;
    for (int k = 0; k < centre_count; k++) {
        float dx = p.x - centres[k].x, dy = p.y - centres[k].y, dz = p.z - centres[k].z;
        float squared = dx * dx + dy * dy + dz * dz;
        if (squared < least)
            least = squared, label = k;
    }
    labels[i] = label;
}

KERNEL collatz(IN(int) starts, OUT(int) steps, int n) {
    INDEX(i, x, n);
    int count = 0;
    for (unsigned long long v = starts[i]; v != 1; count++)
        v = v % 2 == 0 ? v / 2 : 3 * v + 1;
    steps[i] = count;
}

// Blocks of 256 threads stride through the data, and count in shared memory.
KERNEL byte_histogram(IN(unsigned char) levels, int *counts, int n) {
    __shared__ int bins[256];
    bins[threadIdx.x] = 0;
    __syncthreads();
    for (int i = blockIdx.x * 256 + threadIdx.x; i < n; i += gridDim.x * 256)
        atomicAdd(&bins[levels[i]], 1);
    __syncthreads();
    atomicAdd(&counts[threadIdx.x], bins[threadIdx.x]);
}
