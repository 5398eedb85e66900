// Each kernel could trap on its result, which keeps the compiler from dropping the work.
#include "core/peak.h"
#include "cuda/kernels.cuh"

#include <mma.h>

namespace ropelab {
namespace {

constexpr int fma_chains = 16, fma_steps = 4096;
constexpr int tile = 16, tile_chains = 4, tile_steps = 1024, warp_threads = 32;

__global__ void peak_fma_kernel(float factor) {
    float sums[fma_chains], total = 0;
    for (int i = 0; i < fma_chains; i++)
        sums[i] = (float)(threadIdx.x + i);
#pragma unroll 16
    for (int step = 0; step < fma_steps; step++)
        for (float &sum : sums)
            sum = fmaf(sum, factor, 1);
    for (const float sum : sums)
        total += sum;
    if (total < 0)
        __trap();
}

__global__ void peak_matrix_kernel(float factor) {
    namespace wmma = nvcuda::wmma;
    wmma::fragment<wmma::matrix_a, tile, tile, tile, half, wmma::row_major> a;
    wmma::fragment<wmma::matrix_b, tile, tile, tile, half, wmma::col_major> b;
    wmma::fragment<wmma::accumulator, tile, tile, tile, float> sums[tile_chains];
    wmma::fill_fragment(a, __float2half(factor));
    wmma::fill_fragment(b, __float2half(factor));
    float total = 0;
    // No two parts start alike, or the compiler could compute them once.
    for (auto &sum : sums)
        for (float &element : sum.x)
            element = total += factor;
#pragma unroll 8
    for (int step = 0; step < tile_steps; step++)
        for (auto &sum : sums)
            wmma::mma_sync(sum, a, b, sum);
    for (const auto &sum : sums)
        for (const float element : sum.x)
            total += element;
    if (total < 0)
        __trap();
}

} // namespace
} // namespace ropelab

rl_status rl_cuda_peak(rl_device device, bool matrix, double *flops) {
    using namespace ropelab;
    Launch launch;
    RL_TRY(prepare(&launch, device));
    const int64_t threads = launch.resident_threads();
    const double each = matrix ? 1.0 * tile * tile * tile * tile_chains * tile_steps / warp_threads
                               : 1.0 * fma_chains * fma_steps;
    *flops = 2 * each * (double)threads;
    return launch.run(threads, matrix ? peak_matrix_kernel : peak_fma_kernel, 0.5f);
}
