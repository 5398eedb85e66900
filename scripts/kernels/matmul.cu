// c[m, n] = a[m, k] b[k, n], summed in f32 without tensor cores. Every block is 16 x 16 threads.
// matmul_study.lua checks and times the ladder, and grouped_study.lua the last kernel.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <stdint.h>

#ifndef SIDE
#define SIDE 4
#endif

constexpr int THREADS = 16; // along each side of a block
constexpr int TILE = THREADS * SIDE, DEPTH = 16;

// Rung 1: a thread for each output, which adds its products from left to right.
//
// Every multiplication costs two loads, so the cache sets the speed.
template <typename T>
__global__ void matmul_naive(const T *a, const T *b, T *c, int m, int n, int k) {
    const int64_t row = blockIdx.y * THREADS + threadIdx.y;
    const int column = blockIdx.x * THREADS + threadIdx.x;
    if (row >= m || column >= n)
        return;
    float sum = 0;
    for (int64_t i = 0; i < k; i++)
        sum += float(a[row * k + i]) * float(b[i * n + column]);
    c[row * n + column] = T(sum);
}

// Rung 2: sixteen threads for each output, which share out k and then add their sums in pairs.
//
// It saves no loads. It is for products with few outputs and a long k, where rung 1 has too few
// threads to fill a GPU.
template <typename T>
__global__ void matmul_split(const T *a, const T *b, T *c, int m, int n, int k) {
    __shared__ float sums[THREADS][THREADS];
    const int column = blockIdx.x * THREADS + threadIdx.x, part = threadIdx.y;
    for (int64_t row = blockIdx.y; row < m; row += gridDim.y) {
        float sum = 0;
        for (int64_t i = part; i < k && column < n; i += THREADS)
            sum += float(a[row * k + i]) * float(b[i * n + column]);
        sums[part][threadIdx.x] = sum;
        for (int distance = THREADS / 2; distance > 0; distance /= 2) {
            __syncthreads();
            if (part < distance)
                sums[part][threadIdx.x] += sums[part + distance][threadIdx.x];
        }
        if (part == 0 && column < n)
            c[row * n + column] = T(sums[0][threadIdx.x]);
        __syncthreads(); // before the next row overwrites the sums
    }
}

// The block's tile of c.
template <typename T>
__device__ void multiply_tile(const T *a, const T *b, T *c, int m, int n, int k) {
    __shared__ float a_tile[DEPTH][TILE + 1], b_tile[DEPTH][TILE];
    const int top = blockIdx.y * TILE, left = blockIdx.x * TILE;
    if (top >= m)
        return;
    float sum[SIDE][SIDE] = {};
    for (int start = 0; start < k; start += DEPTH) {
        for (int i = threadIdx.y * THREADS + threadIdx.x; i < DEPTH * TILE;
             i += THREADS * THREADS) {
            const int row = top + i / DEPTH, inner_a = start + i % DEPTH;
            const int column = left + i % TILE, inner_b = start + i / TILE;
            a_tile[i % DEPTH][i / DEPTH] =
                row < m && inner_a < k ? float(a[(int64_t)row * k + inner_a]) : 0;
            b_tile[i / TILE][i % TILE] =
                column < n && inner_b < k ? float(b[(int64_t)inner_b * n + column]) : 0;
        }
        __syncthreads();
#pragma unroll
        for (int inner = 0; inner < DEPTH; inner++)
#pragma unroll
            for (int i = 0; i < SIDE; i++)
#pragma unroll
                for (int j = 0; j < SIDE; j++)
                    sum[i][j] += a_tile[inner][threadIdx.y + i * THREADS] *
                                 b_tile[inner][threadIdx.x + j * THREADS];
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < SIDE; i++)
#pragma unroll
        for (int j = 0; j < SIDE; j++) {
            const int row = top + threadIdx.y + i * THREADS,
                      column = left + threadIdx.x + j * THREADS;
            if (row < m && column < n)
                c[(int64_t)row * n + column] = T(sum[i][j]);
        }
}

// Rung 3: tiles of a and b pass through shared memory, and a thread sums SIDE x SIDE outputs.
//
// A value from memory now serves TILE multiplications, and one from shared memory serves SIDE.
// Larger tiles need more registers, and make fewer blocks.
template <typename T>
__global__ void matmul_tiled(const T *a, const T *b, T *c, int m, int n, int k) {
    multiply_tile(a, b, c, m, n, k);
}

// The same in f32, for scripts that name no type.
__global__ void matmul(const float *a, const float *b, float *c, int m, int n, int k) {
    multiply_tile(a, b, c, m, n, k);
}

// Expert z multiplies rows first_row[z] to first_row[z + 1] by its own matrix. The grid must be as
// tall as the busiest expert needs, so under skewed routing most blocks find nothing to do.
__global__ void grouped_matmul(const float *a, const float *b, float *c, const int *first_row,
                               int n, int k) {
    const int64_t first = first_row[blockIdx.z];
    multiply_tile(a + first * k, b + (int64_t)blockIdx.z * k * n, c + first * n,
                  first_row[blockIdx.z + 1] - first, n, k);
}
