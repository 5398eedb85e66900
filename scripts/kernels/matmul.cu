// Matrix products in f32, tiled through shared memory: each thread sums SIDE x SIDE outputs.
// They use no tensor cores; they are here to show the harness on something that is not RoPE.
#include <stdint.h>

#ifndef SIDE
#define SIDE 4
#endif

constexpr int THREADS = 16; // along each side of a block
constexpr int TILE = THREADS * SIDE, DEPTH = 16;

// The block's tile of c[m, n] = a[m, k] b[k, n].
__device__ void multiply_tile(const float *a, const float *b, float *c, int m, int n, int k) {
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
                row < m && inner_a < k ? a[(int64_t)row * k + inner_a] : 0;
            b_tile[i / TILE][i % TILE] =
                column < n && inner_b < k ? b[(int64_t)inner_b * n + column] : 0;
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
                c[(int64_t)row * n + column] = sum[i][j];
        }
}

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
