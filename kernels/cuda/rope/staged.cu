// The fused kernel that works in shared memory: see rope/staged.h.
#include "cuda/pack.cuh"
#include "cuda/rope/kernels.cuh"
#include "cuda/rope/staged_copies.cuh"
#include "ops/rope/staged_seat.h"

namespace ropelab {
namespace {

// All the loads come first, since the compiler cannot move one past a store.
template <typename T, int COUNT, typename Place, typename Matrix>
__device__ __forceinline__ void rotate_pairs(const rl_seat_walk &walk, int32_t exponent,
                                             Place place, Matrix matrix) {
    using One = Pack<T, 1>;
    float pair[COUNT][2];
    T *u[COUNT], *v[COUNT];
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
        const uint32_t at = place(i) ^ walk.swizzle;
        u[i] = (T *)(stage + at), v[i] = (T *)(stage + (at + walk.partner));
        pair[i][0] = One::load(u[i])[0], pair[i][1] = One::load(v[i])[0];
    }
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
        float *y = pair[i];
        rl_rotate_pair(matrix(i), y, y + 1);
        if (COUNT == 1 && exponent)
            y[0] = ldexpf(y[0], exponent), y[1] = ldexpf(y[1], exponent);
        One::round(y).store(u[i]);
        One::round(y + 1).store(v[i]);
    }
}

template <typename T, rl_staged_angles KIND, int TOKENS>
__device__ __forceinline__ void rotate_box(const rl_staged_grid &grid, rl_seat_walk walk,
                                           const rl_rotations &rotations, int tensor) {
    constexpr uint32_t HEADS = RL_STAGED_BATCH / TOKENS;
    const uint32_t token_step = grid.token_slots * grid.y[tensor].box.token;
    const int32_t exponent = KIND == RL_STAGED_ANY ? rotations.exponent[tensor] : 0;
    const rl_matrix *matrix = rotations.matrix + (KIND == RL_STAGED_ANY ? tensor : 0);
    bool all_apply = !exponent;
#pragma unroll
    for (int k = 0; k < TOKENS; k++)
        all_apply &= rotations.applies[k];
#pragma unroll 1
    for (; all_apply && walk.at + (HEADS - 1) * walk.step < walk.end; walk.at += HEADS * walk.step)
        rotate_pairs<T, RL_STAGED_BATCH>(
            walk, 0,
            [&](int i) { return walk.at + i % TOKENS * token_step + i / TOKENS * walk.step; },
            [&](int i) { return matrix[i % TOKENS]; });
#pragma unroll 1
    for (; walk.at < walk.end; walk.at += walk.step) {
#pragma unroll
        for (int k = 0; k < TOKENS; k++)
            if (rotations.applies[k])
                rotate_pairs<T, 1>(
                    walk, exponent, [&](int) { return walk.at + k * token_step; },
                    [&](int) { return matrix[k]; });
    }
}

// Four precise sines of sums need more than the 64 registers that two blocks leave.
template <typename T, rl_staged_angles KIND, int TOKENS>
__global__ void __launch_bounds__(RL_MAX_BLOCK_SIZE,
                                  KIND == RL_STAGED_PHASES && sizeof(T) * TOKENS == 16 ? 1 : 2)
    staged_kernel(const __grid_constant__ rl_staged_grid grid,
                  const __grid_constant__ rl_rope_problem problem) {
    const rl_tile tile = rl_tile_of(&grid, blockIdx.x);
    if (grid.overlap)
        overlap_with_neighbours();
    start_loading(grid, tile);
    if (threadIdx.x == 0)
        look_ahead(grid.ahead, blockIdx.x);
    uint32_t index = threadIdx.x;
    rl_staged_seat seat = rl_take_seat(&problem, &grid, &tile, KIND, index);

    // The last warp first, since the first is busy with the copies.
    rl_site *sites = (rl_site *)(stage + grid.sites_offset);
    const uint32_t whole_warps = (tile.tokens + RL_WARP - 1) / RL_WARP * RL_WARP;
#pragma unroll 1
    for (uint32_t token = blockDim.x - 1 - threadIdx.x; token < whole_warps; token += blockDim.x) {
        const rl_site site = rl_tile_site(&problem, &grid, &tile, token);
        if (token < tile.tokens)
            sites[token] = site;
    }
    rl_check_boundaries(&problem, thread_index(), thread_count());
    __syncthreads();

    // Every thread goes round once at least, and waits for the rows only when it has its angles.
    uint32_t token = seat.token;
#pragma unroll 1
    for (bool first = true;; first = false) {
        const rl_rotations rotations =
            rl_rotations_of(&problem, &grid, &tile, sites, &seat, token, KIND, dtype_of<T>, TOKENS);
        if (first)
            finish_loading<T>(grid, tile);
#pragma unroll
        for (int tensor = 0; tensor < RL_ROPE_MAX_TENSORS; tensor++)
            if (tensor == 0 || tile.heads[tensor])
                rotate_box<T, KIND, TOKENS>(grid, rl_walk_of(&grid, &tile, &seat, token, tensor),
                                            rotations, tensor);
        token += TOKENS * grid.token_slots;
        if (token < tile.tokens)
            continue;
        index += blockDim.x;
        if (index >= grid.seats)
            break;
        seat = rl_take_seat(&problem, &grid, &tile, KIND, index);
        token = seat.token;
    }
    store(grid, tile);
}

template <typename T, rl_staged_angles KIND>
StagedKernel select_tokens(int32_t tokens) {
    return tokens == 1   ? staged_kernel<T, KIND, 1>
           : tokens == 2 ? staged_kernel<T, KIND, 2>
                         : staged_kernel<T, KIND, RL_STAGED_BATCH>;
}

template <typename T>
StagedKernel select_angles(rl_staged_angles angles, int32_t tokens) {
    switch (angles) {
    case RL_STAGED_PHASE: return select_tokens<T, RL_STAGED_PHASE>(tokens);
    case RL_STAGED_PHASES: return select_tokens<T, RL_STAGED_PHASES>(tokens);
    case RL_STAGED_ANGLE_TABLE: return select_tokens<T, RL_STAGED_ANGLE_TABLE>(tokens);
    case RL_STAGED_COS_SIN: return select_tokens<T, RL_STAGED_COS_SIN>(tokens);
    default: return staged_kernel<T, RL_STAGED_ANY, 1>;
    }
}

} // namespace

StagedKernel staged_kernel_for(rl_dtype dtype, rl_staged_angles angles, int32_t tokens_at_once) {
    return dtype == RL_F32   ? select_angles<float>(angles, tokens_at_once)
           : dtype == RL_F16 ? select_angles<f16>(angles, tokens_at_once)
                             : select_angles<bf16>(angles, tokens_at_once);
}

} // namespace ropelab
