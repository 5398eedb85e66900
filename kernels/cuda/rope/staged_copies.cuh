// How the staged kernel moves its tile. Every thread calls `start_loading`, `finish_loading` and
// `store`, and a barrier must come between the first two.
#ifndef RL_KERNELS_CUDA_STAGED_COPIES_CUH
#define RL_KERNELS_CUDA_STAGED_COPIES_CUH

#include "ops/rope/staged_copies.h"

#include <cuda_pipeline_primitives.h>

namespace ropelab {

extern __shared__ __align__(128) char stage[];

template <typename Body>
__device__ __forceinline__ void for_each_box(const rl_staged_grid &grid,
                                             const rl_staged_side *sides, const rl_tile &tile,
                                             Body body) {
#pragma unroll
    for (int tensor = 0; tensor < RL_ROPE_MAX_TENSORS; tensor++) {
        if (!tile.heads[tensor])
            continue;
        body(sides[tensor], rl_box_copy_of(&grid, &sides[tensor], &tile, tensor));
    }
}

template <typename Vector, typename Move>
__device__ __forceinline__ void move_box(const rl_staged_side &side, const rl_box_copy &copy,
                                         Move move) {
    Vector *const box = (Vector *)(stage + side.box.start);
#pragma unroll 1
    for (uint32_t i = threadIdx.x; i < side.vector_count; i += blockDim.x) {
        char *in_tensor;
        if (rl_find_vector(&in_tensor, &side, &copy, i))
            move(box + i, (Vector *)in_tensor);
    }
}

// Every thread moves some vectors, which any GPU can do at any alignment.
template <typename Move>
__device__ __forceinline__ void move_vectors(const rl_staged_grid &grid,
                                             const rl_staged_side *sides, const rl_tile &tile,
                                             Move move) {
    for_each_box(grid, sides, tile, [&](const rl_staged_side &side, const rl_box_copy &copy) {
        if (side.vector_bytes == 16)
            move_box<uint4>(side, copy, move);
        else if (side.vector_bytes == 8)
            move_box<uint2>(side, copy, move);
        else if (side.vector_bytes == 4)
            move_box<uint32_t>(side, copy, move);
        else
            move_box<uint16_t>(side, copy, move);
    });
}

// One thread hands whole stretches to the copy engine.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
#define RL_HAS_BULK_COPIES

__device__ __forceinline__ uint32_t shared_address(const void *pointer) {
    return (uint32_t)__cvta_generic_to_shared(pointer);
}

__device__ __forceinline__ uint32_t arrivals() {
    __shared__ uint64_t barrier;
    return shared_address(&barrier);
}

// The compiler leaves out a loop over the lanes only where this picks the thread.
__device__ __forceinline__ bool is_mover() {
    if (__shfl_sync(0xffffffff, threadIdx.x, 0) > 0)
        return false;
    uint32_t elected;
    asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
                 : "=r"(elected));
    return elected;
}

template <typename Move>
__device__ __forceinline__ void move_stretches(const rl_staged_grid &grid,
                                               const rl_staged_side *sides, const rl_tile &tile,
                                               Move move) {
    for_each_box(grid, sides, tile, [&](const rl_staged_side &side, rl_box_copy copy) {
        uint32_t in_tile = shared_address(stage) + side.box.start;
#pragma unroll 1
        do {
            move(in_tile, copy.start, copy.count[0]);
            in_tile += side.level[0].count;
            copy.start += side.step[1];
        } while (--copy.count[1]);
    });
}

__device__ __forceinline__ void load_in_bulk(const rl_staged_grid &grid, const rl_tile &tile) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(arrivals()) : "memory");
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    move_stretches(grid, grid.x, tile, [](uint32_t in_tile, char *in_tensor, uint32_t bytes) {
        asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes "
                     "[%0], [%1], %2, [%3];" ::"r"(in_tile),
                     "l"(in_tensor), "r"(bytes), "r"(arrivals())
                     : "memory");
    });
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(arrivals()),
                 "r"(rl_tile_bytes(&grid, &tile))
                 : "memory");
}

__device__ __forceinline__ void wait_for_bulk() {
    for (uint32_t done = 0; !done;)
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0; "
                     "selp.u32 %0, 1, 0, p; }"
                     : "=r"(done)
                     : "r"(arrivals())
                     : "memory");
}

__device__ __forceinline__ void store_in_bulk(const rl_staged_grid &grid, const rl_tile &tile) {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    __syncthreads();
    if (!is_mover())
        return;
    move_stretches(grid, grid.y, tile, [](uint32_t in_tile, char *in_tensor, uint32_t bytes) {
        asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;" ::"l"(in_tensor),
                     "r"(in_tile), "r"(bytes)
                     : "memory");
    });
    // The block's shared memory must last until it has been read.
    asm volatile("cp.async.bulk.commit_group;" ::: "memory");
    asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
}
#endif

__device__ __forceinline__ void start_loading(const rl_staged_grid &grid, const rl_tile &tile) {
#ifdef RL_HAS_BULK_COPIES
    if (grid.loads_in_bulk) {
        if (is_mover())
            load_in_bulk(grid, tile);
        __syncwarp();
        return;
    }
#endif
    move_vectors(grid, grid.x, tile, [](auto *in_tile, auto *in_tensor) {
        if constexpr (sizeof *in_tile >= 4)
            __pipeline_memcpy_async(in_tile, in_tensor, sizeof *in_tile);
        else
            *in_tile = *in_tensor;
    });
    __pipeline_commit();
}

__device__ __forceinline__ void wait_for_rows([[maybe_unused]] const rl_staged_grid &grid) {
#ifdef RL_HAS_BULK_COPIES
    if (grid.loads_in_bulk)
        return wait_for_bulk();
#endif
    __pipeline_wait_prior(0);
    __syncthreads();
}

template <typename T>
__device__ __forceinline__ void transpose_box(const rl_staged_grid &grid, const rl_tile &tile,
                                              int tensor) {
    const uint32_t from_step = grid.x[tensor].box.head, to_step = grid.y[tensor].box.head;
    const uint32_t heads = tile.heads[tensor];
#pragma unroll 1
    for (uint32_t i = threadIdx.x; heads && i < tile.tokens * grid.channels.divisor;
         i += blockDim.x) {
        const rl_column column = rl_column_at(&grid, tensor, sizeof(T), i);
        const T *__restrict__ from = (const T *)(stage + column.from);
        T *__restrict__ to = (T *)(stage + column.to);
#pragma unroll 4
        for (uint32_t turn = 0; turn < heads; turn++) {
            const uint32_t head = turn ^ column.swizzle;
            *(T *)((char *)to + (uint32_t)(head * to_step)) =
                *(const T *)((const char *)from + (uint32_t)(head * from_step));
        }
    }
}

template <typename T>
__device__ __forceinline__ void finish_loading(const rl_staged_grid &grid, const rl_tile &tile) {
    wait_for_rows(grid);
    if (RL_RARELY(grid.transposes)) {
#pragma unroll
        for (int tensor = 0; tensor < RL_ROPE_MAX_TENSORS; tensor++)
            transpose_box<T>(grid, tile, tensor);
        __syncthreads();
    }
}

__device__ __forceinline__ void store(const rl_staged_grid &grid, const rl_tile &tile) {
#ifdef RL_HAS_BULK_COPIES
    if (grid.stores_in_bulk)
        return store_in_bulk(grid, tile);
#endif
    __syncthreads();
    move_vectors(grid, grid.y, tile, [](auto *in_tile, auto *in_tensor) { *in_tensor = *in_tile; });
}

} // namespace ropelab

#endif
