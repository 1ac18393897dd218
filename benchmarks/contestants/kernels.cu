// CUDA C with one thread for each element: the same loops as the Brook kernels, written by hand.

extern "C" __global__ void five_point(const float *__restrict__ grid, float *__restrict__ next,
                                      int height, int width) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height)
        return;
    next[y * width + x] =
        0.2f * (grid[y * width + x] + grid[max(y - 1, 0) * width + x] +
                grid[min(y + 1, height - 1) * width + x] + grid[y * width + max(x - 1, 0)] +
                grid[y * width + min(x + 1, width - 1)]);
}

extern "C" __global__ void accelerate(float softening, const float4 *__restrict__ bodies,
                                      float3 *__restrict__ acceleration, int count) {
    int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index >= count)
        return;
    float4 body = bodies[index];
    float3 sum = make_float3(0, 0, 0);
    for (int i = 0; i < count; i++) {
        float4 other = bodies[i];
        float dx = other.x - body.x, dy = other.y - body.y, dz = other.z - body.z;
        float inverse = rsqrtf(dx * dx + softening + dy * dy + dz * dz);
        float pull = other.w * inverse * inverse * inverse;
        sum.x += dx * pull;
        sum.y += dy * pull;
        sum.z += dz * pull;
    }
    acceleration[index] = sum;
}

extern "C" __global__ void matmul(const float *__restrict__ a, const float *__restrict__ b,
                                  float *__restrict__ product, int inner, int rows, int columns) {
    int column = blockIdx.x * blockDim.x + threadIdx.x;
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    if (row >= rows || column >= columns)
        return;
    float sum = 0;
    for (int k = 0; k < inner; k++)
        sum += a[row * inner + k] * b[k * columns + column];
    product[row * columns + column] = sum;
}

extern "C" __global__ void smooth_row(float decay, const float4 *__restrict__ rows,
                                      float *__restrict__ level, int count) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= count)
        return;
    float sum = 0;
    for (int i = 0; i < 256; i++) {
        float4 four = rows[row * 256 + i];
        sum = (((sum * decay + four.x) * decay + four.y) * decay + four.z) * decay + four.w;
    }
    level[row] = sum;
}

extern "C" __global__ void add_at(const int *__restrict__ bins, const float *__restrict__ weights,
                                  float *sums, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count)
        atomicAdd(&sums[bins[i]], weights[i]);
}
