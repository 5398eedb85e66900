// The fused kernel that works in shared memory: see rope/staged.h. Here are its copies and
// barriers.
#include "cuda/pack.cuh"
#include "cuda/rope/kernels.cuh"
#include "ops/rope/staged_steps.h"

#include <cuda_pipeline_primitives.h>

namespace ropelab {
namespace {

// Each way to move a tile has `start`, `wait` and `store`. A barrier must come between the first
// two, and every thread calls all three.

// The first warp hands whole stretches to the copy engine. Code for older GPUs never gets here.
struct BulkCopies {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
    __device__ __forceinline__ static uint32_t shared_address(const void *pointer) {
        return (uint32_t)__cvta_generic_to_shared(pointer);
    }

    __device__ __forceinline__ static uint32_t arrivals() {
        __shared__ uint64_t barrier;
        return shared_address(&barrier);
    }
#endif

    __device__ __forceinline__ static void start([[maybe_unused]] const rl_staged_grid &grid,
                                                 [[maybe_unused]] const rl_tile &tile,
                                                 [[maybe_unused]] char *rows) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
        if (threadIdx.x >= RL_WARP)
            return;
        if (threadIdx.x == 0) {
            asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(arrivals()) : "memory");
            asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
            asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(arrivals()),
                         "r"(tile.tokens * tile.heads * grid.row_bytes)
                         : "memory");
        }
        __syncwarp();
        const rl_staged_side &x = grid.operand[tile.operand].x;
#pragma unroll 1
        for (uint32_t i = threadIdx.x; i < rl_stretch_count(&x, &tile); i += RL_WARP) {
            const rl_transfer stretch = rl_stretch_at(&grid, &x, &tile, i);
            asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes "
                         "[%0], [%1], %2, [%3];" ::"r"(shared_address(rows + stretch.in_tile)),
                         "l"(rl_tile_start(&x, &tile) + stretch.in_tensor), "r"(stretch.bytes),
                         "r"(arrivals())
                         : "memory");
        }
        __syncwarp();
#endif
    }

    __device__ __forceinline__ static void wait() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
        for (uint32_t done = 0; !done;)
            asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0; "
                         "selp.u32 %0, 1, 0, p; }"
                         : "=r"(done)
                         : "r"(arrivals())
                         : "memory");
#endif
    }

    __device__ __forceinline__ static void store([[maybe_unused]] const rl_staged_grid &grid,
                                                 [[maybe_unused]] const rl_tile &tile,
                                                 [[maybe_unused]] const char *rows) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
        __syncthreads();
        if (threadIdx.x >= RL_WARP)
            return;
        const rl_staged_side &y = grid.operand[tile.operand].y;
#pragma unroll 1
        for (uint32_t i = threadIdx.x; i < rl_stretch_count(&y, &tile); i += RL_WARP) {
            const rl_transfer stretch = rl_stretch_at(&grid, &y, &tile, i);
            asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;" ::"l"(
                             rl_tile_start(&y, &tile) + stretch.in_tensor),
                         "r"(shared_address(rows + stretch.in_tile)), "r"(stretch.bytes)
                         : "memory");
        }
        // The block's shared memory must last until it has been read.
        asm volatile("cp.async.bulk.commit_group;" ::: "memory");
        asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
#endif
    }
};

// Every thread moves some vectors, which any GPU can do at any alignment.
struct VectorCopies {
    template <typename Vector, typename Move>
    __device__ __forceinline__ static void each_of(const rl_staged_grid &grid,
                                                   const rl_staged_side &side, const rl_tile &tile,
                                                   char *rows, Move move) {
        char *first = rl_tile_start(&side, &tile);
        const uint32_t count = rl_vector_count(&grid, &tile);
#pragma unroll 1
        for (uint32_t i = threadIdx.x; i < count; i += blockDim.x) {
            const rl_transfer vector = rl_vector_at(&grid, &side, &tile, i);
            if (vector.bytes)
                move((Vector *)(rows + vector.in_tile), (Vector *)(first + vector.in_tensor));
        }
    }

    template <typename Move>
    __device__ __forceinline__ static void each(const rl_staged_grid &grid,
                                                const rl_staged_side &side, const rl_tile &tile,
                                                char *rows, Move move) {
        switch (grid.vector_bytes) {
        case 16: each_of<uint4>(grid, side, tile, rows, move); break;
        case 8: each_of<uint2>(grid, side, tile, rows, move); break;
        case 4: each_of<uint32_t>(grid, side, tile, rows, move); break;
        default: each_of<uint16_t>(grid, side, tile, rows, move);
        }
    }

    __device__ __forceinline__ static void start(const rl_staged_grid &grid, const rl_tile &tile,
                                                 char *rows) {
        each(grid, grid.operand[tile.operand].x, tile, rows, [](auto *in_tile, auto *in_tensor) {
            if constexpr (sizeof *in_tile >= 4)
                __pipeline_memcpy_async(in_tile, in_tensor, sizeof *in_tile);
            else
                *in_tile = *in_tensor;
        });
        __pipeline_commit();
    }

    __device__ __forceinline__ static void wait() {
        __pipeline_wait_prior(0);
        __syncthreads();
    }

    __device__ __forceinline__ static void store(const rl_staged_grid &grid, const rl_tile &tile,
                                                 char *rows) {
        __syncthreads();
        each(grid, grid.operand[tile.operand].y, tile, rows,
             [](auto *in_tile, auto *in_tensor) { *in_tensor = *in_tile; });
    }
};

template <typename T, bool IS_FAR>
__device__ __forceinline__ void run_task(const rl_pair_task &task, T *rows) {
    using One = Pack<T, 1>;
    constexpr int UNROLLED = IS_FAR ? 1 : 2;
#pragma unroll UNROLLED
    for (uint32_t at = task.u; at < task.end; at += task.step) {
        float u = One::load(rows + at)[0], v = One::load(rows + at + task.partner)[0];
        rl_task_rotate(&task, IS_FAR, &u, &v);
        One::round(&u).store(rows + at);
        One::round(&v).store(rows + at + task.partner);
    }
}

template <typename T, typename Copies>
__global__ void __launch_bounds__(RL_MAX_BLOCK_SIZE, 2)
    staged_kernel(const __grid_constant__ rl_rope_problem problem,
                  const __grid_constant__ rl_staged_grid grid) {
    extern __shared__ __align__(128) char rows[];
    rl_site *sites = (rl_site *)(rows + grid.sites_offset);
    const rl_tile tile = rl_tile_of(&grid, blockIdx.x);
    if (grid.overlap)
        overlap_with_neighbours();
    Copies::start(grid, tile, rows);

    // The last warp first, since the first may have been busy with the copies.
    const uint32_t whole_warps = (tile.tokens + RL_WARP - 1) / RL_WARP * RL_WARP;
#pragma unroll 1
    for (uint32_t token = blockDim.x - 1 - threadIdx.x; token < whole_warps; token += blockDim.x) {
        const rl_site site = rl_tile_site(&problem, &grid, &tile, token);
        if (token < tile.tokens)
            sites[token] = site;
    }
    __syncthreads();

    // Every thread goes round once at least, and waits for the rows only when it has its angles.
    const uint32_t tasks = rl_task_count(&grid, &tile);
    uint32_t index = threadIdx.x;
#pragma unroll 1
    for (bool first = true; first || index < tasks; first = false, index += blockDim.x) {
        rl_pair_task task = {};
        if (index < tasks)
            task = rl_task_at(&problem, &grid, &tile, sites, sizeof(T), index);
        if (first)
            Copies::wait();
        if (task.exponent)
            run_task<T, true>(task, (T *)rows);
        else
            run_task<T, false>(task, (T *)rows);
    }
    Copies::store(grid, tile, rows);
    rl_check_boundaries(&problem, thread_index(), thread_count());
}

template <typename T>
StagedKernel select_copies(bool bulk) {
    return bulk ? staged_kernel<T, BulkCopies> : staged_kernel<T, VectorCopies>;
}

} // namespace

StagedKernel staged_kernel_for(rl_dtype dtype, bool bulk) {
    return dtype == RL_F32   ? select_copies<float>(bulk)
           : dtype == RL_F16 ? select_copies<f16>(bulk)
                             : select_copies<bf16>(bulk);
}

} // namespace ropelab
