// Matrix products in f64. A block takes a tile of the output, and widens the operands a slab at a
// time into shared memory, whatever their dtypes and strides.
#include "cuda/kernels.cuh"

namespace ropelab {
namespace {

// A block is side x side threads, each with each x each totals that lie `side` apart.
constexpr int side = 16, each = 4, tile = side * each, depth = 16, block_threads = side * side;

// slab[k][i], for a's row i or b's column i. The padding spreads a run of k over the banks.
using Slab = double[depth][tile + 1];

// Neighbouring threads follow the smaller stride. Past the matrix's edge a slab holds zeros.
__device__ __forceinline__ void widen(Slab &slab, const rl_loop_operand &from, int64_t first,
                                      int64_t i_stride, int64_t i_count, int64_t k_stride,
                                      int64_t k_count) {
    const bool along_k = k_stride < i_stride;
#pragma unroll
    for (int pass = 0; pass < depth * tile / block_threads; pass++) {
        const int n = pass * block_threads + (int)threadIdx.x;
        const int i = along_k ? n / depth : n % tile, k = along_k ? n % depth : n / tile;
        slab[k][i] = i < i_count && k < k_count
                         ? rl_load_f64(from.data, from.dtype, first + i * i_stride + k * k_stride)
                         : 0;
    }
}

__device__ __forceinline__ void compute_tile(const rl_product &job, rl_loop_offsets at, int64_t row,
                                             int64_t column) {
    __shared__ Slab a, b;
    const int x = (int)threadIdx.x % side, y = (int)threadIdx.x / side;
    double totals[each][each] = {};
    for (int64_t first = 0; first < job.k; first += depth) {
        widen(a, job.batch.operand[1], at.of[1] + row * job.a.row + first * job.a.column, job.a.row,
              job.m - row, job.a.column, job.k - first);
        widen(b, job.batch.operand[2], at.of[2] + first * job.b.row + column * job.b.column,
              job.b.column, job.n - column, job.b.row, job.k - first);
        __syncthreads();
#pragma unroll 4
        for (int k = 0; k < depth; k++)
#pragma unroll
            for (int i = 0; i < each; i++)
#pragma unroll
                for (int j = 0; j < each; j++)
                    totals[i][j] += a[k][y + i * side] * b[k][x + j * side];
        __syncthreads();
    }
    const rl_loop_operand &out = job.batch.operand[0];
#pragma unroll
    for (int i = 0; i < each; i++)
#pragma unroll
        for (int j = 0; j < each; j++) {
            const int64_t m = row + (y + i * side), n = column + (x + j * side);
            if (m < job.m && n < job.n)
                rl_store_f64(out.data, out.dtype, at.of[0] + m * job.out.row + n * job.out.column,
                             totals[i][j]);
        }
}

// `tiles` are those of one matrix, `across` of them to a row.
__global__ void __launch_bounds__(block_threads)
    matmul_kernel(const __grid_constant__ rl_product job, int64_t across, int64_t tiles) {
    for (int64_t i = blockIdx.x; i < job.batch.count * tiles; i += gridDim.x)
        compute_tile(job, rl_loop_locate(&job.batch, i / tiles), i % tiles / across * tile,
                     i % across * tile);
}

} // namespace

rl_status matmul(const rl_product *job) {
    Launch launch;
    RL_TRY(prepare(&launch, job->batch.device));
    const int64_t across = rl_ceil_div(job->n, tile), tiles = across * rl_ceil_div(job->m, tile);
    const dim3 grid((unsigned)rl_min(job->batch.count * tiles, INT32_MAX));
    return launch.run_grid(grid, dim3(block_threads), matmul_kernel, *job, across, tiles);
}

} // namespace ropelab
