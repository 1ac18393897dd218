// OpenCL C tuned by hand for a CPU: explicit vectors, and a row or a chunk for each work-item.
// Lengths are multiples of 16.

#define INDEX get_global_id(0)

kernel void saxpy(float a, global const float *x, global const float *y, global float *result) {
    result[INDEX] = a * x[INDEX] + y[INDEX];
}

float16 normal_cdf(float16 d) {
    float16 k = 1 / (1 + 0.2316419f * fabs(d));
    float16 series = k * (0.31938153f + k * (-0.356563782f + k * (1.781477937f +
                     k * (-1.821255978f + k * 1.330274429f))));
    float16 tail = 0.3989422804f * exp(-0.5f * d * d) * series;
    return d > 0 ? 1 - tail : tail;
}

kernel void black_scholes(float rate, float volatility, global const float16 *spot,
                          global const float16 *strike, global const float16 *years,
                          global float16 *call, global float16 *put) {
    float16 s = spot[INDEX], k = strike[INDEX], t = years[INDEX];
    float16 spread = volatility * sqrt(t);
    float16 d1 = (log(s / k) + (rate + 0.5f * volatility * volatility) * t) / spread;
    float16 discounted = k * exp(-rate * t);
    float16 price = s * normal_cdf(d1) - discounted * normal_cdf(d1 - spread);
    call[INDEX] = price;
    put[INDEX] = price - s + discounted;
}

kernel void five_point(global const float *restrict grid, global float *restrict next, int width) {
    long y = INDEX, last = width - 1;
    global const float *row = grid + y * width;
    global const float *up = y > 0 ? row - width : row;
    global const float *down = y + 1 < get_global_size(0) ? row + width : row;
    global float *out = next + y * width;
    for (long x = 1; x < last; x++)
        out[x] = 0.2f * (row[x] + up[x] + down[x] + row[x - 1] + row[x + 1]);
    out[0] = 0.2f * (2 * row[0] + up[0] + down[0] + row[1]);
    out[last] = 0.2f * (2 * row[last] + up[last] + down[last] + row[last - 1]);
}

kernel void mandelbrot(float left, float top, float spacing, int limit, global int16 *steps,
                       int width) {
    const float16 lanes = (float16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    int first = INDEX * 16;
    float16 cx = left + spacing * (first % width + lanes), cy = top + spacing * (first / width);
    float16 x = 0, y = 0;
    int16 count = 0, going = -1;
    for (int n = 0; n < limit && any(going); n++) {
        float16 next_x = x * x - y * y + cx;
        y = 2 * x * y + cy;
        x = next_x;
        count -= going;
        going &= x * x + y * y <= 4;
    }
    steps[INDEX] = count;
}

kernel void accelerate(float softening, global const float4 *bodies, global float *acceleration) {
    float own[3][16];
    for (int i = 0; i < 48; i++)
        own[i % 3][i / 3] = ((global const float *)(bodies + INDEX * 16 + i / 3))[i % 3];
    float16 x = vload16(0, own[0]), y = vload16(0, own[1]), z = vload16(0, own[2]);
    float16 ax = 0, ay = 0, az = 0;
    for (size_t i = 0; i < get_global_size(0) * 16; i++) {
        float4 other = bodies[i];
        float16 dx = other.x - x, dy = other.y - y, dz = other.z - z;
        float16 inverse = rsqrt(dx * dx + softening + dy * dy + dz * dz);
        float16 pull = other.w * inverse * inverse * inverse;
        ax += dx * pull, ay += dy * pull, az += dz * pull;
    }
    vstore16(ax, 0, own[0]), vstore16(ay, 0, own[1]), vstore16(az, 0, own[2]);
    for (int i = 0; i < 48; i++)
        acceleration[INDEX * 48 + i] = own[i % 3][i / 3];
}

kernel void total(global const float16 *x, global float16 *sums, int chunk) {
    float16 sum = 0;
    for (int i = 0; i < chunk / 16; i++)
        sum += x[INDEX * (chunk / 16) + i];
    sums[INDEX] = sum;
}

kernel void histogram(global const int *bins, global int *counts, int chunk) {
    int own[256] = {0};
    for (int i = 0; i < chunk; i++)
        own[bins[INDEX * chunk + i]]++;
    for (int i = 0; i < 256; i++)
        atomic_add(&counts[i], own[i]);
}
